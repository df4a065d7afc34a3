import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.alphas import Run, correlation_check, grade, sub_universe_check
from aqua_kit.portfolio.book import Treatment
from aqua_kit.portfolio.brain import positions
from tests.markets import long_frame, panel_of, walk


def weights(row, sectors=None, **treatment):
    frame = long_frame(close=np.ones((2, len(row))))
    panel = aq.read_panel(frame.assign(sector=sectors * 2) if sectors else frame)
    return positions(np.float32([row, row]), panel, Treatment(**{"truncation": 0} | treatment))[0]


def test_the_groups_mean_is_taken_off_and_the_sizes_add_up_to_one():
    row = [1, 2, 3, 10, 20, 30, np.nan]
    np.testing.assert_allclose(weights(row) * 56, [-10, -9, -8, -1, 9, 19, np.nan], rtol=1e-6)
    np.testing.assert_allclose(weights(row, neutralization="NONE") * 66, row, rtol=1e-6)
    by_sector = weights(row, list("AAABBBB"), neutralization="SUBINDUSTRY")
    np.testing.assert_allclose(by_sector * 22, [-1, 0, 1, -10, 0, 10, np.nan], rtol=1e-6)
    assert not weights([0.1] * 7).any()
    assert np.isnan(weights([1, 2, 3, 4, np.nan])).all()
    with pytest.raises(aq.AquaError, match="SECTOR, and the data has no sectors"):
        weights(row, neutralization="SECTOR")


def test_truncation_caps_a_weight_and_keeps_the_book_whole_and_neutral():
    np.testing.assert_allclose(
        weights([6, 3, 1, -4, -3, -3], truncation=0.2), [0.2, 0.2, 0.1, -0.2, -0.15, -0.15], 1e-6
    )
    # Two symbols can't hold half the book within the cap.
    np.testing.assert_allclose(weights([9, 1, -4, -3, -3], truncation=0.2), [0.25, 0.25, -0.2, -0.15, -0.15], 1e-6)
    signal, panel = np.float32(np.random.default_rng(0).standard_t(3, (50, 200))), panel_of(close=walk(50, 200))
    held = positions(signal, panel, Treatment(truncation=0.01))
    assert abs(held).max() == np.float32(0.01)
    np.testing.assert_allclose([held.sum(axis=1) + 1, abs(held).sum(axis=1)], 1, atol=1e-5)
    np.testing.assert_array_equal(positions(-signal, panel, Treatment(truncation=0.01)), -held)


def test_decay_is_the_operator_and_reads_no_later_bar():
    panel = panel_of(close=walk(60, 30))
    raw, smooth = (aq.compute(text, panel).to_numpy() for text in ("returns", "ts_decay_linear(returns, 4)"))
    decayed = positions(raw, panel, Treatment(decay=4))
    np.testing.assert_array_equal(decayed, positions(smooth, panel, Treatment()))
    np.testing.assert_array_equal(positions(raw[:40], panel.bars(0, 40), Treatment(decay=4)), decayed[:40])


@pytest.mark.parametrize("delay", [0, 1])
def test_figures_match_a_plain_calculation(delay):
    panel = panel_of(close=walk(600, 30, reversal=0.2))
    held = positions(signal := aq.compute("-returns", panel).to_numpy(), panel, Treatment())
    run, year = Run.of(signal, panel, Treatment(), Label(delay=delay)), panel.calendar.bars_per_year
    moves, book = panel["close"].astype(float).pct_change().fillna(0), panel.frame(held).shift(delay).fillna(0)
    pnl = (book.shift() * moves).sum(axis=1)[1 + delay :]
    traded = (book - book.shift().fillna(0) * (1 + moves)).abs().sum(axis=1)[1 + delay :]
    sharpe, returns, level = pnl.mean() / pnl.std() * year**0.5, pnl.mean() * year / 0.5, pnl.cumsum()
    expected = [sharpe, returns, traded.mean(), (level.cummax() - level).max() / 0.5, pnl.sum() / traded.sum()]
    np.testing.assert_allclose([run.sharpe, run.returns, run.turnover, run.drawdown, run.margin], expected, 1e-3)
    assert run.fitness == pytest.approx(sharpe * (abs(returns) / traded.mean()) ** 0.5, 1e-3)
    assert len(run.fitness_by_year) == 3
    assert [it.limit for it in run.checks[:2]] == [[2.0, 1.3], [1.25, 1.0]][delay]
    # The planted reversal comes two bars after the move, so only a delay of 1 earns it.
    assert [it.name for it in run.checks if it.failed] == ["LOW_SHARPE", "LOW_FITNESS"] * (1 - delay) + [
        "HIGH_TURNOVER"
    ]


def test_a_book_that_never_trades_or_holds_too_few_fails():
    panel = panel_of(close=walk(100, 8))
    idle, few = (
        Run.of(aq.compute(text, panel).to_numpy(), panel, Treatment(), Label()) for text in ("close * 0", "returns")
    )
    assert (idle.sharpe, idle.fitness, idle.margin, idle.checks[2].result) == (0, 0, 0, "FAIL")
    assert (few.checks[4].name, few.checks[4].result) == ("CONCENTRATED_WEIGHT", "FAIL")


def test_grades_and_the_sub_universe_limit():
    grades = [grade(fitness) for fitness in (1, 1.01, 1.6, 2.5, 2.55)]
    assert grades == ["INFERIOR", "AVERAGE", "GOOD", "EXCELLENT", "SPECTACULAR"]
    passing, failing = (sub_universe_check(sharpe, 3.48, 1_000 / 3_000) for sharpe in (1.76, 1.5))
    assert (round(passing.limit, 2), passing.failed, failing.failed) == (1.51, False, True)


def test_a_like_alpha_passes_only_with_a_sharpe_a_tenth_higher():
    pnl, noise, unlike = (pd.Series(row) for row in np.random.default_rng(0).normal(size=(3, 500)))
    like = pnl + noise / 2

    def fails(*rivals):
        return correlation_check("SELF_CORRELATION", pnl, 2.0, rivals).failed

    assert not fails()
    assert not fails((unlike, 5), (-like, 5), (like, 1.8), (pnl * 0, 0))
    assert fails((like, 1.8), (like, 1.85))
