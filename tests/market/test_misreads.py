"""Files that would be read wrongly, or show a value early, without a word."""

import pandas as pd
import pyarrow as pa
import pytest

import aqua_kit as aq
from aqua_kit.market.columns import names_a_label
from aqua_kit.market.facts import read_holdings
from aqua_kit.market.reading.copying import copy_market
from aqua_kit.market.reading.reader import find_card, read_market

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


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
@pytest.mark.parametrize("spelling", [lambda it: it, lambda it: it.dt.strftime("%FT%TZ"), lambda it: it.astype(int)])
def test_daily_bars_at_midnight_in_utc_keep_their_dates(write, zone, spelling):
    card = {"timezone": zone, "universe": write("u.csv", "symbol,start,end\n600000,2024-01-04,\n")}
    panel = aq.read_panel(BARS.assign(date=spelling(BARS["date"].dt.tz_localize("UTC"))), **card)
    assert list(panel.times) == list(DAYS.tz_localize(zone))
    assert panel.universe[:, 1].tolist() == [False] * 2 + [True] * 6


def test_midnights_in_utc_that_are_no_dates_stay_times(write, tmp_path):
    zone, bars = "America/New_York", BARS.assign(date=BARS["date"].dt.tz_localize("UTC"))
    assert str(aq.read_panel(bars, timezone=zone, stamps="close").times[0]) == "2024-01-01 19:00:00-05:00"
    with pytest.raises(aq.AquaError, match="If its days are UTC days, set the card key `timezone` to UTC"):
        aq.read_panel(bars, timezone=zone, sessions="00:00-24:00")
    write("A.csv", "time,close\n2024-01-02T23:00Z,1\n2024-01-03T00:00Z,2\n")
    write("B.csv", "time,close\n2024-01-03T00:00Z,3\n")
    assert aq.read_panel(tmp_path, timezone=zone)["close"].loc["2024-01-02 19:00"].tolist() == [2, 3]


@pytest.mark.parametrize("name", ["symbol", "date", "sector"])
@pytest.mark.parametrize("cells", [[["A"]] * 16, [("A", "B")] * 16, [{"A": 1}] * 16, pa.array([["A"]] * 16)])
def test_a_column_of_lists_is_named(tmp_path, name, cells):
    cells = pd.Series(cells, dtype=pd.ArrowDtype(cells.type) if isinstance(cells, pa.Array) else object)
    pa.parquet.write_table(pa.table(BARS.assign(**{name: cells})).replace_schema_metadata(), tmp_path / "bars.parquet")
    for source in (BARS.assign(**{name: cells}), tmp_path):
        with pytest.raises(aq.AquaError, match=f"row 1, column {name}: .* holds several values"):
            aq.read_panel(source)
    assert aq.read_panel(BARS.assign(tags=cells)).fields == ("close", "returns")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("text", "card", "choice"),
    [
        ("date;close|2024-01-02;1,234|2024-03-01;1,5", {}, "the decimal mark is ','"),
        ("date;close|2024-01-02;1,234|2024-03-01;1.5", {}, "the decimal mark is '.'"),
        ('date,A,B|2024-01-02,1.234,1|2024-03-01,"1,5",1', {}, "the decimal mark is ','"),
        ("date,close|01/01/2024,1|01/02/2024,1|13/03/2024,1", {}, "the dates are %d/%m/%Y"),
        ("date,close,pe|2024-01-02,1,7|2024-03-01,1,a|2024-03-04,1,b", {}, "the column pe is text"),
        ("date,close|2024-01-02 00:00-05:00,1|2024-03-01 16:00-05:00,1", {}, "the stamps are times"),
        ("date,close|2024-01-02T00:00Z,1|2024-03-01T21:00Z,1", {"timezone": "America/Lima"}, "the stamps are times"),
        ("date,time,close|2024-01-02,930,1|2024-03-01,93000,1", {}, "the times have seconds"),
    ],
)
def test_the_holdout_may_not_settle_how_earlier_rows_are_read(write, order, text, card, choice):
    header, *rows = text.split("|")
    market = read_market(write("bars.csv", "\n".join([header, *rows[::order]])), **card)
    with pytest.raises(aq.AquaError, match=f"bars.csv, only rows of the holdout show that {choice}"):
        market.before("2024-02-15")
    assert len(market.before("2024-03-02" if "13/03" not in text else "2024-03-14").rows)


def test_the_card_or_another_files_earlier_rows_may_settle_it(write, tmp_path):
    late = write("A.csv", "date;close\n2024-01-02;1,234\n2024-03-01;1,5\n")
    write("B.csv", "date;close\n2024-01-02;2,5\n2024-01-03;2,125\n")
    for market in (read_market(late, decimal=","), read_market(tmp_path)):
        assert market.before("2024-02-15").panel()["close"]["A"].iloc[0] == pytest.approx(1.234)


def test_a_field_with_the_other_decimal_mark_does_not_vanish(write):
    with pytest.raises(aq.AquaError, match="column pe: '2.5' does not fit"):
        aq.read_panel(write("bars.csv", "date;close;pe\n2024-01-02;1,5;2.5\n2024-01-03;1,6;2.5\n"))


def test_full_width_digits_are_refused_with_their_row(write):
    bars = write("bars.csv", "date,symbol,close\n2024-01-02,A,１５.5\n2024-01-03,A,１６\n2024-01-04,A,17\n")  # noqa: RUF001
    with pytest.raises(aq.AquaError, match="row 2, column close: .* is not a number"):
        aq.read_panel(bars)


def test_ambiguous_holdings_are_refused_without_naming_a_card(write):
    with pytest.raises(aq.AquaError, match="'1,500' is ambiguous.* no thousands marks"):
        read_holdings(write("held.csv", 'symbol,shares\nA,"1,500"\n'))
    assert read_holdings(write("held.csv", 'symbol,shares\nA,"1,500.0"\n')).to_dict() == {"A": 1500}
