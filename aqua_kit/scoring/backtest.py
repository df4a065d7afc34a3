"""Trade a book through halts, price limits, delistings and costs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, frozen, helper, kernel, slots
from aqua_kit.formula.kernels.lanes import WIDTH, double, magnitude, total, where, whole
from aqua_kit.formula.kernels.memory import get, load, load_bytes, put
from aqua_kit.market.calendar import Calendar
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.scoring.books import Book, market_weights, weights
from aqua_kit.scoring.correlation import Series
from aqua_kit.scoring.labels import Label, tradable
from aqua_kit.scoring.target import Method
from aqua_kit.storage import Record

Sides = NDArray[np.uint8]
"""Whether a symbol can be bought, and whether sold, as bits."""
_BUY, _SELL = 1, 2
_TICK_SLACK = 0.002
"""A limit price is rounded to the tick, so a 10% limit can be a move of 9.8%."""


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
    signal: Grid, panel: Panel, label: Label, book: Book, costs: Costs, method: Method, start: int = 0
) -> Backtest:
    """Trade a signal from bar `start` on, starting flat. Earlier bars are history."""
    wanted = weights(signal, panel, book, method)
    result = trade(wanted, panel, label, book, costs, start)
    if book.side == "long_only":
        market = trade(market_weights(wanted, panel), panel, label, book, costs, start)
        result = replace(result, gross=result.gross - market.gross)
    first = int(np.argmax(result.traded > 0))
    series = (result.gross, result.cost, result.funding, result.traded, result.exposure)
    return Backtest(result.times[first:], panel.calendar, *(values[first:] for values in series))


def trade(wanted: Grid, panel: Panel, label: Label, book: Book, costs: Costs, start: int = 0) -> Backtest:
    """Each bar's weights are one of `holding` equal tranches, so no result hangs on which bar rebalances."""
    price = panel.grid(label.price)
    funding = panel.grid(costs.funding) if costs.funding else price[:0]
    grids = (frozen(grid[start:]) for grid in (wanted, price, _open_sides(panel, label.price), funding))
    series = _trade(*grids, label.delay, book.holding or label.horizon, book.max_stale)
    gross, bought, sold, funded, long, short = np.ascontiguousarray(series.T)
    borrowed = np.concatenate([[0], short[:-1]]) / panel.calendar.bars_per_year
    cost = (bought * costs.buy_bps + sold * costs.sell_bps + borrowed * costs.borrow_bps) / 1e4
    return Backtest(panel.times[start:], panel.calendar, gross, cost, funded, bought + sold, long + short)


def _open_sides(panel: Panel, price: str) -> Sides:
    sides = tradable(panel, price).view(np.uint8)
    sides *= _BUY | _SELL
    if any(panel.price_limits):
        limits = np.array([np.inf if limit is None else limit for limit in panel.price_limits]) - _TICK_SLACK
        _close_at_limits(sides, panel.grid(price), panel.grid("close"), panel.times.normalize().asi8, limits)
    return sides


@kernel
def _close_at_limits(sides: Sides, price: Grid, close: Grid, days: NDArray[np.int64], limits: Series) -> None:
    # The limit is about the previous day's last price.
    latest, before = np.full(len(limits), NAN), np.full(len(limits), NAN)
    for t in range(len(price)):
        if t and days[t] != days[t - 1]:
            before[:] = latest
        for j in range(len(limits)):
            move = price[t, j] / before[j] - np.float32(1)
            sides[t, j] &= (0 if move >= limits[j] else _BUY) | (0 if move <= -limits[j] else _SELL)
            latest[j] = latest[j] if np.isnan(close[t, j]) else close[t, j]


@kernel
def _trade(wanted: Grid, price: Grid, sides: Sides, funding: Grid, delay: int, holding: int, max_stale: int) -> Series:
    """`funding` has no rows if there is none."""
    bars, strips = len(price), -(-price.shape[1] // WIDTH)
    out = np.zeros((bars, 6))
    positions, tranches, lasts, ages = slots(strips, 0.0), slots(strips, 0.0), slots(strips, NAN), slots(strips, NAN)
    ages[:] = 0
    for t in range(bars):
        gross = bought = sold = funded = long = short = double(0)
        for k in range(strips):
            j, held, target = k * WIDTH, get(positions, k), get(tranches, k)
            if t >= delay:
                target = target + _or_zero(load(wanted, t - delay, j))
            if t >= delay + holding:
                target = target - _or_zero(load(wanted, t - delay - holding, j))
            now = load(price, t, j)
            gain = where(magnitude(held) > 0, held * _or_zero(double(now) / get(lasts, k) - 1), 0)
            held, age = held + gain, where(now < INF, 0, get(ages, k) + 1)
            if len(funding):
                funded = funded + held * _or_zero(load(funding, t, j))
            order, side = target / holding - held, load_bytes(sides, t, j)
            order = where(age >= max_stale, 0 - held, where(side & where(order > 0, whole(_BUY), _SELL) > 0, order, 0))
            held, gross = held + order, gross + gain
            bought, sold = bought + where(order > 0, order, 0), sold - where(order < 0, order, 0)
            long, short = long + where(held > 0, held, 0), short - where(held < 0, held, 0)
            put(positions, k, held)
            put(tranches, k, target)
            put(lasts, k, where(now < INF, now, get(lasts, k)))
            put(ages, k, age)
        out[t] = total(gross), total(bought), total(sold), total(funded), total(long), total(short)
    return out


@helper
def _or_zero(value: Lanes) -> Lanes:
    return where(magnitude(value) < INF, value, 0)
