"""Files that would be read wrongly, or show a value early, without a word."""

import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.market.columns import names_a_label
from aqua_kit.market.copying import copy_market
from aqua_kit.market.reader import find_card

DAYS = pd.bdate_range("2024-01-02", periods=8)
BARS = pd.DataFrame({"date": DAYS.repeat(2), "symbol": ["000001", "600000"] * 8, "close": 10.0})


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(("resample", "first"), [(None, "2024-01-03 09:30"), ("1d", "2024-01-03")])
def test_news_after_the_close_misses_a_short_last_bar(write, resample, first):
    hours = [day + pd.Timedelta(hours=hour + 0.5) for day in DAYS for hour in range(9, 16)]
    extras = {"news": {"source": write("news.csv", "time,symbol,eps\n2024-01-02 16:05,A,1\n"), "lag": 0}}
    bars = pd.DataFrame({"time": hours, "symbol": "A", "close": 1.0})
    panel = aq.read_panel(bars, sessions="09:30-16:00", resample=resample, extras=extras)
    assert panel["eps"].first_valid_index() == pd.Timestamp(first)


@pytest.mark.parametrize(
    ("rows", "says"),
    [
        ("date,symbol,eps\n2024-01,600000,1", "is a period"),
        ("date,symbol,eps\n2024,600000,1", "is a period"),
        ("date,symbol,announce_date,eps\n2024-01-02,600000,2024-01-09,1", "on which a row became known"),
        ("date,symbol,eps\n2024-01-02 00:00,600000,1\n2024-01-05 16:30,600000,2", "2024-01-02 has none"),
        ("date,symbol,eps\n2024-01-02,1,1\n2024-01-02,600000,2", "names 1, where the bars have 000001"),
    ],
)
def test_an_extra_that_could_show_early_or_not_at_all_is_refused(write, rows, says):
    with pytest.raises(aq.AquaError, match=says):
        aq.read_panel(BARS, extras={"filings": {"source": write("filings.csv", rows + "\n"), "lag": 0}})


def test_a_universe_that_lost_its_leading_zeros_is_refused(write):
    with pytest.raises(aq.AquaError, match="names 1, where the bars have 000001"):
        aq.read_panel(BARS, universe=write("u.csv", "symbol,start,end\n1,2020-01-01,\n600000,2020-01-01,\n"))


def test_adjustments_and_clocks_are_no_fields_and_labels_are_known_by_name():
    hindsight = ["复权因子", "后复权收盘价", "cumadj", "divCash", "datadate", "yyyymmdd", "fyear", "level_0"]
    assert aq.read_panel(BARS.assign(**dict.fromkeys(hindsight, 2))).fields == ("close", "returns")
    assert all(map(names_a_label, ["next_return", "ret_fwd_5", "fwd_5d_ret", "future_close", "target", "label_20"]))
    assert not any(map(names_a_label, ["forward_pe", "target_price", "returns", "open_interest"]))


def test_a_field_with_mostly_placeholders_does_not_vanish():
    with pytest.raises(aq.AquaError, match="column pe: 'unknown' is not a number"):
        aq.read_panel(BARS.assign(pe=["1", "2", "3", "4", *["unknown"] * 12]))


def test_two_digit_years_are_never_taken_for_days():
    days = pd.bdate_range("2023-01-02", periods=300)

    def read(spelling, days=days, **card):
        return aq.read_panel(pd.DataFrame({"date": days.strftime(spelling), "symbol": "A", "close": 1.0}), **card).times

    assert list(read("%d/%m/%y")) == list(read("%y/%m/%d", date_format="%y/%m/%d")) == list(days)
    with pytest.raises(aq.AquaError, match="may be year first"):
        read("%y/%m/%d")
    with pytest.raises(aq.AquaError, match="this century or the last"):
        read("%m/%d/%y", pd.bdate_range("1965-01-04", periods=30))


@pytest.mark.parametrize(
    "name", ["AAPL_2024-{m}-01_2024-{m}-09.csv", "AAPL/2024/{m}.csv", "AAPL/2024/2024-{m}.csv", "AAPL/2024/{m}/01.csv"]
)
def test_a_symbols_files_stay_one_symbol_also_in_a_study(write, tmp_path, name):
    for month in ("01", "02"):
        write(f"bars/{name.format(m=month)}", "date,close\n" + "".join(f"2024-{month}-0{d},1\n" for d in range(1, 9)))
    copy_market(*find_card(tmp_path / "bars"), tmp_path / "copy")
    assert aq.read_panel(tmp_path / "bars").symbols == aq.read_panel(tmp_path / "copy").symbols == ("AAPL",)


def test_tickers_named_like_prices_stay_symbols():
    symbols = ["AAPL", "AMZN", "BRK.B", "C", "H", "KO", "L", "LAST", "MSFT", "NVDA", "O", "T", "V", "XOM"]
    assert aq.read_panel(pd.DataFrame(1.5, DAYS, symbols)).symbols == tuple(symbols)


def test_returns_are_not_taken_for_closes():
    with pytest.raises(aq.AquaError, match="Give closes, not returns"):
        aq.read_panel(pd.DataFrame({"A": [0.01, -0.01] * 4, "B": 0.02}, DAYS))
