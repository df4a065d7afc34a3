"""What the first lines of a text file say: its separator, and where its header is."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from aqua_kit.errors import DataError
from aqua_kit.market.columns import HEADERLESS, assign_roles

Row = list[str]
_DATE = re.compile(r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d\d?([- ]?)[A-Za-z]{3}\3\d{4}|[A-Za-z]{3,9} \d\d?, \d{4})\b.*")
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")
_NUMBER = re.compile(r"[-+$€£]?\d*[.,]?\d+")
_CURRENCY = re.compile(r"USD|EUR|GB[Pp]|JPY|CNY|RMB|CHF|CAD|AUD|HKD|INR|元|[(\[].*")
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


def find_heading(head: list[str], origin: str, given: Row) -> Heading:
    """`given` are the names to use if the file has no header."""
    separator = max(",;\t|", key=lambda mark: _usual_width(list(csv.reader(head, delimiter=mark))))
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    numbered = [(line, row) for line, row in numbered if any(row)]
    ends, rows = [line for line, _ in numbered], [row for _, row in numbered]
    at = _header_row(rows, origin)
    if len(rows[at]) > 2 and all(map(_DATE.fullmatch, rows[at][1:])) and "symbol" in assign_roles(rows[at], {}):
        raise DataError(f"{origin} has its dates across the header. Transpose it, so that each row is a time.")
    if names := _missing_header(rows[at], head[ends[at - 1] - 1] if at else "", given, f"{origin}, row {ends[at]}"):
        return Heading(separator, ends[at] - 1, names, None, rows[at:])
    if _is_data(rows[at]):
        raise DataError(
            f"{origin} has no header: row {ends[at]} is data. Name its {len(rows[at])} columns with the card key "
            "`header`, as in [date, open, high, low, close, volume], or in an extra with its own `header`."
        )
    # Merged cells leave the upper level too short to pass for the header.
    under_symbols = _repeats(rows[at]) or (not rows[at][0] and any(map(names_a_close, rows[at + 1 : at + 2])))
    for upper in [at - 1] * (at > 0 and under_symbols) + [at] * (at + 1 < len(rows)):
        if levels := _levels(rows[upper], rows[upper + 1]):
            last = upper + 1
            # pandas names the index on a line of its own, and Bloomberg adds a line of codes for the fields.
            if last + 1 < len(rows) and not re.search(r"\d", (below := rows[last + 1])[0]):
                last += not any(below[1:]) or "timestamp" in assign_roles(below[:1], {})
            return Heading(separator, ends[last], *levels, rows[last + 1 :])
    return Heading(separator, ends[at], rows[at], None, rows[at + 1 :])


def names_a_close(names: Row) -> bool:
    return bool(assign_roles(names, {}).keys() & {"close", "adj_close"})


def _missing_header(row: Row, above: str, given: Row, place: str) -> Row | None:
    """The names of the columns, if `row` is the first row of data and they are known."""
    width = max(at for at, cell in enumerate(row) if cell) + 1
    shapes = (names for pattern, names in HEADERLESS.items() if re.fullmatch(pattern, ",".join(row[:width])))
    usual = next(shapes, "").split()
    is_data = _is_data(row) or (any(map(_NUMBER.fullmatch, row)) and row[0] and not assign_roles(row, {}))
    if given and is_data and (not usual or "close" in usual):
        if not width <= len(given) <= len(row):
            raise DataError(f"{place} has {width} cells, and the card key `header` names {len(given)} columns.")
        return given
    # TDX splits its header by tabs, whatever splits its rows.
    names = re.split(r"[\s,;|]+", above.strip())
    if _is_data(row) and len(names) == width and names_a_close(names):
        return names
    return usual or None


def _is_data(row: Row) -> bool:
    if _DATUM.fullmatch(row[0]) or re.fullmatch(r"\d{8,}( \d+)?", row[0]):
        return True
    dated = [bool(_DATE.fullmatch(cell) or _COMPACT_DATE.fullmatch(cell)) for cell in row]
    numbers = [cell for cell, date in zip(row, dated, strict=True) if not date and _NUMBER.fullmatch(cell)]
    return bool(row[0] and any(dated) and numbers) and "timestamp" not in assign_roles(row, {})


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
    # Bloomberg and others start with pairs such as Security, ZZ.
    for at in full:
        if names_a_close(rows[at]) and "timestamp" in assign_roles(rows[at], {}):
            return at
        if filled[at] > 2 or not rows[at][0] or _DATUM.fullmatch(rows[at][0]):
            break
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
    # An index that was reset leaves a column of row numbers before the times.
    start = 2 if len(lower) > 2 and not lower[1] and "timestamp" in assign_roles(upper[1:2], {}) else 1
    merged = (upper + [""] * len(lower))[start : len(lower)]
    first: Row = []
    for cell in merged:
        first.append(cell or "".join(first[-1:]))
    second = lower[start:]
    fields, symbols = (first, second) if names_a_close(first) else (second, first)
    if not names_a_close(fields) or fields == symbols or not all(first + second):
        return None
    if assign_roles(fields, {}).keys() & {"timestamp", "symbol"}:
        return None
    if fields is first and not _repeats(fields) and "timestamp" in assign_roles(upper[:1], {}):
        alike = len(set(symbols)) == 1 and re.search(r"\w", symbols[0])
        if not alike or (_CURRENCY.fullmatch(symbols[0]) and "volume" not in assign_roles(fields, {})):
            return None  # a row of units
    return [""] * (start - 1) + ["timestamp", *fields], [""] * start + symbols
