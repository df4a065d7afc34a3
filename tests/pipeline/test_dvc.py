"""A study as a user runs it: real processes, git, DVC and kernels."""

import json
import re
import shutil
import sys
from copy import copy

import nbformat
import pytest
from dvc.repo import Repo

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.evidence.audit import Audit
from aqua_kit.evidence.publish import publish
from aqua_kit.evidence.verify import CHECKS
from aqua_kit.formula.engine import Engine
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.runtime.graph import STAGES, dvc_yaml
from aqua_kit.stages.report import read_report
from aqua_kit.storage import file_digest
from aqua_kit.views.display import VEGA_LITE
from aqua_kit.views.verdict import headline
from benchmarks.faults.processes import Run
from tests.archive.test_archive import shaken
from tests.markets import ohlcv
from tests.studies import ROOT, SMALL, SMALL_LEAPING, SMALL_TRAINING, contents, edit, run

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:dvc")
FRAME = ohlcv(800, 20, reversal=0.2)
SOMEONE = {f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


def aqua_kit(*arguments):
    """Called in this process, which saves seconds of imports."""
    app(list(map(str, arguments)), standalone_mode=False)


def dvc(*arguments, cwd):
    return run("dvc", *arguments, cwd=cwd, **SOMEONE).stdout


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    FRAME.to_csv(folder / "my [bars].csv", index=False)
    settings = {
        "label.horizon": 1,
        "mine": SMALL | {"goal": "reversal"},
        "train": SMALL_TRAINING,
        "leap": SMALL_LEAPING,
    }
    options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    aqua_kit("init", folder / "study", "--data", folder / "my [bars].csv", *options)
    output = run("dvc", "repro", cwd=folder / "study", PYTHONHASHSEED="1")
    assert "12/12" in output.stderr
    # So strong a reversal is implausible, and is warned of.
    assert " The report is results/notebooks/report.ipynb.\nWarning: the strategy, " in output.stdout
    assert "\nThe holdout has had 1 look" in output.stdout
    assert "Traceback" not in output.stderr and "WARNING" not in output.stderr and "ERROR" not in output.stderr
    return folder / "study"


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy", symlinks=True)


def test_a_second_repro_does_nothing_and_the_metrics_show(finished):
    assert "up to date" in dvc("repro", cwd=finished)
    assert "factors.rank_ic" in dvc("metrics", "show", cwd=finished)
    assert json.loads((finished / "results/report/metrics.json").read_text())["factors"]["predictive"] is True


def test_executed_notebooks_show_charts_offline_and_name_no_path(finished):
    for stage in STAGES:
        text = (finished / f"results/notebooks/{stage}.ipynb").read_text(encoding="utf-8")
        outputs = [output["data"] for cell in json.loads(text)["cells"] for output in cell.get("outputs", [])]
        assert any(
            output.keys() >= {"image/png", "image/svg+xml", "application/vnd.vegalite.v5+json"} for output in outputs
        )
        assert "<script" not in text
        assert finished.parent.name not in text


def test_editing_the_holdout_reruns_seal_and_report_alone(finished, study):
    frame, params = FRAME.copy(), study / "params.yaml"
    frame.loc[len(frame) - 100 :, "close"] *= 1.01
    frame.to_csv(study / "data/my [bars].csv", index=False)
    params.write_bytes(params.read_bytes().replace(b"workers: ", b"workers: 1 #"))
    dvc("repro", "seal", cwd=study)
    with Repo(str(study)) as repo:
        assert [stage.rpartition(":")[2] for stage in repo.status()] == ["report"]
    assert contents(study / "results/notebooks") == contents(finished / "results/notebooks")


def test_experiments_plots_and_a_pulled_clone_that_verifies(study, tmp_path, capsys):
    dvc("remote", "add", "-d", "shelf", tmp_path / "shelf", cwd=study)
    run("git", "add", "--all", cwd=study)
    run("git", "commit", "-m", "Finish", cwd=study, **SOMEONE)
    dvc("push", cwd=study)
    run("git", "clone", study, "clone", cwd=tmp_path)
    dvc("pull", cwd=tmp_path / "clone")
    aqua_kit("verify", tmp_path / "clone")
    said = capsys.readouterr().out
    assert "ok looks: The holdout has had 1 look" in said and "ok notebooks: " in said
    ran = re.findall(r"Running stage '(\w+)'", dvc("repro", cwd=tmp_path / "clone"))
    assert sorted(ran) == ["history", "package"]
    aqua_kit("publish", study)
    assert "1 look" in capsys.readouterr().out
    assert "predicted returns on the holdout" in (study / "site/index.html").read_text(encoding="utf-8")

    dvc("exp", "run", "-S", "leap.enabled=false", cwd=study)
    assert len((study / "looks.jsonl").read_text().splitlines()) == 2
    changes = json.loads(dvc("metrics", "diff", "--json", cwd=study))
    assert changes["results/leap/metrics.json"]["cycles"]["diff"] == -10
    plots = json.loads(dvc("plots", "diff", "--json", cwd=study))
    assert not plots.get("errors") and "portfolios_ic" in json.dumps(plots["data"]["test_ic"])


def test_a_report_that_git_and_dvc_put_back_is_brought_up_to_date(finished, study):
    run("git", "add", "--all", cwd=study)
    run("git", "commit", "-m", "Finish", cwd=study, **SOMEONE)
    first = read_report(StudyFolder(study))
    dvc("exp", "run", "--temp", "mine", "-S", "splits.holdout='2017-09-01'", cwd=study)
    run("git", "checkout", "--", ".", cwd=study)
    assert read_report(StudyFolder(study)) == first and first.claims
    with pytest.raises(aq.AquaError, match="no longer stand"):
        CHECKS["looks"](Audit(StudyFolder(study)))
    with pytest.raises(aq.AquaError, match="report no longer match"):
        aqua_kit("publish", study)

    said = dvc("repro", cwd=study)
    assert re.findall(r"Running stage '(\w+)'", said) == ["report"] and 'splits.holdout to "2017-09-01"' in said
    second = read_report(StudyFolder(study))
    assert not second.claims and second.factors.trials > first.factors.trials
    assert headline(second) in (study / "results/notebooks/report.ipynb").read_text(encoding="utf-8")
    assert "up to date" in dvc("status", cwd=study)

    # The old lock file and results come back, and the run cache has the first report too.
    run("git", "checkout", "--", ".", cwd=study)
    dvc("checkout", cwd=study)
    run("git", "clean", "-xdf", ".aqua", cwd=study)
    assert read_report(StudyFolder(study)) == first
    dvc("repro", cwd=study)
    assert read_report(StudyFolder(study)) == second


@pytest.fixture(scope="module")
def audited(finished, tmp_path_factory):
    """Published, and with its results recomputed."""
    study = StudyFolder(shutil.copytree(finished, tmp_path_factory.mktemp("audited") / "study", symlinks=True))
    publish(study)
    audit = Audit(study)
    assert {check(audit).status for check in CHECKS.values()} == {"ok"} and audit.exact
    return audit


@pytest.fixture
def forged(audited, tmp_path):
    audit = copy(audited)
    audit.study = StudyFolder(shutil.copytree(audited.study.folder, tmp_path / "forged", symlinks=True))
    return audit


def forge(path, change):
    notebook = nbformat.read(path, 4)
    change({re.sub(r'stage.show\("(.*)"\)', r"\1", it.source.rpartition("\n")[2]): it for it in notebook.cells})
    nbformat.write(notebook, path)


def shown(cells, view):
    return cells[view].outputs[0].data


def nudged(text):
    return re.sub(r"(?<=[ >])\d+\.\d\d(?= )", lambda it: f"{float(it[0]) + 0.01:.2f}", text, count=1)


FORGERIES = {
    "a table": lambda it: shown(it, "figures").update({"text/html": nudged(shown(it, "figures")["text/html"])}),
    "a DataFrame": lambda it: (data := shown(it, next(key for key in it if key.startswith("study.factors")))).update(
        {"text/html": re.sub(r">-?0\.\d{4}<", ">0.9999<", data["text/html"], count=1)}
    ),
    "plain text": lambda it: shown(it, "summary").update({"text/plain": "It is a sure thing."}),
    "a new form": lambda it: shown(it, "summary").update({"text/markdown": "It is a sure thing."}),
    "a new output": lambda it: it["luck"].outputs.append(nbformat.v4.new_output("stream", text="Sharpe 9")),
    "a point": lambda it: next(iter(shown(it, "equity")[VEGA_LITE]["datasets"].values()))[9].update(value=0.5),
    "a picture": lambda it: shown(it, "equity").update({"image/png": shown(it, "decline")["image/png"]}),
    "prose": lambda it: it["## The leap stage's portfolios"].update(source="They doubled."),
}


@pytest.mark.parametrize("what", FORGERIES)
def test_a_forged_notebook_fails(forged, what):
    for stage in STAGES[:-1]:  # drawing them again would only take time
        (forged.study / f"results/notebooks/{stage}.ipynb").unlink()
    forge(forged.study / "results/notebooks/report.ipynb", FORGERIES[what])
    with pytest.raises(aq.AquaError, match=r"results/notebooks/report.ipynb, cell \d+"):
        CHECKS["notebooks"](forged)


def test_a_cell_of_the_owner_s_is_named_and_not_run(forged):
    def own(cells):
        cells["luck"].source = f"open({str(forged.study / 'ran')!r}, 'w')"

    for folder in ("notebooks", "results/notebooks"):
        forge(forged.study / folder / "report.ipynb", own)
    text, status = CHECKS["notebooks"](forged)
    assert status == "unchecked" and "were neither run nor checked. The recomputed verdict is: " in text
    assert not (forged.study / "ran").exists()


def test_another_cpu_s_last_digits_pass_and_what_the_trees_then_move_is_named(audited, monkeypatch):
    monkeypatch.setattr(Engine, "_run", shaken(Engine._run, 1))
    audit = Audit(audited.study)
    outcomes = {name: CHECKS[name](audit) for name in ("strategy", "notebooks", "site")}
    assert audit.refits_differ("trade") and outcomes["site"].status == "ok"
    # Which figures move past the tolerances depends on the CPU that made the study.
    assert outcomes["strategy"].status == "ok" or "but recomputing gives" in outcomes["strategy"].text
    assert set(re.findall(r"(\w+)\.ipynb differs", outcomes["notebooks"].text)) <= {"trade", "report"}


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("index.html", nudged),
        ("index.html", lambda text: text.replace("1 look", "no look")),
        ("report.html", lambda text: re.sub(r'"value":[-\d.]+', '"value":7.5', text, count=1)),
        ("site.js", lambda text: text + "document.body.append('Sharpe 9')"),
        ("better.html", lambda text: "Sharpe 9"),
    ],
)
def test_a_forged_site_fails_though_its_manifest_is_mended(forged, file, change):
    (path := forged.study / "site" / file).touch()
    path.write_text(change(path.read_text(encoding="utf-8")), encoding="utf-8")
    edit(forged.study / "site/manifest.json", "sha256", to=lambda hashes: hashes | {file: file_digest(path)})
    with pytest.raises(aq.AquaError, match=f"site/{file}"):
        CHECKS["site"](forged)


@pytest.mark.skipif(sys.platform != "linux", reason="it pauses and kills processes as Linux does")
def test_a_runner_killed_among_its_charts_takes_its_kernel_along_and_loses_no_work(finished, study):
    shutil.rmtree(study / "results/mine")
    (study / "results/notebooks/mine.ipynb").unlink()
    killed = Run("aqua-kit run", "mine", study, ["kernel", "remove results/mine/.metrics.json.aqua.part", 0.05])
    assert killed.until_paused() and killed.commits
    killed.signal("kill", [killed.top])
    killed.finish()
    assert not (study / "results/notebooks/mine.ipynb").exists()
    again = Run("aqua-kit run", "mine", study)
    assert (again.finish(), again.commits) == (0, 0)
    assert contents(study / "results") == contents(finished / "results")
    assert not list(study.glob(".aqua/mine-*"))


def test_bad_data_in_a_stage_gives_one_message_and_loses_nothing(finished, study):
    with (study / "data/my [bars].csv").open("a") as file:
        file.write("2015-01-01,S0000,1,1,1,1,1\n")
    failed = run("aqua-kit", "run", "seal", cwd=study, check=False)
    assert failed.returncode == 1
    [message] = failed.stderr.splitlines()
    assert "duplicates that disagree" in message
    assert contents(study / "results") == contents(finished / "results")


def test_run_by_hand_under_nbval_in_another_zone_the_notebooks_give_the_same_outputs(finished, study):
    """They are joined into one, since a kernel takes longer to start than to do a small stage."""
    executed = [nbformat.read(study / f"results/notebooks/{stage}.ipynb", 4) for stage in STAGES]
    cells = [cell for it in executed for cell in it.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    nbformat.write(nbformat.v4.new_notebook(cells=cells), study / "notebooks/all.ipynb")
    shutil.rmtree(study / "results")
    # Vega numbers its gradients through a whole process.
    (study / "notebooks/ids.cfg").write_text("[gradients]\nregex: gradient_\\d+\nreplace: gradient\n")
    command = ["pytest", "--nbval", "--nbval-current-env", "--nbval-sanitize-with=ids.cfg", "-q", "all.ipynb"]
    done = run(*command, cwd=study / "notebooks", PYTHONHASHSEED="3", TZ="Asia/Tokyo", TQDM_DISABLE="1")
    assert f"{sum(cell.cell_type == 'code' for cell in cells)} passed" in done.stdout
    assert contents(study / "results").items() < contents(finished / "results").items()
    assert (study / "results/report/metrics.json").exists()


def test_this_repository_is_a_study_like_any_other():
    assert (ROOT / "dvc.yaml").read_text() == dvc_yaml("aqua_kit")
    params = StudyFolder(ROOT).params
    assert (ROOT / "params.yaml").read_text(encoding="utf-8") == params.text()
    for stage in STAGES:
        cells = json.loads((ROOT / f"notebooks/{stage}.ipynb").read_text(encoding="utf-8"))["cells"]
        assert not any(cell.get("outputs") for cell in cells)


def test_importing_the_package_loads_neither_torch_nor_dvc(tmp_path):
    code = "import sys; from aqua_kit import Panel, compute, read_panel, score; print(*sys.modules)"
    loaded = run(sys.executable, "-c", code, cwd=tmp_path).stdout.split()
    assert "aqua_kit.calculator" in loaded
    assert not {"torch", "dvc"} & set(loaded)
