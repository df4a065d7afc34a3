"""A formula as FASTEXPR, BRAIN's language."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from aqua_kit.errors import FormulaError, some
from aqua_kit.formula.calls import MEMORY
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import MARKET, SECTOR, Node, written_edges

FIELDS = ("open", "high", "low", "close", "vwap", "volume", "returns", "cap", "sharesout")
"""Those that BRAIN has under the same name."""
GROUPINGS = (MARKET, SECTOR, "industry", "subindustry", "country", "exchange")
NO_TWIN = frozenset(
    {"ts_min", "ts_max", "ts_slope", "ts_residual", "ts_r2", "ts_percentile", "ts_idx_min", "ts_idx_max"}
    | {"ts_skewness", "ts_kurtosis", "ts_mad", "ts_ema", "ts_decay_exp_window", "ts_bars_since", "ts_hump"}
    | {"floor", "probit", "regression_neut", "vector_neut"}
    | {"group_sum", "group_min", "group_max", "group_median", "group_std_dev"}
)
"""Operators that a basic account lacks."""

_COMPARISONS = ("less", "less_equal", "equal", "not_equal")
_INFIX = ("add", "subtract", "multiply", "divide", *_COMPARISONS)
_CONDITIONS = {"and": 2, "or": 2, "not": 1, "if_else": 1}
"""How many of an operator's first operands are true or false."""
_TRUE_OR_FALSE = (*_COMPARISONS, "and", "or", "not", "is_nan")
_RESPELT = {
    "winsorize": "winsorize({}, std={})",
    "ts_variance": "power(ts_std_dev({}, {}), 2)",
    "ts_count": "subtract({1}, ts_count_nans({0}, {1}))",
    "ts_beta": "ts_regression({}, {}, {}, rettype=2)",
    "trade_when": "trade_when({}, {}, {})",
}


def unknown_fields(fields: Iterable[str], names: Mapping[str, str]) -> list[str]:
    return sorted(set(fields) - {*FIELDS, *map(str.casefold, names)})


def export(formula: Node, names: Mapping[str, str]) -> str:
    """`names` are BRAIN's for fields of ours."""
    faults = []
    if operators := sorted(set(_lacking(formula))):
        faults.append(f"FASTEXPR has no equivalent of {some(operators)} on a basic account.")
    groups = {it for node in formula.walk() for it in node.literals if isinstance(it, str)} - set(GROUPINGS)
    if fields := unknown_fields(formula.fields | groups, names):
        faults.append(f"BRAIN has no field known as {some(fields)}. Give its name there under mine.brain.fields.")
    if faults:
        raise FormulaError(" ".join(faults))
    return _written(formula, {ours.casefold(): theirs for ours, theirs in names.items()})


def _lacking(node: Node) -> Iterator[str]:
    if node.operator is None:
        return
    if shorthand := _shorthand(node):
        yield from _lacking(shorthand[1])
        return
    if node.operator.name in NO_TWIN or node.operator.plugin:
        yield node.operator.name
    elif node.operator.name == "trade_when" and node.window != MEMORY:
        yield "trade_when with a limit of bars"
    elif node.operator.family == "group" and len(node.literals + node.operands) > node.operator.operands + 1:
        yield "group_cartesian_product"
    for operand in node.operands:
        yield from _lacking(operand)


def _shorthand(node: Node) -> tuple[str, Node] | None:
    """The call of BRAIN's that the node is the written-out form of, with `{}` for its operand, and that operand."""
    name = node.operator and node.operator.name
    if name == "ts_hump" and (limit := node.operands[1].operands) and limit[-1].value is not None:
        call, operands = f"hump({{}}, hump={_numeral(limit[-1].value)})", node.operands[:1]
    elif name == "ts_bars_since":
        call, operands = "days_from_last_change({})", node.operands[0].operands
    else:
        return None
    for operand in operands:
        with suppress(FormulaError):
            if Language((), names={"x": operand}).parse(call.format("x")) == node:
                return call, operand
    return None


def _written(node: Node, names: Mapping[str, str]) -> str:
    if node.operator is None:
        return names.get(node.text, node.text) if node.value is None else _numeral(node.value)
    name = node.operator.name
    if shorthand := _shorthand(node):
        return shorthand[0].format(_written(shorthand[1], names))
    if name in _INFIX:
        return f" {node.operator.symbol} ".join(_bracketed(operand, names) for operand in node.operands)
    if name == "reverse":
        return f"-{_bracketed(node.operands[0], names)}"
    words = [
        _condition(operand, names) if place < _CONDITIONS.get(name, 0) else _written(operand, names)
        for place, operand in enumerate(node.operands)
    ]
    if name == "bucket":
        words.append(written_edges(node.literals))
    else:
        words += [names.get(it, it) if isinstance(it, str) else _numeral(it) for it in node.literals]
    return _RESPELT[name].format(*words) if name in _RESPELT else f"{name}({', '.join(words)})"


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
