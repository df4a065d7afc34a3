"""Changes to a formula that leave its meaning alone: other windows, or another way to average."""

from collections.abc import Callable
from random import Random

from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.formula.parser import MAX_WINDOW
from aqua_kit.formula.tree import Node, apply

_AVERAGES = {"ts_mean": "ts_decay_linear", "ts_decay_linear": "ts_mean"}


def replaced(formula: Node, old: Node, new: Node) -> Node:
    # A plug-in feature's operands only say what its code reads.
    if formula == old or formula.operator is None or formula.operator.family == "feature":
        return new if formula == old else formula
    operands = (replaced(operand, old, new) for operand in formula.operands)
    return apply(formula.operator, *operands, literals=formula.literals)


def _with_windows(formula: Node, change: Callable[[int], int]) -> Node:
    if formula.operator is None:
        return formula
    literals = formula.literals
    if formula.operator.family == "time series" and literals:
        literals = (change(int(literals[0])), *literals[1:])
    operands = tuple(_with_windows(operand, change) for operand in formula.operands)
    unchanged = (operands, literals) == (formula.operands, formula.literals)
    return formula if unchanged else apply(formula.operator, *operands, literals=literals)


def with_windows_scaled(formula: Node, factor: float) -> Node:
    """A lag of 1 stays: it lines two series up, and is no fitted constant."""
    return _with_windows(formula, lambda n: n if n <= 1 else min(max(round(n * factor), 2), MAX_WINDOW))


def retuned(formula: Node, vocabulary: Vocabulary, rng: Random, steps: tuple[int, ...] = (-2, -1, 1, 2)) -> Node | None:
    """With one window some `steps` along the ladder, or now and then with one average weighted otherwise."""
    windowed = [
        (node, node.operator.name)
        for node in formula.walk()
        if node.operator and node.operator.family == "time series" and node.literals and node.literals[0] > 1
    ]
    if not windowed:
        return None
    node, name = rng.choice(windowed)
    # Equal windows in one formula are usually one quantity, so they move together, and are averaged alike.
    alone = sum(other.literals[0] == node.literals[0] for other, _ in windowed) == 1
    if name in _AVERAGES and alone and rng.random() < 0.2:
        return replaced(formula, node, apply(_AVERAGES[name], *node.operands, literals=node.literals))
    ladder, old = vocabulary.windows, node.literals[0]
    rung = min(range(len(ladder)), key=lambda i: abs(ladder[i] - old)) + rng.choice(steps)
    new = ladder[min(max(rung, 1), len(ladder) - 1)]
    # A short window that passed a long one would turn a ratio of the two upside down.
    if any(min(old, new) <= other.literals[0] <= max(old, new) and other.literals[0] != old for other, _ in windowed):
        return None
    return _with_windows(formula, lambda n: new if n == old else n)
