"""Trains configs on the user's hardware, and keeps each finished fit so that no interruption repeats it."""

from collections.abc import Callable
from functools import partial
from multiprocessing import current_process
from pathlib import Path

import torch

from aqua_kit.agents.models.settings import Training
from aqua_kit.errors import SettingsError
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.parallel import fit_in_parallel
from aqua_kit.forecast.network.training import Budget, Fit, fit, require_gpus
from aqua_kit.sandbox.training_data import TrainingData
from aqua_kit.storage import digest

Fitter = Callable[[Network, Config, Budget, int], Fit]


def fit_here(data: TrainingData, network: Network, config: Config, budget: Budget, processes: int) -> Fit:
    """On the machine that calls it, which may be a worker of a cluster."""
    if budget.device == "cuda":
        require_gpus(processes)
    if processes == 1:
        return fit(network, config, data.examples, budget)
    if current_process().daemon:
        raise SettingsError(
            f"train.processes is {processes}, but the Dask worker is a daemon, which may start no process. "
            "Start it with DASK_DISTRIBUTED__WORKER__DAEMON=False in its environment."
        )
    return fit_in_parallel(network, config, data.examples, budget, processes)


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
        # Variants share a seed, so that they differ by their diff and not by their draws.
        self.budget = Budget(steps, int(digest([seed, "train"])[:15], 16), settings.threads, settings.device)
        self.data, self._processes, self._folder = data, settings.processes, folder
        self._fit = on_cluster or partial(fit_here, data)

    def path(self, name: object) -> Path:
        return self._folder / f"fit-{name}"

    def job(self, name: object, config: Config) -> Callable[[], tuple[Fit, Network]]:
        """The work of training, for any thread to do. It gives the network on the CPU, with its best weights."""
        network = Network.seeded(config, self.data.features, self.budget.seed)

        def train() -> tuple[Fit, Network]:
            path = self.path(name)
            torch.set_num_threads(self.budget.threads)
            if not path.exists():
                self._fit(network, config, self.budget, self._processes).save(path)
            result = Fit.load(path)
            if result.weights:
                network.cpu().load_state_dict(result.weights)
            return result, network

        return train
