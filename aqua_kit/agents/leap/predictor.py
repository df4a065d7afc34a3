"""The predictor: what the miners would be told over the next k cycles, which drafts would pay, and a leap's chances."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import tanh
from typing import Any

import torch

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.controller import Prediction
from aqua_kit.agents.leap.guidance import Channels, accumulate, aggregate
from aqua_kit.agents.leap.history import LeapHistory, Step
from aqua_kit.agents.leap.network import Network, encode, features
from aqua_kit.agents.leap.panels import useful_merit
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.agents.leap.skills import Skills
from aqua_kit.agents.leap.yields import fit_yields, parts
from aqua_kit.forecast.network.adamw import AdamW
from aqua_kit.forecast.network.ensemble import one_thread
from aqua_kit.formula.tree import Node
from aqua_kit.storage import digest

_WINDOW, _CORPUS = 6, 128
"""In committed steps: what it reads, and how far back it learns from."""
_CANDIDATES = 1_000
"""The most that the yields are learnt from."""
_REFIT_EVERY = 12
_EPOCHS, _LEARNING_RATE, _DECAY = 80, 0.03, 0.1
_SAMPLES = 32
_ORDINARY_WEIGHT = 0.25
"""The sample weight of an ordinary cycle's result at the gate. A real leap's is 1."""


class Predictor:
    """It is fitted afresh every few steps on the ledger up to there, so it needs no state of its own to resume."""

    def __init__(self, settings: Leaping, seed: int, parse: Callable[[str], Node]):
        self._settings, self._seed = settings, seed
        self._parts = lru_cache(2 * _CANDIDATES)(lambda text, revised: parts(parse(text), revised))
        self._fitted: tuple[int, Network] | None = None

    def predict(self, history: LeapHistory, horizons: Sequence[int]) -> list[Prediction]:
        steps, trajectory = history.steps, history.trajectory
        known = len(steps) - (len(steps) - self._settings.warmup) % _REFIT_EVERY
        skills, window = Skills(steps), torch.tensor([_window([_token(step) for step in trajectory[-_WINDOW:]])])
        latest = accumulate(step.channels for step in trajectory[-_WINDOW:])
        predictions, yields = [], self._yields(trajectory)
        with one_thread():
            if self._fitted is None or self._fitted[0] != known:
                self._fitted = known, self._fit(steps[:known])
            network, generator = self._fitted[1], self._generator("predict", len(steps))
            for horizon in horizons:
                with torch.no_grad():
                    samples = network(window, torch.full([_SAMPLES], 0), torch.full([_SAMPLES], horizon), generator)
                    confidence, utility = network.prospects(samples)
                    decoded = {name: head.decode(samples) for name, head in network.heads.items()}
                # The aggregator clips each number to its range, and text is the latest that was committed.
                told = {name: aggregate(type(it), [decoded[name][0] | {"note": it.note}]) for name, it in latest}
                channels, used = skills.applied(Channels.model_validate(told))
                deviation = sum(deviation for _, deviation in decoded.values()) / len(decoded)
                option = m.Option(
                    horizon=horizon,
                    confidence=round(skills.calibrated(float(confidence.mean()), horizon), 3),
                    uncertainty=round(max(deviation, float(confidence.std())), 3),
                    saving=round(float(utility.mean()) * horizon, 2) + 0.0,
                    skills=used,
                )
                predictions.append(Prediction.of(option, channels, history.state.hash, yields))
        return predictions

    def _yields(self, trajectory: Sequence[Step]) -> dict[str, float]:
        scored = [pair for step in trajectory for pair in step.candidates][-_CANDIDATES:]
        described = [self._parts(it.formula, it.revised) for it, _ in scored]
        return fit_yields(described, [useful_merit(it) for _, it in scored])

    def _fit(self, steps: Sequence[Step]) -> Network:
        horizons, generator = self._settings.horizons, self._generator("fit", len(steps))
        trajectory = [step for step in steps if step.committed]
        tokens = [_token(step) for step in trajectory]
        first = max(len(trajectory) - _CORPUS, 1)

        # Direct targets: one prefix with the sum of the next k ordinary cycles, and never a chain of forecasts.
        taught: list[tuple[int, int, Channels]] = []
        for at in range(first, len(trajectory)):
            ahead = [step.channels for step in trajectory[at:] if step.ordinary]
            if trajectory[at].ordinary:
                taught += [(at, k, accumulate(ahead[:k])) for k in horizons if k <= len(ahead)]
        # Rollbacks are here, though they are no part of the trajectory.
        judged: list[tuple[int, int, bool, float]] = []
        at = 0
        for step in steps:
            if at >= first and (leap := step.outcome.leap):
                judged.append((at, leap.horizon, step.committed, 1))
            elif at >= first:
                judged += [(at, k, k in step.outcome.passes, _ORDINARY_WEIGHT) for k in horizons]
            at += step.committed

        rows: list[Any] = [*taught, *judged]
        windows = torch.tensor([_window(tokens[:at]) for at in range(first, len(tokens) + 1)])
        places, asked = torch.tensor([row[0] - first for row in rows]), torch.tensor([row[1] for row in rows])
        targets = {name: torch.tensor([encode(getattr(row[2], name)) for row in taught]) for name, _ in Channels()}
        passed, weights = torch.tensor([row[2:] for row in judged], dtype=torch.float32).T
        # A commit saves k - 1 cycles, and a rollback wastes one.
        rewards, weights = passed - 1 / asked[len(taught) :], weights / weights.sum()

        network = Network(windows.shape[-1], _WINDOW, horizons, generator)
        optimizer = AdamW(network.parameters(), _DECAY)
        for epoch in range(_EPOCHS):
            content, prospects = network(windows, places, asked, generator).split([len(taught), len(judged)])
            confidence, utility = network.prospects(prospects)
            loss = 2 * weights @ (confidence - passed) ** 2 + weights @ (utility - rewards) ** 2
            for name, head in network.heads.items():
                loss = loss + head.loss(content, targets[name])
            loss.backward()
            optimizer.step(_LEARNING_RATE * (1 + math.cos(math.pi * epoch / _EPOCHS)) / 2)
        return network

    def _generator(self, *address: object) -> torch.Generator:
        return torch.Generator().manual_seed(int(digest([self._seed, *address])[:15], 16))


def _token(step: Step) -> list[float]:
    """A committed step: what the miners were told, what they now go by, and what came of it."""
    state, parent = step.state, step.parent
    told = [*(guidance for _, guidance in step.channels), state.alpha_guidance, state.metric_guidance]
    return [
        *(number for guidance in told for number in features(guidance)),
        float(not step.ordinary),
        step.admitted / 3,
        tanh(200 * (state.quality.factors - parent.quality.factors)),
        tanh(5 * (state.quality.portfolio - parent.quality.portfolio)),
    ]


def _window(tokens: list[list[float]]) -> list[list[float]]:
    return ([tokens[0]] * _WINDOW + tokens)[-_WINDOW:]
