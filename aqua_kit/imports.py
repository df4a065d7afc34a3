"""Keeping imports quick."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any


@contextmanager
def collector_paused() -> Iterator[None]:
    """Importing and compiling make millions of objects, and scanning those for garbage takes a tenth of the time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class _IriChecker(ModuleType):
    """Stands in for `rfc3987_syntax` until it is used."""

    def is_valid_syntax(self, *arguments: Any, **keywords: Any) -> Any:
        return self._module().is_valid_syntax(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._module(), name)

    def _module(self) -> ModuleType:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return import_module(self.__name__)


def defer_iri_checker() -> None:
    """jsonschema imports it, which takes two seconds, to check IRIs. Notebooks and charts have none."""
    name = "rfc3987_syntax"
    if name not in sys.modules and (spec := find_spec(name)):
        sys.modules[name] = _IriChecker(name)
        sys.modules[name].__spec__ = spec
