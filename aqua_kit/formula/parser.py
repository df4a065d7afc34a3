"""From text to a checked tree. A formula that could read a later bar, or that passes a limit, is never built."""

import re
from collections.abc import Collection, Mapping

from aqua_kit.errors import FormulaError
from aqua_kit.formula.builder import CONSTANTS, MAX_DEPTH, USUAL_GROUPINGS, Builder, UnknownOperator, Words
from aqua_kit.formula.calls import MAX_WINDOW
from aqua_kit.formula.plugins import feature_node, operator_of
from aqua_kit.formula.registry import OPERATORS, Operator
from aqua_kit.formula.tree import SECTOR, Node
from aqua_kit.market.panel import Panel
from aqua_kit.plugins.plugin import NO_PLUGINS, Plugins

__all__ = ["MAX_DEPTH", "MAX_LENGTH", "MAX_WINDOW", "Language", "Listed", "check_syntax"]

MAX_LENGTH = 4_000


class Listed(str):
    """A formula from a file. A fault in it is reported with its `place` there."""

    place: str

    def __new__(cls, text: str, place: str = "") -> "Listed":
        listed = super().__new__(cls, text)
        listed.place = place
        return listed


class Language:
    """The formulas that can be written over some fields. `names` are further words, each standing for a formula."""

    def __init__(
        self,
        fields: Collection[str],
        has_sectors: bool = False,
        names: Mapping[str, Node] | None = None,
        groups: Collection[str] = (),
        plugins: Plugins = NO_PLUGINS,
    ):
        """`groups` are the groupings other than the sector."""
        self.fields, self.has_sectors, self.names = tuple(fields), has_sectors, dict(names or {})
        self.groups, self.plugins = tuple(groups), plugins

    @classmethod
    def of(cls, panel: Panel) -> "Language":
        return cls(panel.fields, panel.has_sectors, groups=panel.groups, plugins=panel.plugins)

    @classmethod
    def anywhere(cls, text: str, names: Mapping[str, Node] | None = None) -> "Language":
        """For a formula without its data: any of its words that means nothing else is a field."""
        words = {word for word in re.findall(r"\w+", text.casefold()) if not re.fullmatch(r"adv\d+", word)}
        return cls(sorted({"volume", *words} - {*CONSTANTS, *(names or ())}), True, names, USUAL_GROUPINGS)

    def naming(self, names: Mapping[str, Node]) -> "Language":
        """With these words too."""
        return Language(self.fields, self.has_sectors, self.names | dict(names), self.groups, self.plugins)

    def without(self, fields: Collection[str]) -> "Language":
        """Without these fields, or any plug-in feature that reads one."""
        kept = [it for it in self.fields if it not in fields]
        return Language(kept, self.has_sectors, self.names, self.groups, self.plugins)

    @property
    def features(self) -> dict[str, Node]:
        """The plug-in features that its fields allow."""
        nodes = {it.name: feature_node(it) for it in self.plugins.of("feature")}
        return {name: node for name, node in nodes.items() if node.fields <= set(self.fields)}

    @property
    def operators(self) -> list[Operator]:
        """The built-in ones, and then its plug-ins'."""
        return [*OPERATORS.values(), *map(operator_of, self.plugins.of("operator"))]

    def parse(self, text: str, numbers: Mapping[str, int] | None = None) -> Node:
        """`numbers` are variables of the text, so that a template is read once whatever its windows."""
        if isinstance(text, Listed):
            try:
                return self.parse(str(text))
            except FormulaError as error:
                *shown, message = str(error).split("\n")
                raise FormulaError("\n".join([*shown, f"{text.place}: {message}"])) from None
        if not isinstance(text, str):
            raise FormulaError(f"A formula is text, not a {type(text).__name__}.")
        if len(text) > MAX_LENGTH:
            raise FormulaError(f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
        if not text.strip():
            raise FormulaError("The formula is empty. Try rank(-ts_delta(close, 5)).")
        words = Words(self.fields, (SECTOR,) * self.has_sectors + self.groups, self.names, self.plugins)
        tree = Builder(words, text).formula(numbers or {})
        # The canonical text is what goes on record, so it must parse too.
        if len(tree.text) > MAX_LENGTH:
            raise FormulaError(
                f"Written out in full, the formula has {len(tree.text):,} characters, and the limit is {MAX_LENGTH:,}."
            )
        return tree


def check_syntax(text: str, plugins: Plugins | None = None) -> None:
    """Refuse a formula that would be wrong on any panel. With no `plugins`, any unknown operator may be one."""
    try:
        Language.anywhere(text).parse(text)
    except UnknownOperator as error:
        if plugins is not None and not plugins.find("operator", error.name):
            raise
