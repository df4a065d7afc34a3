"""Tables joined into rows: one per time and symbol, as given, in a fixed order."""

from dataclasses import dataclass, replace

import pandas as pd

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.calendar import moment
from aqua_kit.market.card import Card
from aqua_kit.market.columns import identifier
from aqua_kit.market.layout import Readings, to_frame
from aqua_kit.market.tables import Table

KEY = ["timestamp", "symbol"]


@dataclass(frozen=True)
class Rows:
    frame: pd.DataFrame
    """`timestamp`, `symbol` and a float column per field."""
    readings: Readings
    sectors: dict[str, str]

    def before(self, boundary: str) -> "Rows":
        times = pd.DatetimeIndex(self.frame["timestamp"])
        return replace(self, frame=self.frame[times < moment(boundary, times)])


def read_rows(tables: list[Table], card: Card) -> Rows:
    headers = {identifier(header): header for table in tables for header in table.cells}
    for header in [*card.columns.values(), *card.ignore]:
        if identifier(header) not in headers:
            raise DataError(f"The card names a column {header}, which no file has.{suggest(header, headers.values())}")
    readings: Readings = {}
    frames = [to_frame(table, card, readings) for table in tables]
    zones = {str(frame["timestamp"].dt.tz): table.origin for frame, table in zip(frames, tables, strict=True)}
    if len(zones) > 1:
        clocks = some(f"{origin} ({'no zone' if zone == 'None' else zone})" for zone, origin in zones.items())
        raise DataError(f"Files differ in time zone: {clocks}. Set the card key `timezone`.")
    for role in ("adj_close", "volume"):
        lacking = [table.origin for frame, table in zip(frames, tables, strict=True) if role not in frame]
        if 0 < len(lacking) < len(tables):
            raise DataError(
                f"{some(lacking, 3)} has no {role}, and other files do. Add it, or set the card key `ignore`."
            )
    frame = pd.concat(frames, keys=[table.origin for table in tables])
    fields = sorted(frame.columns.difference([*KEY, "sector"]))
    # A halt is the same whether its row is absent or blank.
    frame = _without_repeats(frame[frame[fields].notna().any(axis=1)], fields)
    if frame.empty:
        raise DataError(f"{some(table.origin for table in tables)} has no prices.")
    frame["symbol"] = frame["symbol"].astype("category")
    _check_spellings(frame)
    frame = frame.sort_values(KEY, ignore_index=True)
    # A later row's sector would be hindsight.
    firsts = frame.drop_duplicates("symbol").reindex(columns=["symbol", "sector"]).dropna()
    return Rows(frame[KEY + fields], readings, dict(zip(firsts["symbol"], firsts["sector"], strict=True)))


def _check_spellings(frame: pd.DataFrame) -> None:
    """Refuse one symbol spelt two ways, which would cut its history in two. Both on one bar means two symbols."""
    symbols = pd.Series(frame["symbol"].cat.categories)
    for _, alike in symbols.groupby(symbols.str.normalize("NFKC").str.casefold().str.rstrip(".")):
        if len(alike) > 1 and frame.loc[frame["symbol"].isin(alike), "timestamp"].is_unique:
            raise DataError(f"The symbols {' and '.join(map(ascii, alike))} look like one. Spell them one way.")


def _without_repeats(frame: pd.DataFrame, fields: list[str]) -> pd.DataFrame:
    clashes = frame[frame.duplicated(KEY, keep=False)].drop_duplicates(KEY + fields)
    clashes = clashes[clashes.duplicated(KEY, keep=False)].sort_values(KEY, kind="stable")
    if clashes.empty:
        return frame.drop_duplicates(KEY)
    one, other = clashes.iloc[0], clashes.iloc[1]
    field = next(name for name in fields if clashes[name].iloc[:2].nunique(dropna=False) == 2)
    places = " and ".join(f"{origin}, row {row}" for origin, row in clashes.index[:2])
    raise DataError(
        f"{places} are duplicates that disagree: {one['symbol']} at {one['timestamp']} has {field} "
        f"{one[field]:.10g} and {other[field]:.10g}. Remove one, or name the symbol column with the card key `columns`."
    )
