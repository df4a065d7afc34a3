"""One table, long or wide, as a time, a symbol and some numbers for each row."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.card import Card
from aqua_kit.market.columns import (
    PERMANENT_IDS,
    ROLES,
    TIMES_OF_DAY,
    assign_roles,
    field_name,
    group_name,
    identifier,
    is_readable,
    names_a_fate,
    names_an_index,
)
from aqua_kit.market.prices.actions import action_column
from aqua_kit.market.reading import crsp
from aqua_kit.market.reading.cells import decimal_mark, read_numbers, read_words, with_ratios
from aqua_kit.market.reading.inference import Inference
from aqua_kit.market.reading.paths import bare_name, day_in_path, holds_times_of_day, symbol_in_path
from aqua_kit.market.reading.stamps import read_times
from aqua_kit.market.reading.tables import Table, repeated

Readings = dict[str, str]
"""How each column was understood."""
Values = dict[str, NDArray[np.float64]]

_FIELD_FILES = ("open", "high", "low", "close", "volume", "amount", "adj_close", "vwap", "returns")
_MAX_FIELDS = 16
"""Of one symbol, in a table that might pass for a wide one."""
_MARKUP = r"[\x00-\x1f]|</\w+>|\*\*"


@dataclass(frozen=True)
class Part:
    origin: str
    numbers: pd.Index
    """The row of the file that each row came from."""
    times: pd.DatetimeIndex
    symbols: pd.Categorical
    values: Values
    texts: dict[str, pd.Categorical] = field(default_factory=dict)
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
    keyed_by: tuple[str, ...] = PERMANENT_IDS
    """The columns that name the symbols if the table has one, before the usual spellings."""
    roles: dict[str, str] = field(init=False)
    rest: list[str] = field(init=False)

    def __post_init__(self) -> None:
        table, card = self.table, self.card
        ignored = {identifier(header) for header in card.ignore}
        headers = [header for header in table.cells if identifier(table.repeats.get(header, header)) not in ignored]
        self.readings.update({header: "left out by the card" for header in table.cells if header not in headers})
        if table.cells.empty or not headers:
            raise DataError(f"{table.origin} has no rows.")
        # DAY, SYM and TIME are tickers too, and then their columns hold prices.
        keys = {*ROLES["timestamp"], *ROLES["symbol"]} - {"timestamp", "date", "datetime"}
        plausible = [h for h in headers if identifier(h) not in keys or not _holds_prices(h, table.cells[h])]
        present = {identifier(header) for header in plausible}
        preferred = [{"symbol": name} for name in self.keyed_by if name in present]
        roles = self.roles = assign_roles(plausible, (preferred[0] if preferred else {}) | card.columns)
        day = day_in_path(table.origin)
        if day and (holds_times_of_day(table, roles["timestamp"]) if "timestamp" in roles else "symbol" in roles):
            # A file for each day.
            table = self.table = replace(table, cells=table.cells.assign(**{"(file name)": day}))
            roles["timestamp"] = "(file name)"
        if "timestamp" not in roles and names_an_index(headers[0]):
            roles["timestamp"] = headers[0]
        if "timestamp" not in roles:
            raise self.lacks("timestamp")
        stamp = roles["timestamp"]
        clock = next((h for h in plausible if identifier(h) in TIMES_OF_DAY and h != stamp), None)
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
            named = {h: field_name(h) if identifier(h) in ROLES["amount"] else it for h, it in role_of.items()}
            part = self.long(named, actions=True)
            return replace(part, values=crsp.with_events(part.values, self.table, part.times, part.symbols))
        if "symbol" in self.roles or self.table.symbol or (_names_fields(self.rest) and not tickers):
            raise self.lacks("close")
        name = identifier(bare_name(self.table.origin))
        own = next((it for it in _FIELD_FILES if name in ROLES.get(it, [it]) and len(name) > 1), action_column(name))
        part = self.wide(own or "close", name if own else "")
        if own is None:
            self._check_closes(part.values["close"].reshape(len(self.times), -1))
        return replace(part, one_field=own is not None)

    def _check_closes(self, closes: NDArray[np.float64]) -> None:
        """Nothing but its shape says that a table is wide."""
        in_words = sum(header != header.upper() or not header.isascii() for header in self.rest) > len(self.rest) / 2
        if any(re.fullmatch(r"\D*%\D*", header) for header in self.rest) or (in_words and _forms_bars(closes)):
            raise self.lacks("close", " If each column is a symbol's closes, name the file close.csv.")
        if (closes < 0).sum() > np.isfinite(closes).sum() / 10:
            raise DataError(
                f"{self.table.origin} has too many negative values to hold prices. Give closes, not returns."
            )

    def _are_tickers(self) -> bool:
        """Whether this is a wide table in which some symbols are named like prices, as C, H, L, O and LAST are."""
        close = identifier(self.roles.get("close", ""))
        if (
            close not in ("c", "last", "price", "prc")
            or "symbol" in self.roles
            or self.table.symbol
            or self.card.columns
        ):
            return False
        others = [header for header in self.rest if header not in self.roles.values()]
        return len(others) > max(len(self.rest) / 2, 5) and all(re.fullmatch(r"[A-Z\d.\-]{1,10}", it) for it in others)

    def long(self, named: dict[str, str], symbol: str | None = None, actions: bool = False) -> Part:
        """`named` are the headers that must hold numbers, and their fields. Other columns are read if they do.

        Only among bars are there corporate `actions`, which would otherwise become fields that tell of later splits.
        """
        table, readings, texts = self.table, self.readings, {}
        values: Values = {}
        names = [field_name(header) for header in self.rest]
        for header, spelt in zip(self.rest, names, strict=True):
            # As in Change beside Change %.
            name = named.get(header, spelt + "_pct" * ("%" in header and names.count(spelt) > 1))
            action = action_column(name) if actions else None
            name = action or name
            if actions and header in table.repeats and action_column(field_name(table.repeats[header])):
                raise repeated(table.origin, [table.repeats[header]])
            if name in values or name in ("timestamp", "symbol"):
                raise DataError(
                    f"{table.origin} has two columns that read as {name}. Set the card key `ignore` to one."
                )
            if name == "sector":
                texts[name], readings[header] = read_words(table, header), "sector, as on each symbol's first row"
            elif header not in named and not action and not is_readable(name):
                readings[header] = "left out: a time, identifier or adjustment, which no search may read"
            elif (column := self._numbers(header, header, name, header in named)) is None:
                readings[header] = "left out: not numbers"
                if names_a_fate(name):
                    readings[header] = "left out: it may tell which symbols are delisted later"
                elif actions:
                    with suppress(DataError, UnicodeDecodeError):  # a column of lists or bytes
                        texts[group_name(name)] = read_words(table, header)
                        readings[header] = f"text: the grouping {group_name(name)}, as on each symbol's first row"
            else:
                values[name] = column
                readings[header] = "adjusted close, which prices are scaled to" if name == "adj_close" else name
                readings[header] += " (decimal comma)" * (self.decimal == ",")
        return self._noted(Part(table.origin, table.cells.index, self.times, self._symbols(symbol), values, texts))

    def _numbers(self, header: str, spelt: str, name: str, required: bool) -> NDArray[np.float64] | None:
        """The values of the field `name`, which the file calls `spelt`."""
        table = with_ratios(self.table, header, self.decimal) if name == "split_ratio" else self.table
        if action_column(name) and not required and not is_numeric_dtype(table.cells[header]):
            # An action that can't be read must not be dropped as text. A label such as fold1 is no action.
            required = bool(table.distinct(header)[1].astype("str").str.contains(r"\b\d").any())
        values = read_numbers(table, header, self.decimal, required, crsp.has_letter_codes(spelt))
        by_permno = identifier(self.roles.get("symbol", "")) == "permno"
        return None if values is None else crsp.decoded(spelt, name, _finite(values), by_permno)

    def wide(self, name: str, spelt: str = "") -> Part:
        table = self.table
        symbols = [header for header in self.rest if not header.startswith("Unnamed")]
        if twice := [table.repeats[symbol] for symbol in symbols if symbol in table.repeats]:
            raise repeated(table.origin, twice)
        columns = [self._numbers(symbol, spelt, name, required=False) for symbol in symbols]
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
            {name: np.column_stack([column for column in columns if column is not None]).ravel()},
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
        symbols = read_words(table, header)
        if (blank := symbols.isna()).any():
            raise table.fault(
                header, pd.Series(blank, table.cells.index), "should be a symbol. Correct or remove the row."
            )
        if (marked := symbols.categories.str.contains(_MARKUP)).any():
            bad = pd.Series(marked[symbols.codes], table.cells.index)
            raise table.fault(header, bad, "has control characters or markup. Keep only the symbol in its cell.")
        issue = next((it for it in self.rest if identifier(it) == "iid"), None)
        if issue and identifier(header) == "gvkey":  # Compustat's company, which may have several issues
            issues = pd.Series(read_words(table, issue)).astype("str").fillna("").str.zfill(2)
            return pd.Categorical(pd.Series(symbols).astype("str").str.zfill(6) + "-" + issues)
        return symbols


def _forms_bars(columns: NDArray[np.float64]) -> bool:
    """Whether two columns stay close around two others, as a high and a low do around an open and a close."""
    if len(columns) < 2 or columns.shape[1] > _MAX_FIELDS:
        return False
    first = columns[:200].T
    for one, other in combinations(first, 2):
        low, high = (one, other) if np.nansum(other - one) > 0 else (other, one)
        # A bar's range is a few times its move. Symbols that keep their order lie much further apart.
        if (high < 1.2 * low).mean() > 0.5 and 0 < np.nansum((high - low)[1:]) < 8 * np.nansum(np.abs(np.diff(low))):
            within = ((first >= low) & (first <= high)).sum(axis=1)
            if (within >= 0.98 * (high >= low).sum()).sum() >= 4:
                return True
    return False


def _holds_prices(header: str, column: pd.Series) -> bool:
    if header in ("DATA", "DAY", "FIGI", "SYM", "T", "TIC") and column.isna().all():  # a ticker with no history
        return True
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
