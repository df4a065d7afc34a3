"""From a signal to the weights that a book wants to hold."""

from typing import Literal

import numpy as np
from pydantic import Field, StrictInt

from aqua_kit.errors import SettingsError
from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.scoring.correlation import MIN_PAIRS
from aqua_kit.scoring.target import Method
from aqua_kit.scoring.timing import standardized_signal
from aqua_kit.storage import Record


class Book(Record):
    weighting: Literal["rank", "quantile"] = Field("rank", description="By distance from the middle rank, or equal")
    quantile: float = Field(0.2, gt=0, le=0.5, description="Share of the symbols on each side of a quantile book")
    side: Literal["long_short", "long_only"] = Field("long_short", description="Long-only is net of the market")
    holding: StrictInt | None = Field(None, ge=1, le=10_000, description="Bars held; null for the label's horizon")
    max_stale: StrictInt = Field(20, ge=1, description="Bars with no price after which a position is closed")

    def check(self, method: Method) -> None:
        if method == "timing_ic" and self.side == "long_only":
            raise SettingsError(f"A long-only book picks among at least {MIN_PAIRS} symbols. Use book.side long_short.")


def weights(signal: Grid, panel: Panel, book: Book, method: Method) -> Grid:
    """Shares of capital at each bar, from what is known at that bar. A cross-sectional book has a gross of 1."""
    book.check(method)
    eligible = panel.universe & ~np.isnan(panel.grid("close"))
    if method == "timing_ic":
        # The count is of symbols listed so far, so a later listing changes no earlier weight.
        listed = np.maximum(panel.universe.sum(axis=1, keepdims=True), 1).astype(np.float32)
        return np.nan_to_num(standardized_signal(signal)) * eligible / listed

    tilt = np.empty(signal.shape, np.float32)
    rank(tilt, signal, eligible)
    wide_enough = (~np.isnan(tilt)).sum(axis=1, keepdims=True) >= MIN_PAIRS
    tilt = np.nan_to_num(tilt - np.float32(0.5)) * wide_enough
    long = _side(tilt, book)
    return long if book.side == "long_only" else (long - _side(-tilt, book)) / np.float32(2)


def _side(tilt: Grid, book: Book) -> Grid:
    if book.weighting == "rank":
        return _summing_to_one(np.maximum(tilt, 0))
    # Where more than a quantile tie for the top, all of them are held, so that no side is left empty.
    least = np.minimum(tilt.max(axis=1, keepdims=True), np.float32(0.5 - book.quantile + 1e-6))
    return _summing_to_one(((tilt >= least) & (tilt > 0)).astype(np.float32))


def market_weights(book_weights: Grid, panel: Panel) -> Grid:
    """The universe in equal weights, at the bars when the book holds anything."""
    eligible = panel.universe & ~np.isnan(panel.grid("close")) & book_weights.any(axis=1, keepdims=True)
    return _summing_to_one(eligible.astype(np.float32))


def _summing_to_one(sizes: Grid) -> Grid:
    total = sizes.sum(axis=1, keepdims=True)
    return np.divide(sizes, total, out=np.zeros_like(sizes), where=total > 0)
