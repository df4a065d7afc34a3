"""From a score to a strategy, after AQuA §5.5. Every weight is known at the bar that sets it."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.scoring.backtest import Backtest, Costs, trade, with_known_funding
from aqua_kit.scoring.books import Book
from aqua_kit.scoring.correlation import Series
from aqua_kit.scoring.labels import Label
from aqua_kit.scoring.target import Method
from aqua_kit.scoring.timing import standardized_signal
from aqua_kit.storage import Record

THRESHOLDS, HORIZONS_HELD, VOLATILITY_DAYS = (0.5, 1.0, 1.5), (1, 2, 4), (20, 60)
MAX_LEVERAGE = 2.0


class Rule(Record):
    threshold: float
    """In deviations of the score."""
    holding: int
    volatility_days: int | None
    """Of the trailing estimate; null for no targeting."""


def sector_neutral(signal: Grid, panel: Panel) -> Grid:
    """Ranks less their sector's mean, as z-scores. The symbols that have no sector make one of their own."""
    score = np.empty_like(signal)
    rank(score, signal, panel.universe & panel.traded)
    for columns in [*panel.sector_columns, np.flatnonzero([sector is None for sector in panel.sectors])]:
        score[:, columns] -= _mean(score[:, columns])
    score /= np.maximum(np.sqrt(_mean(score * score)), np.float32(1e-6))
    return score


def _mean(x: Grid) -> Grid:
    return np.nansum(x, axis=1, keepdims=True) / np.maximum(np.isfinite(x).sum(axis=1, keepdims=True, dtype="f4"), 1)


def threshold_weights(score: Grid, threshold: float) -> Grid:
    """Half the capital long and half short, and nothing unless both legs have a symbol."""
    legs = [(side * score > threshold).astype(np.float32) for side in (1, -1)]
    counts = [leg.sum(axis=1, keepdims=True) for leg in legs]
    long, short = (leg / np.maximum(2 * count, 1) for leg, count in zip(legs, counts, strict=True))
    return (long - short) * (counts[0] * counts[1] > 0)


def leverage(returns: Series, window: int, bars_a_day: int) -> Series:
    """The expanding median of trailing volatility over its latest value, reset once a day. It is 1 until known."""
    volatility = pd.Series(returns).rolling(window).std().where(lambda it: it > 0)
    ratio = (volatility.expanding().median() / volatility).clip(upper=MAX_LEVERAGE).fillna(1).to_numpy()
    return ratio[np.arange(len(ratio)) // bars_a_day * bars_a_day]


@dataclass(frozen=True)
class WalkForward:
    book: Backtest
    rules: dict[int, Rule]
    """By the bar at which each took over."""


class Strategies:
    """Every rule of a small grid, traded from bar `start` on, where the score has been fitted to no label."""

    def __init__(self, signal: Grid, panel: Panel, label: Label, book: Book, costs: Costs, method: Method, start: int):
        panel, _ = with_known_funding(panel, costs)
        self._panel, self._label, self._costs, self._wide = panel.bars(start), label, costs, method == "rank_ic"
        self._book = book.model_copy(update={"holding": 1})
        self._score = sector_neutral(signal[start:], self._panel) if self._wide else standardized_signal(signal)[start:]
        self._leverage: dict[Rule, Series] = {}
        self.books: dict[Rule, Backtest] = {}
        day = max(round(panel.calendar.bars_per_day), 1)
        for threshold, horizons in product(THRESHOLDS, HORIZONS_HELD):
            plain = Rule(threshold=threshold, holding=horizons * label.horizon, volatility_days=None)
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
        rules = {bar: self.best(bar) for bar in range(first, len(self._score), step)}
        wanted = np.zeros_like(self._score)
        for rule in dict.fromkeys(rules.values()):
            weights = self._unlevered(rule) * self._leverage[rule][:, None]
            for bar in (bar for bar in rules if rules[bar] == rule):
                wanted[bar : bar + step] = weights[bar : bar + step]
        return WalkForward(self._trade(wanted), rules)

    def _unlevered(self, rule: Rule) -> Grid:
        """The mean of the last `holding` bars' books, so that no result hangs on which bar rebalances."""
        if self._wide:
            weights = threshold_weights(self._score, rule.threshold)
        else:
            listed = np.maximum(self._panel.universe.sum(axis=1, keepdims=True), 1)
            held = self._panel.universe & (np.abs(self._score) > rule.threshold)
            weights = np.where(held, np.sign(self._score), 0) / listed
        totals = np.cumsum(np.pad(weights, [(rule.holding, 0), (0, 0)]), axis=0, dtype=float)
        return ((totals[rule.holding :] - totals[: -rule.holding]) / rule.holding).astype(np.float32)

    def _trade(self, wanted: Grid) -> Backtest:
        return trade(wanted, self._panel, self._label, self._book, self._costs)


def buy_and_hold(panel: Panel, start: int) -> pd.Series:
    """The return on equal sums put into the universe at bar `start`. A delisted symbol keeps its last price."""
    closes = panel["close"].astype(float).ffill().iloc[start:]
    held = closes.loc[:, panel.universe[start] & closes.iloc[0].notna()]
    return (held / held.iloc[0]).mean(axis=1) - 1
