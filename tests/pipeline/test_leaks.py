"""The quick version of `benchmarks.leaks`."""

import pytest

from aqua_kit.cli import app
from benchmarks import leaks
from tests.markets import ohlcv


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
    assert "Warning: the data seems to hold the future: rating follows the next bar's return" in said[0]
    assert not said[1]
