"""Tables joined into rows, with the checks that need them all."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.calendar import DAY, midnights, on_clock, seconds
from aqua_kit.market.card import Card, session_hours
from aqua_kit.market.columns import identifier
from aqua_kit.market.periods import on_one_clock
from aqua_kit.market.prices.actions import CRSP_RETURNS
from aqua_kit.market.reading.inference import Inference
from aqua_kit.market.reading.layout import Part, Reading, Readings, Values
from aqua_kit.market.reading.paths import with_partitions
from aqua_kit.market.reading.selection import selected
from aqua_kit.market.reading.tables import Table
from aqua_kit.market.rows import Rows
from aqua_kit.market.size_limits import check_values

_BLOCK_ROWS = 2**21
_FACTORS = ("factor", "adj_factor", "adj_divisor", "adj_reinvested")
_EVENTS = ("dividend", "dividend_extra", "split_ratio", "split_new_shares")
_IN_ALL_OR_NONE = ("adj_close", "volume", *_FACTORS, *CRSP_RETURNS)
"""A file that lacks a column of dividends has none to tell of. One that lacks these leaves them unknown."""


def read_rows(tables: Iterable[Table], card: Card) -> Rows:
    readings: Readings = {}
    headers: dict[str, str] = {}

    def read() -> Iterator[Part]:
        for whole in (with_partitions(table, card) for table in tables):
            headers.update({identifier(header): header for header in whole.cells})
            table = selected(whole, card, readings)
            if len(table.cells) or whole.cells.empty:
                yield Reading(table, card, readings).bars()

    parts = gathered(read())
    for header in [*card.columns.values(), *card.ignore, *card.keep]:
        if identifier(header) not in headers:
            raise DataError(f"The card names a column {header}, which no file has.{suggest(header, headers.values())}")
    if not parts:
        raise DataError(f"No row has the values that the card key `keep` asks for: {card.keep}.")
    if not any(part.values.keys() & {"close", "adj_close"} for part in parts):
        raise DataError(
            f"By its name, {parts[0].origin} holds {some(parts[0].values)}. Give closes, not {some(parts[0].values)} "
            "alone: put a file named close.csv beside it, or rename it if it holds closes."
        )
    for role in _IN_ALL_OR_NONE:
        having = [part.origin for part in parts if role in part.values and not part.one_field]
        lacking = [part.origin for part in parts if role not in part.values and not part.one_field]
        if having and lacking:
            raise DataError(
                f"{some(lacking, 3)} has no {role}, and other files do. Add it, or set the card key `ignore`."
            )
    origins = some(dict.fromkeys(part.origin for part in parts))
    if card.timezone and card.stamps == "open":
        parts = _dates_kept(parts, card, readings)
    parts = on_one_clock(parts, card, readings)
    rows = joined(parts)
    if not len(rows):
        raise DataError(f"{origins} has no prices.")
    _check_spellings(rows)
    return replace(rows, readings=readings)


def _dates_kept(parts: list[Part], card: Card, readings: Readings) -> list[Part]:
    """Daily bars stamped at midnight in UTC are dates. As times, they would fall on the day before in the west."""

    def as_times(part: Part) -> Part:
        dates = seconds(part.times) % DAY == 0
        inference = Inference("the stamps are times and not dates", "Correct those rows.", dates, ~dates)
        return replace(part, inferences=(*part.inferences, inference))

    def as_dates(part: Part) -> Part:
        times = on_clock(part.times.tz_convert(None), part.times, latest=False)
        # The days may be UTC's after all, and then a later close would let in news that came after the bar.
        for _, end in map(session_hours, card.sessions[-1:]):
            if (seconds(times) + (end - 1) % DAY >= seconds(part.times) + DAY).any():
                raise DataError(
                    f"{part.origin} has daily bars that start at midnight in UTC, but the card's `sessions` end after "
                    "the next midnight. If its days are UTC days, set the card key `timezone` to UTC. Otherwise "
                    "write its timestamps as dates."
                )
        if not times.equals(part.times):
            readings["(stamps)"] = f"midnights in UTC, read as dates in {card.timezone}"
        return replace(part, times=times)

    if all(part.utc_midnights or midnights(part.times) for part in parts):
        return [as_dates(part) if part.utc_midnights else part for part in parts]
    if all((seconds(part.times) % DAY == 0).all() for part in parts):  # 09:00 in Tokyo, written with no zone
        return parts
    return [*map(as_times, parts)]


def gathered(parts: Iterable[Part]) -> list[Part]:
    """Stops as soon as the parts so far are too many to join."""
    kept, rows, fields = [], 0, set[str]()
    for part in parts:
        kept.append(part)
        rows, fields = rows + len(part.times), fields | part.values.keys()
        check_values(rows * len(fields), f"The data up to {part.origin}, with {rows:,} rows × {len(fields):,} fields,")
    return kept


def joined(parts: list[Part], strict: bool = True) -> Rows:
    """Empties `parts`, so that no column is held twice. Unless `strict`, duplicates that disagree are missing."""
    zones = {str(part.times.tz): part.origin for part in parts}
    if len(zones) > 1:
        clocks = some(f"{origin} ({'no zone' if zone == 'None' else zone})" for zone, origin in zones.items())
        raise DataError(f"Files differ in time zone: {clocks}. Set the card key `timezone`.")
    reliances = tuple(it.dated(part.origin, part.times) for part in parts for it in part.inferences)
    places = [(part.origin, part.numbers) for part in parts]
    values = {name: _column(parts, name) for name in sorted({name for part in parts for name in part.values})}
    symbols = union_categoricals([part.symbols for part in parts], sort_categories=True)
    texts = {name: _words(parts, name) for name in sorted({name for part in parts for name in part.texts})}
    keys, times = _ranked([part.times for part in parts], len(symbols.categories))
    parts.clear()

    width = len(symbols.categories)
    keys *= width
    keys += symbols.codes
    # A halt is the same whether its row is absent or blank.
    blank = np.ones(len(keys), bool)
    for name in values:
        blank &= np.isnan(values[name])
    keys[blank] = -1
    order = np.argsort(keys, kind="stable")[blank.sum() :]
    keys = keys[order]
    fresh = np.ones(len(keys), bool)
    fresh[1:] = keys[1:] != keys[:-1]
    firsts = None if fresh.all() else np.flatnonzero(fresh)
    for name in values:
        values[name] = column = values[name][order]
        if firsts is not None:
            least, most = np.fmin.reduceat(column, firsts), np.fmax.reduceat(column, firsts)
            if strict and (least < most).any():
                clash = np.argmax(least < most)
                same = keys == keys[firsts[clash]]
                pair = sorted(np.argmax(same & (column == it[clash])) for it in (least, most))
                raise DataError(
                    f"{' and '.join(_place(places, order[at]) for at in pair)} are duplicates that disagree: "
                    f"{symbols[order[pair[0]]]} at {times[keys[pair[0]] // width]} has {name} {column[pair[0]]:.10g} "
                    f"and {column[pair[1]]:.10g}. Remove one, or name the symbol column with the card key `columns`."
                )
            values[name] = np.where(least == most, least, np.nan)
    if firsts is not None:
        keys, order = keys[firsts], order[firsts]
    if (idle := _says_nothing(values)) is not None and idle.any():
        keys, order, values = keys[~idle], order[~idle], {name: column[~idle] for name, column in values.items()}
    starts = keys.searchsorted(np.arange(len(times) + 1, dtype=keys.dtype) * width)
    used = np.diff(starts) > 0
    rows = Rows(times[used], starts[np.append(used, True)], symbols[order], values, reliances=reliances)
    if not texts:
        return rows
    # A later row's sector would be hindsight.
    earliest = order[~pd.Series(rows.symbols).duplicated()]
    groups = {name: pd.Series(words[earliest], symbols[earliest]).dropna().to_dict() for name, words in texts.items()}
    return replace(rows, groups=groups)


def _says_nothing(values: Values) -> NDArray[np.bool_] | None:
    """The rows that have only a factor, or a dividend or split of 0. Vendors pad these before a symbol lists."""
    if "close" not in values or not values.keys() & {*_FACTORS, *_EVENTS}:
        return None
    idle = np.isnan(values["close"])
    for name in values.keys() - set(_FACTORS):
        none = (0, 1) if name == "split_ratio" else (0,) if name in _EVENTS else ()
        idle[idle] = np.isnan(column := values[name][idle]) | np.isin(column, none)
    return idle


def _column(parts: list[Part], name: str) -> NDArray[np.float64]:
    pieces = [part.values.pop(name) if name in part.values else np.full(len(part.times), np.nan) for part in parts]
    return np.concatenate(pieces) if len(pieces) > 1 else pieces[0]


def _ranked(stamps: list[pd.DatetimeIndex], symbols: int) -> tuple[NDArray[np.signedinteger], pd.DatetimeIndex]:
    """Each stamp's place among the distinct ones, in a type that can number their symbols too, and those in order."""
    every = stamps[0].append(stamps[1:]) if len(stamps) > 1 else stamps[0]
    blocks = [every[start : start + _BLOCK_ROWS] for start in range(0, len(every), _BLOCK_ROWS)]
    times = every[:0].append([block.unique() for block in blocks]).unique().sort_values()
    kind = np.int32 if (len(times) + 1) * symbols < 2**31 else np.int64
    return np.concatenate([times.get_indexer(block).astype(kind) for block in blocks]), times


def _words(parts: list[Part], name: str) -> pd.Categorical:
    none = pd.Index([], dtype="str")
    return union_categoricals(
        [
            it.texts[name] if name in it.texts else pd.Categorical.from_codes(np.full(len(it.times), -1), none)
            for it in parts
        ]
    )


def _place(places: list[tuple[str, pd.Index]], row: int) -> str:
    ends = np.cumsum([len(numbers) for _, numbers in places])
    part = int(ends.searchsorted(row, side="right"))
    return f"{places[part][0]}, row {places[part][1][row - ends[part]]}"


def _check_spellings(rows: Rows) -> None:
    """Refuse one symbol spelt two ways, which would cut its history in two. Both on one bar means two symbols."""
    symbols = pd.Series(rows.symbols.categories)
    folded = symbols.str.normalize("NFKC").str.casefold().str.rstrip(".")
    for _, alike in symbols[folded.duplicated(keep=False)].groupby(folded):
        at = np.flatnonzero(rows.symbols.isin(alike))
        if rows.symbols[at].unique().size > 1 and np.diff(rows.starts.searchsorted(at, side="right")).all():
            raise DataError(
                f"The symbols {' and '.join(map(ascii, alike))} look like the same symbol. Spell them one way."
            )
