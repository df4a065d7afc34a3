"""Columns of cells as numbers. What is ambiguous is an error that names the card key to set."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from aqua_kit.market.card import Card
from aqua_kit.market.columns import BLANK
from aqua_kit.market.reading.inference import Inference
from aqua_kit.market.reading.tables import Table

_DRESS = "R\\$|[$€£¥₹₩' \u00a0\u202f\u2019]"
_RATIO = re.compile(r"(?i)(\d+\.?\d*) ?(?::|/|-?for-?) ?([1-9]\d*\.?\d*)")
_NUMBER = {
    ".": r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?",
    ",": r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?",
}
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_OTHER = {".": ",", ",": "."}
_SCALES = {"K": 1e3, "M": 1e6, "B": 1e9, "万": 1e4, "亿": 1e8, "%": 0.01}
_MAX_PLACEHOLDERS = 3


def decimal_mark(table: Table, headers: list[str], card: Card, remedy: str = "Set the card key `decimal`.") -> str:
    """The mark under which more of the file's numbers make sense."""
    if card.decimal:
        return card.decimal
    columns = {h: _distinct(table, h) for h in headers if not is_numeric_dtype(table.cells[h])}
    texts = {header: _unscaled(text) for header, (_, text) in columns.items()}
    if not any(text.str.contains(",", regex=False).any() for text in texts.values()) and table.separator != ";":
        return "."

    def rows(header: str, marked: pd.Series) -> NDArray[np.bool_]:
        return np.append(marked, False)[columns[header][0]]

    fits = {mark: {header: _fits(text, mark) for header, text in texts.items()} for mark in _NUMBER}
    counts = {mark: sum(int(it.sum()) for it in fits[mark].values()) for mark in _NUMBER}
    mark = max(counts, key=counts.__getitem__)
    changes, shows = np.zeros((2, len(table.cells)), bool)
    for header, text in texts.items():
        either = text.str.fullmatch(_EITHER)
        if either.any() and counts["."] == counts[","]:
            marked = pd.Series(rows(header, either), table.cells.index)
            raise table.fault(header, marked, f"is ambiguous: its separator may mark decimals or thousands. {remedy}")
        if mark == "." and table.separator != ";":  # where 1.234 needs no other row to show that it has decimals
            either &= text.str.contains(",", regex=False)
        changes |= rows(header, either)
        shows |= rows(header, fits[mark][header] & ~fits[_OTHER[mark]][header])
    table.inferences.append(Inference(f"the decimal mark is {mark!r}", remedy, changes, shows))
    return mark


def read_numbers(
    table: Table, header: str, decimal: str, required: bool, letters: bool = False
) -> NDArray[np.float64] | None:
    """A column's values. One that is not `required` and holds mostly text gives None. Lone `letters` are missing."""
    column = table.cells[header]
    if is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan) if column.dtype != np.float64 else column.to_numpy()
    codes, text = _distinct(table, header)
    text = text.mask(text.str.fullmatch("[A-Z]")) if letters else text
    scale = text.str[-1:].map(_SCALES).to_numpy(np.float64, na_value=1)
    text = _unscaled(text)
    valid = _fits(text, decimal).to_numpy()
    if (invalid := text.notna().to_numpy() & ~valid).any():
        bad, misfits = np.append(invalid, False)[codes], _fits(text, _OTHER[decimal]).to_numpy()
        numbers = np.append(valid | misfits, False)[codes]
        words = bad & ~numbers
        # A few words among numbers are placeholders, however many rows have them, and the field must not just vanish.
        placeholders = valid.any() and text[~valid].nunique() <= _MAX_PLACEHOLDERS < valid.sum()
        if not required and not placeholders and words.sum() > numbers.sum():
            remedy = "Correct those rows, or set the card key `ignore` to the column."
            table.inferences.append(Inference(f"the column {header} is text", remedy, numbers, words))
            return None
        problem = "is not a number. Correct it, or leave the cell empty."
        if misfits[codes[bad.argmax()]]:
            problem = f"does not fit the file's decimal mark, {decimal!r}. Use one mark, or set the card key `decimal`."
        raise table.fault(header, pd.Series(bad, column.index), problem)
    plain = text.str.replace("." if decimal == "," else ",", "", regex=False).str.replace(",", ".", regex=False)
    return np.append(plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan) * scale, np.nan)[codes]


def read_words(table: Table, header: str) -> pd.Categorical:
    codes, distinct = table.distinct(header)
    if distinct.dtype.kind == "f" and (distinct % 1 == 0).all():  # a blank row turns whole numbers into floats
        distinct = distinct.astype(np.int64)
    texts = pd.Series(distinct).astype("str").str.strip().str.normalize("NFC")
    texts = texts.str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    # ="000001" and '000001 keep a spreadsheet from dropping the zeros.
    merged, words = pd.factorize(texts.str.replace(r"^(?:=\"|')(\w+)\"?$", r"\1", regex=True).replace("", None))
    return pd.Categorical.from_codes(np.append(merged, -1).astype(np.int32)[codes], words)


def with_ratios(table: Table, header: str, decimal: str) -> Table:
    """The table with splits such as 3:2 and 3-for-2 written as 1.5."""
    if is_numeric_dtype(table.cells[header]):
        return table

    def number(cell: object) -> object:
        ratio = _RATIO.fullmatch(str(cell))
        return str(float(ratio[1]) / float(ratio[2])).replace(".", decimal) if ratio else cell

    codes, distinct = table.distinct(header)
    column = np.array([*map(number, distinct), None], object)[codes]
    return replace(table, cells=pd.DataFrame({header: column}, table.cells.index))


def _fits(text: pd.Series, mark: str) -> pd.Series:
    # \d matches the digits of any script, and Arrow converts only ASCII's.
    return text.str.fullmatch(_NUMBER[mark]) & text.str.contains(r"^[-+]?[.,]?\d") & text.str.isascii()


def _distinct(table: Table, header: str) -> tuple[NDArray[np.signedinteger], pd.Series]:
    """Each cell's place among the distinct ones, or -1 if empty, and those without currency signs or spaces."""
    column = table.cells[header]
    if column.dtype == object or column.dtype.type in (list, dict):  # it may hold bytes, decimals or lists too
        codes, distinct = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    else:
        codes, distinct = table.distinct(header)
    text = pd.Series(distinct).astype("str").str.replace(_DRESS, "", regex=True).str.replace("−", "-", regex=False)
    text = text.replace("unch", "0")  # Barchart's word for no change
    return codes, text.mask(text.str.fullmatch(BLANK) | (text == "")).str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _unscaled(text: pd.Series) -> pd.Series:
    return text.str.replace(r"(\d)[KMB万亿%]$", r"\1", regex=True)
