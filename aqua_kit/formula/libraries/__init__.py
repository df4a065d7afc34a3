"""Published sets of formulas, written in our language. They seed a search, and are baselines for its result."""

from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Literal, get_args

from aqua_kit.errors import FormulaError
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.storage import Record, parse_yaml

LibraryName = Literal["alpha158", "alpha101"]
LIBRARIES: tuple[LibraryName, ...] = get_args(LibraryName)


class Library(Record):
    title: str
    credit: str
    windows: tuple[int, ...] = ()
    entries: dict[str, str]
    """An entry with `{n}` in it stands for one formula a window."""

    @property
    def formulas(self) -> dict[str, str]:
        """By the names that their authors gave them."""
        return {
            name.format(n=n): text.format(n=n)
            for name, text in self.entries.items()
            for n in (self.windows if "{n}" in name else [None])
        }

    def allowed(self, language: Language) -> dict[str, Node]:
        """The formulas for which a panel has the fields and sectors."""
        nodes = {}
        for name, text in self.formulas.items():
            with suppress(FormulaError):
                nodes[name] = language.parse(text)
        return nodes


@cache
def library(name: LibraryName) -> Library:
    return Library.model_validate(parse_yaml((files(__package__) / f"{name}.yaml").read_bytes(), name))
