"""A sealed store: a panel, the terms on which it is scored, and a hash over both."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field
from safetensors.numpy import save_file

from aqua_kit.errors import IntegrityError
from aqua_kit.market.calendar import Calendar
from aqua_kit.market.grids import by_rows, stored
from aqua_kit.market.panel import Panel
from aqua_kit.market.prices.price_limits import LimitRule, limit_prices
from aqua_kit.market.quality import Finding
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.target import Method
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.book import Book
from aqua_kit.portfolio.costs import Costs
from aqua_kit.sandbox.splits import Split, Splits
from aqua_kit.storage import Record, digest, file_digest, read_record, replacing, write_record

SEAL, BARS = "seal.json", "bars.safetensors"
_DTYPES = {"F32": "<f4", "I64": "<i8", "BOOL": "?"}


class Terms(Record):
    """The splits, label and kind of IC by which every signal is scored. No agent can change them."""

    splits: Splits
    label: Label
    method: Method
    book: Book | None = None
    costs: Costs | None = None
    """Format 1 sealed the book and costs too, and its stages traded on them."""

    def backtester(self, book: Book, costs: Costs) -> Backtester:
        return Backtester(self.label, self.method, book, costs)


class Seal(Record):
    format: int = 2
    hash: str = ""
    """The hash of all the other keys."""
    bars: str
    """SHA-256 of the bars' file."""
    follows: str | None
    """For a holdout, the hash of its development store."""
    terms: Terms
    synthetic: bool
    calendar: Calendar
    timezone: str | None
    quality: list[Finding]
    symbols: tuple[str, ...]
    sectors: tuple[str | None, ...]
    price_limits: tuple[float | None, ...] = ()
    """Format 1 kept each symbol's limit here. Format 2 keeps the limit prices among the bars."""
    derived: tuple[str, ...] = ()
    causal_levels: bool = False
    groups: dict[str, tuple[str | None, ...]] = Field(default_factory=dict)

    def content_hash(self) -> str:
        """Over the keys that it was stored with, since a later version may add some."""
        return digest(self.model_dump(mode="json", exclude={"hash"}, exclude_unset=True))


@dataclass(frozen=True)
class Store:
    seal: Seal
    panel: Panel
    trading: tuple[Book, Costs] | None = None
    """The user's `book` and `costs`. Only the stages that trade are given them."""

    @property
    def backtester(self) -> Backtester:
        """Without `trading`, the market's reference book and costs, so that no fee of the user's changes a search."""
        terms = self.seal.terms
        if self.trading:
            return terms.backtester(*self.trading)
        if terms.book and terms.costs:
            return terms.backtester(terms.book, terms.costs)
        return Backtester.default_for(self.panel, terms.label, terms.method)

    def through(self, split: Split) -> tuple[Panel, int]:
        """The bars up to a split's end, and the first of them that it scores. No label can reach past them."""
        start, stop = self.seal.terms.splits.span(split, self.panel.times)
        return self.panel.bars(0, stop), start


def write_store(
    folder: Path, panel: Panel, terms: Terms, synthetic: bool, quality: list[Finding], follows: str | None = None
) -> Seal:
    tensors = {f"field/{name}": grid for name, grid in panel.grids.items()}
    tensors |= {f"trading/{name}": grid for name, grid in panel.trading.items()}
    with replacing(folder / BARS) as draft:
        save_file(tensors | {"times": panel.times.as_unit("us").asi8, "universe": panel.universe}, draft)
    seal = Seal(
        bars=file_digest(folder / BARS),
        follows=follows,
        terms=terms,
        synthetic=synthetic,
        calendar=panel.calendar,
        timezone=str(panel.times.tz) if panel.times.tz else None,
        quality=quality,
        symbols=panel.symbols,
        sectors=panel.sectors,
        derived=panel.derived,
        causal_levels=panel.causal_levels,
        groups=dict(panel.groups),
    )
    seal = seal.model_copy(update={"hash": digest(seal.model_dump(mode="json", exclude={"hash"}))})
    write_record(folder / SEAL, seal)
    return seal


def open_store(folder: Path, follows: str | None = None) -> Store:
    """Check the seal, then load. `follows` is given for a holdout alone, so one can't be opened by mistake."""
    seal = read_record(folder / SEAL, Seal)
    if seal.hash != seal.content_hash() or not (folder / BARS).is_file() or seal.bars != file_digest(folder / BARS):
        raise IntegrityError(f"The seal of {folder} is broken: it was changed after sealing. Run `dvc repro`.")
    if seal.follows != follows:
        raise IntegrityError(f"{folder} was not sealed as this part of this study. Run `dvc repro`.")
    tensors = _tensors(folder / BARS)
    times = pd.DatetimeIndex(tensors["times"].astype(np.dtype("M8[us]")), name="timestamp")
    panel = Panel(
        times=times.tz_localize("UTC").tz_convert(seal.timezone) if seal.timezone else times,
        symbols=seal.symbols,
        grids=_under("field/", tensors),
        universe=tensors["universe"],
        calendar=seal.calendar,
        sectors=seal.sectors,
        derived=seal.derived,
        trading=_under("trading/", tensors),
        causal_levels=seal.causal_levels,
        groups=seal.groups,
    )
    return Store(seal, _from_format_1(panel, seal) if seal.format == 1 else panel)


def _from_format_1(panel: Panel, seal: Seal) -> Panel:
    """Format 1 stored no masks of when a symbol could trade. Rebuild those that its results were scored with."""
    close, trading = panel.grid("close"), dict[str, NDArray[Any]]()
    if "volume" in panel:
        trading["traded"] = by_rows(lambda price, size: np.isfinite(price) & (size > 0), close, panel.grid("volume"))
    if any(seal.price_limits):
        rules = [[LimitRule(limit=limit)] for limit in seal.price_limits]
        trading |= limit_prices(close, panel.times, rules, [None] * len(rules))
    return replace(panel, trading=trading)


def _under(prefix: str, tensors: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name.removeprefix(prefix): grid for name, grid in tensors.items() if name.startswith(prefix)}


def _tensors(path: Path) -> dict[str, NDArray[Any]]:
    """The safetensors library would copy each into memory, so find them by the file's header."""
    with path.open("rb") as file:
        header, data = json.loads(file.read(int.from_bytes(file.read(8), "little"))), file.tell()
    return {
        name: stored(path, data + it["data_offsets"][0], tuple(it["shape"]), _DTYPES[it["dtype"]])
        for name, it in header.items()
    }
