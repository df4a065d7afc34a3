"""What a language model is told of a search. It holds no symbol, no date, and no score from beyond train."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.roles import Brief
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.sandbox.scores import Alpha, Trial

_ANCESTORS, _POOL, _REJECTIONS = 3, 30, 3
"""The most that are shown."""


def operators(names: Collection[str]) -> str:
    """Each with its meaning, but for those that are written as a sign."""
    shown = (op for op in OPERATORS.values() if op.name in names and not op.symbol)
    return "".join(
        f"\n{family.capitalize()}:\n" + "".join(f"{op.usage}: {_unlinked(op.meaning)}\n" for op in members)
        for family, members in groupby(shown, lambda op: op.family)
    )


def plugins(vocabulary: Vocabulary) -> str:
    """The study's own operators and features."""
    own = [it for it in vocabulary.language.operators if it.plugin and it.name not in vocabulary.lacking]
    lines = [f"{it.usage}: {it.meaning}\n" for it in own]
    lines += [f"{name}, written as a field: {vocabulary.measures[name]}\n" for name in vocabulary.plugin_features]
    return "".join(["\nThe study's own:\n", *lines]) if lines else ""


def _unlinked(markdown: str) -> str:
    return re.sub(r"\[(.*?)\]\(.*?\)", r"\1", markdown)


def usable_operators(vocabulary: Vocabulary) -> set[str]:
    grouped = vocabulary.language.has_sectors
    return {op.name for op in OPERATORS.values() if op.family != "group" or grouped} - vocabulary.lacking


def operators_in(facts: object) -> set[str]:
    """Enough for a role that reads formulas and writes none."""
    return set(re.findall(r"(\w+)\(", str(facts)))


def panel(vocabulary: Vocabulary) -> dict[str, Any]:
    against = "against the other symbols'" if vocabulary.wide else "against its own usual, as there are few symbols"
    return {
        "bars": vocabulary.bar_size,
        "target": f"each symbol's return over {vocabulary.horizon} bars to come, {against}",
        "longest_window": vocabulary.windows[-1],
    }


def belief(belief: m.Belief) -> dict[str, Any]:
    return {"confidence": round(belief.confidence, 2), "tries": belief.tries, "admitted": belief.admitted} | (
        {"sign": "opposite to the one stated"} if belief.direction < 0 else {}
    )


def figures(trial: Trial) -> dict[str, Any]:
    ic, t = trial.alone
    precise, rough = {"ic": ic, "gain": trial.gain}, {"t": t, "gain_t": trial.gain_t, "correlation": trial.correlation}
    rough |= {} if trial.persistence is None else {"persistence": trial.persistence}
    return (
        {"formula": trial.formula}
        | {name: round(value, 4) for name, value in precise.items()}
        | {name: round(value, 2) for name, value in rough.items()}
    )


def alpha(alpha: Alpha) -> dict[str, Any]:
    """Its figures, without BRAIN's dates or any score from valid."""
    return alpha.model_dump(include={"formula", "sharpe", "fitness", "returns", "turnover"}) | {"failed": alpha.failed}


def pool(formulas: Mapping[str, object]) -> dict[str, str]:
    """Its latest members, by name."""
    return {name: str(formula) for name, formula in list(formulas.items())[-_POOL:]}


def rejections(rejected: Iterable[m.Rejection], most: int = _REJECTIONS) -> dict[str, str]:
    return {it.formula: it.reason for it in list(rejected)[:most]}


def report(artifact: m.Artifact, objections: Sequence[m.Concern]) -> dict[str, Any]:
    return {
        "hypothesis": artifact.proposal.hypothesis,
        "sign_was_reversed": artifact.reversed,
        **figures(artifact.evidence),
        "objections": [f"{it.audit}: {it.note}" for it in objections],
    } | ({"alpha": alpha(artifact.evaluation.alpha)} if artifact.evaluation.alpha else {})


def outcome(artifact: m.Artifact, objections: Sequence[m.Concern]) -> dict[str, Any]:
    return report(artifact, objections) | {"refuted_by": artifact.evaluation.refuted_by}


def lineage(brief: Brief) -> dict[str, Any]:
    """The pool, and the ancestors' reports with the reviewer's objections, the parent's first."""
    ancestors = [
        outcome(it, brief.warnings[it.node]) | {"rejected": rejections(it.rejected)}
        for it in brief.ancestors[:_ANCESTORS]
    ]
    return {"pool": pool(brief.pool), "ancestors": ancestors}
