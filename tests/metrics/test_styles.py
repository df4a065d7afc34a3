import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.metrics.styles import MIN_SYMBOLS, Styles, formulas
from tests.markets import ohlcv, panel_of, walk


@pytest.fixture(scope="module")
def panel():
    return aq.read_panel(ohlcv(300, 24))


def test_the_fields_decide_between_size_liquidity_and_neither(panel):
    close = walk(30, 12)
    assert list(formulas(panel)) == ["beta", "volatility", "liquidity", "momentum"]
    assert list(formulas(panel_of(close=close))) == ["beta", "volatility", "momentum"]
    assert list(formulas(panel_of(close=close, volume=close, market_cap=close)))[2] == "size"


def test_beta_is_the_slope_on_the_equal_weighted_market(panel):
    returns = panel["close"].astype(float).pct_change()
    market = returns.mean(axis=1)
    expected = returns.rolling(60).cov(market).div(market.rolling(60).var(), axis=0)
    np.testing.assert_allclose(aq.compute(formulas(panel)["beta"], panel)[100:], expected[100:], atol=1e-3)


def test_a_short_halt_blanks_no_style():
    close = walk(300, 12)
    close[270:273, 0] = np.nan
    halted = panel_of(close=close, volume=close)
    assert all(aq.compute(text, halted).iloc[-1].notna().all() for text in formulas(halted).values())


def test_removal_is_least_squares_over_the_cells_present(panel):
    rng, styles = np.random.default_rng(0), Styles(panel)
    values = rng.normal(5, 2, panel.shape).astype(np.float32)
    values[rng.random(panel.shape) < 0.15] = np.nan
    values[200, MIN_SYMBOLS - 1 :] = np.nan
    left = styles.remove(values)
    # At these bars no style is known, all but momentum are, and all are.
    for t in (10, 150, 299):
        known = ~np.isnan(values[t])
        design = np.column_stack([np.ones(known.sum()), styles.exposures[t].T[known]])
        fitted = design @ np.linalg.lstsq(design, values[t, known].astype(float))[0]
        np.testing.assert_allclose(left[t, known], values[t, known] - fitted, atol=1e-5)
        assert np.isnan(left[t, ~known]).all()
    assert np.isnan(left[200]).all()
    np.testing.assert_array_equal(styles.remove(values[120:180], start=120), left[120:180])


def test_nothing_is_left_of_a_style(panel):
    styles = Styles(panel)
    for text in styles.formulas.values():
        assert not styles.remainder(aq.compute(f"-({text})", panel).to_numpy())[260:].any()


def test_a_bar_s_remainder_reads_no_later_bar(panel):
    signal = aq.compute("ts_delta(close, 5)", panel).to_numpy()
    whole, early = Styles(panel).remainder(signal), Styles(panel.bars(0, 270)).remainder(signal[:270])
    pd.testing.assert_frame_equal(pd.DataFrame(early), pd.DataFrame(whole[:270]), check_exact=True)


def test_too_few_symbols_are_refused():
    with pytest.raises(aq.AquaError, match="at least 10 symbols, and the panel has 9"):
        Styles(panel_of(close=walk(30, 9)))
