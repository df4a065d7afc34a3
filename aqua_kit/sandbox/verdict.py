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
    deflated_sharpe: float | None
    """The probability that the gross Sharpe on train beats `chance_sharpe`."""
    synthetic: bool


def passes(p_value: float | None, candidates: int) -> bool:
    """The holdout chose nothing, so it is corrected only for the candidates scored on it."""
    return p_value is not None and p_value < LEVEL / candidates
