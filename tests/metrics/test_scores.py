import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.metrics.correlation import RankedLabels
from aqua_kit.metrics.labels import Label, forward_returns
from tests.markets import panel_of, walk


@pytest.fixture(scope="module")
def gappy():
    rng, close = np.random.default_rng(1), walk(200, 23, reversal=0.3).round(1)
    close[1:][rng.random((199, 23)) < 0.05] = close[50:60, 4:] = np.nan
    return panel_of(close=close, volume=(rng.random(close.shape) > 0.05) * 100)


def labels_of(panel, horizon, delay):
    close = panel["close"].astype(float)
    sales = close.where(panel["volume"] > 0).bfill().fillna(close.ffill().iloc[-1])
    labels = sales.shift(-delay - horizon) / close.shift(-delay) - 1
    return labels.where(panel["volume"].shift(-delay) > 0).astype("float32")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("formula", ["-ts_delta(close, 3)", "sign(returns)", "ts_rank(close, 4)", "-rank(returns)"])
def test_correlations_match_pandas(gappy, formula):
    signal, labels = aq.compute(formula, gappy).astype(float), labels_of(gappy, 2, 1).astype(float)
    wide = (signal.notna() & labels.notna()).sum(axis=1) >= 5
    expected = {
        "rank_ic": signal.corrwith(labels, axis=1, method="spearman")[wide].mean(),
        "ic": signal.corrwith(labels, axis=1)[wide].mean(),
        "ts_ic": signal.corrwith(labels).mean(),
        "ts_rank_ic": signal.corrwith(labels, method="spearman").mean(),
        "r2": (signal.corrwith(labels) ** 2).mean(),
    }
    assert aq.score([formula], gappy, 2, 1, list(expected)).iloc[0].to_dict() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("horizon", "delay"), [(1, 0), (5, 1), (3, 2)])
def test_labels_enter_after_the_delay_and_only_where_trading_is_possible(gappy, horizon, delay):
    labels = forward_returns(gappy, Label(horizon=horizon, delay=delay))
    np.testing.assert_array_equal(labels, labels_of(gappy, horizon, delay))


def test_the_open_is_past_when_its_bars_signal_is_known():
    panel = panel_of(close=walk(30, 5), open=walk(30, 5, seed=1))
    with pytest.raises(aq.AquaError, match="delay must be at least 1"):
        aq.score("close", panel, delay=0, price="open")
    opens = panel.grid("open")
    assert forward_returns(panel, Label(horizon=2, price="open"))[0] == pytest.approx(opens[3] / opens[1] - 1, abs=1e-6)


def test_an_intraday_label_spans_lunch_but_not_the_night():
    clock = ["10:00", "10:30", "11:00", "13:00", "13:30", "14:00"]
    times = pd.to_datetime([f"2024-03-0{day} {time}" for day in (4, 5, 6) for time in clock])
    panel = panel_of(times, close=walk(18, 1))
    labelled = ~np.isnan(forward_returns(panel, Label(horizon=2, delay=1))[:6, 0])
    assert labelled.tolist() == [True, True, True, False, False, True]
    assert not np.isnan(forward_returns(panel, Label(horizon=2, delay=1, overnight=True))[:15]).any()
    around_the_clock = panel_of(
        pd.date_range("2024-03-04", periods=600, freq="h").delete(range(30, 36)), close=walk(594, 1)
    )
    assert not np.isnan(forward_returns(around_the_clock, Label())[:-6]).any()


def test_a_row_per_formula_in_order_whatever_the_workers(gappy):
    formulas = ["returns", "-returns", "returns", "1", "ts_mean(returns, 500)"]
    metrics = ["rank_ic", "sharpe_gross", "sharpe_net", "turnover", "fitness", "timing_ic"]
    table = aq.score(formulas, gappy, metrics=metrics)
    assert table.index.tolist() == formulas
    assert table["rank_ic"].iloc[1] == -table["rank_ic"].iloc[0] != 0
    assert table.iloc[3:].isna().all(axis=None)
    pd.testing.assert_frame_equal(aq.score(formulas, gappy, metrics=metrics, workers=3), table, check_exact=True)


def test_another_horizon_or_metric_changes_no_figure(gappy):
    first = aq.score("returns", gappy, horizon=2)
    aq.score("returns", gappy, horizon=40)
    assert aq.score("returns", gappy, horizon=2, metrics=["ic", "rank_ic"])[["rank_ic"]].equals(first)


def test_a_single_symbol_is_scored_through_time():
    panel = panel_of(close=walk(3000, 1, reversal=0.3))
    table = aq.score("-returns", panel, horizon=1, metrics=["ts_ic", "timing_ic", "sharpe_gross"]).iloc[0]
    assert table["ts_ic"] == pytest.approx(0.3 / 1.09, abs=0.05)
    assert table["timing_ic"] == pytest.approx(table["ts_ic"], abs=0.02)
    assert table["sharpe_gross"] > 3
    assert aq.score("-returns", panel).columns.tolist() == ["timing_ic"]
    with pytest.raises(aq.AquaError, match="at least 5 symbols, and the panel has 1. Use timing_ic"):
        aq.score("-returns", panel, metrics=["rank_ic"])


def test_timing_ic_is_not_fooled_by_the_price_level_as_ts_ic_is():
    table = aq.score("-close", panel_of(close=walk(500, 400)), metrics=["ts_ic", "timing_ic"]).iloc[0]
    assert table["ts_ic"] > 0.1
    assert abs(table["timing_ic"]) < table["ts_ic"] / 4


def test_timing_ic_does_not_pay_a_trending_signal_for_drift():
    rising = walk(2500, 100) * 1.002 ** np.arange(2500)[:, None]
    # Uncentred labels would give about 0.4.
    assert abs(aq.score("close", panel_of(close=rising), metrics=["timing_ic"]).iloc[0, 0]) < 0.1


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"metrics": ["rankic"]}, "Did you mean rank_ic"),
        ({"horizon": 0}, "horizon is 0"),
        ({"delay": -1}, "delay is -1"),
        ({"horizon": 500}, "None of the 200 bars has a label"),
        ({"workers": 0}, "workers is 0"),
        ({"price": "open"}, "price is open, but the data has only close"),
    ],
)
def test_bad_arguments_are_named(gappy, arguments, says):
    with pytest.raises(aq.AquaError, match=says):
        aq.score("close", gappy, **arguments)


@pytest.mark.parametrize("symbols", [9, 48, 700, 5_000])
def test_rank_ic_is_spearmans_on_awkward_values_with_ties_and_gaps(symbols):
    rng, shape = np.random.default_rng(symbols), (5, symbols)
    kinds = [
        rng.standard_cauchy(shape) ** 5,
        rng.integers(3, size=shape) * 1e6 + rng.normal(size=shape),
        np.where(rng.random(shape) < 0.9, 0, rng.normal(size=shape)),
        1 + rng.integers(symbols, size=shape) * 2.0**-23,
        rng.normal(size=shape) * 10.0 ** rng.integers(-44, 37, shape),
        rng.normal(size=shape),
        rng.normal(size=shape),
    ]
    signal = np.concatenate(kinds).clip(-3e38, 3e38).astype(np.float32)
    labels = rng.normal(size=signal.shape).round(1).astype(np.float32)
    signal[rng.random(signal.shape) < rng.choice([0, 0.01, 0.3], (len(signal), 1))] = np.nan
    labels[rng.random(signal.shape) < rng.choice([0, 0.1], (len(signal), 1))] = np.nan
    pairs = [pd.DataFrame({"x": x, "y": y}).dropna() for x, y in zip(signal, labels, strict=True)]
    expected = [pair.rank().corr().iloc[0, 1] if len(pair) >= 5 else np.nan for pair in pairs]
    np.testing.assert_allclose(RankedLabels(labels).spearman(signal), expected, rtol=0, atol=1e-8)
