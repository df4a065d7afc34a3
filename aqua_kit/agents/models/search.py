"""The search for a model: propose a config diff, train it, score it on valid, and let the next proposal read that."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Protocol

from aqua_kit.agents.loop import Job, Loop
from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.agents.models.trainer import Trainer
from aqua_kit.forecast.network.config import difference
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.training import Fit
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.scores import TrialRecorder
from aqua_kit.storage import file_digest


class Proposer(Protocol):
    @property
    def origin(self) -> str: ...

    def propose(self, transaction: Transaction, knowledge: Knowledge) -> m.Hypothesis | None: ...


class ModelSearch:
    def __init__(self, trainer: Trainer, evaluator: Evaluator, proposer: Proposer, loop: Loop, knowledge: Knowledge):
        """`knowledge` is the loop's state, and has read the charter."""
        self._trainer, self._evaluator, self._proposer = trainer, evaluator, proposer
        self._loop, self._knowledge = loop, knowledge

    def run(self, executor: Executor, on_result: Callable[[], object]) -> None:
        settings = self._knowledge.charter.settings
        jobs = (self._dispatch(number, executor) for number in range(1, settings.variants + 1))
        self._loop.run(jobs, settings.in_flight, on_result)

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

    def _dispatch(self, number: int, executor: Executor) -> Job:
        address, loop = f"variant-{number}", self._loop
        loop.step(f"{address}/proposal", partial(self._propose, number))
        if number not in self._knowledge.variants or loop.ledger.stored(address):
            return Job(address, None)
        job = self._trainer.job(number, self._knowledge.config(number))
        return Job(address, executor.submit(self._work, number, job, loop.begin(address)))

    def _work(self, number: int, job: Callable[[], tuple[Fit, Network]], transaction: Transaction) -> Transaction:
        (fit, network), data = job(), self._trainer.data
        result = m.Result(
            variant=number,
            course=fit.learning,
            parameters=sum(weight.numel() for weight in network.parameters()),
            weights=file_digest(Fit.weights_of(self._trainer.path(number))) if fit.weights else None,
        )
        transaction.send(m.TRAINER, m.KNOWLEDGE, result)
        if fit.weights:
            signal = predict(network, data.inputs, data.first_bar)
            self._evaluator.score_model(TrialRecorder(transaction, m.KNOWLEDGE), number, signal)
        return transaction
