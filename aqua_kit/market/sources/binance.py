"""Binance's public archives as a data folder: klines, with metrics, funding and the premium index as extras."""

import hashlib
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic import BeforeValidator, Field, StringConstraints, model_validator
from ruamel.yaml import YAML
from tqdm import tqdm

from aqua_kit.errors import AquaError, DataError, SettingsError, some
from aqua_kit.market.calendar import DAY
from aqua_kit.market.card import CARD_NAME, Card, duration
from aqua_kit.market.columns import KLINES, is_readable
from aqua_kit.market.reading.cells import read_numbers
from aqua_kit.market.reading.extras import FUNDING_PAID
from aqua_kit.market.reading.stamps import read_times
from aqua_kit.market.reading.tables import Table, read_tables
from aqua_kit.market.sources.binance_files import KNOWN
from aqua_kit.market.sources.download import Downloader
from aqua_kit.storage import Record, read_record, read_yaml, replacing, write_record, write_text

ARCHIVES = ".archives"
MAX_ARCHIVES = 1_000_000
_THREADS = 8
_MARK = "aqua_kit_digest"
"""Where a Parquet file holds the digest of the values that a fetch wrote to it."""
_FIRST_DAY = date(2017, 7, 1)

Interval = Literal["1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d"]
Venue = Literal["futures", "spot"]
Day = Annotated[date, BeforeValidator(lambda text: date.fromisoformat(str(text)))]


@dataclass(frozen=True)
class Kind:
    name: str
    """Of its folder here."""
    remote: str
    stamp: str
    by_interval: bool = False
    monthly: bool = True
    daily: bool = True


BARS = Kind("klines", "klines", "open_time", by_interval=True)
PREMIUM = Kind("premium_index", "premiumIndexKlines", "open_time", by_interval=True)
METRICS = Kind("metrics", "metrics", "create_time", monthly=False)
FUNDING = Kind("funding", "fundingRate", "calc_time", daily=False)


class Holding(Record):
    """What a folder was first fetched for. Another market or interval would not fit beside it."""

    format: int = 1
    market: Venue
    interval: Interval


class Order(Record):
    symbols: list[Annotated[str, StringConstraints(pattern=r"^\w{2,40}$", to_upper=True)]] = Field(min_length=1)
    start: Day
    end: Day
    interval: Interval
    market: Venue
    extras: bool
    url: str = Field(pattern=r"^https?://[^/@\s]+(/\S*)?$")

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if not self.days:
            raise ValueError(f"No day from {self.start} to {self.end} can have data, which runs from 2017 to yesterday")
        if len(self.symbols) * len(self.days) > MAX_ARCHIVES:
            raise ValueError(f"symbols × days is over the limit of {MAX_ARCHIVES:,}")
        return self

    @property
    def days(self) -> list[str]:
        yesterday = datetime.now(UTC).date() - timedelta(days=1)
        first, last = max(self.start, _FIRST_DAY), min(self.end, yesterday)
        return [str(date.fromordinal(day)) for day in range(first.toordinal(), last.toordinal() + 1)]

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return (BARS, METRICS, FUNDING, PREMIUM) if self.extras and self.market == "futures" else (BARS,)

    @property
    def bar(self) -> str:
        return self.interval.replace("m", "min")


@dataclass(frozen=True)
class Archive:
    kind: Kind
    symbol: str
    period: str
    """A month or a day."""

    @property
    def monthly(self) -> bool:
        return len(self.period) == len("2024-01")

    def remote(self, order: Order) -> str:
        kind, venue = self.kind, "futures/um" if order.market == "futures" else "spot"
        folder = f"data/{venue}/{'monthly' if self.monthly else 'daily'}/{kind.remote}/{self.symbol}"
        if kind.by_interval:
            return f"{folder}/{order.interval}/{self.symbol}-{order.interval}-{self.period}.zip"
        return f"{folder}/{self.symbol}-{kind.remote}-{self.period}.zip"

    def local(self, folder: Path) -> Path:
        return folder / ARCHIVES / self.kind.name / self.symbol / f"{self.period}.zip"


@dataclass(frozen=True)
class Fetched:
    archives: int
    absent: dict[str, list[str]]
    """The days or months that Binance has no file for, by symbol and kind."""


def fetch(order: Order, folder: Path) -> Fetched:
    """Symbols and dates add to what the folder has. An archive is downloaded again only if Binance has replaced it."""
    folder = folder.resolve()  # or absent/../mine would pass for a new folder
    _claim(folder, Holding(market=order.market, interval=order.interval))
    try:
        with FileLock(folder / ARCHIVES / "fetch.lock", timeout=0):
            found, absent = _download(order, folder)
            symbols = {archive.symbol for archive in found if archive.kind == BARS}
            for kind in order.kinds:
                for symbol in tqdm(sorted(symbols), f"Unpacking {kind.name}", leave=False, disable=None):
                    _unpack(kind, symbol, order, folder)
            if symbols:
                _write_card(order, folder)
    except Timeout:
        raise AquaError(f"Another fetch is running in {folder}. Wait for it to finish.") from None
    if unknown := [symbol for symbol in order.symbols if symbol not in symbols]:
        raise DataError(
            f"Binance has no {order.market} klines of {some(unknown)} from {order.start} to {order.end}. Check the "
            f"spelling, as in BTCUSDT, and the dates.{f' The other symbols are ready in {folder}.' * bool(symbols)}"
        )
    periods: dict[str, list[str]] = {}
    for archive in sorted(absent, key=lambda it: (it.symbol, it.kind.name, it.period)):
        periods.setdefault(f"{archive.symbol} {archive.kind.name}", []).append(archive.period)
    return Fetched(len(found), periods)


def _claim(folder: Path, holding: Holding) -> None:
    record = folder / ARCHIVES / "fetch.json"
    if record.is_file():
        if (held := read_record(record, Holding)) != holding:
            raise SettingsError(f"{folder} holds {held.interval} {held.market} data. Fetch this into another folder.")
    elif folder.exists() and not _is_unused(folder, record):
        raise SettingsError(f"{folder} is neither empty nor an earlier fetch. Name a new folder.")
    else:
        write_record(record, holding)


def _is_unused(folder: Path, record: Path) -> bool:
    """Whether it is empty, but for what a fetch leaves that is stopped while it writes its record."""
    leftovers = (record.parent, record.with_name(f".{record.name}.part"))
    return folder.is_dir() and all(path in leftovers and not path.is_symlink() for path in folder.rglob("*"))


def _download(order: Order, folder: Path) -> tuple[list[Archive], list[Archive]]:
    """The archives that are now on disk, and those that Binance lacks."""
    months: dict[str, list[str]] = {}
    for day in order.days:
        months.setdefault(day[:7], []).append(day)

    def wanted() -> Iterator[Archive]:
        for symbol in dict.fromkeys(order.symbols):
            for kind in order.kinds:
                for month, days in months.items():
                    whole = not kind.daily or (kind.monthly and len(days) == pd.Period(month).days_in_month)
                    yield from (Archive(kind, symbol, period) for period in ([month] if whole else days))

    downloader, pool, queue = Downloader(order.url), ThreadPoolExecutor(_THREADS), list(wanted())
    found, absent = [], []
    try:
        with tqdm(desc="Archives", total=len(queue), unit="file", mininterval=1) as progress:
            while queue:
                progress.total = progress.n + len(queue)
                jobs = {pool.submit(downloader.fetch, it.remote(order), it.local(folder)): it for it in queue}
                queue = []
                for job in as_completed(jobs):
                    archive = jobs[job]
                    if job.result() or archive.local(folder).is_file():
                        found.append(archive)
                        if archive.monthly and archive.kind.daily:
                            whole = _whole_days(archive, order, folder)
                            queue += [
                                replace(archive, period=day) for day in months[archive.period] if day not in whole
                            ]
                    elif archive.monthly and archive.kind.daily:
                        # A month is published some days after it ends.
                        queue += [replace(archive, period=day) for day in months[archive.period]]
                    else:
                        absent.append(archive)
                    progress.update()
    finally:
        downloader.stop()
        pool.shutdown(cancel_futures=True)
    return found, absent


def _whole_days(archive: Archive, order: Order, folder: Path) -> set[str]:
    """The days of which a monthly archive has every bar. Some lack days that the daily archives have."""
    frames = _frames([archive.local(folder)], archive.kind)
    if not frames:
        return set()
    bars = pd.concat(frames)[archive.kind.stamp].drop_duplicates().dt.floor("D").value_counts()
    return {str(day.date()) for day in bars.index[bars >= DAY // duration(order.bar)]}


def _unpack(kind: Kind, symbol: str, order: Order, folder: Path) -> None:
    """One Parquet file of all of a symbol's archives, which would take minutes to open at every read."""
    archives = folder / ARCHIVES / kind.name / symbol
    monthly, daily = (_frames(sorted(archives.glob(name)), kind) for name in ("????-??.zip", "????-??-??.zip"))
    if not monthly and not daily:
        return
    frame = pd.concat(monthly + daily, ignore_index=True)
    # A daily archive only fills what its month lacks.
    stamps, in_months = frame[kind.stamp], frame.index < sum(map(len, monthly))
    frame = frame[in_months | ~stamps.isin(stamps[in_months])].sort_values(kind.stamp, kind="stable", ignore_index=True)
    if kind == PREMIUM:
        ends = frame[kind.stamp] + pd.Timedelta(seconds=duration(order.bar)) - pd.Timedelta(milliseconds=1)
        frame = pd.DataFrame({"close_time": ends, kind.name: frame["close"]})
    frame.insert(1, "symbol", symbol)
    path = folder / kind.name / f"{symbol}.parquet"
    if path.is_symlink() or (path.exists() and not _may_replace(path, frame)):
        raise DataError(
            f"{path} was edited since it was fetched, or has rows whose archives are gone. Rewriting it would lose "
            "them. Move it out of the folder, and repeat the command."
        )
    frame.attrs[_MARK] = _digest(frame)
    with replacing(path) as draft:
        frame.to_parquet(draft, index=False)


def _may_replace(path: Path, frame: pd.DataFrame) -> bool:
    """Whether `frame` has every row of the file, or else revises days that a fetch wrote and nobody has edited."""
    try:
        held = pd.read_parquet(path) if path.is_file() else pd.DataFrame()
    except pa.ArrowException:
        return False
    if not held.dtypes.equals(frame.dtypes.reindex(held.columns)) or frame.columns[0] not in held:
        return False
    if held.attrs.get(_MARK) == _digest(held):
        return bool(held.iloc[:, 0].dt.floor("D").isin(frame.iloc[:, 0].dt.floor("D").unique()).all())
    return bool((held.merge(frame, how="left", indicator=True)["_merge"] == "both").all())


def _digest(frame: pd.DataFrame) -> str:
    return hashlib.sha256(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes()).hexdigest()


def _frames(paths: list[Path], kind: Kind) -> list[pd.DataFrame]:
    return [_frame(table, kind) for table in read_tables(paths, Card()) if len(table.cells)]


def _frame(table: Table, kind: Kind) -> pd.DataFrame:
    headers = list(table.cells)
    if headers[0] != kind.stamp or (kind.by_interval and headers != KLINES.split()):
        raise DataError(f"{table.origin} has other columns than Binance's {kind.name} had: {some(headers, 12)}.")
    times = read_times(table, kind.stamp, Card(timezone="UTC")).times
    fields = [header for header in headers if is_readable(header) and header != "symbol"]
    return pd.DataFrame({kind.stamp: times} | {it: read_numbers(table, it, ".", required=True) for it in fields})


def _write_card(order: Order, folder: Path) -> None:
    """Keeps whatever the user has written in it."""
    usual = {name: extra for extras in KNOWN.values() for name, extra in extras.items()}
    extras: dict[str, dict[str, Any]] = {
        name: {"source": name.removesuffix("_paid")} | extra.model_dump(exclude={"source"}, exclude_defaults=True)
        for name, extra in usual.items()
    }
    extras[PREMIUM.name] = {"source": PREMIUM.name, "lag": "0s", "expires": order.bar}
    extras[PREMIUM.name]["columns"] = {"timestamp": "close_time"}
    path, yaml, text = (folder / CARD_NAME).resolve(), YAML(), io.StringIO()
    card: dict[str, Any] = {"format": 1, "source": BARS.name, "timezone": "UTC", "sessions": ["00:00-24:00"]}
    if path.is_file() and read_yaml(path):
        card = yaml.load(path)
    elif path.is_file():
        text.write(f"{path.read_text(encoding='utf-8').rstrip()}\n")  # comments alone
    for name, extra in extras.items():
        if order.extras and (folder / extra["source"]).is_dir():
            card.setdefault("extras", {}).setdefault(name, extra)
    if FUNDING in order.kinds:
        # Without the field, a book would take the contracts for ones that pay no funding.
        card["unpublished"] = [it for it in card.get("unpublished", []) if it != FUNDING_PAID]
        card["unpublished"] += [] if (folder / FUNDING.name).is_dir() else [FUNDING_PAID]
        if not card["unpublished"]:
            del card["unpublished"]
    yaml.dump(card, text)
    write_text(path, text.getvalue())
