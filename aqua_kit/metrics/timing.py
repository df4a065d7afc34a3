"""Scores through time, for panels too narrow to rank. Every statistic is known at the bar that uses it."""

import numpy as np

from aqua_kit.formula.kernels.common import NAN, frozen, kernel
from aqua_kit.formula.kernels.memory import full
from aqua_kit.market.grids import allocate
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.correlation import Series
from aqua_kit.metrics.labels import Label

MIN_HISTORY = 20
Z_LIMIT = 3.0
"""One spike in a signal must not make up its whole score, or its whole book."""


def standardized_signal(signal: Grid) -> Grid:
    """Each value's z-score among its symbol's values so far."""
    _standardize_signal(out := allocate(signal.shape), frozen(signal))
    return out


@kernel
def _standardize_signal(out: Grid, signal: Grid) -> None:
    count, mean, spread = full(signal.shape[1], 0.0), full(signal.shape[1], 0.0), full(signal.shape[1], 0.0)
    for t in range(signal.shape[0]):
        for j in range(signal.shape[1]):
            out[t, j] = NAN
            if not np.isnan(signal[t, j]):
                count[j] += 1
                step = signal[t, j] - mean[j]
                mean[j] += step / count[j]
                spread[j] += step * (signal[t, j] - mean[j])
                if count[j] >= MIN_HISTORY and spread[j] > 0:
                    z = (signal[t, j] - mean[j]) * np.sqrt((count[j] - 1) / spread[j])
                    out[t, j] = min(max(z, -Z_LIMIT), Z_LIMIT)


def standardized_labels(labels: Grid, label: Label) -> Grid:
    """Each label, centred and scaled by those of its symbol's labels that have ended by then.

    With no centring, a trending signal would be paid for the market's drift. With the whole past mean, which moves
    with the price, `-close` would look predictive on a random walk. So the mean counts as far as it is significant.
    """
    _standardize_labels(out := allocate(labels.shape), frozen(labels), label.reach, label.horizon)
    return out


@kernel
def _standardize_labels(out: Grid, labels: Grid, reach: int, horizon: int) -> None:
    out[:] = NAN
    count, total, squares = full(out.shape[1], 0.0), full(out.shape[1], 0.0), full(out.shape[1], 0.0)
    for t in range(reach, len(out)):
        for j in range(out.shape[1]):
            ended = np.float64(labels[t - reach, j])
            if not np.isnan(ended):
                count[j], total[j], squares[j] = count[j] + 1, total[j] + ended, squares[j] + ended * ended
            if count[j] >= MIN_HISTORY and squares[j] > 0:
                t_squared = total[j] * total[j] / (squares[j] * horizon)
                drift = total[j] / count[j] * (1 - 2 / t_squared) if t_squared > 2 else 0.0
                out[t, j] = (labels[t, j] - drift) * np.sqrt(count[j] / squares[j])


@kernel
def mean_product_by_row(x: Grid, y: Grid) -> Series:
    out = full(x.shape[0], 0.0)
    for t in range(x.shape[0]):
        total = pairs = 0.0
        for j in range(x.shape[1]):
            product = np.float64(x[t, j]) * y[t, j]
            if not np.isnan(product):
                total, pairs = total + product, pairs + 1
        out[t] = total / pairs
    return out
