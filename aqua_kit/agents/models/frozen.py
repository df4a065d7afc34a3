"""The frozen winner: `model.json`, which describes the weights in `model.safetensors` beside it."""

from pathlib import Path

import numpy as np

from aqua_kit.errors import IntegrityError
from aqua_kit.forecast.features import FeatureSet
from aqua_kit.forecast.network.config import Config
from aqua_kit.market.grids import filled
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.storage import Record, file_digest


class Winner(Record):
    variant: int
    config: Config
    weights: str
    """SHA-256 of their file."""
    inputs: FeatureSet


class FrozenModel(Record):
    format: int = 1
    seal: str
    ledger: str
    """The hash of the ledger's last packet."""
    enabled: bool
    winner: Winner | None

    def signal(self, panel: Panel, weights: Path) -> Grid:
        """Computed on one thread of the CPU in float32, whatever trained it."""
        if self.winner is None:
            return filled(panel.shape, np.nan)
        if not weights.is_file() or file_digest(weights) != self.winner.weights:
            raise IntegrityError(f"{weights} is not the file that was frozen. Restore it, or run `dvc repro`.")
        from aqua_kit.forecast.network.prediction import frozen_signal  # torch is slow to import

        return frozen_signal(self.winner.config, self.winner.inputs, weights, panel)
