"""One table, long or wide, as a frame of `timestamp`, `symbol` and a float column per field."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError, some
from aqua_kit.market.card import Card
from aqua_kit.market.cells import decimal_mark, read_numbers, read_times
from aqua_kit.market.columns import ROLES, assign_roles, field_name, identifier, is_readable
from aqua_kit.market.tables import Table

Readings = dict[str, str]
"""How each column was understood."""


def to_frame(table: Table, card: Card, readings: Readings) -> pd.DataFrame:
    ignored = {identifier(header) for header in card.ignore}
    headers = [header for header in table.cells if identifier(header) not in ignored]
    readings.update({header: "left out by the card" for header in table.cells if header not in headers})
    if table.cells.empty or not headers:
        raise DataError(f"{table.origin} has no rows.")
    # DAY, SYM and TIME are tickers too, and then their columns hold prices.
    keys = {*ROLES["timestamp"], *ROLES["symbol"]}
    plausible = [h for h in headers if identifier(h) not in keys or not _has_fractions(table.cells[h])]
    roles = assign_roles(plausible, card.columns)
    if "timestamp" not in roles and identifier(headers[0]).startswith(("unnamed", "index", "level")):
        roles["timestamp"] = headers[0]
    if "timestamp" not in roles:
        raise _lacks(table, "timestamp")
    clock = next((h for h in plausible if identifier(h) == "time" and h != roles["timestamp"]), None)
    times = read_times(_with_time_of_day(table, roles["timestamp"], clock), roles["timestamp"], card)
    used = {roles["timestamp"]: "timestamp", clock: "time of day", roles.get("symbol"): "symbol"}
    readings.update({header: reading for header, reading in used.items() if header})
    rest = [header for header in headers if header not in used]
    decimal = decimal_mark(table, rest, card)
    if roles.keys() & {"close", "adj_close"}:
        return _long(table, times, rest, roles, decimal, readings)
    if "symbol" in roles or _names_fields(rest):
        raise _lacks(table, "close")
    return _wide(table, times, rest, decimal, readings)


def _has_fractions(column: pd.Series) -> bool:
    return any(re.fullmatch(r"\d{1,7}[.,]\d*[1-9]0*", str(cell)) for cell in column.dropna()[:20])


def _names_fields(headers: list[str]) -> bool:
    """Whether headers are one symbol's fields, not symbols. LOW and OPEN alone are tickers."""
    words = {identifier(header).rpartition("_")[2] for header in headers}
    return "volume" in words or len(words & {"open", "high", "low", "close"}) > min(2, len(headers) / 2)


def _long(
    table: Table, times: pd.DatetimeIndex, headers: list[str], roles: dict[str, str], decimal: str, readings: Readings
) -> pd.DataFrame:
    columns = {"timestamp": times, "symbol": _symbols(table, roles.get("symbol"))}
    role_of = {header: role for role, header in roles.items()}
    for header in headers:
        # Traded value keeps the name it came with, such as quote_volume.
        name = field_name(header) if identifier(header) in ROLES["amount"] else role_of.get(header, field_name(header))
        if name in columns:
            raise DataError(f"{table.origin} has two columns that read as {name}. Set the card key `ignore` to one.")
        if name == "sector":
            columns[name], readings[header] = table.cells[header].astype("str"), "sector, as on each symbol's first row"
        elif header not in role_of and not is_readable(name):
            readings[header] = "left out: a time, row number or adjustment, which no search may read"
        elif (values := read_numbers(table, header, decimal, required=header in role_of)) is None:
            readings[header] = "left out: not numbers"
        else:
            columns[name] = _finite(values)
            readings[header] = "adjusted close, which prices are scaled to" if name == "adj_close" else name
    return pd.DataFrame(columns, index=table.cells.index)


def _wide(table: Table, times: pd.DatetimeIndex, headers: list[str], decimal: str, readings: Readings) -> pd.DataFrame:
    symbols = [header for header in headers if not header.startswith("Unnamed")]
    closes = [read_numbers(table, symbol, decimal, required=False) for symbol in symbols]
    texts = [symbol for symbol, column in zip(symbols, closes, strict=True) if column is None]
    if texts or not symbols:
        raise _lacks(
            table, "close", f" If each column is a symbol's closes, set `ignore: [{some(texts)}]`." * bool(texts)
        )
    readings[some(symbols, 3)] = "the close of the symbol that each names"
    long = {
        "timestamp": times.repeat(len(symbols)),
        "symbol": pd.array(np.tile(symbols, len(times)), dtype="str"),
        "close": _finite(np.array(closes).T.ravel()),
    }
    return pd.DataFrame(long, index=table.cells.index.repeat(len(symbols)))


def _with_time_of_day(table: Table, date: str, clock: str | None) -> Table:
    if clock is None or table.cells[date].astype("str").str.contains(":").any():
        return table
    joined = table.cells[date].astype("str") + " " + table.cells[clock].astype("str")
    return replace(table, cells=table.cells.assign(**{date: joined}))


def _symbols(table: Table, header: str | None) -> pd.Series | str:
    if header is None:
        # From a partition's folder, as in symbol=AAPL/, or from the file's name less the month that it covers.
        path = Path(table.origin)
        parts = (folder.partition("=") for folder in path.parts[:-1])
        named = (value for key, _, value in parts if value and identifier(key) in ROLES["symbol"])
        return next(named, re.sub(r"(?<=\w)[-_ ](19|20)\d\d([-_]\d\d){1,2}$", "", path.stem))
    symbols = table.cells[header].astype("str").str.strip()
    if (blank := symbols.isna() | (symbols == "")).any():
        raise table.fault(header, blank, "should be a symbol. Mend or remove the row.")
    return symbols


def _finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(np.abs(values) <= np.finfo(np.float32).max, values, np.nan)


def _lacks(table: Table, role: str, hint: str = "") -> DataError:
    return DataError(
        f"{table.origin} has no {role} column (such as {some(ROLES[role][:3])}), only {some(table.cells, 12)}. "
        f"Rename one, or set the card key `columns: {{{role}: NAME}}`.{hint}"
    )
