"""Where a book's return came from, and how it would change with cost and delay."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics import styles
from aqua_kit.metrics.correlation import Series
from aqua_kit.metrics.labels import forward_returns
from aqua_kit.metrics.performance import drawdowns
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.result import Result

_COSTS_BPS, _EXTRA_DELAYS = (0, 2, 5, 10, 15, 20, 30, 50), (0, 1, 2, 3, 5)


@dataclass(frozen=True)
class Attribution:
    """Return attribution for `weights`, traded from bar `start` on.

    Returns are annualised and before trading costs, unless their name says net.
    """

    weights: Grid
    panel: Panel
    terms: Backtester
    start: int

    @cached_property
    def result(self) -> Result:
        return self.terms.result(self.weights, self.panel, self.start, by_symbol=True)

    @cached_property
    def _rows(self) -> slice:
        return slice(self.start, self.start + len(self.result.times))

    @cached_property
    def _held(self) -> Grid:
        """The active weights (less any benchmark's) on which each bar's return is earned."""
        active = self.weights - self.terms.benchmark(self.weights, self.panel)
        return active[np.maximum(np.arange(self._rows.start, self._rows.stop) - self.terms.label.delay - 1, 0)]

    def by_year(self) -> pd.DataFrame:
        rows = {
            year: {
                "bars": len(it.times),
                "gross": (it.gross - it.funding).sum(),
                "cost": it.cost.sum(),
                "net": it.net.sum(),
                "sharpe_net": it.sharpe_net,
                "max_drawdown": drawdowns(it.net).min(),
                "turnover": it.turnover,
            }
            for year, it in self.result.by_year().items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("year")

    def legs(self) -> pd.DataFrame:
        """By bar, what the long and the short side earned over the market's move. They add up to the book's return."""
        moves = pd.DataFrame(self.panel.grid("returns")[self._rows]).where(self.panel.universe[self._rows])
        market = moves.mean(axis=1).fillna(0).to_numpy() * (self.terms.method == "rank_ic")
        long = (self.result.gains * (self._held > 0)).sum(axis=1) - np.maximum(self._held, 0).sum(axis=1) * market
        return pd.DataFrame(
            {"long": long, "short": self.result.gains.sum(axis=1) - long}, self.result.times, dtype=float
        )

    def exposures(self) -> pd.DataFrame:
        """By bar: gross and net exposure, over any benchmark's, and the value traded."""
        columns = {"gross": np.abs(self._held).sum(axis=1), "net": self._held.sum(axis=1), "traded": self.result.traded}
        return pd.DataFrame(columns, self.result.times, dtype=float)

    def by_sector(self) -> pd.DataFrame:
        names = pd.Series(self.panel.sectors, dtype="str", name="sector").fillna("no sector")
        columns = {"exposure": self._held.mean(axis=0), "return": self._annual(self.result.gains)}
        table = pd.DataFrame(columns, dtype=float).groupby(names).sum().sort_values("return", ascending=False)
        return table if self.panel.has_sectors else table[:0]

    def by_style(self) -> pd.DataFrame:
        """Each bar's returns are regressed on the styles, and the book earns its exposure times each slope."""
        if len(self.panel.symbols) < styles.MIN_SYMBOLS or self.terms.method != "rank_ic":
            return pd.DataFrame({"exposure": [], "return": []}).rename_axis("style")
        known, returns = styles.Styles(self.panel), self.panel.grid("returns")
        exposure, slopes = np.zeros((2, len(self._held), len(known.formulas)))
        for k, bar in enumerate(range(self._rows.start, self._rows.stop)):
            loadings, present = known.exposures[bar - 1].T.astype(float), np.isfinite(returns[bar])
            exposure[k] = self._held[k] @ loadings
            if present.sum() >= styles.MIN_SYMBOLS:
                design = np.column_stack([loadings[present], np.ones(present.sum())])
                slopes[k] = np.linalg.lstsq(design, returns[bar, present].astype(float), rcond=None)[0][:-1]
        earned = self._annual(exposure * slopes)
        table = pd.DataFrame({"exposure": exposure.mean(axis=0), "return": earned}, list(known.formulas))
        table.loc["specific"] = np.nan, self._annual(self.result.gains).sum() - earned.sum()
        return table.rename_axis("style")

    def by_input(self, parts: Mapping[str, Grid]) -> pd.DataFrame:
        """`parts` add up to the forecast. The return is shared by their covariance with the labels."""
        labels = pd.DataFrame(forward_returns(self.panel, self.terms.label)[self._rows], dtype=float)
        if self.terms.method == "rank_ic":
            labels = labels.sub(labels.mean(axis=1), axis=0)
        skill = pd.Series({name: np.nansum(part[self._rows] * labels) for name, part in parts.items()})
        # Shares of a forecast that showed no skill would mean nothing.
        share = skill / (skill.sum() if skill.sum() > 0 else np.nan)
        return pd.DataFrame({"share": share, "return": share * self._annual(self.result.gains).sum()}).rename_axis(
            "input"
        )

    def by_cost(self) -> pd.Series:
        """The net Sharpe ratio of the same trades, at other fees per side."""
        free = replace(self.terms, costs=self.terms.costs.model_copy(update={"buy_bps": 0.0, "sell_bps": 0.0}))
        result = free.result(self.weights, self.panel, self.start)
        sharpes = {bps: result.sharpe(result.net - result.traded * bps / 1e4) for bps in _COSTS_BPS}
        return pd.Series(sharpes, name="sharpe_net").rename_axis("cost_bps")

    def by_delay(self) -> pd.Series:
        """The net Sharpe of the same weights, filled later."""
        sharpes = {}
        for delay in (self.terms.label.delay + extra for extra in _EXTRA_DELAYS):
            late = replace(self.terms, label=self.terms.label.model_copy(update={"delay": delay}))
            sharpes[delay] = late.result(self.weights, self.panel, self.start).sharpe_net
        return pd.Series(sharpes, name="sharpe_net").rename_axis("delay")

    def _annual(self, by_bar: Grid | Series) -> Series:
        return by_bar.mean(axis=0, dtype=float) * self.panel.calendar.bars_per_year
