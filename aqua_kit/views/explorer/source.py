"""What the explorer is handed. Nothing in it reaches the holdout."""

from collections.abc import Sequence
from typing import Protocol

import pandas as pd

from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.ledger.packets import Packet
from aqua_kit.sandbox.scores import Trial
from aqua_kit.sandbox.store import Seal
from aqua_kit.views.lineage.record import Scores
from aqua_kit.views.tearsheet import TearSheet


class Source(Protocol):
    @property
    def seal(self) -> Seal | None: ...

    @property
    def settings(self) -> Mining:
        """Those that the search ran with, or else will."""

    @property
    def lineages(self) -> Lineages | None: ...

    def ledger(self, stage: str) -> list[Packet]:
        """Of train or leap; empty if the stage has not run."""

    def own_trials(self) -> list[Trial]: ...

    def score(self, formula: str) -> Scores:
        """On train and valid. The trials are on record before this returns."""

    def tear_sheet(self, formula: str) -> TearSheet:
        """Likewise, with a trial for each other horizon."""

    def correlations(self, nodes: Sequence[int]) -> pd.DataFrame:
        """Between these nodes' formulas. No label is read, so it is no trial."""
