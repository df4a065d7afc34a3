"""The data card: facts about the data, as opposed to the experiment."""

import codecs
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator

from aqua_kit.market.synthetic import Synthetic
from aqua_kit.storage import Record

CARD_NAME = "market.yaml"

Limit = Annotated[float, Field(gt=0, lt=1)]


class Card(Record):
    """The keys of `market.yaml`, which are also the keywords of `read_panel`. Paths start at the card's folder."""

    format: Literal[1] = 1
    source: str | None = Field(None, description="A file, folder or glob of bars, `sample` or `synthetic`")
    checksum: str | None = Field(None, description="SHA-256 that the sample's prices must have")
    synthetic: Synthetic = Field(Synthetic(), description="The market to generate, when `source` is `synthetic`")
    columns: dict[str, str] = Field({}, description="Our name for a column: the file's, as in `{close: PX_LAST}`")
    ignore: list[str] = Field([], description="Columns to leave out")
    encoding: str = Field("utf-8-sig", description="Encoding of text files")
    decimal: Literal[".", ","] | None = Field(None, description="Decimal mark, where a file leaves it open")
    date_format: str | None = Field(None, description="`strftime` pattern, where a file leaves day and month open")
    timezone: str | None = Field(None, description="Zone of stamps that have none, and the zone they are shown in")
    min_coverage: float = Field(0.33, ge=0, le=1, description="Least share of the listed symbols that makes a bar")
    sectors: Path | dict[str, str] | None = Field(None, description="A table of `symbol, sector`, or a mapping")
    universe: Path | None = Field(None, description="A table of `symbol, start, end` membership spans")
    price_limit: Limit | dict[str, Limit] | None = Field(
        None, description="Daily limit such as `0.1`, or by symbol pattern, first match first: `{'SZ30*': 0.2}`"
    )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None and name not in available_timezones():
            raise ValueError("It should be a zone name such as UTC or America/New_York")
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError("It should be an encoding such as utf-8, utf-16 or gbk") from None
