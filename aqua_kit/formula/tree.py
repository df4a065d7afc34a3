"""Formulas as trees in canonical form. Two trees are equal when their canonical texts are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, reduce
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from aqua_kit.formula.registry import OPERATORS, Operator

SECTOR, MARKET = "sector", "market"
"""The usual grouping, and the one whose only group is every symbol."""
_LEVELS = ("||", "&&", "== !=", "< <= > >=", "+ -", "* /", "unary", "^", "atom")
_UNARY, _ATOM = _LEVELS.index("unary"), _LEVELS.index("atom")
_USUAL_NAME = len("close")
_SAME_OVER_ONE_BAR = ("ts_sum", "ts_mean", "ts_product", "ts_min", "ts_max", "ts_decay_linear", "ts_backfill", "ts_ema")


@dataclass(frozen=True)
class Node:
    text: str
    """The canonical form: no aliases, commuting operands in order, and only the brackets that are needed."""
    operator: Operator | None = field(default=None, compare=False, repr=False)
    operands: tuple["Node", ...] = field(default=(), compare=False, repr=False)
    literals: tuple[Any, ...] = field(default=(), compare=False, repr=False)
    """Numbers, or a group operator's named groupings. Its operands past the usual ones split those groups further."""
    value: float | None = field(default=None, compare=False, repr=False)
    """Set on a number. A leaf without it is a field."""
    lookback: int = field(default=0, compare=False, repr=False)
    """How many of a symbol's earlier bars the value at a bar can depend on."""
    complexity: int = field(default=1, compare=False, repr=False)
    """Operators, fields and numbers in the tree. Windows and other literals are free."""
    depth: int = field(default=0, compare=False, repr=False)

    def __str__(self) -> str:
        return self.text

    def __neg__(self) -> "Node":
        return apply("reverse", self)

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @property
    def window(self) -> int:
        """The bars in a time-series operator's window, or its lag."""
        assert self.operator is not None
        return _window(self.operator, self.literals)

    @cached_property
    def fields(self) -> frozenset[str]:
        if self.operator is None:
            return frozenset([self.text] if self.value is None else [])
        return frozenset().union(*(operand.fields for operand in self.operands))

    @cached_property
    def length(self) -> int:
        """Its characters, with every field's name taken as of one length, so that renaming a column changes nothing."""
        if self.value is None and (self.operator is None or self.operator.family == "feature"):
            return _USUAL_NAME
        return len(self.text) + sum(operand.length - len(operand.text) for operand in self.operands)


def number(value: float) -> Node:
    text = _numeral(np.float32(value))
    return Node(text, value=float(text))


def column(name: str) -> Node:
    return Node(name, lookback=int(name == "returns"))


def apply(operator: Operator | str, *operands: Node, literals: tuple[Any, ...] = ()) -> Node:
    """A built-in operator may be given by its name."""
    operator = OPERATORS[operator] if isinstance(operator, str) else operator
    name = operator.name
    if operator.plugin and operator.family == "feature":
        lookback = max(operator.plugin.warm_up, *(node.lookback for node in operands))
        return Node(name, operator, operands, lookback=lookback)
    if name == "reverse" and operands[0].value is not None:
        return number(-operands[0].value)
    if name == "reverse" and operands[0].operator is operator:
        return operands[0].operands[0]
    if (name in _SAME_OVER_ONE_BAR and literals == (1,)) or (name == "ts_delay" and literals == (0,)):
        return operands[0]
    if name in ("greater", "greater_equal"):
        return apply(name.replace("greater", "less"), *reversed(operands))
    if operator.family == "group":
        splits = sorted(set(operands[operator.operands :]), key=str)
        operands, names = (*operands[: operator.operands], *splits), sorted(set(literals) - {MARKET})
        literals = tuple(names) if names or splits else (MARKET if literals else SECTOR,)
        if operator.across and literals == (MARKET,):
            return apply(operator.across, *operands)
    if operator.commutes:
        operands = tuple(sorted(operands, key=lambda node: (-node.complexity, node.value is not None, node.text)))
    # In the text, each further grouping is one more level.
    products = len(literals) + len(operands) - operator.operands - 1 if operator.family == "group" else 0
    reach = _window(operator, literals) - ("lag" not in operator.arguments) if operator.family == "time series" else 0
    return Node(
        _render(operator, operands, literals),
        operator,
        operands,
        literals,
        lookback=reach + max(node.lookback for node in operands),
        complexity=1 + sum(node.complexity for node in operands),
        depth=1 + products + max(node.depth for node in operands),
    )


def sign_of(formula: Node) -> int:
    return -1 if formula.operator is OPERATORS["reverse"] else 1


def signed(formula: Node, sign: float) -> Node:
    return formula if sign > 0 else -formula


def unsigned(formula: Node) -> Node:
    return signed(formula, sign_of(formula))


def unranked(formula: Node) -> Node:
    """Without an outer `rank`. Labels lie within the universe, so it changes no rank correlation with them."""
    return unranked(formula.operands[0]) if formula.operator is OPERATORS["rank"] else formula


def written_groups(names: Sequence[str], splits: Sequence[str]) -> str:
    return reduce("group_cartesian_product({}, {})".format, [*names, *splits])


def written_edges(edges: Sequence[float]) -> str:
    steps = {high - low for low, high in pairwise(Decimal(_numeral(edge)) for edge in edges)}
    if len(edges) > 3 and len(steps) == 1:
        return f'range="{_numeral(edges[0])},{_numeral(edges[-1])},{steps.pop().normalize():f}"'
    return f'buckets="{",".join(map(_numeral, edges))}"'


def _window(operator: Operator, literals: tuple[float, ...]) -> int:
    return ceil(operator.spans * literals[0])


def _numeral(value: float | np.float32) -> str:
    return str(value + 0).removesuffix(".0")


def _symbol_level(operator: Operator) -> int:
    if operator.symbol is None:
        return _ATOM
    if len(operator.arguments) == 1:
        return _UNARY
    return next(level for level, symbols in enumerate(_LEVELS) if operator.symbol in symbols.split())


def _bracketed(node: Node, least: int) -> str:
    level = _symbol_level(node.operator) if node.operator else _UNARY if node.text[0] == "-" else _ATOM
    return node.text if level >= least else f"({node.text})"


def _render(operator: Operator, operands: tuple[Node, ...], literals: tuple[Any, ...]) -> str:
    level = _symbol_level(operator)
    if level == _ATOM:
        words = [operand.text for operand in operands]
        if operator.family == "group":
            words[operator.operands :] = [written_groups(literals, words[operator.operands :])]
        else:
            words += [written_edges(literals)] if operator.name == "bucket" else map(_numeral, literals)
        return f"{operator.name}({', '.join(words)})"
    if level == _UNARY:
        return f"{operator.symbol}{_bracketed(operands[0], _ATOM)}"
    # Only sums, products and logic chain from the left without brackets.
    chains = operator.symbol in ("+", "-", "*", "/", "&&", "||")
    return f"{_bracketed(operands[0], level + (not chains))} {operator.symbol} {_bracketed(operands[1], level + 1)}"
