"""Stacking: weights for the learners, fitted to their out-of-sample forecasts."""

import numpy as np

from aqua_kit.forecast.learners import Values

_DOUBT = 200.0
"""The penalty on leaving the prior weights, for a target with a variance of 1.

It stands for weights known to within 0.3, and rows so overlapping that about twenty tell as much as one.
"""


class Stack:
    """Non-negative least squares of the target on the learners' forecasts, shrunk to a prior."""

    def __init__(self, prior: Values):
        self.weights = prior
        self._products, self._with_target = _DOUBT * np.eye(len(prior)), _DOUBT * prior

    def fit(self, forecasts: Values, target: Values) -> None:
        """Adds rows × learners to the record."""
        from scipy.optimize import nnls  # slow to import

        x = forecasts.astype(np.float64)
        self._products, self._with_target = self._products + x.T @ x, self._with_target + target @ x
        root = np.linalg.cholesky(self._products)
        self.weights = nnls(root.T, np.linalg.solve(root, self._with_target))[0]
