"""Long or wide tables as rows: one per time and symbol, as given, in a fixed order."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.calendar import moment
from aqua_kit.market.card import Card
from aqua_kit.market.cells import decimal_mark, read_numbers, read_times
from aqua_kit.market.columns import ROLES, assign_roles, identifier, is_readable
from aqua_kit.market.tables import Table

KEY = ["timestamp", "symbol"]


@dataclass(frozen=True)
class Rows:
    frame: pd.DataFrame
    """`timestamp`, `symbol` and a float column per field."""
    readings: dict[str, str]
    """How each column of the source was understood."""

    def before(self, boundary: str) -> "Rows":
        times = pd.DatetimeIndex(self.frame["timestamp"])
        return replace(self, frame=self.frame[times < moment(boundary, times)])


def read_rows(tables: list[Table], card: Card) -> Rows:
    headers = {identifier(header): header for table in tables for header in table.cells}
    for header in [*card.columns.values(), *card.ignore]:
        if identifier(header) not in headers:
            raise DataError(f"The card names a column {header}, which no file has.{suggest(header, headers.values())}")
    readings: dict[str, str] = {}
    frames = [_frame(table, card, readings) for table in tables]
    zones = {str(frame["timestamp"].dt.tz): table.origin for frame, table in zip(frames, tables, strict=True)}
    if len(zones) > 1:
        clocks = some(f"{origin} ({'no zone' if zone == 'None' else zone})" for zone, origin in zones.items())
        raise DataError(f"Files differ in time zone: {clocks}. Set the card key `timezone`.")
    for role in ("adj_close", "volume"):
        lacking = [table.origin for frame, table in zip(frames, tables, strict=True) if role not in frame]
        if 0 < len(lacking) < len(tables):
            raise DataError(
                f"{some(lacking, 3)} has no {role}, and other files do. Add it, or set the card key `ignore`."
            )
    frame = pd.concat(frames, keys=[table.origin for table in tables])
    fields = sorted(frame.columns.difference(KEY))
    # A halt is the same whether its row is absent or blank.
    frame = _without_repeats(frame[frame[fields].notna().any(axis=1)], fields)
    if frame.empty:
        raise DataError(f"{some(table.origin for table in tables)} has no prices.")
    frame["symbol"] = frame["symbol"].astype("category")
    return Rows(frame[KEY + fields].sort_values(KEY, ignore_index=True), readings)


def _frame(table: Table, card: Card, readings: dict[str, str]) -> pd.DataFrame:
    ignored = {identifier(header) for header in card.ignore}
    headers = [header for header in table.cells if identifier(header) not in ignored]
    readings.update({header: "left out by the card" for header in table.cells if header not in headers})
    if table.cells.empty or not headers:
        raise DataError(f"{table.origin} has no rows.")
    roles = assign_roles(headers, card.columns)
    if "timestamp" not in roles and identifier(headers[0]).startswith(("unnamed", "index", "level")):
        roles["timestamp"] = headers[0]
    if "timestamp" not in roles:
        raise _lacks(table, "timestamp")
    times = read_times(_with_time_of_day(table, roles["timestamp"], headers), roles["timestamp"], card)
    readings[roles["timestamp"]] = "timestamp"
    rest = [header for header in headers if header not in (roles["timestamp"], roles.get("symbol"))]
    decimal = decimal_mark(table, rest, card)
    # LOW and OPEN are tickers, so a few price roles among many columns do not make a table long.
    if not roles.keys() & {"symbol", "close", "adj_close"} and 2 * (len(roles) - 1) <= len(rest):
        return _wide(table, times, rest, decimal, readings)
    if not roles.keys() & {"close", "adj_close"}:
        raise _lacks(table, "close")

    frame = pd.DataFrame({"timestamp": times, "symbol": _symbols(table, roles.get("symbol"))}, index=table.cells.index)
    readings.update({roles["symbol"]: "symbol"} if "symbol" in roles else {})
    role_of = {header: role for role, header in roles.items()}
    for header in rest:
        # Traded value keeps the name it came with, such as quote_volume.
        name = identifier(header) if identifier(header) in ROLES["amount"] else role_of.get(header, identifier(header))
        if name in frame:
            raise DataError(f"{table.origin} has two columns that read as {name}. Set the card key `ignore` to one.")
        if name != "adj_close" and not is_readable(name):
            readings[header] = "left out: a time, row number or adjustment, which no search may read"
        elif (values := read_numbers(table, header, decimal, required=header in role_of)) is None:
            readings[header] = "left out: not numbers"
        else:
            frame[name] = _finite(values)
            readings[header] = "adjusted close, which prices are scaled to" if name == "adj_close" else name
    return frame


def _wide(
    table: Table, times: pd.DatetimeIndex, headers: list[str], decimal: str, readings: dict[str, str]
) -> pd.DataFrame:
    symbols = [header for header in headers if not header.startswith("Unnamed") and header.lower() != "time"]
    closes = [read_numbers(table, symbol, decimal, required=False) for symbol in symbols]
    if not closes or any(column is None for column in closes):
        raise _lacks(table, "close")
    readings[some(symbols, 3)] = "the close of the symbol that each names"
    long = {
        "timestamp": times.repeat(len(symbols)),
        "symbol": pd.array(np.tile(symbols, len(times)), dtype="str"),
        "close": _finite(np.array(closes).T.ravel()),
    }
    return pd.DataFrame(long, index=table.cells.index.repeat(len(symbols)))


def _with_time_of_day(table: Table, date: str, headers: list[str]) -> Table:
    """Join a separate `time` column to the dates."""
    clock = next((header for header in headers if identifier(header) == "time" and header != date), None)
    if clock is None or table.cells[date].astype("str").str.contains(":").any():
        return table
    joined = table.cells[date].astype("str") + " " + table.cells[clock].astype("str")
    return replace(table, cells=table.cells.assign(**{date: joined}))


def _symbols(table: Table, header: str | None) -> pd.Series | str:
    if header is None:
        return Path(table.origin).stem
    symbols = table.cells[header].astype("str").str.strip()
    if (blank := symbols.isna() | (symbols == "")).any():
        raise table.fault(header, blank, "should be a symbol. Mend or remove the row.")
    return symbols


def _finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(np.abs(values) <= np.finfo(np.float32).max, values, np.nan)


def _without_repeats(frame: pd.DataFrame, fields: list[str]) -> pd.DataFrame:
    clashes = frame[frame.duplicated(KEY, keep=False)].drop_duplicates()
    clashes = clashes[clashes.duplicated(KEY, keep=False)].sort_values(KEY, kind="stable")
    if clashes.empty:
        return frame.drop_duplicates(KEY)
    one, other = clashes.iloc[0], clashes.iloc[1]
    field = next(name for name in fields if clashes[name].iloc[:2].nunique(dropna=False) == 2)
    places = " and ".join(f"{origin}, row {row}" for origin, row in clashes.index[:2])
    raise DataError(
        f"{places} are duplicates that disagree: {one['symbol']} at {one['timestamp']} has {field} "
        f"{one[field]:.10g} and {other[field]:.10g}. Remove one, or name the symbol column with the card key `columns`."
    )


def _lacks(table: Table, role: str) -> DataError:
    return DataError(
        f"{table.origin} has no {role} column (such as {some(ROLES[role][:3])}), only {some(table.cells, 12)}. "
        f"Rename one, or set the card key `columns: {{{role}: NAME}}`."
    )
