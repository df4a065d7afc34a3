"""Equal-weight composites of factors, where one differs little from the next."""

from collections.abc import Iterable

import numpy as np
from cachetools import LRUCache

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.kernels.common import kernel
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.target import Method

_KEPT_BYTES, _KEPT_FACTORS = 2**30, 64


class Composer:
    """Gives what `combine` would with weights of 1, but keeps the exposures of recent factors."""

    def __init__(self, panel: Panel, method: Method):
        self._panel, self._method, self._engine = panel, method, Engine(panel)
        self._kept = LRUCache(min(max(_KEPT_BYTES // (4 * panel.universe.size), 1), _KEPT_FACTORS))

    def exposure(self, formula: Node) -> Grid:
        if formula not in self._kept:
            values = self._engine.compute(formula)
            self._kept[formula] = exposure(values, self._panel, self._method)
        return self._kept[formula]

    def signal(self, formulas: Iterable[Node]) -> Grid:
        total = np.full(self._panel.shape, np.nan, np.float32)
        for formula in formulas:
            _add_present(total.ravel(), self.exposure(formula).ravel())
        return total


@kernel
def _add_present(total: Grid, values: Grid) -> None:
    for i in range(len(total)):
        a, b = total[i], values[i]
        total[i] = a if np.isnan(b) else b if np.isnan(a) else a + b
