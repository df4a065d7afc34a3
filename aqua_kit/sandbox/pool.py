"""A set of factors as the sandbox holds it, to tell what a further formula would add to their combination."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.tree import Node
from aqua_kit.market.grids import by_rows, filled
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.combination import ridge
from aqua_kit.metrics.correlation import Series
from aqua_kit.sandbox.exposures import Bytes, Frame, add_scaled, products
from aqua_kit.sandbox.scores import OpenSplit

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class _Fit:
    """A pool on one split."""

    exposures: list[Bytes]
    products: Matrix
    """Summed over the cells."""
    targets: NDArray[np.float32]
    """Each factor's products with the labels, by bar."""

    @classmethod
    def of(cls, formulas: tuple[Node, ...], frame: Frame, earlier: "_Fit | None", known: tuple[Node, ...]) -> "_Fit":
        """Rows that an earlier fit of the `known` formulas has are not computed again."""
        old = {i: known.index(formula) for i, formula in enumerate(formulas) if formula in known}
        size = len(formulas)
        matrix, targets, exposures = np.zeros((size, size)), np.zeros((size, len(frame.scored)), np.float32), []
        for i, formula in enumerate(formulas):
            exposures.append(earlier.exposures[old[i]] if earlier and i in old else frame.expose(formula).exposures)
        if earlier and old:
            here, there = list(old), list(old.values())
            matrix[np.ix_(here, here)], targets[here] = earlier.products[np.ix_(there, there)], earlier.targets[there]
        for i in set(range(size)) - set(old):
            matrix[i] = matrix[:, i] = [products(e.reshape(1, -1), exposures[i].ravel())[0] for e in exposures]
            targets[i] = frame.by_bar(exposures[i], frame.labels)
        return cls(exposures, matrix, targets)

    def combined(self, weights: Series, frame: Frame) -> Grid:
        total = filled(frame.scored.shape, 0)
        for exposures, weight in zip(self.exposures, weights, strict=True):
            add_scaled(total, exposures, weight)
        return total


class Pool:
    """Immutable, and a function of its formulas alone. Its weights are fitted on train, so valid stays a fair test."""

    def __init__(
        self, formulas: tuple[Node, ...], frames: Mapping[OpenSplit, Frame], shrinkage: float, earlier: "Pool | None"
    ):
        self.formulas, self._frames, self.shrinkage = formulas, frames, shrinkage
        self._fits: dict[OpenSplit, _Fit] = {
            split: _Fit.of(formulas, frame, earlier._fits[split], earlier.formulas)
            if earlier
            else _Fit.of(formulas, frame, None, ())
            for split, frame in frames.items()
        }
        self._weights = self.weights("train")
        self._residuals, self._left = {}, {}
        for split, frame in frames.items():
            fit = self._fits[split]
            self._residuals[split] = residual = by_rows(np.subtract, frame.labels, fit.combined(self._weights, frame))
            left = [frame.by_bar(exposures, residual) for exposures in fit.exposures]
            self._left[split] = np.array(left, np.float32).reshape(len(formulas), len(residual))
        train = frames["train"]
        sketches = [train.sketch(exposures) for exposures in self._fits["train"].exposures]
        self._sketches = np.array(sketches, np.int8).reshape(len(formulas), -1 if formulas else 0)
        alike = np.array([products(self._sketches, sketch) for sketch in sketches]).reshape(
            len(formulas), len(formulas)
        )
        self._sizes = np.diag(alike) / train.sketch_cells
        self._inverse = np.linalg.inv(alike / train.sketch_cells + shrinkage * np.eye(len(formulas)))

    def _moments(self, *splits: OpenSplit, half_life: float | None = None) -> tuple[Matrix, Series]:
        fits, frames = [self._fits[split] for split in splits], [self._frames[split] for split in splits]
        scored = np.concatenate([frame.scored.any(axis=1) for frame in frames])
        shares = 0.5 ** (np.linspace(1, 0, scored.sum()) / (half_life or np.inf))
        targets = np.concatenate([fit.targets for fit in fits], axis=1)[:, scored] @ (shares / shares.sum())
        return np.sum([fit.products for fit in fits], axis=0) / sum(frame.cells for frame in frames), targets

    def weights(self, *splits: OpenSplit, half_life: float | None = None) -> Series:
        """`half_life` is that of the sample weights, as a fraction of the fitting period."""
        return ridge(*self._moments(*splits, half_life=half_life), self.shrinkage)

    def alone(self, split: OpenSplit) -> Series:
        """Each factor's approximate IC by itself. A missing value counts as 0."""
        return self._moments(split)[1]

    def worth(self) -> Series:
        """What each factor's removal would cost the fit on train and valid, on the scale of an IC."""
        matrix, targets = self._moments("train", "valid")
        inverse = np.linalg.inv(matrix + self.shrinkage * np.eye(len(matrix)))
        return np.abs(inverse @ targets) / np.sqrt(np.diag(inverse))

    def ic(self, split: OpenSplit) -> Series:
        """The combination's IC by bar."""
        frame = self._frames[split]
        total = self._fits[split].combined(self._weights, frame)
        if frame.wide:
            return frame.target.ranked.spearman(total)
        size = np.sqrt(np.mean(total[frame.scored] ** 2)) or np.nan
        return np.mean(total * frame.labels, axis=1, dtype=float) / size + np.where(frame.scored.any(axis=1), 0, np.nan)

    def gain(self, exposures: Bytes, split: OpenSplit, on_train: Bytes) -> tuple[Series, float]:
        """The partial IC of the exposures by bar, and their highest absolute correlation with a factor."""
        train = self._frames["train"]
        sketch = train.sketch(on_train)
        size = products(sketch.reshape(1, -1), sketch)[0] / train.sketch_cells
        shared = products(self._sketches, sketch) / train.sketch_cells
        loadings = self._inverse @ shared
        by_bar = self._frames[split].by_bar(exposures, self._residuals[split])
        by_bar -= loadings.astype(np.float32) @ self._left[split]
        nearest = np.max(np.abs(shared) / np.sqrt(np.maximum(self._sizes * size, 1e-12)), initial=0)
        return by_bar / np.sqrt(max(size - shared @ loadings, 0) + self.shrinkage), float(nearest)
