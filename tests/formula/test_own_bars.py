"""Windows and lags run over each symbol's own bars."""

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.market import grids
from tests.formula.test_chunks import WINDOWS, bits, call
from tests.markets import long_frame, panel_of, walk

BARS = 600


def market(symbols, gapped):
    """Sizes so far apart that sums in another order round differently. One symbol halts for long, and one ends."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(BARS, symbols)) * 10.0 ** rng.integers(-9, 10, (BARS, symbols))
    x[1::2] = np.where(rng.random(x[1::2].shape) < 0.7, -x[:-1:2], x[1::2])
    x[rng.random(x.shape) < 0.004] = np.nan
    absent = rng.random(x.shape) < np.linspace(0.03, 0.5, symbols)
    absent[200:330, 1] = absent[400:, 2] = True
    absent[1] = True
    absent[0] = absent[2] = absent[:, 0] = absent[:, gapped + 1 :] = False
    frame = long_frame(close=walk(BARS, symbols), x=x)[~absent.ravel()]
    return frame, aq.read_panel(frame, min_coverage=0)


MOSTLY_GAPPED, FEW_GAPPED = market(19, 18), market(19, 3)


@pytest.mark.parametrize(("frame", "panel"), [MOSTLY_GAPPED, FEW_GAPPED], ids=["most", "few"])
def test_a_symbol_has_the_values_that_it_has_alone(frame, panel):
    for symbol in ("S0000", "S0001", "S0002", "S0018"):
        alone = aq.read_panel(frame[frame["symbol"] == symbol])
        for text in (call(name, "ts_delta(x, 2)", n) for name in WINDOWS for n in (3, 25)):
            values, expected = aq.compute(text, panel)[symbol], aq.compute(text, alone)[symbol]
            np.testing.assert_array_equal(bits(values[alone.times].to_numpy()), bits(expected.to_numpy()), text)
            assert "backfill" in text or values.drop(alone.times).isna().all(), text


@pytest.mark.parametrize("panel", [MOSTLY_GAPPED[1], FEW_GAPPED[1]], ids=["most", "few"])
@pytest.mark.parametrize("name", WINDOWS)
def test_any_span_of_bars_has_the_values_of_the_whole(panel, name):
    rng, language, engine = np.random.default_rng(1), Language.of(panel), Engine(panel)
    inner = call(name, "x", 7)
    for text in (inner, f"{call(rng.choice(WINDOWS), inner, 12)} + {inner}", call(name, "rank(ts_sum(x, 4))", 30)):
        whole = Engine(panel).compute(tree := language.parse(text))
        for start, stop in np.sort(rng.integers(BARS + 1, size=(10, 2))):
            np.testing.assert_array_equal(bits(engine.between(tree, start, stop)), bits(whole[start:stop]), text)
            np.testing.assert_array_equal(bits(Engine(panel.bars(0, stop + 1)).compute(tree)), bits(whole[: stop + 1]))


def test_a_span_may_start_before_the_first_closure():
    close = walk(60, 3)
    close[[8, 16, 23, 40], 0] = np.nan
    panel = panel_of(close=close)
    whole = Engine(panel).compute(tree := Language.of(panel).parse("ts_mean(ts_delay(close, 2), 3)"))
    for start in range(50):
        np.testing.assert_array_equal(Engine(panel).between(tree, start, start + 10), whole[start : start + 10])


def test_scores_are_the_same_in_chunks(monkeypatch):
    formulas, panel = ["rank(ts_mean(x, 9))", "ts_corr(rank(x), close, 15) * ts_delay(x, 3)"], MOSTLY_GAPPED[1]
    expected, values = aq.score(formulas, panel), aq.compute(formulas[1], panel)
    monkeypatch.setattr(grids, "CHUNK_CELLS", 700)
    assert expected.notna().all(axis=None)
    assert aq.score(formulas, panel, workers=2).equals(expected)
    assert aq.compute(formulas[1], panel).equals(values)


def test_backfill_carries_a_value_into_shut_days_and_no_further():
    stock = [1, 2, np.nan, np.nan, 3, np.nan, np.nan, np.nan, np.nan]
    panel = panel_of(pd.date_range("2024-03-07", periods=9), close=np.column_stack([stock, np.ones(9)]))
    np.testing.assert_array_equal(aq.compute("ts_delay(close, 1)", panel)["S0000"][4:7], [2, np.nan, np.nan])
    filled = aq.compute("ts_backfill(close, 3)", panel)["S0000"]
    np.testing.assert_array_equal(filled, [1, 2, 2, 2, 3, 3, 3, np.nan, np.nan])
