"""AgonAlpha's halving tournament: 16, 8, 4, 2, 1, with the survivors revised between passes."""

from dataclasses import dataclass, replace

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.claims import Claim
from aqua_kit.agents.factors.families import bears_on
from aqua_kit.agents.factors.objectives import Objective
from aqua_kit.agents.factors.roles import Brief, Proposer, Standings, read_draft
from aqua_kit.formula.tree import Node, signed
from aqua_kit.sandbox.pool import Part, Pool
from aqua_kit.sandbox.scores import Alpha, Trial, TrialRecorder

MIN_COVERAGE = 0.3
_LENGTH_PENALTY = 0.006
"""The share of its merit that each character of a formula costs."""
_MIN_FIDELITY = 0.5
"""The least correlation of a revision with the draft that it descends from."""
_SCREENED_FROM = 8
"""With at least this many drafts, the first two passes are scored on a sample of the symbols."""


@dataclass(frozen=True)
class _Version:
    formula: Node
    trial: Trial
    record: str
    round: int
    merit: float
    score: str
    """Its standing under the objective, in words."""
    first: Node
    """The draft that it descends from."""
    claim: Claim | None


@dataclass(frozen=True)
class Winner:
    formula: Node
    trial: Trial
    record: str
    alpha: Alpha | None
    """The tournament's simulation, unless the formula was flipped after it."""
    first: Node
    proposal: m.Proposal
    """The pipeline's own, or else the hypothesis that the winning draft stated."""
    measure: str | None


def penalised(standing: float, formula: Node) -> float:
    """Of two formulas that score alike, the shorter is easier to read and less likely to be luck."""
    return float(standing * (1 - _LENGTH_PENALTY) ** (formula.length * (1 if standing > 0 else -1)))


class Tournament:
    def __init__(self, objective: Objective, recorder: TrialRecorder, pool: Pool, brief: Brief, proposal: m.Proposal):
        self._objective, self._evaluator, self._recorder, self._pool = objective, objective.evaluator, recorder, pool
        self._brief, self._proposal = brief, proposal
        self._alphas: dict[Node, Alpha] = {}
        self._tried: dict[Node, Trial] = {}
        self._ranked: dict[Node, _Version] = {}
        self._rejected: list[m.Rejection] = []
        self._part: Part = "train"

    def play(self, proposer: Proposer) -> tuple[m.Entry, Winner | None]:
        transaction, brief, proposal = self._recorder.transaction, self._brief, self._proposal
        drafts = proposer.draft(transaction, brief, proposal)[: brief.candidates]
        if self._objective.screens and len(drafts) >= _SCREENED_FROM:
            self._part = "sample"
        slots, direct = list[_Version](), list[Node]()
        for draft in drafts:
            if formula := self._admissible(draft.formula, proposal.direction, draft.revises):
                slots += filter(None, [self._simulate(formula, 1, draft.revises or formula, draft.claim)])
                direct += [formula] * draft.direct
        witness = max(direct, key=lambda formula: abs(self._tried[formula].alone[1]), default=None)
        for halvings in range(1, brief.candidates.bit_length()):
            slots = sorted(slots, key=lambda version: -version.merit)[: brief.candidates >> halvings]
            if halvings > 1:
                slots = self._in_full(slots)
            if not (hopeful := [slot for slot in slots if not self._objective.hopeless(slot.trial)]):
                break
            slots = self._revise(proposer, hopeful, halvings + 1)
        self._in_full(slots[:1])
        if witness and self._tried[witness].sampled:
            self._tried[witness] = self._evaluator.trial(self._recorder, witness, self._pool)

        finalists = (version for version in self._ranked.values() if not version.trial.sampled)
        best = max(finalists, key=lambda version: version.merit, default=None)
        winner = self._upright(best) if best else None
        outranked = [
            m.Rejection(formula=v.formula.text, reason=f"outranked, with {v.score} in pass {v.round}")
            for v in self._ranked.values()
            if v is not best
        ]
        entry = m.Entry(
            winner=winner.formula.text if winner else None,
            record=winner.record if winner else None,
            witness=self._tried[witness] if witness else None,
            rejected=self._rejected + outranked,
            versions=len(self._tried),
        )
        return entry, winner

    def _revise(self, proposer: Proposer, slots: list[_Version], round: int) -> list[_Version]:
        survivors = {slot.formula: slot.trial for slot in slots}
        standings = Standings(survivors, self._tried.keys(), self._alphas, self._rejected)
        revisions, slots = proposer.revise(self._recorder.transaction, self._brief, self._proposal, standings), [*slots]
        for index, (slot, revision) in enumerate(zip(slots, revisions, strict=False)):
            formula = self._admissible(revision, 1, slot.first) if revision != slot.formula else None
            revised = self._simulate(formula, round, slot.first, slot.claim) if formula else None
            if revised and revised.merit > slot.merit:
                slots[index] = revised
        return slots

    def _in_full(self, slots: list[_Version]) -> list[_Version]:
        """From here on every symbol is scored, first for the formulas that passed the screen."""
        if self._part == "train":
            return slots
        self._part = "train"
        again = (self._simulate(it.formula, it.round, it.first, it.claim) for it in slots)
        return [version for version in again if version]

    def _upright(self, best: _Version) -> Winner:
        """A draft that states its own claim is turned the way that it works, before valid is looked at."""
        formula, trial, record, alpha = best.formula, best.trial, best.record, self._alphas.get(best.formula)
        winner = Winner(formula, trial, record, alpha, best.first, self._proposal, None)
        if best.claim is None:
            return winner
        if flipped := self._objective.backwards(trial, alpha):
            trial = self._evaluator.flip(self._recorder, trial, formula)
            winner = replace(winner, formula=-formula, trial=trial, record=self._recorder.transaction.last, alpha=None)
        proposal = best.claim.stated(self._proposal, winner.formula, flipped)
        return replace(winner, proposal=proposal, measure=best.claim.measure)

    def _admissible(self, written: Node | str, direction: int, first: Node | None) -> Node | None:
        """The formula with the proposal's sign, if it is worth a trial. `first` is the draft that it revises."""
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
            formula = signed(formula, direction)
            if first is None or (likeness := self._evaluator.likeness(formula, first, self._part)) >= _MIN_FIDELITY:
                return formula
            fault = f"strays from its hypothesis: its correlation with the draft that it revises is {likeness:.2f}"
        self._reject(written, fault)
        return None

    def _simulate(self, formula: Node, round: int, first: Node, claim: Claim | None) -> _Version | None:
        trial = self._tried[formula] = self._evaluator.trial(self._recorder, formula, self._pool, self._part)
        record = self._recorder.transaction.last
        self._ranked.pop(formula, None)
        if trial.coverage < MIN_COVERAGE or not trial.ic:
            self._reject(formula, f"constant, or missing too often: it covers {trial.coverage:.0%}")
        elif trial.correlation > self._objective.duplicate_at:
            self._reject(formula, f"near-duplicate of a pool factor, with correlation {trial.correlation:.2f}")
        elif (alpha := self._objective.simulate(self._recorder, formula)) and alpha.fault:
            self._alphas[formula] = alpha
            self._reject(formula, alpha.fault)
        else:
            self._alphas |= {formula: alpha} if alpha else {}
            standing, score = self._objective.standing(trial, alpha)
            merit = penalised(standing, formula)
            self._ranked[formula] = _Version(formula, trial, record, round, merit, score, first, claim)
        return self._ranked.get(formula)

    def _reject(self, formula: Node | str, reason: str) -> None:
        self._rejected.append(m.Rejection.of(formula, reason))
