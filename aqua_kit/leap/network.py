"""The predictor's network: one shared representation of a window and a horizon, and a typed head for each channel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from aqua_kit.leap.guidance import MAX_SUPPORT, Channels, Guidance, Slot, slots

_WIDTH, _DROPOUT = 32, 0.2
_OUT_OF_RANGE = 4.0
"""The weight of the loss for a number outside its schema's range."""


def _layer(inputs: int, outputs: int, generator: torch.Generator) -> nn.Linear:
    # Not by torch's global generator, which is the user's.
    layer = nn.Linear(inputs, outputs, device="meta")
    layer.weight = nn.Parameter((torch.rand(outputs, inputs, generator=generator) * 2 - 1) * inputs**-0.5)
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


def _typed(guidance: Guidance) -> list[Slot]:
    return [slot for slot in slots(type(guidance)) if slot.kind != "text"]


def encode(guidance: Guidance) -> list[float]:
    """A set's supports from -1 to 1. Any other field as whether it is given, then its place in its range."""
    numbers = []
    for slot in _typed(guidance):
        value = getattr(guidance, slot.name)
        if slot.kind == "set":
            numbers += [value.get(tag, 0) / MAX_SUPPORT for tag in slot.tags]
        else:
            numbers += [0.0, 0.0] if value is None else [1.0, (value - slot.low) / (slot.high - slot.low)]
    return numbers


class Head(nn.Module):
    """For a tag: removed, untouched or added, and its support. For a level: absent or which. For a number: likewise."""

    def __init__(self, blank: Guidance, generator: torch.Generator):
        super().__init__()
        self.slots = _typed(blank)
        sizes = {"set": lambda it: 4 * len(it.tags), "categorical": lambda it: int(it.high - it.low) + 2}
        self._outputs = [sizes.get(slot.kind, lambda it: 3)(slot) for slot in self.slots]
        self._inputs = [len(slot.tags) or 2 for slot in self.slots]
        self.layer = _layer(_WIDTH, sum(self._outputs), generator)

    def forward(self, shared: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each field, the logits of its classes and its size, both with an axis of tags."""
        fields = []
        for slot, out in zip(self.slots, self.layer(shared).split(self._outputs, -1), strict=True):
            out = out.unflatten(-1, (len(slot.tags) or 1, -1))
            fields.append((out, out[..., 0]) if slot.kind == "categorical" else (out[..., 1:], out[..., 0] + 0.5))
        return fields

    def loss(self, shared: Tensor, target: Tensor) -> Tensor:
        total = torch.zeros(())
        for slot, (logits, size), true in zip(self.slots, self(shared), target.split(self._inputs, -1), strict=True):
            if slot.kind == "set":
                classes, given, wanted = true.sign() + 1, true != 0, true.abs()
            else:
                given, wanted = true[:, :1] > 0, true[:, 1:]
                classes = (
                    given * (1 + (wanted * (slot.high - slot.low)).round()) if slot.kind == "categorical" else given
                )
            total = total + functional.cross_entropy(logits.flatten(0, 1), classes.long().flatten())
            if slot.kind != "categorical":
                total = total + (given * (size - wanted) ** 2).sum() / given.sum().clamp(min=1) * 4
                total = total + _OUT_OF_RANGE * ((size - size.clamp(0, 1)) ** 2).mean()
        return total

    def decode(self, samples: Tensor) -> tuple[dict[str, Any], float]:
        """Raw guidance from samples of one representation, and how far the samples' probabilities deviate."""
        told: dict[str, Any] = {}
        deviations = []
        for slot, (logits, size) in zip(self.slots, self(samples), strict=True):
            chances = logits.softmax(-1)
            deviations.append(float(chances.std(0).mean()))
            classes, sizes = chances.mean(0).argmax(-1).tolist(), size.mean(0).tolist()
            if slot.kind == "set":
                supports = [(c - 1) * max(round(s * MAX_SUPPORT), 1) for c, s in zip(classes, sizes, strict=True)]
                told[slot.name] = dict(zip(slot.tags, supports, strict=True))
            elif classes[0] and slot.kind == "categorical":
                told[slot.name] = int(slot.low) + classes[0] - 1
            elif classes[0]:
                told[slot.name] = round(slot.low + sizes[0] * (slot.high - slot.low), 2)
        return told, sum(deviations) / len(deviations)


class Network(nn.Module):
    def __init__(self, features: int, window: int, horizons: Sequence[int], generator: torch.Generator):
        super().__init__()
        self.embed = _layer(features, _WIDTH, generator)
        self.recency = nn.Parameter(torch.linspace(-1, 0, window))
        self.horizon = nn.Parameter(torch.zeros(max(horizons) + 1, _WIDTH))
        self.mix = _layer(2 * _WIDTH + 1, _WIDTH, generator)
        self.heads = nn.ModuleDict({name: Head(blank, generator) for name, blank in Channels()})
        self.judge = _layer(_WIDTH, 2, generator)

    def forward(self, windows: Tensor, horizons: Tensor, generator: torch.Generator) -> Tensor:
        """Dropout is always on: the spread among samples is the predictor's uncertainty."""

        def dropped(values: Tensor) -> Tensor:
            return values * (torch.rand(values.shape, generator=generator) > _DROPOUT) / (1 - _DROPOUT)

        steps = self.embed(windows).tanh()
        summary = torch.cat([steps[:, -1], self.recency.softmax(0) @ steps], -1)
        reach = horizons[:, None] / (len(self.horizon) - 1) * 2 - 1
        return dropped((self.mix(torch.cat([dropped(summary), reach], -1)) + self.horizon[horizons]).tanh())

    def prospects(self, shared: Tensor) -> tuple[Tensor, Tensor]:
        """The chance of a commit, and the reward for each cycle of the horizon."""
        confidence, utility = self.judge(shared).unbind(-1)
        return confidence.sigmoid(), utility
