"""What training on a GPU needs beyond the CPU's loop."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import torch

from aqua_kit.errors import AquaError, SettingsError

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
