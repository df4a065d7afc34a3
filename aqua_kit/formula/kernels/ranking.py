"""Ranks across symbols, sixteen bars at a time.

A key holds a rough form of a value above its column, so that sorting keys is an argsort. Where neighbours have the
same rough form, their exact values settle the order and the ties. So the rough form decides only the speed.
"""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, frozen, helper, kernel, slots
from aqua_kit.formula.kernels.lanes import (
    WIDTH,
    any_of,
    bits_of,
    first_bit,
    from_bits,
    magnitude,
    single,
    to_bits,
    where,
    whole,
)
from aqua_kit.formula.kernels.memory import (
    get,
    lane_numbers,
    load,
    load_bytes,
    put,
    store,
    transpose,
)
from aqua_kit.formula.kernels.sorting import Network, network, slot, sort
from aqua_kit.market.panel import Grid, Mask

Columns = NDArray[np.uint32]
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
    # Bars in a window's warm-up have nothing to sort.
    if not _pack(keys, exact, shared, x, member, start, size, column_bits):
        places[:], counts[:] = NAN, 0
        return
    sort(keys, passes, x[start + WIDTH : start + 2 * WIDTH], wanted[start:])
    symbols, columns = x.shape[1], keys.view(np.uint32)
    _spread(places, columns, shared, 0, symbols, np.uint32(column_bits), False)

    # Absent symbols sort last, and then the padding.
    last, present = symbols, whole(symbols)
    while last and any_of(_key(keys, last - 1) >= _ABSENT):
        last, present = last - 1, where(_key(keys, last - 1) >= _ABSENT, present - 1, present)
    put(counts, 0, single(present))
    stop = 0
    while True:
        first = _next(keys, _skip(keys, stop + 1, last, column_bits), symbols, column_bits, True) - 1
        if first + 1 >= symbols:
            break
        stop, alike = _next(keys, first + 2, symbols, column_bits, False), _alike(keys, first + 1, column_bits)
        if stop == first + 2:
            while alike:
                k, alike = first_bit(alike), alike & (alike - 1)
                a, b = (
                    columns[slot(first) * WIDTH + k] & column_bits,
                    columns[slot(first + 1) * WIDTH + k] & column_bits,
                )
                shift = 0.5 * ((x[start + k, a] > x[start + k, b]) + (x[start + k, a] >= x[start + k, b]))
                places[k, a], places[k, b] = first + shift, first + 1 - shift
        else:
            _collect(exact, x, start, columns, first, stop, np.uint32(column_bits))
            for i in range(max(first, last), stop):
                put(exact, i, where(present > i, get(exact, i), INF))
            _settle(keys, exact, first, stop)
            _average_ties(shared, exact, first, stop)
            _spread(places, columns, shared, first, stop, np.uint32(column_bits), True)
    for k in range(WIDTH if last < symbols else 0):
        for j in range(0, size, WIDTH):
            store(places, k, j, where(load(places, k, j) < counts[k], load(places, k, j), NAN))


@helper
def _key(keys: Grid, place: int) -> Lanes:
    return to_bits(get(keys, slot(place)))


@helper
def _alike(keys: Grid, place: int, column_bits: int) -> int:
    """The bars, as bits, whose value at this place has the rough form of the one before."""
    key = _key(keys, place)
    return bits_of(((key ^ _key(keys, place - 1)) <= column_bits) & (key < _ABSENT))


@helper
def _skip(keys: Grid, place: int, stop: int, column_bits: int) -> int:
    """Pass over places that are all unlike, eight at a time."""
    while place + 8 <= stop:
        before, least = _key(keys, place - 1), whole(_ABSENT)
        for i in range(8):
            key = _key(keys, place + i)
            before, least = key, where(key ^ before < least, key ^ before, least)
        if any_of(least <= column_bits):
            break
        place += 8
    return place


@helper
def _next(keys: Grid, start: int, stop: int, column_bits: int, alike: bool) -> int:
    for place in range(start, stop):
        if (_alike(keys, place, column_bits) != 0) == alike:
            return place
    return stop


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


@helper
def _ranked(x: Grid, member: Mask, t: int, j: int) -> Lanes:
    return where(load_bytes(member, t, j) > 0, load(x, t, j), NAN) if t < len(x) else single(NAN)


@helper
def _pack(keys: Grid, square: Grid, gauges: Grid, x: Grid, member: Mask, start: int, size: int, bits: int) -> bool:
    """Turn sixteen bars into keys, a bar to a lane, with the column in `bits`. It tells whether any has a value."""
    centres, fineness = _gauge(keys, square, x, member, start, size)
    put(gauges, 0, centres)
    put(gauges, 1, fineness)
    seen = whole(0)
    for j in range(0, size, WIDTH):
        columns = lane_numbers() + j
        for k in range(WIDTH):
            gap = _ranked(x, member, start + k, j) * 0.25 - gauges[k]
            # A float's bits are about its logarithm. Taken twice, they are finest near the centre, where most values
            # lie, and still keep apart values of any size.
            far = to_bits(single(to_bits(magnitude(gap) * gauges[WIDTH + k] + 1) - (_ONE - _UNIT))) - (
                _ONE + 23 * _UNIT
            )
            key = where(magnitude(gap) < INF, where(gap < 0, _MIDDLE - far * 16, _MIDDLE + far * 16), _ABSENT)
            put(square, k, from_bits(key & ~bits | columns))
            seen = seen | (key ^ _ABSENT)
        transpose(keys, slot(j), square)
    return any_of(seen > 0)


@helper
def _gauge(sample: Grid, square: Grid, x: Grid, member: Mask, start: int, size: int) -> tuple[Lanes, Lanes]:
    """Each bar's centre and one over its spread, from a few of its values. They are quartered, so nothing overflows."""
    for k in range(WIDTH):
        values = single(INF)
        for j in range(0, size, max(size // (4 * WIDTH), 1) * WIDTH):
            strip = _ranked(x, member, start + k, j)
            values = where(magnitude(strip) < INF, strip, values)
        put(square, k, values * 0.25)
    transpose(sample, 0, square)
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
