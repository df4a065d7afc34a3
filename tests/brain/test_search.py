"""BRAIN as the objective of the mine stage, and the commands."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from aqua_kit import AquaError
from aqua_kit.agents.factors.objectives import Fitness, merit
from aqua_kit.agents.factors.tournament import penalised
from aqua_kit.brain import session
from aqua_kit.brain.fastexpr import NO_TWIN
from aqua_kit.cli import app
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import unsigned
from aqua_kit.ledger.chain import bodies, read_ledger
from aqua_kit.market.sources.synthetic import Synthetic, generate
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.sandbox.scores import Alpha, trials_in
from aqua_kit.stages.inputs import read_inheritance
from aqua_kit.stages.mine import mine, refreeze
from aqua_kit.stages.seal import seal
from aqua_kit.views import alphas
from tests.brain.test_client import DAILY
from tests.llm.server import Server as ModelServer
from tests.llm.server import task_of
from tests.studies import bare_study, contents

REVERSAL = "-ts_decay_linear(returns, 12)"
MARKET = generate(Synthetic(symbols=40, bars=700, effects={"reversal": 0.15})).reset_index()
MARKET["timestamp"] = pd.bdate_range("2015-01-01", periods=700).repeat(40)


def study_for(folder, objective, given=(), frame=MARKET, llm=None, **keys):
    keys = {"objective": objective, "runs": 1, "pipelines": 6, "in_flight": 3, "candidates": 4} | keys
    bare_study(folder, frame, mine=keys, label={"horizon": 1}, llm=llm or {})
    (folder / "research/formulas.txt").write_text("\n".join(given))
    seal(str(folder))
    return folder


def command(*words):
    return CliRunner().invoke(app, ["brain", *words], catch_exceptions=False)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    given = [REVERSAL[1:], "-ts_sum(returns, 12)", "ts_std_dev(volume, 5) / adv20", "-returns"]
    folder = study_for(tmp_path_factory.mktemp("local"), "brain_local", given, max_correlation=1)
    return folder, mine(str(folder))


def test_locally_the_checks_admit_and_fitness_rewards(local):
    folder, mined = local
    research, outcomes = mined.research, mined.research.outcomes
    assert (outcomes[1].admitted, research.artifacts[1].reversed) == (True, True)
    assert outcomes[1].score == research.artifacts[1].evaluation.alpha.fitness > 1
    assert outcomes[2].reason == "overtaken by a factor admitted meanwhile"
    assert outcomes[3].reason.startswith("fails LOW_")
    assert "HIGH_TURNOVER" in outcomes[4].reason
    assert not any(review.fabrication for review in research.reviews.values())
    simulated = bodies(read_ledger(folder / "results/mine/ledger.jsonl"), Alpha)
    assert {it.formula for it in simulated if it.split == "valid"} >= {factor.formula for factor in mined.pool.factors}


def test_the_tournament_goes_to_the_fittest_and_not_to_the_best_ic(local):
    folder, mined = local
    packets, by_ic = read_ledger(folder / "results/mine/ledger.jsonl"), []
    parse = Language.of(StudyFolder(folder).development().panel).parse
    for node in range(5, 11):
        work = [it for it in packets if it.transaction == f"run-1/node-{node}" and it.recipient == "idea_miner"]
        winner, trials = mined.research.artifacts[node].evaluation.train, {it.formula: it for it in trials_in(work)}
        alphas = {unsigned(parse(it.formula)): it for it in bodies(work, Alpha) if trials[it.formula].correlation < 0.7}
        merits = {formula: penalised(merit(it), formula) for formula, it in alphas.items()}
        # A leading minus is a term too.
        assert winner.correlation >= 0.7 or merits[unsigned(parse(winner.formula))] > 0.97 * max(merits.values())
        by_ic.append(abs(winner.gain) == max(abs(trial.gain) for trial in trials.values()))
    assert not all(by_ic)


def test_the_frozen_signal_is_the_equal_blend_of_the_alphas_books(local):
    folder, mined = local
    assert refreeze(StudyFolder(folder)).files == mined.files
    assert len({factor.weight for factor in mined.pool.factors}) == 1
    signal = mined.pool.signal(StudyFolder(folder).development().panel)[-100:]
    assert abs(signal.sum(axis=1)).max() < 1e-5 < abs(signal).max() <= np.float32(0.081)
    assert mined.metrics.test.sharpe_gross > 2
    assert "Spectacular" in alphas.objective(mined.research.charter.settings, mined.pool).bundle["text/html"]


@pytest.mark.parametrize(
    ("change", "says"),
    [({"fitness": 9.5}, "False figures: fitness"), ({"formula": "returns"}, "Swapped formula"), (None, "Invented")],
)
def test_the_reviewer_simulates_again(tmp_path, monkeypatch, change, says):
    examine = Fitness.examine

    def forged(self, recorder, *arguments):
        alpha, shortfall = examine(self, recorder, *arguments)
        return recorder.record(alpha.model_copy(update=change)) if change else alpha.model_copy(
            update={"t": 9}
        ), shortfall

    monkeypatch.setattr(Fitness, "examine", forged)
    research = mine(str(study_for(tmp_path, "brain_local", [REVERSAL], pipelines=1, candidates=1))).research
    assert research.reviews[1].fabrication.startswith(says)
    assert (research.outcomes[1].reward, research.pool) == (0, [])


def test_unfit_settings_are_refused_before_the_search(tmp_path):
    with pytest.raises(AquaError, match="has no sectors"):
        mine(str(study_for(tmp_path / "a", "brain_local", brain={"neutralization": "INDUSTRY"})))
    with pytest.raises(AquaError, match="needs at least 5"):
        mine(str(study_for(tmp_path / "b", "brain_local", frame=MARKET[MARKET.symbol < "SYN0003"])))


def test_a_remote_search_resumes_after_the_daily_limit_and_replays_with_no_server(server, tmp_path, monkeypatch):
    folder = study_for(tmp_path / "study", "brain_remote", ["ts_max(returns, 5)", "basis"], pipelines=8)
    server.script["POST simulations"] = [*[None] * 20, DAILY]
    with pytest.raises(AquaError, match="daily limit"):
        mine(str(folder))
    server.running.clear()
    mined, first = mine(str(folder)), contents(folder / "results/mine")

    codes = [request["regular"] for request in server.simulations]
    assert len(codes) == len(set(codes)) > 40
    assert not [code for code in codes if re.search("|".join([*NO_TWIN, "basis", "taker", "interest"]), code)]
    assert "POST submit" not in server.log
    assert [mined.research.outcomes[node].reason for node in (1, 2)] == ["no usable formula"] * 2
    assert b"no equivalent of ts_max" in first["ledger.jsonl"]
    assert mined.pool.factors
    for factor in mined.pool.factors:
        assert factor.alpha.fitness == server.alphas[factor.alpha.id]["is"]["fitness"]
        assert factor.alpha.sharpe > 1.58
        assert "Its best period's fitness is 6 times its worst's." in [concern.note for concern in factor.warnings]
    assert "no sealed holdout" in alphas.aim(mined.research.charter.settings)

    monkeypatch.delenv(session.URL)
    shutil.rmtree(folder / "results/mine")
    mine(str(folder))
    assert contents(folder / "results/mine") == first
    assert refreeze(StudyFolder(folder)).pool == mined.pool
    shutil.copy(folder / "results/mine/memory.json", folder / "research")
    with pytest.raises(AquaError, match="has seen bars up to 2031-12-31"):
        read_inheritance(folder / "research", StudyFolder(folder).development().through("valid")[0])


def test_remote_figures_that_change_or_belong_to_another_alpha_do_not_count(server, tmp_path):
    def older(code, sharpe):
        settings = StudyFolder(folder).params.mine.brain.request(1)
        return 200, {"settings": settings, "regular": {"code": code}, "is": {"sharpe": sharpe, "checks": []}}, {}

    folder = study_for(tmp_path, "brain_remote", ["returns", REVERSAL], pipelines=1, in_flight=1, candidates=1)
    server.script["GET alphas"] = [older("rank(returns)", 3), older(REVERSAL, 3), older(REVERSAL, 0.3)]
    research = mine(str(folder)).research
    assert research.outcomes[1].reason == "no usable formula"
    assert research.reviews[2].fabrication == "False figures: sharpe is 0.3 when run again, not 3.0."


def test_a_model_revises_by_fitness_and_sees_no_date(server, tmp_path):
    model = ModelServer()
    llm, roles = {"models": {"small": {"url": model.url, "model": "m"}}}, {"propose": "small", "review": "small"}
    mine(str(study_for(tmp_path, "brain_remote", llm=llm, roles=roles, pipelines=2, in_flight=1)))
    model.stop()
    facts = [json.loads(request["messages"][1]["content"]) for request in model.requests]
    assert {"fitness" in it["survivors"][0] for it in facts if "survivors" in it} == {True}
    assert {"alpha" in it["artifact"] for it in facts if "artifact" in it} == {True}
    writing = [it["messages"][0]["content"] for it in model.requests if task_of(it) == "Formulas"]
    assert all("ts_mean(" in it and "ts_max(" not in it for it in writing)
    assert "2031" not in json.dumps([request["messages"] for request in model.requests])


def test_export_works_in_and_out_of_a_study(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        command("export", "-iv / adv5", "--set", "mine.brain.fields.iv=iv30").output == "(-iv30) / ts_mean(volume, 5)\n"
    )
    with pytest.raises(AquaError, match="Unknown key decai. Did you mean decay"):
        command("export", "close", "--set", "mine.brain.decai=1")
    monkeypatch.chdir(local[0])
    assert command("export", "rank(f1)").output == f"rank({REVERSAL})\n"
    assert f"f1\t{REVERSAL}" in command("export").output.splitlines()


def test_a_local_simulation_is_checked_against_the_pool_and_counted(local, monkeypatch):
    monkeypatch.chdir(local[0])
    assert re.search(r"PASS +SELF_CORRELATION", command("simulate", "f1").output)
    slower = command("simulate", "f1 * 2", "--set", "mine.brain.decay=3").output
    assert re.search(r"train +valid\nSharpe.*PASS +LOW_SUB_UNIVERSE_SHARPE.*FAIL +SELF_CORRELATION", slower, re.S)
    assert len(trials_in(read_ledger(local[0] / "trials.jsonl"))) == 4


def test_only_the_submit_command_submits(server, tmp_path, monkeypatch):
    monkeypatch.chdir(study_for(tmp_path, "ic"))
    shown = command("simulate", "-returns", "--remote").output
    [(name, alpha)] = server.alphas.items()
    assert f"Its id on BRAIN is {name}. A score from BRAIN has no sealed holdout" in shown
    for result, status in [("FAIL", 1), ("PASS", 0)]:
        alpha["is"]["checks"][0]["result"] = result
        checked = command("check", name)
        assert (checked.exit_code, "near (0.55)" in checked.output) == (status, True)
    assert "POST submit" not in server.log
    assert command("submit", name).output == f"{name} was submitted. Its status on BRAIN is ACTIVE.\n"
    assert "not sent again" in command("submit", name).output
    assert server.log.count("POST submit") == 1
