"""Plug-ins in a study: where they are used, how they are pinned, and what an error leaves."""

import hashlib
import json

import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.agents.factors.catalogue import offered
from aqua_kit.agents.factors.facts import usable_operators
from aqua_kit.agents.factors.model_roles import glossary
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.lookahead import suspects
from aqua_kit.plugins.plugin import KINDS
from aqua_kit.plugins.templates import TEMPLATES
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.runtime.graph import STAGES, dvc_yaml
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.stages.mine import mine
from aqua_kit.stages.report import report
from aqua_kit.stages.seal import seal
from aqua_kit.stages.stage import Stage
from aqua_kit.stages.trade import trade
from aqua_kit.stages.train import train
from aqua_kit.storage import parse_yaml
from tests.cluster.processes import Dask
from tests.plugins.study import BARS, CODE, MARKET, SETTINGS, make, write
from tests.studies import OFF, bare_study, contents, set_params

LATER = aq.read_panel(MARKET)


def stored(folder, file):
    """Of a ledger, its first packet."""
    return json.JSONDecoder().raw_decode((folder / "results" / file).read_text())[0]


def pins(folder, *names):
    files = (f"plugins/{name}.py" for name in names)
    return {file: hashlib.sha256((folder / file).read_bytes()).hexdigest() for file in files}


def test_each_is_used_and_shown_in_the_report(finished):
    folder, result = finished
    shown = " ".join(repr(Stage("report", result).show("plugins")).split())
    for words in [
        "smooth operator The search scored",
        "last_fall feature",
        "of the strategy's inputs",
        "Narrow block It is in 1 model variant, and in the winner",
        "% of the strategy's stack",
        "It builds the strategy's book. plugins/policies.py:7 " + pins(folder, "policies")["plugins/policies.py"][:12],
    ]:
        assert words in shown
    assert {"plugin/forest", "plug-in features"} <= set(result.analysis.tables["inputs"].index)
    assert "smooth(last_fall, 2)" in aq.open_study(folder).factors["formula"].tolist()
    assert "rank(last_fall)" in [
        it["formula"] for it in stored(folder, "train/model.json")["winner"]["inputs"]["features"]
    ]
    assert not result.lead.recipe.plain().forecasters
    assert {it.suffix for it in folder.rglob("*") if it.is_file()} <= {
        *(".json", ".jsonl", ".safetensors", ".parquet", ".py", ".yaml", ".txt", ".lock")
    }


def test_the_ledgers_and_the_strategy_hold_the_hashes(finished):
    folder, formulas = finished[0], ("operators", "features")
    assert stored(folder, "mine/ledger.jsonl")["body"]["plugins"] == pins(folder, *formulas)
    assert stored(folder, "train/ledger.jsonl")["body"]["plugins"] == pins(folder, *formulas, "blocks")
    assert stored(folder, "trade/strategy.json")["plugins"] == pins(folder, *formulas, "forecasters", "policies")


def test_a_stage_depends_on_the_files_that_it_runs_and_no_others(folder, tmp_path, monkeypatch):
    stages = parse_yaml(dvc_yaml(), "dvc.yaml")["stages"]
    pinned = {name: {it[8:-3] for it in stages[name]["deps"] if it.startswith("plugins/")} for name in STAGES}
    formulas = {"operators", "features"}
    assert [pinned[it] for it in STAGES] == [set(), formulas, {*formulas, "blocks"}, formulas, set(CODE), set(CODE)]
    for stage in STAGES[:4]:
        (marks := tmp_path / stage).mkdir()
        monkeypatch.setenv("MARKS", str(marks))
        aq.open_study(folder).execute(stage)
        assert {it.name for it in marks.iterdir()} == pinned[stage]


def test_the_search_and_its_prompts_know_them(finished):
    study = aq.open_study(finished[0], trust=True)
    vocabulary = Vocabulary(Evaluator(StudyFolder(finished[0], trusted=True).development()), {})
    prompt, mechanisms = glossary(usable_operators(vocabulary), vocabulary), offered(vocabulary)
    assert "smooth(x, n): an exponential mean, as [symbol] showed on [date]\n" in prompt
    assert "last_fall, written as a field: the loss of the last bar\n" in prompt
    assert {"smooth(last_fall, {m})", "smooth(move, {l})"} <= set(mechanisms["operator_smooth"].forms)
    assert "last_fall" in mechanisms["feature_last_fall"].forms
    brief = study.ask("brief")
    assert "smooth(x, n)" in brief["operators"] and brief["features"] == {"last_fall": "the loss of the last bar"}
    assert list(study.ask("variants")["further_blocks"]) == ["plugin/Narrow"]


def test_the_door_scores_them_and_follows_an_edit(folder):
    study, formula = aq.open_study(folder, trust=True), "smooth(returns, 3)"
    before = study.evaluate(formula)["train_ic"].item()
    ideas = [{"hypothesis": "Losers recover.", **it} for it in ({"formula": "-" + formula}, {"formula": "def f(): 1"})]
    ideas.append({"hypothesis": "It helps.", "diff": {"arch.multi_resolution.fine.block": ["plugin/Wide"]}})
    errors = study.propose(ideas)["error"].tolist()
    assert not errors[0] and errors[1] and "There is no block plugin/Wide" in errors[2]
    write(folder, operators=CODE["operators"].replace("return x", "return -x"))
    assert study.evaluate(formula)["train_ic"].item() == pytest.approx(-before)
    with pytest.raises(aq.AquaError, match="plugins/ has changed since mine ran"):
        study.propose({"hypothesis": "Losers recover.", "formula": "last_fall"})


def test_new_bars_get_the_book_that_was_tested(finished):
    @aq.operator
    def smooth(x, n):
        return x * 0

    study = aq.open_study(finished[0], trust=True)
    tested, weights = study.backtest("holdout").weights, study.weights(aq.with_plugins(LATER, smooth))
    pd.testing.assert_frame_equal(weights.loc[tested.index], tested, check_index_type=False, check_freq=False)
    orders = study.orders(LATER, {}, capital=1e6)
    assert orders["target_weight"].abs().sum() == pytest.approx(1, abs=1e-4)
    assert study.monitor(LATER).loc["sharpe_net", "live_bars"] == 100
    with pytest.warns(UserWarning, match="how far back the plug-ins last_fall, smooth read"):
        study.signal(LATER.bars(200), "factors")


def test_other_code_is_another_look_and_other_trials(folder):
    study, history = aq.open_study(folder, trust=True), History(StudyFolder(folder))
    report(folder)
    assert len(history.looks()) == 1
    write(folder, forecasters=CODE["forecasters"].replace("=40", "=50"))
    for use in (lambda: study.signal(LATER), study.verify, lambda: report(folder)):
        with pytest.raises(aq.AquaError, match="other code than is now in plugins/forecasters.py"):
            use()
    study.signal(LATER, "factors")
    trade(folder)
    assert report(folder).metrics.history.looks == 2
    write(folder, operators=CODE["operators"] + "# the same values\n")
    with pytest.raises(aq.AquaError, match="factors.json was made with other code"):
        trade(folder)
    mine(folder)
    first, second = (it for it in history.searches() if it.stage == "mine")
    assert first.trials == second.trials and first.tried != second.tried


def test_workers_a_cluster_and_a_resume_give_the_same_bytes(finished, folder, tmp_path_factory, monkeypatch):
    def results(stage, workers):
        set_params(folder, workers=workers)
        stage(folder)
        return contents(folder / "results" / stage.__name__)

    expected, commit = {it: contents(finished[0] / "results" / it) for it in ("mine", "train")}, Ledger.commit

    def interrupted(ledger, transaction):
        if transaction.address == "run-1/node-4":
            raise KeyboardInterrupt
        return commit(ledger, transaction)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Ledger, "commit", interrupted)
        mine(folder)
    assert results(mine, 1) == expected["mine"]
    dask = Dask(tmp_path_factory)
    try:
        dask.workers(1)
        assert {it.__name__: results(it, dask.address) for it in (mine, train)} == expected
    finally:
        dask.close()


def test_a_block_trains_in_several_processes(folder):
    set_params(folder, train={"processes": 2, "refits": 0, "steps": 2})
    assert train(folder).model.winner.config.arch.plugins == ["plugin/Narrow"]


def test_each_block_gets_a_variant(folder):
    set_params(folder, train={"variants": 2, "start": {"arch.multi_resolution.fine.block": ["feedforward"]}})
    assert [it.config.arch.plugins for it in train(folder).knowledge.variants.values()] == [[], ["plugin/Narrow"]]


def test_an_error_in_a_search_names_its_line_and_loses_nothing(folder):
    before, searches = contents(folder / "results"), History(StudyFolder(folder)).searches()
    # It passes the checks, which are on fewer bars.
    write(folder, operators=CODE["operators"].replace("    return", "    assert len(x) < 200, 'too long'\n    return"))
    with pytest.raises(aq.AquaError, match="^plugins/operators.py, line 9: the operator smooth raised AssertionError"):
        mine(folder)
    assert contents(folder / "results") == before
    assert History(StudyFolder(folder)).searches()[: len(searches)] == searches


def test_a_leak_that_shows_only_on_real_rows_is_refused_at_a_refit(folder):
    shy = """
@aq.forecaster(rows=1_000)
class Shy:
    def fit(self, inputs, target):
        self.has_learnt = len(inputs) <= 1_000
    def predict(self, inputs):
        return inputs[:, 0].argsort().argsort() * self.has_learnt
"""
    with pytest.raises(aq.AquaError, match=r"Shy looks ahead\. As refitted at 2015-"):
        trade(write(folder, forecasters=shy))


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ({"operators": "def f(:\n"}, "operators.py, line 5: this is not valid Python"),
        ({"operators": "import nowhere\n" + CODE["operators"]}, "line 5: the file raised ModuleNotFoundError"),
        ({"operators": CODE["features"]}, "the feature last_fall belongs in plugins/features.py"),
        ({"operators": CODE["operators"] * 2}, "defined twice"),
        ({"operators": "def smooth(x, n): return x\n"}, "has code, and no operator"),
        ({"operators": CODE["operators"] + "other = aq.operator(lambda x: x)\n"}, "for other. A reader must"),
        ({"operator": CODE["operators"]}, "neither run nor pinned. Did you mean operators.py"),
        ({"operators": "#" * 200_001}, "the limit"),
        ({"features": CODE["features"] + CODE["features"].replace("last_fall", "gap")}, "the search uses for its own"),
        ({"features": CODE["features"].replace("last_fall", "smooth")}, "another plug-in"),
        ({"features": CODE["features"].replace("-returns.", "returns.shift(-1).")}, "features.py, line 7: .* ahead"),
    ],
)
def test_a_bad_file_is_explained(folder, code, says):
    with pytest.raises(aq.AquaError, match=says):
        mine(write(folder, **code))


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"book": {"weighting": "plugin/by_rnk"}}, "Did you mean plugin/by_rank"),
        ({"train": {"features": ["smoth(returns, 5)"]}}, "Unknown operator smoth"),
        ({"train": {"start": {"arch.multi_resolution.fine.block": ["plugin/narrow"]}}}, "no block plugin/narrow"),
    ],
)
def test_a_wrong_name_in_the_parameters_stops_the_first_stage(folder, settings, says):
    set_params(folder, **settings)
    with pytest.raises(aq.AquaError, match=says):
        aq.open_study(folder).execute("seal")


def test_the_checks_see_neither_test_nor_the_holdout(folder):
    last = StudyFolder(folder).development().through("valid")[0].times[-1]
    guard = f"    assert str(returns.index[-1]) <= '{last}'\n    return"
    write(folder, features=CODE["features"].replace("    return", guard))
    assert StudyFolder(folder, trusted=True).development(KINDS)
    assert aq.open_study(folder, trust=True).evaluate("last_fall")["valid_t"].item() > 0


def test_a_field_that_holds_the_future_is_not_laundered(tmp_path):
    tomorrow = BARS.groupby("symbol")["close"].shift(-2) / BARS.groupby("symbol")["close"].shift(-1)
    folder = bare_study(tmp_path, BARS.assign(rating=tomorrow), **SETTINGS | {"train": OFF})
    assert suspects(seal(folder).seal.quality) == {"rating"}
    write(folder, features="@aq.feature\ndef washed(rating):\n    return rating * 2\n")
    assert "rating seems to" in aq.open_study(folder, trust=True).evaluate("washed")["error"].item()
    assert "washed" not in Vocabulary(Evaluator(StudyFolder(folder, trusted=True).development()), {}).features
    write(folder, policies="@aq.policy\ndef by_rank(signal, rating):\n    return rating - 1\n")
    with pytest.raises(aq.AquaError, match="the policy by_rank reads rating"):
        StudyFolder(folder, trusted=True).trading()


def test_the_templates_hold_no_code_and_their_examples_pass(tmp_path):
    seal(folder := make(tmp_path))
    (folder / "plugins").mkdir()
    for file, text in TEMPLATES.items():
        (folder / file).write_text(text)
    assert not StudyFolder(folder).plugins
    for file, text in TEMPLATES.items():
        (folder / file).write_text("\n".join(line[2:] for line in text.splitlines()[2:]))
    assert [it.kind for it in aq.with_plugins(aq.read_panel(BARS), folder).plugins] == list(KINDS)
