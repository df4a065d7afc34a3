"""Markets with a signal of known skill."""

import numpy as np
import pandas as pd

from tests.markets import panel_of


def planted(bars=300, symbols=30, skill=0.15, half_life=3, seed=0):
    """A signal, and closes on which `skill` is its correlation with the return after a delay of 1."""
    rng = np.random.default_rng(seed)
    signal = pd.DataFrame(rng.normal(0, 1, (bars + 100, symbols)))
    signal = (signal.ewm(halflife=half_life).mean() if half_life else signal)[100:]
    signal /= signal.to_numpy().std()
    shocks = (
        rng.normal(0, 1, signal.shape) + rng.normal(0, 0.5, (bars, 1)) + skill * signal.shift(2).fillna(0).to_numpy()
    )
    return np.ascontiguousarray(signal, "f4"), 50 * np.cumprod(1 + 0.02 * shocks, axis=0)


def planted_panel(**keys):
    signal, close = planted(**keys)
    return signal, panel_of(close=close)


def rough_panel(bars=260, symbols=30):
    """With sectors, volume, halts, locks, a late listing and a delisting."""
    signal, close = planted(bars, symbols)
    rng = np.random.default_rng(1)
    close[rng.random(close.shape) < 0.02] = close[:120, -1] = close[150:, 3] = close[100:110, 4] = np.nan
    card = {"sectors": {f"S{j:04}": "ABC"[j % 3] for j in range(symbols)}, "price_limit": 0.04}
    opening, volume = close * rng.lognormal(0, 0.005, close.shape), rng.lognormal(10, 0.5, close.shape).round()
    return signal, panel_of(card=card, close=close, open=opening, volume=volume)
