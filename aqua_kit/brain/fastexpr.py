"""A formula as FASTEXPR, BRAIN's language."""

from collections.abc import Iterable, Mapping

import numpy as np

from aqua_kit.errors import FormulaError, some
from aqua_kit.formula.tree import Node

FIELDS = ("open", "high", "low", "close", "vwap", "volume", "returns", "cap", "sharesout")
"""Those that BRAIN has under the same name."""
NO_TWIN = frozenset({"ts_min", "ts_max", "ts_slope", "ts_residual", "ts_r2", "ts_percentile"})
"""Operators that a basic account lacks."""

_COMPARISONS = ("less", "less_equal", "equal", "not_equal")
_INFIX = ("add", "subtract", "multiply", "divide", *_COMPARISONS)
_CONDITIONS = {"and": 2, "or": 2, "not": 1, "if_else": 1}
"""How many of an operator's first operands are true or false."""
_TRUE_OR_FALSE = (*_COMPARISONS, "and", "or", "not", "is_nan")


def unknown_fields(fields: Iterable[str], names: Mapping[str, str]) -> list[str]:
    return sorted(set(fields) - {*FIELDS, *map(str.casefold, names)})


def export(formula: Node, names: Mapping[str, str]) -> str:
    """`names` are BRAIN's for fields of ours."""
    faults = []
    if operators := sorted(NO_TWIN.intersection(node.operator.name for node in formula.walk() if node.operator)):
        faults.append(f"FASTEXPR has no twin of {some(operators)} on a basic account.")
    if fields := unknown_fields(formula.fields, names):
        faults.append(f"BRAIN has no field known as {some(fields)}. Give its name there under mine.brain.fields.")
    if faults:
        raise FormulaError(" ".join(faults))
    return _written(formula, {ours.casefold(): theirs for ours, theirs in names.items()})


def _written(node: Node, names: Mapping[str, str]) -> str:
    if node.operator is None:
        return names.get(node.text, node.text) if node.value is None else _numeral(node.value)
    name = node.operator.name
    if name in _INFIX:
        return f" {node.operator.symbol} ".join(_bracketed(operand, names) for operand in node.operands)
    if name == "reverse":
        return f"-{_bracketed(node.operands[0], names)}"
    words = [
        _condition(operand, names) if place < _CONDITIONS.get(name, 0) else _written(operand, names)
        for place, operand in enumerate(node.operands)
    ]
    words += ["std=" * (name == "winsorize") + _numeral(value) for value in node.literals]
    return f"{name}({', '.join(words + ['sector'] * (node.operator.family == 'group'))})"


def _bracketed(node: Node, names: Mapping[str, str]) -> str:
    """Always, so that nothing hangs on how tightly BRAIN binds."""
    text = _written(node, names)
    return f"({text})" if text[0] == "-" or (node.operator and node.operator.name in _INFIX) else text


def _condition(node: Node, names: Mapping[str, str]) -> str:
    """To BRAIN only 1 is true, and to us anything but 0."""
    plain = node.operator and node.operator.name in _TRUE_OR_FALSE
    return _written(node, names) if plain else f"{_bracketed(node, names)} != 0"


def _numeral(value: float) -> str:
    return np.format_float_positional(value, trim="-")
