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

_ABSENT = np.float32(3e38)
"""Above the key of any value, and below the infinity that ends the network."""


def rank(out: Grid, x: Grid, member: Mask, scaled: bool = True) -> None:
    """Average ranks among the members that have a value: within [0, 1] if `scaled`, else counted from 0."""
    size = -(-x.shape[1] // WIDTH) * WIDTH
    _rank(out, frozen(x), frozen(member), network(size), size, (1 << (size - 1).bit_length()) - 1, scaled)


@kernel
def _rank(out: Grid, x: Grid, member: Mask, steps: Network, size: int, column_bits: int, scaled: bool) -> None:
    values, keys, exact = slots(size + WIDTH, INF), slots(slot(size) + 1, INF), slots(size, INF)
    for start in range(0, len(x), WIDTH):
        present = _turn(values, x, member, start, size)
        _pack(keys, values, size, column_bits)
        for i in range(len(steps)):
            for line in range(2 * i, min(2 * i + 2, size)):
                ln.prefetch(x, start + WIDTH, line * WIDTH)
                ln.prefetch(out, start, line * WIDTH)
            step(keys, steps, i)
        _repair(keys, exact, values, size, column_bits)
        _place(out, start, keys, exact, values, column_bits, present, scaled)


@helper
def _turn(values: Grid, x: Grid, member: Mask, start: int, size: int) -> Lanes:
    """Transpose sixteen bars into the lanes, with infinity for whatever is not ranked, and count the rest."""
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
    return present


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
def _repair(keys: Grid, exact: Grid, values: Grid, size: int, column_bits: int) -> None:
    """Fetch the exact values in the keys' order, and finish with an insertion sort, which seldom has work to do."""
    for i in range(size):
        put(exact, i, ln.gather(values, ln.to_bits(get(keys, slot(i))) & column_bits))
    for i in range(1, size):
        while i > 0:
            value, before, key, key_before = (
                get(exact, i),
                get(exact, i - 1),
                get(keys, slot(i)),
                get(keys, slot(i - 1)),
            )
            swap = value < before
            put(exact, i, where(swap, before, value))
            put(exact, i - 1, where(swap, value, before))
            put(keys, slot(i), where(swap, key_before, key))
            put(keys, slot(i - 1), where(swap, key, key_before))
            i -= 1
            if i == 0 or not ln.any_of(where(swap, value, before) < get(exact, i - 1)):
                break


@helper
def _place(
    out: Grid, start: int, keys: Grid, exact: Grid, firsts: Grid, column_bits: int, present: Lanes, scaled: bool
) -> None:
    """Write each sorted value's place to its column. Ties share the mean of their first and last places."""
    # Padding sorts after every real column, since its keys have the highest column bits of the absent.
    symbols = out.shape[1]
    neighbour, edge, here = single(NAN), single(0), single(0)
    for i in range(symbols):
        neighbour, edge, here = get(exact, i), where(get(exact, i) == neighbour, edge, here), here + 1
        put(firsts, i, edge)
    neighbour = single(NAN)
    for i in range(symbols - 1, -1, -1):
        neighbour, edge, here = get(exact, i), where(get(exact, i) == neighbour, edge, here - 1), here - 1
        place = (get(firsts, i) + edge) * 0.5
        if scaled:
            place = where(present > 1, place / (present - 1), 0.5)
        columns = ln.to_bits(get(keys, slot(i))) & column_bits
        ln.scatter(out, start, columns, where(neighbour < INF, place, NAN), min(len(out) - start, WIDTH))
