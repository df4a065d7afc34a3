"""From a signal to the weights that a book wants to hold."""

from typing import Literal

import numpy as np
from pydantic import Field, StrictInt

from aqua_kit.errors import SettingsError
from aqua_kit.formula.kernels.common import Lanes, helper, kernel
from aqua_kit.formula.kernels.lanes import WIDTH, double, largest, single, total, where
from aqua_kit.formula.kernels.memory import load, store
from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.scoring.correlation import MIN_PAIRS
from aqua_kit.scoring.target import Method
from aqua_kit.scoring.timing import standardized_signal
from aqua_kit.storage import Record


class Book(Record):
    weighting: Literal["rank", "quantile"] = Field("rank", description="By distance from the middle rank, or equal")
    quantile: float = Field(0.2, gt=0, le=0.5, description="Share of the symbols on each side of a quantile book")
    side: Literal["long_short", "long_only"] = Field("long_short", description="Long-only is net of the market")
    holding: StrictInt | None = Field(None, ge=1, le=10_000, description="Bars held; null for the label's horizon")
    max_stale: StrictInt = Field(20, ge=1, description="Bars with no trade until a position counts as written off")

    def check(self, method: Method) -> None:
        if method == "timing_ic" and self.side == "long_only":
            raise SettingsError(f"A long-only book picks among at least {MIN_PAIRS} symbols. Use book.side long_short.")


def weights(signal: Grid, panel: Panel, book: Book, method: Method) -> Grid:
    """Shares of capital at each bar, from what is known at that bar. A cross-sectional book has a gross of 1."""
    book.check(method)
    eligible = _eligible(panel)
    if method == "timing_ic":
        return by_rows(_timed, standardized_signal(signal), eligible, panel.universe)
    rank(out := allocate(signal.shape), signal, eligible)
    edge = np.float32(0.5 - book.quantile + 1e-6)
    _weigh(out, edge, book.weighting == "quantile", book.side == "long_only")
    return out


def _eligible(panel: Panel) -> Mask:
    return by_rows(np.logical_and, panel.universe, panel.traded)


def _timed(z: Grid, eligible: Mask, member: Mask) -> Grid:
    # The count is of symbols listed so far, so a later listing changes no earlier weight.
    return np.nan_to_num(z) * eligible / np.maximum(member.sum(axis=1, keepdims=True), 1).astype(np.float32)


@kernel
def _weigh(ranks: Grid, edge: float, equal: bool, long_only: bool) -> None:
    """Turn ranks into weights. An `equal` book holds the ranks at least `edge` from the middle."""
    for t in range(len(ranks)):
        counts = top = bottom = single(0)
        for j in range(0, ranks.shape[1], WIDTH):
            tilt = load(ranks, t, j) - 0.5
            counts, top = where(tilt < 1, counts + 1, counts), where(tilt > top, tilt, top)
            bottom = where(0 - tilt > bottom, 0 - tilt, bottom)
        # Where more than a quantile tie for the top, all of them are held, so that no side is left empty.
        high, low, longs, shorts = min(largest(top), edge), min(largest(bottom), edge), double(0), double(0)
        for j in range(0, ranks.shape[1], WIDTH):
            tilt = load(ranks, t, j) - 0.5
            longs, shorts = longs + _size(tilt, high, equal), shorts + _size(0 - tilt, low, equal)
        gross = 0.0 if total(counts) < MIN_PAIRS else 1.0 if long_only else 0.5
        each_long = gross / total(longs) if total(longs) else 0.0
        each_short = gross / total(shorts) if total(shorts) and not long_only else 0.0
        for j in range(0, ranks.shape[1], WIDTH):
            tilt = load(ranks, t, j) - 0.5
            store(ranks, t, j, _size(tilt, high, equal) * each_long - _size(0 - tilt, low, equal) * each_short)


@helper
def _size(tilt: Lanes, edge: float, equal: bool) -> Lanes:
    return where((tilt > 0) & (tilt >= edge), 1, 0) if equal else where(tilt > 0, tilt, 0)


def market_weights(book_weights: Grid, panel: Panel) -> Grid:
    """The universe in equal weights, at the bars when the book holds anything."""

    def equal(eligible: Mask, book: Grid) -> Grid:
        held = eligible & book.any(axis=1, keepdims=True)
        return held / np.maximum(held.sum(axis=1, keepdims=True), 1).astype(np.float32)

    return by_rows(equal, _eligible(panel), book_weights)
