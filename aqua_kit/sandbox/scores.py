"""What the sandbox tells those who ask it for scores. Every one is a packet, so every trial is on record."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import Field

from aqua_kit.formula.tree import Node
from aqua_kit.ledger.packets import B, Body, Packet
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.portfolio.alphas import Check
from aqua_kit.storage import Record

SANDBOX = "sandbox"

OpenSplit = Literal["train", "valid"]
"""The splits whose scores an agent may see."""


@dataclass(frozen=True)
class TrialRecorder:
    """Writes the sandbox's answers to one role into a transaction, so that no trial goes uncounted."""

    transaction: Transaction
    role: str

    def record(self, body: B) -> B:
        return self.transaction.send(SANDBOX, self.role, body)


class Trial(Body):
    kind: ClassVar[str] = "trial"

    formula: str
    split: OpenSplit
    horizon: int
    ic: float
    """`rank_ic`, or `timing_ic` on a narrow panel."""
    t: float
    gain: float
    """The IC of the part of the formula that the pool lacks, with the part of the label that the pool leaves."""
    gain_t: float
    sharpe: float
    """Annualised and before costs, of holding the exposures for one label."""
    coverage: float
    """The share of labels that have a signal."""
    correlation: float
    """The largest absolute correlation with a factor of the pool."""
    derived: bool = False
    """Whether this is another trial with its sign flipped, which needs no simulation."""

    def flipped(self, formula: Node) -> "Trial":
        signed = {key: 0.0 - getattr(self, key) for key in ("ic", "t", "gain", "gain_t", "sharpe")}
        return self.model_copy(update=signed | {"formula": formula.text, "derived": True})


class Contrast(Record):
    """The IC where a condition holds and where it does not."""

    inside: float
    outside: float
    t: float
    """Of the difference."""


class Breakdown(Body):
    """A formula's IC on train, through time and by condition."""

    kind: ClassVar[str] = "breakdown"

    formula: str
    positive_months: float
    by_period: list[float]
    """By year, or by quarter of train where it has under three years."""
    by_condition: dict[str, Contrast]


class Simulation(Body):
    """A formula's quantile book on train."""

    kind: ClassVar[str] = "simulation"

    formula: str
    sharpe_gross: float
    sharpe_net: float
    sharpe_net_reversed: float
    """Derived from the same gross returns and costs."""
    turnover: float
    fitness: float


ALPHA_FIGURES = ("sharpe", "fitness", "returns", "turnover", "drawdown", "margin")


class Alpha(Body):
    """A formula simulated as BRAIN does it, under BRAIN's names. The formula's trial is what counts it."""

    kind: ClassVar[str] = "alpha"

    formula: str
    split: OpenSplit | None
    """None where BRAIN itself scored it, on its own data."""
    sharpe: float = 0.0
    fitness: float = 0.0
    returns: float = 0.0
    turnover: float = 0.0
    drawdown: float = 0.0
    margin: float = 0.0
    t: float | None = None
    """Of its mean PnL, on a split."""
    checks: list[Check] = Field([])
    by_year: list[float] = Field([])
    """Its fitness."""
    id: str | None = None
    last_date: str | None = None
    """BRAIN's name for it, and the end of BRAIN's period."""
    fault: str | None = None
    """Why there are no figures."""

    @property
    def failed(self) -> list[str]:
        return ["SIMULATION"] if self.fault else [check.name for check in self.checks if check.failed]


class EventStudy(Body):
    """What happened around an event on train."""

    kind: ClassVar[str] = "event_study"

    name: str
    trigger: str
    count: int
    path: dict[int, float]
    """Mean log return since the event's bar, by bars from it. On a wide panel it is net of the market."""
    context: dict[str, float]
    """Each atomic feature's mean exposure at the event."""
    contrasts: dict[str, Contrast]
    """Each atomic feature's IC in the window after the event, and elsewhere."""


def trials_in(packets: Iterable[Packet]) -> list[Trial]:
    """Every trial, whether it was kept, rejected, derived or rolled back."""
    return [packet.read(Trial) for packet in packets if packet.kind == Trial.kind]
