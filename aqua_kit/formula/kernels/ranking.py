"""Ranks across symbols.

Their keys are sorted. Where neighbours' keys are alike, their exact values settle the order and the ties, so the keys'
roughness decides only the speed.
"""

from typing import NamedTuple

import numpy as np

from aqua_kit.formula.kernels.common import INF, NAN, array_helper, frozen, helper, kernel, routine, slots
from aqua_kit.formula.kernels.keys import Bits, Columns, find_groups, gauge, pack, slot_of, unpack
from aqua_kit.formula.kernels.lanes import REGISTER, WIDTH, single
from aqua_kit.formula.kernels.memory import full, load, prefetch, store, transpose, viewed
from aqua_kit.formula.kernels.sorting import Network, network, row_network, slot, sort
from aqua_kit.formula.kernels.ties import DIGITS, Items, settle
from aqua_kit.market.panel import Grid, Mask

Sorter = tuple[Network, int, int, int]


class Work(NamedTuple):
    places: Grid
    """The latest bar's, by column. All the rest is scratch."""
    spare: Grid
    gauges: Grid
    keys: Grid
    sorted_places: Grid
    sorted_columns: Grid
    alike: Bits
    edges: Columns
    items: Items


_FEW = 8
_WIDE = 4096 if REGISTER == WIDTH else 16_384
"""With more symbols, sixteen bars' keys outgrow the cache, and bars are sorted one by one. That takes shuffles, which
cost more in shorter registers."""


def rank(out: Grid, x: Grid, member: Mask, scaled: bool = True) -> None:
    """Average ranks among the members that have a value: within [0, 1] if `scaled`, else counted from 0."""
    if x.shape[1] <= _FEW:
        _rank_few(out, frozen(x), frozen(member), scaled)
    else:
        _rank(out, frozen(x), frozen(member), sorter(x.shape[1]), scaled)


def sorter(symbols: int) -> Sorter:
    """The network, the bars that it sorts at once, the places in each, and the mask of the bits that hold a column."""
    multiple = WIDTH if symbols <= _WIDE else WIDTH**2
    size = -(-symbols // multiple) * multiple
    passes, bars = (network(size), WIDTH) if symbols <= _WIDE else (row_network(size // WIDTH), 1)
    return passes, bars, size, (1 << (size - 1).bit_length()) - 1


@kernel
def _rank(out: Grid, x: Grid, member: Mask, plan: Sorter, scaled: bool) -> None:
    work = workspace(plan)
    for t in range(len(x)):
        count = place_bar(work, x, member, t, plan, out)
        lone, span = np.float32(0.5 * (scaled and count == 1)), max(count - 1, 1) if scaled else 1
        for j in range(0, x.shape[1], WIDTH):
            store(out, t, j, (load(work.places, 0, j) + lone) / span)


@kernel
def _rank_few(out: Grid, x: Grid, member: Mask, scaled: bool) -> None:
    """Counting is quicker than sorting."""
    row = full(_FEW, NAN)
    for t in range(len(x)):
        count = 0
        for j in range(x.shape[1]):
            row[j] = x[t, j] if member[t, j] and abs(x[t, j]) < INF else NAN
            count += row[j] < INF
        lone, span = np.float32(0.5 * (scaled and count == 1)), np.float32(max(count - 1, 1) if scaled else 1)
        for j in range(x.shape[1]):
            halves = -1
            for i in range(x.shape[1]):
                halves += (row[i] < row[j]) + (row[i] <= row[j])
            out[t, j] = (np.float32(halves) * np.float32(0.5) + lone) / span if halves >= 0 else NAN


@array_helper
def workspace(plan: Sorter) -> Work:
    _, bars, size, column_bits = plan
    places, sorted_places, columns = slots(size // WIDTH, NAN), slots(size // WIDTH, NAN), slots(size // WIDTH, NAN)
    spare, gauges = slots(size // WIDTH + 1, NAN), slots(2, NAN)
    keys = slots(slot_of(column_bits + 1, 0, bars) + 1, INF)
    # Whole words of bits, with a clear one after the last place.
    alike = full(size // 64 * 4 + 4, np.uint16(0))
    edges, items = full(size + 1, np.uint32(0)), full(DIGITS + 2 * size, 0)
    return Work(places, spare, gauges, keys, sorted_places, columns, alike, edges, items)


@helper
def place_bar(work: Work, x: Grid, member: Mask, t: int, plan: Sorter, wanted: Grid) -> np.float32:
    """Fill the places of bar `t`, and give their number. Meanwhile it fetches that bar of `wanted`, for the caller.

    Bars must come in order from 0, as several may be sorted at once.
    """
    (places, spare, gauges, keys, sorted_places, _, alike, edges, items), (_, bars, size, column_bits) = work, plan
    columns = viewed(work.sorted_columns, np.uint32)
    k = t & bars - 1
    if k == 0:
        _sort_bars(keys, gauges, x, member, t, plan)
    count = unpack(sorted_places, work.sorted_columns, alike, keys, k, bars, column_bits)
    found = find_groups(edges, viewed(alike, np.uint64))
    if found:
        settle(sorted_places, columns, x[t], edges[:found], spare, items)
    for j in range(0, size, WIDTH):
        prefetch(wanted, t, j)
        if count:
            for lane in range(WIDTH):
                places[columns[np.uintp(j + lane)]] = sorted_places[np.uintp(j + lane)]
        else:
            store(places, 0, j, single(NAN))
    return np.float32(count)


@routine
def _sort_bars(keys: Grid, gauges: Grid, x: Grid, member: Mask, start: int, plan: Sorter) -> None:
    passes, bars, size, column_bits = plan
    if start % WIDTH == 0:
        gauge(gauges, keys, x, member, start, size)
    # Bars in a window's warm-up have nothing to sort.
    if pack(keys, gauges, x, member, start, bars, size, column_bits):
        sort(keys, passes, x[start + bars : start + 2 * bars], member[start + bars :])
        for place in range(0, size * bars // WIDTH, WIDTH):
            transpose(keys, slot(place))
