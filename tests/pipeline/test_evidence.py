"""A study with all five stages finished: its report, `verify`, the count of looks, and `open_study`."""

import shutil

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.evidence import verify
from aqua_kit.evidence.audit import Audit
from aqua_kit.ledger.chain import read_ledger, write_ledger
from aqua_kit.ledger.packets import GENESIS
from aqua_kit.market.quality import Finding
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.sandbox.store import Seal
from aqua_kit.stages.mine import mine
from aqua_kit.stages.report import read_report, report
from aqua_kit.stages.seal import seal
from aqua_kit.stages.strategy import Strategy
from aqua_kit.stages.trade import trade
from aqua_kit.stages.train import train
from aqua_kit.storage import read_record, write_record, write_text
from aqua_kit.views import verdict
from tests.markets import long_frame, ohlcv, walk
from tests.studies import SMALL, SMALL_LEAPING, SMALL_TRAINING, bare_study, contents, edit, finish

PRICES = walk(1400, 16, reversal=0.25)
FRAME = long_frame(close=PRICES[:1000])
CANDIDATES = ("factors", "model", "portfolios")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    settings = {"mine": SMALL | {"goal": "reversal"}, "train": SMALL_TRAINING, "leap": SMALL_LEAPING}
    finish(study := bare_study(tmp_path_factory.mktemp("study"), FRAME, label={"horizon": 1}, **settings))
    return StudyFolder(study)


@pytest.fixture
def study(finished, tmp_path):
    return StudyFolder(shutil.copytree(finished.folder, tmp_path / "study"))


def fails(study, says, only=None):
    """`only` spares the time of the checks before it."""
    with pytest.raises(aq.AquaError, match=says):
        verify.CHECKS[only](Audit(study)) if only else list(verify.verify(study))


def test_the_report_judges_three_candidates_and_counts_every_trial(finished):
    metrics = read_report(finished)
    assert all(it.predictive and it.rank_ic > 0.05 for it in (metrics.factors, metrics.model, metrics.portfolios))
    ledgers = [(finished / f"results/{stage}/ledger.jsonl").read_text() for stage in ("mine", "leap")]
    assert metrics.factors.trials == metrics.portfolios.trials == sum(it.count('"kind":"trial"') for it in ledgers)
    assert list(metrics.model.strategy.by_year) == [2018]
    seal = finished.seal()
    said = verdict.summary(metrics, seal, Strategy.read(finished, seal).frozen).bundle["text/plain"]
    assert said.startswith("The factors, the model and the portfolios predicted returns on the holdout")
    assert "a leak or a data error is more likely" in said


def test_an_honest_study_verifies_and_is_left_as_it_was(study):
    before = contents(study / "results"), (study / "looks.jsonl").read_bytes()
    passed = list(verify.verify(study))
    assert [line.partition(":")[0] for line in passed] == [f"ok {name}" for name in verify.CHECKS]
    assert "1 look" in passed[-3]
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
    fails(StudyFolder(study.folder), "FAILED ledgers: .* another seed")
    FRAME.assign(close=FRAME["close"] * np.where(FRAME.index == 15_000, 1.001, 1)).to_parquet(
        study / "data/bars.parquet"
    )
    fails(study, "FAILED seal: results/holdout is not what data/")


def test_neither_verify_nor_a_hand_run_report_shows_the_holdout_to_uncounted_results(study):
    params = study / "params.yaml"
    before = params.read_text(encoding="utf-8")
    params.write_text(before.replace("steps: 40", "steps: 3"), encoding="utf-8")
    train(study.folder), trade(study.folder)
    fails(StudyFolder(study.folder), "describes other results than the stages now have", only="report")
    params.write_text(before, encoding="utf-8")
    with pytest.raises(aq.AquaError, match="other settings than params.yaml has"):
        report(study.folder)


def test_a_study_of_one_symbol_verifies(tmp_path):
    frame, settings = long_frame(close=walk(3000, 1, reversal=0.3)), {"train": SMALL_TRAINING, "leap": SMALL_LEAPING}
    result = finish(bare_study(tmp_path, frame, label={"horizon": 1}, **settings))
    assert result.metrics.model.timing_ic > 0
    assert "buy and hold" not in result.strategy.curves, "it would publish the price"
    assert len(list(verify.verify(StudyFolder(tmp_path)))) == len(verify.CHECKS)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("formulas.txt", "close", "formulas.txt does not hold the formulas"),
        ("readings/note.md", "Buy low.", "readings/ is not what the search was given"),
        ("memory.json", '{"format":1,"last_bar":"2000-01-01","trials":9,"beliefs":{},"formulas":[]}', "not the memory"),
    ],
)
def test_research_that_the_search_was_not_given_is_named(study, name, text, says):
    write_text(study / "research" / name, text)
    fails(study, says, only="research")


def test_research_may_gain_comments_but_not_lose_a_formula(tmp_path):
    study = StudyFolder(bare_study(tmp_path, FRAME, mine={"runs": 1, "pipelines": 1}))
    write_text(study / "research/formulas.txt", "-returns\nts_sum(returns, 9)\n")
    write_text(study / "research/readings/note.md", "Buy low.")
    seal(tmp_path), mine(tmp_path)
    write_text(study / "research/formulas.txt", "# why\n- Returns\nts_sum(returns,9)\n")
    assert verify.CHECKS["research"](Audit(study)).status == "ok"
    write_text(study / "research/readings/note.md", "Buy high.")
    fails(study, "readings/ is not what", only="research")
    write_text(study / "research/formulas.txt", "-returns\n")
    fails(study, "does not hold the formulas", only="research")


@pytest.mark.parametrize("store", ["development", "holdout"])
@pytest.mark.parametrize("part", ["quality", "causal_levels"])
def test_a_seal_whose_hash_was_made_again_is_still_caught(study, store, part):
    def reseal(name, **changes):
        seal = read_record(study / f"results/{name}/seal.json", Seal).model_copy(update=changes)
        seal = seal.model_copy(update={"hash": seal.content_hash()})
        write_record(study / f"results/{name}/seal.json", seal)
        return seal.hash

    finding = Finding(check="invented", count=1, meaning="", examples=[])
    changed = reseal(store, **{part: [finding] if part == "quality" else not study.seal().causal_levels})
    if store == "development":
        reseal("holdout", follows=changed)
    fails(study, f"results/{store} is not what .* differs in {part}", only="seal")


def test_a_report_that_calls_itself_format_1_does_not_pass_for_one(study):
    path = study / "results/report/metrics.json"
    edit(path, "factors", "sharpe_net", to=lambda x: x + 1)
    edit(path, "format", to=lambda _: 1)
    fails(study, "is damaged")
    edit(path, "history", to=lambda _: None)
    fails(study, "has an earlier format than")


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
