"""Small synthetic markets for tests."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the real panels are not beside the checkout")


def long_frame(times=None, **grids):
    """A long table from bars × symbols arrays."""
    bars, symbols = np.shape(next(iter(grids.values())))
    times = pd.bdate_range("2015-01-01", periods=bars) if times is None else times
    index = pd.MultiIndex.from_product([times, [f"S{j:04}" for j in range(symbols)]], names=["timestamp", "symbol"])
    return pd.DataFrame({name: np.ravel(grid) for name, grid in grids.items()}, index=index).reset_index()


def panel_of(times=None, card=None, **grids):
    """A panel of the given fields. One-dimensional ones are a single symbol, and `close` defaults to 1."""
    grids = {name: np.array(grid, float).reshape(len(grid), -1) for name, grid in grids.items()}
    grids.setdefault("close", np.ones_like(next(iter(grids.values()))))
    return aq.read_panel(long_frame(times, **grids), **{"min_coverage": 0} | (card or {}))


def walk(bars, symbols, seed=0, reversal=0.0):
    """Prices with no drift. With `reversal`, that share of each return is undone two bars later."""
    shocks = np.random.default_rng(seed).normal(0, 0.02, (bars, symbols))
    shocks[2:] -= reversal * shocks[:-2].copy()
    return 50 * np.cumprod(1 + shocks, axis=0)


def ohlcv(bars, symbols, seed=0, reversal=0.0, times=None):
    rng, close = np.random.default_rng(seed + 1), walk(bars, symbols, seed, reversal)
    opening = np.vstack([close[:1], close[:-1]]) * np.exp(rng.normal(0, 0.005, close.shape))
    high, low = np.maximum(opening, close) * rng.uniform(1, 1.01, close.shape), np.minimum(opening, close) * 0.995
    volume = rng.lognormal(10, 0.5, close.shape).round()
    return long_frame(times, open=opening, high=high, low=low, close=close, volume=volume)
