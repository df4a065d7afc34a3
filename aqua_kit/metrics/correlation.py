"""Correlations between a signal and its labels, bar by bar or symbol by symbol."""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import Lanes, frozen, helper, kernel
from aqua_kit.formula.kernels.lanes import WIDTH, bits_of, double, first_bit, running_total, single, total, where, whole
from aqua_kit.formula.kernels.memory import full, gather, load, store
from aqua_kit.formula.kernels.ranking import Sorter, Work, place_bar, rank, sorter, workspace
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask

MIN_PAIRS = 5
"""The fewest symbols that make a cross-section."""
_RUN = 8 * WIDTH
"""Places are halves, so float32 sums this many products exactly up to 1,448 symbols, and to 7 digits beyond."""
_FEW_GAPS = 16
"""Up to this many lost labels, comparing with each is quicker than a table."""

Series = NDArray[np.float64]
Ranked = tuple[Grid, Mask, NDArray[np.intp]]
"""The labels' places, which symbols have one, and how many at each bar."""


class RankedLabels:
    """Labels ranked once in each row, to correlate many signals with."""

    def __init__(self, labels: Grid):
        self.places, labelled = allocate(labels.shape), by_rows(np.isfinite, labels)
        rank(self.places, labels, labelled, scaled=False)
        self._labelled, self._counts = frozen(labelled), np.count_nonzero(labelled, axis=1)

    def rows(self, rows: slice = slice(None)) -> Ranked:
        return self.places[rows], self._labelled[rows], self._counts[rows]

    def spearman(self, signal: Grid) -> Series:
        """The correlation in each row, over the symbols that have both."""
        return _spearman(frozen(signal), self.rows(), sorter(signal.shape[1]))


@kernel
def _spearman(signal: Grid, ranked: Ranked, plan: Sorter) -> Series:
    work, out = workspace(plan), full(len(signal), 0.0)
    for t in range(len(signal)):
        out[t] = spearman_of_bar(work, place_bar(work, signal, ranked[1], t, plan, ranked[0]), ranked, t)
    return out


@helper
def spearman_of_bar(work: Work, count: float, ranked: Ranked, t: int) -> float:
    """Between the `count` places that `place_bar` has just given and bar `t` of the labels."""
    (labels, _, label_counts), places, lost, below = ranked, work.places, work.sorted_places, work.spare
    if count < MIN_PAIRS:
        return np.nan
    middle, symbols = (count - 1) / 2, labels.shape[1]
    gaps = _list_lost(lost, places, labels, t) if count < label_counts[t] else 0
    if gaps > _FEW_GAPS:
        _count_lost(below, lost, gaps, symbols)
    xx = yy = xy = double(0)
    for first in range(0, symbols, _RUN):
        aa = bb = ab = single(0)
        for j in range(first, min(first + _RUN, symbols), WIDTH):
            place, label = load(places, 0, j), load(labels, t, j)
            known = place >= 0
            # A label's place falls without the symbols that have no signal. That needs no sort.
            if gaps > _FEW_GAPS:
                label = label - gather(below, 0, whole(where(known, label, 0)), known)
            elif gaps:
                label = label - _lost_below(label, lost, gaps)
            a, b = where(known, place - middle, 0), where(known, label - middle, 0)
            aa, bb, ab = aa + a * a, bb + b * b, ab + a * b
        xx, yy, xy = xx + aa, yy + bb, xy + ab
    return total(xy) / np.sqrt(total(xx) * total(yy))


@helper
def _list_lost(lost: Grid, places: Grid, labels: Grid, t: int) -> int:
    """The places of the labels whose symbols have no signal. It gives their number."""
    count = 0
    for j in range(0, labels.shape[1], WIDTH):
        lanes = bits_of(load(labels, t, j) >= 0) & ~bits_of(load(places, 0, j) >= 0)
        while lanes:
            lost[count] = labels[t, j + first_bit(lanes)]
            lanes, count = lanes & lanes - 1, count + 1
    return count


@helper
def _lost_below(label: Lanes, lost: Grid, gaps: int) -> Lanes:
    """How many lost labels are below each of these. A tie counts for half."""
    below = up_to = single(0)
    for i in range(gaps):
        below, up_to = where(lost[i] < label, below + 1, below), where(lost[i] <= label, up_to + 1, up_to)
    return (below + up_to) * 0.5


@helper
def _count_lost(below: Grid, lost: Grid, gaps: int, symbols: int) -> None:
    """`_lost_below` for each place, as a table."""
    for i in range(0, symbols, WIDTH):
        store(below, 0, i, single(0))
    for i in range(gaps):
        below[np.uint32(lost[i])] += 1
    before = np.float32(0)
    for i in range(0, symbols, WIDTH):
        tied = load(below, 0, i)
        store(below, 0, i, running_total(tied) - tied * 0.5 + before)
        before += total(tied)


@kernel
def pearson_by_row(x: Grid, y: Grid) -> Series:
    out = full(x.shape[0], np.nan)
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
    present = np.count_nonzero(~np.isnan(series))
    return added(0.0, series) / present if present else np.nan


def added(so_far: float, series: Series) -> float:
    """A sum with the values that are present. They are added in order, so cutting a series in chunks changes no bit."""
    return float(np.cumsum(np.concatenate([[so_far], series[~np.isnan(series)]]))[-1])
