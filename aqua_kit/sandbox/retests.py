"""Robustness tests. Each removes one possible artefact from the holdout's returns, and tests the claim again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from aqua_kit.formula.tree import Node
from aqua_kit.formula.units import reads_price_level, rebased
from aqua_kit.market.grids import by_rows
from aqua_kit.market.lookahead import suspects
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.market.quality import Finding
from aqua_kit.metrics.bounce import Bounce
from aqua_kit.metrics.correlation import MIN_PAIRS, Series
from aqua_kit.metrics.figures import figure, score
from aqua_kit.metrics.significance import earning_p_value
from aqua_kit.portfolio.result import Result
from aqua_kit.sandbox.store import Store
from aqua_kit.sandbox.verdict import Contribution, Doubt, Retest

NAMED = 5
_FEW_BARS, _FEW_SYMBOLS = 5, 3
_EXTREME = 15
"""An extreme move, as a multiple of the symbol's median move. For normal returns that is ten standard deviations."""
_BOUNCE_BARS = 1_500
"""Spreads change over the years, so bounce is measured on the holdout, or on this many last bars if that is more."""


@dataclass(frozen=True)
class Retested:
    retests: list[Retest]
    largest_moves: list[Contribution]
    largest_symbols: list[Contribution]


class Retester:
    """`whole` has the holdout. `quality` is what the screens found, there and in development."""

    def __init__(self, whole: Store, quality: Sequence[Finding]):
        self._terms, self._suspects = whole.backtester, suspects(quality)
        self._panel, self._start = whole.through("holdout")

    def retest(
        self, signal: Grid, formulas: Sequence[Node], recompute: Callable[[Panel], Grid], weights: Grid | None = None
    ) -> Retested:
        """`formulas` are those behind the signal, and `recompute` gives it on other bars. `weights` only saves work."""
        weights = self._terms.tested_weights(signal, self._panel) if weights is None else weights
        book = self._terms.result(weights, self._panel, self._start, by_symbol=True)
        if not book.exposure.any():
            return Retested([], [], [])
        by_symbol = book.gains.sum(axis=0, dtype=float).round(6)
        retests = [
            *self._suspect_fields(formulas),
            *self._price_levels(formulas, recompute),
            *self._bounce(signal),
            *self._drift(weights, book),
            self._few_bars(book),
            *self._few_symbols(book, by_symbol),
        ]
        symbols = [Contribution(symbol=self._panel.symbols[j], earned=by_symbol[j]) for j in _largest(abs(by_symbol))]
        return Retested(retests, self._largest_moves(book), symbols)

    def _suspect_fields(self, formulas: Sequence[Node]) -> Iterator[Retest]:
        # Every figure is tainted then, so there is nothing to test again.
        if read := sorted(self._suspects & {field for formula in formulas for field in formula.fields}):
            yield Retest(doubt="suspect field", names=read, count=len(read))

    def _price_levels(self, formulas: Sequence[Node], recompute: Callable[[Panel], Grid]) -> Iterator[Retest]:
        if not self._panel.causal_levels and (levels := [it.text for it in formulas if reads_price_level(it)]):
            book = self._trade(recompute(rebased(self._panel)), self._panel)
            yield _without("price level", levels, book, 0)

    def _bounce(self, signal: Grid) -> Iterator[Retest]:
        panel, bounce = self._panel, self._bouncing
        if len(bounce.columns):
            book = self._trade(bounce.staled(signal, panel, self._terms.label.delay), panel)
            unbiased = bounce.unbiased(book.gains, panel.bars(0, self._rows(book).stop))
            bias = book.gains.sum(axis=1, dtype=float) - unbiased.sum(axis=1, dtype=float)
            yield _without("bounce", [panel.symbols[j] for j in bounce.columns], book, bias)

    def _drift(self, weights: Grid, book: Result) -> Iterator[Retest]:
        """A timing book that happened to be long in a rising market predicted nothing."""
        if self._terms.method == "timing_ic":
            rows = self._rows(book)
            held = weights[rows].mean(axis=0, dtype=float)
            yield _without("drift", [], book, np.nan_to_num(self._moves(rows)) @ held)

    def _few_bars(self, book: Result) -> Retest:
        """Without extreme moves, and then without the best and worst few bars. Cutting both ends costs little power."""
        rows, extreme = self._rows(book), np.zeros(len(book.times))
        for j in range(len(self._panel.symbols)):
            sizes = np.abs(np.log(self._prices(rows, j)).diff().to_numpy()[1:])
            if (sizes > 0).any():
                extreme += book.gains[:, j] * (sizes > _EXTREME * np.median(sizes[sizes > 0]))
        order = np.argsort((book.gross - extreme).round(9), kind="stable")
        few = min(_FEW_BARS, len(order) // 50)
        kept = np.sort(order[few : len(order) - few])
        stamps = [self._panel.calendar.stamp(book.times[t]) for t in _largest(book.gross)]
        return _without("few bars", stamps, book, extreme, kept)

    def _few_symbols(self, book: Result, by_symbol: Series) -> Iterator[Retest]:
        order = np.argsort(by_symbol, kind="stable")
        order = order[np.count_nonzero(book.gains, axis=0)[order] > 0]
        if len(order) >= MIN_PAIRS:
            few = min(_FEW_SYMBOLS, max(len(order) // 10, 1))
            ends = book.gains[:, [*order[:few], *order[-few:]]].sum(axis=1, dtype=float)
            yield _without("few symbols", [self._panel.symbols[j] for j in order[::-1][:few]], book, ends)

    def _largest_moves(self, book: Result) -> list[Contribution]:
        columns = by_rows(lambda gains: np.abs(gains).argmax(axis=1), book.gains)
        earned = book.gains[np.arange(len(columns)), columns]
        stamp, symbols = self._panel.calendar.stamp, self._panel.symbols
        return [
            Contribution(symbol=symbols[columns[t]], time=stamp(book.times[t]), earned=score(earned[t]))
            for t in _largest(np.abs(earned))
        ]

    @cached_property
    def _bouncing(self) -> Bounce:
        return Bounce.of(self._panel.bars(max(min(self._start, len(self._panel.times) - _BOUNCE_BARS), 0)))

    def _trade(self, signal: Grid, panel: Panel) -> Result:
        return self._terms.backtest(signal, panel, self._start, by_symbol=True)

    def _rows(self, book: Result) -> slice:
        first = int(self._panel.times.searchsorted(book.times[0]))
        return slice(first, first + len(book.times))

    def _prices(self, rows: slice, column: int) -> pd.Series:
        """The last price at each of these bars, and at the one before them."""
        return pd.Series(self._panel.grid("close")[rows.start - 1 : rows.stop, column], dtype=float).ffill()

    def _moves(self, rows: slice) -> Series:
        return np.column_stack([self._prices(rows, j).pct_change()[1:] for j in range(len(self._panel.symbols))])


def _without(
    doubt: Doubt, names: list[str], book: Result, earned: Series | float, kept: slice | np.ndarray = np.s_[:]
) -> Retest:
    left = replace(book, gross=book.gross - earned)
    return Retest(
        doubt=doubt,
        names=names[:NAMED],
        count=len(names),
        gross_p_value=figure(earning_p_value((left.gross - left.funding)[kept])),
        net_p_value=figure(earning_p_value(left.net[kept])),
        annual_return_net=figure(left.annual(left.net[kept])),
    )


def _largest(values: Series) -> list[int]:
    return np.argsort(-values.round(6), kind="stable")[:NAMED].tolist()
