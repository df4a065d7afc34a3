import gzip
import re
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.market import rows
from aqua_kit.market import size_limits as limits
from aqua_kit.market.columns import KLINES
from aqua_kit.market.reading import delimited, joining, tables
from tests.market.reading import assert_same, column, write, zipped
from tests.markets import SHARED_DATA, needs_real_data, ohlcv

OHLCV = ("open", "high", "low", "close", "volume")
FRAME = ohlcv(45, 3).round(dict.fromkeys(OHLCV, 2))

# Two days of one symbol, laid out as each kind of vendor does it.
VENDORS = {
    "adjusted close": "Date,Open,High,Low,Close,Adj Close,Volume\n"
    "2024-03-08,20,24,18,22,11,600\n2024-03-13,22.5,28,21,26.5,13.25,750\n",
    "three header rows": "Price,Close,High,Low,Open,Volume\nTicker,ZZ,ZZ,ZZ,ZZ,ZZ\nDate,,,,,\n"
    "2024-03-08,11,12,9,10,1200\n2024-03-13,13.25,14,10.5,11.25,1500\n",
    "offsets that change": "Date,Open,High,Low,Close,Volume,Dividends,Stock Splits\n"
    "2024-03-08 00:00:00-05:00,10,12,9,11,1200,0.0,0.0\n2024-03-13 00:00:00-04:00,11.25,14,10.5,13.25,1500,0.0,0.0\n",
    "dollars, newest first": "Date,Close/Last,Volume,Open,High,Low\n"
    "03/13/2024, $13.25, 1500, $11.25, $14, $10.5\n03/08/2024, $11, 1200, $10, $12, $9\n",
    "Chinese": "日期,开盘,收盘,最高,最低,成交量,成交额,换手率\n"
    "2024年3月8日,10,11,12,9,1200,1260000,1.4\n2024年3月13日,11.25,13.25,14,10.5,1500,1800000,2\n",
    "index column": ",ts_code,trade_date,open,high,low,close,vol\n"
    "0,ZZ,20240313,11.25,14,10.5,13.25,1500\n1,ZZ,20240308,10,12,9,11,1200\n",
    "angle brackets": "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>\n"
    "ZZ,D,20240308,000000,10,12,9,11,1200\nZZ,D,20240313,000000,11.25,14,10.5,13.25,1500\n",
    "abbreviated volume": '"Date","Price","Open","High","Low","Vol.","Change %"\n'
    '"Mar 13, 2024","13.25","11.25","14","10.5","1.50K","20.45%"\n"Mar 08, 2024","11","10","12","9","1.2K","-1%"\n',
    "long title": "Daily,bars,of,ZZ,in USD\nDate,Open,High,Low,Close,Volume\n"
    "2024-03-08,10,12,9,11,1200\n2024-03-13,11.25,14,10.5,13.25,1500\n",
    "numbered": "date,1. open,2. high,3. low,4. close,5. volume\n"
    "2024-03-08,10,12,9,11,1200\n2024-03-13,11.25,14,10.5,13.25,1500\n",
    "Excel's days": "Date;Open;High;Low;Close;Volume\n45359;10;12;9;11;1200\n45364;11,25;14;10,5;13,25;1500\n",
}


@pytest.mark.parametrize("kind", VENDORS)
def test_vendors_layouts_need_no_settings(tmp_path, kind):
    panel = aq.read_panel(write(tmp_path, {"ZZ.csv": VENDORS[kind]}))
    assert (panel.symbols, [str(time) for time in panel.times]) == (
        ("ZZ",),
        ["2024-03-08 00:00:00", "2024-03-13 00:00:00"],
    )
    assert [column(panel, field) for field in OHLCV] == [[10, 11.25], [12, 14], [9, 10.5], [11, 13.25], [1200, 1500]]


def test_chinese_fields_can_be_named_in_formulas(tmp_path):
    write(tmp_path, {"ZZ.csv": VENDORS["Chinese"].encode("gbk")})
    with pytest.raises(aq.AquaError, match="`encoding`: gbk for Chinese"):
        aq.read_panel(tmp_path)
    panel = aq.read_panel(tmp_path, encoding="gbk")
    assert (column(panel, "turnover_rate"), column(panel, "amount")) == ([1.4, 2], [1_260_000, 1_800_000])


def test_klines_are_the_same_with_a_header_or_none_in_any_unit_and_any_packing(tmp_path):
    def klines(zeros):
        return "".join(f"{t}000{zeros},5,7,4,6,10,{t + 299}999{zeros},55,3,4,22,0\n" for t in (1746057600, 1746057900))

    name, header = "BTCUSDT-5m-2025-05", KLINES.replace(" ", ",") + "\n"
    write(tmp_path, {f"a/{name}.csv": header + klines(""), f"b/{name}-01.csv": klines("000")})
    write(tmp_path, {f"c/{name}.csv.gz": gzip.compress(klines("").encode()), f"d/{name}.zip.CHECKSUM": "0"})
    zipped(tmp_path / f"d/{name}.zip", {f"{name}.csv": klines(""), f"__MACOSX/._{name}.csv": b"\xff"})
    first = aq.read_panel(tmp_path / "a")
    assert (first.symbols, str(first.times[1])) == (("BTCUSDT",), "2025-05-01 00:05:00+00:00")
    assert [column(first, it)[0] for it in ("close", "count", "taker_buy_volume", "vwap")] == [6, 3, 4, 5.5]
    for source in ("b", "c", "d", "d/*", "."):
        assert_same(aq.read_panel(tmp_path / source), first)


def by_month(folder, name):
    for (symbol, month), part in FRAME.groupby(["symbol", FRAME["timestamp"].dt.to_period("M")]):
        text = part.drop(columns="symbol").to_csv(index=False)
        write(folder, {name.format(symbol=symbol, month=month, compact=month.strftime("%Y%m")): text})


def by_day(folder):
    for day, part in FRAME.groupby("timestamp"):
        part.drop(columns="timestamp").to_csv(folder / f"bars_{day:%Y%m%d}.csv", index=False)


def by_field(folder):
    for field in OHLCV:
        FRAME.pivot(index="timestamp", columns="symbol", values=field).to_csv(folder / f"{field.title()}.csv")


def by_sheet(folder):
    with pd.ExcelWriter(folder / "book.xlsx") as book:
        for symbol, part in FRAME.groupby("symbol"):
            part.drop(columns="symbol").to_excel(book, sheet_name=symbol, index=False, startrow=2, startcol=1)
        pd.DataFrame({"Saved on": ["2024-01-02"]}).to_excel(book, sheet_name="Notes")


LEVELS = FRAME.pivot(index="timestamp", columns="symbol")
FOLDERS = {
    "symbol and month": lambda folder: by_month(folder, "{symbol}_{compact}.csv"),
    "folder per symbol": lambda folder: by_month(folder, "{symbol}/{month}.csv"),
    "day": by_day,
    "field": by_field,
    "sheet per symbol": by_sheet,
    "workbook": lambda folder: FRAME.to_excel(folder / "bars.xlsx", index=False),
    "zip": lambda folder: zipped(
        folder / "all.zip",
        {f"{s}_2015.csv": it.drop(columns="symbol").to_csv() for s, it in FRAME.groupby("symbol")}
        | {"README.txt": "x"},
    ),
    "fields over symbols": lambda folder: LEVELS.to_csv(folder / "bars.csv"),
    "symbols over fields": lambda folder: LEVELS.swaplevel(axis=1).sort_index(axis=1).to_csv(folder / "bars.csv"),
    "merged cells": lambda folder: LEVELS.to_excel(folder / "bars.xlsx"),
    "levels in Parquet": lambda folder: LEVELS.to_parquet(folder / "bars.parquet"),
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_every_way_to_split_a_market_gives_the_same_panel(tmp_path, kind):
    FOLDERS[kind](tmp_path)
    assert_same(aq.read_panel(tmp_path), aq.read_panel(FRAME))


def test_a_year_in_a_name_is_a_ticker_unless_the_rows_are_of_that_year(tmp_path):
    text = "date,close\n2024-01-02,5\n"
    assert aq.read_panel(write(tmp_path, {"2002.csv": text, "ZZ_2024.csv": text})).symbols == ("2002", "ZZ")


@pytest.mark.parametrize("title", ["Prices, January", "Daily prices", "2024-02-01, exported", "Date: today"])
def test_a_title_over_two_columns_is_no_header(tmp_path, title):
    panel = aq.read_panel(write(tmp_path, {"ZZ.csv": f"{title}\ndate,close\n2024-01-02,5\n"}))
    assert column(panel, "close", "ZZ") == [5]


def test_codes_stay_codes_in_frames_and_extras(tmp_path):
    bars = pd.DataFrame({"date": "2024-01-02", "permno": [10001.0, 10002.0], "close": 1})
    write(tmp_path, {"eps.csv": "date,firm,eps\n" + "2024-01-02,10001,3\n" * 60 + "2024-01-02,010002,4\n"})
    with pytest.raises(aq.AquaError, match="names 010002, where the bars have 10002"):
        aq.read_panel(bars, extras={"x": {"source": tmp_path, "lag": 0, "columns": {"symbol": "firm"}}})


def test_a_sheet_is_read_as_it_shows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Prices"], [], ["Date", "Code", "Close"], [pd.Timestamp("2024-01-02"), 1, 1.234]]:
        book.active.append(row)
    book.active["B4"].number_format = "000000"
    book.save(tmp_path / "bars.xlsx")
    assert column(aq.read_panel(tmp_path), "close", "000001") == [1.234]
    book.active["C4"] = "#VALUE!"
    book.save(tmp_path / "bars.xlsx")
    with pytest.raises(aq.AquaError, match="bars.xlsx, row 4, column Close: '#VALUE!' is not a number"):
        aq.read_panel(tmp_path)


def test_the_timezone_key_settles_mixed_stamps(tmp_path):
    write(tmp_path, {"ZZ.csv": "time,close\n2024-01-02 09:30,1\n2024-01-02 14:35Z,2\n"})
    with pytest.raises(aq.AquaError, match="row 3.*with and without a time zone. Set the card key `timezone`"):
        aq.read_panel(tmp_path)
    assert aq.read_panel(tmp_path, timezone="America/New_York").times.strftime("%H:%M").tolist() == ["09:30", "09:35"]


@pytest.mark.parametrize("marks", [(",", "."), (";", ","), ("\t", ".")])
def test_the_fast_path_and_small_blocks_change_nothing(tmp_path, monkeypatch, marks):
    frame = ohlcv(60, 5).sample(frac=0.9, random_state=0).replace({"S0001": "NA", "S0002": "000001"})
    frame.loc[frame.index[::7], "open"] = np.nan
    frame.to_csv(tmp_path / "bars.csv", sep=marks[0], decimal=marks[1], na_rep="NA", index=False)
    expected = aq.read_panel(frame)
    with monkeypatch.context() as patch:
        patch.setattr(tables, "text_cells", None)
        patch.setattr(delimited, "_BLOCK_CHARACTERS", 500)
        patch.setattr(rows, "_BLOCK_ROWS", 7)
        patch.setattr(joining, "_BLOCK_ROWS", 7)
        assert_same(aq.read_panel(tmp_path), expected)
    monkeypatch.setattr(tables, "plain_cells", lambda *_: None)
    assert_same(aq.read_panel(tmp_path), expected)


@pytest.mark.parametrize(
    ("late", "says"),
    [
        ("2015-06-01,S0000,1,1,1,x,1", "row 138, column close: 'x' is not a number"),
        ("2015-06-01,,1,1,1,1,1", "row 138, column symbol: the empty cell"),
        ("2015-06-01,S0000\x1b[0m,1,1,1,1,1", "row 138, column symbol: .* has control characters"),
        ("2015-06-01,S0000,1,1,1,1,1,1", "row 138 has more cells"),
        ('2015-06-01,"S0000,1,1,1,1,1\n2015-06-02,S0000,1,1,1,1,1', "can't be read"),
    ],
)
def test_a_fault_far_below_the_header_is_named(tmp_path, late, says):
    with pytest.raises(aq.AquaError, match=says):
        aq.read_panel(write(tmp_path, {"bars.csv": f"{FRAME.to_csv(index=False)}\n{late}\n"}))


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("bars.csv", "2024-01-02,1,2\n2024-01-03,1,2\n", "has no header: row 1 is data"),
        (
            "bars.csv",
            "date;close;volume\n2024-01-02;1,5;2.5\n2024-01-03;1,6;3\n",
            "'2.5' does not fit the file's decimal",
        ),
        ("bars.csv", "date,close\n,USD\n2024-01-02,1\n", "row 2, column date: the empty cell"),
        ("bars.csv", "symbol,2024-01-02,2024-01-03\nAA,1,2\n", "dates across the header"),
        ("bars.zip", "date,close", "bars.zip can't be read"),
        ("bars.csv.gz", gzip.compress(b"date,close\n" * 99)[:-9], "bars.csv.gz can't be read"),
        ("bars.xlsx", "date,close", "bars.xlsx can't be read"),
        ("bars.xls", "", "Save it as .xlsx"),
        ("m.csv", "create_time,symbol,sum_open_interest\n2025-01-01 00:05:00,A,1\n", "metrics, and no prices"),
    ],
    ids=lambda it: it[:12] if isinstance(it, str) else "",
)
def test_files_that_are_not_bars_say_what_they_are(tmp_path, name, content, says):
    with pytest.raises(aq.AquaError, match=says):
        aq.read_panel(write(tmp_path, {name: content}))


def test_archives_that_expand_without_bound_are_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_BYTES", 2**20)
    monkeypatch.setattr(tables, "find_heading", None)
    text = "date,close\n" + "2024-01-02,1\n" * 200_000
    zipped(tmp_path / "bars.zip", {"bars.csv": text})
    zipped(tmp_path / "bars.xlsx", {"xl/worksheets/sheet1.xml": text})
    write(tmp_path, {"bars.csv.gz": gzip.compress(text.encode())})
    for path in tmp_path.iterdir():
        with pytest.raises(aq.AquaError, match="expands past 1 MiB"):
            aq.read_panel(path)


def test_input_past_the_other_limits_is_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD5000"] = "date", 1
    book.save(tmp_path / "sparse.xlsx")
    with pytest.raises(aq.AquaError, match="over the limit of 20,000,000 cells"):
        aq.read_panel(tmp_path / "sparse.xlsx")
    FRAME.to_parquet(tmp_path / "bars.parquet")
    FRAME.to_csv(tmp_path / "bars.csv")
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 100)
    with pytest.raises(aq.AquaError, match="Split it, or use Parquet"):
        aq.read_panel(tmp_path / "bars.csv")
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(total=1_000))
    with pytest.raises(aq.AquaError, match="135 rows × 7 columns, needs about .* and this machine has"):
        aq.read_panel(tmp_path / "bars.parquet")


@needs_real_data
@pytest.mark.parametrize(
    ("pattern", "skip", "at"),
    [
        ("akshare*", 1, (1, 3, 4, 2, 5)),
        ("binance*_header*", 1, (1, 2, 3, 4, 5)),
        ("binance*_noheader_ms*", 0, (1, 2, 3, 4, 5)),
        ("binance*_noheader_us*", 0, (1, 2, 3, 4, 5)),
        ("binance*.zip", 0, (1, 2, 3, 4, 5)),
        ("nasdaq*", 1, (3, 4, 5, 1, 2)),
        ("stooq*", 1, (1, 2, 3, 4, 5)),
        ("tushare*", 1, (3, 4, 5, 6, 10)),
        ("yahoo*", 1, (1, 2, 3, 4, 6)),
        ("yfinance_history*", 1, (1, 2, 3, 4, 5)),
        ("yfinance_multirow*", 3, (4, 2, 3, 1, 5)),
    ],
)
def test_real_vendor_files_give_every_value_that_they_show(pattern, skip, at):
    [path] = (SHARED_DATA / "vendor").glob(pattern)
    cells = pd.read_csv(path, header=None, skiprows=skip, dtype=str, encoding="latin-1")
    cells = cells[::-1] if pattern in ("nasdaq*", "tushare*") else cells
    panel = aq.read_panel(path, **{"encoding": "gbk"} if "gbk" in path.name else {})
    ratio = cells[5].map(float) / cells[4].map(float) if pattern == "yahoo*" else 1
    if pattern == "tushare*":  # its own return has the dividend, on the day that its previous close lacks it
        close, previous, percent = (cells[place].map(float) for place in (6, 7, 9))
        steps = (1 + percent / 100) * close.shift() / close
        ratio = steps.where(previous != close.shift()).fillna(1).cumprod()
    for field, place in zip(OHLCV, at, strict=True):
        shown = cells[place].map(lambda cell: float(cell.strip(" $"))) * (1 / ratio if field == "volume" else ratio)
        np.testing.assert_allclose(panel.grid(field)[:, 0], shown, rtol=2e-7)
    stamps = cells[2 if pattern == "tushare*" else 0]
    if pattern.startswith("binance"):
        assert (panel.times.asi8 // 10**6).tolist() == [int(stamp[:10]) for stamp in stamps]
    else:
        written = panel.times.strftime("%m%d%Y" if pattern == "nasdaq*" else "%Y%m%d")
        assert written.tolist() == [re.sub(r"\D", "", stamp)[:8] for stamp in stamps]


@pytest.mark.parametrize(
    ("suffix", "lot", "unit", "expected"),
    [(".SZ", 100, 1_000, 1), (".SZ", 100, 1, 1), (".SZ", 1, 1, 1), ("", 1, 10, 0.1)],
)
def test_tushare_s_traded_value_is_read_in_yuan(suffix, lot, unit, expected):
    """The last case is a contract of a tenth of a coin, whose value is right as it is."""
    value = FRAME.eval("volume * (high + low + close) / 3")
    bars = FRAME.assign(symbol=FRAME["symbol"].str.replace("S", "00") + suffix, volume=FRAME["volume"] / lot)
    panel = aq.read_panel(bars.assign(amount=value / unit))
    np.testing.assert_allclose(panel.traded_value.ravel(), value * expected, rtol=1e-6)


@pytest.mark.parametrize("factor", [0.4, 25])
@pytest.mark.parametrize(("lot", "unit"), [(100, 1_000), (100, 1), (1, 1)])
def test_traded_value_is_in_yuan_beside_adjusted_prices_too(factor, lot, unit):
    bars = FRAME.assign(symbol=FRAME["symbol"].str.replace("S", "00") + ".SZ", volume=FRAME["volume"].round())
    value = bars.eval("volume * (high + low + close) / 3")
    prices = {name: bars[name] * factor for name in ("open", "high", "low", "close")}
    panel = aq.read_panel(bars.assign(**prices, volume=bars["volume"] / lot, amount=value / unit))
    np.testing.assert_allclose(panel.traded_value.ravel(), value, rtol=1e-6)
