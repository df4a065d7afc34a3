"""Where a stored record, text or chart departs from a recomputed one by more than another CPU's last digits."""

import re
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

IC_TOLERANCE, TOLERANCE, STRATEGY_TOLERANCE = 2e-5, 1e-3, 2e-2
"""Absolute: for ICs and weights, for other figures, and for sums that a last digit can move by a trade."""
CHART_TOLERANCES = (1e-2, 1e-4)
"""Shares of the largest value in a column of a chart's data: on another CPU, and on one that agrees exactly."""
_FINE = ("weight", "ic", "rank_ic", "timing_ic", "ts_ic", "r2", "train_ic", "valid_ic")
# A whole number is a count or a date, and must be exact, unless it is a percentage.
ROUNDED = re.compile(r"([-+]?(?<![\d.])(?:\d+\.\d+|\d+(?=%)))")

Keys = tuple[str, ...]


class Difference(NamedTuple):
    keys: Keys
    stored: Any
    fresh: Any

    def __str__(self) -> str:
        stored, fresh = self.stored, self.fresh
        if isinstance(stored, str) and isinstance(fresh, str):
            stored, fresh = _excerpts(stored, fresh)
        return f"{'.'.join(self.keys) or 'it'} is {_brief(stored)}, but recomputing gives {_brief(fresh)}"


def in_records(stored: Any, fresh: Any) -> Iterator[Difference]:
    def close(keys: Keys, one: Any, other: Any) -> bool:
        coarse = keys[:2] == ("model", "strategy") or "points" in keys
        allowed = STRATEGY_TOLERANCE if coarse else IC_TOLERANCE if keys[-1] in _FINE else TOLERANCE
        return type(one) is type(other) is float and abs(one - other) <= allowed

    return _walk(stored, fresh, close, ())


def in_texts(stored: str, fresh: str, exact: bool) -> Iterator[Difference]:
    """Unless `exact`, a rounded figure may be off by a tolerance, and by one more in its last digit."""
    pieces = zip_longest(ROUNDED.split(stored), ROUNDED.split(fresh), fillvalue="")
    for place, (one, other) in enumerate(pieces):
        if place % 2 and one and other and not exact and _near(one, other):
            continue
        # A table in plain text is padded to the width of its figures.
        if one.split() != other.split():
            yield Difference((), one, other)


def in_charts(stored: Any, fresh: dict[str, Any], exact: bool) -> Iterator[Difference]:
    """Of two Vega-Lite specifications."""
    stored, fresh = _with_data_in_place(stored), _with_data_in_place(fresh)
    share = CHART_TOLERANCES[exact]
    largest: dict[Keys, float] = {}
    for keys, value in numbers_in(fresh):
        largest[_column(keys)] = max(largest.get(_column(keys), 0), abs(value))

    def close(keys: Keys, one: Any, other: Any) -> bool:
        if isinstance(one, str) and isinstance(other, str):
            return not any(in_texts(one, other, exact))
        return type(one) is type(other) is float and abs(one - other) <= share * largest[_column(keys)]

    return _walk(stored, fresh, close, ())


def _walk(stored: Any, fresh: Any, close: Callable[[Keys, Any, Any], bool], keys: Keys) -> Iterator[Difference]:
    if stored == fresh:
        return
    if isinstance(stored, dict) and isinstance(fresh, dict) and stored.keys() == fresh.keys():
        for key in stored:
            yield from _walk(stored[key], fresh[key], close, (*keys, key))
    elif isinstance(stored, list) and isinstance(fresh, list) and len(stored) == len(fresh):
        for place in range(len(stored)):
            yield from _walk(stored[place], fresh[place], close, (*keys, str(place)))
    elif not (keys and close(keys, stored, fresh)):
        yield Difference(keys, stored, fresh)


def _near(one: str, other: str) -> bool:
    places = len(other.partition(".")[2])
    allowed = max(TOLERANCE, CHART_TOLERANCES[0] * abs(float(other))) + 10**-places
    return len(one.partition(".")[2]) == places and abs(float(one) - float(other)) <= allowed


def _with_data_in_place(spec: Any) -> Any:
    """A dataset is named by its hash, which a last digit changes."""
    if not isinstance(spec, dict) or not isinstance(datasets := spec.get("datasets", {}), dict):
        return spec

    def filled(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(filled, part))
        if not isinstance(part, dict):
            return part
        if isinstance(name := part.get("name"), str) and name in datasets:
            return part | {"name": datasets[name]}
        return {key: filled(value) for key, value in part.items()}

    return filled(spec | {"datasets": None})


def numbers_in(part: Any, keys: Keys = ()) -> Iterator[tuple[Keys, float]]:
    if type(part) is float:
        yield keys, part
    elif isinstance(part, dict | list):
        for key, value in part.items() if isinstance(part, dict) else enumerate(part):
            yield from numbers_in(value, (*keys, str(key)))


def _column(keys: Keys) -> Keys:
    """The keys of a value without the number of its row."""
    return (*keys[:-2], keys[-1])


def _excerpts(one: str, other: str) -> tuple[str, str]:
    """Excerpts of two texts, starting shortly before their first difference."""
    same = next((place for place, (a, b) in enumerate(zip_longest(one, other)) if a != b), 0)
    return one[max(same - 40, 0) :], other[max(same - 40, 0) :]


def _brief(value: Any) -> str:
    return f"a list of {len(value)}" if isinstance(value, list) else repr(value)[:120]
