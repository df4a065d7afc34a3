"""The `mine` block of `params.yaml`."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt, field_validator

from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.brain.settings import Brain
from aqua_kit.errors import FormulaError
from aqua_kit.formula.libraries import LibraryName
from aqua_kit.formula.parser import check_syntax
from aqua_kit.storage import Record


class Roles(Record):
    plan: str = Field(POLICY, description="Who plans each run: `policy`, or a name under llm.models")
    propose: str = Field(POLICY, description="Who states hypotheses, and writes and revises formulas")
    review: str = Field(POLICY, description="Who adds warnings to the reviewer's own checks")


class Mining(Record):
    goal: str = Field("", max_length=2_000, description="The research question in words; empty for a broad search")
    events: dict[Annotated[str, Field(pattern=r"^[a-z]\w{0,39}$")], str] = Field(
        {}, description="Events of your own: a name and its trigger formula"
    )
    objective: Literal["returns", "ic", "residual_ic", "brain_local", "brain_remote"] = Field(
        "returns", description="The aim: returns, ic, residual_ic (styles removed), brain_local or brain_remote"
    )
    libraries: list[LibraryName] = Field([], description="Libraries whose formulas are tried first: alpha158, alpha101")
    runs: StrictInt = Field(6, ge=1, le=1_000, description="Rounds of plan, search and record")
    pipelines: StrictInt = Field(60, ge=0, le=10_000, description="Hypotheses tested in each run, each by a tournament")
    in_flight: StrictInt = Field(10, ge=1, le=64, description="Pipelines in progress at once; it changes the search")
    candidates: StrictInt = Field(16, ge=1, le=64, description="Formulas in a tournament's first pass")
    widening: float = Field(7.0, gt=0, description="The scheduler's k: the root may open k × √visits lineages")
    reward: Literal["train", "held"] = Field(
        "train", description="The gain that is rewarded: train, or held (capped by the gain on valid)"
    )
    max_correlation: float = Field(
        0.85, gt=0, le=1, description="Highest correlation between two factors; of a closer pair, the better stays"
    )
    min_train_t: float = Field(3.0, ge=0, description="Lowest t-statistic of a factor's gain on train")
    min_valid_t: float = Field(0.0, description="The gain on valid needs the same sign, and a t-statistic above this")
    pool_size: StrictInt = Field(100, ge=1, le=500, description="Most factors kept; the least useful is evicted first")
    shrinkage: float = Field(1.5, gt=0, description="Ridge penalty on the pool's weights; exposures have variance 1")
    half_life: float | None = Field(
        0.3, ge=0.01, description="Half-life of the sample weights, as a fraction of the fitting period"
    )
    roles: Roles = Roles()
    brain: Brain = Brain()

    @field_validator("events")
    @classmethod
    def _are_formulas(cls, events: dict[str, str]) -> dict[str, str]:
        for name, trigger in events.items():
            try:
                check_syntax(trigger)
            except FormulaError as error:
                raise ValueError(f"{name} is no formula:\n{error}") from None
        return events
