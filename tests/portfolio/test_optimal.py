from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from aqua_kit.errors import AquaError
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.styles import Styles
from aqua_kit.portfolio.costs import CostModel, Costs
from aqua_kit.portfolio.holdings import Holdings, index_weights
from aqua_kit.portfolio.limits import Limits
from aqua_kit.portfolio.optimal import Optimiser, optimal_weights
from tests.markets import panel_of
from tests.portfolio.loop import traded_by_hand
from tests.portfolio.planted import planted, planted_panel, rough_panel

LABEL, COSTS = Label(), Costs()
SIDES = pytest.mark.parametrize("side", ["long_short", "long_only"])


def optimal(signal, panel, side="long_short", costs=COSTS, label=LABEL, **limits):
    return optimal_weights(signal, panel, label, Limits(**limits), costs, side)


def returns(weights, panel, **costs):
    return traded_by_hand(panel.frame(weights), panel, **costs)


def sharpe(series):
    return series.mean() / series.std() * 16


def gross(weights):
    return np.abs(weights).sum(axis=1)


def turnover(weights):
    return gross(np.diff(weights, axis=0))


@pytest.fixture(scope="module")
def market():
    return planted_panel()


@pytest.fixture(scope="module")
def rough():
    return rough_panel()


@pytest.mark.parametrize("leverage", [None, 3])
def test_a_good_signal_is_traded_soon_neutral_and_at_its_leverage(market, leverage):
    weights = optimal(*market, leverage=leverage) / (leverage or 1)
    assert gross(weights)[50:].min() > 0.9 and gross(weights)[50:].mean() > 0.98 and gross(weights).max() < 1 + 1e-5
    assert weights.sum(axis=1) == pytest.approx(0, abs=1e-6)
    assert sharpe(returns(weights, market[1]).net) > 8


def test_the_scale_of_a_signal_and_one_wild_value_do_not_matter(market):
    signal, panel = market
    weights, wild = optimal(signal, panel), signal.copy()
    assert optimal(signal * 1e6 + 5e6, panel) == pytest.approx(weights, abs=1e-3)
    wild[100, :2] = 1e30, np.inf
    assert optimal(wild, panel)[150:] == pytest.approx(weights[150:], abs=0.02)


@pytest.mark.parametrize(
    ("skill", "costs", "verdict"),
    [
        (0, COSTS, "needs|nothing"),
        (-0.15, COSTS, "needs|nothing"),
        (0.15, Costs(buy_bps=150, sell_bps=150), "costs allow"),
    ],
)
def test_with_no_skill_after_costs_it_holds_nothing_or_the_benchmark(skill, costs, verdict):
    signal, panel = planted_panel(skill=skill, half_life=0)
    optimiser = Optimiser(signal, panel, LABEL, Limits(), costs, "long_short")
    assert not optimiser.run().any()
    assert any(words in optimiser.skill.verdict for words in verdict.split("|"))
    assert np.array_equal(optimal(signal, panel, "long_only", costs), index_weights(panel))


def test_it_stops_when_skill_ends():
    signal, panel = planted_panel(bars=1100)
    signal[300:] = planted(bars=800, seed=9)[0]
    weights = optimal(signal, panel)
    assert weights[299].any() and not weights[-100:].any()


@pytest.mark.parametrize("value", [np.nan, 1.0])
def test_a_signal_that_says_nothing_holds_nothing(market, value):
    assert not optimal(np.full_like(market[0], value), market[1]).any()


def test_it_trades_more_slowly_as_costs_rise_and_gains_by_it(market):
    free, dear = (optimal(*market, costs=Costs(buy_bps=bps, sell_bps=bps)) for bps in (0, 50))
    assert turnover(dear).mean() < 0.5 * turnover(free).mean()
    net = [sharpe(returns(it, market[1], buy_bps=50, sell_bps=50).net[100:]) for it in (free, dear)]
    assert net[1] > net[0] + 2


def test_it_smooths_a_signal_whose_skill_outlasts_it():
    signal, panel = planted_panel(half_life=20)
    noisy = signal + np.random.default_rng(5).normal(0, 2, signal.shape).astype("f4")
    weights = optimal(noisy, panel, costs=Costs(buy_bps=0, sell_bps=0))[150:]
    assert np.corrcoef(weights.ravel(), signal[150:].ravel())[0, 1] > 0.6  # the noisy signal's own is 0.45


@SIDES
@pytest.mark.parametrize("label", [Label(delay=0), LABEL, Label(delay=3, price="open")])
def test_later_bars_and_listings_change_no_weight(rough, side, label):
    (signal, panel), terms = rough, (side, Costs(capital=1e6), label)
    limits = {"max_turnover": 0.3, "max_sector": 0.05, "max_style": 0.2}
    weights = optimal(signal, panel, *terms, **limits)
    assert np.isfinite(weights).all() and turnover(weights)[100:].mean() > 0.05
    for stop in (1, 17, 105, 163):
        assert np.array_equal(optimal(signal[:stop], panel.bars(0, stop), *terms, **limits), weights[:stop])
    early = panel.bars(0, 115)
    unlisted = replace(
        early,
        symbols=early.symbols[:-1],
        sectors=early.sectors[:-1],
        universe=early.universe[:, :-1].copy(),
        grids={name: it[:, :-1].copy() for name, it in early.grids.items()},
        trading={name: it[:, :-1].copy() for name, it in early.trading.items()},
    )
    assert np.array_equal(optimal(signal[:115, :-1].copy(), unlisted, *terms, **limits), weights[:115, :-1])


@pytest.mark.parametrize("delay", [0, 1, 2])
def test_it_follows_its_holdings_through_halts(delay):
    signal, close = planted(bars=120)
    close[np.random.default_rng(0).random(close.shape) < 0.05] = np.nan
    panel, weights = panel_of(close=close), signal / 30
    holdings, gains = Holdings(weights, panel, Label(delay=delay), CostModel.of(COSTS, panel)), []
    for bar in range(120):
        holdings.pass_bar(bar)
        gains.append(holdings.held @ (holdings.moves / (1 + holdings.moves)) if delay == 0 else holdings.held.copy())
    if delay:
        moves = panel["close"].astype(float).ffill().pct_change().fillna(0).to_numpy()
        gains = [0, *(np.array(gains)[:-1] * moves[1:]).sum(axis=1)]
    assert gains == pytest.approx(returns(weights, panel, delay=delay).gross.to_numpy(), abs=1e-7)


def test_a_halted_position_is_kept_and_then_written_off():
    signal, close = planted()
    close[:120, -1] = close[150:, 3] = close[100:110, 4] = np.nan
    weights = optimal(signal, panel_of(close=close))
    assert weights[100, 4] != 0 and (weights[100:110, 4] == weights[100, 4]).all()
    # The order of bar 149 was never filled.
    assert weights[148, 3] != 0 and (weights[150:169, 3] == weights[148, 3]).all() and not weights[169:, 3].any()
    assert not weights[:120, -1].any()


@SIDES
def test_every_limit_holds(side):
    signal, close = planted()
    panel = panel_of(card={"sectors": {f"S{j:04}": "ABC"[j % 3] for j in range(30)}}, close=close)
    limits = {"max_position": 0.045, "max_turnover": 0.1, "max_sector": 0.01, "max_style": 0.03}
    weights = optimal(signal, panel, side, Costs(no_short=["S000[0-4]"]), **limits)
    assert np.abs(weights).max() == pytest.approx(0.045) and weights[:, :5].min() == 0
    assert turnover(weights).max() == pytest.approx(0.1, abs=1e-5)
    # Where a style shifts faster than the book may trade, turnover is the limit that holds.
    weights = optimal(signal, panel, side, **limits | {"max_turnover": 0.5})
    active = weights - index_weights(panel) * (side == "long_only")
    exposures = np.einsum("tkj,tj->tk", Styles(panel).exposures, active)
    assert np.abs(exposures).max() == pytest.approx(0.03, abs=1e-5)
    assert np.abs(active.reshape(-1, 10, 3).sum(axis=1)).max() == pytest.approx(0.01, abs=1e-5)


@pytest.mark.parametrize(
    ("side", "symbols", "target"),
    [("long_short", 30, "volatility"), ("long_short", 3, "volatility"), ("long_only", 30, "tracking_error")],
)
def test_a_risk_target_is_met(side, symbols, target):
    signal, panel = planted_panel(bars=600, symbols=symbols, skill=0.25)
    weights = optimal(signal, panel, side, **{target: 0.04})
    active = weights - index_weights(panel) * (side == "long_only")
    assert returns(active, panel).gross[200:].std() * panel.calendar.bars_per_year**0.5 == pytest.approx(0.04, rel=0.15)
    if side == "long_only":
        assert weights.min() >= 0 and weights.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_index_weights_may_be_monthly_and_in_percent():
    signal, close = planted()
    index = np.full(close.shape, np.nan)
    index[::20] = np.append(40, np.full(29, 60 / 29))
    panel = panel_of(close=close, index_weight=index)
    benchmark = index_weights(panel, "index_weight")
    grown = index[20] * close[39] / close[20]
    assert benchmark[20, 0] == pytest.approx(0.4) and benchmark[39] == pytest.approx(grown / grown.sum(), rel=1e-5)
    weights = optimal(signal, panel, "long_only", benchmark="index_weight", max_position=0.1)
    assert weights[:, 0].min() > 0.25 and (weights[:, 0] <= benchmark[:, 0]).all()
    assert sharpe(returns(weights - benchmark, panel).gross) > 5


def test_a_large_book_trades_less_and_within_its_cap():
    signal, close = planted()
    panel, costs = panel_of(close=close, volume=1e6 / close), Costs(capital=5e6)
    small, large = optimal(signal, panel), optimal(signal, panel, costs=costs)
    assert 0 < turnover(large).mean() < 0.5 * turnover(small).mean()
    assert np.abs(np.diff(large, axis=0)).max() <= 0.05 * 1e6 / 5e6 * 1.001


def test_borrow_and_funding_count_against_a_position():
    signal, close = planted()
    rates = np.zeros(close.shape)
    rates[:, 0] = 0.02
    panel = panel_of(close=close, rate=rates)
    assert optimal(signal, panel, costs=Costs(funding="rate"))[:, 0].max() == 0
    assert not optimal(signal, panel, costs=Costs(borrow_bps=100_000)).any()
    signal, panel = planted_panel(bars=600, symbols=3, skill=0.25)
    free, dear = (optimal(signal, panel, costs=Costs(borrow_bps=bps)) for bps in (0, 10_000))
    assert dear.clip(max=0).sum() > 0.7 * free.clip(max=0).sum()


def test_stale_bouncing_and_thin_symbols_are_not_where_the_book_is():
    (signal, close), rng = planted(), np.random.default_rng(0)
    close[:, 0] = pd.Series(close[:, 0]).where(rng.random(300) < 0.5).ffill().bfill()
    close[:, 1] *= 1 + rng.choice([-0.03, 0.03], 300)
    close[rng.random(300) < 0.5, 2] = np.nan
    volume = 1e6 / close
    volume[:, 3] /= 1000
    panel = panel_of(close=close, volume=volume)
    largest, unscreened = (np.abs(optimal(signal, panel, screen=it)[100:]).max(axis=0) for it in (True, False))
    assert not largest[:3].any() and largest[3] < 1e-3 and largest[4:].min() > 0.02
    assert unscreened.min() > 0.01


def test_a_market_that_is_shut_at_weekends_is_not_taken_for_illiquid():
    signal, close = planted()
    times = pd.date_range("2024-01-01", periods=300)
    close[times.day_of_week > 4, :10] = np.nan
    assert optimal(signal, panel_of(times, close=close))[200:].any(axis=0).all()


def test_a_narrow_intraday_panel_is_timed():
    signal, close = planted(bars=800, symbols=2, skill=0.25)
    panel = panel_of(pd.date_range("2024-01-01", periods=800, freq="h"), close=close)
    weights = optimal(signal, panel)
    net = weights.sum(axis=1)
    assert net.min() < -0.5 and net.max() > 0.5 and gross(weights).max() < 1 + 1e-5
    assert sharpe(returns(weights, panel).net) > 3
    long = optimal(signal, panel, "long_only")
    assert long.min() >= 0 and long.sum(axis=1).min() < 0.999 and long.sum(axis=1).max() < 1 + 1e-5


@pytest.mark.parametrize(
    ("side", "keys", "named"),
    [
        ("long_short", {"max_position": 0.05, "leverage": 2}, "book.max_position 0.05 .* book.leverage 2"),
        ("long_only", {"max_position": 0.02}, "book.max_position 0.02 .* long_only"),
        ("long_only", {"leverage": 2}, "book.leverage"),
        ("long_only", {"volatility": 0.1}, "book.volatility"),
        ("long_only", {"benchmark": "csi300"}, "csi300"),
        ("long_short", {"tracking_error": 0.1}, "book.tracking_error"),
        ("long_short", {"max_sector": 0.1}, "book.max_sector needs sectors"),
        ("long_short", {"costs": Costs(no_short=["*"])}, "costs.no_short"),
    ],
)
def test_limits_that_cannot_be_met_are_refused_by_name(market, side, keys, named):
    with pytest.raises(AquaError, match=named):
        optimal(*market, side, **keys)
