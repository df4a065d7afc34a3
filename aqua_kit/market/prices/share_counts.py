"""Splits that only the number of shares shows: it multiplies on the bar on which the price divides."""

import numpy as np

from aqua_kit.market.prices.events import LARGE
from aqua_kit.market.prices.history import Array, History
from aqua_kit.market.rows import Rows

_COUNTS = (
    *("shrout", "shares_outstanding", "sharesoutstanding", "outstanding_shares", "shares_out", "shares", "cshoc"),
    *("total_share", "total_shares", "outstanding_share", "总股本"),
)
_MARKET_VALUES = ("market_cap", "marketcap", "mkt_cap", "mktcap", "mcap", "cur_mkt_cap", "dlycap", "total_mv", "总市值")
_DENOMINATORS = (1, 2, 3, 4, 5, 10)
_SLACK = 0.002
"""In logs. Buy-backs and rounding move a count this much."""


def share_column(rows: Rows) -> str | None:
    return next((name for name in _COUNTS + _MARKET_VALUES if name in rows.values), None)


def split_steps(history: History, column: str, moves: Array) -> Array:
    """The log of each split's ratio, and 0 elsewhere. `moves` include the actions that other columns tell of."""
    shares = history.positive(column)
    if column in _MARKET_VALUES:
        shares = shares / history.positive("close" if "close" in history.rows.values else history.price)
    changes = history.changes(np.log(shares))
    at = np.flatnonzero((np.abs(changes) > LARGE) & (np.abs(moves + changes) < np.abs(changes) / 4))
    if column in _MARKET_VALUES:
        # A stale market value stays put in a crash too. So it must have followed the price's last move.
        move = np.abs(history.moves)
        followed = np.where(move > 0, np.abs(changes) < np.minimum(move / 10, _SLACK), np.nan)
        at = at[history.filled(followed)[at - 1] == 1]
    # An issue of shares in a crash is no split, and its ratio is not one of small whole numbers.
    sizes = np.abs(changes[at])
    simple = np.log([np.round(np.exp(sizes) * it) / it for it in _DENOMINATORS])
    fits = np.abs(simple - sizes) < _SLACK
    steps = np.zeros(len(history))
    steps[at] = np.sign(changes[at]) * simple[fits.argmax(axis=0), np.arange(len(at))] * fits.any(axis=0)
    return steps
