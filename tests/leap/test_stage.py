import json
import shutil
import sys
from itertools import chain, cycle
from types import SimpleNamespace

import numpy as np
import pytest

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.leap.controller import Controller
from aqua_kit.agents.leap.frozen import Portfolios
from aqua_kit.agents.leap.messages import Candidates
from aqua_kit.errors import IntegrityError
from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.metrics.overfitting import expected_best_sharpe
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.stages.candidates import Candidate
from aqua_kit.stages.leap import leap, refreeze, top_portfolios
from aqua_kit.stages.portfolios import portfolio_figures
from aqua_kit.stages.seal import seal
from aqua_kit.stages.trade import factor_inputs, leap_inputs
from aqua_kit.storage import read_record, write_record
from aqua_kit.views import leaps, portfolios
from tests.leap.loops import SMALL
from tests.llm.server import Server
from tests.markets import ohlcv
from tests.studies import ROOT, bare_study, contents, run

BARS = ohlcv(700, 16, reversal=0.12)
EAGER = SMALL | {"cycles": 10, "min_confidence": 0, "max_uncertainty": 1, "tolerance": 0.5}


def study_of(folder, pool, frame=BARS, factors=range(8), llm=None, **settings):
    study = at.StudyFolder(bare_study(folder, frame, label={"horizon": 1}, leap=EAGER | settings, llm=llm or {}))
    sealed = seal(folder).seal
    update = {"seal": sealed.hash, "method": sealed.terms.method, "factors": [pool.factors[it] for it in factors]}
    write_record(study / at.FACTORS, pool.model_copy(update=update))
    return study


def judged(study):
    whole = open_holdout(study / at.HOLDOUT, study.development())
    frozen = read_record(study / at.PORTFOLIOS, Portfolios)
    figures = portfolio_figures(frozen, read_ledger(study / at.LEAP_LEDGER), whole)
    return SimpleNamespace(frozen=frozen, figures=figures, blend=judge(frozen.signal(whole.panel), whole, "holdout"))


@pytest.fixture(scope="module")
def done(tmp_path_factory, pool):
    study = study_of(tmp_path_factory.mktemp("study") / "it", pool)
    return study, leap(study.folder)


@pytest.fixture(scope="module")
def improved(tmp_path_factory, pool):
    """Its pool has little of the market's reversal, which leaves the loop something to find."""
    study = study_of(tmp_path_factory.mktemp("study") / "it", pool, factors=(3, 6, 7), candidates=16, max_horizon=0)
    return study, leap(study.folder)


def test_the_stage_writes_what_a_replay_recomputes(done, monkeypatch):
    study, leapt = done
    assert list(contents(study / "results/leap")) == ["curves.json", "ledger.jsonl", "metrics.json", "portfolios.json"]
    metrics = json.loads((study / at.LEAP_METRICS).read_bytes())
    assert metrics["leaps_tried"] == metrics["leaps_committed"] + metrics["leaps_rolled_back"] > 0
    assert metrics["cycles"] == 10 and metrics["test"]["rank_ic"] > 0.03
    monkeypatch.delattr(Controller, "step")
    assert refreeze(study).files == leapt.files
    assert read_record(study / at.PORTFOLIOS, Portfolios) == leapt.portfolios


def test_the_top_portfolios_are_the_best_on_test_as_the_judge_scores_them(improved, monkeypatch):
    study, leapt = improved
    store, sharpes = study.development(), {}
    for state in leapt.course.portfolios:
        factors = [(state.library[name].trial.formula, weight) for name, weight in state.weights.items()]
        signal = Blend(factors, Scaling("rank_ic")).signal(store.panel)
        sharpes[state.cycle] = judge(signal, store, "test").performance.sharpe_net
        assert judge(signal, store, "valid").performance.sharpe_net == state.composites["valid"].sharpe_net
    monkeypatch.setattr("aqua_kit.stages.leap.TOP", 2)
    best = sorted(sharpes.items(), key=lambda item: -item[1])
    assert len(best) > 2 and best[1][1] >= sharpes[0] == leapt.portfolios.pool_test_sharpe_net
    assert [(it.cycle, it.test_sharpe_net) for it in refreeze(study).portfolios.portfolios] == best[:2]


@pytest.mark.parametrize("change", [(-1, 1), (1, -1)], ids=["a lower Sharpe", "a lower IC"])
def test_where_every_change_does_worse_on_test_the_result_is_the_pool(improved, monkeypatch, change):
    (study, leapt), figures = improved, chain((0, 0), cycle(change))
    store, pool = study.trading(), read_record(study / at.FACTORS, Factors)
    monkeypatch.setattr("aqua_kit.stages.leap.score", lambda _: next(figures))
    frozen = top_portfolios(leapt.course, "", store, pool)
    assert [it.cycle for it in frozen.portfolios] == [0]
    np.testing.assert_allclose(frozen.signal(store.panel), pool.signal(store.panel), atol=1e-5)
    assert frozen.new_factors == leapt.portfolios.new_factors


def test_the_forecast_gets_the_new_factors_from_the_end_of_valid(improved):
    study, leapt = improved
    store, pool = study.development(), read_record(study / at.FACTORS, Factors)
    inputs = leap_inputs(leapt.portfolios, store)
    assert len(inputs) == leapt.metrics.new_factors > 0
    assert {it.name for it in inputs} == {*leapt.course.state.holdings} - {it.name for it in pool.factors}
    assert all(it.name in leaps.new_factors(leapt.course).bundle["text/plain"] for it in inputs)
    assert {it.chosen_until for it in inputs} == {factor_inputs(pool, store)[0].chosen_until}


def test_a_run_cut_short_twice_gives_the_same_bytes(done, tmp_path, monkeypatch):
    folder, step = shutil.copytree(done[0].folder, tmp_path / "elsewhere"), Controller.step
    shutil.rmtree(folder / "results/leap")

    def dies_after(controller):
        step(controller)
        if len(controller.history.steps) in (2, 4):
            raise KeyboardInterrupt

    monkeypatch.setattr(Controller, "step", dies_after)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            leap(folder)
    leap(folder)
    assert contents(folder / "results/leap") == contents(done[0] / "results/leap")


def test_test_and_holdout_change_no_packet_of_the_loop(done, tmp_path, pool):
    frame, later = BARS.copy(), BARS.timestamp >= done[0].params.splits.test
    frame.loc[later] = ohlcv(700, 16, seed=5).loc[later]
    other = leap(study_of(tmp_path / "it", pool, frame).folder)
    assert [step.outcome for step in other.course.steps] == [step.outcome for step in done[1].course.steps]
    assert other.portfolios.new_factors == done[1].portfolios.new_factors
    assert other.metrics.test != done[1].metrics.test


def test_the_report_gets_the_holdout_of_each_portfolio_and_of_the_blend(done):
    study, leapt = done
    result = judged(study)
    figures, packets = result.figures, read_ledger(study / at.LEAP_LEDGER)
    assert len(trials_in(packets)) == leapt.metrics.trials
    assert result.blend.performance.ic_p_value < 0.05
    net, gross = (np.median([getattr(it, key) for it in figures.each]) for key in ("sharpe_net", "sharpe_gross"))
    assert figures.holdout["sharpe_net"].median == pytest.approx(net, abs=1e-6) and net < gross
    assert figures.decline_net == pytest.approx(figures.valid_sharpe_net.median - net, abs=1e-5)
    assert figures.holdout["excess_gross"].median > max(figures.holdout["excess_net"].median, 0)
    assert figures.backtested == len(leapt.course.backtested) >= leapt.metrics.portfolios
    years = 105 / leapt.seal.calendar.bars_per_year
    assert figures.chance_sharpe == pytest.approx(expected_best_sharpe(figures.backtested, 1 / years), abs=1e-5)
    assert f"{net:.2f} after" in portfolios.holdout_summary(figures).bundle["text/plain"]
    assert "Long side's excess return" in portfolios.holdout_table(figures).bundle["text/plain"]


def test_the_notebook_s_views_show_the_run(done, monkeypatch):
    for views in (leaps, portfolios):
        monkeypatch.setattr(views, "chart", lambda drawing: json.dumps(drawing.to_dict()))
    history, metrics = done[1].course, done[1].metrics
    assert "rolled back at L4" in leaps.timeline(history) and f"{metrics.brier:.3f}" in leaps.calibration(history)
    assert all(name in leaps.metrics(history) for name in history.state.metrics)
    assert f"{metrics.evaluations_saved:,}" in leaps.savings(history).bundle["text/plain"].splitlines()[-1]
    assert f'"evaluations": {metrics.evaluations}' in leaps.progress(history)
    result = judged(done[0])
    assert str(result.figures.each[0].sharpe_net) in portfolios.holdout_decline(result.frozen, result.figures)
    assert "datum.step <= 2" in json.dumps(leaps.timeline_chart(history, stop=2).to_dict())


@pytest.mark.parametrize(("settings", "says"), [({"enabled": False}, "skipped"), ({"factors": ()}, "no factor")])
def test_with_nothing_to_do_the_results_say_why(tmp_path, pool, settings, says):
    study = study_of(tmp_path / "it", pool, **settings)
    leapt, panel = leap(study.folder), study.development().panel
    assert np.isnan(leapt.portfolios.signal(panel)).all()
    assert (leapt.metrics.leaps_tried, leapt.portfolios.enabled) == (0, "enabled" not in settings)
    assert all(contents(study / "results/leap").values()) and refreeze(study).files == leapt.files
    result = judged(study)
    assert result.blend.performance.ic is None and result.figures.chance_sharpe is None
    for output in (leaps.summary(leapt.course, leapt.seal), portfolios.holdout_summary(result.figures)):
        assert says in output.bundle["text/plain"]
    views = (leaps.timeline, leaps.rollbacks, leaps.calibration, leaps.progress, leaps.savings, leaps.new_factors)
    for view in (*views, leaps.metrics, leaps.skills):
        assert "text/html" in view(leapt.course).bundle
    assert "no portfolio" in portfolios.holdout_decline(result.frozen, result.figures).bundle["text/plain"]


def test_a_narrow_panel_and_a_pool_of_one_are_enough(tmp_path, pool):
    study = study_of(tmp_path / "it", pool, ohlcv(1500, 2, reversal=0.15), factors=[0], cycles=3)
    assert leap(study.folder).metrics.test.timing_ic > 0
    assert judged(study).figures.holdout["excess_net"] is None


def test_a_model_s_replies_are_recorded_and_replayed_without_it(tmp_path, pool):
    server = Server()
    llm = {"models": {"local": {"url": server.url, "model": "tiny"}}, "retries": 0}
    study = study_of(tmp_path / "it", pool, llm=llm, cycles=2, roles={"alpha_miner": "local"})
    try:
        batches = [batch for step in leap(study.folder).course.steps for batch in step.read(Candidates)]
    finally:
        server.stop()
    assert all(batch.formulas for batch in batches) and "later bar" in batches[0].rejected[0].reason
    first = contents(study / "results/leap")
    leap(study.folder)
    assert contents(study / "results/leap") == first


def test_results_of_another_pool_or_ledger_are_refused(done, tmp_path):
    study = at.StudyFolder(shutil.copytree(done[0].folder, tmp_path / "it"))
    write_record(study / at.FACTORS, read_record(study / at.FACTORS, Factors).model_copy(update={"ledger": "other"}))
    with pytest.raises(IntegrityError, match="another pool"):
        refreeze(study)
    lines = (study / at.LEAP_LEDGER).read_bytes().splitlines(keepends=True)
    (study / at.LEAP_LEDGER).write_bytes(b"".join(lines[:-1]))
    with pytest.raises(IntegrityError, match="does not end where"):
        Candidate.read(study, "portfolios", study.seal().hash).ledger()


def test_only_the_predictor_loads_torch():
    modules = "aqua_kit.stages.leap, aqua_kit.stages.portfolios, aqua_kit.views.leaps"
    assert (
        run(sys.executable, "-c", f"import sys, {modules}; print('torch' in sys.modules)", cwd=ROOT).stdout == "False\n"
    )
