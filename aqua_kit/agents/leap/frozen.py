"""What the dual loop leaves behind: its top portfolios, and their figures."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

from aqua_kit.agents.leap.state import State
from aqua_kit.formula.parser import Language
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.combination import combine
from aqua_kit.metrics.figures import score
from aqua_kit.metrics.target import Method
from aqua_kit.storage import Record

TOP = 20


class Portfolio(Record):
    """The equal-weight composite of some factors."""

    cycle: int
    """The first to hold it."""
    factors: list[str]
    valid_sharpe_gross: float
    valid_sharpe_net: float
    test_sharpe_net: float


class Portfolios(Record):
    format: int = 1
    seal: str
    ledger: str
    """The hash of the ledger's last packet."""
    enabled: bool
    method: Method
    portfolios: list[Portfolio]
    """Best first."""
    formulas: dict[str, str]
    """Of every factor that they hold."""

    def signal(self, panel: Panel) -> Grid:
        """The equal-weight blend. It is missing everywhere if there is no portfolio."""
        return blend([portfolio.factors for portfolio in self.portfolios], self.formulas, panel, self.method)


def formulas_held(states: Sequence[State]) -> dict[str, str]:
    return dict(sorted({name: it.library[name].trial.formula for it in states for name in it.holdings}.items()))


def blend(holdings: Sequence[Sequence[str]], formulas: dict[str, str], panel: Panel, method: Method) -> Grid:
    weights: Counter[str] = Counter()
    for names in holdings:
        weights.update(dict.fromkeys(names, 1 / len(names) / len(holdings)))
    language = Language.of(panel)
    return combine([(language.parse(formulas[name]), weights[name]) for name in sorted(weights)], panel, method)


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
