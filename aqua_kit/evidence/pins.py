"""What a study's results were made from: its commit, data, parameters and versions."""

import json
import os
import platform
import sys
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from aqua_kit.errors import AquaError
from aqua_kit.runtime import folder as at
from aqua_kit.storage import read_yaml

_PACKAGES = ("aqua-kit", "numpy", "pandas", "numba", "scipy", "scikit-learn", "lightgbm", "torch", "dvc")
_LOCK = "dvc.lock"
_NO_COMMIT, _CHANGED = "none: the study has not been committed", ", with changes that are not committed"
COMMIT = rf"^(|{_NO_COMMIT}|[0-9a-f]+({_CHANGED})?)$"
"""The pattern of what `commit` returns."""


def commit(study: at.StudyFolder, *ignored: str) -> str:
    head = study.call("git", "rev-parse", "--verify", "--quiet", "HEAD")
    if head.returncode:
        return _NO_COMMIT
    paths = [".", *(f":!{name}" for name in ignored)]
    changes = study.call("git", *_without_commands(study), "status", "--porcelain", "--ignore-submodules", "--", *paths)
    return head.stdout.strip() + _CHANGED * bool(changes.stdout or changes.returncode)


def _without_commands(study: at.StudyFolder) -> list[str]:
    """A study that came with its .git folder may have set commands there, which `git status` would run."""
    listed = study.call("git", "config", "--show-scope", "--name-only", "--get-regexp", r"^filter\.").stdout
    own = [key for scope, key in (it.split("\t", 1) for it in listed.splitlines()) if scope in ("local", "worktree")]
    settings = ["core.fsmonitor=", f"core.hooksPath={os.devnull}", *(f"{key}=" for key in own)]
    if any("=" in key for key in own):
        raise AquaError("The study's .git/config has a filter with = in its name. Remove it.")
    return [word for setting in settings for word in ("-c", setting)]


def data_hash(study: at.StudyFolder) -> str:
    """Of `data/`, as DVC saw it when it ran the seal."""
    stages = read_yaml(study / _LOCK).get("stages", {}) if (study / _LOCK).exists() else {}
    hashes = (dep["md5"] for dep in stages.get("seal", {}).get("deps", []) if dep["path"] == at.DATA)
    return next(hashes, "none: the stages were not run by DVC, so nothing ties these parameters to the results")


def stale_stages(study: at.StudyFolder) -> set[str]:
    """Those whose inputs or outputs have changed since DVC ran them."""
    return set(_status(study))


def changed_inputs(study: at.StudyFolder, *stages: str) -> set[str]:
    """The paths that these stages depend on, and that have changed since DVC ran them."""
    reasons = (it for found in _status(study, *stages).values() for it in found if isinstance(it, dict))
    return {path for it in reasons for path in it.get("changed deps", ())}


def _status(study: at.StudyFolder, *stages: str) -> dict[str, list[Any]]:
    if not (study / _LOCK).exists():
        return {}
    # Without -P, Python would import any module that lies in the study's folder in place of the real one.
    status = study.call(sys.executable, "-P", "-m", "dvc", "status", "--json", *stages)
    if status.returncode:
        raise AquaError(f"`dvc status` failed: {status.stderr.strip()}")
    return dict(json.loads(status.stdout))


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def parameters(study: at.StudyFolder) -> dict[str, str]:
    """By dotted key. A model's URL is left out, since it may name a private host, and so is `workers`."""
    values = study.params.model_dump(mode="json", exclude={"workers": True, "llm": {"models": {"__all__": {"url"}}}})
    return dict(_flat(values, ""))


def _flat(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if value and isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False)
