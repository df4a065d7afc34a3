"""Trade a book through halts, price limits, delistings and costs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, frozen, helper, kernel, slots
from aqua_kit.formula.kernels.lanes import WIDTH, double, magnitude, single, total, where, whole
from aqua_kit.formula.kernels.memory import get, load, load_bytes, put, store
from aqua_kit.market.calendar import Calendar
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.scoring.books import Book, market_weights, weights
from aqua_kit.scoring.correlation import Series
from aqua_kit.scoring.labels import Label
from aqua_kit.scoring.target import Method
from aqua_kit.storage import Record

Sides = NDArray[np.uint8]
"""Whether a symbol can be bought, can be sold, and trades at all, as bits."""
_BUY, _SELL, _TRADED = 1, 2, 4


class Costs(Record):
    buy_bps: float = Field(5.0, ge=0, le=1_000, description="Cost of buying, in basis points of the value")
    sell_bps: float = Field(5.0, ge=0, le=1_000, description="Cost of selling")
    borrow_bps: float = Field(0.0, ge=0, le=100_000, description="Yearly fee on short positions")
    funding: str | None = Field(None, description="Field holding the rate that longs pay shorts at each bar")


@dataclass(frozen=True)
class Backtest:
    """Bar by bar, as shares of a constant capital. It starts at the first trade."""

    times: pd.DatetimeIndex
    calendar: Calendar
    gross: Series
    cost: Series
    funding: Series
    """Paid, or received if negative."""
    traded: Series
    exposure: Series
    gains: Grid
    """Bars × symbols of gross less funding. It has no symbols unless the book was traded `by_symbol`."""

    def bars(self, start: int, stop: int | None = None) -> "Backtest":
        parts = {name: it[start:stop] for name, it in vars(self).items() if name != "calendar"}
        return replace(self, **parts)

    @property
    def net(self) -> Series:
        return self.gross - self.funding - self.cost

    @property
    def net_reversed(self) -> Series:
        """Of the opposite book, which pays the same to trade."""
        return self.funding - self.gross - self.cost

    @property
    def turnover(self) -> float:
        """Value traded a bar over gross exposure, both legs counted."""
        return float(self.traded.sum() / self.exposure.sum()) if self.exposure.any() else np.nan

    def sharpe(self, returns: Series) -> float:
        if len(returns) < 2 or not returns.std():
            return np.nan
        return float(returns.mean() / returns.std(ddof=1) * np.sqrt(self.calendar.bars_per_year))

    @property
    def fitness(self) -> float:
        if not self.exposure.any():
            return np.nan
        on_half_the_book = self.gross.mean() * self.calendar.bars_per_year / (self.exposure.mean() / 2)
        return fitness(self.sharpe(self.gross), on_half_the_book, self.turnover * self.calendar.bars_per_day)


def fitness(sharpe: float, annual_return: float, daily_turnover: float) -> float:
    return float(sharpe * np.sqrt(abs(annual_return) / max(daily_turnover, 0.125)))


def backtest(
    signal: Grid,
    panel: Panel,
    label: Label,
    book: Book,
    costs: Costs,
    method: Method,
    start: int = 0,
    by_symbol: bool = False,
) -> Backtest:
    """Trade a signal from bar `start` on, starting flat. Earlier bars are history.

    It runs from the first trade to the last bar whose funding is known.
    """
    panel, stop = with_known_funding(panel, costs)
    wanted = weights(signal, panel, book, method)
    result = trade(wanted, panel, label, book, costs, start, by_symbol)
    if book.side == "long_only":
        market = trade(market_weights(wanted, panel), panel, label, book, costs, start, by_symbol)
        gross, funding = result.gross - market.gross, result.funding - market.funding
        result = replace(result, gross=gross, funding=funding, gains=by_rows(np.subtract, result.gains, market.gains))
    result = result.bars(0, max(stop - start, 1))
    return result.bars(int(np.argmax(result.traded > 0)))


def with_known_funding(panel: Panel, costs: Costs) -> tuple[Panel, int]:
    """Unpublished funding is not zero funding. So a symbol with none for a day leaves the universe.

    It also gives the bar after the last that has any.
    """
    if not costs.funding:
        return panel, len(panel.times)
    known = by_rows(np.isfinite, panel.grid(costs.funding))
    member = allocate(known.shape, bool)
    _known_lately(member, frozen(known), panel.universe, max(round(panel.calendar.bars_per_day), 1))
    return replace(panel, universe=member), int(np.flatnonzero(known.any(axis=1)).max(initial=-1)) + 1


@kernel
def _known_lately(out: Mask, known: Mask, member: Mask, bars: int) -> None:
    latest = np.full(known.shape[1], -bars)
    for t in range(len(known)):
        for j in range(known.shape[1]):
            latest[j] = t if known[t, j] else latest[j]
            out[t, j] = member[t, j] and t - latest[j] < bars


def trade(
    wanted: Grid, panel: Panel, label: Label, book: Book, costs: Costs, start: int = 0, by_symbol: bool = False
) -> Backtest:
    """Each bar's weights are one of `holding` equal tranches, so no result hangs on which bar rebalances."""
    panel = panel.bars(start) if start else panel
    price, close = panel.grid(label.price), panel.grid("close")
    funding = panel.grid(costs.funding) if costs.funding else price[:0]
    grids = map(frozen, (wanted[start:], price, close, _open_sides(panel, price), funding))
    gains = allocate((len(price), len(panel.symbols) * by_symbol))
    series = _trade(gains, *grids, label.delay, book.holding or label.horizon, book.max_stale)
    gross, bought, sold, funded, long, short = np.ascontiguousarray(series.T)
    borrowed = np.concatenate([[0], short[:-1]]) / panel.calendar.bars_per_year
    cost = (bought * costs.buy_bps + sold * costs.sell_bps + borrowed * costs.borrow_bps) / 1e4
    return Backtest(panel.times, panel.calendar, gross, cost, funded, bought + sold, long + short, gains)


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
    wanted: Grid,
    price: Grid,
    close: Grid,
    sides: Sides,
    funding: Grid,
    delay: int,
    holding: int,
    max_stale: int,
) -> Series:
    """`funding` has no rows if there is none, and `gains` no columns if they are not wanted.

    A position that can't be sold is never closed, since only hindsight tells a long halt from a delisting. After
    `max_stale` bars it stops counting as exposure, and it still takes the move if the symbol reopens.
    """
    bars, strips = len(price), -(-price.shape[1] // WIDTH)
    out = np.zeros((bars, 6))
    positions, tranches, debts = slots(strips, 0.0), slots(strips, 0.0), slots(strips, 0.0)
    marks, closes, ages = slots(strips, NAN), slots(strips, NAN), slots(strips, NAN)
    ages[:] = 0
    for t in range(bars):
        gross = bought = sold = funded = long = short = double(0)
        for k in range(strips):
            j, held, target = k * WIDTH, get(positions, k), get(tranches, k)
            if t >= delay:
                target = target + _or_zero(load(wanted, t - delay, j))
            if t >= delay + holding:
                target = target - _or_zero(load(wanted, t - delay - holding, j))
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
            order = target / holding - held
            order = where(side & where(order > 0, whole(_BUY), _SELL) > 0, order, 0)
            held, gross, funded = held + order, gross + gain, funded + paid
            bought, sold = bought + where(order > 0, order, 0), sold - where(order < 0, order, 0)
            live = where(age < max_stale, held, 0)
            long, short = long + where(live > 0, live, 0), short - where(live < 0, live, 0)
            put(positions, k, held)
            put(tranches, k, target)
            put(marks, k, now)
            put(closes, k, last_close)
            put(ages, k, age)
            if gains.shape[1]:
                store(gains, t, j, single(gain - paid))
        out[t] = total(gross), total(bought), total(sold), total(funded), total(long), total(short)
    return out


@helper
def _or_zero(value: Lanes) -> Lanes:
    return where(magnitude(value) < INF, value, 0)
