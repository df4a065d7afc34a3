"""Whether a stage's results still follow from its inputs and from the stages before it.

It reads small files only. `dvc status` takes a second or more, so it is asked only if data/ or research/ was touched.
"""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.models.frozen import FrozenModel
from aqua_kit.errors import AquaError
from aqua_kit.evidence.pins import changed_inputs
from aqua_kit.ledger.chain import check_chain
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.package import DVCIGNORE
from aqua_kit.sandbox.store import SEAL
from aqua_kit.sandbox.trading import FrozenStrategy
from aqua_kit.stages.candidates import CANDIDATES, Candidate, ledger_heads
from aqua_kit.stages.strategy import kinds_traded
from aqua_kit.storage import read_record, read_yaml

_SEARCHES = {it.stage: it for it in CANDIDATES.values()}
RESULTS = {stage: it.file for stage, it in _SEARCHES.items()} | {"trade": at.STRATEGY}
_BUILDS_ON = {"mine": (), "train": ("mine",), "leap": ("mine",), "trade": ("mine", "train", "leap")}
_NEW_POOL, _NEW_PROPOSALS = "they are older than the pool", "proposals have come in since"
_NEW_INPUTS = "they are older than the results of train or leap"
_INPUTS = {at.FACTORS: _NEW_POOL, at.MODEL: _NEW_INPUTS, at.PORTFOLIOS: _NEW_INPUTS}
_INPUTS |= dict.fromkeys(at.PROPOSALS.values(), _NEW_PROPOSALS)
_FOLDERS = {at.DATA: ("seal", f"{at.DEVELOPMENT}/{SEAL}"), at.RESEARCH: ("mine", at.FACTORS)}
"""The user's folders behind the pool, each with the stage that reads it and a file which that stage then writes."""


def stale_stages(study: at.StudyFolder, new_proposals: bool) -> dict[str, list[str]]:
    """The reasons, by stage. `new_proposals` says that some are not in the results of `mine` yet."""
    lock = read_yaml(study / "dvc.lock").get("stages", {}) if (study / "dvc.lock").exists() else {}
    written, stale = read_yaml(study / "params.yaml"), dict[str, list[str]]()
    for stage, file in RESULTS.items():
        if not (study / file).exists():
            continue
        reasons = [*_by_own_record(study, stage), *_by_lock(study, lock, stage, written)]
        reasons += [_NEW_PROPOSALS] * (new_proposals and stage == "mine")
        reasons = reasons or [f"they build on {it}, which is stale" for it in _BUILDS_ON[stage] if it in stale][:1]
        if reasons:
            stale[stage] = list(dict.fromkeys(reasons))
    return stale


def _by_own_record(study: at.StudyFolder, stage: str) -> Iterator[str]:
    """What the results say that they were made from. This holds for a stage that was run without DVC too."""
    params, seal = study.params, study.seal()
    unchanged = {"splits": seal.terms.splits == params.splits.sealed, "label": seal.terms.label == params.label}
    record: Any = _SEARCHES[stage].record if stage in _SEARCHES else FrozenStrategy
    frozen = read_record(study / RESULTS[stage], record)
    kinds = _SEARCHES[stage].plugins if stage in _SEARCHES else kinds_traded(frozen.book) * frozen.enabled
    yield from (f"`{file}` has changed" for file in study.changed_plugins(frozen.plugins, kinds))
    if missing := [it for it in _BUILDS_ON[stage] if not (study / RESULTS[it]).exists()]:
        yield f"they build on {missing[0]}, which has no results now"
    elif stage == "trade":
        inputs = (Candidate(study, it, read_record(study / it.file, it.record)) for it in CANDIDATES.values())
        if frozen.ledgers != ledger_heads(inputs):
            yield "they are older than the results of mine, train or leap"
        unchanged |= {"book": frozen.book == params.book, "costs": frozen.costs == params.costs}
        unchanged["trade"] = frozen.enabled == params.trade.enabled
    else:
        charter = _charter(study, stage)
        if stage != "mine" and not _has_the_pool(study, stage, charter):
            yield _NEW_POOL
        # A goal is on record without its dates and symbols.
        then, now = (it.model_dump(exclude={"goal"}) for it in (charter.settings, getattr(params, stage)))
        unchanged |= {"seed": charter.seed == params.seed, stage: then == now}
    yield from (_changed(key) for key, same in unchanged.items() if not same)


def _has_the_pool(study: at.StudyFolder, stage: str, charter: Any) -> bool:
    pool = read_record(study / at.FACTORS, Factors)
    if stage == "leap":
        return bool(charter.pool == pool.ledger)
    winner = read_record(study / at.MODEL, FrozenModel).winner
    if winner is None or not charter.settings.mined_factors:
        return True
    return all(any(it.formula in feature.formula for feature in winner.inputs.features) for it in pool.factors)


def _by_lock(study: at.StudyFolder, lock: dict[str, Any], stage: str, written: dict[str, Any]) -> Iterator[str]:
    """What DVC saw when it ran the stage, if these results are from that run."""
    entry, result = lock.get(stage, {}), RESULTS[stage]
    if (result, _md5(study / result)) not in [(it["path"], it.get("md5")) for it in entry.get("outs", [])]:
        return
    if stage == "mine":
        yield from _changed_folders(study, lock)
    for it in entry.get("deps", []):
        if it["path"] in _INPUTS and _md5(study / it["path"]) != it.get("md5"):
            yield _INPUTS[it["path"]]
    yield from (
        _changed(key) for key, it in entry.get("params", {}).get("params.yaml", {}).items() if it != written.get(key)
    )


def _changed_folders(study: at.StudyFolder, lock: dict[str, Any]) -> list[str]:
    touched = {name: stage for name, (stage, _) in _FOLDERS.items() if _is_touched(study, name, lock.get(stage, {}))}
    try:
        changed = changed_inputs(study, *touched.values()) if touched else set()
    except AquaError:  # as while a stage is running
        return [f"`{name}/` may have changed, and `dvc status` could not tell" for name in touched]
    return [f"`{name}/` has changed" for name in touched if name in changed]


def _is_touched(study: at.StudyFolder, name: str, entry: dict[str, Any]) -> bool:
    """Whether a folder may differ from the one in a stage's entry of the lock. Data that was never pulled does not."""
    pinned = next((it for it in entry.get("deps", []) if it["path"] == name), None)
    if pinned is None or not (study / name).is_dir():
        return False
    files, written = stamps(study / name).values(), (study / _FOLDERS[name][1]).stat().st_mtime_ns
    counted = len(files), sum(size for _, size in files)
    return counted != (pinned.get("nfiles"), pinned.get("size")) or any(time > written for time, _ in files)


def stamps(*paths: Path) -> dict[Path, tuple[int, int]]:
    """When each file at or under these paths last changed, and its size. A file that is moved in keeps its mtime."""
    ignored = set(DVCIGNORE.split())
    inside = (it for path in paths for it in path.rglob("*") if ignored.isdisjoint(it.relative_to(path).parts))
    found = {it: it.stat() for it in (*paths, *inside) if it.is_file()}
    return {path: (max(it.st_mtime_ns, it.st_ctime_ns), it.st_size) for path, it in found.items()}


def _charter(study: at.StudyFolder, stage: str) -> Any:
    source = _SEARCHES[stage]
    with (study / source.ledger).open("rb") as ledger:
        return check_chain([ledger.readline().rstrip()], study / source.ledger)[0].read(source.charter)


def _changed(key: str) -> str:
    return f"`{key}` in params.yaml has changed"


def _md5(path: Path) -> str:
    return hashlib.md5(path.read_bytes() if path.exists() else b"", usedforsecurity=False).hexdigest()
