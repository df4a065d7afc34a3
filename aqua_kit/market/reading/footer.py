"""The notes under a table: its source, a disclaimer, a count of rows or a line of totals."""

import re

import pandas as pd

from aqua_kit.market.columns import BLANK
from aqua_kit.market.reading.months import is_calendar_word

_MAX_ROWS = 20
_LABEL = re.compile(
    r"(?i)[^\W\d][\w .]*(: |\uff1a).*|(#(?!N/?A)|©|数据来源).*|\(\d+ rows?.*"
    r"|(grand )?(totals?|sum|average|mean|合计|总计):?"
)
_NUMBER = re.compile(r"[^\w]*\d[\d.,' ]*\w?%?\)?")


def without_footer(cells: pd.DataFrame, stamp: int | None) -> pd.DataFrame:
    """`stamp` is the column of dates. A last row that is cut short or mistyped stays, so that it can be refused."""
    if cells.empty or stamp is None:
        return cells
    first, last = str(cells.iloc[0, stamp]), cells.iloc[-1, stamp]
    if isinstance(last, str) and last[:1].isdigit() and (stamp == 0 or not _LABEL.fullmatch(str(cells.iloc[-1, 0]))):
        return cells
    end = len(cells)
    for row in cells[: -_MAX_ROWS - 1 : -1].itertuples(index=False):
        texts = ["" if pd.isna(cell) or re.fullmatch(BLANK, str(cell).replace(" ", "")) else str(cell) for cell in row]
        if not _is_note(texts, stamp, first):
            break
        end -= 1
    return cells[:end]


def _is_note(row: list[str], stamp: int, first_stamp: str) -> bool:
    filled = [*filter(None, row)]
    if not re.search(r"\w", row[stamp]):
        return not any(map(_NUMBER.fullmatch, filled)) or bool(_LABEL.fullmatch(filled[0]))
    if _starts_with_prose(row[stamp]):
        return not _starts_with_prose(first_stamp) or not re.search(r"\d", row[stamp])
    # SUM is a ticker too, so where the date may be one, only a label with more to it counts.
    return bool(_LABEL.fullmatch(filled[0])) and not filled[0].isalpha() and len(filled) < len(row) - 1


def _starts_with_prose(cell: str) -> bool:
    word = re.match(r"\W*([^\W\d]{2,})", cell)
    return word is not None and not is_calendar_word(word[1])
