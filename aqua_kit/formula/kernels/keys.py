"""Sort keys, each a rough form of a value above its column, so that sorting them is an argsort."""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import INF, NAN, Lanes, helper
from aqua_kit.formula.kernels.lanes import (
    WIDTH,
    any_of,
    bits_of,
    first_bit,
    from_bits,
    magnitude,
    preceding,
    single,
    to_bits,
    where,
    whole,
)
from aqua_kit.formula.kernels.memory import get, lane_numbers, load, load_bytes, prefetch_near, put, transpose
from aqua_kit.formula.kernels.sorting import slot
from aqua_kit.market.panel import Grid, Mask

Columns = NDArray[np.uint32]
"""Unsigned, so that they need no test of sign as indices."""
Bits = NDArray[np.uint16]
_BLOCK = 16 * WIDTH
"""The symbols whose keys are made at once: their slots are consecutive, and stay in the nearest cache."""
_ONE, _UNIT, _MIDDLE = 127 << 23, 1 << 23, 1 << 30
"""The bits of 1.0, the bits that double a float, and the key of a typical value."""
ABSENT = 0x7E00_0000
"""Above the key of any value, and below the infinity that ends the network."""


@helper
def _ranked(x: Grid, member: Mask, t: int, j: int) -> Lanes:
    return where(load_bytes(member, t, j) > 0, load(x, t, j), NAN) if t < len(x) else single(NAN)


@helper
def _distance(spreads: Lanes) -> Lanes:
    """A key's distance from the middle. It is finest where most values lie, and keeps apart values of any size."""
    # A float's bits are about its logarithm. Taken twice, they are at most 7 units, and 1 at one spread.
    far = to_bits(single(to_bits(spreads + 1) - (_ONE - _UNIT))) - (_ONE + 23 * _UNIT)
    return where(far < _UNIT, far * 64, where(far < 2 * _UNIT, far * 32 + 32 * _UNIT, far * 4 + 88 * _UNIT))


@helper
def slot_of(column: int, k: int, bars: int) -> int:
    """Where the sixteen keys of bar `k` from that column on are put, and are found once sorted and turned."""
    return slot(column) + k if bars > 1 else slot(column >> 4)


@helper
def pack(keys: Grid, gauges: Grid, x: Grid, member: Mask, start: int, bars: int, size: int, bits: int) -> bool:
    """Turn one bar or sixteen into keys, with the column in `bits`. It tells whether any has a value."""
    seen, step = whole(0), slot_of(WIDTH, 0, bars)
    for first in range(0, size, _BLOCK):
        for k in range(bars):
            t, at, columns = start + k, slot_of(first, k, bars), lane_numbers() + first
            centre, fineness = single(gauges[t & WIDTH - 1]), single(gauges[WIDTH + (t & WIDTH - 1)])
            for j in range(first, min(first + _BLOCK, size), WIDTH):
                prefetch_near(keys, 0, (at + 1) * WIDTH)
                gap = _ranked(x, member, t, j) * 0.25 - centre
                far = _distance(magnitude(gap) * fineness)
                key = where(magnitude(gap) < INF, where(gap < 0, _MIDDLE - far, _MIDDLE + far), ABSENT)
                put(keys, at, from_bits(key & ~bits | columns))
                seen, at, columns = seen | (key ^ ABSENT), at + step, columns + WIDTH
        # Sixteen bars take a lane each.
        for j in range(first, min(first + _BLOCK, size) if bars > 1 else 0, WIDTH):
            transpose(keys, slot(j))
    return any_of(seen > 0)


@helper
def gauge(gauges: Grid, sample: Grid, x: Grid, member: Mask, start: int, size: int) -> None:
    """Sixteen bars' centres, then one over their spreads, from a few values. Those are quartered, so none overflows."""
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
    put(gauges, 0, centre)
    put(gauges, 1, 1 / where(spread > 1e-30, spread, 1e-12))


@helper
def unpack(places: Grid, columns: Grid, alike: Bits, keys: Grid, k: int, bars: int, bits: int) -> int:
    """Read bar `k` of keys that are sorted and turned back, and give how many have a value.

    Each key gives its column, its place if it has a value, and a bit for whether it is like the one before.
    """
    before, numbers, count = whole(ABSENT), single(lane_numbers()), len(columns)
    for strip in range(len(columns) >> 4):
        at = slot_of(strip * WIDTH, k, bars)
        prefetch_near(keys, 0, (at + 1) * WIDTH)
        key = to_bits(get(keys, at))
        put(columns, strip, from_bits(key & bits))
        put(places, strip, numbers)
        alike[strip] = bits_of((key ^ preceding(before, key)) <= bits)
        before, numbers = key, numbers + WIDTH
    # Absent symbols sort last, and then the padding.
    for strip in range((len(columns) >> 4) - 1, -1, -1):
        present = to_bits(get(keys, slot_of(strip * WIDTH, k, bars))) < ABSENT
        put(places, strip, where(present, get(places, strip), NAN))
        alike[strip] &= bits_of(present)
        count = strip * WIDTH + first_bit(~bits_of(present))
        if any_of(present):
            break
    return count


@helper
def find_groups(edges: Columns, alike: NDArray[np.uint64]) -> int:
    """List the second place of each group of alike keys, and the place after it. It gives the length of the list."""
    found, last, one = 0, np.uint64(0), np.uint64(1)
    for word in range(len(alike)):
        changes, last = alike[word] ^ (alike[word] << one | last), alike[word] >> np.uint64(63)
        while changes:
            # A fixed run of steps costs less than a branch that no CPU can foresee.
            for _ in range(12):
                edges[np.uintp(found)] = 64 * word + np.int64(first_bit(changes))
                changes, found = changes & changes - one, found + (changes != 0)
    return found
