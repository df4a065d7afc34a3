"""What the dual loop's roles tell each other. A forecast has a route to the miners and the controller alone."""

from typing import Annotated, ClassVar, Literal, get_args

from pydantic import Field

from aqua_kit.agents.factors.families import Family
from aqua_kit.agents.factors.messages import MINER, Rejection
from aqua_kit.agents.leap.guidance import AlphaGuidance, MetricGuidance, Note
from aqua_kit.agents.leap.settings import Leaping, Severity
from aqua_kit.agents.leap.yields import MAX_PARTS
from aqua_kit.agents.llm.model import MODEL, Exchange
from aqua_kit.ledger.packets import Body
from aqua_kit.ledger.routes import Protocol, Route
from aqua_kit.portfolio.measures import Measure
from aqua_kit.sandbox.scores import ALIKE, SANDBOX, Composite, Profile, Trial
from aqua_kit.storage import Record

CONTROLLER, PREDICTOR, REPORTER, LIBRARY = "controller", "predictor", "report_agent", "library"
ALPHA_MINER, METRIC_MINER, ALPHA_PANEL, METRIC_PANEL = "alpha_miner", "evaluation_miner", "alpha_panel", "metric_panel"
ALPHA_EVALUATORS = ("evidence_evaluator", "novelty_evaluator", "cost_evaluator")
METRIC_EVALUATORS = ("validity_evaluator", "diversity_evaluator", "performance_evaluator")
EVALUATORS = ALPHA_EVALUATORS + METRIC_EVALUATORS

Gate = Literal["L1", "L2", "L3", "L4"]
GATES: tuple[Gate, ...] = get_args(Gate)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class Charter(Body):
    """Opens the loop: what it is sealed to, and what it starts from."""

    kind: ClassVar[str] = "leap_charter"
    seal: str
    pool: str
    """The head of the ledger from which the starting pool was frozen."""
    seed: int
    settings: Leaping


class AlphaAdvice(Body):
    kind: ClassVar[str] = "alpha_advice"
    guidance: AlphaGuidance


class MetricAdvice(Body):
    kind: ClassVar[str] = "metric_advice"
    guidance: MetricGuidance


class Candidate(Record):
    formula: str
    family: Family
    revised: bool
    """Whether it varies a factor of the library."""


class Candidates(Body):
    kind: ClassVar[str] = "candidates"
    formulas: list[Candidate]
    rejected: list[Rejection]


class Scored(Record):
    """A candidate on train, turned so that its IC is positive."""

    name: str
    family: Family
    complexity: int
    trial: Trial


class Member(Scored):
    profile: Profile
    valid_ic: float
    """No miner or evaluator is shown it."""


class Admission(Body):
    kind: ClassVar[str] = "admission"
    members: list[Member]


class Recipe(Body):
    """The evaluation miner's action."""

    kind: ClassVar[str] = "recipe"
    propose: str | None = Field(max_length=80, description="A metric to test for promotion")
    weights: dict[str, Annotated[float, Field(gt=0, le=100)]] = Field(description="Of active metrics; 1 if absent")
    breadth: int = Field(ge=1, le=3, description="Thirds of the most factors that a portfolio may hold")
    max_correlation: float = Field(ge=ALIKE, le=1, description="Between two factors held together")


class Selection(Body):
    """The library rescored by a recipe."""

    kind: ClassVar[str] = "selection"
    metrics: dict[str, float]
    """The active ones, each with its correlation with training Sharpe over the library."""
    measures: dict[Measure, float]
    """The same correlation for each plain measure. Empty while the library is too small to tell."""
    promoted: list[str]
    demoted: list[str]
    holdings: list[str]
    """Those proposed for the portfolio."""
    evicted: list[str]


class Adoption(Body):
    """The portfolio that is held from now on."""

    kind: ClassVar[str] = "adoption"
    train: Composite
    valid: Composite


class Standard(Record):
    """An evaluator's skill: what it has come to expect of some figure."""

    mean: float
    seen: int


class AlphaDossier(Body):
    """All that an evaluator of factors is given."""

    kind: ClassVar[str] = "alpha_dossier"
    candidates: list[Scored]
    finalists: dict[str, Profile]
    skills: dict[str, Standard]


class MetricDossier(Body):
    """All that an evaluator of metrics is given."""

    kind: ClassVar[str] = "metric_dossier"
    selection: Selection
    closest_pair: float
    """The highest correlation between two holdings."""
    composite: Composite
    previous: Composite
    skills: dict[str, Standard]


class Report(Body):
    severity: Severity
    finding: Note
    lessons: dict[str, float]
    """Figures observed in the dossier, from which this evaluator's skills grow."""


class AlphaReport(Report):
    kind: ClassVar[str] = "alpha_report"
    vetoes: list[str]
    guidance: AlphaGuidance


class MetricReport(Report):
    kind: ClassVar[str] = "metric_report"
    guidance: MetricGuidance


class Brief(Body):
    """A panel's three reports as one."""

    severity: Severity
    """The worst of them."""
    severities: dict[str, Severity]
    disagreements: list[str]


class AlphaBrief(Brief):
    kind: ClassVar[str] = "alpha_brief"
    guidance: AlphaGuidance


class MetricBrief(Brief):
    kind: ClassVar[str] = "metric_brief"
    guidance: MetricGuidance


class Option(Record):
    """The predictor's view of a leap at one horizon."""

    horizon: int
    confidence: float
    uncertainty: float
    saving: float
    """The cycles' worth of work that it expects to save, rollbacks included."""
    skills: list[str] = Field([])


class Outlook(Body):
    kind: ClassVar[str] = "outlook"
    options: list[Option]


class Forecast(Body):
    parent: str
    """The hash of the state that it was made from."""
    horizon: int


class AlphaForecast(Forecast):
    kind: ClassVar[str] = "alpha_forecast"
    advice: AlphaGuidance
    brief: AlphaGuidance
    yields: dict[str, float] = Field({}, max_length=MAX_PARTS)
    """What each part of a formula is expected to add to its merit."""


class MetricForecast(Forecast):
    kind: ClassVar[str] = "metric_forecast"
    advice: MetricGuidance
    brief: MetricGuidance


class Fault(Record):
    gate: Gate
    reason: str


class Outcome(Body):
    """Closes a cycle or a leap."""

    kind: ClassVar[str] = "leap_outcome"
    leap: Option | None
    fault: Fault | None
    """Why a leap was rolled back. An ordinary cycle commits regardless, and has none."""
    passes: list[int]
    """For an ordinary cycle, the horizons at which it would have passed as a leap."""
    parent: str
    state: str


PROTOCOL = Protocol(
    [
        *(Route(CONTROLLER, LIBRARY, body) for body in (Charter, Admission, Selection, Adoption)),
        Route(REPORTER, ALPHA_MINER, AlphaAdvice),
        Route(REPORTER, METRIC_MINER, MetricAdvice),
        Route(ALPHA_MINER, CONTROLLER, Candidates),
        Route(METRIC_MINER, CONTROLLER, Recipe),
        *(Route(SANDBOX, CONTROLLER, body) for body in (Trial, Profile, Composite)),
        *(Route(CONTROLLER, role, AlphaDossier) for role in ALPHA_EVALUATORS),
        *(Route(role, ALPHA_PANEL, AlphaReport) for role in ALPHA_EVALUATORS),
        Route(ALPHA_PANEL, ALPHA_MINER, AlphaBrief),
        *(Route(CONTROLLER, role, MetricDossier) for role in METRIC_EVALUATORS),
        *(Route(role, METRIC_PANEL, MetricReport) for role in METRIC_EVALUATORS),
        Route(METRIC_PANEL, METRIC_MINER, MetricBrief),
        Route(PREDICTOR, CONTROLLER, Outlook, speculative=True),
        Route(PREDICTOR, ALPHA_MINER, AlphaForecast, speculative=True),
        Route(PREDICTOR, METRIC_MINER, MetricForecast, speculative=True),
        Route(CONTROLLER, PREDICTOR, Outcome),
        # The alpha miner asks through the mine stage's proposer, which goes by that stage's name.
        *(Route(MODEL, role, Exchange) for role in (MINER, METRIC_MINER, REPORTER, *EVALUATORS)),
    ]
)
