import numpy as np

from aqua_kit.forecast.learners import UNIT, Ridge, Trees, as_bytes
from aqua_kit.forecast.stack import Stack


def examples(count=20_000):
    rng = np.random.default_rng(0)
    rows = as_bytes(rng.normal(size=(count, 6)))
    return rows, rows[:, 0] / UNIT - 0.5 * rows[:, 1] / UNIT + rng.normal(size=count)


def test_ridge_solves_the_penalised_least_squares_of_the_inputs_in_use():
    rows, target = examples()
    use = np.arange(6) != 1
    x = np.vstack([rows[:, use] / UNIT, np.sqrt(0.3 * len(rows)) * np.eye(5)])
    weights = np.linalg.lstsq(x, np.append(target, np.zeros(5)))[0]
    predicted = Ridge(6, [0.01, 0.3]).fit(rows, target, use).predict(rows)
    np.testing.assert_allclose(predicted[:, 1], x[:-5] @ weights, atol=1e-4)


def test_ridge_gives_the_same_bytes_in_any_order_and_batches():
    rows, target = examples()
    whole = Ridge(6, [0.1]).fit(rows, target)
    parts = Ridge(6, [0.1]).fit(rows[:776:-1], target[:776:-1]).fit(rows[:777], target[:777])
    assert whole.weights.tobytes() == parts.weights.tobytes()


def test_trees_predict_in_stages_that_add_up():
    rows, target = examples(5_000)
    trees = Trees(40, seed=0).fit(rows, target)
    np.testing.assert_allclose(trees.predict(rows, 0, 15) + trees.predict(rows, 15, 25), trees.predict(rows), atol=1e-5)
    assert trees.gains.argmax() == 0


def test_the_stack_leaves_its_prior_as_the_record_grows_and_shorts_no_learner():
    rng, stack = np.random.default_rng(0), Stack(np.full(3, 1 / 3))
    forecasts = 0.1 * rng.normal(size=(500_000, 3))
    target = forecasts @ [1, 0, -1] + rng.normal(size=len(forecasts))
    stack.fit(forecasts[:100], target[:100])
    np.testing.assert_allclose(stack.weights, 1 / 3, atol=0.02)
    stack.fit(forecasts[100:], target[100:])
    np.testing.assert_allclose(stack.weights, [1, 0, 0], atol=0.06)
