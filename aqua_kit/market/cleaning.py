"""From rows to a panel: choose the bars, adjust the prices and derive the missing fields.

The choices that depend on the data are `Rules`. A study fits them on its development rows alone, so that the holdout
can't move them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError
from aqua_kit.market.calendar import DAY, Calendar, bar_seconds, seconds
from aqua_kit.market.columns import PRICES, ROLES, counts_shares, is_price
from aqua_kit.market.facts import Facts
from aqua_kit.market.panel import Panel
from aqua_kit.market.rows import KEY, Rows

MAX_VALUES = 2 * 10**9
"""Bars × symbols × fields: 8 GB of float32."""
_LAPSE = 10 * DAY
"""After this long with no row, a symbol no longer counts as listed. It outlasts any holiday."""
_VWAP_SLACK = 0.005
"""How far rounding may put a true vwap outside its bar."""

Values = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Bars:
    """Every distinct stamp of some rows, and why some are not bars of the panel."""

    times: pd.DatetimeIndex
    off_grid: NDArray[np.bool_]
    stray: NDArray[np.bool_]

    @property
    def kept(self) -> pd.DatetimeIndex:
        return self.times[~(self.off_grid | self.stray)]


@dataclass(frozen=True)
class Rules:
    calendar: Calendar
    phase: float | None
    """Seconds by which intraday bars trail whole multiples of the bar size, or None if they keep to no such grid."""
    min_coverage: float
    columns: tuple[str, ...]
    vwap: Literal["given", "traded value", "typical price"] | None
    """Where vwap comes from."""

    @classmethod
    def fit(cls, rows: Rows, min_coverage: float) -> "Rules":
        covered = _bars(rows, min_coverage).kept
        bar = bar_seconds(covered)
        phase = None
        if bar <= 3_600 and 3_600 % bar == 0:
            phases, counts = np.unique((seconds(covered) % bar).round(3), return_counts=True)
            # Hourly bars around a lunch break follow two grids, and neither is a fault.
            phase = float(phases[counts.argmax()]) if counts.max() > 0.9 * len(covered) else None
        calendar = Calendar.of(_bars(rows, min_coverage, bar, phase).kept)
        columns = tuple(name for name in rows.frame.columns.difference(KEY) if rows.frame[name].notna().any())
        if not {"close", "adj_close"} & set(columns):
            raise DataError("The close column holds no prices.")
        return cls(calendar, phase, min_coverage, columns, _vwap_source(_values(rows.frame, columns)))

    def bars(self, rows: Rows) -> Bars:
        return _bars(rows, self.min_coverage, self.calendar.bar_seconds, self.phase)


def build_panel(rows: Rows, rules: Rules, facts: Facts) -> Panel:
    times = rules.bars(rows).kept.rename("timestamp")
    kept = rows.frame["timestamp"].isin(times)
    frame, listed = rows.frame[kept], rows.frame["symbol"].cat.remove_unused_categories()[kept]
    symbols = tuple(listed.cat.categories)
    facts.check(symbols)
    if len(times) * len(symbols) * (len(rules.columns) + 2) > MAX_VALUES:
        raise DataError(
            f"{len(times):,} bars × {len(symbols):,} symbols × {len(rules.columns) + 2} fields is over the limit of "
            f"{MAX_VALUES:,} values. Use fewer symbols, coarser bars or a shorter span."
        )
    cells = times.get_indexer(frame["timestamp"]), listed.cat.codes.to_numpy()

    def spread(values: NDArray[np.float64]) -> NDArray[np.float64]:
        grid = np.full((len(times), len(symbols)), np.nan)
        grid[cells] = values
        return grid

    def narrow(grid: NDArray[np.float64]) -> NDArray[np.float32]:
        return np.where(np.abs(grid) <= np.finfo(np.float32).max, grid, np.nan).astype(np.float32)

    values = _adjusted(_with_vwap(_values(frame, rules.columns), rules.vwap))
    grids = {name: narrow(spread(column)) for name, column in values.items()}
    if "returns" not in grids:
        close = spread(values["close"])
        grids["returns"] = narrow(np.concatenate([np.full_like(close[:1], np.nan), close[1:] / close[:-1] - 1]))
    has_listed = np.logical_or.accumulate(~np.isnan(grids["close"]))
    return Panel(
        times=times,
        symbols=symbols,
        grids=grids,
        universe=has_listed & facts.membership(times, symbols),
        calendar=rules.calendar,
        sectors=tuple((facts.sectors or rows.sectors).get(symbol) for symbol in symbols),
        price_limits=tuple(facts.price_limit(symbol) for symbol in symbols),
    )


def traded_value_column(columns: tuple[str, ...]) -> str | None:
    return next((name for name in ROLES["amount"] if name in columns), None)


def _bars(rows: Rows, min_coverage: float, bar: float = DAY, phase: float | None = None) -> Bars:
    codes, stamps = pd.factorize(rows.frame["timestamp"], sort=True)
    times = pd.DatetimeIndex(stamps)
    off_grid = np.zeros(len(times), bool) if phase is None else (seconds(times) % bar).round(3) != phase
    stray = (np.bincount(codes) < min_coverage * _listed(codes, rows, times)) & ~off_grid
    if (stray | off_grid).all() or stray[codes].mean() > 0.5:
        raise DataError(
            f"Most rows have a stamp that under {min_coverage:.0%} of the symbols share. Put the symbols on one clock, "
            "or lower the card key `min_coverage`."
        )
    return Bars(times, off_grid, stray)


def _listed(codes: NDArray[np.intp], rows: Rows, times: pd.DatetimeIndex) -> NDArray[np.int64]:
    """How many symbols have had a row lately, at each stamp. It looks back only, so later rows can't remove a bar."""
    clock, symbols = seconds(times), rows.frame["symbol"].cat.codes.to_numpy()
    following = pd.Series(codes).groupby(symbols).shift(-1, fill_value=len(times)).to_numpy()
    again = following < len(times)
    usual_step = np.median(clock[following[again]] - clock[codes[again]]) if again.any() else 0
    lapses = np.minimum(following, np.searchsorted(clock, clock + max(_LAPSE, 2.5 * usual_step))[codes])
    return np.cumsum(np.bincount(codes) - np.bincount(lapses, minlength=len(times) + 1)[:-1])


def _values(frame: pd.DataFrame, columns: tuple[str, ...]) -> Values:
    values = {name: frame[name].to_numpy() for name in columns}
    for name in values.keys() & {*PRICES, "adj_close"}:
        values[name] = np.where(values[name] > 0, values[name], np.nan)
    if "volume" in values:
        values["volume"] = np.where(values["volume"] >= 0, values["volume"], np.nan)
    if "close" not in values:
        values["close"] = values.pop("adj_close")
    return values


def _traded_vwap(values: Values) -> NDArray[np.float64]:
    volume = values["volume"]
    return values[traded_value_column(tuple(values)) or ""] / np.where(volume > 0, volume, np.nan)


def _outside_bar(vwap: NDArray[np.float64], values: Values) -> NDArray[np.bool_]:
    return (vwap < values["low"] * (1 - _VWAP_SLACK)) | (vwap > values["high"] * (1 + _VWAP_SLACK))


def _vwap_source(values: Values) -> Literal["given", "traded value", "typical price"] | None:
    if "vwap" in values:
        return "given"
    if not {"high", "low"} <= values.keys():
        return None
    if "volume" in values and traded_value_column(tuple(values)):
        vwap = _traded_vwap(values)
        # Outside the bar it is in other units or on another adjustment, and vwap / close would encode later splits.
        if _outside_bar(vwap, values).sum() < 0.01 * np.isfinite(vwap).sum():
            return "traded value"
    return "typical price"


def _with_vwap(values: Values, source: str | None) -> Values:
    if source == "traded value":
        vwap = _traded_vwap(values)
        return values | {"vwap": np.where(_outside_bar(vwap, values), np.nan, vwap)}
    if source == "typical price":
        return values | {"vwap": (values["high"] + values["low"] + values["close"]) / 3}
    return values


def _adjusted(values: Values) -> Values:
    if "adj_close" not in values:
        return values
    adjusted = dict(values)
    close = adjusted.pop("adj_close")
    ratio = close / values["close"]
    for name in adjusted:
        if is_price(name):
            adjusted[name] = values[name] * ratio
        elif counts_shares(name):
            adjusted[name] = values[name] / ratio
    return adjusted | {"close": close}
