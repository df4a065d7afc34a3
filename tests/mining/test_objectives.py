"""The mine stage with styles removed, with a library's seeds, and frozen again from its ledger."""

import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.messages import MINER, PROTOCOL
from aqua_kit.ledger.journal import Ledger
from aqua_kit.metrics.styles import Styles
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.scores import TrialRecorder
from aqua_kit.stages.mine import MineMetrics, mine, refreeze
from aqua_kit.stages.seal import seal
from aqua_kit.storage import read_record
from tests.markets import long_frame, ohlcv
from tests.studies import bare_study

CALM, REVERSAL = "-ts_std_dev(returns, 50)", "-returns"


def market(bars=900, symbols=60):
    """Calm symbols earn more, which is a style. Apart from that, a move is partly undone two bars later."""
    volatility = np.linspace(0.005, 0.03, symbols)
    shocks = np.random.default_rng(0).normal(0, volatility, (bars, symbols))
    shocks[2:] -= 0.1 * shocks[:-2].copy()
    return long_frame(close=50 * np.cumprod(1 + shocks - 0.2 * (volatility - volatility.mean()), axis=0))


def mined(folder, frame, given=(), **keys):
    bare_study(
        folder, frame, mine={"runs": 1, "pipelines": 1, "in_flight": 1, "candidates": 2} | keys, label={"horizon": 1}
    )
    (folder / "research/formulas.txt").write_text("\n".join(given))
    seal(str(folder))
    return StudyFolder(folder), mine(str(folder))


@pytest.fixture(scope="module")
def searches(tmp_path_factory):
    return {
        objective: mined(tmp_path_factory.mktemp(objective), market(), [CALM, REVERSAL], objective=objective)
        for objective in ("ic", "residual_ic")
    }


def test_a_style_earns_nothing_once_styles_are_removed(searches):
    assert [searches["ic"][1].research.outcomes[node].admitted for node in (1, 2)] == [True, True]
    assert [searches["residual_ic"][1].research.outcomes[node].admitted for node in (1, 2)] == [False, True]


def test_the_frozen_signal_is_the_remainder_that_the_search_scored(searches):
    def largest_exposure(study, result):
        panel = study.development().panel
        signal = result.pool.signal(panel)[300:]
        return abs(np.einsum("tkj,tj->k", Styles(panel).exposures[300:], signal) / signal.size / signal.std()).max()

    assert largest_exposure(*searches["residual_ic"]) < 1e-5 < 0.5 < largest_exposure(*searches["ic"])
    result = searches["residual_ic"][1]
    assert result.metrics.valid.rank_ic == pytest.approx(result.research.records[-1].valid_ic, rel=0.05)


def test_a_style_does_not_come_back_through_a_sparse_formula(searches):
    store, text = searches["ic"][0].development(), f"rank({CALM}) < 0.04"
    evaluator, train = Evaluator(store, "residual_ic"), store.through("train")[0]
    trial = evaluator.trial(TrialRecorder(Ledger(PROTOCOL).begin("test"), MINER), evaluator.language.parse(text))
    left = train.frame(Styles(train).remainder(aq.compute(text, train).to_numpy()))
    labels = train["close"].pct_change().shift(-2).rank(axis=1)
    assert trial.ic == pytest.approx(left.corrwith(labels, axis=1).mean(), abs=1e-5)
    assert left.rank(axis=1).corrwith(labels, axis=1).mean() > 0.04 > 2 * abs(trial.ic)


def test_a_flipped_remainder_is_exactly_what_the_reviewer_finds(searches):
    evaluator = Evaluator(searches["ic"][0].development(), "residual_ic")
    train, recorder = evaluator._train, TrialRecorder(Ledger(PROTOCOL).begin("test"), MINER)
    for window in range(2, 12):
        formula = evaluator.language.parse(f"ts_sum(returns, {window})")
        np.testing.assert_array_equal(train.signal(-formula), -train.signal(formula))
        derived = evaluator.flip(recorder, evaluator.trial(recorder, formula), formula)
        assert derived == evaluator.trial(recorder, -formula).model_copy(update={"derived": True})


@pytest.mark.parametrize(("symbols", "says"), [(8, "needs at least 10"), (3, "too few symbols")])
def test_too_few_symbols_to_remove_styles_is_said(tmp_path, symbols, says):
    with pytest.raises(aq.AquaError, match=says):
        mined(tmp_path, market(400, symbols), objective="residual_ic")


@pytest.mark.parametrize("objective", ["ic", "residual_ic"])
def test_refreezing_gives_what_the_stage_wrote(searches, objective):
    study = searches[objective][0]
    stored = (
        read_record(study / "results/mine/factors.json", Factors),
        read_record(study / "results/mine/metrics.json", MineMetrics),
    )
    assert ((again := refreeze(study)).pool, again.metrics) == stored
    assert not list((study / ".aqua").glob("mine-*"))


def test_a_ledger_of_other_data_is_not_refrozen(searches, tmp_path):
    study, _ = mined(tmp_path, market(400, 12))
    (study / "results/mine/ledger.jsonl").write_bytes((searches["ic"][0] / "results/mine/ledger.jsonl").read_bytes())
    with pytest.raises(aq.AquaError, match="a search on other data than this study's"):
        refreeze(study)


def test_a_library_seeds_the_search_by_name_without_price_levels(tmp_path):
    _, result = mined(tmp_path, ohlcv(500, 20, reversal=0.3), ["ts_mean(returns, 9)"], libraries=["alpha101"])
    research = result.research
    seeds = {it.idea.source[1] for it in research.assignments.values() if it.idea and it.idea.source}
    assert research.assignments[1].idea.formula == "ts_mean(returns, 9)"
    assert {"alpha033", "alpha006"} <= seeds
    assert not {"alpha003", "alpha048"} & seeds
    assert any(it.mechanism == "alpha101" and "alpha0" in it.hypothesis for it in result.pool.factors)
