"""The two grammars. Ours is FASTEXPR's, and a `$field` marks Qlib's, which is Python's."""

import re
from functools import cache, lru_cache

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from aqua_kit.errors import FormulaError

COMMENT = r"#[^\n]*|//[^\n]*|/\*(?s:.*?)\*/"
"""Qlib's has only the first kind."""

_SHARED = r"""
?sum: term | sum "+" term -> add | sum "-" term -> subtract
?term: unary | term "*" unary -> multiply | term "/" unary -> divide
?atom: NUMBER -> number | TEXT -> text | NAME -> name | NAME "(" (argument ("," argument)*)? ")" -> call
    | "(" choice ")"
?argument: choice | NAME "=" choice -> named
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
TEXT: /"[^"\n]*"|'[^'\n]*'|[“”][^“”\n]*[“”]/
%ignore /\s+/
"""
_OURS = r"""
?start: statement (";"+ statement)* ";"*
?statement: choice | NAME "=" choice -> assign
?choice: either | either "?" choice ":" choice -> if_else
?either: both | either "||" both -> or
?both: equality | both "&&" equality -> and
?equality: order | order "==" order -> equal | order "!=" order -> not_equal
?order: sum | sum "<" sum -> less | sum "<=" sum -> less_equal | sum ">" sum -> greater | sum ">=" sum -> greater_equal
?unary: raised | "-" unary -> reverse | "!" unary -> not | "+" unary
?raised: atom | atom "^" unary -> power
NAME: /[^\W\d]\w*(\.\w+)?/
""" + "%ignore /{}/".format(COMMENT.replace("/", r"\/"))
_QLIB = r"""
?start: choice
?choice: either | either "==" either -> equal | either "!=" either -> not_equal
    | either "<" either -> less | either "<=" either -> less_equal
    | either ">" either -> greater | either ">=" either -> greater_equal
?either: both | either "|" both -> or
?both: sum | both "&" sum -> and
?unary: raised | "-" unary -> reverse | "~" unary -> not | "+" unary
?raised: atom | atom "**" unary -> power
NAME: /\$\$?\w+|[^\W\d]\w*/
%ignore /#[^\n]*/
"""
_HINTS = {
    "**": "Powers are written x ^ y.",
    "/*": "A comment is not closed with */.",
    "=": "Equality is written ==.",
    **dict.fromkeys("&|", "Logic is written && and ||."),
    **dict.fromkeys("\"'“”", "A quotation mark is not closed."),
    **dict.fromkeys("−–—", "This is a typeset dash, as pasted from a paper. Type a plain - in its place."),
}
_IN_QLIB = "A $field marks Qlib's language, in which"
_QLIB_HINTS = _HINTS | {
    "^": f"{_IN_QLIB} powers are written x ** y.",
    **dict.fromkeys(["&&", "||", "!"], f"{_IN_QLIB} logic is written &, | and Not(x)."),
    **dict.fromkeys("?:", f"{_IN_QLIB} a choice is written If(c, x, y)."),
    **dict.fromkeys(["=", ";"], f"{_IN_QLIB} there are no variables, and equality is written ==."),
    **dict.fromkeys(["//", "/*"], f"{_IN_QLIB} a comment starts with #."),
}


def is_qlib(text: str) -> bool:
    return "$" in text and "$" in re.sub(COMMENT, "", text)


@cache
def _grammar(qlib: bool) -> Lark:
    return Lark(_SHARED + (_QLIB if qlib else _OURS), parser="lalr", lexer="basic", propagate_positions=True)


@lru_cache(maxsize=2_048)
def read_syntax(text: str, qlib: bool) -> Tree:
    """Cached, since a search fills the same few templates again and again."""
    hints = _QLIB_HINTS if qlib else _HINTS
    try:
        return _grammar(qlib).parse(text)
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        raise fault(text, at, at + 1, hints.get(text[at], "This is not part of the language.")) from None
    except UnexpectedToken as error:
        raise _unexpected(text, error.token, hints, qlib) from None


def fault(text: str, start: int, stop: int, message: str) -> FormulaError:
    """It shows the line, with carets under the place."""
    left = max(start - 60, text.rfind("\n", 0, start) + 1)
    line = _printable(text[left : left + 120].partition("\n")[0])
    return FormulaError(
        f"{line}\n{' ' * (start - left)}{'^' * max(min(stop - left, len(line)) - start + left, 1)}\n{message}"
    )


def short(token: str) -> str:
    return _printable(token if len(token) <= 60 else f"{token[:60]}…")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _unexpected(text: str, token: Token, hints: dict[str, str], qlib: bool) -> FormulaError:
    if token.type == "$END":
        code, end = re.sub(COMMENT, "", text), token.end_pos or 0
        message = "The formula ends too early." if code.strip() else "The formula is only a comment."
        if text.strip() == "#NAME?":
            message = "A spreadsheet tried to calculate this formula. Format its column as text, and type it again."
        return fault(text, end, end + 1, "A bracket is not closed." if code.count("(") > code.count(")") else message)
    start = token.start_pos or 0
    message = hints.get(text[start - 1 : start + 1], hints["="] if token == "=" else "")
    message = message or f"{short(token)} is out of place here."
    if token in ("<", "<=", ">", ">=", "==", "!="):
        message += f" Comparisons don't chain: write {'(a < b) & (b < c)' if qlib else 'a < b && b < c'}."
    elif token in (",", "/") and text[:start].strip()[-1:] in ("", "("):
        message += " If a shell removed a $field here, put the formula in single quotes."
    elif token.casefold() in ("and", "or"):
        message += f" {hints['&&' if qlib else '&']}"
    elif token.type == "NAME" and not qlib and text[:start].rstrip(" \t").endswith("\n"):
        message += " A statement ends with a semicolon."
    return fault(text, start, start + len(token), message)
