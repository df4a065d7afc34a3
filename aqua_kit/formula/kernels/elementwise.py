"""Cell-by-cell operators, on flat arrays. Any argument may be a scalar."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import NAN, finite, frozen, helper, kernel
from aqua_kit.formula.kernels.lanes import WIDTH, from_bits, single, to_bits, where
from aqua_kit.formula.kernels.memory import load, store
from aqua_kit.market.panel import Grid

Cells = NDArray[np.float32]
Operand = Any

_ROOT_HALF, _DOUBLING = int(np.float32(0.5**0.5).view(np.int32)), 1 << 23
_LN2_HEAD = 22_713 / 2**15
"""So short that its product with any exponent is exact."""
_LN2_TAIL = np.log(2) - _LN2_HEAD


def at(x: Operand, i: int) -> np.float32:
    """Cell `i` of an array, or the scalar itself. Numba picks which as it compiles."""
    return x[i] if np.ndim(x) else x


@overload(at, strict=False)
def _compiled_at(x: Any, i: Any) -> Any:
    return (lambda x, i: x[i]) if isinstance(x, types.Array) else (lambda x, i: x)


@helper
def _truth(holds: Any, a: np.float32, b: np.float32) -> np.float32:
    return NAN if np.isnan(a) | np.isnan(b) else np.float32(holds)


@kernel
def add(out: Cells, x: Operand, y: Operand) -> None:
    for i in range(out.size):
        out[i] = finite(at(x, i) + at(y, i))


@kernel
def subtract(out: Cells, x: Operand, y: Operand) -> None:
    for i in range(out.size):
        out[i] = finite(at(x, i) - at(y, i))


@kernel
def multiply(out: Cells, x: Operand, y: Operand) -> None:
    for i in range(out.size):
        out[i] = finite(at(x, i) * at(y, i))


@kernel
def divide(out: Cells, x: Operand, y: Operand) -> None:
    for i in range(out.size):
        out[i] = finite(at(x, i) / at(y, i))


@kernel
def compare(out: Cells, x: Operand, y: Operand, below: bool, same: bool, above: bool) -> None:
    for i in range(out.size):
        a, b = at(x, i), at(y, i)
        out[i] = _truth((below & (a < b)) | (same & (a == b)) | (above & (a > b)), a, b)


@kernel
def both(out: Cells, x: Operand, y: Operand) -> None:
    for i in range(out.size):
        a, b = at(x, i), at(y, i)
        out[i] = _truth((a != 0) & (b != 0), a, b)


@kernel
def either(out: Cells, x: Operand, y: Operand) -> None:
    for i in range(out.size):
        a, b = at(x, i), at(y, i)
        out[i] = _truth((a != 0) | (b != 0), a, b)


@kernel
def if_else(out: Cells, condition: Operand, x: Operand, y: Operand) -> None:
    for i in range(out.size):
        c, a, b = at(condition, i), at(x, i), at(y, i)
        out[i] = NAN if np.isnan(c) else (a if c != 0 else b)


@kernel
def sign(out: Cells, x: Operand) -> None:
    for i in range(out.size):
        a = at(x, i)
        out[i] = _truth(np.float32(a > 0) - np.float32(a < 0), a, a)


@kernel
def _clean(out: Cells, x: Operand, y: Operand) -> None:
    # IEEE gives 1 for NaN ^ 0 and for 1 ^ NaN.
    for i in range(out.size):
        out[i] = _truth(finite(out[i]), at(x, i), at(y, i))


@kernel
def _log(out: Grid, x: Grid) -> None:
    for j in range(0, x.shape[1], WIDTH):
        value = load(x, 0, j)
        tiny = value < 1e-30
        # Split off a power of two, so that the rest is within a factor of √2 of 1.
        bits = to_bits(where(tiny, value * 2.0**64, value))
        power = (bits - _ROOT_HALF) & -_DOUBLING
        twos, over = single(power) * (1 / _DOUBLING) - where(tiny, 64, 0), from_bits(bits - power) - 1
        # The series of 2 atanh(s), arranged so that its first term is exact.
        s = over / (over + 2)
        z = s * s
        rest = s * (over - z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9)))))
        store(out, 0, j, where(value > 0, twos * _LN2_HEAD + (over - (rest - twos * _LN2_TAIL)), NAN))


def log(out: Cells, x: Operand) -> None:
    """Within one float32 of the truth. Numpy's is several times slower on some CPUs, and differs between them."""
    _log(out[None], frozen(x if np.ndim(x) else np.full_like(out, x))[None])


def negate(out: Cells, x: Operand) -> None:
    subtract(out, np.float32(0), x)


def inverse(out: Cells, x: Operand) -> None:
    divide(out, np.float32(1), x)


def is_false(out: Cells, x: Operand) -> None:
    compare(out, x, np.float32(0), False, True, False)


def through(ufunc: np.ufunc, out: Cells, *operands: Operand) -> None:
    """Apply one of numpy's functions that keeps finite values finite."""
    with np.errstate(invalid="ignore"):
        ufunc(*operands, out=out, casting="unsafe")


def power(out: Cells, x: Operand, y: Operand) -> None:
    with np.errstate(all="ignore"):
        np.power(x, y, out=out)
    _clean(out, x, y)


def signed_power(out: Cells, x: Operand, y: Operand) -> None:
    power(out, np.abs(x), y)
    out *= np.sign(x)
