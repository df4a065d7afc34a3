"""Cell-by-cell operators, on flat arrays. Any argument may be a scalar."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import NAN, Lanes, emit, helper, kernel
from aqua_kit.formula.kernels.lanes import WIDTH, magnitude, single
from aqua_kit.formula.kernels.memory import load, store

Cells = NDArray[np.float32]
Operand = Any
_STREAMS = 4


def at(x: Operand, i: int) -> np.float32:
    """Cell `i` of an array, or the scalar itself. Numba picks which as it compiles."""
    return x[i] if np.ndim(x) else x


@overload(at, strict=False)
def _compiled_at(x: Any, i: Any) -> Any:
    return (lambda x, i: x[i]) if isinstance(x, types.Array) else (lambda x, i: x)


def lanes_at(x: Operand, i: int) -> Lanes:
    """`at`, for sixteen cells. It exists only compiled."""


@overload(lanes_at, strict=False, jit_options={"forceinline": True, "_nrt": False})
def _compiled_lanes_at(x: Any, i: Any) -> Any:
    return (lambda x, i: load(x, 0, i)) if isinstance(x, types.Array) else (lambda x, i: single(x))


@helper
def strips(cells: int) -> int:
    return -(-cells // (_STREAMS * WIDTH)) * _STREAMS


@helper
def strip(step: int, cells: int) -> int:
    """The first cell of each step of `strips`. They go through a few parts by turns, as memory then gives more."""
    return min((step % _STREAMS * (strips(cells) // _STREAMS) + step // _STREAMS) * WIDTH, cells)


@helper
def _truth(holds: Any, a: np.float32, b: np.float32) -> np.float32:
    return NAN if np.isnan(a) | np.isnan(b) else np.float32(holds)


@kernel
def add(out: Cells, x: Operand, y: Operand) -> None:
    for step in range(strips(out.size)):
        i = strip(step, out.size)
        emit(out, 0, i, lanes_at(x, i) + lanes_at(y, i))


@kernel
def subtract(out: Cells, x: Operand, y: Operand) -> None:
    for step in range(strips(out.size)):
        i = strip(step, out.size)
        emit(out, 0, i, lanes_at(x, i) - lanes_at(y, i))


@kernel
def multiply(out: Cells, x: Operand, y: Operand) -> None:
    for step in range(strips(out.size)):
        i = strip(step, out.size)
        emit(out, 0, i, lanes_at(x, i) * lanes_at(y, i))


@kernel
def divide(out: Cells, x: Operand, y: Operand) -> None:
    for step in range(strips(out.size)):
        i = strip(step, out.size)
        emit(out, 0, i, lanes_at(x, i) / lanes_at(y, i))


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
def absolute(out: Cells, x: Operand) -> None:
    for step in range(strips(out.size)):
        i = strip(step, out.size)
        store(out, 0, i, magnitude(lanes_at(x, i)))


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
