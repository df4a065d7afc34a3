"""The data card: facts about the data, as opposed to the experiment."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, field_validator

from aqua_kit.market.calendar import DAY
from aqua_kit.market.prices.actions import Adjustments
from aqua_kit.market.prices.price_limits import PriceLimit
from aqua_kit.market.sources.synthetic import Synthetic
from aqua_kit.storage import Record

CARD_NAME = "market.yaml"

_UNITS = {"s": 1, "min": 60, "h": 3_600, "d": DAY, "w": 7 * DAY}


def duration(text: str) -> int:
    """In seconds. `m` is no unit: three months read as three minutes would leak."""
    match = re.fullmatch(r"(\d{1,9}) ?(s|min|h|d|w)", text.lower())
    if not match or int(match[1]) * _UNITS[match[2]] > 36_500 * DAY:
        raise ValueError("It should be a whole number of s, min, h, d or w, such as 5min or 45d, under 100 years")
    return int(match[1]) * _UNITS[match[2]]


def session_hours(text: str) -> tuple[int, int]:
    """Seconds from midnight to a session's start, and to its end, which may be on the next day."""
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d) ?[-–] ?([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)", text)
    if not match:
        raise ValueError("It should be hours such as 09:30-16:00")
    start, end = (3_600 * int(match[at]) + 60 * int(match[at + 1]) for at in (1, 3))
    return start, end + DAY * (end <= start)


def _duration(text: object) -> str:
    duration(spelt := "0s" if str(text) == "0" else str(text))
    return spelt


def _session(text: str) -> str:
    session_hours(text)
    return text


def _zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError("It should be a zone name such as UTC or America/New_York")
    return name


def _texts(given: object) -> object:
    """One value stands for a list of it, and YAML reads a code such as 10 as a number."""
    return [str(it) if type(it) is int else it for it in (given if isinstance(given, list | tuple) else [given])]


Duration = Annotated[str, BeforeValidator(_duration)]
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
Zone = Annotated[str, AfterValidator(_zone)]
Sessions = Annotated[
    list[Annotated[str, AfterValidator(_session)]], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)
]


class Extra(Record):
    """Fields on a clock of their own, joined to the bars as of the time they became known."""

    source: Path = Field(description="The table's file, folder or glob")
    lag: Duration | None = Field(
        None,
        description="Publication delay after a row's timestamp, or the end of its date, such as `1d`. Required, "
        "except for Binance's files",
    )
    expires: Duration | None = Field(
        None, description="How long a value is carried forward, such as `200d`. Null: until the next one"
    )
    layout: Literal["long", "wide", "market"] = Field(
        "long",
        description="`long` has a symbol column, `wide` a column per symbol, and `market` one value for all symbols",
    )
    columns: dict[str, str] = Field(
        {}, description="Column names, as `{our name: the file's}`. If any field is named, the others are dropped"
    )
    header: list[str] = Field([], description="Column names, for files that have no header row")
    timezone: Zone | None = Field(
        None, description="Time zone of timestamps that have none. Null: the card's `timezone`"
    )
    sum: StrictBool = Field(
        False, description="True adds up the rows within each bar, as for payments, instead of carrying values forward"
    )


class Card(Record):
    """The keys of `market.yaml`, which are also the keywords of `read_panel`. Paths start at the card's folder."""

    format: Literal[1] = 1
    source: str | None = Field(
        None, description="Where the bars are: a file, folder or glob, a Qlib folder, `sample` or `synthetic`"
    )
    checksum: str | None = Field(None, description="Expected SHA-256 of the built-in sample's prices. `init` sets it")
    synthetic: Synthetic = Field(Synthetic(), description="The market to generate, when `source` is `synthetic`")
    columns: dict[str, str] = Field(
        {}, description="Columns that are not recognised, as `{our name: the file's}`, such as `{close: PX_LAST}`"
    )
    ignore: list[str] = Field([], description="Columns to leave out")
    header: list[str] = Field(
        [], description="Column names, for files that have no header row, such as `[date, close, volume]`"
    )
    keep: dict[str, Annotated[list[str], BeforeValidator(_texts)]] = Field(
        {}, description="Read only the rows that have these values in these columns, such as `{SERIES: [EQ, BE]}`"
    )
    encoding: str = Field("utf-8-sig", description="Encoding of text files, such as `gbk`. It is never guessed")
    decimal: Literal[".", ","] | None = Field(
        None, description="Decimal mark, `.` or `,`. Needed only if the numbers are ambiguous, as `1,234` is"
    )
    date_format: str | None = Field(
        None,
        description="A `strftime` pattern such as `%d/%m/%Y`, or for serial day numbers `excel`, `sas`, `stata` or "
        "`unix`",
    )
    timezone: Zone | None = Field(
        None,
        description="Time zone, such as `America/New_York`. Timestamps with no zone are read in it, and all are "
        "shown in it",
    )
    stamps: Literal["open", "close"] = Field(
        "open", description="Whether an intraday timestamp marks the `open` or the `close` of its bar"
    )
    sessions: Sessions = Field(
        [], description="Trading hours, such as `[09:30-11:30, 13:00-15:00]`. Bars outside them are dropped"
    )
    resample: Duration | None = Field(
        None, description="Resample to longer bars, such as `30min`: any size up to `12h`, or `1d` or `1w`"
    )
    min_coverage: float = Field(
        0.33,
        ge=0,
        le=1,
        description="Drop a timestamp that has less than this fraction of the usual number of symbols. 0 keeps all",
    )
    sectors: Path | dict[str, str] | None = Field(
        None, description="Each symbol's sector: a file with the columns `symbol, sector`, or a mapping"
    )
    universe: Path | None = Field(
        None,
        description="Point-in-time membership: a file with the columns `symbol, start, end`, or a Qlib list such as "
        "`csi300`",
    )
    price_limit: PriceLimit = None
    adjustments: Adjustments = Field(
        Adjustments(), description="Whether prices already include corporate actions, if the data can't show it"
    )
    lags: dict[str, Duration] = Field(
        {}, description="Publication delay of fields that are known only after their bar, such as `{pe: 1d}`"
    )
    extras: dict[Name, Extra] = Field(
        {}, description="Other tables by NAME, such as fundamentals. Each row is joined as of the time it became known"
    )
    unpublished: list[Name] = Field(
        [], description="Fields that have no data yet, such as `funding_paid`. They exist, with every value missing"
    )

    @field_validator("resample")
    @classmethod
    def _tiles_the_calendar(cls, size: str | None) -> str | None:
        if size is not None and not 0 < duration(size) <= DAY / 2 and duration(size) not in (DAY, 7 * DAY):
            raise ValueError("It should be up to 12h, or 1d or 1w")
        return size

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)  # hex and zlib are codecs too, but not of text
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError("It should be an encoding such as utf-8, utf-16 or gbk") from None
