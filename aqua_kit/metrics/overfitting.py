"""What a search of many trials finds by luck, after Bailey and López de Prado's deflated Sharpe ratio."""

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from aqua_kit.metrics.correlation import Series
from aqua_kit.metrics.performance import sharpe


def expected_best_sharpe(trials: int, variance: float) -> float:
    """The expected maximum of `trials` Sharpe ratios that have no skill and this variance."""
    if trials < 2:
        return 0.0
    gamma = np.euler_gamma
    return float(np.sqrt(variance) * ((1 - gamma) * ndtri(1 - 1 / trials) + gamma * ndtri(1 - 1 / (trials * math.e))))


def deflated_sharpe(sharpe: float, hurdle: float, periods: int, skew: float, kurtosis: float) -> float:
    """The probability that the true Sharpe exceeds `hurdle`. Both are per period, and kurtosis is raw."""
    spread = np.sqrt(1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2)
    return float(ndtr((sharpe - hurdle) * np.sqrt(periods - 1) / spread))


def deflate(returns: Series, hurdle: float) -> float:
    """`deflated_sharpe` of a series of returns."""
    if len(returns) < 2 or not returns.std():
        return np.nan
    z = (returns - returns.mean()) / returns.std()
    return deflated_sharpe(sharpe(returns, 1), hurdle, len(z), np.mean(z**3), np.mean(z**4))


def overfitting_probability(returns: NDArray[np.floating], blocks: int = 10) -> float:
    """How often the trial with the best Sharpe on half of the blocks is at or below the median on the other half.

    `returns` is bars × trials. It is 0 if one trial always wins, and about a half for noise.
    """
    bars, trials = returns.shape
    if trials < 2 or bars < 2 * blocks:
        return np.nan
    parts = np.array_split(returns.astype(float), blocks)
    counts = np.array([[len(part)] for part in parts])
    sums, squares = (np.array([(part**power).sum(axis=0) for part in parts]) for power in (1, 2))
    halves = np.array([np.isin(range(blocks), half) for half in combinations(range(blocks), blocks // 2)])

    def sharpes(chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
        mean, square = chosen @ sums / (chosen @ counts), chosen @ squares / (chosen @ counts)
        return (mean / np.sqrt(np.maximum(square - mean**2, 1e-30))).round(9)

    elsewhere = sharpes(~halves)
    best = np.take_along_axis(elsewhere, sharpes(halves).argmax(axis=1, keepdims=True), axis=1)
    ranks = (elsewhere < best).sum(axis=1) + ((elsewhere == best).sum(axis=1) + 1) / 2
    return float(np.mean(ranks / (trials + 1) <= 0.5))
