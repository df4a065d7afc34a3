"""Policies: each turns a signal into the whole book to hold, from what is known at each bar."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Protocol

import numpy as np

from aqua_kit.formula.kernels.common import Lanes, helper, kernel
from aqua_kit.formula.kernels.lanes import WIDTH, double, largest, single, total, where
from aqua_kit.formula.kernels.memory import full, load, store
from aqua_kit.formula.kernels.ranking import rank
from aqua_kit.market.calendar import DAY
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.market.plugin_frames import arguments, called
from aqua_kit.metrics.correlation import MIN_PAIRS
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.target import Method
from aqua_kit.metrics.timing import standardized_signal
from aqua_kit.portfolio.book import Book
from aqua_kit.portfolio.brain import positions
from aqua_kit.portfolio.costs import CostModel, Costs
from aqua_kit.portfolio.optimal import optimal_weights
from aqua_kit.portfolio.topk import topk_weights

_CLOSURE_DAYS = 4
"""Easter's. After that, a closure can't be told from a delisting."""


class Terms(Protocol):
    @property
    def label(self) -> Label: ...
    @property
    def method(self) -> Method: ...
    @property
    def book(self) -> Book: ...
    @property
    def costs(self) -> Costs: ...


Policy = Callable[[Grid, Panel, Terms], Grid]


def ranked(signal: Grid, panel: Panel, terms: Terms) -> Grid:
    """By distance from the middle rank, or equally in the end quantiles. Under 5 symbols, each by its own z-score."""
    book = terms.book
    if terms.method == "timing_ic":
        return in_tranches(by_rows(_timed, standardized_signal(signal), eligible(panel), panel.universe), terms)
    rank(out := allocate(signal.shape), signal, eligible(panel))
    _weigh(out, np.float32(0.5 - book.quantile + 1e-6), book.weighting == "quantile", book.long_only)
    return in_tranches(out, terms)


def thresholded(signal: Grid, panel: Panel, terms: Terms) -> Grid:
    """AQuA's book: equal weights beyond a z-score. It holds nothing unless each of its legs has a symbol."""
    book = terms.book

    def timed(z: Grid, can_hold: Mask, member: Mask) -> Grid:
        return _timed(np.sign(z) * (np.abs(z) > book.threshold), can_hold, member)

    def legs(z: Grid) -> Grid:
        long, short = ((side * z > book.threshold).astype(np.float32) for side in (1, -1))
        longs, shorts = (leg.sum(axis=1, keepdims=True) for leg in (long, short))
        if book.long_only:
            return long / np.maximum(longs, 1)
        return (long / np.maximum(2 * longs, 1) - short / np.maximum(2 * shorts, 1)) * (longs * shorts > 0)

    if terms.method == "timing_ic":
        return in_tranches(by_rows(timed, standardized_signal(signal), eligible(panel), panel.universe), terms)
    return in_tranches(by_rows(legs, sector_neutral(signal, panel)), terms)


def as_on_brain(signal: Grid, panel: Panel, terms: Terms) -> Grid:
    """BRAIN's book, which is renewed whole at each bar unless `holding` is set."""

    def held(shares: Grid) -> Grid:
        shares = np.nan_to_num(shares)
        if not terms.book.long_only:
            return shares
        longs = np.maximum(shares, 0)
        return longs / np.maximum(longs.sum(axis=1, keepdims=True), np.float32(1e-12))

    weights = by_rows(held, positions(signal, panel, terms.book.brain))
    return in_tranches(weights, terms) if terms.book.holding else weights


def optimal(signal: Grid, panel: Panel, terms: Terms) -> Grid:
    return optimal_weights(signal, panel, terms.label, terms.book, terms.costs, terms.book.side)


def top_k(signal: Grid, panel: Panel, terms: Terms) -> Grid:
    book = terms.book
    return topk_weights(signal, panel, terms.label, book, terms.costs, book.side, max_stale=book.max_stale)


def plugin_weights(signal: Grid, panel: Panel, terms: Terms) -> Grid:
    """It is shown the signal of the symbols that can be traded, and holds none outside the universe."""
    plugin = panel.plugins.named("policy", terms.book.weighting)
    shown = np.where(eligible(panel), signal, np.float32(np.nan))
    weights = np.nan_to_num(called(plugin, panel, arguments(plugin, panel, [shown]))) * panel.universe + np.float32(0)
    if terms.book.long_only and len(short := np.flatnonzero((weights < 0).any(axis=1))):
        raise plugin.fault(f"goes short at {panel.calendar.stamp(panel.times[short[0]])}, and book.side is long_only.")
    return weights


def _bar_by_bar(policy: Policy) -> Policy:
    """For a policy that knows nothing of its holdings: closures are bridged, and what can't be shorted is not."""

    def within_the_rules(signal: Grid, panel: Panel, terms: Terms) -> Grid:
        weights = policy(*over_closures(signal, panel), terms)
        if not (terms.costs.no_short or terms.costs.shortable):
            return weights
        shortable = CostModel.of(terms.costs, panel).shortable
        return by_rows(lambda it, allowed: it * (allowed | (it > 0)) + 0, weights, shortable)

    return within_the_rules


POLICIES: Mapping[str, Policy] = MappingProxyType(
    {
        "optimal": optimal,
        "rank": _bar_by_bar(ranked),
        "quantile": _bar_by_bar(ranked),
        "threshold": _bar_by_bar(thresholded),
        "topk": top_k,
        "brain": _bar_by_bar(as_on_brain),
    }
)


def policy_of(book: Book) -> Policy:
    return _bar_by_bar(plugin_weights) if book.is_plugin else POLICIES[book.weighting]


def over_closures(signal: Grid, panel: Panel) -> tuple[Grid, Panel]:
    """A symbol whose market is shut for a few days keeps its last signal, and its place in the book."""
    if panel.shut is None:
        return signal, panel
    carried, traded = by_rows(np.copy, signal), by_rows(np.copy, panel.traded)
    _carry(carried, traded, panel.shut, round(_CLOSURE_DAYS * DAY / panel.calendar.bar_seconds))
    return carried, replace(panel, trading={**panel.trading, "traded": traded})


@kernel
def _carry(signal: Grid, traded: Mask, shut: Mask, most: int) -> None:
    ages = full(signal.shape[1], 0)
    for t in range(1, len(signal)):
        for j in range(signal.shape[1]):
            ages[j] = ages[j] + 1 if shut[t, j] else 0
            if 0 < ages[j] <= most:
                signal[t, j], traded[t, j] = signal[t - 1, j], traded[t - 1, j]


def eligible(panel: Panel) -> Mask:
    return by_rows(np.logical_and, panel.universe, panel.traded)


def in_tranches(books: Grid, terms: Terms) -> Grid:
    """The mean of the last `holding` bars' books, so that no result hangs on which bar rebalances."""
    if (holding := terms.book.holding or terms.label.horizon) == 1:
        return books
    _trailing_mean(out := allocate(books.shape), books, holding)
    return out


@kernel
def _trailing_mean(out: Grid, books: Grid, bars: int) -> None:
    sums = full(books.shape[1], 0.0)
    for t in range(len(books)):
        for j in range(books.shape[1]):
            sums[j] += np.float64(books[t, j]) - (books[t - bars, j] if t >= bars else 0.0)
            out[t, j] = sums[j] / bars


def sector_neutral(signal: Grid, panel: Panel) -> Grid:
    """Ranks less their sector's mean, as z-scores. The symbols that have no sector make one of their own."""

    def mean(x: Grid) -> Grid:
        return np.nansum(x, axis=1, keepdims=True) / np.maximum(
            np.isfinite(x).sum(axis=1, keepdims=True, dtype="f4"), 1
        )

    rank(score := allocate(signal.shape), signal, eligible(panel))
    for columns in [*panel.sector_columns, np.flatnonzero([sector is None for sector in panel.sectors])]:
        score[:, columns] -= mean(score[:, columns])
    score /= np.maximum(np.sqrt(mean(score * score)), np.float32(1e-6))
    return score


def _timed(z: Grid, can_hold: Mask, member: Mask) -> Grid:
    # The count is of symbols listed so far, so a later listing changes no earlier weight.
    return np.nan_to_num(z) * can_hold / np.maximum(member.sum(axis=1, keepdims=True), 1).astype(np.float32)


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
