"""A seeded market of perpetual futures, with planted effects or none.

Without an effect, each log return is symmetric about zero whatever came before, though tails are fat, volatility
clusters, and volume, flow, open interest and basis all move with the same bar's return.
"""

from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, StrictInt, model_validator

from aqua_kit.storage import Record

SYNTHETIC = "synthetic"
_MAX_CELLS = 20_000_000
_VOLATILITY = 0.01
"""Of one bar. It is low so that compounding, which favours volatile symbols in the mean, stays negligible."""

Effect = Literal["reversal", "momentum", "order_flow", "basis", "weak_rebound", "informed_trend"]
Array = NDArray[np.float64]


class Synthetic(Record):
    seed: StrictInt = Field(0, ge=0, description="Random seed of the market")
    symbols: StrictInt = Field(50, ge=1, le=10_000, description="Number of symbols")
    bars: StrictInt = Field(2_500, ge=2, le=500_000, description="Number of bars")
    bar_minutes: StrictInt = Field(60, ge=1, le=1_440, description="Bar size in minutes. The market never closes")
    effects: dict[Effect, Annotated[float, Field(ge=-0.3, le=0.3)]] = Field(
        {},
        description="Planted effects and their strengths, such as `{reversal: 0.05}`. A signal of one standard "
        "deviation adds that many volatilities to a bar's expected return",
    )

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.symbols * self.bars > _MAX_CELLS:
            raise ValueError(f"symbols × bars is over the limit of {_MAX_CELLS:,}")
        return self


def _persistent(shocks: Array, half_life: float) -> Array:
    """An autoregression with the variance of its shocks."""
    from scipy.signal import lfilter  # slow to import

    keep = 0.5 ** (1 / half_life)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks, axis=0)


def generate(market: Synthetic) -> pd.DataFrame:
    rng, shape = np.random.default_rng(market.seed), (market.bars, market.symbols)

    def noise(columns: int = market.symbols) -> Array:
        return rng.standard_normal((market.bars, columns))

    def fat(columns: int) -> Array:
        return rng.standard_t(5, (market.bars, columns)) * np.sqrt(3 / 5)

    # In a crash of open interest, longs or shorts are forced out, so the price jumps either way.
    crash = rng.random(shape) < 1 / 150
    shock = fat(market.symbols) + 2 * crash * rng.choice([-1, 1], shape)
    volatility = _VOLATILITY * np.exp(0.3 * _persistent(noise(), 30) + 0.2 * _persistent(noise(1), 60))
    flow = 0.5 * shock + np.sqrt(0.75) * noise()
    basis = _persistent(0.3 * shock + np.sqrt(0.91) * noise(), 10)
    after_crash = pd.DataFrame(crash).rolling(10, min_periods=1).max().to_numpy()
    signals: dict[Effect, Array] = {
        "reversal": -_persistent(shock, 3),
        "momentum": _persistent(shock, 40),
        "order_flow": _persistent(flow, 3),
        "basis": -basis,
        # After a crash, a rise that taker flow does not confirm is given back.
        "weak_rebound": -2 * after_crash * np.maximum(_persistent(shock - flow, 2), 0),
        # A move goes on if takers were buying ten bars earlier, and turns if they were selling. Neither predicts alone.
        "informed_trend": _persistent(shock, 3) * np.pad(_persistent(flow, 5), [(10, 0), (0, 0)])[: market.bars],
    }
    drift = np.zeros(shape)
    for effect, strength in sorted(market.effects.items()):
        # A signal at t moves the return that ends at t + 2: the first one that a delay of 1 can earn.
        drift[2:] += strength * signals[effect][:-2]

    common = 0.6 * _VOLATILITY * fat(1)
    close = 100 * np.exp(np.cumsum(volatility * (shock + drift) + common, axis=0))
    opening = np.vstack([close[:1], close[:-1]]) * np.exp(0.1 * volatility * noise())
    high = np.maximum(opening, close) * np.exp(0.4 * volatility * np.abs(noise()))
    low = np.minimum(opening, close) * np.exp(-0.4 * volatility * np.abs(noise()))
    traded = 1e8 * volatility * np.exp(rng.normal(size=market.symbols) + 0.3 * (np.abs(shock) + noise()) + crash)
    volume = traded / (low + (high - low) * rng.uniform(0.25, 0.75, shape))
    fields = {
        "open": opening,
        "high": high,
        "low": low,
        "close": close,
        "volume": volume,
        "quote_volume": traded,
        "taker_buy_volume": volume * (0.5 + 0.5 * np.tanh(0.15 * flow)),
        "open_interest": 1e6 * np.exp(0.12 * _persistent(noise() - 10 * crash, 200)),
        "basis": 5e-4 * basis,
        "long_short_ratio": np.exp(0.2 * _persistent(noise() - 0.3 * shock, 50)),
    }
    times = pd.date_range("2000-01-01", periods=market.bars, freq=f"{market.bar_minutes}min", tz="UTC", unit="us")
    index = pd.MultiIndex.from_product(
        [times, [f"SYN{j:04}" for j in range(market.symbols)]], names=["timestamp", "symbol"]
    )
    return pd.DataFrame({name: grid.ravel() for name, grid in fields.items()}, index=index)
