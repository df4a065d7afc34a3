"""AgonAlpha's halving tournament: 16, 8, 4, 2, 1, with the survivors revised between passes."""

from dataclasses import dataclass

from aqua_kit.errors import FormulaError
from aqua_kit.formula.tree import Node
from aqua_kit.mining import messages as m
from aqua_kit.mining.families import bears_on
from aqua_kit.mining.roles import Brief, Proposer
from aqua_kit.sandbox.evaluator import Desk, Evaluator
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import Trial

_MIN_COVERAGE = 0.3
_TOLL = 0.004
"""The share of its merit that each term of a formula costs."""
_MAX_SHOWN = 300


@dataclass(frozen=True)
class _Version:
    formula: Node
    trial: Trial
    record: str
    round: int

    @property
    def merit(self) -> float:
        """What it adds to the pool in either direction, less a standard error and a toll on its size."""
        gain, t = abs(self.trial.gain), abs(self.trial.gain_t)
        return gain * (1 - CAUTION / max(t, 1e-9)) * (1 - _TOLL) ** self.formula.complexity if t > CAUTION else (t - CAUTION) * 1e-6

import os
CAUTION = float(os.environ.get("CAUTION", 1))


class Tournament:
    def __init__(self, evaluator: Evaluator, desk: Desk, pool: Pool, brief: Brief, proposal: m.Proposal, max_correlation: float):
        self._evaluator, self._desk, self._pool = evaluator, desk, pool
        self._brief, self._proposal, self._max_correlation = brief, proposal, max_correlation
        self._tried: dict[str, Trial] = {}
        self._ranked: list[_Version] = []
        self._rejected: list[m.Rejection] = []

    def play(self, proposer: Proposer) -> m.Entry:
        transaction, brief, proposal = self._desk.transaction, self._brief, self._proposal
        slots, witnesses = [], []
        for draft in proposer.draft(transaction, brief, proposal)[: brief.candidates]:
            known = len(self._tried)
            slots += filter(None, [self._simulate(draft.formula, proposal.direction, 1)])
            witnesses += list(self._tried.values())[known:] * draft.direct
        for halvings in range(1, brief.candidates.bit_length()):
            slots = sorted(slots, key=lambda version: -version.merit)[: brief.candidates >> halvings]
            if not slots:
                break
            texts = proposer.revise(transaction, brief, proposal, [slot.trial for slot in slots], set(self._tried))
            for index, text in enumerate(texts[: len(slots)]):
                revised = self._simulate(text, 1, halvings + 1)
                if revised and revised.merit > slots[index].merit:
                    slots[index] = revised

        winner = max(self._ranked, key=lambda version: version.merit, default=None)
        outranked = [
            m.Rejection(formula=v.formula.text, reason=f"outranked, with a gain of {v.trial.gain:+.4f} in pass {v.round}")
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

    def _simulate(self, text: str, direction: int, round: int) -> _Version | None:
        try:
            formula = self._brief.language.parse(text)
            formula = formula if direction > 0 else -formula
            # With its names spelt out it must still be a formula, for that is the text on record.
            self._evaluator.language.parse(formula.text)
        except FormulaError as error:
            return self._reject(text, f"not a formula: {str(error).splitlines()[-1]}")
        if formula.text in self._tried or (-formula).text in self._tried:
            return self._reject(formula.text, "already tried")
        if not bears_on(formula, self._proposal.family, self._proposal.fields):
            return self._reject(formula.text, "reads none of the fields of the stated mechanism")
        if formula.lookback >= self._evaluator.train_bars:
            return self._reject(formula.text, "looks back further than train is long")
        trial = self._tried[formula.text] = self._evaluator.trial(self._desk, formula, self._pool)
        if trial.coverage < _MIN_COVERAGE or not trial.t:
            return self._reject(formula.text, f"constant, or missing too often: it covers {trial.coverage:.0%}")
        if trial.correlation > self._max_correlation:
            return self._reject(formula.text, f"near-duplicate of a pool factor, with correlation {trial.correlation:.2f}")
        self._ranked.append(_Version(formula, trial, self._desk.transaction.last, round))
        return self._ranked[-1]

    def _reject(self, text: str, reason: str) -> _Version | None:
        self._rejected.append(m.Rejection(formula=text[:_MAX_SHOWN], reason=reason[:_MAX_SHOWN]))
        return None
