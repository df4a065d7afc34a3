"""What a search of many trials finds by luck, after Bailey and López de Prado's deflated Sharpe ratio."""

import numpy as np
from scipy.special import ndtr, ndtri

from aqua_kit.scoring.correlation import Series


def expected_best_sharpe(trials: int, variance: float) -> float:
    """The expected maximum of `trials` Sharpe ratios that have no skill and this variance."""
    if trials < 2:
        return 0.0
    gamma = np.euler_gamma
    return float(np.sqrt(variance) * ((1 - gamma) * ndtri(1 - 1 / trials) + gamma * ndtri(1 - 1 / (trials * np.e))))


def deflated_sharpe(sharpe: float, hurdle: float, periods: int, skew: float, kurtosis: float) -> float:
    """The probability that the true Sharpe exceeds `hurdle`. Both are per period, and kurtosis is raw."""
    spread = np.sqrt(1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2)
    return float(ndtr((sharpe - hurdle) * np.sqrt(periods - 1) / spread))


def deflate(returns: Series, hurdle: float) -> float:
    """`deflated_sharpe` of a series of returns."""
    if len(returns) < 2 or not returns.std():
        return np.nan
    z = (returns - returns.mean()) / returns.std()
    return deflated_sharpe(returns.mean() / returns.std(ddof=1), hurdle, len(z), np.mean(z**3), np.mean(z**4))
