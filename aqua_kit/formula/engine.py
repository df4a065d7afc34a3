"""Interpret a tree over the precompiled kernels."""

from collections import Counter
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from aqua_kit.formula.kernels.common import frozen
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Grid, Panel


class Engine:
    """Computes formulas on one panel. Threads may share it."""

    def __init__(self, panel: Panel):
        self.panel = panel
        self._spare: SimpleQueue[Grid] = SimpleQueue()

    def compute(self, formula: Node) -> Grid:
        """The formula's values, which the caller owns. Hand them to `recycle` to spare the next call an allocation."""
        if formula.operator is None:
            out = self.buffer()
            out[:] = self._leaf(formula)
            return out
        uses = Counter(operand for node in set(formula.walk()) for operand in node.operands)
        return self._evaluate(formula, {}, uses)

    def buffer(self) -> Grid:
        try:
            return self._spare.get_nowait()
        except Empty:
            return np.empty(self.panel.shape, np.float32)

    def recycle(self, *grids: Grid) -> None:
        for grid in grids:
            self._spare.put(grid)

    def _leaf(self, node: Node) -> Any:
        return self.panel.grid(node.text) if node.value is None else np.float32(node.value)

    def _evaluate(self, node: Node, shared: dict[Node, Grid], uses: Counter[Node]) -> Any:
        if node.operator is None:
            return self._leaf(node)
        if node not in shared:
            # The larger operand goes first, so that few buffers are held at once.
            largest_first = sorted(node.operands, key=lambda operand: -operand.complexity)
            values = {operand: self._evaluate(operand, shared, uses) for operand in largest_first}
            shared[node] = self._run(node, [values[operand] for operand in node.operands])
            for operand in node.operands:
                uses[operand] -= 1
                if not uses[operand] and operand in shared:
                    self.recycle(shared.pop(operand))
        return shared[node]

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
