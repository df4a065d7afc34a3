"""A network's signal over a panel."""

import numpy as np
import torch

from aqua_kit.forecast.features import Inputs
from aqua_kit.forecast.network.ensemble import Ensemble
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.windows import cut
from aqua_kit.market.panel import Grid

_CELLS = 16_384
"""Cells in one forward pass, unless a single window has more."""


@torch.no_grad()
def predict(network: Network | Ensemble, inputs: Inputs, start: int = 0, device: str = "cpu") -> Grid:
    """Scores from bar `start` on, missing where a symbol is absent.

    Windows start by the clock, so a bar's score is the same wherever the panel begins or ends.
    """
    history, span = network.sampler.history, network.sampler.span
    period = inputs.ticks // span
    into_period = np.arange(len(period)) - np.searchsorted(period, period)
    firsts = np.flatnonzero(into_period % span == 0)
    stops = np.append(firsts[1:], len(period))
    firsts, stops = firsts[stops > start], stops[stops > start]

    signal = np.full(inputs.present.shape, np.nan, np.float32)
    group = max(_CELLS // ((history + span) * len(inputs.symbols)), 1)
    for at in range(0, len(firsts), group):
        begins, ends = firsts[at : at + group], stops[at : at + group]
        columns = np.flatnonzero(inputs.present[max(begins[0] - history, 0) : ends[-1]].any(axis=0))
        if len(columns):
            bars = begins[:, None] + np.arange(-history, (ends - begins).max())
            scores = network(cut(inputs, bars, np.tile(columns, (len(begins), 1)), device)).cpu().numpy()
            for begin, end, window in zip(begins, ends, scores, strict=True):
                signal[begin:end, columns] = window.T[: end - begin]
    signal[~inputs.present] = signal[:start] = np.nan
    return signal
