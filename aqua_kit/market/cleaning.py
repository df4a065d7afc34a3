"""From rows to a panel: choose the bars, adjust the prices, derive the missing fields and join the extras.

The choices that depend on the data are `Rules`. A study fits them on its development rows alone, so that the holdout
can't move them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.actions import ACTIONS
from aqua_kit.market.calendar import Calendar, seconds
from aqua_kit.market.card import Card, duration
from aqua_kit.market.clock import Bars, Clock
from aqua_kit.market.columns import PRICES, ROLES, counts_shares, is_price
from aqua_kit.market.extras import Side, check_symbols
from aqua_kit.market.facts import Facts
from aqua_kit.market.layout import Values
from aqua_kit.market.limits import check_values
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.market.price_limits import limit_prices, rules_for
from aqua_kit.market.resampling import narrow, resampled
from aqua_kit.market.rows import Rows
from aqua_kit.market.ticks import tick_of

_VWAP_SLACK = 0.005
"""How far rounding may put a true vwap outside its bar."""
_TRADED = (*PRICES, "adj_close", "volume", "returns")
"""What labels and books are made of. No lag or extra may stand in for these."""

VwapSource = Literal["given", "traded value", "typical price"] | None


@dataclass(frozen=True)
class Joining:
    fields: tuple[str, ...]
    dated: bool


@dataclass(frozen=True)
class Rules:
    clock: Clock
    calendar: Calendar
    columns: tuple[str, ...]
    vwap: VwapSource
    """Where vwap comes from."""
    extras: dict[str, Joining]

    @classmethod
    def fit(cls, rows: Rows, card: Card, sides: Sequence[Side]) -> "Rules":
        clock, columns = Clock.fit(rows, card), tuple(it for it in rows.filled_fields() if it not in ACTIONS)
        if not {"close", "adj_close"} & set(columns):
            raise DataError("The close column holds no prices.")
        _check_names(rows, card, sides)
        calendar = clock.calendar(rows)
        extras = {side.name: Joining(side.rows.filled_fields(), side.dated) for side in sides if len(side.rows)}
        return cls(clock, calendar, columns, _vwap_source(rows, columns), extras)


def outline(rows: Rows, rules: Rules, facts: Facts) -> Panel:
    """The panel's bars and symbols, with no field and no universe yet."""
    bars = rules.clock.bars(rows)
    present = np.zeros(len(rows.symbols.categories), bool)
    present[rows.symbols.codes[bars.keeps.repeat(np.diff(rows.starts))]] = True
    symbols = tuple(rows.symbols.categories[present])
    facts.check(symbols)
    times = rules.clock.coarse(bars.kept).unique().rename("timestamp")
    return Panel(
        times=times,
        symbols=symbols,
        grids={},
        universe=np.broadcast_to(False, (len(times), len(symbols))),
        calendar=rules.calendar,
        sectors=tuple((facts.sectors or rows.sectors).get(symbol) for symbol in symbols),
        price_limits=tuple(facts.price_limit(symbol) for symbol in symbols),
        derived=("returns",) * ("returns" not in rules.columns) + ("vwap",) * (rules.vwap not in ("given", None)),
    )


def build_panel(rows: Rows, rules: Rules, facts: Facts, sides: Sequence[Side]) -> Panel:
    panel, clock = outline(rows, rules, facts), rules.clock
    bars, symbols = clock.bars(rows), panel.symbols
    times, count = bars.kept, len(rules.columns) + 2 + sum(len(it.fields) for it in rules.extras.values())
    check_values(len(times) * len(symbols) * count, f"{len(times):,} bars × {len(symbols):,} symbols × {count} fields")
    grids = _grids(rows, rules, bars, symbols)
    for name, lag in clock.card.lags.items():
        if name in grids:
            grids[name] = _lagged(grids[name], times, lag, clock)
    limits = {}
    if facts.price_limits:
        own = [rules_for(symbol, facts.price_limits) for symbol in symbols]
        limits = limit_prices(grids["close"], times, own, [tick_of(column) for column in grids["close"].T])
    if clock.card.resample:
        groups = panel.times.get_indexer(clock.coarse(times))
        limits = resampled(limits, groups)
        grids, times = resampled(grids, groups), times[np.append(np.diff(groups) > 0, True)]
        if "returns" in panel.derived:
            grids["returns"] = narrow(_returns(grids["close"].astype(np.float64), np.full(len(symbols), np.nan)))
    # From here `times` is the last fine bar in each bar, whose close is that bar's close.
    grids.update(_extras(sides, rules, panel, times))
    has_listed = np.logical_or.accumulate(~np.isnan(grids["close"]))
    priced = ~np.isnan(grids["close"])
    trading = {"traded": priced & (grids["volume"] > 0) if "volume" in grids else priced} | limits
    if (shut := clock.shut(rows, panel.times, symbols)) is not None:
        trading["shut"] = shut
    return replace(panel, grids=grids, trading=trading, universe=has_listed & facts.membership(times, symbols))


def traded_value_column(columns: tuple[str, ...]) -> str | None:
    return next((name for name in ROLES["amount"] if name in columns), None)


def _check_names(rows: Rows, card: Card, sides: Sequence[Side]) -> None:
    own = [name for name in rows.values if name not in _TRADED]
    for name in card.lags.keys() - set(own):
        raise DataError(
            f"The card's `lags` names {name}. It takes the bars' fields other than prices, volume and returns: "
            f"{some(own) or 'they have none'}.{suggest(name, own)}"
        )
    taken = {*rows.values, *_TRADED}
    for side in sides:
        if clash := sorted(taken & side.rows.values.keys()):
            raise DataError(
                f"The extra `{side.name}` has {some(clash)}, which the panel has already. Choose and name its fields "
                f"with the card key `extras.{side.name}.columns`, as in {{{side.name}: {clash[0]}}}."
            )
        taken |= side.rows.values.keys()


def _grids(rows: Rows, rules: Rules, bars: Bars, symbols: tuple[str, ...]) -> dict[str, Grid]:
    keeps = bars.keeps
    bar_of, column_of = np.cumsum(keeps) - 1, pd.Index(symbols).get_indexer(rows.symbols.categories)
    grids: dict[str, Grid] = {}
    last_close = np.full(len(symbols), np.nan)
    for block, stamps in rows.blocks():
        if not (kept := keeps[stamps]).any():
            continue
        at, columns = bar_of[stamps[kept]], column_of[rows.symbols.codes[block][kept]]
        spreads = {}
        for name, values in _adjusted(_with_vwap(_values(rows, block, rules.columns), rules.vwap)).items():
            spreads[name] = np.full((at[-1] + 1 - at[0], len(symbols)), np.nan)
            spreads[name][at - at[0], columns] = values[kept]
        if "returns" not in spreads:
            spreads["returns"], last_close = _returns(spreads["close"], last_close), spreads["close"][-1]
        for name, spread in spreads.items():
            if name not in grids:
                grids[name] = np.empty((bar_of[-1] + 1, len(symbols)), np.float32)
            grids[name][at[0] : at[-1] + 1] = narrow(spread)
    return grids


def _returns(close: NDArray[np.float64], before: NDArray[np.float64]) -> NDArray[np.float64]:
    return close / np.vstack([before, close[:-1]]) - 1


def _lagged(grid: Grid, times: pd.DatetimeIndex, lag: str, clock: Clock) -> Grid:
    """Each bar shows the value of the latest bar that is at least `lag` older."""
    now = seconds(times if clock.intraday else times.tz_localize(None).normalize())
    source = now.searchsorted(now - duration(lag), side="right") - 1
    return np.where(source[:, None] >= 0, grid[source], np.float32(np.nan))


def _extras(sides: Sequence[Side], rules: Rules, panel: Panel, last: pd.DatetimeIndex) -> Iterator[tuple[str, Grid]]:
    for side in sides:
        if (joining := rules.extras.get(side.name)) is None:
            continue
        check_symbols(side, panel.symbols)
        by_date = joining.dated and not rules.calendar.intraday
        closes = rules.clock.day_ends(last) if by_date else rules.clock.closes(last)
        if closes is None:
            raise DataError(
                f"The extra `{side.name}` has times of day, and the bars have only dates. Say when they close with "
                "the card key `sessions`, such as 09:30-16:00 or 00:00-24:00."
            )
        edges = panel.times[:1].append(closes)
        yield from side.grids(joining.fields, side.known(joining.dated, panel.times), edges, panel.symbols)


def _values(rows: Rows, block: slice, columns: tuple[str, ...]) -> Values:
    values = {name: rows.values[name][block] for name in columns}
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


def _vwap_source(rows: Rows, columns: tuple[str, ...]) -> VwapSource:
    if "vwap" in columns:
        return "given"
    if not {"high", "low"} <= set(columns):
        return None
    if "volume" in columns and traded_value_column(columns):
        outside = priced = 0
        for block, _ in rows.blocks():
            values = _values(rows, block, columns)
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
