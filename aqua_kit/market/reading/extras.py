"""Fields on a clock of their own, such as fundamentals or open interest, joined as of the time they became known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_datetime64_any_dtype

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.calendar import midnights, moment, on_clock, seconds
from aqua_kit.market.card import Card, Extra, duration
from aqua_kit.market.clock import INSTANT, ONE_DAY
from aqua_kit.market.columns import field_name, identifier, names_a_time
from aqua_kit.market.facts import check_spelt_alike
from aqua_kit.market.panel import Grid
from aqua_kit.market.reading.joining import gathered, joined
from aqua_kit.market.reading.layout import Part, Reading, Readings
from aqua_kit.market.reading.paths import with_partitions
from aqua_kit.market.reading.tables import Table
from aqua_kit.market.resampling import narrow
from aqua_kit.market.rows import Rows
from aqua_kit.market.sources.binance_files import FUNDING_INTERVAL, known_extras

_KEYS = ("timestamp", "symbol")
_PERIOD = r"\d{4}(?:\.0|[-/.]\d\d?|\d\d|-?[QH]\d)?|[A-Za-z]{3,9}[- ]\d{2,4}"
_MINUTE, _HOUR = 60 * 10**6, 3_600 * 10**6
"""In microseconds."""
_USUAL_FUNDING_HOURS = 8
FUNDING_PAID = "funding_paid"


@dataclass(frozen=True)
class Side:
    """The rows of one extra."""

    name: str
    terms: Extra
    rows: Rows
    intervals: NDArray[np.float64] | None = None
    """For payments on a schedule, the hours between them as each row states it."""

    def before(self, boundary: pd.Timestamp) -> "Side":
        rows = self.rows.before(moment(boundary.isoformat(), self.rows.times))
        return replace(self, rows=rows, intervals=None if self.intervals is None else self.intervals[: len(rows)])

    @property
    def dated(self) -> bool:
        """Whether its stamps are dates. A date's values are not known until the day is over."""
        return midnights(self.rows.times) or (self.rows.times.tz is not None and midnights(self._utc))

    @property
    def _utc(self) -> pd.DatetimeIndex:
        return self.rows.times.tz_convert("UTC")

    def known(self, dated: bool, bars: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """When each stamp's values become known, on the clock of `bars`."""
        times, lag = self.rows.times, pd.Timedelta(seconds=duration(self.terms.lag or ""))
        if (times.tz is None) != (bars.tz is None) and not dated:
            raise DataError(
                f"Of the bars and the extra `{self.name}`, only one has a time zone. Set the card key `timezone`."
            )
        if not dated:
            # A row stamped with the very moment of a close came too late for it.
            return times + max(lag, INSTANT)
        if times.tz is not None and not midnights(times[:1]):
            times = self._utc
        wall = times.tz_localize(None) + ONE_DAY + lag
        return on_clock(wall, times if times.tz and bars.tz else bars, latest=True)

    def grids(
        self, fields: Iterable[str], known: pd.DatetimeIndex, edges: pd.DatetimeIndex, symbols: tuple[str, ...]
    ) -> Iterator[tuple[str, Grid]]:
        """`edges` are the first bar's open, then every bar's close."""
        rows, everyone = self.rows, self.terms.layout == "market"
        closes, width = edges.as_unit("us").asi8[1:], 1 if everyone else len(symbols)
        since = known.as_unit("us").asi8.repeat(np.diff(rows.starts))
        bars = closes.searchsorted(since)
        columns = pd.Index([""] if everyone else symbols).get_indexer(rows.symbols.categories)[rows.symbols.codes]
        for name in fields:
            values = rows.values[name]
            at = np.flatnonzero(~np.isnan(values) & (columns >= 0) & (bars < len(closes)))
            latest = np.full((len(closes), width), -1)
            np.maximum.at(latest, (bars[at], columns[at]), at)
            np.maximum.accumulate(latest, out=latest)
            stands = latest >= 0
            if self.terms.expires:
                stands &= closes[:, None] - since[latest] <= duration(self.terms.expires) * 10**6
            if self.terms.sum:
                grid, paid = np.zeros(latest.shape), at[since[at] > edges.as_unit("us").asi8[0]]
                np.add.at(grid, (bars[paid], columns[paid]), values[paid])
                stands[bars[paid], columns[paid]] = True
                if self.intervals is not None:
                    # A bar in which a payment fell due and has no row is missing. Later rows have no say in that.
                    stamps, steps = (since + _MINUTE // 2) // _MINUTE * _MINUTE, (self.intervals * _HOUR).astype(int)
                    stands &= closes[:, None] <= (stamps + steps)[latest]
                    late = _after_holes(at, columns, stamps, steps)
                    late = late[stamps[late] - steps[late] >= edges.as_unit("us").asi8[bars[late]]]
                    stands[bars[late], columns[late]] = False
            else:
                grid = values[latest]
            yield name, narrow(np.broadcast_to(np.where(stands, grid, np.nan), (len(closes), len(symbols))))


def _after_holes(
    at: NDArray[np.intp], columns: NDArray[np.intp], stamps: NDArray[np.int64], steps: NDArray[np.int64]
) -> NDArray[np.intp]:
    """Of the rows `at`, those whose symbol has no row for the payment before."""
    at = at[np.argsort(columns[at], kind="stable")]
    before = np.roll(at, 1)
    follows = (columns[at] == columns[before]) & (before < at)
    return at[~follows | (stamps[at] - stamps[before] > np.maximum(steps[at], steps[before]))]


def read_side(name: str, terms: Extra, tables: Iterable[Table], card: Card) -> Side:
    """The card's `columns` may name the symbol column of the bars, which is preferred if these tables have it too."""
    readings: Readings = {}
    settled, flawed, scheduled = terms, False, False

    def read(table: Table) -> Part:
        nonlocal settled, flawed, scheduled
        if usual := known_extras(table):
            given = {key: getattr(terms, key) for key in terms.model_fields_set}
            first = next(iter(usual.values()))
            stamp = {"timestamp": first.columns["timestamp"]}
            settled = first.model_copy(update=given | {"columns": stamp | (terms.columns or first.columns)})
            flawed, scheduled = "metrics" in usual, FUNDING_PAID in usual and settled.sum
            if scheduled and FUNDING_INTERVAL in map(identifier, table.cells):
                columns = settled.columns | {FUNDING_INTERVAL: FUNDING_INTERVAL}
                return _part(name, settled.model_copy(update={"columns": columns}), table, card, readings)
        return _part(name, settled, table, card, readings)

    # Binance's metrics repeat rows with other values, and write an outage as zero. No user can mend those.
    rows = joined(gathered(map(read, tables)), strict=not flawed)
    if flawed:
        rows = replace(rows, values={key: np.where(it > 0, it, np.nan) for key, it in rows.values.items()})
    if settled.lag is None:
        raise DataError(
            f"When did the rows of `{name}` become known? Set the card key `extras.{name}.lag` to their publication "
            "delay: 0 if they were known at their timestamp or by that day's close, 1d if after the close, or for "
            "example 90d if they are dated by the quarter's end."
        )
    if not len(rows):
        raise DataError(f"The extra `{name}` holds no numbers.")
    intervals = None
    if scheduled:
        stated = rows.values.pop(FUNDING_INTERVAL, np.zeros(len(rows)))
        intervals = np.where(stated > 0, stated, _USUAL_FUNDING_HOURS)
    side = Side(name, settled, replace(rows, readings=readings), intervals)
    if settled is terms and not side.dated:
        _check_no_bare_dates(side)
    return side


def _check_no_bare_dates(side: Side) -> None:
    """Among times, a date looks like its own midnight and would show a day early. Only a regular series is believed."""
    wall = side.rows.times.tz_localize(None)
    dates, steps = wall[wall == wall.normalize()], np.diff(seconds(wall)).round()
    if len(dates) and (len(steps) < 2 or np.unique(steps, return_counts=True)[1].max() <= len(steps) / 2):
        raise DataError(
            f"The extra `{side.name}` has times of day, but {dates[0].date()} has none, or is at midnight. Give it "
            "one, such as 23:59."
        )


def _part(name: str, terms: Extra, table: Table, card: Card, readings: Readings) -> Part:
    table = with_partitions(table, Card(columns=terms.columns))
    headers = {identifier(header): header for header in table.cells}
    for header in terms.columns.values():
        if identifier(header) not in headers:
            raise DataError(
                f"The card's `extras.{name}` names a column {header}, which {table.origin} lacks."
                f"{suggest(identifier(header), headers)}"
            )
    keys = {role: header for role, header in terms.columns.items() if identifier(role) in _KEYS}
    named = {headers[identifier(h)]: field_name(it) for it, h in terms.columns.items() if it not in keys}
    own = card.model_copy(update={"columns": keys, "ignore": [], "timezone": terms.timezone or card.timezone})
    keyed_by = (identifier(card.columns.get("symbol", "symbol")),)
    reading = Reading(table, own, readings, f"extras.{name}.columns", keyed_by)
    stamp = reading.roles["timestamp"]
    dates = [header for header in reading.rest if names_a_time(identifier(header))]
    if dates and "timestamp" not in map(identifier, keys):
        raise DataError(
            f"{table.origin} has the dates {some([stamp, *dates])}. Name the one on which a row became known, with the "
            f"card key `extras.{name}.columns.timestamp`."
        )
    if stamp in table.cells and not is_datetime64_any_dtype(table.cells[stamp]):
        texts = table.cells[stamp].astype("str")
        if (periods := texts.str.fullmatch(_PERIOD)).any():  # it would pass for its first day
            raise table.fault(stamp, periods, "is a period. Write the day on which it ended or was published.")
        timed = texts.str.contains(":")
        if timed.nunique() > 1:  # a bare date would pass for its first moment
            raise table.fault(stamp, ~timed, "has no time of day, and other rows do. Give it one, such as 23:59.")
    if terms.layout == "wide":
        return reading.wide(name)
    if terms.layout == "market" and "symbol" in reading.roles:
        raise DataError(f"{table.origin} has a symbol column, so `extras.{name}.layout` should be long.")
    if named:
        reading.rest = [header for header in reading.rest if header in named]
    return reading.long(named, "" if terms.layout == "market" else None)


def check_symbols(side: Side, symbols: tuple[str, ...]) -> None:
    named = side.rows.symbols.remove_unused_categories().categories
    if side.terms.layout != "market" and not named.isin(symbols).any():
        raise DataError(
            f"The extra `{side.name}` is about {some(named, 3)}, but the bars have {some(symbols, 3)}. Spell them "
            f"alike, or set `extras.{side.name}.layout` to wide or market."
        )
    check_spelt_alike(f"The extra `{side.name}`", named, symbols)
