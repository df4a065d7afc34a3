"""Qlib's expressions, against its definitions in pandas. `benchmarks/qlib_dialect.py` compares with pyqlib itself."""

import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.formula.libraries import library
from aqua_kit.formula.parser import Language
from aqua_kit.formula.qlib import QLIB
from aqua_kit.formula.qlib_export import RANKED, TIES, TWINS, export
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.formula.units import reads_price_level
from tests.markets import ohlcv

# Whole prices, so that extremes tie.
PANEL = aq.read_panel(ohlcv(120, 6).round({"open": 0, "high": 0, "low": 0, "close": 0}))
LANGUAGE = Language.of(PANEL)
X, Y = PANEL["high"].astype(float), PANEL["close"].astype(float)
W, TIME = X.rolling(6), X.rank(method="first").mul(0).add(np.arange(len(X)), axis=0)
SLOPE = W.cov(TIME) / 3.5

MEANINGS = {
    "Abs(Sub($close, $high)) * Sign(Log($close / 50))": (X - Y).abs() * np.sign(np.log(Y / 50)),
    "Div(Add(Mul($high, 2), Power($close, 0.5)), -$close ** 2)": (2 * X + Y**0.5) / -(Y**2),
    "Greater($close, 50) - Less($high, 50)": Y.clip(lower=50) - X.clip(upper=50),
    "If(And(Gt($close, 48), Le($high, 52)), $high, 0)": X.where((Y > 48) & (X <= 52), 0),
    "Or(Lt($close, 48), Not(Ge($high, 52))) + Eq($close, $high) * 2 + Ne($close, 50) * 4": (
        ((Y < 48) | (X < 52)) + (X == Y) * 2 + (Y != 50) * 4
    ),
    "($close > 50) | ($close < 45) & ($high == $close)": (Y > 50) | (Y < 45) & (X == Y),
    "Ref($high, 2 * 3) + Delta($high, 2)": X.shift(6) + X.diff(2),
    "Sum($high, 6) + Mean($high, 6) + Count($high, 6)": W.sum() + W.mean() + 6,
    "Std($high, 6) + Var($high, 6)": W.std() + W.var(),
    "Skew($high, 6)": W.skew().where(W.std() > 1e-4),
    "Kurt($high, 6)": W.kurt().where(W.std() > 1e-4),
    "Max($high, 6) / Min($high, 6)": W.max() / W.min(),
    "IdxMax($high, 6)": W.apply(np.argmax, raw=True) + 1,
    "IdxMin($high, 6)": W.apply(np.argmin, raw=True) + 1,
    "Med($high, 6) + Quantile($high, 6, 0.8)": W.median() + W.quantile(0.8),
    "Mad($high, 6)": W.apply(lambda w: np.abs(w - w.mean()).mean(), raw=True),
    "Rank($high, 6)": W.rank(pct=True),
    "Slope($high, 6)": SLOPE,
    "Resi($high, 6)": X - W.mean() - 2.5 * SLOPE,
    "Rsquare($high, 6)": (W.corr(TIME) ** 2).where(W.std() > 1e-4),
    "Cov($high, $close, 6)": W.cov(Y),
    "Corr($high, $volume, 6)": W.corr(PANEL["volume"].astype(float)).where(W.std() > 1e-4),
    "WMA($high, 6)": W.apply(lambda w: np.mean(w * np.arange(1, 7) / 21), raw=True),
    "EMA($high, 6)": X.ewm(span=6, min_periods=6).mean(),
    "Mean($high, 0.3)": X.ewm(alpha=0.3, min_periods=6).mean(),
    "Rolling($high, 6, 'median')": W.median(),
}


@pytest.mark.parametrize("formula", MEANINGS)
def test_values_are_qlibs_once_the_windows_are_full(formula):
    np.testing.assert_allclose(aq.compute(formula, PANEL), MEANINGS[formula].astype(float), rtol=1e-5, atol=1e-5)


def test_every_operator_is_tried():
    assert all(any(f"{form.name}(" in formula for formula in MEANINGS) for form in QLIB.values())


@pytest.mark.parametrize(
    ("qlib", "ours"),
    [
        ("Mean($close, 5)/$Close  # a comment", "ts_mean(close, 5) / close"),
        ("Greater($open, $close)", "max(close, open)"),
        ("Max($close, 20)", "ts_max(close, 20)"),
        ("group_rank(ref($close, 1), market)", "rank(ts_delay(close, 1))"),
    ],
)
def test_equal_formulas_are_one_tree(qlib, ours):
    assert LANGUAGE.parse(qlib) == LANGUAGE.parse(ours)


def test_only_a_dollar_marks_the_dialect():
    assert LANGUAGE.parse("Max(close, 20) # $close").text == "max(close, 20)"
    assert LANGUAGE.parse("Greater(close, open)").text == "open < close"


def test_a_series_compared_with_itself_tests_for_a_missing_value():
    assert LANGUAGE.parse("If($close == $close, $close, $open)").text == "if_else(!is_nan(close), close, open)"
    assert LANGUAGE.parse("Ne(Ref($close, 1), Ref($close, 1))").text == "is_nan(ts_delay(close, 1))"
    assert LANGUAGE.parse("close != close").text == "close != close"


@pytest.mark.parametrize(
    ("formula", "marked", "says"),
    [
        ("Ref($close, -2)/Ref($close, -1) - 1", "-2", "would read a later bar"),
        ("Delta($close, 1 - 2)", "1 - 2", "would read a later bar"),
        ("Ref($close, 0)", "0", "first bar that was loaded"),
        ("Mean($close, 0)", "0", "first bar that was loaded"),
        ("Mean($close, -5)", "Mean($close, -5)", "whole number of bars from 1"),
        ("Rank($close)", "Rank($close)", "group_rank(x, market)"),
        ("Max($open, $close)", "$close", "Greater(x, y) is the greater of two"),
        ("max($close, 5)", "max", "means different things"),
        ("RANK($close, 5)", "RANK", "means different things"),
        ("$close / open", "open", "Write $open"),
        ("$close / $factor", "$factor", "leak information about later bars"),
        ("$clsoe", "$clsoe", "Did you mean close?"),
        ("Maen($close, 5)", "Maen", "Did you mean Mean?"),
        ("$close ^ 2", "^", "x ** y"),
        ("$close // 2", "/", "comment starts with #"),
        ("$close > 1 & $open > 1", ">", "(a < b) & (b < c)"),
        ("P($$roe_q)", "P", "extras"),
        ("ChangeInstrument('SH000300', $close)", "ChangeInstrument", "another symbol"),
        ("TResample($close, 'W', 'last')", "TResample", "look-ahead"),
    ],
)
def test_errors_point_at_the_place(formula, marked, says):
    with pytest.raises(aq.AquaError) as error:
        LANGUAGE.parse(formula)
    line, carets, message = str(error.value).split("\n")
    assert line[carets.index("^") : len(carets)] == marked
    assert says in message


def test_qlibs_guard_on_a_divisor_is_no_price_level():
    assert not reads_price_level(LANGUAGE.parse("($close-$open)/($high-$low+1e-12)"))
    for formula in ("$close/($high+1e-2)", "$close/($close*1e-12+1e-12)", "1/($close+1e-12)"):
        assert reads_price_level(LANGUAGE.parse(formula))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("-ts_sum(returns, 5)", "0-Sum(($close/Ref($close, 1)-1), 5)"),
        ("max(close, open) ^ -2", "Power(Greater($close, $open), (-2))"),
        ("(open < close) - !volume", "If(Lt($open, $close), 1.0, 0.0)-If(Not(Ne($volume, 0)), 1.0, 0.0)"),
        ("ts_delta(close, 0)", "$close*0"),
        ("-(rank(volume) - 0.5)", "0-$volume" + RANKED),
        ("ts_arg_max(high, 5)", "5-IdxMax($high, 5)" + TIES),
    ],
)
def test_known_exports(ours, theirs):
    assert export(LANGUAGE.parse(ours)) == theirs


@pytest.mark.parametrize(
    ("formula", "says"),
    [("rank(close) * ts_product(open, 2)", "no equivalent of rank, ts_product"), ("close * log(2)", "plain number")],
)
def test_what_qlib_cannot_compute_is_named(formula, says):
    with pytest.raises(aq.AquaError, match=says):
        export(LANGUAGE.parse(formula))


def test_an_export_read_back_gives_the_same_values():
    panel = aq.read_panel(ohlcv(90, 3))
    words = {"x": "log(volume / 2e4)", "y": "high / close", "c": "open < close", "n": 9, "lag": 2, "span": 9, "q": 0.3}
    texts = [f"{name}({', '.join(str(words[it]) for it in OPERATORS[name].arguments)})" for name in TWINS]
    for node in [*map(LANGUAGE.parse, texts), *library("alpha158").allowed(LANGUAGE).values()]:
        theirs, ours = aq.compute(export(node), panel), aq.compute(node.text, panel)
        np.testing.assert_allclose(theirs, ours, rtol=1e-4, atol=1e-4, err_msg=node.text)
