"""Ticks: the steps in which prices are quoted. Traded prices lie on them, and adjusted prices do not."""

import numpy as np
from numpy.typing import NDArray

CENT = 0.01
_COARSE = (1_000, 500, 100, 50, 10, 5, 1, 0.5, 0.1, 0.05)
_FINE = (CENT, 0.001, 0.0001)
_ROUNDING = 3e-7
"""Relative error of one float32 over another."""
_SAMPLE = 20_000


def on_tick(values: NDArray[np.floating], tick: float) -> bool:
    """Whether nearly all values are whole multiples of `tick`. Values too large to show it in float32 don't count."""
    return share_on_tick(values, tick) >= 0.97


def share_on_tick(values: NDArray[np.floating], tick: float) -> float:
    """Up to a fifth of any values lie on it by chance. 0 if most are too large to show it."""
    steps = np.abs(values[:: len(values) // _SAMPLE + 1].astype(np.float64)) / tick
    steps = steps[steps > 0]
    clear = steps[steps * _ROUNDING < 0.1]
    return float((np.abs(clear - clear.round()) <= clear * _ROUNDING).mean()) if len(clear) > len(steps) / 4 else 0


def tick_of(prices: NDArray[np.floating]) -> float | None:
    """The largest tick that the prices lie on, if any. A few round prices don't show one larger than a cent."""
    many = len(np.unique(prices[np.isfinite(prices)][:_SAMPLE])) >= 30
    return next((tick for tick in _COARSE * many + _FINE if on_tick(prices, tick)), None)
