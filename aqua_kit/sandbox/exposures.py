"""Formulas on one split as exposures, a byte a cell, so that a whole pool stays in memory and in cache."""

import threading
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from aqua_kit.forecast.target import horizons_around, targets_in_stretches
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.kernels.common import frozen, kernel
from aqua_kit.formula.kernels.ranking import Sorter, place_bar, rank, sorter, workspace
from aqua_kit.formula.tree import Node, sign_of, unranked
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask
from aqua_kit.metrics.combination import RANK_SCALE
from aqua_kit.metrics.correlation import MIN_PAIRS, Ranked, Series, pearson_by_row, spearman_of_bar
from aqua_kit.metrics.styles import Styles
from aqua_kit.metrics.target import Target
from aqua_kit.metrics.timing import mean_product_by_row, standardized_signal
from aqua_kit.sandbox.scores import OpenSplit
from aqua_kit.sandbox.store import Store

Bytes = NDArray[np.int8]
UNIT = 40
"""The byte for an exposure of 1. The largest z-score, 3, then still fits."""
_SKETCH_CELLS = 65_536
_KEPT_BYTES, _LEAST_KEPT = 384 * 2**20, 64
"""However large they are, enough exposures are kept for the tournaments that are running."""

Aim = Literal["returns", "ic", "residual_ic"]
"""What a gain is measured on: the forecast's return target, the label's ranks, or those with no styles in a formula."""


@dataclass(frozen=True)
class Exposed:
    exposures: Bytes
    """0 where the signal or the label is missing."""
    ic: Series
    coverage: float

    def __neg__(self) -> "Exposed":
        return Exposed(
            np.negative(self.exposures, out=allocate(self.exposures.shape, np.int8)), -self.ic, self.coverage
        )


class Frame:
    """One split at one horizon. Its panel ends with the split, so later bars are not here to be read."""

    def __init__(
        self,
        store: Store,
        split: OpenSplit,
        horizon: int,
        engine: Engine | None = None,
        styles: Styles | None = None,
        aim: Aim = "ic",
    ):
        """With `styles`, they are regressed out of a formula's ranks before it is scored."""
        self._styles, self.aim = styles, aim
        self._horizons = horizons_around(store.seal.terms.label, len(store.panel.times))
        self.panel, self.start = store.through(split)
        self.split, self.horizon, self.wide = split, horizon, store.seal.terms.method == "rank_ic"
        self.engine = engine or Engine(self.panel)
        self.target = Target(self.panel, store.seal.terms.label.model_copy(update={"horizon": horizon}), self.start)
        scored = self.target.labelled if self.wide else by_rows(np.isfinite, self.target.standardized)
        least = MIN_PAIRS if self.wide else 1
        self.scored = by_rows(lambda part: part & (part.sum(axis=1, keepdims=True) >= least), scored)
        self.cells = max(int(np.count_nonzero(self.scored)), 1)
        self._blank_bars = np.where(self.scored.any(axis=1), 0, np.nan)
        self._cells_a_bar = self.cells / max(self.scored.any(axis=1).sum(), 1)

    @cached_property
    def labels(self) -> Grid:
        """On the scale of exposures, so that the mean product of the two is close to the IC."""
        if self.aim == "returns":
            target = targets_in_stretches(self.panel, self.start, self.target.label, self._horizons, self.wide)
            return by_rows(lambda part, scored: np.nan_to_num(part) * scored, target, self.scored)
        if self.wide:
            exposures, ic, ranked = allocate(self.scored.shape, np.int8), np.empty(len(self.scored)), self.target.ranked
            _expose_ranks(exposures, ic, frozen(ranked.places), ranked.rows(), sorter(exposures.shape[1]))
            return by_rows(lambda part: part / np.float32(UNIT), exposures)
        return by_rows(np.nan_to_num, self.target.standardized)

    @cached_property
    def label_autocorrelation(self) -> Series:
        """From lag 1 on, if bars' returns are independent."""
        horizons = self._horizons if self.aim == "returns" else [self.horizon]
        weights = np.sum([(np.arange(max(horizons)) < horizon) / horizon for horizon in horizons], axis=0)
        return np.correlate(weights, weights, "full")[len(weights) :] / (weights @ weights)

    @cached_property
    def label_variance(self) -> float:
        return (
            float(by_rows(lambda part: np.square(part).sum(axis=1, dtype=float), self.labels).sum()) / self.cells or 1
        )

    @cached_property
    def returns(self) -> Grid:
        return by_rows(np.nan_to_num, self.target.returns)

    @cached_property
    def _sketch_bars(self) -> NDArray[np.intp]:
        bars = np.flatnonzero(self.scored.any(axis=1))
        wanted = max(_SKETCH_CELLS // self.scored.shape[1], 128)
        return bars if len(bars) <= wanted else bars[evenly_spread(wanted, len(bars))]

    def sketch(self, exposures: Bytes) -> Bytes:
        """A fixed sample of bars, enough to tell how alike two signals are."""
        return exposures[self._sketch_bars].ravel()

    @cached_property
    def sketch_cells(self) -> int:
        return max(int(self.scored[self._sketch_bars].sum()), 1)

    def signal(self, formula: Node) -> Grid:
        signal = self.engine.compute(formula)
        if self._styles:
            places = np.empty_like(signal)
            rank(places, signal, self.panel.universe, scaled=False)
            # Centred before they are scaled, so that a formula's opposite has exactly the opposite scores.
            span = np.maximum((~np.isnan(places)).sum(axis=1, keepdims=True, dtype=np.float32) - 1, 1)
            centred = (places - span / 2) * (RANK_SCALE / span)
            signal[: self.start], signal[self.start :] = np.nan, self._styles.remove(centred[self.start :], self.start)
        return signal

    def expose(self, formula: Node) -> Exposed:
        exposures = allocate(self.scored.shape, np.int8)
        if self.wide and not self._styles:
            ic, present = np.empty(len(exposures)), 0
            for rows, signal in self.engine.stream(unranked(formula), self.start):
                labels = self.target.ranked.rows(rows)
                present += _expose_ranks(exposures[rows], ic[rows], frozen(signal), labels, sorter(signal.shape[1]))
            return Exposed(exposures, ic, present / self.cells)
        signal = self.signal(formula)
        if self._styles:
            # Ranked again, a remainder that is mostly ties or outliers would be a style once more, and a search
            # would find those.
            z = signal[self.start :]
            ic = pearson_by_row(z, self.target.ranked.places)
        else:
            z = standardized_signal(signal)[self.start :]
            ic = mean_product_by_row(z, self.target.standardized)
        present = _expose_z(exposures, z, self.scored)
        return Exposed(exposures, ic, present / self.cells)

    def holds(self, condition: Node) -> Mask:
        return by_rows(
            lambda part, scored: (part > 0) & scored, self.engine.compute(condition, self.start), self.scored
        )

    def by_bar(self, exposures: Bytes, values: Grid) -> Series:
        """Products by bar, scaled so that their mean is the mean over the scored cells."""
        return _row_products(exposures, values) / (UNIT * self._cells_a_bar) + self._blank_bars


class Recent:
    """The latest exposures of some frames. A search comes back to many formulas, and to their opposites.

    Threads may share it.
    """

    def __init__(self) -> None:
        self._kept, self._lock = LRUCache(_KEPT_BYTES, _room), threading.Lock()

    def expose(self, frame: Frame, formula: Node) -> Exposed:
        if sign_of(formula) < 0:
            return -self.expose(frame, -formula)
        with self._lock:
            exposed = self._kept.get((frame, formula))
        if exposed is None:
            exposed = frame.expose(formula)
            with self._lock:
                self._kept[frame, formula] = exposed
        return exposed


def _room(exposed: Exposed) -> int:
    return min(exposed.exposures.nbytes + exposed.ic.nbytes, _KEPT_BYTES // _LEAST_KEPT)


def persistence(exposures: Bytes) -> float:
    """Their correlation with those of the bar before."""
    now, before = exposures[1:].reshape(1, -1), exposures[:-1].ravel()
    return float(products(now, before)[0] / (products(now, now[0])[0] or np.inf))


def evenly_spread(count: int, bars: int) -> NDArray[np.intp]:
    """Up to `count` of the bars. Steps of the golden ratio cover time evenly without keeping to one hour of the day."""
    return np.unique((np.arange(count) * 0.6180339887 % 1 * bars).astype(np.intp))


@kernel
def _expose_ranks(out: Bytes, ic: Series, signal: Grid, labels: Ranked, plan: Sorter) -> int:
    """One sort gives both the exposures and the rank IC, while the bars are in cache. It counts the cells exposed."""
    work, present = workspace(plan), 0
    for t in range(len(signal)):
        count = place_bar(work, signal, labels[1], t, plan, labels[0])
        ic[t], count = spearman_of_bar(work, count, labels, t), count * (count >= MIN_PAIRS)
        middle, step = np.float32((count - 1) / 2), np.float32(UNIT * RANK_SCALE / (count - 1) if count else 0)
        for j in range(out.shape[1]):
            place = work.places[j]
            out[t, j] = np.int32(np.rint((place - middle) * step) if place >= 0 else np.float32(0))
        present += int(count)
    return present


@kernel
def _expose_z(out: Bytes, z: Grid, scored: Mask) -> int:
    present = 0
    for t in range(len(z)):
        for j in range(z.shape[1]):
            known = scored[t, j] & (z[t, j] == z[t, j])
            steps = min(max(z[t, j] * np.float32(UNIT), np.float32(-127)), np.float32(127))
            out[t, j] = np.int32(np.rint(steps) if known else np.float32(0))
            present += int(known)
    return present


# Reassociation lets the sums vectorise. Unlike the rest of fastmath, it leaves NaN alone.
@partial(kernel, fastmath={"reassoc"})
def _row_products(exposures: Bytes, values: Grid) -> Series:
    out = np.empty(len(exposures))
    for t in range(len(exposures)):
        total = np.float32(0)
        for j in range(exposures.shape[1]):
            total += np.float32(exposures[t, j]) * values[t, j]
        out[t] = total
    return out


@kernel
def products(rows: Bytes, flat: Bytes) -> Series:
    """Each row's sum of products with `flat`, in exposures. The sums are of integers, so they are exact."""
    out = np.zeros(len(rows))
    for k in range(len(rows)):
        for start in range(0, len(flat), 65_536):
            a, b, total = rows[k, start : start + 65_536], flat[start : start + 65_536], np.int32(0)
            for i in range(len(a)):
                total = np.int32(total + np.int32(a[i]) * np.int32(b[i]))
            out[k] += total
    return out / UNIT**2


@kernel
def add_scaled(total: Grid, exposures: Bytes, weight: float) -> None:
    step = np.float32(weight / UNIT)
    for t in range(len(total)):
        for j in range(total.shape[1]):
            total[t, j] += step * np.float32(exposures[t, j])
