"""Memory that is used again once nothing views it. The first touch of fresh pages costs more than most kernels."""

import weakref
from collections import deque

import numpy as np

from aqua_kit.market.panel import Grid

_LINE = 16
_ROOM = 6
"""A buffer is larger than was asked by one part in so many."""


class Buffers:
    """Threads may share it."""

    def __init__(self) -> None:
        self._spare = deque[Grid]()

    def take(self, count: int) -> Grid:
        """So many float32, starting on a cache line. They end their buffer, which leaves room for `earlier`."""
        try:
            # The latest is the likeliest to be in cache.
            while len(cells := self._spare.pop()) < count:
                pass
        except IndexError:
            memory = np.empty(count + count // _ROOM + _LINE, np.float32)
            cells = memory[-memory.ctypes.data // 4 % _LINE :]
        first = (len(cells) - count) // _LINE * _LINE
        return np.asarray(_Lease(cells, self._spare))[first : first + count]


def earlier(grid: Grid, bars: int) -> Grid | None:
    """The grid of the same shape that begins so many bars before it in its buffer, if there is room."""
    buffer = grid.base
    assert buffer is not None
    first = (grid.ctypes.data - buffer.ctypes.data) // grid.itemsize - bars * grid.shape[1]
    return buffer[first : first + grid.size].reshape(grid.shape) if first >= 0 else None


class _Lease:
    """The base of every view of a buffer, so it ends with the last of them."""

    def __init__(self, cells: Grid, spare: deque[Grid]):
        self.__array_interface__, self._cells, self._spare = cells.__array_interface__, cells, weakref.ref(spare)

    def __del__(self) -> None:
        if (spare := self._spare()) is not None:
            spare.append(self._cells)
