"""What a model learns from: the features, and the forecast's return target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from aqua_kit.forecast.features import Inputs
from aqua_kit.forecast.target import targets_in_stretches
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics import timing
from aqua_kit.metrics.correlation import Series, mean_of, pearson_by_row
from aqua_kit.metrics.figures import score
from aqua_kit.metrics.labels import Label

STOPPING_SHARE = 0.15


@dataclass(frozen=True)
class ReturnTarget:
    label: Label
    horizons: Sequence[int]
    wide: bool

    def on(self, known: Panel, start: int = 0) -> Grid:
        """The bars from `start` on × symbols. No horizon counts unless it has ended within `known`."""
        with threadpool_limits(1):
            return targets_in_stretches(known, start, self.label, self.horizons, self.wide)


@dataclass(frozen=True)
class HeldOut:
    """The target of bars that a model was not fitted to."""

    start: int
    target: Grid
    wide: bool

    @classmethod
    def of(cls, known: Panel, start: int, target: ReturnTarget) -> Self:
        return cls(start, target.on(known, start), target.wide)

    def by_bar(self, signal: Grid) -> Series:
        """The IC of a signal that covers the earlier bars too."""
        if self.wide:
            return pearson_by_row(signal[self.start :], self.target)
        return timing.mean_product_by_row(timing.standardized_signal(signal)[self.start :], self.target)

    def ic(self, signal: Grid) -> float:
        return score(mean_of(self.by_bar(signal)))


@dataclass(frozen=True)
class Examples:
    inputs: Inputs
    wide: bool
    target: Grid
    """The target on the bars that are fitted."""
    stopping: HeldOut | None = None

    @classmethod
    def of(cls, known: Panel, inputs: Inputs, target: ReturnTarget) -> Self:
        """Every label that has ended."""
        return cls(inputs.until(len(known.times)), target.wide, target.on(known))

    @classmethod
    def with_stopping(cls, known: Panel, inputs: Inputs, target: ReturnTarget) -> Self:
        """The last bars are kept for early stopping, and no fitted label reaches into them."""
        fitted = known.bars(0, int(len(known.times) * (1 - STOPPING_SHARE)))
        stopping = HeldOut.of(known, len(fitted.times), target)
        return cls(inputs.until(len(known.times)), target.wide, target.on(fitted), stopping)

    @property
    def count(self) -> int:
        return int(np.isfinite(self.target).sum())
