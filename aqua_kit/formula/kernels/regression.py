"""Least squares of one series on another: over a window, as in `moments`, or across the symbols of a bar."""

import numpy as np

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, emit, helper, kernel, read_ahead, slots
from aqua_kit.formula.kernels.lanes import REGISTER, WIDTH, double, total, where, zeros_like
from aqua_kit.formula.kernels.memory import get_register, load, load_bytes, load_register, prefetch, put
from aqua_kit.market.panel import Grid, Mask


@helper
def _with(sums: tuple[Lanes, ...], y: Lanes, x: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return sums[0] + y, sums[1] + x, sums[2] + x * x, sums[3] + x * y


@kernel
def over_window(out: Grid, y: Grid, x: Grid, n: int, residual: bool) -> None:
    """The slope, or the current bar's residual."""
    out[: n - 1] = NAN
    tails = slots(4 * (n + 1), 0.0)
    for start in range(n - 1, len(x), n):
        for j in range(0, x.shape[1], REGISTER):
            y_origin, x_origin = double(load_register(y, start, j)), double(load_register(x, start, j))
            zero = zeros_like(x_origin)
            tail = head = zero, zero, zero, zero
            for t in range(start - 1, start - n, -1):
                prefetch(y, t, j + 2 * WIDTH)
                prefetch(x, t, j + 2 * WIDTH)
                tail = _with(tail, load_register(y, t, j) - y_origin, load_register(x, t, j) - x_origin)
                for i in range(4):
                    put(tails, 4 * (t - start + n) + i, tail[i])
            for k in range(min(n, len(x) - start)):
                for grid in (y, x):
                    read_ahead(grid, start, n, j, k)
                read_ahead(out, start, n, j, k)
                b, a = load_register(y, start + k, j) - y_origin, load_register(x, start + k, j) - x_origin
                head = _with(head, b, a)
                sy, sx = head[0] + get_register(tails, 4 * k + 4), head[1] + get_register(tails, 4 * k + 5)
                sxx, sxy = head[2] + get_register(tails, 4 * k + 6), head[3] + get_register(tails, 4 * k + 7)
                slope = (sxy * n - sx * sy) / (sxx * n - sx * sx)
                emit(out, start + k, j, (b * n - sy - slope * (a * n - sx)) * (1 / n) if residual else slope)


@helper
def _pair(y: Grid, x: Grid, member: Mask, t: int, j: int) -> tuple[Lanes, Lanes, Lanes]:
    b, a = load(y, t, j), load(x, t, j)
    return double(b), double(a), (b < INF) & (a < INF) & (load_bytes(member, t, j) > 0)


@kernel
def across(out: Grid, y: Grid, x: Grid, member: Mask, intercept: bool) -> None:
    """The residuals, among the members that have both values."""
    for t in range(len(x)):
        count = sy = sx = sxx = sxy = double(0)
        for j in range(0, x.shape[1] if intercept else 0, WIDTH):
            b, a, known = _pair(y, x, member, t, j)
            count, sy, sx = where(known, count + 1, count), where(known, sy + b, sy), where(known, sx + a, sx)
        size = total(count) if intercept else np.float64(1)
        y_mean, x_mean = total(sy) / size, total(sx) / size
        for j in range(0, x.shape[1], WIDTH):
            b, a, known = _pair(y, x, member, t, j)
            a = a - x_mean
            sxx, sxy = where(known, sxx + a * a, sxx), where(known, sxy + a * (b - y_mean), sxy)
        slope = total(sxy) / total(sxx)
        for j in range(0, x.shape[1], WIDTH):
            prefetch(y, t + 1, j)
            prefetch(x, t + 1, j)
            b, a, known = _pair(y, x, member, t, j)
            emit(out, t, j, where(known, b - y_mean - (a - x_mean) * slope, NAN))
