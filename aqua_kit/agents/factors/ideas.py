"""A formula from outside the search. It is tested as it stands, and lineages may extend it."""

from dataclasses import dataclass

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.roles import Brief, Draft, Standings
from aqua_kit.ledger.transaction import Transaction

GIVEN = "given_formula"


@dataclass(frozen=True)
class IdeaProposer:
    idea: m.Idea
    horizon: int

    @property
    def origin(self) -> str:
        return self.idea.origin

    def propose(self, transaction: Transaction, brief: Brief) -> m.Proposal:
        idea = self.idea
        library, name = idea.source or (None, "this formula")
        supplied = f"It is one of the library {library}." if library else "None was given with the formula."
        return m.Proposal(
            mechanism=idea.mechanism or library or GIVEN,
            family="other",
            hypothesis=idea.hypothesis or f"Higher values of {name} are followed by higher returns.",
            reason=idea.reason or supplied,
            direction=1,
            fields=list(brief.language.fields),
            horizons=[self.horizon],
            event=None,
            refuted_if=["adds_nothing", "fails_out_of_sample"],
        )

    def draft(self, transaction: Transaction, brief: Brief, proposal: m.Proposal) -> list[Draft]:
        # An inherited formula has had its say in the inherited beliefs.
        return [Draft(self.idea.formula, direct=self.idea.pooled is None)]

    def revise(self, transaction: Transaction, brief: Brief, proposal: m.Proposal, standings: Standings) -> list[str]:
        return []
