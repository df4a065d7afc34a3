"""Ranks across symbols, sixteen bars at a time.

Their keys are sorted. Where neighbours' keys are alike, their exact values settle the order and the ties, so the keys'
roughness decides only the speed.
"""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import INF, NAN, frozen, helper, kernel, slots
from aqua_kit.formula.kernels.keys import ABSENT, alike_at, end_of_run, key_at, pack, seek, skip_unlike
from aqua_kit.formula.kernels.lanes import WIDTH, any_of, first_bit, single, where, whole
from aqua_kit.formula.kernels.memory import get, load, put, store
from aqua_kit.formula.kernels.sorting import Network, network, slot, sort
from aqua_kit.formula.kernels.ties import average_ties, settle
from aqua_kit.market.panel import Grid, Mask

Columns = NDArray[np.uint32]
Sorter = tuple[Network, int, int]
Work = tuple[Grid, Grid, Grid, Grid, Grid, Grid]
"""Sixteen rows of places and how many each row has, then a spare row and the sort's scratch."""

_FEW = 8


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
    # Bars in a window's warm-up have nothing to sort.
    if not pack(keys, exact, shared, x, member, start, size, column_bits):
        places[:], counts[:] = NAN, 0
        return
    sort(keys, passes, x[start + WIDTH : start + 2 * WIDTH], wanted[start:])
    symbols, columns = x.shape[1], keys.view(np.uint32)
    _spread(places, columns, shared, 0, symbols, np.uint32(column_bits), False)

    # Absent symbols sort last, and then the padding.
    last, present = symbols, whole(symbols)
    while last and any_of(key_at(keys, last - 1) >= ABSENT):
        last, present = last - 1, where(key_at(keys, last - 1) >= ABSENT, present - 1, present)
    put(counts, 0, single(present))
    stop = 0
    while True:
        first = seek(keys, skip_unlike(keys, stop + 1, last, column_bits), symbols, column_bits) - 1
        if first + 1 >= symbols:
            break
        stop, many = end_of_run(keys, first, symbols, column_bits)
        if not many:
            _order_few(places, x, start, keys, first, stop, column_bits)
        else:
            _collect(exact, x, start, columns, first, stop, np.uint32(column_bits))
            for i in range(max(first, last), stop):
                put(exact, i, where(present > i, get(exact, i), INF))
            settle(keys, exact, first, stop)
            average_ties(shared, exact, first, stop)
            _spread(places, columns, shared, first, stop, np.uint32(column_bits), True)
    for k in range(WIDTH if last < symbols else 0):
        for j in range(0, size, WIDTH):
            store(places, k, j, where(load(places, k, j) < counts[k], load(places, k, j), NAN))


@helper
def _order_few(places: Grid, x: Grid, start: int, keys: Grid, first: int, stop: int, bits: int) -> None:
    """The usual case: alike keys in twos or threes, in a few of the bars. Each such group is placed by counting."""
    columns, before, alike = keys.view(np.uint32), 0, alike_at(keys, first + 1, bits)
    for low in range(first, stop - 1):
        after = alike_at(keys, low + 2, bits) if low + 2 < stop else 0
        bars = alike & ~before
        while bars:
            k, bars = first_bit(bars), bars & (bars - 1)
            t, key = start + k, columns[slot(low) * WIDTH + k]
            if not after >> k & 1:
                a, b = key & bits, columns[slot(low + 1) * WIDTH + k] & bits
                shift = 0.5 * ((x[t, a] > x[t, b]) + (x[t, a] >= x[t, b]))
                places[k, a], places[k, b] = low + shift, low + 1 - shift
                continue
            high = low + 3
            while high < stop and columns[slot(high) * WIDTH + k] ^ key <= bits:
                high += 1
            for i in range(low, high):
                a, halves = columns[slot(i) * WIDTH + k] & bits, -1
                for j in range(low, high):
                    other = x[t, columns[slot(j) * WIDTH + k] & bits]
                    halves += (other < x[t, a]) + (other <= x[t, a])
                places[k, a] = low + 0.5 * halves
        before, alike = alike, after


# Both take four bars at a time, so that their rows stay in the nearest cache. Unsigned indices need no test of sign.


@helper
def _spread(places: Grid, keys: Columns, shared: Grid, first: int, stop: int, bits: np.uint32, tied: bool) -> None:
    """Write each key's place at its column: the one in `shared` if some are `tied`."""
    for bar in range(0, WIDTH, 4):
        for i in range(first, stop):
            for k in range(4):
                column = keys[np.uintp(slot(i) * WIDTH + bar + k)] & bits
                places[np.uintp(bar + k), column] = shared[np.uintp(i * WIDTH + bar + k)] if tied else np.float32(i)


@helper
def _collect(exact: Grid, x: Grid, start: int, keys: Columns, first: int, stop: int, bits: np.uint32) -> None:
    """Read the value at each key's column."""
    for bar in range(0, WIDTH, 4):
        for i in range(first, stop):
            for k in range(4):
                column = keys[np.uintp(slot(i) * WIDTH + bar + k)] & bits
                exact[np.uintp(i * WIDTH + bar + k)] = x[np.uintp(min(start + bar + k, len(x) - 1)), column]
