"""A study with all five stages finished: its report, `verify`, the count of looks, and `open_study`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.ledger.chain import read_ledger, write_ledger
from aqua_kit.ledger.packets import GENESIS
from aqua_kit.pipeline import looks, verify
from aqua_kit.pipeline.report import read_report, report
from aqua_kit.pipeline.study import Study
from aqua_kit.pipeline.train import train
from aqua_kit.pipeline.trials import try_formula
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.views import verdict
from tests.markets import long_frame, ohlcv, walk
from tests.studies import SMALL, SMALL_LEAPING, SMALL_TRAINING, bare_study, contents, finish

PRICES = walk(1400, 16, reversal=0.25)
FRAME = long_frame(close=PRICES[:1000])
CANDIDATES = ("factors", "model", "portfolios")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    settings = {"mine": SMALL | {"goal": "reversal"}, "train": SMALL_TRAINING, "leap": SMALL_LEAPING}
    finish(study := bare_study(tmp_path_factory.mktemp("study"), FRAME, label={"horizon": 1}, **settings))
    return Study(study)


@pytest.fixture
def study(finished, tmp_path):
    return Study(shutil.copytree(finished.folder, tmp_path / "study"))


def edit(path, *keys, to):
    content = json.loads(path.read_text())
    inner = content
    for key in keys[:-1]:
        inner = inner[key]
    inner[keys[-1]] = to(inner[keys[-1]])
    path.write_text(json.dumps(content))


def fails(study, says, only=None):
    """`only` spares the time of the checks before it."""
    with pytest.raises(aq.AquaError, match=says):
        verify.CHECKS[only](study) if only else list(verify.verify(study))


def test_the_report_judges_three_candidates_and_counts_every_trial(finished):
    metrics = read_report(finished)
    assert all(it.predictive and it.rank_ic > 0.05 for it in metrics.verdicts.values())
    ledgers = [(finished / f"results/{stage}/ledger.jsonl").read_text() for stage in ("mine", "leap")]
    assert metrics.factors.trials == metrics.portfolios.trials == sum(it.count('"kind":"trial"') for it in ledgers)
    assert list(metrics.model.strategy.by_year) == [2018]
    said = verdict.summary(metrics).bundle["text/plain"]
    assert said.startswith("The factors, the model and the portfolios predicted returns on the holdout")
    assert "a leak or a fault in the data is likelier" in said


def test_an_honest_study_verifies_and_is_left_as_it_was(study):
    before = contents(study / "results"), (study / "looks.jsonl").read_bytes()
    passed = list(verify.verify(study))
    assert [line.partition(":")[0] for line in passed] == list(verify.CHECKS)
    assert "1 look" in passed[-1]
    assert (contents(study / "results"), (study / "looks.jsonl").read_bytes()) == before


@pytest.mark.parametrize("stage", ["mine", "train", "leap"])
@pytest.mark.parametrize(
    ("tamper", "says"),
    [
        (lambda lines: [lines[0], lines[1].replace('"origin":"', '"origin":"x'), *lines[2:]], "breaks at packet 2"),
        (lambda lines: lines[:2] + lines[3:], "breaks at packet 3"),
        (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], "breaks at packet 2"),
        (lambda lines: lines[:-1], "does not end where"),
    ],
    ids=["edited", "removed", "reordered", "cut short"],
)
def test_a_tampered_ledger_is_named(study, stage, tamper, says):
    path = study / f"results/{stage}/ledger.jsonl"
    path.write_text("".join(tamper(path.read_text().splitlines(keepends=True))))
    fails(study, f"FAILED ledgers: .*{stage}/ledger.jsonl.*{says}")


def rechain(study, packets):
    chained = []
    for packet in packets:
        chained.append(packet.chained(chained[-1].hash if chained else GENESIS, packet.status))
    write_ledger(study / "results/mine/ledger.jsonl", chained)
    edit(study / "results/mine/factors.json", "ledger", to=lambda head: chained[-1].hash)


def test_a_ledger_whose_hashes_were_made_again_is_still_caught(study):
    packets = read_ledger(study / "results/mine/ledger.jsonl")
    at = next(place for place, packet in enumerate(packets) if packet.kind == "trial")
    rechain(study, packets[:at] + packets[at + 1 :])
    fails(study, "names a cause", only="ledgers")
    packets[at] = packets[at].model_copy(update={"body": packets[at].body | {"ic": 0.5}})
    rechain(study, packets)
    fails(study, f"packet {packets[at].address}: ic is 0.5", only="trials")


@pytest.mark.parametrize(
    ("check", "file", "keys", "to"),
    [
        ("factors", "mine/factors.json", ("factors", 0, "formula"), lambda text: f"ts_mean({text}, 2)"),
        ("factors", "mine/factors.json", ("factors", 0, "weight"), lambda x: x + 1e-4),
        ("factors", "mine/memory.json", ("last_bar",), lambda time: "1990-01-01"),
        ("factors", "mine/metrics.json", ("test", "rank_ic"), lambda x: x + 1e-4),
        ("model", "train/model.json", ("winner", "config", "optim", "lr"), lambda x: x * 2),
        ("model", "train/curves.json", ("points", 5, "model_net"), lambda x: x + 0.1),
        ("model", "train/metrics.json", ("test", "sharpe_net"), lambda x: x + 0.01),
        ("portfolios", "leap/portfolios.json", ("portfolios",), lambda some: some[:-1]),
        ("portfolios", "leap/metrics.json", ("leaps_committed",), lambda count: count + 1),
        ("report", "report/metrics.json", ("model", "rank_ic"), lambda x: x + 1e-4),
        ("report", "report/metrics.json", ("portfolios", "predictive"), lambda claim: not claim),
    ],
)
def test_an_edited_result_is_named(study, check, file, keys, to):
    edit(study / "results" / file, *keys, to=to)
    fails(study, f"results/{file}: {'.'.join(map(str, keys))} is", only=check)


def test_edited_data_settings_and_weights_are_named(study):
    (study / "results/train/model.safetensors").write_bytes(b"other")
    fails(study, "not the file that was frozen", only="model")
    edit(study / "results/train/model.json", "winner", "inputs", "features", 0, "scale", to=lambda x: x * 1.01)
    fails(study, "does not have the features", only="model")
    params = study / "params.yaml"
    params.write_text(params.read_text(encoding="utf-8").replace("seed: 0", "seed: 1"), encoding="utf-8")
    fails(Study(study.folder), "FAILED ledgers: .* another seed")
    FRAME.assign(close=FRAME["close"] * np.where(FRAME.index == 15_000, 1.001, 1)).to_parquet(
        study / "data/bars.parquet"
    )
    fails(study, "FAILED seal: results/holdout is not what data/")


def test_neither_verify_nor_a_hand_run_report_shows_the_holdout_to_uncounted_results(study):
    params = study / "params.yaml"
    before = params.read_text(encoding="utf-8")
    params.write_text(before.replace("steps: 40", "steps: 3"), encoding="utf-8")
    train(study.folder)
    fails(Study(study.folder), "is of other results than the stages now have", only="report")
    params.write_text(before, encoding="utf-8")
    with pytest.raises(aq.AquaError, match="other settings than params.yaml has"):
        report(study.folder)


def test_trials_made_after_the_report_are_mentioned_and_lost_ones_fail(study):
    first = (study / "trials.jsonl").read_bytes()
    try_formula(study, "close")
    assert "by hand since then" in verify.CHECKS["report"](study)
    report(study.folder)
    (study / "trials.jsonl").write_bytes(first)
    fails(study, "has lost trials", only="report")


def test_a_study_of_one_symbol_verifies(tmp_path):
    frame, settings = long_frame(close=walk(3000, 1, reversal=0.3)), {"train": SMALL_TRAINING, "leap": SMALL_LEAPING}
    result = finish(bare_study(tmp_path, frame, label={"horizon": 1}, **settings))
    assert result.metrics.model.timing_ic > 0
    assert "buy and hold" not in result.strategy.curves, "it would publish the price"
    assert len(list(verify.verify(Study(tmp_path)))) == len(verify.CHECKS)


def look_again(folder, old, new):
    params = folder / "params.yaml"
    params.write_text(params.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    study = Study(folder)
    whole = open_holdout(study / "results/holdout", study.development())
    looks.record(study, whole, 3)


def test_reproducing_is_no_new_look(study):
    before = (study / "looks.jsonl").read_bytes()
    try_formula(study, "close")
    look_again(study.folder, "workers: 2", "workers: 1")
    assert (study / "looks.jsonl").read_bytes() == before
    assert looks.statement(study) == ["The holdout has had 1 look, so the verdict stands as stated."]


def test_looks_add_up_outlive_a_checkout_and_can_undo_a_claim(study):
    first = (study / "looks.jsonl").read_bytes()
    look_again(study.folder, "seed: 0", "seed: 1")
    (study / "looks.jsonl").write_bytes(first)
    assert "has lost 1 look" in looks.statement(study)[-1]
    (study / "research/formulas.txt").write_text("close")
    look_again(study.folder, "", "")
    edit(study / "results/report/metrics.json", "model", "ic_p_value", to=lambda p: 0.01)
    said = " ".join(looks.statement(study))
    assert "3 looks, at 9 candidates" in said and "p under 0.0056" in said
    assert "still stand: factors predictive" in said and "no longer stand: model predictive" in said


def test_a_look_at_other_dates_does_not_count_and_one_in_a_temporary_experiment_does(study):
    lines = (study / "looks.jsonl").read_text()
    (study / "looks.jsonl").write_text(lines + lines.replace('"data":"', '"data":"x').replace("2018-", "2019-"))
    assert "1 look" in looks.statement(study)[0]
    copy = shutil.copytree(study.folder, study.folder.parent / "copy")
    (study / ".dvc/tmp/exps/standalone").mkdir(parents=True)
    look_again(copy.rename(study / ".dvc/tmp/exps/standalone/tmp1"), "seed: 0", "seed: 1")
    shutil.rmtree(study / ".dvc")
    assert "2 looks" in looks.statement(study)[0]


def test_a_lost_or_damaged_record_of_looks_fails(study):
    shutil.rmtree(study / ".aqua")
    (study / "looks.jsonl").write_text("<<<<<<< HEAD\n")
    fails(study, "line 1, is not a look", only="looks")
    (study / "looks.jsonl").unlink()
    fails(study, "lacks the look that made the report", only="looks")


@pytest.mark.parametrize("candidate", CANDIDATES)
def test_an_opened_study_gives_the_reported_signal_on_any_span_of_bars(finished, candidate):
    opened, panel = aq.open_study(finished.folder), aq.read_panel(FRAME)
    signal, labels = opened.signal(panel, candidate), panel["close"].shift(-2) / panel["close"].shift(-1) - 1
    by_hand = signal[800:-2].corrwith(labels[800:-2], axis=1, method="spearman").mean()
    assert by_hand == pytest.approx(read_report(finished).verdicts[candidate].rank_ic, abs=1e-5)
    later = opened.signal(aq.read_panel(long_frame(close=PRICES)[16 * 403 :]), candidate)
    np.testing.assert_allclose(later.loc[signal.index[-50:]], signal[-50:], atol=1e-4)
    weights = opened.weights(panel, candidate)[-50:]
    np.testing.assert_allclose([weights.sum(axis=1), weights.abs().sum(axis=1) - 1], 0, atol=1e-5)
    assert weights.corrwith(signal[-50:], axis=1, method="spearman").min() > 0.999


def test_decay_tells_an_effect_that_lasts_from_one_that_ended(finished):
    opened = aq.open_study(finished.folder)
    lasts = opened.decay(aq.read_panel(long_frame(close=PRICES)))
    ended = np.vstack([PRICES[:1000], PRICES[999] * walk(400, 16, seed=5) / 50])
    gone = opened.decay(aq.read_panel(long_frame(close=ended)))
    assert lasts["significant"].to_dict() == {"holdout": True, "since": True, "change": False}
    assert gone["significant"].to_dict() == {"holdout": True, "since": False, "change": True}


def test_an_opened_study_says_what_does_not_fit(finished, tmp_path):
    opened, panel = aq.open_study(finished.folder), aq.read_panel(FRAME)
    hourly = aq.read_panel(ohlcv(50, 16, times=pd.date_range("2020", periods=50, freq="h")))
    for call, says in [
        (lambda: aq.open_study(tmp_path), "is not a study"),
        (lambda: opened.signal(panel, "modle"), "Did you mean model"),
        (lambda: opened.signal(FRAME), "Make one with read_panel"),
        (lambda: opened.signal(hourly), "this panel has 1-hour bars"),
        (lambda: opened.weights(aq.read_panel(ohlcv(50, 3))), "too few to rank"),
        (lambda: opened.decay(panel), "0 bars with a signal and a label after the holdout"),
    ]:
        with pytest.raises(aq.AquaError, match=says):
            call()
