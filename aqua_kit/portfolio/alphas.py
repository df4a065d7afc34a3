"""A backtest in WorldQuant BRAIN's figures, grades and submission checks."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.performance import drawdowns
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.book import Book, Treatment
from aqua_kit.portfolio.costs import Costs
from aqua_kit.portfolio.result import Result
from aqua_kit.storage import Record

MAX_CORRELATION = 0.7
_GRADES = {"SPECTACULAR": 2.5, "EXCELLENT": 2.0, "GOOD": 1.5, "AVERAGE": 1.0}
_MIN_SHARED_BARS = 20


class Check(Record):
    name: str
    result: str
    """PASS or FAIL. BRAIN also says PENDING, WARNING and ERROR, and we say SKIPPED where the data can't tell."""
    limit: float | None = None
    value: float | None = None

    @property
    def failed(self) -> bool:
        return self.result in ("FAIL", "ERROR")


def grade(score: float) -> str:
    """BRAIN's word for a fitness."""
    return next((name for name, least in _GRADES.items() if score > least), "INFERIOR")


def brain_backtester(treatment: Treatment, label: Label) -> Backtester:
    """With no costs, but through halts and price limits like any other book."""
    return Backtester(label, "rank_ic", Book(weighting="brain", brain=treatment), Costs(buy_bps=0, sell_bps=0))


@dataclass(frozen=True)
class Run:
    """A result under BRAIN's names and on its scales. A figure is 0 where nothing was traded."""

    result: Result
    largest_weight: float = 0.0
    delay: int = 1

    @classmethod
    def of(cls, signal: Grid, panel: Panel, treatment: Treatment, label: Label, start: int = 0) -> "Run":
        backtester = brain_backtester(treatment, label)
        weights = backtester.weights(signal, panel)
        return cls(backtester.result(weights, panel, start), float(np.abs(weights[start:]).max()), label.delay)

    @property
    def pnl(self) -> pd.Series:
        return pd.Series(self.result.gross, self.result.times)

    @property
    def sharpe(self) -> float:
        return float(np.nan_to_num(self.result.sharpe_gross))

    @property
    def returns(self) -> float:
        """Annual return, as a fraction of half the gross book, as BRAIN defines it."""
        return 2 * self.result.annual(self.result.gross)

    @property
    def turnover(self) -> float:
        """Daily turnover."""
        return float(np.nan_to_num(self.result.turnover) * self.result.calendar.bars_per_day)

    @property
    def drawdown(self) -> float:
        """Maximum drawdown, as a fraction of half the gross book."""
        return float(-2 * drawdowns(self.result.gross).min())

    @property
    def margin(self) -> float:
        """Profit over value traded."""
        return float(self.result.gross.sum() / (self.result.traded.sum() or 1))

    @property
    def fitness(self) -> float:
        return float(np.nan_to_num(self.result.fitness))

    @property
    def fitness_by_year(self) -> list[float]:
        """Of each calendar year that has at least a quarter of its bars here."""
        years = self.result.by_year().values()
        return [Run(it).fitness for it in years if len(it.times) >= it.calendar.bars_per_year / 4]

    @property
    def checks(self) -> list[Check]:
        """The submission checks that can be made from this run alone."""
        sharpe, fitness = (1.25, 1.0) if self.delay else (2.0, 1.3)
        return [
            _check("LOW_SHARPE", self.sharpe, sharpe, self.sharpe > sharpe),
            _check("LOW_FITNESS", self.fitness, fitness, self.fitness > fitness),
            _check("LOW_TURNOVER", self.turnover, 0.01, self.turnover >= 0.01),
            _check("HIGH_TURNOVER", self.turnover, 0.7, self.turnover <= 0.7),
            _check("CONCENTRATED_WEIGHT", self.largest_weight, 0.1, round(self.largest_weight, 6) < 0.1),
        ]


def sub_universe_check(sub_sharpe: float, sharpe: float, size_ratio: float) -> Check:
    limit = 0.75 * np.sqrt(size_ratio) * sharpe
    return _check("LOW_SUB_UNIVERSE_SHARPE", sub_sharpe, limit, sub_sharpe >= limit)


def correlation_check(name: str, pnl: pd.Series, sharpe: float, rivals: Iterable[tuple[pd.Series, float]]) -> Check:
    """`rivals` are other alphas' PnL and Sharpe. One may be too alike only if this one's Sharpe is 10% higher."""
    varied = [(other, theirs) for other, theirs in rivals if pnl.std() > 0 and other.std() > 0]
    alike = [(np.nan_to_num(pnl.corr(other, min_periods=_MIN_SHARED_BARS)), theirs) for other, theirs in varied]
    passed = all(correlation < MAX_CORRELATION or sharpe >= 1.1 * theirs for correlation, theirs in alike)
    return _check(name, max((correlation for correlation, _ in alike), default=0), MAX_CORRELATION, passed)


def _check(name: str, value: float, limit: float, passed: bool) -> Check:
    return Check(name=name, result="PASS" if passed else "FAIL", limit=round(limit, 4), value=round(value, 4))
