"""What a market's clock looks like: bar size, trading hours and bars a year."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.storage import Record

DAY = 86_400
YEAR = 365.25 * DAY
CLOSURE = 3 * 3_600
"""Seconds without a bar that make a night. A lunch break is shorter."""
_LONGEST_HOLIDAY = 21 * DAY
_FUTURES_ZONE = "America/New_York"
"""Currencies and most futures roll their day by this clock, so on others the hour moves with daylight saving."""


class TradingDay(Record):
    """Which date an intraday bar belongs to, on a market that trades across midnight."""

    shift: int = 0
    """Seconds added to a bar's time of day before its date is read: 6 hours if the day starts at 18:00."""
    zone: str | None = None
    """The clock on which the day starts at a fixed hour, if it is not the stamps' own."""
    saturday: int = 0
    sunday: int = 0
    """Days by which those dates are moved, on a market that has no such trading day."""

    @classmethod
    def of(cls, times: pd.DatetimeIndex, hours: Sequence[tuple[int, int]] = ()) -> "TradingDay":
        """From the sessions' `hours` if there are any, and else from when the bars pause."""
        bar, wall = bar_seconds(times), times.tz_localize(None)
        if bar >= DAY or list(hours) == [(0, DAY)]:
            return cls()
        if hours:
            return cls._of_sessions(wall, hours)
        steps, of_day = np.diff(seconds(times)), seconds(wall) % DAY
        crossings = ((np.diff(of_day) < 0) & (steps < 1.5 * bar)).sum()
        if crossings <= wall.normalize().nunique() / 10:
            return cls()
        reopenings = times[1:][steps > DAY]
        if (wall[0].day_of_week, wall[-1].day_of_week) == (6, 4) and (wall[-1] - wall[0]).days < 6:
            reopenings = times[:1]  # one week, from Sunday to Friday
        # Outages are rarer than weekends.
        has_weekends = len(reopenings) > (wall[-1] - wall[0]).days / 30

        opens, counts = np.unique(of_day, return_counts=True)
        opens = opens[counts >= counts.max() / 20]
        pauses = np.diff(opens, append=opens[0] + DAY) - bar
        dusk, night = opens[pauses.argmax()] + bar, pauses.max()
        # Among several zones, the longest pause may lie within the day. A night also ends the weekend.
        ends_weekends = (seconds(reopenings.tz_localize(None)) - dusk) % DAY <= night + CLOSURE
        if night >= CLOSURE and (not has_weekends or ends_weekends.mean() > 1 / 2):
            start = int(dusk + night / 2) % DAY  # clear of the hours that daylight saving moves
            return cls(shift=DAY - start if (of_day < start).mean() > 1 / 2 else -start)
        return cls._of_reopenings(reopenings) if has_weekends else cls()

    @classmethod
    def _of_sessions(cls, wall: pd.DatetimeIndex, hours: Sequence[tuple[int, int]]) -> "TradingDay":
        # An evening session opens the next day if it is listed first, or runs past midnight.
        start = next((start for start, end in hours if end > DAY), hours[0][0])
        if max(end for _, end in hours) <= DAY and start == min(hours)[0]:
            return cls()
        if start < DAY / 2:
            return cls(shift=-start)
        day = cls(shift=DAY - start)
        # Friday's night session is Monday's, unless a day session follows it on Saturday.
        day_sessions = [begins for begins, _ in hours if begins < start]
        by_day = (seconds(wall) % DAY >= min(day_sessions, default=DAY)) & (seconds(wall) % DAY < start)
        if by_day.any() and not (by_day & (wall.day_of_week >= 5)).any():
            return day.model_copy(update={"saturday": 2, "sunday": 1})
        return day

    @classmethod
    def _of_reopenings(cls, times: pd.DatetimeIndex) -> "TradingDay":
        """A market that trades through the week starts each day at the hour at which it starts the week."""
        zones = [None, _FUTURES_ZONE]
        usual = {zone: pd.Series(seconds(_wall(times, zone)) % (7 * DAY)).value_counts() for zone in zones}
        zone = max(zones, key=lambda it: usual[it].iloc[0])
        # Seconds since 1970 start their week on a Thursday.
        until_monday = int(4 * DAY - usual[zone].index[0])
        if not 0 < abs(until_monday) <= DAY / 2 or usual[zone].iloc[0] < len(times) / 3:
            return cls()
        return cls(shift=until_monday, zone=zone, saturday=-1, sunday=1)

    def dates(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """With no zone."""
        dates = (_wall(times, self.zone) + pd.Timedelta(seconds=self.shift)).normalize()
        moves = np.array([0, 0, 0, 0, 0, self.saturday, self.sunday], "m8[D]")
        return dates + moves[dates.day_of_week]


def _wall(times: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    if zone:
        times = (times if times.tz else times.tz_localize("UTC")).tz_convert(zone)
    return times.tz_localize(None)


class Calendar(Record):
    bar_seconds: float
    bars_per_year: float
    bars_per_day: float
    has_hours: bool
    """Whether the bars are intraday and the market closes between sessions."""
    day: TradingDay = TradingDay()
    staggered: bool = False
    """Whether the stamps showed that one daily bar holds closes struck at different times of day."""

    @classmethod
    def of(cls, times: pd.DatetimeIndex, day: TradingDay | None = None) -> "Calendar":
        clock, bar = seconds(times), bar_seconds(times)
        steps = np.diff(clock)
        # Holidays are part of a year. A longer gap is history that the data lacks.
        lacking = steps > max(_LONGEST_HOLIDAY, 3.5 * bar)
        if not len(steps) or bar >= DAY:
            per_year = YEAR / steps[~lacking].mean() if len(steps) else YEAR / DAY
            return cls(bar_seconds=bar, bars_per_year=round(per_year, 4), bars_per_day=DAY / bar, has_hours=False)
        spans = clock[np.append(lacking, True)] - clock[np.append(True, lacking)] + bar
        # A market that trades around the clock has outages, but not one in every ten days.
        has_hours = bool((steps[~lacking] - bar >= CLOSURE).sum() >= spans.sum() / DAY / 10)
        day = day or TradingDay.of(times)
        per_day = float(day.dates(times).value_counts().median()) if has_hours or day.shift else DAY / bar
        if has_hours:
            spans = np.ceil(spans / DAY) * DAY
        per_year = round(len(times) * YEAR / spans.sum(), 4)
        return cls(bar_seconds=bar, bars_per_year=per_year, bars_per_day=per_day, has_hours=has_hours, day=day)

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
