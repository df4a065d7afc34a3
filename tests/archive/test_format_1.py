"""A study of format 1 may differ from recomputed figures by corrections, but by nothing else."""

import json
import shutil
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

import aqua_kit as aq
from aqua_kit.evidence.audit import Audit
from aqua_kit.evidence.publish import publish
from aqua_kit.evidence.verify import CHECKS
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.runtime.history import History
from aqua_kit.stages.looks import tally
from aqua_kit.stages.report import read_report
from aqua_kit.storage import file_digest, write_text
from tests.studies import edit, finish, set_params


@pytest.fixture
def study(tmp_path):
    return StudyFolder(shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "study"))


def test_a_figure_that_comes_out_otherwise_is_a_correction_with_both_values(study):
    edit(study / "results/report/metrics.json", "factors", "sharpe_net", to=lambda _: 99.5)
    text, status = CHECKS["report"](Audit(study))
    assert status == "corrected" and "`dvc repro`" in text
    assert "factors.sharpe_net is 99.5, but recomputing gives" in text


def test_weights_that_came_in_another_order_are_no_forgery(study):
    for file, key in {"factors.json": "factors", "memory.json": "formulas"}.items():
        edit(study / "results/mine" / file, key, to=lambda items: items[::-1])
    assert CHECKS["factors"](Audit(study)).status in ("ok", "corrected")


def test_a_claim_that_a_stricter_rule_denies_no_longer_stands(study, monkeypatch):
    monkeypatch.setattr("aqua_kit.sandbox.verdict.LEVEL", 0)
    for check in ("report", "looks"):
        text, status = CHECKS[check](Audit(study))
        assert status == "corrected" and "no longer stand: factors predictive, factors profitable" in text


@pytest.mark.parametrize(
    ("check", "file", "keys", "to"),
    [
        ("factors", "mine/factors.json", ("factors", 0, "formula"), "close"),
        ("factors", "mine/factors.json", ("factors", 0, "train_ic"), 0.9),
        ("factors", "mine/memory.json", ("formulas", 0), "close"),
        ("factors", "mine/metrics.json", ("trials",), 1),
        ("model", "train/model.json", ("winner", "config", "optim", "lr"), 0.5),
        ("portfolios", "leap/portfolios.json", ("portfolios", 0, "cycle"), 999),
        ("report", "report/metrics.json", ("factors", "trials"), 1),
        ("report", "report/metrics.json", ("factors", "synthetic"), True),
    ],
)
def test_what_no_correction_can_change_must_be_as_it_was(study, check, file, keys, to):
    edit(study / "results" / file, *keys, to=lambda _: to)
    with pytest.raises(aq.AquaError, match=file):
        CHECKS[check](Audit(study))


def test_an_edit_of_the_costs_that_it_sealed_is_no_correction(study):
    set_params(study, costs={"sell_bps": 0})
    with pytest.raises(aq.AquaError, match="`costs` in params.yaml has changed"):
        CHECKS["seal"](Audit(StudyFolder(study.folder)))


def test_its_notebook_must_show_its_own_figures_and_is_not_published(study):
    def show(figure):
        output = new_output("execute_result", {"text/plain": f"Sharpe {figure:.2f}"})
        cell = new_code_cell("verdict.figures(metrics, seal)", outputs=[output])
        nbformat.write(new_notebook(cells=[cell]), study / "results/notebooks/report.ipynb")
        return CHECKS["notebooks"](Audit(study))

    (study / "results/notebooks").mkdir()
    assert show(read_report(study).factors.sharpe_net).status == "unchecked"
    with pytest.raises(aq.AquaError, match=r"shows 77\.77, which"):
        show(77.77)
    with pytest.raises(aq.AquaError, match="does not allow for every look"):
        publish(study)


def test_its_looks_and_trials_still_count_when_it_is_run_again(study):
    lines = {name: (study / name).read_text() for name in ("looks.jsonl", "trials.jsonl")}
    (study / ".aqua").mkdir()
    (study / ".aqua/looks.jsonl").write_text(lines["looks.jsonl"].replace('"data":"', '"data":"0'))
    set_params(study, train={"enabled": False}, leap={"enabled": False})
    write_text(study / "site/index.html", "The first verdict.")
    manifest = {"format": 1, "sha256": {"index.html": file_digest(study / "site/index.html")}}
    write_text(study / "site/manifest.json", json.dumps(manifest))
    metrics = finish(study.folder).metrics
    text, status = CHECKS["site"](Audit(StudyFolder(study.folder)))
    assert status == "unchecked" and "`aqua-kit publish` replaces it" in text
    assert (metrics.history.looks, metrics.history.candidates, metrics.history.searched_until) == (3, 7, None)
    assert metrics.factors.trials == json.loads((study / "results/mine/metrics.json").read_text())["trials"] + 2
    assert all(text in (study / name).read_text() for name, text in lines.items())
    assert tally(History(study), metrics.look) == metrics.history


def test_its_look_says_which_dates_were_searched(study):
    set_params(study, train={"enabled": False}, leap={"enabled": False}, splits={"holdout": "2015-11-20"})
    assert finish(study.folder).metrics.history.searched_until == "2015-12-03 00:00:00"
