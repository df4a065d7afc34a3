"""The `train` block of `params.yaml`."""

from typing import Literal, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.errors import AquaError
from aqua_kit.forecast.network.config import MLP, Config, Diff
from aqua_kit.formula.parser import check_syntax
from aqua_kit.storage import Record

BaselineName = Literal["features", "ridge", "lightgbm", "lstm", "xlstm", "gru"]
_PASSES, _LEAST_STEPS, _MOST_STEPS = 3, 150, 1_500


class Roles(Record):
    propose: str = Field(POLICY, description="Who proposes config diffs: `policy`, or a name under llm.models")


class Training(Record):
    enabled: StrictBool = Field(True, description="False skips the work, and the report says so")
    variants: StrictInt = Field(6, ge=1, le=5_000, description="Configs trained, the starting one included")
    seeds: StrictInt = Field(
        3, ge=1, le=32, description="Networks averaged; a variant must win by more than they differ"
    )
    refits: StrictInt = Field(
        4, ge=0, le=100, description="Fits for the strategy over development, and as often later; 0 keeps the winner's"
    )
    steps: StrictInt | None = Field(
        None,
        ge=1,
        le=10_000_000,
        description="Training steps of a network; null for 3 passes over its labels (150 to 1,500)",
    )
    base: Literal["mlp", "hybrid"] = Field("hybrid", description="The config to start from; `init` chooses mlp")
    start: Diff = Field({}, description="A diff from that config to the first variant")
    diffs: list[Diff] = Field([], description="Diffs of your own from the first variant, tried before the proposer's")
    features: list[str] = Field([], max_length=200, description="Formulas of your own, beside the standard features")
    mined_factors: StrictBool = Field(False, description="Add the frozen pool's factors as features")
    baselines: list[BaselineName] = Field(
        ["features", "ridge", "lightgbm"], description="Also lstm, xlstm and gru, which each take a variant's steps"
    )
    in_flight: StrictInt = Field(2, ge=1, le=64, description="Variants in training at once; it changes the search")
    device: Literal["cpu", "cuda"] = Field("cpu", description="CUDA trains in bf16 where the GPU has it")
    processes: StrictInt = Field(1, ge=1, le=64, description="Processes that share each batch; with CUDA, one per GPU")
    threads: StrictInt = Field(1, ge=1, le=256, description="Torch threads per variant; it changes the last digits")
    roles: Roles = Roles()

    @model_validator(mode="after")
    def _diffs_and_features_are_sound(self) -> Self:
        if len(self.diffs) >= self.variants:
            raise ValueError(f"variants must be at least {len(self.diffs) + 1}, to try the start and every diff")
        try:
            for number, diff in enumerate([{}, *self.diffs]):
                self.first.changed(diff, f"diff {number}")
            for formula in self.features:
                check_syntax(formula)
        except AquaError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return self

    @property
    def first(self) -> Config:
        return Config().changed(MLP if self.base == "mlp" else {}).changed(self.start, "start")

    def steps_for(self, labels: int) -> int:
        return self.steps or min(max(_PASSES * labels // self.first.sampler.batch, _LEAST_STEPS), _MOST_STEPS)
