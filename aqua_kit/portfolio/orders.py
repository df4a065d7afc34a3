"""From the book that is held to the book that is wanted, as orders in shares."""

import math
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd

from aqua_kit.errors import DataError, SettingsError, some, suggest
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.portfolio.costs import CostModel, Costs

Holdings: TypeAlias = Mapping[str, float] | pd.Series
_ROUGH = 0.1
"""The share of the book that rounding to lots may miss before the user is told."""


class Orders:
    """It checks what the user gave at once, since the target may take minutes to compute."""

    def __init__(self, panel: Panel, holdings: Holdings, capital: float, lot: float):
        for name, value in {"capital": capital, "lot": lot}.items():
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise SettingsError(f"{name} is {value!r}. It should be a number above 0.")
        self._panel, self._held, self._capital, self._lot = panel, _shares_held(holdings, panel), capital, lot

    def to_reach(self, target: Grid, costs: Costs) -> pd.DataFrame:
        """A row for each symbol that is held or ordered. `target` is the weights decided at the panel's last bar."""
        panel, held, capital, lot = self._panel, self._held, self._capital, self._lot
        # Prices are stored to 7 digits, past which 187.06 would read 187.059998.
        price = np.array([float(f"{it:.7g}") for it in pd.DataFrame(panel.traded_price).ffill().iloc[-1]])
        model = CostModel.of(costs.model_copy(update={"capital": float(capital)}), panel)
        wanted = np.nan_to_num(target * capital / price)
        # A market that is shut today reopens, and a halted symbol can't be counted on to.
        can_trade = panel.traded[-1] | (target != 0)
        # The backtest caps its trades only where it was told the capital, and these orders follow it.
        most = np.nan_to_num(model.cap[-1].astype(float) * capital / price, posinf=np.inf) if costs.capital else np.inf
        gap = wanted - held
        lots = np.where(np.abs(gap) > most, np.copysign(np.floor(most / lot), gap), np.round(gap / lot))
        # An odd lot can be sold whole, and rounding never turns a sale into a short.
        closing = (np.abs(held) <= most) & ((target == 0) | ((held + lots * lot) * target < 0) & (held * target > 0))
        shares = np.where(can_trade, np.where(closing, -held, lots * lot), 0) + 0.0
        value = np.nan_to_num(shares * price)
        rounded = np.abs(np.nan_to_num((gap - shares) * price))[can_trade & (np.abs(gap) <= most)].sum() / capital
        if rounded > _ROUGH * (gross := np.abs(target).sum()) > 0:
            warnings.warn(
                f"In lots of {lot:g}, these orders miss the target by {rounded / gross:.0%} of its gross exposure. A "
                f"capital of {capital:,.0f} is too small to hold the book that was tested.",
                stacklevel=3,
            )
        notes = np.select([~panel.traded[-1], np.abs(gap) > most], ["no trade at the last bar", "capped by volume"], "")
        table = pd.DataFrame(
            {
                "shares": shares,
                "price": price,
                "value": value,
                "cost": model.of_trades(value / capital) * capital,
                "held": held,
                "target_weight": target.astype(float),
                "note": notes,
            },
            pd.Index(panel.symbols, name="symbol"),
        )
        return table[(held != 0) | (shares != 0)]


def _shares_held(holdings: Holdings, panel: Panel) -> np.ndarray:
    if not isinstance(holdings, Mapping | pd.Series):
        raise DataError(f"holdings is a {type(holdings).__name__}. Give shares by symbol, as a dict or a Series.")
    given = pd.Series(holdings, dtype=object).rename(str)
    if given.index.has_duplicates:
        raise DataError(f"holdings has {given.index[given.index.duplicated()][0]} twice. Give each symbol once.")
    shares = pd.to_numeric(given, errors="coerce").astype(float)
    if len(bad := shares.index[~np.isfinite(shares)]):
        raise DataError(f"holdings has {given[bad[0]]!r} for {bad[0]}. It should be a number of shares.")
    if unknown := [name for name in shares.index[shares != 0] if name not in panel.symbols]:
        raise DataError(
            f"holdings has {some(unknown)}, which the bars lack.{suggest(unknown[0], panel.symbols)} Add its bars, or "
            "leave it out and trade it yourself."
        )
    return shares.reindex(list(panel.symbols), fill_value=0.0).to_numpy()
