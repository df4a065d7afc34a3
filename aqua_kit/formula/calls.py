"""What an argument may be, and how a call's arguments meet its parameters. A parameter's name says what it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

from aqua_kit.formula.kernels.exponential import SPANS
from aqua_kit.formula.tree import Node

MAX_WINDOW = 10_000
MEMORY = 252
"""The bars after which `trade_when`, `hump` and `days_from_last_change` forget, unless they are told otherwise."""

GROUPINGS = ("sector", "g", "h")
WORDS = ("driver", "range", "buckets", "ignore", "func")
FLAGS = {"true": 1.0, "false": 0.0}
SYNONYMS = {
    **dict.fromkeys(["d", "days", "lookback", "window"], ("n", "lag", "span")),
    **{"std": ("k",), "group": ("sector",), "weight": ("w",), "percentage": ("q",), "qscore": ("q",)},
}
"""Other names under which an argument may be given."""


class Misfit(Exception):
    """A fault in a call, to which the parser adds the place."""


class Number(NamedTuple):
    """Arithmetic on plain numbers: its exact value, which may serve as a window, and its tree."""

    value: float
    node: Node


class Grouping(NamedTuple):
    names: tuple[str, ...] = ()
    splits: tuple[Node, ...] = ()
    """Formulas whose values split the named groups further."""


class Clock:
    """`ts_step(1)`. It is no formula, since a search could memorise dates by it."""


Value = Node | Number | Grouping | Clock | str


@dataclass(frozen=True)
class Shorthand:
    """A name that stands for a formula in our operators, so that the two spellings are one trial."""

    usage: str
    """As in Python: defaults follow `=`, `*more` takes further formulas, and what follows a `*` must be named."""
    meaning: str | Callable[..., Any]
    """A formula in the parameters. Or a function that is given them, and gives that or a finished value."""
    note: str = ""
    """For the manual, in place of the meaning."""

    @property
    def name(self) -> str:
        return self.usage.partition("(")[0]

    @cached_property
    def parameters(self) -> dict[str, str]:
        """Each with its default, which is empty if it has none."""
        words = self.usage.partition("(")[2].removesuffix(")").split(", ")
        return {name: default for name, _, default in (word.partition("=") for word in words)}


def assign(form: Shorthand, given: int, named: list[str]) -> list[str]:
    """The parameter that each argument goes to: first those `given` by place, and then the `named`."""
    names = list(form.parameters)
    by_place = names[: next((at for at, name in enumerate(names) if name[0] == "*"), len(names))]
    required = [name for name in by_place if not form.parameters[name]]
    targets = by_place[:given] + ["more"] * (given - len(by_place)) * ("*more" in names)
    too_many = len(targets) < given
    for word in named:
        known = [name for name in names if name.casefold() in (word, *SYNONYMS.get(word, ()))]
        if not known:
            raise Misfit(f"{form.usage} has no argument named {word[:60]}. Equality is written ==.")
        if known[0] in targets:
            raise Misfit(f"{form.usage} is given {known[0]} twice.")
        targets.append(known[0])
    if (lacking := [name for name in required if name not in targets]) and named:
        raise Misfit(f"{form.usage} lacks {lacking[0]}.")
    if too_many or lacking:
        most = " or more" if "*more" in names else f" to {len(by_place)}" * (len(by_place) > len(required))
        count = f"{len(required)}{most} argument" + "s" * (len(required) > 1 or bool(most))
        raise Misfit(f"{form.usage} takes {count}, not {given}.")
    return targets


def series(value: Value) -> Node:
    if isinstance(value, Node):
        return value
    if isinstance(value, Number):
        return value.node
    if isinstance(value, Clock):
        raise Misfit(
            "ts_step may only be the x of ts_regression or ts_corr. Anywhere else, a time index would let a formula "
            "memorise dates."
        )
    raise Misfit(f"This is {'text' if isinstance(value, str) else 'a grouping'}, where a formula is needed.")


def literal(usage: str, kind: str, given: Value) -> float:
    if not isinstance(given, Number):
        raise Misfit(f"In {usage}, {kind} must be a plain number.")
    value = given.value
    if kind == "lag" and value < 0:
        raise Misfit(
            f"A negative lag ({value:g}) would read a later bar, so lags start at 0. To predict further ahead, set "
            "label.horizon in params.yaml."
        )
    if kind == "q" and not 0 <= value <= 1:
        raise Misfit(f"A quantile is from 0 to 1, not {value:g}.")
    if kind == "k" and value <= 0:
        raise Misfit(f"The number of standard deviations must be above 0, not {value:g}.")
    if kind == "factor" and not 0 < value <= 1:
        raise Misfit(f"The decay factor must be above 0 and at most 1, not {value:g}.")
    if kind == "span" and (value < 1 or ceil(SPANS * value) > MAX_WINDOW):
        raise Misfit(f"A span is from 1 to {MAX_WINDOW // SPANS:,} bars, not {value:g}.")
    return window(value, least=int(kind == "n")) if kind in ("n", "lag") else value


def window(value: float, least: int = 1) -> int:
    if not least <= value <= MAX_WINDOW or value != int(value):
        noun = "window" if least else "lag"
        raise Misfit(f"A {noun} is a whole number of bars from {least} to {MAX_WINDOW:,}, not {value:g}.")
    return int(value)
