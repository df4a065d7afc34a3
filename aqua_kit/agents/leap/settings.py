"""The `leap` block of `params.yaml`."""

from typing import Literal

from pydantic import Field, StrictBool, StrictInt

from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.storage import Record

Severity = Literal["none", "minor", "major", "critical"]


class Roles(Record):
    alpha_miner: str = Field(POLICY, description="Who proposes factors: `policy`, or a name under llm.models")
    evaluation_miner: str = Field(POLICY, description="Who proposes metrics, and the portfolio's rules")
    alpha_panel: str = Field(POLICY, description="Who plays the three evaluators of factors")
    metric_panel: str = Field(POLICY, description="Who plays the three evaluators of metrics and portfolios")
    report: str = Field(POLICY, description="Who advises the two miners")


class Leaping(Record):
    enabled: StrictBool = Field(True, description="False skips the work, and the report says so")
    cycles: StrictInt = Field(120, ge=1, le=5_000, description="Budget in cycles; a leap uses up several at once")
    candidates: StrictInt = Field(12, ge=1, le=64, description="Formulas that the alpha miner proposes in each cycle")
    holdings: StrictInt = Field(60, ge=1, le=200, description="Most factors in a portfolio, unless the pool has more")
    warmup: StrictInt = Field(16, ge=3, description="Ordinary cycles before the first leap may be tried")
    max_horizon: StrictInt = Field(
        8, ge=0, le=32, multiple_of=2, description="Most cycles in one leap, an even number; 0 never leaps"
    )
    min_confidence: float = Field(0.4, ge=0, le=1, description="Lowest predicted probability of a commit to try a leap")
    max_uncertainty: float = Field(
        0.2, ge=0, le=1, description="Highest standard deviation among the predictor's samples"
    )
    max_severity: Severity = Field("major", description="Worst finding of a panel with which a leap may commit")
    tolerance: float = Field(
        0.1, ge=0, le=1, description="Share by which a leap may fall short of what ordinary cycles would reach"
    )
    roles: Roles = Roles()

    @property
    def horizons(self) -> range:
        return range(2, self.max_horizon + 1, 2)
