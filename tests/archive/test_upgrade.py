"""A study of the first release: `format-1` has its results, and `release-1` the files to hide from DVC and ruff."""

import json
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from dvc.repo import Repo

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.evidence.verify import CHECKS, verify
from aqua_kit.runtime import folder as at
from aqua_kit.runtime import history, package
from aqua_kit.runtime.graph import dvc_yaml
from aqua_kit.runtime.history import History
from aqua_kit.stages.report import read_report
from aqua_kit.storage import DRAFT, parse_yaml, read_yaml
from aqua_kit.study.runner import FORMAT, run_stage
from aqua_kit.study.upgrade import cells_hash, release_file, upgrade
from tests.archive.release import release_of
from tests.studies import ROOT, contents, run

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:dvc")
HERE = Path(__file__).parent
OWN_STAGE = (
    "  # Ours, for the desk.\n  export:\n    cmd: python export.py  # nightly\n    deps: [results/mine/factors.json]\n"
)


@pytest.fixture
def study(tmp_path):
    folder = shutil.copytree(HERE / "format-1", tmp_path / "study")
    for path in (HERE / "release-1").rglob("*.txt"):
        name = path.relative_to(HERE / "release-1").as_posix().removesuffix(".txt").replace("dot-", ".")
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(path, folder / name)
    run("git", "init", "--quiet", cwd=folder)
    package.link_package(folder)  # pip puts a new version where the old one was
    shutil.copy(folder / at.LOOKS, folder / at.SCRATCH)
    return folder


def upgraded(folder):
    return "\n".join(upgrade(at.StudyFolder(folder)))


def replace(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def edit_notebook(path):
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("print('mine')"))
    nbformat.write(notebook, path)
    return path.read_bytes()


def files(folder):
    """Without locks, drafts and git's own."""
    kept = {name: data for name, data in contents(folder).items() if not name.endswith((".lock", DRAFT))}
    return {name: data for name, data in kept.items() if not name.startswith(".git/") or "aqua-kit" in name}


def keys(value, prefix=""):
    """Dotted, and without the names of factors."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, prefix)}
    items = value.items() if isinstance(value, dict) and not prefix.endswith("formulas.") else []
    return {key for name, item in items for key in {prefix + name, *keys(item, f"{prefix}{name}.")}}


def statuses(folder):
    return {line.split()[1].rstrip(":"): line.split()[0] for line in verify(at.StudyFolder(folder))}


def test_it_opens_and_verifies_is_upgraded_runs_again_and_verifies(study, capsys):
    panel, results = aq.read_panel(study / "data"), contents(study / "results")
    signal, first = aq.open_study(study).signal(panel), read_report(at.StudyFolder(study))

    refused = run("dvc", "repro", cwd=study, check=False)
    assert refused.returncode and "Run `aqua-kit upgrade`" in refused.stderr
    assert re.findall(r"Running stage '(\w+)'", refused.stdout) == ["package"]
    assert contents(study / "results") == results
    before = statuses(study)
    assert list(before) == list(CHECKS)

    app(["upgrade", str(study)], standalone_mode=False)
    assert "will be a further look" in capsys.readouterr().out
    assert contents(study / "results") == results and statuses(study) == before
    assert aq.open_study(study).signal(panel).equals(signal)

    assert "have had 2 looks" in run("dvc", "repro", cwd=study).stdout
    assert set(statuses(study).values()) == {"ok"}
    assert read_report(at.StudyFolder(study)).factors.trials >= first.factors.trials
    for name in (name for name in results if name.endswith(("metrics.json", "factors.json", "portfolios.json"))):
        assert keys(json.loads(results[name])) <= keys(json.loads((study / "results" / name).read_bytes())), name


def test_a_stage_that_is_run_alone_gets_back_what_dvc_removed(study, monkeypatch):
    monkeypatch.chdir(study)
    with Repo() as repo:
        repo.commit("seal", force=True, allow_missing=True)
    results = contents(study / "results")
    refused = run("dvc", "repro", "--force", "--single-item", "seal", cwd=study, check=False)
    assert refused.returncode and "Run `aqua-kit upgrade`" in refused.stderr
    assert contents(study / "results") == results


def test_untouched_files_become_those_of_a_new_study_and_nothing_else_changes(study):
    params, before = at.StudyFolder(study).params, files(study)
    assert "Your edited" not in upgraded(study)
    after = files(study)
    assert read_yaml(study / "dvc.yaml") == parse_yaml(dvc_yaml(), "dvc.yaml")
    assert contents(study / "notebooks") == {it.name: it.read_bytes() for it in at.shipped("notebooks").glob("*.ipynb")}
    assert all(f"/{name} merge=union\n".encode() in after[".gitattributes"] for name in history.FILES)
    assert at.StudyFolder(study).params == params.model_copy(update={"format": FORMAT})
    changed = {name for name in before if before[name] != after[name] and not name.startswith("notebooks")}
    assert changed <= {"params.yaml", "dvc.yaml", ".gitattributes", ".gitignore", ".dvcignore"}
    assert "up to date" in upgraded(study) and files(study) == after


def test_params_gain_every_key_and_comment_and_keep_the_owner_s(study):
    path = study / "params.yaml"
    path.write_text(read_yaml(release_file(1))["files"]["params.yaml"], encoding="utf-8")
    replace(path, "sell_bps: 5.0                   # Cost of selling", "sell_bps: 15  # with stamp duty")
    replace(path, "\ncosts:\n", "\n# From the broker's sheet.\ncosts:\n")
    replace(
        path, "  models: {}  ", "  models:\n    local:\n      url: http://127.0.0.1:9/v1  # ours\n      model: m\n  "
    )
    replace(path, "format: 1\n", "")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    upgraded(study)
    text, params = path.read_text(encoding="utf-8"), at.StudyFolder(study).params
    assert (params.format, params.costs.sell_bps, params.llm.models["local"].model) == (FORMAT, 15, "m")
    for own in ("15  # with stamp duty\n", "\n\n# From the broker's sheet.\ncosts:  ", "/v1  # ours\n"):
        assert own in text
    lacking = {" ".join(it.split()) for it in params.text().splitlines()} - {
        " ".join(it.split()) for it in text.splitlines()
    }
    assert {line.partition(":")[0] for line in lacking} == {"sell_bps", "models"}


def test_params_written_as_json_are_upgraded(study):
    (study / "params.yaml").write_text(json.dumps(read_yaml(study / "params.yaml"), indent=2))
    upgraded(study)
    assert at.StudyFolder(study).params.format == FORMAT


def test_the_owner_s_stages_plots_and_ignored_files_are_kept(study):
    replace(study / "dvc.yaml", "  report:\n", OWN_STAGE + "  report:\n")
    replace(study / "dvc.yaml", "cmd: aqua-kit run train", "cmd: nice aqua-kit run train")
    replace(study / "dvc.yaml", "    - notebooks/seal.ipynb\n", "    - notebooks/seal.ipynb\n    - vendor.txt\n")
    replace(study / "dvc.yaml", "plots:\n", "plots:\n- desk.csv\n")
    replace(study / ".gitignore", "/site/\n", "*.log\n")
    upgraded(study)
    expected = parse_yaml(dvc_yaml(), "dvc.yaml")
    expected["stages"] |= parse_yaml(OWN_STAGE, "dvc.yaml")
    expected["stages"]["train"]["cmd"] = "nice aqua-kit run train"
    expected["stages"]["seal"]["deps"].insert(2, "vendor.txt")
    expected["plots"].insert(0, "desk.csv")
    assert read_yaml(study / "dvc.yaml") == expected and OWN_STAGE in (study / "dvc.yaml").read_text()
    assert "/site/" not in (study / ".gitignore").read_text() and "*.log" in (study / ".gitignore").read_text()


def test_a_checkout_of_aqua_kit_keeps_depending_on_its_own_code(study):
    (study / "aqua_kit").mkdir()
    text = (study / "dvc.yaml").read_text()
    (study / "dvc.yaml").write_text("stages:\n" + text[text.index("  seal:") :].replace(package.LINK, "aqua_kit"))
    upgraded(study)
    assert read_yaml(study / "dvc.yaml") == parse_yaml(dvc_yaml("aqua_kit"), "dvc.yaml")


def test_edited_notebooks_are_kept_aside_and_saved_outputs_are_no_edit(study):
    saved = nbformat.read(study / "notebooks/explore.ipynb", 4)
    saved.metadata["widgets"], saved.cells[-1].execution_count = {}, 3
    saved.cells[-1].outputs.append(nbformat.v4.new_output("stream", text="shown"))
    saved.cells.append(nbformat.v4.new_code_cell(""))
    nbformat.write(saved, study / "notebooks/explore.ipynb")
    edited = edit_notebook(study / "notebooks/report.ipynb")
    shutil.copy(study / "notebooks/mine.ipynb", study / "notebooks/ideas.ipynb")
    (study / "notebooks/leap.ipynb").write_text("<<<<<<< HEAD")
    (aside := study / "notebooks/format-1").mkdir()
    (aside / "report.ipynb").write_text("an earlier one")
    said = upgraded(study)
    assert contents(aside) == {
        "leap.ipynb": b"<<<<<<< HEAD",
        "report-2.ipynb": edited,
        "report.ipynb": b"an earlier one",
    }
    assert "kept as notebooks/format-1/report-2.ipynb" in said and "ideas.ipynb is yours" in said
    assert all(cells_hash(study / "notebooks" / it.name) == cells_hash(it) for it in ROOT.glob("notebooks/*.ipynb"))
    later = edit_notebook(study / "notebooks/report.ipynb")
    upgraded(study)
    assert (study / "notebooks/report.ipynb").read_bytes() == later


def test_no_look_or_trial_is_lost_with_the_scratch_folder_and_the_results(study):
    report = read_report(at.StudyFolder(study))
    replace(study / ".aqua/looks.jsonl", '"data":"', '"data":"0')  # a look that `git checkout` took from the study
    said = upgraded(study)
    for folder in (at.SCRATCH, "results"):
        shutil.rmtree(study / folder)
    assert len((study / at.LOOKS).read_text().splitlines()) == 2
    for name in history.FILES:
        (study / name).unlink()
    line = f"The history has 2 looks and {report.factors.trials} trials"
    assert line in said and line in upgraded(study)
    assert {it.stage for it in History(at.StudyFolder(study)).searches()} == {"mine", "train", "leap", "eval"}


def test_results_that_are_not_pulled_yet_are_counted_once_they_are(study, tmp_path):
    (study / "results").rename(tmp_path / "remote")
    assert "the results of mine, train, leap are not here" in upgraded(study)
    (tmp_path / "remote").rename(study / "results")
    assert "not here" not in upgraded(study) and len(History(at.StudyFolder(study)).searches()) == 4


def test_a_kill_before_any_write_is_mended_by_running_it_again(study, tmp_path, monkeypatch):
    """Each file is written beside its place and then moved, so a copy from before each move is what a kill leaves."""
    edit_notebook(study / "notebooks/mine.ipynb")
    replace(study / ".aqua/looks.jsonl", '"data":"', '"data":"0')
    killed, move = [], Path.replace

    def copy_then_move(draft, path):
        killed.append(shutil.copytree(study, tmp_path / f"killed-{len(killed)}", symlinks=True))
        return move(draft, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_then_move)
        upgraded(study)
    assert len(killed) > 8
    for folder in killed:
        with pytest.raises(aq.AquaError, match="aqua-kit upgrade"):
            (folder / "dvc.lock").unlink()  # with nothing to restore, DVC need not load
            run_stage(at.StudyFolder(folder), "seal")
        assert "format-1/mine.ipynb" in upgraded(folder)
        assert files(folder) == files(study) and not list(folder.rglob(f"*{DRAFT}"))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("params.yaml", "format: 1", "format: 99", "has format 99.*Upgrade aqua-kit"),
        ("params.yaml", "horizon: 1", "horizn: 1", "Unknown key label.horizn"),
        ("dvc.yaml", "  report:\n", "  history:\n    cmd: git log\n  report:\n", "stage of your own named `history`"),
        ("dvc.yaml", "stages:", "<<<<<<< HEAD\nstages:", "dvc.yaml, line .* is not valid YAML"),
    ],
)
def test_what_it_refuses_it_leaves_as_it_was(study, file, old, new, message):
    replace(study / file, old, new)
    before = files(study)
    with pytest.raises(aq.AquaError, match=message):
        upgraded(study)
    assert files(study) == before


@pytest.mark.parametrize("lock", [at.RUN_LOCK, at.STAGE_LOCK])
def test_it_is_refused_while_a_stage_runs(study, lock):
    with at.StudyFolder(study).locked(lock), pytest.raises(aq.AquaError, match="Another command"):
        upgraded(study)


def test_each_earlier_format_is_on_record_and_the_link_states_this_one(study):
    assert all(release_file(number).exists() for number in range(1, FORMAT))
    recorded, made = read_yaml(release_file(1)), release_of(study).model_dump()
    del recorded["files"]["params.yaml"], made["files"]["params.yaml"]
    assert recorded == made
    assert f"format {FORMAT}." in (at.PACKAGE / "linked.txt").read_text()
