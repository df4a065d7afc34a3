"""Exposures, and the ridge regression that weighs them.

An exposure is a factor on a common scale, with a deviation of about 1: its centred rank across symbols or, on a
narrow panel, its z-score through time.
"""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.market.grids import allocate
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


def ridge(products: NDArray[np.float64], targets: NDArray[np.float64], shrinkage: float) -> NDArray[np.float64]:
    """Least-squares weights from the exposures' mean products with each other and with the labels."""
    return np.linalg.solve(products + shrinkage * np.eye(len(products)), targets).astype(np.float64)
