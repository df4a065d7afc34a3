"""Interpret a tree over the precompiled kernels, a chunk of time at once."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache

from aqua_kit.formula.buffers import Buffers, earlier
from aqua_kit.formula.grouping import within_groups
from aqua_kit.formula.kernels.common import frozen
from aqua_kit.formula.kernels.layouts import through_time
from aqua_kit.formula.own_bars import Counts, OwnBars, earliest_read
from aqua_kit.formula.plugins import plugins_in
from aqua_kit.formula.tree import Node
from aqua_kit.market.calendar import seconds
from aqua_kit.market.closures import first_closure
from aqua_kit.market.grids import allocate, chunks
from aqua_kit.market.panel import Grid, Panel

_KEPT_BYTES = 256 * 2**20
_MAX_KEPT, _MAX_SIGHTINGS = 256, 20_000
_RECURRENT = 3
"""Sightings that earn a subtree its place. Most never come back."""
_EFFORT = {"element-wise": 1, "time series": 2, "cross-section": 4, "group": 4}
_WORTH_KEEPING = 3
OVERWRITING = frozenset(
    {"add", "subtract", "multiply", "divide", "power", "signed_power", "reverse", "inverse", "abs", "log", "sqrt"}
    | {"min", "max", "rank", "ts_delay", "ts_delta", "ts_sum", "ts_mean", "ts_product", "ts_min", "ts_max"}
    | {"ts_arg_min", "ts_arg_max", "ts_std_dev", "ts_zscore", "ts_decay_linear", "ts_slope", "ts_residual", "ts_r2"}
    | {"ts_corr", "ts_covariance", "ts_rank", "ts_percentile"}
)
"""Operators whose kernel may write over an operand, which spares traffic with memory. A window or a lag of n writes
each bar over the one n before it, and any other operator over the same bar, so the kernel must be done with that."""


@dataclass
class _Pass:
    """One formula on its way to bar `stop`."""

    stop: int
    uses: Counter[Node]
    firsts: dict[Node, int] = field(default_factory=dict)
    """The earliest bar at which each subtree is needed, if that is not 0."""
    held: dict[Node, Grid] = field(default_factory=dict)
    """Each subtree until its last use."""


class Engine:
    """Computes formulas on one panel, and keeps the subtrees that recur between them. Threads may share it."""

    def __init__(self, panel: Panel):
        self.panel = panel
        self._buffers = Buffers()
        self._own: OwnBars | None = None
        self._early: Engine | None = None
        if panel.shut is not None and (since := first_closure(panel.shut, panel.times)):
            # Until the bars have shown a closure, a gap is a missing value. No later bar may change that.
            self._own, self._early = OwnBars(panel.shut), Engine(panel.bars(0, since))
        self._kept = LRUCache(_KEPT_BYTES, lambda grid: max(grid.base.nbytes, _KEPT_BYTES // _MAX_KEPT))
        self._sightings = LRUCache(_MAX_SIGHTINGS)
        self._expected: dict[tuple[Node, int], int] = {}
        self._earliest: dict[tuple[Node, int], int] = {}
        """The first bar at which any expected formula needs a recurring subtree. From there, one grid serves all."""
        self._lock = threading.Lock()

    def expect(self, formulas: Iterable[Node], stop: int | None = None, start: int = 0) -> None:
        """Say what is coming, so that a subtree which will recur is kept from its first use to its last."""
        formulas = list(formulas)
        uses, stop = Counter[Node](), stop or self.panel.shape[0]

        def visit(node: Node, within: set[Node]) -> None:
            for operand in set(node.operands) - within:
                within.add(operand)
                if operand not in uses or _effort(operand) < _WORTH_KEEPING:
                    visit(operand, within)
                uses[operand] += 1

        if self._early:
            self._early.expect(formulas, min(stop, self._early.panel.shape[0]), start)
        together = _Pass(stop, uses)
        for formula in formulas:
            visit(formula, set())
            if start:
                self._need(formula, start, together)
        recurring = [node for node, count in uses.items() if count > 1 and _effort(node) >= _WORTH_KEEPING]
        with self._lock:
            self._expected = {(node, stop): count for node, count in uses.items()}
            self._earliest = {(node, stop): together.firsts[node] for node in recurring if start}

    def compute(self, formula: Node, start: int = 0) -> Grid:
        """The formula's values from bar `start` on, which are the caller's own. Earlier bars are its history."""
        bars, symbols = self.panel.shape
        # A plug-in would read all the earlier bars again for each chunk.
        if len(chunks(start, bars, symbols, formula.lookback)) == 1 or plugins_in(formula):
            return self.between(formula, start, bars)
        out = allocate((bars - start, symbols))
        for rows, values in self.stream(formula, start):
            out[rows] = values
        return out

    def stream(self, formula: Node, start: int = 0) -> Iterator[tuple[slice, Grid]]:
        """`compute`, a chunk at a time, each with its rows of the whole."""
        for first, stop in chunks(start, *self.panel.shape, formula.lookback):
            yield slice(first - start, stop - start), self.between(formula, first, stop)

    def between(self, formula: Node, start: int, stop: int) -> Grid:
        """Those rows of the formula's values, to the last bit."""
        if formula.operator is None:
            out = self._grid(stop - start)
            out[:] = self._leaf(formula, start, stop)
            return out
        if self._early and start < (since := self._early.panel.shape[0]):
            if stop <= since:
                return self._early.between(formula, start, stop)
            parts = self._early.between(formula, start, since), self.between(formula, since, stop)
            return np.concatenate(parts, out=self._grid(stop - start))
        work = _Pass(stop, Counter(operand for node in set(formula.walk()) for operand in node.operands))
        if start:
            self._need(formula, start, work)
        return self._apply(formula, work)

    def _need(self, node: Node, first: int, work: _Pass) -> None:
        if first < work.firsts.get(node, first + 1):
            work.firsts[node] = first
            start, _ = self._reads_from(node, first, work.stop)
            for operand in node.operands:
                self._need(operand, min(start, self._earliest.get((operand, work.stop), start)), work)

    def _reads_from(self, node: Node, first: int, stop: int) -> tuple[int, Counts | None]:
        """The bar from which an operator reads its operands to give its values from `first` on, and each symbol's."""
        if node.operator and node.operator.plugin:
            return 0, None
        if not node.operator or node.operator.family != "time series" or not (first or self._own):
            return first, None
        n, window = node.window, "lag" not in node.operator.arguments
        start = int(earliest_read(np.array(first), n, window))
        if self._own is None:
            return start, None
        starts = self._own.starts(first, stop, n, window)
        start = min(start, int(starts.min()))
        return start // n * n if window else start, starts

    def _grid(self, bars: int) -> Grid:
        return self._buffers.take(bars * self.panel.shape[1]).reshape(bars, self.panel.shape[1])

    def _leaf(self, node: Node, start: int, stop: int) -> Any:
        return self.panel.grid(node.text)[start:stop] if node.value is None else np.float32(node.value)

    def _operand(self, node: Node, start: int, work: _Pass) -> Any:
        if node.operator is None:
            return self._leaf(node, start, work.stop)
        if node not in work.held:
            work.held[node] = self._recalled(node, work)
        return work.held[node][start - work.firsts.get(node, 0) :]

    def _recalled(self, node: Node, work: _Pass) -> Grid:
        key, bars = (node, work.stop), work.stop - work.firsts.get(node, 0)
        with self._lock:
            if key in self._expected:
                self._expected[key] -= 1
                recurs = self._expected[key] > 0
                kept = self._kept.get(key) if recurs else self._kept.pop(key, None)
            else:
                self._sightings[key] = self._sightings.get(key, 0) + 1
                kept, recurs = self._kept.get(key), self._sightings[key] >= _RECURRENT
        if kept is not None and len(kept) >= bars:
            return kept[len(kept) - bars :]
        values = self._apply(node, work)
        if recurs and _effort(node) >= _WORTH_KEEPING and self._kept.getsizeof(values) <= _KEPT_BYTES:
            # Read-only, so that no operator writes over it.
            values = frozen(values)
            with self._lock:
                self._kept[key] = values
        return values

    def _apply(self, node: Node, work: _Pass) -> Grid:
        first = work.firsts.get(node, 0)
        start, starts = self._reads_from(node, first, work.stop)
        # The larger operand goes first, so that few buffers are held at once.
        largest_first = sorted(node.operands, key=lambda operand: -operand.complexity)
        values = {operand: self._operand(operand, start, work) for operand in largest_first}
        spent = []
        for operand in node.operands:
            work.uses[operand] -= 1
            if not work.uses[operand] and work.held.pop(operand, None) is not None:
                spent.append(values[operand])
        out = self._output(node, spent, work.stop - start)
        self._run(node, out, [values[operand] for operand in node.operands], start, starts)
        return out[first - start :]

    def _output(self, node: Node, spent: list[Grid], bars: int) -> Grid:
        """The memory of an operand that nothing else will read, where the kernel allows, and else a new grid."""
        assert node.operator is not None
        over_time = node.operator.family == "time series"
        # Symbols with bars of their own take a second pass over the operands.
        if node.operator.name in OVERWRITING and not (over_time and self._own):
            for grid in (grid for grid in spent if grid.flags.writeable):
                if (out := earlier(grid, node.window) if over_time else grid) is not None:
                    return out
        return self._grid(bars)

    def _run(self, node: Node, out: Grid, operands: list[Any], start: int, starts: Counts | None) -> None:
        assert node.operator is not None
        family, kernel, stop = node.operator.family, node.operator.kernel, start + len(out)
        if family == "element-wise":
            kernel(out.ravel(), *(frozen(x.ravel()) if np.ndim(x) else x for x in operands), *node.literals)
            return
        grids, scratch = [frozen(x if np.ndim(x) else np.full(out.shape, x)) for x in operands], self._buffers.take
        if node.operator.plugin:
            kernel(out, self.panel.bars(0, stop), grids, *node.literals)
            return
        if node.operator.restarts:
            grids.append(self._periods(start, stop, node.window))
        if family == "cross-section":
            kernel(out, *grids, self.panel.universe[start:stop], *node.literals)
        elif family == "group":
            within_groups(node, out, grids, self.panel, start, scratch)
        elif self._own and starts is not None:
            fills = node.operator.name == "ts_backfill"
            self._own.run(partial(self._over_time, node), out, grids, start, starts, fills, scratch)
        else:
            self._over_time(node, out, grids)

    def _periods(self, start: int, stop: int, n: int) -> Grid:
        """Numbers the stretches of `n` bars of the clock since 1970, which are the same on any panel of this market."""
        out, length = self._grid(stop - start), n * self.panel.calendar.bar_seconds
        out[:] = (seconds(self.panel.times[start:stop]) // length % 2**24)[:, None]
        return frozen(out)

    def _over_time(self, node: Node, out: Grid, grids: Sequence[Grid]) -> None:
        assert node.operator is not None
        kernel, n = node.operator.kernel, node.window
        if "lag" not in node.operator.arguments:
            through_time(lambda *views: kernel(*views, *node.literals), out, grids, n, self._buffers.take)
        else:
            kernel(out, *grids, *node.literals)


def _effort(node: Node) -> int:
    operators = (part.operator for part in node.walk() if part.operator)
    return sum(_WORTH_KEEPING if it.plugin else _EFFORT[it.family] for it in operators)
