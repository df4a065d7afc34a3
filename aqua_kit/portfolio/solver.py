"""One bar's portfolio problem, solved through its dual.

Given a price for each exposure, for gross exposure and for turnover, every symbol's best weight has a closed form,
with a band in which it does not trade. Newton's method finds those few prices, so a step takes time in proportion to
the number of symbols, and the last bar's prices are a good start.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aqua_kit.formula.kernels.common import array_helper, helper, kernel
from aqua_kit.formula.kernels.memory import full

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
    dual = _dual(p, reach)
    for i in range(len(prices)):
        if not np.isfinite(dual.ceiling[i] if prices[i] > 0 else dual.floor[i]):
            prices[i] = 0
    weights, slopes, pull, change = full(count, 0.0), full(count, 0.0), full(count, 0.0), full(count, 0.0)
    for _ in range(_MAX_STEPS):
        _charge(pull, p, prices)
        for j in range(count):
            weights[j], slopes[j] = _best(p, j, p.gain[j] - pull[j], prices[-2], prices[-1])
        excess, bounds = _excess(p, dual, prices, weights)
        if _is_met(excess):
            break
        step = _newton_step(_hessian(p, weights, slopes, dual.softness, reach), excess, prices, dual)
        _charge(change, p, step)
        if not _advance(p, dual, prices, step, bounds, pull, change, _dot(step, excess)):
            break
    return weights


@array_helper
def _dual(p: Problem, reach: Vector) -> _Dual:
    floor, ceiling, softness = full(len(reach), -np.inf), full(len(reach), p.gross), full(len(reach), 0.0)
    for i in range(len(p.floor)):
        floor[i], ceiling[i], softness[i] = p.floor[i], p.ceiling[i], max(p.softness[i], _GIVE * reach[i])
    ceiling[-1], softness[-2], softness[-1] = p.turnover, _GIVE * reach[-2], _TURNOVER_GIVE * reach[-1]
    return _Dual(floor, ceiling, softness)


@helper
def _is_met(excess: Vector) -> bool:
    met = True
    for i in range(len(excess)):
        met &= abs(excess[i]) <= TOLERANCE
    return met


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


@helper
def _charge(out: Vector, p: Problem, prices: Vector) -> None:
    for j in range(len(out)):
        total = 0.0
        for k in range(p.rows.shape[1]):
            total += p.loadings[j, k] * prices[p.rows[j, k]]
        out[j] = total


@array_helper
def _reach(p: Problem) -> Vector:
    """How far a unit of price would move each exposure, if nothing held the weights back."""
    out = full(len(p.floor) + 2, 0.0)
    for j in range(len(p.gain)):
        out[-1] += 1 / p.curvature[j]
        for k in range(p.rows.shape[1]):
            out[p.rows[j, k]] += p.loadings[j, k] ** 2 / p.curvature[j]
    out[-2] = out[-1]
    for i in range(len(out)):
        out[i] = out[i] if out[i] > 0 else 1.0
    return out


@array_helper
def _excess(p: Problem, dual: _Dual, prices: Vector, weights: Vector) -> tuple[Vector, Vector]:
    """The dual's gradient, and the bound that each row presses on."""
    out, bounds = full(len(prices), 0.0), full(len(prices), 0.0)
    for i in range(len(out)):
        out[i] = -dual.softness[i] * prices[i]
    for j in range(len(weights)):
        out[-2] += abs(weights[j])
        out[-1] += abs(weights[j] - p.held[j])
        for k in range(p.rows.shape[1]):
            out[p.rows[j, k]] += p.loadings[j, k] * weights[j]
    for i in range(len(out)):
        nearest = min(max(out[i], dual.floor[i]), dual.ceiling[i])
        bounds[i] = dual.ceiling[i] if prices[i] > 0 else dual.floor[i] if prices[i] < 0 else nearest
        out[i] -= bounds[i]
    return out, bounds


@array_helper
def _hessian(p: Problem, weights: Vector, slopes: Vector, softness: Vector, reach: Vector) -> Matrix:
    size, width = len(reach), p.rows.shape[1]
    out, rows, loadings = full((size, size), 0.0), full(width + 2, size - 1), full(width + 2, 0.0)
    rows[-2] = size - 2
    for j in range(len(slopes)):
        if slopes[j] == 0:
            continue
        for k in range(width):
            rows[k], loadings[k] = p.rows[j, k], p.loadings[j, k]
        loadings[-2], loadings[-1] = np.sign(weights[j]), np.sign(weights[j] - p.held[j])
        for a in range(width + 2):
            scaled, row = slopes[j] * loadings[a], out[rows[a]]
            row[rows[a]] += scaled * loadings[a] / 2
            for b in range(a):
                row[rows[b]] += scaled * loadings[b]
    for i in range(size):
        for k in range(i):
            out[i, k] = out[k, i] = out[i, k] + out[k, i]
        out[i, i] = 2 * out[i, i] + (softness[i] + _DAMPING * reach[i])
    return out


@array_helper
def _newton_step(hessian: Matrix, excess: Vector, prices: Vector, dual: _Dual) -> Vector:
    """The step in the prices that may move. A limit's price leaves 0 only towards the bound that is broken."""
    moving, count = full(len(prices), 0), 0
    for i in range(len(prices)):
        if dual.floor[i] == dual.ceiling[i] or prices[i] != 0 or excess[i] != 0:
            moving[count] = i
            count += 1
    while True:
        matrix, moves = full((count, count), 0.0), full(count, 0.0)
        for a in range(count):
            moves[a] = excess[moving[a]]
            for b in range(count):
                matrix[a, b] = hessian[moving[a], moving[b]]
        _solve_positive(matrix, moves)
        step, kept = full(len(prices), 0.0), 0
        for a in range(count):
            i = moving[a]
            step[i] = moves[a]
            if not (dual.floor[i] != dual.ceiling[i] and prices[i] == 0 and step[i] * excess[i] < 0):
                moving[kept] = i
                kept += 1
        if kept == count:
            return step
        count = kept


@helper
def _solve_positive(matrix: Matrix, x: Vector) -> None:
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


@helper
def _dot(x: Vector, y: Vector) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * y[j]
    return total


@array_helper
def _advance(
    p: Problem, dual: _Dual, prices: Vector, step: Vector, bounds: Vector, pull: Vector, change: Vector, rise: float
) -> bool:
    """Move the prices along `step` to near the dual's peak, or until a limit's price is back at 0.

    `rise` is the dual's slope at the start. It says whether any price moved.
    """
    stops, tried, farthest = full(len(step), np.inf), full(len(step), 0.0), np.inf
    for i in range(len(step)):
        if dual.floor[i] != dual.ceiling[i] and prices[i] * step[i] < 0:
            stops[i] = -prices[i] / step[i]
            farthest = min(farthest, stops[i])
    low, high, at_low, at_high, length = 0.0, np.inf, rise, 0.0, min(1.0, farthest)
    for trial in range(_MAX_TRIALS):
        slope = 0.0
        for i in range(len(step)):
            tried[i] = prices[i] + length * step[i]
            slope -= step[i] * (bounds[i] + dual.softness[i] * tried[i])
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
    changed = False
    for i in range(len(step)):
        moved = 0.0 if stops[i] <= low else prices[i] + low * step[i]
        changed, prices[i] = changed | (moved != prices[i]), moved
    return changed
