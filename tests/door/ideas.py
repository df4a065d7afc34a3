"""A market with two effects, of which the tiny built-in search can know only one."""

import numpy as np

from tests.markets import ohlcv

SETTINGS = {
    "label": {"horizon": 1},
    "workers": 1,
    "mine": {"runs": 1, "pipelines": 3, "in_flight": 2, "candidates": 4, "goal": "Why S0003 fell on 2015-06-01"},
}


def market(seed=0):
    """`tip - echo` tells part of a later return, and each field alone is mostly noise."""
    bars, rng = ohlcv(500, 20, seed, reversal=0.2), np.random.default_rng(seed + 2)
    later = bars.groupby("symbol")["close"].transform(lambda close: close.pct_change().shift(-2)).fillna(0)
    echo = rng.normal(0, 5, len(bars))
    return bars.assign(echo=echo, tip=echo + later + rng.normal(0, 0.15, len(bars)))


BARS = market()
GOOD = {"hypothesis": "Tips come true.", "formula": "tip - echo", "mechanism": "tips", "reason": "Someone knows."}
NOISE = {"hypothesis": "Echoes rise.", "formula": "ts_delta(echo, 3)"}
DIFF = {"hypothesis": "It learns too slowly.", "diff": {"optim.lr": 0.004}}
