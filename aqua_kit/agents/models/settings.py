"""The `train` block of `params.yaml`."""

from typing import Literal, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from aqua_kit.agents.llm.settings import POLICY, WHO_PLAYS
from aqua_kit.errors import AquaError
from aqua_kit.forecast.network.config import MLP, Config, Diff
from aqua_kit.formula.parser import check_syntax
from aqua_kit.storage import Record

BaselineName = Literal["features", "ridge", "lightgbm", "lstm", "xlstm", "gru"]
_PASSES, _LEAST_STEPS, _MOST_STEPS = 3, 150, 1_500


class Roles(Record):
    propose: str = Field(POLICY, description="Proposes changes to the network's config")


class Training(Record):
    enabled: StrictBool = Field(True, description="False skips this stage, and the strategy then has no network")
    variants: StrictInt = Field(
        6, ge=1, le=5_000, description="Number of network configs to train and compare, including the first"
    )
    seeds: StrictInt = Field(
        3,
        ge=1,
        le=32,
        description="Networks trained and averaged for each config. More are slower, and tell luck from skill better",
    )
    refits: StrictInt = Field(
        4,
        ge=0,
        le=100,
        description="Walk-forward refits before the holdout, continued at that interval. 0 never refits",
    )
    steps: StrictInt | None = Field(
        None,
        ge=1,
        le=10_000_000,
        description="Gradient steps for each network. Null: 3 epochs, but from 150 to 1,500 steps",
    )
    base: Literal["mlp", "hybrid"] = Field(
        "hybrid", description="Architecture to start from: mlp, or hybrid (slower, and reads a window of past bars)"
    )
    start: Diff = Field({}, description="Changes to that base for the first variant, such as {optim.lr: 0.002}")
    diffs: list[Diff] = Field(
        [], description="Your own variants, each as changes to the first. They are trained before any proposed one"
    )
    features: list[str] = Field(
        [], max_length=200, description="Your own formulas, added to the network's standard input features"
    )
    mined_factors: StrictBool = Field(False, description="True adds the mined factors to the network's inputs")
    baselines: list[BaselineName] = Field(
        ["features", "ridge", "lightgbm"],
        description="Simpler models to compare with. Also available, and slower: lstm, xlstm, gru",
    )
    in_flight: StrictInt = Field(
        2, ge=1, le=64, description="Variants in progress at once. Unlike workers, it changes the results"
    )
    device: Literal["cpu", "cuda"] = Field("cpu", description="cpu or cuda. CUDA trains in bf16 if the GPU supports it")
    processes: StrictInt = Field(
        1, ge=1, le=64, description="Processes that share each training batch. With cuda, each needs its own GPU"
    )
    threads: StrictInt = Field(
        1, ge=1, le=256, description="PyTorch threads for each variant. It changes the weights' last digits"
    )
    roles: Roles = Field(Roles(), description=WHO_PLAYS)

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
