"""How an IC divides by time and by condition, and what happens around an event."""

import numpy as np
import pandas as pd

from aqua_kit.formula.kernels.common import kernel
from aqua_kit.formula.kernels.memory import full
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask
from aqua_kit.metrics.correlation import Series, mean_of
from aqua_kit.metrics.figures import score
from aqua_kit.metrics.significance import estimate
from aqua_kit.sandbox.exposures import UNIT, Bytes, Frame
from aqua_kit.sandbox.scores import Contrast


class Condition:
    """The cells of a frame where something holds."""

    def __init__(self, frame: Frame, inside: Mask):
        self._frame, self._labels = frame, by_rows(np.multiply, frame.labels, inside)
        self.share = np.count_nonzero(inside) / frame.cells

    def contrast(self, exposures: Bytes, everywhere: Series) -> Contrast:
        """`everywhere` is the frame's `by_bar` of these exposures with all its labels."""
        if self.share in (0, 1):
            return Contrast(inside=0, outside=0, t=0)
        part = self._frame.by_bar(exposures, self._labels)
        inside, outside = part / self.share, (everywhere - part) / (1 - self.share)
        difference = estimate(inside - outside, self._frame.horizon)
        return Contrast(inside=score(mean_of(inside)), outside=score(mean_of(outside)), t=score(difference.t))


def through_time(ic: Series, times: pd.DatetimeIndex) -> tuple[float, list[float]]:
    """The share of months with a positive IC, and the IC by year or, under three years, by quarter of the span."""
    known = ~np.isnan(ic)
    values, times = pd.Series(ic[known]), times[known]
    if values.empty:
        return 0.0, []
    months = values.groupby(np.asarray(times.year * 12 + times.month)).mean()
    periods = max(len(months) // 12, 1) if len(months) >= 36 else 4
    by_period = values.groupby(np.arange(len(values)) * periods // len(values)).mean()
    return score((months > 0).mean()), [score(value) for value in by_period]


def onsets_of(fires: Mask) -> Mask:
    """Where an event begins."""
    onsets = allocate(fires.shape, bool)
    onsets[:1] = fires[:1]
    np.greater(fires[1:], fires[:-1], out=onsets[1:])
    return onsets


def event_path(frame: Frame, onsets: Mask, reach: int) -> dict[int, float]:
    def moves(returns: Grid) -> Series:
        logs = np.log1p(np.maximum(returns.astype(float), -0.99))
        known = ~np.isnan(logs)
        logs = np.where(known, logs, 0)
        market = logs.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
        return logs - known * market if frame.wide else logs

    if not (count := np.count_nonzero(onsets[reach : len(onsets) - reach])):
        return {}
    level = _around(by_rows(moves, frame.panel.grid("returns")[frame.start :]), onsets, reach).cumsum() / count
    offsets = np.unique(np.linspace(-reach, reach, 21).round().astype(int))
    return {int(k): score(level[reach + k] - level[reach]) for k in offsets}


@kernel
def _around(moves: Series, onsets: Mask, reach: int) -> Series:
    """The sum over events of the move at each distance from them."""
    sums = full(2 * reach + 1, 0.0)
    for t in range(reach, len(onsets) - reach):
        for j in range(onsets.shape[1]):
            for k in range(len(sums) if onsets[t, j] else 0):
                sums[k] += moves[t - reach + k, j]
    return sums


def mean_exposure(exposures: Bytes, cells: Mask) -> float:
    count = np.count_nonzero(cells)
    return score(by_rows(np.multiply, exposures, cells).sum(dtype=np.int64) / count / UNIT) if count else 0.0
