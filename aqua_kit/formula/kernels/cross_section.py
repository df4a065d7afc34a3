"""Centring and scaling across the symbols of one bar."""

import numpy as np

from aqua_kit.formula.kernels.common import INF, NAN, emit, kernel
from aqua_kit.formula.kernels.lanes import WIDTH, double, magnitude, single, total, where
from aqua_kit.formula.kernels.memory import load
from aqua_kit.market.panel import Grid, Mask

NORMALIZE, ZSCORE, SCALE, WINSORIZE = range(4)


@kernel
def standardize(out: Grid, x: Grid, member: Mask, k: float, kind: int) -> None:
    symbols = x.shape[1]
    for t in range(len(x)):
        for j in range(symbols):
            out[t, j] = x[t, j] if member[t, j] else NAN
        counts, sums, squares = single(0), double(0), double(0)
        for j in range(0, symbols, WIDTH):
            value = load(out, t, j)
            counts = where(value < INF, counts + 1, counts)
            sums = sums + where(value < INF, magnitude(value) if kind == SCALE else value, 0)
        count = np.float64(total(counts))
        centre, unit = (0.0, total(sums)) if kind == SCALE else (total(sums) / count, 1.0)
        if kind == ZSCORE or kind == WINSORIZE:  # noqa: SIM109
            for j in range(0, symbols, WIDTH):
                gap = double(load(out, t, j)) - centre
                squares = where(gap < INF, squares + gap * gap, squares)
            unit = np.sqrt(total(squares) / (count - 1))
        low, high = centre - k * unit, centre + k * unit
        for j in range(0, symbols, WIDTH):
            wide = double(load(out, t, j))
            if kind == WINSORIZE:
                emit(out, t, j, where(wide < low, low, where(wide > high, high, where(wide >= low, wide, NAN))))
            else:
                emit(out, t, j, (wide - centre) * (1 / unit))
