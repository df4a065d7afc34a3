"""What the path of a file says of its rows: whose they are, and of which day."""

import re
from dataclasses import replace
from pathlib import PurePath
from urllib.parse import unquote

import pandas as pd

from aqua_kit.market.card import Card
from aqua_kit.market.columns import SERIES, TIMES_OF_DAY, assign_roles, identifier, names_an_index
from aqua_kit.market.reading.files import SUFFIXES
from aqua_kit.market.reading.tables import Table

_ARCHIVE_NAME = re.compile(r"(?:.*[a-z]_)?(\w+)-(?:\d+[smhdw]|1mo|metrics|fundingRate)-\d{4}-\d\d(?:-\d\d)?")
_PERIOD = re.compile(r"(?:(.*\w)[-_ ])?((?:19|20)\d\d)(?:[-_]?(?:[01]\d(?:[-_]?[0-3]\d)?|Q[1-4]))?")
_DAY = re.compile(r"(?:.*[-_ ])?((?:19|20)\d\d-?[01]\d-?[0-3]\d)|\D*([0-3]\d[A-Z]{3}(?:19|20)\d\d)\D*")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def symbol_in_path(origin: str, times: pd.DatetimeIndex) -> str:
    """The file's name less the period that it covers, or its folder's."""
    path, name = PurePath(origin), bare_name(origin)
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


def with_partitions(table: Table, card: Card) -> Table:
    """The table with the columns that its folders stand for, as in date=2024-01-02/, where they have a use."""
    if not (found := _partitions(table.origin)):
        return table
    roles, present = assign_roles(list(table.cells), card.columns), set(map(identifier, table.cells))
    if "timestamp" in roles and holds_times_of_day(table, roles["timestamp"]):
        del roles["timestamp"]
    for index in filter(names_an_index, table.cells.columns[:1]):
        if not table.cells[index][:1].astype("str").str.fullmatch(r"\d{1,7}").all():  # times, not row numbers
            roles["timestamp"] = index
    used = {"sector", *SERIES, *map(identifier, [*card.columns.values(), *card.keep])}
    columns = {key: value for key, value in found.items() if key in used and key not in present}
    for role, key in assign_roles(list(found), card.columns).items():
        if role in ("timestamp", "symbol") and role not in roles and not (role == "symbol" and table.symbol):
            columns["date" if role == "timestamp" and key not in used else key] = found[key]
    return replace(table, cells=table.cells.assign(**columns))


def holds_times_of_day(table: Table, header: str) -> bool:
    clock = r"\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?"
    return identifier(header) in TIMES_OF_DAY and any(re.fullmatch(clock, str(it)) for it in table.cells[header][:1])


def _partitions(origin: str) -> dict[str, str | None]:
    """What folders such as symbol=AAPL/ say of every row. Folders of a year, a month and a day give a `date`."""
    pairs = (folder.partition("=") for folder in PurePath(origin).parts[:-1])
    found = {identifier(key): None if value == _NO_VALUE else unquote(value) for key, _, value in pairs if value}
    parts = [found.get(key) or "" for key in ("year", "month", "day")]
    if parts[2].isdigit() and len(parts[2]) <= 2:
        del found["day"]
        if all(parts):
            found.setdefault("date", "-".join(part.zfill(2) for part in parts))
    return found


def day_in_path(origin: str) -> str | None:
    """From a name such as bars_20240102.csv or cm02JAN2024bhav.csv."""
    day = _DAY.fullmatch(bare_name(origin))
    return (day[1] or day[2]) if day else None


def is_period(folder: str) -> bool:
    """Whether a folder is named for a year, a month or a day."""
    return bool(re.fullmatch(r"(19|20)\d\d|[0-3]?\d", folder))


def bare_name(origin: str) -> str:
    return _stem(PurePath(origin).name)


def _stem(name: str) -> str:
    """Without the suffixes of files alone, since 000001.SZ is a symbol."""
    return re.sub(rf"(?i)({'|'.join(map(re.escape, SUFFIXES))})+$", "", name)
