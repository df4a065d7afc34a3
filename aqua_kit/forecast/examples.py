"""What a model learns from: the features and labels of train, with a slice at its end for early stopping."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from aqua_kit.errors import DataError
from aqua_kit.forecast.features import Inputs
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.correlation import MIN_PAIRS, mean_of
from aqua_kit.metrics.figures import score
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.target import Method, Target

STOPPING_SHARE = 0.15


@dataclass(frozen=True)
class Examples:
    """Train, cut in two. No label of the fitted bars reaches into the stopping slice that follows them."""

    inputs: Inputs
    method: Method
    ranks: Grid
    """The fitted bars' labels as centred ranks, or on a narrow panel as they are scaled for timing IC."""
    scores: Grid
    """The same as z-scores across symbols."""
    stopping: Target

    @classmethod
    def of(cls, train: Panel, inputs: Inputs, label: Label, method: Method) -> Self:
        fitted = train.bars(0, int(len(train.times) * (1 - STOPPING_SHARE)))
        labels = Target(fitted, label)
        if method == "rank_ic":
            enough = labels.labelled.sum(axis=1, keepdims=True) >= MIN_PAIRS
            returns = np.where(enough, labels.returns, np.float32(np.nan))
            ranks, scores = exposure(returns, fitted, method), _z_scores(returns)
        else:
            ranks = scores = np.clip(labels.standardized, -4, 4)
        if not inputs.values.shape[2] or np.isnan(ranks).all():
            raise DataError(
                "Train is too short or too flat to fit a model. Give more history, or set train.enabled to false."
            )
        stopping = Target(train, label, len(fitted.times))
        return cls(inputs.until(len(train.times)), method, ranks, scores, stopping)

    @property
    def count(self) -> int:
        return int(np.isfinite(self.ranks).sum())

    def stopping_ic(self, signal: Grid) -> float:
        return score(mean_of(self.stopping.by_bar(self.method, signal)))


def _z_scores(returns: Grid) -> Grid:
    count = np.maximum((~np.isnan(returns)).sum(axis=1, keepdims=True), 1).astype(np.float32)
    centred = returns - np.nansum(returns, axis=1, keepdims=True) / count
    return centred / np.maximum(np.sqrt(np.nansum(centred**2, axis=1, keepdims=True) / count), np.float32(1e-12))
