"""Labels made ready to score many signals against."""

from functools import cached_property
from typing import Literal

import numpy as np

from aqua_kit.market.panel import Grid, Panel
from aqua_kit.scoring import timing
from aqua_kit.scoring.correlation import MIN_PAIRS, Series, pearson_by_row, places, spearman_by_row, spearman_of_places
from aqua_kit.scoring.labels import Label, forward_returns

Method = Literal["rank_ic", "timing_ic"]
_TILE_CELLS = 65_536


def method_for(symbols: int) -> Method:
    return "rank_ic" if symbols >= MIN_PAIRS else "timing_ic"


class Target:
    """The labels of a panel's bars from `start` on. Signals cover the whole panel, so earlier bars are history."""

    def __init__(self, panel: Panel, label: Label, start: int = 0):
        self.label, self.start = label, start
        self._history = forward_returns(panel, label)
        self.returns = self._history[start:]
        self.labelled = ~np.isnan(self.returns)

    @cached_property
    def places(self) -> Grid:
        return places(self.returns, self.labelled)

    @cached_property
    def standardized(self) -> Grid:
        return timing.standardized_labels(self._history, self.label.reach)[self.start :]

    def by_bar(self, method: Method, signal: Grid) -> Series:
        return self.rank_ic(signal) if method == "rank_ic" else self.timing_ic(signal)

    def rank_ic(self, signal: Grid) -> Series:
        signal, rows = signal[self.start :], max(_TILE_CELLS // signal.shape[1], 1)
        out, ranked = np.empty(len(signal)), np.empty((rows, signal.shape[1]), np.float32)
        # A tile's ranks are used while they are still in cache.
        for first in range(0, len(signal), rows):
            tile = slice(first, first + rows)
            signal_places = places(signal[tile], self.labelled[tile], ranked[: len(signal) - first])
            out[tile] = spearman_of_places(signal_places, self.places[tile])
        return out

    def ic(self, signal: Grid) -> Series:
        return pearson_by_row(signal[self.start :], self.returns)

    def timing_ic(self, signal: Grid) -> Series:
        return timing.mean_product_by_row(timing.standardized_signal(signal)[self.start :], self.standardized)

    def ts_ic(self, signal: Grid, ranked: bool = False) -> Series:
        """One correlation a symbol. It is biased for a persistent signal, so no search or verdict uses it."""
        correlate = spearman_by_row if ranked else pearson_by_row
        return correlate(np.ascontiguousarray(signal[self.start :].T), np.ascontiguousarray(self.returns.T))
