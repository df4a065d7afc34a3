"""A formula that the user or an earlier study supplies. It is tested as it stands, and lineages may then extend it."""

from dataclasses import dataclass

from aqua_kit.ledger.transaction import Transaction
from aqua_kit.mining import messages as m
from aqua_kit.mining.roles import Brief, Draft, Standings

GIVEN = "given_formula"


@dataclass(frozen=True)
class GivenProposer:
    formula: str
    horizon: int
    origin: str = "rule"

    def propose(self, transaction: Transaction, brief: Brief) -> m.Proposal:
        return m.Proposal(
            mechanism=GIVEN,
            family="other",
            hypothesis="Higher values of this formula are followed by higher returns.",
            reason="It was supplied to the study, by its user or from an earlier study's pool.",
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
