"""What a backtest gives."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from aqua_kit.market.calendar import Calendar
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.correlation import Series
from aqua_kit.metrics.performance import drawdowns, fitness, sharpe


@dataclass(frozen=True, eq=False)
class Result:
    """Bar by bar, as shares of a constant capital. `gross`, `funding` and `net` are over the benchmark, if any."""

    times: pd.DatetimeIndex
    calendar: Calendar
    gross: Series
    cost: Series
    """Trading costs and borrow fees."""
    funding: Series
    """Paid, or received if negative."""
    traded: Series
    exposure: Series
    benchmark: Series
    benchmark_funding: Series
    gains: Grid
    """Bars × symbols of gross less funding. It has no symbols unless the book was traded `by_symbol`."""

    def bars(self, start: int, stop: int | None = None) -> Self:
        names = (name for name in self.__dataclass_fields__ if name != "calendar")
        return replace(self, **{name: getattr(self, name)[start:stop] for name in names})

    def by_year(self) -> dict[int, Self]:
        years, starts = np.unique(self.times.year, return_index=True)
        return {int(it): self.bars(*span) for it, span in zip(years, pairwise([*starts, len(self.times)]), strict=True)}

    @property
    def net(self) -> Series:
        return self.gross - self.funding - self.cost

    @property
    def net_reversed(self) -> Series:
        """The net return of the opposite book, which has the same trading costs."""
        return self.funding - self.gross - self.cost

    @property
    def turnover(self) -> float:
        """Buys plus sells per bar, divided by gross exposure."""
        return float(self.traded.sum() / self.exposure.sum()) if self.exposure.any() else np.nan

    @property
    def sharpe_gross(self) -> float:
        return self.sharpe(self.gross)

    @property
    def sharpe_net(self) -> float:
        return self.sharpe(self.net)

    def sharpe(self, returns: Series) -> float:
        return sharpe(returns, self.calendar.bars_per_year)

    def annual(self, returns: Series) -> float:
        return float(returns.mean() * self.calendar.bars_per_year)

    @property
    def fitness(self) -> float:
        if not self.exposure.any():
            return np.nan
        on_half_the_book = self.annual(self.gross) / (self.exposure.mean() / 2)
        return fitness(self.sharpe_gross, on_half_the_book, self.turnover * self.calendar.bars_per_day)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The book's own returns, with the benchmark's beside them."""
        gross, cost = self.gross + self.benchmark, self.cost + self.funding + self.benchmark_funding
        benchmark = self.benchmark - self.benchmark_funding
        columns = {"gross": gross, "cost": cost, "net": gross - cost, "benchmark": benchmark, "turnover": self.traded}
        return pd.DataFrame(columns, self.times)

    @property
    def figures(self) -> dict[str, float]:
        return {
            "sharpe_gross": self.sharpe_gross,
            "sharpe_net": self.sharpe_net,
            "annual_return_gross": self.annual(self.gross),
            "annual_return_net": self.annual(self.net),
            "annual_volatility": float(pd.Series(self.net).std() * np.sqrt(self.calendar.bars_per_year)),
            "max_drawdown": float(drawdowns(self.net).min()),
            "turnover": self.turnover,
            "gross_exposure": float(self.exposure.mean()),
        }
