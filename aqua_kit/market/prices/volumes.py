"""What volume and traded value show: how prices were adjusted, and on which bars a symbol traded."""

import numpy as np
import pandas as pd

from aqua_kit.errors import DataError
from aqua_kit.market.columns import ROLES
from aqua_kit.market.panel import Grid, Mask
from aqua_kit.market.prices.events import LARGE, SMALLEST, Events
from aqua_kit.market.prices.history import Array, History
from aqua_kit.market.rows import Rows

_ADRIFT = 0.1
"""Further than this from the close, in logs, a bar's mean traded price is on another scale."""
_MOVES_WITHOUT_VOLUME = 5
"""After this many moves with never any volume, a symbol is one whose volume is not reported."""


def traded_value_column(columns: tuple[str, ...]) -> str | None:
    return next((name for name in ROLES["amount"] if name in columns), None)


def typical_price(history: History) -> Array:
    if history.price != "close" or not {"high", "low"} <= history.rows.values.keys():
        return history[history.price]
    mean = (history["high"] + history["low"] + history["close"]) / 3
    return np.where(np.isnan(mean), history["close"], mean)


def traded_over_given(history: History, amount: str) -> Array:
    """Each bar's mean traded price over its price as given, in whatever units volume and value have."""
    return history.positive(amount) / history.positive("volume") / np.abs(typical_price(history))


def amount_unit(rows: Rows, amount: str) -> int:
    """The yuan in a unit of traded value: Tushare and Wind count thousands, beside volume in lots of 100 shares.

    Elsewhere the same ratio may come from the size of a contract, so only China's stock codes are judged by it.
    """
    if not rows.symbols.categories.str.fullmatch(r"\d{6}\.(SZ|SH|BJ)", case=False).all():
        return 1
    history = History(rows, "close")
    ratio = traded_over_given(history, amount)
    if not (known := np.isfinite(ratio)).any():
        return 1
    if 2 * (np.abs(ratio[known] / 0.1 - 1) < 0.03).sum() > known.sum():
        return 1_000
    # Adjusted prices blur the ratio. But fractions show a volume in lots, beside which yuan would give about 100.
    in_lots = not _are_whole(history["volume"][known])
    return 1_000 if in_lots and np.median(ratio[known]) < 0.7 else 1


def drifts(history: History, amount: str) -> bool:
    """Whether the prices drift away from value over volume, slowly or in steps, as adjusted prices do."""
    ratio = np.log(traded_over_given(history, amount))
    known = np.isfinite(ratio)
    adrift = np.abs(ratio - history.by_symbol(ratio, "median")) > _ADRIFT
    lasting = adrift & (np.abs(history.changes(ratio)) < _ADRIFT / 4)
    # An inverse contract's value is in coins, and moves against its price.
    along = history.moves * (history.moves + history.changes(ratio))
    return bool(lasting.sum() > max(known.sum() / 100, adrift.sum() / 2) and (along > 0).sum() > (along < 0).sum())


def volume_is_raw(history: History, factor: Events, amount: str | None) -> bool:
    """Beside prices that include `factor`: whether volume is in the shares of its day, or was adjusted with them."""
    levels, volume = factor.levels(history), history.positive("volume")
    telling = (np.abs(levels - 1) > SMALLEST) & (volume > 0)
    if not telling.any():
        return False
    if amount:
        ratio = np.log(traded_over_given(history, amount))
        if np.isfinite(ratio).any():
            raw, adjusted = (np.nanstd(it) for it in (ratio + np.log(levels), ratio))
            if abs(raw - adjusted) > _ADRIFT / 10:
                return bool(raw < adjusted)
    whole, whole_unadjusted = (_are_whole(it[telling]) for it in (volume, volume * levels))
    if whole != whole_unadjusted:
        return whole
    # Across a split, the number of shares traded rises with the number there are.
    steps = factor.steps(history)
    splits = np.abs(steps) > LARGE
    rise = np.nansum(history.changes(np.log(volume))[splits] * steps[splits])
    return bool(rise > (steps[splits] ** 2).sum() / 2) if splits.any() else whole


def _are_whole(shares: Array) -> bool:
    clear = shares[shares < 3e5]  # float32 blurs the fraction of a larger number
    if len(clear) < 20:
        return bool((shares % 1 == 0).all())
    return bool((np.abs(clear - clear.round()) <= 3e-7 * clear).mean() > 0.97)


def check_not_subtracted(rows: Rows, price: str, amount: str | None) -> None:
    """Refuse prices from which dividends were subtracted. `amount` is the traded value, if it may show that."""
    values = rows.values[price]
    if not (amount or (values < 0).any()):
        return
    history = History(rows, price, ~np.isnan(values))
    marked, sign = _crosses_zero(history), "cross zero"
    if amount and not marked.any():
        marked, sign = _moves_out_of_proportion(history, amount), f"move out of proportion to {amount} over volume"
    if marked.any():
        symbol = rows.symbols.categories[history.symbols[marked.argmax()]]
        raise DataError(
            f"The prices of {symbol} {sign}, as they do when dividends or roll gaps are subtracted from them (an "
            "additive adjustment). Their returns are not what a holder earned. Give the prices as traded, with a "
            "factor, dividends or returns, or prices that were adjusted by a ratio."
        )


def _crosses_zero(history: History) -> Mask:
    """By ordinary moves. A code for a missing price, or a stray minus sign, is a jump."""
    close = history[history.price]
    before, moves = history.previous(close), np.abs(history.changes(close))
    crossing = close * before < 0
    usual = history.by_symbol(np.where(crossing | (moves == 0), np.nan, moves), "median")
    negative = np.where(close < 0, close, np.nan)
    varied = history.by_symbol(negative, "min") < history.by_symbol(negative, "max")
    return varied & ((crossing & (moves < 5 * usual)) | ((close == 0) & (before < 0)))


def _moves_out_of_proportion(history: History, amount: str) -> Mask:
    """A price less a constant makes larger returns than the traded price, and a price plus one makes smaller."""
    given = pd.Series(typical_price(history)).where(lambda it: it > 0)
    traded = pd.Series(history.positive(amount) / history.positive("volume"))
    # Over ten bars, so that a move dwarfs the difference between a bar's mean price and its close.
    given_move, traded_move = (np.log(it).groupby(history.symbols).diff(10).to_numpy() for it in (given, traded))
    ratio = given_move / np.where(traded_move == 0, np.nan, traded_move)
    # Noise in either price biases the ratio of its own largest moves, so those of both must agree.
    of_given, of_traded = (
        np.where(np.abs(move) > np.fmax(history.by_symbol(np.abs(move), "median"), SMALLEST), ratio, np.nan)
        for move in (given_move, traded_move)
    )
    enough = (history.by_symbol(of_traded, "count") >= 30) & history.first
    together = history.by_symbol(np.sign(of_traded), "mean") > 0.9
    middles = np.array([history.by_symbol(it, "median") for it in (of_given, of_traded)])
    marked = enough & together & ((middles > 1.1).all(axis=0) | (middles < 0.9).all(axis=0))
    return marked & (marked.sum() > enough.sum() / 20)


def without_volume(rows: Rows, price: str) -> frozenset[str]:
    """The symbols whose volume is not reported, as that of an index or a currency pair is not."""
    codes, names = rows.symbols.codes, rows.symbols.categories
    has_volume = np.bincount(codes[rows.values["volume"] > 0], minlength=len(names)) > 0
    at = np.flatnonzero(~has_volume[codes])
    prices = pd.Series(rows.values[price][at]).groupby(codes[at])
    # One that never moves either, among symbols that have volume, is halted or dead.
    quoted = (prices.max() > prices.min()) | (not has_volume.any())
    return frozenset(names[quoted.index[quoted]])


def trading_bars(close: Grid, volume: Grid, unreported: Mask, dead_after: int) -> tuple[Mask, Mask]:
    """Where each symbol trades, and where it has ended: `dead_after` bars at its last price, until it trades again."""
    priced = ~np.isnan(close)
    traded, ended = priced & ((volume > 0) | unreported), np.zeros_like(priced)
    for j in np.flatnonzero((priced & ~traded).any(axis=0)):
        at = np.flatnonzero(priced[:, j])
        prices, has_volume = close[at, j], traded[at, j]
        moved = np.diff(prices, prepend=prices[0]) != 0
        traded[at, j] |= ~np.logical_or.accumulate(has_volume) & (moved.cumsum() >= _MOVES_WITHOUT_VOLUME)
        count = np.arange(len(at))
        idle = count - np.maximum.accumulate(np.where(traded[at, j] | moved, count, -1))
        ended[at[0] :, j] = np.repeat(idle >= dead_after, np.diff(at, append=len(close)))
    return traded, ended
