"""The search for a model: propose a config diff, train it, score it on valid, and let the next proposal read that."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from hashlib import sha256
from math import inf
from statistics import fmean
from typing import Protocol

import numpy as np

from aqua_kit.agents.llm.model import Played, Role
from aqua_kit.agents.loop import Job, Loop
from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.agents.models.trainer import Trainer
from aqua_kit.errors import SettingsError, some
from aqua_kit.forecast.network.config import WINDOWS, Config, Diff, difference
from aqua_kit.forecast.network.ensemble import Ensemble, packed
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.schedule import FROZEN
from aqua_kit.forecast.network.training import Fit
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.market.panel import Grid
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.scores import TrialRecorder


class Proposer(Role, Protocol):
    def propose(self, transaction: Transaction, knowledge: Knowledge) -> m.Hypothesis | None: ...


class ModelSearch:
    def __init__(self, trainer: Trainer, evaluator: Evaluator, proposer: Proposer, loop: Loop, knowledge: Knowledge):
        """`knowledge` is the loop's state, and has read the charter."""
        self._trainer, self._evaluator, self._proposer = trainer, evaluator, proposer
        self._loop, self._knowledge = loop, knowledge

    def run(self, executor: Executor, on_result: Callable[[], object]) -> None:
        settings, submitted = self._knowledge.charter.settings, self._knowledge.charter.submitted
        jobs = (self._dispatch(number, executor) for number in range(1, settings.variants + len(submitted) + 1))
        self._loop.run(jobs, settings.in_flight, on_result)

    def _propose(self, number: int, transaction: Transaction) -> None:
        knowledge, settings, origin = self._knowledge, self._knowledge.charter.settings, "rule"
        if number == 1:
            hypothesis: m.Hypothesis | None = m.Hypothesis(parent=0, diff={}, reason="The starting config.")
        elif number - 2 < len(settings.diffs):
            hypothesis = m.Hypothesis(parent=1, diff=settings.diffs[number - 2], reason="It was given in train.diffs.")
        elif number > settings.variants:
            submission = knowledge.charter.submitted[number - settings.variants - 1]
            # Under other settings its parent may not exist.
            parent_number = submission.hypothesis.parent if submission.hypothesis.parent in knowledge.variants else 1
            hypothesis, origin = submission.hypothesis.model_copy(update={"parent": parent_number}), submission.origin
        elif untried := self._untried_block():
            hypothesis = untried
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

    def _untried_block(self) -> m.Hypothesis | None:
        """Each plug-in gets one variant before the proposer has any."""
        knowledge = self._knowledge
        first, tried = (
            knowledge.config(1),
            {name for it in knowledge.variants.values() for name in it.config.arch.plugins},
        )
        for name in (name for name in knowledge.charter.blocks if name not in tried):
            # It may read through time, which needs windows.
            windows: Diff = {} if first.sampler.history else WINDOWS
            diff = {"arch.multi_resolution.fine.block": [name]} | windows
            return m.Hypothesis(parent=1, diff=diff, reason=f"The study has the block {name}.")
        return None

    def _dispatch(self, number: int, executor: Executor) -> Job:
        address, loop = f"variant-{number}", self._loop
        loop.step(f"{address}/proposal", partial(self._propose, number))
        if number not in self._knowledge.variants or loop.ledger.stored(address):
            return Job(address, None)
        leader = self._knowledge.winner
        work = partial(self._work, number, self._knowledge.config(number), leader.target_ic if leader else -inf)
        return Job(address, executor.submit(work, loop.begin(address)))

    def _work(self, number: int, config: Config, to_beat: float, transaction: Transaction) -> Transaction:
        """A variant gets no further seed once its mean falls behind the leader's."""
        data, fits, signals, ics = self._trainer.data, list[Fit](), list[Grid](), list[float]()
        plugins = data.inputs.plugins
        for member in range(self._knowledge.charter.settings.seeds):
            fits.append(fit := self._trainer.variant(number, config, member))
            if not fit.weights:
                break
            signals.append(
                predict(Ensemble(config, data.features, [fit.weights], plugins), data.inputs, data.first_bar)
            )
            ics.append(data.valid.ic(signals[-1]))
            if fmean(ics) <= to_beat:
                break
        trained = bool(fit.weights)
        result = m.Result(
            variant=number,
            course=(fits[0] if trained else fit).learning,
            parameters=sum(weight.numel() for weight in Network.seeded(config, data.features, 0, plugins).parameters()),
            weights=sha256(packed({FROZEN: [it.weights for it in fits]})).hexdigest() if trained else None,
        )
        transaction.send(m.TRAINER, m.KNOWLEDGE, result)
        if trained:
            self._evaluator.score_model(
                TrialRecorder(transaction, m.KNOWLEDGE), number, np.mean(signals, axis=0), tuple(ics)
            )
        return transaction


_BEST_SHOWN, _LATEST_SHOWN = 6, 10


class ModelProposer(Played):
    """A language model. Of the scores on valid it is told only the variants' order."""

    def propose(self, transaction: Transaction, knowledge: Knowledge) -> m.Hypothesis | None:
        places = {it.number: place for place, it in enumerate(knowledge.ranking, 1)}
        leader = next(iter(places), 1)
        shown = sorted({*list(places)[:_BEST_SHOWN], *list(knowledge.variants)[-_LATEST_SHOWN:]})
        facts = {
            # The ids are left out: they are hashes of dates.
            "config_schema": Config.model_json_schema(),
            "leader": {"variant": leader, "config": knowledge.config(leader).model_dump()},
            "steps": knowledge.charter.steps,
            "variants": [
                {"variant": it.number, **it.hypothesis.model_dump(), "place": places.get(it.number)}
                | ({"curve": it.result.course.curve, "failure": it.failure} if it.result else {"pending": True})
                for it in map(knowledge.variants.__getitem__, shown)
            ],
            "example": {"parent": leader, "diff": {"optim.lr": 0.001}, "reason": "It overfits early."},
        }
        blocks = knowledge.charter.blocks
        facts |= {"further_blocks": blocks} if blocks else {}

        def check(hypothesis: m.Hypothesis) -> None:
            if hypothesis.parent not in knowledge.variants:
                raise SettingsError(f"There is no variant {hypothesis.parent}. There are {some(shown, 20)}.")
            config = knowledge.config(hypothesis.parent).changed(hypothesis.diff)
            if unknown := [name[:60] for name in config.arch.plugins if name not in blocks]:
                raise SettingsError(f"There is no block {some(unknown)}.")
            if knowledge.has_tried(config):
                raise SettingsError("That config has been tried already.")

        return self.model.ask(transaction, m.PROPOSER, self.prompt("propose"), facts, m.Hypothesis, check)
