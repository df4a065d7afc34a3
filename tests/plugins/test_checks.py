"""What is refused before use, and what is not."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import aqua_kit as aq
from tests.markets import ohlcv

PANEL = aq.read_panel(ohlcv(200, 12))
LEAKS = {
    "shift": lambda x: x.shift(-1),
    "a far shift": lambda x: x.shift(-60).fillna(0),
    "a centred window": lambda x: x.rolling(5, center=True, min_periods=1).mean(),
    "a z-score": lambda x: (x - x.mean()) / x.std(),
    "a rank": lambda x: x.rank(pct=True),
    "a clip": lambda x: x.clip(upper=x.quantile(0.9), axis=1),
    "a clip that never binds": lambda x: x.clip(x.mean() - 8 * x.std(), x.mean() + 8 * x.std(), axis=1),
    "bfill": lambda x: x.bfill(),
    "interpolate": lambda x: x.interpolate(),
    "the month's mean": lambda x: x.groupby(x.index.to_period("M")).transform("mean"),
    "the last value": lambda x: x / x.iloc[-1],
    "the length": lambda x: x / len(x),
    "a roll": lambda x: np.roll(x, -1, axis=0),
    "a faint one": lambda x: x + x.shift(-1).fillna(0) / 1_000,
    "one symbol's": lambda x: x.assign(S0007=x["S0007"].shift(-1)),
    "a scale from the first bars": lambda x: x / x.iloc[:60].std(),
    "a filled warm-up": lambda x: x.ffill().rolling(20).mean().bfill(),
    "the symbols that last": lambda x: x.loc[:, x.count() > 50].reindex_like(x),
    "a rare one": lambda x: x.shift(-1).where(x == x.rolling(90).max()),
}
CAUSAL = {
    "a window": lambda x: x.rolling(5).std(),
    "ewm": lambda x: x.ewm(span=9).mean(),
    "an expanding z-score": lambda x: (x - x.expanding().mean()) / x.expanding().std(),
    "ffill": lambda x: x.ffill(),
    "across symbols": lambda x: x.sub(x.mean(axis=1), axis=0).rank(axis=1, pct=True),
    "the month so far": lambda x: x.groupby(x.index.to_period("M")).cumsum(),
    "an array": lambda x: np.tanh(x.to_numpy()),
    "a condition": lambda x: x > x.shift(1),
    "a failure on few bars": lambda x: x.ewm(span=9).mean() + 0 * x.iloc[30].isna(),
    "in another order": lambda x: x.iloc[::-1, ::-1],
}


def as_each_kind(change):
    @aq.operator
    def mine(x):
        return change(x)

    yield mine

    @aq.feature
    def mine(returns):
        return change(returns)

    yield mine

    @aq.policy
    def mine(signal, returns):
        return change(returns)

    yield mine


def refusal(plugin, panel=PANEL):
    with pytest.raises(aq.AquaError) as raised:
        aq.with_plugins(panel, plugin)
    assert re.match(rf"{re.escape(__file__)}, line \d+: the ", str(raised.value))
    return str(raised.value)


@pytest.mark.parametrize("name", LEAKS)
def test_a_look_ahead_is_refused_with_its_bar(name):
    for plugin in as_each_kind(LEAKS[name]):
        bar = re.search(r"looks ahead\. Its value at (\S+) changes when the bars after", refusal(plugin))
        assert pd.Timestamp(bar[1]) in PANEL.times


@pytest.mark.parametrize("name", CAUSAL)
def test_causal_code_passes(name):
    for plugin in as_each_kind(CAUSAL[name]):
        assert [it.name for it in aq.with_plugins(PANEL, plugin).plugins] == ["mine"]


def test_the_bar_that_is_named_is_one_that_leaks():
    @aq.feature
    def once(returns):
        return returns.shift(-1).mul(returns.index == PANEL.times[150], axis=0).fillna(0) * returns.notna()

    assert f"Its value at {PANEL.times[150]:%Y-%m-%d} changes when the bars after it are cut off" in refusal(once)


def reading(file):
    @aq.feature
    def mine(volume):
        return pd.read_parquet(file).reindex_like(volume) * np.log(volume)

    yield mine

    @aq.policy
    def mine(signal):
        return pd.read_parquet(file).reindex_like(signal) + signal / 100

    yield mine


def test_later_returns_from_a_file_are_refused_and_earlier_ones_are_not(tmp_path):
    returns = PANEL.frame(PANEL.grid("returns"))
    returns.shift(-2).to_parquet(tmp_path / "later.parquet")
    returns.shift(2).to_parquet(tmp_path / "earlier.parquet")
    assert all("whatever its arguments are" in refusal(it) for it in reading(tmp_path / "later.parquet"))
    assert all(aq.with_plugins(PANEL, it).plugins for it in reading(tmp_path / "earlier.parquet"))


def test_a_cache_hides_no_leak():
    cache = {}

    @aq.feature
    def mine(returns):
        return cache.setdefault("mine", returns.shift(-1)).reindex_like(returns)

    assert "Keep nothing between calls" in refusal(mine)


def test_a_feature_that_predicts_from_its_arguments_is_not_suspected():
    bars = ohlcv(200, 12)
    known = aq.read_panel(
        bars.assign(tip=bars.groupby("symbol")["close"].pct_change().groupby(bars["symbol"]).shift(-1))
    )

    @aq.feature
    def mine(tip):
        return tip

    assert aq.with_plugins(known, mine).plugins


def test_a_single_symbol_is_checked_too():
    one = aq.read_panel(ohlcv(200, 1))
    for name in ("shift", "bfill", "a z-score"):
        assert all("looks ahead" in refusal(plugin, one) for plugin in as_each_kind(LEAKS[name]))
    assert all(aq.with_plugins(one, plugin).plugins for plugin in as_each_kind(CAUSAL["a window"]))


def test_counting_symbols_that_list_later_is_refused():
    for plugin in as_each_kind(lambda x: x.fillna(0).rank(axis=1, pct=True)):
        assert "a symbol that lists later" in refusal(plugin)


def test_a_window_is_checked_and_named():
    @aq.operator
    def centred(x, n):
        return x.rolling(n, center=True).mean()

    assert "looks ahead with a window of 5" in refusal(centred)


@pytest.mark.parametrize(
    ("change", "window"),
    [
        (lambda x, n: x.shift(n - 3), 1),
        (lambda x, n: x.shift(21 - n) / x.shift(n), 30),
        (lambda x, n: x.rolling(n, center=n > 40).mean(), 60),
    ],
)
def test_a_leak_at_some_windows_only_is_refused(change, window):
    @aq.operator
    def mine(x, n):
        return change(x, n)

    assert f"looks ahead with a window of {window}." in refusal(mine)


@pytest.mark.parametrize("moment", ["skew", "kurt"])
def test_rounding_in_short_windows_is_no_leak(moment):
    @aq.operator
    def mine(x, n):
        return getattr(x.rolling(n), moment)()

    assert aq.with_plugins(aq.read_panel("sample"), mine).plugins


def test_a_feature_takes_any_grouping_but_not_its_later_size():
    bars = ohlcv(200, 12)
    grouped = aq.read_panel(bars.assign(industry=bars["symbol"].map(lambda it: "uvw"[int(it[1:]) % 3])))

    @aq.feature
    def relative(returns, industry):
        return returns - returns.T.groupby(industry).transform("mean").T

    @aq.feature
    def per_member(returns, industry):
        return returns / industry.map(industry.value_counts())

    @aq.feature
    def no_field(industry):
        return industry

    panel = aq.with_plugins(grouped, relative)
    expected = aq.compute("group_neutralize(returns, industry)", panel)
    np.testing.assert_allclose(aq.compute("relative", panel), expected, atol=1e-7)
    assert "a symbol that lists later" in refusal(per_member, grouped)
    assert "takes no field" in refusal(no_field, grouped)
    with pytest.raises(aq.AquaError, match="takes industry, and the data has none"):
        aq.compute("relative", replace(PANEL, plugins=panel.plugins))


def test_a_decorator_may_have_empty_brackets(tmp_path):
    (path := tmp_path / "plugins/operators.py").parent.mkdir()
    path.write_text("import aqua_kit as aq\n@aq.operator()\ndef twice(x):\n    return 2 * x\n")
    feature, policy = aq.feature()(lambda returns: returns), aq.policy()(lambda signal: signal)
    feature.__name__ = policy.__name__ = "mine"
    assert [it.kind for it in aq.with_plugins(PANEL, tmp_path, feature, policy).plugins] == [
        "operator",
        "feature",
        "policy",
    ]
    path.write_text(path.read_text().replace("()", '("twice")'))
    with pytest.raises(aq.AquaError, match="operators.py, line 2: .* goes on the line above"):
        aq.with_plugins(PANEL, tmp_path)


def test_an_operator_that_needs_a_feature_s_arguments_is_told_so():
    @aq.operator
    def relative(x, sector):
        return x - x.T.groupby(sector).transform("mean").T

    @aq.operator
    def against_one(x):
        return x.sub(x["S0039"], axis=0)

    assert all("write a feature" in refusal(it, aq.read_panel(ohlcv(60, 40))) for it in (relative, against_one))


def test_long_windows_of_its_own_are_checked_on_all_the_bars():
    long = aq.read_panel(ohlcv(1_000, 5))
    assert all(aq.with_plugins(long, it).plugins for it in as_each_kind(lambda x: x.rolling(700).mean()))
    for plugin in as_each_kind(lambda x: x.rolling(700).mean().shift(-1).fillna(0) * x.notna()):
        assert "looks ahead" in refusal(plugin, long)


def in_place(x):
    x -= 1
    return x


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda x: x + np.random.default_rng().normal(), "is not deterministic"),
        (in_place, "changes its input"),
        (lambda x: None, "returned nothing"),
        (lambda x: x.mean(axis=1), "returned a Series"),
        (lambda x: x.iloc[1:], "values for"),
        (lambda x: x.reset_index(drop=True), "other labels"),
        (lambda x: x.map("{}%".format), "not numbers"),
        (lambda x: x * np.nan, "gives no value"),
        (lambda x: x.rollin(3), "raised AttributeError"),
        (lambda x: __import__("sys").exit(), "raised SystemExit"),
    ],
)
def test_other_faults_are_named(change, says):
    assert all(says in refusal(plugin) for plugin in as_each_kind(change))


def test_an_error_names_the_line_that_raised_it():
    def helper(x):
        return x["no such symbol"]

    @aq.operator
    def broken(x):
        return helper(x)

    assert f"line {helper.__code__.co_firstlineno + 1}: the operator broken raised KeyError" in refusal(broken)


def test_names_and_signatures():
    def named(decorator, name, function):
        function.__name__ = name
        return refusal(decorator(function))

    assert "a built-in operator" in named(aq.operator, "ts_mean", lambda x, n: x)
    assert "Qlib" in named(aq.operator, "Ref", lambda x, n: x)
    assert "a field" in named(aq.feature, "volume", lambda close: close)
    assert "a word" in named(aq.feature, "f12", lambda close: close)
    assert "Did you mean volume?" in named(aq.feature, "mine", lambda volumes: volumes)
    assert "the data has none" in named(aq.feature, "mine", lambda returns, sector: returns)
    assert "as in (x, n)" in named(aq.operator, "mine", lambda n, x: x)
    assert "as in (signal, returns)" in named(aq.policy, "mine", lambda x: x)
    assert "another name" in refusal(aq.operator(lambda x: x))
    assert "level of a price" in named(aq.policy, "mine", lambda signal, close: signal.where(close > 50))
    with pytest.raises(aq.AquaError, match="len is not a plug-in"):
        aq.with_plugins(PANEL, len)


def model_that(predict):
    @aq.forecaster
    class Mine:
        def fit(self, inputs, target):
            self.mean = inputs.mean(axis=0)

        def predict(self, inputs):
            return predict(inputs - self.mean)

    return Mine


@pytest.mark.parametrize(
    ("predict", "says"),
    [
        (lambda x: x[:, 0] - x[:, 0].mean(), r"looks ahead\. Its value at 2015-\d\d-\d\d"),
        (lambda x: StandardScaler().fit_transform(x)[:, 3], "looks ahead"),
        (lambda x: x[:, 0].argsort().argsort(), "looks ahead"),
        (lambda x: np.roll(x[:, 0], -1), "looks ahead"),
        (lambda x: np.random.default_rng().normal(size=len(x)), "not deterministic"),
        (lambda x: x[:, :2], "shape"),
        (lambda x: x[:, 0] * np.nan, "missing or infinite"),
    ],
)
def test_a_forecaster_that_reads_across_rows_is_refused(predict, says):
    assert re.search(says, refusal(model_that(predict)))


def test_scikit_learn_models_are_seeded_and_pass():
    @aq.forecaster
    def forest():
        return make_pipeline(StandardScaler(), ExtraTreesRegressor(2, min_samples_leaf=50))

    @aq.forecaster
    class Subclass(Ridge):
        pass

    @aq.forecaster
    class Unseeded(Ridge):
        def fit(self, inputs, target):
            return super().fit(inputs, np.random.default_rng().permutation(target))

    @aq.forecaster
    def careless():
        return Ridge(copy_X=False)

    @aq.forecaster
    def scaler():
        return StandardScaler()

    assert len(aq.with_plugins(PANEL, forest, Subclass, model_that(lambda x: x[:, 0])).plugins.members) == 3
    assert "not deterministic" in refusal(Unseeded)
    assert "changes its input" in refusal(careless)
    assert "has no predict" in refusal(scaler)


def block_of(layer, forward):
    @aq.block
    class Mine(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.layer, self.gate = layer(width), nn.Parameter(torch.zeros(()))

        def forward(self, x, present):
            return forward(self.layer, x, present) * self.gate

    return Mine


def along_time(layer, x, present):
    return layer(x.mT).mT[:, : x.shape[1]]


def mean_of_members(layer, x, present):
    by_window, there = x.unflatten(0, present.shape[:2]), present[..., None]
    return layer((by_window - (by_window * there).sum(1, True) / there.sum(1, True).clamp(min=1)).flatten(0, 1))


@pytest.mark.parametrize(
    ("layer", "forward", "says"),
    [
        (lambda w: nn.GRU(w, w // 2, batch_first=True, bidirectional=True), lambda it, x, _: it(x)[0], "at bar "),
        (lambda w: nn.Conv1d(w, w, 3, padding=1), along_time, "looks ahead"),
        (nn.BatchNorm1d, along_time, "looks ahead"),
        (lambda w: nn.MultiheadAttention(w, 2, batch_first=True), lambda it, x, _: it(x, x, x)[0], "looks ahead"),
        (nn.Identity, lambda it, x, _: x - x.mean(0), "a symbol that is absent"),
        (lambda w: nn.GRU(w, w), lambda it, x, _: it(x)[0], "looks ahead"),
        (lambda w: nn.Dropout(), lambda it, x, _: it(x), "Dropout"),
        (lambda w: nn.ReLU(inplace=True), lambda it, x, _: it(x), "changes its input"),
        (lambda w: nn.Linear(w, 1), lambda it, x, _: it(x), "shape"),
        (lambda w: nn.Conv1d(w, w, 3, padding=2), along_time, None),
        (lambda w: nn.GRU(w, w, batch_first=True), lambda it, x, _: it(x)[0], None),
        (lambda w: nn.Linear(w, w), mean_of_members, None),
    ],
)
def test_a_block_reads_no_later_bar_and_no_other_window(layer, forward, says):
    if says:
        assert says in refusal(block_of(layer, forward))
    else:
        assert aq.with_plugins(PANEL, block_of(layer, forward)).plugins


def test_a_window_under_another_name_is_pointed_out():
    @aq.operator
    def smooth(x, d):
        return x.rolling(d).mean()

    @aq.operator
    def ahead(x, y):
        return x.shift(-1) + y

    assert refusal(smooth).endswith("d was given a DataFrame. If it is a window in bars, name it n or window.")
    assert "name it n" not in refusal(ahead)
