"""What the hybrid has to beat. Each learns from the same examples, and is tuned on the same stopping slice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from aqua_kit.agents.models.settings import BaselineName
from aqua_kit.agents.models.trainer import Trainer
from aqua_kit.forecast.features import FeatureModel
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.tabular import fit_ridge, fit_trees, row_by_row


@dataclass(frozen=True)
class Contender:
    name: str
    family: str
    fit: Callable[[], FeatureModel]


def recurrent(cell: str, like: Config) -> Config:
    """One recurrent layer and an MLP head, with another config's width, sampler, loss and optimizer."""
    resolutions = {"fine": {"repeat": 1, "block": [f"sequence_mixer/{cell}"]}, "coarse": None}
    readout = {"gate": ["fine"], "pool": ["last"], "embed": [], "head": "mlp"}
    return like.changed({"arch": [{"multi_resolution": resolutions}, {"readout": readout}]})


def contenders(name: BaselineName, trainer: Trainer, like: Config) -> Iterator[Contender]:
    features, examples = trainer.data.features, trainer.data.examples
    model = partial(row_by_row, features)
    if name == "features":
        for k, feature in enumerate(features.features):
            yield Contender(feature.formula, "single feature", partial(model, partial(np.take, indices=k, axis=1)))
    elif name == "ridge":
        yield Contender("ridge", "linear", lambda: model(fit_ridge(examples)))
    elif name == "lightgbm":
        yield Contender("LightGBM", "gradient boosting", lambda: model(fit_trees(examples, trainer.budget.seed)))
    else:
        job = trainer.job(name, recurrent(name, like))

        def trained() -> FeatureModel:
            fit, network = job()
            if not fit.weights:
                return model(lambda rows: np.full(len(rows), np.nan))
            return FeatureModel(features, partial(predict, network), like.sampler.history)

        yield Contender(name.upper().replace("X", "x"), "recurrent", trained)
