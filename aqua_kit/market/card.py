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

    source: Path = Field(description="A file, folder or glob")
    lag: Duration | None = Field(
        None, description="From a row's stamp, or the end of its date, until it is known. Required but for Binance's"
    )
    expires: Duration | None = Field(None, description="How long a known value stands, if no later one replaces it")
    layout: Literal["long", "wide", "market"] = Field(
        "long", description="`wide` is the field NAME with a column per symbol, and `market` applies to every symbol"
    )
    columns: dict[str, str] = Field({}, description="Our name for a column: the file's. Naming a field drops the rest")
    header: list[str] = Field([], description="The names of the columns, for files that have no header")
    timezone: Zone | None = Field(None, description="Zone of its stamps that have none, if not the card's")
    sum: StrictBool = Field(False, description="Add up the rows within each bar, as for payments, and carry nothing")


class Card(Record):
    """The keys of `market.yaml`, which are also the keywords of `read_panel`. Paths start at the card's folder."""

    format: Literal[1] = 1
    source: str | None = Field(
        None, description="A file, folder or glob of bars, a Qlib folder, `sample` or `synthetic`"
    )
    checksum: str | None = Field(None, description="SHA-256 that the sample's prices must have")
    synthetic: Synthetic = Field(Synthetic(), description="The market to generate, when `source` is `synthetic`")
    columns: dict[str, str] = Field({}, description="Our name for a column: the file's, as in `{close: PX_LAST}`")
    ignore: list[str] = Field([], description="Columns to leave out")
    header: list[str] = Field([], description="The columns of files that have no header, as in `[date, close, volume]`")
    keep: dict[str, Annotated[list[str], BeforeValidator(_texts)]] = Field(
        {}, description="Read only the rows of bars that have these values, as in `{SERIES: [EQ, BE]}`"
    )
    encoding: str = Field("utf-8-sig", description="Encoding of text files")
    decimal: Literal[".", ","] | None = Field(None, description="Decimal mark, where a file leaves it open")
    date_format: str | None = Field(
        None, description="`strftime` pattern, or whose day numbers the dates are: `excel`, `sas`, `stata` or `unix`"
    )
    timezone: Zone | None = Field(None, description="Zone of stamps that have none, and the zone they are shown in")
    stamps: Literal["open", "close"] = Field("open", description="Which end of a bar its time of day marks")
    sessions: Sessions = Field([], description="Trading hours, as in `[09:30-11:30, 13:00-15:00]`; other bars are cut")
    resample: Duration | None = Field(None, description="A coarser bar size: up to `12h`, or `1d` or `1w`")
    min_coverage: float = Field(
        0.33, ge=0, le=1, description="A stamp with under this share of a usual bar's symbols is left out"
    )
    sectors: Path | dict[str, str] | None = Field(None, description="A table of `symbol, sector`, or a mapping")
    universe: Path | None = Field(None, description="A table of `symbol, start, end` spans, or a Qlib list's name")
    price_limit: PriceLimit = None
    adjustments: Adjustments = Field(Adjustments(), description="What the data can't show of its corporate actions")
    lags: dict[str, Duration] = Field({}, description="How long after its bar a field is known, as in `{pe: 1d}`")
    extras: dict[Name, Extra] = Field(
        {}, description="Further tables by NAME, each joined as of the time its rows became known"
    )
    unpublished: list[Name] = Field(
        [], description="Fields that the market has and the data lacks, such as `funding_paid`. They are missing"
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
