"""The quick version of `benchmarks.leaks`."""

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.market.lookahead import look_ahead
from benchmarks import leaks
from tests.markets import ohlcv, panel_of


@pytest.fixture(scope="module")
def attempts(tmp_path_factory):
    return leaks.Attempts(tmp_path_factory.mktemp("leaks"))


@pytest.mark.parametrize("way_in", leaks.ATTEMPTS)
def test_the_future_does_not_get_in_by(attempts, way_in):
    assert getattr(attempts, way_in)()


@pytest.mark.parametrize(("symbols", "bars"), [(30, 2_000), (4, 8_000)])
def test_all_but_the_faintest_leaking_fields_are_warned_of_and_no_honest_one(symbols, bars):
    warned = leaks.warned(leaks.synthetic(symbols, bars, seed=0))
    faint = ("(0.1)", "(0.05)", "(0.02)", "next bar's volume", "whole history")
    assert not [name for name, found in warned["leaks"].items() if not found and not name.endswith(faint)]
    assert not [name for name, found in warned["honest"].items() if found]


def test_init_warns_of_a_leaking_field_and_a_lag_mends_it(tmp_path, capsys):
    frame = ohlcv(400, 8)
    frame.assign(rating=frame.groupby("symbol")["close"].shift(-1)).to_csv(tmp_path / "bars.csv", index=False)
    said = []
    for name, lags in {"early": "{}", "late": "{rating: 1d}"}.items():
        options = ["--data", str(tmp_path / "bars.csv"), "--set", f"data.lags={lags}"]
        app(["init", str(tmp_path / name), *options], standalone_mode=False)
        said.append(capsys.readouterr().err)
    assert "Warning: possible look-ahead in the data: rating follows the next bar's return" in said[0]
    assert not said[1]


def test_a_daily_field_on_bars_with_wild_nights_is_honest():
    rng, (days, bars) = np.random.default_rng(0), (100, 78)
    clock = pd.timedelta_range("9:30:00", periods=bars, freq="5min")
    times = pd.DatetimeIndex([day + it for day in pd.bdate_range("2020", periods=days) for it in clock])
    returns = rng.normal(0, 1e-3, (days, bars, 2)) * np.r_[8, np.ones(bars - 1)][:, None]
    daily = {f"x{it}": rng.normal(size=(days, 2)).repeat(bars, axis=0) for it in range(5)}
    assert not look_ahead(panel_of(times, close=np.cumprod(1 + returns.reshape(-1, 2), axis=0), **daily), reach=6)


@pytest.mark.parametrize("effects", [{"reversal": 0.15}, {"reversal": 0.3}, {"momentum": 0.15}, {"order_flow": 0.2}])
def test_a_strong_effect_makes_no_field_that_knows_the_last_return_suspect(effects):
    for seed in range(3):
        panel = aq.read_panel("synthetic", synthetic={"seed": seed, "symbols": 30, "bars": 600, "effects": effects})
        assert not look_ahead(panel, reach=2)
