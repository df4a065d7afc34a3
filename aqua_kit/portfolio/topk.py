"""Top-k with dropout, as in Qlib: hold the best k symbols, and replace at most a few of them a bar."""

from typing import Self

import numpy as np
from pydantic import Field, StrictInt, model_validator

from aqua_kit.errors import SettingsError
from aqua_kit.market.grids import by_rows, filled
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.metrics.correlation import MIN_PAIRS
from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.costs import CostModel, Costs
from aqua_kit.portfolio.holdings import Holdings
from aqua_kit.portfolio.limits import Side, is_timing
from aqua_kit.portfolio.trailing import lately
from aqua_kit.storage import Record

_TOP_K, _UNIVERSE_PER_HOLDING, _HOLDINGS_PER_DROP = 50, 6, 10
"""Qlib holds 50 of 300 symbols, and drops 5."""


class TopK(Record):
    top_k: StrictInt | None = Field(
        None,
        ge=1,
        description="Top-k book: number of symbols held. Null: 50, or a sixth of the universe if that is less",
    )
    drop: StrictInt | None = Field(
        None, ge=1, description="Top-k book: most holdings replaced in one bar. Null: a tenth of top_k"
    )

    @model_validator(mode="after")
    def _drops_what_it_holds(self) -> Self:
        if self.drop and self.drop > (self.top_k or _TOP_K):
            raise ValueError(f"drop is {self.drop}, which is more than the {self.top_k or _TOP_K} symbols of top_k")
        return self

    def check_top_k(self, panel: Panel, side: Side) -> None:
        count, sides = len(panel.symbols), 1 if side == "long_only" else 2
        if is_timing(panel):
            raise SettingsError(f"A top-k book picks among at least {MIN_PAIRS} symbols, and the panel has {count}.")
        if self.top_k and self.top_k * sides > count:
            raise SettingsError(
                f"book.top_k is {self.top_k}, but book.side {side} can hold at most {count // sides} of the panel's "
                f"{count} symbols a side. Lower book.top_k."
            )


def topk_weights(
    signal: Grid,
    panel: Panel,
    label: Label,
    settings: TopK,
    costs: Costs,
    side: Side = "long_only",
    max_stale: int = 20,
) -> Grid:
    """The whole book, in equal weights and with a gross of 1. A long-short book does the same on each side."""
    settings.check_top_k(panel, side)
    weights, model, traded = filled(panel.shape, 0), CostModel.of(costs, panel), panel.traded
    holdings, live = Holdings(weights, panel, label, model), lately(traded, max_stale)
    # The most symbols so far, so that a later listing changes no earlier weight.
    universe = np.maximum.accumulate(by_rows(lambda it: it.sum(axis=1), panel.universe))
    signs = (1,) if side == "long_only" else (1, -1)
    for bar in range(len(weights)):
        holdings.pass_bar(bar)
        book, row = holdings.before_fill(bar) * live[bar], weights[bar]
        count = settings.top_k or min(max(universe[bar] // _UNIVERSE_PER_HOLDING, 1), _TOP_K)
        drop = settings.drop or max(round(count / _HOLDINGS_PER_DROP), 1)
        for sign in signs:
            allowed = panel.universe[bar] & (model.shortable[bar] | (sign > 0)) & (row == 0)
            # What is left of a sale that was only partly filled is still to be sold.
            wanted = sign * weights[bar - 1] > 0 if bar else False
            owned = (sign * book > 0) & (wanted | (sign * book > 0.5 / count / len(signs)))
            owned &= (allowed | ~traded[bar]) & (row == 0)
            scores = np.where(allowed & traded[bar] & np.isfinite(signal[bar]), sign * signal[bar], -np.inf)
            chosen = _replace_worst(scores, owned, traded[bar], count, drop)
            row[chosen] = sign / len(signs) / max(chosen.sum(), 1)
    return weights


def _replace_worst(scores: Grid, owned: Mask, sellable: Mask, count: int, drop: int) -> Mask:
    """Pool the holdings with the best outsiders, sell the holdings among the pool's worst `drop`, and refill.

    A tie goes to what is held. A bar with no scores, or with all alike, changes nothing.
    """
    known = np.isfinite(scores)
    if not known.any() or np.ptp(scores[known]) == 0:
        return owned
    order, vacancies = np.lexsort((~owned, -scores)), count - owned.sum()
    outsiders = order[(known & ~owned)[order]][: max(drop + vacancies, 0)]
    pool, chosen = owned & sellable, owned.copy()
    pool[outsiders] = True
    # With too few outsiders to replace them, no more are sold than can be replaced.
    worst = order[pool[order]][::-1][: max(len(outsiders) - vacancies, 0)]
    chosen[outsiders], chosen[worst] = True, False
    return chosen
