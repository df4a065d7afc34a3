"""A dual loop small enough for tests, and forecasters that say what a test wants."""

from contextlib import closing
from dataclasses import replace

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.controller import Controller, Prediction
from aqua_kit.agents.leap.guidance import Channels
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.ledger.journal import Ledger

SMALL = {"cycles": 12, "candidates": 4, "holdings": 6, "warmup": 3, "max_horizon": 4}
LENIENT = {"tolerance": 1, "max_severity": "critical"}


class Scripted:
    def __init__(self, channels=None, tamper=lambda bundle: bundle, yields=None, **option):
        self.channels, self.tamper, self.yields = channels or Channels(), tamper, yields
        self.option = {"confidence": 0.9, "uncertainty": 0.0, "saving": 1.0} | option

    def predict(self, history, horizons):
        option = m.Option(**{"horizon": max(horizons)} | self.option)
        honest = Prediction.of(option, self.channels, history.state.hash, self.yields)
        return [replace(honest, bundle=self.tamper(honest.bundle))]


def settings_of(**settings):
    return Leaping.model_validate(SMALL | settings)


def one_leap(start, crew, forecaster, then=0):
    """The history and the ledger after a leap from `start`, a ledger whose warm-up is done, and `then` more steps."""
    with closing(Ledger(m.PROTOCOL, earlier=start.packets)) as ledger:
        controller = Controller(crew, forecaster, ledger, 0)
        for _ in range(1 + then):
            controller.step()
    return controller.history, ledger
