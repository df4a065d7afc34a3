"""A market's priced rows, symbol by symbol, so that each can be compared with the one before it."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.market.panel import Mask
from aqua_kit.market.rows import Rows

Array = NDArray[np.float64]


class History:
    """Its arrays have a value for each row in `priced`: the first symbol's in order of time, then the next one's."""

    def __init__(self, rows: Rows, price: str, priced: Mask | None = None):
        self.rows, self.price = rows, price
        self._order = rows.by_symbol
        self._priced = (rows.values[price] > 0 if priced is None else priced)[self._order]
        self.at = self._order[self._priced]
        self.symbols = rows.symbols.codes[self.at]
        self.first = np.diff(self.symbols, prepend=-1) != 0

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, column: str) -> Array:
        return self.rows.values[column][self.at]

    def positive(self, column: str) -> Array:
        values = self[column]
        return np.where(values > 0, values, np.nan)

    @cached_property
    def close(self) -> Array:
        """A row that has no price of its own keeps the last."""
        return self.filled(self.positive(self.price))

    @cached_property
    def moves(self) -> Array:
        """Log returns of the prices as given."""
        return self.changes(np.log(self.close))

    @cached_property
    def stamps(self) -> NDArray[np.intp]:
        return np.arange(len(self.rows.times)).repeat(np.diff(self.rows.starts))[self.at]

    @cached_property
    def days(self) -> NDArray[np.int64]:
        """A number for the date of each stamp."""
        return self.rows.times.normalize().asi8

    def previous(self, values: NDArray[np.number]) -> Array:
        return np.where(self.first, np.nan, np.roll(values, 1))

    def following(self, values: Array) -> Array:
        return np.where(np.roll(self.first, -1), np.nan, np.roll(values, -1))

    def changes(self, values: NDArray[np.number]) -> Array:
        return np.subtract(values, self.previous(values), dtype=np.float64)

    def filled(self, values: Array) -> Array:
        """With each missing value replaced by the symbol's latest."""
        missing = np.isnan(values) & ~self.first
        return values[np.maximum.accumulate(np.where(missing, 0, np.arange(len(values))))] if missing.any() else values

    def by_symbol(self, values: Array, operation: str) -> Array:
        """Such as `median` or `cumsum`, over each symbol's rows."""
        return pd.Series(values).groupby(self.symbols).transform(operation).to_numpy()

    def gathered(self, amounts: Array) -> Array:
        """From a value for every row: the sum since the last priced row, since an ex-date may fall in a halt."""
        amounts = amounts[self._order]
        events = np.flatnonzero(np.nan_to_num(amounts))
        # A day's event, joined by date, is on each of its intraday bars.
        at = self._order[events]
        days = self.days[self.rows.starts.searchsorted(at, side="right") - 1]
        keys = pd.DataFrame({"symbol": self.rows.symbols.codes[at], "day": days, "amount": amounts[events]})
        events = events[~keys.duplicated()]
        onto = np.flatnonzero(self._priced).searchsorted(events)
        own = np.append(self.symbols, -1)[onto] == self.rows.symbols.codes[self._order[events]]
        return np.bincount(onto[own], amounts[events[own]], len(self)).astype(np.float64)

    def for_rows(self, values: Array, default: float) -> Array:
        """A value for every row. One with no price takes that of the symbol's last priced row, or the default."""
        latest = np.cumsum(self._priced) - 1
        own = np.append(self.symbols, -1)[latest] == self.rows.symbols.codes[self._order]
        spread = np.empty(len(self.rows))
        spread[self._order] = np.where(own, np.append(values, default)[latest], default)
        return np.where(np.isnan(spread), default, spread)
