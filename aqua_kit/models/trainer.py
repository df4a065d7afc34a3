"""Trains configs on the user's hardware, and keeps each finished fit so that no interruption repeats it."""

from collections.abc import Callable
from pathlib import Path

import torch

from aqua_kit.errors import SettingsError
from aqua_kit.models.config import Config
from aqua_kit.models.network import Network
from aqua_kit.models.parallel import fit_in_parallel
from aqua_kit.models.settings import Training
from aqua_kit.models.training import Budget, Fit, fit
from aqua_kit.sandbox.workbench import Workbench
from aqua_kit.storage import digest


class Trainer:
    def __init__(self, bench: Workbench, settings: Training, seed: int, steps: int, folder: Path):
        if settings.device == "cuda" and torch.cuda.device_count() < settings.processes:
            raise SettingsError(
                f"train.device is cuda and train.processes is {settings.processes}, but torch sees "
                f"{torch.cuda.device_count()} GPUs. Install its CUDA build, or set train.device to cpu."
            )
        # Variants share a seed, so that they differ by their diff and not by their draws.
        self.budget = Budget(
            steps=steps,
            seed=int(digest([seed, "train"])[:15], 16),
            threads=settings.threads,
            device=settings.device,
        )
        self.bench, self._processes, self._folder = bench, settings.processes, folder

    def path(self, name: object) -> Path:
        return self._folder / f"fit-{name}"

    def job(self, name: object, config: Config) -> Callable[[], tuple[Fit, Network]]:
        """The work of training, for any thread to do. It gives the network on the CPU, with its best weights."""
        network = Network.seeded(config, self.bench.features, self.budget.seed)

        def train() -> tuple[Fit, Network]:
            path, arguments = self.path(name), (network, config, self.bench.examples, self.budget)
            torch.set_num_threads(self.budget.threads)
            if not path.exists():
                (fit(*arguments) if self._processes == 1 else fit_in_parallel(*arguments, self._processes)).save(path)
            result = Fit.load(path)
            if result.weights:
                network.cpu().load_state_dict(result.weights)
            return result, network

        return train
