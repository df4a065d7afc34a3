"""The prices and volumes of a block of rows, as the panel has them: cleaned, adjusted and with a vwap."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from aqua_kit.market.card import Card
from aqua_kit.market.columns import PRICES, counts_shares, is_price
from aqua_kit.market.panel import Mask
from aqua_kit.market.prices.adjusting import Plan, Scales
from aqua_kit.market.prices.history import Array, History
from aqua_kit.market.prices.ticks import CENT, on_tick, tick_of
from aqua_kit.market.prices.volumes import (
    amount_unit,
    check_not_subtracted,
    drifts,
    traded_over_given,
    traded_value_column,
    volume_is_raw,
    without_volume,
)
from aqua_kit.market.reading.layout import Values
from aqua_kit.market.rows import Rows
from aqua_kit.market.sources.synthetic import SYNTHETIC

_VWAP_SLACK = 0.005
"""How far rounding may put a true vwap outside its bar."""
_LIMIT_COLUMNS = (
    *(("low_limit", "high_limit"), ("down_limit", "up_limit"), ("limit_down", "limit_up")),
    *(("lower_limit", "upper_limit"), ("跌停价", "涨停价")),
)
_KLINES = {"taker_buy_volume", "taker_buy_quote_volume"}

TRADING = "trading/"
"""Starts the name of a value that is no field."""

VwapSource = Literal["given", "traded value", "typical price"] | None
VolumeScale = Literal["factor", "traded value"] | None


@dataclass(frozen=True)
class Pricing:
    columns: tuple[str, ...]
    plan: Plan
    vwap: VwapSource
    """Where vwap comes from."""
    volume_scale: VolumeScale = None
    """What brings raw volume to the scale of prices that came adjusted."""
    without_volume: frozenset[str] = frozenset()
    limit_columns: tuple[str, str] | None = None
    ticks: dict[str, float | None] | None = None
    """Of each symbol's traded prices, if the card has price limits."""
    causal_levels: bool = False
    amount_unit: int = 1
    """What brings the traded value to the prices' currency, in which it is set against the capital."""

    @classmethod
    def fit(cls, rows: Rows, columns: tuple[str, ...], card: Card, bar_seconds: float) -> "Pricing":
        price, vwap = "adj_close" if "adj_close" in columns else "close", _vwap_source(rows, columns)
        amount = traded_value_column(columns) if "volume" in columns and "close" in columns else None
        adrift = bool(amount and vwap != "traded value" and drifts(History(rows, "close"), amount))
        check_not_subtracted(rows, price, amount if vwap != "traded value" or price == "adj_close" else None)
        plan = Plan.fit(rows, price, columns, card.adjustments, bar_seconds)
        if plan.returns.get("returns"):
            columns = tuple(name for name in columns if name != "returns")
        pricing = cls(columns, plan, vwap, limit_columns=_limit_columns(rows, columns))
        if "volume" in columns:
            scale: VolumeScale = "traded value" if adrift else None
            if factor := plan.included_factor:
                scale = "factor" if volume_is_raw(History(rows, price), factor.events, amount) else None
            pricing = replace(pricing, volume_scale=scale, without_volume=without_volume(rows, price))
        if amount:
            pricing = replace(pricing, amount_unit=amount_unit(rows, amount))
        if card.price_limit:
            pricing = replace(pricing, ticks=pricing._ticks(rows))
        causal = card.source == SYNTHETIC or (not adrift and pricing._starts_from_traded_prices(rows))
        return replace(pricing, causal_levels=causal)

    def completed(self, rows: Rows) -> "Pricing":
        """With decisions on the kinds of corporate action that the fitted rows did not have."""
        plan = self.plan.completed(rows)
        pricing = replace(self, plan=plan, causal_levels=self.causal_levels and not plan.came_adjusted)
        if (factor := pricing.plan.included_factor) and factor.late and "volume" in self.columns:
            raw = volume_is_raw(History(rows, self.plan.price), factor.events, traded_value_column(self.columns))
            return replace(pricing, volume_scale=self.volume_scale or ("factor" if raw else None))
        return pricing

    def ticks_of(self, symbols: tuple[str, ...]) -> list[float | None]:
        """A symbol that lists later has the commonest tick."""
        ticks = self.ticks or {}
        commonest = Counter(ticks.values()).most_common(1)[0][0] if ticks else None
        return [ticks.get(symbol, commonest) for symbol in symbols]

    def scales(self, rows: Rows) -> Scales:
        scales, amount = self.plan.scales(rows), traded_value_column(self.columns)
        if self.volume_scale == "traded value" and amount:
            history = History(rows, "close")
            return replace(scales, shares=history.for_rows(history.filled(traded_over_given(history, amount)), 1))
        if self.volume_scale == "factor" and scales.included is not None:
            return replace(scales, shares=1 / scales.included)
        return scales

    def values(self, rows: Rows, block: slice, scales: Scales) -> Values:
        values = _with_vwap(_cleaned(rows, block, self.columns), self.vwap)
        if self.amount_unit != 1 and (amount := traded_value_column(self.columns)):
            values[amount] = values[amount] * self.amount_unit
        ratio: Array | None = None
        close = values.pop("adj_close", values["close"])
        if close is not values["close"]:
            ratio = close / values["close"]
        if scales.prices is not None:
            close = close * scales.prices[block]
            ratio = scales.prices[block] * (1 if ratio is None else ratio)
        for name in values:
            if ratio is not None and (is_price(name) or name in (self.limit_columns or ())):
                values[name] = values[name] * ratio
            elif counts_shares(name):
                values[name] = values[name] if ratio is None else values[name] / ratio
                values[name] = values[name] if scales.shares is None else values[name] * scales.shares[block]
        values["close"] = close
        if scales.implied is not None:
            last = scales.implied[block] * (1 if scales.prices is None else scales.prices[block])
            values |= {name: np.where(np.isnan(last), values[name], last) for name in PRICES if name in values}
            values[TRADING + "implied"] = last
        if scales.included is not None:
            ratio = scales.included[block] * (1 if ratio is None else ratio)
        if ratio is not None:
            values[TRADING + "price_scale"] = ratio
        if scales.ex_rights is not None and self.ticks:
            values[TRADING + "ex_rights"] = scales.ex_rights[block]
        return values

    def notes(self, rows: Rows) -> dict[str, str]:
        """What was decided about each column."""
        notes = self.plan.notes(rows)
        if self.volume_scale:
            notes["volume"] = f"scaled by the {self.volume_scale}, since it is as traded and the prices are adjusted"
        if self.amount_unit != 1 and (amount := traded_value_column(self.columns)):
            notes[amount] = f"multiplied by {self.amount_unit:,}, since it is in thousands of yuan"
        if self.without_volume:
            count = len(self.without_volume)
            notes["volume of 0"] = f"{count:,} of the symbols never have any, and trade wherever they have a price"
        if self.limit_columns:
            notes[" and ".join(self.limit_columns)] = "the price limits"
        return notes

    def _ticks(self, rows: Rows) -> dict[str, float | None]:
        history = History(rows, "close" if "close" in self.columns else "adj_close")
        factor = self.plan.included_factor
        prices = pd.Series(history.close / (factor.events.levels(history) if factor else 1))
        names = rows.symbols.categories[history.symbols[history.first]]
        return {
            name: tick_of(own.to_numpy()) for name, (_, own) in zip(names, prices.groupby(history.symbols), strict=True)
        }

    def _starts_from_traded_prices(self, rows: Rows) -> bool:
        plan, given = self.plan, self.plan.own_returns
        if plan.came_adjusted:
            return False
        falls_at_splits = any(it.applied for kind, it in plan.decisions.items() if kind != "dividends")
        if set(self.columns) >= _KLINES or falls_at_splits or (given and given.shows_splits):
            return True
        # Prices adjusted for splits alone pass the first test, and adjusted prices that were rounded the second.
        return (self.vwap == "traded value" or plan.shows_events) and on_tick(rows.values["close"], CENT)


def _cleaned(rows: Rows, block: slice, columns: tuple[str, ...]) -> Values:
    values = {name: rows.values[name][block] for name in columns}
    for name in values.keys() & {*PRICES, "adj_close"}:
        values[name] = np.where(values[name] > 0, values[name], np.nan)
    if "volume" in values:
        values["volume"] = np.where(values["volume"] >= 0, values["volume"], np.nan)
    if "close" not in values:
        values["close"] = values.pop("adj_close")
    return values


def _limit_columns(rows: Rows, columns: tuple[str, ...]) -> tuple[str, str] | None:
    """The file's own limit prices, if its closes keep within them. Columns of these names may also be flags."""
    for lower, upper in _LIMIT_COLUMNS:
        if {lower, upper, "close"} <= set(columns):
            low, close, high = (rows.values[name] for name in (lower, "close", upper))
            given = (close > 0) & (high > 0)
            if ((low * 0.999 <= close) & (close <= high * 1.001) & given).sum() > 0.95 * given.sum():
                return lower, upper
    return None


def _traded_vwap(values: Values) -> Array:
    volume = values["volume"]
    return values[traded_value_column(tuple(values)) or ""] / np.where(volume > 0, volume, np.nan)


def _outside_bar(vwap: Array, values: Values) -> Mask:
    return (vwap < values["low"] * (1 - _VWAP_SLACK)) | (vwap > values["high"] * (1 + _VWAP_SLACK))


def _vwap_source(rows: Rows, columns: tuple[str, ...]) -> VwapSource:
    if "vwap" in columns:
        return "given"
    if not {"high", "low"} <= set(columns):
        return None
    if "volume" in columns and traded_value_column(columns):
        outside = priced = 0
        for block, _ in rows.blocks():
            values = _cleaned(rows, block, columns)
            vwap = _traded_vwap(values)
            outside, priced = outside + _outside_bar(vwap, values).sum(), priced + np.isfinite(vwap).sum()
        # Outside the bar it is in other units or on another adjustment, and vwap / close would encode later splits.
        if outside < 0.01 * priced:
            return "traded value"
    return "typical price"


def _with_vwap(values: Values, source: str | None) -> Values:
    if source == "traded value":
        vwap = _traded_vwap(values)
        return values | {"vwap": np.where(_outside_bar(vwap, values), np.nan, vwap)}
    if source == "typical price":
        return values | {"vwap": (values["high"] + values["low"] + values["close"]) / 3}
    return values
