"""Columns of cells as numbers and times. What is ambiguous is an error that names the card key to set."""

import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype
from pandas.tseries.api import guess_datetime_format

from aqua_kit.errors import DataError
from aqua_kit.market.card import Card
from aqua_kit.market.tables import Table

_BLANK = r"(?i)na|nan|n/a|#n/a|null|none|\.|-+|–|—|-?inf(inity)?"
_DRESS = "[$€£¥' \u00a0\u202f\u2019]"
_NUMBER = {
    ".": r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?",
    ",": r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?",
}
_OFFSET = r"\d:\d\d.*(?:Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)$"


def decimal_mark(table: Table, headers: list[str], card: Card) -> str:
    """The mark under which more of the file's numbers make sense."""
    if card.decimal:
        return card.decimal
    texts = {header: _bare(table.cells[header]) for header in headers if not is_numeric_dtype(table.cells[header])}
    if not any(text.str.contains(",", regex=False).any() for text in texts.values()) and table.separator != ";":
        return "."
    fits = {mark: sum(int(t.str.fullmatch(_NUMBER[mark]).sum()) for t in texts.values()) for mark in _NUMBER}
    if fits["."] == fits[","]:
        for header, text in texts.items():
            either = text.str.fullmatch(r"[-+]?\d{1,3}[.,]\d{3}")
            if either.any():
                raise table.fault(header, either, "may have decimals or thousands. Set the card key `decimal`.")
    return max(fits, key=fits.__getitem__)


def read_numbers(table: Table, header: str, decimal: str, required: bool) -> NDArray[np.float64] | None:
    """A column's values. One that is not `required` and holds mostly text gives None."""
    column = table.cells[header]
    if is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    text = _bare(column)
    valid = text.str.fullmatch(_NUMBER[decimal]) & text.str.contains(r"^[-+]?[.,]?\d")
    bad = text.notna() & ~valid
    if not required and bad.sum() > valid.sum():
        return None
    if bad.any():
        raise table.fault(header, bad, "is not a number. Mend it, or leave the cell empty.")
    plain = text.str.replace("." if decimal == "," else ",", "", regex=False).str.replace(",", ".", regex=False)
    return plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


def _bare(column: pd.Series) -> pd.Series:
    if column.dtype == object:  # which may hold bytes or decimals
        column = column.map(str, na_action="ignore")
    text = column.astype("str").str.replace(_DRESS, "", regex=True).str.replace("−", "-", regex=False)
    return text.mask(text.str.fullmatch(_BLANK) | (text == "")).str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def read_times(table: Table, header: str, card: Card) -> pd.DatetimeIndex:
    column = table.cells[header]
    if column.isna().any():
        raise table.fault(header, column.isna(), "should be a date. Mend or remove the row.")
    codes, distinct = pd.factorize(column)
    if is_datetime64_any_dtype(column):
        times = pd.DatetimeIndex(distinct)
    else:
        times = _parse_times(pd.Series(distinct).astype("str"), codes, table, header, card)
    if card.timezone:
        try:
            times = times.tz_convert(card.timezone) if times.tz else times.tz_localize(card.timezone)
        except ValueError:
            raise DataError(
                f"{table.origin}, column {header}: a stamp falls in an hour that {card.timezone} skips or repeats. "
                "Write the stamps with their UTC offset."
            ) from None
    return times.as_unit("us")[codes]


def _parse_times(texts: pd.Series, codes: NDArray[np.intp], table: Table, header: str, card: Card) -> pd.DatetimeIndex:
    def fault(bad: NDArray[np.bool_], problem: str) -> DataError:
        return table.fault(header, pd.Series(np.asarray(bad)[codes], index=table.cells.index), problem)

    if card.date_format is None and texts.str.fullmatch(r"\d{9,19}(\.0*)?").all() and not _is_compact(texts):
        # Epoch seconds, milliseconds, microseconds or nanoseconds: only one of them lands in our era.
        ticks = texts.str.replace(r"\.0*$", "", regex=True).map(int)
        micro = [tick * 1000**2 // 1000 ** (max(len(str(tick)) - 8, 0) // 3) for tick in ticks]
        return pd.to_datetime(micro, unit="us", utc=True)

    zoned = texts.str.contains(_OFFSET).to_numpy()
    if zoned.any() and not zoned.all():
        raise fault(zoned != zoned[0], "mixes stamps with and without a time zone. Write them all one way.")
    readings = [
        _to_times(texts, pattern, bool(zoned[0]))
        for pattern in ([card.date_format] if card.date_format else _patterns(texts[0]))
    ]
    whole = [times for times in readings if not times.hasnans]
    if not whole:
        closest = min(readings, key=lambda times: times.isna().sum())
        raise fault(closest.isna(), "is not a date like the others. Mend it, or set the card key `date_format`.")
    for other in whole[1:]:
        if not other.equals(whole[0]):
            problem = "may be day first or month first. Set the card key `date_format`, to '%d/%m/%Y' for one."
            raise fault(other != whole[0], problem)
    if zoned[0] and texts.str.contains(r"[ T]00:00(?::00)?(?:\.0*)? ?[-+]").all() and not card.timezone:
        # Local midnights are dates. In UTC they would move with daylight saving, some to the day before.
        return pd.DatetimeIndex([pd.Timestamp(text).tz_localize(None) for text in texts])
    return whole[0]


def _is_compact(texts: pd.Series) -> bool:
    return bool(texts.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})").all())


def _to_times(texts: pd.Series, pattern: str, zoned: bool) -> pd.DatetimeIndex:
    try:
        return pd.DatetimeIndex(pd.to_datetime(texts, format=pattern, errors="coerce", utc=zoned))
    except (ValueError, re.error) as error:
        raise DataError(f"Dates can't be read with the pattern {pattern!r}: {error}") from None


def _patterns(first: str) -> Iterator[str]:
    """Every way that the first stamp can be read."""
    yield "ISO8601"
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
            yield from {pattern, pattern.replace("%b", "%B")}
