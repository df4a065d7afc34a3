"""The quality report: what is wrong with a market's data, and what was done about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.market.calendar import DAY, seconds
from aqua_kit.market.cleaning import Rules
from aqua_kit.market.columns import PRICES
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.market.prices.volumes import traded_value_column
from aqua_kit.market.rows import Rows
from aqua_kit.storage import Record

_SPLIT_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20])
_EXAMPLES = 3
_BAD_TICK = 15
"""Times a symbol's usual move."""


class Finding(Record):
    check: str
    count: int
    meaning: str
    examples: list[str]


def quality_report(rows: Rows, rules: Rules, panel: Panel, start: int = 0) -> list[Finding]:
    """The checks that found something from bar `start` on. Earlier bars are history."""
    span = _Span(panel, start)
    findings = [
        *_clock(rows, rules, span),
        *_lives(span),
        *_prices(rows, span),
        *_moves(span),
        *_notes(rules, span),
        *_decisions(rows, rules, start),
    ]
    return [finding for finding in findings if finding.count]


def bad_ticks(close: Grid) -> NDArray[np.float32]:
    """The log size of each large move that the symbol's next price undoes, and 0 elsewhere."""
    sizes = np.zeros(close.shape, np.float32)
    for j, column in enumerate(close.T):
        at = np.flatnonzero(~np.isnan(column))
        moves = np.diff(np.log(column[at], dtype=np.float64))
        there, back = moves[:-1], moves[1:]
        undone = (np.abs(there) > 0.05) & (np.abs(there + back) < np.abs(there) / 4)
        if undone.any():
            # Bars with no move say nothing of a move's size. Where the suspects are the only moves, none is usual.
            others = np.abs(moves[(moves != 0) & ~np.append(undone, False) & ~np.append(False, undone)])
            usual = np.median(others) if len(others) else 0
            sizes[at[1:-1], j] = np.abs(there) * (undone & (np.abs(there) > _BAD_TICK * usual))
    return sizes


@dataclass(frozen=True)
class _Span:
    """The bars that are reported on."""

    panel: Panel
    start: int

    def holds(self, times: pd.DatetimeIndex) -> NDArray[np.bool_]:
        return np.asarray(times >= self.panel.times[self.start]) if self.start else np.ones(len(times), bool)

    def cells(self, check: str, meaning: str, marked: NDArray[Any]) -> Finding:
        """`marked` is a mask, or holds sizes, of which the largest are the examples."""
        panel, (bars, columns) = self.panel, np.nonzero(marked[self.start :])
        bars += self.start
        worst = np.argsort(-marked[bars, columns].astype(np.float32), kind="stable")[:_EXAMPLES]
        examples = [f"{panel.symbols[columns[k]]} {panel.calendar.stamp(panel.times[bars[k]])}" for k in worst]
        return Finding(check=check, count=len(bars), meaning=meaning, examples=examples)


def _finding(check: str, meaning: str, cases: list[str]) -> Finding:
    return Finding(check=check, count=len(cases), meaning=meaning, examples=cases[:_EXAMPLES])


def _clock(rows: Rows, rules: Rules, span: _Span) -> Iterator[Finding]:
    panel = span.panel
    bars, calendar = rules.clock.bars(rows), panel.calendar
    within = span.holds(bars.times)
    given = calendar.model_copy(update={"bar_seconds": rules.clock.bar})
    meaning = "stamps outside the card's sessions; left out"
    yield _finding("out-of-hours bars", meaning, [given.stamp(time) for time in bars.times[bars.closed & within]])
    meaning = f"stamps that under {rules.clock.card.min_coverage:.0%} of a usual bar's symbols have; left out"
    yield _finding("stray bars", meaning, [given.stamp(time) for time in bars.times[bars.stray & within]])
    meaning = f"stamps off the {given.bar_size} grid; left out"
    yield _finding("off-grid bars", meaning, [str(time) for time in bars.times[bars.off_grid & within]])

    steps = np.diff(seconds(panel.times))
    if calendar.intraday:
        # Nights are no gaps, nor is a break that comes most days.
        sizes = pd.Series(steps).groupby(steps).transform("size").to_numpy()
        usual = (sizes > len(steps) / calendar.bars_per_day / 2) | (np.diff(calendar.sessions(panel.times)) > 0)
        gap = ((steps > calendar.bar_seconds) & ~usual) | (steps > 5 * DAY)
    else:
        gap = steps > 1.5 * calendar.bar_seconds + 4 * DAY
    spans = [
        " to ".join(map(calendar.stamp, panel.times[t : t + 2])) for t in np.flatnonzero(gap) if t + 1 >= span.start
    ]
    yield _finding("gaps", "holidays or outages with no bar at all; windows run across them", spans)


def _lives(span: _Span) -> Iterator[Finding]:
    panel = span.panel
    priced, traded = ~np.isnan(panel.grid("close")), panel.traded
    listed = np.logical_or.accumulate(priced)
    # A symbol that has left the universe and never trades again has ended, whatever prices follow.
    will_trade = np.logical_or.accumulate(traded[::-1])[::-1]
    alive = will_trade | (priced[-1] & panel.universe[-1])
    if panel.shut is not None:
        alive |= _last_holidays(panel.shut)
    first, last = np.zeros_like(priced), np.zeros_like(priced)
    first[1:], last[:-1] = listed[1:] & ~listed[:-1], alive[:-1] & ~alive[1:]
    yield span.cells("late listings", "symbols that start after the first bar", first)
    yield span.cells("early ends", "symbols that stop trading before the last bar", last)
    outside = [panel.symbols[j] for j in np.flatnonzero(~panel.universe.any(axis=0))]
    meaning = "symbols that are never ranked or held, such as a Qlib folder's indices"
    yield _finding("outside the universe", meaning, outside * (not span.start))
    halted = listed & alive & ~traded
    holidays = ", in a halt or while the symbol's own market is shut" * (panel.shut is not None)
    yield span.cells("halts", f"bars with no price or no volume{holidays}; they can't be traded", halted)


def _last_holidays(absent: Mask) -> Mask:
    """A symbol that is absent at the last bar has not ended, if it has come back from as long a gap before."""
    holidays = np.zeros_like(absent)
    for j in np.flatnonzero(absent[-1]):
        *earlier, last = np.diff(np.flatnonzero(~absent[:, j]), prepend=-1, append=len(absent)) - 1
        holidays[-last:, j] = last <= max(earlier, default=0)
    return holidays


def _prices(rows: Rows, span: _Span) -> Iterator[Finding]:
    panel = span.panel
    bad = np.flatnonzero(np.any([rows.values[it] <= 0 for it in rows.values.keys() & {*PRICES, "adj_close"}], axis=0))
    times = rows.times[rows.starts.searchsorted(bad, side="right") - 1]
    bad, times = bad[span.holds(times)], times[span.holds(times)]
    cases = [f"{symbol} {panel.calendar.stamp(time)}" for time, symbol in zip(times, rows.symbols[bad], strict=True)]
    yield _finding("bad prices", "rows with a price of zero or less, which is read as missing", cases)

    close = panel.grid("close")
    if "high" in panel and "low" in panel:
        opening = panel.grids.get("open", close)
        top, bottom = np.fmax(opening, close), np.fmin(opening, close)
        outside = (top > panel.grid("high") * 1.0001) | (bottom < panel.grid("low") * 0.9999)
        yield span.cells("inconsistent bars", "an open or close outside the high and low; kept", outside)


def _moves(span: _Span) -> Iterator[Finding]:
    close = span.panel.grid("close")
    ticks = bad_ticks(close)
    yield span.cells("bad ticks", "large moves that the next price undoes; kept", ticks)
    close = np.where(ticks > 0, np.float32(np.nan), close)
    move = close / pd.DataFrame(close).ffill().shift().to_numpy()
    jump = np.fmax(move, 1 / move)
    large = jump > 1.45
    split = np.zeros_like(large)
    split[large] = (np.abs(jump[large][:, None] / _SPLIT_RATIOS - 1) < 0.03).any(axis=1)
    meaning = "moves within 3% of a split ratio; kept, so give adjusted prices if they are splits"
    yield span.cells("likely unadjusted splits", meaning, np.where(split, jump, 0))
    meaning = "other moves that double or halve a price; kept"
    yield span.cells("extreme moves", meaning, np.where((jump > 2) & ~split, jump, 0))


def _decisions(rows: Rows, rules: Rules, start: int) -> Iterator[Finding]:
    """Later bars add only the decisions that the rules had left open."""
    notes, earlier = rules.pricing.completed(rows).notes(rows), rules.pricing.notes(rows) if start else {}
    for column, note in notes.items():
        if column not in earlier:
            yield Finding(check=f"column {column}", count=1, meaning=note, examples=[])


def _notes(rules: Rules, span: _Span) -> Iterator[Finding]:
    panel = span.panel
    if rules.pricing.vwap == "typical price":
        value = traded_value_column(rules.pricing.columns)
        reason = f"{value} over volume falls outside the bars" if value else "there is no traded value"
        meaning = f"{reason}, so vwap is the mean of high, low and close"
        yield Finding(check="approximate vwap", count=1, meaning=meaning, examples=[])
    priced = ~np.isnan(panel.grid("close"))
    for name, joining in rules.extras.items():
        lacking = priced & np.all([np.isnan(panel.grid(field)) for field in joining.fields], axis=0)
        yield span.cells(f"no {name}", "bars by whose close no value was known, or the last had expired", lacking)
    if panel.has_sectors:
        lost = [symbol for symbol, sector in zip(panel.symbols, panel.sectors, strict=True) if sector is None]
        yield _finding("no sector", "symbols that group operators leave missing", lost)
