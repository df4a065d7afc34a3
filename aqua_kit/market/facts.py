"""What the card says of each symbol: its sector, its membership of the universe and its price limit."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from aqua_kit.errors import DataError, some
from aqua_kit.market.card import Card
from aqua_kit.market.columns import assign_roles, field_name, group_name, is_readable, names_a_fate
from aqua_kit.market.panel import Mask
from aqua_kit.market.prices.price_limits import LimitRule, limit_rules
from aqua_kit.market.reading.cells import decimal_mark, read_numbers
from aqua_kit.market.reading.files import find_files
from aqua_kit.market.reading.stamps import read_times
from aqua_kit.market.reading.tables import Table, read_tables
from aqua_kit.market.sources.qlib import INDICES, lists_everything

_SPELLINGS = (
    dict.fromkeys(["gics_sector", "industry", "group"], "sector")
    | dict.fromkeys(["quantity", "qty", "position"], "shares")
    | dict.fromkeys(["start_date", "from", "in_date", "added"], "start")
    | dict.fromkeys(["end_date", "to", "thru", "out_date", "removed"], "end")
)
_LONG, _SHORT = {"long", "l", "buy", "b", "多", "买"}, {"short", "s", "sell", "空", "卖"}


@dataclass(frozen=True)
class Facts:
    groups: dict[str, dict[str, str]]
    """Each symbol's `sector`, and its group in each other column of that table."""
    spans: pd.DataFrame | None
    """`symbol`, `start` and `end` dates, both included. No end means still a member."""
    price_limits: tuple[LimitRule, ...]

    @classmethod
    def of(cls, card: Card, folder: Path) -> "Facts":
        sectors = card.sectors
        groups = _read_groups(folder / sectors, card) if isinstance(sectors, Path) else {"sector": sectors or {}}
        spans = _read_spans(folder / card.universe, card) if card.universe else None
        if spans is not None and card.universe and lists_everything(folder / card.universe):
            stocks = spans[~spans["symbol"].str.fullmatch(INDICES)]
            spans = stocks if len(stocks) else spans
        return cls({name: words for name, words in groups.items() if words}, spans, limit_rules(card.price_limit))

    def check(self, symbols: tuple[str, ...]) -> None:
        """Refuse a table that is about other symbols, as when one side has lost its exchange prefix."""
        members = [] if self.spans is None else list(self.spans["symbol"])
        tables = {"sectors": list(self.groups.get("sector", ())), "universe": members}
        for key, named in tables.items():
            if named and not set(named) & set(symbols):
                raise DataError(f"The card's `{key}` names {some(named, 3)}, but the bars have {some(symbols, 3)}.")
            check_spelt_alike(f"The card's `{key}`", named, symbols)

    def membership(self, times: pd.DatetimeIndex, symbols: tuple[str, ...]) -> Mask:
        member = np.full((len(times), len(symbols)), self.spans is None)
        if self.spans is not None:
            days = times.tz_localize(None).normalize()
            columns = pd.Index(symbols).get_indexer(self.spans["symbol"])
            starts, ends = (self.spans[key].dt.as_unit("us").fillna(days[-1]) for key in ("start", "end"))
            spans = zip(columns, days.searchsorted(starts), days.searchsorted(ends, side="right"), strict=True)
            for column, first, stop in spans:
                if column >= 0:
                    member[first:stop, column] = True
        return member


def check_spelt_alike(subject: str, named: Iterable[str], symbols: tuple[str, ...]) -> None:
    """A spreadsheet saves 000001 as 1 and leaves 600000 alone, so that some symbols match says nothing of the rest."""
    names = set(named)
    unmatched = {symbol.lstrip("0").casefold(): symbol for symbol in symbols if symbol not in names}
    for name in sorted(names - set(symbols)):
        if symbol := unmatched.get(name.lstrip("0").casefold()):
            raise DataError(f"{subject} names {name}, where the bars have {symbol}. Spell them alike.")


def _fact_table(path: Path, card: Card, names: list[str], with_rest: bool = False) -> Table:
    table, *others = read_tables(find_files(path), card)
    if others:
        raise DataError(f"{path} should be one table, and holds {len(others) + 1}.")
    headers = {_SPELLINGS.get(field_name(header), field_name(header)): header for header in table.cells}
    headers |= {name: header for header in table.cells if (name := field_name(header)) in names}
    headers |= assign_roles(list(table.cells), card.columns)
    if any(name not in headers for name in names):
        raise DataError(f"{path} needs the columns {some(names)}, and has {some(table.cells)}.")
    for name in names:
        table.distinct(headers[name])  # which refuses lists
    rest = {group_name(field_name(header)): header for header in table.cells if header != headers["symbol"]}
    groupings = {name: it for name, it in rest.items() if with_rest and is_readable(name) and not names_a_fate(name)}
    wanted = groupings | {it: headers[it] for it in names}
    cells = pd.DataFrame({name: table.cells[header] for name, header in wanted.items()}).astype({"symbol": "str"})
    return Table(table.origin, cells, table.separator)


def read_holdings(path: Path) -> pd.Series:
    """Shares by symbol, from a table with those two columns."""
    table = _fact_table(path, Card(), ["symbol", "shares"], with_rest=True)
    if "target_weight" in table.cells and "held" in table.cells:
        raise DataError(f"{path} is a list of orders, whose shares are trades. Give the shares that you now hold.")
    mark = decimal_mark(table, ["shares"], Card(), remedy="Write the shares with no thousands marks.")
    shares = pd.Series(read_numbers(table, "shares", mark, required=True), table.cells.index)
    for name in table.cells.columns.drop(["symbol", "shares"]):
        words = table.cells[name].astype("str").str.strip().str.lower()
        # Whole columns alone, since S may also be a ticker.
        if (words.isin(_LONG | _SHORT) | words.isna()).all() and (unsigned := words.isin(_SHORT) & (shares > 0)).any():
            raise table.fault(name, unsigned, "marks a short, but its shares are positive. Write a short as negative.")
    return shares.set_axis(table.cells["symbol"].str.strip())


def _read_groups(path: Path, card: Card) -> dict[str, dict[str, str]]:
    table, groups = _fact_table(path, card, ["symbol", "sector"], with_rest=True), {}
    for name in table.cells.columns.drop("symbol"):
        pairs = table.cells[["symbol", name]].dropna().astype("str").drop_duplicates()
        if not (repeated := pairs["symbol"].duplicated()).any():
            groups[name] = dict(zip(pairs["symbol"], pairs[name], strict=True))
        elif name == "sector":
            raise table.fault("symbol", repeated, "is in two sectors. Keep one.")
    return groups


def _read_spans(path: Path, card: Card) -> pd.DataFrame:
    table = _fact_table(path, card, ["symbol", "start", "end"])
    ended = table.cells.dropna(subset="end")
    spans = table.cells.assign(start=_days(table, "start", card), end=pd.NaT)
    if not ended.empty:
        spans["end"] = pd.Series(_days(Table(table.origin, ended), "end", card), ended.index)
    if (backwards := spans["end"] < spans["start"]).any():
        raise table.fault("end", backwards, "is before its start. Correct the dates.")
    return spans


def _days(table: Table, header: str, card: Card) -> pd.DatetimeIndex:
    # A date is the same in every zone, and 9999-12-31 can be put in none.
    return read_times(table, header, card.model_copy(update={"timezone": None})).times.tz_localize(None).normalize()
