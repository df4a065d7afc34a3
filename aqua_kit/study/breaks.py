"""Breaks in the bars after a study's own: a split that is read as a return, or a stretch that was never downloaded.

Appending one download to another causes both. Neither can be mended from prices, and either may be real, so the user
can vouch for the bars up to a date. A later break is then refused again.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from aqua_kit.errors import DataError, some
from aqua_kit.market.panel import Panel
from aqua_kit.market.quality import bad_ticks

LATE_BARS = 5
_SMALL, _LARGE = np.log(1.4), np.log(1.8)
"""A 3-for-2 and a 2-for-1 split, each less a large day's move."""
_CALM_BARS, _CALM = 20, 4
_SURGE, _RECENT = 2, pd.Timedelta(days=7)
_REMEDY = "download the whole history again, since adjusted prices can't be appended to an older download"


def check_breaks(panel: Panel, start: int, checked: int = 0) -> None:
    """From bar `start` on, except in the first `checked` bars."""
    gaps, jumps = _gaps(panel, start), dict(_jumps(panel, max(start, checked)))
    if faults := " ".join(_faults(panel, gaps[gaps >= checked], jumps)):
        last = panel.calendar.stamp(panel.times[-1]).replace(" ", "T")
        raise DataError(f"{faults} If the bars are right, give --checked-until {last}, or checked_until in Python.")
    if jumps:
        warnings.warn(
            f"These new prices jump on heavy trading or after a halt, and are read as returns: {some(jumps)}. If they "
            f"are splits, {_REMEDY}.",
            stacklevel=4,
        )


def warn_of_breaks(panel: Panel, start: int) -> None:
    """For research on any panel. Years of later bars, or another market's, usually hold a real crash or two."""
    for fault in _faults(panel, _gaps(panel, start), dict(_jumps(panel, start))):
        warnings.warn(fault, stacklevel=4)


def _faults(panel: Panel, gaps: np.ndarray, jumps: dict[str, bool]) -> Iterator[str]:
    times, stamp = panel.times, panel.calendar.stamp
    if between := ", ".join(f"{stamp(times[at - 1])} and {stamp(times[at])}" for at in gaps):
        yield f"There are no bars between {between}, which is longer than any past closure. Add them."
    if splits := ", ".join(name for name, is_quiet in jumps.items() if is_quiet):
        yield (
            f"These new prices jump with no surge in trading, as at a split: {splits}. They would be traded on as "
            f"returns. If they are splits, add a split_ratio column, or {_REMEDY}."
        )


def _gaps(panel: Panel, start: int) -> np.ndarray:
    """The bars that follow one."""
    steps = (panel.times[1:] - panel.times[:-1]).total_seconds().to_numpy()
    if not len(earlier := steps[: max(start - 1, 0)]):
        return np.empty(0, int)
    return start + np.flatnonzero(steps[start - 1 :] > max(1.5 * earlier.max(), LATE_BARS * panel.calendar.bar_seconds))


def _jumps(panel: Panel, start: int) -> Iterator[tuple[str, bool]]:
    """Each one's name, and whether it is quiet. News brings a surge of trading, and a long halt stores up a move."""
    times, close, value = panel.times, panel.grid("close"), panel.traded_value
    for j in np.flatnonzero(panel.universe[start:].any(axis=0)):
        bars = np.flatnonzero(np.isfinite(close[:, j]))
        moves = np.diff(np.log(close[bars, j]))
        if not len(large := np.flatnonzero((np.abs(moves) > _SMALL) & (bars[1:] >= start))):
            continue
        undone = bad_ticks(close[:, [j]])[:, 0] > 0
        for at in large:
            before, bar, size = bars[at], bars[at + 1], abs(moves[at])
            recent = min(int(times.searchsorted(times[bar] - _RECENT)), bar - 1)
            surged = value is not None and value[bar, j] > _SURGE * np.nan_to_num(value[recent:bar, j]).max() > 0
            is_quiet = bool(before >= recent and not surged)
            # A penny stock, or any stock in a panic, often moves as far as a small split would take it.
            stands_out = size > _CALM * np.abs(moves[max(at - _CALM_BARS, 0) : at]).max(initial=0)
            if (size > _LARGE or (is_quiet and stands_out)) and not (undone[before] or undone[bar]):
                day = panel.calendar.stamp(times[bar])
                yield f"{panel.symbols[j]} by {np.expm1(moves[at]):+.0%} on {day}", is_quiet
