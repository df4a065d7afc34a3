import time

import pytest
from typer.testing import CliRunner

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.market import download
from tests.market.binance_server import funding, klines, metrics, serving
from tests.market.reading import column
from tests.studies import contents

MONTHLY = "futures/um/monthly/klines/AAUSDT/12h"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(download, "_CHUNK", 100)
    with serving() as server:
        server.january = server.publish(MONTHLY, "AAUSDT-12h-2024-01", klines("2024-01", header=False))
        yield server


@pytest.fixture
def fetch(server, tmp_path):
    def fetch(*arguments, symbols="AAUSDT", folder="data"):
        usual = ["--start", "2024-01-01", "--end", "2024-01-31", "--interval", "12h", "--no-extras"]
        command = ["fetch", "binance", str(tmp_path / folder), symbols, *usual, *arguments, "--url", server.url]
        return CliRunner().invoke(app, command, catch_exceptions=False)

    return fetch


def test_a_fetched_folder_is_ready_to_read(server, fetch, tmp_path):
    for day in ("2024-02-01", "2024-02-02"):
        server.publish(MONTHLY.replace("monthly", "daily"), f"AAUSDT-12h-{day}", klines(day))
    server.publish("futures/um/daily/metrics/AAUSDT", "AAUSDT-metrics-2024-01-01", metrics("AAUSDT", "2024-01-01"))
    server.publish("futures/um/monthly/fundingRate/AAUSDT", "AAUSDT-fundingRate-2024-01", funding("2024-01"))
    premium = klines("2024-01", close=lambda time: -time.day / 1_000)
    server.publish(MONTHLY.replace("klines", "premiumIndexKlines"), "AAUSDT-12h-2024-01", premium)
    # February is whole, but its monthly archive is not out yet.
    result = fetch("--end", "2024-02-29", "--extras", symbols="aausdt")
    assert "6 archives" in result.stdout
    assert "AAUSDT klines: 2024-02-03, 2024-02-04, 2024-02-05 and 24 more" in result.stdout
    assert "AAUSDT funding: 2024-02" in result.stdout
    assert "Archives: 100%" in result.stderr

    panel = aq.read_panel(tmp_path / "data")
    assert (panel.shape, str(panel.times[-1])) == ((66, 1), "2024-02-02 12:00:00+00:00")
    assert column(panel, "close")[:3] == [101, 101.12, 102]
    assert column(panel, "sum_open_interest")[:3] == [10, 20, None]
    assert column(panel, "count_long_short_ratio")[:3] == [None, 1.5, None]
    assert column(panel, "premium_index")[:3] == [-0.001, -0.001, -0.002]
    assert column(panel, "funding_rate")[:2] == [0.0002, 0.0003]
    assert column(panel, "funding_paid")[:2] == [0.0003, 0.0003]
    assert column(panel, "funding_paid")[-1] is column(panel, "premium_index")[-1] is None


def test_spot_in_microseconds_gives_the_same_bars(server, fetch, tmp_path):
    server.publish(MONTHLY.replace("futures/um", "spot"), "AAUSDT-12h-2024-01", klines("2024-01", False, 1_000))
    fetch()
    fetch("--market", "spot", "--extras", folder="spot")
    assert contents(tmp_path / "spot/klines") == contents(tmp_path / "data/klines")


@pytest.mark.parametrize("suffix", ["", ".CHECKSUM"])
@pytest.mark.parametrize("fault", ["corrupt", "empty", "drop", "hang up", (503, {}), (429, {})], ids=str)
def test_a_passing_fault_is_retried(server, fetch, tmp_path, fault, suffix):
    server.faults[server.january + suffix] = [fault, fault]
    fetch()
    assert not server.faults[server.january + suffix]
    assert list(contents(tmp_path / "data/.archives/klines").values()) == [server.files[server.january]]


def test_a_rate_limit_is_waited_out_unless_it_is_long(server, fetch):
    server.faults[server.january] = [(429, {"Retry-After": 3_600}), (429, {"Retry-After": 0.2})]
    with pytest.raises(aq.AquaError, match="answered 429, and asks for a wait of 3,600 s. Repeat the command"):
        fetch()
    start = time.monotonic()
    fetch()
    assert (time.monotonic() - start >= 0.2, len(server.downloads())) == (True, 3)


@pytest.mark.parametrize(
    ("fault", "says", "tries"),
    [("corrupt", "does not match its checksum", 6), ("empty", "reply was empty", 6), ((403, {}), "status 403", 1)],
)
def test_a_lasting_fault_leaves_no_bad_data(server, fetch, tmp_path, fault, says, tries):
    server.faults[server.january] = [fault] * 9
    with pytest.raises(aq.AquaError, match=says):
        fetch()
    assert len(server.downloads()) == tries
    assert [name for name in contents(tmp_path / "data") if "fetch." not in name] == []


@pytest.mark.parametrize("then", [[], ["no ranges"]])
def test_a_repeat_resumes_where_the_connection_dropped(server, fetch, tmp_path, then):
    server.faults[server.january] = ["drop", *["hang up"] * 5, *then]
    with pytest.raises(aq.AquaError, match="the connection failed"):
        fetch()
    fetch()
    assert len(server.downloads()) == 7
    assert server.downloads()[-1][1] > 0
    assert aq.read_panel(tmp_path / "data").shape == (62, 1)


def test_only_a_replaced_archive_is_fetched_again_and_the_card_is_kept(server, fetch, tmp_path):
    fetch()
    with (tmp_path / "data/market.yaml").open("a") as card:
        card.write("resample: 1d  # mine\n")
    before = contents(tmp_path / "data")
    fetch()
    assert (len(server.downloads()), contents(tmp_path / "data")) == (1, before)
    server.publish(MONTHLY, "AAUSDT-12h-2024-01", klines("2024-01", close=lambda time: 77))
    fetch()
    assert column(aq.read_panel(tmp_path / "data"), "close") == [77] * 31


def test_a_month_replaces_its_days_and_symbols_add_up(server, fetch, tmp_path):
    day = klines("2024-01-05", close=lambda time: 77)
    server.publish(MONTHLY.replace("monthly", "daily"), "AAUSDT-12h-2024-01-05", day)
    server.publish(MONTHLY.replace("AA", "BB"), "BBUSDT-12h-2024-01", klines("2024-01"))
    fetch("--start", "2024-01-05", "--end", "2024-01-05")
    assert column(aq.read_panel(tmp_path / "data"), "close") == [77, 77]
    with pytest.raises(aq.AquaError, match="no futures klines of CCUSDT .* The other symbols are ready"):
        fetch(symbols="AAUSDT,BBUSDT,CCUSDT")
    panel = aq.read_panel(tmp_path / "data")
    assert column(panel, "close", "AAUSDT") == column(panel, "close", "BBUSDT")


def test_an_archive_that_is_too_large_or_of_other_columns_is_refused(server, fetch, monkeypatch):
    server.publish(MONTHLY, "AAUSDT-12h-2024-01", "time,price\n1704067200000,1\n")
    with pytest.raises(aq.AquaError, match="has other columns than Binance's klines had: time, price"):
        fetch()
    monkeypatch.setattr(download, "MAX_BYTES", 10)
    with pytest.raises(aq.AquaError, match="over the limit of .* for one download"):
        fetch(folder="other")


@pytest.mark.parametrize(
    ("arguments", "names", "says"),
    [
        (["--interval", "7m"], {}, "interval is '7m'"),
        (["--start", "01/02/2024"], {}, "start is '01/02/2024'"),
        (["--start", "2024-03-01"], {}, "No day from 2024-03-01 to 2024-01-31"),
        (["--interval", "1h"], {}, "holds 12h futures data"),
        ([], {"symbols": "../AAUSDT"}, "symbols.0 is '../AAUSDT'"),
        ([], {"folder": "."}, "neither empty nor an earlier fetch"),
    ],
)
def test_a_bad_order_sends_and_changes_nothing(server, fetch, tmp_path, arguments, names, says):
    fetch()
    before = (len(server.asked), contents(tmp_path))
    with pytest.raises(aq.AquaError, match=says):
        fetch(*arguments, **names)
    assert (len(server.asked), contents(tmp_path)) == before
