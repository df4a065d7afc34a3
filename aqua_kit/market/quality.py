"""The quality report: what is wrong with a market's data, and what was done about it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from aqua_kit.market.calendar import DAY, seconds
from aqua_kit.market.cleaning import Rules, traded_value_column
from aqua_kit.market.columns import PRICES
from aqua_kit.market.panel import Mask, Panel
from aqua_kit.market.rows import Rows
from aqua_kit.storage import Record

_SPLIT_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20])
_EXAMPLES = 3


class Finding(Record):
    check: str
    count: int
    meaning: str
    examples: list[str]


def quality_report(rows: Rows, rules: Rules, panel: Panel, start: int = 0) -> list[Finding]:
    """The checks that found something from bar `start` on."""
    findings = [*_clock(rows, rules, panel), *_lives(panel), *_prices(rows, panel), *_notes(rules, panel)]
    return [finding for finding in findings if finding.count]


def _finding(check: str, meaning: str, cases: list[str]) -> Finding:
    return Finding(check=check, count=len(cases), meaning=meaning, examples=cases[:_EXAMPLES])


def _cells(check: str, meaning: str, marked: Mask, panel: Panel) -> Finding:
    places = np.argwhere(marked)
    examples = [f"{panel.symbols[j]} {panel.calendar.stamp(panel.times[t])}" for t, j in places[:_EXAMPLES]]
    return Finding(check=check, count=len(places), meaning=meaning, examples=examples)


def _clock(rows: Rows, rules: Rules, panel: Panel) -> Iterator[Finding]:
    bars, calendar = rules.clock.bars(rows), panel.calendar
    given = calendar.model_copy(update={"bar_seconds": rules.clock.bar})
    meaning = "stamps outside the card's sessions; left out"
    yield _finding("out-of-hours bars", meaning, [given.stamp(time) for time in bars.times[bars.closed]])
    meaning = f"stamps that under {rules.clock.card.min_coverage:.0%} of the listed symbols have; left out"
    yield _finding("stray bars", meaning, [given.stamp(time) for time in bars.times[bars.stray]])
    meaning = f"stamps off the {given.bar_size} grid; left out"
    yield _finding("off-grid bars", meaning, [str(time) for time in bars.times[bars.off_grid]])

    steps = np.diff(seconds(panel.times))
    if calendar.intraday:
        # Nights are no gaps, nor is a break that comes most days.
        sizes = pd.Series(steps).groupby(steps).transform("size").to_numpy()
        usual = (sizes > len(steps) / calendar.bars_per_day / 2) | (np.diff(calendar.sessions(panel.times)) > 0)
        gap = ((steps > calendar.bar_seconds) & ~usual) | (steps > 5 * DAY)
    else:
        gap = steps > 1.5 * calendar.bar_seconds + 4 * DAY
    spans = [" to ".join(map(calendar.stamp, panel.times[t : t + 2])) for t in np.flatnonzero(gap)]
    yield _finding("gaps", "holidays or outages with no bar at all; windows run across them", spans)


def _lives(panel: Panel) -> Iterator[Finding]:
    priced = ~np.isnan(panel.grid("close"))
    listed, alive = np.logical_or.accumulate(priced), np.logical_or.accumulate(priced[::-1])[::-1]
    first, last = np.zeros_like(priced), np.zeros_like(priced)
    first[1:], last[:-1] = listed[1:] & ~listed[:-1], alive[:-1] & ~alive[1:]
    yield _cells("late listings", "symbols that start after the first bar", first, panel)
    yield _cells("early ends", "symbols that stop before the last bar", last, panel)
    halted = listed & alive & ~priced
    if "volume" in panel:
        halted |= priced & ~(panel.grid("volume") > 0)
    yield _cells("halts", "bars with no price or no volume; they can't be traded", halted, panel)


def _prices(rows: Rows, panel: Panel) -> Iterator[Finding]:
    bad = np.flatnonzero(np.any([rows.values[it] <= 0 for it in rows.values.keys() & {*PRICES, "adj_close"}], axis=0))
    times = rows.times[rows.starts.searchsorted(bad, side="right") - 1]
    cases = [f"{symbol} {panel.calendar.stamp(time)}" for time, symbol in zip(times, rows.symbols[bad], strict=True)]
    yield _finding("bad prices", "rows with a price of zero or less, which is read as missing", cases)

    close = panel.grid("close")
    if "high" in panel and "low" in panel:
        opening = panel.grids.get("open", close)
        top, bottom = np.fmax(opening, close), np.fmin(opening, close)
        outside = (top > panel.grid("high") * 1.0001) | (bottom < panel.grid("low") * 0.9999)
        yield _cells("inconsistent bars", "an open or close outside the high and low; kept", outside, panel)

    move = close / pd.DataFrame(close).ffill().shift().to_numpy()
    jump = np.fmax(move, 1 / move)
    large = jump > 1.45
    split = np.zeros_like(large)
    split[large] = (np.abs(jump[large][:, None] / _SPLIT_RATIOS - 1) < 0.03).any(axis=1)
    meaning = "moves within 3% of a split ratio; kept, so give adjusted prices if they are splits"
    yield _cells("likely unadjusted splits", meaning, split, panel)
    yield _cells("extreme moves", "other moves that double or halve a price; kept", (jump > 2) & ~split, panel)


def _notes(rules: Rules, panel: Panel) -> Iterator[Finding]:
    if rules.vwap == "typical price":
        value = traded_value_column(rules.columns)
        reason = f"{value} over volume falls outside the bars" if value else "there is no traded value"
        meaning = f"{reason}, so vwap is the mean of high, low and close"
        yield Finding(check="approximate vwap", count=1, meaning=meaning, examples=[])
    priced = ~np.isnan(panel.grid("close"))
    for name, joining in rules.extras.items():
        lacking = priced & np.all([np.isnan(panel.grid(field)) for field in joining.fields], axis=0)
        yield _cells(f"no {name}", "bars by whose close no value was known, or the last had expired", lacking, panel)
    if panel.has_sectors:
        lost = [symbol for symbol, sector in zip(panel.symbols, panel.sectors, strict=True) if sector is None]
        yield _finding("no sector", "symbols that group operators leave missing", lost)
