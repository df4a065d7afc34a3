"""The correlation matrix of some formulas."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Panel
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.target import Method

_MAX_CELLS = 200_000


def correlations(formulas: Sequence[Node], panel: Panel, method: Method) -> NDArray[np.float64]:
    """The correlations of their exposures, over the cells that both have. A large panel is sampled, by whole bars."""
    bars, symbols = panel.shape
    sample = np.random.default_rng(0).permutation(bars)[: max(_MAX_CELLS // symbols, 100)]
    engine, rows = Engine(panel), []
    for formula in formulas:
        values = engine.compute(formula)
        rows.append(exposure(values, panel, method)[sample].ravel())
    known, filled = (~np.isnan(rows)).astype(np.float32), np.nan_to_num(rows)
    counts, sums = (known @ known.T).astype(float), (filled @ known.T).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        squares = filled**2 @ known.T - sums**2 / counts
        return np.clip((filled @ filled.T - sums * sums.T / counts) / np.sqrt(squares * squares.T), -1, 1)
