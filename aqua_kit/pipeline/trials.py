"""Formulas that the user tries by hand. They count toward deflation like the team's own."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import read_ledger, write_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Body
from aqua_kit.ledger.routes import Protocol, Route
from aqua_kit.pipeline import study as at
from aqua_kit.sandbox.evaluator import Desk, Evaluator
from aqua_kit.sandbox.scores import SANDBOX, Simulation, Trial, trials_in
from aqua_kit.sandbox.store import Seal

_USER = "user"


class Opening(Body):
    """The first packet, so that the file states its format and is never empty, which DVC warns of."""

    kind: ClassVar[str] = "opening"


_PROTOCOL = Protocol(Route(SANDBOX, _USER, contract) for contract in (Opening, Trial, Simulation))


def start_trials(path: Path) -> None:
    with closing(Ledger(_PROTOCOL)) as ledger:
        transaction = ledger.begin("opening")
        transaction.send(SANDBOX, _USER, Opening())
        write_ledger(path, ledger.commit(transaction))


@dataclass(frozen=True)
class Tried:
    seal: Seal
    formula: Node
    train: Trial
    valid: Trial
    book: Simulation
    count: int
    """All the user's trials so far."""


def try_formula(study: at.Study, text: str) -> Tried:
    store = study.development()
    evaluator = Evaluator(store)
    formula = evaluator.language.parse(text)
    with (
        study.locked("trials", patience=60),
        closing(Ledger(_PROTOCOL, earlier=read_ledger(study / at.TRIALS))) as ledger,
    ):
        desk = Desk(ledger.begin(f"eval-{len(ledger.packets)}"), _USER)
        train, valid = evaluator.trial(desk, formula), evaluator.trial(desk, formula, split="valid")
        book = evaluator.simulate(desk, formula)
        ledger.commit(desk.transaction)
        write_ledger(study / at.TRIALS, ledger.packets)
    return Tried(store.seal, formula, train, valid, book, len(trials_in(ledger.packets)))
