"""Symbols on different calendars: whose market is shut at a bar, and who trades when most others are shut."""

import numpy as np
import pandas as pd

from aqua_kit.market.calendar import DAY, bar_seconds, seconds
from aqua_kit.market.grids import chunks
from aqua_kit.market.panel import Mask
from aqua_kit.market.rows import Flags, Indices, Rows

_HABIT = 3
"""How often a symbol must skip a bar, or trade without the others, for that to be its calendar and no accident."""


def first_closure(absent: Mask, times: pd.DatetimeIndex) -> int | None:
    """The bar by which the gaps have shown that they are closures and not missing values, if they ever do.

    That is when a symbol returns from its third gap or from a weekend, or two symbols return from the same gap.
    """
    left, count = np.zeros((2, absent.shape[1]), np.intp)
    for start, stop in chunks(1, len(absent), absent.shape[1]):
        changes = absent[start:stop] != absent[start - 1 : stop - 1]
        for t in start + np.flatnonzero(changes.any(axis=1)):
            left[changes[t - start] & absent[t]] = t - 1
            back = np.flatnonzero(changes[t - start] & ~absent[t])
            count[back] += 1
            weekend = times[t].day_of_week == 0 and any(
                (times[t].date() - times[it].date()).days == 3 for it in set(left[back])
            )
            if weekend or (count[back] >= _HABIT).any() or len(set(left[back])) < len(back):
                return int(t)
    return None


def absences(rows: Rows, bar_of: Indices, symbols: tuple[str, ...]) -> Mask:
    """Where a symbol that has listed has no row. `bar_of` is each stamp's bar, or -1."""
    column_of = pd.Index(symbols).get_indexer(rows.symbols.categories)
    present = np.zeros((bar_of.max() + 1, len(symbols)), bool)
    for codes, stamps in rows.marks(bar_of >= 0):
        present[bar_of[stamps], column_of[codes]] = True
    return np.logical_or.accumulate(present) & ~present


def usual_coverage(rows: Rows) -> float:
    """The share of the listed symbols that a typical row's stamp has. It is low in a thin market, or among zones."""
    counts = np.diff(rows.starts)
    if _out_of_step(rows):
        return 1.0
    return min(float(np.quantile(counts / np.maximum(rows.listed, 1), 0.5, weights=counts, method="inverted_cdf")), 1)


def _out_of_step(rows: Rows) -> bool:
    """Whether the stamps lie closer than the symbols' own do: their clocks differ then, and not their calendars."""
    return bar_seconds(rows.times) < 0.9 * rows.step(0.1)


def own_calendars(rows: Rows, thin: Flags, full: Flags) -> frozenset[str]:
    """The symbols whose rows at `thin` stamps are another market's hours. Most symbols have the `full` stamps."""
    if not thin.any() or _out_of_step(rows):
        return frozenset()
    apart = _counts(rows, thin) >= _HABIT
    if bar_seconds(rows.times) < DAY:
        apart &= _on_other_days(rows, thin, full) | _at_other_hours(rows, thin, full)
    return frozenset(rows.symbols.categories[apart])


def _on_other_days(rows: Rows, thin: Flags, full: Flags) -> Flags:
    """As a coin's weekends are. Extended hours lie within half a day of the main session."""
    clock = seconds(rows.times)
    edges = np.concatenate([[-np.inf], clock[full], [np.inf]])
    after = edges.searchsorted(clock)
    far = np.minimum(clock - edges[after - 1], edges[after] - clock) > DAY / 2
    days = [
        pd.DataFrame({"symbol": symbols, "day": clock[stamps] // DAY}).drop_duplicates()
        for symbols, stamps in rows.marks(thin & far & (after > 1) & (after < len(edges) - 1))
    ]
    return np.bincount(pd.concat(days).drop_duplicates()["symbol"], minlength=len(rows.symbols.categories)) >= _HABIT


def _at_other_hours(rows: Rows, thin: Flags, full: Flags) -> Flags:
    """As Tokyo's are beside New York's. A symbol with extended hours has the main session too."""
    clock, width = seconds(rows.times), len(rows.symbols.categories)
    first, last = np.full(width, len(clock) - 1), np.zeros(width, np.intp)
    for symbols, stamps in rows.marks(thin | full):
        np.minimum.at(first, symbols, stamps)
        np.maximum.at(last, symbols, stamps)
    in_main, so_far = _counts(rows, full), np.cumsum(full)
    return (_counts(rows, thin) > in_main) & (in_main <= (so_far[last] - so_far[first]) / 2)


def thin_bars_kept(rows: Rows, thin: Flags, apart: frozenset[str], daily: bool) -> Flags:
    """The thin stamps of the symbols `apart`. Among daily bars, any other symbol is one from its third such stamp."""
    kept = np.zeros_like(thin)
    if thin.any() and (apart or daily):
        so_far = _HABIT * rows.symbols.categories.isin(apart)
        for symbols, stamps in rows.marks(thin):
            earlier = pd.Series(symbols).groupby(symbols).cumcount().to_numpy()
            kept[stamps[so_far[symbols] + daily * (earlier + 1) >= _HABIT]] = True
            so_far += daily * np.bincount(symbols, minlength=len(so_far))
    return kept


def _counts(rows: Rows, stamps: Flags) -> Indices:
    counts = np.zeros(len(rows.symbols.categories), np.intp)
    for symbols, _ in rows.marks(stamps):
        counts += np.bincount(symbols, minlength=len(counts))
    return counts
