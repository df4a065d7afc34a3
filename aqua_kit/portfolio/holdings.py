"""What a policy holds as its orders are filled, and the benchmark that a long-only book is held against."""

import numpy as np

from aqua_kit.errors import DataError
from aqua_kit.formula.kernels.common import frozen, kernel
from aqua_kit.formula.kernels.memory import full
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.metrics.labels import Label, tradable
from aqua_kit.portfolio.costs import CostModel
from aqua_kit.portfolio.solver import Vector
from aqua_kit.portfolio.trailing import lately


def open_sides(panel: Panel, price: str) -> tuple[Mask, Mask]:
    """Where a symbol can be bought at this price, and where it can be sold."""
    trades, prices = tradable(panel, price), panel.grid(price)
    if panel.limits is None:
        return trades, trades
    lower, upper = panel.limits
    can_buy = by_rows(lambda it, at, limit: it & ~(at >= limit), trades, prices, upper)
    return can_buy, by_rows(lambda it, at, limit: it & ~(at <= limit), trades, prices, lower)


class Holdings:
    """A book that starts flat, and is traded to each row of `weights` as the backtest trades it."""

    def __init__(self, weights: Grid, panel: Panel, label: Label, costs: CostModel):
        self.weights, self.delay, self.cap = weights, label.delay, costs.cap
        self.can_buy, self.can_sell = open_sides(panel, label.price)
        self._price, self._close, self._traded = panel.grid(label.price), panel.grid("close"), panel.traded
        self._marks = np.full(len(panel.symbols), np.nan)
        self.held = np.zeros(len(panel.symbols))
        """Shares of capital, at the close of the last bar that was passed."""
        self.moves = np.zeros(len(panel.symbols))
        """Each symbol's return in that bar."""

    def pass_bar(self, bar: int) -> None:
        """Go on to the close of `bar`. With no delay, its own row is yet to be decided, and is filled at the next."""
        if self.delay == 0 and bar:
            self._fill(bar - 1, bar - 1)
        self.moves[:] = 0
        _drift(self.held, self._marks, self.moves, frozen(self._price[bar]))
        if self.delay and bar >= self.delay:
            self._fill(bar - self.delay, bar)
        _drift(self.held, self._marks, self.moves, frozen(self._close[bar]))

    def before_fill(self, bar: int) -> Vector:
        """What the orders of `bar` can expect to start from: the book, once the orders on their way are filled."""
        held = self.held.copy()
        for row in range(max(bar - self.delay + 1, 0), bar):
            _trade(held, *map(frozen, (self.weights[row], self.cap[row], self._traded[bar], self._traded[bar])))
        return held

    def _fill(self, row: int, bar: int) -> None:
        _trade(self.held, *map(frozen, (self.weights[row], self.cap[row], self.can_buy[bar], self.can_sell[bar])))


@kernel
def _drift(held: Vector, marks: Vector, moves: Vector, prices: Grid) -> None:
    for j in range(len(held)):
        if prices[j] > 0:
            if marks[j] > 0:
                held[j] *= prices[j] / marks[j]
                moves[j] = (1 + moves[j]) * prices[j] / marks[j] - 1
            marks[j] = prices[j]


@kernel
def _trade(held: Vector, targets: Grid, caps: Grid, can_buy: Mask, can_sell: Mask) -> None:
    for j in range(len(held)):
        if can_buy[j] if targets[j] > held[j] else can_sell[j]:
            held[j] = min(max(targets[j], held[j] - caps[j]), held[j] + caps[j])


def index_weights(panel: Panel, field: str | None = None, max_stale: int = 20) -> Grid:
    """Index weights from a field, in any unit, or else the universe in equal weights. Each row sums to 1, or is empty.

    A halted symbol stays in until it has not traded for `max_stale` bars. A bar on which the field is blank for all
    keeps the last one's weights, moved by prices, so monthly index weights will do.
    """
    live = lately(panel.traded, max_stale)
    if field is None:
        sizes = by_rows(np.logical_and, live, panel.universe)
    else:
        given = panel.grid(field)
        if by_rows(lambda it: (it < 0).any(axis=1), given).any():
            raise DataError(f"book.benchmark names {field}, which has negative values. It must hold index weights.")
        _carry_forward(sizes := allocate(panel.shape), frozen(given), frozen(panel.grid("close")), frozen(live))
    _shares(out := allocate(panel.shape), frozen(sizes))
    return out


@kernel
def _carry_forward(out: Grid, given: Grid, close: Grid, live: Mask) -> None:
    sizes, marks, moves = full(out.shape[1], 0.0), full(out.shape[1], np.nan), full(out.shape[1], 0.0)
    for t in range(len(out)):
        _drift(sizes, marks, moves, close[t])
        if (given[t] > 0).any():
            for j in range(len(sizes)):
                # A halted symbol may have no row, and so no weight, though the index still holds it.
                sizes[j] = given[t, j] if np.isfinite(given[t, j]) else sizes[j] * np.isnan(close[t, j])
        for j in range(len(sizes)):
            out[t, j] = sizes[j] * live[t, j]


@kernel
def _shares(out: Grid, sizes: Grid) -> None:
    for t in range(len(out)):
        total = 0.0
        for j in range(out.shape[1]):
            total += sizes[t, j]
        for j in range(out.shape[1]):
            out[t, j] = sizes[t, j] / max(total, 1e-300)
