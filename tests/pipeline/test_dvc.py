"""A study as a user runs it: real processes, git, DVC and kernels."""

import json
import shutil
import sys

import nbformat
import pytest
from dvc.repo import Repo

from aqua_kit.cli import app
from aqua_kit.pipeline.graph import STAGES, dvc_yaml
from aqua_kit.pipeline.study import Study
from benchmarks.faults.processes import Run
from tests.markets import ohlcv
from tests.studies import ROOT, SMALL, SMALL_LEAPING, SMALL_TRAINING, contents, run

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
    assert " The report is results/notebooks/report.ipynb.\nWarning: the factors" in output.stdout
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
    assert "ok looks: The holdout has had 1 look" in capsys.readouterr().out
    aqua_kit("publish", study)
    assert "1 look" in capsys.readouterr().out
    assert "predicted returns on the holdout" in (study / "site/index.html").read_text(encoding="utf-8")

    dvc("exp", "run", "-S", "leap.enabled=false", cwd=study)
    assert len((study / "looks.jsonl").read_text().splitlines()) == 2
    changes = json.loads(dvc("metrics", "diff", "--json", cwd=study))
    assert changes["results/leap/metrics.json"]["cycles"]["diff"] == -10
    plots = json.loads(dvc("plots", "diff", "--json", cwd=study))
    assert not plots.get("errors") and "portfolios_ic" in json.dumps(plots["data"]["test_ic"])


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
    params = Study(ROOT).params
    assert (ROOT / "params.yaml").read_text(encoding="utf-8") == params.text()
    for stage in STAGES:
        cells = json.loads((ROOT / f"notebooks/{stage}.ipynb").read_text(encoding="utf-8"))["cells"]
        assert not any(cell.get("outputs") for cell in cells)


def test_importing_the_package_loads_neither_torch_nor_dvc(tmp_path):
    code = "import sys; from aqua_kit import Panel, compute, read_panel, score; print(*sys.modules)"
    loaded = run(sys.executable, "-c", code, cwd=tmp_path).stdout.split()
    assert "aqua_kit.calculator" in loaded
    assert not {"torch", "dvc"} & set(loaded)
