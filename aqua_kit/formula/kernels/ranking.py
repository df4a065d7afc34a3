"""Ranks across symbols, sixteen bars at a time.

Each value's last bits are replaced by its column, so that sorting plain floats is an argsort. Values that differ only
in those bits may come out of order, and a pass over the exact values puts them right.
"""

import numpy as np

from aqua_kit.formula.kernels import lanes as ln
from aqua_kit.formula.kernels.common import INF, NAN, Lanes, frozen, helper, kernel, slots
from aqua_kit.formula.kernels.lanes import WIDTH, get, put, single, where
from aqua_kit.formula.kernels.sorting import Network, network, order, slot, step
from aqua_kit.market.panel import Grid, Mask

Sorter = tuple[Network, int, int]
Work = tuple[Grid, Grid, Grid]
_ABSENT = np.float32(3e38)
"""Above the key of any value, and below the infinity that ends the network."""


def rank(out: Grid, x: Grid, member: Mask, scaled: bool = True) -> None:
    """Average ranks among the members that have a value: within [0, 1] if `scaled`, else counted from 0."""
    _rank(out, frozen(x), frozen(member), sorter(x.shape[1]), scaled)


def sorter(symbols: int) -> Sorter:
    """The network, the number of places, and the mask of the bits that hold a column."""
    size = -(-symbols // WIDTH) * WIDTH
    return network(size), size, (1 << (size - 1).bit_length()) - 1


@kernel
def _rank(out: Grid, x: Grid, member: Mask, plan: Sorter, scaled: bool) -> None:
    work = workspace(plan)
    for start in range(0, len(x), WIDTH):
        present, tied = sort_bars(work, x, member, start, plan, out)
        for i in range(x.shape[1]):
            column, place = sorted_entry(work, i, present, tied, plan)
            if scaled:
                place = where(present > 1, place / (present - 1), place + 0.5)
            ln.scatter(out, start, column, place, min(len(out) - start, WIDTH))


@kernel
def workspace(plan: Sorter) -> Work:
    return slots(plan[1] + WIDTH, INF), slots(slot(plan[1]) + 1, INF), slots(plan[1], INF)


@kernel
def _sort(work: Work, x: Grid, member: Mask, start: int, plan: Sorter, wanted: Grid) -> bool:
    (values, keys, exact), (steps, size, column_bits) = work, plan
    _turn(values, x, member, start, size)
    _pack(keys, values, size, column_bits)
    # Bars in a window's warm-up have nothing to sort, and their keys are in order already.
    for i in range(len(steps) * ln.any_of(get(values, size) > 0)):
        for line in range(2 * i, min(2 * i + 2, size)):
            ln.prefetch(x, start + WIDTH, line * WIDTH)
            ln.prefetch(wanted, start, line * WIDTH)
        step(keys, steps, i)
    tied = _repair(keys, exact, values, size, column_bits)
    if tied:
        _average_ties(values, exact, size)
    return tied


@helper
def sort_bars(work: Work, x: Grid, member: Mask, start: int, plan: Sorter, wanted: Grid) -> tuple[Lanes, bool]:
    """Sort sixteen bars, and fetch the same bars of `wanted` meanwhile. Gives their counts, and if there are ties."""
    tied = _sort(work, x, member, start, plan, wanted)
    return get(work[0], plan[1]), tied


@helper
def sorted_entry(work: Work, i: int, present: Lanes, tied: bool, plan: Sorter) -> tuple[Lanes, Lanes]:
    """The column of each bar's `i`th value, and its place. Padding comes after every real column, absent ones too."""
    place = get(work[0], i) if tied else where(present > i, single(i), NAN)
    return ln.to_bits(get(work[1], slot(i))) & plan[2], place


@helper
def _turn(values: Grid, x: Grid, member: Mask, start: int, size: int) -> None:
    """Transpose sixteen bars into the lanes, with infinity for whatever is not ranked. Slot `size` counts the rest."""
    present = single(0)
    for j in range(0, size, WIDTH):
        for k in range(WIDTH):
            value = single(INF)
            if start + k < len(x):
                value = ln.load(x, start + k, j)
                value = where((ln.magnitude(value) < INF) & ln.load_mask(member, start + k, j), value, INF)
            put(values, j + k, value)
        # Four perfect shuffles transpose a square. The slots after `size` are their scratch.
        for source, target in ((j, size), (size, j), (j, size), (size, j)):
            for k in range(WIDTH // 2):
                low, high = ln.zip_halves(get(values, source + k), get(values, source + k + WIDTH // 2))
                put(values, target + 2 * k, low)
                put(values, target + 2 * k + 1, high)
        for k in range(WIDTH):
            present = where(get(values, j + k) < INF, present + 1, present)
    put(values, size, present)


@helper
def _pack(keys: Grid, values: Grid, size: int, column_bits: int) -> None:
    # Floats are finest near zero, so move a typical value there: ratios all near 1 would otherwise look alike.
    a = b = c = single(0)
    for j in range(min(size, 32)):
        known = get(values, j) < INF
        a, b, c = where(known, get(values, j), a), where(known, a, b), where(known, b, c)
    a, b = order(a, b)
    centre = order(a, order(b, c)[0])[1] * 0.25
    for j in range(size):
        key = where(get(values, j) < INF, get(values, j) * 0.25 - centre, _ABSENT)
        put(keys, slot(j), ln.from_bits(ln.to_bits(key) & ~column_bits | j))


@helper
def _repair(keys: Grid, exact: Grid, values: Grid, size: int, column_bits: int) -> bool:
    """Fetch the exact values in the keys' order, and finish with an insertion sort, which seldom has work to do.

    Returns whether any values may be tied.
    """
    # A loop of their own keeps the gathers clear of the branches below.
    for i in range(size):
        put(exact, i, ln.gather(values, ln.to_bits(get(keys, slot(i))) & column_bits))
    last, last_key, settled, ties = get(exact, 0), get(keys, 0), single(-INF), False
    for i in range(1, size):
        value, key = get(exact, i), get(keys, slot(i))
        swap = value < last
        lower, lower_key = where(swap, value, last), where(swap, key, last_key)
        last, last_key = where(swap, last, value), where(swap, last_key, key)
        put(exact, i - 1, lower)
        put(keys, slot(i - 1), lower_key)
        if ln.any_of((lower <= settled) & (lower < INF)):
            ties |= _sink(keys, exact, i - 1)
        settled = get(exact, i - 1)
    put(exact, size - 1, last)
    put(keys, slot(size - 1), last_key)
    return ties | ln.any_of((last == settled) & (last < INF))


@helper
def _sink(keys: Grid, exact: Grid, i: int) -> bool:
    """Move the values at place `i` down to where they belong, and say whether one met its equal."""
    ties = False
    while i > 0:
        value, before, key, key_before = get(exact, i), get(exact, i - 1), get(keys, slot(i)), get(keys, slot(i - 1))
        swap = value < before
        ties |= ln.any_of((value == before) & (value < INF))
        if not ln.any_of(swap):
            break
        put(exact, i, where(swap, before, value))
        put(exact, i - 1, where(swap, value, before))
        put(keys, slot(i), where(swap, key_before, key))
        put(keys, slot(i - 1), where(swap, key, key_before))
        i -= 1
    return ties


@helper
def _average_ties(places: Grid, exact: Grid, size: int) -> None:
    """Ties share the mean of their first and last places."""
    neighbour, edge, here = single(NAN), single(0), single(0)
    for i in range(size):
        neighbour, edge, here = get(exact, i), where(get(exact, i) == neighbour, edge, here), here + 1
        put(places, i, edge)
    neighbour = single(NAN)
    for i in range(size - 1, -1, -1):
        neighbour, edge, here = get(exact, i), where(get(exact, i) == neighbour, edge, here - 1), here - 1
        put(places, i, where(neighbour < INF, (get(places, i) + edge) * 0.5, NAN))
