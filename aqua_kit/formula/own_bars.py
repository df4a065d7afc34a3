"""Windows and lags over each symbol's own bars: close up the bars at which it is shut, run the kernel, spread out."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import NAN, frozen, kernel
from aqua_kit.formula.kernels.layouts import Columns, Scratch
from aqua_kit.formula.kernels.memory import full, prefetch
from aqua_kit.market.panel import Grid, Mask

Counts = NDArray[np.intp]
_STRIDE = 256
"""Bars between the running counts of shut bars that are kept."""


def earliest_read(first: Counts, n: int, window: bool) -> Counts:
    """The bar from which a window or a lag of `n` reads, to give its values from bar `first` on."""
    # Windows are summed in blocks. These must fall where they do on the whole panel, or a last bit could differ.
    return np.maximum((first - n + 1) // n * n if window else first - n, 0)


class OwnBars:
    """Threads may share it."""

    def __init__(self, shut: Mask):
        self._shut = frozen(shut)
        strides = [shut[start : start + _STRIDE].sum(axis=0) for start in range(0, len(shut), _STRIDE)]
        self._shut_before = np.cumsum([np.zeros(shut.shape[1], np.intp), *strides], axis=0)
        # A few gapped symbols are redone after a plain pass over all. If they are many, one pass takes everyone.
        gapped = self._shut_before[-1] > 0
        self._everyone = gapped.mean() > 1 / 2
        self._columns = np.flatnonzero(gapped | self._everyone)

    def starts(self, first: int, stop: int, n: int, window: bool) -> Counts:
        """`earliest_read` of each gapped symbol, counted in its own bars and given as a bar of the panel."""
        before = self._own_before(first)
        needed = np.where(self._own_before(stop) > before, before - earliest_read(before, n, window), 0)
        return _walk_back(self._shut, self._columns, needed, first)

    def _own_before(self, bar: int) -> Counts:
        shut = self._shut_before[bar // _STRIDE] + self._shut[bar // _STRIDE * _STRIDE : bar].sum(axis=0)
        return bar - shut[self._columns]

    def run(
        self,
        operate: Callable[[Grid, Sequence[Grid]], None],
        out: Grid,
        grids: Sequence[Grid],
        start: int,
        starts: Counts,
        fills: bool,
        scratch: Scratch,
    ) -> None:
        """`out` and `grids` begin at bar `start`. Shut bars are left missing, unless the operator `fills` gaps."""
        if fills or not self._everyone:
            operate(out, grids)
        shut, width = self._shut[start : start + len(out)], len(self._columns)
        result, *packed = (scratch(len(out) * width).reshape(len(out), width) for _ in range(len(grids) + 1))
        for own, grid in zip(packed, grids, strict=True):
            bars = _gather(own, grid, shut, self._columns, starts - start)
        if bars:
            operate(result[:bars], [frozen(own[:bars]) for own in packed])
        _scatter(out, result, shut, self._columns, starts - start, fills)


@kernel
def _walk_back(shut: Mask, columns: Columns, needed: Counts, first: int) -> Counts:
    starts, left, t = full(len(columns), first), needed.sum(), first
    while left:
        t -= 1
        for k in range(len(columns)):
            if needed[k] and not shut[t, columns[k]]:
                starts[k], needed[k], left = t, needed[k] - 1, left - 1
    return starts


# The symbols of a thin market drift apart in the packed grid, so each fetches its next row ahead.


@kernel
def _gather(own: Grid, x: Grid, shut: Mask, columns: Columns, starts: Counts) -> int:
    """Gives the most bars that any symbol has. The others' are padded to that."""
    width = len(columns)
    cells, places = own.reshape(own.size), np.arange(width)
    for t in range(len(x)):
        values, closed = x[t], shut[t]
        for k in range(width):
            j, place = np.uintp(columns[k]), places[k]
            prefetch(own, 0, place + width)
            cells[np.uintp(place)] = values[j]
            places[k] = place + width * ((t >= starts[k]) & ~closed[j])
    bars = places.max() // width
    for place in places:
        cells[place : bars * width : width] = NAN
    return bars


@kernel
def _scatter(out: Grid, own: Grid, shut: Mask, columns: Columns, starts: Counts, fills: bool) -> None:
    width = len(columns)
    cells, places = own.reshape(own.size), np.arange(width)
    for t in range(len(out)):
        values, closed = out[t], shut[t]
        for k in range(width):
            j, place = np.uintp(columns[k]), places[k]
            prefetch(own, 0, place + width)
            is_own, value, other = (t >= starts[k]) & ~closed[j], cells[np.uintp(place)], values[j] if fills else NAN
            values[j] = value if is_own else other
            places[k] = place + width * is_own
