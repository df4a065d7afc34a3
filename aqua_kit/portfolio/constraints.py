"""A book's limits at one bar, in the form that the solver takes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqua_kit.market.panel import Mask, Panel
from aqua_kit.metrics.styles import Styles
from aqua_kit.portfolio.costs import CostModel
from aqua_kit.portfolio.holdings import Holdings, index_weights
from aqua_kit.portfolio.limits import Limits, Side, is_timing
from aqua_kit.portfolio.risk import MAX_FACTORS, Correlations, sector_codes
from aqua_kit.portfolio.solver import Matrix, Vector
from aqua_kit.portfolio.trailing import usual_value

_CONCENTRATION = 5
"""With no `max_position`, a long-short book's largest position, as a multiple of an equal weight."""
_ROOM_AT_MEDIAN = 15
"""The liquidity cap on an active position, as a multiple of an equal weight, for a symbol of median traded value.

It scales in proportion to traded value.
"""


class Bounds(NamedTuple):
    lower: Vector
    upper: Vector
    turnover: float


class Exposures(NamedTuple):
    """As in `Problem`, with the softness of a risk aversion of 1."""

    rows: NDArray[np.int64]
    loadings: Matrix
    floor: Vector
    ceiling: Vector
    softness: Vector


class Constraints:
    """Where they clash, halts and the participation cap come first, then turnover, then positions, then exposures."""

    def __init__(self, panel: Panel, limits: Limits, side: Side, costs: CostModel, holdings: Holdings):
        self.limits, self.costs, self.long_only, self.timing = limits, costs, side == "long_only", is_timing(panel)
        self.benchmark = np.broadcast_to(np.float32(0), panel.shape)
        if self.long_only:
            self.benchmark = index_weights(panel, limits.benchmark, limits.max_stale)
        # A lock at this bar's close says little about a later bar. A halt is likely to last.
        self.can_buy, self.can_sell = (panel.traded,) * 2 if holdings.delay else (holdings.can_buy, holdings.can_sell)
        self.values = usual_value(panel) if limits.screen and not self.timing else None
        self.sectors = sector_codes(panel)
        self.styles = Styles(panel).exposures if limits.max_style is not None else None
        # The rows are net exposure, sectors as risks, sectors as limits, styles, and then risk factors.
        sectors, styles = self.sectors.max() + 1, 0 if self.styles is None else self.styles.shape[1]
        *self._first_rows, self.row_count = np.cumsum([1, sectors, sectors, styles, MAX_FACTORS])

    def bounds(self, bar: int, held: Vector, viewed: Mask, gross: float) -> Bounds:
        """Each symbol's lowest and highest weight. One with no signal (not `viewed`) is held at its benchmark weight.

        `gross` is the book's usual gross exposure.
        """
        benchmark, cap, active = self.benchmark[bar].astype(np.float64), self.costs.cap[bar], viewed.any()
        lower, upper = self._positions(bar, benchmark, viewed, gross) if active else (benchmark, benchmark)
        least, most = held - cap, held + cap
        # The benchmark's own orders stand through a halt, so the same orders keep an idle book on it.
        if active or not self.long_only:
            least, most = np.where(self.can_sell[bar], least, held), np.where(self.can_buy[bar], most, held)
        lower, upper = np.clip(lower, least, most), np.clip(upper, least, most)
        if (turnover := self.limits.max_turnover) is None:
            return Bounds(lower, upper, np.inf)
        if self.long_only:
            # It may always invest its cash.
            turnover = max(turnover, np.cumsum(benchmark - held)[-1])
        # Trades that the bounds force leave room for the trades that offset them.
        forced, room = np.clip(held, lower, upper) - held, turnover / 2 if active else turnover
        if (needed := np.cumsum(np.abs(forced))[-1]) > room:
            partly = held + forced * room / needed
            lower, upper = np.where(forced > 0, partly, lower), np.where(forced < 0, partly, upper)
        return Bounds(lower, upper, turnover)

    def _positions(self, bar: int, benchmark: Vector, viewed: Mask, gross: float) -> tuple[Vector, Vector]:
        largest, equal_share = self.limits.max_position or np.inf, gross / viewed.sum()
        reach = np.where(viewed, np.inf if self.long_only or largest < np.inf else _CONCENTRATION * equal_share, 0)
        if self.values is not None and (known := viewed & (self.values[bar] > 0)).any():
            values = self.values[bar][known]
            reach[known] = np.minimum(reach[known], _ROOM_AT_MEDIAN * equal_share * values / np.median(values))
        lowest = 0 if self.long_only else np.where(self.costs.shortable[bar], -largest, 0)
        return np.maximum(benchmark - reach, lowest), np.minimum(benchmark + reach, np.maximum(largest, benchmark))

    def exposures(self, bar: int, columns: NDArray[np.intp], deviations: Vector, model: Correlations) -> Exposures:
        """Of the symbols in `columns`. Each is measured from the benchmark's."""
        sectors, deviations = self.sectors[columns], deviations[columns]
        sector_risk, sector_limit, style, factor = self._first_rows
        width, softness = np.zeros(self.row_count), np.zeros(self.row_count)
        softness[sector_risk:sector_limit] = softness[factor:] = 1
        width[sector_limit:factor] = np.inf
        parts: list[tuple[Any, Any]] = [(0, 1.0), (sector_risk + sectors, model.sector_loadings[columns] * deviations)]
        if self.limits.max_sector is not None:
            width[sector_limit + 1 : style] = self.limits.max_sector
            parts.append((sector_limit + sectors, 1.0))
        if self.styles is not None:
            width[style:factor] = self.limits.max_style
            parts += enumerate(self.styles[bar][:, columns], style)
        parts += enumerate(model.loadings[columns].T * deviations, factor)
        rows, loadings = np.empty((len(columns), len(parts)), np.int64), np.empty((len(columns), len(parts)))
        for k, part in enumerate(parts):
            rows[:, k], loadings[:, k] = part
        centre = np.bincount(rows.ravel(), (loadings * self.benchmark[bar][columns, None]).ravel(), self.row_count)
        floor, ceiling = centre - width, centre + width
        if self.timing:
            floor[0], ceiling[0] = -np.inf, 1.0 if self.long_only else np.inf
        return Exposures(rows, loadings, floor, ceiling, softness)
