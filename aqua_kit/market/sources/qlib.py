"""A Qlib folder: a calendar, lists of instruments, and a file of float32 for each symbol and field."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.card import Card
from aqua_kit.market.reading.stamps import read_times
from aqua_kit.market.reading.tables import Table
from aqua_kit.market.size_limits import check_values

INDICES = r"(?i)SH000\d{3}|SZ399\d{3}|BJ899\d{3}|\^.*"
"""Qlib keeps its benchmarks among the stocks."""


def lists_everything(path: Path) -> bool:
    """Whether this is a Qlib folder's list of all instruments."""
    return path.match("instruments/all.txt") and (path.parent.parent / "features").is_dir()


@dataclass(frozen=True)
class Qlib:
    calendar: Path

    @classmethod
    def at(cls, path: Path) -> "Qlib | None":
        """`path` is the folder, or one of its calendars to choose that frequency."""
        if path.is_file() and path.parent.name == "calendars" and (path.parent.parent / "features").is_dir():
            return cls(path)
        if not ((path / "calendars").is_dir() and (path / "features").is_dir()):
            return None
        calendars = [it for it in sorted((path / "calendars").glob("[!.]*.txt")) if not it.stem.endswith("_future")]
        if len(calendars) != 1 and not (path / "calendars/day.txt").is_file():
            raise DataError(f"{path} has no calendars/day.txt. Give one of these as the source: {some(calendars)}.")
        return cls(calendars[0] if len(calendars) == 1 else path / "calendars/day.txt")

    @property
    def folder(self) -> Path:
        return self.calendar.parent.parent

    def features(self) -> list[Path]:
        found = sorted(self.folder.glob(f"features/[!.]*/[!.]*.{self.calendar.stem}.bin"))
        if not found:
            raise DataError(f"{self.folder} has no file like features/SYMBOL/close.{self.calendar.stem}.bin.")
        return found

    def instruments(self, name: Path | None) -> Path | None:
        """The list of that name, or of all instruments if none is named."""
        lists = {path.stem: path for path in (self.folder / "instruments").glob("*.txt")}
        if name is not None and str(name) not in lists:
            raise DataError(
                f"The card's `universe` is {name}, which is no file and none of the lists in {self.folder}: "
                f"{some(sorted(lists))}.{suggest(str(name), lists)}"
            )
        return lists.get(str(name or "all"))

    def table(self, card: Card) -> Table:
        # Bytes that are not text then fail as a date, with the row named.
        text = self.calendar.read_text(encoding=card.encoding, errors="replace")
        lines = pd.Series(text.splitlines(), dtype="str").str.strip()
        lines = lines.set_axis(lines.index + 1)[lambda it: it != ""]
        if lines.empty:
            raise DataError(f"{self.calendar} has no dates.")
        times = read_times(Table(str(self.calendar), lines.to_frame("date")), "date", card).times
        files = self.features()
        count = sum(path.stat().st_size for path in files) // 4
        check_values(count, f"{self.folder}, with {count:,} values,")
        series: dict[str, dict[str, tuple[int, NDArray[np.float32]]]] = {}
        for path in files:
            # Qlib prefixes the symbols that Windows reserves as file names, such as PRN.
            symbol = path.parent.name.removeprefix("_qlib_").upper()
            if path.stat().st_size:
                series.setdefault(symbol, {})[path.name.rsplit(".", 2)[0].lower()] = _series(path, len(times))
        if not series:
            raise DataError(f"{self.folder} has no prices.")

        for own in series.values():
            if "close" in own:
                # The Yahoo collector's updates rebase `close` alone, so `adjclose` jumps where two downloads meet.
                own.pop("adjclose", None)
        spans = [
            (min(at for at, _ in it.values()), max(at + len(x) for at, x in it.values())) for it in series.values()
        ]
        sizes = [stop - start for start, stop in spans]
        fields = sorted({name for it in series.values() for name in it})
        check_values(sum(sizes) * len(fields), f"{self.folder}, with {sum(sizes):,} rows × {len(fields):,} fields,")
        columns = {name: np.full(sum(sizes), np.nan, np.float32) for name in fields}
        for own, (start, _), row in zip(series.values(), spans, np.cumsum([0, *sizes]), strict=False):
            for name, (at, values) in own.items():
                columns[name][row + at - start :][: len(values)] = values
        keys = {
            "timestamp": times[np.concatenate([np.arange(*span) for span in spans])],
            "symbol": pd.Categorical.from_codes(np.arange(len(series)).repeat(sizes), list(series)),
        }
        return Table(str(self.folder), pd.DataFrame(columns | keys, copy=False))


def _series(path: Path, bars: int) -> tuple[int, NDArray[np.float32]]:
    """The place in the calendar of a file's first value, and its values."""
    data = path.read_bytes()
    values = np.frombuffer(data, "<f4") if len(data) % 4 == 0 else np.full(1, np.nan, np.float32)
    start = float(values[0])
    if not (start.is_integer() and 0 <= start <= bars - len(values) + 1):
        raise DataError(
            f"{path} does not fit the calendar's {bars:,} dates. It is damaged, or from another dump than the calendar."
        )
    return int(start), values[1:]
