"""What a search leaves for a later study: its beliefs, and its pool with each factor's lineage."""

from collections.abc import Callable, Sequence
from typing import Self

from pydantic import Field, model_validator

from aqua_kit.agents.factors.messages import Belief, Idea
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.scheduler import ROOT
from aqua_kit.storage import Record

INHERITED = "memory"
"""The origin of an inherited artifact."""
MAX_INHERITED = 5_000


class Memory(Record):
    format: int = 1
    last_bar: str
    """The latest bar that any score behind this memory saw."""
    trials: int
    beliefs: dict[str, Belief]
    formulas: list[str]
    """Of the pool."""
    lineages: list[Idea] = Field([], max_length=MAX_INHERITED)
    """The pool's artifacts and their ancestors. A parent is a place in this list, counted from 1."""

    @model_validator(mode="after")
    def _parents_come_first(self) -> Self:
        if any(idea.parent > place for place, idea in enumerate(self.lineages)):
            raise ValueError("each of the lineages must come after its parent")
        return self

    def after(self, formulas: Sequence[str], cleaned: Callable[[str], str] = str) -> list[Idea]:
        """The ideas that a search starts with: the user's formulas, and then these. `cleaned` treats their prose."""
        if not self.lineages:
            return [Idea(formula=formula) for formula in dict.fromkeys([*formulas, *self.formulas])]
        inherited = {idea.formula for idea in self.lineages if idea.pooled}
        own = [Idea(formula=formula) for formula in formulas if formula not in inherited]

        def moved(idea: Idea) -> Idea:
            prose = idea.model_dump(include={"hypothesis", "reason", "measure"}, exclude_none=True)
            changes = {key: cleaned(text)[:600] for key, text in prose.items()}
            return idea.model_copy(update=changes | {"parent": idea.parent and idea.parent + len(own)})

        return [*own, *map(moved, self.lineages)]


def lineages_of(research: Research) -> list[Idea]:
    artifacts = {it.node: it for node in research.pool for it in research.ancestors(node)}
    places, ideas = {ROOT: ROOT}, list[Idea]()
    for node, artifact in sorted(artifacts.items()):
        proposal, above = artifact.proposal, research.scheduler.lineage(artifact.parent)
        turned = "The opposite of this held: " * artifact.reversed
        ideas.append(
            Idea(
                formula=artifact.formula,
                hypothesis=(turned + proposal.hypothesis)[:600],
                reason=proposal.reason,
                mechanism=proposal.mechanism,
                measure=artifact.measure,
                parent=next(places[it] for it in above if it in places),
                origin=INHERITED,
                pooled=node in research.pool,
            )
        )
        places[node] = len(ideas)
    return ideas
