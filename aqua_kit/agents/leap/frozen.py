"""What the dual loop leaves behind: its top portfolios, and their figures."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field

from aqua_kit.agents.leap.state import State
from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.forecast.forecaster import Frozen
from aqua_kit.metrics.figures import score
from aqua_kit.metrics.target import Method
from aqua_kit.portfolio.book import Treatment
from aqua_kit.storage import Record

TOP = 20


class Portfolio(Record):
    """A weighted blend of factors."""

    cycle: int
    """The first cycle that held it."""
    factors: list[str]
    weights: list[float] | None = None
    """Their absolute values add up to 1. Null in format 1, where they were equal."""
    valid_sharpe_gross: float
    valid_sharpe_net: float
    test_sharpe_net: float

    @property
    def shares(self) -> dict[str, float]:
        return dict(zip(self.factors, self.weights or [1 / len(self.factors)] * len(self.factors), strict=True))


class Portfolios(Frozen):
    format: int = 2
    enabled: bool
    method: Method
    residual: bool = False
    treatment: Treatment | None = None
    """These two are the pool's."""
    portfolios: list[Portfolio]
    """Best first."""
    formulas: dict[str, str]
    """Of every factor that they hold."""
    pool_test_sharpe_net: float | None = None
    """Of the pool in its own weights, from which the loop started. No portfolio's is lower."""
    new_factors: dict[str, str] = Field({})
    """The formulas that the loop's last portfolio holds beside the pool's. Test had no part in choosing them."""

    @property
    def size(self) -> int:
        return len(self.portfolios)

    @property
    def recipe(self) -> Any:
        if not any(it.weights for it in self.portfolios):
            return sorted(sorted(self.formulas[name] for name in it.factors) for it in self.portfolios)
        held = sorted(
            sorted((self.formulas[name], share) for name, share in it.shares.items()) for it in self.portfolios
        )
        return [held, self.model_dump(mode="json", include={"residual", "treatment"}, exclude_defaults=True)]

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.method, self.residual, self.treatment)

    def forecaster(self, file: Path | None = None) -> Blend:
        """Each portfolio has an equal part of the blend."""
        weights: Counter[str] = Counter()
        for portfolio in self.portfolios:
            weights.update({name: share / self.size for name, share in portfolio.shares.items()})
        return Blend([(self.formulas[name], weights[name]) for name in sorted(weights)], self.scaling)


def formulas_held(states: Sequence[State]) -> dict[str, str]:
    return dict(sorted({name: it.library[name].trial.formula for it in states for name in it.holdings}.items()))


class Spread(Record):
    """One figure over the top portfolios."""

    median: float
    mean: float
    least: float
    most: float
    positive: float
    """The share above zero."""

    @classmethod
    def of(cls, figures: Sequence[float | None]) -> Self | None:
        values = np.array([figure for figure in figures if figure is not None])
        if not len(values):
            return None
        ends = {"median": np.median(values), "mean": values.mean(), "least": values.min(), "most": values.max()}
        return cls(**{key: score(value) for key, value in ends.items()}, positive=score((values > 0).mean()))


class OnHoldout(Record):
    """One portfolio. Returns are yearly."""

    sharpe_gross: float | None
    sharpe_net: float | None
    return_gross: float | None
    return_net: float | None
    excess_gross: float | None
    """Of its long side alone, over the equal-weight market. Null on a panel too narrow to rank."""
    excess_net: float | None


class PortfolioFigures(Record):
    """The top portfolios one by one on the holdout, beside what chose them."""

    enabled: bool
    backtested: int
    """Distinct portfolios, those of rolled-back leaps included."""
    chance_sharpe: float | None
    """The annual Sharpe that the best of so many independent portfolios would show on test with no skill."""
    valid_sharpe_gross: Spread | None
    valid_sharpe_net: Spread | None
    test_sharpe_net: Spread | None
    holdout: dict[str, Spread | None]
    """By the keys of `OnHoldout`."""
    decline_gross: float | None
    """The median Sharpe on valid, less that on the holdout."""
    decline_net: float | None
    each: list[OnHoldout]
