"""The frozen winner: `model.json`, which describes the weights in `model.safetensors` beside it."""

from functools import partial
from pathlib import Path
from typing import Any

from aqua_kit.errors import IntegrityError
from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.forecast.features import FeatureModel, FeatureSet, Inputs
from aqua_kit.forecast.forecaster import Forecaster, Frozen
from aqua_kit.forecast.network.config import Config
from aqua_kit.market.panel import Grid
from aqua_kit.storage import Record, file_digest


class Winner(Record):
    variant: int
    config: Config
    weights: str
    """SHA-256 of the weights' file."""
    inputs: FeatureSet

    def predict(self, weights: Path, inputs: Inputs, start: int) -> Grid:
        if not weights.is_file() or file_digest(weights) != self.weights:
            raise IntegrityError(f"{weights} is not the file that was frozen. Restore it, or run `dvc repro`.")
        from aqua_kit.forecast.network.prediction import predict_from_file  # torch is slow to import

        return predict_from_file(self.config, self.inputs, weights, inputs, start)


class FrozenModel(Frozen):
    enabled: bool
    winner: Winner | None

    @property
    def size(self) -> int:
        return int(self.winner is not None)

    @property
    def recipe(self) -> Any:
        return self.winner and self.winner.model_dump(mode="json", exclude={"variant"}, exclude_defaults=True)

    def forecaster(self, file: Path | None = None) -> Forecaster:
        if self.winner is None:
            return Blend([], Scaling("rank_ic"))  # missing everywhere
        assert file is not None
        predict = partial(self.winner.predict, file.with_suffix(".safetensors"))
        return FeatureModel(self.winner.inputs, predict, self.winner.config.sampler.history)
