"""The quick version of `benchmarks.faults`: one fault of each kind in each stage's function."""

import sys
from random import Random

import pytest

from aqua_kit.runtime.graph import STAGES
from tests.markets import ohlcv
from tests.studies import SMALL, SMALL_LEAPING, SMALL_TRAINING, bare_study

if sys.platform != "linux":
    pytest.skip("it pauses and limits processes as Linux does", allow_module_level=True)

from benchmarks.faults import trials


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("faults"), ohlcv(300, 8, reversal=0.3)[["timestamp", "symbol", "close"]]
    settings = {"mine": SMALL | {"runs": 1, "goal": "reversal", "min_train_t": 1}}
    settings |= {"train": SMALL_TRAINING | {"steps": 4}, "leap": SMALL_LEAPING | {"cycles": 3}}
    settings |= {"trade": {"min_t": None}, "book": {"weighting": "optimal"}}
    study, runs = bare_study(folder / "new", frame, label={"horizon": 1}, **settings), {}
    for stage in STAGES:
        runs[stage] = trials.Undisturbed.run("function", stage, study, folder / stage)
        study = folder / stage
    return runs


@pytest.mark.parametrize(("stage", "aim"), [*((it, "result") for it in STAGES), ("mine", "work"), ("leap", "write")])
def test_a_kill_does_no_harm(undisturbed, tmp_path, stage, aim):
    assert trials.kill(undisturbed[stage], tmp_path / "study", aim, "all", Random(stage)) != "starting"


@pytest.mark.parametrize(("stage", "aim"), [("seal", "work"), ("mine", "work"), ("train", "write")])
def test_a_full_disk_is_named_and_does_no_harm(undisturbed, tmp_path, stage, aim):
    assert trials.fill_disk(undisturbed[stage], tmp_path / "study", aim, Random(stage)) != "had room"


@pytest.mark.parametrize("stage", ["seal", "mine", "report"])
def test_a_second_run_is_refused_and_does_no_harm(undisturbed, tmp_path, stage):
    assert trials.run_twice(undisturbed[stage], tmp_path / "study", "work", "function", Random(stage)) == "one refused"
