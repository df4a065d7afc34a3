"""The strategy's forecast and weights on development bars. They are stored, so that showing them refits nothing."""

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from aqua_kit.errors import IntegrityError
from aqua_kit.market.panel import Grid
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.trading import Chain, fingerprint
from aqua_kit.storage import check_format, replacing

_FORMAT = 1


def write_book(study: at.StudyFolder, chain: Chain | None) -> None:
    """Without a chain the file has no grids, since DVC expects it all the same."""
    grids = {"forecast": chain.forecast.signal, "weights": chain.weights} if chain else {}
    tensors = {name: np.ascontiguousarray(grid) for name, grid in grids.items()}
    with replacing(study / at.BOOK) as draft:
        save_file(tensors | {"format": np.array([_FORMAT], np.int64)}, draft)


def read_book(study: at.StudyFolder, expected: str | None) -> tuple[Grid, Grid]:
    """The forecast and the weights, if they have the `expected` fingerprint: the one in the stage's metrics."""
    damaged = IntegrityError(f"{at.BOOK} is missing or damaged. Run `dvc pull`, or `dvc repro trade`.")
    try:
        tensors = load_file(study / at.BOOK)
        check_format(tensors["format"].item(), _FORMAT, at.BOOK)
        forecast, weights = tensors["forecast"], tensors["weights"]
    except (FileNotFoundError, SafetensorError, KeyError):
        raise damaged from None
    if fingerprint(forecast, weights) != expected:
        raise damaged
    return forecast, weights
