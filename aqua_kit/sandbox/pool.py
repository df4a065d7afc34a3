"""A set of factors as the sandbox holds it, to tell what a further formula would add to their combination."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.tree import Node
from aqua_kit.market.grids import by_rows, filled
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.combination import ridge
from aqua_kit.metrics.correlation import Series
from aqua_kit.metrics.significance import estimate, overlap_error
from aqua_kit.sandbox.exposures import Bytes, Exposed, Frame, add_scaled, products
from aqua_kit.sandbox.scores import OpenSplit

Matrix = NDArray[np.float64]
Expose = Callable[[Frame, Node], Exposed]
Part = OpenSplit | Literal["sample"]
"""A split, or train on a sample of the symbols."""

_EXACT = 1e-4
"""The penalty with which the pool is regressed out. It only keeps the regression solvable."""
_SPANNED = 0.01
"""A formula gains nothing if the pool leaves less than this share of its variance."""


@dataclass(frozen=True)
class _Fit:
    """Some formulas on one frame."""

    formulas: tuple[Node, ...]
    exposures: list[Bytes]
    products: Matrix
    """Summed over the cells."""
    targets: NDArray[np.float32]
    """Each factor's products with the labels, by bar."""

    @classmethod
    def of(cls, formulas: tuple[Node, ...], frame: Frame, expose: Expose, earlier: "_Fit | None") -> "_Fit":
        """Rows that an earlier fit has are not computed again."""
        known = {formula: i for i, formula in enumerate(earlier.formulas)} if earlier else {}
        old = {i: known[formula] for i, formula in enumerate(formulas) if formula in known}
        size = len(formulas)
        matrix, targets, exposures = np.zeros((size, size)), np.zeros((size, len(frame.scored)), np.float32), []
        for i, formula in enumerate(formulas):
            exposures.append(earlier.exposures[old[i]] if earlier and i in old else expose(frame, formula).exposures)
        if earlier and old:
            here, there = list(old), list(old.values())
            matrix[np.ix_(here, here)], targets[here] = earlier.products[np.ix_(there, there)], earlier.targets[there]
        for i in set(range(size)) - set(old):
            matrix[i] = matrix[:, i] = [products(e.reshape(1, -1), exposures[i].ravel())[0] for e in exposures]
            targets[i] = frame.by_bar(exposures[i], frame.labels)
        return cls(formulas, exposures, matrix, targets)

    def combined(self, weights: Series, frame: Frame) -> Grid:
        total = filled(frame.scored.shape, 0)
        for exposures, weight in zip(self.exposures, weights, strict=True):
            add_scaled(total, exposures, weight)
        return total


@dataclass(frozen=True)
class _Remainder:
    """The labels of one frame, with the pool regressed out."""

    labels: Grid
    by_factor: NDArray[np.float32]
    """Each factor's products with them, by bar."""
    deviation: float
    """As a share of the labels' own."""


@dataclass(frozen=True)
class _Sketches:
    """A sample of the factors' cells, on which a formula is regressed."""

    cells: Bytes
    variances: Series
    inverse: Matrix


class Pool:
    """Immutable, and a function of its formulas alone. Its weights are fitted on train, so valid stays a fair test."""

    def __init__(
        self,
        formulas: tuple[Node, ...],
        frames: Mapping[Part, Frame],
        expose: Expose,
        shrinkage: float,
        earlier: "Pool | None",
    ):
        self.formulas, self._frames, self.shrinkage = formulas, frames, shrinkage
        self._fits: dict[Part, _Fit] = {
            part: _Fit.of(formulas, frame, expose, earlier._fits[part] if earlier else None)
            for part, frame in frames.items()
        }
        self._remainders: dict[Part, _Remainder] = {}
        self._sketches: dict[Part, _Sketches] = {}

    def weights(self, *splits: OpenSplit, half_life: float | None = None) -> Series:
        """`half_life` is that of the sample weights, as a fraction of the fitting period."""
        return ridge(*self._moments(*splits, half_life=half_life), self.shrinkage)

    def weights_near(
        self, places: Sequence[int], prior: Sequence[float], shrinkage: float, half_life: float | None
    ) -> Series:
        """Of these factors alone, on train and valid, shrunk toward the multiple of `prior` that fits best."""
        matrix, targets = self._moments("train", "valid", half_life=half_life)
        matrix, targets, start = matrix[np.ix_(places, places)], targets[list(places)], np.array(prior, float)
        start *= max(start @ targets, 0) / (start @ matrix @ start or 1)
        return start + ridge(matrix, targets - matrix @ start, shrinkage)

    def alone(self, split: OpenSplit) -> Series:
        """Each factor's approximate IC by itself. A missing value counts as 0."""
        return self._moments(split)[1]

    def worth(self) -> Series:
        """What each factor's removal would cost the fit on train and valid, on the scale of an IC."""
        matrix, targets = self._moments("train", "valid")
        inverse = np.linalg.inv(matrix + self.shrinkage * np.eye(len(matrix)))
        return np.abs(inverse @ targets) / np.sqrt(np.diag(inverse))

    def partial_t(self, places: Sequence[int]) -> Series:
        """The t-statistic of each of these factors' gain over the others among them, on train and valid.

        Of thousands of trials, the best t would belong to those whose Newey-West error is too low by chance.
        """
        rows, (matrix, targets, errors), train = list(places), self._regression, self._frames["train"]
        inverse = _inverse(matrix[np.ix_(rows, rows)])
        spread = [
            np.maximum(estimate(series, train.horizon).error, overlap_error(series, train.label_autocorrelation))
            for series in inverse @ errors[rows]
        ]
        return np.nan_to_num(inverse @ targets[rows] / np.array(spread)).round(3)

    def correlations_within(self, place: int) -> Series:
        """Of one factor with each, on train."""
        matrix = self._moments("train")[0]
        return (matrix[place] / np.sqrt(np.maximum(np.diag(matrix) * matrix[place, place], 1e-12))).round(6)

    def ic(self, split: OpenSplit) -> Series:
        """The combination's IC by bar."""
        frame = self._frames[split]
        total = self._fits[split].combined(self.weights("train"), frame)
        if frame.wide:
            return frame.target.ranked.spearman(total)
        size = np.sqrt(np.mean(total[frame.scored] ** 2)) or np.nan
        products = np.mean(total * np.nan_to_num(frame.target.standardized), axis=1, dtype=float)
        return products / size + np.where(frame.scored.any(axis=1), 0, np.nan)

    def gain(self, exposures: Bytes, part: Part, on_train: Bytes) -> tuple[Series, float]:
        """The partial IC of the exposures by bar, and their highest absolute correlation with a factor.

        Both regressions are fitted on train, or for the sample on itself. `on_train` are the exposures there.
        """
        variance, shared, correlations = self._overlap(on_train, _fitted_on(part))
        loadings, remainder = self._sketches_on(_fitted_on(part)).inverse @ shared, self._remainder(part)
        by_bar = self._frames[part].by_bar(exposures, remainder.labels)
        by_bar -= loadings.astype(np.float32) @ remainder.by_factor
        left = variance - shared @ loadings
        scale = 1 / (np.sqrt(left) * remainder.deviation) if left > _SPANNED * variance else 0
        return by_bar * scale, float(np.max(np.abs(correlations), initial=0))

    def correlations(self, on_train: Bytes) -> Series:
        """The correlation of some exposures with each factor's."""
        return self._overlap(on_train, "train")[2]

    def _overlap(self, exposures: Bytes, part: Part) -> tuple[float, Series, Series]:
        """Their variance, and their covariance and correlation with each factor."""
        frame, sketches = self._frames[part], self._sketches_on(part)
        sketch = frame.sketch(exposures)
        variance = products(sketch.reshape(1, -1), sketch)[0] / frame.sketch_cells
        shared = products(sketches.cells, sketch) / frame.sketch_cells
        return variance, shared, shared / np.sqrt(np.maximum(sketches.variances * variance, 1e-12))

    def _moments(self, *parts: Part, half_life: float | None = None) -> tuple[Matrix, Series]:
        fits, frames = [self._fits[part] for part in parts], [self._frames[part] for part in parts]
        scored = np.concatenate([frame.scored.any(axis=1) for frame in frames])
        shares = 0.5 ** (np.linspace(1, 0, scored.sum()) / (half_life or np.inf))
        targets = np.concatenate([fit.targets for fit in fits], axis=1)[:, scored] @ (shares / shares.sum())
        return np.sum([fit.products for fit in fits], axis=0) / sum(frame.cells for frame in frames), targets

    @cached_property
    def _regression(self) -> tuple[Matrix, Series, NDArray[np.float32]]:
        errors = np.concatenate([self._remainder(split).by_factor for split in ("train", "valid")], axis=1)
        return *self._moments("train", "valid"), errors

    def _remainder(self, part: Part) -> _Remainder:
        if part not in self._remainders:
            frame, fit = self._frames[part], self._fits[part]
            matrix, targets = self._moments(_fitted_on(part))
            weights = ridge(matrix, targets, _EXACT)
            labels = by_rows(np.subtract, frame.labels, fit.combined(weights, frame))
            by_factor = np.array([frame.by_bar(exposures, labels) for exposures in fit.exposures], np.float32)
            explained = float(weights @ targets) / self._frames[_fitted_on(part)].label_variance
            self._remainders[part] = _Remainder(
                labels, by_factor.reshape(len(weights), len(labels)), np.sqrt(max(1 - explained, _SPANNED))
            )
        return self._remainders[part]

    def _sketches_on(self, part: Part) -> _Sketches:
        if part not in self._sketches:
            frame, count = self._frames[part], len(self.formulas)
            cells = np.array([frame.sketch(exposures) for exposures in self._fits[part].exposures], np.int8)
            cells = cells.reshape(count, -1 if count else 0)
            matrix = np.array([products(cells, row) for row in cells]).reshape(count, count) / frame.sketch_cells
            self._sketches[part] = _Sketches(cells, np.diag(matrix), _inverse(matrix))
        return self._sketches[part]


def _inverse(matrix: Matrix) -> Matrix:
    return np.asarray(np.linalg.inv(matrix + _EXACT * np.eye(len(matrix))), np.float64)


def _fitted_on(part: Part) -> Part:
    return "train" if part == "valid" else part
