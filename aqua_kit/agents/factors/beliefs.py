"""What the team has learnt about each mechanism."""

from typing import Literal

from aqua_kit.storage import Record

Finding = Literal["supported", "reversed", "refuted"]
"""`reversed` means that the mechanism predicts, with the sign opposite to the one first stated."""


class Belief(Record):
    supported: int = 0
    reversed: int = 0
    refuted: int = 0
    tries: int = 0
    admitted: int = 0
    recent_reward: float = 5.0
    """A moving average of its artifacts' rewards, which falls once the pool holds what it has to give."""

    @property
    def confidence(self) -> float:
        """That the mechanism predicts in its present direction: the mean of a Beta posterior, from a flat prior."""
        return (1 + max(self.supported, self.reversed)) / (2 + self.supported + self.reversed + self.refuted)

    @property
    def direction(self) -> int:
        return -1 if self.reversed > self.supported else 1

    @property
    def priority(self) -> float:
        """Its claim on the budget: what it has lately added to the pool, plus a bonus while it is little tried."""
        return (
            self.confidence * (self.admitted + 1) / (self.tries + 2) * self.recent_reward / 5
            + 1 / (1 + self.tries) ** 2
        )

    def updated(self, finding: Finding | None, admitted: bool, reward: float) -> "Belief":
        counts = {"tries": self.tries + 1, "admitted": self.admitted + admitted}
        counts |= {finding: getattr(self, finding) + 1} if finding else {}
        return self.model_copy(update=counts | {"recent_reward": round((self.recent_reward + reward) / 2, 6)})
