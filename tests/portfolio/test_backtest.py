from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.portfolio.policies import POLICIES
from tests.markets import panel_of, walk
from tests.portfolio.loop import traded_by_hand

FORMULA = "-ts_sum(returns, 2)"


@pytest.fixture(scope="module")
def panel():
    rate = np.random.default_rng(0).normal(1e-4, 2e-4, (160, 12))
    return panel_of(close=walk(160, 12, reversal=0.4), rate=rate)


@pytest.mark.parametrize("side", ["long_short", "long_only"])
@pytest.mark.parametrize("weighting", POLICIES)
def test_a_plain_loop_over_the_weights_gives_the_returns(panel, weighting, side):
    costs = {"sell_bps": 15, "funding": "rate"}
    result = aq.backtest(FORMULA, panel, horizon=2, book={"weighting": weighting, "side": side}, costs=costs)
    by_hand = traded_by_hand(result.weights, panel, **costs).loc[result.returns.index]
    assert by_hand["turnover"].sum() > 1
    pd.testing.assert_frame_equal(result.returns[by_hand.columns], by_hand, atol=1e-7, check_freq=False)

    invested = result.weights.sum(axis=1) * (side == "long_only")
    market = traded_by_hand(panel["close"].notna().mul(invested / 12, axis=0), panel, 1, 0, 0, "rate")["net"]
    np.testing.assert_allclose(result.returns["benchmark"], market.loc[by_hand.index], atol=1e-7)
    active = result.returns["net"] - result.returns["benchmark"]
    assert result.summary["sharpe_net"] == pytest.approx(active.mean() / active.std() * 261**0.5, rel=0.01)
    assert (result.weights >= 0).all(axis=None) == (side == "long_only")


@pytest.mark.parametrize("symbols", [3, 12])
def test_the_loop_holds_through_halts_and_on_narrow_panels(symbols):
    close = walk(160, symbols)
    close[50:58, 0] = close[120:, 1] = np.nan
    result = aq.backtest(FORMULA, gappy := panel_of(close=close), delay=2)
    by_hand = traded_by_hand(result.weights, gappy, delay=2).loc[result.returns.index]
    np.testing.assert_allclose(result.returns["net"], by_hand["net"], atol=1e-7)


@pytest.mark.parametrize("weighting", POLICIES)
def test_later_bars_change_no_earlier_weight(panel, weighting):
    book = {"weighting": weighting, "side": "long_only"}
    whole, early = (aq.backtest(FORMULA, it, book=book).weights for it in (panel, panel.bars(0, 120)))
    assert early.iloc[-1].any()
    pd.testing.assert_frame_equal(whole[:120], early, check_exact=True)


def test_a_dataframe_is_aligned_by_its_labels(panel):
    frame = aq.compute(FORMULA, panel).assign(OTHER=1.0).sample(frac=1, random_state=0).iloc[:, ::-1]
    pd.testing.assert_frame_equal(aq.backtest(frame, panel).returns, aq.backtest(FORMULA, panel).returns)
    pd.testing.assert_series_equal(aq.tear_sheet(frame, panel).summary, aq.tear_sheet(FORMULA, panel).summary)
    scores = aq.score([frame, FORMULA, frame.sort_index()[80:]], panel, metrics=["rank_ic", "sharpe_net"])
    assert scores.index.tolist() == ["signal", FORMULA, "signal_2"]
    assert scores.iloc[0].tolist() == scores.iloc[1].tolist() != scores.iloc[2].tolist()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda it: it.T, "transpose"),
        (lambda it: it.reset_index(drop=True), "not times"),
        (lambda it: it.tz_localize("UTC"), "time zone is UTC"),
        (lambda it: it.shift(1, "D"), "has the bars 2015-01-03"),
        (lambda it: it.shift(16, "h"), "does not line up"),
        (lambda it: it.shift(999, "D"), "does not line up"),
        (lambda it: it.rename(columns=str.lower), "Spell them alike"),
        (lambda it: it.rename(columns={"S0003": "X"}), "has the symbols X, where the panel has S0003"),
        (lambda it: pd.concat([it, it[-1:]]), "twice"),
        (lambda it: it.astype(str), "should hold numbers"),
        (lambda it: it.stack(), "not a Series"),
        (lambda it: it.to_numpy(), "not a ndarray"),
    ],
)
def test_a_misaligned_dataframe_gets_a_message(panel, spoil, message):
    with pytest.raises(aq.AquaError, match=message):
        aq.backtest(spoil(panel["returns"]), panel)


def test_a_bad_key_is_named(panel):
    with pytest.raises(aq.AquaError, match="Unknown key sell_bp. Did you mean sell_bps"):
        aq.backtest(FORMULA, panel, costs={"sell_bp": 1})
    with pytest.raises(aq.AquaError, match="costs.funding is paid"):
        aq.backtest(FORMULA, panel, costs={"funding": "paid"})


def test_it_prints_and_draws_itself(panel):
    result = aq.backtest(FORMULA, panel)
    assert f"{result.summary['sharpe_net']:.4f}" in repr(result)
    assert "Drawdown after costs" in result.outputs()[-1].bundle["image/svg+xml"]
    assert "never traded" in aq.backtest("close * 0", panel).outputs()[0].bundle["text/plain"]


def test_stocks_beside_coins_are_held_through_the_weekend():
    days, close = pd.date_range("2024-01-01", periods=70), walk(70, 8)
    close[days.day_of_week > 4, :6] = np.nan
    mixed = panel_of(days, close=close, x=np.where(np.isnan(close), np.nan, np.arange(8)))
    weights = aq.backtest("x", mixed, horizon=1).weights[14:]
    assert (weights == weights.iloc[0]).all(axis=None)
    assert weights.iloc[0].abs().sum() == pytest.approx(1)


def test_closes_of_several_zones_need_a_delay(panel):
    staggered = replace(panel, calendar=panel.calendar.model_copy(update={"staggered": True}))
    for function in (aq.backtest, aq.score):
        with pytest.raises(aq.AquaError, match="close at different times of day"):
            function(FORMULA, staggered, delay=0)


def test_a_panel_that_has_funding_pays_it_by_default(panel):
    perpetuals = replace(panel, grids={**panel.grids, "funding_paid": panel.grid("rate")})
    paid, free = (aq.backtest(FORMULA, perpetuals, costs=it).returns["cost"] for it in (None, {"funding": None}))
    assert paid.equals(aq.backtest(FORMULA, panel, costs={"funding": "rate"}).returns["cost"])
    assert not paid.equals(free)
    with pytest.raises(aq.AquaError, match="No funding is published"):
        aq.backtest(FORMULA, replace(panel, grids={**panel.grids, "funding_paid": panel.grid("rate") * np.nan}))
