"""Windows of some symbols over consecutive bars, cut on demand, and the samplers that choose them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from aqua_kit.forecast.examples import Examples
from aqua_kit.forecast.features import Inputs
from aqua_kit.forecast.network.config import Sampler

Places = NDArray[np.int64]


@dataclass(frozen=True)
class Windows:
    values: Tensor
    """Windows × symbols × bars × features, as bytes."""
    present: Tensor
    minutes: Tensor
    symbols: Tensor
    sectors: Tensor


def cut(inputs: Inputs, bars: Places, columns: Places, device: str = "cpu") -> Windows:
    """`bars` and `columns` have a row for each window. Nobody is present at a bar outside the panel."""
    inside = (bars >= 0) & (bars < len(inputs.present))
    bars = np.where(inside, bars, 0)
    cells = bars[:, None, :] * inputs.present.shape[1] + columns[:, :, None]
    parts = (
        inputs.values.reshape(-1, inputs.values.shape[2]).take(cells, axis=0),
        inputs.present.take(cells) & inside[:, None, :],
        inputs.minutes[bars],
        inputs.symbols[columns],
        inputs.sectors[columns],
    )
    return Windows(*(torch.from_numpy(part).to(device) for part in parts))


@dataclass(frozen=True)
class Batch:
    windows: Windows
    target: Tensor
    known: Tensor
    """Where there is a label. The target is 0 elsewhere."""


def first_bars(examples: Examples, sampler: Sampler, rng: np.random.Generator) -> Iterator[int]:
    """Where each window's predictions start. Every labelled bar has its turn before any has a second."""
    labelled = np.flatnonzero(~np.isnan(examples.target).all(axis=1))
    strata = [labelled]
    if sampler.kind == "stratified_minute":
        times = examples.inputs.minutes[labelled] % (24 * 60)
        strata = [labelled[times == time] for time in np.unique(times)]
    turns = [_shuffled(stratum, rng) for stratum in strata]
    for stratum in _shuffled(np.arange(len(strata)), rng):
        yield next(turns[stratum])


def _shuffled(places: Places, rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(places).tolist()


def batches(
    examples: Examples, sampler: Sampler, seed: int, device: str = "cpu", rank: int = 0, processes: int = 1
) -> Iterator[Batch]:
    """Every process draws the same batch, and cuts its own share of the windows."""
    rng, labelled = np.random.default_rng(seed), ~np.isnan(examples.target)
    # Only symbols with a label are drawn from, so that one which lists later changes no draw.
    listed, counts = np.flatnonzero(labelled.any(axis=0)), labelled.sum(axis=1)
    width = min(sampler.symbols, len(listed))
    count = processes * max(round(sampler.batch / (width * sampler.span * processes)), 1)
    firsts, offsets = first_bars(examples, sampler, rng), np.arange(-sampler.history, sampler.span)
    while True:
        starts, shuffled = np.array([next(firsts) for _ in range(count)]), rng.permutation(listed)
        # Symbols with a label at the window's first bar come first, and each window takes its own run of them.
        order, among = (
            np.argsort(~labelled[starts][:, shuffled], axis=1, kind="stable"),
            np.maximum(counts[starts], width),
        )
        places = (rng.integers(among)[:, None] + np.arange(width)) % among[:, None]
        columns = shuffled[np.take_along_axis(order, places, axis=1)]
        bars, columns = (starts[:, None] + offsets)[rank::processes], columns[rank::processes]
        predicted = bars[:, None, sampler.history :]
        cells = np.minimum(predicted, len(labelled) - 1) * labelled.shape[1] + columns[:, :, None]
        known = labelled.take(cells) & (predicted < len(labelled))
        target = np.where(known, examples.target.take(cells), np.float32(0))
        yield Batch(
            cut(examples.inputs, bars, columns, device), *(torch.from_numpy(x).to(device) for x in (target, known))
        )
