import numpy as np
import pytest

import aqua_kit as aq
from benchmarks import false_discoveries as benchmark
from benchmarks.nulls import KINDS, mirrored, null_market
from benchmarks.repeats import share
from tests.markets import ohlcv


@pytest.fixture
def reverting():
    return ohlcv(500, 12, reversal=0.4)


def test_mirroring_keeps_the_sizes_of_moves_and_breaks_an_effect(reverting):
    bars = mirrored(reverting, np.random.default_rng(0))
    before, after = aq.read_panel(reverting), aq.read_panel(bars)
    np.testing.assert_allclose(before["returns"].abs(), after["returns"].abs(), atol=1e-5)
    assert (bars.high >= bars[["open", "close"]].max(axis=1) - 1e-9).all()
    real, broken = (aq.score(["-returns"], panel, horizon=1).rank_ic.item() for panel in (before, after))
    assert real > 0.25
    assert abs(broken) < 0.05


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"bounce"}))
def test_no_symbol_of_a_null_market_earns_more_than_another(kind):
    returns = aq.read_panel(null_market(kind, 0, 200, 1_500))["returns"]
    # The payers and the distressed are every other symbol.
    by_half = returns.iloc[:, 1::2].mean(axis=1) - returns.iloc[:, ::2].mean(axis=1)
    volatile = returns[:750].std() > returns[:750].std().median()
    by_volatility = (returns.loc[:, volatile].mean(axis=1) - returns.loc[:, ~volatile].mean(axis=1))[750:]
    assert all(abs(it.mean()) < 3 * it.sem() for it in (by_half, by_volatility))


def test_the_markets_cover_every_kind_and_shape(tmp_path):
    ohlcv(5, 50).to_parquet(file := tmp_path / "bars.parquet")
    markets = list(benchmark.nulls(range(4), [file]))
    assert len({(it.kind, it.symbols, it.horizon) for it in markets}) == len({it.seed for it in markets}) == 32


def test_the_command_counts_claims_and_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(benchmark, "BARS", {30: 800})
    monkeypatch.setattr(benchmark, "KINDS", ["plain"])
    monkeypatch.setattr(benchmark, "EFFECT", 0.1)  # much more, and the screen takes the field for a leak
    monkeypatch.setitem(benchmark.SMALL_STAGES, "leap", {"cycles": 3, "warmup": 3, "candidates": 4, "holdings": 5})
    monkeypatch.setitem(benchmark.SMALL_STAGES["train"], "steps", 3)
    command = [str(tmp_path), "--markets=1", "--planted=1", "--studies=1", "--runs=1", "--pipelines=20"]
    benchmark.main(command)
    printed = capsys.readouterr().out
    assert "| all | 1 | 0.0% (0.0 to 97.5) | 0 | 0 | 0 | 0 | 1 of 1 |" in printed

    monkeypatch.delattr(benchmark.Market, "bars")
    benchmark.main(command)
    assert capsys.readouterr().out == printed


def test_shares_have_exact_intervals():
    assert share(np.arange(200) < 10) == "5.0% (2.4 to 9.0)"
    assert share(np.zeros(10, bool)) == "0.0% (0.0 to 30.8)"
