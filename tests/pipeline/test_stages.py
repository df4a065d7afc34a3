"""The stage functions, without DVC or notebooks."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.market.anonymity import anonymous
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.stages.mine import mine
from aqua_kit.stages.report import report
from aqua_kit.stages.seal import seal
from aqua_kit.stages.trade import trade
from aqua_kit.views import performance, search, verdict
from tests.markets import ohlcv
from tests.studies import SMALL, bare_study, contents, finish, try_formula

FRAME = ohlcv(1000, 30, reversal=0.15)
SETTINGS = {"label": {"horizon": 1}, "mine": SMALL | {"goal": "Do recent losers outperform recent winners?"}}


def metrics(study):
    return json.loads((study / "results/report/metrics.json").read_text())["factors"]


def said(result):
    return verdict.summary(result.metrics, result.seal, result.lead).bundle["text/plain"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = bare_study(tmp_path_factory.mktemp("study"), FRAME, **SETTINGS)
    finish(study)
    return study


@pytest.fixture
def study(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "study")


def test_a_real_effect_is_called_predictive_and_its_figure_can_be_recomputed(finished):
    figures = metrics(finished)
    assert (figures["predictive"], figures["profitable"]) == (True, True)
    assert figures["overfitting_probability"] < 0.1
    assert figures["leak_warning"], "no real market has an IC like the planted one"
    assert figures["sharpe_gross"] > figures["sharpe_net"] > figures["sharpe_net_interval"][0] > 0
    panel = aq.read_panel(FRAME)
    factors = json.loads((finished / "results/mine/factors.json").read_text())["factors"]
    signal = sum(f["weight"] * (aq.compute(f"rank({f['formula']})", panel) - 0.5).fillna(0) for f in factors)
    labels = panel["close"].shift(-2) / panel["close"].shift(-1) - 1
    by_bar = signal[800:-2].corrwith(labels[800:-2], axis=1, method="spearman")
    assert figures["rank_ic"] == pytest.approx(by_bar.mean(), abs=2e-4)


def test_noise_in_the_holdout_leaves_the_search_unchanged_to_the_byte(finished, tmp_path):
    noisy = pd.concat([FRAME[:24_000], ohlcv(1000, 30, seed=7)[24_000:]]).sample(frac=1, random_state=0)
    finish(study := bare_study(tmp_path / "elsewhere", noisy, workers=1, **SETTINGS))
    assert contents(study / "results/mine") == contents(finished / "results/mine")
    assert contents(study / "results/development") == contents(finished / "results/development")
    assert not metrics(study)["predictive"]


def test_predictive_and_profitable_are_judged_apart(tmp_path):
    result = finish(bare_study(tmp_path, FRAME, costs={"buy_bps": 60, "sell_bps": 60}, **SETTINGS))
    assert (result.metrics.factors.predictive, result.metrics.factors.profitable) == (True, False)
    assert "predicted returns on the holdout, but there is no significant profit" in said(result)


def test_factors_mined_from_noise_are_said_to_be_not_significant(tmp_path):
    lenient = SMALL | {"pipelines": 15, "min_train_t": 0, "min_valid_t": -9}
    result = finish(bare_study(tmp_path, ohlcv(1000, 30), mine=lenient))
    assert len(result.pool.factors) > 5
    assert result.judgements["factors"]["train"].performance.ic_p_value < 0.001
    assert (result.metrics.factors.predictive, result.metrics.factors.profitable) == (False, False)
    assert "not significant" in said(result)
    # The best of many lucky trials sits at the hurdle, which is a probability of about a half.
    assert result.metrics.factors.deflated_sharpe < 0.95
    assert not result.metrics.factors.leak_warning


def test_finding_nothing_is_a_valid_result(tmp_path):
    result = finish(bare_study(tmp_path, ohlcv(1000, 30), mine=SMALL | {"min_train_t": 99}))
    expected = {"rank_ic": None, "sharpe_gross": None, "sharpe_net": None, "predictive": False, "profitable": False}
    assert metrics(tmp_path).items() >= expected.items()
    assert said(result).startswith("Nothing was found.")
    assert "train.enabled is false" in said(result) and "leap.enabled is false" in said(result)
    stored = json.loads((tmp_path / "results/report/metrics.json").read_text())
    assert all(stored[name].items() >= expected.items() for name in ("model", "portfolios"))
    for view in (
        verdict.decline(result.judgements, result.seal),
        verdict.equity(result.judgements),
        performance.by_split(result.judgements["factors"], result.seal),
    ):
        assert view.bundle["text/plain"] == "There is no signal to show."


@pytest.mark.parametrize("symbols", [1, 4])
def test_a_narrow_panel_is_judged_by_timing(tmp_path, symbols):
    finish(bare_study(tmp_path, ohlcv(6000, symbols, reversal=0.25), **SETTINGS))
    figures = metrics(tmp_path)
    assert (figures["rank_ic"], figures["predictive"]) == (None, True)
    assert figures["timing_ic"] > 0.1


def test_the_users_trials_count_toward_deflation(study):
    before = metrics(study)
    for _ in range(2):
        count = try_formula(StudyFolder(study), "-returns")
    assert count == 4
    assert report(study).metrics.factors.trials == before["trials"] + 4
    assert before["trials"] == (study / "results/mine/ledger.jsonl").read_text().count('"kind":"trial"')


def test_a_study_starts_from_own_formulas_and_an_earlier_memory(finished, study, capsys):
    shutil.copy(finished / "results/mine/memory.json", study / "research")
    memory = json.loads((study / "research/memory.json").read_text())
    (study / "research/formulas.txt").write_bytes(b"\xef\xbb\xbf# mine\r\nDelay(Returns, 3)  # why not\r\n")
    (study / "research/formulas.csv").write_text("name,formula\nlabel,Ref($close, -1)\nROC 7,Ref($close, 7)/$close\n")
    research = mine(study).research
    first, second, *rest = (it.idea for it in research.assignments.values() if it.idea)
    assert (first.formula, first.hypothesis) == ("ts_delay(returns, 3)", None)
    assert second.formula == "ts_delay(close, 7) / close" and "ROC 7" in second.hypothesis
    assert "formulas.csv, line 2: A negative lag" in capsys.readouterr().err
    assert [it.formula for it in rest] == [it["formula"] for it in memory["lineages"]]
    assert {it["formula"] for it in memory["lineages"] if it["pooled"]} == set(memory["formulas"])
    assert research.charter.beliefs["short_term_reversal"].supported
    trade(study)
    assert report(study).metrics.factors.trials == research.trials + memory["trials"], "the memory's count once"


def test_a_misnamed_file_and_an_inherited_factor_that_the_data_lacks_are_named(study, capsys):
    memory = {"format": 1, "last_bar": "2000-01-01", "trials": 9, "beliefs": {}, "formulas": ["-returns", "rank(eps)"]}
    (study / "research/memory.json").write_text(json.dumps(memory))
    (study / "research/formulas.txt.txt").write_text("-returns")
    mine(study)
    said = capsys.readouterr().err
    assert said.count("is not read") == 1 and "formulas.txt.txt is not read" in said
    assert said.count("goes on without") == 1 and "memory.json: Unknown field eps" in said


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("formulas.txt", "# mine\nrank(clse)", r"formulas.txt, line 2: Unknown field clse. Did you mean close"),
        (
            "memory.json",
            '{"format": 1, "last_bar": "2017-06-29", "trials": 1, "beliefs": {}, "formulas": []}',
            "valid split ends at 2017-06-28",
        ),
        ("memory.json", '{"format": 2}', "Upgrade aqua-kit"),
        ("memory.json", "{", "Copy it again"),
        ("readings/paper.pdf", "", "a reading is a .md or .txt file"),
    ],
)
def test_bad_inputs_are_refused_and_lose_nothing(finished, study, name, text, says):
    (study / "research" / name).parent.mkdir(exist_ok=True)
    (study / "research" / name).write_text(text)
    with pytest.raises(aq.AquaError, match=says):
        mine(study)
    assert contents(study / "results") == contents(finished / "results")


def test_stale_results_are_never_reported(study):
    params = study / "params.yaml"
    params.write_text(params.read_text(encoding="utf-8").replace("delay: 1", "delay: 2"), encoding="utf-8")
    with pytest.raises(aq.AquaError, match="`label` in params.yaml has changed"):
        report(study)
    seal(study)
    with pytest.raises(aq.AquaError, match="frozen from other data"):
        report(study)


@pytest.mark.parametrize(
    ("goal", "mechanisms"),
    [("field", {"field__52w_high", "field_情绪", "field_bid"}), ("bigDrop", {"after_bigDrop"})],
)
def test_odd_field_and_event_names_are_searched(tmp_path, goal, mechanisms):
    frame = FRAME.assign(**{"52w High": FRAME["volume"], "情绪": FRAME["volume"], "bid": FRAME["low"]})
    settings = SMALL | {"goal": goal, "events": {"bigDrop": "move < -0.03"}, "pipelines": 20, "candidates": 2}
    seal(study := bare_study(tmp_path, frame, mine=settings))
    assert mechanisms <= mine(study).research.beliefs.keys()


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("btcusdt and 600519 on March 12, 2020", "[symbol] and [symbol] on [date], [date]"),
        ("12/03/20, 3rd May; it may fall 0.25 in 20 bars", "[date], [date]; it may fall 0.25 in 20 bars"),
        ("BTCUSDT_gap_2020_03_12, mar2020, FY2020", "[symbol]_gap_[date], [date], [date]"),
        ("at 2020-03-12T10:00Z, ts_mean(x, 20) in alpha101", "at [date], ts_mean(x, 20) in alpha101"),
        ("在2020年3月12日BTCUSDT暴跌", "在[date]日[symbol]暴跌"),
    ],
)
def test_symbols_and_dates_are_kept_from_models(text, left):
    panel = aq.read_panel(pd.DataFrame({"BTCUSDT": 1, "600519.SH": 2, "IT": 3}, pd.date_range("2020", periods=2)))
    assert anonymous(text, panel.symbols) == left


def test_sealing_again_clears_a_killed_write_and_leaves_the_bars_as_readable_as_the_rest(study):
    (study / "results/holdout/.tmpAb3xYz").write_bytes(b"half")
    seal(study)
    bars, record = sorted((study / "results/holdout").iterdir())
    assert bars.stat().st_mode == record.stat().st_mode


@pytest.mark.parametrize("stage", [seal, mine, report])
def test_two_stages_cannot_share_a_folder(study, stage):
    with StudyFolder(study).journal("leap"), pytest.raises(aq.AquaError, match="Another command is running"):
        stage(study)


def test_text_from_users_stays_text_in_a_notebook(tmp_path):
    study = bare_study(tmp_path, FRAME, mine={"runs": 1, "pipelines": 1, "goal": "<script>alert(1)</script>"})
    seal(study)
    mined = mine(study)
    assert "&lt;script&gt;" in search.summary(mined.research, mined.seal).bundle["text/html"]
    assert np.isfinite(mined.research.records[0].train_ic)
