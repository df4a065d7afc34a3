"""A pool's signal: a weighted sum of its factors' exposures, so that a reader can see what it holds.

An exposure is a factor on a common scale, with a deviation of about 1: its centred rank across symbols or, on a
narrow panel, its z-score through time. Where a factor is missing it has no view, and counts as 0.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.scoring.target import Method
from aqua_kit.scoring.timing import standardized_signal

RANK_SCALE = np.float32(np.sqrt(12))


def exposure(signal: Grid, panel: Panel, method: Method) -> Grid:
    if method == "timing_ic":
        return standardized_signal(signal)
    ranks = np.empty_like(signal)
    rank(ranks, signal, panel.universe)
    return (ranks - np.float32(0.5)) * RANK_SCALE


def combine(factors: Sequence[tuple[Node, float]], panel: Panel, method: Method) -> Grid:
    """The weighted sum. It is missing where every factor is."""
    engine, total, seen = Engine(panel), np.zeros(panel.shape, np.float32), np.zeros(panel.shape, bool)
    for formula, weight in factors:
        values = engine.compute(formula)
        scaled = exposure(values, panel, method)
        engine.recycle(values)
        present = ~np.isnan(scaled)
        np.add(total, scaled * np.float32(weight), out=total, where=present)
        seen |= present
    return np.where(seen, total, np.float32(np.nan))


def ridge(products: NDArray[np.float64], targets: NDArray[np.float64], shrinkage: float) -> NDArray[np.float64]:
    """Least-squares weights from the exposures' mean products with each other and with the labels."""
    return np.linalg.solve(products + shrinkage * np.eye(len(products)), targets).astype(np.float64)
