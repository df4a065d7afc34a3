import time

import pandas as pd
import pytest
from typer.testing import CliRunner

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.market.reading.reader import read_market
from aqua_kit.market.sources import download
from tests.market.binance_server import KLINES, funding, klines, metrics, serving
from tests.market.reading import assert_same, column, write, zipped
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


def test_funding_is_missing_until_its_first_file_is_published(server, fetch, tmp_path):
    fetch("--extras")
    assert set(column(aq.read_panel(tmp_path / "data"), "funding_paid")) == {None}
    server.publish("futures/um/monthly/fundingRate/AAUSDT", "AAUSDT-fundingRate-2024-01", funding("2024-01"))
    fetch("--extras")
    assert column(aq.read_panel(tmp_path / "data"), "funding_paid")[:2] == [0.0003, 0.0003]
    assert "unpublished" not in (tmp_path / "data/market.yaml").read_text()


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


def without(text, *times):
    """The rows of an archive, less those stamped within a second of these times."""
    seconds = tuple(str(pd.Timestamp(time).value // 10**9) for time in times)
    return "".join(line for line in text.splitlines(keepends=True) if not line.startswith(seconds))


def test_holes_in_a_month_are_filled_from_its_days(server, fetch, tmp_path):
    fetch(folder="whole")
    holes = ("2024-01-05", "2024-01-05 12:00", "2024-01-09 12:00", "2024-01-31", "2024-01-31 12:00")
    server.publish(MONTHLY, "AAUSDT-12h-2024-01", without(klines("2024-01"), *holes))
    for day in ("2024-01-05", "2024-01-09"):
        server.publish(MONTHLY.replace("monthly", "daily"), f"AAUSDT-12h-{day}", klines(day))
    assert "AAUSDT klines: 2024-01-31\n" in fetch().stdout
    server.publish(MONTHLY.replace("monthly", "daily"), "AAUSDT-12h-2024-01-31", klines("2024-01-31"))
    fetch()
    assert_same(aq.read_panel(tmp_path / "data"), aq.read_panel(tmp_path / "whole"))
    assert len({path for path, _ in server.asked if "daily" in path and path.endswith("CHECKSUM")}) == 3


def funded(folder, settlements, **card):
    """Hourly bars from 30 January to 1 February, and `settlements` of 1 each, by time and interval in hours."""
    hours = pd.date_range("2024-01-30", "2024-02-01 23:00", freq="h", tz="UTC")
    rows = [f"{pd.Timestamp(time).value // 10**6 + i % 3},{step},1\n" for i, (time, step) in enumerate(settlements)]
    files = {"AAUSDT-fundingRate-2024-01.csv": "calc_time,funding_interval_hours,last_funding_rate\n" + "".join(rows)}
    write(folder, files | {"AAUSDT.csv": pd.DataFrame({"time": hours, "close": 1}).to_csv(index=False)})
    return read_market(folder, sessions="00:00-24:00", **card)


def every(hours, start="2024-01-30", end="2024-01-31 23:00"):
    return [(time, hours) for time in pd.date_range(start, end, freq=f"{hours}h")]


@pytest.mark.parametrize("hours", [8, 4, 1])
def test_funding_is_zero_between_settlements_and_missing_once_unpublished(tmp_path, hours):
    paid = column(funded(tmp_path, every(hours)).panel(), "funding_paid")
    assert paid == ([1] + [0] * (hours - 1)) * (48 // hours) + [None] * 24


def test_a_bar_that_lacks_a_settlement_has_no_funding(tmp_path):
    def paid(settlements, **card):
        return column(funded(tmp_path, settlements, **card).panel(), "funding_paid")

    whole = every(8, end="2024-02-01 23:00")
    assert paid(whole[:4] + whole[5:])[24:48] == [1] + [0] * 7 + [None] * 8 + [1] + [0] * 7
    for lost in (3, 4, 5):
        assert paid(whole[:lost] + whole[lost + 1 :], resample="1d") == [3, None, 3]
    slowing = every(4, end="2024-01-31 08:00") + every(8, "2024-01-31 16:00", "2024-02-01 23:00")
    assert paid(slowing, resample="1d") == [6, 4, 3]


@pytest.mark.parametrize("boundary", ["2024-01-31 03:00", "2024-01-31 08:00", "2024-01-31 11:00"])
def test_later_settlements_change_no_earlier_funding(tmp_path, boundary):
    early = every(8, end="2024-01-31")
    for later in ([], every(8, "2024-01-31 16:00"), every(1, "2024-01-31 11:00")):
        market = funded(tmp_path, early + later)
        before = column(market.before(boundary).panel(), "funding_paid")
        assert before == column(market.panel(), "funding_paid")[: len(before)]
        assert before == (([1] + [0] * 7) * 4 + [None] * 3)[: len(before)]


def index_klines(level):
    """As Binance writes a series that does not trade."""
    starts = [time.value // 10**6 for time in pd.date_range("2024-01-01", periods=62, freq="12h")]
    return KLINES + "".join(f"{t},{level},{level + 1},{level},{level},0,{t + 43_199_999},0,720,0,0,0\n" for t in starts)


@pytest.mark.parametrize(
    ("place", "level", "premium"),
    [
        ("premiumIndexKlines/AAUSDT/12h", -0.001, True),
        ("premium", 0.002, True),
        ("markPriceKlines/AAUSDT/12h", 101.5, False),
        ("premium/mark_price", 101.5, False),
        ("downloads", -0.001, False),
        ("downloads", 101.5, False),
    ],
)
def test_indices_among_the_archives_are_never_prices(tmp_path_factory, place, level, premium):
    folder, name = tmp_path_factory.mktemp("archives"), "AAUSDT-12h-2024-01"
    alone = aq.read_panel(write(folder, {f"klines/{name}.csv": klines("2024-01")}))
    (folder / place).mkdir(parents=True)
    zipped(folder / place / f"{name}.zip", {f"{name}.csv": index_klines(level)})
    market = read_market(folder)
    panel = market.panel()
    assert column(panel, "close") == column(alone, "close")
    assert set(panel.fields) - set(alone.fields) == ({"premium_index"} if premium else set())
    if premium:
        assert column(panel, "premium_index") == [level] * 62
    else:
        assert any("mark price" in it for it in market.rows.readings.values())
    with pytest.raises(aq.AquaError, match="holds Binance's premium"):
        aq.read_panel(folder / place)


def test_the_klines_of_a_dead_contract_stay_bars(tmp_path):
    still = index_klines(5).replace(",5,6,", ",5,5,").replace(",720,", ",0,")
    assert len(read_market(write(tmp_path, {"AAUSDT-12h-2024-01.csv": still})).rows) == 62


@pytest.mark.parametrize("own", ["klines/AAUSDT.parquet", "market.yaml", ".archives/klines/AAUSDT/2024-01.zip"])
@pytest.mark.parametrize("spelling", ["mine", "absent/../mine", "link"])
def test_a_folder_with_the_users_files_is_left_alone(fetch, tmp_path, own, spelling):
    write(tmp_path / "mine", {own: "mine"})
    (tmp_path / "link").symlink_to(tmp_path / "mine")
    with pytest.raises(aq.AquaError, match="neither empty nor an earlier fetch"):
        fetch(folder=spelling)
    assert contents(tmp_path / "mine") == {own: b"mine"}
    assert not (tmp_path / "absent").exists()


@pytest.mark.parametrize("change", ["edited", "foreign", "linked", "archives gone"])
def test_a_repeat_overwrites_no_rows_that_it_cant_write_again(server, fetch, tmp_path, change):
    fetch()
    path = tmp_path / "data/klines/AAUSDT.parquet"
    if change == "edited":
        pd.read_parquet(path).assign(close=7.0).to_parquet(path)
    elif change == "foreign":
        path.write_text("mine")
    elif change == "linked":
        path.symlink_to(path.rename(tmp_path / "elsewhere.parquet"))
    else:
        (tmp_path / "data/.archives/klines/AAUSDT/2024-01.zip").unlink()
    before = path.read_bytes()
    server.publish(MONTHLY, "AAUSDT-12h-2024-02", klines("2024-02"))
    with pytest.raises(aq.AquaError, match="AAUSDT.parquet was edited since it was fetched"):
        fetch("--start", "2024-02-01", "--end", "2024-02-29")
    assert (path.read_bytes(), path.is_symlink()) == (before, change == "linked")


def test_a_repeat_extends_a_file_with_no_digest_and_keeps_a_linked_card(server, fetch, tmp_path):
    fetch()
    path, card = tmp_path / "data/klines/AAUSDT.parquet", tmp_path / "data/market.yaml"
    frame = pd.read_parquet(path)
    frame.attrs.clear()
    frame.to_parquet(path)
    card.symlink_to(card.rename(tmp_path / "card.yaml"))
    card.write_text("# mine\n")
    server.publish(MONTHLY, "AAUSDT-12h-2024-02", klines("2024-02"))
    fetch("--end", "2024-02-29")
    assert aq.read_panel(tmp_path / "data").shape == (120, 1)
    assert card.is_symlink()
    assert card.read_text().startswith("# mine\n")
