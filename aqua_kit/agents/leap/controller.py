"""The controller: it leaps as far as it may, and commits a leap only once the gates have verified it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.advice import review
from aqua_kit.agents.leap.cycle import Crew
from aqua_kit.agents.leap.gate import FORECASTS, Gates
from aqua_kit.agents.leap.guidance import Channels
from aqua_kit.agents.leap.history import LeapHistory, pace
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.agents.loop import Fill, Loop
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.storage import digest

_LEAPS_IN_A_ROW = 2
"""Then comes an ordinary cycle, or the predictor would have no fresh guidance to learn from."""


@dataclass(frozen=True)
class Prediction:
    option: m.Option
    bundle: Mapping[str, Mapping[str, Any]]
    """By recipient. Nothing about it is trusted before L1."""

    @classmethod
    def of(
        cls, option: m.Option, channels: Channels, parent: str, yields: Mapping[str, float] | None = None
    ) -> "Prediction":
        told, header = channels.model_dump(mode="json"), {"parent": parent, "horizon": option.horizon}
        bundle: dict[str, dict[str, Any]] = {
            miner: header | {"advice": told[f"{side}_advice"], "brief": told[f"{side}_brief"]}
            for side, miner in {"alpha": m.ALPHA_MINER, "metric": m.METRIC_MINER}.items()
        }
        bundle[m.ALPHA_MINER]["yields"] = dict(yields or {})
        return cls(option, bundle)


class Predicts(Protocol):
    def predict(self, history: LeapHistory, horizons: Sequence[int]) -> list[Prediction]: ...


def farthest(predictions: Sequence[Prediction], settings: Leaping) -> Prediction | None:
    admissible = (
        it
        for it in predictions
        if it.option.confidence >= settings.min_confidence
        and it.option.uncertainty <= settings.max_uncertainty
        and it.option.saving > 0
    )
    return max(admissible, key=lambda it: it.option.horizon, default=None)


def open_search(ledger: Ledger, history: LeapHistory, charter: m.Charter, fill: Fill = id) -> Loop:
    """Commit the opening unless it is on record, and bring `history` up to date with the ledger."""

    def opening(transaction: Transaction) -> None:
        transaction.send(m.CONTROLLER, m.LIBRARY, charter)
        fill(transaction)

    loop = Loop(ledger, history)
    loop.step("opening", opening)
    loop.catch_up()
    return loop


class Controller:
    def __init__(self, crew: Crew, predictor: Predicts, ledger: Ledger, seed: int):
        self._crew, self._predictor, self._seed, self._settings = crew, predictor, seed, crew.settings
        charter = m.Charter(seal=crew.evaluator.seal, pool=crew.start.ledger, seed=seed, settings=crew.settings)
        self.history = LeapHistory()
        self._loop = open_search(ledger, self.history, charter, crew.open)

    def run(self, on_step: Callable[[LeapHistory], object] = id) -> LeapHistory:
        while self.history.state.cycle < self._settings.cycles:
            self.step()
            on_step(self.history)
        return self.history

    def step(self) -> None:
        history = self.history
        seed = f"{self._seed}/step-{len(history.steps)}"
        # A counter would show an evaluator, by its gaps, where leaps were rolled back.
        transaction = self._loop.begin(f"step-{digest(seed)[:12]}")
        gates = Gates(self._settings, history.state, pace(history.steps), self._crew.parse)
        chosen = None
        if horizons := self._horizons():
            predictions = self._predictor.predict(history, horizons)
            outlook = m.Outlook(options=[it.option for it in predictions])
            transaction.send(m.PREDICTOR, m.CONTROLLER, outlook, speculative=True)
            chosen = farthest(predictions, self._settings)
        fault = self._leap(transaction, gates, chosen, seed) if chosen else None
        passes = [] if chosen else self._cycle(transaction, gates, seed)
        state = history.state if fault else history.state.after(transaction.packets)
        outcome = m.Outcome(
            leap=chosen.option if chosen else None,
            fault=fault,
            passes=passes,
            parent=history.state.hash,
            state=state.hash,
        )
        transaction.send(m.CONTROLLER, m.PREDICTOR, outcome)
        self._loop.end(transaction, roll_back=bool(fault))

    def _horizons(self) -> list[int]:
        steps, settings = self.history.steps, self._settings
        if len(steps) < settings.warmup or not steps[-1].committed:
            return []
        if not any(step.ordinary for step in steps[-_LEAPS_IN_A_ROW:]):
            return []
        return [horizon for horizon in settings.horizons if self.history.state.cycle + horizon <= settings.cycles]

    def _leap(self, transaction: Transaction, gates: Gates, chosen: Prediction, seed: str) -> m.Fault | None:
        """The work stops at the first fault, so a costlier gate never runs after a cheaper one has failed."""
        horizon = chosen.option.horizon
        if fault := gates.bundle(chosen.bundle, horizon):
            return fault
        for miner, contract in FORECASTS.items():
            transaction.send(m.PREDICTOR, miner, contract.model_validate(chosen.bundle[miner]), speculative=True)
        for gate in self._crew.work(transaction, gates.parent, self.history.tried, seed):
            if fault := gates.check(gate, transaction.packets, horizon):
                return fault
        return None

    def _cycle(self, transaction: Transaction, gates: Gates, seed: str) -> list[int]:
        """Gives the horizons at which the gate would have passed it, from which confidence is first learnt."""
        reporter, packets = self._crew.reporter, transaction.packets
        advice = reporter.advise(transaction, review(self.history.trajectory, gates.parent))
        transaction.send(m.REPORTER, m.ALPHA_MINER, m.AlphaAdvice(guidance=advice.alpha), reporter.origin)
        transaction.send(m.REPORTER, m.METRIC_MINER, m.MetricAdvice(guidance=advice.metric), reporter.origin)
        for _ in self._crew.work(transaction, gates.parent, self.history.tried, seed):
            pass
        if not self._settings.horizons or gates.consistency(packets) or gates.risk(packets):
            return []
        reached = gates.parent.after(packets).quality
        return [horizon for horizon in self._settings.horizons if not gates.quality(reached, horizon)]
