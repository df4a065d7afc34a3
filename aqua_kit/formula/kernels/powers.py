"""Logarithms and powers. Numpy's are several times slower on some CPUs, and their last bits differ between CPUs."""

from math import factorial, log

import numpy as np

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, emit, frozen, helper, kernel
from aqua_kit.formula.kernels.elementwise import Cells, Operand, multiply, strip, strips
from aqua_kit.formula.kernels.lanes import WIDTH, double, from_bits, magnitude, rounded, single, to_bits, where, whole
from aqua_kit.formula.kernels.memory import load, store
from aqua_kit.market.panel import Grid

_ROOT_HALF, _DOUBLING = int(np.float32(0.5**0.5).view(np.int32)), 1 << 23
_LN2 = log(2)
_LN2_HEAD = 22_713 / 2**15
"""So short that its product with any exponent is exact in float32."""
_ATANH = tuple(2 / k for k in range(13, 0, -2))
_EXP = tuple(1 / factorial(k) for k in range(9, -1, -1))


def logarithm(out: Cells, x: Operand) -> None:
    _logarithm(out[None], _row(x, out))


def power(out: Cells, x: Operand, y: Operand, signed: bool = False) -> None:
    """If `signed`, it is the power of the size of x, with its sign."""
    if not np.ndim(y) and y == 2 and not signed:
        multiply(out, x, x)
    else:
        _power(out[None], _row(x, out), _row(y, out[:WIDTH]), signed)


def _row(x: Operand, like: Cells) -> Grid:
    return frozen(x if np.ndim(x) else np.full_like(like, x))[None]


@helper
def _split(value: Lanes) -> tuple[Lanes, Lanes]:
    """A positive value as a power of two, and what is left less 1. That is between -0.3 and 0.42."""
    tiny = value < 1e-30
    bits = to_bits(where(tiny, value * 2.0**64, value))
    exponent = (bits - _ROOT_HALF) & -_DOUBLING
    return single(exponent) * (1 / _DOUBLING) - where(tiny, 64, 0), from_bits(bits - exponent) - 1


@kernel
def _logarithm(out: Grid, x: Grid) -> None:
    for step in range(strips(x.size)):
        j = strip(step, x.size)
        value = load(x, 0, j)
        twos, over = _split(value)
        # The series of 2 atanh(s), arranged so that its first term is exact.
        s = over / (over + 2)
        z = s * s
        rest = s * (over - z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9)))))
        store(out, 0, j, where(value > 0, twos * _LN2_HEAD + (over - (rest - twos * (_LN2 - _LN2_HEAD))), NAN))


@helper
def _polynomial(terms: tuple[float, ...], x: Lanes) -> Lanes:
    total = double(terms[0])
    for k in range(1, len(terms)):
        total = total * x + terms[k]
    return total


@kernel
def _power(out: Grid, x: Grid, y: Grid, signed: bool) -> None:
    """`y` may be one strip, for every strip of `x`."""
    for j in range(0, x.shape[1], WIDTH):
        base, exponent = load(x, 0, j), load(y, 0, j if y.size > WIDTH else 0)
        twos, over = _split(magnitude(base))
        s = double(over) / (double(over) + 2)
        doublings = (s * _polynomial(_ATANH, s * s) * (1 / _LN2) + twos) * exponent
        doublings = where(doublings < -200, -200, where(doublings < 200, doublings, 200))
        half = rounded(single(doublings) * 0.5)
        root = from_bits((whole(half) + 127) * _DOUBLING)
        # An even count leaves up to a doubling, so the series takes half of it, and is squared.
        rest = _polynomial(_EXP, (doublings * 0.5 - half) * _LN2) * root
        size = where(base == 0, where(exponent > 0, 0, where(exponent == 0, 1, NAN)), single(rest * rest))
        if signed:
            value = where(base < 0, 0 - size, where(base == 0, size * 0, size))
        else:
            even = rounded(exponent * 0.5) * 2 == exponent
            value = where(base < 0, where(even, size, where(rounded(exponent) == exponent, 0 - size, NAN)), size)
        emit(out, 0, j, where((magnitude(base) < INF) & (magnitude(exponent) < INF), value, NAN))
