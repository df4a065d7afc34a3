"""The risk aversion at which a book meets its target of gross exposure or of risk."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aqua_kit.market.panel import Panel
from aqua_kit.portfolio.limits import TRACKING_ERROR, Limits, Side, is_timing
from aqua_kit.portfolio.solver import Vector

_RANGE = np.log(8)
"""The most by which risk aversion may differ from a costless book's. Beyond it, the target is missed instead."""
_SLACK, _MAX_SOLVES = 0.05, 5
_TIMING_GAIN, _TIMING_SHARE = 0.01, 0.5
"""A timing book's size expresses its forecast, so only its average is steered: slowly, to half of the leverage cap."""
_ERROR_HALF_LIFE, _PRIOR_BARS, _OUTLIER = 60, 20, 5


class Solution(NamedTuple):
    active: Vector
    """Weights less the benchmark's."""
    variance: float
    gross_price: float
    """What the objective would gain from a little more room under the cap on gross exposure."""


class Sizing:
    """Steers a book to a volatility of `risk` per bar if that is set, and otherwise to a gross exposure of `gross`.

    `gross` is a cap in both cases.
    """

    def __init__(self, limits: Limits, side: Side, panel: Panel):
        yearly, self.gross = limits.volatility, limits.leverage or (np.inf if limits.volatility else 1.0)
        if side == "long_only":
            yearly, self.gross = limits.tracking_error or TRACKING_ERROR, np.inf
        self.risk, self.timing = yearly and yearly / panel.calendar.bars_per_year**0.5, is_timing(panel)
        self.usual_gross = min(self.gross, 1.0) if self.risk else self.gross
        self._shift = self._total = self._squares = self._bars = 0.0
        self._last: Solution | None = None

    def rest(self) -> None:
        self._last = None

    def observe(self, moves: Vector) -> None:
        """An optimiser seeks out the risks that its model misses, so the model is scaled by the book's own record."""
        if self.risk and self._last and self._last.variance > 0:
            kept, gain = 0.5 ** (1 / _ERROR_HALF_LIFE), np.cumsum(self._last.active * moves)[-1]
            limit = _OUTLIER * np.sqrt(self._understatement)
            gain = np.clip(gain / np.sqrt(self._last.variance), -limit, limit)
            self._total, self._squares = kept * self._total + gain, kept * self._squares + gain**2
            self._bars = kept * self._bars + 1

    @property
    def _understatement(self) -> float:
        """Realised variance over the model's."""
        return (self._squares - self._total**2 / max(self._bars, 1) + _PRIOR_BARS) / (self._bars + _PRIOR_BARS)

    def choose(
        self, solved: Callable[[float], Solution], strength: float, deviations: Vector, specific: Vector
    ) -> None:
        """Call `solved` with risk aversions until the book is near its target.

        The other arguments describe the forecast, and the symbols of which there is a view.
        """
        risk = self.risk and self.risk / np.sqrt(self._understatement)
        target = risk or self.gross * (_TIMING_SHARE if self.timing else 1)
        # The size of a book with no costs or limits, at a strength and a risk aversion of 1.
        free = np.sqrt((1 / specific).sum()) if risk else np.sqrt(2 / np.pi) * (1 / (deviations * specific)).sum()
        for _ in range(_MAX_SOLVES):
            aversion = strength * free / target * np.exp(self._shift)
            self._last = active, variance, gross_price = solved(aversion)
            gross, before = np.cumsum(np.abs(active))[-1], self._shift
            ratio = (np.sqrt(variance) if risk else gross) / target
            if self.timing:
                change = _TIMING_GAIN * (min(ratio, 3) ** (2 if risk else 1) - 1)
            else:
                if gross_price and variance:
                    # The cap hides how much larger the book would be, and its price tells. Left to bind, it would
                    # crowd the book into a few symbols.
                    ratio = max(ratio, 1 + gross_price * gross / (aversion * variance))
                change = np.log(np.clip(ratio, 0.5, 2))
            self._shift = np.clip(before + change, -_RANGE, _RANGE)
            if self.timing or abs(self._shift - before) < _SLACK:
                break
        if risk:
            self.usual_gross += (max(gross, min(self.gross, 1.0)) - self.usual_gross) / _PRIOR_BARS
