"""The network in the strategy: refitted through development by `train`, and after it by whatever runs the strategy."""

import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import aqua_kit as aq
from aqua_kit.evidence.audit import Audit
from aqua_kit.evidence.verify import CHECKS
from aqua_kit.forecast.network import refitting
from aqua_kit.metrics.labels import Label, forward_returns
from aqua_kit.runtime import folder as at
from aqua_kit.stages.seal import seal
from aqua_kit.stages.trade import trade
from aqua_kit.stages.train import train
from tests.markets import ohlcv
from tests.studies import SMALL_TRAINING, bare_study, finish, set_params

LABEL, SYMBOLS, BARS = Label(horizon=1), 16, 600
TRAINING = SMALL_TRAINING | {"variants": 1, "refits": 4, "baselines": []}
SETTINGS = {"label": {"horizon": 1}, "mine": {"runs": 1, "pipelines": 1}, "trade": {"enabled": True}}
FRAME = ohlcv(900, SYMBOLS, reversal=0.3)
STUDIED = FRAME[: BARS * SYMBOLS]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = bare_study(tmp_path_factory.mktemp("study"), STUDIED, train=TRAINING, **SETTINGS)
    return folder, finish(folder)


def trained(folder, frame=STUDIED, **settings):
    seal(bare_study(folder, frame, train=TRAINING | settings, **SETTINGS))
    return train(folder).model.winner


def refitted(folder, frame):
    winner, panel = Audit(at.StudyFolder(folder)).trained.model.winner, aq.read_panel(frame)
    return winner.refitted(folder / at.WEIGHTS, panel, LABEL, wide=True), panel


def skill(signal, panel, start, stop=None):
    pairs = np.array([signal[start:stop].ravel(), forward_returns(panel, LABEL)[start:stop].ravel()])
    return np.corrcoef(pairs[:, np.isfinite(pairs).all(axis=0)])[0, 1]


def turned(frame, bar):
    """From that bar on, moves run on where they had reversed."""
    later = ohlcv(len(frame) // SYMBOLS, SYMBOLS, reversal=-0.6, seed=1)
    prices, rows = ["open", "high", "low", "close"], bar * SYMBOLS
    scale = (frame["close"] / later["close"]).to_numpy()[rows - SYMBOLS : rows]
    later[prices] = later[prices].mul(np.tile(scale, len(frame) // SYMBOLS), axis=0)
    return pd.concat([frame[:rows], later[rows:]])


def test_the_network_has_a_record_from_the_first_forecast_and_the_study_verifies(finished):
    audit = Audit(at.StudyFolder(finished[0]))
    forecast = audit.traded.chain.forecast
    assert skill(forecast.parts["network"], audit.study.development().panel, forecast.first_bar, 300) > 0.05
    assert [CHECKS[name](audit).status for name in ("ledgers", "model", "strategy", "report")] == ["ok"] * 4


def test_a_refit_reads_no_later_bar(finished, tmp_path):
    """Development has 480 bars, and train 300."""
    assert [it.name for it in trained(tmp_path, turned(STUDIED, 368)).schedule.refits] == [
        f"refit-{bars}" for bars in (144, 256, 368, 480)
    ]
    one, other = (load_file(folder / at.WEIGHTS) for folder in (finished[0], tmp_path))
    assert {key.partition("/")[0] for key in one if not np.array_equal(one[key], other[key])} == {"refit-480"}


def test_later_bars_and_symbols_change_no_earlier_score_or_weight(finished):
    times, study = FRAME["timestamp"].unique(), aq.open_study(finished[0])
    late = FRAME[(FRAME["symbol"] == "S0003") & (FRAME["timestamp"] >= times[650])].assign(symbol="A", volume=7e5)
    frame = pd.concat([FRAME, late])
    whole = refitted(finished[0], frame[frame["timestamp"] < times[680]])[0][:, 1:]
    assert np.isnan(whole[:144]).all() and np.isfinite(whole[144:]).all()
    for stop in (257, 592, 593, 640):
        np.testing.assert_allclose(refitted(finished[0], FRAME[: stop * SYMBOLS])[0], whole[:stop], atol=1e-6)
    early, later = (study.weights(aq.read_panel(FRAME[: stop * SYMBOLS])) for stop in (610, 720))
    assert early.iloc[-1].any()
    pd.testing.assert_frame_equal(early, later[:610], check_exact=True)


def test_live_bars_are_refitted_on(finished):
    frame = turned(ohlcv(1_500, SYMBOLS, reversal=0.3), 480)
    signal, panel = refitted(finished[0], frame)
    assert skill(signal, panel, 480, 590) < -0.05 < 0.05 < skill(signal, panel, 1_300)


def test_other_costs_train_no_network_of_development_again(finished, tmp_path, monkeypatch):
    folder = shutil.copytree(finished[0], tmp_path / "study")
    set_params(folder, costs={"sell_bps": 9})
    monkeypatch.setattr(refitting, "fit", None)
    assert trade(folder).strategy.recipe.network


def test_the_winner_is_used_only_after_the_bars_that_chose_it(tmp_path):
    start = TRAINING["start"] | {"optim.lr": 1e-9}
    winner = trained(tmp_path, variants=2, start=start, diffs=[{"optim.lr": 0.005}])
    assert [it.config.optim.lr for it in winner.schedule.refits] == [1e-9, 1e-9, 1e-9, 0.005]


def test_with_no_refits_the_frozen_model_joins_after_valid(tmp_path):
    trained(tmp_path, refits=0)
    signal, panel = refitted(tmp_path, FRAME)
    assert np.isnan(signal[:390]).all()
    np.testing.assert_allclose(signal[390:], aq.open_study(tmp_path).signal(panel, "model")[390:], atol=1e-6)
