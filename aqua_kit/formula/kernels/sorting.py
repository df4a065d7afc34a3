"""Sort sixteen rows of keys at once, one in each lane, or one long row that fills all the lanes.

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
from aqua_kit.formula.kernels.lanes import INT, REGISTER, SINGLE, WIDTH, call, mirrored, shuffle
from aqua_kit.formula.kernels.memory import get, prefetch, put
from aqua_kit.market.panel import Grid, Mask

Network = NDArray[np.int64]
Pairs = Iterator[tuple[int, int]]
_SORT, _MERGE, _JOIN, _ACROSS, _MIRROR = range(5)
"""What a step does: sorts its places, orders places that rise and then fall, or joins two sorted halves. On one long
row, it may also compare across lanes, or reverse the lanes of a half that is about to be joined."""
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


@lru_cache(maxsize=64)
def row_network(size: int) -> Network:
    """The passes that sort all the lanes of `size` places as one row. In each sixteen places, it runs lane by lane."""
    passes = []
    for kind, count, stride, first, stop in network(size):
        if kind == _JOIN:
            passes.append((_MIRROR, count, stride, first, stop))
        elif kind == _MERGE and stride == 1:
            passes.append((_ACROSS, 0, 1, first, stop))
        passes.append((kind, count, stride, first, stop))
        for lanes in (2, 4, 8, 16) if kind == _SORT else ():
            passes += [(_ACROSS, lanes, 1, first, stop), (_MERGE, 16, 1, first, stop)]
    return np.array(passes)


def _odd_even(places: range) -> Pairs:
    """Batcher's other way to join two sorted halves. It has fewer comparisons, but too irregular a shape for memory."""
    if len(places) == 2:
        yield places[0], places[1]
    else:
        yield from (*_odd_even(places[::2]), *_odd_even(places[1::2]), *zip(places[1:-1:2], places[2::2], strict=True))


def _comparisons(kind: int, first: int, count: int) -> Pairs:
    half = count // 2
    if kind == _SORT:
        for k in (first, first + half) if half > 1 else ():
            yield from _comparisons(_SORT, k, half)
        yield from _odd_even(range(first, first + count))
        return
    yield from ((first + k, first + (half + k if kind == _MERGE else count - 1 - k)) for k in range(half))
    for k in (first, first + half) if half > 1 else ():
        yield from _comparisons(_MERGE, k, half)


def _step(kind: int, count: int, context: Any, builder: Any, signature: Any, values: Any) -> None:
    """Emit a step on `count` slots `stride` apart, half of them from `low` on and half from `high` on."""
    data, (low, high, stride) = context.make_array(signature.args[0])(context, builder, values[0]).data, values[1:]
    start = builder.bitcast(data, SINGLE.vector.as_pointer())
    offsets = [builder.mul(stride, stride.type(k)) for k in range(count // 2)]
    places = [builder.gep(start, [builder.add(half, offset)]) for half in (low, high) for offset in offsets]
    # A register's worth of lanes at a time, so that the places all stay in registers.
    width = REGISTER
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


def _across(lanes: int) -> Any:
    """A step across the lanes of each two places that mirror each other, among the sixteen from `run` on.

    It begins to join sorted halves of so many `lanes`. With 0, it goes on with a join that began between places.
    """
    # Key `2 * lane` is the first place's and the next is the second's. A key meets the one that differs in these bits.
    layers = [2 * lanes - 1, *(bit for bit in (8, 4, 2) if bit < lanes)] if lanes else [16, 8, 4, 2]

    def step(builder: Any, data: Any, places: list[Any]) -> None:
        integers = ir.VectorType(INT, WIDTH)
        pointers = [builder.gep(builder.bitcast(data, integers.as_pointer()), [place]) for place in places]
        pair = [builder.load(pointer, align=4) for pointer in pointers]
        held = at_rest = [*range(0, 2 * WIDTH, 2), *range(1, 2 * WIDTH, 2)]

        def arranged(keys: list[int]) -> list[Any]:
            order = [held.index(key) for key in keys]
            return [shuffle(builder, pair[0], pair[1], half) for half in (order[:WIDTH], order[WIDTH:])]

        for bits in layers:
            # Keys stay near their lanes, which keeps the shuffles simple for CPUs with shorter registers.
            lower = sorted((key for key in held if key < key ^ bits), key=lambda key: held.index(key) % WIDTH)
            wanted = [*lower, *(key ^ bits for key in lower)]
            sides = arranged(wanted)
            pair, held = (
                [call(builder, f"llvm.{name}.v{WIDTH}i32", integers, *sides) for name in ("smin", "smax")],
                wanted,
            )
        for keys, pointer in zip(arranged(at_rest), pointers, strict=True):
            builder.store(keys, pointer, align=4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, run = context.make_array(signature.args[0])(context, builder, values[0]).data, values[1]
        last = builder.add(run, run.type(15))
        with cgutils.for_range(builder, run.type(8)) as pair:
            step(builder, data, [builder.add(run, pair.index), builder.sub(last, pair.index)])

    return intrinsic(lambda _, keys, run: (types.void(keys, types.intp), emit))


def _steps(kind: int, count: int) -> Any:
    """`width` steps side by side. A join pairs each low place with its mirror image among the high ones."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        keys, low, high, stride, width = values
        with cgutils.for_range(builder, width) as step:
            partner = (builder.sub if kind == _JOIN else builder.add)(high, step.index)
            _step(kind, count, context, builder, signature, [keys, builder.add(low, step.index), partner, stride])

    return intrinsic(lambda _, keys, low, high, stride, width: (types.void(keys, *[types.intp] * 4), emit))


_sort_16, _merge_16 = _steps(_SORT, 16), _steps(_MERGE, 16)
_join_2, _join_4, _join_8, _join_16 = (_steps(_JOIN, count) for count in (2, 4, 8, 16))
_across_all, _across_2, _across_4, _across_8, _across_16 = (_across(lanes) for lanes in (0, 2, 4, 8, 16))


@helper
def _sweep(keys: Grid, kind: int, count: int, stride: int, first: int, stop: int) -> None:
    run, apart = first, slot(stride)
    while run < stop:
        for part in range(0, stride, _IN_CACHE):
            # Within so many places, slots are consecutive.
            low, width = slot(run + part), stride if stride < _IN_CACHE else _IN_CACHE
            high = slot(run + (count >> 1) * stride + (stride - 1 - part if kind == _JOIN else part))
            if kind == _MERGE:
                _merge_16(keys, low, high, apart, width)
            elif count == 2:
                _join_2(keys, low, high, apart, width)
            elif count == 4:
                _join_4(keys, low, high, apart, width)
            elif count == 8:
                _join_8(keys, low, high, apart, width)
            else:
                _join_16(keys, low, high, apart, width)
        run += count * stride


@helper
def _compare_across(keys: Grid, lanes: int, first: int, stop: int) -> None:
    for run in range(slot(first), slot(first) + stop - first, 16):
        if lanes == 0:
            _across_all(keys, run)
        elif lanes == 2:
            _across_2(keys, run)
        elif lanes == 4:
            _across_4(keys, run)
        elif lanes == 8:
            _across_8(keys, run)
        else:
            _across_16(keys, run)


@helper
def _fetch(values: Grid, member: Mask, cell: int) -> int:
    """Two lines at a time. More would fill the queue for memory, and hold up the sort."""
    if cell < values.size:
        prefetch(values, 0, cell)
        prefetch(values, 0, cell + WIDTH)
        prefetch(member, 0, cell)
    return cell + 2 * WIDTH


@helper
def sort(keys: Grid, passes: Network, values: Grid, member: Mask) -> None:
    """It waits on no memory, so meanwhile it fetches the `values` and the `member` flags that are to be sorted next."""
    cell = 0
    for i in range(len(passes)):
        kind, count, stride, first, stop = passes[i, 0], passes[i, 1], passes[i, 2], passes[i, 3], passes[i, 4]
        if kind == _SORT:
            for run in range(slot(first), slot(first) + stop - first, 16):
                cell = _fetch(values, member, _fetch(values, member, cell))
                _sort_16(keys, run, run + 8, 1, 1)
        elif kind == _ACROSS:
            _compare_across(keys, count, first, stop)
        elif kind == _MIRROR:
            half = count * stride >> 1
            for run in range(first + half, stop, 2 * half):
                for place in range(run, min(run + half, stop)):
                    put(keys, slot(place), mirrored(get(keys, slot(place))))
        elif stride == 1:
            for run in range(slot(first), slot(first) + stop - first, 16):
                cell = _fetch(values, member, cell)
                _merge_16(keys, run, run + 8, 1, 1)
        else:
            _sweep(keys, kind, count, stride, first, stop)
