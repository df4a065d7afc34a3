"""The loop: propose a diff, train it, score it on valid, and let the next proposal read the result.

As in mining, results are committed in the order of dispatch, and a step that is on record is read back.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Protocol

from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.agents.models.trainer import Trainer
from aqua_kit.forecast.network.config import difference
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.training import Fit
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.scores import TrialRecorder
from aqua_kit.storage import file_digest


class Proposer(Protocol):
    @property
    def origin(self) -> str: ...

    def propose(self, transaction: Transaction, knowledge: Knowledge) -> m.Hypothesis | None: ...


class Loop:
    def __init__(self, trainer: Trainer, proposer: Proposer, ledger: Ledger, knowledge: Knowledge):
        """`knowledge` has read the charter."""
        self._trainer, self._proposer, self._ledger, self._knowledge = trainer, proposer, ledger, knowledge
        self._latest = [ledger.packets[0].address]

    def run(self, executor: Executor, on_result: Callable[[], object] = lambda: None) -> None:
        settings = self._knowledge.charter.settings
        pending: deque[tuple[int, Future[Transaction] | None]] = deque()
        for number in range(1, settings.variants + 1):
            self._step(f"variant-{number}/proposal", partial(self._propose, number))
            pending.append((number, self._dispatch(number, executor)))
            while len(pending) >= (settings.in_flight if number < settings.variants else 1):
                self._collect(*pending.popleft())
                on_result()

    def _step(self, address: str, fill: Callable[[Transaction], object]) -> None:
        if (packets := self._ledger.stored(address)) is None:
            fill(transaction := self._ledger.begin(address, self._latest))
            packets = self._ledger.commit(transaction)
        self._knowledge.apply(packets)
        self._latest = [packets[-1].address]

    def _propose(self, number: int, transaction: Transaction) -> None:
        knowledge, settings, origin = self._knowledge, self._knowledge.charter.settings, "rule"
        if number == 1:
            hypothesis: m.Hypothesis | None = m.Hypothesis(parent=0, diff={}, reason="The starting config.")
        elif number - 2 < len(settings.diffs):
            hypothesis = m.Hypothesis(parent=1, diff=settings.diffs[number - 2], reason="It was given in train.diffs.")
        else:
            hypothesis, origin = self._proposer.propose(transaction, knowledge), self._proposer.origin
        config = None
        if hypothesis:
            parent = knowledge.config(hypothesis.parent)
            config = parent.changed(hypothesis.diff)
            hypothesis = hypothesis.model_copy(update={"diff": difference(parent, config)})
        transaction.send(
            m.PROPOSER, m.TRAINER, m.Proposal(variant=number, hypothesis=hypothesis, config=config), origin
        )

    def _dispatch(self, number: int, executor: Executor) -> Future[Transaction] | None:
        address = f"variant-{number}"
        if number not in self._knowledge.variants or self._ledger.stored(address):
            return None
        job = self._trainer.job(number, self._knowledge.config(number))
        return executor.submit(self._work, number, job, self._ledger.begin(address, self._latest))

    def _work(self, number: int, job: Callable[[], tuple[Fit, Network]], transaction: Transaction) -> Transaction:
        (fit, network), bench = job(), self._trainer.bench
        result = m.Result(
            variant=number,
            course=fit.learning,
            parameters=sum(weight.numel() for weight in network.parameters()),
            weights=file_digest(Fit.weights_of(self._trainer.path(number))) if fit.weights else None,
        )
        transaction.send(m.TRAINER, m.KNOWLEDGE, result)
        if fit.weights:
            bench.score(
                TrialRecorder(transaction, m.KNOWLEDGE), number, predict(network, bench.inputs, bench.first_bar)
            )
        return transaction

    def _collect(self, number: int, work: Future[Transaction] | None) -> None:
        if work:
            self._ledger.commit(work.result())
        if number in self._knowledge.variants:
            self._step(f"variant-{number}", lambda transaction: None)
