"""Find a market's files and card, and read them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from aqua_kit.errors import DataError, some
from aqua_kit.market.calendar import moment
from aqua_kit.market.card import CARD_NAME, Card, Extra
from aqua_kit.market.cleaning import Rules, build_panel, outline
from aqua_kit.market.clock import Clock
from aqua_kit.market.facts import Facts
from aqua_kit.market.panel import Panel
from aqua_kit.market.reading.extras import Side, read_side
from aqua_kit.market.reading.files import find_files
from aqua_kit.market.reading.joining import read_rows
from aqua_kit.market.reading.tables import Table, read_tables, tables_of
from aqua_kit.market.rows import Rows
from aqua_kit.market.sources.binance_files import is_index, known_extras
from aqua_kit.market.sources.qlib import Qlib
from aqua_kit.market.sources.sample import SAMPLE, load_sample
from aqua_kit.market.sources.synthetic import SYNTHETIC, generate
from aqua_kit.storage import read_yaml, validated

Source: TypeAlias = str | PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Market:
    """Rows as they were given, with what the card says of them."""

    rows: Rows
    card: Card
    facts: Facts
    sides: tuple[Side, ...] = ()

    @property
    def synthetic(self) -> bool:
        return self.card.source == SYNTHETIC

    def before(self, boundary: str) -> "Market":
        """The bars that open before a time, and the extras stamped before it."""
        time = moment(boundary, self.rows.times)
        rows = self.rows.before(time)
        if (self.card.stamps == "close" or self.card.resample) and len(rows):
            first = Clock.fit(rows, self.card).first_stamp(self.rows.times, time)
            rows = self.rows.before(first[0]) if len(first) else self.rows
        return replace(self, rows=rows, sides=tuple(side.before(time) for side in self.sides))

    def rules(self) -> Rules:
        return Rules.fit(self.rows, self.card, self.sides)

    def outline(self) -> Panel:
        """The bars and symbols of the panel, without the cost of its fields."""
        return outline(self.rows, self.rules(), self.facts)

    def panel(self, rules: Rules | None = None) -> Panel:
        return build_panel(self.rows, rules or self.rules(), self.facts, self.sides)


def read_panel(source: Source, **card: Any) -> Panel:
    """Read market data into a `Panel`, applying any splits and dividends that it lists.

    A long table has a row for each time and symbol. A wide one has a column of closing prices for each symbol.

    Args:
        source: A CSV, Parquet, Feather, JSON, Excel or zip file; a folder or glob of them; a Qlib folder; a data card
            (`market.yaml`) or its folder; a DataFrame; `"sample"` for the built-in real prices; or `"synthetic"`.
        **card: Keys of the data card, such as `timezone`, `columns`, `sectors` or `universe`.

    Returns:
        The panel. Prices are adjusted, so that `returns` is what a holder earned.

    Raises:
        AquaError: If the data is unreadable or ambiguous. The message names the cause, and any key that settles it.

    Examples:
        >>> import aqua_kit as aq
        >>> import pandas as pd
        >>> closes = pd.DataFrame({"AAA": [10, 11, 12], "BBB": [20, 19, 21]}, pd.bdate_range("2024-01-01", periods=3))
        >>> aq.read_panel(closes, timezone="America/New_York").symbols
        ('AAA', 'BBB')
    """
    return read_market(source, **card).panel()


def read_market(source: Source, **keys: Any) -> Market:
    return _market(source, *find_card(source, **keys))


def read_like(source: str, data: Path) -> Panel:
    """Other bars, read with the card of the folder `data` and the tables that it names, unless they have their own."""
    if _is_card(source) or source in (SAMPLE, SYNTHETIC):
        return read_panel(source)
    if not data.is_dir():
        raise DataError(f"{data} is missing, and its card says how to read {source}. Run `dvc pull`, or give a card.")
    card, folder = find_card(data)
    card = card.model_copy(update={"source": str(Path(source).expanduser().absolute())})
    if (
        (qlib := qlib_of(card, folder))
        and card.universe
        and (qlib.folder / "instruments" / card.universe.name).exists()
    ):
        # Qlib's lists end on its last bar, so a copy of an earlier one has no members left.
        card = card.model_copy(update={"universe": qlib.instruments(Path(card.universe.stem))})
    return _market(source, card, folder).panel()


def _market(source: Source, card: Card, folder: Path) -> Market:
    found: dict[str, tuple[Extra, list[Table]]] = {}
    indices: list[str] = []
    rows = read_rows(_only_bars(_tables(source, card, folder), found, indices), card)
    if indices:
        rows.readings[some(indices, 2)] = "left out: Binance's premium index, mark price or index price"
    # A table that has both PERMNO and TICKER must go by the same one as the bars.
    key = next((header for header, reading in rows.readings.items() if reading == "symbol"), "symbol")
    keyed = card.model_copy(update={"columns": {"symbol": key}, "header": []})
    facts = Facts.of(keyed, folder)
    if facts.spans is not None and not isinstance(source, pd.DataFrame) and qlib_of(card, folder):
        facts = replace(facts, spans=facts.spans.assign(symbol=facts.spans["symbol"].str.upper()))
    sides = []
    for name, extra in card.extras.items():
        own = card.model_copy(update={"columns": extra.columns, "header": extra.header})
        sides.append(read_side(name, extra, read_tables(find_files(folder / extra.source), own), keyed))
    sides += [read_side(name, *found[name], card) for name in sorted(found)]
    if clash := found.keys() & card.extras.keys():
        raise DataError(
            f"Binance's {min(clash)} files are among the bars, and already become an extra of that name. Give the "
            "card's extra another name."
        )
    return Market(rows, card, facts, tuple(sides))


def find_card(source: Source, **keys: Any) -> tuple[Card, Path]:
    """The card of a source, with `keys` laid over it, and the folder where its paths start."""
    if isinstance(source, pd.DataFrame):
        return validated(Card, keys, "Data card"), Path()
    if not isinstance(source, str | PathLike):
        raise DataError(f"Bars come from a path or a DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    if source in (SAMPLE, SYNTHETIC) or not _is_card(source):
        # As it was written, since ./sample is a folder and sample is ours.
        card, folder = validated(Card, keys | {"source": expanduser(source)}, "Data card"), Path()  # noqa: PTH111
    else:
        path = path / CARD_NAME if path.is_dir() else find_files(path)[0]
        card, folder = validated(Card, _laid_over(read_yaml(path), keys), path), path.parent
    qlib = qlib_of(card, folder)
    if qlib and not (card.universe and (folder / card.universe).is_file()):
        members = qlib.instruments(card.universe)
        card = card.model_copy(update={"universe": members and members.absolute()})
    return card, folder


def _is_card(source: str | PathLike[str]) -> bool:
    path = Path(source).expanduser()
    return path.suffix in (".yaml", ".yml") or (path / CARD_NAME).is_file()


def qlib_of(card: Card, folder: Path) -> Qlib | None:
    return None if card.source in (SAMPLE, SYNTHETIC) else Qlib.at(folder / (card.source or "."))


def bar_files(card: Card, folder: Path) -> list[Path]:
    tables = [card.sectors, card.universe, *(extra.source for extra in card.extras.values())]
    others = {path.resolve() for it in tables if isinstance(it, Path) for path in find_files(folder / it)}
    files = [path for path in find_files(folder / (card.source or ".")) if path.resolve() not in others]
    if not files:
        raise DataError(f"{folder / (card.source or '.')} holds no file of bars.")
    return files


def _tables(source: Source, card: Card, folder: Path) -> Iterator[Table]:
    if isinstance(source, pd.DataFrame):
        yield from tables_of(source, "DataFrame")
    elif card.source == SAMPLE:
        yield from tables_of(load_sample(card.checksum), SAMPLE)
    elif card.source == SYNTHETIC:
        yield from tables_of(generate(card.synthetic), SYNTHETIC)
    elif qlib := qlib_of(card, folder):
        yield qlib.table(card)
    else:
        yield from read_tables(bar_files(card, folder), card)


def _only_bars(
    tables: Iterable[Table], found: dict[str, tuple[Extra, list[Table]]], indices: list[str]
) -> Iterator[Table]:
    """Sets aside in `found` the tables that are known to be extras, and names in `indices` those that are left out."""
    bars = False
    for table in tables:
        if extras := known_extras(table):
            for name, extra in extras.items():
                found.setdefault(name, (extra, []))[1].append(table)
        elif is_index(table):
            indices.append(table.origin)
        else:
            bars = True
            yield table
    if not bars and not found:
        raise DataError(
            f"{indices[0]} holds Binance's premium index, mark price or index price, at which nothing trades. Give "
            "the klines, and join it to them with the card key `extras`."
        )
    if not bars:
        name = min(found)
        raise DataError(
            f"{found[name][1][0].origin} holds Binance's {name}, and no prices. Put it in one folder with the klines, "
            f"or read those and set the card key `extras.{name}.source` to it."
        )


def _laid_over(written: dict[str, Any], keys: dict[str, Any]) -> dict[str, Any]:
    """Paths among the keywords start at the current folder, and an extra's keys are changed one by one."""
    laid = written | keys
    for key in keys.keys() & {"sectors", "universe"}:
        if isinstance(keys[key], str | PathLike) and Path(keys[key]).exists():
            laid[key] = Path(keys[key]).absolute()
    if isinstance(keys.get("extras"), dict) and isinstance(written.get("extras", {}), dict):
        laid["extras"] = extras = written.get("extras", {}) | keys["extras"]
        for name, given in keys["extras"].items():
            if isinstance(given, dict) and isinstance(before := written.get("extras", {}).get(name, {}), dict):
                extras[name] = before | given
                if isinstance(given.get("source"), str | PathLike):
                    extras[name]["source"] = Path(given["source"]).absolute()
    return laid
