"""A study as a user runs it: real processes, git, DVC and kernels."""

import json
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from aqua_kit.pipeline.graph import STAGES, dvc_yaml
from aqua_kit.pipeline.study import Study
from tests.markets import ohlcv
from tests.studies import ROOT, SMALL_LEAPING, SMALL_TRAINING, contents, environment, run

FRAME = ohlcv(800, 20, reversal=0.2)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    FRAME.to_csv(folder / "my [bars].csv", index=False)
    settings = ["label.horizon=1", "mine.runs=2", "mine.pipelines=12", "mine.in_flight=4", "mine.goal=reversal"]
    settings += [f"train={json.dumps(SMALL_TRAINING)}", f"leap={json.dumps(SMALL_LEAPING)}"]
    run("aqua-kit", "init", "study", "--data", "my [bars].csv", *(f"--set={it}" for it in settings), cwd=folder)
    output = run("dvc", "repro", cwd=folder / "study", PYTHONHASHSEED="1")
    assert "24/24" in output.stderr
    assert "The holdout has had 1 look" in output.stdout
    assert "Traceback" not in output.stderr and "WARNING" not in output.stderr and "ERROR" not in output.stderr
    return folder / "study"


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy", symlinks=True)


def test_a_second_repro_does_nothing_and_the_metrics_show(finished):
    assert "up to date" in run("dvc", "repro", cwd=finished).stdout
    assert "factors.rank_ic" in run("dvc", "metrics", "show", cwd=finished).stdout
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


def test_editing_the_holdout_reruns_seal_and_report_alone(study):
    frame, params = FRAME.copy(), study / "params.yaml"
    frame.loc[len(frame) - 100 :, "close"] *= 1.01
    frame.to_csv(study / "data/my [bars].csv", index=False)
    params.write_bytes(params.read_bytes().replace(b"workers: ", b"workers: 1 #"))
    ran = [line.split("'")[1] for line in run("dvc", "repro", cwd=study).stdout.splitlines() if "Running stage" in line]
    assert ran == ["seal", "report"]


def test_experiments_plots_and_a_pulled_clone_that_verifies(study, tmp_path):
    someone = {f"GIT_{role}_{key}": "test" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    run("dvc", "remote", "add", "-d", "shelf", tmp_path / "shelf", cwd=study)
    run("git", "add", "--all", cwd=study)
    run("git", "commit", "-m", "Finish", cwd=study, **someone)
    run("dvc", "push", cwd=study)
    run("git", "clone", study, "clone", cwd=tmp_path)
    run("dvc", "pull", cwd=tmp_path / "clone")
    assert "ok looks: The holdout has had 1 look" in run("aqua-kit", "verify", "clone", cwd=tmp_path).stdout
    assert "1 look" in run("aqua-kit", "publish", cwd=study).stdout
    assert "predicted returns on the holdout" in (study / "site/index.html").read_text(encoding="utf-8")

    run("dvc", "exp", "run", "-S", "leap.enabled=false", cwd=study, **someone)
    assert len((study / "looks.jsonl").read_text().splitlines()) == 2
    changes = json.loads(run("dvc", "metrics", "diff", "--json", cwd=study).stdout)
    assert changes["results/leap/metrics.json"]["cycles"]["diff"] == -10
    plots = json.loads(run("dvc", "plots", "diff", "--json", cwd=study).stdout)
    assert not plots.get("errors") and "portfolios_ic" in json.dumps(plots["data"]["test_ic"])


def test_a_killed_stage_takes_its_kernel_along_and_resumes_to_the_same_bytes(finished, study):
    shutil.rmtree(study / "results/mine")
    shutil.rmtree(study / "results/notebooks")
    command = [sys.executable, "-c", "from aqua_kit.cli import main; main()", "run", "mine"]
    with subprocess.Popen(command, cwd=study, env=environment(PYTHONHASHSEED="2"), stderr=subprocess.PIPE) as runner:
        progress = b""
        while b"trials=" not in progress and runner.poll() is None:
            progress += runner.stderr.read(1)
        [kernel] = psutil.Process(runner.pid).children()
        runner.kill()
    deadline = time.monotonic() + 60
    while kernel.is_running() and kernel.status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert not (study / "results/notebooks").exists()
    for stage in STAGES:
        run("aqua-kit", "run", stage, cwd=study, PYTHONHASHSEED="3", TZ="Asia/Tokyo")
    assert contents(study / "results") == contents(finished / "results")


def test_bad_data_in_a_stage_gives_one_message_and_loses_nothing(finished, study):
    with (study / "data/my [bars].csv").open("a") as file:
        file.write("2015-01-01,S0000,1,1,1,1,1\n")
    failed = run("aqua-kit", "run", "seal", cwd=study, check=False)
    assert failed.returncode == 1
    [message] = failed.stderr.splitlines()
    assert "duplicates that disagree" in message
    assert contents(study / "results") == contents(finished / "results")


def test_the_notebooks_run_by_hand_under_nbval(study):
    notebooks = [f"{stage}.ipynb" for stage in STAGES]
    shutil.rmtree(study / "results")
    done = run(
        "pytest",
        "--nbval-lax",
        "--nbval-current-env",
        "-q",
        "-p",
        "no:cacheprovider",
        *notebooks,
        cwd=study / "notebooks",
    )
    assert " passed" in done.stdout
    assert (study / "results/report/metrics.json").exists()


def test_this_repository_is_a_study_like_any_other():
    assert (ROOT / "dvc.yaml").read_text() == dvc_yaml("aqua_kit")
    params = Study(ROOT).params
    assert (ROOT / "params.yaml").read_text(encoding="utf-8") == params.text()
    for stage in STAGES:
        cells = json.loads((ROOT / f"notebooks/{stage}.ipynb").read_text(encoding="utf-8"))["cells"]
        assert not any(cell.get("outputs") for cell in cells)


def test_importing_the_package_loads_neither_torch_nor_dvc(tmp_path):
    loaded = run(sys.executable, "-c", "import sys, aqua_kit; print(*sys.modules)", cwd=tmp_path).stdout.split()
    assert "aqua_kit.calculator" in loaded
    assert not {"torch", "dvc"} & set(loaded)
