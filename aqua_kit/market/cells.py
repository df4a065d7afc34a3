"""Columns of cells as numbers. What is ambiguous is an error that names the card key to set."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from aqua_kit.market.card import Card
from aqua_kit.market.tables import Table

_BLANK = r"(?i)na|nan|n/a|n\.a\.?|#n/a|null|none|\.|-+|–|—|-?inf(inity)?"
_DRESS = "[$€£¥' \u00a0\u202f\u2019]"
_NUMBER = {
    ".": r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?",
    ",": r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?",
}
_SCALES = {"K": 1e3, "M": 1e6, "B": 1e9, "%": 0.01}
_MAX_PLACEHOLDERS = 3


def decimal_mark(table: Table, headers: list[str], card: Card) -> str:
    """The mark under which more of the file's numbers make sense."""
    if card.decimal:
        return card.decimal
    texts = {h: _unscaled(_distinct(table.cells[h])[1]) for h in headers if not is_numeric_dtype(table.cells[h])}
    if not any(text.str.contains(",", regex=False).any() for text in texts.values()) and table.separator != ";":
        return "."
    fits = {mark: sum(int(t.str.fullmatch(_NUMBER[mark]).sum()) for t in texts.values()) for mark in _NUMBER}
    if fits["."] == fits[","]:
        for header, text in texts.items():
            either = np.append(text.str.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}"), False)
            if either.any():
                marked = pd.Series(either[_distinct(table.cells[header])[0]], table.cells.index)
                raise table.fault(header, marked, "may have decimals or thousands. Set the card key `decimal`.")
    return max(fits, key=fits.__getitem__)


def read_numbers(table: Table, header: str, decimal: str, required: bool) -> NDArray[np.float64] | None:
    """A column's values. One that is not `required` and holds mostly text gives None."""
    column = table.cells[header]
    if is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan) if column.dtype != np.float64 else column.to_numpy()
    codes, text = _distinct(column)
    scale = text.str[-1:].map(_SCALES).to_numpy(np.float64, na_value=1)
    text = _unscaled(text)
    valid = (text.str.fullmatch(_NUMBER[decimal]) & text.str.contains(r"^[-+]?[.,]?\d")).to_numpy()
    bad = np.append(text.notna().to_numpy() & ~valid, False)[codes]
    # A few words among numbers are placeholders, however many rows have them, and the field must not just vanish.
    placeholders = valid.any() and text[~valid].nunique() <= _MAX_PLACEHOLDERS < valid.sum()
    if not required and not placeholders and bad.sum() > np.append(valid, False)[codes].sum():
        return None
    if bad.any():
        first, problem = text[codes[bad.argmax()]], "is not a number. Mend it, or leave the cell empty."
        if re.fullmatch(_NUMBER["," if decimal == "." else "."], first):
            problem = f"does not fit the file's decimal mark, {decimal!r}. Use one mark, or set the card key `decimal`."
        raise table.fault(header, pd.Series(bad, column.index), problem)
    plain = text.str.replace("." if decimal == "," else ",", "", regex=False).str.replace(",", ".", regex=False)
    return np.append(plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan) * scale, np.nan)[codes]


def _distinct(column: pd.Series) -> tuple[NDArray[np.intp], pd.Series]:
    """Each cell's place among the distinct ones, or -1 if empty, and those without currency signs or spaces."""
    if column.dtype == object:  # which may hold bytes or decimals
        column = column.map(str, na_action="ignore")
    codes, distinct = pd.factorize(column)
    text = pd.Series(distinct).astype("str").str.replace(_DRESS, "", regex=True).str.replace("−", "-", regex=False)
    return codes, text.mask(text.str.fullmatch(_BLANK) | (text == "")).str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def _unscaled(text: pd.Series) -> pd.Series:
    return text.str.replace(r"(\d)[KMB%]$", r"\1", regex=True)
