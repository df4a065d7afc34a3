"""The one definition of each figure of a series of returns. Returns are shares of a constant capital."""

import numpy as np

from aqua_kit.metrics.correlation import Series


def sharpe(returns: Series, bars_per_year: float) -> float:
    """Annualised, with no risk-free rate. NaN if the returns never vary."""
    if len(returns) < 2 or not returns.std():
        return np.nan
    return float(returns.mean() / returns.std(ddof=1) * np.sqrt(bars_per_year))


def drawdowns(returns: Series) -> Series:
    """How far the summed return lies below its highest point so far, as a negative share of capital."""
    equity = np.cumsum(returns)
    return equity - np.maximum.accumulate(np.maximum(equity, 0))


def fitness(sharpe_ratio: float, annual_return: float, daily_turnover: float) -> float:
    """WorldQuant BRAIN's figure of merit."""
    return float(sharpe_ratio * np.sqrt(abs(annual_return) / max(daily_turnover, 0.125)))
