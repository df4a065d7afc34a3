"""Sort sixteen rows at once, one in each lane.

A sorting network makes the same comparisons whatever the values, so it needs no branch. This is Batcher's bitonic
one, taken sixteen places at a time so that they stay in registers for four of its layers.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import Lanes, helper
from aqua_kit.formula.kernels.lanes import get, put, where
from aqua_kit.market.panel import Grid

Network = NDArray[np.unsignedinteger]
Pair = tuple[Lanes, Lanes]
Four = tuple[Lanes, Lanes, Lanes, Lanes]
_PLAIN, _MIRRORED, _UNSORTED = range(3)


@helper
def slot(place: Any) -> Any:
    # The network's strides are powers of two. Skewing them keeps a step's places out of one cache set.
    return place + (place >> 6)


@lru_cache(maxsize=64)
def network(size: int) -> Network:
    """The steps that sort `size` places, a multiple of 16. The place after those must hold infinity.

    A step is sixteen slots to put in order, and the state that it finds them in.
    """

    def merge(first: int, length: int, mirrored: bool) -> Iterator[list[int]]:
        stride = length // 16
        for offset in range(stride):
            low = [first + offset + stride * k for k in range(8)]
            high = [first + (stride - 1 - offset if mirrored else offset) + stride * k for k in range(8, 16)]
            yield [*low, *high, _MIRRORED if mirrored else _PLAIN]
        # Depth first, so that a run is finished while it is in cache.
        for part in range(first, min(first + length, size), max(stride, 16)) if length > 16 else ():
            yield from merge(part, max(stride, 16), mirrored=False)

    def sort(first: int, length: int) -> Iterator[list[int]]:
        if length == 16:
            yield [*range(first, first + 16), _UNSORTED]
            return
        yield from sort(first, length // 2)
        if first + length // 2 < size:
            yield from sort(first + length // 2, length // 2)
            yield from merge(first, length, mirrored=True)

    steps = np.array(list(sort(0, 1 << (size - 1).bit_length())))
    steps[:, :16] = slot.py_func(np.minimum(steps[:, :16], size))
    # The table competes with the keys for cache.
    return steps.astype(np.uint16 if steps.max() < 2**16 else np.uint32)


@helper
def order(a: Lanes, b: Lanes) -> Pair:
    return where(b < a, b, a), where(b < a, a, b)


@helper
def _halve(x: Four, y: Four) -> tuple[Four, Four]:
    (a, e), (b, f), (c, g), (d, h) = order(x[0], y[0]), order(x[1], y[1]), order(x[2], y[2]), order(x[3], y[3])
    return (a, b, c, d), (e, f, g, h)


@helper
def _merge_four(x: Four) -> Four:
    """Sort four that rise and then fall, or the reverse."""
    (a, c), (b, d) = order(x[0], x[2]), order(x[1], x[3])
    return order(a, b) + order(c, d)


@helper
def _sort_four(x: Four) -> Four:
    return _merge_four(order(x[0], x[1]) + order(x[2], x[3])[::-1])


@helper
def _merge_eight(x: Four, y: Four) -> tuple[Four, Four]:
    low, high = _halve(x, y)
    return _merge_four(low), _merge_four(high)


@helper
def _read(keys: Grid, steps: Network, i: int, k: int) -> Four:
    return get(keys, steps[i, k]), get(keys, steps[i, k + 1]), get(keys, steps[i, k + 2]), get(keys, steps[i, k + 3])


@helper
def _write(keys: Grid, steps: Network, i: int, first: int, eight: tuple[Four, Four]) -> None:
    for k in range(4):
        put(keys, steps[i, first + k], eight[0][k])
        put(keys, steps[i, first + 4 + k], eight[1][k])


@helper
def step(keys: Grid, steps: Network, i: int) -> None:
    a, b, c, d = _read(keys, steps, i, 0), _read(keys, steps, i, 4), _read(keys, steps, i, 8), _read(keys, steps, i, 12)
    if steps[i, 16] == _UNSORTED:
        a, b = _merge_eight(_sort_four(a), _sort_four(b)[::-1])
        c, d = _merge_eight(_sort_four(c), _sort_four(d)[::-1])
    if steps[i, 16] != _PLAIN:
        c, d = d[::-1], c[::-1]
    (a, c), (b, d) = _halve(a, c), _halve(b, d)
    _write(keys, steps, i, 0, _merge_eight(a, b))
    _write(keys, steps, i, 8, _merge_eight(c, d))
