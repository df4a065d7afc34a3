"""Files as vendors, databases and statistics packages export them."""

import gzip
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.market.reading.copying import copy_market
from aqua_kit.market.reading.reader import find_card, read_market
from tests.market.reading import assert_same, column, write, zipped
from tests.markets import ohlcv

OHLCV = ["open", "high", "low", "close", "volume"]
FRAME = ohlcv(25, 3).round(dict.fromkeys(OHLCV, 2)).replace({"S0001": "000001", "S0002": "BRK/B"})
DAYS = ["2024-03-08", "2024-03-13"]
ROWS = "2024-03-08,10,12,9,11,1200\n2024-03-13,11.25,14,10.5,13.25,1500\n"
CLEAN = "Date,Open,High,Low,Close,Volume\n" + ROWS


@pytest.fixture
def market(tmp_path):
    def market(text, name="ZZ.csv", **card):
        return read_market(write(tmp_path, {name: text}) / name, **card)

    return market


def values(market, name):
    return [None if np.isnan(it) else round(it, 9) for it in market.rows.values[name]]


def dates(market):
    return market.rows.times.strftime("%Y-%m-%d").tolist()


EXPORTS = {
    "TDX": "699999 虚构 日线 不复权\n   日期\t  开盘\t  最高\t  最低\t  收盘\t  成交量\n" + ROWS + "#数据来源:通达信\n",
    "Wind": "代码,名称,日期,开盘价(元),最高价(元),最低价(元),收盘价(元),成交量(股)\n"
    + "".join(f"ZZ,虚构,{row}\n" for row in ROWS.split())
    + ",,,,,,,\n数据来源\uff1aWind,,,,,,,\n",
    "Barchart": CLEAN + '"Downloaded from Barchart.com as of 03-14-2024 04:00pm CDT"\n',
    "a summary": CLEAN + ",,,,,\nHighest: 14,Lowest: 9,Difference: 5,Average: 12.1,Change %: 20,\n",
    "totals": CLEAN + "Total,,,,,2700\n",
    "a disclaimer": CLEAN
    + "\nMarket data is late, may be wrong, and is not advice, an offer, a quote, a price, or true\n",
    "a count": CLEAN + "(2 rows)\n",
    "a fence": f"```\n{CLEAN}```\n",
    "padding": CLEAN + "#N/A,#N/A,#N/A,#N/A,#N/A,#N/A\n",
    "Bloomberg": "Security,ZZ Equity\nStart Date,3/8/2024\nPeriod,D\n\nDates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME\n"
    + ROWS,
    "Bloomberg's three rows": ",ZZ,,,,\n,Open Price,High Price,Low Price,Last Price,Volume\n"
    "Dates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME\n" + ROWS,
    "a blank corner": "Date,Open,High,Low,Close,Volume\n,ZZ,ZZ,ZZ,ZZ,ZZ\n" + ROWS,
    "a reset index": "Price,Date,Open,High,Low,Close,Volume\nTicker,,ZZ,ZZ,ZZ,ZZ,ZZ\n"
    + "".join(f"{at},{row}\n" for at, row in enumerate(ROWS.split())),
    "MetaTrader 4": ROWS.replace("-", ".").replace("08,", "08,00:00,").replace("13,", "13,00:00,"),
    "MetaTrader 5": ROWS.replace("-", ".")
    .replace("08,", "08 00:00,")
    .replace("13,", "13 00:00,")
    .replace("\n", ",0\n"),
    "HistData": ROWS.replace("-", "").replace("08,", "08 000000,").replace("13,", "13 000000,").replace(",", ";"),
    "NSE": "TradDt,TckrSymb,SctySrs,OpnPric,HghPric,LwPric,ClsPric,TtlTradgVol\n"
    "2024-03-08,ZZ,EQ,10,12,9,11,1200\n2024-03-08,ZZ,BL,9,9,9,9,9\n2024-03-13,ZZ,BE,11.25,14,10.5,13.25,1500\n",
    "German": "Datum,Eröffnung,Hoch,Tief,Schlusskurs,Volumen\n" + ROWS,
    "Spanish": "Fecha,Apertura,Máximo,Mínimo,Cierre,Vol.\n" + ROWS,
    "Polish": "Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen\n" + ROWS,
    "Turkish": "Tarih,Aç\u0131l\u0131ş,Yüksek,Düşük,Kapan\u0131ş,Hacim\n" + ROWS,
    "Japanese": "日付,始値,高値,安値,終値,出来高\n" + ROWS,
    "a quoted ticker": "code,date,open,high,low,close,volume\n" + "".join(f'="ZZ",{it}\n' for it in ROWS.split()),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_an_export_gives_the_bars_of_a_clean_file(market, kind):
    assert_same(market(EXPORTS[kind]).panel(), market(CLEAN).panel())


@pytest.mark.parametrize(
    ("last", "says"),
    [
        ("2024-03-", "is not a date"),
        (",1,1,1,1,1", "the empty cell should be a date"),
        ('"Mar 14, 2024",1,1,1,1,1', "is not a date"),
        ("Source: us\n2024-03-14,1,1,1,1,1", "'Source: us' is not a date"),
    ],
)
def test_a_damaged_last_row_is_no_footer(market, last, says):
    with pytest.raises(aq.AquaError, match=says):
        market(f"{CLEAN}{last}\n")


@pytest.mark.parametrize(
    "mark", ["#N/A N/A", "#N/A Field Not Applicable", "--", "n.a.", "null", ".", ".B", "<NA>", "\\N", "NM", "@NA"]
)
def test_a_mark_for_not_available_is_missing(market, mark):
    read = market(f"date,close,pe\n2024-03-08,{mark},7\n2024-03-13,5,{mark}\n")
    assert (values(read, "close"), values(read, "pe")) == ([None, 5], [7, None])


@pytest.mark.parametrize(
    "spelt",
    [
        "08-MAR-2024|13-MAY-2024",
        "08MAR2024|13MAY2024",
        "8mar2024|13may2024",
        "08MAR24|13MAY24",
        "08MAR2024:00:00:00|13MAY2024:00:00:00",
        "08-mar-24|13-may-24",
        "8. März 2024|13. Mai 2024",
        "8 mars 2024|13 mai 2024",
        "MARCH 8, 2024|MAY 13, 2024",
        "Mar. 8th, 2024|May 13th, 2024",
        "Friday, March 8, 2024|Monday, May 13, 2024",
        "2024-MAR-08|2024-MAY-13",
        "2024. 3. 8.|2024. 5. 13.",
    ],
)
def test_months_in_any_case_and_spelling(market, spelt):
    read = market("date,close\n" + "".join(f'"{day}",1\n' for day in spelt.split("|")))
    assert dates(read) == ["2024-03-08", "2024-05-13"]


def numbered(days, zero):
    return "date,close\n" + "".join(f"{number},1\n" for number in (days - pd.Timestamp(zero)).days)


@pytest.mark.parametrize("start", ["1975-03-03", "1987-05-11", "1999-12-27", "2024-03-04"])
@pytest.mark.parametrize(("name", "zero"), [("excel", "1899-12-30"), ("sas", "1960-01-01"), ("unix", "1970-01-01")])
def test_day_numbers_are_told_apart_by_their_era_and_weekdays(market, start, name, zero):
    days = pd.bdate_range(start, periods=15)
    assert list(market(numbered(days, zero), date_format=name).rows.times) == list(days)
    if (days[-1] - pd.Timestamp(zero)).days >= 2_200:  # smaller ones are years
        assert list(market(numbered(days, zero)).rows.times) == list(days)


def test_day_numbers_that_show_no_origin_are_refused(market):
    with pytest.raises(aq.AquaError, match="1964-03-03 in Excel, 2024-03-04 in SAS or Stata.*`date_format`"):
        market(numbered(pd.date_range("2024-03-04", periods=15), "1960-01-01"))
    with pytest.raises(aq.AquaError, match="only rows of the holdout show that the day numbers are those of sas"):
        market(numbered(pd.bdate_range("2024-03-05", periods=15), "1960-01-01")).before("2024-03-08")


@pytest.mark.parametrize("row", ["{day},{close},9", "ZZ,{day},{close}", "{close},{day},9"])
def test_the_card_names_the_columns_of_a_file_with_no_header(market, row):
    text = "".join(row.format(day=day, close=close) + "\n" for day, close in zip(DAYS, (11.5, 12.5), strict=True))
    header = row.format(day="date", close="close").replace("9", "volume").replace("ZZ", "symbol").split(",")
    with pytest.raises(aq.AquaError, match="row 1 is data. Name its 3 columns with the card key `header`"):
        market(text)
    with pytest.raises(aq.AquaError, match="has 3 cells, and the card key `header` names 2"):
        market(text, header=header[:2])
    assert column(market(text, header=header).panel(), "close", "ZZ") == [11.5, 12.5]
    assert_same(market(CLEAN, header=header).panel(), market(CLEAN).panel())


def test_an_extra_has_its_own_header(market, tmp_path):
    extra = {"source": write(tmp_path, {"x/ZZ.csv": "2024-03-08,3\n"}) / "x", "lag": 0, "header": ["date", "eps"]}
    read = market("2024-03-08,5\n", header=["date", "close"], extras={"x": extra})
    assert column(read.panel(), "eps") == [3]


def test_fields_in_an_unknown_language_are_no_symbols(market):
    text = "Date,Avaus,Ylin,Alin,Päätös\n2024-03-08,10,10.4,9.9,10.2\n2024-03-13,10.3,10.5,10,10.1\n"
    with pytest.raises(aq.AquaError, match="no close column"):
        market(text)
    assert column(market(text, columns={"close": "Päätös"}).panel(), "close", "ZZ") == [10.2, 10.1]
    assert len(market(text, "close.csv").panel().symbols) == 4
    assert (
        len(market("Date,Nokia,Kone,Neste,Sampo\n2024-03-08,3,45,25,40\n2024-03-13,4,46,26,41\n").panel().symbols) == 4
    )


def test_wide_tables_that_only_resemble_other_layouts_stay_wide():
    days = pd.bdate_range("2024-01-01", periods=30)
    bonds = pd.DataFrame(
        100 + np.arange(4) + np.arange(30)[:, None] / 10, days, ["Short", "Mid", "Long", "UST 4% 2050"]
    )
    assert len(aq.read_panel(bonds).symbols) == 4
    assert aq.read_panel(pd.DataFrame({"DATA": np.nan, "TIC": np.nan, "ZZ": 1.5}, days)).symbols == ("ZZ",)


def test_a_repeated_indicator_is_numbered_and_a_repeated_symbol_refused(market):
    text = "time,close,EMA,EMA,Change,Change %\n2024-03-08,5,1,2,unch,4%\n"
    assert [values(market(text), it) for it in ("ema", "ema_2", "change", "change_pct")] == [[1], [2], [0], [0.04]]
    assert not {"ema", "ema_2"} & market(text, ignore=["EMA"]).rows.values.keys()
    for header in ("date,AA,BB,AA", "date,close,dividends,Dividends"):
        with pytest.raises(aq.AquaError, match="more than one column named (aa|dividends)"):
            market(f"{header}\n2024-03-08,1,2,3\n")


def test_the_card_says_which_rows_to_keep(market):
    text = "date,symbol,series,shrcd,close\n2024-03-08,A,EQ,10,1\n2024-03-08,A,N1,10,2\n2024-03-08,B,EQ,73,3\n"
    assert values(market(text), "close") == [1, 3]
    assert values(market(text, keep={"Series": "N1"}), "close") == [2]
    assert values(market(text, keep={"shrcd": [10, 11]}), "close") == [1]
    assert values(market("date,symbol,series,close\n2024-03-08,A,CL,1\n"), "close") == [1]
    with pytest.raises(aq.AquaError, match="No row has the values"):
        market(text, keep={"series": "BE"})
    with pytest.raises(aq.AquaError, match="names a column serie, which no file has"):
        market(text, keep={"serie": "EQ"})


CRSP = """PERMNO,date,NAMEENDT,SICCD,NCUSIP,TICKER,DLSTCD,DISTCD,DIVAMT,FACPR,DLRET,BIDLO,ASKHI,PRC,VOL,RET,RETX,CFACPR
501,20240304,20240307,Z,12345610,AA,,,,,,9,11,10,100,C,C,3
501,20240305,,3571,12345610,AA,,1232,0.1,0,,-9,-11,-10,-99,0.02,0,3
501,20240305,,3571,12345610,AA,,1272,0.1,0,,-9,-11,-10,-99,0.02,0,3
501,20240305,,3571,12345610,AA,,1272,0.1,0,,-9,-11,-10,-99,0.02,0,3
501,20240306,,3571,12345X10,BB,,5523,,1,,3,4,3.5,100,-99,-66.0,1
501,20240306,,3571,12345X10,BB,,5533,,0.5,,3,4,3.5,100,-99,-66.0,1
501,20240307,,3571,12345X10,BB,574,,,,-0.6,,,,,B,B,
502,20240307,,3571,12345Y10,AA,574,,,,S,3,4,3.5,100,-0.1,-0.1,1
"""


def test_crsps_signs_codes_and_distributions(market):
    read = market(CRSP)
    assert read.rows.symbols.tolist() == ["501"] * 4 + ["502"]
    assert {name: values(read, name) for name in read.rows.values if name not in ("siccd", "volume")} == {
        "close": [10, 10, 3.5, None, 3.5],
        "low": [9, 9, 3, None, 3],
        "high": [11, 11, 4, None, 4],
        "ret": [None, 0.02, None, None, -0.1],
        "retx": [None, 0, None, None, -0.1],
        "dividend": [None, 0.2, None, None, None],
        "split_new_shares": [None, 0, 2, None, None],
        "adj_divisor": [3, 3, 1, None, 1],
        "adj_delisting_return": [None, None, None, -0.6, None],
    }


def test_crsps_newer_format(market):
    read = market(
        "PERMNO,Ticker,YYYYMMDD,DlyCalDt,DlyDelFlg,DlyPrc,DlyClose,DlyRet,DlyVol,DlyCumFacShr,DlyPrevDt\n"
        "501,AA,20240304,2024-03-04,N,10,,0.01,0,2,20240301\n501,,20240305,2024-03-05,Y,0,,-0.6,,2,20240304\n"
    )
    assert set(read.rows.values) == {"close", "dlyclose", "dlyret", "volume", "adj_delisting_return"}
    assert (values(read, "dlyret"), values(read, "adj_delisting_return")) == ([0.01, None], [None, -0.6])


def test_permanent_ids_name_the_symbols_of_bars_and_of_their_extras(market, tmp_path):
    text = "gvkey,iid,tic,datadate,prccd\n001690,01,AA,20240308,5\n1690,2,AA,20240308,6\n"
    assert market(text).panel().symbols == ("001690-01", "001690-02")
    extras = {"x": {"source": tmp_path / "x.csv", "lag": 0}}
    write(tmp_path, {"x.csv": "permno,ticker,date,eps\n501,AA,2024-03-08,3\n"})
    for key in ("permno,ticker|501,AA", "permno|501", "ticker|AA"):
        header, cells = key.split("|")
        assert column(market(f"{header},date,close\n{cells},2024-03-08,5\n", extras=extras).panel(), "eps") == [3]


ACTIONS = pd.DataFrame(
    {
        "date": DAYS * 2,
        "symbol": ["A", "A", "B", "B"],
        "close": [10, 5, np.nan, 7],
        "Dividends": [0, 0.25, 0, 0],
        "Stock Splits": [0, 2, 0, 0],
        "adj_factor": [1, 2, 1, 1],
    }
)


@pytest.mark.parametrize("layout", ["long", "symbol", "levels", "field", "ratios"])
def test_corporate_actions_are_read_in_every_layout(tmp_path, layout):
    wide = ACTIONS.pivot(index="date", columns="symbol")
    files = {
        "long": {"bars.csv": ACTIONS.to_csv()},
        "symbol": {f"{name}.csv": it.drop(columns="symbol").to_csv() for name, it in ACTIONS.groupby("symbol")},
        "levels": {"bars.csv": wide.to_csv()},
        "field": {f"{name}.csv": wide[name].to_csv() for name in ACTIONS.columns[2:]},
        "ratios": {"bars.csv": ACTIONS.replace({"Stock Splits": {2: "4:2"}}).to_csv()},
    }
    read = read_market(write(tmp_path, files[layout]))
    assert {name: values(read, name) for name in read.rows.values} == {
        "close": [10, 5, 7],
        "dividend": [0, 0.25, 0],
        "split_ratio": [0, 2, 0],
        "adj_factor": [1, 2, 1],
    }


def test_a_file_may_lack_dividends_but_not_a_factor(tmp_path):
    plain = "date,close\n2024-03-08,5\n2024-03-13,6\n"
    write(tmp_path, {"A.csv": "date,close,dividends\n2024-03-08,5,0\n2024-03-13,5,1\n", "B.csv": plain})
    assert column(aq.read_panel(tmp_path), "returns", "B") == [None, 0.2]
    write(tmp_path, {"A.csv": "date,close,adj_factor\n2024-03-08,5,2\n"})
    with pytest.raises(aq.AquaError, match="B.csv has no adj_factor, and other files do"):
        aq.read_panel(tmp_path)


def test_an_action_is_neither_dropped_as_text_nor_a_field_of_an_extra(market, tmp_path):
    with pytest.raises(aq.AquaError, match="column dividends: '0.2 USD' is not a number"):
        market("date,close,dividends\n2024-03-08,5,0.2 USD\n")
    write(tmp_path, {"x.csv": "date,symbol,eps,cfacpr,dividends\n2024-03-08,ZZ,3,2,1\n"})
    panel = market(CLEAN, extras={"x": {"source": tmp_path / "x.csv", "lag": 0}}).panel()
    assert set(panel.fields) - set(market(CLEAN).panel().fields) == {"eps"}
    with pytest.raises(aq.AquaError, match="Give closes, not returns"):
        market("date,A,B\n2024-03-08,0.1,0.2\n", "returns.csv")


DATED = FRAME.assign(timestamp=FRAME["timestamp"].dt.strftime("%Y-%m-%d"))
PARTS = FRAME.assign(**{it: getattr(FRAME["timestamp"].dt, it) for it in ("year", "month", "day")})
FORMATS = {
    "bars.feather": lambda path: FRAME.to_feather(path),
    "bars.arrow": lambda path: FRAME.to_feather(path, chunksize=7, compression="uncompressed"),
    "records.json": lambda path: DATED.to_json(path, orient="records", indent=1),
    "columns.json": lambda path: DATED.to_json(path),
    "split.json": lambda path: DATED.to_json(path, orient="split"),
    "table.json": lambda path: DATED.to_json(path, orient="table"),
    "lines.json": lambda path: DATED.to_json(path, orient="records", lines=True),
    "bars.jsonl.gz": lambda path: DATED.to_json(path, orient="records", lines=True),
    "symbols.json": lambda path: path.write_text(
        json.dumps({name: it.drop(columns="symbol").to_dict("records") for name, it in DATED.groupby("symbol")})
    ),
    "by date": lambda path: DATED.rename(columns={"timestamp": "date"}).to_parquet(path, partition_cols=["date"]),
    "by time": lambda path: FRAME.to_parquet(path, partition_cols=["timestamp"]),
    "by both": lambda path: DATED.assign(lot=1).to_parquet(path, partition_cols=["lot", "symbol", "timestamp"]),
    "by day": lambda path: PARTS.drop(columns="timestamp").to_parquet(path, partition_cols=["year", "month", "day"]),
    "by year": lambda path: PARTS.drop(columns=["month", "day"]).to_parquet(path, partition_cols=["year", "symbol"]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_panel_also_in_a_study(tmp_path, name):
    FORMATS[name](tmp_path / name)
    copy_market(*find_card(tmp_path / name), tmp_path / "copy")
    for source in (name, "copy"):
        assert_same(aq.read_panel(tmp_path / source), aq.read_panel(FRAME))


@pytest.mark.parametrize("name", ["date={day}/venue=X/ZZ.csv", "bars_{day}.csv"])
def test_a_path_gives_the_day_of_rows_that_have_only_a_time(tmp_path, name):
    write(tmp_path, {name.format(day=day): "symbol,time,close\nZZ,09:30,1\nZZ,09:35,2\n" for day in DAYS})
    assert [*map(str, read_market(tmp_path).rows.times)] == [f"{day} 09:{m}:00" for day in DAYS for m in (30, 35)]


def test_a_partition_does_not_replace_a_files_own_dates(market):
    assert dates(market(",A,B\n2024-03-08,1,2\n2024-03-13,1,2\n", "dt=2024-04-01/bars.csv")) == DAYS


@pytest.mark.parametrize("units", ["-,-,-", ",USD,shares", "day,USD,shares"])
def test_a_row_of_units_names_no_symbol(market, units):
    with pytest.raises(aq.AquaError, match="row 2, column date"):
        market(f"date,close,volume\n{units}\n2024-03-08,1,2\n")


def test_an_id_saved_as_a_decimal_is_the_same_id(market):
    assert market("date,permno,prc\n2024-03-08,501.0,1\n2024-03-13,501,1\n").panel().symbols == ("501",)


def test_the_card_may_use_any_partition(tmp_path):
    write(tmp_path, {f"venue={venue}/sid=7/part.csv": f"date,close\n2024-03-08,{venue}\n" for venue in (1, 2)})
    assert column(aq.read_panel(tmp_path, keep={"venue": 2}, columns={"symbol": "sid"}), "close", "7") == [2]


def test_json_beside_other_formats_is_read_if_it_holds_bars(tmp_path):
    reply = {"ticker": "YY", "results": [{"date": "2024-03-08", "o": 1, "h": 1, "l": 1, "c": 1, "v": 1}]}
    write(tmp_path, {"ZZ.csv": CLEAN, "reply.json": json.dumps(reply), "about.json": '{"title": "Prices"}'})
    assert aq.read_panel(tmp_path).symbols == ("YY", "ZZ")


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("bars.json", '[{"date": "2024-03-08",\n"close": 1', "can't be read as JSON.*line 2"),
        ("bars.json", "[" * 100_000, "can't be read as JSON"),
        ("bars.json", "[1, 2]", "has no table in it"),
        ("bars.json", '{"error": "too many requests"}', "no timestamp column .* only error"),
        ("bars.feather", CLEAN, "bars.feather can't be read"),
        ("bars.dta", "", "Save it as Parquet or CSV"),
        ("bars.csv.xz", "", "Unpack it first"),
    ],
    ids=lambda it: it[:12],
)
def test_other_files_are_refused_with_the_cause(tmp_path, name, content, says):
    with pytest.raises(aq.AquaError, match=says):
        aq.read_panel(write(tmp_path, {name: content}))


def test_a_pickle_is_refused_unopened(tmp_path):
    content = pickle.dumps(FRAME)
    write(tmp_path, {"a/bars.pkl": content, "bars.pickle.gz": gzip.compress(content)})
    zipped(tmp_path / "bars.zip", {"bars.pkl": content})
    for source in ("a", "a/bars.pkl", "bars.pickle.gz", "bars.zip"):
        with pytest.raises(aq.AquaError, match="is a pickle, which is never opened, since loading one can run"):
            aq.read_panel(tmp_path / source)
