"""The cells under a text file's header. Most files hold plain numbers, and Arrow reads those many times faster."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from aqua_kit.market.card import Card
from aqua_kit.market.columns import ROLES, TIMES_OF_DAY, identifier
from aqua_kit.market.reading.heading import Heading

_BLOCK_CHARACTERS = 2**22
_BLOCK_ROWS = 200_000
_SPARE_COLUMNS = 4
"""For rows with more cells than the header, such as a disclaimer with commas in it."""
_MISSING = ["", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "null", "NULL", "None", "#N/A N/A", "-", "--", "."]
_PLAIN = {mark: re.compile(rf"-?(0|[1-9]\d*)([{mark}]\d+)?([eE][-+]?\d+)?") for mark in ".,"}
_DRESSED = re.compile(r"[^\w:/]*\d[^a-zA-Z:/-]*[KMB]?")
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,17})")
_TEXT = pa.dictionary(pa.int32(), pa.string())
_EITHER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}|-?\d+")
_EITHER_IN_LINE = r"(^|[^\d.])[1-9]\d{0,2}[.,]\d{3}([^\d]|$)"


@dataclass(frozen=True)
class Plan:
    types: list[pa.DataType]
    mark: str = "."
    guessed: bool = False
    """Whether the mark rests on the first rows alone, so that a number such as 1,234 must be kept as text."""


def plain_cells(stream: TextIO, heading: Heading, plan: Plan) -> pd.DataFrame | None:
    """Columns of floats and of categories, or None if any line needs `text_cells`, which gives the same values."""
    types = plan.types
    names = [str(at) for at in range(len(types))]
    options = {
        "read_options": csv.ReadOptions(column_names=names, use_threads=False, block_size=8 * _BLOCK_CHARACTERS),
        "parse_options": csv.ParseOptions(delimiter=heading.separator, ignore_empty_lines=False),
        "convert_options": csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=_MISSING,  # in numbers only, since NA is a ticker
            decimal_point=plan.mark,
        ),
    }
    # A bytearray grows in place, where joining blocks would hold every number twice.
    numbers = {at: bytearray() for at, it in enumerate(types) if it != _TEXT}
    words = {at: _Words() for at, it in enumerate(types) if it == _TEXT}
    while block := (stream.read(_BLOCK_CHARACTERS) + stream.readline(_BLOCK_CHARACTERS)).encode():
        if plan.guessed and compute.match_substring_regex(pa.scalar(block), _EITHER_IN_LINE).as_py():
            return None
        try:
            table = csv.read_csv(pa.BufferReader(block), **options)
        except pa.ArrowInvalid:
            return None
        if len(table) != block.count(b"\n") + (not block.endswith(b"\n")):
            return None  # a quote left open has swallowed lines
        for at, buffer in numbers.items():
            buffer += np.asarray(table.column(at).to_numpy(), np.float64).data
        for at, column in words.items():
            column.add(table.column(at))
    columns = {at: np.frombuffer(buffer) for at, buffer in numbers.items()}
    categories = {at: words.pop(at).stripped() for at in list(words)}
    pa.default_memory_pool().release_unused()
    if any(column.categories.str.startswith('"').any() for column in categories.values()):
        return None  # a space before a quote hides it from Arrow
    return pd.DataFrame(dict(sorted((columns | categories).items())), copy=False)


def text_cells(stream: TextIO, heading: Heading) -> pd.DataFrame:
    blocks = pd.read_csv(
        stream,
        sep=heading.separator,
        names=range(max(map(len, [heading.names, *heading.sample])) + _SPARE_COLUMNS),
        index_col=False,
        dtype="str",
        na_filter=False,  # NA is a ticker
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=_BLOCK_ROWS,
    )
    return pd.concat(block.apply(lambda column: column.str.strip().replace("", None)) for block in blocks)


def plans(heading: Heading, card: Card) -> Iterator[Plan]:
    """Ways to read the columns, the fastest first. What the first rows leave in doubt stays text."""
    if not heading.sample or any(len(row) != len(heading.names) for row in heading.sample):
        return
    named = [header for role, header in card.columns.items() if identifier(role) in ("timestamp", "symbol", "sector")]
    keys = {*ROLES["timestamp"], *ROLES["symbol"], *TIMES_OF_DAY, "sector", "iid"}
    keys |= {*map(identifier, [*named, *card.keep])}
    columns = [
        None if identifier(name) in keys else {cell for cell in cells if cell not in _MISSING}
        for name, cells in zip(heading.names, zip(*heading.sample, strict=True), strict=True)
    ]
    figures = {cell for cells in columns for cell in cells or () if _DRESSED.fullmatch(cell)}
    mark = card.decimal or ("," if any("," in cell for cell in figures) else ".")
    guessed = not card.decimal and (mark == "," or heading.separator == ";")
    if all(map(_PLAIN[mark].fullmatch, figures)) and not (guessed and all(map(_EITHER.fullmatch, figures))):
        plain = [cells is not None and all(map(_PLAIN[mark].fullmatch, cells)) for cells in columns]
        yield Plan([pa.float64() if it else _TEXT for it in plain], mark, guessed)
    # Whole numbers are the same under either mark.
    yield Plan([pa.int64() if cells and all(map(_WHOLE.fullmatch, cells)) else _TEXT for cells in columns])


class _Words:
    """A column of text, as each block's distinct words and each cell's place among those."""

    def __init__(self) -> None:
        self._places = bytearray()
        self._blocks: list[tuple[int, pa.Array]] = []

    def add(self, column: pa.ChunkedArray) -> None:
        for chunk in column.chunks:
            self._places += chunk.indices.to_numpy().data
            self._blocks.append((len(chunk), chunk.dictionary))

    def stripped(self) -> pd.Categorical:
        given = pa.chunked_array([words for _, words in self._blocks], pa.string()).dictionary_encode()
        words = compute.utf8_trim_whitespace(given.chunks[-1].dictionary) if given.chunks else pa.array([], pa.string())
        merged = compute.if_else(compute.equal(words, ""), None, words).dictionary_encode()
        code_of, codes, start = merged.indices.fill_null(-1).to_numpy(), np.frombuffer(self._places, np.int32), 0
        for (size, _), chunk in zip(self._blocks, given.chunks, strict=True):
            block, start = codes[start : start + size], start + size
            block[:] = code_of[chunk.indices.to_numpy()][block]
        return pd.Categorical.from_codes(codes, pd.Index(merged.dictionary, dtype="str"), validate=False)
