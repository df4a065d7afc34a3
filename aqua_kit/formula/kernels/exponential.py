"""Means with exponential weights, by the block scheme of `running`. So no bar outside the window leaves a trace."""

from math import ceil

import numpy as np

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, emit, helper, kernel, read_ahead, slots
from aqua_kit.formula.kernels.lanes import REGISTER, WIDTH, double, where, zeros_like
from aqua_kit.formula.kernels.memory import full, get_register, load_register, prefetch, put
from aqua_kit.market.panel import Grid

SPANS = 7
"""How many spans `ts_ema` looks back. Older bars would have under a millionth of the weight between them."""


def ts_ema(out: Grid, x: Grid, span: float) -> None:
    _weighted(out, x, ceil(SPANS * span), (span - 1) / (span + 1), ceil(span))


def ts_decay_exp_window(out: Grid, x: Grid, n: int, factor: float) -> None:
    _weighted(out, x, n, float(factor), n)


@helper
def _observed(x: Grid, t: int, j: int) -> tuple[Lanes, Lanes]:
    """The value and 1, or two zeros if it is missing."""
    value = double(load_register(x, t, j))
    zero = zeros_like(value)
    return where(value < INF, value, zero), where(value < INF, zero + 1, zero)


@kernel
def _weighted(out: Grid, x: Grid, n: int, factor: float, least: int) -> None:
    """Over the values that the window has. It is missing if they are under `least`, or the current one is missing."""
    powers = np.cumprod(full(n, factor))
    tails = slots(3 * (n + 1), 0.0)
    # The first block begins before the first bar, and has no tail.
    for start in range(-1, len(x), n):
        for j in range(0, x.shape[1], REGISTER):
            zero = zeros_like(double(load_register(x, 0, j)))
            total = weight = count = zero
            for k in range(n - 1, 0 if start >= 0 else n, -1):
                prefetch(x, start - n + k, j + 2 * WIDTH)
                value, present = _observed(x, start - n + k, j)
                power = powers[n - 1 - k]
                total, weight, count = total + value * power, weight + present * power, count + present
                put(tails, 3 * k, total)
                put(tails, 3 * k + 1, weight)
                put(tails, 3 * k + 2, count)
            total = weight = count = zero
            for k in range(int(start < 0), min(n, len(x) - start)):
                read_ahead(x, start, n, j, k)
                read_ahead(out, start, n, j, k)
                value, present = _observed(x, start + k, j)
                total, weight, count = total * factor + value, weight * factor + present, count + present
                fade = powers[k - 1] if k else 1.0
                whole = total + get_register(tails, 3 * k + 3) * fade
                enough = (count + get_register(tails, 3 * k + 5)) * present >= least
                emit(out, start + k, j, where(enough, whole / (weight + get_register(tails, 3 * k + 4) * fade), NAN))
