"""What the hybrid has to beat. Each learns from the same examples, and is tuned on the same stopping slice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from aqua_kit.agents.models.settings import BaselineName
from aqua_kit.agents.models.trainer import Trainer
from aqua_kit.forecast.examples import Examples
from aqua_kit.forecast.features import UNIT, Inputs
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.combination import ridge

Rows = NDArray[np.int8]
Scorer = Callable[[Rows], NDArray[np.floating]]
_ROWS_AT_ONCE, _MAX_TREE_ROWS = 2**17, 2_000_000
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


@dataclass(frozen=True)
class Contender:
    name: str
    family: str
    signal: Callable[[], Grid]
    """Fits it, and predicts the bars that scoring valid and test needs."""


def recurrent(cell: str, like: Config) -> Config:
    """One recurrent layer and an MLP head, with another config's width, sampler, loss and optimizer."""
    resolutions = {"fine": {"repeat": 1, "block": [f"sequence_mixer/{cell}"]}, "coarse": None}
    readout = {"gate": ["fine"], "pool": ["last"], "embed": [], "head": "mlp"}
    return like.changed({"arch": [{"multi_resolution": resolutions}, {"readout": readout}]})


def contenders(name: BaselineName, trainer: Trainer, like: Config, inputs: Inputs) -> Iterator[Contender]:
    bench = trainer.bench
    apply = partial(signal_of, inputs=inputs, start=bench.first_bar)
    if name == "features":
        for k, feature in enumerate(bench.features.features):
            yield Contender(feature.formula, "single feature", partial(apply, partial(np.take, indices=k, axis=1)))
    elif name == "ridge":
        yield Contender("ridge", "linear", lambda: apply(fit_ridge(bench.examples)))
    elif name == "lightgbm":
        yield Contender("LightGBM", "gradient boosting", lambda: apply(fit_trees(bench.examples, trainer.budget.seed)))
    else:
        job = trainer.job(name, recurrent(name, like))

        def signal() -> Grid:
            fit, network = job()
            return predict(network, inputs, bench.first_bar if fit.weights else len(inputs.present))

        yield Contender(name.upper().replace("X", "x"), "recurrent", signal)


def fit_ridge(examples: Examples) -> Scorer:
    rows, labels = _labelled(examples)
    products, targets = np.zeros((rows.shape[1],) * 2), np.zeros(rows.shape[1])
    for at in range(0, len(rows), _ROWS_AT_ONCE):
        x = rows[at : at + _ROWS_AT_ONCE] / UNIT
        products, targets = products + x.T @ x, targets + x.T @ labels[at : at + _ROWS_AT_ONCE]
    fits = (ridge(products / len(rows), targets / len(rows), shrinkage) for shrinkage in (0.001, 0.01, 0.1, 1, 10))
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
