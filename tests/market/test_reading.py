from decimal import Decimal

import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.market.reading.reader import read_market
from tests.market.reading import assert_same
from tests.markets import SHARED_DATA, needs_real_data, ohlcv

CLEAN = """date,symbol,close,volume
2024-01-12,AA,1234.5,1200
2024-01-12,BB,20.25,30
2024-01-15,AA,1240,1500000
2024-01-15,BB,21.5,0
"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="bars.csv", **card):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return aq.read_panel(tmp_path / name, **card)

    return read


def test_a_long_file(read):
    panel = read(CLEAN)
    assert panel["close"].to_dict("list") == {"AA": [1234.5, 1240], "BB": [20.25, 21.5]}
    assert panel["Volume"].loc["2024-01-15"].tolist() == [1_500_000, 0]
    assert panel["returns"].iloc[1, 0] == np.float32(1240 / 1234.5 - 1)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n") + ",,,,,\n\n",
        "Prices, January\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + CLEAN,
        CLEAN.replace("date,symbol,close,volume", "Trade Date,TICKER,Close/Last,Vol."),
        CLEAN.replace("1234.5", '"$1,234.50"').replace("1500000", '"1,500,000"'),
        CLEAN.replace("1500000", "1.5E+06"),
        CLEAN.replace("2024-01-12", "1/12/2024").replace("2024-01-15", "1/15/2024"),
        CLEAN.replace("2024-01-12", "12.01.24").replace("2024-01-15", "15.01.24"),
        CLEAN.replace("2024-01-12", "12-Jan-2024").replace("2024-01-15", "15-Jan-2024"),
        CLEAN.replace("2024-01-", "202401"),
        CLEAN.replace("-12,", "-12 00:00:00+08:00,").replace("-15,", "-15 00:00:00+09:00,"),
        "\n".join(f"{i - 1 if i else ''},{line}" for i, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_files_as_people_save_them(read, text):
    assert_same(read(text), read(CLEAN))


def test_every_layout_and_row_order_gives_the_same_panel(tmp_path):
    frame = ohlcv(30, 4)[["timestamp", "symbol", "close"]].round({"close": 3})
    wide = frame.pivot(index="timestamp", columns="symbol", values="close")
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "long.csv", index=False)
    frame.to_parquet(tmp_path / "long.parquet")
    wide.iloc[::-1, ::-1].to_csv(tmp_path / "wide.csv")
    wide.to_parquet(tmp_path / "wide.parquet")
    (tmp_path / "each").mkdir()
    for symbol, rows in frame.groupby("symbol"):
        rows.drop(columns="symbol").to_csv(tmp_path / "each" / f"{symbol}.csv", index=False)
    frames = [wide, wide.rename_axis(index=None), frame.set_index(["timestamp", "symbol"])]
    for source in [*tmp_path.iterdir(), tmp_path / "each" / "S*.csv", *frames]:
        assert_same(aq.read_panel(source), aq.read_panel(frame))


def test_tickers_stay_text(read):
    assert read("date,symbol,close\n2024-01-02,NA,1\n2024-01-02,000001,2\n").symbols == ("000001", "NA")
    assert read("date,C,LOW,NA,OPEN,V\n2024-01-02,1,2,3,4,5\n").symbols == ("C", "LOW", "NA", "OPEN", "V")
    assert read(",DAY,SYM,TIME\n2024-01-02,1.5,2.5,3.5\n").symbols == ("DAY", "SYM", "TIME")


def test_symbols_come_from_folders_and_file_names(tmp_path, monkeypatch):
    frame = ohlcv(40, 2)
    frame.to_parquet(tmp_path / "sample", partition_cols=["symbol"])
    (tmp_path / "months/.ipynb_checkpoints").mkdir(parents=True)
    for (symbol, month), rows in frame.groupby(["symbol", frame["timestamp"].dt.strftime("%Y-%m")]):
        for name in (f"{symbol}-{month}", f".ipynb_checkpoints/{symbol}-checkpoint"):
            rows.drop(columns="symbol").to_parquet(tmp_path / f"months/{name}.parquet")
    monkeypatch.chdir(tmp_path)
    for source in ("./sample", "months"):
        assert_same(aq.read_panel(source), aq.read_panel(frame))


def test_odd_columns_of_a_frame():
    panel = aq.read_panel(ohlcv(3, 1).assign(**{"52w High": Decimal("1.5"), "blob": b"\xff"}))
    assert aq.compute("_52w_high", panel).iloc[0, 0] == 1.5
    assert "blob" not in panel


def test_a_halt_is_the_same_as_an_absent_row_a_blank_row_or_a_break_between_files(tmp_path):
    frame = ohlcv(30, 4)
    halted = (frame["symbol"] == "S0001") & frame.index.isin(range(40, 70))
    absent = aq.read_panel(frame[~halted])
    assert absent["close"]["S0001"].isna().sum() == 8
    frame.loc[halted, "open":] = np.nan
    assert_same(aq.read_panel(frame), absent)
    frame[:55].dropna().to_parquet(tmp_path / "early.parquet")
    frame[55:].to_parquet(tmp_path / "late.parquet")
    assert_same(aq.read_panel(tmp_path), absent)


def test_epochs_of_any_unit_and_a_separate_time_column(read):
    expected = read("time,close\n2025-05-01T00:00:00Z,1\n2025-05-01T00:05:00Z,2\n")
    for zeros in ("", "000", "000000"):
        assert_same(read(f"open_time,close\n1746057600{zeros},1\n1746057900{zeros},2\n"), expected)
    assert_same(read("Date,Time,Close\n2025-05-01,00:00,1\n2025-05-01,00:05,2\n", timezone="UTC"), expected)


def test_clocks_and_adjustments_are_never_fields(read):
    extras = ["factor", "closeTime", "Stock Splits", "Dividends", "year", "name", "pe"]
    extras += ["cfacpr", "close_hfq", "closeunadj", "opentime", "updated_at"]
    panel = read(f"date,close,{','.join(extras)}\n2024-01-02,5,1,1704153600,0,0,2024,Acme,12,1,1,1,1,1\n")
    assert panel.fields == ("close", "pe", "returns")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (CLEAN.replace("21.5", "2l.5"), r"bars.csv, row 5, column close: '2l.5' is not a number"),
        ("Title\n\n" + CLEAN.replace("15,BB", "45,BB"), r"row 7, column date: '2024-01-45' is not a date"),
        (CLEAN.replace("BB,20", ",20"), "row 3, column symbol: the empty cell"),
        (
            CLEAN + "2024-01-12,BB,20.5,30\n",
            r"row 3 and .*row 6 are duplicates that disagree: BB .* close 20.25 and 20.5",
        ),
        (CLEAN.replace("close", "settle"), r"no close column .*columns: \{close: NAME\}"),
        (CLEAN.replace("15,AA", "15,aa"), "The symbols 'AA' and 'aa' look like the same symbol"),
        ("date,X.open,X.close,X.volume\n2024-01-02,1,2,3\n", "no close column"),
        ("date,AA,BB,Remarks\n2024-01-02,1,2,fine\n", r"set `ignore: \[Remarks\]`"),
        (CLEAN.replace("date", "when"), "no timestamp column"),
        (CLEAN.replace("volume", "Close"), "more than one column named close"),
        (CLEAN.replace("1234.5", "1,234.5"), "row 2 has more cells"),
        (CLEAN.replace("-15,AA", "-15 00:00+01:00,AA"), "row 4.* with and without a time zone"),
        ("date,close\n01/02/2024,1\n01/03/2024,2\n", "day first or month first. Set the card key `date_format`"),
        ("date;close\n2024-01-02;1,234\n", "decimals or thousands. Set the card key `decimal`"),
        ("date,symbol,close\n", "has no rows"),
        ("date,symbol,close\n2024-01-02,AA,\n", "has no prices"),
        ("", "has no table"),
        (CLEAN.encode("utf-16"), "set the card key `encoding`"),
    ],
)
def test_bad_files_get_a_message_that_names_the_cause(read, text, says):
    with pytest.raises(aq.AquaError, match=says):
        read(text)


def test_card_keys_settle_what_is_ambiguous(read):
    text = "When;Settle\n01/02/2024;1,234\n".encode("utf-16")
    panel = read(
        text, columns={"timestamp": "When", "close": "Settle"}, date_format="%d/%m/%Y", decimal=",", encoding="utf-16"
    )
    assert panel["close"].loc["2024-02-01", "bars"] == np.float32(1.234)


def test_bad_sources_and_keys(read, tmp_path):
    with pytest.raises(aq.AquaError, match="nowhere.csv does not exist"):
        aq.read_panel(tmp_path / "nowhere.csv")
    with pytest.raises(aq.AquaError, match="bars.parquet can't be read"):
        read(CLEAN, "bars.parquet")
    with pytest.raises(aq.AquaError, match="Unknown key timzone. Did you mean timezone"):
        read(CLEAN, timzone="UTC")
    with pytest.raises(aq.AquaError, match="names a column Clse, which no file has"):
        read(CLEAN, columns={"close": "Clse"})
    with pytest.raises(aq.AquaError, match="`sectors` names AA.N, but the bars have AA, BB"):
        read(CLEAN, sectors={"AA.N": "metals"})


def test_a_card_in_a_folder_names_its_tables(tmp_path):
    (tmp_path / "bars.csv").write_text(CLEAN.replace("-15", "-11"))  # daily bars, which a limit is for
    (tmp_path / "groups.csv").write_text("Ticker,Sector\nBB,banks\n")
    (tmp_path / "market.yaml").write_text("sectors: groups.csv\nprice_limit: 1e-1\n")
    panel = aq.read_panel(tmp_path)
    assert (panel.sectors, panel.limits is None) == ((None, "banks"), False)


def test_a_sector_column_is_read_from_each_symbols_first_row():
    frame = ohlcv(3, 2).assign(Sector=["banks", None, "banks", "oil", "tech", "oil"])
    panel = aq.read_panel(frame[::-1])
    assert panel.sectors == ("banks", None)
    assert "sector" not in panel


def test_the_sample_is_pinned():
    assert aq.read_panel("sample").shape == (8313, 20)
    with pytest.raises(aq.AquaError, match="other sample prices"):
        aq.read_panel("sample", checksum="0")


@needs_real_data
def test_extended_hours_in_real_bars_are_left_out():
    panel = read_market(SHARED_DATA / "us_equity_5m_2025_2026.parquet", timezone="America/New_York").panel()
    assert (str(min(panel.times.time)), str(max(panel.times.time))) == ("09:30:00", "15:55:00")
    assert (panel.calendar.bars_per_day, panel.calendar.has_hours) == (78, True)
