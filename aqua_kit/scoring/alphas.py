"""A signal traded as WorldQuant BRAIN trades an alpha, with BRAIN's figures, grades and submission checks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, StrictInt

from aqua_kit.errors import SettingsError
from aqua_kit.formula.kernels.common import NAN, frozen, kernel
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.scoring.backtest import Costs, fitness, trade
from aqua_kit.scoring.books import Book
from aqua_kit.scoring.correlation import MIN_PAIRS, Series
from aqua_kit.scoring.labels import Label
from aqua_kit.storage import Record

MAX_CORRELATION = 0.7
_GRADES = {"SPECTACULAR": 2.5, "EXCELLENT": 2.0, "GOOD": 1.5, "AVERAGE": 1.0}
_MIN_SHARED_BARS = 20


class Treatment(Record):
    """The settings that turn a formula's values into weights."""

    neutralization: Literal["NONE", "MARKET", "SECTOR", "INDUSTRY", "SUBINDUSTRY"] = Field(
        "MARKET", description="Whose mean is taken off: NONE, MARKET, SECTOR, INDUSTRY or SUBINDUSTRY"
    )
    decay: StrictInt = Field(0, ge=0, le=512, description="Bars of linear decay; 0 for none")
    truncation: float = Field(0.08, ge=0, le=1, description="Largest share of the book in one symbol; 0 for no cap")

    @property
    def by_group(self) -> bool:
        return self.neutralization not in ("NONE", "MARKET")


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


def positions(signal: Grid, panel: Panel, treatment: Treatment, among: Mask | None = None) -> Grid:
    """Shares of the book, whose sizes add up to 1 at each bar. They are missing where the signal is."""
    if treatment.by_group and not panel.has_sectors:
        raise SettingsError(
            f"mine.brain.neutralization is {treatment.neutralization}, and the data has no sectors. Give them with the "
            "card key `sectors`, or use MARKET."
        )
    if treatment.decay > 1:
        raw, signal = signal, np.empty_like(signal)
        OPERATORS["ts_decay_linear"].kernel(signal, frozen(raw), treatment.decay)
    groups = np.full(len(panel.symbols), -1 if treatment.by_group else 0)
    for code, columns in enumerate(panel.sector_columns if treatment.by_group else []):
        groups[columns] = code
    eligible = (panel.universe if among is None else among) & panel.traded
    return _positions(frozen(signal), eligible, groups, treatment.neutralization != "NONE", treatment.truncation or 1.0)


@kernel
def _positions(signal: Grid, eligible: Mask, groups: NDArray[np.int64], neutral: bool, cap: float) -> Grid:
    out, row = np.full(signal.shape, NAN), np.empty(len(groups))
    sums, counts = np.empty(groups.max() + 1), np.empty(groups.max() + 1)
    for t in range(len(signal)):
        sums[:], counts[:], row[:] = 0, 0, np.nan
        for j in range(len(row)):
            if eligible[t, j] and groups[j] >= 0 and not np.isnan(signal[t, j]):
                row[j] = signal[t, j]
                sums[groups[j]] += row[j]
                counts[groups[j]] += 1
        if counts.sum() < MIN_PAIRS:
            continue
        gross = largest = 0.0
        for j in range(len(row)):
            if not np.isnan(row[j]):
                row[j] -= sums[groups[j]] / counts[groups[j]] * neutral
                gross, largest = gross + abs(row[j]), max(largest, abs(row[j]))
        for j in range(len(row)):
            row[j] /= gross or 1.0
        if largest > cap * gross:
            _truncate(row, 1.0, cap)
            _truncate(row, -1.0, cap)
        for j in range(len(row)):
            out[t, j] = row[j]
    return out


@kernel
def _truncate(row: Series, side: float, cap: float) -> None:
    """Spread what is over the cap among the rest of the same side, so that a neutral book stays neutral.

    A side with too few symbols to keep to the cap holds them equally.
    """
    held, total = 0, 0.0
    for j in range(len(row)):
        if row[j] * side > 0:
            held, total = held + 1, total + abs(row[j])
    capped, scale = 0, 1.0
    while held * cap > total:
        over, rest = 0, 0.0
        for j in range(len(row)):
            if row[j] * side * scale > cap:
                over += 1
            elif row[j] * side > 0:
                rest += abs(row[j])
        if over <= capped or not rest:
            break
        capped, scale = over, (total - over * cap) / rest
    for j in range(len(row)):
        if row[j] * side > 0:
            row[j] = side * (min(abs(row[j]) * scale, cap) if held * cap > total else total / held)


@dataclass(frozen=True)
class Run:
    """An alpha's bars from its first trade, as shares of the book. A figure is 0 where nothing was traded."""

    pnl: pd.Series
    traded: Series
    largest_weight: float
    bars_per_year: float
    bars_per_day: float

    @classmethod
    def of(cls, weights: Grid, panel: Panel, label: Label, start: int = 0) -> "Run":
        """With no costs and no compounding, but through halts and price limits like any other book."""
        wanted = np.where(np.isnan(weights), np.float32(0), weights)
        book = trade(wanted, panel, label, Book(holding=1), Costs(buy_bps=0, sell_bps=0), start)
        first, calendar = int(np.argmax(book.traded > 0)), panel.calendar
        pnl, largest = pd.Series(book.gross, book.times)[first:], float(np.abs(wanted[start:]).max())
        return cls(pnl, book.traded[first:], largest, calendar.bars_per_year, calendar.bars_per_day)

    @property
    def sharpe(self) -> float:
        deviation = self.pnl.std()
        return float(self.pnl.mean() / deviation * np.sqrt(self.bars_per_year)) if deviation > 0 else 0.0

    @property
    def returns(self) -> float:
        """A year, on half the book."""
        return float(2 * self.pnl.mean() * self.bars_per_year)

    @property
    def turnover(self) -> float:
        """A day, on the whole book."""
        return float(self.traded.mean() * self.bars_per_day)

    @property
    def drawdown(self) -> float:
        """On half the book."""
        level = self.pnl.cumsum()
        return float(2 * (level.cummax().clip(lower=0) - level).max())

    @property
    def margin(self) -> float:
        """Profit over value traded."""
        return float(self.pnl.sum() / (self.traded.sum() or 1))

    @property
    def fitness(self) -> float:
        return fitness(self.sharpe, self.returns, self.turnover)

    @property
    def fitness_by_year(self) -> list[float]:
        """Of each calendar year that has at least a quarter of its bars here."""
        years = self.pnl.index.year
        spans = (years == year for year in years.unique())
        return [
            Run(self.pnl[span], self.traded[span], 0, self.bars_per_year, self.bars_per_day).fitness
            for span in spans
            if span.sum() >= self.bars_per_year / 4
        ]

    @property
    def checks(self) -> list[Check]:
        """Those that need nothing but this run."""
        return [
            _check("LOW_SHARPE", self.sharpe, 1.25, self.sharpe > 1.25),
            _check("LOW_FITNESS", self.fitness, 1, self.fitness > 1),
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
