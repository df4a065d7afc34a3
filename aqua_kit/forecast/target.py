"""What the learners are fitted to: returns over several horizons, on one scale in calm and in wild times."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from aqua_kit.forecast.learners import Values
from aqua_kit.market.grids import filled
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.correlation import MIN_PAIRS
from aqua_kit.metrics.labels import Label, forward_returns

_LIMIT = 4
"""Targets are clipped at this many standard deviations, so that one bad tick or takeover can't set the weights."""
_WINDOW, _MIN_WINDOW = 250, 20
_MAX_COMPONENTS, _SYMBOLS_A_COMPONENT = 10, 10
_VOLATILITY_HALF_LIFE = 30


def horizons_around(label: Label, bars: int) -> list[int]:
    """A short, a middle and a long horizon. Near returns are easier to predict, and lasting ones cheaper to trade."""
    longest = max(min(4 * label.horizon, bars // 20), label.horizon)
    return sorted({max(round(0.4 * label.horizon), 1), label.horizon, longest})


def targets(known: Panel, start: int, stop: int, label: Label, horizons: Sequence[int], wide: bool) -> Values:
    """Bars `start` to `stop` × symbols. `known` ends at the refit, so no later price can be read.

    A symbol that is still halted there is valued at its last close.
    """
    recent = known.bars(start)
    labels = np.array(
        [forward_returns(recent, label.model_copy(update={"horizon": h}), stop - start) for h in horizons]
    )
    if recent.limits:
        # Prices run on after a day at the limit, but nobody could enter there.
        entries = slice(label.delay, label.delay + stop - start)
        lower, upper, price = (grid[entries] for grid in (*recent.limits, recent.grid(label.price)))
        labels[:, (price <= lower) | (price >= upper)] = np.nan
    # Symbols with no label take no part, so that one which lists later can't change the order of a sum.
    columns = np.flatnonzero(np.isfinite(labels).any(axis=(0, 1)))
    labels = labels[..., columns].astype(np.float64)
    # Each horizon gives its return a bar. One that would span the night gives none: the position is closed by then.
    returns = sum(np.nan_to_num(part) / horizon for part, horizon in zip(labels, horizons, strict=True))
    returns = np.where(np.isfinite(labels).any(axis=0), returns, np.nan)
    out = np.full((stop - start, len(known.symbols)), np.nan, np.float32)
    if len(columns) and wide:
        out[:, columns] = _across_symbols(returns, known.grid("returns")[-_WINDOW:, columns])
    elif len(columns):
        history = known.grid("returns")[max(start - _WINDOW, 0) : stop, columns]
        out[:, columns] = _through_time(returns, history, horizons)
    return out


def targets_in_stretches(panel: Panel, start: int, label: Label, horizons: Sequence[int], wide: bool) -> Grid:
    """From bar `start` on, as if refitted once a window. Each stretch is net of its own common factors."""
    out, end = filled((len(panel.times) - start, len(panel.symbols)), np.nan), len(panel.times) - label.reach
    for first in range(start, end, _WINDOW):
        stop = min(first + _WINDOW, end)
        known = panel.bars(0, stop + label.delay + max(horizons))
        out[first - start : stop - start] = targets(known, first, stop, label, horizons, wide)
    return out


def _across_symbols(returns: Values, history: Values) -> Values:
    """Net of the main common factors, which a book hedges, and which are most of a bar's noise."""
    scores, basis = z_scores(returns), _common_factors(history)
    return z_scores(scores - np.nan_to_num(scores) @ basis @ basis.T)


def z_scores(values: Values) -> Values:
    counts = np.isfinite(values).sum(axis=1, keepdims=True)
    counts = np.where(counts >= MIN_PAIRS, counts, np.nan)
    centred = values - np.nansum(values, axis=1, keepdims=True) / counts
    deviations = np.sqrt(np.nansum(centred**2, axis=1, keepdims=True) / counts)
    return np.clip(centred / np.where(deviations > 1e-9, deviations, np.nan), -_LIMIT, _LIMIT)


def _common_factors(history: Values) -> Values:
    """Symbols × the leading principal components of returns, each symbol's over its own deviation."""
    bars, symbols = history.shape
    count = min(symbols // _SYMBOLS_A_COMPONENT, bars // _MIN_WINDOW, _MAX_COMPONENTS)
    returns = np.nan_to_num(history.astype(np.float64))
    deviations = np.sqrt((returns**2).sum(axis=0) / np.maximum(np.isfinite(history).sum(axis=0), 1))
    scaled = np.clip(returns / np.where(deviations > 0, deviations, 1), -_LIMIT, _LIMIT)
    return np.linalg.svd(scaled, full_matrices=False)[2][:count].T


def _through_time(returns: Values, history: Values, horizons: Sequence[int]) -> Values:
    """Returns divided by the symbol's recent volatility. They are not demeaned, and no intercept is fitted."""
    squares = pd.DataFrame(history, dtype=float) ** 2
    variances = squares.ewm(halflife=_VOLATILITY_HALF_LIFE, min_periods=_MIN_WINDOW).mean().to_numpy()[-len(returns) :]
    variances = variances * sum(1 / max(one, other) for one in horizons for other in horizons)
    return np.clip(returns / np.sqrt(np.where(variances > 0, variances, np.nan)), -_LIMIT, _LIMIT)
