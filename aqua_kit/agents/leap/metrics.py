"""Metrics composed from the registry of measures, their promotion, and the portfolio that they propose.

They steer the search. The gate and every reported figure come from the sandbox alone.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import ceil

import numpy as np
import pandas as pd

from aqua_kit.agents.leap import messages as m
from aqua_kit.metrics.correlation import Series
from aqua_kit.metrics.figures import score
from aqua_kit.portfolio.measures import MEANINGS, Measure

PROMOTE, DEMOTE = 0.6, 0.4
"""Absolute correlations with the net Sharpe ratio on train, at which a metric becomes active and inactive."""
STARTING = ("ic", "ir", "stability", "turnover")
MAX_ACTIVE = 6
_MIN_FACTORS = 8
"""With fewer factors, a correlation with Sharpe is noise, so no metric is promoted or demoted."""
_LIBRARY = 1.5
"""The library's size, as a multiple of `leap.holdings`."""


@dataclass(frozen=True)
class Metric:
    """A function of one or two measures, each as a factor's percentile in the library."""

    measures: tuple[Measure, ...]
    join: Callable[..., Series]


_JOINS = {"{} + {}": np.add, "{} * {}": np.multiply, "min({}, {})": np.minimum}
REGISTRY: dict[str, Metric] = {name: Metric((name,), np.asarray) for name in MEANINGS} | {
    form.format(*pair): Metric(pair, join) for pair in combinations(MEANINGS, 2) for form, join in _JOINS.items()
}


def inadmissible(recipe: m.Recipe, active: Mapping[str, float]) -> list[str]:
    """The metrics that a recipe weighs though they are not active, or proposes though the registry lacks them."""
    unknown = [recipe.propose] if recipe.propose is not None and recipe.propose not in REGISTRY else []
    return [name for name in recipe.weights if name not in active] + unknown


def likeness(one: m.Member, other: m.Member) -> float:
    # Whichever came later was compared with the other.
    return max(one.profile.likeness.get(other.name, 0), other.profile.likeness.get(one.name, 0))


def rescore(
    library: Mapping[str, m.Member], active: Mapping[str, float], recipe: m.Recipe, most: int, held: Sequence[str] = ()
) -> m.Selection:
    """Promote and demote, rank the library by the metrics that are left, and propose its best that are not alike.

    The factors that are `held` now are not evicted, since the proposal may be refused.
    """
    names = sorted(library)
    rows = [library[name].profile.measures | {"sharpe": library[name].profile.sharpe_net} for name in names]
    table = pd.DataFrame(rows)
    percentiles = dict(zip(table.columns, table.rank(pct=True).to_numpy().T, strict=True))

    def values(name: str) -> Series:
        return _standardized(REGISTRY[name].join(*(percentiles[measure] for measure in REGISTRY[name].measures)))

    def correlation(name: str) -> float:
        return score(float(values(name) @ _standardized(percentiles["sharpe"])) / len(names))

    metrics, measures = dict(active), {}
    if len(names) >= _MIN_FACTORS:
        measures = {name: correlation(name) for name in MEANINGS}
        metrics = _survivors({name: correlation(name) for name in active}, recipe.propose, correlation)
    total = sum(np.copysign(recipe.weights.get(name, 1), metrics[name]) * values(name) for name in sorted(metrics))
    ranked = [names[index] for index in np.argsort(-np.round(total, 6), kind="stable")]

    holdings: list[str] = []
    for name in ranked:
        apart = all(likeness(library[name], library[other]) <= recipe.max_correlation for other in holdings)
        if apart and len(holdings) < ceil(most * recipe.breadth / 3):
            holdings.append(name)
    kept = {*holdings, *held}
    return m.Selection(
        metrics=metrics,
        measures=measures,
        promoted=sorted(metrics.keys() - active.keys()),
        demoted=sorted(active.keys() - metrics.keys()),
        holdings=sorted(holdings),
        evicted=[name for name in ranked if name not in kept][max(ceil(most * _LIBRARY) - len(kept), 0) :],
    )


def _survivors(tested: dict[str, float], proposed: str | None, correlation: Callable[[str], float]) -> dict[str, float]:
    """The best metric always stays, since something must rank the factors. A full set keeps its best."""
    if proposed is not None and proposed not in tested and abs(value := correlation(proposed)) >= PROMOTE:
        tested = tested | {proposed: value}
    best, *others = sorted(tested, key=lambda name: (-abs(tested[name]), name))[:MAX_ACTIVE]
    return {name: tested[name] for name in [best, *(name for name in others if abs(tested[name]) >= DEMOTE)]}


def _standardized(values: Series) -> Series:
    return (values - values.mean()) / values.std() if values.std() > 1e-9 else np.zeros_like(values)
