"""Interpret a tree over the precompiled kernels, a chunk of time at once."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from queue import Empty, LifoQueue
from typing import Any

import numpy as np
from cachetools import LRUCache

from aqua_kit.formula.kernels.common import frozen
from aqua_kit.formula.kernels.layouts import by_sector, through_time
from aqua_kit.formula.tree import Node
from aqua_kit.market.grids import allocate, chunks
from aqua_kit.market.panel import Grid, Panel

_KEPT_BYTES = 256 * 2**20
_MAX_KEPT, _MAX_SIGHTINGS = 256, 20_000
_RECURRENT = 3
"""Sightings that earn a subtree its place. Keeping one costs a fresh buffer, and most never come back."""
_EFFORT = {"element-wise": 1, "time series": 2, "cross-section": 4, "group": 4}
_WORTH_KEEPING = 3


@dataclass
class _Pass:
    """One formula on its way to bar `stop`."""

    stop: int
    uses: Counter[Node]
    firsts: dict[Node, int] = field(default_factory=dict)
    """The earliest bar at which each subtree is needed, if that is not 0."""
    held: dict[Node, Grid] = field(default_factory=dict)
    """Each subtree until its last use. Those that the engine keeps are read-only."""

    def need(self, node: Node, first: int) -> None:
        if first < self.firsts.get(node, first + 1):
            self.firsts[node] = first
            for operand in node.operands:
                self.need(operand, _reads_from(node, first))


def _reads_from(node: Node, first: int) -> int:
    """The bar from which an operator reads its operands, to give its values from `first` on."""
    if not first or not node.operator or node.operator.family != "time series":
        return first
    n = int(node.literals[0])
    # Windows are summed in blocks. These must fall where they do on the whole panel, or a last bit could differ.
    return max((first - n + 1) // n * n if "n" in node.operator.arguments else first - n, 0)


class Engine:
    """Computes formulas on one panel, and keeps the subtrees that recur between them. Threads may share it.

    Values are the caller's own. Handing them to `recycle` spares the next call an allocation.
    """

    def __init__(self, panel: Panel):
        self.panel = panel
        # Last in, first out: the latest buffer is the likeliest to be in cache.
        self._spare: LifoQueue[Grid] = LifoQueue()
        self._kept = LRUCache(_KEPT_BYTES, lambda grid: max(grid.base.nbytes, _KEPT_BYTES // _MAX_KEPT))
        self._sightings = LRUCache(_MAX_SIGHTINGS)
        self._lock = threading.Lock()

    def expect(self, formulas: Iterable[Node], stop: int | None = None) -> None:
        """Say what is coming, so that a subtree which will recur is kept from its first use."""
        parents = {node for formula in formulas for node in formula.walk()}
        uses, stop = Counter(node for parent in parents for node in set(parent.operands)), stop or self.panel.shape[0]
        with self._lock:
            self._sightings.update({(node, stop): _RECURRENT for node, count in uses.items() if count > 1})

    def compute(self, formula: Node, start: int = 0) -> Grid:
        """The formula's values from bar `start` on. Earlier bars are its history."""
        bars, symbols = self.panel.shape
        if len(chunks(start, bars, symbols, formula.lookback)) == 1:
            return self.between(formula, start, bars)
        out = allocate((bars - start, symbols))
        for rows, values in self.stream(formula, start):
            out[rows] = values
        return out

    def stream(self, formula: Node, start: int = 0) -> Iterator[tuple[slice, Grid]]:
        """`compute`, a chunk at a time, each with its rows of the whole. A chunk lasts until the next is asked for."""
        for first, stop in chunks(start, *self.panel.shape, formula.lookback):
            yield slice(first - start, stop - start), (values := self.between(formula, first, stop))
            self.recycle(values)

    def between(self, formula: Node, start: int, stop: int) -> Grid:
        """Those rows of the formula's values, to the last bit."""
        if formula.operator is None:
            out = self._grid(stop - start)
            out[:] = self._leaf(formula, start, stop)
            return out
        work = _Pass(stop, Counter(operand for node in set(formula.walk()) for operand in node.operands))
        if start:
            work.need(formula, start)
        return self._apply(formula, work)

    def recycle(self, grid: Grid) -> None:
        cells = grid.base
        if grid.flags.writeable and isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.flags.owndata:
            self._spare.put(cells)

    def _cells(self, count: int) -> Grid:
        """A flat buffer that starts on a cache line."""
        try:
            while len(cells := self._spare.get_nowait()) < count + 16:
                pass
        except Empty:
            # With room to serve the slightly longer chunk of another formula.
            cells = np.empty(max(min(count + count // 4, self.panel.universe.size), count) + 16, np.float32)
        skip = -cells.__array_interface__["data"][0] % 64 // 4
        return cells[skip : skip + count]

    def _grid(self, bars: int) -> Grid:
        return self._cells(bars * self.panel.shape[1]).reshape(bars, self.panel.shape[1])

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
            kept = self._kept.get(key)
            sightings = self._sightings[key] = self._sightings.get(key, 0) + 1
        if kept is not None and len(kept) >= bars:
            return kept[len(kept) - bars :]
        values = self._apply(node, work)
        if sightings >= _RECURRENT and _effort(node) >= _WORTH_KEEPING and self._kept.getsizeof(values) <= _KEPT_BYTES:
            values.flags.writeable = False
            with self._lock:
                self._kept[key] = values
        return values

    def _apply(self, node: Node, work: _Pass) -> Grid:
        first = work.firsts.get(node, 0)
        start = _reads_from(node, first)
        # The larger operand goes first, so that few buffers are held at once.
        largest_first = sorted(node.operands, key=lambda operand: -operand.complexity)
        values = {operand: self._operand(operand, start, work) for operand in largest_first}
        out = self._run(node, [values[operand] for operand in node.operands], start, work.stop)
        for operand in node.operands:
            work.uses[operand] -= 1
            if not work.uses[operand] and operand in work.held:
                self.recycle(work.held.pop(operand))
        return out[first - start :]

    def _run(self, node: Node, operands: list[Any], start: int, stop: int) -> Grid:
        assert node.operator is not None
        family, kernel, out = node.operator.family, node.operator.kernel, self._grid(stop - start)
        if family == "element-wise":
            kernel(out.ravel(), *(frozen(x.ravel()) if np.ndim(x) else x for x in operands))
            return out
        grids, borrowed = [frozen(x if np.ndim(x) else np.full(out.shape, x)) for x in operands], []

        def scratch(count: int) -> Grid:
            borrowed.append(self._cells(count))
            return borrowed[-1]

        if family == "cross-section":
            kernel(out, *grids, self.panel.universe[start:stop], *node.literals)
        elif family == "group":
            by_sector(kernel, out, grids[0], self.panel.universe[start:stop], self.panel.sector_columns, scratch)
        elif "n" in node.operator.arguments:
            through_time(lambda *views: kernel(*views, *node.literals), out, grids, int(node.literals[0]), scratch)
        else:
            kernel(out, *grids, *node.literals)
        for cells in borrowed:
            self.recycle(cells)
        return out


def _effort(node: Node) -> int:
    return sum(_EFFORT[part.operator.family] for part in node.walk() if part.operator)
