"""The spread and shape of a window's values, by the block scheme of `running` and about an origin as in `moments`."""

import numpy as np

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, emit, helper, kernel, read_ahead, recall, slots
from aqua_kit.formula.kernels.lanes import REGISTER, WIDTH, double, magnitude, single, sqrt, where, zeros_like
from aqua_kit.formula.kernels.memory import get, get_register, load, load_register, prefetch, put, store
from aqua_kit.market.panel import Grid

VARIANCE, SKEWNESS, KURTOSIS = 2, 3, 4
"""The highest power that each sums."""


@kernel
def shape(out: Grid, x: Grid, n: int, order: int) -> None:
    """With the usual corrections for a small sample, as in pandas."""
    out[: n - 1 if n >= order else len(out)] = NAN
    tails = slots(4 * (n + 1), 0.0)
    # Each branch compiles to a loop without the sums that it doesn't need.
    if n >= order == VARIANCE:
        _shape(out, x, n, tails, VARIANCE)
    elif n >= order:
        _shape(out, x, n, tails, max(order, SKEWNESS))


@helper
def _with(sums: tuple[Lanes, ...], value: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    square = value * value
    return sums[0] + value, sums[1] + square, sums[2] + square * value, sums[3] + square * square


@helper
def _shape(out: Grid, x: Grid, n: int, tails: Grid, order: int) -> None:
    size = np.float64(n)
    skew_scale, kurtosis_scale = size * np.sqrt(size - 1) / (size - 2), (size - 1) / ((size - 2) * (size - 3))
    for start in range(n - 1, len(x), n):
        for j in range(0, x.shape[1], REGISTER):
            origin = double(load_register(x, start, j))
            zero = zeros_like(origin)
            tail = head = zero, zero, zero, zero
            for k in range(n - 1, 0, -1):
                prefetch(x, start - n + k, j + 2 * WIDTH)
                tail = _with(tail, load_register(x, start - n + k, j) - origin)
                put(tails, 4 * k, tail[0])
                put(tails, 4 * k + 1, tail[1])
                if order > VARIANCE:
                    put(tails, 4 * k + 2, tail[2])
                    put(tails, 4 * k + 3, tail[3])
            for k in range(min(n, len(x) - start)):
                read_ahead(x, start, n, j, k)
                read_ahead(out, start, n, j, k)
                head = _with(head, load_register(x, start + k, j) - origin)
                total, squares = head[0] + get_register(tails, 4 * k + 4), head[1] + get_register(tails, 4 * k + 5)
                mean = total * (1 / size)
                spread = squares - total * mean
                if order == VARIANCE:
                    emit(out, start + k, j, spread * (1 / (size - 1)))
                    continue
                cubes = head[2] + get_register(tails, 4 * k + 6)
                if order == SKEWNESS:
                    third = cubes - mean * (3 * spread + total * mean)
                    emit(out, start + k, j, third * skew_scale / (spread * sqrt(spread)))
                else:
                    fourths = head[3] + get_register(tails, 4 * k + 7)
                    fourth = fourths - mean * (4 * cubes - mean * (6 * squares - 3 * total * mean))
                    ratio = fourth * (size * (size + 1)) / (spread * spread)
                    emit(out, start + k, j, (ratio - 3 * (size - 1)) * kurtosis_scale)


@kernel
def ts_mad(out: Grid, x: Grid, n: int) -> None:
    """It costs O(n) a cell, since each window has a mean of its own."""
    out[: n - 1] = NAN
    recent, tails = slots(2 * n, NAN), slots(n + 1, 0.0)
    for start in range(n - 1, len(x), n):
        for j in range(0, x.shape[1], WIDTH):
            tail = head = double(0)
            for k in range(n - 1, 0, -1):
                put(recent, k, recall(x, start - n + k, j))
                tail = tail + get(recent, k)
                put(tails, k, tail)
            for k in range(min(n, len(x) - start)):
                read_ahead(x, start, n, j, k)
                read_ahead(out, start, n, j, k)
                put(recent, n + k, load(x, start + k, j))
                head = head + get(recent, n + k)
                emit(out, start + k, j, _distance(recent, k + 1, n, (head + get(tails, k + 1)) / n) / n)


@helper
def _distance(recent: Grid, first: int, n: int, mean: Lanes) -> Lanes:
    """The sum of absolute deviations. The mean is split into two float32, so that a high price loses no digits."""
    high = single(mean)
    low = single(mean - high)
    # Four sums, so that no addition waits for the one before.
    a = b = c = d = single(0)
    for s in range(first, first + n - 3, 4):
        a, b = a + magnitude(get(recent, s) - high - low), b + magnitude(get(recent, s + 1) - high - low)
        c, d = c + magnitude(get(recent, s + 2) - high - low), d + magnitude(get(recent, s + 3) - high - low)
    for s in range(first + n - n % 4, first + n):
        a = a + magnitude(get(recent, s) - high - low)
    return (a + b) + (c + d)


@kernel
def first_extreme(out: Grid, x: Grid, n: int, side: int) -> None:
    """The place from 1 of the window's earliest maximum (`side` 1) or minimum (-1). A missing value wins, as NaN."""
    out[: n - 1] = NAN
    tails = slots(2 * (n + 1), -INF)
    for start in range(n - 1, len(x), n):
        for j in range(0, x.shape[1], WIDTH):
            best, place = single(-INF), single(NAN)
            for k in range(n - 1, 0, -1):
                value = recall(x, start - n + k, j) * side
                best, place = _contest(best, place, value, k, value >= best)
                put(tails, 2 * k, best)
                put(tails, 2 * k + 1, place)
            best = single(-INF)
            for k in range(min(n, len(x) - start)):
                read_ahead(x, start, n, j, k)
                read_ahead(out, start, n, j, k)
                value = load(x, start + k, j) * side
                best, place = _contest(best, place, value, n + k, value > best)
                store(out, start + k, j, where(get(tails, 2 * k + 2) >= best, get(tails, 2 * k + 3), place) - k)


@helper
def _contest(best: Lanes, place: Lanes, value: Lanes, at: int, wins: Lanes) -> tuple[Lanes, Lanes]:
    known = value < INF
    return where(known, where(wins, value, best), INF), where(known, where(wins, at, place), NAN)
