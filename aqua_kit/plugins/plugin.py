"""One plug-in, and the set of them that a panel carries."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import nan
from types import MappingProxyType
from typing import Any, Literal

from pydantic import WrapValidator

from aqua_kit.errors import PluginError, SettingsError, UntrustedError, some, suggest

Kind = Literal["operator", "feature", "block", "forecaster", "policy"]
Pins = dict[str, str]
"""The SHA-256 of each file of plug-ins, by its path in the study."""

FOLDER, PREFIX = "plugins", "plugin/"
FILES: Mapping[Kind, str] = MappingProxyType(
    {
        "operator": f"{FOLDER}/operators.py",
        "feature": f"{FOLDER}/features.py",
        "block": f"{FOLDER}/blocks.py",
        "forecaster": f"{FOLDER}/forecasters.py",
        "policy": f"{FOLDER}/policies.py",
    }
)
"""A file for each kind, so that a stage depends on just the kinds that it uses."""
IN_FORMULAS: tuple[Kind, ...] = ("operator", "feature")
IN_MODELS: tuple[Kind, ...] = (*IN_FORMULAS, "block")
KINDS = tuple(FILES)

OR_A_PLUGIN = WrapValidator(
    lambda name, check: name if isinstance(name, str) and name.startswith(PREFIX) else check(name)
)
"""For a setting that takes one of our names, or `plugin/NAME`."""


@dataclass(frozen=True)
class Plugin:
    kind: Kind
    name: str
    file: str
    """As messages name it."""
    line: int
    code: Callable[..., Any] | None = field(default=None, repr=False)
    """None until its file has been run."""
    path: str = ""
    """As Python's tracebacks name its file."""
    meaning: str = ""
    parameters: tuple[str, ...] = ()
    """The names of those that have no default, and of an operator's window."""
    window: str | None = None
    rows: int = 0
    """The most rows that a forecaster is fitted to."""

    # What the checks measured.
    groupings: tuple[str, ...] = ()
    """The parameters that name a text column of the data, other than the sector."""
    least_window: int = 1
    warm_up: int = 0
    """The bars before a feature's first value."""
    power: float = nan
    """Its values scale by this power of a constant by which a symbol's prices are multiplied. NaN if by none."""

    def __str__(self) -> str:
        return f"the {self.kind} {self.name}"

    @property
    def setting(self) -> str:
        """Its name in params.yaml, and among the parts of a forecast."""
        return PREFIX + self.name

    def runnable(self) -> Callable[..., Any]:
        if self.code is None:
            raise UntrustedError(self)
        return self.code

    def fault(self, what: str) -> PluginError:
        """`what` goes on from the plug-in's name."""
        return PluginError(f"{self.file}, line {self.line}: {self} {what}")

    @contextmanager
    def running(self) -> Iterator[Callable[..., Any]]:
        """Gives its code, and puts any error down to the line that it came from."""
        code = self.runnable()
        with blamed(self.file, self.path, self.line, str(self)):
            yield code


@contextmanager
def blamed(file: str, path: str, line: int, what: str) -> Iterator[None]:
    """`line` is named if the error never passed through the file, as from an estimator that a function returned."""
    try:
        yield
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        lines = [at for frame, at in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
        said = f"{type(error).__name__}: {error}".strip(": \n")
        raise PluginError(f"{file}, line {lines[-1] if lines else line}: {what} raised {said}") from error


@dataclass(frozen=True)
class Plugins:
    members: tuple[Plugin, ...] = ()
    hashes: Pins = field(default_factory=dict)
    """Of the files that hold code."""

    def __iter__(self) -> Iterator[Plugin]:
        return iter(self.members)

    def __bool__(self) -> bool:
        return bool(self.members or self.hashes)

    def of(self, *kinds: Kind) -> list[Plugin]:
        return [it for it in self.members if it.kind in kinds]

    def find(self, kind: Kind, name: str) -> Plugin | None:
        return next((it for it in self.members if (it.kind, it.name) == (kind, name)), None)

    def named(self, kind: Kind, setting: str) -> Plugin:
        """`setting` is `plugin/NAME`."""
        known = {it.setting: it for it in self.of(kind)}
        if setting not in known:
            hint = suggest(setting, known) or f" There is {some(known)}." * bool(known)
            raise SettingsError(
                f"There is no {kind} {setting[:60]}.{hint} A study has its own in {FILES[kind]}, and a panel gets them "
                "from with_plugins."
            )
        return known[setting]

    def pins(self, kinds: Iterable[Kind]) -> Pins:
        return {FILES[kind]: self.hashes[FILES[kind]] for kind in kinds if FILES[kind] in self.hashes}

    def joined(self, others: Iterable[Plugin]) -> "Plugins":
        """Each of `others` takes the place of any with its kind and name."""
        members = {(it.kind, it.name): it for it in (*self.members, *others)}
        return Plugins(tuple(members.values()), self.hashes)


NO_PLUGINS = Plugins()
