import io
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.cli import main
from aqua_kit.evidence.audit import Audit
from aqua_kit.evidence.verify import CHECKS
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from aqua_kit.stages.searches import formula_trials
from aqua_kit.study.door import search
from aqua_kit.study.door.files import read_ideas
from aqua_kit.study.door.scoring import coarse
from tests.door.ideas import BARS, DIFF, GOOD, NOISE, SETTINGS
from tests.studies import SMALL_TRAINING, bare_study, finish, set_params
from tests.views.texts import MARKUP, text


def counted(study):
    return formula_trials(History(at.StudyFolder(study.folder)).searches())


def lines(study):
    return (study.folder / at.PROPOSALS["mine"]).read_text().splitlines()


def test_a_proposal_meets_admission_and_joins_the_pool_that_later_calls_see(study):
    before = study.evaluate(GOOD["formula"]).iloc[0]
    answers = study.propose([GOOD, NOISE, GOOD | {"formula": "2 * (tip - echo)", "parent": "f4"}], origin="ada")
    assert answers[["name", "admitted"]].to_numpy().tolist() == [["f4", True], ["f5", False], ["f6", False]]
    assert answers["gain"].iloc[0] == before["gain"] > 0.05
    assert "adds too little" in answers["reason"].iloc[1] and "near-duplicate" in answers["reason"].iloc[2]
    after = study.evaluate("-f4").iloc[0]
    assert (after["nearest"], after["correlation"]) == ("f4", -1) and after["gain"] == 0
    assert study.ask("factors")[-1]["hypothesis"] == GOOD["hypothesis"]
    assert study.ask("brief")["beliefs"]["tips"]["admitted"] == 1
    assert [it["name"] for it in study.ask("lineage", "f6")] == study.lineage("f6").index.tolist() == ["f4", "f6"]
    assert study.artifacts["origin"].tolist() == ["policy"] * 3 + ["outside:ada"] * 3
    refused = study.artifacts.loc["f6"]
    assert refused["formula"] == "(tip - echo) * 2" and pd.isna(refused["train_ic"])


def test_the_brief_offers_only_groupings_that_divide_the_symbols_and_none_of_their_words(tmp_path):
    texts = {"name": "Acme " + BARS["symbol"], "currency": "Florin", "note": [f"Row {it}" for it in BARS.index]}
    bars = BARS.assign(country=BARS["symbol"].lt("S0008").map({True: "Ruritania", False: "Elbonia"}), **texts)
    seal(folder := bare_study(tmp_path, bars, **SETTINGS))
    brief = (study := aq.open_study(folder)).ask("brief")
    assert brief["groupings"] == ["country"]
    assert not any(word in str(brief) for word in ("Acme", "Florin", "Row 1", "Ruritania"))
    assert not study.evaluate("group_rank(returns, currency)")["error"].any()


def test_a_better_form_displaces_its_parent(study):
    answers = study.propose([GOOD | {"formula": "tip - 0.988 * echo"}, GOOD | {"parent": "f4"}])
    assert answers["reason"].tolist() == [
        "admitted",
        "admitted; it displaced f4",
    ]
    assert [it["in_pool"] for it in study.ask("lineage", "f5")] == [False, True]


def test_the_stage_replays_what_the_door_answered_and_each_trial_counts_once(study):
    built_in = counted(study)
    study.propose([GOOD, NOISE | {"parent": "f2"}], origin="ada")
    answered = (study.folder / at.LEDGER).read_text() + "".join(f"{it.line()}\n" for it in study._unreplayed())
    assert built_in < counted(study) == len(study.trials) == answered.count('"kind":"trial"')
    with pytest.raises(aq.AquaError, match="does not hold the proposals"):
        finish_but_for_mine(study)

    shutil.rmtree(study.folder / ".aqua/proposals")
    report = finish(study.folder)
    assert (study.folder / at.LEDGER).read_text() == answered and "f4" in study.factors.index
    assert report.metrics.factors.trials == len(study.trials) == answered.count('"kind":"trial"')
    assert report.players["factors"] == {"outside:ada"}
    assert CHECKS["research"](Audit(at.StudyFolder(study.folder))).status == "ok"
    assert study.propose(GOOD | {"formula": "rank(f4)"})["name"].tolist() == ["f6"]


def test_the_site_names_who_proposed_a_factor(tmp_path):
    study = aq.open_study(bare_study(tmp_path / "s", BARS, **SETTINGS | {"mine": {"runs": 1, "pipelines": 0}}))
    study.execute("seal"), study.propose(GOOD | {"mechanism": "<b>tips</b>"}, "ada"), study.execute("mine")
    site = study.publish()
    for page in ("index.html", "f1.html"):
        assert "&lt;b&gt;tips&lt;/b&gt; · proposed by ada, from outside" in (site / page).read_text(encoding="utf-8")


def finish_but_for_mine(study):
    study.execute("train")
    CHECKS["research"](Audit(at.StudyFolder(study.folder)))


def test_proposals_copied_from_elsewhere_are_counted_and_find_their_parents_by_formula(study, tmp_path):
    study.propose([NOISE | {"parent": "f3"}, GOOD | {"parent": "f4"}])
    other = aq.open_study(bare_study(tmp_path / "other", BARS, **SETTINGS | {"mine": {"runs": 1, "pipelines": 0}}))
    shutil.copytree(study.folder / "proposals", other.folder / "proposals")
    other.execute("seal"), other.execute("mine")
    assert other.artifacts["parent"].to_dict() == {"f1": "", "f2": "f1"}
    assert counted(other) == len(other.trials) > 0


def test_a_study_with_no_search_of_its_own_starts_from_an_empty_pool(tmp_path):
    study = aq.open_study(bare_study(tmp_path / "s", BARS, **SETTINGS | {"mine": {"runs": 1, "pipelines": 0}}))
    study.execute("seal")
    assert (study.ask("factors"), study.ask("next_parent")) == ([], {"parent": None, "lineage": []})
    for _ in range(2):
        stage = study.execute("mine")
        assert all(stage.show(view) for view in stage.views) and study.explore().tabs.children[0].parts
        (study.folder / at.LEDGER).unlink()
        assert study.propose(GOOD | {"hypothesis": MARKUP}, "ada")[["name", "admitted"]].values.tolist() == [
            ["f1", True]
        ]
    assert "ada made 1 proposal" in str(stage.show("summary"))
    record = text(study.explore().tabs.children[0].parts[0].record)
    assert "proposed by ada, from outside" in record and MARKUP in record


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (GOOD | {"formula": "rank(clse)"}, "`rank(clse`: Unknown field clse. Did you mean close?"),
        (GOOD | {"formula": "ts_delay(close, -1)"}, "would read a later bar"),
        (GOOD | {"formula": "ts_sum(returns, 400)"}, "Use shorter windows"),
        (GOOD | {"parent": "f99"}, "There are f1 to f3"),
        ({"formula": "close", "hypotesis": "Up."}, "Did you mean hypothesis?"),
        ({"hypothesis": "Up."}, "either a formula or a diff"),
        ("close", "An idea has keys"),
        (DIFF, "train.enabled is false"),
    ],
)
def test_a_bad_idea_fails_alone_and_costs_nothing(study, bad, words):
    answers = study.propose([bad, NOISE])
    assert words in answers["error"].iloc[0] and answers["name"].tolist() == ["", "f4"]
    assert len(lines(study)) == 1 and study.ask("brief")["budget_left"]["proposals"] == 199


def test_valid_is_coarse_and_its_budget_outlasts_the_files_and_the_process(study):
    set_params(study.folder, door={"valid_scores": 3, "proposals": 1})
    opening = (study.folder / at.TRIALS).read_bytes()
    study.evaluate(["-returns"], valid=False)
    scores = study.evaluate([GOOD["formula"], "tip - 0.9999 * echo"])
    exact = study.trials.query("stage == 'user' and split == 'valid'")
    assert exact["ic"].nunique() == scores["train_ic"].nunique() == 2
    assert len(scores.filter(like="valid").drop_duplicates()) == 1
    assert scores["valid_t"].tolist() == exact["t"].round().tolist()

    (study.folder / at.TRIALS).write_bytes(opening)
    again = aq.open_study(study.folder)
    scores = again.evaluate(["bad(", "open / close", "high / close"])
    assert scores["valid_t"].notna().tolist() == [False, True, False]
    assert scores["train_t"].notna().iloc[2] and "door.valid_scores" in scores["warning"].iloc[2]
    assert len(again.trials.query("stage == 'user'")) == 8

    first = again.propose(NOISE)
    assert again.propose(NOISE).equals(first) and len(lines(study)) == 1
    (study.folder / at.PROPOSALS["mine"]).unlink()
    assert "door.proposals" in again.propose(GOOD)["error"].iloc[0]
    assert again.ask("brief")["budget_left"] == {"valid_scores": 0, "proposals": 0}


@pytest.mark.parametrize(
    ("exact", "told"), [((0.0734, 6.1), (0.07, 6)), ((-0.009, -0.75), (-0.01, -1)), ((0.002, 0.4), (0, 0))]
)
def test_coarse_figures(exact, told):
    assert coarse(*exact) == told


def test_the_bars_are_loaded_once_until_they_are_sealed_again(study, monkeypatch):
    made = []
    monkeypatch.setattr("aqua_kit.study.door.door.Evaluator", lambda *it: made.append(1) or Evaluator(*it))
    study.evaluate("returns"), study.propose(GOOD), study.ask("brief"), study.evaluate("f4")
    assert len(made) == 1
    set_params(study.folder, label={"horizon": 3})
    with pytest.raises(aq.AquaError, match="dvc repro seal"):
        study.evaluate("returns")
    study.execute("seal")
    with pytest.raises(aq.AquaError, match="dvc repro mine"):
        study.propose(NOISE)


def test_a_proposal_is_refused_if_its_replay_would_meet_another_pool(study):
    study.evaluate("returns"), study.ask("brief")
    (study.folder / "research/formulas.txt").write_text("-returns\n")
    with pytest.raises(aq.AquaError, match="dvc repro mine"):
        study.propose(GOOD)


def test_two_agents_at_once_share_one_pool_and_one_budget(study):
    set_params(study.folder, door={"valid_scores": 5})

    def work(name):
        own = aq.open_study(study.folder)
        scores = own.evaluate([f"ts_mean({name}, {n})" for n in range(2, 6)])
        ideas = [NOISE | {"formula": f"ts_delta({name}, 2)"}, GOOD, NOISE | {"formula": f"ts_delta({name}, 9)"}]
        return scores, own.propose(ideas, origin=name)

    with ThreadPoolExecutor(2) as pool:
        scores, answers = (pd.concat(it) for it in zip(*pool.map(work, ["tip", "echo"]), strict=True))
    assert scores["valid_t"].notna().sum() == 5
    assert sorted(answers["name"]) == [f"f{node}" for node in range(4, 10)]
    assert answers.loc[GOOD["formula"], "admitted"].sum() == 1
    mine(study.folder)
    assert study.artifacts.loc[answers["name"], "outcome"].tolist() == answers["outcome"].tolist()


@pytest.mark.parametrize("step", ["write_ledger", "add_proposal"])
def test_an_interrupted_proposal_can_be_sent_again_and_counts_once(study, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    study.propose(NOISE)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(search, step, interrupt)
        study.propose(GOOD)
    assert study.propose([NOISE, GOOD])["name"].tolist() == ["f4", "f5"]
    assert counted(study) == len(study.trials) and study.ask("brief")["budget_left"]["proposals"] == 198


def test_a_diff_is_checked_at_once_and_trained_at_the_next_run(study):
    set_params(study.folder, train=SMALL_TRAINING | {"enabled": True, "variants": 1, "steps": 5, "baselines": []})
    bad = [DIFF | {"diff": {"label": {"horizon": 1}}}, DIFF | {"diff": {}}, DIFF | {"parent": 7}]
    answers = study.propose([*bad, DIFF, DIFF], origin="ada")
    for error, words in zip(answers["error"], ["sealed", "config of variant 1", "no variant 7"], strict=False):
        assert words in error
    assert answers["name"].tolist()[3:] == ["2", "2"] and len(study.ask("variants")["queued"]) == 1
    study.execute("train")
    variant, told = study.variants.loc[2], study.ask("variants")
    assert (variant["origin"], variant["parent"]) == ("outside:ada", 1) and "0.004" in variant["change"]
    assert sorted(it["place"] for it in told["variants"]) == [1, 2] and not told["queued"]
    assert str(variant["valid_ic"]) not in json.dumps(told)


def test_the_commands_print_what_python_returns(study, mined, tmp_path, monkeypatch, capsys):
    def command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["aqua-kit", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        assert bool(stop.value.code) == status
        return capsys.readouterr().out

    def records(table):
        return json.loads(table.reset_index().to_json(orient="records"))

    monkeypatch.chdir(shutil.copytree(mined, tmp_path / "twin"))
    formulas = ["-returns", "-ts_sum(", "log(-close)"]
    assert json.loads(command("eval", *formulas, "--json")) == records(study.evaluate(formulas))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps([GOOD, {}]).encode())))
    assert json.loads(command("propose", "-", "--json")) == records(study.propose([GOOD, {}]))
    assert json.loads(command("ask", "lineage", "f4")) == study.ask("lineage", "f4")
    assert "The most correlated factor is f4" in command("eval", "bad(", "f4", "--no-valid", status=1)
    pd.DataFrame([GOOD, NOISE]).to_csv("ideas.csv", index=False)
    assert "f5: refuted" in command("propose", "ideas.csv")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps({"ideas": [GOOD, GOOD]}, indent="\t").encode("utf-16")),
        ("a.jsonl", f"{json.dumps(GOOD)}\r\n\r\n{json.dumps(GOOD)}".encode("utf-8-sig")),
        ("a.yaml", ("-" + "".join(f" {key}: {value}\n " for key, value in GOOD.items())).rstrip(" ").encode() * 2),
        ("A.CSV", pd.DataFrame([GOOD, GOOD]).rename(columns=str.title).to_csv(sep=";", index=False).encode()),
        (
            "a.csv",
            b"sep=,\r\nA hypothesis; its formula\r\n,\r\n" + pd.DataFrame([GOOD] * 2).to_csv(index=False).encode(),
        ),
    ],
)
def test_files_of_ideas_as_people_save_them(name, content):
    assert read_ideas(content, name) == [GOOD, GOOD]


def test_a_formulas_unquoted_comma_is_not_taken_for_a_further_cell():
    with pytest.raises(aq.AquaError, match="Quote any text with a comma"):
        read_ideas(b"hypothesis,formula\nUp.,ts_sum(returns, 5)\n", "ideas.csv")
