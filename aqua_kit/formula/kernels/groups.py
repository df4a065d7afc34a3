"""Statistics within groups that may change from bar to bar. A group is a code from 1, and 0 is no group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels import ranking
from aqua_kit.formula.kernels.common import INF, NAN, finite, frozen, helper, kernel
from aqua_kit.formula.kernels.elementwise import Cells, Operand
from aqua_kit.formula.kernels.lanes import WIDTH, where
from aqua_kit.formula.kernels.memory import full, load, store
from aqua_kit.market.panel import Grid

Codes = NDArray[np.uint32]
SUM, LEAST, GREATEST, NEUTRAL, DEVIATION, ZSCORE = range(6)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def bucket(out: Cells, x: Operand, *edges: float) -> None:
    _bucket(out[None], frozen(x if np.ndim(x) else np.full_like(out, x))[None], np.array(edges, np.float32))


@kernel
def _bucket(out: Grid, x: Grid, edges: Cells) -> None:
    for j in range(0, x.shape[1], WIDTH):
        value = load(x, 0, j)
        below = value - value
        for edge in edges:
            below = where(value > edge, below + 1, below)
        store(out, 0, j, below)


@kernel
def subdivide(codes: Codes, by: Grid) -> None:
    """Split each group by the distinct values of `by`, through a hash table that is emptied at each bar."""
    bits = 2
    while 1 << bits < 4 * codes.shape[1]:
        bits += 1
    keys, found = full(1 << bits, np.uint64(0)), full(1 << bits, np.uint32(0))
    used, mask = full(codes.shape[1], np.uint64(0)), np.uint64((1 << bits) - 1)
    for t in range(len(codes)):
        count = 0
        for j in range(codes.shape[1]):
            if not codes[t, j] or np.isnan(by[t, j]):
                codes[t, j] = 0
                continue
            # Adding 0 turns -0 into 0.
            key = np.uint64(codes[t, j]) << np.uint64(32) | np.float32(by[t, j] + np.float32(0)).view(np.uint32)
            place = key * _GOLDEN >> np.uint64(64 - bits)
            while keys[place] != key:
                if keys[place]:
                    place = (place + np.uint64(1)) & mask
                else:
                    used[count], count = place, count + 1
                    keys[place], found[place] = key, count
            codes[t, j] = found[place]
        for i in range(count):
            keys[used[i]] = 0


@kernel
def mean(out: Grid, x: Grid, weights: Grid, codes: Codes) -> None:
    sums, results = full((x.shape[1] + 1, 2), 0.0), full(x.shape[1] + 1, NAN)
    for t in range(len(x)):
        for j in range(x.shape[1]):
            term = np.float64(x[t, j]) * weights[t, j]
            code = codes[t, j] * np.uint32(term == term)
            sums[code, 0] += term
            sums[code, 1] += weights[t, j]
        for code in range(1, codes[t].max() + 1):
            results[code] = finite(sums[code, 0] / sums[code, 1])
            sums[code] = 0
        for j in range(x.shape[1]):
            out[t, j] = results[codes[t, j]]


@kernel
def summary(out: Grid, x: Grid, codes: Codes, kind: int) -> None:
    symbols, extreme = x.shape[1], LEAST <= kind <= GREATEST
    counts, centres, units = full(symbols + 1, 0.0), full(symbols + 1, 0.0), full(symbols + 1, 0.0)
    own, side = full(symbols, np.uint32(0)), -1.0 if kind == LEAST else 1.0
    for t in range(len(x)):
        values, groups, stop = x[t], codes[t], codes[t].max() + 1
        counts[:stop], centres[:stop], units[:stop] = 0, -np.inf if extreme else 0, 0
        for j in range(symbols):
            own[j] = groups[j] if values[j] < INF else 0
        for j in range(symbols):
            counts[own[j]] += 1
            centres[own[j]] = max(centres[own[j]], values[j] * side) if extreme else centres[own[j]] + values[j]
        for code in range(stop):
            centres[code] = centres[code] / (counts[code] if kind >= NEUTRAL else side) if counts[code] else np.nan
        centres[0] = np.nan
        if kind >= DEVIATION:
            for j in range(symbols):
                units[own[j]] += (values[j] - centres[own[j]]) ** 2
            for code in range(stop):
                units[code] = np.sqrt(units[code] / (counts[code] - 1)) if code and counts[code] else np.nan
        _give(out[t], values, groups, units if kind == DEVIATION else centres, units, kind)


@helper
def _give(out: Cells, values: Cells, groups: Codes, centres: Any, units: Any, kind: int) -> None:
    if kind == NEUTRAL:
        for j in range(len(out)):
            out[j] = finite(values[j] - centres[groups[j]])
    elif kind == ZSCORE:
        for j in range(len(out)):
            out[j] = finite((values[j] - centres[groups[j]]) / units[groups[j]])
    else:
        for j in range(len(out)):
            out[j] = finite(centres[groups[j]])


def ordered(out: Grid, x: Grid, codes: Codes, median: bool) -> None:
    """The rank within the group, or the group's median. One sort of the whole bar orders every group."""
    ranking.rank(out, x, codes > 0, scaled=False)
    _ordered(out, x, codes, median)


@kernel
def _ordered(out: Grid, x: Grid, codes: Codes, median: bool) -> None:
    """`out` comes with each symbol's place in the bar, which ties share."""
    symbols = x.shape[1]
    # The symbols at each place, as linked lists that end in `symbols`.
    heads: Any = full(symbols, np.uint32(0))
    links: Any = full(symbols, np.uint32(0))
    sizes, seen, middles = full(symbols + 1, np.int32(0)), full(symbols + 1, np.int32(0)), full(symbols + 1, 0.0)
    for t in range(len(x)):
        places, groups, stop = out[t], codes[t], codes[t].max() + 1
        heads[:], sizes[:stop], seen[:stop], middles[:stop] = symbols, 0, 0, 0
        for j in range(symbols):
            if places[j] < INF:
                place = np.uint32(places[j])
                links[j], heads[place] = heads[place], j
                sizes[groups[j]] += 1
        for first in heads:
            j = first
            while j < symbols:
                code = groups[j]
                if median:
                    halves = (seen[code] == (sizes[code] - 1) >> 1) + (seen[code] == sizes[code] >> 1)
                    middles[code] += 0.5 * halves * x[t, j]
                places[j], seen[code], j = seen[code], seen[code] + 1, links[j]
            if not median and first < symbols and links[first] < symbols:
                _share(places, groups, links, seen, middles, first)
        for j in range(symbols):
            size = sizes[groups[j]]
            if median:
                places[j] = middles[groups[j]] if size else NAN
            else:
                places[j] = places[j] / np.float32(size - 1) if size > 1 else places[j] + np.float32(0.5)


@helper
def _share(places: Cells, groups: Codes, links: Codes, seen: Any, tied: Any, first: int) -> None:
    """Give the ties of each group the mean of their places. `tied` is scratch, all 0 before and after."""
    for step in range(3):
        j = first
        while j < len(links):
            code = groups[j]
            if step == 0:
                tied[code] += 1
            elif step == 1:
                places[j] = seen[code] - (tied[code] + 1) / 2
            else:
                tied[code] = 0
            j = links[j]
