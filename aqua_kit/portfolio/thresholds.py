"""AQuA's strategy (§5.5): threshold books, a volatility target and a walk-forward among them.

Every weight is known at the bar that sets it.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.correlation import Series
from aqua_kit.portfolio.backtest import Backtester, with_known_funding
from aqua_kit.portfolio.result import Result
from aqua_kit.storage import Record

THRESHOLDS, HORIZONS_HELD, VOLATILITY_DAYS = (0.5, 1.0, 1.5), (1, 2, 4), (20, 60)
MAX_LEVERAGE = 2.0


class Rule(Record):
    threshold: float
    """In standard deviations of the score."""
    holding: int
    volatility_days: int | None
    """The window of the trailing volatility estimate. Null for no volatility targeting."""


def leverage(returns: Series, window: int, bars_a_day: int) -> Series:
    """The expanding median of trailing volatility over its latest value, reset once a day. It is 1 until known."""
    volatility = pd.Series(returns).rolling(window).std().where(lambda it: it > 0)
    ratio = (volatility.expanding().median() / volatility).clip(upper=MAX_LEVERAGE).fillna(1).to_numpy()
    return ratio[np.arange(len(ratio)) // bars_a_day * bars_a_day]


@dataclass(frozen=True)
class WalkForward:
    book: Result
    rules: dict[int, Rule]
    """By the bar at which each took over."""


class Strategies:
    """Every rule of a small grid, traded from bar `start` on, where the score has been fitted to no label."""

    def __init__(self, signal: Grid, panel: Panel, backtester: Backtester, start: int):
        self._signal, self._backtester, self._start = signal, backtester, start
        self._panel, _ = with_known_funding(panel, backtester.costs)
        self._leverage: dict[Rule, Series] = {}
        self.books: dict[Rule, Result] = {}
        day = max(round(panel.calendar.bars_per_day), 1)
        for threshold, horizons in product(THRESHOLDS, HORIZONS_HELD):
            plain = Rule(threshold=threshold, holding=horizons * backtester.label.horizon, volatility_days=None)
            weights = self._unlevered(plain)
            self._leverage[plain], self.books[plain] = np.ones(len(weights)), self._trade(weights)
            for days in VOLATILITY_DAYS:
                rule = plain.model_copy(update={"volatility_days": days})
                self._leverage[rule] = leverage(self.books[plain].gross, days * day, day)
                self.books[rule] = self._trade(weights * self._leverage[rule][:, None].astype(np.float32))

    def best(self, before: int, rules: list[Rule] | None = None) -> Rule:
        """By net Sharpe over the first `before` bars."""

        def sharpe(rule: Rule) -> float:
            book = self.books[rule]
            return round(np.nan_to_num(book.sharpe(book.net[:before]), nan=-np.inf), 6)

        return max(rules or self.books, key=sharpe)

    def walk_forward(self, first: int, step: int) -> WalkForward:
        """From bar `first`, every `step` bars, switch to the rule that has done best so far, and pay for the switch."""
        wanted = np.zeros_like(self._signal[self._start :])
        rules = {bar: self.best(bar) for bar in range(first, len(wanted), step)}
        for rule in dict.fromkeys(rules.values()):
            weights = self._unlevered(rule) * self._leverage[rule][:, None]
            for bar in (bar for bar in rules if rules[bar] == rule):
                wanted[bar : bar + step] = weights[bar : bar + step]
        return WalkForward(self._trade(wanted), rules)

    def _unlevered(self, rule: Rule) -> Grid:
        backtester = self._backtester.with_book(weighting="threshold", threshold=rule.threshold, holding=rule.holding)
        return backtester.weights(self._signal, self._panel)[self._start :]

    def _trade(self, weights: Grid) -> Result:
        return self._backtester.trade(weights, self._panel.bars(self._start))


def buy_and_hold(panel: Panel, start: int) -> pd.Series:
    """The return on equal sums put into the universe at bar `start`. A delisted symbol keeps its last price."""
    closes = panel["close"].astype(float).ffill().iloc[start:]
    held = closes.loc[:, panel.universe[start] & closes.iloc[0].notna()]
    return (held / held.iloc[0]).mean(axis=1) - 1
