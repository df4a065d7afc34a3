"""Which stamps are bars, when each bar ends, and which coarser bar it falls in."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError
from aqua_kit.market.calendar import DAY, Calendar, TradingDay, bar_seconds, on_clock, seconds
from aqua_kit.market.card import Card, duration, session_hours
from aqua_kit.market.closures import absences, first_closure, own_calendars, thin_bars_kept, usual_coverage
from aqua_kit.market.panel import Mask
from aqua_kit.market.periods import staggered
from aqua_kit.market.rows import Flags, Rows

ONE_DAY, INSTANT = pd.Timedelta(days=1), pd.Timedelta(microseconds=1)
_QUARTER_HOUR = 900
"""Seconds. Markets close on a quarter of an hour."""


@dataclass(frozen=True)
class Bars:
    """Every distinct stamp of some rows, moved to the start of its bar, and why some are not bars of the panel."""

    times: pd.DatetimeIndex
    closed: Flags
    off_grid: Flags
    stray: Flags

    @property
    def keeps(self) -> Flags:
        return ~(self.closed | self.off_grid | self.stray)

    @property
    def kept(self) -> pd.DatetimeIndex:
        return self.times[self.keeps]


@dataclass(frozen=True)
class Clock:
    """Of the bars as given, before any resampling."""

    card: Card
    bar: float
    """In seconds."""
    phase: float | None = None
    """Seconds by which intraday bars trail whole multiples of the bar size, or None if they keep to no such grid."""
    day: TradingDay = field(default_factory=TradingDay)
    coverage: float = 1.0
    """The share of the listed symbols that a usual bar has. `min_coverage` is a share of that."""
    apart: frozenset[str] = frozenset()
    """Symbols that trade when most others are shut. Their stamps are bars, whatever `min_coverage` says."""
    has_hours: bool = False
    """Whether the bars are intraday and the market closes between sessions."""

    @classmethod
    def fit(cls, rows: Rows, card: Card) -> "Clock":
        clock = cls(card, bar_seconds(rows.times), coverage=usual_coverage(rows))
        closed, _, thin = clock._faults(rows)
        clock = replace(clock, apart=own_calendars(rows, thin, ~thin & ~closed))
        clock = replace(clock, bar=bar_seconds(clock.bars(rows).kept))
        if card.resample and duration(card.resample) % clock.bar:
            raise DataError(
                f"The card's `resample` is {card.resample}, which is not a multiple of the data's bar size, "
                f"{pd.Timedelta(seconds=clock.bar)}. Choose a size that is."
            )
        clock = replace(clock, phase=clock._usual_phase(rows))
        kept = clock.bars(rows).kept
        day = TradingDay.of(kept, [*map(session_hours, card.sessions)])
        return replace(clock, day=day, has_hours=Calendar.of(kept, day).has_hours)

    def _usual_phase(self, rows: Rows) -> float | None:
        if self.bar > 3_600 or 3_600 % self.bar:
            return None
        phases, counts = np.unique((seconds(self.opens(rows.times)) % self.bar).round(3), return_inverse=True)
        counts = np.bincount(counts, self.bars(rows).keeps)
        # Hourly bars around a lunch break follow two grids, and neither is a fault.
        return float(phases[counts.argmax()]) if counts.max() > 0.9 * counts.sum() else None

    def calendar(self, rows: Rows) -> Calendar:
        """Of the panel's bars."""
        calendar = Calendar.of(self.coarse(self.bars(rows).kept).unique(), self.day)
        return calendar.model_copy(update={"staggered": staggered(rows)})

    @property
    def intraday(self) -> bool:
        return self.bar < DAY

    def opens(self, stamps: pd.DatetimeIndex) -> pd.DatetimeIndex:
        if self.card.stamps == "open" or not self.intraday:
            return stamps
        # A bar that ends at 09:34:59.999 opened at 09:30.
        short = np.where(stamps.microsecond >= 999_000, 10**6 - stamps.microsecond, 0) * (self.bar >= 1)
        return stamps + (short - round(self.bar * 1e6)).astype("m8[us]")

    def _faults(self, rows: Rows) -> tuple[Flags, Flags, Flags]:
        """The stamps that are out of hours, those off the grid, and those of the rest that few symbols have."""
        times = self.opens(rows.times)
        closed = self._session_starts(times).isna()
        if closed.all():
            raise DataError(f"No bar is within the card's `sessions`. The first opens at {times[0]}.")
        off_grid = np.zeros_like(closed) if self.phase is None else (seconds(times) % self.bar).round(3) != self.phase
        off_grid &= ~closed
        few = np.diff(rows.starts) < self.card.min_coverage * self.coverage * rows.listed
        return closed, off_grid, few & ~off_grid & ~closed

    def bars(self, rows: Rows) -> Bars:
        counts, least = np.diff(rows.starts), self.card.min_coverage
        closed, off_grid, thin = self._faults(rows)
        stray = thin & ~thin_bars_kept(rows, thin, self.apart, not self.intraday)
        bars = Bars(self.opens(rows.times), closed, off_grid, stray)
        if not bars.keeps.any() or counts[bars.stray].sum() > counts[~closed].sum() / 2:
            raise DataError(
                f"Most rows have a timestamp that fewer than {least:.0%} of the symbols share. Put the symbols on one "
                "clock, or lower the card key `min_coverage`."
            )
        return bars

    def coarse(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """The start of the panel's bar that each bar falls in."""
        if not self.card.resample:
            return times
        size, days = duration(self.card.resample), self.day.dates(times)
        if size >= DAY:
            return on_clock(days - pd.to_timedelta(days.day_of_week * (size > DAY), "D"), times, latest=False)
        starts = self._session_starts(times)
        return (starts + (times - starts).floor(pd.Timedelta(seconds=size))).as_unit("us")

    def first_stamp(self, stamps: pd.DatetimeIndex, boundary: pd.Timestamp) -> pd.DatetimeIndex:
        """The first stamp, if any, of the bars that open at or after a time. A date starts with its trading day."""
        opens = self.opens(stamps)
        later = opens >= boundary
        if self.card.resample and duration(self.card.resample) >= DAY and self.day.shift:
            on_later_days = on_clock(self.day.dates(opens), opens, latest=False) >= boundary
            later = on_later_days if boundary == boundary.normalize() else on_later_days | later
        return stamps[later][:1]

    def shut(self, rows: Rows, times: pd.DatetimeIndex, symbols: tuple[str, ...]) -> Mask | None:
        """The panel's bars at which a listed symbol has no row. None if the gaps never show a closure."""
        bars = self.bars(rows)
        bar_of = np.full(len(rows.times), -1)
        bar_of[bars.keeps] = times.get_indexer(self.coarse(bars.kept))
        absent = absences(rows, bar_of, symbols)
        return None if first_closure(absent, times) is None else absent

    def day_ends(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """A weekly bar may be stamped with its first day or its last, so only its own date is sure to be in it."""
        inside = times - INSTANT if self.card.stamps == "close" and not self.intraday else times
        return on_clock(self.day.dates(inside) + ONE_DAY, times, latest=True)

    def closes(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex | None:
        """The earliest that each of these consecutive bars can close. None for daily bars with no `sessions`."""
        if self.intraday:
            return times + (self._lengths(times) * 1e6).round().astype("m8[us]")
        if self.card.stamps == "close":
            return times
        if not self.card.sessions:
            return None
        end = (session_hours(self.card.sessions[-1])[1] - 1) % DAY + 1
        return on_clock(times.tz_localize(None).normalize() + pd.Timedelta(seconds=end), times, latest=False)

    def _lengths(self, times: pd.DatetimeIndex) -> NDArray[np.float64]:
        """In seconds. The last bar before a pause may be short, as the hour from 15:30 is in New York."""
        of_day, lengths = seconds(times.tz_localize(None)) % DAY, np.full(len(times), self.bar)
        if self.has_hours and self.card.stamps == "open":
            pauses = np.diff(seconds(times), append=np.nan).round(3) != self.bar
            # The last bar of all is like the latest one at its time of day.
            pauses[-1] = pauses[:-1][of_day[:-1] == of_day[-1]][-1:].any()
            lengths[pauses] = np.minimum(self.bar, _QUARTER_HOUR - of_day[pauses] % _QUARTER_HOUR)
        for start, end in map(session_hours, self.card.sessions):
            left = end - start - (of_day - start) % DAY
            lengths = np.where((left > 0) & (left <= self.bar), left, lengths)
        return lengths

    def _session_starts(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """NaT for a bar that opens outside every session."""
        hours = [*map(session_hours, self.card.sessions * self.intraday)] or [(0, DAY)]
        if hours != [(0, DAY)] and str(times.tz) == "UTC" and not self.card.timezone:
            raise DataError("The timestamps are in UTC. Set the card key `timezone` to the zone that `sessions` is in.")
        wall = times.tz_localize(None)
        starts = pd.DatetimeIndex(np.full(len(wall), np.datetime64("NaT", "us")))
        for start, end in hours:
            since = (seconds(wall) - start) % DAY
            starts = starts.where(since >= end - start, wall - (since * 1e6).round().astype("m8[us]"))
        return on_clock(starts.round("s"), times, latest=False)
