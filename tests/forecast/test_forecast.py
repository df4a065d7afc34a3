from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import aqua_kit as aq
from aqua_kit.errors import DataError
from aqua_kit.forecast.plain import plain_formulas, size_formulas
from aqua_kit.forecast.recipe import Input, Recipe, make_recipe
from aqua_kit.forecast.walk_forward import forecast
from aqua_kit.formula.parser import Language
from aqua_kit.formula.units import reads_price_level
from aqua_kit.metrics.labels import Label, forward_returns
from aqua_kit.metrics.target import method_for
from tests.markets import long_frame, ohlcv, panel_of, walk

LABEL = Label(horizon=1)


def recipe_for(panel, *inputs, label=LABEL, bars=None):
    method = method_for(len(panel.symbols))
    recipe = make_recipe(panel.bars(0, bars), label, method, Language.of(panel), inputs)
    return recipe.model_copy(update={"tree_rounds": 30})


def skill(signal, panel, start=0, label=LABEL):
    """The correlation with the label, over all cells."""
    pairs = np.array([signal[start:].ravel(), forward_returns(panel, label)[start:].ravel()])
    return np.corrcoef(pairs[:, np.isfinite(pairs).all(axis=0)])[0, 1]


def driven_by(drift, seed=0, **fields):
    """A market in which each bar's label is `drift` deviations, plus noise."""
    shocks = np.random.default_rng(seed).normal(size=drift.shape)
    shocks[2:] += drift[:-2]
    return panel_of(close=50 * np.cumprod(1 + 0.01 * shocks, axis=0), **fields)


def noise(bars, symbols, seed=1):
    return np.random.default_rng(seed).normal(size=(bars, symbols)).astype(np.float32)


def with_halts(symbols):
    """The first symbol is halted for 90 bars and reopens far lower, the second delists, and the third lists late."""
    frame = ohlcv(500, symbols, reversal=0.2)
    bar, column = np.divmod(np.arange(len(frame)), symbols)
    frame.loc[(column == 0) & (bar >= 350), ["open", "high", "low", "close"]] *= 0.7
    halted = (column == 0) & (bar >= 260) & (bar < 350)
    return frame[~(halted | ((column == 1) & (bar >= 310)) | ((column == 2) & (bar < 420)))]


@pytest.mark.parametrize(("bars", "symbols"), [(600, 30), (300, 8), (900, 3), (1_500, 1)])
def test_it_finds_reversal_from_closes_alone(bars, symbols):
    panel = panel_of(close=walk(bars, symbols, reversal=0.3))
    result = forecast(recipe_for(panel), panel, LABEL)
    assert np.isnan(result.signal[: result.first_bar]).all()
    assert np.isfinite(result.signal[result.first_bar :]).all()
    assert result.first_bar < bars / 2
    assert skill(result.signal, panel) > 0.15


@pytest.mark.parametrize("symbols", [3, 30])
def test_it_finds_nothing_in_a_random_walk(symbols):
    label, panel = Label(horizon=5), aq.read_panel(ohlcv(30_000 // symbols, symbols))
    assert abs(skill(forecast(recipe_for(panel, label=label), panel, label).signal, panel, label=label)) < 0.04


@pytest.mark.parametrize("symbols", [4, 30])
def test_later_bars_and_symbols_change_no_earlier_value(symbols):
    frame, label = with_halts(symbols), Label(horizon=3)
    panel = aq.read_panel(frame)
    view = np.where(np.isfinite(panel.grid("close")), noise(500, symbols), np.float32(np.nan))
    factor = Input(name="f1", group="pool", formula="ts_rank(volume, 7)", chosen_until=str(panel.times[255]))
    recipe = recipe_for(panel, factor, label=label, bars=400).model_copy(update={"network": True})
    whole = forecast(recipe, panel, label, view)
    refit = panel.times.get_loc(whole.learners.index[-9])
    for stop in (recipe.min_bars, 256, 257, refit, refit + 1, 401):
        cut = aq.read_panel(frame[frame["timestamp"] < panel.times[stop]])
        columns = pd.Index(panel.symbols).get_indexer(cut.symbols)
        assert len(columns) == symbols - 1
        early = forecast(recipe, cut, label, view[:stop, columns])
        np.testing.assert_array_equal(early.signal, whole.signal[:stop, columns])


def test_a_stored_recipe_gives_the_same_bytes_on_any_number_of_threads():
    panel = aq.read_panel(ohlcv(300, 120, reversal=0.1))
    recipe = recipe_for(panel)
    with threadpool_limits(1):
        one = forecast(recipe, panel, LABEL)
    with threadpool_limits(4):
        four = forecast(Recipe.model_validate_json(recipe.model_dump_json()), panel, LABEL)
    assert one.signal.tobytes() == four.signal.tobytes()


def test_appended_bars_are_refitted_on():
    """The effect starts only after the bars for which the recipe was made."""
    x = noise(900, 20)
    panel = driven_by(0.4 * x * (np.arange(900) >= 400)[:, None], x=x)
    result = forecast(recipe_for(panel, bars=400), panel, LABEL)
    assert skill(result.signal, panel, 700) > 0.25
    assert result.inputs.index[0] in ("x", "ts_zscore(x, 60)")


def test_the_trees_find_what_ridge_cannot():
    x = noise(700, 40)
    panel = driven_by(0.6 * (abs(x) - 0.8), x=x)
    result = forecast(recipe_for(panel), panel, LABEL)
    assert skill(result.parts["plain"], panel, 400) < 0.05 < 0.2 < skill(result.signal, panel, 400)
    assert result.learners["trees"].iloc[-1] > 2 * result.learners["trees"].iloc[0]


def test_an_input_is_used_only_after_the_bars_that_chose_it():
    x = noise(600, 20)
    panel = driven_by(0.4 * x, x=x)
    factor = Input(name="f1", group="pool", formula="x", chosen_until=str(panel.times[449].date()))
    recipe = recipe_for(panel_of(close=panel.grid("close")))
    recipe = recipe.model_copy(update={"inputs": [*recipe.inputs, factor]})
    result = forecast(recipe, panel, LABEL)
    assert not np.nan_to_num(result.parts["pool"][:450]).any()
    assert skill(result.signal[:450], panel.bars(0, 450)) < 0.05
    assert skill(result.signal[:470], panel.bars(0, 470), 450) > 0.2
    np.testing.assert_allclose(sum(result.parts.values()), result.signal, atol=1e-6)
    assert (result.inputs.index[0], result.inputs["group"].iloc[0]) == ("f1", "pool")
    assert skill(forecast(recipe.plain(), panel, LABEL).signal, panel, 450) < 0.05


@pytest.mark.parametrize("symbols", [3, 20])
def test_the_network_has_a_say_from_the_first_bar_and_keeps_it_only_if_it_predicts(symbols):
    x, hidden = noise(12_000 // symbols, symbols), noise(12_000 // symbols, symbols, seed=2)
    panel = driven_by(0.3 * x + 0.3 * hidden, x=x)
    recipe = recipe_for(panel).model_copy(update={"network": True})
    useful, useless = (forecast(recipe, panel, LABEL, it) for it in (1_000 * hidden + 5, noise(*x.shape, seed=3)))
    alone, early = forecast(recipe.plain(), panel, LABEL), useful.first_bar + 20
    assert skill(useful.parts["network"][:early], panel.bars(0, early)) > 0.1
    assert skill(useful.signal, panel) > skill(alone.signal, panel) + 0.08
    assert skill(useless.signal, panel) > skill(alone.signal, panel) - 0.01
    assert useless.learners["network"].iloc[-1] < 0.6 * 0.25 < 0.6 < useful.learners["network"].iloc[-1]
    np.testing.assert_allclose(sum(useful.parts.values()), useful.signal, atol=1e-6)


def test_a_short_panel_is_refused_with_the_bars_needed():
    panel = panel_of(close=walk(300, 6))
    recipe = recipe_for(panel, Input(name="f1", group="pool", formula="ts_mean(returns, 140)"))
    with pytest.raises(DataError, match="has 140 bars, and the forecast needs 141"):
        forecast(recipe, panel.bars(0, 140), LABEL)
    assert np.isfinite(forecast(recipe, panel.bars(0, 141), LABEL).signal[-1]).all()


def test_it_learns_from_intraday_labels_that_end_before_the_night():
    days = pd.bdate_range("2021-01-04", periods=60)
    times = pd.DatetimeIndex([day + pd.Timedelta(minutes=600 + 30 * k) for day in days for k in range(12)])
    panel, label = aq.read_panel(long_frame(times, close=walk(len(times), 20, reversal=0.4))), Label(horizon=3)
    recipe = recipe_for(panel, label=label)
    assert recipe.horizons[-1] >= 12
    assert skill(forecast(recipe, panel, label).signal, panel, label=label) > 0.1


def test_nothing_is_learned_from_an_entry_at_a_price_limit():
    """`x` predicts only where the next bar is locked, so none of it can be earned."""
    x, locked = noise(600, 20), noise(600, 20, seed=2) > 0
    panel = driven_by(0.8 * x * np.roll(locked, -1, axis=0), x=x)
    limits = {"upper_limit": np.where(locked, panel.grid("close"), np.inf), "lower_limit": np.zeros_like(x)}
    free, limited = (
        forecast(recipe_for(it), it, LABEL).inputs.loc["x", "weight"] for it in (panel, replace(panel, trading=limits))
    )
    assert abs(limited) < free / 5


def test_no_input_reads_a_price_level():
    fields = ["open", "high", "low", "close", "vwap", "volume", "returns", "taker_buy_volume", "bid", "open_interest"]
    language = Language(fields, has_sectors=True)
    for wide in (True, False):
        formulas = [*plain_formulas(language, wide), *size_formulas(language)]
        assert not any(map(reads_price_level, formulas))
        assert {field for formula in formulas for field in formula.fields} == set(fields) - {"returns"}
    recipe = recipe_for(panel_of(close=walk(200, 6)), Input(name="cheap", group="pool", formula="-close"))
    assert recipe.groups == ["plain"]
