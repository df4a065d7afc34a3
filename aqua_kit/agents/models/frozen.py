"""The frozen winner: `model.json`, which describes the weights in `model.safetensors` beside it."""

from functools import partial
from pathlib import Path
from typing import Any

from aqua_kit.errors import IntegrityError
from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.forecast.features import FeatureModel, FeatureSet, Inputs
from aqua_kit.forecast.forecaster import Forecaster, Frozen
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.schedule import Schedule
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.labels import Label
from aqua_kit.storage import Record, file_digest


class Winner(Record):
    variant: int
    config: Config
    weights: str
    """SHA-256 of the weights' file."""
    inputs: FeatureSet
    schedule: Schedule | None = None
    """Of the strategy's refits. Format 1 has none."""

    def predict(self, weights: Path, inputs: Inputs, start: int) -> Grid:
        from aqua_kit.forecast.network.refitting import frozen_signal  # torch is slow to import

        return frozen_signal(self.config, self.inputs, self._checked(weights), inputs, start)

    def refitted(self, weights: Path, panel: Panel, label: Label, wide: bool) -> Grid:
        """The signal that the strategy reads. Every value is from networks that were fitted on earlier bars."""
        from aqua_kit.forecast.network.refitting import refitted_signal

        assert self.schedule
        return refitted_signal(self.schedule, self.inputs, self._checked(weights), panel, label, wide)

    def _checked(self, weights: Path) -> Path:
        if not weights.is_file() or file_digest(weights) != self.weights:
            raise IntegrityError(f"{weights} is not the file that was frozen. Restore it, or run `dvc repro`.")
        return weights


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
