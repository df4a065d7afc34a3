"""Open the explorer on a study's development results."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.errors import IntegrityError
from aqua_kit.evidence.trials import Bench
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.metrics.likeness import correlations
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.scores import Trial, trials_in
from aqua_kit.sandbox.store import SEAL
from aqua_kit.study.door.door import Door
from aqua_kit.views.explorer import Explorer
from aqua_kit.views.lineage.record import Scores
from aqua_kit.views.tearsheet import TearSheet

_LEDGERS = {"train": at.TRAIN_LEDGER, "leap": at.LEAP_LEDGER}


def explore(folder: str, trusted: bool = False) -> Explorer:
    return Explorer(_Development(at.StudyFolder.around(at.StudyFolder(folder).folder, trusted)))


class _Development:
    """The explorer's `Source`. The bars are loaded when a formula first needs them."""

    def __init__(self, study: at.StudyFolder):
        self._study = study
        self.seal = study.seal() if (study / at.DEVELOPMENT / SEAL).exists() else None

    @cached_property
    def lineages(self) -> Lineages | None:
        if self.seal is None or not (self._study / at.LEDGER).exists():
            return None
        lineages = Lineages(self._study / at.LEDGER, Door(self._study.folder, self._study.trusted).unreplayed())
        self._check("mine", lineages.charter.seal)
        return lineages

    @cached_property
    def settings(self) -> Mining:
        return self.lineages.charter.settings if self.lineages else self._study.params.mine

    @cached_property
    def _bench(self) -> Bench:
        # An edit is scored as the nodes were, so that the two compare.
        return Bench(self._study, objective_of(self.settings).aim)

    def ledger(self, stage: str) -> list[Packet]:
        path = self._study / _LEDGERS[stage]
        packets = read_ledger(path) if self.seal and path.exists() else []
        if packets:
            self._check(stage, packets[0].body["seal"])
        return packets

    def own_trials(self) -> list[Trial]:
        return trials_in(History(self._study).own_trials())

    def score(self, formula: str) -> Scores:
        tried = self._bench.score(self._parse(formula))
        return Scores("yours", tried.train, tried.valid, tried.book)

    def tear_sheet(self, formula: str) -> TearSheet:
        tree, horizons = self._parse(formula), self._bench.examiner.nearby_horizons
        self._bench.score(tree, horizons)
        return TearSheet.of(tree, self._bench.examiner, horizons, self._bench.valid_from)

    def correlations(self, nodes: Sequence[int]) -> pd.DataFrame:
        assert self.lineages is not None
        examiner = self._bench.examiner
        trees = [Language.of(examiner.panel).parse(self.lineages.rows[node].formula) for node in nodes]
        return pd.DataFrame(correlations(trees, examiner.panel, examiner.method), nodes, nodes)

    def _check(self, stage: str, seal: str) -> None:
        if self.seal and seal != self.seal.hash:
            raise IntegrityError(f"{stage} ran on other data or terms than are now sealed. Run `dvc repro {stage}`.")

    def _parse(self, formula: str) -> Node:
        plain = Language.of(self._bench.examiner.panel)
        pool = self.lineages.pool if self.lineages else []
        names = {factor_name(row.node): plain.parse(row.formula) for row in pool}
        return plain.naming(names).parse(formula)
