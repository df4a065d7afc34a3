import json
import shutil

import numpy as np
import pytest
from bs4 import BeautifulSoup

import aqua_kit as aq
from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.agents.factors.research import Research
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.runtime.folder import LEDGER, TRIALS, StudyFolder
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from aqua_kit.study.explore import explore
from aqua_kit.views.display import VEGA_LITE
from aqua_kit.views.lineage.record import Scores, difference
from tests.views.texts import MARKUP, PATHS, listed, said, tab, text, visit


def shown(browser):
    return set(np.flatnonzero(browser.state.values["shown"]))


def own_trials(study):
    return trials_in(read_ledger(study / TRIALS))


@pytest.fixture(scope="module")
def research(mined):
    return Research(read_ledger(mined / LEDGER))


@pytest.fixture
def browser(study):
    return tab(explore(study), "Lineages")


def test_the_index_agrees_with_a_full_replay(mined, research):
    lineages, packets = Lineages(mined / LEDGER), read_ledger(mined / LEDGER)
    assert ([row.node for row in lineages.pool], lineages.trials) == (sorted(research.pool), research.trials)
    assert lineages.runs.records == research.records
    for node, row in lineages.rows.items():
        artifact = research.artifacts.get(node)
        assert (row.parent, row.reward) == (research.assignments[node].parent, research.outcomes[node].reward)
        assert row.formula == (artifact.formula if artifact else "")
        assert lineages.work(node).packets == [it for it in packets if f"node-{node}" in it.transaction.split("/")]


def test_a_record_has_the_hypothesis_diff_tournament_review_and_packets(browser, research):
    child = next(it for it in research.artifacts.values() if it.parent and it.parent in research.artifacts)
    browser.choose(child.node)
    page, words = BeautifulSoup(browser.record.value, "html.parser"), text(browser.record)
    formulas = [it.get_text() for it in page.select(".formula")]
    parent = research.artifacts[child.parent]
    assert formulas == [child.formula, f"f{parent.node} {parent.formula}", f"f{child.node} {child.formula}"]
    assert MARKUP in words and not page.select("script, img")
    assert "winner" in words and "would read a later bar" in words
    assert all(warning.note in words for warning in research.reviews[child.node].warnings)
    assert page.select(".packet")[-1].b.get_text() == "outcome"
    assert browser.state.values["trail"][-2:] == [child.parent, child.node]


def test_a_veto_is_marked_filtered_and_explained(browser, research):
    [vetoed] = [node for node, review in research.reviews.items() if review.fabrication]
    points = json.loads(browser.canvas.spec)["datasets"]["nodes"]
    assert [it["node"] for it in points if it["review"] == "vetoed"] == [vetoed]
    browser.outcome.value = "vetoed"
    assert shown(browser) == {vetoed}
    assert "Vetoed. Look-ahead input" in text(browser.record)


def test_search_and_filters_add_up(browser, research):
    browser.search.value = "TS_STD_dev returns"
    expected = {node for node, it in research.artifacts.items() if "ts_std_dev(returns" in it.formula}
    assert shown(browser) == expected != set()
    browser.search.value, browser.run.value = "", 2
    assert {research.assignments[node].run for node in shown(browser)} == {2}
    browser.search.value = "f1"
    assert not shown(browser) and text(browser.count).startswith("0 of")
    browser.reveal(1)
    assert shown(browser) == set(research.outcomes) and text(browser.record).startswith("f1 ")


def test_the_pools_table_agrees_with_the_studys_and_names_each_origin(study, research):
    factors, rows = aq.open_study(study).factors, listed(visit(explore(study), "Pool").parts[1])
    assert [cells[0] for cells in rows.values()] == list(factors.index)
    for node, (name, weight, train_ic, valid_ic, turnover, hypothesis, origin, formula) in rows.items():
        it = factors.loc[name]
        assert (weight, train_ic, valid_ic) == (f"{it.weight:+.3f}", f"{it.train_ic:.4f}", f"{it.valid_ic:.4f}")
        assert (hypothesis, formula) == (it.hypothesis, it.formula)
        assert turnover == f"{research.artifacts[node].book.turnover:.0%}"
        assert origin == {"rule": "the study's own files", f"model:{PATHS[2]}": PATHS[2]}[it.origin]
    assert factors["origin"].nunique() == 2


def test_a_proposal_from_outside_is_in_the_beliefs_before_and_after_mine_takes_it_in(study):
    idea = {"hypothesis": "Heavy trading is followed by gains.", "formula": "volume", "mechanism": "tips"}
    aq.open_study(study).propose(idea, "ada")
    for stale in (True, False):
        explorer = explore(study)
        beliefs, progress, mechanisms = (it["data"] for it in tab(explorer, "Beliefs").outputs)
        [cells] = beliefs[VEGA_LITE]["datasets"].values()
        assert [it["run"] for it in cells if it["mechanism"].startswith("tips")] == ["outside"]
        assert "tips" in mechanisms["text/plain"] and "1 proposal from outside" in str(progress[VEGA_LITE]["title"])
        assert ("proposals have come in since" in said(explorer, "Pool")) == stale
        if stale:
            mine(study)


def test_comparing_and_correlating_match_pandas_and_cost_no_trial(study):
    explorer = explore(study)
    browser, (one, other) = tab(explorer, "Lineages"), Lineages(study / LEDGER).pool[:2]
    browser.choose(one.node)
    browser.pin.click(), browser.pin.click()
    browser.choose(other.node)
    panel = StudyFolder(study).development().through("valid")[0]
    a, b = (aq.compute(f"rank({row.formula})", panel).stack() for row in (one, other))
    assert f"correlation on train and valid is {a.corr(b):.2f}" in text(browser.compared)
    cells = tab(explorer, "Pool").outputs[0]["data"][VEGA_LITE]["datasets"]["cells"]
    [cell] = [it for it in cells if it["factor"].endswith(f" f{one.node}") and it["with"] == f"f{other.node}"]
    assert cell["correlation"] == pytest.approx(a.corr(b), abs=0.006)
    assert not own_trials(study)


def test_scoring_a_nodes_own_formula_gives_its_record_and_counts(browser, study, research):
    turned = next(it for it in research.artifacts.values() if it.reversed)
    browser.choose(turned.node)
    browser.box.score.click(), browser.box.score.click()
    yours, node = BeautifulSoup(browser.box.result.value, "html.parser").select("tr")[1:]
    assert yours.select("td") == node.select("td")
    assert [(it.split, it.ic) for it in own_trials(study)] == [
        ("train", turned.evidence.ic),
        ("valid", Scores.of(turned).valid.ic),
    ]
    assert "You have made 2 trials" in text(browser.box.own)


def test_a_tear_sheet_ends_with_valid_and_counts_each_horizon(browser, study, research):
    browser.box.text.value = f"ts_mean(f{research.pool[0]}, 2)"
    browser.box.sheet.click(), browser.box.sheet.click(), browser.box.score.click(), browser.box.sheet.click()
    trials = own_trials(study)
    assert [(it.split, it.horizon) for it in trials] == [("train", 1), ("valid", 1), ("train", 2), ("train", 4)]
    rows = [row for data in browser.box.pane.outputs[-1]["data"][VEGA_LITE]["datasets"].values() for row in data]
    drawn = {row["horizon"]: row["ic"] for row in rows if "horizon" in row}
    assert drawn == pytest.approx({it.horizon: it.ic for it in trials if it.split == "train"}, abs=1e-5)
    assert max(row["time"] for row in rows if "time" in row) < StudyFolder(study).params.splits.test


def test_a_bad_edit_is_explained_kept_and_not_counted(browser, study):
    browser.box.text.value = edit = "ts_delay(close, -1) <b>"
    browser.box.score.click()
    browser.choose(1)
    assert edit in text(browser.box.result) and browser.box.text.value == edit
    assert not own_trials(study)


def test_bars_loaded_before_a_new_seal_are_not_scored(browser, study, mined):
    browser.box.score.click()
    shutil.copytree(mined / "data", study / "data")
    params = study / "params.yaml"
    params.write_text(params.read_text().replace("embargo: 0", "embargo: 1"))
    seal(study)
    browser.box.text.value = "-volume"
    browser.box.score.click()
    assert "sealed again" in text(browser.box.result) and len(own_trials(study)) == 2
    assert "Run `dvc repro mine`" in said(explore(study), "Lineages")


def test_with_no_results_every_tab_says_what_to_run(study):
    shutil.rmtree(study / "results/mine")
    box = tab(explore(study), "Lineages")
    box.text.value = "-returns"
    box.score.click()
    assert len(own_trials(study)) == 2
    shutil.rmtree(study / "results")
    explorer = explore(study)
    assert all("dvc repro" in said(explorer, title) for title in explorer.tabs.titles)


@pytest.mark.parametrize(
    "harm", [lambda it: it[: len(it) // 2], lambda it: it.replace(b'"ic":0.', b'"ic":1.'), bytes.upper]
)
def test_a_damaged_ledger_is_said_to_be(study, harm):
    (study / LEDGER).write_bytes(harm((study / LEDGER).read_bytes()))
    page = visit(explore(study), "Lineages")
    assert "is damaged" in text(page.parts[0].record if page.parts else page.status)


def test_a_difference_marks_only_what_changed():
    assert difference("rank(ts_mean(x, 5))", "rank(ts_mean(x, 20))") == [
        ("span", "rank(ts_mean(x, "),
        ("del", "5"),
        ("ins", "20"),
        ("span", "))"),
    ]
