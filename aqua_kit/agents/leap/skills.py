"""The predictor's skills: rules learned from the outcomes of recent leaps. They are separate from the evaluators'."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.guidance import MAX_SUPPORT, Channels
from aqua_kit.agents.leap.history import Step

_RECENT_STEPS = 32
"""Older outcomes are forgotten, so that a skill or a horizon that failed in another regime is tried again."""
_SPAWN_AFTER = 2
_MIN_SUCCESS = 0.35
_PRIOR_LEAPS = 4
"""The network's confidence counts as this many leaps beside those on record."""


@dataclass(frozen=True)
class Skill:
    uses: int = 0
    successes: int = 0
    """Leaps that used it, passed all four gates and saved cycles."""

    @property
    def trusted(self) -> bool:
        return (self.successes + 1) / (self.uses + 2) >= _MIN_SUCCESS


def pattern(trajectory: Sequence[Step]) -> str:
    """A label for the search's recent progress, by which rollbacks are grouped."""
    steps = trajectory[-4:]
    growing = sum(step.admitted for step in steps) >= len(steps)
    steady = len({step.state.metric_guidance.breadth for step in steps}) == 1
    return f"{'growing' if growing else 'dry'} and {'steady' if steady else 'shifting'}"


class Skills:
    def __init__(self, steps: Sequence[Step]):
        self.records: dict[str, Skill] = {}
        self.rollbacks: Counter[str] = Counter()
        """By the pattern in which each happened."""
        self._outcomes: list[tuple[m.Option, m.Fault | None]] = []
        trajectory: list[Step] = []
        for index, step in enumerate(steps):
            if (leap := step.outcome.leap) and index >= len(steps) - _RECENT_STEPS:
                self._outcomes.append((leap, step.outcome.fault))
                self.rollbacks[pattern(trajectory)] += not step.committed
                for name in leap.skills:
                    old = self.records.get(name, Skill())
                    self.records[name] = Skill(old.uses + 1, old.successes + step.committed)
            trajectory += [step] * step.committed
        self._pattern = pattern(trajectory)

    def calibrated(self, confidence: float, horizon: int) -> float:
        committed = [fault is None for leap, fault in self._outcomes if leap.horizon == horizon]
        return (sum(committed) + _PRIOR_LEAPS * confidence) / (len(committed) + _PRIOR_LEAPS)

    def applied(self, channels: Channels) -> tuple[Channels, list[str]]:
        """A forecast after each trusted skill that fits the moment, and the names of those that changed it."""
        fitting: dict[str, Callable[[Channels], Channels]] = {
            "aggregation: drop edits that one cycle would make": _without_stray_edits,
            "consistency: drop what advice and brief dispute": _without_disputes,
        }
        if self._outcomes and (fault := self._outcomes[-1][1]):
            on_factors = fault.gate == "L2" or "alpha" in fault.reason or "factors" in fault.reason
            fitting[f"diagnosis: {fault.reason}"] = _exploring if on_factors else _holding_the_rules
        if self.rollbacks[self._pattern] >= _SPAWN_AFTER:
            fitting[f"trajectory: {self._pattern}"] = _holding_the_rules
        used: list[str] = []
        for name, skill in fitting.items():
            if self.records.get(name, Skill()).trusted and (changed := skill(channels)) != channels:
                channels, used = changed, [*used, name]
        return channels, used


def _edited(channels: Channels, keeps: Callable[[str, str, int], bool]) -> Channels:
    """With only the edits of sets for which `keeps(channel, tag, support)` holds."""
    told = channels.model_dump()
    for channel in told:
        edits = _edits(channels, channel)
        told[channel][_set_of(channel)] = {tag: n for tag, n in edits.items() if keeps(channel, tag, n)}
    return Channels.model_validate(told)


def _set_of(channel: str) -> str:
    return "focus" if channel.startswith("alpha") else "measures"


def _edits(channels: Channels, channel: str) -> dict[str, int]:
    return getattr(getattr(channels, channel), _set_of(channel))


def _without_stray_edits(channels: Channels) -> Channels:
    strongest = {name: max(map(abs, _edits(channels, name).values()), default=0) for name, _ in channels}
    return _edited(channels, lambda channel, tag, support: abs(support) > 1 or strongest[channel] < MAX_SUPPORT)


def _without_disputes(channels: Channels) -> Channels:
    def agreed(channel: str, tag: str, support: int) -> bool:
        side = channel.partition("_")[0]
        return _edits(channels, f"{side}_advice").get(tag, 0) * _edits(channels, f"{side}_brief").get(tag, 0) >= 0

    return _edited(channels, agreed)


def _with(channels: Channels, side: str, **fields: Any) -> Channels:
    names = (f"{side}_advice", f"{side}_brief")
    return channels.model_copy(update={name: getattr(channels, name).model_copy(update=fields) for name in names})


def _holding_the_rules(channels: Channels) -> Channels:
    return _with(channels, "metric", breadth=None, max_correlation=None)


def _exploring(channels: Channels) -> Channels:
    return _with(channels, "alpha", explore=0.7)
