"""Correlations between a signal and its labels, bar by bar or symbol by symbol."""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import NAN, helper, kernel
from aqua_kit.formula.kernels.lanes import WIDTH, double, load, prefetch, single, total, where
from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.market.panel import Grid, Mask

MIN_PAIRS = 5
"""The fewest symbols that make a cross-section."""

Series = NDArray[np.float64]


def places(values: Grid, among: Mask, out: Grid | None = None) -> Grid:
    """Average ranks from 0, in each row."""
    out = np.empty(values.shape, np.float32) if out is None else out
    rank(out, values, among, scaled=False)
    return out


def spearman_by_row(x: Grid, y: Grid) -> Series:
    both = ~(np.isnan(x) | np.isnan(y))
    return spearman_of_places(places(x, both), places(y, both))


@kernel
def spearman_of_places(signal: Grid, label: Grid) -> Series:
    """Spearman's correlation in each row. `signal` is ranked among the labelled symbols, and may miss some."""
    bars, symbols = signal.shape
    out, dropped, again = np.full(bars, np.nan), np.empty(symbols + 1, np.float32), np.empty((1, symbols), np.float32)
    for t in range(bars):
        signal_count = label_count = single(0)
        for j in range(0, symbols, WIDTH):
            signal_count = where(load(signal, t, j) >= 0, signal_count + 1, signal_count)
            label_count = where(load(label, t, j) >= 0, label_count + 1, label_count)
        pairs = total(signal_count)
        if pairs >= MIN_PAIRS and pairs < total(label_count):
            _close_gaps(again[0], dropped, signal[t], label[t])
            out[t] = _correlation_about(signal, t, again, 0, (pairs - 1) / 2, (pairs - 1) / 2)
        elif pairs >= MIN_PAIRS:
            out[t] = _correlation_about(signal, t, label, t, (pairs - 1) / 2, (pairs - 1) / 2)
    return out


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


@helper
def _correlation_about(x: Grid, x_row: int, y: Grid, y_row: int, x_mean: float, y_mean: float) -> float:
    xx = yy = xy = double(0)
    for j in range(0, x.shape[1], WIDTH):
        prefetch(y, y_row + 1, j)
        a, b = double(load(x, x_row, j)) - x_mean, double(load(y, y_row, j)) - y_mean
        both = a * b < np.inf
        xx, yy, xy = where(both, xx + a * a, xx), where(both, yy + b * b, yy), where(both, xy + a * b, xy)
    return total(xy) / np.sqrt(total(xx) * total(yy))


@kernel
def pearson_by_row(x: Grid, y: Grid) -> Series:
    out = np.full(x.shape[0], np.nan)
    for t in range(x.shape[0]):
        pairs, x_sum, y_sum = 0, 0.0, 0.0
        for j in range(x.shape[1]):
            if not (np.isnan(x[t, j]) or np.isnan(y[t, j])):
                pairs, x_sum, y_sum = pairs + 1, x_sum + x[t, j], y_sum + y[t, j]
        if pairs >= MIN_PAIRS:
            out[t] = _correlation_about(x, t, y, t, x_sum / pairs, y_sum / pairs)
    return out


def mean_of(series: Series) -> float:
    """The mean of the values that are present, and NaN if none is."""
    present = series[~np.isnan(series)]
    return float(present.mean()) if len(present) else np.nan
