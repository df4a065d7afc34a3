"""From text to a checked tree. A formula that could read a later bar, or that passes a limit, is never built."""

import re
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from typing import cast

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from aqua_kit.errors import FormulaError, some, suggest
from aqua_kit.formula.registry import OPERATORS, SERIES, SPELLINGS, Operator
from aqua_kit.formula.tree import Node, apply, column, number
from aqua_kit.market.panel import Panel

MAX_LENGTH = 4_000
MAX_DEPTH = 64
MAX_COMPLEXITY = 1_000
MAX_WINDOW = 10_000
_MAX_NUMBER = 3.4e38
"""Just under the largest float32, whose shortest spelling is larger than it."""

_GRAMMAR = r"""
?start: choice
?choice: either | either "?" choice ":" choice -> if_else
?either: both | either "||" both -> or
?both: equality | both "&&" equality -> and
?equality: order | order "==" order -> equal | order "!=" order -> not_equal
?order: sum | sum "<" sum -> less | sum "<=" sum -> less_equal | sum ">" sum -> greater | sum ">=" sum -> greater_equal
?sum: term | sum "+" term -> add | sum "-" term -> subtract
?term: unary | term "*" unary -> multiply | term "/" unary -> divide
?unary: raised | "-" unary -> reverse | "!" unary -> not | "+" unary
?raised: atom | atom "^" unary -> power
?atom: NUMBER -> number | NAME -> name | NAME "(" (choice ("," choice)*)? ")" -> call | "(" choice ")"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
NAME: /[^\W\d]\w*(\.\w+)?/
%ignore /\s+/
"""
_HINTS = {
    "**": "Powers are written x ^ y.",
    "=": "Equality is written ==.",
    "&": "Logic is written && and ||.",
    "|": "Logic is written && and ||.",
    "$": "Fields are written without $.",
}


@cache
def _grammar() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", propagate_positions=True)


@lru_cache(maxsize=2_048)
def _syntax(text: str) -> Tree:
    """A search fills the same few templates again and again."""
    return _grammar().parse(text)


class Language:
    """The formulas that can be written over some fields. `names` are further words, each standing for a formula."""

    def __init__(self, fields: Collection[str], has_sectors: bool = False, names: Mapping[str, Node] | None = None):
        self.fields, self.has_sectors, self.names = tuple(fields), has_sectors, dict(names or {})

    @classmethod
    def of(cls, panel: Panel) -> "Language":
        return cls(panel.fields, panel.has_sectors)

    def parse(self, text: str) -> Node:
        if not isinstance(text, str):
            raise FormulaError(f"A formula is text, not a {type(text).__name__}.")
        if len(text) > MAX_LENGTH:
            raise FormulaError(f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
        if not text.strip():
            raise FormulaError("The formula is empty. Try rank(-ts_delta(close, 5)).")
        try:
            syntax = _syntax(text)
        except UnexpectedCharacters as error:
            at = error.pos_in_stream or 0
            raise _fault(text, at, at + 1, _HINTS.get(text[at], "This is not part of the language.")) from None
        except UnexpectedToken as error:
            raise _unexpected(text, error.token) from None
        tree = _Builder(self, text).build(syntax, 0)
        # The canonical text is what goes on record, so it must parse too.
        if len(tree.text) > MAX_LENGTH:
            raise FormulaError(
                f"Written out in full, the formula has {len(tree.text):,} characters, and the limit is {MAX_LENGTH:,}."
            )
        return tree


def check_syntax(text: str) -> None:
    """Refuse a formula that would be wrong on any panel."""
    Language(re.findall(r"\w+", text.casefold()), has_sectors=True).parse(text)


def _fault(text: str, start: int, stop: int, message: str) -> FormulaError:
    left = max(start - 60, 0)
    line = "".join(c if c.isprintable() else " " for c in text[left : left + 120])
    return FormulaError(
        f"{line}\n{' ' * (start - left)}{'^' * max(min(stop - left, len(line)) - start + left, 1)}\n{message}"
    )


def _short(token: Token) -> str:
    return token if len(token) <= 60 else f"{token[:60]}…"


def _unexpected(text: str, token: Token) -> FormulaError:
    if token.type == "$END":
        unclosed = text.count("(") > text.count(")")
        end = len(text.rstrip())
        return _fault(text, end, end + 1, "A bracket is not closed." if unclosed else "The formula ends too early.")
    start = token.start_pos or 0
    message = _HINTS.get(text[start - 1 : start + 1], f"{_short(token)} is out of place here.")
    if token in ("<", "<=", ">", ">=", "==", "!="):
        message += " Comparisons don't chain: write a < b && b < c."
    return _fault(text, start, start + len(token), message)


def _token(syntax: Tree) -> Token:
    return cast(Token, syntax.children[0])


class _Builder:
    def __init__(self, language: Language, text: str):
        self.language, self.text = language, text

    def fault(self, place: Tree | Token, message: str) -> FormulaError:
        span = place.meta if isinstance(place, Tree) else place
        return _fault(self.text, span.start_pos or 0, span.end_pos or 0, message)

    def build(self, syntax: Tree, depth: int) -> Node:
        too_deep = f"The formula nests more than {MAX_DEPTH} operators deep, which is the limit."
        # This one only bounds the recursion. The sign of a number is a level here, and none in the tree.
        if depth > MAX_DEPTH + 1:
            raise self.fault(syntax, too_deep)
        if syntax.data == "number":
            return number(self.number(syntax))
        if syntax.data == "name":
            return self.name(_token(syntax))
        if syntax.data == "call":
            node = self.call(syntax, depth)
        else:
            node = apply(syntax.data, *(self.build(child, depth + 1) for child in syntax.children))
        if node.depth > MAX_DEPTH:
            raise self.fault(syntax, too_deep)
        if node.complexity > MAX_COMPLEXITY:
            raise self.fault(syntax, f"The formula has more than {MAX_COMPLEXITY:,} terms, which is the limit.")
        return node

    def number(self, syntax: Tree) -> float:
        value = float(_token(syntax))
        if value > _MAX_NUMBER:
            raise self.fault(syntax, "This number is too large. The limit is 3.4e38.")
        return value

    def name(self, token: Token) -> Node:
        name, language = token.casefold(), self.language
        if name in language.fields:
            return column(name)
        if name in language.names:
            return language.names[name]
        if (average := re.fullmatch(r"adv([0-9]+)", name)) and "volume" in language.fields:
            return apply("ts_mean", column("volume"), literals=(self.window(token, float(average[1])),))
        if name in SPELLINGS:
            raise self.fault(token, f"{name} is an operator. Write {SPELLINGS[name].usage}.")
        hint = suggest(name, [*language.fields, *language.names])
        raise self.fault(token, f"Unknown field {_short(token)}.{hint} The panel has {some(language.fields, 20)}.")

    def call(self, syntax: Tree, depth: int) -> Node:
        token, arguments = _token(syntax), syntax.children[1:]
        operator = SPELLINGS.get(token.casefold())
        if operator is None:
            raise self.fault(token, f"Unknown operator {_short(token)}.{suggest(token.casefold(), OPERATORS)}")
        if len(arguments) != len(operator.arguments):
            count = f"{len(operator.arguments)} argument" + "s" * (len(operator.arguments) > 1)
            raise self.fault(syntax, f"{operator.usage} takes {count}, not {len(arguments)}.")
        operands, literals = [], []
        for kind, argument in zip(operator.arguments, arguments, strict=True):
            if kind in SERIES:
                operands.append(self.build(argument, depth + 1))
            elif kind == "sector":
                self.check_sector(argument)
            else:
                literals.append(self.literal(operator, kind, argument))
        return apply(operator.name, *operands, literals=tuple(literals))

    def check_sector(self, syntax: Tree) -> None:
        if syntax.data != "name" or _token(syntax).casefold() not in ("sector", "indclass.sector"):
            raise self.fault(syntax, "The only grouping is sector.")
        if not self.language.has_sectors:
            raise self.fault(syntax, "The panel has no sectors. Give them with the card key `sectors`.")

    def literal(self, operator: Operator, kind: str, syntax: Tree) -> float:
        negative = syntax.data == "reverse"
        numeral = syntax.children[0] if negative else syntax
        if numeral.data != "number":
            raise self.fault(syntax, f"In {operator.usage}, {kind} must be a plain number.")
        value = self.number(numeral) * (-1 if negative else 1)
        if kind == "lag" and value < 0:
            raise self.fault(
                syntax,
                f"A negative lag ({value:g}) would read a later bar, so lags start at 0. "
                "How far ahead to predict is label.horizon in params.yaml.",
            )
        if kind == "q" and not 0 <= value <= 1:
            raise self.fault(syntax, f"A quantile is from 0 to 1, not {value:g}.")
        if kind == "k" and value <= 0:
            raise self.fault(syntax, f"The number of deviations must be above 0, not {value:g}.")
        return self.window(syntax, value, least=int(kind == "n")) if kind in ("n", "lag") else value

    def window(self, place: Tree | Token, value: float, least: int = 1) -> int:
        if not least <= value <= MAX_WINDOW or value != int(value):
            noun = "window" if least else "lag"
            raise self.fault(
                place, f"A {noun} is a whole number of bars from {least} to {MAX_WINDOW:,}, not {value:g}."
            )
        return int(value)
