"""Trade a book to its weights, bar by bar, through halts, price limits and delistings."""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, frozen, helper, kernel, slots
from aqua_kit.formula.kernels.lanes import WIDTH, double, magnitude, single, sqrt, total, where, whole
from aqua_kit.formula.kernels.memory import full, get, load, load_bytes, put, store
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.metrics.correlation import Series
from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.costs import CostModel, Costs
from aqua_kit.portfolio.result import Result

Sides = NDArray[np.uint8]
"""Whether a symbol can be bought, can be sold, and trades at all, as bits."""
_BUY, _SELL, _TRADED = 1, 2, 4


def fill(
    weights: Grid, panel: Panel, label: Label, costs: Costs, max_stale: int, start: int, by_symbol: bool
) -> Result:
    """Flat before bar `start`. From there, each bar trades to the row of `label.delay` bars before it."""
    simple = not (costs.spread or costs.capital)
    model = None if simple else CostModel.of(costs, panel)
    by_order = (model.buy, model.sell, model.impact, model.cap) if model else (weights[:0],) * 4
    panel = panel.bars(start) if start else panel
    price, close = panel.grid(label.price), panel.grid("close")
    funding = panel.grid(costs.funding) if costs.funding else price[:0]
    grids = (weights, price, close, _open_sides(panel, price), funding, *map(np.ascontiguousarray, by_order))
    gains = allocate((len(price), len(panel.symbols) * by_symbol))
    series = _trade(gains, *map(frozen, grids), start - label.delay, max_stale)
    gross, bought, sold, funded, long, short, cost = np.ascontiguousarray(series.T)
    if simple:
        cost = (bought * costs.buy_bps + sold * costs.sell_bps) / 1e4
    cost = cost + np.concatenate([[0], short[:-1]]) / panel.calendar.bars_per_year * costs.borrow_bps / 1e4
    none = np.zeros(len(price))
    return Result(panel.times, panel.calendar, gross, cost, funded, bought + sold, long + short, none, none, gains)


def _open_sides(panel: Panel, price: Grid) -> Sides:
    def sides(prices: Grid, traded: Mask, *limits: Grid) -> Sides:
        bits = (np.isfinite(prices) & traded).view(np.uint8) * np.uint8(_BUY | _SELL | _TRADED)
        if limits:
            bits &= ~((prices <= limits[0]) * np.uint8(_SELL) | (prices >= limits[1]) * np.uint8(_BUY))
        return bits

    return by_rows(sides, price, panel.traded, *(panel.limits or ()))


@kernel
def _trade(
    gains: Grid,
    weights: Grid,
    price: Grid,
    close: Grid,
    sides: Sides,
    funding: Grid,
    buy: Grid,
    sell: Grid,
    impact: Grid,
    cap: Grid,
    first: int,
    max_stale: int,
) -> Series:
    """Row `first` of the weights fills at the first bar. `funding` has no rows if there is none, and `gains` no
    columns if they are not wanted. The grids of a `CostModel` have none if all symbols pay the same fee.

    A position that can't be sold is never closed, since only hindsight tells a long halt from a delisting. After
    `max_stale` bars it stops counting as exposure, and it still takes the move if the symbol reopens.
    """
    bars, strips = len(price), -(-price.shape[1] // WIDTH)
    out = full((bars, 7), 0.0)
    positions, debts = slots(strips, 0.0), slots(strips, 0.0)
    marks, closes, ages = slots(strips, NAN), slots(strips, NAN), slots(strips, NAN)
    ages[:] = 0
    for t in range(bars):
        gross = bought = sold = funded = long = short = cost = double(0)
        for k in range(strips):
            j, held = k * WIDTH, get(positions, k)
            target = double(_or_zero(load(weights, first + t, j))) if first + t >= 0 else double(0)
            last_close, now, side = load(close, t, j), load(price, t, j), load_bytes(sides, t, j)
            last_close = where(last_close < INF, last_close, get(closes, k))
            now = where(now < INF, now, last_close)
            gain = where(magnitude(held) > 0, held * _or_zero(double(now) / get(marks, k) - 1), 0)
            held, trades = held + gain, side & whole(_TRADED) > 0
            age, paid = where(trades, 0, get(ages, k) + 1), double(0)
            if len(funding):
                # It is booked when the symbol next trades, since a dead contract's funding rows go on.
                owed = get(debts, k) + held * _or_zero(load(funding, t, j))
                paid = where(trades, owed, 0)
                put(debts, k, owed - paid)
            order = target - held
            order = where(side & where(order > 0, whole(_BUY), _SELL) > 0, order, 0)
            if len(cap) and first + t >= 0:
                most = double(load(cap, first + t, j))
                order = where(order > most, most, where(order < 0 - most, 0 - most, order))
                rate = where(order > 0, load(buy, first + t, j), load(sell, first + t, j))
                size = magnitude(order)
                cost = cost + _or_zero(size * (rate + load(impact, first + t, j) * sqrt(size)))
            held, gross, funded = held + order, gross + gain, funded + paid
            bought, sold = bought + where(order > 0, order, 0), sold - where(order < 0, order, 0)
            live = where(age < max_stale, held, 0)
            long, short = long + where(live > 0, live, 0), short - where(live < 0, live, 0)
            put(positions, k, held)
            put(marks, k, now)
            put(closes, k, last_close)
            put(ages, k, age)
            if gains.shape[1]:
                store(gains, t, j, single(gain - paid))
        for i, sums in enumerate((gross, bought, sold, funded, long, short, cost)):
            out[t, i] = total(sums)
    return out


@helper
def _or_zero(value: Lanes) -> Lanes:
    return where(magnitude(value) < INF, value, 0)
