"""What each symbol's own past says about it, as known at the close of each bar."""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import NAN, frozen, kernel
from aqua_kit.formula.kernels.memory import full
from aqua_kit.formula.kernels.order import median
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask, Panel

_VOLATILITY_HALF_LIFE = 40
_PRIOR_BARS = 5
"""A symbol's variance starts as that of the others, which counts for this many bars."""
_OUTLIER = 6.0
"""Moves are cut at this many deviations, so that a bad tick does not set a symbol's risk for months."""

_MEAN_HALF_LIFE_DAYS = 10
_CLOSURE_GAPS = 8

_SCREEN_HALF_LIFE = 120
_STALE_OUT, _STALE_IN = 0.25, 0.2
"""Shares of bars with no trade or no change of price, at which a symbol is screened out, and let in again."""
_BOUNCE_OUT, _BOUNCE_IN = -0.2, -0.15
"""The same for the correlation of one price change with the next."""


def bar_returns(panel: Panel, price: str = "close") -> Grid:
    """The move since the symbol last traded, at each bar on which it trades."""
    _bar_returns(out := allocate(panel.shape), frozen(panel.grid(price)), frozen(panel.traded))
    return out


@kernel
def _bar_returns(out: Grid, price: Grid, traded: Mask) -> None:
    last = full(price.shape[1], np.nan)
    for t in range(len(price)):
        for j in range(price.shape[1]):
            out[t, j] = NAN
            if traded[t, j] and price[t, j] > 0:
                out[t, j], last[j] = price[t, j] / last[j] - 1, price[t, j]


def volatility(returns: Grid) -> Grid:
    """The recent deviation of a bar's return. It is missing until some symbol has moved."""
    _volatility(out := allocate(returns.shape), frozen(returns))
    return out


@kernel
def _volatility(out: Grid, returns: Grid) -> None:
    kept = 0.5 ** (1 / _VOLATILITY_HALF_LIFE)
    squares, counts, variances = full(out.shape[1], 0.0), full(out.shape[1], 0.0), full(out.shape[1], np.inf)
    of_moved = full(out.shape[1], 0.0)
    for t in range(len(out)):
        moved = 0
        for j in range(out.shape[1]):
            if not np.isnan(returns[t, j]):
                square = np.float64(returns[t, j]) ** 2
                squares[j] = kept * squares[j] + min(square, _OUTLIER**2 * variances[j])
                counts[j] = kept * counts[j] + 1
            if squares[j] > 0:
                of_moved[moved] = squares[j] / counts[j]
                moved += 1
        typical = median(of_moved, moved) if moved else np.nan
        for j in range(out.shape[1]):
            variance = (squares[j] + _PRIOR_BARS * typical) / (counts[j] + _PRIOR_BARS)
            out[t, j], variances[j] = np.sqrt(variance), variance if variance > 0 else np.inf


def usual_value(panel: Panel) -> Grid | None:
    """The recent value traded a bar, if the data tells. A bar on which a listed symbol did not trade counts as 0."""
    if (value := panel.traded_value) is None:
        return None

    def counted(value: Grid, traded: Mask, is_open: Mask) -> Grid:
        return np.where(is_open, np.where(traded, value, 0), np.nan)

    return trailing_mean(by_rows(counted, value, panel.traded, open_bars(panel)), panel)


def trailing_mean(values: Grid, panel: Panel) -> Grid:
    """The exponentially weighted mean of the values so far. Missing ones are passed over."""
    half_life = _MEAN_HALF_LIFE_DAYS * max(round(panel.calendar.bars_per_day), 1)
    _trailing_mean(out := allocate(values.shape), frozen(values), 0.5 ** (1 / half_life))
    return out


@kernel
def _trailing_mean(out: Grid, values: Grid, kept: float) -> None:
    totals, counts = full(out.shape[1], 0.0), full(out.shape[1], 0.0)
    for t in range(len(out)):
        for j in range(out.shape[1]):
            if np.isfinite(values[t, j]):
                totals[j], counts[j] = kept * totals[j] + values[t, j], kept * counts[j] + 1
            out[t, j] = totals[j] / counts[j]


def lately(happened: Mask, bars: int) -> Mask:
    """Where it happened on one of the last `bars` bars, this one included."""
    _lately(out := allocate(happened.shape, bool), frozen(happened), bars)
    return out


@kernel
def _lately(out: Mask, happened: Mask, bars: int) -> None:
    latest = full(out.shape[1], -bars)
    for t in range(len(out)):
        for j in range(out.shape[1]):
            latest[j] = t if happened[t, j] else latest[j]
            out[t, j] = t - latest[j] < bars


def open_bars(panel: Panel) -> Mask:
    """Where a symbol is listed and its market is open, whether or not it trades.

    A missing row may be either a closure or a bar with no trade. It is a closure if the symbol has also had no row at
    that time of the week for some weeks.
    """
    out = lately(panel.traded, len(panel.times))
    if panel.shut is not None:
        times = panel.times
        slots = np.unique((times.day_of_week * 24 + times.hour) * 60 + times.minute, return_inverse=True)[1]
        _close_usual_gaps(out, frozen(panel.shut), slots)
    return out


@kernel
def _close_usual_gaps(is_open: Mask, absent: Mask, slots: NDArray[np.intp]) -> None:
    gaps = full((slots.max() + 1, absent.shape[1]), np.int8(_CLOSURE_GAPS))
    for t in range(len(absent)):
        for j in range(absent.shape[1]):
            if is_open[t, j]:
                gaps[slots[t], j] = min(gaps[slots[t], j] + 1, _CLOSURE_GAPS) if absent[t, j] else 0
                is_open[t, j] = gaps[slots[t], j] < _CLOSURE_GAPS


def liquid(panel: Panel, returns: Grid, deviations: Grid) -> Mask:
    """Where a symbol's recent prices could have been traded at: they are seldom stale, and they don't bounce.

    A last price that flips between bid and ask shows as a negative correlation of its changes (Roll, 1984).
    """
    _liquid(out := allocate(panel.shape, bool), *map(frozen, (returns, deviations, open_bars(panel))))
    return out


@kernel
def _liquid(out: Mask, returns: Grid, deviations: Grid, is_open: Mask) -> None:
    kept, count = 0.5 ** (1 / _SCREEN_HALF_LIFE), out.shape[1]
    bars, stale, changes, products, squares, last = full((6, count), 0.0)
    passes, missed = full(count, True), full(count, 0)
    for t in range(len(out)):
        for j in range(count):
            move = returns[t, j]
            missed[j] = missed[j] + is_open[t, j] if np.isnan(move) else 0
            # A long halt is one event, and says little about how the symbol trades once it is over.
            if is_open[t, j] and missed[j] <= 5:
                bars[j], stale[j] = kept * bars[j] + 1, kept * stale[j] + (not abs(move) > 0)
            if abs(move) > 0:
                change = min(max(move / deviations[t, j], -3.0), 3.0)
                products[j], squares[j] = kept * products[j] + change * last[j], kept * squares[j] + change * change
                changes[j], last[j] = kept * changes[j] + 1, change
            # Both start from a clean record of some bars, so that a young symbol is not screened out by chance.
            staleness = stale[j] / (bars[j] + 10)
            bounce = products[j] / squares[j] * changes[j] / (changes[j] + 30) if squares[j] else 0.0
            if passes[j]:
                passes[j] = staleness < _STALE_OUT and bounce > _BOUNCE_OUT
            else:
                passes[j] = staleness < _STALE_IN and bounce > _BOUNCE_IN
            out[t, j] = passes[j]
