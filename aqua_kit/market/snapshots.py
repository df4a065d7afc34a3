"""Fields that were made from one snapshot of today's figures and spread over the past.

A P/E from today's earnings and each day's price says, on an old bar, how far the price has yet to go. The sign of one
is that the figure behind it never changes: for each symbol, the field is a constant times a power of the price.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from aqua_kit.market.columns import PRICES
from aqua_kit.market.panel import Panel

_LEAST_SPAN = pd.Timedelta(days=120)
"""Longer than a quarter, in which honest figures change."""
_BARS, _SYMBOLS, _MIN_VALUES = 2_000, 200, 30


def snapshots(panel: Panel, fields: Iterable[str]) -> dict[str, str]:
    """The reason to suspect each such field."""
    if panel.times[-1] - panel.times[0] < _LEAST_SPAN:
        return {}
    sample = slice(None, None, -(-len(panel.times) // _BARS)), slice(None, None, -(-len(panel.symbols) // _SYMBOLS))
    prices = [_logarithm(pd.DataFrame(grid[sample], dtype=float)) for grid in (panel.grid("close"), panel.traded_price)]
    reasons = {}
    for field in (it for it in fields if it not in (*PRICES, "volume")):
        values = pd.DataFrame(panel.grid(field)[sample], dtype=float)
        values = values.loc[:, values.count() >= _MIN_VALUES]
        if (values.nunique() == 1).all() and values.mean().nunique() > 1:
            reasons[field] = "never changes for any symbol, as if today's value had been copied to every bar"
        elif any(_fixed(_logarithm(values), sign * price) for price in prices for sign in (1, -1)):
            reasons[field] = "moves with the price alone, as if today's earnings, book value or shares had made it"
    return reasons


def _logarithm(values: pd.DataFrame) -> pd.DataFrame:
    return np.log(values.abs().where(values != 0))


def _fixed(values: pd.DataFrame, prices: pd.DataFrame) -> bool:
    """Whether most symbols have a ratio to the price that never moves, and the ratio differs between them."""
    ratios = (values - prices).loc[:, lambda it: it.count() >= _MIN_VALUES]
    spread = ratios.std()
    # Rounding is noise about a level. A new figure is a step, which widens the spread far more than the changes.
    steady = (spread < 1e-4) | ((spread < 2 * ratios.diff().std()) & (spread < 0.2 * prices[ratios.columns].std()))
    return bool(steady.mean() > 0.8 and ratios.mean()[steady].std() > 0.05)
