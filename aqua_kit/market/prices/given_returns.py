"""A file's own returns, which know of the splits and dividends that its closes leave out."""

from dataclasses import dataclass, replace

import numpy as np

from aqua_kit.market.columns import identifier
from aqua_kit.market.panel import Mask
from aqua_kit.market.prices.actions import CRSP_RETURNS, PREVIOUS_CLOSES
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
        if column not in PREVIOUS_CLOSES and len(values) >= 30:
            # Tried last, since round returns such as 0.02 may be exact, and so much slack would hide a dividend.
            coarse = [it for it in (1e-3, 1e-2) if on_tick(values / form.unit, it)]
            readings += [replace(form, rounding=it) for it in coarse]
        judged = [it for reading in readings if (it := reading._judged(history))]
        if not judged and column in CRSP_RETURNS and _from_crsp(history):
            # CRSP's returns are known to be a holder's, however few of the bars are ordinary.
            return cls(column)._judged(history, vouched=True)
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
        """The sum of the quartiles of its errors, which a few corporate actions don't move."""
        moving = np.abs(moves) > 0
        errors = np.abs(self._log_returns(history) - moves)[moving & np.isfinite(history[self.column])]
        if not len(errors):
            return 0
        return float(np.quantile(np.nan_to_num(errors, nan=1), [0.25, 0.5, 0.75], method="lower").sum())

    def _differ(self, history: History, returns: Array, moves: Array) -> Mask:
        slack = self.rounding * np.exp(-np.fmin(returns, 0))
        if self.price_rounding:
            slack = slack + self.price_rounding / np.fmin(history.close, history.previous(history.close))
        return np.abs(returns - moves) > slack

    def _judged(self, history: History, vouched: bool = False) -> "GivenReturns | None":
        """With what the closes show of this reading, or None if they contradict it. A `vouched` one may fit none."""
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
        # A forward or lagged return fits the next or the previous move better than its own bar's.
        for other_bar in () if self.column in PREVIOUS_CLOSES else (history.following(moves), history.previous(moves)):
            both = compared & ~np.isnan(other_bar)
            misses = (self._differ(history, returns, other_bar) & both).sum()
            if misses < (differ & both).sum() and (returns[both] != 0).any():
                return None
        # No corporate action takes a little from a holder, as clipping or rounding would.
        small_losses = ((steps < 0) & (steps > -LARGE)).sum() > len(steps) / 10
        large = differ & (np.abs(returns - moves) > LARGE) & ~np.isnan(history.following(moves))
        # A split explains a large move away. Returns of traded prices beside adjusted ones would add one.
        adds_jumps = (np.abs(returns[large]) > np.abs(moves[large])).sum() > large.sum() / 2
        extreme = np.abs(returns) == np.abs(returns[compared]).max(initial=0)
        clipped = (extreme & differ & (returns * moves > 0)).sum() > 1
        trusted = not (small_losses or adds_jumps or clipped)
        # In a file of a few rows, actions may outnumber the ordinary bars.
        few = trusted and differ.sum() <= 3 and (compared & ~differ).any()
        if differ.sum() > compared.sum() / 2 and not (all_pay or few or vouched):
            return None
        return replace(
            self,
            trusted=trusted,
            spans_gaps=bool(spans_gaps),
            differs=bool(differ.any()),
            shows_splits=bool(large.any()),
        )


def _from_crsp(history: History) -> bool:
    return any(identifier(header) in ("permno", "prc") for header in history.rows.readings)


def _after_gap(history: History) -> Mask:
    return history.changes(history.stamps) > 1
