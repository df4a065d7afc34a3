"""Write a study's evidence as a static site, whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import nbformat
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from aqua_kit.brain import session
from aqua_kit.errors import AquaError, IntegrityError, some
from aqua_kit.formula.parser import Language
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.market import lookahead
from aqua_kit.mining.frozen import Factor, Factors
from aqua_kit.mining.lineages import Lineages
from aqua_kit.pipeline import looks, pins
from aqua_kit.pipeline import study as at
from aqua_kit.pipeline.graph import STAGES, executed_notebook, notebook
from aqua_kit.pipeline.report import read_report
from aqua_kit.pipeline.trials import Bench
from aqua_kit.storage import DRAFT, Record, file_digest, read_record, write_record
from aqua_kit.views import verdict
from aqua_kit.views.display import prose
from aqua_kit.views.site import Site
from aqua_kit.views.site.redaction import Redactor
from aqua_kit.views.tearsheet import TearSheet

SITE, MANIFEST = "site", "manifest.json"
_LEDGERS = (at.LEDGER, at.TRAIN_LEDGER, at.LEAP_LEDGER, at.TRIALS)
_LITTER = (".DS_Store", "Thumbs.db")
"""What file browsers leave in a folder that was only looked at."""


class Manifest(Record):
    format: int = 1
    sha256: dict[str, str]
    """Of each other file of the site."""


def publish(study: at.Study) -> Path:
    """Returns the site's folder. It opens no holdout bar, so it is not a look."""
    folder = study / SITE
    with study.locked(at.RUN_LOCK), threadpool_limits(1):
        _check_ours(folder)
        site = _gather(study)
        variables = [*(it.key_env for it in study.params.llm.models.values()), session.EMAIL, session.PASSWORD]
        keys = [os.environ.get(name, "").strip() for name in variables]
        redactor = Redactor(keys, [study.folder.resolve(), study.folder.absolute(), Path.home(), at.PACKAGE])
        files = tqdm(site.files(redactor), "publish", unit="file", file=sys.stderr, leave=False, disable=None)
        _replace(folder, files, study / at.SCRATCH / f"{SITE}{DRAFT}")
    return folder


def _gather(study: at.Study) -> Site:
    paths = {stage: path for stage in STAGES if (path := study / executed_notebook(stage)).exists()}
    if stale := [stage for stage in pins.stale_stages(study) if stage in paths]:
        raise IntegrityError(
            f"The results of {some(sorted(stale, key=STAGES.index))} no longer match dvc.lock, so the site would pin "
            "what did not make them. `dvc status` says what changed. Undo that, or run `dvc repro`."
        )
    pool, bench = read_record(study / at.FACTORS, Factors), Bench(study)
    seal, language = study.seal(), Language.of(bench.examiner.panel)
    heads = {
        name: packets[-1].hash
        for name in _LEDGERS
        if (study / name).exists() and (packets := read_ledger(study / name))
    }
    if (pool.seal, pool.ledger) != (seal.hash, heads.get(at.LEDGER)):
        raise IntegrityError(f"{at.FACTORS} was frozen from other data or another ledger. Run `dvc repro`.")

    def tear_sheet(factor: Factor) -> TearSheet:
        # At the label's horizon alone, where the search has already counted the formula's trials.
        return TearSheet.of(language.parse(factor.formula), bench.examiner, (), bench.valid_from)

    if "report" in paths:
        metrics = read_report(study)
        findings, looked = [verdict.summary(metrics), verdict.figures(metrics, seal)], looks.statement(study)
    else:
        findings = [prose("The report stage has not run on these results.", heading="There is no verdict yet.")]
        looked = [f"These results have not met the holdout. Any looks by earlier ones are in {at.LOOKS}."]
    return Site(
        seal=seal,
        verdict=[*findings[:1], *map(prose, lookahead.warnings(seal.quality)), *findings[1:]],
        looks=looked,
        pins={
            "Commit": pins.commit(study, SITE, notebook("explore")),
            "Data, as DVC hashes it": pins.data_hash(study),
            "Seal of development": seal.hash,
            **{f"Head of {name}": head for name, head in heads.items()},
        },
        versions=pins.versions(),
        parameters=pins.parameters(study),
        notebooks={stage: _notebook(path) for stage, path in paths.items()},
        pool=pool,
        lineages=Lineages(study / at.LEDGER),
        tear_sheet=tear_sheet,
    )


def _notebook(path: Path) -> nbformat.NotebookNode:
    try:
        return nbformat.read(path, 4)
    except (ValueError, nbformat.ValidationError):
        raise IntegrityError(f"{path} is damaged. Restore it with `dvc checkout`, or run `dvc repro`.") from None


def _check_ours(folder: Path) -> None:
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


def _replace(folder: Path, files: Iterable[tuple[str, bytes]], scratch: Path) -> None:
    draft, old = scratch / "new", scratch / "old"

    def clear() -> None:
        if os.path.lexists(old) and not os.path.lexists(folder):
            old.rename(folder)
        _check_ours(old)
        if os.path.lexists(old):
            old.rename(scratch / "checked")  # a kill may leave it half deleted
        shutil.rmtree(scratch)

    if scratch.exists():  # left by a kill
        clear()
    draft.mkdir(parents=True)
    try:
        for name, content in files:
            (draft / name).write_bytes(content)
        write_record(draft / MANIFEST, Manifest(sha256={it.name: file_digest(it) for it in sorted(draft.iterdir())}))
        # Drawing takes minutes, in which something else may have been put there.
        _check_ours(folder)
        if folder.exists():
            folder.rename(old)
        draft.rename(folder)
    finally:
        clear()
