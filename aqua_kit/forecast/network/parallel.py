"""Train one variant on several processes or GPUs, with torch's distributed data parallel."""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cloudpickle
import torch
from torch import distributed, multiprocessing

from aqua_kit.errors import AquaError
from aqua_kit.forecast.examples import Examples
from aqua_kit.forecast.network.config import Config
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.training import Budget, Fit, fit


def fit_in_parallel(network: Network, config: Config, examples: Examples, budget: Budget, processes: int) -> Fit:
    with tempfile.TemporaryDirectory() as folder:
        try:
            # A new process can't import a plug-in, so its code goes along.
            work = cloudpickle.dumps((network, examples))
            multiprocessing.spawn(_rank, (work, config, budget, processes, Path(folder)), processes)
        except multiprocessing.ProcessExitedException as error:
            raise AquaError(f"A training {error}, perhaps for lack of memory. Repeat the command to resume.") from None
        return Fit.load(Path(folder) / "fit")


def _rank(rank: int, work: bytes, config: Config, budget: Budget, processes: int, folder: Path) -> None:
    on_gpu = budget.device == "cuda"
    if on_gpu:
        torch.cuda.set_device(rank)
        budget = replace(budget, device=f"cuda:{rank}")
    # The ranks meet through a file and talk on loopback, so no port is open to the network.
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME") * (sys.platform == "linux"):
        os.environ.setdefault(variable, "lo")
    meeting = (folder / "meeting").as_uri()
    distributed.init_process_group("nccl" if on_gpu else "gloo", meeting, world_size=processes, rank=rank)
    try:
        network, examples = cloudpickle.loads(work)
        result = fit(network, config, examples, budget)
        if rank == 0:
            result.save(folder / "fit")
    finally:
        distributed.destroy_process_group()
