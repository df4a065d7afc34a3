"""Sort sixteen rows of keys at once, one in each lane.

A sorting network makes the same comparisons whatever the values, so it needs no branch. This is Batcher's bitonic
one, taken up to sixteen places at a time so that they stay in registers for four of its layers.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import helper
from aqua_kit.formula.kernels.lanes import INT, SINGLE, WIDTH, call, register_width
from aqua_kit.formula.kernels.memory import prefetch
from aqua_kit.market.panel import Grid

Network = NDArray[np.int64]
Pairs = Iterator[tuple[int, int]]
_SORT, _MERGE, _JOIN = range(3)
"""What a step does: sorts its places, orders places that rise and then fall, or joins two sorted halves."""
_IN_CACHE = 256


@helper
def slot(place: Any) -> Any:
    # The network's strides are powers of two. Skewing them keeps a step's places out of one cache set.
    return place + (place >> 8)


@lru_cache(maxsize=64)
def network(size: int) -> Network:
    """The passes that sort `size` places. Those after them, up to a power of two, must hold infinity.

    A pass is a kind of step, its number of places, their stride, and the span that it covers. Strides are powers of
    16, so that the slots of a step are evenly spaced too.
    """

    def merge(first: int, stop: int, length: int, kind: int) -> Iterator[tuple[int, ...]]:
        stride = 16 ** ((length.bit_length() - 2) // 4)
        yield kind, length // stride, stride, first, min(stop, size)
        # Depth first, so that a run is finished while it is in cache.
        for part in range(first, min(stop, size), max(stride, _IN_CACHE)) if stride > 1 else ():
            yield from merge(part, part + max(stride, _IN_CACHE), stride, _MERGE)

    def sort(first: int, length: int) -> Iterator[tuple[int, ...]]:
        if length <= _IN_CACHE:
            yield _SORT, 16, 1, first, min(first + length, size)
            for power in range(5, length.bit_length()):
                yield from merge(first, first + length, 2**power, _JOIN) if first + 2 ** (power - 1) < size else ()
            return
        yield from sort(first, length // 2)
        if first + length // 2 < size:
            yield from sort(first + length // 2, length // 2)
            yield from merge(first, first + length, length, _JOIN)

    return np.array(list(sort(0, 1 << (size - 1).bit_length())))


def _comparisons(kind: int, first: int, count: int) -> Pairs:
    half = count // 2
    for k in (first, first + half) if kind == _SORT and half > 1 else ():
        yield from _comparisons(_SORT, k, half)
    yield from ((first + k, first + (half + k if kind == _MERGE else count - 1 - k)) for k in range(half))
    for k in (first, first + half) if half > 1 else ():
        yield from _comparisons(_MERGE, k, half)


def _step(kind: int, count: int) -> Any:
    """A step on `count` slots `stride` apart, half of them from `low` on and half from `high` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, (low, high, stride) = context.make_array(signature.args[0])(context, builder, values[0]).data, values[1:]
        start = builder.bitcast(data, SINGLE.vector.as_pointer())
        offsets = [builder.mul(stride, stride.type(k)) for k in range(count // 2)]
        places = [builder.gep(start, [builder.add(half, offset)]) for half in (low, high) for offset in offsets]
        # A register's worth of lanes at a time, so that the places all stay in registers.
        width = register_width(context)
        floats, integers = ir.VectorType(ir.FloatType(), width), ir.VectorType(INT, width)
        with cgutils.for_range(builder, INT(WIDTH // width)) as part:
            pointers = [builder.gep(builder.bitcast(place, floats.as_pointer()), [part.index]) for place in places]
            keys = [builder.load(pointer, align=4) for pointer in pointers]
            for i, j in _comparisons(kind, 0, count):
                # Keys are positive, so they order alike as floats and as integers. One of each keeps a CPU busier.
                bits = [builder.bitcast(key, integers) for key in (keys[i], keys[j])]
                keys[i] = call(builder, f"llvm.minnum.v{width}f32", floats, keys[i], keys[j])
                keys[i].fastmath.add("nnan")
                keys[j] = builder.bitcast(call(builder, f"llvm.smax.v{width}i32", integers, *bits), floats)
            for key, pointer in zip(keys, pointers, strict=True):
                builder.store(key, pointer, align=4)

    return intrinsic(lambda _, keys, low, high, stride: (types.void(keys, types.intp, types.intp, types.intp), emit))


def _pass(kind: int, count: int) -> Any:
    step = _step(kind, count)

    @helper
    def sweep(keys: Grid, stride: int, first: int, stop: int) -> None:
        run, apart = first, slot(stride)
        while run < stop:
            for part in range(0, stride, _IN_CACHE):
                # Within so many places, slots are consecutive.
                low, width = slot(run + part), min(stride, _IN_CACHE)
                high = slot(run + count // 2 * stride + (stride - 1 - part if kind == _JOIN else part))
                for offset in range(width):
                    step(keys, low + offset, high - offset if kind == _JOIN else high + offset, apart)
            run += count * stride

    return sweep


_sort_16, _merge_16 = _step(_SORT, 16), _step(_MERGE, 16)
_merge = _pass(_MERGE, 16)
_join_2, _join_4, _join_8, _join_16 = (_pass(_JOIN, count) for count in (2, 4, 8, 16))


@helper
def sort(keys: Grid, passes: Network, one: Grid, other: Grid) -> None:
    """It waits on no memory, so meanwhile it fetches `one`, and as much of `other`."""
    cell = 0
    for i in range(len(passes)):
        kind, count, stride, first, stop = passes[i, 0], passes[i, 1], passes[i, 2], passes[i, 3], passes[i, 4]
        if kind == _SORT:
            for run in range(slot(first), slot(first) + stop - first, 16):
                _sort_16(keys, run, run + 8, 1)
        elif stride == 1:
            for run in range(slot(first), slot(first) + stop - first, 16):
                if cell < one.size:
                    for line in range(3):
                        prefetch(one, 0, cell + line * WIDTH)
                        prefetch(other, 0, cell + line * WIDTH)
                    cell += 3 * WIDTH
                _merge_16(keys, run, run + 8, 1)
        elif kind == _MERGE:
            _merge(keys, stride, first, stop)
        elif count == 2:
            _join_2(keys, stride, first, stop)
        elif count == 4:
            _join_4(keys, stride, first, stop)
        elif count == 8:
            _join_8(keys, stride, first, stop)
        else:
            _join_16(keys, stride, first, stop)
