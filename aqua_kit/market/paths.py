"""What the path of a file says of its rows: whose they are, and of which day."""

import re
from pathlib import PurePath

import pandas as pd

from aqua_kit.market.columns import ROLES, identifier
from aqua_kit.market.files import SUFFIXES

_ARCHIVE_NAME = re.compile(r"(?:.*[a-z]_)?(\w+)-(?:\d+[smhdw]|1mo|metrics|fundingRate)-\d{4}-\d\d(?:-\d\d)?")
_PERIOD = re.compile(r"(?:(.*\w)[-_ ])?((?:19|20)\d\d)(?:[-_]?(?:[01]\d(?:[-_]?[0-3]\d)?|Q[1-4]))?")


def symbol_in_path(origin: str, times: pd.DatetimeIndex) -> str:
    """From a partition's folder, as in symbol=AAPL/, or from the file's name less the period that it covers."""
    path, name = PurePath(origin), bare_name(origin)
    for key, _, value in (folder.partition("=") for folder in path.parts[:-1]):
        if value and identifier(key) in ROLES["symbol"]:
            return value
    if archive := _ARCHIVE_NAME.fullmatch(name):
        return archive[1]
    if re.fullmatch(r"[0-3]?\d", name) and path.parent.name.isdigit():  # as in AAPL/2024/01.csv
        return next((above.name for above in path.parents if not is_period(above.name)), "") or name
    period = _PERIOD.fullmatch(name)
    # 2002 is a ticker too, so a number is a period only if it is a month or a day, or the rows are of that year.
    if period and (re.search(r"\d{4}[-_]\d\d", name) or (times.year == int(period[2])).mean() > 0.95):
        # A name may give the first day as well as the last.
        symbol = re.sub(r"[-_ ]?(?:19|20)\d\d[-_]?[01]\d[-_]?[0-3]\d(?:[-_ ]to)?$", "", period[1] or "")
        folder = (
            path.parent.parent if name.startswith(path.parent.name) and is_period(path.parent.name) else path.parent
        )
        return symbol or _stem(folder.name) or name
    return name


def day_in_path(origin: str) -> str | None:
    day = re.fullmatch(r"(?:.*[-_ ])?((?:19|20)\d\d-?[01]\d-?[0-3]\d)", bare_name(origin))
    return day[1] if day else None


def is_period(folder: str) -> bool:
    """Whether a folder is named for a year, a month or a day."""
    return bool(re.fullmatch(r"(19|20)\d\d|[0-3]?\d", folder))


def bare_name(origin: str) -> str:
    return _stem(PurePath(origin).name)


def _stem(name: str) -> str:
    """Without the suffixes of files alone, since 000001.SZ is a symbol."""
    return re.sub(rf"(?i)({'|'.join(map(re.escape, SUFFIXES))})+$", "", name)
