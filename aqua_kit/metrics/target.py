"""Labels made ready to score many signals against."""

from functools import cached_property
from typing import Literal

import numpy as np

from aqua_kit.market.grids import by_rows, chunks
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.metrics import timing
from aqua_kit.metrics.correlation import MIN_PAIRS, RankedLabels, Series, pearson_by_row
from aqua_kit.metrics.labels import Label, forward_returns

Method = Literal["rank_ic", "timing_ic"]


def method_for(symbols: int) -> Method:
    return "rank_ic" if symbols >= MIN_PAIRS else "timing_ic"


class Target:
    """The labels of a panel's bars from `start` on. Signals cover the whole panel, so earlier bars are history."""

    def __init__(self, panel: Panel, label: Label, start: int = 0, stop: int | None = None):
        """Bars from `stop` on only end the labels of earlier ones, and signals don't cover them."""
        self.label, self.start = label, start
        self._history = forward_returns(panel, label, stop)
        self.returns = self._history[start:]

    @cached_property
    def labelled(self) -> Mask:
        return by_rows(np.isfinite, self.returns)

    @cached_property
    def ranked(self) -> RankedLabels:
        return RankedLabels(self.returns)

    @cached_property
    def standardized(self) -> Grid:
        return timing.standardized_labels(self._history, self.label)[self.start :]

    def by_bar(self, method: Method, signal: Grid) -> Series:
        return self.rank_ic(signal) if method == "rank_ic" else self.timing_ic(signal)

    def rank_ic(self, signal: Grid) -> Series:
        return self.ranked.spearman(signal[self.start :])

    def ic(self, signal: Grid) -> Series:
        return pearson_by_row(signal[self.start :], self.returns)

    def timing_ic(self, signal: Grid) -> Series:
        return timing.mean_product_by_row(timing.standardized_signal(signal)[self.start :], self.standardized)

    def ts_ic(self, signal: Grid, ranked: bool = False) -> Series:
        """One correlation a symbol. It is biased for a persistent signal, so no search or verdict uses it."""
        parts = []
        for first, stop in chunks(0, *self.returns.shape[::-1]):
            x, y = (np.ascontiguousarray(grid[:, first:stop].T) for grid in (signal[self.start :], self.returns))
            parts.append(RankedLabels(y).spearman(x) if ranked else pearson_by_row(x, y))
        return np.concatenate(parts)
