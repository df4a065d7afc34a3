"""One table, long or wide, as a time, a symbol and some numbers for each row."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.actions import action_column
from aqua_kit.market.card import Card
from aqua_kit.market.cells import decimal_mark, read_numbers
from aqua_kit.market.columns import ROLES, assign_roles, field_name, identifier, is_readable
from aqua_kit.market.inference import Inference
from aqua_kit.market.paths import bare_name, day_in_path, symbol_in_path
from aqua_kit.market.stamps import read_times
from aqua_kit.market.tables import Table

Readings = dict[str, str]
"""How each column was understood."""
Values = dict[str, NDArray[np.float64]]

_FIELD_FILES = ("open", "high", "low", "close", "volume", "amount", "adj_close", "vwap")
_MARKUP = r"[\x00-\x1f]|</\w+>|\*\*"


@dataclass(frozen=True)
class Part:
    origin: str
    numbers: pd.Index
    """The row of the file that each row came from."""
    times: pd.DatetimeIndex
    symbols: pd.Categorical
    values: Values
    sectors: pd.Categorical | None = None
    one_field: bool = False
    """Whether other tables are meant to hold the other fields."""
    utc_midnights: bool = False
    inferences: tuple[Inference, ...] = ()


@dataclass
class Reading:
    """A table being read: its times, and the columns that are left."""

    table: Table
    card: Card
    readings: Readings
    key: str = "columns"
    """The card key that names this table's columns."""
    roles: dict[str, str] = field(init=False)
    rest: list[str] = field(init=False)

    def __post_init__(self) -> None:
        table, card = self.table, self.card
        ignored = {identifier(header) for header in card.ignore}
        headers = [header for header in table.cells if identifier(header) not in ignored]
        self.readings.update({header: "left out by the card" for header in table.cells if header not in headers})
        if table.cells.empty or not headers:
            raise DataError(f"{table.origin} has no rows.")
        # DAY, SYM and TIME are tickers too, and then their columns hold prices.
        keys = {*ROLES["timestamp"], *ROLES["symbol"]} - {"timestamp", "date", "datetime"}
        plausible = [h for h in headers if identifier(h) not in keys or not _has_fractions(table.cells[h])]
        roles = self.roles = assign_roles(plausible, card.columns)
        day = day_in_path(table.origin)
        if "timestamp" not in roles and "symbol" in roles and day:
            # A file for each day.
            table = self.table = replace(table, cells=table.cells.assign(**{"(file name)": day}))
            roles["timestamp"] = "(file name)"
        if "timestamp" not in roles and identifier(headers[0]).startswith(("unnamed", "index", "level")):
            roles["timestamp"] = headers[0]
        if "timestamp" not in roles:
            raise self.lacks("timestamp")
        stamp = roles["timestamp"]
        clock = next((h for h in plausible if identifier(h) in ("time", "时间") and h != stamp), None)
        stamps = read_times(_with_time_of_day(table, stamp, clock), stamp, card)
        self.times, self._utc_midnights = stamps.times, stamps.utc_midnights
        used = {stamp: f"timestamp ({stamps.how})", clock: "time of day", roles.get("symbol"): "symbol"}
        self.readings.update({header: reading for header, reading in used.items() if header})
        self.rest = [header for header in headers if header not in used]
        self.decimal = decimal_mark(table, self.rest, card)

    def bars(self) -> Part:
        tickers = self._are_tickers()
        if self.roles.keys() & {"close", "adj_close"} and not tickers:
            role_of = {header: role for role, header in self.roles.items()}
            # Traded value keeps the name it came with, such as quote_volume.
            return self.long(
                {h: field_name(h) if identifier(h) in ROLES["amount"] else it for h, it in role_of.items()}
            )
        if "symbol" in self.roles or self.table.symbol or (_names_fields(self.rest) and not tickers):
            raise self.lacks("close")
        name = identifier(bare_name(self.table.origin))
        own = next((it for it in _FIELD_FILES if name in ROLES.get(it, [it]) and len(name) > 1), None)
        part = self.wide(own or "close")
        if own is None and (part.values["close"] < 0).sum() > np.isfinite(part.values["close"]).sum() / 10:
            raise DataError(
                f"{self.table.origin} has too many negative values to hold prices. Give closes, not returns."
            )
        return replace(part, one_field=own is not None)

    def _are_tickers(self) -> bool:
        """Whether this is a wide table in which some symbols are named like prices, as C, H, L, O and LAST are."""
        close = identifier(self.roles.get("close", ""))
        if close not in ("c", "last", "price") or "symbol" in self.roles or self.table.symbol or self.card.columns:
            return False
        others = [header for header in self.rest if header not in self.roles.values()]
        return len(others) > max(len(self.rest) / 2, 5) and all(re.fullmatch(r"[A-Z\d.\-]{1,10}", it) for it in others)

    def long(self, named: dict[str, str], symbol: str | None = None) -> Part:
        """`named` are the headers that must hold numbers, and their fields. Other columns are read if they do."""
        table, readings, sectors = self.table, self.readings, None
        values: Values = {}
        for header in self.rest:
            name = named.get(header, field_name(header))
            name = (action := action_column(name)) or name
            if name in values or name in ("timestamp", "symbol"):
                raise DataError(
                    f"{table.origin} has two columns that read as {name}. Set the card key `ignore` to one."
                )
            if name == "sector":
                sectors, readings[header] = _words(table, header), "sector, as on each symbol's first row"
            elif header not in named and not action and not is_readable(name):
                readings[header] = "left out: a time, row number or adjustment, which no search may read"
            elif (column := read_numbers(table, header, self.decimal, required=header in named)) is None:
                readings[header] = "left out: not numbers"
            else:
                values[name] = _finite(column)
                readings[header] = "adjusted close, which prices are scaled to" if name == "adj_close" else name
                readings[header] += " (decimal comma)" * (self.decimal == ",")
        return self._noted(Part(table.origin, table.cells.index, self.times, self._symbols(symbol), values, sectors))

    def wide(self, name: str) -> Part:
        table = self.table
        symbols = [header for header in self.rest if not header.startswith("Unnamed")]
        columns = [read_numbers(table, symbol, self.decimal, required=False) for symbol in symbols]
        texts = [symbol for symbol, column in zip(symbols, columns, strict=True) if column is None]
        if texts or not symbols:
            hint = f" If each column is a symbol's {name}, set `ignore: [{some(texts)}]`."
            raise self.lacks(name, hint * bool(texts))
        self.readings[f"{some(symbols, 3)}{f' in {bare_name(table.origin)}' * (name != 'close')}"] = (
            f"the {name} of the symbol that each names"
        )
        codes = np.tile(np.arange(len(symbols), dtype=np.int32), len(self.times))
        part = Part(
            table.origin,
            table.cells.index.repeat(len(symbols)),
            self.times.repeat(len(symbols)),
            pd.Categorical.from_codes(codes, pd.Index(symbols, dtype="str")),
            {name: _finite(np.column_stack([column for column in columns if column is not None]).ravel())},
        )
        return self._noted(part)

    def _noted(self, part: Part) -> Part:
        return replace(part, utc_midnights=self._utc_midnights, inferences=tuple(self.table.inferences))

    def lacks(self, role: str, hint: str = "") -> DataError:
        origin, headers = self.table.origin, list(self.table.cells)
        if named := self.card.columns.get(role):
            return DataError(f"The card names a column {named}, which {origin} lacks.{suggest(named, headers)}")
        return DataError(
            f"{origin} has no {role} column (such as {some(ROLES.get(role, [role])[:3])}), only {some(headers, 12)}. "
            f"Rename one, or set the card key `{self.key}: {{{role}: NAME}}`.{hint}"
        )

    def _symbols(self, symbol: str | None) -> pd.Categorical:
        table, header = self.table, self.roles.get("symbol")
        if header is None:
            if symbol is None:
                symbol = table.symbol or symbol_in_path(table.origin, self.times)
                place = "(second header)" if table.symbol else "(file name)"
                self.readings.setdefault(place, f"symbol, such as {symbol}")
            return pd.Categorical.from_codes(np.zeros(len(self.times), np.int8), pd.Index([symbol], dtype="str"))
        symbols = _words(table, header)
        if (blank := symbols.isna()).any():
            raise table.fault(
                header, pd.Series(blank, table.cells.index), "should be a symbol. Mend or remove the row."
            )
        if (marked := symbols.categories.str.contains(_MARKUP)).any():
            bad = pd.Series(marked[symbols.codes], table.cells.index)
            raise table.fault(header, bad, "has control characters or markup. Leave the symbol alone in its cell.")
        return symbols


def _words(table: Table, header: str) -> pd.Categorical:
    codes, distinct = table.distinct(header)
    if distinct.dtype.kind == "f" and (distinct % 1 == 0).all():  # a blank row turns whole numbers into floats
        distinct = distinct.astype(np.int64)
    merged, words = pd.factorize(pd.Series(distinct).astype("str").str.strip().str.normalize("NFC").replace("", None))
    return pd.Categorical.from_codes(np.append(merged, -1).astype(np.int32)[codes], words)


def _has_fractions(column: pd.Series) -> bool:
    return any(re.fullmatch(r"\d{1,7}[.,]\d*[1-9]0*", str(cell)) for cell in column.dropna()[:20])


def _names_fields(headers: list[str]) -> bool:
    """Whether headers are one symbol's fields, not symbols. LOW and OPEN alone are tickers."""
    words = {identifier(header).rpartition("_")[2] for header in headers}
    return "volume" in words or len(words & {"open", "high", "low", "close"}) > min(2, len(headers) / 2)


def _with_time_of_day(table: Table, date: str, clock: str | None) -> Table:
    if clock is None:
        return table
    days = table.cells[date].astype("str").str.removesuffix(" 00:00:00")
    if days.str.contains(":").any():
        return table
    # 93000 and 0930 are times too.
    hours = table.cells[clock].astype("str")
    if hours.str.fullmatch(r"\d{1,6}").all():
        if (long := hours.str.len().to_numpy() > 4).any():
            table.inferences.append(Inference("the times have seconds", "Write them as 09:30:00.", ~long, long))
        hours = hours.str.zfill(6) if long.any() else hours.str.zfill(4) + "00"
        hours = hours.str.replace(r"(\d\d)(\d\d)(\d\d)", r"\1:\2:\3", regex=True)
    return replace(table, cells=table.cells.assign(**{date: days + " " + hours}))


def _finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    largest = np.finfo(np.float32).max
    beyond = (values > largest) | (values < -largest)
    return np.where(beyond, np.nan, values) if beyond.any() else values
