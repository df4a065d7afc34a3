import numpy as np
import pytest

from aqua_kit.metrics.overfitting import deflated_sharpe, expected_best_sharpe, overfitting_probability
from aqua_kit.metrics.significance import estimate
from aqua_kit.sandbox.verdict import passes


@pytest.mark.parametrize(("trials", "best"), [(1, 0), (10, 1.5746), (100, 2.5306), (852, 3.2093)])
def test_expected_best_sharpe(trials, best):
    assert expected_best_sharpe(trials, 4) == pytest.approx(2 * best, abs=2e-4)


def test_deflated_sharpe():
    hurdle = expected_best_sharpe(100, 0.5 / 250)
    assert hurdle == pytest.approx(0.1132, abs=1e-4)
    assert deflated_sharpe(2.5 / 250**0.5, hurdle, 1250, -3, 10) == pytest.approx(0.9004, abs=1e-4)


@pytest.mark.parametrize(("bars", "overlap"), [(60, 1), (250, 5), (250, 20), (2000, 5), (2000, 60)])
def test_overlapping_noise_is_called_positive_one_time_in_twenty(bars, overlap):
    rng = np.random.default_rng(bars + overlap)
    sums = [np.convolve(rng.standard_t(5, bars + overlap - 1), np.ones(overlap), "valid") for _ in range(3000)]
    assert 0.03 < np.mean([passes(estimate(series, overlap).p_value, 1) for series in sums]) < 0.065


def test_more_candidates_raise_the_bar():
    noise = np.random.default_rng(0).normal(size=1000)
    noise -= noise.mean()
    marginal = estimate(noise + 1.9 * estimate(noise, 1).error, 1)
    assert passes(marginal.p_value, 1)
    assert not passes(marginal.p_value, 3)


def test_too_few_bars_are_never_significant():
    short = estimate(np.linspace(1, 1.1, 30), overlap=10)
    assert short.mean == pytest.approx(1.05)
    assert not passes(short.p_value, 1)
    assert not passes(estimate(np.full(50, np.nan), 1).p_value, 1)


def test_overfitting_is_even_odds_on_noise_and_nil_for_a_trial_that_always_wins():
    noise = np.random.default_rng(0).normal(size=(40, 400, 20))
    assert np.mean([overfitting_probability(returns) for returns in noise]) == pytest.approx(0.5, abs=0.08)
    assert overfitting_probability(noise[0] + np.eye(20)[3]) == 0
    # With every mean removed, what is won on one half is lost on the other.
    assert overfitting_probability(noise[0] - noise[0].mean(axis=0)) == 1
