"""Families of mechanisms, and the fields without which a formula can't be of that family."""

import re
from collections.abc import Iterable
from typing import Literal

from aqua_kit.formula.tree import Node

Family = Literal[
    "reversal", "momentum", "volatility", "liquidity", "price_volume", "order_flow", "open_interest", "basis", "other"
]

_PRICE = "open|high|low|close|vwap|returns"
_VOLUME = ".*volume|amount|money|traded_value|.*trades|count|turnover.*"
_NEEDS = {
    "reversal": _PRICE,
    "momentum": _PRICE,
    "volatility": _PRICE,
    "liquidity": _VOLUME + "|high|low|returns|.*spread.*|bid.*|ask.*",
    "price_volume": _VOLUME + "|vwap",
    "order_flow": ".*(taker|buy|sell|flow|imbalance|trades).*|count",
    "open_interest": ".*(open_interest|long_short).*|oi(_.*)?",
    "basis": ".*(basis|premium|funding).*",
    "other": ".*",
}


def family_fields(family: Family, fields: Iterable[str]) -> list[str]:
    return sorted(field for field in fields if re.fullmatch(_NEEDS[family], field))


def bears_on(formula: Node, family: Family, stated: Iterable[str]) -> bool:
    """Whether a formula reads a field of its family, and one that its proposal named."""
    read = formula.fields | ({"close", "returns"} if formula.fields & {"close", "returns"} else set())
    return bool(family_fields(family, read) and read.intersection(stated))
