"""What the dual loop leaves behind: its top portfolios, and their figures."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from aqua_kit.agents.leap.state import State
from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.forecast.forecaster import Frozen
from aqua_kit.metrics.figures import score
from aqua_kit.metrics.target import Method
from aqua_kit.storage import Record

TOP = 20


class Portfolio(Record):
    """The equal-weight composite of some factors."""

    cycle: int
    """The first cycle that held it."""
    factors: list[str]
    valid_sharpe_gross: float
    valid_sharpe_net: float
    test_sharpe_net: float


class Portfolios(Frozen):
    enabled: bool
    method: Method
    portfolios: list[Portfolio]
    """Best first."""
    formulas: dict[str, str]
    """Of every factor that they hold."""

    @property
    def size(self) -> int:
        return len(self.portfolios)

    @property
    def recipe(self) -> Any:
        return sorted(sorted(self.formulas[name] for name in it.factors) for it in self.portfolios)

    def forecaster(self, file: Path | None = None) -> Blend:
        return in_equal_parts([portfolio.factors for portfolio in self.portfolios], self.formulas, self.method)


def formulas_held(states: Sequence[State]) -> dict[str, str]:
    return dict(sorted({name: it.library[name].trial.formula for it in states for name in it.holdings}.items()))


def in_equal_parts(holdings: Sequence[Sequence[str]], formulas: dict[str, str], method: Method) -> Blend:
    """Each portfolio has an equal part of the blend, which it divides equally among its factors."""
    weights: Counter[str] = Counter()
    for names in holdings:
        weights.update(dict.fromkeys(names, 1 / len(names) / len(holdings)))
    return Blend([(formulas[name], weights[name]) for name in sorted(weights)], Scaling(method))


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
