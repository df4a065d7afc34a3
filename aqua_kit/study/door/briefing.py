"""What an agent may read of a study: no symbol, no date, and no figure from valid or beyond."""

from typing import Any

import numpy as np

from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.scheduler import ROOT
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.errors import SettingsError, suggest
from aqua_kit.market.anonymity import anonymous
from aqua_kit.market.panel import Panel
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.views import formatting

_ADMISSION = {"min_train_t", "min_valid_t", "max_correlation", "pool_size"}
_RANKED = "A formula is ranked across the symbols at each bar before it is scored, so only its order counts."
_NOTES = (
    "Windows are whole numbers of bars. One missing bar blanks a window, which ts_backfill mends.",
    "Use prices and volumes as ratios or changes, since their adjusted levels can encode later splits.",
    "An argument named sector takes one of the groupings.",
)
_RULE = (
    "A formula's gain_t must reach min_train_t on train, and pass min_valid_t on valid with the same sign. On the two "
    "together it must reach min_train_t again, or more while the pool is small. Of two factors whose correlation "
    "passes max_correlation, the better stays."
)


def brief(evaluator: Evaluator, seen: Panel, settings: Mining, research: Research) -> dict[str, Any]:
    """`seen` has the bars of train and valid."""
    language, calendar = evaluator.language, evaluator.calendar
    groupings = ["sector"] * language.has_sectors + [it for it in language.groups if _divides(seen, it)]
    operators = (it for it in language.operators if it.family != "group" or groupings)
    features = language.without(evaluator.leaking_fields).features
    return {
        "goal": anonymous(settings.goal, seen.symbols),
        "market": {
            "bar_size": calendar.bar_size,
            "train_bars": evaluator.train_bars,
            "symbols_a_bar": round(float(seen.universe[: evaluator.train_bars].sum(axis=1).mean())),
        },
        "label": formatting.label(evaluator.terms.label),
        "ic": formatting.ic(evaluator.terms),
        "objective": objective_of(settings).description,
        "admission": {"rule": _RULE} | settings.model_dump(include=_ADMISSION),
        "notes": [*[_RANKED] * (evaluator.terms.method == "rank_ic"), *_NOTES],
        "fields": sorted(set(language.fields) - evaluator.leaking_fields),
        "features": {name: it.operator.meaning for name, it in features.items() if it.operator},
        "groupings": groupings,
        "operators": {it.usage: it.meaning + f"; also written {it.symbol}" * bool(it.symbol) for it in operators},
        "beliefs": {
            name: {"confidence": round(it.confidence, 1), "reversed": it.direction < 0}
            | it.model_dump(include={"tries", "admitted"})
            for name, it in sorted(research.beliefs.items())
        },
        "artifacts": len(research.outcomes),
        "factors": len(research.pool),
    }


def _divides(seen: Panel, grouping: str) -> bool:
    """Whether it is worth an agent's trials. A company's name leaves each symbol alone, and one currency parts none."""
    words, listed = seen.groups[grouping], np.flatnonzero(seen.universe.any(axis=0))
    labels = [words[j] for j in listed if words[j] is not None]
    return 1 < len(set(labels)) <= len(labels) / 2


def factors(research: Research) -> list[dict[str, Any]]:
    keys = ("name", "formula", "mechanism", "hypothesis", "train_ic")
    return [{key: it[key] for key in keys} for it in (_artifact(research, node) for node in research.pool)]


def lineage(research: Research, node: int) -> list[dict[str, Any]]:
    return [_artifact(research, it) for it in research.scheduler.lineage(node) if it != ROOT][::-1]


def next_parent(research: Research) -> dict[str, Any]:
    node = research.scheduler.select()
    return {"parent": None if node == ROOT else factor_name(node), "lineage": lineage(research, node)}


def node_of(research: Research, name: object) -> int:
    nodes = {factor_name(node): node for node in research.outcomes}
    if (text := str(name)[:40]) not in nodes:
        known = f"There are f1 to f{len(nodes)}." if nodes else "There are none yet."
        raise SettingsError(f"There is no artifact {text}.{suggest(text, nodes)} {known}")
    return nodes[text]


def _artifact(research: Research, node: int) -> dict[str, Any]:
    assignment, outcome, artifact = research.assignments[node], research.outcomes[node], research.artifacts.get(node)
    idea = assignment.idea
    row = {
        "name": factor_name(node),
        "parent": None if assignment.parent == ROOT else factor_name(assignment.parent),
        "formula": idea.formula if idea else None,
        "mechanism": outcome.mechanism,
        "hypothesis": idea.hypothesis if idea else None,
        "outcome": outcome.reason,
        "in_pool": node in research.pool,
    }
    if artifact is None:
        return row
    return row | {
        "formula": artifact.formula,
        "hypothesis": artifact.proposal.hypothesis,
        "reversed": artifact.reversed,
        "train_ic": artifact.evidence.ic,
        "gain": artifact.evidence.gain,
        "gain_t": artifact.evidence.gain_t,
        "warnings": [it.note for it in research.reviews[node].warnings],
    }
