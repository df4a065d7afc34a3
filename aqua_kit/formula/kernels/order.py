"""Order statistics. Through time they cost O(n) a cell, in loops without branches."""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, emit, helper, kernel, read_ahead, slots
from aqua_kit.formula.kernels.lanes import REGISTER, WIDTH, double, single, where, whole
from aqua_kit.formula.kernels.memory import get, load, put
from aqua_kit.market.panel import Grid

_TICK = 3 if REGISTER == WIDTH else 1
"""What a comparison adds to a count. With AVX-512, LLVM takes one instruction to add 3, and two to add 1."""


@helper
def _present(x: Grid, t: int, j: int) -> Lanes:
    """The values at a bar, with infinity for those that are missing or before the first bar, so that they sort last."""
    value = load(x, t, j) if t >= 0 else single(INF)
    return where(value < INF, value, INF)


@kernel
def ts_rank(out: Grid, x: Grid, n: int) -> None:
    block = max(n, 32)
    recent = slots(n + block, INF)
    for start in range(0, len(x), block):
        for j in range(0, x.shape[1], WIDTH):
            streak = single(0)
            for k in range(n - 1 + min(block, len(x) - start)):
                now = _present(x, start - n + 1 + k, j)
                put(recent, k, now)
                streak = where(now < INF, streak + 1, 0)
                if k >= n - 1:
                    read_ahead(x, start, block, j, k - n + 1)
                    read_ahead(out, start, block, j, k - n + 1)
                    emit(out, start - n + 1 + k, j, where(streak >= n, _place(recent, k, n, now), NAN))


@helper
def _place(recent: Grid, k: int, n: int, now: Lanes) -> Lanes:
    # Four counts, so that no addition waits for the one before.
    a = b = c = d = whole(0)
    for s in range(k - n + 1, k - 1, 2):
        one, other = get(recent, s), get(recent, s + 1)
        a, b = where(one < now, a + _TICK, a), where(one <= now, b + _TICK, b)
        c, d = where(other < now, c + _TICK, c), where(other <= now, d + _TICK, d)
    if n % 2 == 0:
        one = get(recent, k - 1)
        a, b = where(one < now, a + _TICK, a), where(one <= now, b + _TICK, b)
    return single(a + b + c + d) / (2 * _TICK * (n - 1))


@kernel
def ts_percentile(out: Grid, x: Grid, n: int, q: float) -> None:
    lower = int(q * (n - 1))
    upper, share = min(lower + 1, n - 1), q * (n - 1) - lower
    # Each symbol's window, kept sorted.
    windows = slots((n + 1) * -(-x.shape[1] // WIDTH), INF)
    for start in range(0, len(x), 32):
        for j in range(0, x.shape[1], WIDTH):
            first = (n + 1) * (j // WIDTH)
            for t in range(start, min(start + 32, len(x))):
                read_ahead(x, start, 32, j, t - start)
                read_ahead(out, start, 32, j, t - start)
                new, old, below = _present(x, t, j), _present(x, t - n, j), single(-INF)
                for k in range(first, first + n):
                    kept = where(get(windows, k) < old, get(windows, k), get(windows, k + 1))
                    least = where(kept < new, kept, new)
                    put(windows, k, where(below > least, below, least))
                    below = kept
                low = double(get(windows, first + lower))
                value = low + (get(windows, first + upper) - low) * np.float64(share)
                emit(out, t, j, where(get(windows, first + n - 1) < INF, value, NAN))


@helper
def median(values: NDArray[np.float64], count: int) -> float:
    """Of the first `count` values, which it reorders, by Hoare's selection. `np.median` takes seconds to compile."""
    middle, low, high = count >> 1, 0, count - 1
    while low < high:
        pivot, i, j = values[middle], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        low, high = i if j < middle else low, j if middle < i else high
    if count & 1:
        return values[middle]
    below = values[0]
    for i in range(1, middle):
        below = max(below, values[i])
    return (below + values[middle]) / 2
