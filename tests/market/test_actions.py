"""One market with splits and dividends, as each vendor writes it, must give the returns that a holder earned."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.market.quality import quality_report
from aqua_kit.market.reading.reader import read_market
from aqua_kit.sandbox.holdout import Panels
from aqua_kit.views.terminal import inspection
from tests.market.reading import assert_same, column
from tests.markets import long_frame, panel_of

NAN = np.nan


def market(bars=500, symbols=30, seed=0, quiet=1, cents=True):
    """Fair stocks, of which every other pays 1% a quarter. No action falls in the first `quiet` bars."""
    rng, shape = np.random.default_rng(seed), (bars, symbols)
    split = np.where(rng.random(shape) < 1 / 400, rng.choice([2, 3, 1.5, 0.2], shape), 1.0)
    pays = ((np.arange(bars)[:, None] + 5 * np.arange(symbols)) % 63 == 0) & (np.arange(symbols) % 2 == 0)
    split[:quiet], pays[:quiet] = 1, False
    close = 80 * np.cumprod((1 + rng.normal(0, 0.012, shape)) / split / (1 + 0.01 * pays), axis=0)
    close = close.round(2) if cents else close
    dividend, before = (0.01 * pays * close).round(3), np.vstack([np.full(symbols, NAN), close[:-1]])
    shares, reinvested = split.cumprod(axis=0), (1 + dividend / close).cumprod(axis=0)
    return SimpleNamespace(
        close=close,
        split=split,
        dividend=dividend,
        before=before,
        reinvested=reinvested,
        later_splits=shares[-1] / shares,
        factor=shares * reinvested,
        back=shares * reinvested / (shares * reinvested)[-1],
        returns=(close + dividend) * split / before - 1,
        volume=(rng.lognormal(9, 0.3, shape) * shares).round(),
    )


def yahoo(m):
    events = {"Dividends": m.dividend / m.later_splits, "Stock Splits": np.where(m.split == 1, 0, m.split)}
    return {"close": m.close / m.later_splits, "volume": m.volume * m.later_splits} | events


def sparse(values, usual):
    return np.where(values == usual, NAN, values)


AS_TRADED = {
    "tushare": lambda m: {"adj_factor": 3.7 * m.factor},
    "a factor named as in qlib": lambda m: {"factor": m.back},
    "a factor that divides": lambda m: {"qfq_factor": 1 / m.back},
    "a factor for each event": lambda m: {"adjustment_factor": m.close / (m.close + m.dividend) / m.split},
    "tiingo": lambda m: {"splitFactor": m.split, "divCash": m.dividend},
    "a split ratio upside down": lambda m: {"split_ratio": 1 / m.split, "ex-dividend": m.dividend},
    "yfinance's names": lambda m: {"Stock Splits": np.where(m.split == 1, 0, m.split), "Dividends": m.dividend},
    "two kinds of payout": lambda m: {
        "split": m.split,
        "dividends": m.dividend / 4,
        "capital gains": 0.75 * m.dividend,
    },
    "compustat": lambda m: {"AJEXDI": m.later_splits, "TRFD": m.reinvested},
    "crsp's events": lambda m: {"FACPR": sparse(m.split - 1, 0), "DIVAMT": sparse(m.dividend, 0)},
    "crsp's all": lambda m: {"RET": m.returns.round(6), "CFACPR": m.later_splits, "DIVAMT": sparse(m.dividend, 0)},
    "a factor and its events": lambda m: {"adj_factor": m.factor, "split": m.split, "dividend": m.dividend},
    "returns": lambda m: {"returns": m.returns},
    "returns in per cent": lambda m: {"pct_chg": (100 * m.returns).round(4)},
    "log returns": lambda m: {"returns": np.log1p(m.returns)},
    "an ex-rights previous close": lambda m: {"pre_close": m.close / (1 + m.returns)},
    "returns of the closes alone": lambda m: {"returns": m.close / m.before - 1, "adj_factor": m.factor},
}
ADJUSTED = {
    "yahoo": lambda m: yahoo(m) | {"Adj Close": m.close * m.back},
    "yfinance's auto_adjust": lambda m: yahoo(m) | {"close": m.close * m.back},
    "qlib": lambda m: {"close": m.close * m.back, "factor": m.back, "volume": m.volume / m.back},
    "qlib with raw volume": lambda m: {"close": m.close * m.factor, "factor": m.factor},
    "rounded": lambda m: {"close": (m.close * m.factor).round(4), "adj_factor": m.factor},
    "alpha vantage": lambda m: {
        "adjusted close": m.close * m.back,
        "split coefficient": m.split,
        "divCash": m.dividend,
    },
    "raw returns beside": lambda m: {"close": m.close * m.back, "returns": m.close / m.before - 1},
}


def frame_of(m, columns):
    return long_frame(**{"close": m.close, "volume": m.volume} | columns(m))


@pytest.mark.parametrize("cents", [True, False])
@pytest.mark.parametrize("vendor", AS_TRADED)
def test_traded_prices_are_adjusted_forward(vendor, cents):
    m = market(cents=cents)
    panel = aq.read_panel(frame_of(m, AS_TRADED[vendor]))
    np.testing.assert_allclose(panel.grid("returns"), m.returns, atol=2e-6)
    np.testing.assert_allclose(panel.grid("close"), m.close * m.factor, rtol=2e-5)
    np.testing.assert_allclose(panel.traded_price, m.close, rtol=1e-6)
    np.testing.assert_allclose(panel.traded_value, m.close * m.volume, rtol=1e-6)
    assert set(panel.fields) <= {"close", "volume", "returns", "ret", "pct_chg", "pre_close"}
    assert panel.causal_levels or not cents


@pytest.mark.parametrize("vendor", ADJUSTED)
def test_adjusted_prices_are_not_adjusted_twice(vendor):
    m = market()
    frame = frame_of(m, ADJUSTED[vendor])
    panel = aq.read_panel(frame)
    given = next(frame[name] for name in ("Adj Close", "adjusted close", "close") if name in frame)
    np.testing.assert_array_equal(panel.grid("close").ravel(), given.astype(np.float32))
    np.testing.assert_allclose(panel.grid("returns"), m.returns, atol=2e-5)
    assert not panel.causal_levels
    if "factor" in frame or "adj_factor" in frame:
        np.testing.assert_allclose(panel.traded_price, m.close, rtol=2e-5)
        np.testing.assert_allclose(panel.traded_value, m.close * m.volume, rtol=2e-5)


@pytest.mark.parametrize("seed", range(5))
def test_one_stocks_recurring_prices_show_whether_small_dividends_are_included(seed):
    m = market(bars=1_000, symbols=1, seed=seed, quiet=1_000)
    cash = np.where(np.arange(1_000)[:, None] % 63 == 30, 0.001 * m.close, 0)
    for close, applied in [(m.close / 7, True), (m.close * (1 + cash / m.close).cumprod(axis=0) / 7, False)]:
        assert (panel_of(close=close, dividend=cash / 7).grid("close")[-1] > 1.01 * close[-1]) == applied


def test_prices_adjusted_for_splits_alone_get_their_dividends():
    m = market()
    panel = aq.read_panel(frame_of(m, yahoo))
    np.testing.assert_allclose(panel.grid("returns"), m.returns, atol=2e-6)
    assert not panel.causal_levels


@pytest.mark.parametrize("vendor", [*AS_TRADED, *ADJUSTED])
def test_a_first_event_in_the_holdout_is_applied_and_changes_no_earlier_value(vendor):
    m = market(quiet=200)
    frame = frame_of(m, (AS_TRADED | ADJUSTED)[vendor])
    panels = Panels.of(read_market(frame), "2015-09-01")
    bars = len(panels.development.times)
    assert_same(panels.development, panels.whole.bars(0, bars))
    assert_same(panels.development, aq.read_panel(frame[frame["timestamp"] < "2015-09-01"]))
    joined = panels.development.followed_by(panels.whole.bars(bars))
    np.testing.assert_allclose(joined.grid("returns"), m.returns, atol=2e-5)
    if vendor in AS_TRADED:
        np.testing.assert_allclose(joined.traded_price, m.close, rtol=1e-6)


def test_shorting_the_payers_earns_nothing():
    m = market(bars=1_500, symbols=100)
    frame = long_frame(close=m.close * m.factor / m.reinvested, payer=np.tile([1.0, 0], (1_500, 50)))
    dividends = (m.dividend * m.factor / m.reinvested).ravel()

    def sharpe(frame):
        return aq.tear_sheet("-payer", aq.read_panel(frame), horizon=1, cost_bps=0).summary["sharpe_gross"]

    assert sharpe(frame) > 0.7 + (fair := sharpe(frame.assign(dividend=dividends)))
    assert abs(fair) < 2 / np.sqrt(1_500 / 261)


@pytest.mark.parametrize(
    "returns",
    [
        lambda r: np.roll(r, -1, axis=0),
        lambda r: np.roll(r, 1, axis=0),
        lambda r: r - r.mean(axis=1, keepdims=True),
        lambda r: r.clip(-0.03, 0.03),
        lambda r: r.clip(-0.2, 0.2),
        lambda r: r - 1e-4,
        np.zeros_like,
    ],
    ids=["forward", "lagged", "less the market", "clipped", "crashes clipped", "excess", "zero"],
)
def test_a_column_that_is_not_the_holders_return_rewrites_no_price(returns):
    moves = np.random.default_rng(0).normal(0, 0.012, (300, 10))
    moves[[50, 200], [3, 4]] = -0.5
    close = (50 * np.cumprod(1 + moves, axis=0)).astype(np.float32)
    np.testing.assert_array_equal(panel_of(close=close, returns=returns(moves)).grid("close"), close)


def test_a_column_that_is_no_return_stays_a_field():
    panel = panel_of(close=[10, 10, 10, 5, 5, 5], returns=[0, 0, -0.5, 0, 0, 0])
    assert (column(panel, "close"), column(panel, "returns")) == ([10, 10, 10, 5, 5, 5], [0, 0, -0.5, 0, 0, 0])


def test_returns_taken_before_the_closes_were_rounded_still_show_a_split():
    m = market(cents=False)
    panel = panel_of(close=m.close.round(2), returns=m.returns)
    np.testing.assert_allclose(panel.grid("returns"), m.returns, atol=3e-3)


def test_one_day_returns_beside_dropped_rows_erase_no_move():
    m = market()
    frame = frame_of(m, AS_TRADED["returns of the closes alone"]).sample(frac=0.9, random_state=0)
    close = aq.read_panel(frame)["close"]
    np.testing.assert_allclose((close / (m.close * m.factor)).std(), 0, atol=1e-6)


@pytest.mark.parametrize("name", ["factor", "dividend"])
def test_a_score_or_a_rate_under_an_actions_name_is_left_out(name):
    m = market(quiet=500)
    panel = panel_of(close=m.close, **{name: np.random.default_rng(0).uniform(1, 2, m.close.shape)})
    np.testing.assert_array_equal(panel.grid("close"), m.close.astype(np.float32))


def test_a_monthly_score_called_factor_scales_nothing():
    m = market(quiet=500)
    score = np.random.default_rng(0).uniform(1, 2, (25, 30)).repeat(20, axis=0)
    panel = panel_of(close=m.close, volume=m.volume, factor=score)
    np.testing.assert_array_equal([panel.traded_price, panel.grid("volume")], np.float32([m.close, m.volume]))


def test_an_action_on_every_bar_of_its_day_counts_once():
    times = pd.DatetimeIndex([f"2024-03-0{day} {hour}:00" for day in (4, 5, 6) for hour in (10, 11, 12, 13)])
    days = {"close": [10, 4.5, 4.5], "split": [1, 2, 1], "dividend": [0, 0.5, 0]}
    assert column(panel_of(times, **{name: np.repeat(it, 4) for name, it in days.items()}), "close") == [10] * 12


def test_an_action_in_a_halt_counts_at_the_reopening():
    panel = panel_of(close=[10, 10, NAN, 4.5, 4.5], split=[1, 1, 2, 1, 1], dividend=[0, 0, 0.5, 0, 0])
    assert column(panel, "close") == [10, 10, None, 10, 10]


def test_a_split_that_the_vendor_missed_is_applied():
    close, splits = np.full((9, 4), 10.0), np.ones((9, 4))
    close[6:, 0], splits[[6, 2, 3, 4], range(4)] = 5, 2
    assert (panel_of(close=close, split=splits).grid("close") == 10).all()


@pytest.mark.parametrize(
    ("fields", "close", "traded"),
    [
        ({"close": [10, 10, 8], "dlret": [NAN, NAN, -0.5]}, 4, True),
        ({"close": [10, 10, NAN], "dlret": [NAN, NAN, -0.3]}, 7, False),
        ({"close": [10, 10, NAN], "dlret": [NAN, NAN, -1]}, 1e-5, False),
        ({"close": [10, 10, 8], "ret": [NAN, 0, -0.2], "dlret": [NAN, NAN, -0.5]}, 4, True),
        ({"close": [10, 10, NAN], "ret": [NAN, 0, -0.3], "dlret": [NAN, NAN, -0.3]}, 7, False),
        ({"close": [10, 10, NAN], "ret": [NAN, 0, -0.3]}, 7, False),
        ({"adj_close": [10, 10, NAN], "close": [20, 20, NAN], "dlret": [NAN, NAN, -0.3]}, 7, False),
    ],
)
def test_holders_take_a_delisting_return_once(fields, close, traded):
    panel = panel_of(**fields)
    assert (column(panel, "close"), panel.traded[-1, 0]) == ([10, 10, pytest.approx(close)], traded)
    assert panel.grid("returns")[-1, 0] == pytest.approx(close / 10 - 1)


def test_a_delisting_on_a_day_that_is_no_bar_falls_on_the_next():
    frame = long_frame(pd.date_range("2020-01-31", periods=6, freq="ME"), close=np.full((6, 8), 10.0))
    frame = frame[(frame["symbol"] != "S0000") | (frame["timestamp"] < "2020-04")]
    last = pd.DataFrame({"timestamp": [pd.Timestamp("2020-04-14")], "symbol": "S0000", "dlret": -0.6})
    panel = aq.read_panel(pd.concat([frame, last]))
    assert (column(panel, "close"), panel.traded[:, 0].sum()) == ([10, 10, 10, 4, None, None], 3)
    assert column(panel, "returns")[3] == pytest.approx(-0.6)


def test_a_delisting_return_on_every_row_is_refused():
    with pytest.raises(aq.AquaError, match="S0000 has the same DLRET on several rows"):
        panel_of(close=[10, 11, 12], DLRET=[-0.3] * 3)


def test_the_card_decides_what_the_data_cannot():
    close = 50 * np.cumprod(1 + np.tile([0.01, -0.01], 20)) * np.pi
    close[21:] *= close[20] / close[21] * 1.0015
    fields = {"close": close, "dividend": np.where(np.arange(40) == 21, 0.02 * close, 0)}
    with pytest.raises(aq.AquaError, match=r"does not show .* `adjustments: \{dividends: included\}`"):
        panel_of(**fields)
    for word, earned in {"included": 0.0015, "apply": 1.0015 * 1.02 - 1}.items():
        panel = panel_of(card={"adjustments": {"dividends": word}}, **fields)
        assert panel.grid("returns")[21, 0] == pytest.approx(earned, abs=1e-6)


def test_inspect_and_the_quality_report_say_what_was_decided():
    read = read_market(frame_of(market(), yahoo))
    report = {it.check: it.meaning for it in quality_report(read.rows, read.rules(), read.panel())}
    assert report["column Dividends"] == "applied, since the prices are as traded for it"
    assert report["column Stock Splits"] == "not applied, since the prices include it already"
    assert all(meaning in inspection(read) for meaning in report.values())


def with_amount(m, close):
    mean = m.close * np.random.default_rng(1).normal(1, 0.003, m.close.shape)
    return long_frame(close=close, volume=m.volume / 100, amount=m.volume * mean)


def test_raw_volume_beside_adjusted_prices_is_scaled_by_the_traded_value():
    m = market()
    panel = aq.read_panel(with_amount(m, m.close * m.back))
    np.testing.assert_allclose(panel.grid("close") * panel.grid("volume"), m.close * m.volume, rtol=0.02)
    np.testing.assert_allclose(aq.read_panel(with_amount(m, m.close)).grid("volume"), m.volume / 100, rtol=1e-6)


@pytest.mark.parametrize(("less", "says"), [(75, "cross zero"), (25, "out of proportion"), (-40, "out of proportion")])
def test_prices_with_dividends_subtracted_are_refused(less, says):
    m = market(bars=200, quiet=200)
    with pytest.raises(aq.AquaError, match=f"{says}.*subtracted"):
        aq.read_panel(with_amount(m, m.close - less))


@pytest.mark.parametrize("noise", [0.01, 0.02, 0.05, 1])
def test_a_noisy_traded_value_is_no_sign_of_subtraction(noise):
    m = market(quiet=500)
    amount = m.volume * m.close * np.random.default_rng(1).lognormal(0, noise, m.close.shape)
    panel = panel_of(close=m.close, volume=m.volume, amount=amount)
    np.testing.assert_array_equal(panel.grid("volume"), m.volume)


@pytest.mark.parametrize(
    ("fields", "returns"),
    [
        ({"close": [100, 98, 49, 49], "returns": [NAN, 0, 0, 0]}, [0, 0, 0]),
        ({"PRC": [100, 98, -49], "RET": [NAN, 0, 0]}, [0, 0]),
        ({"close": [100, 10.1, 10.1], "adj_factor": [0.1, 1, 1]}, [0.01, 0]),
    ],
)
def test_actions_may_outnumber_the_ordinary_bars(fields, returns):
    close = aq.read_panel(long_frame(**{name: np.c_[it] for name, it in fields.items()})).grid("close")[:, 0]
    np.testing.assert_allclose(close[1:] / close[:-1] - 1, returns, atol=1e-6)


def test_a_few_values_that_fit_no_action_stay_a_field():
    panel = panel_of(close=[10, 10, 10, 10], returns=[NAN, 0, -0.01, -0.02])
    assert (column(panel, "close"), column(panel, "returns")) == ([10] * 4, [None, 0, -0.01, -0.02])


@pytest.mark.parametrize("digits", [2, 3])
def test_coarsely_rounded_returns_show_splits_and_move_no_other_price(digits):
    m = market(symbols=10)
    panel = panel_of(close=m.close * m.reinvested, returns=m.returns.round(digits))
    np.testing.assert_allclose(panel.grid("returns")[m.split == 1], m.returns[m.split == 1], atol=1e-6)
    np.testing.assert_allclose(panel.grid("returns"), m.returns, atol=10.0**-digits)


def test_adjusted_prices_that_were_rounded_to_cents_are_not_taken_for_traded_ones():
    m = market(symbols=4)
    close = (m.close * m.back).round(2)
    panel = panel_of(close=close, ret=m.returns, dividend=m.dividend)
    np.testing.assert_array_equal(panel.grid("close"), close.astype(np.float32))
    with pytest.raises(aq.AquaError, match="does not show whether its prices are adjusted for Dividends"):
        aq.read_panel(frame_of(m, yahoo).assign(close=close.ravel()))


def test_a_column_of_folds_called_split_is_left_out():
    frame = long_frame(close=np.c_[[10.0, 11, 12, 13]]).assign(split=["fold1", "fold1", "fold2", "fold2"])
    assert column(aq.read_panel(frame), "close") == [10, 11, 12, 13]


@pytest.mark.parametrize("name", ["SHROUT", "market_cap"])
@pytest.mark.parametrize("told", [False, True])
def test_a_share_count_proves_a_split_and_it_counts_once(name, told):
    m = market(quiet=2)
    close = m.close * m.reinvested
    fields = {name: (1e5 * m.split.cumprod(axis=0) * (close if name == "market_cap" else 1)).round()}
    whole = panel_of(close=close, **fields, **{"split": m.split} if told else {})
    np.testing.assert_allclose(whole.grid("returns"), m.returns, atol=2e-6)
    if not told:
        assert_same(panel_of(close=close[:300], **{name: fields[name][:300]}), whole.bars(0, 300))


@pytest.mark.parametrize(
    "fields",
    [
        {"shares": [100, 100, 100, 100]},
        {"shares": [100, 100, 187, 187]},
        {"market_cap": [1_000, 1_000, 1_000, 1_000]},
        {"market_cap": [990, 1_000, 1_020, 510]},
    ],
    ids=["the same shares", "a rescue issue", "a stale market value", "a lagged one"],
)
def test_a_crash_is_no_split(fields):
    assert column(panel_of(close=[100, 102, 51, 52], **fields), "close") == [100, 102, 51, 52]
