"""Which drafts are worth a trial: a regression of past candidates' merit on the parts of their formulas."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from aqua_kit.agents.factors.tournament import MIN_COVERAGE
from aqua_kit.formula.tree import Node
from aqua_kit.sandbox.scores import Trial

MAX_PARTS = 150
_MIN_OWN_T, _MIN_GAIN_T = 2.5, 1.0
"""A factor that predicts by itself can do little harm, so it need not add as clearly as one of the pool must."""
_MAX_MERIT = 1.5
_NUMBER = re.compile(r"(?<![\w.])\d[\d.e+-]*")
_MAX_DEPTH, _MIN_SEEN = 3, 3
_HALF_LIFE, _PENALTY = 300, 10.0
"""In candidates. What adds to the library changes as it grows, so older ones count less."""


def merit(trial: Trial) -> float:
    """How near a candidate is to being a finalist, which needs 1. Its sign is set so that its IC is positive."""
    nearness = min(trial.alone[1] / _MIN_OWN_T, trial.gain_t / _MIN_GAIN_T, _MAX_MERIT)
    return max(nearness, 0) * (trial.coverage >= MIN_COVERAGE)


def shape(formula: Node) -> str:
    """Its text without its windows, numbers or sign."""
    return _NUMBER.sub("n", min(formula.text, (-formula).text, key=len))


def parts(formula: Node, revised: bool) -> set[str]:
    """Its operators, its fields, the shapes of its small subtrees, how far it looks back, and whether it is new."""
    nodes = [node for node in formula.walk() if node.value is None]
    found = {node.operator.name for node in nodes if node.operator} - {"reverse"}
    found |= {shape(node) for node in nodes if node.depth <= _MAX_DEPTH}
    return found | {
        f"lookback under {2 ** formula.lookback.bit_length()}",
        "a revision" if revised else "a new formula",
    }


def fit_yields(candidates: Sequence[set[str]], merits: Sequence[float]) -> dict[str, float]:
    """What each of the most telling parts adds to a candidate's merit. The oldest candidate comes first."""
    seen = Counter(part for candidate in candidates for part in candidate)
    known = sorted(part for part, count in seen.items() if count >= _MIN_SEEN)
    if not known:
        return {}
    weights = 0.5 ** (np.arange(len(candidates))[::-1] / _HALF_LIFE)
    present = np.array([[part in candidate for part in known] for candidate in candidates], float)
    present -= np.average(present, axis=0, weights=weights)
    weighted = present.T * weights
    slopes = np.linalg.solve(weighted @ present + _PENALTY * np.eye(len(known)), weighted @ merits).round(3)
    telling = np.argsort(-np.abs(slopes), kind="stable")[:MAX_PARTS]
    return {known[index]: float(slopes[index]) for index in sorted(telling) if slopes[index]}


def expected_merit(yields: Mapping[str, float], formula: Node, revised: bool) -> float:
    """Up to a constant."""
    return round(sum(yields.get(part, 0) for part in sorted(parts(formula, revised))), 6)
