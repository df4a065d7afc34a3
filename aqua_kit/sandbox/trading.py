"""The strategy: a frozen recipe for a forecast, the book that trades it, and whether it trades at all."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field, StrictBool

from aqua_kit.forecast.recipe import Recipe
from aqua_kit.forecast.walk_forward import Forecast
from aqua_kit.market.grids import filled
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.significance import estimate
from aqua_kit.plugins.plugin import Pins
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.book import Book
from aqua_kit.portfolio.costs import Costs
from aqua_kit.portfolio.holdings import index_weights
from aqua_kit.sandbox.judge import Judgement, judge
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Store, Terms
from aqua_kit.storage import Record


class Trading(Record):
    """The `trade` block of `params.yaml`."""

    enabled: StrictBool = Field(
        True, description="False skips this stage. The verdict is then on the factors, model and portfolios alone"
    )
    min_t: float | None = Field(
        1.0, description="Trade only if the net return before the holdout has this t-statistic or more. Null: always"
    )
    lot: float = Field(1.0, gt=0, description="Lot size: orders are in multiples of this many shares")


class FrozenStrategy(Record):
    """The strategy as it is stored: its settings, with no fitted weights. It is refitted walk-forward from bar 0."""

    format: int = 1
    seal: str
    ledgers: str
    """A hash over the heads of the ledgers that its inputs were frozen from."""
    enabled: bool
    first_bar: str
    """The time of the study's first bar, where the walk-forward starts."""
    book: Book
    costs: Costs
    plugins: Pins = Field({})
    """Those that its forecast and book were run with."""
    recipe: Recipe | None = None
    declined: str | None = None
    """Why it holds nothing, or only its benchmark."""

    @property
    def trades(self) -> bool:
        return self.recipe is not None and self.declined is None

    def backtester(self, terms: Terms) -> Backtester:
        return terms.backtester(self.book, self.costs)

    def weights(self, signal: Grid, panel: Panel, terms: Terms) -> Grid:
        if self.trades:
            return self.backtester(terms).tested_weights(signal, panel)
        if self.book.long_only:
            return index_weights(panel, self.book.benchmark, self.book.max_stale)
        return filled(panel.shape, 0)


@dataclass(frozen=True)
class Chain:
    """One walk-forward run of the strategy: its forecast, and the portfolio weights that follow from it."""

    forecast: Forecast
    weights: Grid
    store: Store
    """With the strategy's own book and costs."""

    @classmethod
    def of(cls, forecast: Forecast, store: Store) -> "Chain":
        return cls(forecast, store.backtester.tested_weights(forecast.signal, store.panel), store)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.forecast.signal, self.weights)

    def judge(self, split: Split) -> Judgement:
        return judge(self.forecast.signal, self.store, split, self.weights)


def fingerprint(forecast: Grid, weights: Grid) -> str:
    """A hash of the exact bits of the forecast and the weights. Another CPU may give a different one."""
    bits = hashlib.sha256()
    for grid in (forecast, weights):
        for row in grid:
            bits.update(np.nan_to_num(row).tobytes())
    return bits.hexdigest()[:16]


def reason_to_decline(chain: Chain, least_t: float | None) -> str | None:
    """Why the strategy should not trade, or None if its net return reaches a t-statistic of `least_t`.

    The whole walk-forward may pass, or the test split alone, since the mined inputs are only in use from there.
    """
    if least_t is None:
        return None
    panel, test_start = chain.store.through("test")
    starts = (chain.forecast.first_bar, max(test_start, chain.forecast.first_bar))
    whole, test = (chain.store.backtester.result(chain.weights, panel, start) for start in starts)
    best = max(round(float(np.nan_to_num(estimate(it.net, 1).t, nan=-np.inf)), 3) for it in (whole, test))
    if best >= least_t:
        return None
    if not whole.gross.any():
        return "Before the holdout, its forecast never showed enough skill to pay for trading."
    on_test = f"{test.sharpe_net:.2f} on test" if test.gross.any() else "it held nothing on test"
    return (
        f"Before the holdout it shows no edge after costs: its net Sharpe ratio is {whole.sharpe_net:.2f} over the "
        f"whole walk-forward test, and {on_test}. Neither reaches a t-statistic of {least_t:g}, which trade.min_t "
        "requires."
    )
