"""A market's rows: one per time and symbol, as given, in a fixed order."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.market.calendar import DAY, seconds
from aqua_kit.market.reading.inference import Reliance, check_shown_before
from aqua_kit.market.reading.layout import Readings, Values

Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
_BLOCK_ROWS = 2**18
_LAPSE = 10 * DAY
"""After this long with no row, a symbol no longer counts as listed. It outlasts any holiday."""


@dataclass(frozen=True)
class Rows:
    """Sorted by time, then symbol."""

    times: pd.DatetimeIndex
    """Each distinct stamp."""
    starts: Indices
    """The first row of each stamp, and then the number of rows."""
    symbols: pd.Categorical
    values: Values
    readings: Readings = field(default_factory=dict)
    groups: dict[str, dict[str, str]] = field(default_factory=dict)
    """For `sector` and each other column of text, what it says on each symbol's first row."""
    reliances: tuple[Reliance, ...] = ()

    def __len__(self) -> int:
        return len(self.symbols)

    def before(self, boundary: pd.Timestamp) -> "Rows":
        check_shown_before(boundary, self.reliances)
        stamps = int(self.times.searchsorted(boundary))
        end = self.starts[stamps]
        values = {name: column[:end] for name, column in self.values.items()}
        return replace(
            self, times=self.times[:stamps], starts=self.starts[: stamps + 1], symbols=self.symbols[:end], values=values
        )

    @cached_property
    def by_symbol(self) -> Indices:
        """The first symbol's rows in order of time, then the next one's."""
        return np.argsort(self.symbols.codes, kind="stable")

    def filled_fields(self) -> tuple[str, ...]:
        return tuple(name for name, column in sorted(self.values.items()) if not np.isnan(column).all())

    def blocks(self) -> Iterator[tuple[slice, Indices]]:
        """Runs of whole stamps, short enough that work on one takes little memory: the rows, and the stamp of each."""
        edges = np.unique([*self.starts.searchsorted(np.arange(0, len(self), _BLOCK_ROWS)), len(self.times)])
        for first, last in pairwise(edges):
            sizes = np.diff(self.starts[first : last + 1])
            yield slice(self.starts[first], self.starts[last]), np.arange(first, last).repeat(sizes)

    def marks(self, keeps: Flags) -> Iterator[tuple[Indices, Indices]]:
        """In blocks, the symbol and the stamp of each row at the stamps to keep, unless it is all blanks and zeros."""
        for rows, stamps in self.blocks():
            empty = np.arange(rows.start, rows.stop)
            for column in self.values.values():
                empty = empty[np.nan_to_num(column[empty]) == 0]
            marked = keeps[stamps]
            marked[empty - rows.start] = False
            yield self.symbols.codes[rows][marked], stamps[marked]

    def _steps(self) -> Iterator[tuple[Indices, Indices, Indices]]:
        """In blocks, each row's symbol, the stamp of its row before or -1, and its own stamp."""
        latest = np.full(len(self.symbols.categories), -1)
        for symbols, stamps in self.marks(np.ones(len(self.times), bool)):
            order = np.argsort(symbols, kind="stable")
            symbols, stamps = symbols[order], stamps[order]
            first = np.diff(symbols, prepend=-1) != 0
            previous = np.where(first, latest[symbols], np.roll(stamps, 1))
            latest[symbols[np.roll(first, -1)]] = stamps[np.roll(first, -1)]
            yield symbols, previous, stamps

    @cached_property
    def _pairs(self) -> tuple[Indices, Indices, Indices]:
        """Each two stamps that are consecutive for some symbol, and for how many. A last row pairs with the end."""
        size, pairs = len(self.times), []
        latest = np.full(len(self.symbols.categories), -1)
        for symbols, previous, stamps in self._steps():
            np.maximum.at(latest, symbols, stamps)
            pairs.append(np.unique((previous * (size + 1) + stamps)[previous >= 0], return_counts=True))
        pairs.append(np.unique(latest[latest >= 0] * (size + 1) + size, return_counts=True))
        keys, counts = map(np.concatenate, zip(*pairs, strict=True))
        return *np.divmod(keys, size + 1), counts

    def step(self, quantile: float) -> float:
        """A quantile of the seconds between a symbol's rows, or 0 if none has two."""
        (earlier, later, counts), clock = self._pairs, seconds(self.times)
        if not (inner := later < len(clock)).any():
            return 0.0
        steps = clock[later[inner]] - clock[earlier[inner]]
        return float(np.quantile(steps, quantile, weights=counts[inner], method="inverted_cdf"))

    @cached_property
    def listed(self) -> Indices:
        """How many symbols have had a row lately, at each stamp. It looks back, so later rows can't remove a bar."""
        (earlier, later, counts), clock = self._pairs, seconds(self.times)
        lapses = np.searchsorted(clock, clock + max(_LAPSE, 2.5 * self.step(0.5)))
        starts = np.bincount(earlier, counts, len(clock) + 1)
        ends = np.bincount(np.minimum(later, lapses[earlier]), counts, len(clock) + 1)
        return np.cumsum(starts - ends)[:-1].astype(np.intp)
