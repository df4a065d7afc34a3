"""Sessions, coarser bars and late fields: nothing may be seen before it is known."""

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.market.reading.reader import read_market
from aqua_kit.views.terminal import inspection
from tests.market.reading import assert_same, column, write
from tests.markets import SHARED_DATA, long_frame, needs_real_data, ohlcv, panel_of

MINUTES = pd.date_range("2024-03-04", periods=6, freq="5min", tz="UTC")
DAYS = pd.bdate_range("2024-03-04", periods=7)
METRICS = "create_time,symbol,sum_open_interest,count_long_short_ratio\n"


def hours(panel):
    return panel.times.strftime("%H:%M").tolist()


@pytest.fixture
def joined(tmp_path):
    def joined(times, text, card=None, **terms):
        write(tmp_path, {"extra.csv": text})
        extras = {"x": {"source": tmp_path / "extra.csv", "lag": 0} | terms}
        return panel_of(times, {"extras": extras} | (card or {}), close=np.ones((len(times), 2)))

    return joined


def test_sessions_are_in_local_time_and_may_cross_midnight():
    times = pd.date_range("2024-03-08", "2024-03-12", freq="30min", tz="UTC", inclusive="left")
    card = {"sessions": "09:30-10:30", "timezone": "America/New_York"}
    assert hours(panel_of(times, card, close=np.ones(192))) == ["09:30", "10:00"] * 4
    night = panel_of(times[:48].tz_localize(None), {"sessions": ["23:00-01:00"]}, close=np.ones(48))
    assert hours(night) == ["00:00", "00:30", "23:00", "23:30"]
    with pytest.raises(aq.AquaError, match="Set the card key `timezone` to the zone that `sessions` is in"):
        panel_of(times, {"sessions": "09:30-10:30"}, close=np.ones(192))


@pytest.mark.parametrize("early", ["0s", "1ms"])
def test_stamps_that_close_a_bar_are_moved_to_its_open(early):
    frame = ohlcv(6, 2, times=MINUTES)
    closing = frame.assign(timestamp=frame["timestamp"] + pd.Timedelta("5min") - pd.Timedelta(early))
    assert_same(aq.read_panel(closing, stamps="close"), aq.read_panel(frame))
    assert_same(aq.read_panel(closing, stamps="close", resample="15min"), aq.read_panel(frame, resample="15min"))


def test_a_coarser_bar_is_made_of_its_own_bars():
    nan = np.nan
    fields = {
        "open": [nan, 2, 3, 4, 5, nan],
        "high": [nan, 9, 4, 6, 7, nan],
        "low": [nan, 1, 2, 3, 4, nan],
        "close": [1, 3, 4, 5, 6, nan],
        "volume": [nan, 10, 30, 0, 20, 0],
        "vwap": [nan, 2, 4, 9, 5, nan],
        "count": [1, 1, 1, 2, 2, 2],
        "open_interest": [7, 8, nan, 9, 10, 11],
    }
    panel = panel_of(MINUTES, {"resample": "15min"}, **fields)
    assert (hours(panel), panel.calendar.bar_size) == (["00:00", "00:15"], "15-minute")
    assert {field: column(panel, field) for field in panel.fields} == {
        "open": [2, 4],
        "high": [9, 7],
        "low": [1, 3],
        "close": [4, 6],
        "volume": [40, 20],
        "vwap": [3.5, 5],
        "count": [3, 6],
        "open_interest": [8, 11],
        "returns": [None, 0.5],
    }


def test_coarser_bars_start_with_each_session_day_and_week():
    times = pd.date_range("2024-03-08", periods=48 * 4, freq="30min")
    card = {"sessions": ["09:30-11:30", "13:00-14:30"]}
    hourly = panel_of(times[:48], card | {"resample": "1h"}, volume=np.ones(48))
    assert (hours(hourly), column(hourly, "volume")) == (["09:30", "10:30", "13:00", "14:00"], [2, 2, 2, 1])
    daily = panel_of(times.tz_localize("UTC"), {"resample": "1d", "timezone": "America/New_York"}, volume=np.ones(192))
    assert column(daily, "volume") == [10, 48, 48, 46, 40]  # the clocks go forward on the 10th
    weekly = panel_of(DAYS[1:], {"resample": "1w"}, close=[1, 2, 3, 4, 5, 6])
    assert (weekly.times.day.tolist(), column(weekly, "close")) == ([4, 11], [4, 6])


def test_a_metrics_row_is_invisible_for_five_minutes(tmp_path):
    rows = [
        ("00:10", "3,0.5"),
        ("00:00", "1,"),
        ("00:00", "1,"),
        ("00:15", "0E-16,0.6"),
        ("00:20", "4,"),
        ("00:20", "5,"),
    ]
    metrics = METRICS + "".join(f"2024-03-04 {time}:00,S0000,{values}\n" for time, values in rows)
    write(tmp_path, {"S0000-metrics-2024-03-04.csv": metrics})
    long_frame(MINUTES, close=np.ones((6, 1))).to_csv(tmp_path / "bars.csv", index=False)
    panel = aq.read_panel(tmp_path, timezone="Asia/Shanghai")
    assert column(panel, "sum_open_interest") == [1, 1, 3, 3, 3, 3]
    assert column(panel, "count_long_short_ratio") == [None, None, 0.5, 0.6, 0.6, 0.6]
    assert "known 5min after its timestamp, and is carried forward for 1h" in inspection(read_market(tmp_path))
    long_frame(pd.date_range(MINUTES[0], periods=6, freq="min"), close=np.ones((6, 1))).to_csv(tmp_path / "bars.csv")
    # The bar that opens at 00:04 is the first to close at 00:05.
    assert column(aq.read_panel(tmp_path), "sum_open_interest") == [None] * 4 + [1, 1]


def test_a_date_is_known_when_it_is_over_and_after_its_lag(joined):
    text = "date,symbol,eps\n2024-03-05,S0000,1\n2024-03-09,S0000,2\n2024-01-01,S0001,7\n2024-03-05,GONE,9\n"
    assert column(joined(DAYS, text), "eps") == [None, 1, 1, 1, 1, 2, 2]
    assert column(joined(DAYS, text), "eps", "S0001") == [7] * 7
    for card in ({}, {"timezone": "America/New_York"}):
        assert column(joined(DAYS, text, card, lag="2d"), "eps") == [None, None, None, 1, 1, 2, 2]
    assert column(joined(DAYS, text, expires="2d"), "eps") == [None, 1, 1, 1, None, 2, None]
    halves = pd.date_range("2024-03-05 06:00", periods=4, freq="12h") - pd.Timedelta("1h")
    assert column(joined(halves, text), "eps") == [None, 1, 1, 1]
    assert column(joined(pd.date_range("2024-03-05 20:00", periods=5, freq="h"), text), "eps") == [None] * 3 + [1, 1]


def test_midnights_in_utc_stay_dates_in_any_zone(joined):
    times = pd.date_range("2024-03-05 16:00", periods=4, freq="h")
    panel = joined(times, "time,symbol,eps\n1709596800,S0000,1\n", {"timezone": "America/New_York"})
    assert column(panel, "eps") == [None, None, 1, 1]


def test_news_after_the_close_waits_for_the_next_bar(joined):
    text = "time,symbol,eps\n2024-03-05 15:59,S0000,1\n2024-03-06 16:00,S0000,2\n"
    assert column(joined(DAYS, text, {"sessions": "09:30-16:00"}), "eps")[:4] == [None, 1, 1, 2]
    with pytest.raises(aq.AquaError, match="Say when they close with the card key `sessions`"):
        joined(DAYS, text)
    # A day made of finer bars closes with its last one, as on a half day.
    times = pd.DatetimeIndex([f"2024-03-0{day} {hour}:00" for day, hour in [(5, 11), (5, 12), (6, 14), (6, 15)]])
    assert column(joined(times, text, {"resample": "1d"}), "eps") == [None, 1]


@pytest.mark.parametrize("card", [{}, {"sessions": "09:30-16:00"}, {"resample": "1d"}])
def test_a_short_last_bar_sees_nothing_after_its_close(joined, card):
    """The second day is a half day."""
    days = [pd.date_range(f"2024-03-0{day} 09:30", periods=bars, freq="h") for day, bars in [(4, 7), (5, 4), (6, 7)]]
    stamps = ["04 15:40", "04 16:05", "05 13:05", "06 16:05"]
    text = "time,symbol,eps\n" + "".join(f"2024-03-{it},S0000,{k}\n" for k, it in enumerate(stamps))
    eps = joined(days[0].append(days[1:]), text, card)["eps"]["S0000"]
    assert eps.groupby(eps.index.day).last().tolist() == [0, 1, 2]


def test_payments_fall_in_one_bar(joined):
    stamps = ["03 23:00:00", "04 00:05:00.000", "04 00:15:00.004", "04 00:19:00"]
    text = "time,symbol,paid\n" + "".join(f"2024-03-{stamp}Z,S0000,{i}\n" for i, stamp in enumerate(stamps, 1))
    assert column(joined(MINUTES, text, sum=True), "paid") == [0, 2, 0, 7, 0, 0]
    assert column(joined(MINUTES, text, sum=True, expires="6min"), "paid") == [None, 2, None, 7, 0, None]


def test_wide_and_market_extras(joined):
    wide = joined(DAYS[:2], "date,S0001,S0000\n2024-03-05,1,2\n", layout="wide")
    assert (column(wide, "x"), column(wide, "x", "S0001")) == ([None, 2], [None, 1])
    market = joined(
        DAYS[:2], "when,open,close\n2024-03-05,1,2\n", layout="market", columns={"timestamp": "when", "vix": "close"}
    )
    assert (market.fields, column(market, "vix", "S0001")) == (("close", "returns", "vix"), [None, 2])


def test_a_field_of_the_bars_can_be_late():
    assert column(panel_of(DAYS, {"lags": {"pe": "2d"}}, pe=range(7)), "pe") == [None, None, 0, 1, 2, 4, 4]
    assert column(panel_of(MINUTES, {"lags": {"oi": "1s"}, "resample": "15min"}, oi=range(6)), "oi") == [1, 4]


@pytest.mark.parametrize(
    ("text", "settings", "says"),
    [
        (None, {"lag": None}, "When did the rows of `x` become known"),
        (None, {"lag": "3m"}, "extras.x.lag is '3m'. It should be a whole number of s, min"),
        (None, {"lag": "-1d"}, "extras.x.lag is '-1d'"),
        (None, {"columns": {"eps": "EPSS"}}, "names a column EPSS.*Did you mean eps"),
        (None, {"card": {"lags": {"close": "1d"}}}, "`lags` names close"),
        (None, {"card": {"resample": "1h"}}, "not a multiple of the data's bar size"),
        (None, {"card": {"resample": "3d"}}, "up to 12h, or 1d or 1w"),
        (None, {"card": {"sessions": "9-5"}}, "hours such as 09:30-16:00"),
        ("filed,symbol,eps\n2024-03-05,S0000,1\n", {}, r"`extras.x.columns: \{timestamp: NAME\}`"),
        ("date,symbol,eps\n2024-03-05 10:00,S0000,1\n2024-03-06,S0000,2\n", {}, "row 3.* has no time of day"),
        ("date,symbol,close\n2024-03-05,S0000,1\n", {}, "has close, which the panel has already"),
        ("date,symbol,eps\n2024-03-05,S0000.N,1\n", {}, "is about S0000.N, but the bars have S0000"),
        ("date,symbol,eps\n2024-03-05,S0000,1\n2024-03-05,S0000,2\n", {}, "duplicates that disagree"),
        (
            "date,symbol,eps\n2024-03-05T10:00Z,S0000,1\n",
            {"card": {"sessions": "09:00-16:00"}},
            "only one has a time zone",
        ),
    ],
)
def test_what_leaves_the_timing_open_is_refused(joined, text, settings, says):
    with pytest.raises(aq.AquaError, match=says):
        joined(DAYS, text or "date,symbol,eps\n2024-03-05,S0000,1\n", **settings)


def test_a_symbol_that_joins_later_moves_no_earlier_rank(tmp_path):
    write(
        tmp_path, {"spans.csv": "Ticker,From,To\nS0000,2024-01-01,\nS0001,2024-01-01,9999-12-31\nS0002,2024-03-08,\n"}
    )
    frame = ohlcv(7, 3, times=DAYS)
    ranks = aq.compute("rank(close)", aq.read_panel(frame, universe=tmp_path / "spans.csv", timezone="Asia/Tokyo"))
    without = aq.compute("rank(close)", aq.read_panel(frame[frame["symbol"] != "S0002"]))
    np.testing.assert_array_equal(ranks.iloc[:4, :2], without[:4])
    assert ranks["S0002"].notna().tolist() == [False] * 4 + [True] * 3


@pytest.mark.parametrize("card", [{}, {"resample": "1h"}, {"resample": "1d"}, {"stamps": "close", "resample": "2h"}])
def test_no_bar_changes_with_what_comes_after_its_close(tmp_path, card):
    rng, times = np.random.default_rng(0), pd.date_range("2024-03-04", periods=48 * 5, freq="30min")
    bars = ohlcv(len(times), 3, times=times).assign(oi=rng.random(len(times) * 3))
    news = pd.DataFrame({"time": times[0] + pd.to_timedelta(rng.permutation(480) * 15, "min"), "symbol": "S0001"})
    news = news.assign(tone=rng.random(480)).sample(frac=0.3, random_state=0)

    def read(bars, news):
        news.to_parquet(tmp_path / "news.parquet")
        extras = {"news": {"source": tmp_path / "news.parquet", "lag": "20min"}}
        return aq.read_panel(bars, extras=extras, lags={"oi": "1h"}, **card)

    whole = read(bars, news)
    for close in whole.times[rng.integers(3, len(whole.times), 3)]:
        seen = bars["timestamp"] <= close if card.get("stamps") else bars["timestamp"] < close
        early = read(bars[seen], news[news["time"] + pd.Timedelta("20min") <= close])
        assert_same(early, whole.bars(0, whole.times.get_loc(close)))


@needs_real_data
def test_real_metrics_join_real_klines():
    [path] = (SHARED_DATA / "vendor").glob("binance_metrics*")
    bars = pd.read_parquet(SHARED_DATA / "crypto_perp_5m_2025.parquet", filters=[("symbol", "=", "BTCUSDT")])
    panel = aq.read_panel(bars, extras={"metrics": {"source": path}})
    shown = pd.read_csv(path, index_col=0).drop(columns="symbol")
    assert panel["sum_open_interest"][:"2025-05-13 00:00"].isna().all(axis=None)
    for field in shown:
        np.testing.assert_allclose(
            panel[field]["2025-05-13 00:05":"2025-05-13 02:00"]["BTCUSDT"], shown[field], rtol=1e-7
        )
