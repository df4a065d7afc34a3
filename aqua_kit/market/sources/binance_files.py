"""Which of Binance's tables hold no bars, and how they are joined to the bars unless the card says otherwise."""

import re
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from aqua_kit.market.card import Card, Extra
from aqua_kit.market.columns import identifier
from aqua_kit.market.reading.cells import read_numbers
from aqua_kit.market.reading.stamps import read_times
from aqua_kit.market.reading.tables import Table

FUNDING_INTERVAL = "funding_interval_hours"
_KLINE_COLUMNS = ("open_time", "close_time", "high", "low", "volume")
_INDEX_FOLDERS = ("premiumIndexKlines", "markPriceKlines", "indexPriceKlines")
_DEPTH = 5
"""The parts of premiumIndexKlines/SYMBOL/5m/NAME.zip/NAME.csv."""


def _extra(lag: str, expires: str, sum: bool = False, **columns: str) -> Extra:
    return Extra(source=Path(), lag=lag, expires=expires, timezone="UTC", columns=columns, sum=sum)


# A metrics row's stamp ends its five minutes in older files and starts them in later ones.
KNOWN = {
    ("create_time", "sum_open_interest"): {"metrics": _extra("5min", "1h", timestamp="create_time")},
    ("calc_time", "last_funding_rate"): {
        "funding": _extra("0s", "9h", timestamp="calc_time", funding_rate="last_funding_rate"),
        "funding_paid": _extra("0s", "9h", True, timestamp="calc_time", funding_paid="last_funding_rate"),
    },
}
"""Extras by the columns that mark their tables."""


def known_extras(table: Table) -> dict[str, Extra]:
    headers = {identifier(header): header for header in table.cells}
    kinds = re.findall("premium|mark_?price|index_?price", "/".join(PurePath(table.origin).parts[-_DEPTH:]).lower())
    if kinds[-1:] == ["premium"] and is_index(table):
        first, card = replace(table, cells=table.cells[:1], inferences=[]), Card(timezone="UTC")
        opens, closes = (read_times(first, headers[name], card).times[0] for name in ("open_time", "close_time"))
        bar = f"{round(abs(closes - opens).total_seconds())}s"
        return {"premium_index": _extra("0s", bar, timestamp="close_time", premium_index="close")}
    return next((extras for marks, extras in KNOWN.items() if headers.keys() >= set(marks)), {})


def is_index(table: Table) -> bool:
    """Whether it holds the premium index, the mark price or the index price, which have the klines' names and columns.

    Such a series moves and never trades. The klines of a contract that no longer trades stand still.
    """
    headers = {identifier(header): header for header in table.cells}
    if table.cells.empty or not headers.keys() >= set(_KLINE_COLUMNS):
        return False
    if not set(_INDEX_FOLDERS).isdisjoint(PurePath(table.origin).parts[-_DEPTH:]):
        return True

    def numbers(name: str) -> NDArray[np.float64]:
        values = read_numbers(replace(table, inferences=[]), headers[name], ".", required=False)
        return np.full(1, np.nan) if values is None else values

    return bool((numbers("volume") == 0).all() and ((numbers("high") > numbers("low")) | (numbers("low") <= 0)).any())
