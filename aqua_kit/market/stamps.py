"""A column of cells as times. What is ambiguous is an error that names the card key to set."""

import re
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api.types import is_datetime64_any_dtype
from pandas.tseries.api import guess_datetime_format

from aqua_kit.errors import DataError
from aqua_kit.market.card import Card
from aqua_kit.market.tables import Table

_OFFSET = r"\d:\d\d.*(?:Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)$"
_ISO = "ISO8601"

Fault = Callable[[pd.Series, str], DataError]
"""Makes the error for the first of the distinct texts that a mask marks."""


def read_times(table: Table, header: str, card: Card) -> tuple[pd.DatetimeIndex, str]:
    """The times, and how they were read."""
    column = table.cells[header]
    if column.hasnans:
        raise table.fault(header, column.isna(), "should be a date. Mend or remove the row.")
    codes, distinct = pd.factorize(column)

    def fault(bad: pd.Series, problem: str) -> DataError:
        return table.fault(header, pd.Series(np.isin(codes, bad.index[bad]), table.cells.index), problem)

    if is_datetime64_any_dtype(column):
        times, how = _in_zone(pd.Series(distinct), card, fault), "stored as times"
    elif not card.date_format and (plain := _plain(pd.Series(distinct).astype("str"))) is not None:
        times, how = _in_zone(plain, card, fault), "year first"
    else:
        texts = pd.Series(distinct).astype("str").str.replace(r"^(\d+)\.0*$", r"\1", regex=True)
        if not card.date_format:
            texts = texts.str.replace(r"^(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3", regex=True)
        zoned = texts.str.contains(_OFFSET)
        if zoned.nunique() > 1 and not card.timezone:
            problem = "mixes stamps with and without a time zone. Set the card key `timezone` for those without."
            raise fault(zoned != zoned[0], problem)
        parsed = [_parse(texts[zoned == it], bool(it), card, fault) for it in zoned.unique()]
        times, how = pd.concat(_in_zone(it, card, fault) for it, _ in parsed).sort_index(), parsed[0][1]
    return pd.DatetimeIndex(times).as_unit("us")[codes], f"{how}, {times.dt.tz or 'no zone'}"


def _plain(texts: pd.Series) -> pd.Series | None:
    """ISO stamps with no zone, which most files have. A folder of thousands should not try every other spelling."""
    try:
        return pa.array(texts).cast(pa.timestamp("us")).to_pandas()
    except pa.ArrowInvalid:
        return None


def _in_zone(times: pd.Series, card: Card, fault: Fault) -> pd.Series:
    if not card.timezone:
        return times
    if times.dt.tz:
        return times.dt.tz_convert(card.timezone)
    local = times.dt.tz_localize(card.timezone, ambiguous="NaT", nonexistent="NaT")
    if local.hasnans:
        raise fault(local.isna(), f"is in an hour that {card.timezone} skips or repeats. Write it with its UTC offset.")
    return local


def _parse(texts: pd.Series, zoned: bool, card: Card, fault: Fault) -> tuple[pd.Series, str]:
    if card.date_format and not (times := _to_times(texts, card.date_format, zoned)).hasnans:
        return times, card.date_format
    if texts.str.fullmatch(r"\d{9,19}").all() and not _is_compact(texts):
        return _epochs(texts, fault), "since 1970"
    if texts.str.fullmatch(r"[1-6]\d{4}(\.\d+)?").all():
        return (pd.Timestamp("1899-12-30") + pd.to_timedelta(texts.astype(float), "D")).dt.round("s"), "Excel's days"

    # The card's pattern is for the files that need it. Its other tables may still have ISO dates.
    patterns = [card.date_format, _ISO] if card.date_format else _patterns(texts.iloc[0])
    readings = {pattern: _to_times(texts, pattern, zoned) for pattern in patterns}
    whole = [pattern for pattern, times in readings.items() if not times.hasnans]
    if not whole:
        closest = min(readings.values(), key=lambda times: times.isna().sum())
        raise fault(closest.isna(), "is not a date like the others. Mend it, or set the card key `date_format`.")
    times = readings[whole[0]]
    for other in whole[1:]:
        if (differs := readings[other] != times).any():
            problem = "may be day first or month first. Set the card key `date_format`, to '%d/%m/%Y' for one."
            raise fault(differs, problem)
    if "%y" in whole[0] and not card.date_format:
        _check_short_years(texts, times, whole[0], zoned, fault)
    if zoned and not card.timezone and texts.str.contains(r"[ T]00:00(?::00)?(?:\.0*)? ?[-+]").all():
        # Local midnights are dates. In UTC they would move with daylight saving, some to the day before.
        return texts.map(lambda text: pd.Timestamp(text).tz_localize(None)), "local midnights as dates"
    return times, "year first" if whole[0] == _ISO else whole[0]


def _check_short_years(texts: pd.Series, times: pd.Series, pattern: str, zoned: bool, fault: Fault) -> None:
    if (late := times.dt.year > 2050).any():
        raise fault(late, "may be of this century or the last. Write its year in full.")
    # Read the wrong way round, days become years, and a history is scattered over decades.
    parts = iter(["%y", "%m", "%d"])
    other = _to_times(texts, re.sub("%[dmy]", lambda _: next(parts), pattern), zoned) if "%m" in pattern else times
    if not other.hasnans and other.max() - other.min() < times.max() - times.min():
        raise fault(other != times, "may be year first. Set the card key `date_format`, to '%y/%m/%d' for one.")


def _is_compact(texts: pd.Series) -> bool:
    return bool(texts.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})").all())


def _epochs(texts: pd.Series, fault: Fault) -> pd.Series:
    """Seconds, milliseconds, microseconds or nanoseconds: only one of them lands in our era."""
    digits = texts.str.len().to_numpy()
    thousands: NDArray[np.int64] = (digits - 8) // 3
    ticks = texts.astype("uint64[pyarrow]").to_numpy(np.uint64)
    micro = (ticks // np.where(thousands == 3, 1_000, 1).astype(np.uint64)).astype(np.int64)
    times = pd.Series(pd.to_datetime(micro * 1_000 ** np.maximum(2 - thousands, 0), unit="us", utc=True), texts.index)
    if (odd := ~times.dt.year.between(1971, 2199)).any():
        raise fault(odd, "is not a time since 1970 like the others. Mend it, or set the card key `date_format`.")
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
            yield from (pattern, pattern.replace("%b", "%B"))
