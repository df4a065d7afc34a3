"""The check of a forecaster. Its fits read only labels that have ended, so only `predict` could see a later bar."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aqua_kit.forecast.learners import as_bytes
from aqua_kit.forecast.plugins import PluginLearner, as_deviations
from aqua_kit.market.panel import Panel
from aqua_kit.plugin_checks.probe import Array, Probe
from aqua_kit.plugins.plugin import Plugin

_FITTED_ROWS, _BARS, _SYMBOLS, _INPUTS = 2_000, 40, 8, 40


def check_forecaster(plugin: Plugin, panel: Panel) -> Plugin:
    """On random inputs with a strong signal, so that even a cautious model has something to predict."""
    rng, times = np.random.default_rng(0), panel.times[-_BARS:]
    rows = as_deviations(as_bytes(rng.normal(size=(_FITTED_ROWS + len(times) * _SYMBOLS, _INPUTS))))
    fitted, later = rows[:_FITTED_ROWS], rows[_FITTED_ROWS:].reshape(len(times), _SYMBOLS, _INPUTS)
    target = fitted[:, 0] + fitted.mean(axis=1) * 3 + rng.normal(0, 0.3, len(fitted))

    def probe_of_a_fit() -> Probe:
        learner = PluginLearner(plugin, 0)
        fitting = Probe(plugin, _copies, lambda given, _: np.asarray(learner.fit_values(*given)), str)  # type: ignore[func-returns-value]
        fitting.values([fitted, target])
        return replace(
            fitting,
            call=lambda given, shape: learner.predict_values(given[0].reshape(-1, _INPUTS)).reshape(shape),
            bar_name=lambda bar: panel.calendar.stamp(times[bar]),
            tolerance=1e-4,
        )

    probe = probe_of_a_fit()
    probe.check_repeats(probe.check([later], gaps=False), probe_of_a_fit().values([later]))
    return plugin


def _copies(inputs: Sequence[Array]) -> list[Array]:
    return [it.copy() for it in inputs]
