"""The one backtest: a policy turns a signal into weights, and those are traded at one set of costs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from aqua_kit.errors import DataError, SettingsError, some
from aqua_kit.formula.kernels.common import frozen, kernel
from aqua_kit.formula.kernels.memory import full
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.market.reading.extras import FUNDING_PAID
from aqua_kit.metrics.correlation import MIN_PAIRS
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.target import Method
from aqua_kit.portfolio.book import Book
from aqua_kit.portfolio.costs import Costs
from aqua_kit.portfolio.fills import fill
from aqua_kit.portfolio.holdings import index_weights
from aqua_kit.portfolio.policies import policy_of
from aqua_kit.portfolio.result import Result


@dataclass(frozen=True)
class Backtester:
    """The terms on which signals are traded."""

    label: Label
    method: Method
    book: Book
    costs: Costs

    @classmethod
    def default_for(cls, panel: Panel, label: Label, method: Method) -> Self:
        """A rank book, at costs that suit the market's bar size. They are placeholders."""
        bps = 2.0 if panel.calendar.has_hours else 5.0
        book = Book(quantile=0.1 if len(panel.symbols) >= 100 else 0.2)
        return cls(label, method, book, Costs(buy_bps=bps, sell_bps=bps, funding=funding_field(panel)))

    def with_book(self, **changes: Any) -> Self:
        return replace(self, book=self.book.model_copy(update=changes))

    def check(self, panel: Panel) -> None:
        """Refuse terms that can't be met on this market, before any work."""
        self.label.check(panel)
        if (funding := self.costs.funding) and funding not in panel:
            raise SettingsError(f"costs.funding is {funding}, but the data has only {some(panel.fields, 20)}.")
        if self.method == "timing_ic" and self.book.long_only:
            raise SettingsError(
                f"A long-only book needs at least {MIN_PAIRS} symbols to choose from. Add symbols, or set book.side "
                "to long_short."
            )
        if self.method == "timing_ic" and self.book.weighting == "brain":
            raise SettingsError(
                f"A BRAIN-style book compares symbols with each other, so it needs at least {MIN_PAIRS}. Add symbols, "
                "or change book.weighting or mine.objective."
            )
        self.book.check(panel)

    def weights(self, signal: Grid, panel: Panel) -> Grid:
        """The whole book, as shares of capital. Row t is decided at the close of bar t, from that bar and earlier."""
        self.check(panel)
        return policy_of(self.book)(signal, panel, self)

    def tested_weights(self, signal: Grid, panel: Panel) -> Grid:
        """The same, without the symbols whose funding is not known."""
        self.check(panel)
        return self.weights(signal, with_known_funding(panel, self.costs)[0])

    def backtest(self, signal: Grid, panel: Panel, start: int = 0, by_symbol: bool = False) -> Result:
        return self.result(self.tested_weights(signal, panel), panel, start, by_symbol)

    def result(self, weights: Grid, panel: Panel, start: int = 0, by_symbol: bool = False) -> Result:
        """From bar `start`, into which the book is carried, or from its first trade. It ends with the known funding."""
        panel, stop = with_known_funding(panel, self.costs)
        # A book whose trades are capped takes many bars to build, and any other takes one.
        first = 0 if self.costs.capital else max(start - 1, 0)
        result = self.trade(weights[: len(panel.times)], panel, first, by_symbol)
        result = result.bars(start - first, max(stop, start + 1) - first)
        return result if start else result.bars(int(np.argmax(result.traded > 0)))

    def trade(self, weights: Grid, panel: Panel, start: int = 0, by_symbol: bool = False) -> Result:
        """Flat before bar `start`. A long-only book is measured against a benchmark that trades for free."""
        result = fill(weights, panel, self.label, self.costs, self.book.max_stale, start, by_symbol)
        if not self.book.long_only:
            return result
        free = Costs(buy_bps=0, sell_bps=0, funding=self.costs.funding)
        market = fill(self.benchmark(weights, panel), panel, self.label, free, self.book.max_stale, start, by_symbol)
        return replace(
            result,
            gross=result.gross - market.gross,
            funding=result.funding - market.funding,
            benchmark=market.gross,
            benchmark_funding=market.funding,
            gains=by_rows(np.subtract, result.gains, market.gains),
        )

    def benchmark(self, weights: Grid, panel: Panel) -> Grid:
        """The index, with as much capital as a long-only book holds. A long-short book has none."""
        if not self.book.long_only:
            return np.broadcast_to(np.float32(0), weights.shape)
        index = index_weights(panel, self.book.benchmark, self.book.max_stale)
        return by_rows(lambda it, book: it * book.sum(axis=1, keepdims=True, dtype=float).astype("f4"), index, weights)


def funding_field(panel: Panel) -> str | None:
    return FUNDING_PAID if FUNDING_PAID in panel else None


def with_known_funding(panel: Panel, costs: Costs) -> tuple[Panel, int]:
    """Unpublished funding is not zero funding. So a symbol with none for a day leaves the universe.

    It also gives the bar after the last that has any.
    """
    if not costs.funding:
        return panel, len(panel.times)
    known = by_rows(np.isfinite, panel.grid(costs.funding))
    if not known.any():
        raise DataError(
            f"No funding is published for these dates: {costs.funding} is missing throughout. Fetch it again later, or "
            "set costs.funding to null."
        )
    member = allocate(known.shape, bool)
    _known_lately(member, frozen(known), panel.universe, max(round(panel.calendar.bars_per_day), 1))
    return replace(panel, universe=member), int(np.flatnonzero(known.any(axis=1)).max(initial=-1)) + 1


@kernel
def _known_lately(out: Mask, known: Mask, member: Mask, bars: int) -> None:
    latest = full(known.shape[1], -bars)
    for t in range(len(known)):
        for j in range(known.shape[1]):
            latest[j] = t if known[t, j] else latest[j]
            out[t, j] = member[t, j] and t - latest[j] < bars
