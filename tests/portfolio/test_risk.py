import numpy as np
import pytest

from aqua_kit.portfolio.risk import fit_correlations

SECTORS = np.arange(60) // 4 + 1


@pytest.fixture(scope="module")
def fitted():
    """A model of a market, one style and small sectors, with the true covariance."""
    rng = np.random.default_rng(0)
    loadings = np.column_stack([np.full(60, 0.5), rng.choice([-0.4, 0.4], 60), 0.3 * np.eye(16)[SECTORS]])
    truth = loadings @ loadings.T + 0.5 * np.eye(60)
    returns = (0.02 * rng.multivariate_normal(np.zeros(60), truth, 500)).astype("f4")
    return fit_correlations(returns, np.full_like(returns, 0.02), SECTORS, 499), truth, loadings


def test_it_finds_the_risk_of_the_market_a_style_a_sector_and_a_pair(fitted):
    model, truth, loadings = fitted
    for book in (*loadings.T[:2], (SECTORS == 1) - 1.0 * (SECTORS == 2), np.eye(60)[0] - np.eye(60)[9]):
        assert model.variance(book) == pytest.approx(book @ truth @ book, rel=0.25)


def test_solve_inverts_the_covariance(fitted):
    model, scores = fitted[0], np.random.default_rng(1).normal(0, 1, (1, 60))
    book = model.solve(scores, np.arange(60))[0]
    assert model.variance(book) == pytest.approx(book @ scores[0])
