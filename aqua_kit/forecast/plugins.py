"""A plug-in forecaster as one more learner. It is fitted again wherever it is needed, and never stored."""

from typing import Any, Self

import numpy as np

from aqua_kit.forecast.learners import UNIT, Rows, Values
from aqua_kit.plugins.plugin import Plugin

MIN_ROWS = 200
ROW_BY_ROW = "Predict each row from that row alone, with statistics that `fit` has kept."
_ROWS_AT_ONCE, _SCALING_ROWS = 2**16, 5_000


class PluginLearner:
    def __init__(self, plugin: Plugin, seed: int):
        self._plugin = plugin
        with plugin.running() as make:
            self._model = make(**dict.fromkeys(plugin.parameters, seed))
            if hasattr(self._model, "get_params"):
                unseeded = (key for key, it in self._model.get_params().items() if it is None)
                self._model.set_params(**{key: seed for key in unseeded if key.split("__")[-1] == "random_state"})
        if lacking := [name for name in ("fit", "predict") if not callable(getattr(self._model, name, None))]:
            raise plugin.fault(f"gave a {type(self._model).__name__}, which has no {lacking[0]} method.")

    def fit(self, rows: Rows, target: Values, bar: str) -> Self:
        """`rows` are in order of time, and `bar` names the refit."""
        self.fit_values(as_deviations(rows), target.astype(float))
        sample = rows[:: len(rows) // _SCALING_ROWS + 1]
        fitted, early = (self.predict_values(as_deviations(it)) for it in (sample, sample[: len(sample) // 4]))
        self._centre, self._deviation = fitted.mean(), fitted.std()
        # On the few rows of its first check, a cautious model may have predicted a constant, which hides any leak.
        if not np.allclose(early, fitted[: len(early)], 1e-5, 1e-3 * self._deviation):
            raise self._plugin.fault(
                f"looks ahead. As refitted at {bar}, its forecasts change when later rows are cut off. {ROW_BY_ROW}"
            )
        return self

    def predict(self, rows: Rows) -> Values:
        """In deviations of what it gave on the rows that it was fitted to, since a model need not have our scale."""
        out = np.zeros(len(rows), np.float32)
        for at in range(0, len(rows) * (self._deviation > 1e-12), _ROWS_AT_ONCE):
            part = slice(at, at + _ROWS_AT_ONCE)
            out[part] = (self.predict_values(as_deviations(rows[part])) - self._centre) / self._deviation
        return out

    def fit_values(self, inputs: Values, target: Values) -> None:
        with self._plugin.running():
            self._model.fit(inputs, target)

    def predict_values(self, inputs: Values) -> Values:
        with self._plugin.running():
            forecasts: Any = np.asarray(self._model.predict(inputs), float)
        if forecasts.shape not in ((len(inputs),), (len(inputs), 1)):
            raise self._plugin.fault(f"predicted an array of shape {forecasts.shape} for {len(inputs):,} rows.")
        if not np.isfinite(forecasts).all():
            raise self._plugin.fault("predicted a missing or infinite value. Give 0 where it has no view.")
        return forecasts.ravel()


def as_deviations(rows: Rows) -> Values:
    return np.ascontiguousarray(rows, float) / UNIT
