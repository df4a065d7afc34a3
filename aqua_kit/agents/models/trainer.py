"""Trains configs on the user's hardware, and keeps each finished fit so that no interruption repeats it."""

from collections.abc import Callable
from functools import partial
from multiprocessing import current_process
from pathlib import Path

import torch

from aqua_kit.agents.models.settings import Training
from aqua_kit.errors import SettingsError
from aqua_kit.forecast.examples import Examples
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.parallel import fit_in_parallel
from aqua_kit.forecast.network.schedule import Refit, seed_of
from aqua_kit.forecast.network.training import Budget, Fit, fit, require_gpus
from aqua_kit.sandbox.training_data import TrainingData

Fitter = Callable[[Network, Config, Budget, int], Fit]


def fit_here(data: TrainingData, network: Network, config: Config, budget: Budget, processes: int) -> Fit:
    """On the machine that calls it, which may be a worker of a cluster."""
    return fit_to(data.examples, network, config, budget, processes)


def fit_to(examples: Examples, network: Network, config: Config, budget: Budget, processes: int) -> Fit:
    if budget.device == "cuda":
        require_gpus(processes)
    if processes == 1:
        return fit(network, config, examples, budget)
    if current_process().daemon:
        raise SettingsError(
            f"train.processes is {processes}, but the Dask worker is a daemon, which may start no process. "
            "Start it with DASK_DISTRIBUTED__WORKER__DAEMON=False in its environment."
        )
    return fit_in_parallel(network, config, examples, budget, processes)


class Trainer:
    def __init__(
        self,
        data: TrainingData,
        settings: Training,
        seed: int,
        steps: int,
        folder: Path,
        on_cluster: Fitter | None = None,
    ):
        self.data, self.seed, self._settings, self._steps, self._folder = data, seed, settings, steps, folder
        self._on_cluster = on_cluster

    def variant(self, name: object, config: Config, member: int) -> Fit:
        """Variants share their seeds, so that they differ by their diff and not by their draws."""
        budget = Budget(self._steps, seed_of(self.seed, member), self._settings.threads, self._settings.device)
        return self._kept(f"{name}-{member}", self._on_cluster or partial(fit_here, self.data), config, budget)

    def refit(self, refit: Refit, examples: Examples, member: int) -> Fit:
        """A cluster is not sent test, so this machine does the work, and then on its CPU."""
        device = "cpu" if self._on_cluster else self._settings.device
        budget = Budget(refit.steps, seed_of(self.seed, refit.name, member), self._settings.threads, device)
        return self._kept(f"{refit.name}-{member}", partial(fit_to, examples), refit.config, budget)

    def _kept(self, name: str, fitter: Fitter, config: Config, budget: Budget) -> Fit:
        path = self._folder / f"fit-{name}"
        torch.set_num_threads(budget.threads)
        if not path.exists():
            network = Network.seeded(config, self.data.features, budget.seed, self.data.inputs.plugins)
            fitter(network, config, budget, self._settings.processes).save(path)
        return Fit.load(path)
