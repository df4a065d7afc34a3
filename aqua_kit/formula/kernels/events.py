"""Counting events, and holding a value between them. Each carries a little state from bar to bar, in memory order.

No state outlives `n` bars, so a chunk or a later panel that has those bars gives the same values.
"""

import numpy as np

from aqua_kit.formula.kernels.common import INF, NAN, emit, kernel, slots
from aqua_kit.formula.kernels.lanes import WIDTH, magnitude, where
from aqua_kit.formula.kernels.memory import get, load, prefetch, put, store
from aqua_kit.market.panel import Grid

_ZERO = np.float32(0)
_AHEAD = 1_024


@kernel
def ts_count(out: Grid, x: Grid, n: int) -> None:
    counts = slots(-(-x.shape[1] // WIDTH), _ZERO)
    for t in range(len(x)):
        # Before the window is full, no bar leaves it.
        old, leaves = max(t - n, 0), np.float32(t >= n)
        for j in range(0, x.shape[1], WIDTH):
            prefetch(x, t, j + _AHEAD)
            prefetch(x, old, j + _AHEAD)
            prefetch(out, t, j + _AHEAD)
            change = where(load(x, t, j) < INF, 1, 0) - where(load(x, old, j) < INF, leaves, 0)
            put(counts, j // WIDTH, get(counts, j // WIDTH) + change)
            store(out, t, j, get(counts, j // WIDTH))
    out[: n - 1] = NAN


@kernel
def ts_bars_since(out: Grid, condition: Grid, n: int) -> None:
    strips = -(-out.shape[1] // WIDTH)
    # Of the latest bar that was not false: its age, and 0 if it was true or else missing.
    ages, doubts = slots(strips, _ZERO), slots(strips, NAN)
    for t in range(len(out)):
        for i in range(strips):
            now = load(condition, t, i * WIDTH)
            age, doubt = where(now == 0, get(ages, i) + 1, 0), where(now == 0, get(doubts, i), now - now)
            put(ages, i, age)
            put(doubts, i, doubt)
            store(out, t, i * WIDTH, where(age < n, age + doubt, n))


@kernel
def trade_when(out: Grid, enter: Grid, x: Grid, leave: Grid, n: int) -> None:
    strips = -(-out.shape[1] // WIDTH)
    values, ages = slots(strips, NAN), slots(strips, _ZERO)
    for t in range(len(out)):
        for i in range(strips):
            j = i * WIDTH
            enters = load(enter, t, j) > 0
            age = where(enters, 0, get(ages, i) + 1)
            held = where((load(leave, t, j) > 0) | (age >= n), NAN, where(enters, load(x, t, j), get(values, i)))
            put(ages, i, age)
            put(values, i, held)
            store(out, t, j, held)


@kernel
def ts_hump(out: Grid, x: Grid, limit: Grid, period: Grid, n: int) -> None:
    """It starts afresh where `period` changes, and after a missing value."""
    strips = -(-out.shape[1] // WIDTH)
    values, ages, periods = slots(strips, NAN), slots(strips, _ZERO), slots(strips, NAN)
    for t in range(len(out)):
        for i in range(strips):
            j, held = i * WIDTH, get(values, i)
            target, step, now = load(x, t, j), magnitude(load(limit, t, j)), load(period, t, j)
            age = where(now == get(periods, i), get(ages, i) + 1, 0)
            moved = where(target - held > step, held + step, where(held - target > step, held - step, held))
            known = (target < INF) & (step < INF)
            # A period has at most n bars unless bars come faster than the calendar says. Then x is given as it is.
            held = where(known, where((age > 0) & (age < n - 1), moved, target), NAN)
            put(ages, i, age)
            put(periods, i, where(known, now, NAN))
            put(values, i, held)
            emit(out, t, j, held)
