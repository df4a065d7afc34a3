import numpy as np
import pytest

from aqua_kit.metrics.labels import Label, forward_returns
from aqua_kit.metrics.performance import fitness
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.book import Book
from aqua_kit.portfolio.costs import Costs
from tests.markets import panel_of, walk

FREE = Costs(buy_bps=0, sell_bps=0)
NAN = np.nan


def trade(wanted, panel, label, book, costs):
    return Backtester(label, "rank_ic", book, costs).trade(wanted, panel)


def backtest(signal, panel, label, book, costs, method, *options):
    return Backtester(label, method, book, costs).backtest(signal, panel, *options)


def weights(signal, panel, book, method):
    return Backtester(Label(horizon=1), method, book, FREE).weights(signal, panel)


def run(wanted, close, costs=FREE, delay=0, book=None, card=None, **fields):
    """Trade one symbol, beside another that keeps every bar in the panel."""

    def pair(values, other):
        return np.column_stack([values, np.full(len(values), other)]).astype(np.float32)

    panel = panel_of(card=card, close=pair(close, 1), **{name: pair(v, 1) for name, v in fields.items()})
    return trade(pair(wanted, 0), panel, Label(horizon=1, delay=delay), book or Book(), costs)


def test_a_position_earns_from_its_entry_bar():
    result = run([1, 0, 0, 0], [100, 200, 220, 500], delay=1)
    assert result.gross == pytest.approx([0, 0, 0.1, 0])
    assert result.traded == pytest.approx([0, 1, 1.1, 0])


def test_the_holding_period_spreads_a_signal_over_tranches():
    panel = panel_of(x=[[1, 2, 3, 4, 5]] * 2 + [[0] * 5] * 3)
    held = weights(panel.grid("x"), panel, Book(holding=2), "rank_ic")
    assert np.abs(held).sum(axis=1) == pytest.approx([0.5, 1, 0.5, 0, 0])


def test_costs_differ_by_side_and_include_borrowing_and_funding():
    assert run([1, 0], [1, 1], Costs(buy_bps=2, sell_bps=12)).cost == pytest.approx([2e-4, 12e-4])
    short = run([-1] * 3, [1] * 3, Costs(buy_bps=0, sell_bps=0, borrow_bps=300))
    assert short.cost * short.calendar.bars_per_year == pytest.approx([0, 0.03, 0.03])
    funded = run([1, -1, 0], [1] * 3, Costs(buy_bps=0, sell_bps=0, funding="rate"), rate=[0.5, 0.01, 0.02])
    assert funded.net == pytest.approx([0, -0.01, 0.02])
    assert funded.net_reversed == pytest.approx([0, 0.01, -0.02])


@pytest.mark.parametrize(
    ("close", "volume"), [([100, NAN, NAN, 60], [1, NAN, NAN, 1]), ([100, 100, 100, 60], [1, 0, 0, 1])]
)
def test_a_halted_position_is_carried_and_takes_the_whole_move(close, volume):
    result = run([1, 0, 0, 0], close, volume=volume)
    assert result.exposure == pytest.approx([1, 1, 1, 0])
    assert result.gross == pytest.approx([0, 0, 0, -0.4])


def test_a_long_halt_is_written_off_and_still_takes_its_reopening_move():
    result = run([1] * 6, [100, 90, NAN, NAN, NAN, 9], book=Book(max_stale=2))
    assert result.exposure == pytest.approx([1, 1, 1, 0, 0, 1])
    assert result.gross == pytest.approx([0, -0.1, 0, 0, 0, -0.9])


def test_a_position_at_the_open_ends_at_a_delisted_symbols_last_close():
    def pair(values):
        return np.column_stack([values, np.ones(4)])

    panel = panel_of(open=pair([10, 10, NAN, NAN]), close=pair([10, 4, NAN, NAN]))
    label = Label(horizon=1, price="open")
    assert trade(np.float32([[1, 0]] * 4), panel, label, Book(), FREE).gross == pytest.approx([0, 0, -0.6, 0])
    assert forward_returns(panel, label)[0, 0] == pytest.approx(-0.6)


def test_a_dead_contract_that_goes_on_being_quoted_is_like_one_that_stops():
    close, volume, rate = walk(80, 8), np.ones((80, 8)), np.full((80, 8), 0.001)
    close[40:, 0], volume[40:, 0], rate[40:, 0] = close[39, 0], 0, 0.05
    signal = np.float32([range(8)] * 80)
    padded = {"close": close, "volume": volume, "rate": rate}
    stopped = {name: np.where(volume > 0, grid, NAN) for name, grid in padded.items()}
    one, other = (
        backtest(signal, panel_of(**it), Label(), Book(), Costs(funding="rate"), "rank_ic") for it in (padded, stopped)
    )
    np.testing.assert_allclose(one.net, other.net)
    assert one.exposure[-1] == pytest.approx(1)


def test_unpublished_funding_is_not_zero_funding():
    rate = np.full((60, 8), 0.001)
    rate[50:] = rate[:, 7] = NAN
    panel = panel_of(close=walk(60, 8), rate=rate)
    result = backtest(np.float32([range(8)] * 60), panel, Label(), Book(), Costs(funding="rate"), "rank_ic", 0, True)
    assert result.times[-1] == panel.times[49]
    assert result.gains.any(axis=0).tolist() == [True, True, True, False, True, True, True, False]


def test_a_long_only_book_and_its_market_both_pay_funding():
    panel = panel_of(x=[[1, 2, 3, 4, 5]] * 4, rate=np.full((4, 5), 0.01))
    costs = Costs(buy_bps=0, sell_bps=0, funding="rate")
    result = backtest(panel.grid("x"), panel, Label(horizon=1), Book(side="long_only"), costs, "rank_ic")
    assert result.net == pytest.approx([0, 0, 0], abs=1e-8)


@pytest.mark.parametrize(("close", "blocked"), [([10.03, 11.03], 1), ([10.03, 9.03], -1)])
def test_at_a_price_limit_only_the_other_side_fills(close, blocked):
    card = {"price_limit": {"X*": 0.2, "*": 0.1}}
    assert run([0, blocked], close, card=card).traded[1] == 0
    assert run([0, -blocked], close, card=card).traded[1] == 1
    assert run([0, blocked], close, card={"price_limit": 0.2}).traded[1] == 1


@pytest.mark.parametrize(
    ("book", "expected"),
    [
        (Book(), [-1 / 3, -1 / 6, 0, 1 / 6, 1 / 3]),
        (Book(weighting="quantile"), [-0.5, 0, 0, 0, 0.5]),
        (Book(weighting="quantile", quantile=0.4), [-0.25, -0.25, 0, 0.25, 0.25]),
        (Book(weighting="quantile", quantile=0.4, side="long_only"), [0, 0, 0, 0.5, 0.5]),
    ],
)
def test_weights(book, expected):
    panel = panel_of(x=[[1, 2, 3, 4, 50]])
    assert weights(panel.grid("x"), panel, book, "rank_ic")[0] == pytest.approx(expected)


def test_ties_never_leave_a_long_short_book_one_sided():
    panel = panel_of(x=[[0, 0, 0, 0, 0, 1], [3] * 6])
    held = weights(panel.grid("x"), panel, Book(weighting="quantile"), "rank_ic")
    np.testing.assert_allclose(held, [[-0.1] * 5 + [0.5], [0] * 6])


@pytest.mark.parametrize("method", ["rank_ic", "timing_ic"])
def test_holdings_do_not_depend_on_who_will_have_a_label(method):
    close = walk(60, 8)
    vanishing = close.copy()
    vanishing[41:, :3] = NAN
    one, other = (
        weights(p.grid("returns"), p, Book(), method) for p in (panel_of(close=close), panel_of(close=vanishing))
    )
    assert one[40, :3].any()
    np.testing.assert_array_equal(one[:41], other[:41])


def test_a_long_only_book_is_measured_against_the_market():
    panel = panel_of(close=[[1] * 5, [1.1, 1.1, 1.1, 1.1, 1.2]], x=[[1, 2, 3, 4, 5]] * 2)
    book = Book(weighting="quantile", side="long_only")
    result = backtest(panel.grid("x"), panel, Label(horizon=1, delay=0), book, FREE, "rank_ic")
    assert result.gross == pytest.approx([0, 0.2 - 0.12], abs=1e-6)


def test_turnover_counts_both_legs():
    panel = panel_of(x=[[1, 2, 3, 4, 5], [5, 4, 3, 2, 1]] * 50)
    result = backtest(panel.grid("x"), panel, Label(horizon=1, delay=0), Book(), FREE, "rank_ic")
    assert result.turnover == pytest.approx((1 + 99 * 2) / 100)


def test_sharpe_is_annualised_by_the_panels_own_bars():
    result = run([1] * 1000, walk(1000, 1)[:, 0])
    assert result.calendar.bars_per_year == pytest.approx(261, abs=0.5)
    assert result.sharpe_gross == pytest.approx(result.gross.mean() / result.gross.std(ddof=1) * 261**0.5, rel=1e-3)


def test_fitness():
    assert fitness(1.76, 0.2624, 0.0958) == pytest.approx(2.55, abs=0.005)
