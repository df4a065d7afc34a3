"""One bar a day, week or month, where each symbol's rows are stamped by its own clock or calendar."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.market.calendar import DAY, on_clock, seconds
from aqua_kit.market.card import Card
from aqua_kit.market.reading.inference import Inference
from aqua_kit.market.reading.layout import Part, Readings
from aqua_kit.market.rows import Flags, Indices, Rows

Times = NDArray[np.float64]
"""Seconds since 1970."""

_BY_DATE = "the symbols' daily bars have different times of day, and are joined by date"
_PERIODS = {"week": (5, 9), "month": (26, 35), "quarter": (85, 97)}
"""The days from one bar to the next."""
_EARLY = 30
"""How many of the first dates decide how stamps are read. A study's holdout starts well after them."""
_HOUR = 3_600
_MONDAY, _THURSDAY, _FRIDAY, _SATURDAY, _SUNDAY = 0, 3, 4, 5, 6


def on_one_clock(parts: list[Part], card: Card, readings: Readings) -> list[Part]:
    """Daily bars of several zones get their local date, and longer ones the latest date in their period."""
    if not all(len(part.times) and part.values for part in parts) or _is_intraday(parts[0]):
        return parts
    step = _usual_days(parts)
    if step < 0.8:
        return parts
    parts = _by_date(parts, card, readings)
    period = next((name for name, (least, most) in _PERIODS.items() if least <= step <= most), None)
    return _by_period(parts, period, readings) if period else parts


def staggered(rows: Rows) -> bool:
    """Whether these rows' closes of one date were stamped with different times."""
    return any(it.choice == _BY_DATE and it.shown is not None and it.shown <= rows.times[-1] for it in rows.reliances)


def _wall(times: pd.DatetimeIndex) -> Times:
    return seconds(times.tz_localize(None))


def _weekdays(wall: Times) -> NDArray[np.intp]:
    return (wall // DAY + _THURSDAY).astype(np.intp) % 7


def _distinct(stamps: list[Times]) -> Times:
    return np.unique(np.concatenate([pd.unique(it) for it in stamps]))


def _is_intraday(part: Part) -> bool:
    """A quick look at one symbol, which spares a large intraday file the rest."""
    rows = np.flatnonzero(part.symbols.codes == part.symbols.codes[0])
    own = part.times[rows[_filled(part, rows)]].unique().sort_values()[:_EARLY]
    return len(own) > 1 and float(np.median(np.diff(seconds(own)))) < DAY / 2


def _usual_days(parts: list[Part]) -> float:
    """A short step between a symbol's rows, the lower quartile, over the first dates. 0 if none has two."""
    walls = [_wall(part.times) for part in parts]
    end = (np.unique(_distinct(walls) // DAY)[:_EARLY][-1] + 1) * DAY
    chosen = [(part, wall, wall < end) for part, wall in zip(parts, walls, strict=True)]
    chosen = [(part, wall, rows & _filled(part)) for part, wall, rows in chosen if rows.any()]
    early = [(np.asarray(part.symbols[rows]), wall[rows]) for part, wall, rows in chosen]
    symbols, times = map(np.concatenate, zip(*early, strict=True))
    rows = pd.DataFrame({"symbol": symbols, "time": times}).drop_duplicates().sort_values("time")
    steps = rows.groupby("symbol")["time"].diff().dropna()
    return steps.quantile(0.25) / DAY if len(steps) else 0.0


def _by_date(parts: list[Part], card: Card, readings: Readings) -> list[Part]:
    walls, zones = [_wall(part.times) for part in parts], {str(part.times.tz) for part in parts}
    if len(zones) == 1 and not (_distinct(walls) % DAY).any():
        return parts
    # Beside stamps with a zone, only a date is clear without one.
    if len(zones) > 1 and any((wall % DAY).any() for it, wall in zip(parts, walls, strict=True) if not it.times.tz):
        return parts
    moves = _moves(_distinct([seconds(part.times) for part in parts]))
    dates = [_local_dates(part.times, wall, moves, card) for part, wall in zip(parts, walls, strict=True)]
    rows = pd.concat(
        pd.DataFrame(
            {"date": days, "symbol": part.symbols, "instant": seconds(part.times), "zone": str(part.times.tz)}
        )[_filled(part)]
        for part, days in zip(parts, dates, strict=True)
    ).drop_duplicates()
    # One symbol's two stamps of a date are no sign of two zones.
    distinct = rows.drop_duplicates(["symbol", "instant"])
    crowded = distinct["date"][distinct.duplicated(["symbol", "date"])].unique()
    instants = rows[~rows["date"].isin(crowded)].drop_duplicates(["date", "instant", "zone"])
    shared = instants["date"][instants["date"].duplicated()].unique()
    if len(zones) == 1 and not len(shared):
        return parts
    readings["(stamps)"] = "several times of day or zones, read as local dates"

    def dated(part: Part, wall: Times, days: Times) -> Part:
        times = pd.DatetimeIndex((days * 1e6).astype("M8[us]"))
        times = on_clock(times, part.times, latest=False) if card.timezone else times
        changes = (wall != days) | (times.tz is None and part.times.tz is not None)
        inference = Inference(_BY_DATE, "Write the timestamps as dates.", changes, np.isin(days, shared))
        # What was inferred of the times of day no longer matters.
        kept = [it for it in part.inferences if "times and not dates" not in it.choice]
        return replace(part, times=times, utc_midnights=False, inferences=(*kept, inference))

    return [*map(dated, parts, walls, dates)]


def _moves(stamps: Times) -> dict[float, int]:
    """For each time of day in UTC whose weekdays show it, the days from the stamps' date to their market's own.

    Tokyo's midnights fall on Sunday to Thursday, and so are a day early.
    """
    stamps = stamps[stamps % 900 == 0]
    weekdays = {float(time): set(days[:_EARLY]) for time, days in pd.Series(_weekdays(stamps)).groupby(stamps % DAY)}
    moves = {time: 0 for time, days in weekdays.items() if _FRIDAY in days and not days & {_SATURDAY, _SUNDAY}}
    # No market opens so late in its own day. Among closes, a week from Sunday is a market's own, as in Riyadh.
    closes = any(time >= 15 * _HOUR for time in moves)
    for time, days in weekdays.items():
        early = (_SUNDAY in days and _FRIDAY not in days) or (_SATURDAY in days and not days & {_THURSDAY, _FRIDAY})
        if early and time >= (19 if closes else 10) * _HOUR:
            moves[time] = 1
        elif _SATURDAY in days and not days & {_SUNDAY, _MONDAY} and time < 12 * _HOUR:
            moves[time] = -1
    if 1 in moves.values() and not closes:
        # The stamps open their days, so those of a market that never shuts do too.
        moves |= {time: 1 for time, days in weekdays.items() if time >= 12 * _HOUR and len(days) == 7}
    return moves


def _local_dates(times: pd.DatetimeIndex, wall: Times, moves: dict[float, int], card: Card) -> Times:
    if str(times.tz) not in ("None", "UTC", card.timezone):
        return wall // DAY * DAY  # a file in its market's own zone
    utc = seconds(times)
    move = pd.Series(utc % DAY).map(moves).to_numpy(float)
    return np.where(np.isnan(move) & (wall % DAY == 0), wall, (utc // DAY + np.nan_to_num(move)) * DAY)


def _by_period(parts: list[Part], period: str, readings: Readings) -> list[Part]:
    if len({str(part.times.tz) for part in parts}) > 1:
        return parts
    rows = pd.concat([pd.DataFrame({"symbol": np.asarray(part.symbols), "time": part.times}) for part in parts])
    filled = np.concatenate([_filled(part) for part in parts])
    rows["period"] = _period_numbers(pd.DatetimeIndex(rows["time"]), period)
    distinct = rows[filled].drop_duplicates()
    # A period in which a symbol has two rows is no bar's.
    crowded = distinct["period"][distinct.duplicated(["symbol", "period"])]
    latest = distinct[~distinct["period"].isin(crowded)].groupby("period")["time"].max()
    times = pd.DatetimeIndex(latest.reindex(rows["period"]))
    times = times.where(times.notna(), pd.DatetimeIndex(rows["time"]))
    if (times == pd.DatetimeIndex(rows["time"]))[filled].all():
        return parts
    readings["(periods)"] = f"one bar a {period}, stamped with the latest date that any symbol has in it"
    ends = np.cumsum([len(part.times) for part in parts])
    return [replace(part, times=times[end - len(part.times) : end]) for part, end in zip(parts, ends, strict=True)]


def _filled(part: Part, rows: Indices | slice = slice(None)) -> Flags:
    """A wide table has a blank row for every symbol at the others' stamps."""
    return np.any([~np.isnan(column[rows]) for column in part.values.values()], axis=0)


def _period_numbers(times: pd.DatetimeIndex, period: str) -> NDArray[np.intp]:
    if period != "week":
        return np.asarray(12 * times.year + times.month - 1) // (3 if period == "quarter" else 1)
    wall = _wall(times)
    early = _weekdays(np.unique(wall)[:_EARLY])
    # Beside Mondays a Sunday opens its week, and beside Fridays it closes it.
    opens = (early == _MONDAY).sum() > np.isin(early, [_THURSDAY, _FRIDAY]).sum()
    return (wall // DAY + _THURSDAY + opens).astype(np.intp) // 7
