"""The places of neighbours whose keys are alike, from their exact values. Ties share the mean of their places."""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import helper, routine
from aqua_kit.formula.kernels.keys import Columns
from aqua_kit.formula.kernels.lanes import WIDTH, single, where, whole
from aqua_kit.formula.kernels.memory import lane_numbers, load, store
from aqua_kit.market.panel import Grid

Items = NDArray[np.int64]
DIGITS = 256
"""The values of a digit of the radix sort."""
_COUNTED = 128
"""The largest group for which comparing every pair is quicker than sorting."""
_COLUMN_BITS = 31


@routine
def settle(places: Grid, columns: Columns, values: Grid, edges: Columns, exact: Grid, items: Items) -> None:
    """Correct the `places` of the groups in `edges`, from the `values` at their `columns`. The rest is scratch."""
    for group in range(len(edges) >> 1):
        low, high = np.int64(np.uint32(edges[np.uintp(2 * group)] - 1)), np.int64(edges[np.uintp(2 * group + 1)])
        if high - low == 2:
            first, second = values[columns[low]], values[columns[low + 1]]
            shift = _half((first > second) + (first >= second))
            places[low], places[low + 1] = places[low] + shift, places[low + 1] - shift
        elif _collect(places, columns, values, low, high, exact):
            if high - low <= _COUNTED:
                _count(places, exact, low, high)
            else:
                _sort(places, columns, exact, low, high, items)


@helper
def _collect(places: Grid, columns: Columns, values: Grid, low: int, high: int, exact: Grid) -> bool:
    """Read a group's values, and place them as if all were tied, which is usual. It tells whether any differ."""
    first, differing, shared = _bits(values[columns[low]]), 0, _half(low + high - 1)
    for i in range(low, high):
        value = values[columns[np.uintp(i)]]
        exact[np.uintp(i)], places[np.uintp(i)], differing = value, shared, differing | _bits(value) ^ first
    return differing != 0


@helper
def _bits(value: np.float32) -> np.int64:
    return np.int64(np.float32(value).view(np.uint32))


@helper
def _half(halves: int) -> np.float32:
    return np.float32(halves) * np.float32(0.5)


@helper
def _count(places: Grid, exact: Grid, low: int, high: int) -> None:
    for j in range(low, high, WIDTH):
        values, below, up_to = load(exact, 0, j), whole(low), whole(low - 1)
        for i in range(low, high):
            other = exact[np.uintp(i)]
            below, up_to = where(other < values, below + 1, below), where(other <= values, up_to + 1, up_to)
        store(places, 0, j, where(lane_numbers() < high - j, single(below + up_to) * 0.5, load(places, 0, j)))


@helper
def _sort(places: Grid, columns: Columns, exact: Grid, low: int, high: int, items: Items) -> None:
    """A radix sort, lowest digit first. `items` holds the digits' counts, then room for the group twice."""
    count, differing = high - low, 0
    source, target = DIGITS, DIGITS + count
    for i in range(count):
        bits = _bits(exact[low + i])
        # It orders as the value does, and is the same for 0 and -0.
        ordered = 2**32 - bits if bits >> 31 else 2**31 + bits
        items[source + i] = ordered << _COLUMN_BITS | columns[low + i]
        differing |= items[source + i] ^ items[source]
    for shift in range(_COLUMN_BITS, 63, 8):
        if differing >> shift & DIGITS - 1:
            _move_by_digit(items, source, target, count, shift)
            source, target = target, source
    first = 0
    for i in range(count):
        columns[low + i] = items[source + i] & 2**_COLUMN_BITS - 1
        if i + 1 == count or (items[source + i] ^ items[source + i + 1]) >> _COLUMN_BITS:
            for j in range(low + first, low + i + 1):
                places[j] = _half(2 * low + first + i)
            first = i + 1


@helper
def _move_by_digit(items: Items, source: int, target: int, count: int, shift: int) -> None:
    for digit in range(DIGITS):
        items[digit] = 0
    for i in range(source, source + count):
        items[items[np.uintp(i)] >> shift & DIGITS - 1] += 1
    for digit in range(DIGITS):
        items[digit], target = target, target + items[digit]
    for i in range(source, source + count):
        item = items[np.uintp(i)]
        digit = item >> shift & DIGITS - 1
        target, items[digit] = items[digit], items[digit] + 1
        items[np.uintp(target)] = item
