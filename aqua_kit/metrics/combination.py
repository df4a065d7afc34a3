"""A pool's signal: a weighted sum of its factors' exposures, so that a reader can see what it holds.

An exposure is a factor on a common scale, with a deviation of about 1: its centred rank across symbols or, on a
narrow panel, its z-score through time. Where a factor is missing it has no view, and counts as 0.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.kernels.common import kernel
from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.formula.tree import Node
from aqua_kit.market.grids import allocate, filled
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.target import Method
from aqua_kit.metrics.timing import standardized_signal

RANK_SCALE = np.float32(np.sqrt(12))


def exposure(signal: Grid, panel: Panel, method: Method) -> Grid:
    if method == "timing_ic":
        return standardized_signal(signal)
    rank(ranks := allocate(signal.shape), signal, panel.universe)
    ranks -= np.float32(0.5)
    ranks *= RANK_SCALE
    return ranks


def combine(factors: Sequence[tuple[Node, float]], panel: Panel, method: Method) -> Grid:
    return blend(factors, panel, partial(exposure, panel=panel, method=method))


def blend(factors: Sequence[tuple[Node, float]], panel: Panel, expose: Callable[[Grid], Grid]) -> Grid:
    """The weighted sum of the factors' exposures. It is missing where every factor is."""
    engine, total = Engine(panel), filled(panel.shape, np.nan)
    engine.expect(formula for formula, _ in factors)
    for formula, weight in factors:
        _add_present(total, expose(engine.compute(formula)), np.float32(weight))
    return total


@kernel
def _add_present(total: Grid, exposures: Grid, weight: float) -> None:
    for t in range(len(total)):
        for j in range(total.shape[1]):
            part, so_far = exposures[t, j] * weight, total[t, j]
            total[t, j] = so_far if np.isnan(part) else part if np.isnan(so_far) else so_far + part


def ridge(products: NDArray[np.float64], targets: NDArray[np.float64], shrinkage: float) -> NDArray[np.float64]:
    """Least-squares weights from the exposures' mean products with each other and with the labels."""
    return np.linalg.solve(products + shrinkage * np.eye(len(products)), targets).astype(np.float64)
