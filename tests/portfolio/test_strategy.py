import numpy as np
import pytest

from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.book import Book
from aqua_kit.portfolio.costs import Costs
from aqua_kit.portfolio.policies import sector_neutral
from aqua_kit.portfolio.thresholds import Rule, Strategies, buy_and_hold, leverage
from tests.markets import panel_of, walk


def strategies(close, method="rank_ic", cost=5):
    panel = panel_of(close=close)
    costs = Costs(buy_bps=cost, sell_bps=cost)
    return Strategies(-panel.grid("returns"), panel, Backtester(Label(horizon=1), method, Book(), costs), start=20)


def test_a_sector_neutral_score_has_no_view_on_a_sector():
    sectors = {f"S{j:04}": "ab"[j // 3] for j in range(6)}
    panel = panel_of(close=walk(5, 8), card={"sectors": sectors})
    score = sector_neutral(np.tile(np.arange(8, dtype="f4"), (5, 1)), panel)
    np.testing.assert_allclose(score[0] / score[0, 2], [-1, 0, 1, -1, 0, 1, -0.5, 0.5], atol=1e-5)
    np.testing.assert_allclose(score.std(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("side", "expected"),
    [("long_short", [[-0.5, 0, 0, 0, 0.5], [0] * 5]), ("long_only", [[0, 0, 0, 0, 1], [0, 0, 0, 0, 1]])],
)
def test_the_threshold_book_is_dollar_neutral_or_flat_or_long_only(side, expected):
    panel = panel_of(x=[[1, 2, 3, 4, 5], [0, 0, 0, 0, 1]])
    terms = Backtester(Label(horizon=1), "rank_ic", Book(weighting="threshold", side=side), Costs())
    np.testing.assert_array_equal(terms.weights(panel.grid("x"), panel), expected)


def test_leverage_falls_when_volatility_rises_and_changes_once_a_day():
    returns = np.tile([0.01, -0.01], 100) * np.where(np.arange(200) < 150, 1, 4)
    scale = leverage(returns, window=10, bars_a_day=5)
    assert (scale[0], scale[149], scale[199]) == pytest.approx((1, 1, 0.25))
    assert (scale.reshape(-1, 5).std(axis=1) < 1e-12).all()


def test_both_legs_pay_costs():
    book = strategies(walk(200, 20), cost=10).books[Rule(threshold=1, holding=1, volatility_days=None)]
    assert book.cost[book.cost > 0][0] == pytest.approx(0.001)
    assert book.exposure[5:] == pytest.approx(1)


@pytest.mark.parametrize(("symbols", "method"), [(20, "rank_ic"), (2, "timing_ic")])
def test_later_bars_change_no_earlier_rule_or_return(symbols, method):
    close = walk(400, symbols, reversal=0.3)
    other = np.vstack([close[:260], close[259] * walk(140, symbols, seed=1, reversal=-0.9) / 50])
    one, two = (strategies(prices, method).walk_forward(first=60, step=30) for prices in (close, other))
    np.testing.assert_array_equal(one.book.net[:240], two.book.net[:240])
    assert [one.rules[bar] for bar in range(60, 241, 30)] == [two.rules[bar] for bar in range(60, 241, 30)]
    assert one.book.net[240:].sum() > 0 > two.book.net[240:].sum()
    assert not one.book.exposure[:60].any()


def test_the_walk_forward_holds_longer_when_trading_is_dear():
    close = walk(400, 20, reversal=0.3)
    assert [strategies(close, cost=cost).best(300).holding for cost in (0, 200)] == [1, 4]


def test_buy_and_hold_keeps_a_delisted_symbol_and_buys_no_later_one():
    panel = panel_of(close=[[10, 20, np.nan], [20, 10, 5], [30, np.nan, 50]])
    assert buy_and_hold(panel, 0).tolist() == [0, 0.25, 0.75]
