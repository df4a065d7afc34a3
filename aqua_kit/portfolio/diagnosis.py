"""The figures of a tear sheet: one signal's IC, quantile returns, turnover and exposures."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr

from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics import styles
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.correlation import MIN_PAIRS, RankedLabels, Series, mean_of, pearson_by_row
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.performance import drawdowns
from aqua_kit.metrics.significance import estimate
from aqua_kit.metrics.target import Method, Target
from aqua_kit.metrics.timing import mean_product_by_row, standardized_signal
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.result import Result

_COST_STEPS = 21


@dataclass(frozen=True, eq=False)
class Diagnosis:
    summary: pd.Series
    tables: dict[str, pd.DataFrame]
    notes: dict[str, str]
    """Why a table is absent, by its name."""


@dataclass(frozen=True, eq=False)
class Examiner:
    """Analyses signals on one panel with one label, book and costs, and caches what they have in common."""

    panel: Panel
    terms: Backtester
    quantiles: int = 5

    @property
    def label(self) -> Label:
        return self.terms.label

    @property
    def method(self) -> Method:
        return self.terms.method

    @cached_property
    def target(self) -> Target:
        return Target(self.panel, self.label)

    @cached_property
    def _styles(self) -> styles.Styles:
        return styles.Styles(self.panel)

    @property
    def nearby_horizons(self) -> list[int]:
        horizon = self.label.horizon
        return [h for h in sorted({1, horizon // 2, horizon, 2 * horizon, 4 * horizon}) if 1 <= h <= 10_000]

    def examine(self, signal: Grid, horizons: Iterable[int] = (), horizon_bars: int | None = None) -> Diagnosis:
        """The IC at each of `horizons` is of the first `horizon_bars` bars, or of all."""
        ic = self.target.by_bar(self.method, signal)
        weights = self.terms.tested_weights(signal, self.panel)
        book = self.terms.result(weights, self.panel)
        covered = (self.target.labelled & ~np.isnan(signal)).sum() / max(self.target.labelled.sum(), 1)
        summary = {f"ic{key}": value for key, value in self._mean(ic, "", "_t", "_low", "_high").items()}
        summary |= {"ic_positive": mean_of(np.where(np.isnan(ic), np.nan, ic > 0)), "coverage": covered}
        if np.isnan(ic).all() or not book.traded.any():
            return Diagnosis(pd.Series(summary, dtype=float), {}, {"ic": self._why_unscored(signal)})

        by_bar, bins = pd.Series(ic, self.panel.times, name="ic"), self._bins(signal)
        months = by_bar.groupby([by_bar.index.year.rename("year"), by_bar.index.month.rename("month")])
        by_quantile = self._by_quantile(bins)
        costs = self.terms.costs
        free = replace(self.terms, costs=costs.model_copy(update={"buy_bps": 0.0, "sell_bps": 0.0}))
        untaxed = free.result(weights, self.panel)
        break_even = 1e4 * untaxed.net.sum() / untaxed.traded.sum()
        tables = {
            "ic": by_bar.to_frame(),
            "horizons": self._by_horizon(signal, horizons, horizon_bars),
            "months": months.agg(ic="mean", bars="count").dropna(),
            "quantiles": self._means(dict(by_quantile.items()), "quantile", "return"),
            "turnover": self._turnover(book, bins),
            "returns": _returns(book),
            "costs": _by_cost(untaxed, max(2 * costs.buy_bps, 2 * costs.sell_bps, 1.25 * break_even, 1)),
        }
        traded = ("sharpe_gross", "sharpe_net", "annual_return_net", "max_drawdown", "turnover")
        summary |= {key: book.figures[key] for key in traded} | {"break_even_bps": break_even}
        notes, symbols = {}, len(self.panel.symbols)
        if self.method == "timing_ic":
            tables["symbols"] = self._by_symbol(signal)
            notes["sectors"] = f"Sectors are compared by rank IC, which takes at least {MIN_PAIRS} symbols."
        else:
            tables["quantile_returns"] = by_quantile
            if self.panel.has_sectors:
                tables["sectors"] = self._by_sector(signal, weights)
            else:
                notes["sectors"] = "The panel has no sectors. Give them in the data card."
        if symbols < styles.MIN_SYMBOLS or self.method == "timing_ic":
            notes["styles"] = (
                f"Style exposures need at least {styles.MIN_SYMBOLS} symbols, and the panel has {symbols}."
            )
        else:
            tables["styles"], figures = self._by_style(signal)
            summary |= figures
            if len(self._styles.formulas) < 4:
                notes["liquidity"] = "The panel has no volume or size, so that style is left out."
        return Diagnosis(pd.Series(summary, dtype=float), tables, notes)

    def _why_unscored(self, signal: Grid) -> str:
        most = int((self.target.labelled & ~np.isnan(signal)).sum(axis=1).max())
        if self.method == "rank_ic" and 0 < most < MIN_PAIRS:
            return (
                f"At most {most} symbols have both a value and a label on any bar, which is too few: a rank IC needs "
                f"{MIN_PAIRS}. For an event, give the other symbols a neutral value, as in if_else(is_nan(x), 0, x)."
            )
        return "The formula is constant, or missing wherever there is a label, so there is nothing to score."

    def _mean(self, series: Series, *names: str, overlap: int | None = None) -> dict[str, float]:
        """The mean, its t and the ends of its 95% interval, under these names."""
        mean = estimate(series, overlap or self.label.horizon)
        return dict(zip(names, (mean.mean, mean.t, *mean.interval), strict=True))

    def _means(self, series: Mapping[Any, Series], index: str, name: str = "ic") -> pd.DataFrame:
        rows = [self._mean(np.asarray(values), name, "t", "low", "high") for values in series.values()]
        return pd.DataFrame(rows, pd.Index(series, name=index))

    def _by_horizon(self, signal: Grid, horizons: Iterable[int], bars: int | None) -> pd.DataFrame:
        panel, rows = self.panel.bars(0, bars), {}
        for horizon in sorted(set(horizons)):
            target = Target(panel, self.label.model_copy(update={"horizon": horizon}))
            ic = target.by_bar(self.method, signal[:bars])
            rows[horizon] = self._mean(ic, "ic", "t", "low", "high", overlap=horizon)
        return pd.DataFrame(rows.values(), pd.Index(rows, name="horizon"), ["ic", "t", "low", "high"], float)

    def _bins(self, signal: Grid) -> NDArray[np.int8]:
        """Each cell's quantile from 1, by what is known at its bar; 0 for none. Tied values share one."""
        if self.method == "timing_ic":
            shares = ndtr(standardized_signal(signal))
        else:
            places = np.empty_like(signal)
            rank(places, signal, self.panel.universe, scaled=False)
            count = (~np.isnan(places)).sum(axis=1, keepdims=True, dtype=np.float32)
            shares = (places + np.float32(0.5)) / np.where(count >= max(MIN_PAIRS, self.quantiles), count, np.nan)
        return np.nan_to_num(np.floor(shares * self.quantiles) + 1).astype(np.int8)

    def _by_quantile(self, bins: NDArray[np.int8]) -> pd.DataFrame:
        """The mean label of each quantile at each bar. On a wide panel it is net of the bar's own mean."""
        bars, size = len(bins), self.quantiles + 1
        cells = (bins * self.target.labelled + size * np.arange(bars)[:, None]).ravel()
        sums, counts = (
            pd.DataFrame(np.bincount(cells, values, bars * size).reshape(bars, size), self.panel.times).drop(columns=0)
            for values in (np.nan_to_num(self.target.returns).ravel(), None)
        )
        market = sums.sum(axis=1) / counts.sum(axis=1) if self.method == "rank_ic" else 0
        return (sums / counts).sub(market, axis=0).rename_axis(columns="quantile")

    def _turnover(self, book: Result, bins: NDArray[np.int8]) -> pd.DataFrame:
        table = pd.DataFrame({"book": book.traded / book.exposure.mean()}, book.times)
        if self.method == "rank_ic":
            for name, quantile in {"top": self.quantiles, "bottom": 1}.items():
                now, before = bins[self.label.horizon :] == quantile, bins[: -self.label.horizon] == quantile
                size = pd.Series(now.sum(axis=1), self.panel.times[self.label.horizon :]).where(before.any(axis=1))
                table[name] = (now & ~before).sum(axis=1) / size
        return table

    def _by_symbol(self, signal: Grid) -> pd.DataFrame:
        z, labels = standardized_signal(signal), self.target.standardized
        ics = {name: mean_product_by_row(z[:, [j]], labels[:, [j]]) for j, name in enumerate(self.panel.symbols)}
        return self._means(ics, "symbol")

    def _by_sector(self, signal: Grid, weights: Grid) -> pd.DataFrame:
        sectors = {self.panel.sectors[columns[0]]: columns for columns in self.panel.sector_columns}
        held = weights.sum(axis=0, dtype=float) / max(weights.any(axis=1).sum(), 1)
        ics = {
            name: RankedLabels(self.target.returns.take(columns, axis=1)).spearman(signal.take(columns, axis=1))
            for name, columns in sectors.items()
        }
        return self._means(ics, "sector").assign(
            symbols=[len(columns) for columns in sectors.values()],
            weight=[held[columns].sum() for columns in sectors.values()],
        )

    def _by_style(self, signal: Grid) -> tuple[pd.DataFrame, dict[str, float]]:
        ranks = exposure(signal, self.panel, self.method)
        left = self._styles.remove(ranks)
        alike = [
            mean_of(pearson_by_row(ranks, np.ascontiguousarray(style)))
            for style in self._styles.exposures.swapaxes(0, 1)
        ]
        whole = np.sum(ranks**2, where=~np.isnan(left), dtype=float)
        figures = self._mean(self.target.rank_ic(left), *(f"remainder_ic{end}" for end in ("", "_t", "_low", "_high")))
        # A fit of k styles to n values takes k / (n - 1) of the variance of pure noise.
        counts, known = (~np.isnan(left)).sum(axis=1), self._styles.exposures.any(axis=2).sum(axis=1)
        figures["style_share_by_chance"] = mean_of(np.where(counts > 0, known / np.maximum(counts - 1, 1), np.nan))
        return (
            pd.DataFrame({"correlation": alike}, pd.Index(self._styles.formulas, name="style")),
            figures | {"style_share": 1 - np.nansum(left**2, dtype=float) / whole if whole else np.nan},
        )


def _returns(book: Result) -> pd.DataFrame:
    return pd.DataFrame({"gross": book.gross, "net": book.net, "drawdown": drawdowns(book.net)}, book.times)


def _by_cost(untaxed: Result, most: float) -> pd.DataFrame:
    costs = pd.Index(np.linspace(0, np.ceil(most), _COST_STEPS), name="cost_bps")
    return pd.DataFrame({"sharpe_net": [untaxed.sharpe(untaxed.net - untaxed.traded * c / 1e4) for c in costs]}, costs)
