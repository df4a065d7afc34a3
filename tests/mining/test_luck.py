"""How the search allows for having tried thousands of formulas."""

import numpy as np
import pytest

from aqua_kit.agents.factors.objectives import Returns
from aqua_kit.agents.factors.redundancy import credibility, margin
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.tournament import penalised
from aqua_kit.formula.parser import Language
from aqua_kit.metrics.significance import overlap_error
from aqua_kit.sandbox.evaluator import Evaluator
from tests.studies import synthetic


@pytest.mark.parametrize("persistence", [0, 0.7, 0.98])
def test_the_overlap_error_is_the_spread_of_a_mean_ic_under_noise(persistence):
    rng, bars, horizon, markets = np.random.default_rng(0), 600, 5, 1_000
    signal = rng.standard_normal((bars, markets, 6))
    for t in range(1, bars):
        signal[t] = persistence * signal[t - 1] + np.sqrt(1 - persistence**2) * signal[t]
    returns = rng.standard_normal((bars + horizon, markets, 6))
    ics = (signal * sum(returns[k : k + bars] for k in range(horizon))).mean(axis=2).T
    errors = [overlap_error(series, 1 - np.arange(1, horizon) / horizon) for series in ics]
    assert np.mean(errors) == pytest.approx(ics.mean(axis=1).std(), rel=0.08)
    assert np.std(errors) < 0.13 * np.mean(errors)


def test_a_factor_that_luck_explains_gets_little_weight_after_many_trials(tmp_path):
    evaluator = Evaluator(synthetic(tmp_path, effects={"basis": -0.12}))
    real = evaluator.language.parse("basis")
    noise = [evaluator.language.parse(f"ts_delay(ts_delta(log(volume), 1), {lag})") for lag in range(20, 50)]
    tried = evaluator.pool([real, *noise], 1.5)
    t = tried.partial_t(range(31))[1:]
    luckiest = noise[abs(t).argmax()]
    pool = evaluator.pool([real, luckiest if t[abs(t).argmax()] > 0 else -luckiest], 1.5)

    assert credibility(pool, 10_000)[0] == pytest.approx(1) and credibility(pool, 10_000)[1] < 0.05
    assert credibility(pool, 2)[1] > 0.7
    few, many = (Returns(evaluator, Mining()).combination(pool, trials)[0] for trials in (2, 10_000))
    assert many[0] == pytest.approx(few[0]) and 0 < many[1] < few[1] / 10


def test_a_long_formula_needs_more_evidence_whatever_its_fields_are_called():
    parse = Language(["close", "x", "net_taker_buy_volume"]).parse
    short, long = "ts_mean(close, 5)", "zscore(ts_mean(close, 5)) * zscore(ts_corr(close, ts_delay(close, 1), 120))"
    assert parse(long).length == len(long) == 75
    assert {parse(long.replace("close", name)).length for name in ("x", "net_taker_buy_volume")} == {75}
    assert [margin(size, parse(short)) for size in (1, 50, 80)] == pytest.approx([1.3, 0, 0])
    assert [margin(size, parse(long)) for size in (1, 50, 80)] == pytest.approx([1.3, 0.6, 0.6])
    assert margin(50, parse(f"{long} + {long}")) == 1.5
    for standing in (0.02, -0.02):
        assert penalised(standing, parse(long)) < penalised(standing, parse(short)) < standing
