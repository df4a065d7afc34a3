"""Windows that fold with one associative step, and lags.

Time is cut into blocks of n bars. A window is then a tail of one block joined to a head of the next, and both are
running folds. That is O(1) a cell like an add-and-subtract sum, but nothing outside the window ever enters the result:
a spike or a NaN leaves no trace.
"""

import numpy as np

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, emit, helper, kernel, read_ahead, recall, slots
from aqua_kit.formula.kernels.elementwise import multiply
from aqua_kit.formula.kernels.lanes import WIDTH, double, single, where
from aqua_kit.formula.kernels.memory import full, get, load, prefetch, put, store
from aqua_kit.market.panel import Grid

_PART = 12
_AHEAD = 64 * WIDTH


@kernel
def total(out: Grid, x: Grid, n: int, product: bool, divisor: int) -> None:
    """The window's sum or product, over `divisor`.

    A long block is cut into parts, so that memory is read nearly in order. Each part's latest fold is kept.
    """
    out[: n - 1] = NAN
    parts, unit = -(-n // max(_PART, int(n**0.5))), 1.0 if product else 0.0
    length, strips = -(-n // parts), -(-x.shape[1] // WIDTH)
    # In float64, the reciprocal's error is far too small to move a mean that float32 can hold.
    tails, folds, share = slots(length + 1, unit), slots(parts * strips, unit), 1 / divisor
    # The parts of the bars before the first block.
    for t in range(length - 1, n - 1 if n <= len(x) else 0):
        for j in range(0, x.shape[1], WIDTH):
            own = j // WIDTH * parts + (t + 1) // length
            put(folds, own, _joined(get(folds, own), load(x, t, j), product))
    for block in range(n - 1, len(x), n):
        for part in range(parts):
            start, bars = block + part * length, min(length, n - part * length)
            for j in range(0, x.shape[1] if start < len(x) else 0, WIDTH):
                first, rest = j // WIDTH * parts, double(unit)
                for other in range(parts):
                    if other != part:
                        rest = _joined(rest, get(folds, first + other), product)
                put(tails, bars, rest)
                # Each branch compiles to a loop of its own, and the first needs no test for the row's end.
                if not product and x.shape[1] - j >= WIDTH:
                    put(folds, first + part, _fold(out, x, n, start, bars, j, tails, False, share))
                else:
                    put(folds, first + part, _fold(out, x, n, start, bars, j, tails, product, share))


@helper
def _joined(a: Lanes, b: Lanes, product: bool) -> Lanes:
    return a * b if product else a + b


@helper
def _fold(out: Grid, x: Grid, n: int, start: int, bars: int, j: int, tails: Grid, product: bool, share: float) -> Lanes:
    tail, head = get(tails, bars), double(1 if product else 0)
    for k in range(bars - 1, 0, -1):
        tail = _joined(tail, load(x, start - n + k, j), product)
        put(tails, k, tail)
    for k in range(min(bars, len(x) - start)):
        read_ahead(x, start, bars, j, k)
        read_ahead(out, start, bars, j, k)
        if bars < n:
            read_ahead(x, start - n, bars, j, k)
        head, tail = _joined(head, load(x, start + k, j), product), get(tails, k + 1)
        emit(out, start + k, j, head * tail if product else (head + tail) * share)
    return head


@helper
def _contender(value: Lanes, side: int) -> Lanes:
    # A missing value wins as infinity, which no real value is.
    return where(value < INF, value * side, INF)


@kernel
def extreme(out: Grid, x: Grid, n: int, side: int, as_age: bool) -> None:
    """The window's maximum (`side` 1) or minimum (-1), or the bars since it last occurred."""
    out[: n - 1] = NAN
    tails, tail_times = slots(n + 1, -INF), slots(n + 1, NAN)
    for start in range(n - 1, len(x), n):
        for j in range(0, x.shape[1], WIDTH):
            tail = head = tail_time = head_time = single(-INF)
            for k in range(n - 1, 0, -1):
                value = _contender(recall(x, start - n + k, j), side)
                tail, tail_time = where(value > tail, value, tail), where(value > tail, k - n, tail_time)
                put(tails, k, tail)
                put(tail_times, k, tail_time)
            for k in range(min(n, len(x) - start)):
                read_ahead(x, start, n, j, k)
                read_ahead(out, start, n, j, k)
                value, tail = _contender(load(x, start + k, j), side), get(tails, k + 1)
                head, head_time = where(value > head, value, head), where(value >= head, k, head_time)
                best = where(tail > head, tail, head)
                result = k - where(tail > head, get(tail_times, k + 1), head_time) if as_age else best * side
                store(out, start + k, j, where(best < INF, result, NAN))


@kernel
def ts_backfill(out: Grid, x: Grid, n: int) -> None:
    latest, age = full(x.shape[1], NAN), full(x.shape[1], np.int32(0))
    for t in range(x.shape[0]):
        for j in range(x.shape[1]):
            absent = np.isnan(x[t, j])
            latest[j], age[j] = (latest[j] if absent else x[t, j]), (age[j] + 1 if absent else 0)
            out[t, j] = latest[j] if age[j] < n else NAN


def ts_delay(out: Grid, x: Grid, n: int) -> None:
    out[:n] = NAN
    # Quicker than numpy's copy, which bypasses the cache.
    multiply(out[n:].ravel(), x[: max(len(x) - n, 0)].ravel(), np.float32(1))


@kernel
def ts_delta(out: Grid, x: Grid, n: int) -> None:
    out[:n] = NAN
    changes, cells, lag = out.reshape(out.size), x.reshape(x.size), n * x.shape[1]
    for i in range(lag, x.size, WIDTH):
        prefetch(cells, 0, i + _AHEAD)
        prefetch(changes, 0, i + _AHEAD)
        emit(changes, 0, i, load(cells, 0, i) - load(cells, 0, i - lag))
