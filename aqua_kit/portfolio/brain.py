"""WorldQuant BRAIN's treatment of a signal: decay, neutralisation and truncation."""

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import NAN, frozen, helper, kernel
from aqua_kit.formula.kernels.memory import full
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.metrics.correlation import MIN_PAIRS, Series
from aqua_kit.portfolio.book import Treatment


def positions(signal: Grid, panel: Panel, treatment: Treatment) -> Grid:
    """Shares of the book, whose sizes add up to 1 at each bar. They are missing where the signal is."""
    treatment.check(panel)
    if treatment.decay > 1:
        raw, signal = signal, np.empty_like(signal)
        OPERATORS["ts_decay_linear"].kernel(signal, frozen(raw), treatment.decay)
    groups = np.full(len(panel.symbols), -1 if treatment.by_group else 0)
    for code, columns in enumerate(panel.sector_columns if treatment.by_group else []):
        groups[columns] = code
    eligible = panel.universe & panel.traded
    return _positions(frozen(signal), eligible, groups, treatment.neutralization != "NONE", treatment.truncation or 1.0)


@kernel
def _positions(signal: Grid, eligible: Mask, groups: NDArray[np.int64], neutral: bool, cap: float) -> Grid:
    out, row = full(signal.shape, NAN), full(len(groups), 0.0)
    sums, counts = full(groups.max() + 1, 0.0), full(groups.max() + 1, 0.0)
    for t in range(len(signal)):
        sums[:], counts[:], row[:] = 0, 0, np.nan
        for j in range(len(row)):
            if eligible[t, j] and groups[j] >= 0 and not np.isnan(signal[t, j]):
                row[j] = signal[t, j]
                sums[groups[j]] += row[j]
                counts[groups[j]] += 1
        if counts.sum() < MIN_PAIRS:
            continue
        gross = largest = 0.0
        for j in range(len(row)):
            if not np.isnan(row[j]):
                row[j] -= sums[groups[j]] / counts[groups[j]] * neutral
                gross, largest = gross + abs(row[j]), max(largest, abs(row[j]))
        for j in range(len(row)):
            row[j] /= gross or 1.0
        if largest > cap * gross:
            _truncate(row, 1.0, cap)
            _truncate(row, -1.0, cap)
        for j in range(len(row)):
            out[t, j] = row[j]
    return out


@helper
def _truncate(row: Series, side: float, cap: float) -> None:
    """Spread what is over the cap among the rest of the same side, so that a neutral book stays neutral.

    A side with too few symbols to keep to the cap holds them equally.
    """
    held, total = 0, 0.0
    for j in range(len(row)):
        if row[j] * side > 0:
            held, total = held + 1, total + abs(row[j])
    capped, scale = 0, 1.0
    while held * cap > total:
        over, rest = 0, 0.0
        for j in range(len(row)):
            if row[j] * side * scale > cap:
                over += 1
            elif row[j] * side > 0:
                rest += abs(row[j])
        if over <= capped or not rest:
            break
        capped, scale = over, (total - over * cap) / rest
    for j in range(len(row)):
        if row[j] * side > 0:
            row[j] = side * (min(abs(row[j]) * scale, cap) if held * cap > total else total / held)
