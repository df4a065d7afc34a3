"""Windowed deviations, trend lines and correlations, by the block scheme of `running`.

Sums are float64 and are taken about the block's first value, which lies inside every window that ends in the block.
So little cancels, and a constant window gives exactly 0.
"""

import numpy as np

from aqua_kit.formula.kernels.common import NAN, Lanes, emit, helper, kernel, read_ahead, recall, slots
from aqua_kit.formula.kernels.lanes import WIDTH, any_of, double, from_bits, single, sqrt, to_bits, where
from aqua_kit.formula.kernels.memory import get, load, put
from aqua_kit.market.panel import Grid

DEVIATION, ZSCORE, DECAY, SLOPE, RESIDUAL, R2 = range(6)
_SIGN = -(2**31)


@helper
def _root(square: Lanes) -> Lanes:
    """In float32, which is four times as quick, wherever that can hold the square."""
    narrow = single(square)
    beyond = (narrow > 1e37) | ((narrow < 1e-37) & (square > 0))
    return where(beyond, single(sqrt(square)), sqrt(narrow)) if any_of(beyond) else sqrt(narrow)


@helper
def _over_root(value: Lanes, square: Lanes) -> Lanes:
    """`value / sqrt(square)`, for a ratio of modest size. Dividing first keeps a perfect correlation at exactly 1."""
    size = sqrt(single(value * value / square))
    return from_bits(to_bits(size) | (to_bits(single(value)) & _SIGN))


@helper
def _statistic(kind: int, n: float, origin: Lanes, now: Lanes, total: Lanes, squares: Lanes, timed: Lanes) -> Lanes:
    """`now` and the sums are about `origin`. `timed` is the sum of value × bars from the window's middle."""
    mean = total * (1 / n)
    spread = squares - total * mean
    if kind <= ZSCORE:
        variance = spread * (1 / (n - 1))
        return _root(variance) if kind == DEVIATION else _over_root(now - mean, variance)
    if kind == DECAY:
        return single(origin + mean + timed * (2 / (n * (n + 1))))
    slope = timed * (12 / (n * (n * n - 1)))
    if kind == SLOPE:
        return single(slope)
    return single(now - mean - slope * ((n - 1) / 2) if kind == RESIDUAL else slope * timed / spread)


@kernel
def moment(out: Grid, x: Grid, n: int, kind: int) -> None:
    out[: n - 1] = NAN
    tails = slots(3 * (n + 1), 0.0)
    # Each branch compiles to a loop without the sums that it doesn't need.
    if kind <= ZSCORE:
        _moment(out, x, n, kind, tails, True, False)
    elif kind == R2:
        _moment(out, x, n, kind, tails, True, True)
    else:
        _moment(out, x, n, min(kind, RESIDUAL), tails, False, True)


@helper
def _moment(out: Grid, x: Grid, n: int, kind: int, tails: Grid, squared: bool, trend: bool) -> None:
    for start in range(n - 1, len(x), n):
        for j in range(0, x.shape[1], WIDTH):
            origin = double(load(x, start, j))
            total = squares = timed = double(0)
            for k in range(n - 1, 0, -1):
                value = recall(x, start - n + k, j) - origin
                total, squares, timed = total + value, squares + value * value, timed + value * (k - n)
                put(tails, 3 * k, total)
                if squared:
                    put(tails, 3 * k + 1, squares)
                if trend:
                    put(tails, 3 * k + 2, timed)
            total = squares = timed = double(0)
            for k in range(min(n, len(x) - start)):
                read_ahead(x, start, n, j, k)
                read_ahead(out, start, n, j, k)
                value = load(x, start + k, j) - origin
                total, squares, timed = total + value, squares + value * value, timed + value * k
                whole, whole_squares = total + get(tails, 3 * k + 3), squares + get(tails, 3 * k + 4)
                centred = timed + get(tails, 3 * k + 5) - whole * (k - (n - 1) / 2)
                emit(out, start + k, j, _statistic(kind, np.float64(n), origin, value, whole, whole_squares, centred))


@kernel
def comoment(out: Grid, x: Grid, y: Grid, n: int, correlation: bool) -> None:
    out[: n - 1] = NAN
    tails = slots(5 * (n + 1), 0.0)
    for start in range(n - 1, len(x), n):
        for j in range(0, x.shape[1], WIDTH):
            x_origin, y_origin = double(load(x, start, j)), double(load(y, start, j))
            sx = sy = sxx = syy = sxy = double(0)
            for k in range(n - 1, 0, -1):
                a, b = recall(x, start - n + k, j) - x_origin, recall(y, start - n + k, j) - y_origin
                sx, sy, sxx, syy, sxy = sx + a, sy + b, sxx + a * a, syy + b * b, sxy + a * b
                put(tails, 5 * k, sx)
                put(tails, 5 * k + 1, sy)
                put(tails, 5 * k + 2, sxx)
                put(tails, 5 * k + 3, syy)
                put(tails, 5 * k + 4, sxy)
            sx = sy = sxx = syy = sxy = double(0)
            for k in range(min(n, len(x) - start)):
                read_ahead(x, start, n, j, k)
                read_ahead(y, start, n, j, k)
                read_ahead(out, start, n, j, k)
                a, b = load(x, start + k, j) - x_origin, load(y, start + k, j) - y_origin
                sx, sy, sxx, syy, sxy = sx + a, sy + b, sxx + a * a, syy + b * b, sxy + a * b
                x_total, y_total = sx + get(tails, 5 * k + 5), sy + get(tails, 5 * k + 6)
                together = (sxy + get(tails, 5 * k + 9)) * n - x_total * y_total
                if correlation:
                    x_spread = (sxx + get(tails, 5 * k + 7)) * n - x_total * x_total
                    y_spread = (syy + get(tails, 5 * k + 8)) * n - y_total * y_total
                    emit(out, start + k, j, _over_root(together, x_spread * y_spread))
                else:
                    emit(out, start + k, j, together * (1 / (n * (n - 1.0))))
