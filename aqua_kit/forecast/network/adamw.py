"""Torch's AdamW without its `Optimizer` class, whose first use spends seconds importing torch's compiler."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    def __init__(self, weights: Iterable[Tensor], decay: float, beta2: float = 0.999, fused: bool = False):
        self._weights, self._decay, self._beta2, self._fused = list(weights), decay, beta2, fused
        self._means, self._squares = ([torch.zeros_like(it) for it in self._weights] for _ in range(2))
        self._steps = [torch.zeros((), device=it.device if fused else "cpu") for it in self._weights]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them. A weight that has none stays as it is."""
        states = zip(self._weights, self._means, self._squares, self._steps, strict=True)
        if not (moving := [state for state in states if state[0].grad is not None]):
            return
        weights, means, squares, steps = map(list, zip(*moving, strict=True))
        adamw(
            weights,
            [it.grad for it in weights],
            means,
            squares,
            [],
            steps,
            foreach=not self._fused,
            fused=self._fused,
            amsgrad=False,
            beta1=0.9,
            beta2=self._beta2,
            lr=learning_rate,
            weight_decay=self._decay,
            eps=1e-8,
            maximize=False,
        )
        for it in weights:
            it.grad = None
