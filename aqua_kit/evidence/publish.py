"""Write a study's evidence as a static site, whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import nbformat
import pandas as pd
from pydantic import Field
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from aqua_kit.agents.factors.frozen import Factor, Factors
from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.brain import session
from aqua_kit.errors import AquaError, IntegrityError, UntrustedError, some
from aqua_kit.evidence import pins
from aqua_kit.evidence.trials import Bench
from aqua_kit.findings import ReportMetrics
from aqua_kit.formula.parser import Language
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.market.anonymity import anonymous
from aqua_kit.plugins.plugin import IN_FORMULAS
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.graph import STAGES, executed_notebook, notebook
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.store import Store
from aqua_kit.stages import looks
from aqua_kit.stages.curves import Curves
from aqua_kit.stages.report import read_report
from aqua_kit.stages.strategy import Strategy
from aqua_kit.storage import DRAFT, Record, file_digest, read_record, write_record
from aqua_kit.views.display import Output, prose
from aqua_kit.views.formatting import plural
from aqua_kit.views.markup import asset
from aqua_kit.views.site import Site
from aqua_kit.views.site.overview import Judged, Overview
from aqua_kit.views.site.redaction import Redactor
from aqua_kit.views.tearsheet import TearSheet

SITE, MANIFEST = at.SITE, "manifest.json"
_SCRATCH = f"{at.SCRATCH}/{SITE}{DRAFT}"
_WORD = Field(pattern=r"^[\w.+!-]{1,40}$")
_LEDGERS = (at.LEDGER, at.TRAIN_LEDGER, at.LEAP_LEDGER)
_UPGRADE = "Run `aqua-kit upgrade`, then `dvc repro`."
_LITTER = (".DS_Store", "Thumbs.db")
"""What file browsers leave in a folder that was only looked at."""


class Manifest(Record):
    format: int = 2
    sha256: dict[str, str] = Field({})
    """Of each other file of the site."""
    commit: str = Field("", pattern=pins.COMMIT)
    versions: dict[Annotated[str, _WORD], Annotated[str, _WORD]] = Field({})
    """What the index states and nothing can recompute. Neither can hold a sentence."""
    ran_plugins: bool = False
    """Whether the study's plug-ins were run to draw it."""
    report: ReportMetrics | None = None
    """The verdict that the site shows."""


def publish(study: at.StudyFolder) -> Path:
    """Returns the site's folder. It opens no holdout bar, so it is not a look."""
    folder = study / SITE
    with study.locked(at.RUN_LOCK):
        check_ours(folder)
        if stale := [stage for stage in pins.stale_stages(study) if stage in _executed(study)]:
            raise IntegrityError(
                f"The results of {some(sorted(stale, key=STAGES.index))} no longer match dvc.lock, so the site would "
                "pin what did not make them. `dvc status` says what changed. Undo that, or run `dvc repro`."
            )
        commit, versions = pins.commit(study, SITE, notebook("explore")), pins.versions()
        ran = study.trusted and bool(study.plugins.of(*IN_FORMULAS))
        manifest = Manifest(commit=commit, versions=versions, ran_plugins=ran, report=_current_report(study))
        pages = tqdm(files(study, commit, versions), "publish", unit="file", file=sys.stderr, leave=False, disable=None)
        _replace(folder, pages, study / _SCRATCH, manifest)
    return folder


def withdraw_if_lapsed(study: at.StudyFolder) -> list[str]:
    """Put a notice in place of a site whose claims a later look or search has undone. Returns what to tell the user."""
    folder = study / SITE
    try:
        shown = read_record(folder / MANIFEST, Manifest).report
        claims = looks.lapsed(History(study), shown) if shown else []
    except IntegrityError:
        return []  # it is not this study's site, which `verify` and `publish` will say
    if not claims:
        return []
    said = f"{SITE}/ made claims that no longer stand: {some(claims)}."
    try:
        _replace(folder, [("index.html", asset("withdrawn.html").encode())], study / _SCRATCH, Manifest())
    except AquaError:
        return [f"{said} It has files of yours, so it was left as it is. Take it down, with any copy."]
    return [f"{said} It is withdrawn. Run `aqua-kit publish`, and replace any copy."]


def is_withdrawn(folder: Path) -> bool:
    pages = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.htm*")}
    return list(pages) == ["index.html"] and pages["index.html"].read_bytes() == asset("withdrawn.html").encode()


def files(study: at.StudyFolder, commit: str, versions: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file of the site but its manifest."""
    variables = [*(it.key_variable for it in study.params.llm.models.values()), session.EMAIL, session.PASSWORD]
    keys = [os.environ.get(name, "").strip() for name in variables]
    development = study.trading()
    redactor = Redactor(keys, _local_folders(study), development.panel.fields)
    with threadpool_limits(1):
        yield from _gather(study, development, commit, versions).files(redactor)


def _local_folders(study: at.StudyFolder) -> set[Path]:
    folders = [study.folder, study / at.DATA, Path.home(), at.PACKAGE, Path(sys.prefix), Path(tempfile.gettempdir())]
    return {path for folder in folders for path in (folder.absolute(), folder.resolve())}


def _executed(study: at.StudyFolder) -> dict[str, Path]:
    return {stage: path for stage in STAGES if (path := study / executed_notebook(stage)).exists()}


def shown_report(study: at.StudyFolder) -> ReportMetrics | None:
    return read_report(study) if "report" in _executed(study) else None


def _current_report(study: at.StudyFolder) -> ReportMetrics | None:
    metrics, history = shown_report(study), History(study)
    if metrics and (metrics.history != looks.tally(history, metrics.look) or looks.lapsed(history, metrics)):
        remedy = f"An earlier aqua-kit made it. {_UPGRADE}" if metrics.format == 1 else looks.UPDATE
        raise IntegrityError(f"The report does not allow for every look and trial that is on record. {remedy}")
    return metrics


def _gather(study: at.StudyFolder, development: Store, commit: str, versions: dict[str, str]) -> Site:
    paths = _executed(study)
    pool, bench = read_record(study / at.FACTORS, Factors), Bench(study)
    seal, language = development.seal, Language.of(bench.examiner.panel)
    heads = {
        name: packets[-1].hash
        for name in _LEDGERS
        if (study / name).exists() and (packets := read_ledger(study / name))
    }
    if (pool.seal, pool.ledger) != (seal.hash, heads.get(at.LEDGER)):
        raise IntegrityError(f"{at.FACTORS} was frozen from other data or another ledger. Run `dvc repro`.")

    def tear_sheet(factor: Factor) -> list[Output]:
        try:
            formula = language.parse(factor.formula)
        except UntrustedError as error:
            return [prose(f"It has no tear sheet here, since that needs {error.needed}. `publish --trust` draws it.")]
        # At the label's horizon alone, where the search has already counted the formula's trials.
        return TearSheet.of(formula, bench.examiner, (), bench.valid_from).outputs()

    if metrics := shown_report(study):
        heads[at.TRIALS] = metrics.own_trials
    lineages, asked = Lineages(study / at.LEDGER), study.params.mine.goal
    # The ledger has the goal as a model may read it, without its dates and symbols.
    recorded = lineages.charter.settings.goal
    return Site(
        seal=seal,
        goal=asked if anonymous(asked, seal.symbols) == recorded else recorded,
        overview=_overview(study, development, pool, metrics),
        pins={
            "Commit": commit,
            "Data, as DVC hashes it": pins.data_hash(study),
            "Seal of development": seal.hash,
            **{f"Head of {name}": head for name, head in heads.items()},
            **{f"SHA-256 of {name}": sha256 for name, sha256 in study.plugins.hashes.items()},
        },
        versions=versions,
        parameters=pins.parameters(study),
        notebooks={stage: read_notebook(path) for stage, path in paths.items()},
        pool=pool,
        lineages=lineages,
        tear_sheet=tear_sheet,
    )


def _overview(study: at.StudyFolder, development: Store, pool: Factors, metrics: ReportMetrics | None) -> Overview:
    if metrics and metrics.history:
        curves = pd.DataFrame(read_record(study / at.CURVES["report"], Curves).points)
        judged = Judged(metrics, Strategy.read(study, development.seal).frozen, curves)
        return Overview.of(development, pool, judged, looks.statement(metrics.history))
    if not (study / at.REPORT_METRICS).exists():
        left_out = None
    elif read_report(study).format == 1:
        left_out = "an earlier aqua-kit made it, and did not allow for every look and trial"
    else:
        left_out = "it has no executed notebook, so nothing ties it to these results"
    count = len(History(study).looks())
    looked = (
        f"The study has {plural(count, 'look')} at a holdout on record." if count else "The holdout has had no look."
    )
    return Overview.unjudged(development, pool, left_out, [looked])


def read_notebook(path: Path) -> nbformat.NotebookNode:
    try:
        return nbformat.read(path, 4)
    except (ValueError, nbformat.ValidationError):
        raise IntegrityError(f"{path} is damaged. Restore it with `dvc checkout`, or run `dvc repro`.") from None


def check_ours(folder: Path) -> None:
    """Refuse to replace anything but a site as `publish` left it."""
    remedy = "Nothing was changed. Move or delete it, then publish again."
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        raise AquaError(f"{folder} is a file or a link, where the site's folder should go. {remedy}")
    present = sorted(path for path in folder.glob("*") if path.name not in _LITTER or path.is_dir())
    try:
        written = read_record(folder / MANIFEST, Manifest).sha256
        present.remove(folder / MANIFEST)
    except IntegrityError:
        written = {}
    ours = {it for it in present if it.is_file() and not it.is_symlink() and written.get(it.name) == file_digest(it)}
    if foreign := [it.name for it in present if it not in ours]:
        raise AquaError(f"{folder} holds {some(foreign, 3)}, which publish did not write or which was edited. {remedy}")


def _replace(folder: Path, pages: Iterable[tuple[str, bytes]], scratch: Path, manifest: Manifest) -> None:
    draft, old = scratch / "new", scratch / "old"

    def clear() -> None:
        if os.path.lexists(old) and not os.path.lexists(folder):
            old.rename(folder)
        check_ours(old)
        if os.path.lexists(old):
            old.rename(scratch / "checked")  # a kill may leave it half deleted
        shutil.rmtree(scratch)

    if scratch.exists():  # left by a kill
        clear()
    draft.mkdir(parents=True)
    try:
        for name, content in pages:
            (draft / name).write_bytes(content)
        sha256 = {it.name: file_digest(it) for it in sorted(draft.iterdir())}
        write_record(draft / MANIFEST, manifest.model_copy(update={"sha256": sha256}))
        # Drawing takes minutes, in which something else may have been put there.
        check_ours(folder)
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    finally:
        clear()
