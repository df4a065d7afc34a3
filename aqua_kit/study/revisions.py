"""How bars that the user brings differ from the study's own, such as a vendor's later download of the same market.

The strategy is refitted on the whole panel, so a change to its past changes today's book. Only development bars are
compared, since no holdout bar is read for this.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from aqua_kit.errors import some
from aqua_kit.market.panel import Panel
from aqua_kit.views.formatting import plural

_ROUNDING = 0.005
"""How far a return may move when a vendor rescales its adjusted prices and rounds them again."""
_LIKENESS = 0.1


def revisions(panel: Panel, own: Panel) -> Iterator[str]:
    """A phrase for each difference from the development bars `own`. Rescaled prices and later listings are none."""
    times, stamp = panel.times, own.calendar.stamp
    if (times.tz is None) != (own.times.tz is None):
        yield f"its time zone is {times.tz}, and not {own.times.tz}"
        return
    rows, columns = times.get_indexer(own.times), pd.Index(panel.symbols).get_indexer(own.symbols)
    if times[0] < own.times[0]:
        yield f"it starts on {stamp(times[0])}, before {stamp(own.times[0])}"
    if len(absent := own.times[(rows < 0) & (own.times < times[-1])]):
        yield f"it lacks {plural(len(absent), 'bar')}, from {stamp(absent[0])}"
    stop = int(times.searchsorted(own.times[-1], side="right"))
    if len(lacking := pd.Index(own.symbols)[(columns < 0) & own.universe.any(axis=0)]):
        yield f"it lacks {some(lacking, 4)}"
    members = pd.Index(panel.symbols)[panel.universe[:stop].any(axis=0)]
    if len(added := members.difference(own.symbols)):
        yield f"it adds the history of {some(added, 4)}"
    yield from _changes(panel, own, rows, columns)
    if own.limits and not panel.limits:
        yield "it has no price limits"


def has_same_past(panel: Panel, own: Panel) -> bool:
    """Whether two panels of one symbol are the same one. A vendor may have corrected a few of its returns."""
    rows = panel.times.get_indexer(own.times)
    shared = rows >= 0
    then, now = own.grid("returns")[shared, 0], panel.grid("returns")[rows[shared], 0]
    differences, moved = now - then, np.abs(then)
    # Relative to its moves, since on short bars any two symbols differ by less than a rounding.
    known = np.isfinite(differences) & (moved > 0)
    return bool(known.any() and np.median(np.abs(differences[known]) / moved[known]) < _LIKENESS)


def _changes(panel: Panel, own: Panel, rows: np.ndarray, columns: np.ndarray) -> Iterator[str]:
    """`rows` and `columns` are the places of the study's bars and symbols in the panel, or -1."""
    shared, changed = np.flatnonzero(rows >= 0), dict[str, list[str]]()
    for j in np.flatnonzero(columns >= 0):
        then, now = (shared, j), (rows[shared], columns[j])
        returns = own.grid("returns")[then]
        differences = {
            "returns": np.isfinite(returns) & ~(np.abs(panel.grid("returns")[now] - returns) <= _ROUNDING),
            # A symbol that listed before the study's first bar may be a member while it is halted there.
            "membership of the universe": np.isfinite(returns) & (panel.universe[now] != own.universe[then]),
        }
        for name, differs in differences.items():
            if differs.any():
                first = own.calendar.stamp(own.times[shared[differs.argmax()]])
                changed.setdefault(name, []).append(f"{own.symbols[j]} on {first}")
        if own.has_sectors and own.sectors[j] != panel.sectors[columns[j]]:
            changed.setdefault("sector", []).append(own.symbols[j])
    return (f"it changes the {name} of {some(cases, 3)}" for name, cases in changed.items())
