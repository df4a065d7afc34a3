"""The factor blend: a weighted sum of the factors' exposures, so that a reader can see what it holds.

The mined pool, the leaps' portfolios and the libraries' baselines are all blends. A factor that is missing counts as 0,
and the blend is missing only where every factor is.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from cachetools import LRUCache

from aqua_kit.forecast.forecaster import Forecaster
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.kernels.common import kernel
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.market.grids import filled
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.styles import Styles
from aqua_kit.metrics.target import Method
from aqua_kit.portfolio.book import Treatment
from aqua_kit.portfolio.brain import positions

_CACHED_BYTES, _CACHED_FACTORS = 2**30, 96


@dataclass(frozen=True)
class Scaling:
    """How a factor's values become an exposure. By default they are ranked or, on a narrow panel, z-scored."""

    method: Method
    residual: bool = False
    """Regress the styles out of the ranks."""
    treatment: Treatment | None = None
    """Take the factor's positions as a BRAIN alpha with these settings."""

    def on(self, panel: Panel) -> Callable[[Grid], Grid]:
        if self.treatment:
            return partial(positions, panel=panel, treatment=self.treatment)
        return Styles(panel).remainder if self.residual else partial(exposure, panel=panel, method=self.method)


@dataclass(frozen=True)
class Blend(Forecaster):
    factors: Sequence[tuple[Node | str, float]]
    """Each formula with its weight."""
    scaling: Scaling

    def formulas(self, panel: Panel) -> list[Node]:
        parse = Language.of(panel).parse
        return [formula if isinstance(formula, Node) else parse(formula) for formula, _ in self.factors]

    def signal(self, panel: Panel) -> Grid:
        formulas, engine, expose = self.formulas(panel), Engine(panel), self.scaling.on(panel)
        engine.expect(formulas)
        total = filled(panel.shape, np.nan)
        for formula, (_, weight) in zip(formulas, self.factors, strict=True):
            _add_present(total, expose(engine.compute(formula)), np.float32(weight))
        return total


class Blends:
    """Many blends on one panel. They share factors, so recent exposures are cached."""

    def __init__(self, panel: Panel, scaling: Scaling):
        self._shape, self._engine, self._expose = panel.shape, Engine(panel), scaling.on(panel)
        self._cache = LRUCache(min(max(_CACHED_BYTES // (4 * panel.universe.size), 1), _CACHED_FACTORS))

    def exposure(self, formula: Node) -> Grid:
        if formula not in self._cache:
            self._cache[formula] = self._expose(self._engine.compute(formula))
        return self._cache[formula]

    def signal(self, factors: Iterable[tuple[Node, float]]) -> Grid:
        total = filled(self._shape, np.nan)
        for formula, weight in factors:
            _add_present(total, self.exposure(formula), np.float32(weight))
        return total


@kernel
def _add_present(total: Grid, exposures: Grid, weight: float) -> None:
    for t in range(len(total)):
        for j in range(total.shape[1]):
            part, so_far = exposures[t, j] * weight, total[t, j]
            total[t, j] = so_far if np.isnan(part) else part if np.isnan(so_far) else so_far + part
