"""The `mine` block of `params.yaml`."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt, field_validator

from aqua_kit.agents.llm.settings import POLICY, WHO_PLAYS
from aqua_kit.brain.settings import Brain
from aqua_kit.errors import FormulaError
from aqua_kit.formula.libraries import LibraryName
from aqua_kit.formula.parser import check_syntax
from aqua_kit.storage import Record


class Roles(Record):
    plan: str = Field(POLICY, description="Chooses the mechanisms that each run explores")
    propose: str = Field(POLICY, description="States hypotheses, and writes and revises formulas")
    review: str = Field(POLICY, description="Adds warnings to those of the built-in review")


class Mining(Record):
    goal: str = Field(
        "",
        max_length=2_000,
        description="Your research question, in words, which steers the search. Empty for a broad search",
    )
    events: dict[Annotated[str, Field(pattern=r"^[a-z]\w{0,39}$")], str] = Field(
        {}, description="Your own events to study, as name and trigger formula: {gap_down: 'returns < -0.05'}"
    )
    objective: Literal["returns", "ic", "residual_ic", "brain_local", "brain_remote"] = Field(
        "returns",
        description="Score to maximise: returns, ic, residual_ic (styles removed), brain_local or brain_remote",
    )
    libraries: list[LibraryName] = Field(
        [], description="Factor libraries to test before the search's own ideas: alpha158, alpha101"
    )
    runs: StrictInt = Field(
        6, ge=1, le=1_000, description="Rounds of search. Each is planned from the results of the earlier ones"
    )
    pipelines: StrictInt = Field(
        60, ge=0, le=10_000, description="Hypotheses tested in each run. The stage's time grows with runs × pipelines"
    )
    in_flight: StrictInt = Field(
        10, ge=1, le=64, description="Hypotheses in progress at once. Unlike workers, it changes the results"
    )
    candidates: StrictInt = Field(
        16,
        ge=1,
        le=64,
        description="Formulas drafted for each hypothesis. Rounds of revision halve them until one is left",
    )
    widening: float = Field(
        7.0, gt=0, description="Breadth of the search: up to this × √(hypotheses tested) start a new line of ideas"
    )
    reward: Literal["train", "held"] = Field(
        "train", description="Gain that steers the search: train, or held (the lesser of the gains on train and valid)"
    )
    max_correlation: float = Field(
        0.85,
        gt=0,
        le=1,
        description="Highest correlation allowed between two factors. Above it, only the better one stays",
    )
    min_train_t: float = Field(
        3.0, ge=0, description="Lowest t-statistic of a new factor's gain on train. Higher admits fewer lucky factors"
    )
    min_valid_t: float = Field(
        0.0, description="On valid, the gain must keep its sign and have a t-statistic above this"
    )
    pool_size: StrictInt = Field(
        100, ge=1, le=500, description="Most factors in the pool. When it is full, the least useful is dropped"
    )
    shrinkage: float = Field(
        1.5, gt=0, description="Ridge penalty on the weights of the standardised factors. Higher shrinks them more"
    )
    half_life: float | None = Field(
        0.3,
        ge=0.01,
        description="Half-life of the sample weights, as a fraction of the fitting period. Null: equal weights",
    )
    roles: Roles = Field(Roles(), description=WHO_PLAYS)
    brain: Brain = Field(Brain(), description="WorldQuant BRAIN's settings, for the two brain objectives")

    @field_validator("events")
    @classmethod
    def _are_formulas(cls, events: dict[str, str]) -> dict[str, str]:
        for name, trigger in events.items():
            try:
                check_syntax(trigger)
            except FormulaError as error:
                raise ValueError(f"{name} is no formula:\n{error}") from None
        return events
