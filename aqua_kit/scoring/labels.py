"""Forward returns, and the bars on which a symbol can be traded."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, StrictBool, StrictInt, model_validator

from aqua_kit.formula.kernels.common import NAN, kernel
from aqua_kit.market.grids import allocate, by_rows
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.storage import Record


class Label(Record):
    """The label of bar t is `price[t + delay + horizon] / price[t + delay] - 1`."""

    horizon: StrictInt = Field(5, ge=1, le=10_000, description="Bars from entry to exit")
    delay: StrictInt = Field(1, ge=0, le=10_000, description="Bars from the signal to entry")
    price: Literal["close", "open", "vwap"] = Field("close", description="Price of entry and exit")
    overnight: StrictBool = Field(False, description="Whether an intraday label may span the night")

    @model_validator(mode="after")
    def _enters_after_the_signal(self) -> Self:
        if self.price != "close" and self.delay == 0:
            raise ValueError(f"A bar's {self.price} is past when its signal is known, so delay must be at least 1")
        return self

    @property
    def reach(self) -> int:
        return self.delay + self.horizon


def tradable(panel: Panel, price: str) -> Mask:
    if "volume" not in panel:
        return by_rows(np.isfinite, panel.grid(price))
    return by_rows(lambda prices, volumes: np.isfinite(prices) & (volumes > 0), panel.grid(price), panel.grid("volume"))


def forward_returns(panel: Panel, label: Label) -> Grid:
    """The labels of the universe. Those that would reach past the panel's end are missing, which purges a split."""
    price, out = panel.grid(label.price), allocate(panel.shape)
    bars = max(len(price) - label.reach, 0)
    entries, exits = slice(label.delay, label.delay + bars), slice(label.reach, label.reach + bars)
    _returns(out[:bars], price[entries], price[exits], tradable(panel, label.price)[entries], panel.universe[:bars])
    out[bars:] = np.nan
    if not label.overnight:
        sessions = panel.calendar.sessions(panel.times)
        out[:bars][sessions[entries] != sessions[exits]] = np.nan
    return out


@kernel
def _returns(out: Grid, entries: Grid, exits: Grid, can_enter: Mask, member: Mask) -> None:
    for t in range(len(out)):
        for j in range(out.shape[1]):
            gain = np.float32(np.float64(exits[t, j]) / entries[t, j] - 1)
            out[t, j] = gain if can_enter[t, j] & member[t, j] else NAN
