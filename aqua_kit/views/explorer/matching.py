"""Which nodes a search finds: by names, by a pasted formula in any dialect, or by words."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from aqua_kit.agents.factors.lineages import Row
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.errors import FormulaError
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.views import formatting

PARTLY, EXACTLY = 1, 2
_NAME = re.compile(r"\bf[0-9]+\b")
# Outside a word, a hyphen is a minus.
_FORMULA_SIGN = re.compile(r"[()$*/+<>=^&|\[\]\\]|(?<!\w)-|-(?!\w)")


class Matcher:
    def __init__(self, rows: Mapping[int, Row]):
        self._rows, self._named = rows, {factor_name(node): row for node, row in rows.items()}
        self._formulas = {node: _squeezed(row.shown) for node, row in rows.items()}
        self._texts = {
            node: "\n".join(
                [row.shown, row.hypothesis, row.rationale, row.mechanism, formatting.author(row.origin)]
            ).casefold()
            for node, row in rows.items()
        }

    def find(self, query: str) -> dict[int, int]:
        """How each node that is found matches: PARTLY or EXACTLY."""
        if not query.strip():
            return dict.fromkeys(self._rows, PARTLY)
        words = re.findall(r"\w+", query.casefold())
        as_text = self._by_phrase(query) if _FORMULA_SIGN.search(query) or not words else self._by_words(words)
        return as_text | {node: max(it, as_text.get(node, 0)) for node, it in self._by_formula(query).items()}

    def _by_words(self, words: list[str]) -> dict[int, int]:
        """Any of the names, and all the other words, each at the start of a word of the node's."""
        names = [word for word in words if _NAME.fullmatch(word)]
        patterns = [re.compile(rf"(?<![a-z0-9]){re.escape(word)}") for word in words if word not in names]
        # A hypothesis may mention a factor, and a field may be named like one.
        mentions = re.compile(rf"\b(?:{'|'.join(names)})\b" if names else "")
        found = {}
        for node, text in self._texts.items():
            named = factor_name(node) in names
            if (named or mentions.search(text)) and all(it.search(text) for it in patterns):
                found[node] = EXACTLY if named else PARTLY
        return found

    def _by_phrase(self, query: str) -> dict[int, int]:
        phrase = _squeezed(query)
        return {node: PARTLY for node, text in self._squeezed_texts.items() if phrase in text}

    @cached_property
    def _squeezed_texts(self) -> dict[int, str]:
        return {node: _squeezed(text) for node, text in self._texts.items()}

    def _by_formula(self, query: str) -> dict[int, int]:
        """The same formula with either sign, which the search may have turned, or one that contains it."""
        if (tree := self._parsed(query)) is None:
            return {}
        text, turned = _squeezed(tree.text), _squeezed((-tree).text)
        # A word or a number must end where the query's does.
        part = re.compile(r"(?<![\w.])" * text[0].isalnum() + re.escape(text) + r"(?![\w.])")
        return {
            node: EXACTLY if formula in (text, turned) else PARTLY
            for node, formula in self._formulas.items()
            if formula == turned or part.search(formula)
        }

    def _parsed(self, query: str) -> Node | None:
        """Within a formula, a node's name stands for that node's formula."""
        if _NAME.fullmatch(query.strip().casefold()):
            return None
        with suppress(FormulaError):
            formulas = {it: self._named[it].formula for it in _NAME.findall(query) if it in self._named}
            names = {name: Language.anywhere(text).parse(text) for name, text in formulas.items()}
            return Language.anywhere(query, names).parse(query)
        return None


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())
