"""Open the explorer on a study's development results."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import pandas as pd

from aqua_kit.agents.factors.frozen import Factor, Factors
from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.errors import IntegrityError
from aqua_kit.evidence.trials import Bench, Tried
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.metrics.likeness import correlations
from aqua_kit.plugins.plugin import FOLDER
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.scores import Trial, trials_in
from aqua_kit.sandbox.store import SEAL, Store
from aqua_kit.sandbox.trading import FrozenStrategy
from aqua_kit.stages.book import read_book
from aqua_kit.stages.trade import TradeMetrics
from aqua_kit.storage import read_record
from aqua_kit.study.door.door import Door
from aqua_kit.study.stale import RESULTS, stale_stages, stamps
from aqua_kit.views.explorer import Explorer
from aqua_kit.views.explorer.source import TradedBook
from aqua_kit.views.lineage.record import Scores
from aqua_kit.views.tearsheet import TearSheet

R = TypeVar("R", Factors, FrozenStrategy)
_INPUTS = ("params.yaml", at.DATA, at.RESEARCH, FOLDER, *at.PROPOSALS.values())
_WATCHED = (*_INPUTS, f"{at.DEVELOPMENT}/{SEAL}", *RESULTS.values())
_LEDGERS = {"train": at.TRAIN_LEDGER, "leap": at.LEAP_LEDGER}


def explore(folder: str, trusted: bool = False) -> Explorer:
    return Explorer(_Development(at.StudyFolder.around(at.StudyFolder(folder).folder, trusted)))


class _Development:
    """The explorer's `Source`. The bars are loaded when a formula first needs them."""

    def __init__(self, study: at.StudyFolder):
        self._study = study
        self.seal = study.seal() if (study / at.DEVELOPMENT / SEAL).exists() else None
        self._opened = self._stamps()
        # The second click of a double click arrives when the first one's work is done, so it is answered from these.
        self._scores: dict[Node, Tried] = {}
        self._sheets: dict[Node, TearSheet] = {}

    @cached_property
    def _unreplayed(self) -> list[Packet]:
        return Door(self._study.folder, self._study.trusted).unreplayed()

    @cached_property
    def lineages(self) -> Lineages | None:
        if self.seal is None or not (self._study / at.LEDGER).exists():
            return None
        lineages = Lineages(self._study / at.LEDGER, self._unreplayed)
        self._check("mine", lineages.charter.seal)
        return lineages

    @cached_property
    def settings(self) -> Mining:
        return self.lineages.charter.settings if self.lineages else self._study.params.mine

    @cached_property
    def _bench(self) -> Bench:
        # An edit is scored as the nodes were, so that the two compare.
        return Bench(self._study, objective_of(self.settings).aim)

    @cached_property
    def frozen_pool(self) -> dict[int, Factor]:
        nodes = {factor_name(node): node for node in self.lineages.rows} if self.lineages else {}
        return {nodes[it.name]: it for it in self._factors.factors if it.name in nodes} if self._factors else {}

    @cached_property
    def _factors(self) -> Factors | None:
        return self._frozen("mine", Factors)

    @cached_property
    def strategy(self) -> FrozenStrategy | None:
        return self._frozen("trade", FrozenStrategy)

    def strategy_book(self) -> TradedBook | None:
        if self.strategy is None or self.strategy.recipe is None:
            return None
        store = replace(self._study.development(plugins=()), trading=(self.strategy.book, self.strategy.costs))
        self._check_unchanged(store)
        fingerprint = read_record(self._study / at.TRADE_METRICS, TradeMetrics).fingerprint
        return TradedBook(*read_book(self._study, fingerprint), store)

    def pool_book(self) -> TradedBook | None:
        if self._factors is None or not self._factors.size:
            return None
        self._check_unchanged(store := self._study.trading())
        signal = self._factors.signal(store.panel)
        return TradedBook(signal, store.backtester.tested_weights(signal, store.panel), store)

    def staleness(self, stage: str) -> str | None:
        if self._stamps() != self._opened:
            return "The study's files have changed since the explorer was opened. Run the cell again."
        if stage == "trade" and not (self.strategy and self.strategy.enabled) and stage not in self._stale:
            stage = "mine"  # the pool stands in for the strategy
        if stage not in self._stale:
            return None
        return f"These results are stale: {', and '.join(self._stale[stage])}. Run `dvc repro {stage}`."

    @cached_property
    def _stale(self) -> dict[str, list[str]]:
        return stale_stages(self._study, bool(self._unreplayed)) if self.seal else {}

    def ledger(self, stage: str) -> list[Packet]:
        path = self._study / _LEDGERS[stage]
        packets = read_ledger(path) if self.seal and path.exists() else []
        if packets:
            self._check(stage, packets[0].body["seal"])
        return packets

    def own_trials(self) -> list[Trial]:
        return trials_in(History(self._study).own_trials())

    def score(self, formula: str) -> Scores:
        if (tree := self._parse(formula)) not in self._scores:
            self._scores[tree] = self._bench.score(tree)
        tried = self._scores[tree]
        return Scores("yours", tried.train, tried.valid, tried.book)

    def tear_sheet(self, formula: str) -> TearSheet:
        tree, horizons = self._parse(formula), self._bench.examiner.nearby_horizons
        if tree not in self._sheets:
            self._scores[tree] = self._bench.score(tree, horizons)
            self._sheets[tree] = TearSheet.of(tree, self._bench.examiner, horizons, self._bench.valid_from)
        return self._sheets[tree]

    def correlations(self, nodes: Sequence[int]) -> pd.DataFrame:
        assert self.lineages is not None
        examiner = self._bench.examiner
        trees = [Language.of(examiner.panel).parse(self.lineages.rows[node].formula) for node in nodes]
        return pd.DataFrame(correlations(trees, examiner.panel, examiner.method), nodes, nodes)

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        return stamps(*(self._study / name for name in _WATCHED))

    def _frozen(self, stage: str, record: type[R]) -> R | None:
        if not (path := self._study / RESULTS[stage]).exists():
            return None
        frozen = read_record(path, record)
        self._check(stage, frozen.seal)
        return frozen

    def _check_unchanged(self, store: Store) -> None:
        """Bars that were development's when the explorer was opened may be the holdout's by now."""
        if store.seal != self.seal:
            raise IntegrityError("The study has been sealed again since it was opened. Run the cell again.")

    def _check(self, stage: str, seal: str) -> None:
        if self.seal and seal != self.seal.hash:
            raise IntegrityError(f"{stage} ran on other data or terms than are now sealed. Run `dvc repro {stage}`.")

    def _parse(self, formula: str) -> Node:
        plain = Language.of(self._bench.examiner.panel)
        pool = self.lineages.pool if self.lineages else []
        # Only those that it may name, since another may need a plug-in that is not trusted.
        named = (row for row in pool if factor_name(row.node) in formula.casefold())
        names = {factor_name(row.node): plain.parse(row.formula) for row in named}
        return plain.naming(names).parse(formula)
