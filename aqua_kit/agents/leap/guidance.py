"""What a miner is told, and the aggregator that sums it over cycles by the type of each field."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from aqua_kit.agents.factors.families import Family
from aqua_kit.portfolio.measures import Measure
from aqua_kit.sandbox.scores import ALIKE
from aqua_kit.storage import Record

MAX_SUPPORT = 4
_RECENCY = 0.8
"""The weight of a decision relative to the next. Two that agree outweigh a later one, and one does not."""

Support = Annotated[int, Field(ge=-MAX_SUPPORT, le=MAX_SUPPORT)]
"""An edit of a set: the number of cycles that added a tag or, if negative, removed it."""
Note = Annotated[str, Field(max_length=400)]


class AlphaGuidance(Record):
    """Null, or an absent tag, leaves things as they are."""

    focus: dict[Family, Support] = Field({}, description="Families to search more (positive) or less (negative)")
    windows: int | None = Field(None, ge=-1, le=1, description="Shorter (-1), usual (0) or longer (1) windows")
    explore: float | None = Field(None, ge=0.1, le=0.9, description="Share of new formulas, as against revisions")
    complexity: float | None = Field(None, ge=8, le=40, description="Most terms in a formula")
    note: Note = ""


class MetricGuidance(Record):
    """Null, or an absent tag, leaves things as they are."""

    measures: dict[Measure, Support] = Field({}, description="Measures to rely on more (positive) or less (negative)")
    breadth: int | None = Field(None, ge=1, le=3, description="Thirds of the most factors that a portfolio may hold")
    max_correlation: float | None = Field(None, ge=ALIKE, le=1, description="Between two factors held together")
    note: Note = ""


G = TypeVar("G", AlphaGuidance, MetricGuidance)
Guidance = AlphaGuidance | MetricGuidance


class Channels(Record):
    """The four channels that a forecast covers."""

    alpha_advice: AlphaGuidance = AlphaGuidance()
    alpha_brief: AlphaGuidance = AlphaGuidance()
    metric_advice: MetricGuidance = MetricGuidance()
    metric_brief: MetricGuidance = MetricGuidance()


@dataclass(frozen=True)
class Slot:
    """A field of guidance, as its schema declares it."""

    name: str
    kind: Literal["set", "categorical", "numeric", "text"]
    tags: tuple[str, ...] = ()
    low: float = 0
    high: float = 0


@cache
def slots(shape: type[Record]) -> tuple[Slot, ...]:
    found = []
    for name, declared in shape.model_json_schema()["properties"].items():
        schema = declared.get("anyOf", [declared])[0]
        if schema["type"] == "object":
            found.append(Slot(name, "set", tuple(schema["propertyNames"]["enum"])))
        elif schema["type"] == "string":
            found.append(Slot(name, "text"))
        else:
            whole = schema["type"] == "integer"
            found.append(Slot(name, "categorical" if whole else "numeric", (), schema["minimum"], schema["maximum"]))
    return tuple(found)


def aggregate(shape: type[G], cycles: Iterable[G | Mapping[str, Any]]) -> G:
    """Appendix A of VST. `cycles` come oldest first, and may be raw values that lie outside the schema's ranges."""
    history, merged = [dict(cycle) for cycle in cycles], dict[str, Any]()
    for slot in slots(shape):
        values = [cycle.get(slot.name) for cycle in history]
        given: list[Any] = [value for value in values if value not in (None, "")]
        if slot.kind == "set":
            merged[slot.name] = _edits([value or {} for value in values])
        elif given:
            merged[slot.name] = given[-1] if slot.kind == "text" else min(max(given[-1], slot.low), slot.high)
    return shape.model_validate(merged)


def _edits(cycles: list[Mapping[str, int]]) -> dict[str, int]:
    """Each tag goes the way of its recent decisions, with the support that the opposite ones leave it."""
    edits = {}
    for tag in sorted({tag for cycle in cycles for tag, support in cycle.items() if support}):
        votes = [(cycle[tag], age) for age, cycle in enumerate(reversed(cycles)) if cycle.get(tag)]
        lean = round(sum(support * _RECENCY**age for support, age in votes), 9) or votes[0][0]
        sign = 1 if lean > 0 else -1
        edits[tag] = sign * min(max(sign * sum(support for support, _ in votes), 1), MAX_SUPPORT)
    return edits


def accumulate(cycles: Iterable[Channels]) -> Channels:
    cycles = list(cycles)
    return Channels.model_validate(
        {name: aggregate(type(blank), (getattr(cycle, name) for cycle in cycles)) for name, blank in Channels()}
    )
