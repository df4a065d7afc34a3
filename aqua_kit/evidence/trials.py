"""Formulas that the user tries by hand. They count toward deflation like the team's own."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import pandas as pd

from aqua_kit.brain.remote import BRAIN
from aqua_kit.errors import IntegrityError
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import write_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Body, Packet
from aqua_kit.ledger.routes import Protocol, Route
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.portfolio.diagnosis import Examiner
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.exposures import Aim
from aqua_kit.sandbox.scores import SANDBOX, Alpha, Simulation, Trial, TrialRecorder
from aqua_kit.sandbox.store import Store
from aqua_kit.stages.searches import by_hand

_USER = "user"


class Opening(Body):
    """The first packet, so that the file states its format and is never empty, which DVC warns of."""

    kind: ClassVar[str] = "opening"


_PROTOCOL = Protocol(
    [Route(BRAIN, _USER, Alpha), *(Route(SANDBOX, _USER, it) for it in (Opening, Trial, Simulation, Alpha))]
)


def start_trials(path: Path) -> None:
    with closing(Ledger(_PROTOCOL)) as ledger:
        transaction = ledger.begin("opening")
        transaction.send(SANDBOX, _USER, Opening())
        write_ledger(path, ledger.commit(transaction))


def scratch_recorder() -> TrialRecorder:
    """For scores that are put on record afterwards, and before anyone is told of them."""
    return TrialRecorder(Transaction("scratch", _PROTOCOL), _USER)


@contextmanager
def own_desk(
    study: at.StudyFolder, command: str, store: Store | None = None, history: History | None = None
) -> Iterator[tuple[TrialRecorder, list[Packet]]]:
    """What is recorded joins the user's packets when the block ends. `store` and `history` save opening them again."""
    history = history or History(study)
    with study.locked("trials", patience=60), closing(Ledger(_PROTOCOL, earlier=history.own_trials())) as ledger:
        recorder = TrialRecorder(ledger.begin(f"{command}-{len(ledger.packets)}"), _USER)
        yield recorder, ledger.packets
        history.add(at.SEARCHES, [by_hand(store or study.development())])
        history.add(at.TRIALS, ledger.commit(recorder.transaction))


@dataclass(frozen=True)
class Tried:
    train: Trial
    valid: Trial
    book: Simulation


class Bench:
    """Scores one formula after another on a study's train and valid, and loads the bars once."""

    def __init__(self, study: at.StudyFolder, aim: Aim = "returns"):
        self._study, self._aim = study, aim

    @cached_property
    def _store(self) -> Store:
        return self._study.development()

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self._store, self._aim)

    @cached_property
    def examiner(self) -> Examiner:
        return Examiner(self._store.through("valid")[0], self._store.backtester)

    @property
    def valid_from(self) -> pd.Timestamp:
        return self._store.panel.times[len(self._store.through("train")[0].times)]

    def score(self, formula: Node, horizons: Iterable[int] = ()) -> Tried:
        """Each of `horizons` other than the label's is one more trial, on train."""
        study, seal, evaluator = self._study, self._store.seal, self.evaluator
        # Bars that were valid's when they were loaded may be the holdout's by now.
        if study.seal() != seal:
            raise IntegrityError("The study has been sealed again since it was opened. Run the cell again.")
        with own_desk(study, "eval", self._store) as (recorder, _):
            train, valid = evaluator.trial(recorder, formula), evaluator.trial(recorder, formula, split="valid")
            book = evaluator.simulate(recorder, formula)
            for horizon in sorted(set(horizons) - {seal.terms.label.horizon}):
                evaluator.at_horizon(recorder, formula, horizon)
        return Tried(train, valid, book)
