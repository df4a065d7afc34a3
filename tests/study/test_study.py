"""A study from Python, by public names."""

import ast
import contextlib
import datetime
import doctest
import inspect
import io
import json
import shutil
from dataclasses import replace

import nbformat
import numpy as np
import pandas as pd
import psutil
import pytest
from bs4 import BeautifulSoup

import aqua_kit as aq
from aqua_kit.evidence.pins import stale_stages
from aqua_kit.runtime.folder import LOOKS, StudyFolder
from aqua_kit.runtime.history import History
from aqua_kit.stages.stage import Stage
from tests.markets import ohlcv
from tests.studies import ROOT, contents, set_params
from tests.views.texts import MARKUP

TABLES = ("factors", "artifacts", "trials", "variants", "leaps", "verdict")
PUBLIC = {name: getattr(aq, name) for name in aq.__all__} | {
    f"{owner.__name__}.{name}": member
    for owner in (aq.Study, Stage)
    for name, member in inspect.getmembers(owner)
    if not name.startswith("_")
}


def result(study, file):
    return json.loads((study.folder / "results" / file).read_bytes())


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_an_example_that_works(name, study, panel, bars, monkeypatch):
    monkeypatch.chdir(study.folder.parent)
    names = {"study": study, "panel": panel, "bars": bars}
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples)
    assert attempted and not failed and not any(it.options.get(doctest.SKIP) for it in examples.examples)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_uses_public_names_alone(path):
    code = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    nodes = list(ast.walk(ast.parse(code)))
    assert [ast.unparse(it) for it in nodes if isinstance(it, ast.Import | ast.ImportFrom)] == ["import aqua_kit as aq"]
    assert not [it.attr for it in nodes if isinstance(it, ast.Attribute) and it.attr.startswith("_")]


def test_a_study_that_has_not_run_has_empty_tables_and_says_what_to_run(finished, bars, panel, tmp_path):
    settings = {"splits.holdout": datetime.date(2017, 3, 1), "data.timezone": "Asia/Tokyo", "seed": np.int64(3)}
    settings |= {"data": {"sectors": {"S0001": "A.1"}}, "label": {"delay": 2}, "label.horizon": 3}
    aq.init_study(tmp_path / "new", bars, settings)
    study, params = aq.open_study(tmp_path / "new"), StudyFolder(tmp_path / "new").params
    assert (params.splits.holdout, params.seed, params.label.delay, params.label.horizon) == ("2017-03-01", 3, 2, 3)
    kept = aq.read_panel(study.folder / "data")
    assert (str(kept.times.tz), kept.sectors[1]) == ("Asia/Tokyo", "A.1")
    for name in TABLES:
        empty, full = getattr(study, name), getattr(finished, name)
        assert empty.empty and empty.dtypes.equals(full.dtypes)
    calls = [study.backtest, study.verify, study.publish, lambda: study.weights(panel), lambda: study.lineage("f1")]
    for call in [*calls, lambda: study.evaluate("close")]:
        with pytest.raises(aq.AquaError, match=r"has not run. Run `study.run\("):
            call()


@pytest.mark.parametrize(
    "shape",
    [
        lambda bars: bars.set_index(["timestamp", "symbol"]),
        lambda bars: bars.pivot(index="timestamp", columns="symbol"),
        lambda bars: bars.pivot(index="timestamp", columns="symbol", values="close").set_axis(range(10, 22), axis=1),
        lambda bars: bars.query("symbol == 'S0000'").drop(columns="symbol").set_index("timestamp"),
        lambda bars: bars.assign(timestamp=bars["timestamp"].dt.date, volume=["n/a", *bars["volume"][1:]]),
    ],
    ids=["indexed", "fields by symbols", "numbered closes", "one symbol", "objects"],
)
def test_a_study_keeps_a_dataframe_as_read_panel_reads_it(shape, bars, tmp_path, monkeypatch):
    monkeypatch.setattr("aqua_kit.study.init._track", lambda folder: None)  # git and DVC only take time
    frame, before = shape(bars), shape(bars)
    kept, read = aq.read_panel(aq.init_study(tmp_path / "new", frame).folder / "data"), aq.read_panel(frame)
    assert kept.fields == read.fields and all(kept[field].equals(read[field]) for field in read.fields)
    assert frame.equals(before)


def test_bad_input_makes_no_study(bars, tmp_path):
    for data, settings, says in [
        (bars, {"label.horizn": 3}, "settings: Unknown key label.horizn. Did you mean label.horizon"),
        (bars, ["label.horizon=3"], "`settings` is a dict"),
        (bars, {"data": "bars.csv"}, "Pass the bars as `data=`"),
        (bars.drop(columns="timestamp"), None, "^DataFrame"),
        (bars.to_numpy(), None, "a path or a DataFrame, not a ndarray"),
    ]:
        with pytest.raises(aq.AquaError, match=says):
            aq.init_study(tmp_path / "new", data, settings)
    assert not any(tmp_path.iterdir())


def test_the_tables_are_what_the_files_hold(finished):
    stored = result(finished, "mine/factors.json")["factors"]
    assert finished.factors["weight"].to_dict() == {it["name"]: it["weight"] for it in stored} != {}
    assert finished.artifacts.loc[finished.factors.index, "formula"].equals(finished.factors["formula"])
    report = result(finished, "report/metrics.json")["factors"]
    assert len(finished.trials) == report["trials"]
    assert finished.verdict.loc["factors", ["rank_ic", "predictive"]].tolist() == [report["rank_ic"], True]
    child = finished.artifacts.query("parent != ''").index[-1]
    lineage = finished.lineage(child)
    assert [*lineage["parent"], child] == ["", *lineage.index]
    with pytest.raises(aq.AquaError, match="no artifact 'f999'"):
        finished.lineage("f999")
    assert "predicted returns on the holdout" in repr(finished)


def test_text_stays_text_in_a_table_and_in_what_is_made_of_it(finished):
    text = f"{MARKUP} $x$ \x1b[2J " + "long " * 30 + "end"
    shown = finished.factors.assign(hypothesis=text).sort_values("valid_ic").query("weight != 0")
    page = BeautifulSoup(shown._repr_mimebundle_()["text/html"], "html.parser")
    assert not page.select("script, img") and text in page.select_one(".mathjax_ignore").get_text()
    assert "\x1b" not in repr(shown[["hypothesis"]].map(lambda it: it[len(MARKUP) :]))


def test_evaluate_counts_its_trials_and_a_bad_formula_fails_alone(study):
    name, factor = next(study.factors.iterrows())
    scores = study.evaluate({"own": f"-{name}", "bad": "ts_delay(close, -1)", "noise": "volume", "none": "log(-close)"})
    own = scores.loc["own"]
    assert (own["nearest"], own["correlation"], own["train_ic"]) == (name, -1, pytest.approx(-factor["train_ic"]))
    assert abs(own["gain"]) < abs(own["train_ic"]) / 2
    assert "would read a later bar" in scores.loc["bad", "error"]
    assert scores["train_ic"].isna().tolist() == [False, True, False, True]
    assert len(study.trials.query("stage == 'user'")) == 6
    assert stale_stages(StudyFolder(study.folder)) == {"report"}
    study.propose({"hypothesis": "Volume leads.", "formula": "ts_delta(log(volume), 1)"})
    assert stale_stages(StudyFolder(study.folder)) == {"mine", "report"}
    assert "aqua-kit propose" in (study.folder / "AGENTS.md").read_text(encoding="utf-8")


def test_a_new_fee_reruns_no_search_and_shuts_the_holdout(study):
    before, looks = study.backtest("test", "factors").summary, (study.folder / LOOKS).read_bytes()
    assert before["sharpe_net"] == pytest.approx(result(study, "mine/metrics.json")["test"]["sharpe_net"], abs=1e-5)
    set_params(study.folder, costs={"sell_bps": 30})
    stale = stale_stages(StudyFolder(study.folder))
    assert "report" in stale and not stale & {"seal", "mine", "train"}
    with pytest.raises(aq.AquaError, match="built with other settings"):
        study.backtest()
    after = study.backtest("test", "factors").summary
    assert after["sharpe_gross"] == before["sharpe_gross"] and after["sharpe_net"] < before["sharpe_net"]
    with pytest.raises(aq.AquaError, match="holdout stays sealed"):
        study.backtest("holdout", "factors")
    assert (study.folder / LOOKS).read_bytes() == looks


def test_results_that_the_report_has_not_seen_get_no_verdict_and_no_holdout(study):
    before = study.factors
    set_params(study.folder, seed=1)
    study.execute("mine")
    assert not study.factors.equals(before)
    with pytest.raises(aq.AquaError, match="holdout stays sealed"):
        study.backtest("holdout", "factors")
    with pytest.raises(aq.AquaError, match="report is out of date"):
        _ = study.verdict
    assert "report is out of date" in repr(study)


def test_the_verdict_drops_a_claim_that_later_looks_undo(study):
    history = History(StudyFolder(study.folder))
    many = [str(number) for number in range(int(0.1 / study.verdict.loc["factors", "gross_p_value"]))]
    history.add(LOOKS, [history.looks()[0].model_copy(update={"name": "later", "candidates": many})])
    row = study.verdict.loc["factors"]
    assert not row["predictive"] and row["withheld"] and "predicted returns" not in repr(study)


def test_the_shortest_panel_that_is_taken_gives_the_tested_book(finished, panel):
    def last(count):
        return panel.bars(len(panel.times) - count)

    with pytest.raises(aq.AquaError, match="too short") as refusal:
        finished.weights(last(3), "factors")
    needed = int(str(refusal.value).partition("at least ")[2].split()[0])
    with pytest.raises(aq.AquaError, match=f"at least {needed} bars are needed, and it has {needed - 1}"):
        finished.weights(last(needed - 1), "factors")
    short, whole = finished.weights(last(needed), "factors"), finished.weights(panel, "factors")
    np.testing.assert_allclose(short.iloc[-1], whole.iloc[-1], atol=1e-6)
    assert finished.signal(last(needed), "factors").notna().any(axis=1).tolist() == [False] * (needed - 2) + [True] * 2


@pytest.mark.parametrize("candidate", ["strategy", "factors"])
def test_an_empty_field_is_refused_and_a_short_history_is_named(finished, panel, candidate):
    blank = {name: grid if name == "close" else grid * np.nan for name, grid in panel.grids.items()}
    with pytest.raises(aq.AquaError, match="which has no value in the panel's last"):
        finished.signal(replace(panel, grids=blank), candidate)
    late = ohlcv(400, 12).query("symbol != 'S0003' or timestamp > '2016-07-10'")
    with pytest.warns(UserWarning, match="need: S0003"):
        finished.signal(aq.read_panel(late, min_coverage=0), candidate)


def test_an_interrupt_leaves_nothing_running_and_a_failure_has_the_stage_s_message(study):
    running = []

    class Interrupting(io.StringIO):
        def write(self, text):
            if "pipeline" in text:  # the progress bar of mine
                running.extend(set(psutil.Process().children(recursive=True)) - others)
                raise KeyboardInterrupt
            return len(text)

    others, sealed = set(psutil.Process().children(recursive=True)), contents(study.folder / "results/development")
    set_params(study.folder, mine={"runs": 500})
    with pytest.raises(KeyboardInterrupt), contextlib.redirect_stdout(Interrupting()):
        study.run("mine")
    assert len(running) >= 3, "DVC, the stage and its kernel"
    assert not [it for it in running if it.is_running() and it.status() != psutil.STATUS_ZOMBIE]

    (study.folder / "research/formulas.txt").write_text("ts_delay(close, -1)\n")
    with pytest.raises(aq.AquaError, match=r"(?s)^The mine stage failed:\n[^>]*would read a later bar[^\n]*$"):
        study.run("mine")
    with pytest.raises(aq.AquaError, match="Did you mean train"):
        study.run("trian")
    assert contents(study.folder / "results/development") == sealed


def test_the_mine_notebook_shows_the_pool_as_a_dataframe(finished):
    cells = nbformat.read(finished.folder / "results/notebooks/mine.ipynb", 4).cells
    [shown] = next(cell for cell in cells if cell.source.startswith("study.factors")).outputs
    read = BeautifulSoup(shown.data["text/html"], "html.parser").select("tbody tr")
    assert [row.select("td")[1].get_text() for row in read] == finished.factors["formula"].tolist()
    assert isinstance(finished.factors, pd.DataFrame)


def test_a_study_of_the_first_release_has_its_tables_and_is_not_run(tmp_path):
    study = aq.open_study(shutil.copytree(ROOT / "tests/archive/format-1", tmp_path / "old"))
    before = contents(study.folder / "results")
    assert not any(getattr(study, name).empty for name in TABLES)
    assert study.verdict.loc["factors", "rank_ic"] == result(study, "report/metrics.json")["factors"]["rank_ic"]
    assert study.backtest().summary["sharpe_gross"] > 0 and "has results of seal, mine" in repr(study)
    for call in (study.run, lambda: study.execute("mine")):
        with pytest.raises(aq.AquaError, match="aqua-kit upgrade"):
            call()
    assert contents(study.folder / "results") == before
