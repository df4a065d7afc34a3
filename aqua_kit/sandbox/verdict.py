"""The verdict on a frozen candidate."""

from aqua_kit.sandbox.judge import Performance
from aqua_kit.scoring.significance import LEVEL

_PLAUSIBLE_IC = 0.10
"""About the most that honest signals from bars reach over the next bar or two."""


class Verdict(Performance):
    """Holdout figures, beside what the search behind them cost."""

    predictive: bool
    profitable: bool
    leak_warning: bool
    enabled: bool
    frozen: int
    """How many factors, models or portfolios make up the signal."""
    trials: int
    synthetic: bool
    holdout_end: str


def passes(p_value: float | None, tests: int) -> bool:
    """The holdout chose nothing, so it is corrected only for the candidates scored on it."""
    return p_value is not None and p_value < LEVEL / max(tests, 1)


def implausible(performance: Performance, horizon: int) -> bool:
    return (performance.ic or 0) > _PLAUSIBLE_IC * max(horizon / 2, 1) ** 0.5
