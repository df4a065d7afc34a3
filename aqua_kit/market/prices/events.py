"""Splits, dividends and adjustment factors: what each adds to a return, and whether the prices include it already.

A step is the log of what an event adds to a holder's return: 0.69 for a split of 2 for 1. Traded prices fall by the
step on that bar, and adjusted prices do not.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from aqua_kit.market.prices.history import Array, History

SMALLEST = 1e-4
"""A smaller step is rounding."""
LARGE = 0.2
"""A larger step is a split or a spin-off."""
_SHARED_NOISE = 0.2
"""Correlation of two symbols' moves on one bar. Events on one date are that far from independent."""
_DECISIVE = 5

COLUMNS = {
    "factor": ("adj_factor", "factor"),
    "splits": ("adj_divisor", "split_ratio", "split_new_shares"),
    "dividends": ("adj_reinvested", "dividend", "dividend_extra"),
}
"""Of each kind, the surest first."""
_CASH = ("dividend", "dividend_extra")


@dataclass(frozen=True)
class Events:
    """How to read one column of events."""

    column: str
    cumulative: bool
    """Whether a value holds all events so far, and not only its own bar's."""
    sign: int = 1

    @classmethod
    def fit(cls, history: History, column: str) -> "Events":
        if column in (*_CASH, "split_new_shares"):
            return cls(column, cumulative=False)
        if column in ("adj_divisor", "adj_reinvested"):
            return cls(column, cumulative=True, sign=1 if column == "adj_reinvested" else -1)
        values = history[column]
        days = history.days[history.stamps]
        marked = (values > 0) & (values != 1) & (days != np.roll(days, -1))
        following = history.following(values)[marked]
        stays = ((following > 0) & (following != 1)).sum()
        # A value on a symbol's first row that the next row drops is a level, since no event comes before a price.
        reverts = (np.isin(following, (0, 1)) & ~history.first[marked]).sum()
        # A sparse factor has a value on the day that it changes, and a sparse split ratio on the day of the split.
        cumulative = stays >= reverts if column in COLUMNS["factor"] else stays > max(reverts, marked.sum() / 2)
        return cls(column, bool(cumulative))

    def levels(self, history: History) -> Array:
        return history.filled(history.positive(self.column)) ** self.sign

    def steps(self, history: History) -> Array:
        values = history.rows.values[self.column]
        if self.cumulative:
            steps = history.changes(np.log(self.levels(history)))
        elif self.column in _CASH:
            cash = sum(
                history.gathered(np.fmax(history.rows.values[it], 0)) for it in _CASH if it in history.rows.values
            )
            steps = np.log1p(cash / history.close)
        else:
            ratios = values + (self.column == "split_new_shares")
            steps = self.sign * history.gathered(np.log(np.where(ratios > 0, ratios, 1)))
        return np.where(history.first | np.isnan(steps), 0, steps)


def are_events(history: History, events: Events, steps: Array, bar_days: float) -> bool:
    """Whether steps are as rare as corporate actions. A score called `factor`, or a yearly dividend rate, is not."""
    if events.cumulative and (history[events.column] < 0).any():
        return False
    # A factor that was worked out from rounded prices wavers from bar to bar.
    least = 10 * SMALLEST if events.cumulative else SMALLEST
    marked = np.abs(steps) > least
    if min((steps > least).sum(), (steps < -least).sum()) > max(2, 0.1 * len(steps)):
        return False
    in_runs = (marked[1:] & marked[:-1]).sum()
    return bar_days >= 20 or bool(in_runs <= max(2, marked.sum() / 2))


def goes_both_ways(steps: Array) -> bool:
    """Dividends and splits push a factor one way, and only the rare reverse split the other."""
    up, down = (steps > 10 * SMALLEST).sum(), (steps < -10 * SMALLEST).sum()
    return bool(min(up, down) > max(5, 0.35 * (up + down)))


def odds_of_traded(history: History, steps: Array) -> tuple[float, float]:
    """Log odds, over all symbols, that prices fall by the steps, and that they rise by them, against running on."""
    odds = _odds(history, history.moves, steps)
    if min(map(abs, odds)) > _DECISIVE or not {"open", "close"} <= history.rows.values.keys():
        return odds
    # An ex-date's fall comes overnight, where there is less noise.
    gaps = history.moves + np.log(history.positive("open") / history.positive("close"))
    if (np.abs(gaps) > SMALLEST).mean() <= 0.5:
        return odds
    overnight = _odds(history, gaps, steps)
    falls, rises = (it if abs(it) > _DECISIVE else finer for it, finer in zip(odds, overnight, strict=True))
    return falls, rises


def recur_across(history: History, steps: Array) -> bool | None:
    """Whether exact prices recur across events, or only between one event and the next. None if too few recur.

    Traded prices keep to one set of values, even once a later split has taken them off the tick. Each event moves
    adjusted prices to another set.
    """
    spell = np.cumsum((np.abs(steps) > SMALLEST) | history.first)
    prices = pd.DataFrame({"symbol": history.symbols, "close": history.close, "spell": spell})[history.moves != 0]
    within = prices.duplicated().sum()
    across = prices.duplicated(["symbol", "close"]).sum() - within
    if across >= max(4, within / 4):
        return True
    return False if within >= 4 and across <= within / 10 else None


def _odds(history: History, moves: Array, steps: Array) -> tuple[float, float]:
    events = (np.abs(steps) > SMALLEST) & ~np.isnan(moves)
    if not events.any():
        return 0, 0
    usual = history.by_symbol(np.where(events, np.nan, np.minimum(np.abs(moves), LARGE)), "mean")
    noise = np.fmax(usual[events], 5e-4)

    def misfit(residuals: Array) -> Array:  # of Student's t with four degrees of freedom
        return 2.5 * np.log1p((residuals / noise) ** 2 / 4)

    moves, steps, stamps = moves[events], steps[events], history.stamps[events]
    weights = 1 / (1 + _SHARED_NOISE * (np.bincount(stamps)[stamps] - 1))
    falls, rises = (float(weights @ (misfit(moves) - misfit(moves + it))) for it in (steps, -steps))
    return falls, rises
