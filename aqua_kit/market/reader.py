"""Find a market's files and card, and read them."""

from dataclasses import dataclass
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from aqua_kit.errors import DataError
from aqua_kit.market.card import CARD_NAME, Card
from aqua_kit.market.cleaning import Rules, build_panel
from aqua_kit.market.facts import Facts
from aqua_kit.market.panel import Panel
from aqua_kit.market.rows import Rows, read_rows
from aqua_kit.market.sample import SAMPLE, load_sample
from aqua_kit.market.synthetic import SYNTHETIC, generate
from aqua_kit.market.tables import find_files, read_table, table_of
from aqua_kit.storage import read_yaml, validated

Source: TypeAlias = str | PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class Market:
    """Rows as they were given, with what the card says of them."""

    rows: Rows
    card: Card
    facts: Facts

    @property
    def synthetic(self) -> bool:
        return self.card.source == SYNTHETIC

    def before(self, boundary: str) -> "Market":
        return Market(self.rows.before(boundary), self.card, self.facts)

    def rules(self) -> Rules:
        return Rules.fit(self.rows, self.card.min_coverage)

    def panel(self, rules: Rules | None = None) -> Panel:
        return build_panel(self.rows, rules or self.rules(), self.facts)


def read_panel(source: Source, **card: Any) -> Panel:
    """Read bars into a `Panel`.

    `source` is a CSV or Parquet file, a folder or glob of them, a data card or its folder, a DataFrame, `"sample"`
    or `"synthetic"`. A long table has a row per time and symbol. A wide one has a column of closes per symbol. The
    keywords are the keys of the data card.

    >>> read_panel("bars.csv", timezone="America/New_York", sectors="sectors.csv")["close"]  # doctest: +SKIP
    """
    return read_market(source, **card).panel()


def read_market(source: Source, **keys: Any) -> Market:
    card, folder = find_card(source, **keys)
    if isinstance(source, pd.DataFrame):
        tables = [table_of(source, "DataFrame")]
    elif card.source == SAMPLE:
        tables = [table_of(load_sample(card.checksum), SAMPLE)]
    elif card.source == SYNTHETIC:
        tables = [table_of(generate(card.synthetic), SYNTHETIC)]
    else:
        tables = [read_table(path, card.encoding) for path in bar_files(card, folder)]
    return Market(read_rows(tables, card), card, Facts.of(card, folder))


def find_card(source: Source, **keys: Any) -> tuple[Card, Path]:
    """The card of a source, with `keys` laid over it, and the folder where its paths start."""
    if isinstance(source, pd.DataFrame):
        return validated(Card, keys, "Data card"), Path()
    if not isinstance(source, str | PathLike):
        raise DataError(f"Bars come from a path or a DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    if source in (SAMPLE, SYNTHETIC) or not (path.suffix in (".yaml", ".yml") or (path / CARD_NAME).is_file()):
        # As it was written, since ./sample is a folder and sample is ours.
        return validated(Card, keys | {"source": expanduser(source)}, "Data card"), Path()  # noqa: PTH111
    path = path / CARD_NAME if path.is_dir() else find_files(path)[0]
    keys = {key: Path(value).absolute() if _names_table(key, value) else value for key, value in keys.items()}
    return validated(Card, read_yaml(path) | keys, path), path.parent


def bar_files(card: Card, folder: Path) -> list[Path]:
    others = {(folder / path).resolve() for path in (card.sectors, card.universe) if isinstance(path, Path)}
    files = [path for path in find_files(folder / (card.source or ".")) if path.resolve() not in others]
    if not files:
        raise DataError(f"{folder / (card.source or '.')} holds no file of bars.")
    return files


def _names_table(key: str, value: object) -> bool:
    return key in ("sectors", "universe") and isinstance(value, str | PathLike)
