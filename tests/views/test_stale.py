"""Each tab says when its stage's results are out of date."""

import hashlib
import json
import shutil
import sys

import pytest

import aqua_kit as aq
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.graph import dvc_yaml
from aqua_kit.stages.leap import leap
from aqua_kit.stages.mine import mine
from aqua_kit.stages.trade import trade
from aqua_kit.stages.train import train
from aqua_kit.storage import parse_yaml, read_yaml
from aqua_kit.study import stale as staleness
from aqua_kit.study.explore import explore
from aqua_kit.study.stale import stale_stages
from tests.studies import SMALL_TRAINING, edit, run, set_params
from tests.views.texts import said


def stale(study):
    return {stage: ", ".join(it) for stage, it in stale_stages(at.StudyFolder(study), False).items()}


def lock(study):
    """As DVC would write it, for the files alone."""
    stages, params = parse_yaml(dvc_yaml("aqua_kit"), "dvc.yaml")["stages"], read_yaml(study / "params.yaml")

    def hashed(paths):
        files = [it for it in paths if (study / it).is_file()]
        return [{"path": it, "md5": hashlib.md5((study / it).read_bytes()).hexdigest()} for it in files]

    entries = {
        name: {key: hashed(stages[name][key]) for key in ("deps", "outs")}
        | {"params": {"params.yaml": {key: params[key] for key in stages[name]["params"]}}}
        for name in ("mine", "train", "leap", "trade")
    }
    (study / "dvc.lock").write_text(json.dumps({"stages": entries}))


def test_leaps_and_a_strategy_are_stale_from_a_new_pool_until_they_run_again(traded):
    opened = explore(traded)
    assert not stale(traded) and not said(opened, "Leaps")
    aq.open_study(traded).propose({"hypothesis": "Heavy trading is followed by gains.", "formula": "volume"})
    assert "build on mine, which is stale" in said(explore(traded), "Leaps")
    mine(traded)
    assert "Run the cell again" in said(opened, "Lineages")
    explorer = explore(traded)
    assert said(explorer, "Leaps") == "These results are stale: they are older than the pool. Run dvc repro leap."
    assert "stale" in said(explorer, "Strategy") and not said(explorer, "Lineages")
    leap(traded)
    assert list(stale(traded)) == ["trade"]
    trade(traded)
    assert not stale(traded)


@pytest.mark.parametrize(
    ("changes", "by_records", "by_lock"),
    [
        ({"workers": 1}, "", ""),
        ({"seed": 1}, "mine train leap trade", "mine train leap trade"),
        ({"label": {"horizon": 2}}, "mine train leap trade", "mine train leap trade"),
        ({"mine": {"runs": 3}}, "mine train leap trade", "mine train leap trade"),
        ({"train": {"enabled": True}}, "train trade", "train trade"),
        ({"leap": {"cycles": 4}}, "leap trade", "leap trade"),
        ({"costs": {"buy_bps": 9}}, "trade", "leap trade"),
        ({"trade": {"min_t": 3}}, "", "trade"),
    ],
)
def test_a_changed_parameter_makes_stale_the_stages_that_depend_on_it(traded, changes, by_records, by_lock):
    lock(traded)
    set_params(traded, **changes)
    found = stale(traded)
    assert " ".join(found) == by_lock
    assert not found or f"`{next(iter(changes))}` in params.yaml has changed" in next(iter(found.values()))
    (traded / "dvc.lock").unlink()
    assert " ".join(stale(traded)) == by_records


def test_the_lock_speaks_only_for_the_results_that_dvc_made(traded):
    lock(traded)
    set_params(traded, trade={"min_t": 100})
    trade(traded)
    assert not stale(traded)


def test_a_model_that_lacks_a_factor_of_the_pool_is_stale(study):
    brief = {"variants": 1, "seeds": 1, "refits": 1, "steps": 5, "baselines": []}
    set_params(study, train=SMALL_TRAINING | brief | {"enabled": True, "mined_factors": True})
    train(study)
    assert not stale(study)
    edit(study / at.FACTORS, "factors", 0, "formula", to=lambda it: f"ts_mean({it}, 7)")
    assert "stale: they are older than the pool. Run dvc repro train" in said(explore(study), "Models")
    shutil.rmtree(study / "results/mine")
    assert stale(study) == {"train": "they build on mine, which has no results now"}


def test_a_first_plugin_makes_stale_the_stages_that_would_run_it(traded):
    (traded / "plugins").mkdir()
    opened = explore(traded)
    (traded / "plugins/forecasters.py").write_text("# Only a comment.\n")
    assert not stale(traded) and "Run the cell again" in said(opened, "Pool")
    (traded / "plugins/forecasters.py").write_text("import aqua_kit as aq\n\n@aq.forecaster\ndef mean():\n    pass\n")
    assert stale(traded) == {"trade": "`plugins/forecasters.py` has changed"}
    (traded / "plugins/features.py").write_text("import aqua_kit as aq\n\n@aq.feature\ndef same(close):\n    pass\n")
    assert stale(traded)["mine"] == "`plugins/features.py` has changed"


def test_changed_data_or_research_makes_the_pool_stale_and_dvc_is_asked_only_then(traded, monkeypatch):
    (bars := traded / "data/bars.csv").parent.mkdir()
    bars.write_text("close\n1\n")
    seal = f"{at.DEVELOPMENT}/seal.json"
    graph = {"seal": (at.DATA, seal), "mine": (at.RESEARCH, at.FACTORS)}
    stages = {
        name: {"cmd": "exit", "deps": [it], "outs": [{out: {"cache": False}}]} for name, (it, out) in graph.items()
    }
    (traded / "dvc.yaml").write_text(json.dumps({"stages": stages}))
    for command in (["init", "--no-scm"], ["commit", "--force"]):
        run(sys.executable, "-m", "dvc", *command, cwd=traded)
    (traded / seal).touch(), (traded / at.FACTORS).touch()
    (traded / "research/.ipynb_checkpoints").mkdir()
    (traded / "research/.ipynb_checkpoints/formulas-checkpoint.txt").write_text("volume")
    with monkeypatch.context() as patch:
        patch.delattr(staleness, "changed_inputs")
        assert not stale(traded)

    bars.write_text("close\n1\n")
    assert not stale(traded)
    bars.write_text("close\n2\n")
    assert stale(traded)["mine"] == "`data/` has changed" and list(stale(traded)) == ["mine", "train", "leap", "trade"]
    shutil.rmtree(traded / "data")
    (traded / "research/formulas.txt").unlink()
    assert "stale: research/ has changed. Run dvc repro mine" in said(explore(traded), "Pool")
    shutil.rmtree(traded / ".dvc")
    assert stale(traded)["mine"] == "`research/` may have changed, and `dvc status` could not tell"
