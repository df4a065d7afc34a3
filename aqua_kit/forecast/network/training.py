"""The one training loop: a budget of steps, stopped early if the examples have a slice for that."""

import copy
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

import torch
from safetensors.torch import load, save
from torch import Tensor, distributed, nn

from aqua_kit.errors import AquaError, SettingsError
from aqua_kit.forecast.examples import Examples
from aqua_kit.forecast.network.adamw import AdamW
from aqua_kit.forecast.network.config import Config, LearningCurve
from aqua_kit.forecast.network.losses import loss
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.windows import batches
from aqua_kit.storage import replacing, write_text

CHECKS, PATIENCE = 8, 4
_WARM_UP, _AVERAGED = 0.05, 0.1
"""Shares of the steps: of the learning rate's rise, and of the memory of the weights' moving average."""


@dataclass(frozen=True)
class Budget:
    steps: int
    seed: int
    threads: int = 1
    device: str = "cpu"


@dataclass
class Fit:
    learning: LearningCurve
    weights: dict[str, Tensor] = field(default_factory=dict)
    """Empty if training failed."""

    @staticmethod
    def weights_of(path: Path) -> Path:
        return path.with_suffix(".safetensors")

    def save(self, path: Path) -> None:
        """The learning curve is written last, so that its file marks a finished fit."""
        with replacing(self.weights_of(path)) as draft:
            draft.write_bytes(save(self.weights))
        write_text(path, self.learning.model_dump_json())

    @classmethod
    def load(cls, path: Path) -> "Fit":
        return cls(LearningCurve.model_validate_json(path.read_bytes()), load(cls.weights_of(path).read_bytes()))


def fit(network: Network, config: Config, examples: Examples, budget: Budget) -> Fit:
    """It trains `network` in place, and gives the averaged weights: the best on any stopping slice, or else the last.

    In a process group it is one rank of distributed data parallel.
    """
    torch.set_num_threads(budget.threads)
    with nullcontext() if budget.device == "cpu" else on_gpu():
        return _fit(network, config, examples, budget)


def _fit(network: Network, config: Config, examples: Examples, budget: Budget) -> Fit:
    device, steps, shared = budget.device, budget.steps, distributed.is_initialized()
    rank, processes = (distributed.get_rank(), distributed.get_world_size()) if shared else (0, 1)
    # Copied before the move, which packs a recurrent cell's weights for cuDNN. A later copy would unpack them.
    averaged, network = copy.deepcopy(network).to(device), network.to(device)
    trained = nn.parallel.DistributedDataParallel(network) if shared else network
    weights, means = list(network.parameters()), list(averaged.parameters())
    optimizers = [
        AdamW((it for it in weights if it.ndim > 1), config.optim.weight_decay, beta2=0.98, fused=True),
        AdamW((it for it in weights if it.ndim <= 1), 0.0, beta2=0.98, fused=True),
    ]
    half = device.startswith("cuda") and torch.cuda.is_bf16_supported(including_emulation=False)

    curve: dict[int, float] = {}
    best: dict[str, Tensor] = {}
    stream = batches(examples, config.sampler, budget.seed, device, rank, processes)
    checks = {math.ceil(steps * k / CHECKS) for k in range(1, CHECKS + 1)}
    for step, batch in zip(range(1, steps + 1), stream, strict=False):
        with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=half):
            scores = trained(batch.windows)
        loss(config.loss, scores, batch, examples.wide).backward()
        # Gradients are the same on every rank, so all of them stop together.
        if not nn.utils.clip_grad_norm_(weights, 1.0, foreach=True).isfinite():
            return Fit(LearningCurve(curve=curve, best_step=None, failure=f"It diverged at step {step}."))
        for optimizer in optimizers:
            optimizer.step(learning_rate(config, step, steps))
        with torch.no_grad():
            for mean, weight in zip(means, weights, strict=True):
                mean.lerp_(weight, min(max(1 / (_AVERAGED * steps), 4 / step), 1))
        if step in checks and (stopping := examples.stopping):
            ic = torch.tensor(stopping.ic(predict(averaged, examples.inputs, stopping.start, device)))
            if shared:
                distributed.broadcast(ic := ic.to(device), 0)
            curve[step] = round(ic.item(), 6)
            since_best = len(curve) - 1 - list(curve.values()).index(max(curve.values()))
            if not since_best:
                best = _weights(averaged)
            if since_best >= PATIENCE:
                break
    best_step = max(curve, key=curve.__getitem__, default=steps)
    return Fit(LearningCurve(curve=curve, best_step=best_step, failure=None), best or _weights(averaged))


def _weights(network: Network) -> dict[str, Tensor]:
    return {name: weight.detach().cpu().contiguous().clone() for name, weight in network.state_dict().items()}


def learning_rate(config: Config, step: int, steps: int) -> float:
    rise = min(step / (_WARM_UP * steps), 1)
    fall = (1 + math.cos(math.pi * (step - 1) / steps)) / 2 if config.optim.schedule == "cosine" else 1
    return config.optim.lr * rise * fall


_TURN = Lock()
"""Torch's choice of kernels holds for the whole process, so the threads of a cluster's worker take turns."""


def require_gpus(processes: int) -> None:
    if not (gpus := torch.cuda.device_count()):
        raise SettingsError(
            "train.device is cuda, but torch sees 0 GPUs on the machine that trains. Install its CUDA build, or set "
            "train.device to cpu."
        )
    if gpus < processes:
        raise SettingsError(
            f"train.processes is {processes} and each process needs a GPU of its own, but torch sees {gpus} on the "
            f"machine that trains. Set train.processes to {gpus}."
        )


@contextmanager
def on_gpu() -> Iterator[None]:
    """Train with deterministic kernels. The default ones sum gradients in an order that changes from run to run."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # older torch refuses deterministic products without it
    with _TURN:
        before = torch.get_deterministic_debug_mode()
        torch.set_deterministic_debug_mode("error")
        try:
            yield
        except torch.OutOfMemoryError:
            raise AquaError(
                "The GPU ran out of memory. Close other programs that use it and repeat the command to resume, or "
                "lower sampler.batch or arch.width in train.start."
            ) from None
        finally:
            torch.set_deterministic_debug_mode(before)
