"""The built-in proposer: it reads how the leading variant trained, and which changes have paid, then draws a move."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Literal

from aqua_kit.errors import SettingsError
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.llm.settings import POLICY
from aqua_kit.models import messages as m
from aqua_kit.models.config import Config, Diff, difference
from aqua_kit.models.knowledge import Knowledge, Variant

Aim = Literal["restrain", "enlarge", "reshape"]
_MAX_WORK = 1.6
"""Of the first variant's. The budget is in steps, so a larger model would otherwise buy its win with time."""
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
        for parent in knowledge.ranking or knowledge.variants.values():
            need, options = _diagnosis(parent, knowledge.charter.steps), []
            for move in self._moves(parent.config):
                with suppress(SettingsError):  # the move does not fit this config
                    config = parent.config.changed(move.diff)
                    if not knowledge.has_tried(config) and config.work <= _MAX_WORK * knowledge.config(0).work:
                        options.append((move, difference(parent.config, config)))
            if options:
                weights = [_fit(move.aim, need) * _record(diff, parent.config, knowledge) for move, diff in options]
                [(move, diff)] = rng.choices(options, weights)
                context = _DIAGNOSES[need].format(parent.number) * (move.aim == need)
                return m.Hypothesis(parent=parent.number, diff=diff, reason=context + move.reason)
        return None

    def _moves(self, config: Config) -> Iterator[_Move]:
        arch, sampler, optim, loss = config.arch, config.sampler, config.optim, config.loss
        fine, readout = arch.multi_resolution.fine, arch.readout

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
            yield _Move("reshape", {"arch.multi_resolution.fine.block": [block]}, f"In the fine branch, {why}.")
        scales = [2, 4] if arch.conv_stem and max(arch.conv_stem.scales) > 4 else [3, 5, 15]
        yield _Move("reshape", {"arch.conv_stem.scales": scales}, "The stem may be looking at the wrong scales.")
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
        yield _Move("reshape", {"loss.huber_csz": 0.0 if loss.huber_csz else 1.0}, "The size of returns may matter.")
        turnover = 2 * loss.turnover_reg or 0.02
        yield _Move(
            "restrain", {"loss.turnover_reg": turnover}, "A steadier score is less of it noise, and trades less."
        )
        if self.intraday:
            yield _Move("reshape", {"sampler.kind": "stratified_minute"}, "Each time of day should have an equal say.")


def _scaled(value: float, factor: float) -> float:
    return float(f"{value * factor:.2g}")


def _diagnosis(variant: Variant, steps: int) -> Aim:
    best = variant.result.course.best_step if variant.result else None
    return (
        "reshape"
        if best is None
        else "restrain"
        if best <= 0.4 * steps
        else "enlarge"
        if best >= 0.7 * steps
        else "reshape"
    )


def _fit(aim: Aim, need: Aim) -> float:
    return 4 if aim == need else 0.5 if aim == "reshape" or need == "reshape" else 0.1


def _record(diff: Diff, parent: Config, knowledge: Knowledge) -> float:
    """Above 1 if changes this way have beaten their parents on valid, and below if they lost or are pending."""
    places, odds = {it.number: place for place, it in enumerate(knowledge.ranking)}, 1.0
    for earlier in knowledge.variants.values():
        before = earlier.hypothesis.parent
        if shared := _directions(diff, parent) & _directions(earlier.hypothesis.diff, knowledge.config(before)):
            won = places.get(earlier.number, len(places)) < places.get(before, len(places))
            odds *= (3 if won else 0.2) ** (len(shared) / len(diff))
    return odds


def _directions(diff: Diff, parent: Config) -> set[tuple[str, object]]:
    """Each changed key, with whether a number rose, or else with its new value."""
    config = parent.changed(diff)
    old = difference(config, parent)
    return {
        (key, new > old[key] if isinstance(new, int | float) and old.get(key) is not None else str(new))
        for key, new in difference(parent, config).items()
    }
