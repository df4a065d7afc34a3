"""Correlations between a signal and its labels, bar by bar or symbol by symbol."""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import NAN, frozen, kernel
from aqua_kit.formula.kernels.lanes import WIDTH, any_of, double, load, pick, scatter, sqrt, store, where
from aqua_kit.formula.kernels.ranking import Sorter, rank, sort_bars, sorted_entry, sorter, workspace
from aqua_kit.market.panel import Grid, Mask

MIN_PAIRS = 5
"""The fewest symbols that make a cross-section."""

Series = NDArray[np.float64]


class RankedLabels:
    """Labels ranked once in each row, to correlate many signals with."""

    def __init__(self, labels: Grid):
        self._labelled = frozen(~np.isnan(labels))
        self._counts = self._labelled.sum(axis=1, dtype=np.float32)[None]
        self.places = np.empty(labels.shape, np.float32)
        rank(self.places, labels, self._labelled, scaled=False)

    def spearman(self, signal: Grid, signal_places: Grid | None = None) -> Series:
        """The correlation in each row, over the symbols that have both. It also fills `signal_places`, if given."""
        keep = np.empty((0, 0), np.float32) if signal_places is None else signal_places
        return _spearman(frozen(signal), self.places, self._labelled, self._counts, sorter(signal.shape[1]), keep)


@kernel
def _spearman(signal: Grid, label_places: Grid, labelled: Mask, counts: Grid, plan: Sorter, keep: Grid) -> Series:
    bars, symbols = signal.shape
    work, out = workspace(plan), np.empty((1, bars))
    again, dropped = np.full((WIDTH, symbols), NAN), np.empty(symbols + 1, np.float32)
    for start in range(0, bars, WIDTH):
        present, tied = sort_bars(work, signal, labelled, start, plan, label_places)
        rows, labels, first = min(WIDTH, bars - start), label_places, start
        if rows < WIDTH or any_of(present < load(counts, 0, start)):
            labels, first = again, 0
            for k in range(rows):
                _close_gaps(again[k], dropped, signal[start + k], label_places[start + k])
        middle = (present - 1) * 0.5
        xx = yy = xy = double(0)
        for i in range(symbols):
            column, place = sorted_entry(work, i, present, tied, plan)
            if len(keep):
                scatter(keep, start, column, place, rows)
            a = double(where(place >= 0, place - middle, 0))
            b = double(where(place >= 0, pick(labels, first, column) - middle, 0))
            xx, yy, xy = xx + a * a, yy + b * b, xy + a * b
        store(out, 0, start, where(present >= MIN_PAIRS, xy / sqrt(xx * yy), np.nan))
    return out[0]


@kernel
def _close_gaps(out: Grid, dropped: Grid, signal: Grid, label: Grid) -> None:
    """Rank the labels again without the symbols that have no signal. Counting those that left needs no sort."""
    dropped[:] = 0
    for j in range(label.size):
        if np.isnan(signal[j]) and not np.isnan(label[j]):
            dropped[np.uint32(label[j]) + 1] += 1
    below = np.float32(0)
    for place in range(label.size):
        tied = dropped[place + 1]
        dropped[place] = below + tied / np.float32(2)
        below += tied
    for j in range(label.size):
        out[j] = NAN if np.isnan(label[j]) else label[j] - dropped[np.uint32(label[j])]


@kernel
def pearson_by_row(x: Grid, y: Grid) -> Series:
    out = np.full(x.shape[0], np.nan)
    for t in range(x.shape[0]):
        pairs, x_sum, y_sum = 0, 0.0, 0.0
        for j in range(x.shape[1]):
            if not (np.isnan(x[t, j]) or np.isnan(y[t, j])):
                pairs, x_sum, y_sum = pairs + 1, x_sum + x[t, j], y_sum + y[t, j]
        if pairs >= MIN_PAIRS:
            xx = yy = xy = 0.0
            for j in range(x.shape[1]):
                a, b = x[t, j] - x_sum / pairs, y[t, j] - y_sum / pairs
                if not np.isnan(a * b):
                    xx, yy, xy = xx + a * a, yy + b * b, xy + a * b
            out[t] = xy / np.sqrt(xx * yy)
    return out


def mean_of(series: Series) -> float:
    """The mean of the values that are present, and NaN if none is."""
    present = series[~np.isnan(series)]
    return float(present.mean()) if len(present) else np.nan
