"""A market's rows: one per time and symbol, as given, in a fixed order."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.market.calendar import DAY, seconds
from aqua_kit.market.inference import Reliance, check_shown_before
from aqua_kit.market.layout import Readings, Values

Indices = NDArray[np.intp]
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
    sectors: dict[str, str] = field(default_factory=dict)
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

    def filled_fields(self) -> tuple[str, ...]:
        return tuple(name for name, column in sorted(self.values.items()) if not np.isnan(column).all())

    def blocks(self) -> Iterator[tuple[slice, Indices]]:
        """Runs of whole stamps, short enough that work on one takes little memory: the rows, and the stamp of each."""
        edges = np.unique([*self.starts.searchsorted(np.arange(0, len(self), _BLOCK_ROWS)), len(self.times)])
        for first, last in pairwise(edges):
            sizes = np.diff(self.starts[first : last + 1])
            yield slice(self.starts[first], self.starts[last]), np.arange(first, last).repeat(sizes)

    @cached_property
    def listed(self) -> Indices:
        """How many symbols have had a row lately, at each stamp. It looks back, so later rows can't remove a bar."""
        clock, size = seconds(self.times), len(self.times)
        latest = np.full(len(self.symbols.categories), -1)
        pairs = []  # each symbol's consecutive stamps, and how many symbols share the pair
        for rows, stamps in self.blocks():
            order = np.argsort(self.symbols.codes[rows], kind="stable")
            symbols, stamps = self.symbols.codes[rows][order], stamps[order]
            first = np.append(True, symbols[1:] != symbols[:-1])
            previous = np.where(first, latest[symbols], np.roll(stamps, 1))
            latest[symbols[np.roll(first, -1)]] = stamps[np.roll(first, -1)]
            pairs.append(np.unique((previous * size + stamps)[previous >= 0], return_counts=True))
        keys, counts = map(np.concatenate, zip(*pairs, strict=True))
        earlier, later = np.divmod(keys, size)
        steps = clock[later] - clock[earlier]
        usual_step = np.quantile(steps, 0.5, weights=counts, method="inverted_cdf") if len(steps) else 0
        lapses = np.searchsorted(clock, clock + max(_LAPSE, 2.5 * usual_step))
        ends = np.bincount(np.minimum(later, lapses[earlier]), counts, size + 1)
        ends = ends + np.bincount(lapses[latest[latest >= 0]], minlength=size + 1)
        return np.cumsum(np.diff(self.starts) - ends[:-1]).astype(np.intp)
