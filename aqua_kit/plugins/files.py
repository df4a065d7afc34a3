"""A study's files of plug-ins. Reading one runs nothing. `run` is the only place where a study's Python is executed."""

import ast
import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from aqua_kit.errors import PluginError, some, suggest
from aqua_kit.plugins.decorators import is_marked, name_for, plugin_of
from aqua_kit.plugins.plugin import FILES, FOLDER, KINDS, Kind, Plugin, Plugins, blamed

MAX_BYTES = 200_000


@dataclass(frozen=True)
class Source:
    """The bytes that are hashed are the bytes that are run."""

    kind: Kind
    path: Path
    content: bytes
    listed: dict[str, Plugin]
    """By the name that is defined, without their code."""

    def run(self) -> list[Plugin]:
        file, path = FILES[self.kind], str(self.path.absolute())
        module = ModuleType(f"aqua_kit_{self.kind}_{hashlib.sha256(path.encode() + self.content).hexdigest()[:16]}")
        # Dataclasses look their module up while they are made. Afterwards nothing finds it, so studies share nothing.
        sys.modules[module.__name__] = module
        try:
            with blamed(file, path, 1, "the file"):
                exec(compile(self.content, path, "exec", dont_inherit=True), vars(module))  # noqa: S102
        finally:
            sys.modules.pop(module.__name__, None)
        marked = {name: it for name, it in vars(module).items() if is_marked(it)}
        own = {name for name, it in marked.items() if all(it is not marked.get(other) for other in self.listed)}
        if unclear := sorted(own | self.listed.keys() - marked.keys()):
            raise PluginError(
                f"{file}: write @aq.{self.kind} as the first line of a `def` or `class` at the left margin, for "
                f"{some(unclear)}. A reader must be able to list the plug-ins without running the file."
            )
        return [plugin_of(marked[name], it, path) for name, it in self.listed.items()]


def read_sources(study: Path) -> dict[Kind, Source]:
    """The files that hold more than comments."""
    names = {Path(file).name for file in FILES.values()}
    for stray in sorted(it for it in (study / FOLDER).glob("[!.]*.py") if it.name not in names):
        raise PluginError(
            f"{FOLDER}/{stray.name} would be neither run nor pinned.{suggest(stray.name, names)} Move its code into "
            f"{some(sorted(names))}, or move it out of {FOLDER}/."
        )
    sources = (_read(kind, study / file) for kind, file in FILES.items() if (study / file).is_file())
    return {it.kind: it for it in sources if it}


def listing(sources: dict[Kind, Source]) -> Plugins:
    """Their names and hashes. Using one raises `UntrustedError`."""
    hashes = {FILES[kind]: hashlib.sha256(it.content).hexdigest() for kind, it in sources.items()}
    return Plugins(tuple(plugin for it in sources.values() for plugin in it.listed.values()), hashes)


def _read(kind: Kind, path: Path) -> Source | None:
    file = FILES[kind]
    if path.stat().st_size > MAX_BYTES:
        raise PluginError(f"{file} has over {MAX_BYTES:,} bytes, which is the limit. Put tables in data/.")
    try:
        statements = ast.parse(content := path.read_bytes(), file).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, reason = getattr(error, "lineno", None) or 1, getattr(error, "msg", "it nests too deeply")
        raise PluginError(f"{file}, line {line}: this is not valid Python in UTF-8: {reason}.") from None
    if not statements:
        return None
    listed: dict[str, Plugin] = {}
    for it in (it for it in statements if isinstance(it, ast.FunctionDef | ast.ClassDef)):
        for marked in (each for each in KINDS if each in map(_last_name, it.decorator_list)):
            plugin = Plugin(marked, name_for(marked, it.name), file, it.lineno)
            if marked != kind:
                raise plugin.fault(f"belongs in {FILES[marked]}. Each stage depends on the files of the kinds it uses.")
            if plugin.name in (other.name for other in listed.values()):
                raise plugin.fault("is defined twice. Rename or remove one.")
            listed[it.name] = plugin
    if not listed:
        raise PluginError(f"{file} has code, and no {kind}. Write @aq.{kind} above one, or comment the code out.")
    return Source(kind, path, content, listed)


def _last_name(decorator: ast.expr) -> str | None:
    """`forecaster`, for `@aq.forecaster(rows=5000)`."""
    target = decorator.func if isinstance(decorator, ast.Call) else decorator
    return target.attr if isinstance(target, ast.Attribute) else getattr(target, "id", None)
