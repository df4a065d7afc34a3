"""FASTEXPR as people write it: variables, comments, named arguments, options and groups."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import aqua_kit as aq
from aqua_kit.formula.parser import Language, check_syntax
from aqua_kit.formula.shorthands import SHORTHANDS
from tests.markets import long_frame, panel_of, walk

LANGUAGE = Language(["close", "open", "volume", "returns"], has_sectors=True, groups=["industry"])


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("d = 4 * 5;\nAvg = ts_mean(close, d);  # slow\nrank(avg - close);", "rank(ts_mean(close, 20) - close)"),
        ("/* costs $5\n */ a = close; // one\n a = a / open;; alpha = -a", "-(close / open)"),
        ("returns = close / open; ts_sum(returns, 2)", "ts_sum(close / open, 2)"),
        ("winsorize(ts_backfill(close, lookback = 5), std = 3)", "winsorize(ts_backfill(close, 5), 3)"),
        ("rank(decay_linear(close, d=5, dense=false), rate=0)", "rank(ts_decay_linear(close, 5))"),
        ("max(open, 2, close)", "max(max(open, 2), close)"),
        ("ts_median(close, 5)", "ts_percentile(close, 5, 0.5)"),
        ("ts_regression(close, open, 9, lag=1, rettype=2)", "ts_beta(close, ts_delay(open, 1), 9)"),
        ("ts_regression(close, ts_step(1), 9, rettype=2)", "ts_slope(close, 9)"),
        ("trade_when(volume > adv20, close, -1)", "trade_when(ts_mean(volume, 20) < volume, close, -1, 252)"),
        ("g = densify(industry); group_rank(close, g)", "group_rank(close, industry)"),
        ("group_neutralize(close, market)", "normalize(close)"),
        ("group_mean(close, group=sector)", "group_mean(close, 1, sector)"),
        ("group_mean(close, weight=volume, group=market)", "group_mean(close, volume, market)"),
        ("group_sum(close, group_cartesian_product(market, sector))", "group_sum(close, sector)"),
        ("bucket(close, buckets='.1, .2, .3, .4')", 'bucket(close, range="0.1,0.4,0.1")'),
        ("bucket(close, range=“0, 1, 0.4”)", 'bucket(close, buckets="0,0.4,0.8")'),
        ("ts_percentile(close, 5, 0.123456789) - (2 + 3)", "ts_percentile(close, 5, 0.123456789) - (2 + 3)"),
    ],
)
def test_equal_formulas_have_one_text(written, canonical):
    assert LANGUAGE.parse(written).text == canonical
    check_syntax(written)


@pytest.mark.parametrize(
    ("formula", "marked", "says"),
    [
        ("a = close;\nb = rank(clsoe);\nb", "clsoe", "Did you mean close?"),
        ("a = close\nrank(a)", "rank", "ends with a semicolon"),
        ("rank(close); rank(open)", "rank(close)", "Only the last statement"),
        ("close = open", "close = open", "Equality is written =="),
        ("if_else(close = open, 1, 0)", "close = open", "Equality is written =="),
        ("lag = 1 - 2; ts_delay(close, lag)", "lag", "would read a later bar"),
        ("ts_regression(close, open, 5, lag=-1)", "-1", "would read a later bar"),
        ("winsorize(close, sd=4)", "winsorize(close, sd=4)", "no argument named sd"),
        ("rank(close, 20)", "rank(close, 20)", "takes 1 argument, not 2"),
        ("add(close, open, true)", "true", "must be given by name"),
        ("Ref(close, 1)", "Ref", "write each field with a $"),
        ("group_rank(close, subindustry)", "subindustry", "no grouping subindustry, only market, sector, industry"),
        ("close * sector", "sector", "a grouping, where a formula is needed"),
        ("close * ts_step(1)", "ts_step(1)", "memorise dates"),
        ("bucket(close, range='0,1,1e-9')", "bucket(close, range='0,1,1e-9')", "up to 200 rising edges"),
        ("ts_ema(close, 5000)", "5000", "from 1 to 1,428"),
        ("close /* open", "*", "comment is not closed"),
    ],
)
def test_errors_point_at_the_place(formula, marked, says):
    with pytest.raises(aq.AquaError) as error:
        LANGUAGE.parse(formula)
    line, carets, message = str(error.value).split("\n")
    assert line[carets.index("^") : len(carets)] == marked
    assert says in message


def test_variables_and_shorthands_count_toward_the_limits():
    for formula in ("a = close;" + "a = a * a;" * 99 + "a", "s_log_1p(" * 20 + "close" + ")" * 20):
        with pytest.raises(aq.AquaError, match="1,000 terms"):
            LANGUAGE.parse(formula)


X, Y = (pd.DataFrame(np.random.default_rng(seed).normal(size=(30, 8)).round(2)) for seed in (0, 1))
GAPPY = X.mask(Y > 1)
PANEL = panel_of(x=X, y=Y, gappy=GAPPY, card={"sectors": {f"S{j:04}": "ab"[j % 2] for j in range(8)}})
W, SLOPE = X.rolling(5), Y.rolling(5).cov(X) / X.rolling(5).var()
FIT = Y.rolling(5).mean() + SLOPE * (X - W.mean())
SST, R2, RANK = Y.rolling(5).var() * 4, W.corr(Y) ** 2, (X.rank(axis=1) - 1) / 7


def by_sector(frame, how):
    return frame.T.groupby(np.arange(8) % 2).transform(how).T


def down(row):
    return np.asarray(row)[:, None]


MEANINGS = {
    "add(gappy, y, 1, filter=true)": GAPPY.fillna(0) + Y + 1,
    "subtract(y, gappy, filter=true)": Y - GAPPY.fillna(0),
    "multiply(gappy, y, filter=true)": GAPPY.fillna(1) * Y,
    "min(x, y, 0) + max(x, y, 0)": np.minimum(X, Y).clip(upper=0) + np.maximum(X, Y).clip(lower=0),
    "exp(x)": np.exp(X),
    "sigmoid(x * 100)": 1 / (1 + np.exp(-X * 100)),
    "tanh(x * 100) + tanh(y)": np.tanh(X * 100) + np.tanh(Y),
    "s_log_1p(x)": np.sign(X) * np.log1p(X.abs()),
    "log_diff(x + 9)": np.log(X + 9).diff(),
    "ceiling(x) + 10 * round(x + 0.001)": np.ceil(X) + 10 * (X + 0.001).round(),
    "fraction(x)": np.modf(X)[0],
    "purify(pasteurize(gappy))": GAPPY,
    "is_not_nan(gappy) + is_finite(gappy)": 2 * GAPPY.notna(),
    "nan_mask(x, y)": X.mask(Y < 0),
    "to_nan(floor(x), value=-1)": np.floor(X).replace(-1, np.nan),
    "to_nan(gappy, 3, reverse=true)": GAPPY.fillna(3),
    "left_tail(right_tail(x, minimum=-1), maximum=1)": X.mask(X.abs() > 1),
    "tail(x, lower=-1, upper=1, newval=9)": X.mask(X.abs() < 1, 9),
    "clamp(x, lower=-1, upper=0.5)": X.clip(-1, 0.5),
    "bucket(x, buckets='-1,0,1', skipBoth=true)": np.ceil(X.mask((X <= -1) | (X > 1))) + 1,
    "bucket(gappy, buckets='0', NaNGroup=true)": (GAPPY > 0) + 2 * GAPPY.isna(),
    "ts_median(x, 5) + ts_percentage(x, 5, percentage=0.3)": W.median() + W.quantile(0.3),
    "ts_count_nans(gappy, 5)": GAPPY.isna().rolling(5).sum(),
    "ts_av_diff(x, 5)": X - W.mean(),
    "ts_min_diff(x, 5) * ts_max_diff(y, 5)": (X - W.min()) * (Y - Y.rolling(5).max()),
    "ts_min_max_diff(x, 5) - ts_min_max_cps(x, 5)": 3 * X - 1.5 * (W.min() + W.max()),
    "ts_ir(x, 5)": W.mean() / W.std(),
    "ts_returns(x + 9, 2)": (X + 9).pct_change(2),
    "ts_rank(x, 5, constant=-0.5)": (W.rank() - 1) / 4 - 0.5,
    "ts_scale(x, 5, constant=1)": (X - W.min()) / (W.max() - W.min()) + 1,
    "ts_quantile(x, 5)": norm.ppf(0.2 + (W.rank() - 1) / 4 * 0.6),
    "ts_decay_linear(x, 2, dense=true)": (2 * X + X.shift()) / 3,
    "ts_decay_exp_window(x, 5)": W.mean(),
    "ts_backfill(gappy, d=2)": GAPPY.ffill(limit=1),
    "kth_element(floor(x), 3, k=1, ignore='NAN 0')": np.floor(X).replace(0, np.nan).ffill(limit=2),
    "last_diff_value(x > 0, 30)": (X <= 0).where(((X > 0) != (X.iloc[0] > 0)).cummax()),
    "ts_regression(y, x, 5, rettype=0)": Y - FIT,
    "ts_regression(y, x, 5, rettype=1)": FIT - SLOPE * X,
    "ts_regression(y, x, 5, rettype=3)": FIT,
    "ts_regression(y, x, 5, rettype=4)": SST * (1 - R2),
    "ts_regression(y, x, 5, rettype=5)": SST,
    "ts_regression(y, x, 5, rettype=6)": R2,
    "ts_regression(y, x, 5, rettype=7)": SST * (1 - R2) / 3,
    "ts_corr(ts_step(1), x, 5)": W.corr(X.index.to_series()),
    "ts_vector_neut(x, y, 5)": X - Y * (X * Y).rolling(5).sum() / (Y * Y).rolling(5).sum(),
    "rank(x, rate=0)": RANK,
    "normalize(x, useStd=true, limit=1)": ((X - down(X.mean(axis=1))) / down(X.std(axis=1))).clip(-1, 1),
    "scale(x, scale=4)": 4 * X / down(X.abs().sum(axis=1)),
    "scale(x, longscale=2, shortscale=3)": (2 * X / down(X[X > 0].sum(axis=1))).where(
        X > 0, -3 * X / down(X[X < 0].sum(axis=1))
    ),
    "winsorize(x)": X,
    "quantile(x, driver=gaussian, sigma=2)": 2 * norm.ppf(1 / 8 + RANK * 6 / 8),
    "quantile(x, driver='uniform')": RANK - 0.5,
    "scale_down(x, constant=1)": (X - down(X.min(axis=1))) / down(X.max(axis=1) - X.min(axis=1)) - 1,
    "regression_proj(y, x)": [np.polyval(np.polyfit(x, y, 1), x) for x, y in zip(X.values, Y.values, strict=True)],
    "vector_proj(x, y)": Y * down((X * Y).sum(axis=1) / (Y * Y).sum(axis=1)),
    "group_count(gappy, densify(sector))": by_sector(GAPPY, "count"),
    "group_scale(x, sector)": (X - by_sector(X, "min")) / (by_sector(X, "max") - by_sector(X, "min")),
    "group_normalize(x, sector)": X / by_sector(X.abs(), "sum"),
    "group_extra(gappy, 1, sector)": GAPPY.fillna(by_sector(GAPPY, "mean")),
    "group_vector_proj(x, y, sector)": Y * by_sector(X * Y, "sum") / by_sector(Y * Y, "sum"),
    "group_vector_neut(x, y, sector)": X - Y * by_sector(X * Y, "sum") / by_sector(Y * Y, "sum"),
    "group_mean(x, group_cartesian_product(sector, y > 0))": (
        by_sector(X[Y > 0], "mean").where(Y > 0, by_sector(X[Y <= 0], "mean"))
    ),
}


@pytest.mark.parametrize("formula", MEANINGS)
def test_a_shorthand_matches_pandas(formula):
    np.testing.assert_allclose(aq.compute(formula, PANEL), np.array(MEANINGS[formula], float), rtol=1e-4, atol=1e-5)


def series(formula, **fields):
    return aq.compute(formula, panel_of(**fields)).to_numpy()[:, 0]


def test_every_shorthand_is_tried():
    below = {"trade_when", "hump", "days_from_last_change"}
    assert {name for name in SHORTHANDS if not any(f"{name}(" in formula for formula in MEANINGS)} == below


def test_trade_when_holds_until_the_exit_or_the_limit():
    fields = {"c": [0, 1, 0, np.nan, 1, 1, 0, 0, 0], "x": range(9), "z": [0, 0, 0, 0, 1, 0, 0, 0, 0]}
    np.testing.assert_array_equal(series("trade_when(c, x, z)", **fields), [np.nan, 1, 1, 1, np.nan, 5, 5, 5, 5])
    np.testing.assert_array_equal(series("trade_when(c, x, -1, 3)", **fields)[4:], [4, 5, 5, 5, np.nan])


def test_days_from_last_change():
    got = series("days_from_last_change(x, 3)", x=[5, 5, 6, 6, 6, 6, 6, 7])
    np.testing.assert_array_equal(got, [np.nan, np.nan, 0, 1, 2, 3, 3, 0])


def test_hump_moves_by_a_share_of_the_book_and_starts_afresh_on_the_same_dates_in_any_panel():
    panel = panel_of(x=[[1, 1], [1.25, 0.75], [2, 0], [2, 0]])
    assert aq.compute("hump(x, 0.125)", panel).to_numpy().tolist() == [[1, 1], [1, 1], [1.25, 0.75], [1.5, 0.5]]
    panel = panel_of(x=walk(600, 2))
    whole = aq.compute("hump(x, hump=0.001)", panel)
    afresh = whole.index[(whole == panel["x"]).all(axis=1)]
    assert list(afresh.strftime("%F")) == ["2015-01-01", "2015-07-16", "2016-03-24", "2016-12-01"]
    assert aq.compute("hump(x, hump=0.001)", panel.bars(50))[afresh[1] :].equals(whole[afresh[1] :])


def test_any_text_column_groups_as_on_a_symbols_first_row(tmp_path):
    frame = long_frame(close=[[1, 2, 4, 8]] * 2).assign(Country=[*"aabb", *"abab"], market=["x", "y", "y", None] * 2)
    (tmp_path / "sectors.csv").write_text("symbol,sector,Sub Industry\nS0000,s,u\nS0001,s,v\nS0002,s,v\nS0003,t,v\n")
    panel = aq.read_panel(frame, sectors=tmp_path / "sectors.csv")
    expected = {"country": [3, 3, 12, 12], "sub_industry": [1, 14, 14, 14], "market_group": [1, 6, 6, np.nan]}
    expected |= {"market": [15] * 4, "sector": [7, 7, 7, 8], "group_cartesian_product(sector, country)": [3, 3, 4, 8]}
    for grouping, sums in expected.items():
        np.testing.assert_array_equal(aq.compute(f"group_sum(close, {grouping})", panel).iloc[-1], sums)


@pytest.mark.parametrize("header", ["Status", "list_status", "isdelisted", "Delisting Reason", "costat", "上市状态"])
def test_a_text_column_that_tells_who_survives_is_no_grouping(tmp_path, header):
    """The size of a symbol's group would tell a formula that it is to be delisted."""
    frame = long_frame(close=[[1, 2, 4]] * 2).assign(country=[*"aab"] * 2)
    assert list(aq.read_panel(frame.assign(**{header: [*"YYN"] * 2})).groups) == ["country"]
    (table := tmp_path / "sectors.csv").write_text(f"symbol,sector,{header}\nS0000,s,Y\nS0002,s,N\n", encoding="utf-8")
    assert list(aq.read_panel(frame, sectors=table).groups) == ["country"]


@pytest.mark.parametrize("x", ["open", "ts_step(1)"])
@pytest.mark.parametrize("rettype", [0, 2, 4, 5, 7])
def test_a_regression_fits_a_constant_stretch_without_error(x, rettype):
    close = walk(40, 6)
    close[10:30] = close[10]
    values = aq.compute(f"ts_regression(close, {x}, 5, rettype={rettype})", panel_of(close=close, open=walk(40, 6)))
    assert (values.iloc[14:30] == 0).all().all() and values.iloc[4:].notna().all().all()
