"""Grids that may be larger than memory: where they are kept, and the chunks of time in which they are worked on."""

import mmap
import os
import tempfile
from collections.abc import Callable
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CHUNK_CELLS = 2**22
IN_MEMORY_CELLS = 2**25


def allocate(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Like `np.empty`, but a large grid maps a temporary file, so that the system can page it out."""
    if prod(shape) <= IN_MEMORY_CELLS:
        return np.empty(shape, dtype)
    size = prod(shape) * np.dtype(dtype).itemsize
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):
            # A full disk is then an error here, and not a crash at some later write.
            os.posix_fallocate(file.fileno(), 0, size)
        return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)


def filled(shape: tuple[int, ...], value: float) -> NDArray[np.float32]:
    grid = allocate(shape)
    grid[:] = value
    return grid


def stored(path: Path, offset: int, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """A grid in a file. A large one is mapped. A small one is read, so that it outlives whatever befalls the file."""
    mapped = np.asarray(np.memmap(path, dtype, "r", offset, shape))
    return mapped if mapped.size > IN_MEMORY_CELLS else mapped.copy()


def chunks(start: int, stop: int, symbols: int, overlap: int = 0) -> list[tuple[int, int]]:
    """Spans of bars of about one length. Where each also reads `overlap` earlier bars, they are twice as long."""
    count = min(-(-(stop - start) * symbols // CHUNK_CELLS), (stop - start) // max(2 * overlap, 1)) or 1
    return list(pairwise(start + (stop - start) * k // count for k in range(count + 1)))


def by_rows(function: Callable[..., NDArray[Any]], *grids: NDArray[Any]) -> NDArray[Any]:
    """A function that treats each bar alone, applied chunk by chunk, so that its temporaries stay small."""
    bars = len(grids[0])
    (_, stop), *later = chunks(0, bars, prod(grids[0].shape[1:]))
    first = function(*(grid[:stop] for grid in grids))
    if not later:
        return first
    out = allocate((bars, *first.shape[1:]), first.dtype)
    out[:stop] = first
    for start, stop in later:
        out[start:stop] = function(*(grid[start:stop] for grid in grids))
    return out
