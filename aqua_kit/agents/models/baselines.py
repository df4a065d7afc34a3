"""What the network has to beat. Each learns from the same examples, and is tuned on the same stopping slice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from aqua_kit.agents.models.settings import BaselineName
from aqua_kit.agents.models.trainer import Trainer
from aqua_kit.forecast.features import FeatureModel
from aqua_kit.forecast.network.config import WINDOWS, Config
from aqua_kit.forecast.network.ensemble import Ensemble
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.schedule import seed_of
from aqua_kit.forecast.tabular import fit_ridge, fit_trees, one_feature, row_by_row, strongest_features

_SINGLE_FEATURES = 12


@dataclass(frozen=True)
class Contender:
    name: str
    family: str
    fit: Callable[[], FeatureModel]


def recurrent(cell: str, like: Config) -> Config:
    """One recurrent layer and an MLP head, with another config's width, batch, loss and optimizer."""
    resolutions = {"fine": {"repeat": 1, "block": [f"sequence_mixer/{cell}"]}, "coarse": None}
    readout = {"gate": ["fine"], "pool": ["last"], "embed": [], "head": "mlp"}
    windows = {} if like.sampler.history else WINDOWS
    return like.changed({"arch": [{"multi_resolution": resolutions}, {"readout": readout}], **windows})


def contenders(name: BaselineName, trainer: Trainer, like: Config) -> Iterator[Contender]:
    features, examples = trainer.data.features, trainer.data.examples
    model = partial(row_by_row, features)
    if name == "features":
        for k in strongest_features(examples, _SINGLE_FEATURES):
            yield Contender(features.features[k].formula, "single feature", partial(model, one_feature(k)))
    elif name == "ridge":
        yield Contender("ridge", "linear", lambda: model(fit_ridge(examples)))
    elif name == "lightgbm":
        yield Contender(
            "LightGBM", "gradient boosting", lambda: model(fit_trees(examples, seed_of(trainer.seed, name)))
        )
    else:
        config = recurrent(name, like)

        def trained() -> FeatureModel:
            fit = trainer.variant(name, config, 0)
            if not fit.weights:
                return model(lambda rows: np.full(len(rows), np.nan))
            return FeatureModel(
                features, partial(predict, Ensemble(config, features, [fit.weights])), config.sampler.history
            )

        yield Contender(name.upper().replace("X", "x"), "recurrent", trained)
