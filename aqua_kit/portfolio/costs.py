"""What it costs to trade and to hold, for the optimiser and the backtest alike."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from aqua_kit.errors import DataError, SettingsError, suggest
from aqua_kit.market.grids import by_rows
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.portfolio.trailing import bar_returns, trailing_mean, usual_value, volatility
from aqua_kit.storage import Record

_BPS = 1e-4


class Costs(Record):
    buy_bps: float = Field(
        5.0, ge=0, le=1_000, description="Fees and taxes on a purchase, in basis points of the value traded"
    )
    sell_bps: float = Field(
        5.0, ge=0, le=1_000, description="Fees and taxes on a sale, in basis points of the value traded"
    )
    spread: str | None = Field(
        None, description="Data field with the bid-ask spread as a fraction of price. Each trade also pays half of it"
    )
    capital: float | None = Field(
        None,
        gt=0,
        description="Size of the book, in the prices' currency. Setting it turns on impact and participation",
    )
    impact: float = Field(
        1.0,
        ge=0,
        le=100,
        description="Market impact: a trade costs this × a bar's volatility × √(its value / average traded value)",
    )
    participation: float | None = Field(
        0.05, gt=0, le=1, description="Largest trade, as a fraction of the average value traded in a bar. Null: no cap"
    )
    borrow_bps: float = Field(
        0.0, ge=0, le=100_000, description="Borrow fee on short positions, in basis points a year"
    )
    no_short: tuple[str, ...] = Field((), description="Symbols that can't be shorted, or patterns such as `SH688*`")
    shortable: str | None = Field(
        None, description="Data field that is above 0 when a symbol can be shorted. Null: no such restriction"
    )
    funding: str | None = Field(
        None, description="Data field with the funding rate that longs pay shorts in each bar, as in perpetual futures"
    )


@dataclass(frozen=True)
class CostModel:
    """Bars × symbols of costs, as shares of capital. Row t is known at the close of bar t, and prices its orders.

    A trade of `x` costs `buy * x` or `sell * -x`, plus `impact * abs(x) ** 1.5`. A grid that is the same at every
    bar is a broadcast view, and takes no memory.
    """

    buy: Grid
    sell: Grid
    impact: Grid
    cap: Grid
    """The largest trade. Infinite where there is no cap."""
    shortable: Mask
    funding: Grid
    """The funding that a long position expects to pay per bar. The backtest charges the published rates instead."""
    borrow: float
    """The borrow fee per bar on short positions."""
    linear_because: str | None
    """A sentence for the report, if costs do not grow with size."""

    @classmethod
    def of(cls, costs: Costs, panel: Panel) -> "CostModel":
        buy, sell = (_constant(it * _BPS, panel) for it in (costs.buy_bps, costs.sell_bps))
        if costs.spread:
            half_spread = _half_spread(panel, costs.spread)
            buy, sell = by_rows(np.add, buy, half_spread), by_rows(np.add, sell, half_spread)
        impact, cap, funding, because = _constant(0, panel), _constant(np.inf, panel), _constant(0, panel), None
        if (capital := costs.capital) is None:
            because = "Costs are linear, with no market impact, because costs.capital is not set."
        elif (value := usual_value(panel)) is None or not by_rows(lambda it: (it > 0).any(axis=1), value).any():
            because = "Costs are linear, with no market impact, because the data has no volume."
        else:
            depth = by_rows(lambda usual: _depth(usual, capital), value)
            impact = by_rows(lambda *it: costs.impact * _impact(*it), volatility(bar_returns(panel)), depth)
            if costs.participation:
                cap = by_rows(lambda it: it * costs.participation, depth)
        if costs.funding:
            rates = by_rows(np.nan_to_num, panel.grid(costs.funding))
            funding = trailing_mean(rates, panel)
        borrow = costs.borrow_bps * _BPS / panel.calendar.bars_per_year
        return cls(buy, sell, impact, cap, _shortable(costs, panel), funding, borrow, because)

    def of_trades(self, trades: NDArray[Any], bar: int = -1) -> NDArray[np.float64]:
        """The expected cost of each order decided at `bar`. Both are shares of capital, and a buy is positive."""
        size = np.abs(trades, dtype=np.float64)
        return size * (np.where(trades > 0, self.buy[bar], self.sell[bar]) + self.impact[bar] * np.sqrt(size))


def _constant(value: float, panel: Panel) -> Grid:
    return np.broadcast_to(np.float32(value), panel.shape)


def _half_spread(panel: Panel, field: str) -> Grid:
    """A symbol with no quote so far pays the widest spread of the others."""

    def half(spreads: Grid) -> Grid:
        widest = np.nan_to_num(spreads).max(axis=1, keepdims=True)
        return np.divide(np.where(np.isnan(spreads), widest, spreads), 2)

    spreads = panel.grid(field)
    if by_rows(lambda it: (it > 2).any(axis=1), spreads).any():
        raise DataError(
            f"costs.spread names {field}, which reaches {np.nanmax(spreads):g}. It must be a share of the price, "
            "(ask - bid) / mid, such as 0.001 for 10 basis points."
        )
    # A crossed quote is no rebate.
    return by_rows(half, trailing_mean(by_rows(lambda it: np.maximum(it, 0), spreads), panel))


def _depth(usual: Grid, capital: float) -> Grid:
    """The average value traded per bar, divided by capital. Until the data has any volume, costs are linear."""
    return np.where((usual > 0).any(axis=1, keepdims=True), np.nan_to_num(usual / capital), np.inf)


def _impact(deviations: Grid, depth: Grid) -> Grid:
    """The square-root law. A floor under `depth` keeps the cost finite."""
    return np.divide(np.nan_to_num(deviations), np.sqrt(np.maximum(depth, 1e-9)))


def _shortable(costs: Costs, panel: Panel) -> Mask:
    allowed = np.ones(len(panel.symbols), bool)
    for pattern in costs.no_short:
        matched = np.array([symbol == pattern or fnmatchcase(symbol, pattern) for symbol in panel.symbols])
        if not matched.any():
            raise SettingsError(
                f"costs.no_short has {pattern}, which matches no symbol.{suggest(pattern, panel.symbols)}"
            )
        allowed &= ~matched
    if costs.shortable:
        return by_rows(lambda it: (it > 0) & allowed, panel.grid(costs.shortable))
    return np.broadcast_to(allowed, panel.shape)
