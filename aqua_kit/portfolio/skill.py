"""From a signal of any scale to expected returns and a speed of trading, by what the signal has earned so far.

The measure is the signal's decay: the covariance of each bar's return with the signal 0, 1, 2... bars before its
order. As in Gârleanu and Pedersen (2013), a book that closes a share `speed` of its gap each bar aims at the mean of
the coming bars' expected returns, discounted by `1 - speed`. A trade then pays off over `1 / speed` bars, so each bar
bears `speed` times its cost. The speed is the one at which that cost makes the book trade.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import toeplitz

from aqua_kit.formula.kernels.common import frozen, kernel
from aqua_kit.formula.kernels.memory import full
from aqua_kit.formula.kernels.order import median
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask
from aqua_kit.metrics.correlation import MIN_PAIRS
from aqua_kit.metrics.timing import standardized_signal
from aqua_kit.portfolio.risk import Correlations
from aqua_kit.portfolio.solver import Matrix, Vector

LAGS = 128
MIN_BARS = 15
"""Of returns after a signal, before its skill is judged."""
_SMOOTHING = (1, 1 / 3, 1 / 9, 1 / 27)
"""Rates of the signal's moving averages. The forecast is a sum of them with no negative weight."""
_SPEEDS = 2 ** (-np.arange(25) / 4)
_MEMORY_DAYS, _RECENT_DAYS = 750, 100
"""Half-lives of the record of skill, and of the recent record that replaces it if the skill has broken down."""
_BREAKDOWN = 3.0
_T_YOUNG, _T_MATURE = 3.0, 2.0
"""The t-statistic at which trading starts, with no record and with a full memory. A young record is tested many times
while it is mostly luck, and a signal that is worth trading clears the higher bar soon."""
_KEEP_TRADING = 0.5
"""The share of the starting t-statistic and payoff at which trading stops, so a book is not built and sold by turns."""
_SCORE_LIMIT = 4.0


def scores(signal: Grid, eligible: Mask) -> Grid:
    """The signal with a mean of 0 and a deviation of 1, and 0 for no view: across a bar, or through time if narrow."""
    known = by_rows(lambda it, allowed: np.where(allowed & np.isfinite(it), it, np.float32(np.nan)), signal, eligible)
    if signal.shape[1] < MIN_PAIRS:
        return by_rows(np.nan_to_num, standardized_signal(known))
    _standardize_rows(out := allocate(signal.shape), frozen(known))
    return out


@kernel
def _standardize_rows(out: Grid, signal: Grid) -> None:
    """Outliers are cut first, at a distance that they can't widen."""
    values, spare, columns = full(out.shape[1], 0.0), full(out.shape[1], 0.0), full(out.shape[1], 0)
    for t in range(len(out)):
        count = 0
        for j in range(out.shape[1]):
            out[t, j] = 0
            if not np.isnan(signal[t, j]):
                values[count], spare[count], columns[count] = signal[t, j], signal[t, j], j
                count += 1
        if count < 2:
            continue
        centre, off_centre = median(spare, count), 0
        for i in range(count):
            values[i] -= centre
            if values[i] != 0:
                spare[off_centre] = abs(values[i])
                off_centre += 1
        if not off_centre:
            continue
        limit, total, squares = _SCORE_LIMIT * median(spare, off_centre) / 0.6745, 0.0, 0.0
        for i in range(count):
            values[i] = min(max(values[i], -limit), limit)
            total += values[i]
        for i in range(count):
            values[i] -= total / count
            squares += values[i] * values[i]
        for i in range(count):
            out[t, columns[i]] = values[i] / np.sqrt(squares / count)


@dataclass(frozen=True)
class Forecast:
    """How to trade a signal until its skill is next measured."""

    lag_weights: Vector
    """Expected return a bar, over volatility, for a score of 1 at each lag."""
    speed: float
    """The share of a trade's cost that one bar bears."""
    strength: float
    """The typical size of expected return over volatility."""
    t_stat: float
    payoff: float
    """What a typical view earns while it is held, over the cost of trading into it."""

    def expected(self, scores: Grid, bar: int) -> Vector:
        return _lagged_sum(frozen(scores), self.lag_weights, bar)


@kernel
def _lagged_sum(scores: Grid, weights: Vector, bar: int) -> Vector:
    out = full(scores.shape[1], 0.0)
    for lag in range(min(len(weights), bar + 1)):
        for j in range(len(out)):
            out[j] += weights[lag] * scores[bar - lag, j]
    return out


@dataclass(frozen=True)
class _Record:
    """Sums over bars, in which older bars count for less. Products are weighted by the inverse of the risk model."""

    half_life: float
    bars: float = 0.0
    breadth: float = 0.0
    """Of the symbols with a view, each weighted as in the products."""
    decay: Vector = field(default_factory=lambda: np.zeros(LAGS))
    """Of returns times the scores at each lag."""
    noise: Matrix = field(default_factory=lambda: np.zeros((LAGS, LAGS)))
    """The covariance of `decay`."""
    persistence: Vector = field(default_factory=lambda: np.zeros(LAGS))
    """Of scores times the scores at each lag."""

    def add(self, decay: Matrix, persistence: Matrix, breadth: float) -> "_Record":
        kept = 0.5 ** (len(decay) / self.half_life)
        bars, total = kept * self.bars + len(decay), kept * self.decay + decay.sum(axis=0)
        surprise = decay - total / bars
        noise = kept**2 * self.noise + surprise.T @ surprise
        persisted = kept * self.persistence + persistence.sum(axis=0)
        return _Record(self.half_life, bars, kept * self.breadth + breadth, total, noise, persisted)

    def earned(self, book: Vector) -> tuple[float, float]:
        """The mean return of a book that holds the scores at these weights by lag, and its standard error."""
        return float(book @ self.decay) / self.bars, max(float(book @ self.noise @ book), 1e-300) ** 0.5 / self.bars


class Skill:
    """A running record of what a signal has earned. `forecast` is None while that would not pay for its costs."""

    def __init__(self, scores: Grid, bars_per_day: int):
        self.scores = scores
        self.forecast: Forecast | None = None
        self.verdict = f"The signal has fewer than {MIN_BARS} bars of later returns on symbols that could be traded."
        self._record, self._recent = _Record(_MEMORY_DAYS * bars_per_day), _Record(_RECENT_DAYS * bars_per_day)
        self._averages = np.array([_moving_average(rate) for rate in _SMOOTHING])
        # What a book holds of each lag, if it follows each moving average at each speed.
        self._books = [self._averages @ np.triu(toeplitz(_moving_average(speed))) for speed in _SPEEDS]
        self._book: Vector | None = None

    def observe(self, first: int, outcomes: Matrix, correlations: Correlations) -> None:
        """`outcomes` are the returns over volatility that the orders of bar `first` and on earned in their first bar.

        They are missing where an order could not have been filled.
        """
        history = np.zeros((LAGS - 1 + len(outcomes), self.scores.shape[1]))
        past = self.scores[max(first - LAGS + 1, 0) : first + len(outcomes)]
        history[len(history) - len(past) :] = past
        filled = np.isfinite(outcomes)
        viewed = filled & (history[LAGS - 1 :] != 0)
        if not len(bars := np.flatnonzero(viewed.any(axis=1))):
            return
        columns = np.flatnonzero(filled.any(axis=0))
        history, filled = history[:, columns], filled[bars][:, columns]

        def by_lag(values: Matrix) -> Matrix:
            products = (correlations.solve(np.where(filled, values, 0), columns) * filled) @ history.T
            return np.take_along_axis(products, bars[:, None] + LAGS - 1 - np.arange(LAGS), axis=1)

        decay, persistence = by_lag(outcomes[bars][:, columns]), by_lag(history[bars + LAGS - 1])
        breadth = (1 / correlations.specific)[np.nonzero(viewed)[1]].sum()
        self._record, self._recent = (it.add(decay, persistence, breadth) for it in (self._record, self._recent))
        if self._book is not None:
            (usual, _), (recent, error) = self._record.earned(self._book), self._recent.earned(self._book)
            if usual - recent > _BREAKDOWN * error:
                self._record = replace(self._recent, half_life=self._record.half_life)

    def refit(self, linear: float, impact: float) -> None:
        """The costs are over volatility, for a typical symbol: its rate, and its impact if traded in one bar."""
        if self._record.bars < MIN_BARS:
            return
        forecast, self._book = self._fit(linear, impact)
        maturity = min(self._record.bars * np.log(2) / self._record.half_life, 1)
        least_payoff = _KEEP_TRADING if self.forecast else 1.0
        least_t = least_payoff * (_T_YOUNG + maturity * (_T_MATURE - _T_YOUNG))
        t_stat, payoff = (forecast.t_stat, forecast.payoff) if forecast else (0, 0)
        self.forecast = forecast if t_stat >= least_t and payoff >= least_payoff else None
        self.verdict = (
            f"Traded as fast as its costs allow, the signal's gains have a t-statistic of {t_stat:.1f} so far"
        )
        if forecast is None:
            self.verdict = "The signal has earned nothing so far, even before costs."
        elif t_stat < least_t:
            self.verdict += f", and trading needs {least_t:.1f}."
        else:
            self.verdict += f", and a trade costs {1 / payoff:.0%} of what a typical view earns."

    def _fit(self, linear: float, impact: float) -> tuple[Forecast | None, Vector | None]:
        from scipy.optimize import nnls  # slow to import

        record, averages = self._record, self._averages
        covariance = toeplitz(record.persistence / record.breadth)
        steps = np.diff(averages, prepend=0)
        gram, step_gram = averages @ covariance @ averages.T, steps @ covariance @ steps.T
        values, vectors = np.linalg.eigh(gram)
        roots = np.sqrt(np.maximum(values, 1e-3 * values[-1]))
        fitted: tuple[Forecast | None, Vector | None] = None, None
        for speed, books in zip(_SPEEDS, self._books, strict=True):
            weights = nnls((vectors * roots).T, vectors.T @ books @ record.decay / record.breadth / roots)[0]
            mean, error = record.earned(book := weights @ books)
            if mean <= 0 or weights @ gram @ weights <= 0:
                continue
            t_stat = mean / error
            weights *= 1 - 1 / (1 + t_stat**2)
            strength, step = (np.sqrt(max(weights @ it @ weights, 0)) for it in (gram, step_gram))
            band = speed * (linear + impact * np.sqrt(speed))
            fitted = Forecast(weights @ averages, speed, strength, t_stat, strength / max(band, 1e-12)), book
            if _trading_rate(band, strength, step) >= speed:
                break
        return fitted


def _moving_average(rate: float) -> NDArray[np.float64]:
    return rate * (1 - rate) ** np.arange(LAGS)


def _trading_rate(band: float, strength: float, step: float) -> float:
    """How often an expected return pushes against the edge of a no-trade band that is `band` to either side.

    A random walk with steps of `step` does so on `step / (step + 1.7 * band)` of bars. One that reverts to 0, with a
    deviation of `strength`, does so less often as the band widens.
    """
    return step / (step + 1.7 * band) * np.exp(-((band / strength) ** 2) / 2) if band else 1.0
