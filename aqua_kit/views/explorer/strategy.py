"""The Strategy tab: a book's return, exposures and holdings on development bars, at other costs and capitals."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import altair as alt
import ipywidgets as w
import numpy as np
import pandas as pd

from aqua_kit.market.panel import Grid
from aqua_kit.portfolio.attribution import Attribution
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.costs import CostModel
from aqua_kit.sandbox.splits import DEVELOPMENT
from aqua_kit.views import backtest, formatting, trading
from aqua_kit.views.display import over_time, prose, table, time_axis
from aqua_kit.views.explorer.holdings import Holdings
from aqua_kit.views.explorer.source import Source, TradedBook
from aqua_kit.views.explorer.widgets import Pane, notice, reporting
from aqua_kit.views.live import live

_FEES = (0, 1, 2, 3, 4, 5, 7.5, 10, 12.5, 15, 20, 25, 30, 40, 50, 75, 100)
_CAPITALS = (1e5, 3e5, 1e6, 3e6, 1e7, 3e7, 1e8, 3e8, 1e9, 3e9, 1e10)
_ALL = "all of development"
_POOL = "So this is the pool of factors instead. Train and valid chose them, so only test is out of sample."


def strategy(source: Source) -> Iterator[w.Widget]:
    if source.seal is None or source.lineages is None:
        yield w.HTML(notice("There is no strategy yet. Run `dvc repro trade` in a terminal, then this cell again."))
        return
    frozen = source.strategy
    if frozen is None or not frozen.enabled:
        why = formatting.NO_TRADING if frozen else "This study has no strategy. `dvc repro trade` builds one."
        if source.seal.format == 1:
            why = "This study is of format 1, which had no strategy. `aqua-kit upgrade` adds the stage."
        book = source.pool_book()
        yield w.HTML(notice(f"{why} {_POOL if book else 'The pool is empty, so there is nothing to trade.'}"))
    else:
        book = source.strategy_book()
        declined = f"The strategy declined to trade, and {formatting.idle(frozen.book)}. {frozen.declined}"
        if frozen.declined:
            held = bool(book and book.weights.any())  # an empty one stays, to be rebuilt at lower costs
            yield w.HTML(notice(declined + " This is the book that it would have held." * held, "warning"))
        else:
            yield w.HTML(notice("The strategy on development bars. Every forecast is out of sample."))
    if book:
        yield (tab := StrategyTab(book))
        tab.redraw()


class StrategyTab(w.VBox):
    def __init__(self, book: TradedBook):
        self._book, self._own = book, book.store.backtester
        costs, panel = self._own.costs, book.store.through("test")[0]
        self._own_fee = (costs.buy_bps + costs.sell_bps) / 2
        self._built: tuple[Backtester, Grid] = self._own, book.weights
        self._exposures_of: object = None
        sliding: dict[str, Any] = {"continuous_update": False}
        fees = [(f"{it:g} bps", it) for it in sorted({*_FEES, self._own_fee})]
        capitals = [(_short(it), it) for it in sorted({*_CAPITALS, costs.capital or _CAPITALS[0]})]
        self.fee = w.SelectionSlider(options=fees, value=self._own_fee, description="Fee a side", **sliding)
        self.capital = w.SelectionSlider(
            options=[("no impact", 0), *capitals], value=costs.capital or 0, description="Capital", **sliding
        )
        self.capital.disabled = bool(CostModel.of(costs.model_copy(update={"capital": 1.0}), panel).linear_because)
        self.period = w.Dropdown(options=[_ALL, *DEVELOPMENT], layout={"width": "160px"})
        self.rebuild = w.Checkbox(description="Optimise again for these costs", indent=False, layout={"width": "auto"})
        self.reset = w.Button(description="Reset", tooltip="Go back to the study's own costs")
        self.about, self.returns, self.exposures, self.holdings = w.HTML(), Pane(), Pane(), Holdings(panel, book.signal)

        self._as_studied = {self.fee: self.fee.value, self.capital: self.capital.value, self.rebuild: False}
        self._resetting = False
        for control in (*self._as_studied, self.period):
            control.observe(lambda _: None if self._resetting else self.redraw(), "value")
        self.reset.on_click(lambda _: self._reset())
        # Only the optimiser weighs costs when it chooses a book.
        options = [self.period, *[self.rebuild] * (self._own.book.weighting == "optimal"), self.reset]
        controls = [w.HBox(it).add_class("aqua-row") for it in ([self.fee, self.capital], options)]
        columns = w.HBox([self.returns, self.holdings, self.exposures]).add_class("aqua-row")
        super().__init__([*controls, self.about, columns.add_class("aqua-book")])
        self.add_class("aqua-strategy")

    def redraw(self) -> None:
        self.about.value = notice("Working…")
        with reporting(self.about):
            terms, store = self._terms(), self._book.store
            weights = self._weights(terms)
            panel, start = store.through("test" if self.period.value == _ALL else self.period.value)
            first_held = int(np.argmax(weights.any(axis=1)))
            start = first_held + 1 if self.period.value == _ALL else max(start, first_held + 1)
            self.holdings.show(weights)
            if not weights[: len(panel.times) - 1].any():
                self.returns.show([self._figures(terms, weights), prose("The book held nothing in this period.")])
                self.exposures.show([])
                self._exposures_of = None
            else:
                traded = Attribution(weights[: len(panel.times)], panel, terms, start)
                self.returns.show([self._figures(terms, weights), live(self._curves(traded))])
                self._draw_exposures(traded)
            self.about.value = notice(self._described(terms))

    def _terms(self) -> Backtester:
        """The fee is the mean of buying's and selling's, which keep their proportion."""
        costs, fee = self._own.costs, self.fee.value
        changes = {"capital": self.capital.value or None}
        if fee != self._own_fee:
            selling = costs.sell_bps / self._own_fee if self._own_fee else 1
            changes |= {"buy_bps": fee * (2 - selling), "sell_bps": fee * selling}
        return replace(self._own, costs=costs.model_copy(update=changes))

    def _weights(self, terms: Backtester) -> Grid:
        if not self.rebuild.value or terms == self._own:
            return self._book.weights
        if self._built[0] != terms:
            self._built = terms, terms.tested_weights(self._book.signal, self._book.store.panel)
        return self._built[1]

    def _figures(self, terms: Backtester, weights: Grid) -> Any:
        results = {split: terms.result(weights, *self._book.store.through(split)) for split in DEVELOPMENT}
        return table([{"Split": split} | backtest.headline(it) for split, it in results.items() if it.exposure.any()])

    def _curves(self, traded: Attribution) -> Any:
        period, store = self.period.value, self._book.store
        drawing = backtest.performance_chart(traded.result, f" on {period}")
        starts = {split: store.panel.times[store.through(split)[1]] for split in DEVELOPMENT[1:]}
        inside = [
            over_time(pd.Series([0], [it]), split=split) for split, it in starts.items() if it > traded.result.times[0]
        ]
        if period == _ALL and inside:
            edges = alt.Chart(pd.concat(inside)).encode(time_axis())
            names = edges.mark_text(align="left", baseline="top", dx=3, y=0).encode(alt.Text("split:N"))
            drawing.vconcat[0] += edges.mark_rule(strokeDash=[3, 3]) + names
        return drawing

    def _draw_exposures(self, traded: Attribution) -> None:
        """They take longest, and a fee changes them only through the optimiser."""
        costs = traded.terms.costs
        if (key := (self.period.value, costs.capital, self.rebuild.value and costs)) != self._exposures_of:
            tables = {"legs": traded.legs(), "exposures": traded.exposures()}
            tables |= {"styles": traded.by_style(), "sectors": traded.by_sector()}
            drawings = [trading.book_chart(tables), trading.attribution_chart(tables)]
            self.exposures.show(live(it) for it in drawings if it is not None)
            self._exposures_of = key

    def _described(self, terms: Backtester) -> str:
        said = f"It is {formatting.book(terms)}."
        if terms != self._own:
            rebuilt = "The book is optimised for them." if self.rebuild.value else "The target weights are unchanged."
            said += f" These are not the study's costs. {rebuilt}"
        return said + " The data has no volume, so capital changes nothing." * self.capital.disabled

    def _reset(self) -> None:
        self._resetting = True
        for control, value in self._as_studied.items():
            control.value = value
        self._resetting = False
        self.redraw()


def _short(capital: float) -> str:
    size, name = next((it for it in [(1e9, " billion"), (1e6, " million")] if capital >= it[0]), (1, ""))
    return f"{capital / size:,g}{name}"
