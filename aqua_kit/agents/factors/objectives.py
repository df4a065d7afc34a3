"""The objectives that score a formula as a BRAIN alpha, and who simulates it for them."""

from collections.abc import Sequence
from typing import Protocol

from aqua_kit.agents.factors.settings import Mining
from aqua_kit.brain.client import Client
from aqua_kit.brain.remote import RemoteSimulator
from aqua_kit.formula.tree import Node
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.scores import Alpha, TrialRecorder

_SIGNED_CHECKS = ("LOW_SHARPE", "LOW_FITNESS")


class Simulator(Protocol):
    @property
    def lacking(self) -> frozenset[str]:
        """Operators and fields that it can't score."""

    def simulate(self, recorder: TrialRecorder, formula: Node) -> Alpha: ...

    def examine(self, recorder: TrialRecorder, formula: Node, pool: Sequence[Node]) -> Alpha:
        """With every submission check, and its fitness by year."""

    def on_valid(self, recorder: TrialRecorder, formula: Node) -> Alpha | None: ...

    def rerun(self, recorder: TrialRecorder, formula: Node, alpha: Alpha) -> Alpha:
        """Its figures from the source again, for the reviewer."""

    def stop(self) -> None:
        """End any wait, in every thread."""


def simulator_for(evaluator: Evaluator, settings: Mining, brain: Client | None) -> Simulator | None:
    """None where the objective is an IC."""
    if settings.objective == "brain_remote":
        assert brain is not None
        return RemoteSimulator(brain, settings.brain, evaluator.terms.label.delay, evaluator.language.fields)
    return evaluator.simulator(settings.brain) if settings.objective == "brain_local" else None


def merit(alpha: Alpha) -> float:
    """Its fitness either way up, halved for each check failed that neither a flip nor more fitness would mend."""
    return abs(alpha.fitness) / 2 ** sum(name not in _SIGNED_CHECKS for name in alpha.failed)
