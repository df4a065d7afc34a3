"""From the prices as given to those that a holder's return follows.

`Plan.fit` decides which corporate actions the prices still lack. `Plan.scales` applies them forward from each symbol's
first price, so that no event changes an earlier value.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from aqua_kit.errors import DataError
from aqua_kit.market.calendar import DAY
from aqua_kit.market.columns import field_name
from aqua_kit.market.panel import Mask
from aqua_kit.market.prices.actions import PREVIOUS_CLOSES, RETURNS, Adjustments, action_column
from aqua_kit.market.prices.events import (
    COLUMNS,
    LARGE,
    SMALLEST,
    Events,
    are_events,
    goes_both_ways,
    odds_of_traded,
    recur_across,
)
from aqua_kit.market.prices.given_returns import GivenReturns
from aqua_kit.market.prices.history import Array, History
from aqua_kit.market.prices.share_counts import share_column, split_steps
from aqua_kit.market.prices.ticks import CENT, on_tick, share_on_tick, tick_of
from aqua_kit.market.rows import Rows

DELISTING = "adj_delisting_return"
_LEAST_LEFT = 1e-6
"""Of a price, after a delisting return of -100%. A price of zero would be missing, and the loss with it."""
_DOUBT = 1
"""Log odds nearer to even than this decide nothing."""


@dataclass(frozen=True)
class Decision:
    events: Events
    applied: bool
    reason: str
    in_prices: bool = False
    late: bool = False
    """Whether it was made after the rules were fitted, since their rows had no such event."""


@dataclass(frozen=True)
class Scales:
    """A value for each row, or None where it would change nothing."""

    prices: Array | None = None
    """Multiplies the prices as given."""
    included: Array | None = None
    """The prices as given over the traded prices."""
    shares: Array | None = None
    """Multiplies volumes that are not on the scale of the prices as given."""
    ex_rights: Array | None = None
    """The exchange's reference price over the adjusted previous close."""
    implied: Array | None = None
    """A price, before scaling, for rows that have a return and none of their own. Missing elsewhere."""


@dataclass(frozen=True)
class Plan:
    price: str
    """The column that is adjusted: an adjusted close if there is one."""
    card: Adjustments
    bar_days: float
    decisions: dict[str, Decision] = field(default_factory=dict)
    """For `factor`, `splits` and `dividends`. One with no events has none."""
    returns: dict[str, GivenReturns | None] = field(default_factory=dict)
    """The file's columns of returns. None for those that are no returns of its prices."""

    @classmethod
    def fit(cls, rows: Rows, price: str, columns: tuple[str, ...], card: Adjustments, bar_seconds: float) -> "Plan":
        plan = cls(price, card, bar_seconds / DAY)
        returns: dict[str, GivenReturns | None] = {}
        if names := [name for name in RETURNS + PREVIOUS_CLOSES if name in columns]:
            histories = [History(rows, it) for it in ("adj_close", "close") if it in columns]
            for name in names:
                returns[name] = next((it for history in histories if (it := GivenReturns.fit(history, name))), None)
        return replace(plan, returns=returns)._decided(rows, late=False)

    def completed(self, rows: Rows) -> "Plan":
        """With decisions on the kinds of event that first occur in later rows. They change no earlier value."""
        returns = dict(self.returns)
        if (given := self.own_returns) and not given.differs:
            history = History(rows, self.price)
            returns = {name: it and it.completed(history) for name, it in returns.items()}
        return replace(self, returns=returns)._decided(rows, late=True)

    @property
    def own_returns(self) -> GivenReturns | None:
        """The returns that prices are made to follow. Prices that are adjusted already stay as they are."""
        if self.price == "adj_close" or self.included_factor:
            return None
        trusted = [it for it in self.returns.values() if it and it.trusted]
        return max(trusted, key=lambda it: it.differs, default=None)

    @property
    def came_adjusted(self) -> bool:
        return self.price == "adj_close" or any(it.in_prices for it in self.decisions.values())

    @property
    def included_factor(self) -> Decision | None:
        decision = self.decisions.get("factor")
        return decision if decision and decision.in_prices and decision.events.cumulative else None

    def scales(self, rows: Rows) -> Scales:
        delisting = DELISTING in rows.values
        if not (self.decisions or self.own_returns or delisting or share_column(rows)):
            return Scales()
        priced = rows.values[self.price] > 0
        implied = ~priced & self._has_return(rows)
        history = History(rows, self.price, priced | implied)
        steps = self._splits_and_returns(history)
        steps = steps + self._splits_by_shares(history, steps)
        ex_rights = None
        if (dividends := self.decisions.get("dividends")) and dividends.applied:
            paid = dividends.events.steps(history)
            steps = steps + paid
            # The exchange takes the cash off the previous close, where a holder adds it to this one.
            share = np.nan_to_num(np.expm1(paid) * np.exp(history.moves + steps - paid))
            ex_rights = history.for_rows((1 - share) * np.exp(paid), 1)
        if delisting:
            steps = steps + _delisting_steps(history, steps)
        included = None
        if factor := self.included_factor:
            levels = factor.events.levels(history)
            levels = levels / history.by_symbol(levels, "first") if factor.late else levels
            included = history.for_rows(levels, 1)
        return Scales(
            prices=history.for_rows(np.exp(history.by_symbol(steps, "cumsum")), 1) if steps.any() else None,
            included=included,
            ex_rights=ex_rights,
            implied=np.where(implied, history.for_rows(history.close, np.nan), np.nan) if implied.any() else None,
        )

    def _has_return(self, rows: Rows) -> Mask:
        has = rows.values[DELISTING] >= -1 if DELISTING in rows.values else np.zeros(len(rows), bool)
        if (given := self.own_returns) and given.column not in PREVIOUS_CLOSES:
            returns = given.simple(rows.values[given.column])
            has |= (returns > -1) & (returns != 0)
        return has

    def _splits_and_returns(self, history: History) -> Array:
        steps = np.zeros(len(history))
        if (factor := self.decisions.get("factor")) and factor.applied:
            steps = factor.events.steps(history)
        if (splits := self.decisions.get("splits")) and (splits.applied or splits.in_prices):
            own = splits.events.steps(history)
            if self.card.splits is None:
                # A vendor that adjusts for splits misses one now and then, and files of both kinds get mixed.
                moves_otherwise = history.moves + (0 if splits.applied else own)
                exception = (np.abs(own) > 2 * LARGE) & (np.abs(moves_otherwise) < np.abs(own) / 4)
                steps = steps + np.where(~exception if splits.applied else exception, own, 0)
            elif splits.applied:
                steps = steps + own
        if given := self.own_returns:
            own = given.steps(history)
            steps = np.where(own != 0, own, steps)
        return steps

    def _splits_by_shares(self, history: History, known: Array) -> Array:
        column = share_column(history.rows)
        if column is None or self.card.splits == "included":
            return np.zeros(len(history))
        return split_steps(history, column, history.moves + known)

    def _decided(self, rows: Rows, late: bool) -> "Plan":
        columns = {kind: _column(rows, names) for kind, names in COLUMNS.items() if kind not in self.decisions}
        if not any(columns.values()):
            return self
        plan, history = self, History(rows, self.price)
        for kind, column in columns.items():
            if column and (decision := plan._decision(history, kind, Events.fit(history, column))):
                plan = replace(plan, decisions=plan.decisions | {kind: replace(decision, late=late)})
        return plan

    def _decision(self, history: History, kind: str, events: Events) -> Decision | None:
        steps = events.steps(history)
        marked = np.abs(steps) > SMALLEST
        if kind != "dividends" and self.price == "adj_close":
            return Decision(events, False, "not applied, since the adjusted close is used") if marked.any() else None
        if not are_events(history, events, steps, self.bar_days):
            return Decision(events, False, "left out, since it changes too often to be a corporate action")
        stated = getattr(self.card, kind)
        if stated is None and marked.any() and self._already_counted(history, kind, steps)[marked].mean() > 0.5:
            return Decision(events, False, "not applied, since the adjusted close, factor or returns include them")

        odds, inverse = odds_of_traded(history, steps)
        if kind != "dividends" and inverse > max(odds, 0):
            # Vendors differ in which way up they give a ratio. Prices rise with a split far less often than they fall.
            if inverse > 3 or (steps[marked] < 0).mean() > 0.5:
                events, odds = replace(events, sign=-events.sign), inverse
        elif kind == "factor" and (steps[marked] < 0).sum() > max(2, 0.8 * marked.sum()):
            events = replace(events, sign=-1)
        shown = kind == "factor" and events.cumulative and _ticks_show_factor(history, events)
        if not (marked.any() or shown or stated == "included"):
            return None
        if kind == "factor" and odds < 0 and not (shown or stated) and goes_both_ways(steps):
            return Decision(events, False, "left out, since it neither moves the prices nor keeps to one direction")
        if stated:
            applied, why = stated == "apply", "as the card says"
        else:
            odds += -20 if shown else self._prior(history, kind, steps)
            if abs(odds) < _DOUBT:
                raise DataError(
                    f"The data does not show whether its prices are adjusted for "
                    f"{_header(history.rows, events.column)} already. Set the card key "
                    f"`adjustments: {{{kind}: included}}` if they are, or `{{{kind}: apply}}` if they are as traded."
                )
            applied, why = odds > 0, f"since the prices {'are as traded for it' if odds > 0 else 'include it already'}"
        return Decision(events, applied, f"{'applied' if applied else 'not applied'}, {why}", in_prices=not applied)

    def _already_counted(self, history: History, kind: str, steps: Array) -> Mask:
        """Which events another column has brought into the returns."""
        known = np.zeros(len(history))
        if self.price == "adj_close" and "close" in history.rows.values:
            known = np.nan_to_num(history.changes(np.log(history.close / history.positive("close"))))
        elif (factor := self.decisions.get("factor")) and (factor.applied or factor.in_prices):
            known = factor.events.steps(history)
        if kind == "splits":
            return np.abs(known) > np.abs(steps) / 4
        if kind == "factor":
            return np.zeros(len(history), bool)
        if (given := self.own_returns) is not None:
            known = np.where((own := given.steps(history)) != 0, own, known)
        if splits := self.decisions.get("splits"):
            known = known - np.where(np.abs(known) > LARGE, splits.events.steps(history), 0)
        return known > steps / 4

    def _prior(self, history: History, kind: str, steps: Array) -> float:
        """Log odds that the prices are as traded, from all but their moves at the events."""
        if self.price == "adj_close":
            return -3
        if kind == "dividends" and (splits := self.decisions.get("splits")) and splits.applied:
            return 10
        rows, close = history.rows, history.close
        from_yfinance = "split_ratio" in rows.values and (rows.values["split_ratio"] == 0).any()
        if on_tick(close, CENT):
            if (given := self.own_returns) and given.price_rounding:
                return -2  # the closes were rounded after the returns were taken, so they are not as traded
            # Yahoo's traded prices have float32's noise. Exact cents were rounded, and may be adjusted ones.
            return 0 if from_yfinance and (close == close.round(2)).all() else 5
        if kind == "dividends":
            # A split leaves some of the earlier prices on the tick, and a dividend none.
            before = history.by_symbol(steps, "cumsum") < history.by_symbol(steps, "sum") - SMALLEST
            if before.sum() >= 20 and share_on_tick(close[before], CENT) > 0.3:
                return 3
            if (recur := recur_across(history, steps)) is not None:
                return 3 if recur else -5
        # Qlib's `factor` comes with adjusted prices. So do yfinance's splits, which are 0 where there is none.
        return -3 if from_yfinance or (kind == "factor" and not _column(rows, ("adj_factor",))) else 2

    def notes(self, rows: Rows) -> dict[str, str]:
        """What was done with each column."""
        notes = {it.events.column: it.reason for it in self.decisions.values()}
        for name, given in self.returns.items():
            if given is None:
                if name not in PREVIOUS_CLOSES:
                    notes[name] = "kept as a field: it is not the return of these prices"
            elif given is self.own_returns and given.differs:
                form = "".join([" (per cent)" * (given.unit == 100), " (logs)" * given.logs])
                notes[name] = f"prices follow it{form} where it differs from their move"
            elif not given.trusted:
                notes[name] = "not applied, since it differs from the prices in ways that no corporate action does"
        if column := share_column(rows):
            history = History(rows, self.price)
            if count := np.count_nonzero(self._splits_by_shares(history, self._splits_and_returns(history))):
                notes[column] = f"splits that only it shows are applied: {count:,}"
        if _column(rows, (DELISTING,)):
            notes[DELISTING] = "compounded with its bar's return"
        return {_header(rows, name): note for name, note in notes.items()}

    @property
    def shows_events(self) -> bool:
        """Whether the prices fall by dividends, or by whatever else the file's own returns make up for."""
        dividends, given = self.decisions.get("dividends"), self.own_returns
        return bool((dividends and dividends.applied) or (given and given.differs))


def _header(rows: Rows, column: str) -> str:
    return next((it for it in rows.readings if column in (field_name(it), action_column(field_name(it)))), column)


def _column(rows: Rows, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if name in rows.values and not np.isnan(rows.values[name]).all()), None)


def _ticks_show_factor(history: History, events: Events) -> bool:
    """Whether the prices are off every tick, and lie on one once the factor is taken out."""
    levels = events.levels(history)
    adjusted = np.abs(levels - 1) > SMALLEST
    close = history.close[adjusted]
    return not tick_of(close) and any(on_tick(close / levels[adjusted], tick) for tick in (CENT, 0.001))


def _delisting_steps(history: History, known: Array) -> Array:
    returns = history[DELISTING]
    if (repeated := (returns == history.previous(returns)) & (returns != 0)).any():
        symbol = history.rows.symbols.categories[history.symbols[repeated.argmax()]]
        raise DataError(
            f"{symbol} has the same {_header(history.rows, DELISTING)} on several rows. Give a delisting return "
            "on its own date only: join it to the bars by symbol and date."
        )
    steps = np.where(returns >= -1, np.log(np.fmax(1 + returns, _LEAST_LEFT)), 0)
    # Newer CRSP files, and many a user's merge, have it in that bar's return already.
    return np.where(history.first | (np.abs(known - steps) < SMALLEST), 0, steps)
