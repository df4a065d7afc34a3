"""Compiled kernels on disk, in the user's cache folder, each under a hash of all that went into it.

Numba's own cache watches only a kernel's file, so it serves stale code after a helper changes. It also lies in the
installed package, and two processes that add signatures at once can take each other's entry.
"""

import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from aqua_kit.storage import replacing

# Read on import, so that an upgrade under a running program can't file the old code under the new hash.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
"""The intrinsics and overloads, which no name leads to, are all defined in this folder."""
_TOOLS = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)


def folder() -> Path:
    return Path(config.CACHE_DIR or user_cache_path("aqua-kit")) / "kernels"


class ContentCache(NullCache):
    """One kernel's entries. A damaged one is compiled again, and so is one that could not be written."""

    def __init__(self, function: FunctionType, options: dict[str, Any]):
        self._function, self._options = function, options

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            stored = self._path(signature, context).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:32], stored[32:]
        if hashlib.sha256(content).digest() != checksum:
            return None
        return CompileResult._rebuild(context, *pickle.loads(content))  # noqa: S301  (numba's form, and no result)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        assert not compiled.library.has_dynamic_globals, "It holds an address that is of this process alone"
        content = dumps(compiled._reduce())
        with suppress(OSError), replacing(self._path(signature, compiled.target_context)) as draft:
            draft.write_bytes(hashlib.sha256(content).digest() + content)

    def _path(self, signature: Any, context: Any) -> Path:
        machine = context.codegen().magic_tuple(), int(config.OPT), config.BOUNDSCHECK
        digest = _SOURCES.copy()
        for part in (_TOOLS, machine, self._options, signature, *ingredients(self._function, set())):
            digest.update(repr(part).encode())
        return folder() / f"{self._function.__name__}-{digest.hexdigest()[:32]}"


def ingredients(value: Any, seen: set[FunctionType]) -> Iterator[Any]:
    """What numba freezes into machine code: a function's bytecode, the constants it reads and the helpers it calls."""
    if hasattr(value, "py_func"):
        yield value.targetoptions
        value = value.py_func
    if isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__
        if value not in seen:
            seen.add(value)
            yield from ingredients((value.__code__, value.__defaults__, *_read_by(value)), seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from ingredients(value.co_consts, seen)
    elif isinstance(value, tuple):
        yield len(value)
        for item in value:
            yield from ingredients(item, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, int | float | str | np.generic):
        yield value
    else:
        yield getattr(value, "__name__", None), getattr(value, "_fields", None)


def _read_by(function: FunctionType) -> Iterator[Any]:
    names = sorted(set(_names(function.__code__)))
    found = [function.__globals__[name] for name in names if name in function.__globals__]
    yield from found
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    for module in found:
        if isinstance(module, ModuleType) and module is not np:
            yield from (vars(module)[name] for name in names if name in vars(module))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
