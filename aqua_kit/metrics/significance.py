"""Standard errors and p-values for the mean of an autocorrelated series, such as ICs of overlapping labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from aqua_kit.metrics.correlation import Series

LEVEL = 0.05
_MIN_SPANS = 4
"""With fewer separate label spans than this, no error can be estimated."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float
    """Newey-West standard error; NaN when there are too few bars."""
    freedom: float
    bars: int

    @property
    def t(self) -> float:
        return self.mean / self.error if self.error > 0 else np.nan

    @property
    def p_value(self) -> float:
        """One-sided: the chance of a mean this far above zero if the truth is zero."""
        return float(stdtr(self.freedom, -self.t))

    @property
    def interval(self) -> tuple[float, float]:
        """The two-sided 95% interval."""
        half = float(stdtrit(self.freedom, 1 - LEVEL / 2)) * self.error
        return self.mean - half, self.mean + half


def estimate(series: Series, overlap: int) -> Estimate:
    """The mean of the values present. Terms up to `overlap` bars apart may share returns."""
    values = series[~np.isnan(series)]
    bars = len(values)
    if bars < max(_MIN_SPANS * overlap, 10):
        return Estimate(float(values.mean()) if bars else np.nan, np.nan, np.nan, bars)
    # Textbook bandwidths understate the error of overlapping labels. A wide one does not, but it is noisy, which
    # Student's t with few degrees of freedom allows for.
    lags = min(max(int(1.3 * np.sqrt(bars)), 6 * overlap), bars // 2)
    # Bartlett's weights are what squaring moving sums gives, in O(bars).
    mean, totals = float(values.sum() / bars), np.zeros(bars + 2 * lags)
    np.subtract(values, mean, out=totals[lags:-lags])
    totals = totals.cumsum()
    variance = np.square(totals[lags:] - totals[:-lags]).sum() / (lags * bars)
    share = lags / bars
    lost_to_centring = 1 - share + share**2 / 3
    return Estimate(mean, float(np.sqrt(variance / lost_to_centring / bars)), 1.5 / share, bars)


def overlap_error(series: Series, label_autocorrelation: Series) -> float:
    """The standard error of a mean IC that the labels' overlap alone implies. The autocorrelations start at lag 1.

    It is far less noisy than Newey-West's, but blind to an effect that comes and goes, so it serves as a floor.
    """
    values = series[~np.isnan(series)]
    if len(values) < 2 or not (deviations := values - values.mean()).any():
        return np.nan
    squares, inflation = float(deviations @ deviations), 1.0
    if len(label_autocorrelation):
        # The IC's autocorrelation is the label's times the signal's, and the signal's is taken to decay evenly.
        decay = np.clip(deviations[1:] @ deviations[:-1] / squares / label_autocorrelation[0], 0, 1)
        inflation += 2 * label_autocorrelation @ decay ** np.arange(1, len(label_autocorrelation) + 1)
    return float(np.sqrt(inflation * squares) / len(values))


def earning_p_value(returns: Series) -> float:
    """One-sided, for a book's mean return. Its returns don't overlap as labels do: each bar's move is earned once.

    A book of small gains and rare large losses passes a t-test too often, so a negative skew lowers t, by Hall's
    transformation. A positive skew is given no credit.
    """
    mean = estimate(returns, 1)
    if not mean.error > 0:
        return np.nan
    skew = min(float(np.mean(((returns - mean.mean) / returns.std()) ** 3)), 0) / np.sqrt(mean.bars)
    t = mean.t + skew * mean.t**2 / 3 + skew**2 * mean.t**3 / 27 + skew / 6
    return float(stdtr(mean.freedom, -min(t, mean.t)))
