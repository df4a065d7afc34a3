"""Bring a study that an earlier release made up to date.

A study's format is the one in its params.yaml. `releases/format-N.yaml` has what `init` wrote at that format, which
tells the owner's edits from the release's own text. Results are left as they are, and are read through migrations.

Each step writes one file whole and can be repeated. params.yaml goes last, so after a kill the study still asks for
the upgrade.
"""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import nbformat

from aqua_kit.errors import SettingsError, some
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.runtime import folder as at
from aqua_kit.runtime import package
from aqua_kit.runtime.graph import dvc_yaml
from aqua_kit.runtime.history import History
from aqua_kit.runtime.params import Params
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.sandbox.store import SEAL, open_store
from aqua_kit.stages import searches
from aqua_kit.stages.candidates import CANDIDATES
from aqua_kit.storage import Record, digest, parse_yaml, read_yaml, replacing, validated, write_text
from aqua_kit.study.init import FILES
from aqua_kit.study.merging import merge_lines, merge_yaml
from aqua_kit.study.runner import FORMAT, format_of
from aqua_kit.views.formatting import plural

LINE_FILES = (".gitignore", ".gitattributes", ".dvcignore")
_INTERNAL_IMPORT = re.compile(r"\b(from|import) aqua_kit\.\w")


class Release(Record):
    """What `init` wrote."""

    files: dict[str, str]
    notebooks: dict[str, str]
    """The `cells_hash` of each."""


def release_file(number: int) -> Path:
    return Path(__file__).with_name("releases") / f"format-{number}.yaml"


def upgrade(study: at.StudyFolder) -> Iterator[str]:
    """Yields a line for each thing done, and then what to do next."""
    with study.locked(at.RUN_LOCK), study.locked(at.STAGE_LOCK):
        _ = study.params  # a later format or a bad key is refused here
        if (found := format_of(study)) == FORMAT:
            yield from _record_history(study)
            yield f"The study has format {FORMAT}, and is up to date."
            return
        release = Release(**read_yaml(release_file(found)))
        texts = _merged_files(study, release)
        yield from _record_history(study)
        yield from _replace_notebooks(study, release, study / f"notebooks/format-{found}")
        package.follow_package(study.folder)
        for name, text in texts.items():
            if text != _text(study / name):
                write_text(study / name, text)
                yield f"Wrote {name}."
        yield f"The study now has format {FORMAT}. `git diff` shows what changed."
        yield from _next_steps(study)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig") if path.exists() else ""


def _merged_files(study: at.StudyFolder, release: Release) -> dict[str, str]:
    """Their new texts, in the order of writing. Whatever is refused is refused here, before any change."""
    texts = {name: text for name, text in FILES.items() if not (study / name).exists()}
    for name in (name for name in LINE_FILES if name not in texts):
        texts[name] = merge_lines(_text(study / name), release.files[name], FILES[name])
    return texts | {"dvc.yaml": _merged_graph(study, release), "params.yaml": _merged_params(study, release)}


def _merged_graph(study: at.StudyFolder, release: Release) -> str:
    own, earlier, current = _stages(_text(study / "dvc.yaml")), release.files["dvc.yaml"], dvc_yaml()
    if (study / at.PACKAGE.name).is_dir() and package.LINK not in str(own):  # a checkout of aqua-kit itself
        earlier, current = earlier.replace(package.LINK, at.PACKAGE.name), dvc_yaml(at.PACKAGE.name)
    ours = _stages(current)
    for name in sorted(own.keys() & ours.keys() - _stages(earlier).keys()):
        if ours[name]["cmd"] not in str(own[name]):
            raise SettingsError(
                f"dvc.yaml has a stage of your own named `{name}`, and aqua-kit now needs that name. Rename yours, and "
                "run `aqua-kit upgrade` again. Nothing was changed."
            )
    return merge_yaml(_text(study / "dvc.yaml"), earlier, current)


def _stages(text: str) -> dict[str, Any]:
    content = parse_yaml(text, "dvc.yaml")
    if not isinstance(content, dict) or not isinstance(content.get("stages"), dict):
        raise SettingsError("dvc.yaml has no `stages`. Restore it from git, and run `aqua-kit upgrade` again.")
    return content["stages"]


def _merged_params(study: at.StudyFolder, release: Release) -> str:
    """New keys get the values that the study is read with already, so no result changes."""
    params = study.params.model_copy(update={"format": FORMAT})
    # As a key that the release lacked, `format` is put back if the owner removed it.
    earlier = re.sub(r"(?m)^format:.*\n", "", release.files["params.yaml"])
    text = merge_yaml(_text(study / "params.yaml"), earlier, params.text())
    text = re.sub(r"""((?:^|[{,]\s*)["']?format["']?: )\d+""", rf"\g<1>{FORMAT}", text, count=1, flags=re.MULTILINE)
    if validated(Params, parse_yaml(text, "params.yaml"), "params.yaml") != params:
        raise SettingsError(
            "New keys can't be added to params.yaml without changing a value. Write out its anchors and aliases, and "
            "run `aqua-kit upgrade` again. Nothing was changed."
        )
    return text


def _record_history(study: at.StudyFolder) -> Iterator[str]:
    """Format 1 counted a search's trials in its ledger alone, which `dvc repro` is about to replace."""
    history = History(study)
    history.gather()
    own_trials = trials_in(history.own_trials())
    ledgers = {it.stage: it.ledger for it in CANDIDATES.values()}
    sealed = (study / at.DEVELOPMENT / SEAL).exists()
    present = {stage: file for stage, file in ledgers.items() if sealed and (study / file).exists()}
    if sealed and study.seal().format == 1:
        store, known = open_store(study / at.DEVELOPMENT), {it.tried for it in history.searches()}
        packets = {stage: read_ledger(study / file) for stage, file in present.items()}
        runs = [searches.finished(stage, store, it, it[-1].hash) for stage, it in packets.items() if it]
        runs = [it for it in runs if it.trials] + [searches.by_hand(store)] * bool(own_trials)
        history.add(at.SEARCHES, [it for it in runs if it.tried not in known])
    trials = searches.formula_trials(history.searches()) + len(own_trials)
    yield f"The history has {plural(len(history.looks()), 'look')} and {plural(trials, 'trial')}, with a safe copy."
    ran = read_yaml(study / "dvc.lock").get("stages", {}) if (study / "dvc.lock").exists() else {}
    counted = {it.stage for it in history.searches()}
    searched = [stage for stage in ledgers if stage in ran and getattr(getattr(study.params, stage), "enabled", True)]
    if absent := [stage for stage in searched if stage not in {*present, *counted}]:
        yield (
            f"Warning: the results of {some(absent)} are not here, so their trials are not counted yet. Before "
            "`dvc repro`, run `dvc pull` or `dvc checkout`, and then `aqua-kit upgrade` again."
        )


def cells_hash(path: Path) -> str | None:
    """Of what was typed into a notebook, without the outputs, metadata and empty cells that Jupyter saves with it."""
    try:
        cells = nbformat.reader.reads(path.read_text(encoding="utf-8-sig")).cells
    except (ValueError, AttributeError, nbformat.ValidationError):
        return None  # as after a merge with conflicts
    return digest([[cell.cell_type, cell.source.strip()] for cell in cells if cell.source.strip()])


def _replace_notebooks(study: at.StudyFolder, release: Release, aside: Path) -> Iterator[str]:
    shipped, written = sorted(at.shipped("notebooks").glob("*.ipynb")), []
    for source in shipped:
        path = study / "notebooks" / source.name
        if path.exists() and (cells := cells_hash(path)) == cells_hash(source):
            continue
        if path.exists() and (cells is None or cells != release.notebooks.get(path.name)):
            _keep(path, aside)
        write_text(path, source.read_text(encoding="utf-8"))
        written.append(path.name)
    if written:
        yield f"Wrote {some(written, len(written))} in notebooks/."
    # From the folder, so that those which a killed run put there are named too.
    for path in sorted(aside.glob("*.ipynb")):
        yield f"Your edited notebook is kept as {path.relative_to(study.folder).as_posix()}. Copy your cells from it."
    for path in sorted((study / "notebooks").glob("*.ipynb")):
        if path.name not in {it.name for it in shipped} and _INTERNAL_IMPORT.search(_text(path)):
            yield f"notebooks/{path.name} is yours, and is unchanged. It imports internals, which may have moved."


def _keep(path: Path, folder: Path) -> None:
    """Copy it to the first name that holds nothing else."""
    content = path.read_bytes()
    names = (folder / (path.name if number == 1 else f"{path.stem}-{number}{path.suffix}") for number in count(1))
    kept = next(it for it in names if not it.exists() or it.read_bytes() == content)
    with replacing(kept) as draft:
        draft.write_bytes(content)


def _next_steps(study: at.StudyFolder) -> Iterator[str]:
    steps = "`dvc repro`, which runs every stage again"
    if (study / at.SITE).is_dir():
        steps += f", and `aqua-kit publish`, since {at.SITE}/ will then show earlier results"
    yield f"The results are as they were, and still open and verify. Next: commit, then {steps}."
    if History(study).looks():
        yield (
            "The holdout has been looked at, so `dvc repro` will be a further look, and a claim will need a smaller p. "
            "To keep the verdict as it is, don't run it."
        )
    if study.params.llm.models:
        yield "Requests to language models may have changed, and those that have will be sent, and paid for, again."
