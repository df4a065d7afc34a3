"""What a market's clock looks like: bar size, trading hours and bars a year."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.storage import Record

DAY = 86_400
YEAR = 365.25 * DAY
CLOSURE = 3 * 3_600
"""Seconds without a bar that make a night. A lunch break is shorter."""


class Calendar(Record):
    bar_seconds: float
    bars_per_year: float
    bars_per_day: float
    has_hours: bool
    """Whether the bars are intraday and the market closes between sessions."""

    @classmethod
    def of(cls, times: pd.DatetimeIndex) -> "Calendar":
        steps = np.diff(seconds(times))
        bar = bar_seconds(times)
        if not len(steps) or bar >= DAY:
            per_year = YEAR / steps.mean() if len(steps) else YEAR / DAY
            return cls(bar_seconds=bar, bars_per_year=round(per_year, 4), bars_per_day=DAY / bar, has_hours=False)
        span = steps.sum() + bar
        # A market that trades around the clock has outages, but not one in every ten days.
        has_hours = bool((steps - bar >= CLOSURE).sum() >= span / DAY / 10)
        per_day = float(times.normalize().value_counts().median()) if has_hours else DAY / bar
        if has_hours:
            span = np.ceil(span / DAY) * DAY
        per_year = round(len(times) * YEAR / span, 4)
        return cls(bar_seconds=bar, bars_per_year=per_year, bars_per_day=per_day, has_hours=has_hours)

    @property
    def intraday(self) -> bool:
        return self.bar_seconds < DAY

    @property
    def bar_size(self) -> str:
        units = [("day", DAY), ("hour", 3_600), ("minute", 60), ("second", 1)]
        name, size = next((unit for unit in units if self.bar_seconds % unit[1] == 0), units[-1])
        return f"{self.bar_seconds / size:g}-{name}"

    def sessions(self, times: pd.DatetimeIndex) -> NDArray[np.int64]:
        """A number for each bar, which changes overnight on a market with trading hours."""
        clock = seconds(times)
        return np.cumsum((np.diff(clock, prepend=clock[:1]) - self.bar_seconds >= CLOSURE) & self.has_hours)

    def stamp(self, time: pd.Timestamp) -> str:
        if not self.intraday:
            return time.strftime("%Y-%m-%d")
        return time.strftime("%Y-%m-%d %H:%M" if self.bar_seconds % 60 == 0 else "%Y-%m-%d %H:%M:%S")


def seconds(times: pd.DatetimeIndex) -> NDArray[np.float64]:
    return times.as_unit("us").asi8 / 1e6


def midnights(times: pd.DatetimeIndex) -> bool:
    wall = times.tz_localize(None)
    return bool((wall == wall.normalize()).all())


def bar_seconds(times: pd.DatetimeIndex) -> float:
    """The commonest step between bars. Steps of about a day or more are whole days, whatever daylight saving does."""
    steps = np.diff(seconds(times)).round(3)
    if not len(steps):
        return float(DAY)
    steps = np.where(steps >= DAY - 3_600, (steps / DAY).round() * DAY, steps)
    sizes, counts = np.unique(steps, return_counts=True)
    return float(sizes[counts.argmax()])


def moment(text: str, times: pd.DatetimeIndex) -> pd.Timestamp:
    """A written date or time on the clock of `times`. Without an offset, it is in their time zone."""
    time = pd.Timestamp(text)
    if time.tz is None or times.tz is None:
        return time.tz_localize(times.tz, ambiguous=True, nonexistent="shift_forward")
    return time.tz_convert(times.tz)


def on_clock(wall: pd.DatetimeIndex, times: pd.DatetimeIndex, latest: bool) -> pd.DatetimeIndex:
    """Wall times in the zone of `times`. `latest` takes the second of an hour that daylight saving repeats."""
    first = np.full(len(wall), not latest)
    return wall.tz_localize(times.tz, ambiguous=first, nonexistent="shift_forward").as_unit("us")
