"""The predictor's network: one shared representation of a window and a horizon, and a typed head for each channel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from aqua_kit.agents.leap.guidance import MAX_SUPPORT, Channels, Guidance, Slot, slots

_WIDTH, _DROPOUT = 32, 0.2
_SIZE_WEIGHT, _RANGE_WEIGHT = 2.0, 4.0
"""In the loss, beside the classes: a wrong size, and a size outside its schema's range."""


def _layer(inputs: int, outputs: int, generator: torch.Generator) -> nn.Linear:
    # Not by torch's global generator, which is the user's.
    layer = nn.Linear(inputs, outputs, device="meta")
    layer.weight = nn.Parameter((torch.rand(outputs, inputs, generator=generator) * 2 - 1) * inputs**-0.5)
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


def _units(guidance: Guidance) -> list[tuple[Slot, str]]:
    """One for each tag of a set, and one for each other field but text."""
    return [(slot, tag) for slot in slots(type(guidance)) if slot.kind != "text" for tag in slot.tags or [""]]


def encode(guidance: Guidance) -> list[tuple[int, float]]:
    """Each unit as a class and a size from 0 to 1. Class 0 says nothing.

    A tag is added (1) or removed (2), with its support as the size. A level has a class of its own. A number is given
    (1), with its place in its range as the size.
    """
    coded = []
    for slot, tag in _units(guidance):
        value = getattr(guidance, slot.name)
        if slot.kind == "set":
            support = value.get(tag, 0)
            coded.append(((support > 0) + 2 * (support < 0), abs(support) / MAX_SUPPORT))
        elif value is None:
            coded.append((0, 0.0))
        else:
            level = 1 + (value - slot.low) * (slot.kind == "categorical")
            coded.append((int(level), (value - slot.low) / (slot.high - slot.low)))
    return coded


def features(guidance: Guidance) -> list[float]:
    """As an input: a tag's signed support, or whether a field is given and its size."""
    numbers = []
    for (slot, _), (kind, size) in zip(_units(guidance), encode(guidance), strict=True):
        numbers += [-size if kind == 2 else size] if slot.kind == "set" else [float(kind > 0), size]
    return numbers


class Head(nn.Module):
    """It can only name a tag or a level that its channel's schema has."""

    def __init__(self, blank: Guidance, generator: torch.Generator):
        super().__init__()
        self._units = _units(blank)
        counts = [{"set": 3, "numeric": 2}.get(slot.kind, int(slot.high - slot.low) + 2) for slot, _ in self._units]
        self._barred = torch.where(torch.arange(max(counts)) < torch.tensor(counts)[:, None], 0, -1e4)
        # A field counts the same however many tags it has.
        self._shares = torch.tensor([1 / (len(slot.tags) or 1) for slot, _ in self._units])
        self.layer = _layer(_WIDTH, len(counts) * (max(counts) + 1), generator)

    def forward(self, shared: Tensor) -> tuple[Tensor, Tensor]:
        """Each unit's log chances by class, and its size."""
        out = self.layer(shared).unflatten(-1, (len(self._units), -1))
        return (out[..., 1:] + self._barred).log_softmax(-1), out[..., 0] + 0.5

    def loss(self, shared: Tensor, target: Tensor) -> Tensor:
        (chances, sizes), classes = self(shared), target[..., :1].long()
        wrong_size = (classes[..., 0] > 0) * (sizes - target[..., 1]) ** 2
        out_of_range = (sizes - sizes.clamp(0, 1)) ** 2
        losses = _SIZE_WEIGHT * wrong_size + _RANGE_WEIGHT * out_of_range - chances.gather(-1, classes)[..., 0]
        return losses.mean(0) @ self._shares

    def decode(self, samples: Tensor) -> tuple[dict[str, Any], float]:
        """Raw guidance from samples of one representation, and how far the samples' chances deviate."""
        log_chances, sizes = self(samples)
        chances, told = log_chances.exp(), dict[str, Any]()
        likeliest = chances.mean(0).argmax(-1)
        for (slot, tag), kind, size in zip(self._units, likeliest.tolist(), sizes.mean(0).tolist(), strict=True):
            if kind and slot.kind == "set":
                told.setdefault(slot.name, {})[tag] = (1 if kind == 1 else -1) * max(round(size * MAX_SUPPORT), 1)
            elif kind and slot.kind == "categorical":
                told[slot.name] = int(slot.low) + kind - 1
            elif kind:
                told[slot.name] = round(slot.low + size * (slot.high - slot.low), 2)
        deviations = chances.std(0).gather(-1, likeliest[:, None])[:, 0]
        return told, float(deviations @ self._shares / self._shares.sum())


class Network(nn.Module):
    def __init__(self, inputs: int, window: int, horizons: Sequence[int], generator: torch.Generator):
        super().__init__()
        self.embed = _layer(inputs, _WIDTH, generator)
        self.recency = nn.Parameter(torch.linspace(-1, 0, window))
        self.horizon = nn.Parameter(torch.zeros(max(horizons) + 1, _WIDTH))
        # What a window foretells depends on how far ahead one looks, so each horizon weighs it in its own way.
        self.gains = nn.Parameter(torch.rand(max(horizons) + 1, 2 * _WIDTH, generator=generator) * 2)
        self.mix = _layer(2 * _WIDTH + 1, _WIDTH, generator)
        self.judge = _layer(_WIDTH, 2, generator)
        self.heads = {name: Head(blank, generator) for name, blank in Channels()}
        for name, head in self.heads.items():
            self.add_module(name, head)

    def forward(self, windows: Tensor, rows: Tensor, horizons: Tensor, generator: torch.Generator) -> Tensor:
        """Each of `rows` picks a window. Dropout is always on: the spread among samples is the uncertainty."""

        def dropped(values: Tensor) -> Tensor:
            return values * ((torch.rand(values.shape, generator=generator) > _DROPOUT) / (1 - _DROPOUT))

        steps = self.embed(windows).tanh()
        summary = torch.cat([steps[:, -1], self.recency.softmax(0) @ steps], -1).index_select(0, rows)
        summary = summary * self.gains.index_select(0, horizons)
        reach = horizons[:, None] / (len(self.horizon) - 1) * 2 - 1
        mixed = self.mix(torch.cat([dropped(summary), reach], -1)) + self.horizon.index_select(0, horizons)
        return dropped(mixed.tanh())

    def prospects(self, shared: Tensor) -> tuple[Tensor, Tensor]:
        """The chance of a commit, and the reward for each cycle of the horizon."""
        confidence, utility = self.judge(shared).unbind(-1)
        return confidence.sigmoid(), utility
