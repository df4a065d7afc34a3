"""Files as tables of cells, indexed by the row number that a person would look for."""

import csv
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TextIO
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from aqua_kit.errors import DataError, some
from aqua_kit.market.card import Card
from aqua_kit.market.columns import ROLES, assign_roles, identifier
from aqua_kit.market.reading.delimited import plain_cells, plans, text_cells
from aqua_kit.market.reading.excel import sheets
from aqua_kit.market.reading.files import ARROW, EXCEL, JSON, PARQUET, Member, format_of, members
from aqua_kit.market.reading.footer import without_footer
from aqua_kit.market.reading.frames import read_arrow, read_json, read_parquet
from aqua_kit.market.reading.heading import Heading, find_heading, names_a_close
from aqua_kit.market.reading.inference import Inference

_HEAD_LINES, _LINE_CHARACTERS = 50, 2**20
_UNREADABLE = (OSError, EOFError, NotImplementedError, BadZipFile, zlib.error, csv.Error, pa.ArrowException)


@dataclass(frozen=True)
class Table:
    origin: str
    """The name by which errors call it."""
    cells: pd.DataFrame
    separator: str = ","
    symbol: str | None = None
    """Whose columns these are, under a header of two levels."""
    inferences: list[Inference] = field(default_factory=list)
    """Those made so far in reading it."""
    repeats: dict[str, str] = field(default_factory=dict)
    """The name that was given to each later column of a repeated header, and that header."""

    def distinct(self, header: str) -> tuple[NDArray[np.signedinteger], pd.Index]:
        """Each cell's place among the column's distinct values, or -1 if it is empty, and those values."""
        column = self.cells[header]
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, values = column.array.codes, column.array.categories
            used = np.zeros(len(values) + 1, bool)
            used[codes] = True
            if used[:-1].all():
                return codes, values
        try:
            codes, values = pd.factorize(column)
            if values.dtype != object or not any(map(is_list_like, values)):
                return codes, values
        except (TypeError, pa.ArrowNotImplementedError):  # lists can't be hashed
            pass
        lists = column.astype(object).map(is_list_like).astype(bool)
        raise self.fault(header, lists, "holds several values. Give each its own row.")

    def fault(self, header: str, bad: pd.Series, problem: str) -> DataError:
        """An error that points at the first cell that `bad` marks."""
        row = bad.idxmax()
        value = self.cells.at[row, header]
        shown = "the empty cell" if not is_list_like(value) and pd.isna(value) else repr(str(value)[:60])
        return DataError(f"{self.origin}, row {row}, column {header}: {shown} {problem}")


def read_tables(paths: Sequence[Path], card: Card) -> Iterator[Table]:
    """One at a time, so that the cells of many files are never held together."""
    only_json = all(format_of(path) in JSON for path in paths)
    for path in paths:
        try:
            for member in members(path):
                if member.suffix in PARQUET:
                    yield from tables_of(read_parquet(member), member.origin)
                elif member.suffix in ARROW:
                    yield from tables_of(read_arrow(member), member.origin)
                elif member.suffix in JSON:
                    yield from _json_tables(member, card, only_json)
                elif member.suffix in EXCEL:
                    for sheet in sheets(member):
                        yield from _text_tables(sheet, card.model_copy(update={"encoding": "utf-8", "decimal": None}))
                else:
                    yield from _text_tables(member, card)
        except UnicodeError:
            raise DataError(
                f"{path} is not {card.encoding.removesuffix('-sig')} text. Save it as UTF-8, or set the card key "
                "`encoding`: gbk for Chinese exports, cp1252 or utf-16 for Excel's."
            ) from None
        except (*_UNREADABLE, pd.errors.ParserError) as error:
            reason = str(error).strip().removeprefix("Error tokenizing data. C error: ")
            raise DataError(f"{path} can't be read: {reason}") from None


def tables_of(frame: pd.DataFrame, origin: str) -> Iterator[Table]:
    rows = pd.RangeIndex(1, len(frame) + 1)
    if isinstance(frame.columns, pd.MultiIndex):
        levels = [[*map(str, level)] for level in zip(*frame.columns, strict=True)]
        if len(levels) != 2 or not any(map(names_a_close, levels)) or frame.index.nlevels > 1:
            raise DataError(f"{origin} has header levels other than a field and a symbol. Stack it into a long table.")
        fields, symbols = levels if names_a_close(levels[0]) else levels[::-1]
        cells = frame.set_axis(range(1, frame.shape[1] + 1), axis=1).reset_index(names=[0]).set_axis(rows)
        fields, symbols = ["timestamp", *fields], ["", *symbols]
        if "timestamp" in assign_roles([fields[1], symbols[1]], {}) and not (fields[1] and symbols[1]):
            fields[:2], symbols[1] = ["", "timestamp"], ""  # the index has been reset
        yield from _by_symbol(cells, fields, symbols, origin, ",")
        return
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(drop=all(name in frame.columns for name in frame.index.names), allow_duplicates=True)
    yield _named(frame.set_axis(rows), frame.columns, origin)


def _json_tables(member: Member, card: Card, required: bool) -> Iterator[Table]:
    """Beside other formats, JSON that has neither times nor prices describes the data, and is passed over."""
    frame = read_json(member, card.encoding)
    roles = {} if frame is None else assign_roles([*map(str, frame.columns)], card.columns)
    if frame is not None and (required or roles.keys() & {"timestamp", "close", "adj_close"}):
        yield from tables_of(frame, member.origin)
    elif required:
        raise DataError(f'{member.origin} has no table in it: it needs records such as {{"date": ..., "close": ...}}.')


@contextmanager
def _lines_after(count: int, member: Member, card: Card) -> Iterator[TextIO]:
    with io.TextIOWrapper(member.open(), encoding=card.encoding) as stream:
        for _ in range(count):
            stream.readline()
        yield stream


def _text_tables(member: Member, card: Card) -> Iterator[Table]:
    with _lines_after(0, member, card) as stream:
        head = list(islice(iter(lambda: stream.readline(_LINE_CHARACTERS), ""), _HEAD_LINES))
    heading = find_heading(head, member.origin, card.header)
    for plan in plans(heading, card):
        with _lines_after(heading.lines, member, card) as stream:
            if (cells := plain_cells(stream, heading, plan)) is not None:
                break
    else:
        with _lines_after(heading.lines, member, card) as stream:
            cells = text_cells(stream, heading)
    cells = cells.set_axis(pd.RangeIndex(len(cells)) + heading.lines + 1)
    stamp = assign_roles(heading.names, card.columns).get("timestamp", "" if not heading.names[0] else None)
    cells = without_footer(cells, None if stamp is None else heading.names.index(stamp))
    cells = _under_header(cells, heading, member.origin)
    if heading.symbols:
        yield from _by_symbol(cells, heading.names, heading.symbols, member.origin, heading.separator)
        return
    used = [at for at, name in enumerate(heading.names) if name or cells[at].notna().any()]
    names = [heading.names[at] or f"Unnamed {at + 1}" for at in used]
    yield _named(cells if len(used) == cells.shape[1] else cells[used], names, member.origin, heading.separator)


def _under_header(cells: pd.DataFrame, heading: Heading, origin: str) -> pd.DataFrame:
    names = heading.names
    if cells.shape[1] > len(names):
        beyond = cells.iloc[:, len(names) :].notna().any(axis=1)
        if beyond.any():
            raise DataError(f"{origin}, row {beyond.idxmax()} has more cells than the header's {len(names)}.")
        cells = cells.iloc[:, : len(names)]
    # Files joined end to end repeat their header.
    repeats = (cells[1] == names[1]) & ((cells[0] == names[0]) if names[0] else cells[0].isna())
    return cells[~repeats] if repeats.any() else cells


def _by_symbol(cells: pd.DataFrame, fields: list[str], symbols: list[str], origin: str, mark: str) -> Iterator[Table]:
    columns: dict[str, list[int]] = {}
    for at, symbol in enumerate(symbols):
        if symbol:
            columns.setdefault(symbol, [fields.index("timestamp")]).append(at)
    for symbol, own in columns.items():
        yield replace(_named(cells[own], [fields[at] for at in own], origin, mark), symbol=symbol)


def _without_blanks(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.dropna(how="all") if cells.shape[1] and cells.iloc[:, 0].hasnans else cells


def _named(cells: pd.DataFrame, names: Iterable[object], origin: str, separator: str = ",") -> Table:
    """A chart's export repeats a header, such as EMA, for each copy of an indicator. The second becomes EMA 2."""
    headers, repeats, seen = [], {}, Counter[str]()
    for at, name in enumerate(names):
        header = re.sub(r"\s+", " ", str(name)).strip() or f"Unnamed {at + 1}"
        seen[header.casefold()] += 1
        if (count := seen[header.casefold()]) > 1:
            repeats[f"{header} {count}"] = header
        headers.append(f"{header} {count}" if count > 1 else header)
    keys = {"sector", "start", "end"}.union(*ROLES.values()) if repeats else set()
    if clashes := [it for name, it in repeats.items() if identifier(it) in keys or name.casefold() in seen]:
        raise repeated(origin, clashes)
    return Table(origin, _without_blanks(cells.set_axis(headers, axis=1)), separator, repeats=repeats)


def repeated(origin: str, headers: Iterable[str]) -> DataError:
    names = dict.fromkeys(header.casefold() for header in headers)
    return DataError(f"{origin} has more than one column named {some(names)}. Rename or remove one.")
