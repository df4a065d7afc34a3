"""Trade a book through halts, price limits, delistings and costs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pydantic import Field

from aqua_kit.formula.kernels.common import kernel
from aqua_kit.market.calendar import Calendar
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.scoring.books import Book, market_weights, weights
from aqua_kit.scoring.correlation import Series
from aqua_kit.scoring.labels import Label, tradable
from aqua_kit.scoring.target import Method
from aqua_kit.storage import Record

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
    can_buy, can_sell = _open_sides(panel, label.price)
    funding = np.nan_to_num(panel.grid(costs.funding)) if costs.funding else np.zeros(panel.shape, np.float32)
    grids = (grid[start:] for grid in (wanted, panel.grid(label.price), can_buy, can_sell, funding))
    series = _trade(*grids, label.delay, book.holding or label.horizon, book.max_stale)
    gross, bought, sold, funded, long, short = np.ascontiguousarray(series.T)
    borrowed = np.concatenate([[0], short[:-1]]) / panel.calendar.bars_per_year
    cost = (bought * costs.buy_bps + sold * costs.sell_bps + borrowed * costs.borrow_bps) / 1e4
    return Backtest(panel.times[start:], panel.calendar, gross, cost, funded, bought + sold, long + short)


def _open_sides(panel: Panel, price: str) -> tuple[Mask, Mask]:
    can_trade = tradable(panel, price)
    if not any(panel.price_limits):
        return can_trade, can_trade
    # The limit is about the previous day's last price.
    days = panel.times.normalize()
    closes = pd.DataFrame(panel.grid("close")).ffill().shift().to_numpy()
    move = panel.grid(price) / closes[days.searchsorted(days)] - 1
    limit = np.array([np.inf if limit is None else limit for limit in panel.price_limits]) - _TICK_SLACK
    return can_trade & ~(move >= limit), can_trade & ~(move <= -limit)


@kernel
def _trade(
    wanted: Grid, price: Grid, can_buy: Mask, can_sell: Mask, funding: Grid, delay: int, holding: int, max_stale: int
) -> Series:
    bars, symbols = price.shape
    out = np.zeros((bars, 6))
    held, tranches, last = np.zeros(symbols), np.zeros(symbols), np.full(symbols, np.nan)
    stale = np.zeros(symbols, np.int64)
    for t in range(bars):
        gross = bought = sold = funded = long = short = 0.0
        for j in range(symbols):
            if t >= delay:
                tranches[j] += wanted[t - delay, j]
            if t >= delay + holding:
                tranches[j] -= wanted[t - delay - holding, j]
            if np.isnan(price[t, j]):
                stale[j] += 1
            else:
                if held[j]:
                    gain = held[j] * (price[t, j] / last[j] - 1)
                    gross, held[j] = gross + gain, held[j] + gain
                last[j], stale[j] = price[t, j], 0
            funded += held[j] * funding[t, j]
            order = tranches[j] / holding - held[j]
            if stale[j] >= max_stale:
                order = -held[j]
            elif not (can_buy[t, j] if order > 0 else can_sell[t, j]):
                order = 0.0
            held[j] += order
            bought, sold = bought + max(order, 0.0), sold + max(-order, 0.0)
            long, short = long + max(held[j], 0.0), short + max(-held[j], 0.0)
        out[t] = gross, bought, sold, funded, long, short
    return out
