"""A formula from the user, a library or an earlier study. It is tested as it stands, and lineages may extend it."""

from dataclasses import dataclass

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.roles import Brief, Draft, Standings
from aqua_kit.ledger.transaction import Transaction

GIVEN = "given_formula"


@dataclass(frozen=True)
class UserFormulaProposer:
    formula: str
    horizon: int
    source: tuple[str, str] | None = None
    """A library, and the formula's name in it."""
    origin: str = "rule"

    def propose(self, transaction: Transaction, brief: Brief) -> m.Proposal:
        library, name = self.source or (None, "this formula")
        return m.Proposal(
            mechanism=library or GIVEN,
            family="other",
            hypothesis=f"Higher values of {name} are followed by higher returns.",
            reason=f"It is one of the library {library}."
            if library
            else "It was supplied to the study, by its user or from an earlier study's pool.",
            direction=1,
            fields=list(brief.language.fields),
            horizons=[self.horizon],
            event=None,
            refuted_if=["adds_nothing", "fails_out_of_sample"],
        )

    def draft(self, transaction: Transaction, brief: Brief, proposal: m.Proposal) -> list[Draft]:
        return [Draft(self.formula)]

    def revise(self, transaction: Transaction, brief: Brief, proposal: m.Proposal, standings: Standings) -> list[str]:
        return []
