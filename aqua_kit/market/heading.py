"""What the first lines of a text file say: its separator, and where its header is."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from aqua_kit.errors import DataError
from aqua_kit.market.columns import HEADERLESS, assign_roles

Row = list[str]
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b.*")
_DATUM = re.compile(rf"[-+$€£]?\d*[.,]\d+|{_DATE.pattern}")


@dataclass(frozen=True)
class Heading:
    separator: str
    lines: int
    """How many lines come before the first row of data."""
    names: Row
    symbols: Row | None
    """Under a header of two levels, the symbol of each column."""
    sample: list[Row]
    """The first rows of data."""


def find_heading(head: list[str], origin: str) -> Heading:
    separator = max(",;\t|", key=lambda mark: _usual_width(list(csv.reader(head, delimiter=mark))))
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    numbered = [(line, row) for line, row in numbered if any(row)]
    ends, rows = [line for line, _ in numbered], [row for _, row in numbered]
    at = _header_row(rows, origin)
    if len(rows[at]) > 2 and all(map(_DATE.fullmatch, rows[at][1:])) and "symbol" in assign_roles(rows[at], {}):
        raise DataError(f"{origin} has its dates across the header. Transpose it, so that each row is a time.")
    for pattern, names in HEADERLESS.items():
        if re.fullmatch(pattern, ",".join(rows[at]).rstrip(",")):
            return Heading(separator, ends[at] - 1, names.split(), None, rows[at:])
    if _DATUM.fullmatch(rows[at][0]) or re.fullmatch(r"\d{8,}", rows[at][0]):
        raise DataError(f"{origin} has no header: row {ends[at]} is data. Add a line that names the columns.")
    # Merged cells leave the upper level too short to pass for the header.
    for upper in [at - 1] * (at > 0 and _repeats(rows[at])) + [at] * (at + 1 < len(rows)):
        if levels := _levels(rows[upper], rows[upper + 1]):
            last = upper + 1
            # pandas names the index on a line of its own.
            last += last + 1 < len(rows) and not any(rows[last + 1][1:]) and not re.search(r"\d", rows[last + 1][0])
            return Heading(separator, ends[last], *levels, rows[last + 1 :])
    return Heading(separator, ends[at], rows[at], None, rows[at + 1 :])


def names_a_close(names: Row) -> bool:
    return bool(assign_roles(names, {}).keys() & {"close", "adj_close"})


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """How many rows share one width of several cells, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _header_row(rows: list[Row], origin: str) -> int:
    """The first full row, or one that lacks just the corner cell that an index leaves empty. Titles are shorter."""
    filled = [sum(map(bool, row)) for row in rows]
    full = [at for at, count in enumerate(filled) if count >= max(max(filled) - 1, 2)]
    if not full:
        raise DataError(f"{origin} has no table in it: it needs a header, then columns split by , ; | or tabs.")
    return next((at for at, below in pairwise(full) if not _is_title(rows[at], rows[below])), full[-1])


def _is_title(row: Row, below: Row) -> bool:
    """Over a narrow table, a title with a comma in it looks full too."""
    if not row[0] or _repeats(row) or "timestamp" in assign_roles(row, {}) or names_a_close(row[1:]):
        return False
    return "timestamp" in assign_roles(below, {}) and not any(map(_DATUM.fullmatch, below))


def _repeats(row: Row) -> bool:
    names = [*filter(None, row)]
    return len(set(names)) < len(names)


def _levels(upper: Row, lower: Row) -> tuple[Row, Row] | None:
    """The field and the symbol of each column, if these two rows give them in either order."""
    while not lower[-1]:
        lower = lower[:-1]
    if re.search(r"\d", lower[0]) or any(map(_DATUM.fullmatch, lower)) or len(lower) < 2:
        return None
    merged = (upper + [""] * len(lower))[1 : len(lower)]
    first: Row = []
    for cell in merged:
        first.append(cell or "".join(first[-1:]))
    second = lower[1:]
    fields, symbols = (first, second) if names_a_close(first) else (second, first)
    if not names_a_close(fields) or fields == symbols or not all(first + second):
        return None
    if assign_roles(fields, {}).keys() & {"timestamp", "symbol"}:
        return None
    if fields is first and not lower[0] and not _repeats(fields) and "timestamp" in assign_roles(upper[:1], {}):
        return None  # a row of units
    return ["timestamp", *fields], ["", *symbols]
