import cvxpy as cp
import numpy as np
import pytest

from aqua_kit.portfolio.solver import solve
from benchmarks.optimiser import Statement, random_problem, solved_cold


@pytest.mark.parametrize("seed", range(24))
def test_it_agrees_with_a_general_solver(seed):
    problem = random_problem((3, 12, 80)[seed % 3], seed, long_only=seed % 2 == 1, impact=seed % 4 < 2)
    statement = Statement.of(problem)
    best = statement.problem.solve(solver=cp.CLARABEL)
    value, violation = statement.judge(solved_cold(problem))
    assert value == pytest.approx(best, rel=1e-4)
    assert violation < 1e-7


def test_the_random_problems_press_on_every_kind_of_limit():
    prices = np.zeros((12, 28))
    for seed, row in enumerate(prices):
        solve(random_problem(80, seed), row)
    assert (prices != 0).any(axis=0).all()


def test_where_it_starts_does_not_matter():
    prices = np.zeros(28)
    for seed in range(8):
        problem = random_problem(60, seed, long_only=seed % 2 == 1)
        assert solve(problem, prices) == pytest.approx(solved_cold(problem), abs=1e-7)


def test_a_limit_out_of_reach_is_missed_by_as_little_as_turnover_allows():
    problem = random_problem(40, 0)
    free = problem._replace(lower=np.full(40, -1.0), upper=np.full(40, 1.0), gross=np.inf, turnover=0.1)
    free.floor[11:], free.ceiling[11:] = -np.inf, np.inf
    free.floor[0] = free.ceiling[0] = problem.held.sum() + 0.5
    trades = solved_cold(free) - problem.held
    assert (trades.sum(), np.abs(trades).sum()) == pytest.approx((0.1, 0.1), abs=1e-4)
