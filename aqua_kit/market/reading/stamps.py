"""A column of cells as times. What is ambiguous is an error that names the card key to set."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api.types import is_datetime64_any_dtype
from pandas.tseries.api import guess_datetime_format

from aqua_kit.errors import DataError
from aqua_kit.market.calendar import midnights
from aqua_kit.market.card import Card
from aqua_kit.market.reading.inference import Inference
from aqua_kit.market.reading.months import with_plain_months
from aqua_kit.market.reading.tables import Table

_OFFSET = r"\d:\d\d.*(?:Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)$"
_ISO = "ISO8601"
_DAY_ZERO = MappingProxyType({"excel": "1899-12-30", "sas": "1960-01-01", "stata": "1960-01-01", "unix": "1970-01-01"})
_LOCAL_MIDNIGHT = r"[ T]00:00(?::00)?(?:\.0*)? ?[-+]"


@dataclass(frozen=True)
class Stamps:
    times: pd.DatetimeIndex
    how: str
    utc_midnights: bool
    """Whether they came with a zone, and are all midnights in UTC."""


@dataclass(frozen=True)
class _Column:
    """Takes masks of the column's distinct texts to its rows."""

    table: Table
    header: str
    codes: NDArray[np.signedinteger]

    def fault(self, bad: pd.Series, problem: str) -> DataError:
        return self.table.fault(self.header, pd.Series(self._rows(bad), self.table.cells.index), problem)

    def infer(self, choice: str, remedy: str, changes: pd.Series, shows: pd.Series) -> None:
        self.table.inferences.append(Inference(choice, remedy, self._rows(changes), self._rows(shows)))

    def _rows(self, marked: pd.Series) -> NDArray[np.bool_]:
        return np.isin(self.codes, marked.index[marked])


def read_times(table: Table, header: str, card: Card) -> Stamps:
    codes, distinct = table.distinct(header)
    if (codes < 0).any():
        raise table.fault(header, table.cells[header].isna(), "should be a date. Correct or remove the row.")
    column = _Column(table, header, codes)
    if is_datetime64_any_dtype(distinct):
        parsed = [(pd.Series(distinct), "stored as times")]
    elif not card.date_format and (plain := _plain(pd.Series(distinct).astype("str"))) is not None:
        parsed = [(plain, "year first")]
    else:
        texts = pd.Series(distinct).astype("str").str.replace(r"^(\d+)\.0*$", r"\1", regex=True)
        if not card.date_format:
            texts = texts.str.replace(r"^(\d{4})[年년.] ?(\d\d?)[月월.] ?(\d\d?)[日일.]", r"\1-\2-\3", regex=True)
            texts = with_plain_months(texts)
        zoned = texts.str.contains(_OFFSET)
        if zoned.nunique() > 1 and not card.timezone:
            problem = "mixes timestamps with and without a time zone. Set the card key `timezone` for those without."
            raise column.fault(zoned != zoned[0], problem)
        parsed = [_parse(texts[zoned == it], bool(it), card, column) for it in zoned.unique()]
    parts = [_in_zone(it, card, column) for it, _ in parsed]
    times = pd.DatetimeIndex(parts[0] if len(parts) == 1 else pd.concat(parts).sort_index()).as_unit("us")
    in_utc = all(it.dt.tz for it, _ in parsed) and midnights(times.tz_convert("UTC"))
    return Stamps(times[codes], f"{parsed[0][1]}, {times.tz or 'no zone'}", in_utc)


def _plain(texts: pd.Series) -> pd.Series | None:
    """ISO stamps with no zone, which most files have. A folder of thousands should not try every other spelling."""
    try:
        return pa.array(texts).cast(pa.timestamp("us")).to_pandas()
    except pa.ArrowInvalid:
        return None


def _in_zone(times: pd.Series, card: Card, column: _Column) -> pd.Series:
    if not card.timezone:
        return times
    if times.dt.tz:
        return times.dt.tz_convert(card.timezone)
    local = times.dt.tz_localize(card.timezone, ambiguous="NaT", nonexistent="NaT")
    if local.hasnans:
        raise column.fault(
            local.isna(), f"is in an hour that {card.timezone} skips or repeats. Write it with its UTC offset."
        )
    return local


def _parse(texts: pd.Series, zoned: bool, card: Card, column: _Column) -> tuple[pd.Series, str]:
    if card.date_format and not (times := _to_times(texts, card.date_format, zoned)).hasnans:
        return times, card.date_format
    if texts.str.fullmatch(r"\d{9,19}").all() and not _is_compact(texts):
        return _epochs(texts, column), "since 1970"
    if texts.str.fullmatch(r"-?[1-6]?\d{1,4}(\.\d+)?").all():
        numbers = texts.astype(float)
        if card.date_format in _DAY_ZERO or (numbers >= 2_200).any():  # smaller ones are years
            origin = str(card.date_format) if card.date_format in _DAY_ZERO else _day_zero(numbers, column)
            return _days_since(origin, numbers), f"days since {_DAY_ZERO[origin]}"

    # The card's pattern is for the files that need it. Its other tables may still have ISO dates.
    patterns = [card.date_format, _ISO] if card.date_format else _patterns(texts.iloc[0])
    readings = {pattern: _to_times(texts, pattern, zoned) for pattern in patterns}
    whole = [pattern for pattern, times in readings.items() if not times.hasnans]
    if not whole:
        closest = min(readings.values(), key=lambda times: times.isna().sum())
        raise column.fault(
            closest.isna(), "is not a date like the others. Correct it, or set the card key `date_format`."
        )
    times = readings[whole[0]]
    for other in whole[1:]:
        if (differs := readings[other] != times).any():
            problem = "may be day first or month first. Set the card key `date_format`, for example to '%d/%m/%Y'."
            raise column.fault(differs, problem)
    for other in sorted(readings.keys() - {*whole, _ISO}):
        read = readings[other].notna()
        remedy = "Set the card key `date_format`."
        column.infer(f"the dates are {whole[0]}, not {other}", remedy, read & (readings[other] != times), ~read)
    if "%y" in whole[0] and not card.date_format:
        _check_short_years(texts, times, whole[0], zoned, column)
    if zoned and not card.timezone:
        # Local midnights are dates. In UTC they would move with daylight saving, some to the day before.
        if (dates := texts.str.contains(_LOCAL_MIDNIGHT)).all():
            return texts.map(lambda text: pd.Timestamp(text).tz_localize(None)), "local midnights as dates"
        column.infer("the stamps are times and not dates", "Set the card key `timezone`.", dates, ~dates)
    return times, "year first" if whole[0] == _ISO else whole[0]


def _days_since(origin: str, numbers: pd.Series) -> pd.Series:
    return (pd.Timestamp(_DAY_ZERO[origin]) + pd.to_timedelta(numbers, "D")).dt.round("s")


def _day_zero(numbers: pd.Series, column: _Column) -> str:
    """Whose day numbers these are: the only reading that lands in our era, or else the only one with no weekends."""
    readings = {origin: _days_since(origin, numbers) for origin in ("excel", "sas", "unix")}
    absurd = {it: numbers < 10_000 if it == "excel" else times.dt.year >= 2040 for it, times in readings.items()}
    # New York traded on Saturdays until 1952.
    unlikely = {it: absurd[it] | ((times.dt.day_of_week > 4) & (numbers > 0)) for it, times in readings.items()}
    fitting = [origin for origin in readings if not absurd[origin].any()]
    if fitting != ["excel"]:
        fitting = [origin for origin in readings if not unlikely[origin].any()]
    remedy = "Set the card key `date_format` to excel, sas, stata or unix."
    everywhere = numbers.notna()
    if len(fitting) != 1:
        excel, sas, unix = (times.iloc[0].date() for times in readings.values())
        raise column.fault(everywhere, f"is {excel} in Excel, {sas} in SAS or Stata, and {unix} in Unix days. {remedy}")
    for other in sorted(readings.keys() - set(fitting)):
        column.infer(f"the day numbers are those of {fitting[0]}, not {other}", remedy, everywhere, unlikely[other])
    return fitting[0]


def _check_short_years(texts: pd.Series, times: pd.Series, pattern: str, zoned: bool, column: _Column) -> None:
    if (late := times.dt.year > 2050).any():
        raise column.fault(late, "may be of this century or the last. Write its year in full.")
    # Read the wrong way round, days become years, and a history is scattered over decades.
    parts = iter(["%y", "%m", "%d"])
    other = _to_times(texts, re.sub("%[dmy]", lambda _: next(parts), pattern), zoned) if "%m" in pattern else times
    if not other.hasnans and other.max() - other.min() < times.max() - times.min():
        raise column.fault(
            other != times, "may be year first. Set the card key `date_format`, for example to '%y/%m/%d'."
        )


def _is_compact(texts: pd.Series) -> bool:
    return bool(texts.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})").all())


def _epochs(texts: pd.Series, column: _Column) -> pd.Series:
    """Seconds, milliseconds, microseconds or nanoseconds: only one of them lands in our era."""
    digits = texts.str.len().to_numpy()
    thousands: NDArray[np.int64] = (digits - 8) // 3
    ticks = texts.astype("uint64[pyarrow]").to_numpy(np.uint64)
    micro = (ticks // np.where(thousands == 3, 1_000, 1).astype(np.uint64)).astype(np.int64)
    times = pd.Series(pd.to_datetime(micro * 1_000 ** np.maximum(2 - thousands, 0), unit="us", utc=True), texts.index)
    if (odd := ~times.dt.year.between(1971, 2199)).any():
        raise column.fault(
            odd, "is not a Unix timestamp like the others. Correct it, or set the card key `date_format`."
        )
    return times


def _to_times(texts: pd.Series, pattern: str, zoned: bool) -> pd.Series:
    try:
        return pd.to_datetime(texts, format=pattern, errors="coerce", utc=zoned)
    except (ValueError, re.error) as error:
        raise DataError(f"Dates can't be read with the pattern {pattern!r}: {error}") from None


def _patterns(first: str) -> Iterator[str]:
    """Every way that the first stamp can be read."""
    yield _ISO
    if re.match(r"\d{4}-\d\d-\d\d(?!.*[AP]M)", first):
        return
    short_year = re.match(r"(\d\d?[-/. ]\w+[-/. ])(\d\d)\b(.*)", first)
    # pandas guesses no two-digit year and no abbreviation for May, so show it a stamp without those.
    model = re.sub(r"(?i)\bmay\b", "Mar", f"{short_year[1]}20{short_year[2]}{short_year[3]}" if short_year else first)
    for day_first in (False,) if re.match(r"\d{4}", first) else (False, True):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            pattern = guess_datetime_format(model, dayfirst=day_first)
        if pattern and "%d" in pattern:
            pattern = pattern.replace("%Y", "%y") if short_year else pattern
            yield pattern
            if re.match(r"%[dm]\W%[dm]", pattern):  # so that the readings don't depend on which stamp is first
                yield re.sub(r"(%[dm])(\W)(%[dm])", r"\3\2\1", pattern)
