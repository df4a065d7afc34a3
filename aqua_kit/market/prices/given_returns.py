"""A file's own returns, which know of the splits and dividends that its closes leave out."""

from dataclasses import dataclass, replace

import numpy as np

from aqua_kit.market.panel import Mask
from aqua_kit.market.prices.actions import PREVIOUS_CLOSES
from aqua_kit.market.prices.events import LARGE
from aqua_kit.market.prices.history import Array, History
from aqua_kit.market.prices.ticks import on_tick, tick_of

_FLOAT32 = 1e-6


@dataclass(frozen=True)
class GivenReturns:
    """How to read a column that agrees with the closes on ordinary bars."""

    column: str
    unit: float = 1
    """100 for per cent."""
    logs: bool = False
    rounding: float = _FLOAT32
    price_rounding: float = 0
    """Not 0 if the closes were rounded after the returns were taken."""
    trusted: bool = True
    """Whether it differs from the closes only as corporate actions would make it."""
    spans_gaps: bool = True
    """Whether a return after absent rows starts from the last row's close."""
    differs: bool = False
    """Whether it differed from the closes anywhere."""
    shows_splits: bool = False

    @classmethod
    def fit(cls, history: History, column: str) -> "GivenReturns | None":
        """None if the column is no return of these prices: a later return, say, or a score."""
        forms = [cls(column)]
        if column not in PREVIOUS_CLOSES:
            forms = [cls(column, unit, logs) for unit in (1, 100) for logs in (False, True)]
        form = min(forms, key=lambda it: it._distance(history, history.moves))
        values = history[column][np.isfinite(history[column])]
        if column not in PREVIOUS_CLOSES:
            digits = next((it for it in (1e-4, 1e-5, 1e-6) if on_tick(values / form.unit, it)), 0)
            form = replace(form, rounding=digits + _FLOAT32)
        readings = [form, replace(form, price_rounding=tick_of(history.close) or 0)]
        judged = [it for reading in readings if (it := reading._judged(history))]
        return next((it for it in judged if it.trusted), judged[0] if judged else None)

    def completed(self, history: History) -> "GivenReturns":
        """If it never differed from the closes, later rows are the first to show whether to trust it."""
        return self if self.differs else self._judged(history) or replace(self, trusted=False)

    def simple(self, values: Array) -> Array:
        return np.expm1(np.minimum(values / self.unit, 50)) if self.logs else values / self.unit

    def steps(self, history: History) -> Array:
        """What each return adds to the move of the close, in logs."""
        returns = self._log_returns(history)
        usable = self._differ(history, returns, history.moves)
        # A zero after a halt is a filled blank.
        usable &= ~_after_gap(history) | (self.spans_gaps & (returns != 0))
        return np.where(usable, returns - history.moves, 0)

    def _log_returns(self, history: History) -> Array:
        if self.column in PREVIOUS_CLOSES:
            return np.log(history.positive(history.price) / history.positive(self.column))
        returns = self.simple(history[self.column])
        return np.log1p(np.where(returns > -1, returns, np.nan))

    def _distance(self, history: History, moves: Array) -> float:
        moving = np.abs(moves) > 0
        errors = np.abs(self._log_returns(history) - moves)[moving & np.isfinite(history[self.column])]
        return float(np.quantile(np.nan_to_num(errors, nan=1), [0.25, 0.5, 0.75]).sum()) if len(errors) else 0

    def _differ(self, history: History, returns: Array, moves: Array) -> Mask:
        slack = self.rounding * np.exp(-np.fmin(returns, 0))
        if self.price_rounding:
            slack = slack + self.price_rounding / np.fmin(history.close, history.previous(history.close))
        return np.abs(returns - moves) > slack

    def _judged(self, history: History) -> "GivenReturns | None":
        returns, moves, gap = self._log_returns(history), history.moves, _after_gap(history)
        compared, differ = ~np.isnan(returns - moves), self._differ(history, returns, moves)
        if not compared.any():
            return self if np.isnan(history[self.column][~history.first]).all() else None
        spans_gaps = (differ & gap).sum() <= (compared & gap & ~differ).sum() + 2
        if not spans_gaps:
            compared, differ = compared & ~gap, differ & ~gap
        steps = (returns - moves)[differ]
        # A fund that pays every month differs on every monthly bar, but only upwards and by little.
        all_pay = len(steps) > 10 and (steps > 0).all() and np.median(steps) < np.median(np.abs(moves[compared])) / 2
        if differ.sum() > compared.sum() / 2 and not all_pay:
            return None
        for other_bar in () if self.column in PREVIOUS_CLOSES else (history.following(moves), history.previous(moves)):
            both = compared & ~np.isnan(other_bar)
            misses = (self._differ(history, returns, other_bar) & both).sum()
            if misses < (differ & both).sum() and (returns[both] != 0).any():
                return None
        # No action takes a little from a holder, as clipping or rounding would. And a split makes a move smaller.
        takes = ((steps < 0) & (steps > -LARGE)).sum() > len(steps) / 10
        large = differ & (np.abs(returns - moves) > LARGE) & ~np.isnan(history.following(moves))
        roughens = (np.abs(returns[large]) > np.abs(moves[large])).sum() > large.sum() / 2
        extreme = np.abs(returns) == np.abs(returns[compared]).max(initial=0)
        clipped = (extreme & differ & (returns * moves > 0)).sum() > 1
        return replace(
            self,
            trusted=not (takes or roughens or clipped),
            spans_gaps=bool(spans_gaps),
            differs=bool(differ.any()),
            shows_splits=bool(large.any()),
        )


def _after_gap(history: History) -> Mask:
    return history.changes(history.stamps) > 1
