"""How an IC divides by time and by condition, and what happens around an event."""

import numpy as np
import pandas as pd

from aqua_kit.market.panel import Mask
from aqua_kit.sandbox.exposures import UNIT, Bytes, Frame
from aqua_kit.sandbox.figures import score
from aqua_kit.sandbox.scores import Contrast
from aqua_kit.scoring.correlation import Series
from aqua_kit.scoring.significance import estimate


class Condition:
    """The cells of a frame where something holds."""

    def __init__(self, frame: Frame, inside: Mask):
        self._frame, self._labels = frame, frame.labels * inside
        self.share = inside.sum() / frame.cells

    def contrast(self, exposures: Bytes, everywhere: Series) -> Contrast:
        """`everywhere` is the frame's `by_bar` of these exposures with all its labels."""
        if self.share in (0, 1):
            return Contrast(inside=0, outside=0, t=0)
        part = self._frame.by_bar(exposures, self._labels)
        inside, outside = part / self.share, (everywhere - part) / (1 - self.share)
        difference = estimate(inside - outside, self._frame.horizon)
        return Contrast(inside=score(np.nanmean(inside)), outside=score(np.nanmean(outside)), t=score(difference.t))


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


def event_path(frame: Frame, onsets: Mask, reach: int) -> dict[int, float]:
    returns = np.log1p(np.maximum(frame.panel.grid("returns")[frame.start :].astype(float), -0.99))
    known = ~np.isnan(returns)
    returns = np.where(known, returns, 0)
    if frame.wide:
        returns -= known * returns.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    level, (bars, symbols) = returns.cumsum(axis=0), np.nonzero(onsets[reach : len(onsets) - reach])
    offsets = np.unique(np.linspace(-reach, reach, 21 if len(bars) else 0).round().astype(int))
    return {int(k): score(np.mean(level[bars + reach + k, symbols] - level[bars + reach, symbols])) for k in offsets}


def mean_exposure(exposures: Bytes, cells: Mask) -> float:
    return score(exposures[cells].mean() / UNIT) if cells.any() else 0.0
