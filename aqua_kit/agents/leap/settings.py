"""The `leap` block of `params.yaml`."""

from typing import Literal

from pydantic import Field, StrictBool, StrictInt

from aqua_kit.agents.llm.settings import POLICY, WHO_PLAYS
from aqua_kit.storage import Record

Severity = Literal["none", "minor", "major", "critical"]


class Roles(Record):
    alpha_miner: str = Field(POLICY, description="Proposes factors")
    evaluation_miner: str = Field(
        POLICY, description="Proposes metrics for ranking factors, and rules for the portfolio"
    )
    alpha_panel: str = Field(POLICY, description="The three reviewers of new factors")
    metric_panel: str = Field(POLICY, description="The three reviewers of metrics and portfolios")
    report: str = Field(POLICY, description="Reads recent cycles, and advises the two miners")


class Leaping(Record):
    enabled: StrictBool = Field(
        True, description="False skips this stage, and the strategy then has none of its factors"
    )
    cycles: StrictInt = Field(
        120,
        ge=1,
        le=5_000,
        description="Length of the search, in cycles of proposing and reviewing. A leap uses several at once",
    )
    candidates: StrictInt = Field(12, ge=1, le=64, description="Formulas proposed in each cycle")
    holdings: StrictInt = Field(
        60, ge=1, le=200, description="Most factors combined in a portfolio, or the pool's size if that is larger"
    )
    warmup: StrictInt = Field(16, ge=3, description="Ordinary cycles to run before the first leap is tried")
    max_horizon: StrictInt = Field(
        8, ge=0, le=32, multiple_of=2, description="Most cycles that one leap covers, an even number. 0 turns leaps off"
    )
    min_confidence: float = Field(
        0.4,
        ge=0,
        le=1,
        description="A leap is tried only if its predicted probability of being accepted is at least this",
    )
    max_uncertainty: float = Field(
        0.2, ge=0, le=1, description="A leap is tried only if the standard deviation of that prediction is at most this"
    )
    max_severity: Severity = Field(
        "major", description="Worst review finding that an accepted leap may have: none, minor, major or critical"
    )
    tolerance: float = Field(
        0.1,
        ge=0,
        le=1,
        description="Fraction by which a leap's IC and Sharpe ratio may trail those expected of ordinary cycles",
    )
    roles: Roles = Field(Roles(), description=WHO_PLAYS)

    @property
    def horizons(self) -> range:
        return range(2, self.max_horizon + 1, 2)
