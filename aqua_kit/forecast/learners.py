"""Ridge and boosted trees. Both read rows × inputs of bytes, and give the same bytes on any number of threads."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from aqua_kit.market.panel import Mask
from aqua_kit.metrics.combination import ridge

Rows = NDArray[np.int8]
Values = NDArray[np.floating]

UNIT = 32
"""The int8 value of one standard deviation, so inputs are clipped at about four."""
_ROWS_AT_ONCE = 2**13
_TREES = {
    "learning_rate": 0.1,
    "extra_trees": True,
    "num_leaves": 31,
    "feature_fraction": 0.25,
    "lambda_l2": 1_000,
    "max_bin": 31,
    "bin_construct_sample_cnt": 20_000,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "boost_from_average": False,
    "num_threads": 1,
    "verbose": -1,
}


def as_bytes(deviations: Values) -> Rows:
    """A missing value has no view, and counts as 0."""
    return np.nan_to_num(np.rint(np.clip(deviations * UNIT, -127, 127)), copy=False).astype(np.int8)


def weighted_sums(rows: Rows, weights: Values) -> Values:
    """`rows @ weights`, in deviations. A row's sums don't depend on the rows beside it."""
    weights, out = _rounded(weights, 30) / UNIT, np.empty((len(rows), weights.shape[1]), np.float32)
    for part in _parts(len(rows)):
        out[part] = rows[part].astype(np.float64) @ weights
    return out


def _rounded(values: Values, bits: int) -> Values:
    """To so few binary places that sums of products with bytes are exact, in whatever order BLAS adds them."""
    return np.rint(values.astype(np.float64) * 2**bits) / 2**bits


def _parts(rows: int) -> Iterator[slice]:
    return (slice(at, at + _ROWS_AT_ONCE) for at in range(0, rows, _ROWS_AT_ONCE))


class Ridge:
    """Ridge regression with no intercept, at several penalties at once. A penalty is beside variances of 1.

    It keeps sums of products, so a refit reads only the new rows.
    """

    def __init__(self, inputs: int, penalties: Sequence[float]):
        self.penalties, self._count = penalties, 0
        self._products, self._with_target = np.zeros((inputs, inputs)), np.zeros(inputs)
        self.weights = np.zeros((inputs, len(penalties)))

    def fit(self, rows: Rows, target: Values, use: Mask | None = None) -> Self:
        """Adds the rows to those of earlier calls. An input outside `use` gets no weight."""
        for part in _parts(len(rows)):
            x = rows[part].astype(np.float64)
            self._products += x.T @ x
            self._with_target += _rounded(target[part], 12) @ x
        self._count += len(rows)
        used, count = np.flatnonzero(np.ones(rows.shape[1]) if use is None else use), max(self._count, 1)
        products = self._products[np.ix_(used, used)] / (count * UNIT**2)
        self.weights = np.zeros_like(self.weights)
        with threadpool_limits(1):
            for k, penalty in enumerate(self.penalties):
                self.weights[used, k] = ridge(products, self._with_target[used] / (count * UNIT), penalty)
        return self

    @property
    def deviations(self) -> Values:
        """The standard deviation of each penalty's forecasts, on the rows so far."""
        variances = (self.weights * (self._products @ self.weights)).sum(axis=0) / (max(self._count, 1) * UNIT**2)
        return np.sqrt(np.maximum(variances, 0))

    def predict(self, rows: Rows) -> Values:
        """Rows × penalties."""
        return weighted_sums(rows, self.weights)


class Trees:
    """LightGBM, heavily regularised for targets that are nearly all noise."""

    def __init__(self, rounds: int, seed: int, **changes: Any):
        """`changes` are LightGBM's own parameters."""
        self.rounds, self._settings = rounds, _TREES | changes | {"seed": seed % 2**31}

    def fit(self, rows: Rows, target: Values) -> Self:
        import lightgbm  # slow to import

        settings = self._settings | {"min_data_in_leaf": min(500, len(rows) // 50 + 1)}
        examples = lightgbm.Dataset(rows.astype(np.float32), target, params=settings)
        self._booster = lightgbm.Booster(settings, examples)
        self.grow(self.rounds)
        return self

    def grow(self, rounds: int) -> None:
        for _ in range(rounds):
            self._booster.update()

    def predict(self, rows: Rows, first: int = 0, count: int | None = None) -> Values:
        """The sum of all the trees, or of `count` of them from the `first`."""
        out = np.zeros(len(rows), np.float32)
        for part in _parts(len(rows)):
            out[part] = self._booster.predict(rows[part].astype(np.float32), first, count, num_threads=1)
        return out

    @property
    def gains(self) -> Values:
        """The squared error that the splits on each input removed."""
        return self._booster.feature_importance("gain")
