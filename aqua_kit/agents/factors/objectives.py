"""What a search maximises. Each value of `mine.objective` is one class, which the roles ask for each decision."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.redundancy import credibility, redundant
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.brain.client import Client
from aqua_kit.brain.remote import RemoteSimulator
from aqua_kit.forecast.blend import Scaling
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import bodies
from aqua_kit.metrics.correlation import Series
from aqua_kit.metrics.figures import score
from aqua_kit.plugins.plugin import IN_FORMULAS
from aqua_kit.portfolio.alphas import MAX_CORRELATION
from aqua_kit.portfolio.book import Treatment
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.exposures import Aim
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import ALPHA_FIGURES, Alpha, Simulation, Trial, TrialRecorder
from aqua_kit.sandbox.simulator import LocalSimulator

Simulator = LocalSimulator | RemoteSimulator
CLEAR_T = 2.0
_DUPLICATE = 0.99
_WITHIN_REACH = 1.0
"""How much revisions might add to the t-statistic of a gain."""
_TURNOVER_AVERSION = 100
"""On daily stocks at 5 bps, a formula that is new at every bar keeps half of its gain, and a 20-bar sum nearly all."""
_SIGNED_CHECKS = ("LOW_SHARPE", "LOW_FITNESS")


class Objective:
    """`ic`: a formula is worth the partial IC that it adds to the pool. Threads may share it."""

    aim: ClassVar[Aim] = "ic"
    """What its evaluator must measure gains on."""
    remote: ClassVar[bool] = False
    """Whether a server scores formulas, on data that the study has not sealed."""
    description: ClassVar[str] = "The search scored each formula by what it adds to the pool's IC."

    def __init__(self, evaluator: Evaluator, settings: Mining, brain: Client | None = None):
        self.evaluator, self._settings, self._brain = evaluator, settings, brain

    @property
    def lacking(self) -> frozenset[str]:
        """Operators, fields and plug-ins that it can't score."""
        return frozenset()

    @property
    def screens(self) -> bool:
        """Whether a tournament's first passes may be scored on a sample of the symbols."""
        return self.evaluator.screens

    @property
    def duplicate_at(self) -> float:
        """The correlation with a factor above which a formula is not ranked. One below it may replace that factor."""
        return max(_DUPLICATE, self._settings.max_correlation)

    def simulate(self, recorder: TrialRecorder, formula: Node) -> Alpha | None:
        """The simulation that a tournament needs beside a formula's trial, if any."""
        return None

    def standing(self, trial: Trial, alpha: Alpha | None) -> tuple[float, str]:
        """What ranks a formula of either sign in a tournament, and the same in words."""
        gain, t = abs(trial.gain), abs(trial.gain_t)
        error = gain / t if t else 0
        return (-gain if only_hedges(trial) else gain) - error, f"a gain of {trial.gain:+.4f}"

    def hopeless(self, trial: Trial) -> bool:
        """Whether no revision of it is likely to be admitted. A quarter of the symbols halves a t-statistic."""
        reach = (self._settings.min_train_t - _WITHIN_REACH) / (2 if trial.sampled else 1)
        return abs(trial.gain_t) < reach or only_hedges(trial)

    def backwards(self, trial: Trial, alpha: Alpha | None) -> bool:
        """Whether a formula works with the opposite sign. A clear IC of its own outweighs its gain."""
        ic, t = trial.alone
        return (ic if abs(t) >= CLEAR_T else trial.gain) < 0

    def examine(
        self, recorder: TrialRecorder, formula: Node, pool: Pool, train: Trial, valid: Trial, alpha: Alpha | None
    ) -> tuple[Alpha | None, m.Criterion | None]:
        """A tournament winner's full simulation, if any, and the admission test that it fails, if any."""
        return None, self.shortfall(train, valid)

    def reverses(self, evaluation: m.Evaluation, book: Simulation, settled: bool) -> bool:
        """Whether the winner works better with the opposite sign. A clear IC or gain outweighs the backtest.

        A sign that the tournament or an earlier study has `settled` gives way to a clear IC alone.
        """
        trial = evaluation.train
        if settled:
            return trial.alone[1] <= -CLEAR_T
        clear = max(abs(trial.alone[1]), abs(trial.gain_t)) >= CLEAR_T
        return self.backwards(trial, None) if clear else book.sharpe_net_reversed > book.sharpe_net

    def fabrication(self, recorder: TrialRecorder, formula: Node, artifact: m.Artifact) -> str | None:
        """What is false in the simulation that an artifact cites."""
        return None

    def by_period(self, artifact: m.Artifact) -> tuple[list[float], str, str]:
        """An artifact's score in each period, the score's name, and the periods' name."""
        sign = -1 if artifact.reversed else 1
        return [sign * ic for ic in artifact.evaluation.breakdown.by_period], "IC", "periods of train"

    def significance(self, artifact: m.Artifact) -> tuple[float | None, str]:
        """The t-statistic of what an artifact was selected by, and the name of that."""
        return artifact.evidence.gain_t, "gain"

    def outcome(self, artifact: m.Artifact) -> tuple[float, str | None]:
        """The score behind the scheduler's reward, and the reason to refuse the artifact, if there is one."""
        evaluation = artifact.evaluation
        gain = evaluation.held_gain if self._settings.reward == "held" else abs(artifact.evidence.gain)
        return gain, ", ".join(evaluation.refuted_by) or None

    def promising(self, artifact: m.Artifact) -> bool:
        """Whether one that the pool refused is still worth extending."""
        return artifact.evidence.gain_t >= self._settings.min_train_t and artifact.evaluation.held_gain > 0

    def overtaken(self, recorder: TrialRecorder, formula: Node, pool: Pool) -> bool:
        """Whether it fails admission against a pool that has changed since it was examined."""
        train, valid = (self.evaluator.trial(recorder, formula, pool, split) for split in ("train", "valid"))
        return bool(self.shortfall(train, valid))

    def displaced(self, fit: Callable[[], Pool]) -> list[int]:
        """The places of the factors that a pool's last one makes redundant, or its own if it is the redundant one."""
        return redundant(fit(), self._settings)

    def worth(self, artifacts: Sequence[m.Artifact], fit: Callable[[], Pool]) -> list[float]:
        """Of each factor of an overfull pool, from which the lowest is evicted. `fit` fits that pool."""
        return list(fit().worth().round(6))

    def combination(self, pool: Pool, trials: int) -> tuple[Series, Scaling]:
        """The weights and exposures with which the pool is frozen, after so many trials."""
        return pool.weights("train", "valid", half_life=self._settings.half_life), self.evaluator.scaling

    def close(self) -> None:
        """End any wait, in every thread."""

    def shortfall(self, train: Trial, valid: Trial) -> m.Criterion | None:
        """The admission test that a formula fails, from its two trials against the same pool."""
        settings = self._settings
        if abs(train.gain_t) < settings.min_train_t or only_hedges(train):
            return "adds_nothing"
        return "fails_out_of_sample" if valid.gain_t * (1 if train.gain > 0 else -1) <= settings.min_valid_t else None


class Returns(Objective):
    """`returns`: a formula is worth what it adds to the pool's forecast of returns, less a share for its turnover."""

    aim = "returns"
    description = (
        "The search scored each formula by what it adds to the pool's forecast of returns, allowing for turnover."
    )

    def standing(self, trial: Trial, alpha: Alpha | None) -> tuple[float, str]:
        standing, words = super().standing(trial, alpha)
        return min(standing, standing * self._kept(trial)), words

    def outcome(self, artifact: m.Artifact) -> tuple[float, str | None]:
        gain, refusal = super().outcome(artifact)
        return score(gain * self._kept(artifact.evidence)), refusal

    def combination(self, pool: Pool, trials: int) -> tuple[Series, Scaling]:
        weights, scaling = super().combination(pool, trials)
        return weights * credibility(pool, trials), scaling

    def _kept(self, trial: Trial) -> float:
        """The share of its gain that a book keeps. In a book of many signals, their trades add up in squares."""
        return (1 + _TURNOVER_AVERSION * self.evaluator.friction * (1 - (trial.persistence or 0))) ** -0.5


class ResidualIc(Objective):
    aim = "residual_ic"
    description = (
        "The search scored only what is left of a formula once beta, volatility, liquidity or size, and "
        "momentum are removed. The signal is that remainder too."
    )


class Fitness(Objective):
    """`brain_local`: a formula is worth its fitness as a BRAIN alpha, and must pass BRAIN's checks."""

    description = (
        "The search scored formulas by their fitness in a BRAIN-style simulation on train, before costs. "
        "The signal is the equal blend of those that passed its checks and held on valid."
    )

    @cached_property
    def simulator(self) -> Simulator:
        return self.evaluator.simulator(self._settings.brain)

    @property
    def screens(self) -> bool:
        return False

    @property
    def duplicate_at(self) -> float:
        return self._settings.max_correlation

    def hopeless(self, trial: Trial) -> bool:
        return False

    def backwards(self, trial: Trial, alpha: Alpha | None) -> bool:
        return alpha is not None and alpha.sharpe < 0

    def promising(self, artifact: m.Artifact) -> bool:
        return True

    def displaced(self, fit: Callable[[], Pool]) -> list[int]:
        return []

    def simulate(self, recorder: TrialRecorder, formula: Node) -> Alpha:
        return self.simulator.simulate(recorder, formula)

    def standing(self, trial: Trial, alpha: Alpha | None) -> tuple[float, str]:
        assert alpha is not None
        # One this close to a factor of the pool is likely to fail the self-correlation check.
        return merit(alpha) / (1 + (trial.correlation >= MAX_CORRELATION)), f"a fitness of {alpha.fitness:+.2f}"

    def examine(
        self, recorder: TrialRecorder, formula: Node, pool: Pool, train: Trial, valid: Trial, alpha: Alpha | None
    ) -> tuple[Alpha, m.Criterion | None]:
        signed = -formula if self.backwards(train, alpha) else formula
        examined = self.simulator.examine(recorder, signed, pool.formulas)
        if examined.failed:
            return examined, "adds_nothing"
        later = self.simulator.on_valid(recorder, signed)
        return examined, "fails_out_of_sample" if later and (later.t or 0) <= self._settings.min_valid_t else None

    def reverses(self, evaluation: m.Evaluation, book: Simulation, settled: bool) -> bool:
        return _alpha(evaluation).formula != evaluation.train.formula

    def fabrication(self, recorder: TrialRecorder, formula: Node, artifact: m.Artifact) -> str | None:
        alpha = artifact.evaluation.alpha
        if alpha is None or alpha not in bodies(recorder.transaction.packets, Alpha):
            return "Invented record: no simulation gave the alpha that it cites."
        if alpha.formula != formula.text:
            return "Swapped formula: the cited alpha is of another one."
        if alpha.fault:
            return None
        again = self.simulator.rerun(recorder, formula, alpha)
        return f"Swapped formula: {again.fault}." if again.fault else false_figures(again, alpha, ALPHA_FIGURES)

    def by_period(self, artifact: m.Artifact) -> tuple[list[float], str, str]:
        return _alpha(artifact.evaluation).by_year, "fitness", "years"

    def significance(self, artifact: m.Artifact) -> tuple[float | None, str]:
        return _alpha(artifact.evaluation).t, "PnL"

    def outcome(self, artifact: m.Artifact) -> tuple[float, str | None]:
        alpha = _alpha(artifact.evaluation)
        refusal = f"fails {', '.join(alpha.failed)}" if alpha.failed else super().outcome(artifact)[1]
        return score(merit(alpha)) if alpha.fitness > 0 else 0.0, refusal

    def overtaken(self, recorder: TrialRecorder, formula: Node, pool: Pool) -> bool:
        alike = self.evaluator.trial(recorder, formula, pool).correlation > self._settings.max_correlation
        return alike or bool(self.simulator.examine(recorder, formula, pool.formulas).failed)

    def worth(self, artifacts: Sequence[m.Artifact], fit: Callable[[], Pool]) -> list[float]:
        return [_alpha(it.evaluation).fitness for it in artifacts]

    def combination(self, pool: Pool, trials: int) -> tuple[Series, Scaling]:
        brain = self._settings.brain
        keys = brain.model_dump(include=set(Treatment.model_fields))
        # BRAIN has groups of its own, where the study's data may have none.
        if brain.by_group and not self.evaluator.language.has_sectors:
            keys["neutralization"] = "MARKET"
        return np.ones(len(pool.formulas)), Scaling(self.evaluator.terms.method, treatment=Treatment(**keys))

    def close(self) -> None:
        self.simulator.stop()


class RemoteFitness(Fitness):
    remote = True
    description = (
        "WorldQuant BRAIN scored the formulas, on its own data. The signal is the equal blend of those that passed "
        "its checks."
    )

    @property
    def lacking(self) -> frozenset[str]:
        return self.simulator.lacking.union(it.name for it in self.evaluator.language.plugins.of(*IN_FORMULAS))

    @cached_property
    def simulator(self) -> RemoteSimulator:
        assert self._brain is not None
        evaluator = self.evaluator
        return RemoteSimulator(
            self._brain, self._settings.brain, evaluator.terms.label.delay, evaluator.language.fields
        )


_OBJECTIVES = {
    "returns": Returns,
    "ic": Objective,
    "residual_ic": ResidualIc,
    "brain_local": Fitness,
    "brain_remote": RemoteFitness,
}


def objective_of(settings: Mining) -> type[Objective]:
    return _OBJECTIVES[settings.objective]


def only_hedges(trial: Trial) -> bool:
    """Whether it gains with the sign opposite to its own clear IC, so that it could only be held against its word."""
    t = trial.alone[1]
    return abs(t) >= CLEAR_T and t * trial.gain < 0


def merit(alpha: Alpha) -> float:
    """Its absolute fitness, halved for each failed check that neither a sign flip nor more fitness would pass."""
    return abs(alpha.fitness) / 2 ** sum(name not in _SIGNED_CHECKS for name in alpha.failed)


def false_figures(again: Trial | Alpha, claimed: Trial | Alpha, keys: Sequence[str]) -> str | None:
    for key in keys:
        if not math.isclose(getattr(again, key), getattr(claimed, key), abs_tol=1e-5):
            return f"False figures: {key} is {getattr(again, key)} when run again, not {getattr(claimed, key)}."
    return None


def _alpha(evaluation: m.Evaluation) -> Alpha:
    assert evaluation.alpha is not None
    return evaluation.alpha
