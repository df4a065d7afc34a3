"""The train stage's function, without DVC or notebooks."""

import json
import shutil

import pandas as pd
import pytest
import torch

import aqua_kit as aq
from aqua_kit.agents.models import trainer
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from aqua_kit.stages.train import train
from aqua_kit.views import strategy, variants
from tests.llm.server import Server, completion
from tests.markets import ohlcv
from tests.studies import SMALL_TRAINING, bare_study, contents

FRAME = ohlcv(800, 16, reversal=0.3)
TRAINING = SMALL_TRAINING | {"variants": 4, "baselines": ["features", "ridge", "lightgbm", "gru"]}
RANKED_RETURN = "rank(ts_backfill(close, 20) / ts_delay(ts_backfill(close, 20), 1) - 1)"
QUICK = SMALL_TRAINING | {"steps": 2, "baselines": []}


def sealed_study(folder, frame=FRAME, **settings):
    seal(bare_study(folder, frame, label={"horizon": 1}, **{"train": TRAINING} | settings))
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = sealed_study(tmp_path_factory.mktemp("study"))
    return study, train(study)


def test_the_winner_on_valid_is_frozen_and_holds_on_test(finished):
    study, done = finished
    knowledge = Knowledge(read_ledger(study / "results/train/ledger.jsonl"))
    ics = [ic for variant in knowledge.variants.values() for ic in variant.seed_ics]
    assert len(set(ics)) == len(ics) > 4
    assert done.model.winner.variant == knowledge.winner.number and len(knowledge.winner.seed_ics) == 2
    metrics = json.loads((study / "results/train/metrics.json").read_text())
    assert metrics["valid"]["rank_ic"] == pytest.approx(knowledge.winner.ic, abs=1e-4)
    assert metrics["test"]["rank_ic"] > 0.08
    assert all(it.origin == "policy" and it.hypothesis.diff for it in list(knowledge.variants.values())[1:])


def test_a_variant_that_falls_behind_gets_no_further_seed(tmp_path):
    settings = SMALL_TRAINING | {"in_flight": 1, "refits": 0, "baselines": [], "diffs": [{"optim.lr": 1e-9}]}
    train(sealed_study(tmp_path, train=settings))
    assert aq.open_study(tmp_path).variants["seeds"].tolist() == [2, 1]


def test_baselines_meet_the_same_evaluator(finished):
    baselines = {it.name: it for it in finished[1].knowledge.baselines}
    assert all(baselines[name].test.rank_ic > 0.05 for name in ("ridge", "LightGBM", "GRU"))
    panel = aq.read_panel(FRAME)
    labels = panel["close"].shift(-2) / panel["close"].shift(-1) - 1
    by_hand = panel["returns"][520:638].corrwith(labels[520:638], axis=1, method="spearman").mean()
    assert baselines[RANKED_RETURN].test.rank_ic == pytest.approx(by_hand, abs=1e-5)
    assert "rank(returns)" in variants.single_features(finished[1].knowledge, finished[1].seal).bundle["text/plain"]


def test_holdout_row_order_and_workers_change_no_byte(finished, tmp_path):
    noisy = pd.concat([FRAME[: 640 * 16], ohlcv(800, 16, seed=7)[640 * 16 :]]).sample(frac=1, random_state=0)
    train(sealed_study(tmp_path, noisy, workers=1))
    assert contents(tmp_path / "results/train") == contents(finished[0] / "results/train")


def test_an_interrupted_stage_trains_no_finished_variant_again(finished, tmp_path, monkeypatch):
    study, fit, calls = sealed_study(tmp_path, workers=1), trainer.fit, []

    def counted(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(trainer, "fit", counted)
    with pytest.raises(KeyboardInterrupt):
        train(study)
    assert not (study / "results/train").exists()
    train(study)
    seeds = sum(len(it.seed_ics) for it in finished[1].knowledge.variants.values())
    assert len(calls) == seeds + 1 + 1 + 2 * 2, "the variants, the one cut short, the GRU and the refits"
    assert contents(study / "results/train") == contents(finished[0] / "results/train")


def test_a_variant_that_diverges_is_on_record_and_the_next_learns_from_it(tmp_path):
    settings = QUICK | {"steps": 8, "in_flight": 1, "start": QUICK["start"] | {"optim.lr": 1e30}}
    done = train(sealed_study(tmp_path, train=settings))
    assert "diverged at step" in done.knowledge.variants[1].failure
    assert (done.metrics.failures, done.metrics.winner, done.model.winner.config.optim.lr) == (1, 2, 0.01)
    assert "diverged" in aq.open_study(tmp_path).variants.loc[1, "failure"]


@pytest.mark.parametrize(
    ("settings", "says"),
    [({"enabled": False}, "train.enabled is false"), ({"variants": 1, "start": {"optim.lr": 1e30}}, "and 1 failed")],
)
def test_no_model_is_a_valid_result(tmp_path, settings, says):
    done = train(sealed_study(tmp_path, train=QUICK | {"steps": 8} | settings))
    assert (done.model.winner, done.metrics.test.rank_ic) == (None, None)
    assert says in variants.summary(done.knowledge, done.model, done.seal).bundle["text/plain"]
    assert "no strategy" in strategy.equity(done.strategy, "test").bundle["text/plain"]
    assert "no model" in variants.curves(done.knowledge).bundle["text/plain"]


def test_own_diffs_own_features_and_mined_factors_are_used(tmp_path):
    own = {"diffs": [{"loss": ["huber_csz"]}], "features": ["ts_delay(returns, 7)"], "mined_factors": True}
    study = sealed_study(tmp_path, train=QUICK | own, mine={"runs": 1, "pipelines": 4, "goal": "reversal"})
    pool, done = mine(study).pool, train(study)
    formulas = [feature.formula for feature in done.model.winner.inputs.features]
    assert pool.factors and {f"rank({factor.formula})" for factor in pool.factors} < set(formulas)
    assert "ts_delay(returns, 7)" in formulas
    assert done.knowledge.variants[2].hypothesis.diff == {"loss.huber_csz": 1.0, "loss.mse": 0.0}
    assert done.model.winner.schedule.refits[0].until == str(FRAME["timestamp"].unique()[519]), "where valid ends"


def test_a_field_that_holds_the_future_is_no_feature(tmp_path):
    frame = FRAME.assign(rating=FRAME.groupby("symbol")["close"].transform(lambda x: x.shift(-2) / x.shift(-1)))
    done = train(sealed_study(tmp_path / "one", frame, train=QUICK))
    assert not any("rating" in feature.formula for feature in done.model.winner.inputs.features)
    assert "Warning: rating" in variants.summary(done.knowledge, done.model, done.seal).bundle["text/plain"]
    with pytest.raises(aq.AquaError, match="reads rating"):
        train(sealed_study(tmp_path / "two", frame, train=QUICK | {"features": ["rank(rating)"]}))


def test_a_language_model_is_refused_a_split_and_its_run_replays(tmp_path):
    server = Server()
    diffs = [{"splits.holdout": "2099-01-01"}, {"arch.width": 4096}, {"optim.lr": 0.001}, *[{}] * 3]
    server.script += [completion(json.dumps({"parent": 1, "diff": it, "reason": "<b>Why</b> not"})) for it in diffs]
    settings = QUICK | {"variants": 3, "in_flight": 1, "roles": {"propose": "local"}}
    study = sealed_study(tmp_path, train=settings, llm={"models": {"local": {"url": server.url, "model": "m"}}})
    try:
        done = train(study)
    finally:
        server.stop()
    assert "which is sealed" in server.requests[1]["messages"][-1]["content"]
    assert (list(done.knowledge.variants), done.knowledge.refusals) == ([1, 2], 1)
    assert (done.knowledge.variants[2].origin, done.knowledge.variants[2].config.optim.lr) == ("model:m", 0.001)
    assert "&lt;b&gt;Why" in aq.open_study(study).variants._repr_mimebundle_()["text/html"]
    prompts = json.dumps([request["messages"][:2] for request in server.requests])
    assert not any(text in prompts for text in ("S0001", "2015-", "2016-", str(done.knowledge.variants[1].ic)))
    assert not contents(study / "research"), "or `mine` would go stale"
    first = contents(study / "results/train")
    shutil.rmtree(study / "results/train")
    train(study)
    assert contents(study / "results/train") == first


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_an_absent_gpu_is_an_error_not_a_fallback(tmp_path):
    with pytest.raises(aq.AquaError, match="torch sees 0 GPUs"):
        train(sealed_study(tmp_path, train=QUICK | {"device": "cuda"}))
