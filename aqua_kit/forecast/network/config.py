"""The config language. A hypothesis is one diff over a sampler, an architecture, a loss and an optimizer."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictInt, model_validator

from aqua_kit.errors import SettingsError
from aqua_kit.plugins.plugin import OR_A_PLUGIN, PREFIX
from aqua_kit.storage import Record, validated

Diff = dict[str, Any]
"""New values by key, nested or dotted. A list replaces the old one, and null removes an optional part."""

BlockName = Literal[
    "temporal_conv",
    "temporal_conv/depthwise",
    "sequence_mixer/lstm",
    "sequence_mixer/gru",
    "sequence_mixer/xlstm",
    "sequence_mixer/attention",
    "sequence_mixer/state_space",
    "cross_entity_mixer",
    "feedforward",
]
Blocks = Annotated[list[Annotated[BlockName, OR_A_PLUGIN]], Field(min_length=1, max_length=4)]
Count = Annotated[StrictInt, Field(ge=1, le=8)]

MAX_ACTIVATIONS = 50_000_000
"""Cells of a batch × width × layers. A step at this limit holds a few GB."""
MAX_WEIGHTS = 5_000_000
"""Width² × the matrices of every layer: a bound that needs no network to be built."""
MLP: Diff = {
    "sampler": {"history": 0, "bars": 1, "symbols": 16},
    "arch": {"conv_stem": None, "multi_resolution.coarse": None, "block_repeat": None, "readout.gate": ["fine"]},
    "loss": ["mse"],
    "optim.weight_decay": 0.1,
}
"""From the hybrid to a network that reads one row of features. Its batches are cheaper, and from many more dates."""
WINDOWS: Diff = {"sampler.history": 16, "sampler.bars": 16, "sampler.symbols": 5}
"""Gives a config that has no history enough of one for a block that reads through time."""
_SEALED = ("sandbox", "split", "splits", "features", "input", "label", "labels", "evaluator", "eval", "costs", "book")


class Sampler(Record):
    kind: Literal["uniform", "stratified_minute"] = Field(
        "uniform",
        description="How training windows are drawn: `uniform`, or `stratified_minute` for evenly by time of day",
    )
    history: StrictInt = Field(
        24, ge=0, le=256, description="Fewest past bars that the network sees before a prediction"
    )
    bars: StrictInt | None = Field(
        None, ge=1, le=512, description="Bars predicted in each training window. Null: 2 × history"
    )
    batch: StrictInt = Field(2_048, ge=64, le=65_536, description="Batch size, in predictions for each gradient step")
    symbols: StrictInt = Field(20, ge=5, le=512, description="Symbols drawn for each window")

    @property
    def span(self) -> int:
        """Bars predicted in each window, after its history."""
        return self.bars or max(2 * self.history, 1)


class Stem(Record):
    scales: list[Annotated[StrictInt, Field(ge=2, le=64)]] = Field(
        [3, 5, 15], min_length=1, max_length=4, description="Kernel lengths of the causal convolutions, in bars"
    )


class Fine(Record):
    repeat: Count = Field(1, description="Times the blocks repeat")
    block: Blocks = Field(["feedforward"], description="Blocks of the fine branch, which runs on every bar")


class Coarse(Record):
    stride: StrictInt = Field(4, ge=2, le=32, description="Bars averaged into each step of the coarse branch")
    repeat: Count = Field(1, description="Times the blocks repeat")
    block: Blocks = Field(
        ["sequence_mixer/attention"], description="Blocks of the coarse branch, which reads completed steps only"
    )


class Resolutions(Record):
    fine: Fine = Fine()
    coarse: Coarse | None = Coarse()
    fuse: Literal["cross_attention", "latest"] = Field(
        "cross_attention", description="How the fine branch reads the coarse one"
    )


class PanelStage(Record):
    times: Count = Field(1, description="Times the blocks repeat")
    block: Blocks = Field(["cross_entity_mixer"], description="Blocks that run after the two branches are fused")


class Readout(Record):
    gate: list[Literal["fine", "coarse", "panel"]] = Field(
        ["fine", "panel"], min_length=1, max_length=3, description="Branches that a learned gate mixes"
    )
    pool: list[Literal["last", "mean", "attn"]] = Field(
        ["last"], min_length=1, max_length=3, description="How the past bars are pooled"
    )
    embed: list[Literal["symbol", "time", "sector"]] = Field([], max_length=3, description="Learned embeddings to add")
    head: Literal["mlp", "swiglu"] = Field("swiglu", description="Output layer, which gives the score")


class Architecture(Record):
    width: StrictInt = Field(32, ge=16, le=512, multiple_of=16, description="Hidden size, in channels")
    conv_stem: Stem | None = Stem()
    multi_resolution: Resolutions = Resolutions()
    block_repeat: PanelStage | None = PanelStage()
    readout: Readout = Readout()

    @model_validator(mode="after")
    def _gates_what_there_is(self) -> Self:
        for branch, part in {"coarse": self.multi_resolution.coarse, "panel": self.block_repeat}.items():
            if branch in self.readout.gate and part is None:
                raise ValueError(f"readout.gate names the {branch} branch, which is null")
        if self.block_repeat and "panel" not in self.readout.gate:
            raise ValueError("block_repeat would have no effect, since readout.gate lacks panel")
        if self.multi_resolution.coarse and self.readout.gate == ["fine"]:
            raise ValueError("the coarse branch would have no effect, since readout.gate has only fine")
        return self

    @property
    def plugins(self) -> list[str]:
        """Its blocks that are plug-ins, as `plugin/NAME`."""
        parts = (self.multi_resolution.fine, self.multi_resolution.coarse, self.block_repeat)
        return [name for part in parts if part for name in part.block if name.startswith(PREFIX)]

    @property
    def reads_history(self) -> bool:
        blocks = {*self.multi_resolution.fine.block, *(self.block_repeat.block if self.block_repeat else ())}
        through_time = blocks - {"feedforward", "cross_entity_mixer", *self.plugins}
        return bool(through_time or self.conv_stem or self.multi_resolution.coarse or self.readout.pool != ["last"])

    @property
    def layers(self) -> float:
        """Blocks, each counted by the share of the bars that it runs on."""
        fine, coarse, panel = self.multi_resolution.fine, self.multi_resolution.coarse, self.block_repeat
        return (
            1
            + bool(self.conv_stem)
            + fine.repeat * len(fine.block)
            + (1 + coarse.repeat * len(coarse.block) / coarse.stride if coarse else 0)
            + (panel.times * len(panel.block) if panel else 0)
        )


class Loss(Record):
    spearman_ic: float = Field(1.0, ge=0, le=100, description="Weight of the differentiable rank IC")
    huber_csz: float = Field(0.0, ge=0, le=100, description="Weight of the Huber loss on cross-sectional z-scores")
    mse: float = Field(0.0, ge=0, le=100, description="Weight of the squared error")
    turnover_reg: float = Field(
        0.0, ge=0, le=100, description="Weight of a penalty on the score's change from bar to bar"
    )

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if not (self.spearman_ic or self.huber_csz or self.mse):
            raise ValueError("spearman_ic, huber_csz or mse must be above 0")
        return self


class Optimizer(Record):
    kind: Literal["adamw"] = Field("adamw", description="The optimizer")
    lr: float = Field(0.005, gt=0, description="Peak learning rate")
    weight_decay: float = Field(1.0, ge=0, description="AdamW's weight decay, applied to matrices only")
    schedule: Literal["cosine", "constant"] = Field(
        "cosine", description="Learning rate schedule, after a short warm-up"
    )


class Config(Record):
    sampler: Sampler = Sampler()
    arch: Architecture = Architecture()
    loss: Loss = Loss()
    optim: Optimizer = Optimizer()

    @model_validator(mode="after")
    def _fits(self) -> Self:
        sampler, arch = self.sampler, self.arch
        if (coarse := arch.multi_resolution.coarse) and coarse.stride > sampler.history > 0:
            raise ValueError(f"A coarse stride of {coarse.stride} is longer than sampler.history")
        if arch.reads_history and not sampler.history:
            raise ValueError(
                "This architecture reads earlier bars, and sampler.history is 0. Set sampler.history and sampler.bars, "
                "or start from train.base: hybrid"
            )
        if self.loss.turnover_reg and sampler.span < 2:
            raise ValueError("turnover_reg compares consecutive bars, so sampler.bars must be at least 2")
        depth = arch.layers + (coarse.repeat * len(coarse.block) if coarse else 0)
        weights = arch.width**2 * (8 * depth + (sum(arch.conv_stem.scales) if arch.conv_stem else 0))
        activations = self.work * max(sampler.symbols * sampler.span / sampler.batch, 1)
        for what, size, limit in [("weights", weights, MAX_WEIGHTS), ("activations", activations, MAX_ACTIVATIONS)]:
            if size > limit:
                raise ValueError(
                    f"The model would have up to {size:,.0f} {what}, and the limit is {limit:,}. Lower the width, the "
                    "repeats or the batch"
                )
        return self

    @property
    def work(self) -> float:
        """The activations of a batch, in rough proportion to the time that a step takes."""
        return self.sampler.batch * (1 + self.sampler.history / self.sampler.span) * self.arch.width * self.arch.layers

    def changed(self, diff: Diff, origin: str = "The diff") -> "Config":
        values = self.model_dump()
        for key, value in changes(diff):
            first, *rest = key.split(".")
            if first in _SEALED:
                raise SettingsError(
                    f"{origin} touches `{first}`, which is sealed: variants are comparable only on the same splits, "
                    "features, label and evaluator. A diff may change sampler, arch, loss and optim."
                )
            values = _set(values, [first, *rest], value)
        return validated(Config, values, origin)


def changes(diff: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A diff as dotted keys. As in the paper, `arch` may be a list of its parts, and `loss` a list of its terms."""
    for name, value in diff.items():
        key = f"{prefix}{name}"
        if key.count(".") > 4:
            raise SettingsError(f"No key of a config is as deep as {key[:80]}.")
        if key == "arch" and isinstance(value, list) and all(isinstance(part, dict) for part in value):
            value = {"conv_stem": None, "block_repeat": None} | {k: v for part in value for k, v in part.items()}
        if key == "loss" and isinstance(value, list):
            weights = {str(term): 0.05 if term == "turnover_reg" else 1.0 for term in value}
            value = {term: 0.0 for term, field in Loss.model_fields.items() if field.annotation is float} | weights
        if isinstance(value, dict) and value:
            yield from changes(value, f"{key}.")
        else:
            yield key, value


def _set(values: Any, path: list[str], value: Any) -> Any:
    inner = values if isinstance(values, dict) else {}
    if not path:
        return inner if value == {} else value
    return inner | {path[0]: _set(inner.get(path[0]), path[1:], value)}


def difference(before: Config, after: Config) -> Diff:
    old = dict(changes(before.model_dump()))
    return {key: value for key, value in changes(after.model_dump()) if key not in old or old[key] != value}


class LearningCurve(Record):
    """How the training of a config went."""

    curve: dict[int, float]
    """The IC on the early-stopping slice, by step."""
    best_step: int | None
    failure: str | None
