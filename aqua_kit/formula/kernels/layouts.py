"""Rearranging grids so that a kernel's sixteen lanes are full: sector by sector, or a narrow panel's time folded."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import NAN, frozen, kernel
from aqua_kit.formula.kernels.lanes import WIDTH
from aqua_kit.formula.kernels.memory import load, store
from aqua_kit.market.panel import Grid, Mask

Columns = NDArray[np.intp]
Scratch = Callable[[int], Grid]
"""Gives a flat array of so many cells, for the length of the call."""


def by_sector(
    run: Callable[[Grid, Grid, Mask], None],
    out: Grid,
    x: Grid,
    member: Mask,
    sectors: Sequence[Columns],
    scratch: Scratch,
) -> None:
    """Run a cross-sectional kernel on each sector's members. A symbol with no sector is left missing."""
    bars, widths = len(x), np.array([-(-len(columns) // WIDTH) * WIDTH for columns in sectors], np.intp)
    edges = np.concatenate([[0], np.cumsum(widths)])
    order = np.full(edges[-1], -1)
    for edge, columns in zip(edges, sectors, strict=False):
        order[edge : edge + len(columns)] = columns
    parts, results = scratch(bars * len(order)), scratch(bars * len(order))
    _split(parts, x, member, order, edges)
    everyone = frozen(np.ones(bars * widths.max(initial=0), bool))
    for edge, width in zip(edges * bars, widths, strict=False):
        part, result = (cells[edge : edge + bars * width].reshape(bars, width) for cells in (parts, results))
        run(result, frozen(part), everyone[: bars * width].reshape(bars, width))
    _join(out, results, order, edges)


# Unsigned indices spare numba its test for negative ones, and make the padding's -1 too large to be a column.


@kernel
def _split(parts: Grid, x: Grid, member: Mask, order: Columns, edges: Columns) -> None:
    for t in range(len(x)):
        for k in range(len(edges) - 1):
            first, stop = edges[k], edges[k + 1]
            row = first * len(x) + t * (stop - first) - first
            for i in range(first, stop):
                j = np.uintp(order[np.uintp(i)])
                parts[np.uintp(row + i)] = x[t, j] if j < np.uintp(x.shape[1]) and member[t, j] else NAN


@kernel
def _join(out: Grid, results: Grid, order: Columns, edges: Columns) -> None:
    for t in range(len(out)):
        out[t] = NAN
        for k in range(len(edges) - 1):
            first, stop = edges[k], edges[k + 1]
            row = first * len(out) + t * (stop - first) - first
            for i in range(first, stop):
                j = np.uintp(order[np.uintp(i)])
                if j < np.uintp(out.shape[1]):
                    out[t, j] = results[np.uintp(row + i)]


def through_time(run: Callable[..., None], out: Grid, grids: Sequence[Grid], n: int, scratch: Scratch) -> None:
    """Run the kernel of a window of `n` bars. On a narrow panel, stretches of time are set side by side.

    Each starts at a multiple of `n`, as the kernel's own blocks do, so folding changes no bit of the result.
    """
    (bars, symbols), stretches = out.shape, WIDTH // out.shape[1]
    if stretches < 2 or bars < 4 * n * stretches:
        run(out, *grids)
        return
    step = -(-(bars - n + 1) // (stretches * n)) * n
    result, *folded = (scratch((step + n - 1) * WIDTH)[None] for _ in range(len(grids) + 1))
    for wide, grid in zip(folded, grids, strict=True):
        _fold(wide, grid.reshape(1, -1), symbols, step)
    run(result.reshape(-1, WIDTH), *(frozen(wide.reshape(-1, WIDTH)) for wide in folded))
    _unfold(out.reshape(1, -1), result, symbols, step, n - 1)


# Both copy sixteen cells where they need a few, in an order in which the next copy overwrites the surplus.


@kernel
def _fold(wide: Grid, x: Grid, symbols: int, step: int) -> None:
    stretches = WIDTH // symbols
    for t in range(wide.size // WIDTH):
        for k in range(stretches):
            store(wide, 0, t * WIDTH + k * symbols, load(x, 0, min((k * step + t) * symbols, x.size)))


@kernel
def _unfold(out: Grid, wide: Grid, symbols: int, step: int, lead: int) -> None:
    bars = out.size // symbols
    for k in range(WIDTH // symbols):
        for t in range(lead if k else 0, min(step + lead, bars - k * step)):
            store(out, 0, (k * step + t) * symbols, load(wide, 0, t * WIDTH + k * symbols))
