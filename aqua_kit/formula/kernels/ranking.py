"""Ranks across symbols, sixteen bars at a time.

A key holds a rough form of a value above its column, so that sorting keys is an argsort. Where neighbours have the
same rough form, their exact values settle the order and the ties. So the rough form decides only the speed.
"""

import numpy as np

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, frozen, helper, kernel, slots
from aqua_kit.formula.kernels.lanes import WIDTH, any_of, from_bits, magnitude, single, to_bits, where, whole
from aqua_kit.formula.kernels.memory import (
    gather,
    get,
    lane_numbers,
    load,
    load_bytes,
    put,
    scatter,
    store,
    transpose,
)
from aqua_kit.formula.kernels.sorting import Network, network, slot, sort
from aqua_kit.market.panel import Grid, Mask

Sorter = tuple[Network, int, int]
Work = tuple[Grid, Grid, Grid, Grid, Grid, Grid]
"""Sixteen rows of places and how many each row has, then a spare row and the sort's scratch."""

_ONE, _UNIT, _MIDDLE = 127 << 23, 1 << 23, 1 << 30
"""The bits of 1.0, the bits that double a float, and the key of a typical value."""
_FEW = 8
_ABSENT = 0x7E00_0000
"""Above the key of any value, and below the infinity that ends the network."""


def rank(out: Grid, x: Grid, member: Mask, scaled: bool = True) -> None:
    """Average ranks among the members that have a value: within [0, 1] if `scaled`, else counted from 0."""
    if x.shape[1] <= _FEW:
        _rank_few(out, frozen(x), frozen(member), scaled)
    else:
        _rank(out, frozen(x), frozen(member), sorter(x.shape[1]), scaled)


def sorter(symbols: int) -> Sorter:
    """The network, the number of places, and the mask of the bits that hold a column."""
    size = -(-symbols // WIDTH) * WIDTH
    return network(size), size, (1 << (size - 1).bit_length()) - 1


@kernel
def _rank(out: Grid, x: Grid, member: Mask, plan: Sorter, scaled: bool) -> None:
    work = workspace(plan)
    places, counts = work[:2]
    for start in range(0, len(x), WIDTH):
        place_bars(work, x, member, start, plan, out)
        for k in range(min(len(x) - start, WIDTH)):
            lone, span = np.float32(0.5 * (scaled and counts[k] == 1)), max(counts[k] - 1, 1) if scaled else 1
            for j in range(0, x.shape[1], WIDTH):
                store(out, start + k, j, (load(places, k, j) + lone) / span)


@kernel
def _rank_few(out: Grid, x: Grid, member: Mask, scaled: bool) -> None:
    """Counting is quicker than sorting."""
    row = np.full(_FEW, NAN)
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


@kernel
def workspace(plan: Sorter) -> Work:
    size = plan[1]
    places, spare = slots(size, NAN).reshape(WIDTH, size), slots(size // WIDTH, NAN).reshape(1, size)
    return places, slots(1, NAN), spare, slots(slot(plan[2] + 1) + 1, INF), slots(size, INF), slots(size, INF)


@kernel
def place_bars(work: Work, x: Grid, member: Mask, start: int, plan: Sorter, wanted: Grid) -> None:
    """Fill the places and counts of sixteen bars, and fetch the same bars of `wanted` meanwhile."""
    (places, counts, _, keys, exact, shared), (passes, size, column_bits) = work, plan
    present = _pack(keys, exact, x, member, start, size, column_bits)
    put(counts, 0, single(present))
    # Bars in a window's warm-up have nothing to sort.
    if not any_of(present > 0):
        places[:] = NAN
        return
    sort(keys, passes, x[start + WIDTH : start + 2 * WIDTH], wanted[start:])

    # Padding comes after every real column, absent ones too.
    first, symbols, rows = 0, x.shape[1], lane_numbers() * size
    while first < symbols:
        stop, key = first + 1, to_bits(get(keys, slot(first)))
        while any_of(((to_bits(get(keys, slot(stop))) ^ key) <= column_bits) & (present > stop)):
            stop, key = stop + 1, to_bits(get(keys, slot(stop)))
        if stop == first + 1:
            scatter(places, 0, rows + (key & column_bits), where(present > first, single(first), NAN))
        else:
            for i in range(first, stop):
                cells = lane_numbers() * symbols + (to_bits(get(keys, slot(i))) & column_bits)
                put(exact, i, gather(x, start, cells, present > i))
            _settle(keys, exact, first, stop)
            _average_ties(shared, exact, first, stop)
            for i in range(first, stop):
                scatter(places, 0, rows + (to_bits(get(keys, slot(i))) & column_bits), get(shared, i))
        first = stop


@helper
def _ranked(x: Grid, member: Mask, t: int, j: int) -> Lanes:
    return where(load_bytes(member, t, j) > 0, load(x, t, j), NAN) if t < len(x) else single(NAN)


@helper
def _pack(keys: Grid, square: Grid, x: Grid, member: Mask, start: int, size: int, column_bits: int) -> Lanes:
    """Turn sixteen bars into keys, a bar to a lane. It gives how many of each are ranked."""
    (centre, fineness), present = _gauge(square, x, member, start, size), whole(0)
    for j in range(0, size, WIDTH):
        for k in range(WIDTH):
            put(square, k, _ranked(x, member, start + k, j))
        transpose(square, 0)
        for k in range(WIDTH):
            gap = get(square, k) * 0.25 - centre
            known = magnitude(gap) < INF
            # A float's bits are about its logarithm. Taken twice, they are finest near the centre, where most values
            # lie, and still keep apart values of any size.
            far = to_bits(single(to_bits(magnitude(gap) * fineness + 1) - (_ONE - _UNIT))) - (_ONE + 23 * _UNIT)
            key = where(known, where(gap < 0, _MIDDLE - far * 16, _MIDDLE + far * 16), _ABSENT)
            put(keys, slot(j + k), from_bits(key & ~column_bits | (j + k)))
            present = where(known, present + 1, present)
    return present


@helper
def _gauge(sample: Grid, x: Grid, member: Mask, start: int, size: int) -> tuple[Lanes, Lanes]:
    """Each bar's centre and one over its spread, from a few of its values. They are quartered, so nothing overflows."""
    for k in range(WIDTH):
        values = single(INF)
        for j in range(0, size, max(size // (4 * WIDTH), 1) * WIDTH):
            strip = _ranked(x, member, start + k, j)
            values = where(magnitude(strip) < INF, strip, values)
        put(sample, k, values * 0.25)
    transpose(sample, 0)
    count, taken = single(0), min(x.shape[1], WIDTH)
    for i in range(taken):
        value = get(sample, i)
        count = where(value < INF, count + 1, count)
        for k in range(i):
            other = get(sample, k)
            put(sample, k, where(value < other, value, other))
            value = where(value < other, other, value)
        put(sample, i, value)
    centre = low = high = top = single(0)
    for i in range(taken):
        value = get(sample, i)
        low, centre = where(count > 4 * i, value, low), where(count > 2 * i, value, centre)
        high, top = where(count * 0.75 > i, value, high), where(count > i, value, top)
    # Too small a spread costs little, and too large a one makes every key alike.
    spread = where(high > low, high - low, (top - get(sample, 0)) / 16)
    return centre, 1 / where(spread > 1e-30, spread, 1e-12)


@helper
def _settle(keys: Grid, exact: Grid, first: int, stop: int) -> None:
    """Sort some places by their exact values. As a rule few are out of order; if many are, Shell's gaps save time."""
    if not _insert(keys, exact, first, stop, 1, 8 * (stop - first)):
        gap = stop - first
        while gap > 1:
            gap = max(gap * 4 // 9, 1)
            _insert(keys, exact, first, stop, gap, 2**62)


@helper
def _insert(keys: Grid, exact: Grid, first: int, stop: int, gap: int, moves: int) -> bool:
    """An insertion sort of the places `gap` apart, which gives up after so many moves."""
    for last in range(first + gap, stop):
        for i in range(last, first + gap - 1, -gap):
            value, before = get(exact, i), get(exact, i - gap)
            swap = value < before
            if not any_of(swap):
                break
            key, key_before, moves = get(keys, slot(i)), get(keys, slot(i - gap)), moves - 1
            put(exact, i, where(swap, before, value))
            put(exact, i - gap, where(swap, value, before))
            put(keys, slot(i), where(swap, key_before, key))
            put(keys, slot(i - gap), where(swap, key, key_before))
        if moves < 0:
            return False
    return True


@helper
def _average_ties(places: Grid, exact: Grid, first: int, stop: int) -> None:
    """Ties share the mean of their first and last places."""
    neighbour, edge, here = single(NAN), single(0), single(first)
    for i in range(first, stop):
        neighbour, edge, here = get(exact, i), where(get(exact, i) == neighbour, edge, here), here + 1
        put(places, i, edge)
    neighbour = single(NAN)
    for i in range(stop - 1, first - 1, -1):
        neighbour, edge, here = get(exact, i), where(get(exact, i) == neighbour, edge, here - 1), here - 1
        put(places, i, where(neighbour < INF, (get(places, i) + edge) * 0.5, NAN))
