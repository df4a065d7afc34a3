"""Forward returns, and the bars on which a symbol can be traded."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, StrictBool, StrictInt, model_validator

from aqua_kit.errors import SettingsError, some
from aqua_kit.formula.kernels.common import NAN, frozen, helper, kernel
from aqua_kit.formula.kernels.memory import full
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.storage import Record


class Label(Record):
    """The label of bar t is `price[t + delay + horizon] / price[t + delay] - 1`."""

    horizon: StrictInt = Field(
        5, ge=1, le=10_000, description="Length of the forward return, in bars from entry to exit"
    )
    delay: StrictInt = Field(
        1,
        ge=0,
        le=10_000,
        description="Bars from the signal to the entry. 0 trades at the same close that the signal reads",
    )
    price: Literal["close", "open", "vwap"] = Field(
        "close", description="Price of entry and exit: close, open or vwap. The last two need a delay of 1 or more"
    )
    overnight: StrictBool = Field(
        False, description="Intraday bars only: true keeps the returns that span a night, false leaves them unscored"
    )

    @model_validator(mode="after")
    def _enters_after_the_signal(self) -> Self:
        if self.price != "close" and self.delay == 0:
            raise ValueError(
                f"A signal is known only at its bar's close, too late to trade at that bar's {self.price}, so delay "
                "must be at least 1"
            )
        return self

    def check(self, panel: Panel) -> None:
        if self.price not in panel:
            raise SettingsError(f"label.price is {self.price}, but the data has only {some(panel.fields, 20)}.")
        least = 1 if self.price == "close" else 2
        if panel.calendar.staggered and self.delay < least:
            raise SettingsError(
                f"The delay is {self.delay}, but these symbols close at different times of day, so a signal would know "
                f"of trading that came after another symbol's entry. Use a delay of at least {least}."
            )

    @property
    def reach(self) -> int:
        return self.delay + self.horizon


def tradable(panel: Panel, price: str) -> Mask:
    return by_rows(lambda prices, traded: np.isfinite(prices) & traded, panel.grid(price), panel.traded)


def forward_returns(panel: Panel, label: Label, stop: int | None = None) -> Grid:
    """What a holder earned from each bar up to `stop`. No label reaches past the panel's end, which purges a split.

    A symbol that can't be sold at the exit is held until it next trades, or to its last price if it never does.
    """
    label.check(panel)
    out = allocate((len(panel.times[:stop]), len(panel.symbols)))
    bars = min(max(len(panel.times) - label.reach, 0), len(out))
    grids = (panel.grid(label.price), panel.grid("close"), panel.traded, panel.universe)
    _returns(out[:bars], *map(frozen, grids), label.delay, label.reach)
    out[bars:] = np.nan
    if not label.overnight:
        sessions = panel.calendar.sessions(panel.times[: bars + label.reach])
        out[:bars][sessions[label.delay :][:bars] != sessions[label.reach :][:bars]] = np.nan
    return out


@kernel
def _returns(out: Grid, price: Grid, close: Grid, traded: Mask, member: Mask, delay: int, reach: int) -> None:
    reopens, leaves_at = full(out.shape[1], 0), full(out.shape[1], NAN)
    for t in range(len(out)):
        entry, end, stuck = t + delay, t + reach, False
        for j in range(out.shape[1]):
            entered = member[t, j] & traded[entry, j]
            gain = np.float32(np.float64(price[end, j]) / price[entry, j] - 1)
            out[t, j] = gain if entered else NAN
            stuck |= entered & (~traded[end, j] | np.isnan(gain))
        for j in range(out.shape[1] if stuck else 0):
            if member[t, j] and traded[entry, j] and (not traded[end, j] or np.isnan(price[end, j])):
                if reopens[j] < end:
                    reopens[j], leaves_at[j] = _next_sale(price, close, traded, j, end)
                out[t, j] = np.float64(leaves_at[j]) / price[entry, j] - 1


@helper
def _next_sale(price: Grid, close: Grid, traded: Mask, j: int, end: int) -> tuple[int, float]:
    """The first bar from `end` on at which symbol `j` trades, and its price. With none, the last close."""
    for t in range(end, len(price)):
        if traded[t, j] and not np.isnan(price[t, j]):
            return t, price[t, j]
    last = len(price) - 1
    while last > 0 and np.isnan(close[last, j]):
        last -= 1
    return len(price), close[last, j]
