"""The three roles that make a judgement. Each is played by the built-in policy or by a language model."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from random import Random
from typing import Protocol

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.claims import Claim
from aqua_kit.agents.factors.messages import Belief
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.llm.model import Role
from aqua_kit.errors import FormulaError
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.scores import Alpha, Trial


@dataclass(frozen=True)
class Brief:
    """An assignment with what it refers to, as things stood at its dispatch. It has no sibling's report."""

    assignment: m.Assignment
    plan: m.Plan
    beliefs: Mapping[str, Belief]
    failures: Mapping[str | None, int]
    observations: Sequence[m.Observation]
    ancestors: Sequence[m.Artifact]
    warnings: Mapping[int, Sequence[m.Concern]]
    pool: Mapping[str, Node]
    """The pool's factors, by the names that formulas may call them."""
    readings: Sequence[str]
    language: Language
    candidates: int
    rng: Random
    measures: Mapping[str, str] = field(default_factory=dict)
    """What the pool's factors measure, where that is known."""


@dataclass(frozen=True)
class Draft:
    formula: Node | str
    direct: bool = True
    """Whether it is a plain form of the proposal's mechanism, as opposed to a variation."""
    claim: Claim | None = None
    """Its own hypothesis. Without one, it stands or falls by the proposal's."""
    revises: Node | None = None
    """The formula whose meaning it must keep, if it is no new hypothesis."""


@dataclass(frozen=True)
class Standings:
    survivors: Mapping[Node, Trial]
    tried: Set[Node]
    alphas: Mapping[Node, Alpha] = field(default_factory=dict)
    """Where the objective is fitness."""
    rejected: Sequence[m.Rejection] = ()


class Planner(Role, Protocol):
    def plan(self, transaction: Transaction, run: int, research: Research) -> m.Plan: ...


class Proposer(Role, Protocol):
    def propose(self, transaction: Transaction, brief: Brief) -> m.Proposal | None: ...

    def draft(self, transaction: Transaction, brief: Brief, proposal: m.Proposal) -> list[Draft]:
        """Formulas that should predict with the proposal's direction."""

    def revise(
        self, transaction: Transaction, brief: Brief, proposal: m.Proposal, standings: Standings
    ) -> Sequence[Node | str]:
        """A new version of each survivor, in order, with the same sign and meaning."""


class Critic(Role, Protocol):
    def concerns(
        self, brief: Brief, transaction: Transaction, artifact: m.Artifact, warnings: Sequence[m.Concern]
    ) -> list[m.Concern]:
        """Beyond the `warnings` of the reviewer's own checks."""


def read_draft(written: Node | str, language: Language, parse: Callable[[str], Node]) -> Node | str:
    """The formula, or else what is wrong with it. `language` knows the pool's names, and `parse` reads the ledger."""
    if isinstance(written, Node):
        return written
    try:
        formula = language.parse(written)
        # The ledger holds it with its names expanded and with either sign, so those texts must parse too.
        for signed in (formula, -formula):
            parse(signed.text)
    except FormulaError as error:
        return f"not a formula: {str(error).splitlines()[-1]}"
    return formula
