"""From either grammar's syntax to our one tree. Variables and shorthands are written out on the way."""

import operator as arithmetic
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, cast

from lark import Token, Tree

from aqua_kit.errors import FormulaError, some, suggest
from aqua_kit.formula import calls, qlib
from aqua_kit.formula.calls import FLAGS, GROUPINGS, WORDS, Clock, Grouping, Misfit, Number, Shorthand, Value, series
from aqua_kit.formula.plugins import feature_node, operator_of
from aqua_kit.formula.registry import OPERATORS, SERIES, SPELLINGS, Operator
from aqua_kit.formula.shorthands import DRIVERS, ON_TIME, SHORTHANDS
from aqua_kit.formula.syntax import fault, is_qlib, read_syntax, short
from aqua_kit.formula.tree import MARKET, SECTOR, Node, apply, column, number
from aqua_kit.market.columns import PRICES, is_readable
from aqua_kit.plugins.plugin import NO_PLUGINS, Plugin, Plugins

MAX_DEPTH = 64
MAX_COMPLEXITY = 1_000
_MAX_NUMBER = 3.4e38
"""Just under the largest float32, whose shortest spelling is larger than it."""
_TOO_DEEP = f"The formula nests more than {MAX_DEPTH} operators deep, which is the limit."

CONSTANTS: Mapping[str, Value] = {
    **{name: Number(value, number(value)) for name, value in FLAGS.items()},
    "nan": apply("divide", number(0), number(0)),
    MARKET: Grouping((MARKET,)),
    **{driver: driver for driver in DRIVERS},
}
"""Words that keep their meaning unless a field or a variable takes the name."""
USUAL_GROUPINGS = ("industry", "subindustry", "country", "exchange")
_USUAL_FIELDS = (*PRICES, "volume", "returns")
_ARITHMETIC: Mapping[str, Callable[..., Any]] = {
    "add": arithmetic.add,
    "subtract": arithmetic.sub,
    "multiply": arithmetic.mul,
    "divide": arithmetic.truediv,
    "power": arithmetic.pow,
    "reverse": arithmetic.neg,
}


class Words(NamedTuple):
    fields: tuple[str, ...]
    groupings: tuple[str, ...]
    names: Mapping[str, Value]
    plugins: Plugins = NO_PLUGINS


class UnknownOperator(FormulaError):
    name = ""


def _token(syntax: Tree) -> Token:
    return cast(Token, syntax.children[0])


@cache
def _signature(usage: str) -> Shorthand:
    return Shorthand(usage, usage)


class Builder:
    def __init__(self, words: Words, text: str, inside: bool = False):
        """`inside` a shorthand, arithmetic on numbers is worked out, and a fault is left for the caller to place."""
        self.words, self.text, self.inside, self.qlib = words, text, inside, is_qlib(text)
        self.variables: dict[str, Value] = {}

    def fault(self, place: Tree | Token, message: object) -> Exception:
        span = place.meta if isinstance(place, Tree) else place
        if self.inside:
            return Misfit(message)
        return fault(self.text, span.start_pos or 0, span.end_pos or 0, str(message))

    def formula(self, numbers: Mapping[str, int]) -> Node:
        self.variables |= {name: Number(float(it), number(it)) for name, it in numbers.items()}
        syntax = read_syntax(self.text, self.qlib)
        statements = syntax.children if syntax.data == "start" else [syntax]
        for statement in statements[:-1]:
            if statement.data != "assign":
                raise self.fault(statement, "Only the last statement gives the result. Name this one, or remove it.")
        if (
            len(statements) == 1
            and (only := statements[0]).data == "assign"
            and _token(only).casefold() in _USUAL_FIELDS
        ):
            raise self.fault(only, "This only assigns to a field's name. Equality is written ==.")
        for statement in statements:
            value = self.build(statement.children[1] if statement.data == "assign" else statement, 0)
            if statement.data == "assign":
                self.variables[_token(statement).casefold()] = value
        return self.series(statements[-1], value)

    def build(self, syntax: Tree, depth: int) -> Value:
        # This one only bounds the recursion. The sign of a number is a level here, and none in the tree.
        if depth > MAX_DEPTH + 2:
            raise self.fault(syntax, _TOO_DEEP)
        if syntax.data == "number":
            if (exact := float(_token(syntax))) > _MAX_NUMBER:
                raise self.fault(syntax, "This number is too large. The limit is 3.4e38.")
            return Number(exact, number(exact))
        if syntax.data == "name":
            return self.name(_token(syntax))
        if syntax.data == "text":
            return _token(syntax)[1:-1].casefold()
        value = self.call(syntax, depth) if syntax.data == "call" else self.infix(syntax, depth)
        if self.qlib and isinstance(value, Node):
            value = qlib.with_missing_test(value)
        if isinstance(value, Grouping):
            # Each is a level of group_cartesian_product in the canonical text.
            self.check_size(syntax, sum(it.complexity for it in value.splits), len(value.names + value.splits))
        elif isinstance(value, Node | Number):
            self.check_size(syntax, series(value).complexity, series(value).depth)
        return value

    def check_size(self, syntax: Tree, complexity: int, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise self.fault(syntax, _TOO_DEEP)
        if complexity > MAX_COMPLEXITY:
            raise self.fault(syntax, f"The formula has more than {MAX_COMPLEXITY:,} terms, which is the limit.")

    def infix(self, syntax: Tree, depth: int) -> Value:
        values = [self.build(child, depth + 1) for child in syntax.children]
        node = apply(syntax.data, *map(self.series, syntax.children, values))
        if syntax.data in _ARITHMETIC and all(isinstance(value, Number) for value in values):
            with suppress(ArithmeticError):
                exact = _ARITHMETIC[syntax.data](*(cast(Number, value).value for value in values))
                if isinstance(exact, float) and abs(exact) <= _MAX_NUMBER:
                    return Number(exact, number(exact) if self.inside else node)
        return node

    def series(self, syntax: Tree, value: Value) -> Node:
        try:
            return series(value)
        except Misfit as misfit:
            raise self.fault(syntax, misfit) from None

    def name(self, token: Token) -> Value:
        name, (fields, groupings, names, plugins) = token.casefold(), self.words
        if self.qlib:
            if name[0] == "$":
                return self.qlib_field(token)
            if name in fields and name not in (MARKET, *groupings):
                raise self.fault(token, f"A $field marks Qlib's language, in which every field has one. Write ${name}.")
        if name in self.variables:
            return self.variables[name]
        if name in fields:
            return column(name)
        if name in names:
            return names[name]
        if feature := plugins.find("feature", name):
            return self.feature(token, feature)
        if (average := re.fullmatch(r"adv([0-9]+)", name)) and "volume" in fields:
            try:
                return apply("ts_mean", column("volume"), literals=(calls.window(float(average[1])),))
            except Misfit as misfit:
                raise self.fault(token, misfit) from None
        if (grouping := name.removeprefix("indclass.")) in groupings:
            return Grouping((grouping,))
        if name in CONSTANTS:
            return CONSTANTS[name]
        if grouping in (SECTOR, *USUAL_GROUPINGS):
            raise self.no_grouping(token, grouping)
        if form := self.operator(name) or SHORTHANDS.get(name):
            raise self.fault(token, f"{name} is an operator. Write {form.usage}.")
        hint = suggest(name, [*fields, *groupings, *names, *self.variables, *(it.name for it in plugins.of("feature"))])
        raise self.fault(token, f"Unknown field {short(token)}.{hint} The panel has {some(fields, 20)}.")

    def feature(self, token: Token, plugin: Plugin) -> Node:
        node = feature_node(plugin)
        if lacking := sorted(node.fields - set(self.words.fields)):
            raise self.fault(token, f"The feature {plugin.name} reads {some(lacking)}, which can't be read here.")
        return node

    def operator(self, name: str) -> Operator | None:
        plugin = self.words.plugins.find("operator", name)
        return operator_of(plugin) if plugin else SPELLINGS.get(name)

    def qlib_field(self, token: Token) -> Node:
        name, fields = token[1:].casefold(), self.words.fields
        if name in fields:
            return column(name)
        if feature := self.words.plugins.find("feature", name):
            return self.feature(token, feature)
        if name[0] == "$":
            raise self.fault(token, qlib.POINT_IN_TIME)
        if not is_readable(name):
            raise self.fault(
                token,
                f"No formula may read {short(token)}: adjustment factors and timestamps leak information about later "
                "bars.",
            )
        hint = suggest(name, fields)
        raise self.fault(token, f"Unknown field {short(token)}.{hint} The panel has {some(fields, 20)}.")

    def no_grouping(self, place: Tree | Token, name: str) -> Exception:
        if name == SECTOR:
            return self.fault(place, "The panel has no sectors. Give them with the card key `sectors`.")
        return self.fault(
            place,
            f"The panel has no grouping {name}, only {some([MARKET, *self.words.groupings])}. Use one of those, or add "
            "that column to the bars or to the table of sectors.",
        )

    def call(self, syntax: Tree, depth: int) -> Value:
        token, arguments = _token(syntax), syntax.children[1:]
        named = [_token(it).casefold() for it in arguments if it.data == "named"]
        given = len(arguments) - len(named)
        form, operator = self.look_up(token, given, named)
        if misplaced := [it for it in arguments[:given] if it.data == "named"]:
            raise self.fault(misplaced[0], "Named arguments come last. Equality is written ==.")
        places = [it.children[1] if it.data == "named" else it for it in arguments]
        values = [self.build(place, depth + 1) for place in places]
        if len(values) > len(form.parameters):  # a chain of so many would be slow to write out
            self.check_size(syntax, sum(series(it).complexity for it in values if isinstance(it, Node | Number)))
        if operator and operator.name in ON_TIME and any(isinstance(value, Clock) for value in values):
            form, operator = SHORTHANDS[operator.name], None
        place, bound = syntax, dict[str, Any]()
        try:
            kinds = calls.assign(form, given, named)
            for kind, place, value in zip(kinds, places, values, strict=True):
                if kind == "more" and place.data == "name" and _token(place).casefold() in FLAGS:
                    raise Misfit(f"In {form.usage}, the arguments that are not formulas must be given by name.")
                converted = (kind in GROUPINGS and self.named_grouping(place)) or self.argument(form, kind, value)
                bound[kind] = (*bound.get(kind, ()), converted) if kind == "more" else converted
            place = syntax
            return _applied(operator, bound) if operator else self.expand(form, bound)
        except Misfit as misfit:
            warning = qlib.FALSE_FRIENDS.get(token.casefold(), "") if self.qlib else ""
            raise self.fault(place, f"{misfit} {warning}".strip()) from None

    def look_up(self, token: Token, given: int, named: list[str]) -> tuple[Shorthand, Operator | None]:
        """The call's parameters, and the operator if it is called plainly."""
        name = token.casefold()
        if self.qlib and name in qlib.REFUSED:
            raise self.fault(token, qlib.REFUSED[name])
        if self.qlib and name in qlib.QLIB:
            if name in qlib.FALSE_FRIENDS and token != name.capitalize():
                both = f"{token} means different things in FASTEXPR and in Qlib's language, which a $field marks."
                raise self.fault(token, f"{both} {qlib.FALSE_FRIENDS[name]}")
            return qlib.QLIB[name], None
        operator = self.operator(name)
        shorthand = SHORTHANDS.get(operator.name if operator else name)
        if operator and operator.name != "bucket":
            whole = given + len(named) == len(operator.arguments)
            if shorthand is None or (whole and (not named or operator.name == "group_mean")):
                return _signature(operator.usage), operator
        if shorthand:
            return shorthand, None
        if self.words.plugins.find("feature", name):
            raise self.fault(token, f"{name} is a feature. Write it without brackets, as a field.")
        hint = suggest(name, [*OPERATORS, *SHORTHANDS, *(it.name for it in self.words.plugins.of("operator"))])
        if self.qlib:
            hint = suggest(token.capitalize(), [it.name for it in qlib.QLIB.values()]) or hint
        elif name in qlib.QLIB:
            hint = " It is Qlib's. To use Qlib's language, write each field with a $, as in $close."
        error = UnknownOperator(str(self.fault(token, f"Unknown operator {short(token)}.{hint}")))
        error.name = name
        raise error

    def argument(self, form: Shorthand, kind: str, value: Value) -> Any:
        if kind in SERIES or kind == "more":
            return value if isinstance(value, Clock) and form.name in ON_TIME else series(value)
        if kind in GROUPINGS:
            return self.grouping(value)
        if kind in WORDS:
            if not isinstance(value, str):
                raise Misfit(f"In {form.usage}, {kind} is text in quotation marks.")
            return value
        if self.qlib and kind in ("n", "lag", "n_or_alpha") and isinstance(value, Number) and value.value == 0:
            raise Misfit(qlib.FROM_THE_START)
        return calls.literal(form.usage, kind, value)

    def named_grouping(self, place: Tree) -> Grouping | None:
        """A search has words of its own, such as `market` for the market's return. They never stand for a grouping."""
        name = _token(place).casefold() if place.data == "name" and not self.inside else None
        return Grouping((name,)) if name in (MARKET, *self.words.groupings) and name not in self.variables else None

    def grouping(self, value: Value) -> Grouping:
        if isinstance(value, Grouping):
            return value
        # A grouping's name comes before a field's, or the canonical text would read back otherwise.
        if (node := series(value)).text in (MARKET, *self.words.groupings):
            return Grouping((node.text,))
        return Grouping(splits=(node,))

    def expand(self, shorthand: Shorthand, bound: dict[str, Any]) -> Value:
        for kind, default in shorthand.parameters.items():
            if default and kind not in bound:
                value = Builder(Words((), (), {}), default, inside=True).value()
                bound[kind] = self.argument(shorthand, kind, value)
        bound = {kind.casefold(): value for kind, value in bound.items()}
        meaning = shorthand.meaning if isinstance(shorthand.meaning, str) else shorthand.meaning(**bound)
        if not isinstance(meaning, str):
            return cast(Value, meaning)
        names = {
            kind: Number(float(it), number(it)) if isinstance(it, int | float) else it for kind, it in bound.items()
        }
        return Builder(Words((), self.words.groupings, names), meaning, inside=True).value()

    def value(self) -> Value:
        return self.build(read_syntax(self.text, False), 0)


def _applied(operator: Operator, bound: dict[str, Any]) -> Node:
    operands, literals = [], []
    for kind in operator.arguments:
        if kind in SERIES:
            operands.append(bound[kind])
        elif kind in GROUPINGS:
            operands += bound[kind].splits
            literals += bound[kind].names
        else:
            literals.append(bound[kind])
    if operator.plugin and literals and literals[0] < (least := operator.plugin.least_window):
        raise Misfit(f"The code of {operator.name} fails on so short a window. Give it at least {least} bars.")
    return apply(operator, *operands, literals=tuple(literals))
