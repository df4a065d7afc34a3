"""What a formula of the policy says in words, so that each factor's hypothesis is about that very formula."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from aqua_kit.agents.factors import messages as m
from aqua_kit.formula.tree import Node, sign_of

NO_REASON = "None is claimed: the data carries it, and set its sign."


@dataclass(frozen=True)
class Claim:
    measure: str
    """What the formula measures, without a leading minus."""
    foreseen: Mapping[int, tuple[str, str]] = field(default_factory=dict)
    """The hypothesis and its reason, by the formula's sign. Any other sign is stated plainly, with no reason."""

    def hypothesis(self, sign: int) -> tuple[str, str]:
        plainly = f"Symbols outperform when {self.measure} is {'high' if sign > 0 else 'low'}."
        return self.foreseen.get(sign, (plainly, NO_REASON))

    def stated(self, proposal: m.Proposal, formula: Node, flipped: bool) -> m.Proposal:
        """The proposal, narrowed to what this formula says."""
        hypothesis, reason = self.hypothesis(sign_of(formula))
        direction = -proposal.direction if flipped else proposal.direction
        return proposal.model_copy(update={"hypothesis": hypothesis, "reason": reason, "direction": direction})
