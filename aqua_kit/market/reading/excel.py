"""Each sheet of a workbook as CSV, so that one reader finds the table in both."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from datetime import datetime, time
from functools import partial
from typing import Any
from zipfile import ZipFile

from aqua_kit.errors import DataError
from aqua_kit.market import size_limits as limits
from aqua_kit.market.reading.files import Member, check_archive

_DATED = re.compile(
    r'(?m)(?:^|,)"?(?:\d{8,}|\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}|\w{3,9} \d\d?, \d{4}|\d\d[A-Za-z]{3}\d{4}).*'
)


def sheets(member: Member) -> Iterator[Member]:
    """The sheets that show and hold something, in UTF-8. One of several is named like a file in a folder."""
    from openpyxl import load_workbook  # slow to import

    if member.suffix == ".xls":
        raise DataError(f"{member.origin} is in Excel's old format. Save it as .xlsx or CSV.")
    with member.open() as stream, warnings.catch_warnings(action="ignore", category=UserWarning):
        with ZipFile(stream) as archive:
            check_archive(archive, sum(it.compress_size for it in archive.infolist()), member.origin)
        try:
            book = load_workbook(stream, read_only=True, data_only=True)
            texts = {it.title: _csv(it, member.origin) for it in book.worksheets if it.sheet_state == "visible"}
        except (KeyError, ValueError, TypeError, IndexError, SyntaxError) as error:
            raise DataError(f"{member.origin} can't be read as a workbook: {error}") from None
    texts = {title: text for title, text in texts.items() if text.strip(',"\r\n')}
    if not texts:
        raise DataError(f"{member.origin} has no table in it.")
    # Notes and summaries lie beside the data, and have no column of dates.
    texts = {title: it for title, it in texts.items() if len(_DATED.findall(it[: 2**20])) > 1} or texts
    for title, text in texts.items():
        origin = f"{member.origin}/{title}" if len(texts) > 1 else member.origin
        yield Member(origin, partial(io.BytesIO, text.encode()))


def _csv(sheet: Any, origin: str) -> str:
    sheet.reset_dimensions()  # which many writers state wrongly
    rows, width = [], 0
    for row in sheet.iter_rows():
        cells = [_shown(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
        width = max(width, len(cells))
        if cells and len(rows) * width > limits.MAX_SHEET_CELLS:
            raise DataError(f"{origin}, sheet {sheet.title} is over the limit of {limits.MAX_SHEET_CELLS:,} cells.")
    text = io.StringIO()
    csv.writer(text).writerows(row + [""] * (width - len(row)) if row else row for row in rows)
    return text.getvalue()


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return str(value.date())
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # a ticker such as 000001
    return "" if value is None else "\t".join(str(value).splitlines())  # so that rows keep their numbers
