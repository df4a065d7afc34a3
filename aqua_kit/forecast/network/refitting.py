"""The signals of stored networks. They are computed on one thread of the CPU in float32, whatever trained them."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from aqua_kit.forecast.examples import Examples, ReturnTarget
from aqua_kit.forecast.features import FeatureSet, Inputs
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.ensemble import Ensemble, Weights, one_thread, unpacked
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.schedule import FROZEN, Refit, Schedule, seed_of
from aqua_kit.forecast.network.training import Budget, fit
from aqua_kit.forecast.recipe import bars_through
from aqua_kit.market.grids import filled
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.labels import Label


def frozen_signal(config: Config, features: FeatureSet, file: Path, inputs: Inputs, start: int) -> Grid:
    with one_thread():
        return predict(Ensemble(config, features, unpacked(file)[FROZEN], inputs.plugins), inputs, start)


def refitted_signal(
    schedule: Schedule, features: FeatureSet, file: Path, panel: Panel, label: Label, wide: bool
) -> Grid:
    """Each bar's score is from the latest refit before it. Those after development are trained here."""
    inputs, stored, signal = features.inputs(panel), unpacked(file), filled(panel.shape, np.nan)
    target = ReturnTarget(label, schedule.horizons, wide)
    refits = {bars_through(it.until, panel.times): it for it in (*schedule.refits, *schedule.later(panel.times))}
    ensemble = None
    with one_thread():
        for start, stop in pairwise(sorted({*refits, len(panel.times)})):
            refit = refits[start]
            members = stored.get(refit.name) or _trained(
                refit, schedule, features, Examples.of(panel.bars(0, start), inputs, target)
            )
            # If every seed diverged, the earlier networks carry on.
            ensemble = Ensemble(refit.config, features, members, inputs.plugins) if members else ensemble
            if ensemble:
                signal[start:stop] = predict(ensemble, inputs.until(stop), start)[start:]
    return signal


def _trained(refit: Refit, schedule: Schedule, features: FeatureSet, examples: Examples) -> list[Weights]:
    seeds = (seed_of(schedule.seed, refit.name, member) for member in range(schedule.seeds) if examples.count)
    plugins = examples.inputs.plugins
    fits = (
        fit(Network.seeded(refit.config, features, seed, plugins), refit.config, examples, Budget(refit.steps, seed))
        for seed in seeds
    )
    return [it.weights for it in fits if it.weights]
