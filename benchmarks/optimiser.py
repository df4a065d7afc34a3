"""The optimiser against cvxpy on the same random problems, and a whole run's time: `python -m benchmarks.optimiser`.

Times are CPU seconds on one thread. Each solve starts cold. cvxpy is timed both whole and in its solver alone.
"""

import argparse
import time
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

import aqua_kit as aq
from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.costs import Costs
from aqua_kit.portfolio.limits import Limits
from aqua_kit.portfolio.optimal import optimal_weights
from aqua_kit.portfolio.solver import Problem, solve

TARGET_GAP, TARGET_RATIO = 1e-3, 5
_SCALE = 1e4
"""cvxpy is given basis points, since its tolerances suit numbers near 1."""


def random_problem(symbols: int, seed: int, long_only: bool = False, impact: bool = True) -> Problem:
    """A daily book with risk factors, halts, borrow, and limits on all that can be limited, most of which bind."""
    rng, factors, styles, sectors = np.random.default_rng(seed), 10, 4, 11
    deviations, aversion = rng.uniform(0.01, 0.04, symbols), symbols * rng.uniform(0.2, 1)
    benchmark = rng.dirichlet(np.full(symbols, 5)) * long_only
    held = rng.dirichlet(np.ones(symbols)) if long_only else rng.normal(0, 1, symbols) * (rng.random(symbols) < 0.9)
    held /= np.abs(held).sum()
    # The limits are set around a book that can be reached, so that they can all be met.
    halted = rng.random(symbols) < 0.05
    reachable = np.where(halted, held, 0.8 * held + 0.2 * benchmark)
    cap = np.maximum(3 / symbols, np.abs(reachable))
    lower = np.where(long_only | (rng.random(symbols) < 0.2), np.minimum(reachable, 0), -cap)
    dense = 1 + factors + styles
    rows = np.column_stack([np.tile(np.arange(dense), (symbols, 1)), dense + rng.integers(sectors, size=symbols)])
    risks = rng.normal([0.5] + [0] * (factors - 1), 0.15, (symbols, factors)) * deviations[:, None]
    loadings = np.column_stack([np.ones(symbols), risks, rng.normal(0, 1, (symbols, styles)), np.ones(symbols)])
    is_factor = np.isin(np.arange(dense + sectors), range(1, 1 + factors))
    centre, near = (
        np.bincount(rows.ravel(), (loadings.T * it).T.ravel(), dense + sectors) for it in (benchmark, reachable)
    )
    width = np.append(0, rng.uniform(0, 0.3 / np.sqrt(symbols), dense + sectors - 1))
    curvature = aversion * deviations**2 * rng.uniform(0.3, 0.9, symbols)
    return Problem(
        gain=0.02 * deviations * rng.normal(0, 1, symbols) + curvature * benchmark,
        curvature=curvature,
        held=held,
        lower=np.where(halted, held, lower),
        upper=np.where(halted, held, cap),
        buy=rng.uniform(0, 3e-4, symbols),
        sell=rng.uniform(0, 6e-4, symbols),
        impact=rng.uniform(0, 2e-4, symbols) * np.sqrt(symbols) * impact,
        borrow=rng.uniform(0, 1e-4, symbols),
        rows=rows,
        loadings=loadings,
        floor=np.where(is_factor, centre, near - width),
        ceiling=np.where(is_factor, centre, near + width),
        softness=is_factor / aversion,
        gross=np.inf if long_only else np.abs(reachable).sum() * rng.uniform(1.01, 1.2),
        turnover=np.abs(reachable - held).sum() * rng.uniform(1.1, 4),
    )


class Statement(NamedTuple):
    """A problem in cvxpy's terms, which also judges the optimiser's answer."""

    problem: cp.Problem
    weights: cp.Variable
    unit: float

    @classmethod
    def of(cls, p: Problem) -> "Statement":
        count = len(p.gain)
        w, unit = cp.Variable(count), 1 / count
        x, symbols = w - p.held / unit, np.repeat(np.arange(count), p.rows.shape[1])
        matrix = csr_array((p.loadings.ravel() * unit, (p.rows.ravel(), symbols)), (len(p.floor), count))
        risks, limits = np.flatnonzero(p.softness), np.flatnonzero(p.softness == 0)
        loss = (
            (p.curvature * unit**2 / 2) @ cp.square(w)
            + unit * (p.borrow @ cp.neg(w) + p.buy @ cp.pos(x) + p.sell @ cp.neg(x) - p.gain @ w)
            + (0.5 / p.softness[risks]) @ cp.square(matrix[risks] @ w - p.floor[risks])
        )
        if p.impact.any():
            loss += (p.impact * unit**1.5) @ cp.power(cp.abs(x), 1.5)
        exposures = matrix[limits] @ w
        constraints = [
            w * unit >= p.lower,
            w * unit <= p.upper,
            exposures >= p.floor[limits],
            exposures <= p.ceiling[limits],
        ]
        constraints += [cp.norm1(it) * unit <= most for it, most in ((w, p.gross), (x, p.turnover)) if most < np.inf]
        return cls(cp.Problem(cp.Minimize(_SCALE * loss), constraints), w, unit)

    def judge(self, weights: np.ndarray) -> tuple[float, float]:
        """The objective at these weights, and the most by which they break a limit."""
        self.weights.value = weights / self.unit
        return float(self.problem.objective.value), max(
            float(np.max(it.violation())) for it in self.problem.constraints
        )


def solved_cold(problem: Problem) -> np.ndarray:
    return solve(problem, np.zeros(len(problem.floor) + 2))


def compare(symbols: int, seed: int, long_only: bool, impact: bool) -> dict[str, float]:
    problem, began = random_problem(symbols, seed, long_only, impact), time.process_time()
    weights = solved_cold(problem)
    ours, began = time.process_time() - began, time.process_time()
    wall, statement = time.perf_counter(), Statement.of(problem)
    best = statement.problem.solve(solver=cp.CLARABEL)
    theirs = time.process_time() - began
    # The solver reports wall time, which counts other processes.
    share = statement.problem.solver_stats.solve_time / (time.perf_counter() - wall)
    value, violation = statement.judge(weights)
    return {
        "ms": ours * 1e3,
        "cvxpy ms": theirs * 1e3,
        "solver ms": theirs * share * 1e3,
        "gap": abs(value / best - 1),
        "violation": violation,
    }


def whole_run(bars: int, symbols: int) -> float:
    """Seconds to trade a signal that has skill throughout."""
    rng = np.random.default_rng(0)
    signal = pd.DataFrame(rng.normal(0, 1, (bars, symbols))).ewm(halflife=3).mean()
    returns = rng.normal(0, 0.02, signal.shape) + rng.normal(0, 0.01, (bars, 1)) + 0.002 * signal.shift(2).fillna(0)
    close = (1 + returns).cumprod().set_axis(pd.bdate_range("2015-01-01", periods=bars)).add_prefix("S")
    panel, began = aq.read_panel(100 * close), time.process_time()
    order = close.columns.get_indexer(panel.symbols)
    weights = optimal_weights(np.ascontiguousarray(signal.to_numpy("f4")[:, order]), panel, Label(), Limits(), Costs())
    if not weights[-1].any():
        raise RuntimeError("The book did not trade, so its time says nothing")
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--symbols", type=int, default=1_000)
    parser.add_argument("--problems", type=int, default=10, help="of each kind")
    args, met = parser.parse_args(), True
    with threadpool_limits(1):
        compare(50, 0, False, True)  # so that compiling is not timed
        print("| Book | Impact | Ours, ms | cvxpy, ms | Ratio | To its solver alone | Worst gap | Worst violation |")
        print("|---|---|---|---|---|---|---|---|")
        for long_only, impact in ((False, False), (False, True), (True, False), (True, True)):
            runs = pd.DataFrame(compare(args.symbols, seed, long_only, impact) for seed in range(args.problems))
            mean, worst = runs.mean(), runs.max()
            ratio = mean["cvxpy ms"] / mean["ms"]
            met &= ratio >= TARGET_RATIO and worst["gap"] <= TARGET_GAP
            print(
                f"| {'long-only' if long_only else 'long-short'} | {'yes' if impact else 'no'} | {mean['ms']:.1f} | "
                f"{mean['cvxpy ms']:.0f} | {ratio:.0f}× | {mean['solver ms'] / mean['ms']:.0f}× | {worst['gap']:.0e} | "
                f"{worst['violation']:.0e} |"
            )
        whole_run(200, 100)
        print(f"\n{args.symbols:,} symbols × 1,000 bars: {whole_run(1_000, args.symbols):.1f} s")
    raise SystemExit(0 if met else f"Missed: the same objective to {TARGET_GAP:.1%}, at {TARGET_RATIO}× the speed")


if __name__ == "__main__":
    main()
