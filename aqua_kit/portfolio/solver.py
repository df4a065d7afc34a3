"""One bar's portfolio problem, solved through its dual.

Given a price for each exposure, for gross exposure and for turnover, every symbol's best weight has a closed form,
with a band in which it does not trade. Newton's method finds those few prices, so a step takes time in proportion to
the number of symbols, and the last bar's prices are a good start.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import helper, kernel

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]

TOLERANCE = 1e-9
"""How far an exposure may be from its optimum, as a share of capital."""
_GIVE, _TURNOVER_GIVE = 1e-9, 1e-13
"""A limit is a steep penalty, so limits that a halt puts out of reach are missed by as little as can be. These are
the penalty's softness, against that of the whole book. Turnover gives way last."""
_DAMPING = 1e-7
_MAX_STEPS, _MAX_TRIALS = 200, 60


class Problem(NamedTuple):
    """Minimise, over weights `w` between `lower` and `upper`, with `x = w - held`:

        sum(curvature / 2 * w² - gain * w + borrow * max(-w, 0))
        + sum(buy * max(x, 0) + sell * max(-x, 0) + impact * |x| ** 1.5)
        + sum over rows of distance(exposure, [floor, ceiling]) ** 2 / (2 * softness)

    such that `sum(|w|) <= gross` and `sum(|x|) <= turnover`. Symbol `j` adds `loadings[j, k] * w[j]` to the exposure of
    row `rows[j, k]`. A risk factor is a row whose floor is its ceiling, and a limit is a row whose softness is 0.
    """

    gain: Vector
    curvature: Vector
    held: Vector
    lower: Vector
    upper: Vector
    buy: Vector
    sell: Vector
    impact: Vector
    borrow: Vector
    rows: NDArray[np.int64]
    loadings: Matrix
    floor: Vector
    ceiling: Vector
    softness: Vector
    gross: float
    turnover: float


class _Dual(NamedTuple):
    """The rows of a problem, then gross exposure and turnover as two more."""

    floor: Vector
    ceiling: Vector
    softness: Vector


@kernel
def solve(problem: Problem, prices: Vector) -> Vector:
    """The best weights. `prices` has one for each row, then gross and turnover. It is the start, and is updated."""
    p, count = problem, len(problem.gain)
    reach = _reach(p)
    dual = _Dual(
        np.append(p.floor, np.full(2, -np.inf)),
        np.append(p.ceiling, np.array([p.gross, p.turnover])),
        np.maximum(np.append(p.softness, np.zeros(2)), _GIVE * reach),
    )
    dual.softness[-1] = _TURNOVER_GIVE * reach[-1]
    for i in range(len(prices)):
        if not np.isfinite(dual.ceiling[i] if prices[i] > 0 else dual.floor[i]):
            prices[i] = 0
    weights, slopes, pull, change = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    for _ in range(_MAX_STEPS):
        _charge(pull, p, prices)
        for j in range(count):
            weights[j], slopes[j] = _best(p, j, p.gain[j] - pull[j], prices[-2], prices[-1])
        excess, bounds = _excess(p, dual, prices, weights)
        if np.abs(excess).max() <= TOLERANCE:
            break
        step = _newton_step(_hessian(p, weights, slopes, dual.softness + _DAMPING * reach), excess, prices, dual)
        _charge(change, p, step)
        if not _advance(p, dual, prices, step, bounds, pull, change, _dot(step, excess)):
            break
    return weights


@helper
def _best(p: Problem, j: int, gain: float, gross_price: float, turnover_price: float) -> tuple[float, float]:
    """A symbol's best weight at these prices, and its derivative by `gain`, which is 0 at a kink or a bound."""
    held, curvature = p.held[j], p.curvature[j]
    as_long, as_short = gain - curvature * held - gross_price, gain - curvature * held + gross_price + p.borrow[j]
    buy, sell = p.buy[j] + turnover_price, p.sell[j] + turnover_price
    if (as_long if held >= 0 else as_short) > buy:
        sign, before_zero, after_zero = 1.0, as_short - buy, as_long - buy
    elif (as_long if held > 0 else as_short) < -sell:
        sign, before_zero, after_zero = -1.0, -as_long - sell, -as_short - sell
    else:
        return min(max(held, p.lower[j]), p.upper[j]), 0.0
    to_zero = -sign * held
    size, slope = _trade(before_zero if to_zero > 0 else after_zero, curvature, p.impact[j])
    if 0 < to_zero < size:
        size, slope = _trade(after_zero, curvature, p.impact[j])
        if size <= to_zero:
            size, slope = to_zero, 0.0
    weight = held + sign * size
    if p.lower[j] < weight < p.upper[j]:
        return weight, slope
    return min(max(weight, p.lower[j]), p.upper[j]), 0.0


@helper
def _trade(edge: float, curvature: float, impact: float) -> tuple[float, float]:
    """The size at which `curvature * size + 1.5 * impact * sqrt(size)` uses up `edge`, and its derivative."""
    if edge <= 0:
        return 0.0, 0.0
    if impact == 0:
        return edge / curvature, 1 / curvature
    root = edge / (0.75 * impact + np.sqrt(0.5625 * impact * impact + curvature * edge))
    return root * root, root / (curvature * root + 0.75 * impact)


@kernel
def _charge(out: Vector, p: Problem, prices: Vector) -> None:
    for j in range(len(out)):
        total = 0.0
        for k in range(p.rows.shape[1]):
            total += p.loadings[j, k] * prices[p.rows[j, k]]
        out[j] = total


@kernel
def _reach(p: Problem) -> Vector:
    """How far a unit of price would move each exposure, if nothing held the weights back."""
    out = np.zeros(len(p.floor) + 2)
    for j in range(len(p.gain)):
        out[-1] += 1 / p.curvature[j]
        for k in range(p.rows.shape[1]):
            out[p.rows[j, k]] += p.loadings[j, k] ** 2 / p.curvature[j]
    out[-2] = out[-1]
    return np.where(out > 0, out, 1.0)


@kernel
def _excess(p: Problem, dual: _Dual, prices: Vector, weights: Vector) -> tuple[Vector, Vector]:
    """The dual's gradient, and the bound that each row presses on."""
    out, bounds = -dual.softness * prices, np.zeros(len(prices))
    for j in range(len(weights)):
        out[-2] += abs(weights[j])
        out[-1] += abs(weights[j] - p.held[j])
        for k in range(p.rows.shape[1]):
            out[p.rows[j, k]] += p.loadings[j, k] * weights[j]
    for i in range(len(out)):
        nearest = min(max(out[i], dual.floor[i]), dual.ceiling[i])
        bounds[i] = dual.ceiling[i] if prices[i] > 0 else dual.floor[i] if prices[i] < 0 else nearest
    return out - bounds, bounds


@kernel
def _hessian(p: Problem, weights: Vector, slopes: Vector, diagonal: Vector) -> Matrix:
    out, width = np.zeros((len(diagonal), len(diagonal))), p.rows.shape[1]
    rows, loadings = np.arange(len(diagonal) - width - 2, len(diagonal)), np.empty(width + 2)
    for j in np.flatnonzero(slopes):
        for k in range(width):
            rows[k], loadings[k] = p.rows[j, k], p.loadings[j, k]
        loadings[-2], loadings[-1] = np.sign(weights[j]), np.sign(weights[j] - p.held[j])
        for a in range(width + 2):
            scaled, row = slopes[j] * loadings[a], out[rows[a]]
            row[rows[a]] += scaled * loadings[a] / 2
            for b in range(a):
                row[rows[b]] += scaled * loadings[b]
    return out + out.T + np.diag(diagonal)


@kernel
def _newton_step(hessian: Matrix, excess: Vector, prices: Vector, dual: _Dual) -> Vector:
    """The step in the prices that may move. A limit's price leaves 0 only towards the bound that is broken."""
    two_sided = dual.floor == dual.ceiling
    moving = two_sided | (prices != 0) | (excess != 0)
    while True:
        step, chosen = np.zeros(len(prices)), np.flatnonzero(moving)
        step[chosen] = _solve_positive(hessian[chosen][:, chosen], excess[chosen])
        wrong = ~two_sided & (prices == 0) & (step * excess < 0)
        if not wrong.any():
            return step
        moving &= ~wrong


@kernel
def _solve_positive(matrix: Matrix, x: Vector) -> Vector:
    """Cholesky's method, in place. LAPACK's last bits would depend on the number of threads."""
    for i in range(len(x)):
        for k in range(i):
            matrix[i, k] = (matrix[i, k] - _dot(matrix[i, :k], matrix[k, :k])) / matrix[k, k]
        matrix[i, i] = np.sqrt(matrix[i, i] - _dot(matrix[i, :i], matrix[i, :i]))
        x[i] = (x[i] - _dot(matrix[i, :i], x[:i])) / matrix[i, i]
    for i in range(len(x) - 1, -1, -1):
        x[i] /= matrix[i, i]
        for k in range(i):
            x[k] -= matrix[i, k] * x[i]
    return x


@helper
def _dot(x: Vector, y: Vector) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@kernel
def _advance(
    p: Problem, dual: _Dual, prices: Vector, step: Vector, bounds: Vector, pull: Vector, change: Vector, rise: float
) -> bool:
    """Move the prices along `step` to near the dual's peak, or until a limit's price is back at 0.

    `rise` is the dual's slope at the start. It says whether any price moved.
    """
    stops = np.where((dual.floor != dual.ceiling) & (prices * step < 0), -prices / step, np.inf)
    farthest = stops.min()
    low, high, at_low, at_high, length = 0.0, np.inf, rise, 0.0, min(1.0, farthest)
    for trial in range(_MAX_TRIALS):
        tried = prices + length * step
        slope = -_dot(step, bounds + dual.softness * tried)
        for j in range(len(pull)):
            weight, _ = _best(p, j, p.gain[j] - pull[j] - length * change[j], tried[-2], tried[-1])
            slope += change[j] * weight + step[-2] * abs(weight) + step[-1] * abs(weight - p.held[j])
        if -1e-6 * rise <= slope <= 0.3 * rise or (slope > 0 and length == farthest):
            low = length
            break
        if slope > 0:
            low, at_low = length, slope
        else:
            high, at_high = length, slope
        if high == np.inf:
            length = min(4 * length, farthest)
        elif trial % 3 == 2:
            length = (low + high) / 2
        else:
            length = low + (high - low) * at_low / (at_low - at_high)
    moved = np.where(stops <= low, 0.0, prices + low * step)
    changed = (moved != prices).any()
    prices[:] = moved
    return changed
