"""What every kernel shares."""

from typing import Any

import numpy as np

from aqua_kit.formula.kernels.compiling import array_helper, helper, kernel, routine  # noqa: F401
from aqua_kit.formula.kernels.lanes import WIDTH, magnitude, single, where
from aqua_kit.formula.kernels.memory import full, load, prefetch, store
from aqua_kit.market.panel import Grid

NAN = np.float32(np.nan)
INF = np.float32(np.inf)

Lanes = Any
_SMALL_BLOCK = 32_768


def frozen(values: Any) -> Any:
    """A read-only view. Numba compiles once for each mix of writable and read-only arguments, so show it one."""
    view = values.view()
    view.flags.writeable = False
    return view


@helper
def finite(value: Any) -> np.float32:
    """The value as float32, or missing if it would be infinite."""
    narrow = np.float32(value)
    return narrow if abs(narrow) < INF else NAN


@helper
def emit(out: Grid, t: int, j: int, value: Lanes) -> None:
    """Store results, as missing where they would be infinite."""
    narrow = single(value)
    store(out, t, j, where(magnitude(narrow) < INF, narrow, NAN))


@helper
def read_ahead(grid: Grid, start: int, n: int, j: int, k: int) -> None:
    """Prefetch for a walk down a block of `n` bars, strip by strip, which is an order that no CPU foresees.

    A small block's successor is fetched whole, in memory order. A large one's would not stay in cache.
    """
    if n * grid.shape[1] <= _SMALL_BLOCK:
        prefetch(grid, start + n, j // WIDTH * WIDTH * n + k * WIDTH)
    else:
        prefetch(grid, start + k, j + 2 * WIDTH)


@helper
def recall(grid: Grid, t: int, j: int) -> Lanes:
    """`load`, for a bar of the block before, which may have left the cache."""
    prefetch(grid, t, j + 2 * WIDTH)
    return load(grid, t, j)


@array_helper
def slots(count: int, fill: Any) -> Any:
    """Scratch for `count` lanes of the type of `fill`, aligned to cache lines."""
    return full(count * WIDTH, fill)
