"""Files as tables of cells, indexed by the row number that a person would look for."""

import csv
import glob
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa

from aqua_kit.errors import DataError, some

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
MAX_TEXT_BYTES = 2 * 2**30
_PREAMBLE_LINES = 50


@dataclass(frozen=True)
class Table:
    origin: str
    """The name by which errors call it."""
    cells: pd.DataFrame
    separator: str = ","

    def fault(self, header: str, bad: pd.Series, problem: str) -> DataError:
        """An error that points at the first cell that `bad` marks."""
        row = bad.idxmax()
        value = self.cells.at[row, header]
        shown = "the empty cell" if pd.isna(value) else repr(str(value)[:60])
        return DataError(f"{self.origin}, row {row}, column {header}: {shown} {problem}")


def find_files(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if source.is_dir():
        found = [path for path in source.rglob("*") if path.suffix.lower() in SUFFIXES]
        found = [path for path in found if all(part[0] not in ".~" for part in path.relative_to(source).parts)]
        if not found:
            raise DataError(f"{source} holds no {', '.join(SUFFIXES)} file.")
    else:
        found = [Path(name) for name in glob.glob(str(source), recursive=True)]  # noqa: PTH207 (may be absolute)
        if not found:
            raise DataError(f"{source} does not exist.")
    return sorted(path for path in found if path.is_file())


def read_table(path: Path, encoding: str) -> Table:
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return table_of(pd.read_parquet(path), str(path))
        if path.suffix.lower() in (".xls", ".xlsx", ".zip", ".gz"):
            raise DataError(f"{path} is neither CSV nor Parquet. Unpack it, or save it as one of those.")
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 30} GiB. Split it, or use Parquet.")
        return _text_table(path.read_text(encoding=encoding), str(path))
    except UnicodeError:
        raise DataError(f"{path} is not {encoding} text. Save it as UTF-8, or set the card key `encoding`.") from None
    except (OSError, pa.ArrowException, pd.errors.ParserError, csv.Error) as error:
        reason = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise DataError(f"{path} can't be read: {reason}") from None


def table_of(frame: pd.DataFrame, origin: str) -> Table:
    if isinstance(frame.columns, pd.MultiIndex):
        raise DataError(f"{origin} has several header levels. Stack it into one row per time and symbol.")
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(drop=all(name in frame.columns for name in frame.index.names), allow_duplicates=True)
    cells = frame.set_axis(_headers(list(frame.columns), origin), axis=1).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Table(origin, cells.dropna(how="all"))


def _text_table(text: str, origin: str) -> Table:
    head = list(islice(io.StringIO(text), _PREAMBLE_LINES))
    separator = max(",;\t|", key=lambda mark: _usual_width(list(csv.reader(head, delimiter=mark))))
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    # The header is the first full row, or lacks just the corner cell that an index leaves empty. Titles are shorter.
    filled = max((sum(map(bool, row)) for _, row in rows), default=0)
    line, header = next(((n, row) for n, row in rows if sum(map(bool, row)) >= max(filled - 1, 2)), (0, []))
    if not header:
        raise DataError(f"{origin} has no table in it: it needs a header, then columns split by , ; | or tabs.")
    width = max(len(row) for _, row in rows)
    cells = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        skiprows=line,
        names=range(width),
        index_col=False,
        dtype="str",
        na_filter=False,  # NA is a ticker
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells = cells.apply(lambda column: column.str.strip().replace("", None))
    cells.index += line + 1
    beyond = cells.iloc[:, len(header) :].notna().any(axis=1)
    if beyond.any():
        raise DataError(f"{origin}, row {beyond.idxmax()} has more cells than the header's {len(header)}.")
    cells = cells.iloc[:, : len(header)].set_axis(_headers(list(header), origin), axis=1)
    unused = [name for name, given in zip(cells, header, strict=True) if not given and cells[name].isna().all()]
    repeats_header = (cells.iloc[:, 1] == header[1]) & (cells.iloc[:, 0].fillna("") == header[0])
    return Table(origin, cells[~repeats_header].drop(columns=unused).dropna(how="all"), separator)


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows share one width of several cells, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _headers(names: list[object], origin: str) -> list[str]:
    headers = [re.sub(r"\s+", " ", str(name)).strip() or f"Unnamed {i + 1}" for i, name in enumerate(names)]
    repeated = [name for name, count in Counter(header.casefold() for header in headers).items() if count > 1]
    if repeated:
        raise DataError(f"{origin} has more than one column named {some(repeated)}. Rename or remove one.")
    return headers
