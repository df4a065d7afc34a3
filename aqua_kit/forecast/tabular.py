"""Ridge and boosted trees on a feature set. Each is tuned on the examples' early-stopping slice."""

from collections.abc import Callable
from functools import partial

import numpy as np

from aqua_kit.forecast.examples import Examples
from aqua_kit.forecast.features import FeatureModel, FeatureSet, Inputs
from aqua_kit.forecast.learners import Ridge, Rows, Values
from aqua_kit.market.panel import Grid

Scorer = Callable[[Rows], Values]
_ROWS_AT_ONCE, _MAX_TREE_ROWS = 2**17, 2_000_000
_PENALTIES = (0.001, 0.01, 0.1, 1, 10)
_TREES = {
    "learning_rate": 0.05,
    "num_leaves": 31,
    "feature_fraction": 0.5,
    "lambda_l2": 100,
    "max_bin": 63,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}
_TREES_A_CHECK, _MAX_CHECKS, _PATIENCE = 20, 30, 3


def row_by_row(features: FeatureSet, scorer: Scorer) -> FeatureModel:
    """The forecaster that scores each symbol and bar from its own features alone."""
    return FeatureModel(features, partial(signal_of, scorer))


def fit_ridge(examples: Examples) -> Scorer:
    rows, labels = _labelled(examples)
    fits = Ridge(rows.shape[1], _PENALTIES).fit(rows, labels).weights.T
    return max((partial(np.dot, b=weights) for weights in fits), key=partial(_stopping_ic, examples))


def fit_trees(examples: Examples, seed: int) -> Scorer:
    import lightgbm  # slow to import

    rows, labels = (part[:: len(part) // _MAX_TREE_ROWS + 1] for part in _labelled(examples))
    settings = _TREES | {"seed": seed % 2**31, "num_threads": 1, "min_data_in_leaf": min(500, len(rows) // 50 + 1)}
    booster = lightgbm.Booster(settings, lightgbm.Dataset(rows.astype(np.float32), labels, params=settings))

    def trees(first: int, count: int) -> Scorer:
        return lambda x: np.asarray(booster.predict(x.astype(np.float32), first, count, num_threads=1))

    total, curve = np.zeros(examples.inputs.present.shape, np.float32), list[float]()
    while len(curve) < _MAX_CHECKS and len(curve) - np.argmax(curve or [0]) <= _PATIENCE:
        grown = booster.current_iteration()
        for _ in range(_TREES_A_CHECK):
            booster.update()
        total += signal_of(trees(grown, _TREES_A_CHECK), examples.inputs, examples.stopping.start)
        curve.append(examples.stopping_ic(total))
    return trees(0, _TREES_A_CHECK * (int(np.argmax(curve)) + 1))


def _labelled(examples: Examples) -> tuple[Rows, Grid]:
    known = ~np.isnan(examples.ranks)
    return examples.inputs.values[: len(known)][known], examples.ranks[known]


def _stopping_ic(examples: Examples, scorer: Scorer) -> float:
    return examples.stopping_ic(signal_of(scorer, examples.inputs, examples.stopping.start))


def signal_of(scorer: Scorer, inputs: Inputs, start: int) -> Grid:
    signal = np.full(inputs.present.shape, np.nan, np.float32)
    bars = max(_ROWS_AT_ONCE // len(inputs.symbols), 1)
    for at in range(start, len(signal), bars):
        present = inputs.present[at : at + bars]
        if present.any():
            signal[at : at + bars][present] = scorer(inputs.values[at : at + bars][present])
    return signal
