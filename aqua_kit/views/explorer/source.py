"""What the explorer is handed. Nothing in it reaches the holdout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from aqua_kit.agents.factors.frozen import Factor
from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.ledger.packets import Packet
from aqua_kit.market.panel import Grid
from aqua_kit.sandbox.scores import Trial
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.sandbox.trading import FrozenStrategy
from aqua_kit.views.lineage.record import Scores
from aqua_kit.views.tearsheet import TearSheet


@dataclass(frozen=True)
class TradedBook:
    signal: Grid
    weights: Grid
    store: Store
    """Development's, with the book and costs that gave these weights."""


class Source(Protocol):
    @property
    def seal(self) -> Seal | None: ...

    @property
    def settings(self) -> Mining:
        """Those that the search ran with, or else will."""

    @property
    def lineages(self) -> Lineages | None: ...

    @property
    def frozen_pool(self) -> Mapping[int, Factor]:
        """By node. It lacks what has been admitted since `mine` ran."""

    @property
    def strategy(self) -> FrozenStrategy | None: ...

    def strategy_book(self) -> TradedBook | None:
        """As `trade` stored it, even if the strategy declined. There is none without a recipe."""

    def pool_book(self) -> TradedBook | None:
        """Of the frozen pool, unless that is empty."""

    def staleness(self, stage: str) -> str | None:
        """Sentences on why a stage's results are out of date, if they are."""

    def ledger(self, stage: str) -> list[Packet]:
        """Of train or leap; empty if the stage has not run."""

    def own_trials(self) -> list[Trial]: ...

    def score(self, formula: str) -> Scores:
        """On train and valid. The trials are on record before this returns. A repeat is no new trial."""

    def tear_sheet(self, formula: str) -> TearSheet:
        """Likewise, with a trial for each other horizon."""

    def correlations(self, nodes: Sequence[int]) -> pd.DataFrame:
        """Between these nodes' formulas. No label is read, so it is no trial."""
