"""AgonAlpha's halving tournament: 16, 8, 4, 2, 1, with the survivors revised between passes."""

from dataclasses import dataclass

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.families import bears_on
from aqua_kit.agents.factors.objectives import Objective
from aqua_kit.agents.factors.roles import Brief, Proposer, Standings, read_draft
from aqua_kit.formula.tree import Node
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import Alpha, Trial, TrialRecorder

MIN_COVERAGE = 0.3
_COMPLEXITY_PENALTY = 0.004
"""The share of its merit that each term of a formula costs."""


@dataclass(frozen=True)
class _Version:
    formula: Node
    trial: Trial
    record: str
    round: int
    merit: float
    score: str
    """Its standing under the objective, in words."""


class Tournament:
    def __init__(
        self,
        objective: Objective,
        recorder: TrialRecorder,
        pool: Pool,
        brief: Brief,
        proposal: m.Proposal,
        max_correlation: float,
    ):
        self.alphas: dict[Node, Alpha] = {}
        self._objective, self._evaluator, self._recorder, self._pool = objective, objective.evaluator, recorder, pool
        self._brief, self._proposal, self._max_correlation = brief, proposal, max_correlation
        self._tried: dict[Node, Trial] = {}
        self._ranked: list[_Version] = []
        self._rejected: list[m.Rejection] = []

    def play(self, proposer: Proposer) -> m.Entry:
        transaction, brief, proposal = self._recorder.transaction, self._brief, self._proposal
        slots, witnesses = list[_Version](), list[Trial]()
        for draft in proposer.draft(transaction, brief, proposal)[: brief.candidates]:
            if formula := self._admissible(draft.formula, proposal.direction):
                slots += filter(None, [self._simulate(formula, 1)])
                witnesses += [self._tried[formula]] * draft.direct
        for halvings in range(1, brief.candidates.bit_length()):
            slots = sorted(slots, key=lambda version: -version.merit)[: brief.candidates >> halvings]
            standings = Standings({slot.formula: slot.trial for slot in slots}, self._tried.keys(), self.alphas)
            revisions = proposer.revise(transaction, brief, proposal, standings) if slots else []
            for index, revision in enumerate(revisions[: len(slots)]):
                formula = self._admissible(revision, 1)
                revised = self._simulate(formula, halvings + 1) if formula else None
                if revised and revised.merit > slots[index].merit:
                    slots[index] = revised

        winner = max(self._ranked, key=lambda version: version.merit, default=None)
        outranked = [
            m.Rejection(formula=v.formula.text, reason=f"outranked, with {v.score} in pass {v.round}")
            for v in self._ranked
            if v is not winner
        ]
        return m.Entry(
            winner=winner.formula.text if winner else None,
            record=winner.record if winner else None,
            witness=max(witnesses, key=lambda trial: abs(trial.t), default=None),
            rejected=self._rejected + outranked,
            versions=len(self._tried),
        )

    def _admissible(self, written: Node | str, direction: int) -> Node | None:
        """The formula with the proposal's sign, if it is worth a trial."""
        formula = read_draft(written, self._brief.language, self._evaluator.language.parse)
        if isinstance(formula, str):
            fault = formula
        elif formula in self._tried or -formula in self._tried:
            fault = "already tried"
        elif not bears_on(formula, self._proposal.family, self._proposal.fields):
            fault = "reads none of the fields of the stated mechanism"
        elif formula.lookback >= self._evaluator.train_bars:
            fault = "looks back further than train is long"
        else:
            return formula if direction > 0 else -formula
        self._reject(written, fault)
        return None

    def _simulate(self, formula: Node, round: int) -> _Version | None:
        trial = self._tried[formula] = self._evaluator.trial(self._recorder, formula, self._pool)
        if trial.coverage < MIN_COVERAGE or not trial.ic:
            self._reject(formula, f"constant, or missing too often: it covers {trial.coverage:.0%}")
        elif trial.correlation > self._max_correlation:
            self._reject(formula, f"near-duplicate of a pool factor, with correlation {trial.correlation:.2f}")
        else:
            return self._rank(formula, trial, round)
        return None

    def _rank(self, formula: Node, trial: Trial, round: int) -> _Version | None:
        record = self._recorder.transaction.last
        if alpha := self._objective.simulate(self._recorder, formula):
            self.alphas[formula] = alpha
            if alpha.fault:
                self._reject(formula, alpha.fault)
                return None
        standing, score = self._objective.standing(trial, alpha)
        merit = standing * (1 - _COMPLEXITY_PENALTY) ** formula.complexity
        self._ranked.append(_Version(formula, trial, record, round, merit, score))
        return self._ranked[-1]

    def _reject(self, formula: Node | str, reason: str) -> None:
        self._rejected.append(m.Rejection.of(formula, reason))
