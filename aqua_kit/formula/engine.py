"""Interpret a tree over the precompiled kernels."""

import threading
from collections import Counter
from collections.abc import Iterable
from queue import Empty, LifoQueue
from typing import Any

import numpy as np
from cachetools import LRUCache

from aqua_kit.formula.kernels.common import frozen
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Grid, Panel

_KEPT_BYTES = 256 * 2**20
_MAX_SIGHTINGS = 20_000
_RECURRENT = 3
"""Sightings that earn a subtree its place. Keeping one costs a fresh buffer, and most never come back."""


class Engine:
    """Computes formulas on one panel, and keeps the subtrees that recur between them. Threads may share it."""

    def __init__(self, panel: Panel):
        self.panel = panel
        # Last in, first out: the latest buffer is the likeliest to be in cache.
        self._spare: LifoQueue[Grid] = LifoQueue()
        self._kept = LRUCache(min(_KEPT_BYTES // (4 * panel.universe.size or 1), 256))
        self._sightings = LRUCache(_MAX_SIGHTINGS)
        self._lock = threading.Lock()

    def expect(self, formulas: Iterable[Node]) -> None:
        """Say what is coming, so that a subtree which will recur is kept from its first use."""
        uses = Counter(node for formula in formulas for node in set(formula.walk()))
        with self._lock:
            self._sightings.update({node: _RECURRENT for node, count in uses.items() if count > 1})

    def compute(self, formula: Node) -> Grid:
        """The formula's values, which the caller owns. Hand them to `recycle` to spare the next call an allocation."""
        if formula.operator is None:
            out = self.buffer()
            out[:] = self._leaf(formula)
            return out
        uses = Counter(operand for node in set(formula.walk()) for operand in node.operands)
        return self._apply(formula, {}, uses)

    def buffer(self) -> Grid:
        try:
            return self._spare.get_nowait()
        except Empty:
            return np.empty(self.panel.shape, np.float32)

    def recycle(self, grid: Grid) -> None:
        if grid.flags.writeable:
            self._spare.put(grid)

    def _leaf(self, node: Node) -> Any:
        return self.panel.grid(node.text) if node.value is None else np.float32(node.value)

    def _operand(self, node: Node, held: dict[Node, Grid], uses: Counter[Node]) -> Any:
        """`held` has each subtree of this formula until its last use. Those that the engine keeps are read-only."""
        if node.operator is None:
            return self._leaf(node)
        if node not in held:
            with self._lock:
                kept = self._kept.get(node)
                sightings = self._sightings[node] = self._sightings.get(node, 0) + 1
            held[node] = self._apply(node, held, uses) if kept is None else kept
            if kept is None and sightings >= _RECURRENT and self._kept.maxsize:
                held[node].flags.writeable = False
                with self._lock:
                    self._kept[node] = held[node]
        return held[node]

    def _apply(self, node: Node, held: dict[Node, Grid], uses: Counter[Node]) -> Grid:
        # The larger operand goes first, so that few buffers are held at once.
        largest_first = sorted(node.operands, key=lambda operand: -operand.complexity)
        values = {operand: self._operand(operand, held, uses) for operand in largest_first}
        out = self._run(node, [values[operand] for operand in node.operands])
        for operand in node.operands:
            uses[operand] -= 1
            if not uses[operand] and operand in held:
                self.recycle(held.pop(operand))
        return out

    def _run(self, node: Node, operands: list[Any]) -> Grid:
        assert node.operator is not None
        family, kernel, out = node.operator.family, node.operator.kernel, self.buffer()
        if family == "element-wise":
            kernel(out.ravel(), *(frozen(x.ravel()) if np.ndim(x) else x for x in operands))
            return out
        grids = [frozen(x if np.ndim(x) else np.full(out.shape, x)) for x in operands]
        if family == "time series":
            kernel(out, *grids, *node.literals)
        elif family == "cross-section":
            kernel(out, *grids, self.panel.universe, *node.literals)
        else:
            out[:] = np.nan
            for columns in self.panel.sector_columns:
                x, member = (frozen(grid.take(columns, axis=1)) for grid in (*grids, self.panel.universe))
                part = np.empty_like(x)
                kernel(part, x, member)
                out[:, columns] = part
        return out
