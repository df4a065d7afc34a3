"""Files whose cells have types of their own: Parquet, Arrow and JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import ipc, parquet

from aqua_kit.errors import DataError
from aqua_kit.market.reading.files import Member
from aqua_kit.market.size_limits import check_values

_CONTENT = re.compile(r"\S")


def read_parquet(member: Member) -> pd.DataFrame:
    with member.open() as stream:
        file = parquet.ParquetFile(stream)
        _check_size(member, file.metadata.num_rows, file.metadata.num_columns)
        return file.read(use_threads=False).to_pandas(use_threads=False, date_as_object=False)


def read_arrow(member: Member) -> pd.DataFrame:
    with member.open() as stream:
        file, batches, rows = ipc.open_file(stream), [], 0
        for at in range(file.num_record_batches):
            batches.append(file.get_batch(at))
            rows += len(batches[-1])
            _check_size(member, rows, len(file.schema))
        return pa.Table.from_batches(batches, file.schema).to_pandas(use_threads=False, date_as_object=False)


def read_json(member: Member, encoding: str) -> pd.DataFrame | None:
    """None if it holds no table. pandas' own reader would turn the ticker 000001 into a number."""
    with member.open() as stream:
        text = stream.read().decode(encoding)
    check_values(len(text), member.origin)
    try:
        values = list(_json_values(text))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{member.origin} can't be read as JSON: {error}.") from None
    if len(values) == 1 and (frame := _json_table(values[0])) is not None:
        return frame
    return pd.DataFrame(values) if _are_records(values) else None


def _json_values(text: str) -> Iterator[Any]:
    """One for a document, and one a line for JSON Lines, which Spark and pandas also save as .json."""
    decoder, end = json.JSONDecoder(), 0
    while start := _CONTENT.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _json_table(value: Any) -> pd.DataFrame | None:
    if not isinstance(value, dict):
        return pd.DataFrame(value) if _are_records(value) else None
    # An API's reply has its records under one key, and may name their symbol beside them.
    if len(lists := [it for it in value.values() if _are_records(it)]) == 1:
        frame = pd.DataFrame(lists[0])
        named = {key: value[key] for key in ("symbol", "ticker") if isinstance(value.get(key), str)}
        return frame.assign(**{key: symbol for key, symbol in named.items() if key not in frame})
    if len(lists) == len(value) and len({frozenset(it[0]) for it in lists}) == 1:  # records by symbol
        return pd.DataFrame([{"symbol": symbol} | record for symbol, records in value.items() for record in records])
    try:
        if value.keys() - {"index"} == {"columns", "data"}:
            frame = pd.DataFrame(**value)
        elif not lists and {type(it) for it in value.values()} in ({list}, {dict}):
            frame = pd.DataFrame(value)
        else:
            return None
    except (ValueError, TypeError):
        return None
    # The index is a column if it holds times, and not if it counts rows.
    counts = frame.index.astype("str").str.fullmatch(r"\d{1,7}").all()
    return frame.reset_index(drop=bool(counts), allow_duplicates=True)


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(it, dict) for it in value)


def _check_size(member: Member, rows: int, columns: int) -> None:
    check_values(rows * columns, f"{member.origin}, with {rows:,} rows × {columns:,} columns,")
