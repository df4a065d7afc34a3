"""The verdict on a frozen candidate."""

from aqua_kit.sandbox.judge import Performance
from aqua_kit.scoring.significance import LEVEL


class Verdict(Performance):
    """Holdout figures, beside what the search behind them cost."""

    predictive: bool
    profitable: bool
    trials: int
    chance_sharpe: float | None
    """The annual Sharpe that the best of so many trials would show on train with no skill."""
    best_factor_sharpe: float | None
    """Gross, on train."""
    deflated_sharpe: float | None
    """The probability that this factor truly beats `chance_sharpe`."""
    synthetic: bool


def passes(p_value: float | None, candidates: int) -> bool:
    """The holdout chose nothing, so it is corrected only for the candidates scored on it."""
    return p_value is not None and p_value < LEVEL / candidates
