"""The panel: aligned bars of many symbols."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.calendar import Calendar
from aqua_kit.market.columns import ROLES
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.plugins.plugin import NO_PLUGINS, Plugins

Grid = NDArray[np.float32]
"""Bars × symbols, time-major, with NaN for missing."""
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Market data: a table of bars × symbols for each field. Get one from `read_panel`.

    `panel["close"]` gives a field as a DataFrame. `panel.frame(panel.traded_price)` gives the unadjusted close, and
    `panel.frame(panel.traded_value)` the value traded. Other members than those named here are internal.

    Attributes:
        fields: The names of its fields, which formulas can use.
        symbols: The symbols, in column order.
        times: The bars' timestamps, in row order.

    Examples:
        >>> import aqua_kit as aq
        >>> panel = aq.read_panel("sample")
        >>> panel.fields, panel["close"].shape
        (('close', 'returns'), (8313, 20))
    """

    times: pd.DatetimeIndex
    symbols: tuple[str, ...]
    grids: Mapping[str, Grid]
    universe: Mask
    """Who is in the cross-section at each bar: symbols that have listed, while they are members."""
    calendar: Calendar
    sectors: tuple[str | None, ...]
    derived: tuple[str, ...] = ()
    """The fields that the reader computed from prices, because the data did not have them."""
    trading: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Bars × symbols of how each symbol could be traded. No formula reads these; the properties below do."""
    causal_levels: bool = False
    """Whether each price's level is known to owe nothing to later splits and dividends."""
    groups: Mapping[str, tuple[str | None, ...]] = field(default_factory=dict)
    """Like `sectors`, for each other column of text."""
    plugins: Plugins = NO_PLUGINS
    """The owner's code that formulas, forecasts and books on these bars may use."""
    wider: "Panel | None" = None
    """The panel that `columns` took these symbols from. A plug-in feature may read the others, as a beta does."""

    def __post_init__(self) -> None:
        for grid in (*self.grids.values(), *self.trading.values(), self.universe):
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
        """The names of the fields, in alphabetical order."""
        return tuple(sorted(self.grids))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.times), len(self.symbols)

    @property
    def has_sectors(self) -> bool:
        return any(sector is not None for sector in self.sectors)

    @property
    def traded(self) -> Mask:
        """Where a symbol has a price at which it could be traded."""
        return self.trading["traded"] if "traded" in self.trading else by_rows(np.isfinite, self.grid("close"))

    @property
    def shut(self) -> Mask | None:
        """Where a listed symbol has no row: on its holidays, in a halt or after its end. None if gaps are rare."""
        return self.trading.get("shut")

    @property
    def limits(self) -> tuple[Grid, Grid] | None:
        """On the scale of `close`: a sell fails at or below the first, and a buy at or above the second."""
        return (self.trading["lower_limit"], self.trading["upper_limit"]) if "upper_limit" in self.trading else None

    @property
    def traded_price(self) -> Grid:
        """The unadjusted close, as far as the data shows it. It is an array: pass it to `frame` for a DataFrame."""
        close, scale = self.grid("close"), self.trading.get("price_scale")
        return close if scale is None else by_rows(np.divide, close, scale)

    @property
    def traded_value(self) -> Grid | None:
        """The value traded in each bar: the data's own column, or else close × volume. None if it has neither."""
        if own := next((name for name in ROLES["amount"] if name in self), None):
            return self.grid(own)
        return by_rows(np.multiply, self.grid("close"), self.grid("volume")) if "volume" in self else None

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
        """Label an array of bars × symbols with the panel's times and symbols."""
        return pd.DataFrame(values, index=self.times, columns=pd.Index(self.symbols, name="symbol"), copy=False)

    def bars(self, start: int = 0, stop: int | None = None) -> "Panel":
        """A view of some consecutive bars."""
        return self._mapped(lambda grid: grid[start:stop], self.times[start:stop])

    def columns(self, places: NDArray[np.intp]) -> "Panel":
        """A copy of some symbols."""
        narrowed = self._mapped(lambda grid: by_rows(lambda part: part.take(places, axis=1), grid), self.times)
        symbols, sectors = (tuple(names[j] for j in places) for names in (self.symbols, self.sectors))
        groups = {name: tuple(labels[j] for j in places) for name, labels in self.groups.items()}
        return replace(narrowed, symbols=symbols, sectors=sectors, groups=groups, wider=self if self.plugins else None)

    def copy(self) -> "Panel":
        return self._mapped(lambda grid: by_rows(np.copy, grid), self.times)

    def _mapped(self, function: Callable[[NDArray[Any]], NDArray[Any]], times: pd.DatetimeIndex) -> "Panel":
        grids, trading = ({name: function(grid) for name, grid in it.items()} for it in (self.grids, self.trading))
        return replace(self, times=times, grids=grids, trading=trading, universe=function(self.universe))

    def _trading_or_default(self, name: str) -> NDArray[Any]:
        """A grid is kept only where it says something, so that one part of a market may have it and another not."""
        if name in self.trading:
            return self.trading[name]
        if name == "traded":
            return self.traded
        defaults = {"shut": np.False_, "price_scale": np.float32(1)}
        return np.broadcast_to(defaults.get(name, np.float32(np.nan)), self.shape)

    def followed_by(self, later: "Panel") -> "Panel":
        """This panel as the history of a later one, which has the same symbols and perhaps more."""
        columns = pd.Index(later.symbols).get_indexer(self.symbols)

        def join(before: NDArray[Any], after: NDArray[Any]) -> NDArray[Any]:
            joined = allocate((len(before) + len(after), after.shape[1]), after.dtype)
            head, joined[len(before) :] = joined[: len(before)], after
            head[:] = False if after.dtype == bool else np.nan
            head[:, columns] = before
            return joined

        grids = {name: join(grid, later.grids[name]) for name, grid in self.grids.items()}
        trading = {
            name: join(self._trading_or_default(name), later._trading_or_default(name))
            for name in sorted(self.trading.keys() | later.trading.keys())
        }
        universe = join(self.universe, later.universe)
        times = self.times.append(later.times)
        return replace(later, times=times, grids=grids, trading=trading, universe=universe, plugins=self.plugins)
