"""The panel: aligned bars of many symbols."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.calendar import Calendar
from aqua_kit.market.grids import allocate, by_rows

Grid = NDArray[np.float32]
"""Bars × symbols, time-major, with NaN for missing."""
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Bars × symbols of every field, as made by `read_panel`.

    `panel["close"]` is a DataFrame. `panel.fields`, `panel.symbols` and `panel.times` name its contents; the other
    attributes are internal.
    """

    times: pd.DatetimeIndex
    symbols: tuple[str, ...]
    grids: Mapping[str, Grid]
    universe: Mask
    """Who is in the cross-section at each bar: symbols that have listed, while they are members."""
    calendar: Calendar
    sectors: tuple[str | None, ...]
    price_limits: tuple[float | None, ...]
    derived: tuple[str, ...] = ()
    """The fields that the reader computed from prices, because the data did not have them."""

    def __post_init__(self) -> None:
        for grid in (*self.grids.values(), self.universe):
            grid.flags.writeable = False

    def __getitem__(self, field: str) -> pd.DataFrame:
        return self.frame(self.grid(field).copy())

    def __contains__(self, field: str) -> bool:
        return field.lower() in self.grids

    def __repr__(self) -> str:
        span = " to ".join(self.calendar.stamp(time) for time in self.times[[0, -1]])
        return f"Panel({len(self.times):,} bars × {len(self.symbols):,} symbols, {span}: {', '.join(self.fields)})"

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(sorted(self.grids))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.times), len(self.symbols)

    @property
    def has_sectors(self) -> bool:
        return any(sector is not None for sector in self.sectors)

    @cached_property
    def sector_columns(self) -> list[NDArray[np.intp]]:
        """The columns of each sector. A symbol with no sector is in none."""
        codes, names = pd.factorize(pd.Series(self.sectors, dtype="str"))
        return [np.flatnonzero(codes == code) for code in range(len(names))]

    def grid(self, field: str) -> Grid:
        if field not in self:
            raise DataError(f"No field {field}.{suggest(field, self.fields)} The panel has {some(self.fields, 20)}.")
        return self.grids[field.lower()]

    def frame(self, values: NDArray[Any]) -> pd.DataFrame:
        return pd.DataFrame(values, index=self.times, columns=pd.Index(self.symbols, name="symbol"), copy=False)

    def bars(self, start: int = 0, stop: int | None = None) -> "Panel":
        """A view of some consecutive bars."""
        grids = {name: grid[start:stop] for name, grid in self.grids.items()}
        return replace(self, times=self.times[start:stop], grids=grids, universe=self.universe[start:stop])

    def copy(self) -> "Panel":
        grids = {name: by_rows(np.copy, grid) for name, grid in self.grids.items()}
        return replace(self, grids=grids, universe=by_rows(np.copy, self.universe))

    def followed_by(self, later: "Panel") -> "Panel":
        """This panel as the history of a later one, which has the same symbols and perhaps more."""
        columns = pd.Index(later.symbols).get_indexer(self.symbols)

        def join(before: NDArray[Any], after: NDArray[Any], blank: float) -> NDArray[Any]:
            joined = allocate((len(before) + len(after), after.shape[1]), after.dtype)
            head, joined[len(before) :] = joined[: len(before)], after
            head[:] = blank
            head[:, columns] = before
            return joined

        grids = {name: join(grid, later.grids[name], np.nan) for name, grid in self.grids.items()}
        universe = join(self.universe, later.universe, False)
        return replace(later, times=self.times.append(later.times), grids=grids, universe=universe)
