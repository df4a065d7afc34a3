import json

import numpy as np
import pandas as pd
import pytest
import vl_convert

import aqua_kit as aq
from aqua_kit.views.display import VEGA_LITE
from aqua_kit.views.tearsheet import tear_sheet
from tests.markets import ohlcv, panel_of, walk

REVERSAL = "-returns"


@pytest.fixture(scope="module")
def panel():
    sectors = {f"S{j:04}": "small" if j < 3 else "<b>odd</b>" if j % 2 else "even" for j in range(20)}
    return aq.read_panel(ohlcv(420, 20, reversal=0.3), sectors=sectors)


@pytest.fixture(scope="module")
def sheet(panel):
    return tear_sheet(REVERSAL, panel, horizon=2)


@pytest.fixture(scope="module")
def frames(panel):
    """The signal and its labels."""
    close = panel["close"].astype(float)
    return aq.compute(REVERSAL, panel), close.shift(-3) / close.shift(-1) - 1


def drawn(sheet):
    return vl_convert.vegalite_to_svg(json.dumps(sheet.outputs()[-1].bundle[VEGA_LITE], allow_nan=False))


def test_its_figures_are_those_of_score(sheet, panel):
    metrics = ["rank_ic", "sharpe_gross", "sharpe_net", "turnover"]
    scores = aq.score(REVERSAL, panel, horizon=2, metrics=metrics).iloc[0]
    assert list(sheet.summary[["ic", *metrics[1:]]]) == pytest.approx(list(scores))
    assert list(sheet.tables["horizons"].index) == [1, 2, 4, 8]
    for horizon, ic in sheet.tables["horizons"]["ic"].items():
        assert ic == pytest.approx(aq.score(REVERSAL, panel, horizon=horizon).iloc[0, 0])


def test_net_sharpe_against_cost_is_what_trading_at_that_cost_gives(sheet, panel):
    def net(cost):
        return aq.score(REVERSAL, panel, horizon=2, metrics="sharpe_net", cost_bps=cost).iloc[0, 0]

    for cost, sharpe in sheet.tables["costs"]["sharpe_net"].iloc[::10].items():
        assert sharpe == pytest.approx(net(cost))
    assert net(sheet.summary["break_even_bps"]) == pytest.approx(0, abs=1e-6)


def test_quantiles_months_and_sectors_match_pandas(sheet, frames):
    signal, labels = frames
    quantile = (signal.rank(axis=1) - 1) // 4 + 1
    excess = labels.sub(labels.mean(axis=1), axis=0)
    expected = [excess.where(quantile == q).mean(axis=1).mean() for q in range(1, 6)]
    assert list(sheet.tables["quantiles"]["return"]) == pytest.approx(expected, abs=1e-7)

    top = quantile == 5
    new = (top & ~top.shift(2, fill_value=False)).sum(axis=1) / 4
    np.testing.assert_allclose(sheet.tables["turnover"]["top"].iloc[5:], new[sheet.tables["turnover"].index[5:]])

    def ic(columns):
        return signal[columns].rank(axis=1)[1:-3].corrwith(labels[columns].rank(axis=1)[1:-3], axis=1)

    assert sheet.tables["months"].loc[(2015, 3), "ic"] == pytest.approx(ic(signal.columns)["2015-03"].mean())
    sectors = sheet.tables["sectors"]
    assert sectors.loc["even", "ic"] == pytest.approx(ic(signal.columns[4::2]).mean())
    assert np.isnan(sectors.loc["small", "ic"])
    assert sectors["weight"].sum() == pytest.approx(0, abs=1e-6)


def test_the_thinned_drawdown_reaches_the_worst():
    sheet = tear_sheet(REVERSAL, aq.read_panel(ohlcv(4_000, 8)), horizons=[])
    datasets = sheet.outputs()[-1].bundle[VEGA_LITE]["datasets"].values()
    depths = [row["value"] for rows in datasets for row in rows if row.get("curve") == "drawdown"]
    assert len(depths) < 1_000
    assert min(depths) == pytest.approx(sheet.summary["max_drawdown"], abs=1e-5)


def test_a_quantile_that_ties_leave_empty_is_explained(sheet, panel):
    assert "Ties leave some empty" in drawn(tear_sheet("max(rank(returns), 0.7)", panel, horizons=[]))
    assert "Ties" not in drawn(sheet)


def test_drawdown_is_the_fall_from_the_best_equity_so_far(sheet):
    equity = [0, *sheet.tables["returns"]["net"].cumsum()]
    worst = min(later - max(equity[: t + 1]) for t, later in enumerate(equity))
    assert sheet.summary["max_drawdown"] == pytest.approx(worst)


def test_styles_take_the_ic_of_a_style_and_leave_that_of_something_else(sheet):
    rng, risk = np.random.default_rng(0), np.linspace(0.005, 0.03, 40)
    market = panel_of(close=50 * np.cumprod(1 + 0.5 * (0.0175 - risk) + risk * rng.normal(size=(500, 40)), axis=0))
    calm = tear_sheet("-ts_std_dev(returns, 80)", market, horizon=1)
    assert calm.tables["styles"].loc["volatility", "correlation"] < -0.95
    assert calm.summary["ic"] > 0.15 and abs(calm.summary["remainder_ic"]) < 0.03
    assert "no volume or size" in calm.notes["liquidity"] and "no sectors" in calm.notes["sectors"]
    assert sheet.summary["remainder_ic"] > 0.75 * sheet.summary["ic"] > 0.1


def test_styles_explain_of_noise_what_chance_gives(panel):
    noise = tear_sheet("volume - ts_delay(volume, 1)", panel).summary
    assert noise["style_share"] == pytest.approx(noise["style_share_by_chance"], abs=0.02)
    assert noise["style_share"] > 0.1


def test_every_chart_is_drawn_and_a_sectors_name_stays_text(sheet):
    picture = drawn(sheet)
    titles = "over time, by month, by horizon, by quantile, compounded, Drawdown, Turnover, trading cost, to styles"
    assert all(title in picture for title in [*titles.split(", "), "with and without styles", "within sectors"])
    assert "&lt;b&gt;odd" in picture and "<b>" not in picture


def test_one_symbol_is_scored_through_time_and_told_what_it_lacks():
    alone = panel_of(close=walk(600, 1, reversal=0.3))
    sheet = tear_sheet(REVERSAL, alone, horizon=1)
    assert sheet.summary["ic"] == pytest.approx(aq.score(REVERSAL, alone, horizon=1).iloc[0, 0])
    assert sheet.tables["quantiles"]["return"][5] > 0 > sheet.tables["quantiles"]["return"][1]
    assert "at least 10 symbols, and the panel has 1" in repr(sheet)
    assert "Timing IC by symbol" in drawn(sheet)


@pytest.mark.parametrize("formula", ["1", "ts_mean(close, 5000)"])
def test_a_formula_with_no_score_says_so(panel, formula):
    sheet = tear_sheet(formula, panel)
    assert not sheet.tables and "nothing to score" in sheet.outputs()[-1].bundle["text/plain"]


def test_short_history_tied_values_and_horizons_past_the_close_are_drawn():
    days = [pd.date_range(f"2024-01-{day} 09:30", periods=8, freq="30min") for day in (15, 16, 17)]
    brief = aq.read_panel(ohlcv(24, 12, times=days[0].append(days[1:])))
    sheet = tear_sheet("returns > 0", brief, horizon=2)
    assert np.isnan(sheet.tables["horizons"].loc[8, "ic"])
    assert "too little history" in drawn(sheet)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"horizon": 0}, "horizon is 0"),
        ({"horizon": 500}, "No bar has a label"),
        ({"horizons": [1, -2]}, "is -2"),
        ({"horizons": 3}, "horizons is 3"),
        ({"quantiles": 1}, "quantiles is 1"),
        ({"cost_bps": -1}, "is -1"),
        ({"panel": pd.DataFrame()}, "not a DataFrame"),
        ({"formula": "ts_delay(close, -1)"}, "later bar"),
    ],
)
def test_bad_arguments_are_named(panel, arguments, message):
    with pytest.raises(aq.AquaError, match=message):
        tear_sheet(**{"formula": REVERSAL, "panel": panel} | arguments)
