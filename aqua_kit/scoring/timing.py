"""Scores through time, for panels too narrow to rank. Every statistic is known at the bar that uses it."""

import numpy as np

from aqua_kit.formula.kernels.common import NAN, kernel
from aqua_kit.market.panel import Grid
from aqua_kit.scoring.correlation import Series
from aqua_kit.scoring.labels import Label

MIN_HISTORY = 20
Z_LIMIT = 3.0
"""One spike in a signal must not make up its whole score, or its whole book."""


@kernel
def standardized_signal(signal: Grid) -> Grid:
    """Each value's z-score among its symbol's values so far."""
    out = np.empty(signal.shape, np.float32)
    count, mean, spread = np.zeros(signal.shape[1]), np.zeros(signal.shape[1]), np.zeros(signal.shape[1])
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
    return out


def standardized_labels(labels: Grid, label: Label) -> Grid:
    """Each label less the drift and over the size of its symbol's labels that have ended by then.

    With no centring, a trending signal would be paid for the market's drift. With the whole past mean, which moves
    with the price, `-close` would look predictive on a random walk. So the mean counts as far as it is significant.
    """
    known, wide = np.cumsum(~np.isnan(labels), axis=0)[: -label.reach], labels[: -label.reach].astype(np.float64)
    count = np.maximum(known, 1)
    mean, size = np.nancumsum(wide, axis=0) / count, np.sqrt(np.nancumsum(wide**2, axis=0) / count)
    with np.errstate(divide="ignore", invalid="ignore"):
        t_squared = (mean / size) ** 2 * count / label.horizon
        scaled = (labels[label.reach :] - mean * np.maximum(1 - 2 / t_squared, 0)) / size
    out = np.full(labels.shape, np.nan, np.float32)
    np.copyto(out[label.reach :], scaled, where=(known >= MIN_HISTORY) & (size > 0), casting="same_kind")
    return out


@kernel
def mean_product_by_row(x: Grid, y: Grid) -> Series:
    out = np.empty(x.shape[0])
    for t in range(x.shape[0]):
        total = pairs = 0.0
        for j in range(x.shape[1]):
            product = np.float64(x[t, j]) * y[t, j]
            if not np.isnan(product):
                total, pairs = total + product, pairs + 1
        out[t] = total / pairs
    return out
