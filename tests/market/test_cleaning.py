import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.market.quality import quality_report
from aqua_kit.market.reading.reader import read_market
from tests.markets import long_frame, ohlcv, panel_of, walk


def findings(frame):
    market = read_market(frame)
    report = quality_report(market.rows, market.rules(), market.panel())
    return {finding.check: (finding.count, *finding.examples[:1]) for finding in report}


def test_a_stray_date_is_reported_and_blanks_no_window():
    frame = long_frame(close=walk(30, 100))
    stray = pd.concat([frame, pd.DataFrame({"timestamp": [pd.Timestamp("2015-01-17")], "symbol": "S0003", "close": 9})])
    assert findings(stray) == {"stray bars": (1, "2015-01-17")}
    assert aq.compute("ts_mean(close, 5)", aq.read_panel(stray))[4:].notna().all(axis=None)
    assert len(aq.read_panel(stray, min_coverage=0).times) == 31


def test_extended_hours_and_off_grid_stamps_are_left_out():
    times = pd.date_range("2024-03-04 08:00", "2024-03-08 17:55", freq="5min")
    frame = long_frame(times[(times.hour >= 8) & (times.hour < 18)], close=walk(600, 10))
    regular = frame["timestamp"].dt.hour.between(10, 15)
    frame = frame[regular | ((frame["symbol"] == "S0000") & frame["timestamp"].dt.day.between(5, 7))]
    late = frame[frame["timestamp"] == "2024-03-05 12:00"].assign(timestamp=pd.Timestamp("2024-03-05 12:01:07"))
    frame = pd.concat([frame, late])
    assert findings(frame) == {"stray bars": (144, "2024-03-05 08:00"), "off-grid bars": (1, "2024-03-05 12:01:07")}
    panel = aq.read_panel(frame)
    assert panel.shape == (360, 10)
    assert (panel.calendar.bar_size, panel.calendar.bars_per_day, panel.calendar.has_hours) == ("5-minute", 72, True)


def test_early_bars_of_the_first_listings_are_kept():
    close = walk(30, 10)
    close[:12, 1:] = np.nan
    assert aq.read_panel(long_frame(close=close)).shape == (30, 10)


def test_later_rows_never_remove_an_earlier_bar():
    close = walk(60, 10)
    close[20:40, :8] = np.nan
    frame = long_frame(close=close)
    early = aq.read_panel(frame[:400]).times
    assert early.equals(aq.read_panel(frame).times[: len(early)])


def test_symbols_on_separate_clocks_are_refused():
    frame = long_frame(pd.date_range("2024-03-04", periods=30, freq="5min"), close=walk(30, 5))
    frame["timestamp"] += pd.to_timedelta(frame.index % 5, "s")
    with pytest.raises(aq.AquaError, match="Put the symbols on one clock"):
        aq.read_panel(frame)


def test_the_quality_report_finds_each_fault():
    close, volume = np.full((60, 7), 10.0), np.ones((60, 7))
    close[:5, 0] = close[50:, 1] = np.nan
    close[20, 2], close[30:, 3], close[40:, 4], volume[10:12, 5] = 0, 5, 25, 0
    high = close.copy()
    high[7, 6] = 9
    frame = long_frame(close=close, high=high, low=close, volume=np.where(np.isnan(close), np.nan, volume))
    assert findings(frame[~frame["timestamp"].between("2015-03-02", "2015-03-06")]) == {
        "gaps": (1, "2015-02-27 to 2015-03-09"),
        "late listings": (1, "S0000 2015-01-08"),
        "early ends": (1, "S0001 2015-03-11"),
        "halts": (3, "S0005 2015-01-15"),
        "bad prices": (1, "S0002 2015-01-29"),
        "inconsistent bars": (1, "S0006 2015-01-12"),
        "likely unadjusted splits": (1, "S0003 2015-02-12"),
        "extreme moves": (1, "S0004 2015-02-26"),
        "approximate vwap": (1,),
    }


def test_a_bad_price_is_missing_and_a_bar_without_volume_keeps_its_values():
    panel = panel_of(close=[5, 0, -1, 6], volume=[1, 1, 1, 0])
    np.testing.assert_array_equal(panel.grid("close")[:, 0], [5, np.nan, np.nan, 6])


def test_prices_are_scaled_to_the_adjusted_close_and_volume_inversely():
    panel = panel_of(close=[100], high=[110], low=[90], volume=[10], amount=[1040], adj_close=[50], prev_close=[98])
    assert {field: panel.grid(field)[0, 0] for field in panel.fields if field != "returns"} == {
        "amount": 1040,
        "close": 50,
        "high": 55,
        "low": 45,
        "prev_close": 49,
        "volume": 20,
        "vwap": 52,
    }


def test_a_vwap_in_other_units_is_not_used():
    frame = ohlcv(20, 3)
    frame["amount"] = frame["volume"] * frame["open"] / 10
    expected = (frame["high"] + frame["low"] + frame["close"]) / 3
    assert aq.read_panel(frame).grid("vwap").ravel() == pytest.approx(expected)
    assert "approximate vwap" in findings(frame)


def test_a_grid_past_the_limit_is_refused_before_it_is_built():
    rows = 30_000
    times = pd.date_range("2000", periods=rows)
    with pytest.raises(aq.AquaError, match="over the limit of 2,000,000,000 values"):
        aq.read_panel(pd.DataFrame({"date": times, "symbol": np.arange(rows), "close": 1.0}), min_coverage=0)


def test_halts_and_ends_are_counted_among_several_calendars():
    close = walk(40, 6)
    close[[5, 12, 20, 39], 0] = close[[5, 12, 20, 39], 1] = close[8:10, 2] = close[30:, 3] = np.nan
    found = findings(long_frame(close=close).dropna())
    assert (found["halts"][0], found["early ends"]) == (10, (1, "S0003 2015-02-11"))


def test_a_table_of_facts_goes_by_the_same_key_as_the_bars(tmp_path):
    (table := tmp_path / "facts.csv").write_text("TICKER,PERMNO,sector,start,end\nAA,10002,Energy,2015-01-02,\n")
    frame = long_frame(close=walk(3, 2)).drop(columns="symbol").assign(PERMNO=[10001, 10002] * 3)
    panel = aq.read_panel(frame, sectors=table, universe=table)
    assert (panel.sectors, panel.universe.sum(axis=0).tolist()) == ((None, "Energy"), [0, 2])
