"""The research state of the dual loop. It is a value, so a scratch transaction can't touch its parent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple

from pydantic_core import to_jsonable_python

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.guidance import AlphaGuidance, MetricGuidance, aggregate
from aqua_kit.agents.leap.metrics import STARTING
from aqua_kit.ledger.packets import Packet
from aqua_kit.metrics.figures import score
from aqua_kit.sandbox.scores import Composite, OpenSplit
from aqua_kit.storage import digest

_SKILL_MEMORY = 5
"""A standard is the plain mean of its first few figures, and a moving average after."""


class Quality(NamedTuple):
    """Each is the lesser of its figures on train and valid."""

    factors: float
    """The IC of their blend."""
    portfolio: float
    """Its net Sharpe."""


@dataclass(frozen=True)
class State:
    cycle: int = 0
    library: Mapping[str, m.Member] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=lambda: dict.fromkeys(STARTING, 0.0))
    """The active ones, with their correlations with training Sharpe."""
    holdings: tuple[str, ...] = ()
    composites: Mapping[OpenSplit, Composite] = field(default_factory=dict)
    alpha_guidance: AlphaGuidance = field(default_factory=AlphaGuidance)
    """All that the miner has been told, aggregated."""
    metric_guidance: MetricGuidance = field(default_factory=MetricGuidance)
    skills: Mapping[str, Mapping[str, m.Standard]] = field(default_factory=dict)
    """Each evaluator's own. The predictor's are no part of the state, since it learns from rollbacks too."""

    @cached_property
    def hash(self) -> str:
        parts = {it.name: getattr(self, it.name) for it in fields(self)}
        # With the keys that their packets had, since a later version may add some.
        for name in ("library", "composites"):
            parts[name] = {key: it.model_dump(exclude_unset=True) for key, it in parts[name].items()}
        return digest(to_jsonable_python(parts))

    @cached_property
    def quality(self) -> Quality:
        composites = self.composites.values()
        return Quality(min(it.ic for it in composites), min(it.sharpe_net for it in composites))

    @property
    def weighted(self) -> bool:
        """False in a ledger of format 1, which held each selection at once, in equal weights."""
        return any(it.weights for it in self.composites.values())

    @property
    def weights(self) -> dict[str, float]:
        """By holding."""
        return dict(zip(self.holdings, self.composites["train"].weights or [1.0] * len(self.holdings), strict=True))

    def after(self, packets: Iterable[Packet]) -> "State":
        state = self
        for packet in packets:
            state = state._after(packet)
        return state

    def _after(self, packet: Packet) -> "State":
        match packet.kind:
            case m.AlphaAdvice.kind:
                return replace(self._told(packet.read(m.AlphaAdvice).guidance), cycle=self.cycle + 1)
            case m.AlphaForecast.kind:
                alpha = packet.read(m.AlphaForecast)
                return replace(self._told(alpha.advice)._told(alpha.brief), cycle=self.cycle + alpha.horizon)
            case m.MetricAdvice.kind:
                return self._told(packet.read(m.MetricAdvice).guidance)
            case m.MetricForecast.kind:
                metric = packet.read(m.MetricForecast)
                return self._told(metric.advice)._told(metric.brief)
            case m.AlphaBrief.kind:
                return self._told(packet.read(m.AlphaBrief).guidance)
            case m.MetricBrief.kind:
                return self._told(packet.read(m.MetricBrief).guidance)
            case m.AlphaReport.kind | m.MetricReport.kind:
                return self._taught(packet.sender, packet.body["lessons"])
            case m.Admission.kind:
                return replace(
                    self, library={**self.library, **{it.name: it for it in packet.read(m.Admission).members}}
                )
            case m.Selection.kind:
                selection = packet.read(m.Selection)
                library = {name: it for name, it in self.library.items() if name not in selection.evicted}
                holdings = self.holdings if self.weighted else tuple(selection.holdings)
                return replace(self, library=library, metrics=selection.metrics, holdings=holdings)
            case m.Adoption.kind:
                held = packet.read(m.Adoption)
                return replace(
                    self, holdings=tuple(held.train.factors), composites={"train": held.train, "valid": held.valid}
                )
            case Composite.kind if not packet.body.get("weights"):
                composite = packet.read(Composite)
                return replace(self, composites={**self.composites, composite.split: composite})
        return self

    def _told(self, guidance: AlphaGuidance | MetricGuidance) -> "State":
        if isinstance(guidance, AlphaGuidance):
            return replace(self, alpha_guidance=aggregate(AlphaGuidance, [self.alpha_guidance, guidance]))
        return replace(self, metric_guidance=aggregate(MetricGuidance, [self.metric_guidance, guidance]))

    def _taught(self, evaluator: str, lessons: Mapping[str, float]) -> "State":
        return replace(self, skills={**self.skills, evaluator: learnt(self.skills.get(evaluator, {}), lessons)})


def learnt(skills: Mapping[str, m.Standard], lessons: Mapping[str, float]) -> dict[str, m.Standard]:
    grown = dict(skills)
    for name, value in lessons.items():
        old = skills.get(name, m.Standard(mean=0, seen=0))
        step = (value - old.mean) / min(old.seen + 1, _SKILL_MEMORY)
        grown[name] = m.Standard(mean=score(old.mean + step), seen=old.seen + 1)
    return grown
