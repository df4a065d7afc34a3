"""Bid-ask bounce: a last price flips between the two sides of the quote, which looks like reversal and can't be earned.

As in Roll (1984), it shows as a negative correlation between one price change and the next. Time is counted in price
changes, since a stale price stays on its side of the quote.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.correlation import MIN_PAIRS

_MARKET_WIDE, _ALONE = -0.02, -0.08
"""Autocorrelations below which a whole market bounces, and a symbol in a market that does not."""
_MIN_CHANGES, _MAX_MEMORY, _FORGOTTEN = 20, 20, 0.002


@dataclass(frozen=True)
class Bounce:
    columns: NDArray[np.intp]
    """The symbols that bounce, the worst first."""
    memory: int
    """The price changes after which a price no longer tells which side of the quote a later one is on."""

    @classmethod
    def of(cls, panel: Panel) -> "Bounce":
        lag_1, lag_2, changes = _autocorrelations(panel)
        if not (known := changes >= _MIN_CHANGES).any():
            return cls(np.empty(0, np.intp), 0)
        mean, error = np.average(lag_1, weights=changes * known), changes[known].sum() ** -0.5
        # One symbol's estimate is noisy, so it is shrunk to the market's. A symbol with few prices takes the market's.
        noise = 1 / np.maximum(changes, 1)
        between = max(np.mean((lag_1 - mean)[known] ** 2 - noise[known]), 0)
        shrunk = mean + known * (lag_1 - mean) * between / (between + noise)
        columns = np.flatnonzero(shrunk < (0 if mean < min(_MARKET_WIDE, -3 * error) else min(_ALONE, -3 * error)))
        if not (weights := changes[columns] * known[columns]).any():
            return cls(np.empty(0, np.intp), 0)
        first, second = (np.average(it[columns], weights=weights) for it in (lag_1, lag_2))
        kept = min((abs(second) + 2 * weights.sum() ** -0.5) / abs(first), 0.99)
        memory = min(int(np.ceil(np.log(_FORGOTTEN) / np.log(kept))), _MAX_MEMORY)
        return cls(columns[np.argsort(shrunk[columns].round(6), kind="stable")], memory)

    def staled(self, signal: Grid, panel: Panel, delay: int) -> Grid:
        """The signal, in each bouncing symbol, as it stood `memory` price changes before the entry."""
        out, bars = by_rows(np.copy, signal), np.arange(len(signal))
        for j in self.columns:
            source = np.minimum(self._earlier(panel, j)[1][np.minimum(bars + delay, bars[-1])], bars)
            out[:, j] = np.where(source >= 0, signal[source, j], np.nan)
        return out

    def unbiased(self, gains: Grid, panel: Panel) -> Grid:
        """`gains` on the panel's last bars, less what rebalancing at bouncing prices seems to earn.

        A return from a price that is too low is counted on too many shares. Weighting it by the move that led to
        that price undoes this (Asparouhova, Bessembinder and Kalcheva, 2010).
        """
        out = allocate(gains.shape)
        out[:] = gains
        for j in self.columns:
            prices, earlier = self._earlier(panel, j)
            moves = np.nan_to_num(prices / np.where(earlier >= 0, prices[earlier], np.nan), nan=1)
            out[:, j] *= np.append(1, moves[:-1])[len(moves) - len(gains) :]
        return out

    def _earlier(self, panel: Panel, column: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The last price at each bar, and the last bar that is `memory` price changes before it, or -1."""
        prices = pd.Series(_traded_prices(panel, column)).ffill().to_numpy()
        changes = np.cumsum(np.abs(np.diff(prices, prepend=np.nan)) > 0)
        return prices, changes.searchsorted(changes - self.memory, side="right") - 1


def _traded_prices(panel: Panel, column: int) -> NDArray[np.float64]:
    return np.where(panel.traded[:, column], panel.grid("close")[:, column].astype(float), np.nan)


def _autocorrelations(panel: Panel) -> NDArray[np.float64]:
    """Of each symbol's price changes, net of the market's, at lags 1 and 2; and how many changes it has."""
    market = np.zeros(len(panel.times))
    if len(panel.symbols) >= MIN_PAIRS:
        moves = by_rows(lambda part: pd.DataFrame(part).median(axis=1).to_numpy(float), panel.grid("returns"))
        market = np.cumsum(np.log1p(np.clip(np.nan_to_num(moves), -0.5, 0.5)))
    out = np.zeros((3, len(panel.symbols)))
    for j in range(len(panel.symbols)):
        prices = _traded_prices(panel, j)
        bars = np.flatnonzero(prices > 0)
        bars = bars[np.diff(prices[bars], prepend=0) != 0]
        moves = np.diff(np.log(prices[bars]) - market[bars])
        if len(moves) >= _MIN_CHANGES and (limit := 5 * np.median(np.abs(moves))):
            # A bad tick is undone too, and is no bounce.
            moves = np.clip(moves, -limit, limit)
            moves -= moves.mean()
            square = moves @ moves or np.inf
            out[:, j] = moves[1:] @ moves[:-1] / square, moves[2:] @ moves[:-2] / square, len(moves)
    return out
