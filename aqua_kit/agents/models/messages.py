"""What the roles of model development tell each other. They share no route with the mining team."""

from typing import Annotated, ClassVar

from pydantic import Field

from aqua_kit.agents.llm.model import MODEL, Exchange
from aqua_kit.agents.models.settings import Training
from aqua_kit.forecast.network.config import Config, Diff, LearningCurve
from aqua_kit.forecast.network.schedule import Schedule
from aqua_kit.ledger.packets import Body
from aqua_kit.ledger.routes import Protocol, Route
from aqua_kit.plugins.plugin import Pins
from aqua_kit.sandbox.scores import SANDBOX, Figures, ModelScore
from aqua_kit.sandbox.training_data import Sealed
from aqua_kit.storage import Record

PROPOSER, TRAINER, KNOWLEDGE, USER = "model_proposer", "trainer", "knowledge_store", "user"


class Hypothesis(Record):
    parent: int = Field(ge=0, description="The number of the variant to change")
    diff: Diff
    reason: Annotated[str, Field(min_length=1, max_length=600)]


class Submission(Record):
    """A diff from outside the study: a line of proposals/train.jsonl."""

    format: int = 1
    hypothesis: Hypothesis
    origin: str


class Charter(Body):
    kind: ClassVar[str] = "model_charter"
    seal: str
    seed: int
    settings: Training
    sandbox: Sealed | None
    """Null if the stage is not enabled."""
    steps: int
    leaking_fields: list[str]
    submitted: list[Submission] = Field([])
    """They are trained after the search's own variants."""
    plugins: Pins = Field({})
    blocks: dict[str, str] = Field({})
    """What each plug-in block's docstring says, by `plugin/NAME`."""


class Proposal(Body):
    """On record before any compute."""

    kind: ClassVar[str] = "model_proposal"
    variant: int
    hypothesis: Hypothesis | None
    """Null if the proposer gave nothing usable."""
    config: Config | None


class Result(Body):
    kind: ClassVar[str] = "model_result"
    variant: int
    course: LearningCurve
    """The learning curve of its first seed, or of one that failed."""
    parameters: int
    weights: str | None
    """A hash of its seeds' weights. In format 1, SHA-256 of the one seed's file."""


class Freeze(Body):
    """The winner's networks and the strategy's refits, all in one file. Format 1 has no such packet."""

    kind: ClassVar[str] = "model_freeze"
    weights: str
    """SHA-256 of that file."""
    schedule: Schedule


class Baseline(Body):
    """It is scored after the loop has ended, and goes to no agent, since it holds test."""

    kind: ClassVar[str] = "baseline"
    name: str
    family: str
    valid: Figures
    test: Figures


PROTOCOL = Protocol(
    [
        Route(SANDBOX, KNOWLEDGE, Charter),
        Route(MODEL, PROPOSER, Exchange),
        Route(PROPOSER, TRAINER, Proposal),
        Route(TRAINER, KNOWLEDGE, Result),
        Route(SANDBOX, KNOWLEDGE, ModelScore),
        Route(SANDBOX, USER, Baseline),
        Route(SANDBOX, USER, Freeze),
    ]
)
