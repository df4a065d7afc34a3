"""Score a frozen signal on a split. Stages call this; agents never do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from aqua_kit.market.panel import Grid
from aqua_kit.metrics.figures import figure
from aqua_kit.metrics.significance import Estimate, earning_p_value, estimate
from aqua_kit.metrics.target import Target
from aqua_kit.portfolio.result import Result
from aqua_kit.sandbox.scores import Figures, per_stock
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Store
from aqua_kit.storage import Record


class Performance(Record):
    """Null where a figure does not apply, or there is no signal. Intervals are 95%; p-values are one-sided."""

    rank_ic: float | None = None
    timing_ic: float | None = None
    ic_interval: tuple[float, float] | None = None
    ic_p_value: float | None = None
    sharpe_gross: float | None = None
    sharpe_gross_interval: tuple[float, float] | None = None
    gross_p_value: float | None = None
    """The p-value of the mean return before trading costs. Funding is part of that return, as a dividend is."""
    sharpe_net: float | None = None
    sharpe_net_interval: tuple[float, float] | None = None
    net_p_value: float | None = None
    annual_return_net: float | None = None
    turnover: float | None = None

    @property
    def ic(self) -> float | None:
        return self.timing_ic if self.rank_ic is None else self.rank_ic


@dataclass(frozen=True)
class Judgement:
    performance: Performance
    ic_by_bar: pd.Series
    book: Result


def judge(signal: Grid, store: Store, split: Split, weights: Grid | None = None) -> Judgement:
    """`signal` covers the store's bars at least up to the split's end. So do `weights`, if they are at hand."""
    (panel, start), terms = store.through(split), store.seal.terms
    signal = signal[: len(panel.times)]
    by_bar = Target(panel, terms.label, start).by_bar(terms.method, signal)
    weights = store.backtester.tested_weights(signal, panel) if weights is None else weights
    book = store.backtester.result(weights, panel, start)
    ic = estimate(by_bar, terms.label.horizon)
    found: dict[str, object] = {
        terms.method: figure(ic.mean),
        "ic_interval": _interval(ic, 1.0),
        "ic_p_value": figure(ic.p_value),
    }
    if book.net.std() and book.gross.std():
        gross, net, year = estimate(book.gross, 1), estimate(book.net, 1), panel.calendar.bars_per_year
        found |= {
            "sharpe_gross": figure(book.sharpe_gross),
            "sharpe_gross_interval": _interval(gross, np.sqrt(year) / book.gross.std(ddof=1)),
            "gross_p_value": figure(earning_p_value(book.gross - book.funding)),
            "sharpe_net": figure(book.sharpe_net),
            "sharpe_net_interval": _interval(net, np.sqrt(year) / book.net.std(ddof=1)),
            "net_p_value": figure(earning_p_value(book.net)),
            "annual_return_net": figure(net.mean * year),
            "turnover": figure(book.turnover),
        }
    return Judgement(Performance.model_validate(found), pd.Series(by_bar, panel.times[start:]), book)


def figures(signal: Grid, store: Store, split: Split, judgement: Judgement | None = None) -> Figures:
    """A signal's headline figures on one split, with AQuA's time-series IC and R²."""
    (panel, start), performance = store.through(split), (judgement or judge(signal, store, split)).performance
    by_stock = per_stock(Target(panel, store.seal.terms.label, start), signal[: len(panel.times)])
    return Figures.of(performance, **by_stock)


def _interval(mean: Estimate, scale: float) -> tuple[float | None, ...] | None:
    return tuple(figure(end * scale) for end in mean.interval) if mean.error > 0 else None
