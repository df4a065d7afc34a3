"""Ridge and boosted trees on a feature set. Each is tuned on the examples' early-stopping slice."""

from collections.abc import Callable
from functools import partial

import numpy as np

from aqua_kit.forecast.examples import Examples
from aqua_kit.forecast.features import FeatureModel, FeatureSet, Inputs
from aqua_kit.forecast.learners import Ridge, Rows, Trees, Values
from aqua_kit.market.panel import Grid

Scorer = Callable[[Rows], Values]
_ROWS_AT_ONCE, _MAX_TREE_ROWS = 2**17, 1_000_000
_PENALTIES = (0.001, 0.01, 0.1, 1, 10)
_TREES = {"learning_rate": 0.05, "lambda_l2": 100, "max_bin": 63, "extra_trees": False}
"""Less regularised than the strategy's trees, since these stop early."""
_TREES_A_CHECK, _MAX_CHECKS, _PATIENCE = 20, 30, 3


def row_by_row(features: FeatureSet, scorer: Scorer) -> FeatureModel:
    """The forecaster that scores each symbol and bar from its own features alone."""
    return FeatureModel(features, partial(signal_of, scorer))


def strongest_features(examples: Examples, count: int) -> list[int]:
    """Their places in the feature set."""
    ics = [abs(_stopping_ic(examples, one_feature(k))) for k in range(examples.inputs.values.shape[2])]
    return sorted(range(len(ics)), key=lambda k: -ics[k])[:count]


def one_feature(place: int) -> Scorer:
    return partial(np.take, indices=place, axis=1)


def fit_ridge(examples: Examples) -> Scorer:
    rows, labels = _labelled(examples)
    fits = Ridge(rows.shape[1], _PENALTIES).fit(rows, labels).weights.T
    return max((partial(np.dot, b=weights) for weights in fits), key=partial(_stopping_ic, examples))


def fit_trees(examples: Examples, seed: int) -> Scorer:
    (rows, labels), stopping = _labelled(examples), examples.stopping
    assert stopping
    step = len(rows) // _MAX_TREE_ROWS + 1
    trees = Trees(0, seed, **_TREES).fit(rows[::step], labels[::step])
    total, curve = np.zeros(examples.inputs.present.shape, np.float32), list[float]()
    while len(curve) < _MAX_CHECKS and len(curve) - np.argmax(curve or [0]) <= _PATIENCE:
        trees.grow(_TREES_A_CHECK)
        latest = partial(trees.predict, first=len(curve) * _TREES_A_CHECK, count=_TREES_A_CHECK)
        total += signal_of(latest, examples.inputs, stopping.start)
        curve.append(stopping.ic(total))
    return partial(trees.predict, count=_TREES_A_CHECK * (int(np.argmax(curve)) + 1))


def _labelled(examples: Examples) -> tuple[Rows, Grid]:
    known = ~np.isnan(examples.target)
    return examples.inputs.values[: len(known)][known], examples.target[known]


def _stopping_ic(examples: Examples, scorer: Scorer) -> float:
    assert examples.stopping
    return examples.stopping.ic(signal_of(scorer, examples.inputs, examples.stopping.start))


def signal_of(scorer: Scorer, inputs: Inputs, start: int) -> Grid:
    signal = np.full(inputs.present.shape, np.nan, np.float32)
    bars = max(_ROWS_AT_ONCE // len(inputs.symbols), 1)
    for at in range(start, len(signal), bars):
        present = inputs.present[at : at + bars]
        if present.any():
            signal[at : at + bars][present] = scorer(inputs.values[at : at + bars][present])
    return signal
