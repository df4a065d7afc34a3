"""The controller: one writer, which leaps as far as it may, and commits a leap only once it has been verified.

Each step is a function of the ledger before it, so a resumed run is the same loop.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.advice import review
from aqua_kit.agents.leap.cycle import Crew
from aqua_kit.agents.leap.gate import FORECASTS, Gates, standing
from aqua_kit.agents.leap.guidance import Channels
from aqua_kit.agents.leap.history import LeapHistory
from aqua_kit.agents.leap.settings import Leaping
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
    def of(cls, option: m.Option, channels: Channels, parent: str) -> "Prediction":
        told, header = channels.model_dump(mode="json"), {"parent": parent, "horizon": option.horizon}
        bundle = {
            miner: header | {"advice": told[f"{side}_advice"], "brief": told[f"{side}_brief"]}
            for side, miner in {"alpha": m.ALPHA_MINER, "metric": m.METRIC_MINER}.items()
        }
        return cls(option, bundle)


class Forecaster(Protocol):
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


def open_ledger(ledger: Ledger, charter: m.Charter, fill: Callable[[Transaction], object] = id) -> None:
    if not ledger.packets:
        transaction = ledger.begin("opening")
        transaction.send(m.CONTROLLER, m.LIBRARY, charter)
        fill(transaction)
        ledger.commit(transaction)


class Controller:
    def __init__(self, crew: Crew, forecaster: Forecaster, ledger: Ledger, seed: int, pool: Factors):
        self._crew, self._forecaster, self._ledger, self._seed = crew, forecaster, ledger, seed
        self._settings = crew.settings
        charter = m.Charter(seal=crew.evaluator.seal, pool=pool.ledger, seed=seed, settings=crew.settings)
        open_ledger(ledger, charter, lambda transaction: crew.open(transaction, pool))
        self.history = LeapHistory(ledger.packets)

    def run(self, on_step: Callable[[LeapHistory], object] = id) -> LeapHistory:
        while self.history.state.cycle < self._settings.cycles:
            self.step()
            on_step(self.history)
        return self.history

    def step(self) -> None:
        history, ledger = self.history, self._ledger
        seed = f"{self._seed}/step-{len(history.steps)}"
        # A counter would show an evaluator, by its gaps, where leaps were rolled back.
        transaction = ledger.begin(f"step-{digest(seed)[:12]}", [self._cause()])
        level, pace = standing(history)
        gates = Gates(self._settings, history.state, level, pace, self._crew.parse)
        chosen = None
        if horizons := self._horizons():
            predictions = self._forecaster.predict(history, horizons)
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
        history.apply(ledger.roll_back(transaction) if fault else ledger.commit(transaction))

    def _cause(self) -> str:
        return next(packet.address for packet in reversed(self._ledger.packets) if packet.status == "committed")

    def _horizons(self) -> list[int]:
        steps, settings = self.history.steps, self._settings
        if len(steps) < settings.warmup or not steps[-1].committed:
            return []
        if not any(step.ordinary for step in steps[-_LEAPS_IN_A_ROW:]):
            return []
        return [horizon for horizon in settings.horizons if self.history.state.cycle + horizon <= settings.cycles]

    def _leap(self, transaction: Transaction, gates: Gates, chosen: Prediction, seed: str) -> m.Fault | None:
        """The work stops at the first fault, so a dearer level never runs after a cheaper one has failed."""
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
