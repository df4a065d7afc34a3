from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

import aqua_kit as aq
from aqua_kit.formula.registry import OPERATORS
from tests.formula.reference import REFERENCE
from tests.markets import panel_of, walk

BARS, SYMBOLS = 150, 37
SECTORS = {f"S{j:04}": "lone" if j == 5 else "abc"[j % 3] for j in range(1, SYMBOLS)}
WINDOWS = [1, 2, 3, 7, 20, 64, BARS, BARS + 1]
CHOICES = {
    "n": WINDOWS,
    "lag": [0, *WINDOWS],
    "q": [0, 0.3, 1],
    "k": [1.5],
    "span": [1, 2, 3.5, 20],
    "factor": [0.5, 1],
}
CHOICES |= {"sector": ["sector", "g", "market"], "edges": ['buckets="-1,0,0.1"']}
CANCELLING = ("ts_residual", "ts_decay_linear", "ts_slope", "ts_regression", "regression_neut", "vector_neut")


def values(kind, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(BARS, SYMBOLS))
    if kind == "gaps":
        x[rng.random(x.shape) < 0.03] = x[:40, 3] = x[:, 7] = x[90] = x[100, 1:] = np.nan
    elif kind == "ties":
        x = x.round()
    elif kind == "spikes":
        x[rng.random(x.shape) < 0.01] = 1e9
    elif kind == "constants":
        x[20:110] = 0.1
        x[:, 4] = 1234.567
    elif kind == "prices":
        x = 1e5 + x.cumsum(axis=0) / 8
    elif kind in ("huge", "tiny"):
        x *= 1e25 if kind == "huge" else 1e-25
    return x.astype(np.float32).astype(float)


@pytest.fixture(scope="module", params=["gaps", "ties", "spikes", "constants", "prices", "huge", "tiny"])
def panel(request):
    fields = {name: values(request.param, i) for i, name in enumerate("xyc")}
    kinds = {"z": values(request.param, 3) * (values("plain", 4) > 1), "w": np.abs(fields["y"])}
    return panel_of(card={"sectors": SECTORS}, **fields, **kinds, g=values("gaps", 5).round())


def test_every_operator_has_a_reference():
    assert REFERENCE.keys() == OPERATORS.keys()


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_matches_float64_reference(name, panel):
    kinds = OPERATORS[name].arguments
    given = {field: panel.grid(field).astype(float) for field in "xyzwcg"} | {"sector": panel.sectors}
    given |= {'buckets="-1,0,0.1"': np.float32([-1, 0, 0.1]), "market": ["all"] * SYMBOLS}
    clock = [panel.times.as_unit("s").asi8 // 86_400] * OPERATORS[name].restarts
    for words in product(*(CHOICES.get(kind, [kind]) for kind in kinds)):
        formula = f"{name}({', '.join(map(str, words))})"
        with np.errstate(all="ignore"):
            expected = np.array(REFERENCE[name](*(given.get(word, word) for word in words), *clock), np.float32)
        expected[np.isinf(expected)] = np.nan
        got = aq.compute(formula, panel).to_numpy()
        assert got.dtype == np.float32
        # Where the exact value cancels to 0, the reference itself is only good to its own rounding.
        noise = 1e-12 * np.nanmedian(np.abs(np.nan_to_num(expected, nan=0.0))) + 1e-44
        noise += 1e-14 * (1 if name in ("ts_corr", "ts_r2", "ts_zscore") else 0)
        noise += 1e-11 * (name in ("ts_skewness", "ts_kurtosis", "ts_beta", "quantile"))
        noise += 1e-15 * np.nanmax(np.abs(given["x"])) * ((name in CANCELLING) + 9 * (name == "ts_regression"))
        np.testing.assert_allclose(got, expected, rtol=2e-6, atol=noise, err_msg=formula)


@pytest.mark.parametrize("symbols", [1, 2, 8, 9, 15, 16, 17, 33, 100, 257, 1000, 1025, 4096, 4097, 9000, 16_500])
def test_rank_is_exact_at_any_width(symbols):
    rng = np.random.default_rng(symbols)
    x = rng.normal(size=(19, symbols))
    x[1] = 1 + x[1] * 1e-6
    x[2] = np.sign(x[2]) + x[2] * 1e-6
    x[3] = np.sort(x[3])[::-1]
    x[4] = np.where(x[4] > 0, 0.0, -0.0)
    x[5] = np.sign(x[5]) * 3.4e38
    x[6] *= 1e-42
    x[7:, 1:][rng.random((12, symbols - 1)) < 0.3] = np.nan
    x = x.astype(np.float32)
    counts = (~np.isnan(x)).sum(axis=1, keepdims=True)
    expected = np.where(
        counts > 1, (rankdata(x, axis=1, nan_policy="omit") - 1) / np.maximum(counts - 1, 1), x * 0 + 0.5
    )
    OPERATORS["rank"].kernel(got := np.empty_like(x), x, np.ones(x.shape, bool))
    np.testing.assert_array_equal(got, expected.astype(np.float32))


@pytest.mark.parametrize("group", [2, 3, 4, 5, 17, 128, 129, 300])
def test_rank_is_exact_among_neighbours_a_last_digit_apart(group):
    rng = np.random.default_rng(group)
    x = rng.normal(size=(40, 600)).astype(np.float32)
    x[:, :300] = np.repeat(x[:, :300:group], group, axis=1)[:, :300]
    x = rng.permuted(x.view(np.int32) + rng.integers(3, size=x.shape, dtype=np.int32), axis=1).view(np.float32)
    expected = (rankdata(x, axis=1) - 1) / 599
    np.testing.assert_array_equal(aq.compute("rank(x)", panel_of(x=x)), expected.astype(np.float32))


def series(formula, x):
    return aq.compute(formula, panel_of(x=x)).to_numpy()[:, 0]


def test_linear_decay_weights_the_current_bar_most():
    assert series("ts_decay_linear(x, 3)", [1, 2, 3])[-1] == np.float32(14 / 6)
    assert (series("decay_linear(x, 7)", [0.1] * 30)[6:] == np.float32(0.1)).all()


def test_time_rank_of_a_cross_sectional_rank():
    panel = panel_of(x=[[1, 2, 3], [3, 2, 1], [2, 3, 1]])  # ranks by symbol: 0 1 .5, .5 .5 1, 1 0 0
    assert aq.compute("ts_rank(rank(x), 3)", panel).iloc[-1].tolist() == [0.5, 1.0, 0.25]


def test_a_missing_condition_gives_a_missing_value():
    np.testing.assert_array_equal(series("if_else(x > 0, 1, -1)", [2, np.nan, -2]), [1, np.nan, -1])
    np.testing.assert_array_equal(series("is_nan(x) ? 0 : x", [2, np.nan]), [2, 0])


@pytest.mark.parametrize("name", ["ts_mean", "ts_std_dev", "ts_max", "ts_rank", "ts_arg_min", "ts_slope"])
def test_one_missing_bar_blanks_exactly_one_window(name):
    x = walk(40, 1)
    x[17] = np.nan
    assert np.flatnonzero(np.isnan(series(f"{name}(x, 5)", x))).tolist() == [0, 1, 2, 3, 17, 18, 19, 20, 21]


@pytest.mark.parametrize("formula", ["ts_sum(x, 9)", "ts_std_dev(x, 9)", "ts_corr(x, x * x, 9)", "ts_r2(x, 9)"])
def test_a_spike_leaves_no_trace(formula):
    calm = walk(80, 1)
    for bar in range(10, 20):
        spiked = calm.copy()
        spiked[bar] = 1e9
        np.testing.assert_array_equal(series(formula, spiked)[bar + 9 :], series(formula, calm)[bar + 9 :])


def test_a_constant_window_has_no_deviation_and_no_correlation():
    x = [5.0, 1e8, *[0.1] * 60]
    assert (series("ts_std_dev(x, 7)", x)[8:] == 0).all()
    assert np.isnan(series("ts_corr(x, ts_sum(x, 2), 7)", x)[8:]).all()
    assert all((series(f"ts_mean(x, {n}) == x", x)[n + 1 :] == 1).all() for n in range(1, 60))


def test_formulas_see_the_panels_own_prices():
    panel = panel_of(close=[[100, 3]], high=[[104, 3.5]], low=[[99, 2.5]])
    assert aq.compute("close", panel).iloc[0].tolist() == [100, 3]
    assert aq.compute("high - low", panel).iloc[0].tolist() == [5, 1]


def test_numbers_serve_wherever_a_series_does():
    assert series("ts_sum(2, 2) + rank(7) + 2 ^ 3 + log(1) + (1 < 2)", [0, 0])[1] == 13.5


def test_a_result_is_the_callers_to_change():
    panel = panel_of(close=[1, 2])
    for frame in (aq.compute("close", panel), panel["close"]):
        frame.iloc[0, 0] = 9
    assert panel["close"].iloc[0, 0] == 1


@pytest.mark.parametrize("formula", ["rank(close)", "zscore(close)", "rank(is_nan(ts_delay(close, 1)) + 1)"])
def test_a_symbol_that_joins_later_changes_no_earlier_cross_section(formula, tmp_path):
    close = walk(10, 6)
    alone = aq.compute(formula, panel_of(close=close[:, :5]))
    spans = pd.DataFrame({"symbol": [f"S{j:04}" for j in range(6)], "start": ["2015-01-01"] * 5 + ["2015-01-07"]})
    spans.assign(end="").to_csv(tmp_path / "members.csv", index=False)
    joins = panel_of(close=close, card={"universe": tmp_path / "members.csv"})
    close[:4, 5] = np.nan
    for panel in (joins, panel_of(close=close)):
        result = aq.compute(formula, panel)
        pd.testing.assert_frame_equal(result.iloc[:4, :5], alone.iloc[:4])
        assert result.iloc[:, 5].notna().tolist() == [False] * 4 + [True] * 6


def test_a_logarithm_is_within_one_float32_of_the_truth():
    x = np.random.default_rng(0).integers(1, 0x7F80_0000, 40_000, np.int32).view(np.float32)
    x = np.concatenate([x, 1 + np.arange(-5_000, 5_000, dtype=np.float32) / 2**14]).reshape(-1, 100)
    np.testing.assert_array_max_ulp(
        aq.compute("log(x)", panel_of(x=x)).to_numpy(), np.log(x.astype(float)).astype("f4")
    )
    np.testing.assert_array_equal(series("log(x)", [1, 0, -1, np.nan]), [0, np.nan, np.nan, np.nan])


def test_a_perfect_correlation_is_exactly_one():
    assert set(series("abs(ts_corr(x, x * x, 2))", walk(500, 1))[1:]) == {1}


def test_a_power_is_within_one_float32_of_the_truth_and_exact_where_it_can_be():
    rng = np.random.default_rng(0)
    x = rng.integers(1, 0x7F80_0000, (300, 100), np.int32).view(np.float32)
    x[150:] = 1 + rng.normal(size=(150, 100)) / 10.0 ** rng.integers(1, 7, (150, 100))
    y = (rng.uniform(-140, 127, x.shape) / np.log2(np.where(x == 1, 2, x))).astype(np.float32)
    got = aq.compute("x ^ y", panel_of(x=x, y=y)).to_numpy()
    np.testing.assert_array_max_ulp(got, (x.astype(float) ** y).astype(np.float32))
    x, y = np.meshgrid([-3, -1, 0, 0.5, 1, 2, 9, np.nan], [-2, -1, 0, 0.5, 1, 2, 3, 7, 1e30, -1e30, np.nan])
    with np.errstate(all="ignore"):
        expected = (x**y + 0 * x * y).astype(np.float32)
    expected[np.isinf(expected)] = np.nan
    np.testing.assert_array_equal(aq.compute("x ^ y", panel_of(x=x, y=y)), expected)
