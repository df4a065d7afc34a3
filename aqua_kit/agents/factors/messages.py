"""What the team's roles tell each other, and the routes on which they may. Every hand-off passes the Manager."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from aqua_kit.agents.factors.families import Family
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.llm.model import MODEL, Exchange
from aqua_kit.brain.remote import BRAIN
from aqua_kit.ledger.packets import Body
from aqua_kit.ledger.routes import Protocol, Route
from aqua_kit.plugins.plugin import Pins
from aqua_kit.sandbox.scores import SANDBOX, Alpha, Breakdown, EventStudy, Simulation, Trial
from aqua_kit.storage import Record

MANAGER, STEWARD, ANALYST, MINER = "manager", "data_steward", "visual_analyst", "idea_miner"
EVALUATOR, ENGINEER, REVIEWER, LIBRARIAN = "factor_evaluator", "backtest_engineer", "reviewer", "research_librarian"

Text = Annotated[str, Field(min_length=1, max_length=600)]
Criterion = Literal["adds_nothing", "fails_out_of_sample", "outside_event", "restates_baseline", "part_is_better"]
Audit = Literal["evidence", "sign", "constants", "stability", "selection"]


Finding = Literal["supported", "reversed", "refuted"]
"""`reversed` means that the mechanism predicts, with the sign opposite to the one first stated."""


class Belief(Record):
    """What the team has learnt about one mechanism."""

    supported: int = 0
    reversed: int = 0
    refuted: int = 0
    tries: int = 0
    admitted: int = 0
    recent_reward: float = 5.0
    """A moving average of its artifacts' rewards, which falls once the pool holds what it has to give."""

    @property
    def confidence(self) -> float:
        """The probability that it predicts in its present direction: the mean of a Beta posterior on a flat prior."""
        return (1 + max(self.supported, self.reversed)) / (2 + self.supported + self.reversed + self.refuted)

    @property
    def direction(self) -> int:
        return -1 if self.reversed > self.supported else 1

    @property
    def priority(self) -> float:
        """Its weight in the budget: what it has lately added to the pool, plus a bonus while it has few tries."""
        return (
            self.confidence * (self.admitted + 1) / (self.tries + 2) * self.recent_reward / 5
            + 1 / (1 + self.tries) ** 4
        )

    def updated(self, finding: Finding | None, admitted: bool, reward: float) -> "Belief":
        counts = {"tries": self.tries + 1, "admitted": self.admitted + admitted}
        counts |= {finding: getattr(self, finding) + 1} if finding else {}
        return self.model_copy(update=counts | {"recent_reward": round((self.recent_reward + reward) / 2, 6)})


class Charter(Body):
    """Opens a study: what it is sealed to, and what it starts from."""

    kind: ClassVar[str] = "charter"
    seal: str
    seed: int
    settings: Mining
    beliefs: dict[str, Belief]
    inherited_trials: int
    plugins: Pins = Field({})


class Survey(Body):
    kind: ClassVar[str] = "survey"
    quality: dict[str, int]
    features: dict[str, str]
    leaking_fields: list[str]
    mechanisms: list[str]


class Plan(Body):
    kind: ClassVar[str] = "plan"
    run: int
    instruction: str
    focus: dict[str, float]
    """Each mechanism's share of the run."""
    events: list[str]
    """The events to profile."""


class Observation(Record):
    event: str
    count: int
    feature: str
    """The atomic feature whose IC the event changes most."""
    t: float


class Observations(Body):
    kind: ClassVar[str] = "observations"
    events: list[Observation]


class Idea(Record):
    """A formula from outside the search, to be tested as it stands. Higher values should mean higher returns."""

    formula: str
    hypothesis: Text | None = None
    reason: Text | None = None
    mechanism: str | None = Field(None, min_length=1, max_length=80)
    measure: Text | None = None
    """What the formula measures, in a few words from which the policy states its descendants' hypotheses."""
    parent: int = Field(0, ge=0)
    """The node that it builds on, or 0."""
    origin: str = "rule"
    source: tuple[str, str] | None = None
    """The library that it is from, if any, and its name there."""
    pooled: bool | None = None
    """Of an earlier study's artifact: whether it was in the pool, or only an ancestor of a factor."""


class Assignment(Body):
    kind: ClassVar[str] = "assignment"
    run: int
    node: int
    parent: int
    pool: list[int]
    readings: list[str]
    idea: Idea | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, keys: Any) -> Any:
        """It held an idea's formula and source alone."""
        if isinstance(keys, dict) and "given" in keys:
            keys = dict(keys)
            formula, source = keys.pop("given"), keys.pop("source", None)
            keys["idea"] = Idea(formula=formula, source=source) if formula else None
        return keys


class Proposal(Body):
    """A falsifiable claim, on record before any formula is written."""

    kind: ClassVar[str] = "proposal"
    mechanism: str = Field(min_length=1, max_length=80)
    family: Family
    hypothesis: Text
    reason: Text
    direction: Literal[1, -1]
    fields: list[str] = Field(min_length=1)
    horizons: list[Annotated[int, Field(ge=1, le=10_000)]] = Field(min_length=1, max_length=3)
    event: str | None
    refuted_if: list[Criterion] = Field(min_length=1, max_length=5)


class Rejection(Record):
    formula: str
    reason: str

    @classmethod
    def of(cls, formula: object, reason: str) -> "Rejection":
        return cls(formula=str(formula)[:300], reason=reason[:300])


class Entry(Body):
    """A tournament's result. Formulas are signed so that the proposal expects a positive IC."""

    kind: ClassVar[str] = "entry"
    winner: str | None
    record: str | None
    """The address of the winner's trial."""
    witness: Trial | None
    """The strongest direct form of the mechanism, by which the belief in it is tested."""
    rejected: list[Rejection]
    versions: int


class Request(Body):
    """Asks a specialist to work on a formula."""

    kind: ClassVar[str] = "request"
    formula: str | None


class Evaluation(Body):
    kind: ClassVar[str] = "evaluation"
    train: Trial
    valid: Trial
    by_horizon: dict[int, float]
    breakdown: Breakdown
    complexity: int
    baseline_correlation: float
    gain_over_baselines: float
    best_part: Trial | None
    refuted_by: list[Criterion]
    alpha: Alpha | None = None
    """Where the objective is fitness: the simulation of the profitable sign, with every check."""

    @property
    def held_gain(self) -> float:
        """The gain on train, capped by the gain of the same sign on valid."""
        train, valid = self.train.gain, self.valid.gain
        return max(0.0, min(abs(train), valid if train > 0 else -valid))


class Verdict(Body):
    """Whether the mechanism predicts by itself, regardless of the pool."""

    kind: ClassVar[str] = "verdict"
    finding: Finding


class Calibration(Body):
    kind: ClassVar[str] = "calibration"
    reversed: bool
    formula: str
    trial: Trial
    record: str
    book: Simulation
    """Of the formula as proposed."""


class Artifact(Body):
    """The unit of search, frozen for review. Its `evaluation` is of the formula before calibration."""

    kind: ClassVar[str] = "artifact"
    node: int
    parent: int
    proposal: Proposal
    formula: str
    evidence: Trial
    record: str
    evaluation: Evaluation
    reversed: bool
    book: Simulation
    plain_form: str | None
    """The draft in which its hypothesis was first written down, or else the mechanism's strongest direct form."""
    rejected: list[Rejection]
    versions: int
    measure: str | None = None
    """What the formula measures, apart from a leading minus, if its proposer said."""


class Concern(Record):
    audit: Audit
    note: Text


class Review(Body):
    kind: ClassVar[str] = "review"
    node: int
    fabrication: str | None
    warnings: list[Concern]


class Outcome(Body):
    kind: ClassVar[str] = "outcome"
    node: int
    mechanism: str | None
    finding: Finding | None
    score: float
    reward: float
    admitted: bool
    reason: str
    evicted: list[int] = Field([])
    """The factors that left the pool for it."""
    promising: bool = True
    """Whether the scheduler may extend it."""

    @field_validator("evicted", mode="before")
    @classmethod
    def _from_format_1(cls, evicted: Any) -> Any:
        return nodes_evicted(evicted)


def nodes_evicted(stored: list[int] | int | None) -> list[int]:
    """Format 1 stored one node or none."""
    return [stored] if isinstance(stored, int) else stored or []


class RunRecord(Body):
    kind: ClassVar[str] = "run_record"
    run: int
    goal: str
    events: list[str]
    mechanisms: list[str]
    admitted: list[int]
    pool: list[int]
    trials: int
    train_ic: float
    valid_ic: float
    """Of the combination, with weights fitted on train."""
    beliefs: dict[str, Belief]


_HAND_OFFS: dict[str, tuple[list[type[Body]], list[type[Body]]]] = {
    STEWARD: ([Charter], [Survey]),
    ANALYST: ([Plan], [Observations]),
    MINER: ([Assignment], [Proposal, Entry]),
    EVALUATOR: ([Request], [Evaluation, Verdict]),
    ENGINEER: ([Request], [Calibration]),
    REVIEWER: ([Artifact], [Review]),
    LIBRARIAN: ([Outcome], [RunRecord]),
}
PROTOCOL = Protocol(
    [
        *(Route(MANAGER, role, body) for role, (told, _) in _HAND_OFFS.items() for body in told),
        *(Route(role, MANAGER, body) for role, (_, tells) in _HAND_OFFS.items() for body in tells),
        *(Route(SANDBOX, role, Trial) for role in (MANAGER, MINER, EVALUATOR, ENGINEER, REVIEWER)),
        *(Route(by, role, Alpha) for by in (SANDBOX, BRAIN) for role in (MANAGER, MINER, EVALUATOR, REVIEWER)),
        Route(SANDBOX, ANALYST, EventStudy),
        Route(SANDBOX, EVALUATOR, Breakdown),
        Route(SANDBOX, ENGINEER, Simulation),
        *(Route(MODEL, role, Exchange) for role in (MANAGER, MINER, REVIEWER)),
    ]
)
