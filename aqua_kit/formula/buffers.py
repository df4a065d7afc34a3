"""Memory that is used again once nothing views it. The first touch of fresh pages costs more than most kernels."""

import weakref
from collections import deque

import numpy as np

from aqua_kit.market.panel import Grid

_LINE = 16


class Buffers:
    """Threads may share it."""

    def __init__(self, usual_cells: int):
        self._usual_cells, self._spare = usual_cells, deque[Grid]()

    def take(self, count: int) -> Grid:
        """So many float32, starting on a cache line."""
        try:
            # The latest is the likeliest to be in cache.
            while len(cells := self._spare.pop()) < count:
                pass
        except IndexError:
            memory = np.empty(max(count, min(count + count // 4, self._usual_cells)) + _LINE, np.float32)
            cells = memory[-memory.ctypes.data // 4 % _LINE :]
        return np.asarray(_Lease(cells, self._spare))[:count]


class _Lease:
    """The base of every view of a buffer, so it ends with the last of them."""

    def __init__(self, cells: Grid, spare: deque[Grid]):
        self.__array_interface__, self._cells, self._spare = cells.__array_interface__, cells, weakref.ref(spare)

    def __del__(self) -> None:
        if (spare := self._spare()) is not None:
            spare.append(self._cells)
