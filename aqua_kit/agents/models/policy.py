"""The built-in proposer: it reads how the leading variant trained, and which changes have paid, then draws a move."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from statistics import geometric_mean
from typing import Literal

from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.knowledge import Knowledge, Variant
from aqua_kit.errors import SettingsError
from aqua_kit.forecast.network.config import WINDOWS, Config, Diff, difference
from aqua_kit.ledger.transaction import Transaction

Aim = Literal["restrain", "enlarge", "reshape"]
Direction = tuple[str, object]
"""A changed key, with whether its number rose, or else with its new value."""
_MAX_WORK = 1.6
"""Compute per step, as a multiple of the first variant's. The budget is in steps, which favours larger models."""
_MIXERS = {
    "temporal_conv": "a gated convolution finds short patterns",
    "sequence_mixer/lstm": "an LSTM carries a state through the history",
    "sequence_mixer/gru": "a GRU carries a state through the history",
    "sequence_mixer/attention": "attention picks out single earlier bars",
    "sequence_mixer/state_space": "a selective state space chooses which bars to remember",
    "feedforward": "a feedforward block multiplies features of the same bar",
}
_DIAGNOSES: dict[Aim, str] = {
    "restrain": "Variant {} peaked early and then overfitted. ",
    "enlarge": "Variant {} was still improving when its steps ran out. ",
    "reshape": "",
}


@dataclass(frozen=True)
class _Move:
    aim: Aim
    diff: Diff
    reason: str


@dataclass(frozen=True)
class PolicyProposer:
    seed: int
    wide: bool
    intraday: bool
    has_sectors: bool
    origin: str = POLICY

    def propose(self, transaction: Transaction, knowledge: Knowledge) -> m.Hypothesis | None:
        rng = Random(f"{self.seed}/{transaction.address}")
        if not knowledge.winner and any(it.failure for it in knowledge.variants.values()):
            slowest = min(knowledge.variants.values(), key=lambda it: it.config.optim.lr)
            diff = {"optim.lr": _scaled(min(slowest.config.optim.lr, 0.1), 0.1)}
            return m.Hypothesis(parent=slowest.number, diff=diff, reason="Nothing has trained yet. A smaller rate may.")
        lessons, most_work = _lessons(knowledge), _MAX_WORK * knowledge.config(0).work
        for parent in knowledge.ranking or knowledge.variants.values():
            need, options, weights = _diagnosis(parent, knowledge.charter.steps), [], []
            for move in self._moves(parent.config):
                with suppress(SettingsError):  # the move does not fit this config
                    config = parent.config.changed(move.diff)
                    if config.work <= most_work and not knowledge.has_tried(config):
                        odds = geometric_mean(lessons[it] for it in _directions(parent.config, config))
                        options.append((move, difference(parent.config, config)))
                        weights.append(_suits(move.aim, need) * odds)
            if options:
                [(move, diff)] = rng.choices(options, weights)
                context = _DIAGNOSES[need].format(parent.number) * (move.aim == need)
                return m.Hypothesis(parent=parent.number, diff=diff, reason=context + move.reason)
        return None

    def _moves(self, config: Config) -> Iterator[_Move]:
        arch, sampler, optim, loss = config.arch, config.sampler, config.optim, config.loss
        fine, readout = arch.multi_resolution.fine, arch.readout

        # A block that reads through time needs windows. They cost twice as much, so the batch is halved.
        windows: Diff = {} if sampler.history else WINDOWS | {"sampler.batch": sampler.batch // 2}

        def gate(*without: str) -> list[str]:
            return [branch for branch in readout.gate if branch not in without] or ["fine"]

        yield _Move("restrain", {"optim.lr": _scaled(optim.lr, 0.4)}, "A smaller rate fits noise more slowly.")
        yield _Move("enlarge", {"optim.lr": _scaled(optim.lr, 2)}, "A larger rate gets further in the same steps.")
        decay = _scaled(optim.weight_decay or 0.1, 3)
        yield _Move("restrain", {"optim.weight_decay": decay}, "More weight decay keeps only what recurs.")
        yield _Move("enlarge", {"optim.weight_decay": _scaled(optim.weight_decay, 0.3)}, "Less decay fits finer.")
        yield _Move("restrain", {"arch.width": arch.width - 16}, "Fewer channels leave less room for noise.")
        yield _Move("enlarge", {"arch.width": arch.width + 16}, "More channels hold more patterns.")
        yield _Move("enlarge", {"sampler.batch": sampler.batch * 3 // 2}, "A larger batch steadies the gradient.")
        yield _Move("enlarge", {"arch.multi_resolution.fine.repeat": fine.repeat + 1}, "Depth composes patterns.")
        yield _Move("restrain", {"sampler.history": sampler.history // 2}, "A shorter history has less to memorise.")
        yield _Move("reshape", {"sampler.history": sampler.history * 2}, "The signal may lie further back.")
        for block, why in _MIXERS.items():
            mixer: Diff = {"arch.multi_resolution.fine.block": [block]}
            yield _Move("reshape", mixer if block == "feedforward" else mixer | windows, f"In the fine branch, {why}.")
        scales = [2, 4] if arch.conv_stem and max(arch.conv_stem.scales) > 4 else [3, 5, 15]
        yield _Move("reshape", {"arch.conv_stem.scales": scales} | windows, "A stem may find patterns at these scales.")
        if arch.multi_resolution.coarse:
            diff: Diff = {"arch.multi_resolution.coarse": None, "arch.readout.gate": gate("coarse")}
            yield _Move("restrain", diff, "The features' own long windows may make the coarse branch needless.")
        else:
            diff = {"arch.multi_resolution.coarse.stride": 4, "arch.readout.gate": [*readout.gate, "coarse"]}
            yield _Move("enlarge", diff, "A coarse branch sees slow patterns cheaply.")
        if arch.block_repeat:
            diff = {"arch.block_repeat": None, "arch.readout.gate": gate("panel")}
            yield _Move("restrain", diff, "The state of the other symbols is one draw a bar, and easy to overfit.")
        else:
            diff = {"arch.block_repeat.times": 1, "arch.readout.gate": [*readout.gate, "panel"]}
            yield _Move("enlarge", diff, "What a feature means may depend on the state of the other symbols.")
        for pool in ("mean", "attn"):
            yield _Move(
                "reshape", {"arch.readout.pool": ["last", pool]}, "A summary of the history may add to its end."
            )
        for name, usable in {"symbol": self.wide, "time": self.intraday, "sector": self.has_sectors}.items():
            if usable and name not in readout.embed:
                yield _Move("enlarge", {"arch.readout.embed": [*readout.embed, name]}, f"Effects may differ by {name}.")
        head = "mlp" if readout.head == "swiglu" else "swiglu"
        yield _Move("reshape", {"arch.readout.head": head}, "The other head may suit the features better.")
        if loss.mse:
            yield _Move("reshape", {"loss": ["huber_csz"]}, "The largest returns may have too much say.")
        else:
            yield _Move("reshape", {"loss": ["mse"]}, "The size of returns may matter.")
        turnover = 2 * loss.turnover_reg or 0.02
        yield _Move("restrain", {"loss.turnover_reg": turnover}, "A steadier score holds less noise, and trades less.")
        if self.intraday:
            yield _Move("reshape", {"sampler.kind": "stratified_minute"}, "Each time of day should have an equal say.")


def _scaled(value: float, factor: float) -> float:
    return float(f"{value * factor:.2g}")


def _diagnosis(variant: Variant, steps: int) -> Aim:
    best = variant.result.course.best_step if variant.result else None
    if best is None or 0.4 * steps < best < 0.7 * steps:
        return "reshape"
    return "restrain" if best <= 0.4 * steps else "enlarge"


def _suits(aim: Aim, need: Aim) -> float:
    if need == "reshape":
        return 1
    return 4 if aim == need else 0.5 if aim == "reshape" else 0.1


def _lessons(knowledge: Knowledge) -> defaultdict[Direction, float]:
    """Odds above 1 for changes that beat their parents on valid, and below for those that lost or are pending."""
    places = {it.number: place for place, it in enumerate(knowledge.ranking)}
    odds: defaultdict[Direction, float] = defaultdict(lambda: 1.0)
    for it in knowledge.variants.values():
        won = places.get(it.number, len(places)) < places.get(it.hypothesis.parent, len(places))
        for direction in _directions(knowledge.config(it.hypothesis.parent), it.config):
            odds[direction] = min(max(odds[direction] * (5 if won else 0.2), 0.01), 25)
    return odds


def _directions(parent: Config, config: Config) -> list[Direction]:
    old = difference(config, parent)
    return [
        (key, new > old[key] if isinstance(new, int | float) and old.get(key) is not None else str(new))
        for key, new in difference(parent, config).items()
    ]
