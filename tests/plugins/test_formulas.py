"""Plug-ins in a notebook: in formulas and books, on a panel that carries them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.agents.factors.policy.mutations import replaced, with_windows_scaled
from aqua_kit.brain import fastexpr
from aqua_kit.formula import qlib_export
from aqua_kit.formula.parser import Language
from aqua_kit.formula.units import reads_price_level
from aqua_kit.market import grids
from tests.markets import ohlcv

BARE = aq.read_panel(ohlcv(300, 12))


@aq.operator
def smooth(x, n):
    return x.ewm(span=n).mean()


@aq.operator
def spread(x, window=10):
    return x.rolling(window, min_periods=4).std()


@aq.operator
def place(x):
    return x.rank(axis=1)


@aq.feature
def Overnight(open, close):
    return (open / close.shift(1) - 1).rolling(3).mean()


@aq.feature
def level(close, universe):
    return np.log(close).where(universe)


@aq.policy
def by_risk(signal, returns):
    return np.sign(signal) / returns.rolling(20).std() / 1_000


PANEL = aq.with_plugins(BARE, smooth, spread, place, Overnight, level, by_risk)
LANGUAGE = Language.of(PANEL)
CLOSE, OPEN = PANEL["close"].astype(float), PANEL["open"].astype(float)


def assert_close(ours, theirs):
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-4, atol=1e-6)


def test_values_are_the_codes_in_either_dialect():
    expected = Overnight(OPEN, CLOSE).rolling(5).mean() * smooth(CLOSE.diff(), 9)
    assert_close(aq.compute("ts_mean(overnight, 5) * smooth(ts_delta(close, 1), n=9)", PANEL), expected)
    assert_close(aq.compute("Mean($overnight, 5) * smooth(Delta($close, 1), 9)", PANEL), expected)


def test_chunks_change_no_bit_although_its_memory_has_no_end(monkeypatch):
    formulas = ["ts_mean(smooth(returns, 200), 3) + overnight", "smooth(returns, 200)"]
    whole = aq.score(formulas, PANEL)
    monkeypatch.setattr(grids, "CHUNK_CELLS", 500)
    assert aq.score(["smooth(returns, 9)"], PANEL).notna().all().all()
    pd.testing.assert_frame_equal(aq.score(formulas, PANEL), whole)
    chunked = aq.score("smooth(returns, 20)", PANEL)
    assert chunked.iloc[0, 0] == pytest.approx(aq.score(smooth(PANEL["returns"].astype(float), 20), PANEL).iloc[0, 0])


def test_an_operator_across_symbols_sees_only_the_members():
    universe = PANEL.universe.copy()
    universe[:100, 0] = False
    assert_close(aq.compute("place(close)", replace(PANEL, universe=universe)), place(CLOSE.where(universe)))


def test_a_feature_reads_every_symbol_where_the_search_screens_on_a_few():
    @aq.feature
    def excess(returns):
        return returns.sub(returns["S0000"], axis=0)

    panel = aq.with_plugins(BARE, excess)
    assert_close(aq.compute("excess", panel.columns(np.array([3, 7]))), aq.compute("excess", panel).iloc[:, [3, 7]])


def test_nothing_is_registered():
    @aq.operator
    def smooth(x, n):
        return -x

    other = aq.with_plugins(BARE, smooth)
    assert_close(aq.compute("smooth(close, 5)", other), -CLOSE)
    assert_close(aq.compute("smooth(close, 5)", PANEL), CLOSE.ewm(span=5).mean())
    with pytest.raises(aq.AquaError, match="Unknown operator smooth"):
        aq.compute("smooth(close, 5)", BARE)


def test_a_tree_knows_what_its_plugins_read():
    tree = LANGUAGE.parse("smooth(OVERNIGHT, 10)")
    assert (tree.text, tree.fields, tree.lookback) == ("smooth(overnight, 10)", {"open", "close"}, 12)
    assert with_windows_scaled(tree, 2) == LANGUAGE.parse("smooth(overnight, 20)")
    assert replaced(tree, LANGUAGE.parse("open"), LANGUAGE.parse("high")).fields == tree.fields
    assert list(LANGUAGE.without(["open"]).features) == ["level"]
    levels = {
        **dict.fromkeys(
            ["overnight", "smooth(close, 5) / close", "spread(volume, 9) / volume", "place(returns)"], False
        ),
        **dict.fromkeys(["level", "smooth(close, 5)", "place(close)"], True),
    }
    assert {text: reads_price_level(LANGUAGE.parse(text)) for text in levels} == levels


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("smooth(close)", r"smooth\(x, n\) takes 2"),
        ("smooth(close, -1)", "whole number of bars"),
        ("spread(close, 3)", "at least 5 bars"),
        ("smoth(close, 3)", "Did you mean smooth"),
        ("overnigth", "Did you mean overnight"),
        ("overnight(close)", "without brackets"),
        ("smooth", "is an operator"),
    ],
)
def test_a_bad_call_is_explained(formula, says):
    with pytest.raises(aq.AquaError, match=says):
        aq.compute(formula, PANEL)


@pytest.mark.parametrize("export", [qlib_export.export, lambda tree: fastexpr.export(tree, {})])
def test_no_other_language_has_them(export):
    with pytest.raises(aq.AquaError, match="no equivalent of overnight"):
        export(LANGUAGE.parse("overnight"))


def test_a_policy_gives_the_whole_book():
    result = aq.backtest("-returns", PANEL, book={"weighting": "plugin/by_risk"})
    returns = PANEL["returns"].astype(float)
    assert_close(result.weights, by_risk(-returns, returns).fillna(0))
    assert "plugin/by_risk" in repr(result)
    assert (
        aq.backtest("-returns", PANEL, book={"weighting": "plugin/by_risk"}, costs={"no_short": ["S0001"]})
        .weights["S0001"]
        .min()
        == 0
    )
    for book, says in [({"side": "long_only"}, "goes short at 2015"), ({"weighting": "plugin/by_rsk"}, "Did you mean")]:
        with pytest.raises(aq.AquaError, match=says):
            aq.backtest("-returns", PANEL, book={"weighting": "plugin/by_risk"} | book)
