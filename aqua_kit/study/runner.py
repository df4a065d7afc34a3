"""Run one stage, as `dvc.yaml` does."""

from aqua_kit.errors import FormulaError, PluginError, SettingsError, some, suggest
from aqua_kit.formula.parser import check_syntax
from aqua_kit.market import lookahead
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.graph import STAGES, executed_notebook
from aqua_kit.runtime.history import History
from aqua_kit.runtime.package import follow_package, link_package
from aqua_kit.runtime.params import Params
from aqua_kit.storage import read_record, write_text

FORMAT: int = Params.model_fields["format"].default


def format_of(study: at.StudyFolder) -> int:
    """The release that read a params.yaml with no `format` took it for 1."""
    return study.params.format if "format" in study.params.model_fields_set else 1


def link_stage(study: at.StudyFolder) -> None:
    """Every other stage waits for this one, so it stops an earlier study before DVC has removed any result.

    DVC runs it after an upgrade of the package because its output, linked.txt, states the format.
    """
    link_package(study.folder)
    check_runnable(study)


def check_runnable(study: at.StudyFolder) -> None:
    """Refuse an earlier format, and name any bad key of params.yaml."""
    if (found := format_of(study)) < FORMAT:
        raise SettingsError(
            f"This study has format {found}, from an earlier aqua-kit, and its stages can't run as they are. Run "
            "`aqua-kit upgrade` in its folder. Until then its results still open and verify."
        )
    _check_plugin_names(study)


def _check_plugin_names(study: at.StudyFolder) -> None:
    """Those in params.yaml. It runs no plug-in."""
    params, plugins = study.params, study.plugins
    if params.book.is_plugin:
        plugins.named("policy", params.book.weighting)
    for diff in [{}, *params.train.diffs]:
        for name in params.train.first.changed(diff).arch.plugins:
            plugins.named("block", name)
    for key, texts in {"mine.events": params.mine.events.values(), "train.features": params.train.features}.items():
        for text in texts:
            try:
                check_syntax(text, plugins)
            except FormulaError as error:
                raise SettingsError(f"params.yaml: {key}:\n{error}") from None


def _restore_outputs(study: at.StudyFolder, stage: str) -> None:
    """DVC removes a stage's outputs before it calls us, and holds the lock that `dvc checkout` would need."""
    if not (study / "dvc.lock").exists():
        return
    from dvc.repo import Repo  # type: ignore[import-untyped]

    with Repo(str(study.folder)) as repo:
        for output in (it for found in repo.index.stages if getattr(found, "name", None) == stage for it in found.outs):
            if not output.exists and output.hash_info and not output.changed_cache():
                output.checkout()


def run_stage(study: at.StudyFolder, stage: str) -> None:
    if stage == "history":
        History(study).gather()
        return
    if stage not in STAGES:
        raise SettingsError(f"There is no stage {stage}.{suggest(stage, STAGES)} The stages are {some(STAGES)}.")
    try:
        check_runnable(study)
    except (SettingsError, PluginError):
        _restore_outputs(study, stage)
        raise
    from aqua_kit.runtime.kernel import execute

    with study.locked(at.RUN_LOCK):
        follow_package(study.folder)
        try:
            executed = execute(study, stage)
        except PluginError:
            _restore_outputs(study, stage)
            raise
        # Another experiment may have looked meanwhile, and DVC will take this report to have allowed for that.
        if stage == "report" and _has_lapsed(study):
            executed = execute(study, stage)
        write_text(study / executed_notebook(stage), executed)
        with study.locked(at.STAGE_LOCK):
            study.discard_journals(stage)
        withdrawn = _withdraw_site(study)
    for line in [*closing_words(study, stage), *withdrawn]:
        print(line)


def _has_lapsed(study: at.StudyFolder) -> bool:
    from aqua_kit.findings import ReportMetrics
    from aqua_kit.stages.looks import lapsed

    return bool(lapsed(History(study), read_record(study / at.REPORT_METRICS, ReportMetrics)))


def _withdraw_site(study: at.StudyFolder) -> list[str]:
    if not (study / at.SITE).is_dir():
        return []
    from aqua_kit.evidence.publish import withdraw_if_lapsed  # the charts are slow to import

    return withdraw_if_lapsed(study)


def closing_words(study: at.StudyFolder, stage: str) -> list[str]:
    """What the user must see without opening a notebook."""
    if stage not in ("seal", "report"):
        return []
    lines = lookahead.warnings(study.seal().quality)
    if stage == "report":
        from aqua_kit.findings import ReportMetrics
        from aqua_kit.stages import looks
        from aqua_kit.views.verdict import headline

        metrics = read_record(study / at.REPORT_METRICS, ReportMetrics)
        lines.append(f"{headline(metrics)} The report is {executed_notebook(stage)}.")
        if suspects := [name for name, it in metrics.verdicts.items() if it.leak_warning]:
            lines.append(f"Warning: the {some(suspects)} may rest on a leak. See {executed_notebook(stage)}.")
        lines += looks.statement(metrics.history) if metrics.history else []
    return lines
