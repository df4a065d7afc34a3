"""A claim means an edge. Each market here has a trait that passes for one, and a fixed formula that picks it up."""

import numpy as np
import pandas as pd
import pytest

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.market.lookahead import look_ahead, suspects
from aqua_kit.market.reading.reader import read_market
from aqua_kit.metrics.significance import earning_p_value, estimate
from aqua_kit.sandbox.verdict import Verdict, passes
from aqua_kit.views import doubts
from benchmarks import searches
from benchmarks.nulls import null_market
from benchmarks.searches import opened
from tests.markets import long_frame, panel_of, walk

_FACTS = {"leak_warning": False, "enabled": True, "frozen": 1, "trials": 1, "synthetic": True, "holdout_end": ""}


def verdict_on(text, bars, **label):
    with opened(read_market(bars), label={"horizon": 1} | label) as (development, whole):
        formula = Language.of(whole.panel).parse(text)
        return searches.verdict_on(lambda panel: Engine(panel).compute(formula), [formula], development, whole)


def test_a_real_edge_passes_every_retest():
    verdict = verdict_on("-returns", long_frame(close=walk(1500, 40, reversal=0.15)))
    assert (verdict.predictive, verdict.profitable, verdict.withheld) == (True, True, [])
    assert [it.doubt for it in verdict.retests] == ["few bars", "few symbols"]


def test_low_volatility_has_a_rank_ic_and_earns_nothing():
    returns = np.random.default_rng(0).normal(size=(2500, 180)) * np.linspace(0.01, 0.08, 180)
    verdict = verdict_on("-ts_std_dev(returns, 60)", long_frame(close=np.cumprod(1 + returns, axis=0)), horizon=20)
    assert verdict.ic_p_value < 0.01
    assert not verdict.predictive


@pytest.mark.parametrize(("formula", "delay"), [("-returns", 0), ("-ts_sum(returns, 3)", 1)])
def test_bounce_is_no_reversal(formula, delay):
    verdict = verdict_on(formula, null_market("bounce", 3, 100, 1_500), delay=delay)
    assert verdict.gross_p_value < 0.001
    assert (verdict.predictive, verdict.profitable, verdict.withheld) == (False, False, ["bounce"])
    assert "mid prices" in doubts.reasons(verdict)[0]


def test_rebalancing_at_bouncing_prices_is_no_premium():
    rng = np.random.default_rng(0)
    close = walk(2500, 100) * (1 + rng.choice([-1, 1], (2500, 100)) * np.linspace(0, 0.05, 100))
    verdict = verdict_on("ts_std_dev(returns, 120)", long_frame(close=close))
    assert verdict.gross_p_value < 0.001
    assert verdict.withheld == ["bounce"]


def test_an_edge_of_its_own_stands_in_a_market_that_bounces():
    assert verdict_on("-basis", null_market("bounce", 3, 100, 1_500, effect=0.08)).predictive


def test_a_ratio_from_todays_earnings_withholds_the_claim():
    verdict = verdict_on("-pe", null_market("snapshot ratio", 0, 100, 1_500))
    assert verdict.sharpe_gross > 4
    assert (verdict.predictive, verdict.withheld) == (False, ["suspect field"])
    assert "It reads pe" in doubts.reasons(verdict)[0]


def test_snapshots_are_told_from_figures_that_were_published():
    rng, close = np.random.default_rng(0), walk(500, 30)
    today, quarterly = rng.lognormal(1, 0.5, 30), rng.lognormal(0, 0.005, (8, 30)).cumprod(axis=0).repeat(63, 0)[:500]
    snapshots = {"pe": (close / today).round(1), "yield_": (today / close).round(3), "eps": np.tile(today, (500, 1))}
    honest = {"cap": close * today * quarterly, "pb": close / today / quarterly, "bid": close * 0.999}
    assert suspects(look_ahead(panel_of(close=close, **snapshots, **honest), 6)) == {"pe", "yield", "eps"}


def test_a_leak_that_begins_in_the_holdout_withholds_the_claim_and_leaves_development_alone():
    close, rating = walk(1500, 40), np.random.default_rng(1).normal(0, 0.02, (1500, 40))
    rating[1200:-2] += close[1202:] / close[1201:-1] - 1
    bars = long_frame(close=close, rating=rating)
    assert verdict_on("rating", bars).withheld == ["suspect field"]
    with opened(read_market(bars)) as (development, _):
        assert not suspects(development.seal.quality)


def test_a_back_adjusted_price_level_withholds_the_claim():
    close = walk(1500, 100)
    # Winners split, until every symbol ends near 50.
    verdict = verdict_on("-close", long_frame(close=50 * close / close[-1]))
    assert verdict.sharpe_gross > 4
    assert verdict.withheld == ["price level"]


def test_bad_ticks_make_no_claim():
    rng, close = np.random.default_rng(0), walk(1500, 40)
    bars, symbols = np.arange(1210, 1490, 10), rng.permutation(40)[:28]
    close[bars, symbols] *= 0.5
    close[bars + 1, symbols] *= 0.5
    verdict = verdict_on("-returns", long_frame(close=close))
    assert verdict.gross_p_value < 0.001
    assert "few bars" in verdict.withheld
    assert not verdict.predictive


def test_a_bad_tick_that_ruins_a_result_is_named():
    close = walk(1500, 40, reversal=0.15)
    close[1399, 7] *= 1.1
    close[1400:, 7] *= 1.1
    close[1401, 7] *= 100
    bars = long_frame(close=close)
    verdict, day = verdict_on("-returns", bars), pd.bdate_range("2015-01-01", periods=1500)[1401]
    assert verdict.annual_return_net < 0
    assert f"S0007 alone earned {verdict.largest_moves[0].earned:+.1%} of capital on {day:%F}" in doubts.dominance(
        verdict
    )
    assert verdict.retests[0].annual_return_net > 0
    with opened(read_market(bars)) as (development, whole):
        assert f"S0007 {day:%F}" in str(whole.seal.quality)
        assert "S0007" not in str(development.seal.quality)


def test_two_odd_symbols_make_no_claim():
    close = walk(2500, 40)
    close[:, :2] = walk(2500, 2, reversal=0.9)
    verdict = verdict_on("-returns", long_frame(close=close))
    assert verdict.gross_p_value < 0.001
    assert verdict.withheld == ["few symbols"]
    assert {it.symbol for it in verdict.largest_symbols[:2]} == {"S0000", "S0001"}


def test_being_long_in_a_rising_market_is_no_timing():
    close = walk(2500, 3) * 1.004 ** np.arange(2500)[:, None]
    verdict = verdict_on("age", long_frame(close=close, age=np.arange(2500).repeat(3)))
    assert verdict.gross_p_value < 0.001
    assert verdict.withheld == ["drift"]


def test_small_gains_and_rare_losses_pass_about_one_time_in_twenty():
    rng = np.random.default_rng(0)
    books = rng.normal(size=(3000, 300)) - 12 * ((rng.random((3000, 300)) < 0.02) - 0.02)
    assert np.mean([passes(estimate(it, 1).p_value, 1) for it in books]) > 0.075
    assert np.mean([passes(earning_p_value(it), 1) for it in books]) < 0.065


def test_later_looks_and_searched_dates_undo_a_claim():
    verdict = Verdict(gross_p_value=0.001, net_p_value=0.02, **_FACTS)
    claims = [(it.predictive, it.profitable) for it in map(verdict.allowing_for, (1, 3, 60))]
    assert claims == [(True, True), (True, False), (False, False)]
    assert verdict.allowing_for(1, searched=True).withheld == ["searched"]
    assert not verdict.allowing_for(1, searched=True).predictive
