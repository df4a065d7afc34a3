"""What the sandbox tells those who ask it for scores. Every one is a packet, so every trial is on record."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import read_all
from aqua_kit.ledger.packets import B, Body, Packet
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.correlation import mean_of
from aqua_kit.metrics.figures import figure
from aqua_kit.metrics.target import Target
from aqua_kit.portfolio.alphas import Check
from aqua_kit.portfolio.measures import Measure
from aqua_kit.storage import Record

SANDBOX = "sandbox"

OpenSplit = Literal["train", "valid"]
"""The splits whose scores an agent may see."""
ALIKE = 0.4
"""A profile lists the correlations with other factors that are at least this high."""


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
    """The partial IC: the formula's correlation with the objective's target, once the pool is regressed out of both."""
    gain_t: float
    sharpe: float
    """The annual Sharpe ratio, before costs, of holding the exposures for the label's horizon."""
    coverage: float
    """The share of labels that have a signal."""
    correlation: float
    """The largest absolute correlation with a factor of the pool."""
    derived: bool = False
    """Whether this is another trial with its sign flipped, which needs no simulation."""
    sampled: bool = False
    """Whether it was scored on a sample of the symbols, to screen it."""
    return_ic: float | None = None
    return_t: float | None = None
    """The formula's own correlation with the forecast's return target, where that is the objective."""
    persistence: float | None = None
    """The correlation of its exposures with those of the bar before. The lower it is, the more a book must trade."""

    @property
    def alone(self) -> tuple[float, float]:
        """Its IC with the objective's target with no pool, and the t-statistic of that."""
        return (self.ic, self.t) if self.return_ic is None else (self.return_ic, self.return_t or 0)

    def flipped(self, formula: Node) -> "Trial":
        figures = self.model_dump(include={"ic", "t", "gain", "gain_t", "sharpe", "return_ic", "return_t"})
        signed = {key: 0.0 - value for key, value in figures.items() if value is not None}
        return self.model_copy(update=signed | {"formula": formula.text, "derived": True})


class Contrast(Record):
    """The IC where a condition holds and where it does not."""

    inside: float
    outside: float
    t: float
    """The t-statistic of the difference."""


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
    """The t-statistic of its mean PnL. Null where BRAIN scored it."""
    checks: list[Check] = Field([])
    by_year: list[float] = Field([])
    """Its fitness in each year."""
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


class Profile(Body):
    """One factor on train, traded as the study's book."""

    kind: ClassVar[str] = "profile"

    formula: str
    measures: dict[Measure, float]
    sharpe_gross: float
    sharpe_net: float
    likeness: dict[str, float]
    """Its correlation with other factors, by name, where that is at least `ALIKE`."""


class Composite(Body):
    """A blend of factors, traded as the study's book."""

    kind: ClassVar[str] = "composite"

    factors: list[str]
    weights: list[float] | None = None
    """Null in a ledger of format 1, where they were equal."""
    split: OpenSplit
    ic: float
    sharpe_gross: float
    sharpe_net: float
    turnover: float


class ModelScore(Body):
    """A model variant's IC on valid."""

    kind: ClassVar[str] = "model_score"
    variant: int
    ic: float | None
    t: float
    ts_ic: float | None
    r2: float | None
    target_ics: tuple[float, ...] = ()
    """Each seed's IC with the return target. The other figures are of the seeds' mean signal."""


class Figures(Record):
    """A frozen signal on one split, in brief. A figure is null where it does not apply."""

    rank_ic: float | None = None
    timing_ic: float | None = None
    ts_ic: float | None = None
    r2: float | None = None
    """These two are measured for models alone, and stored only where they were measured."""
    sharpe_gross: float | None = None
    sharpe_net: float | None = None

    @classmethod
    def of(cls, performance: Record, **per_stock: float | None) -> Self:
        return cls(**performance.model_dump(include=set(cls.model_fields)), **per_stock)

    @property
    def ic(self) -> float | None:
        return self.timing_ic if self.rank_ic is None else self.rank_ic

    @model_serializer(mode="wrap")
    def _without_unmeasured(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unmeasured = {"ts_ic", "r2"} - self.model_fields_set
        return {key: value for key, value in dump(self).items() if key not in unmeasured}


def per_stock(target: Target, signal: Grid) -> dict[str, float | None]:
    """AQuA's per-stock IC and R². They flatter a persistent signal, so nothing is chosen by them."""
    by_symbol = target.ts_ic(signal)
    return {"ts_ic": figure(mean_of(by_symbol)), "r2": figure(mean_of(by_symbol**2))}


def trials_in(packets: Iterable[Packet]) -> list[Trial]:
    """Every trial, whether it was kept, rejected, derived or rolled back."""
    return read_all(packets, Trial)
