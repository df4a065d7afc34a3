import json

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.mining.settings import Mining
from benchmarks import false_discoveries as benchmark
from benchmarks.repeats import share
from tests.markets import ohlcv


@pytest.fixture
def reverting():
    return ohlcv(500, 12, reversal=0.4)


def test_mirroring_keeps_the_sizes_of_moves_and_breaks_an_effect(reverting):
    mirrored = benchmark.mirrored(reverting, np.random.default_rng(0))
    before, after = aq.read_panel(reverting), aq.read_panel(mirrored)
    sizes = [np.log(panel["close"]).diff().abs() for panel in (before, after)]
    np.testing.assert_allclose(*sizes, atol=1e-5)
    assert (mirrored.high >= mirrored[["open", "close"]].max(axis=1) - 1e-9).all()
    real, broken = (aq.score(["-returns"], panel, horizon=1).rank_ic.item() for panel in (before, after))
    assert real > 0.25
    assert abs(broken) < 0.05


def test_a_market_with_an_effect_would_be_counted(reverting, monkeypatch):
    monkeypatch.setattr(benchmark.Null, "bars", lambda null: reverting)
    claims = benchmark.claims(benchmark.searched(benchmark.Null(0, 50, 1, None), Mining(runs=1, pipelines=6)))
    assert claims["Predictive"]
    assert claims["Profitable"]


def test_the_markets_cover_every_kind(tmp_path):
    ohlcv(5, 50).to_parquet(file := tmp_path / "bars.parquet")
    assert len({tuple(null.kind.values()) for null in benchmark.nulls(range(8), [file])}) == 8


def test_the_command_searches_noise_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "BARS", {12: 500, 4: 500})
    monkeypatch.setattr(benchmark, "HORIZONS", (1, 5))
    monkeypatch.setitem(benchmark.SMALL_STAGES, "mine", {"runs": 1, "pipelines": 3})
    monkeypatch.setitem(benchmark.SMALL_STAGES, "leap", {"cycles": 3, "warmup": 3, "candidates": 4, "holdings": 5})
    monkeypatch.setitem(benchmark.SMALL_STAGES["train"], "steps", 3)
    ohlcv(500, 12, reversal=0.4).to_parquet(file := tmp_path / "bars.parquet")
    command = [str(tmp_path), "--data", str(file), "--markets=4", "--studies=1", "--runs=1", "--pipelines=4"]
    benchmark.main(command)
    printed = capsys.readouterr().out
    claims = pd.DataFrame([benchmark.claims(json.loads(it.read_text())) for it in tmp_path.glob("search-*.json")])
    assert claims["Best formula, on train"].sum() >= 3
    assert claims["Either"].sum() <= 1
    assert "Of 1 studies" in printed

    monkeypatch.delattr(benchmark.Null, "bars")
    benchmark.main(command)
    assert capsys.readouterr().out == printed


def test_shares_have_exact_intervals():
    assert share(np.arange(200) < 10) == "5.0% (2.4 to 9.0)"
    assert share(np.zeros(10, bool)) == "0.0% (0.0 to 30.8)"
