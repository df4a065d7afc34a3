"""From rows to a panel: choose the bars, adjust the prices, derive the missing fields and join the extras.

The choices that depend on the data are `Rules`. A study fits them on its development rows alone, so that the holdout
can't move them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError, some, suggest
from aqua_kit.market.calendar import DAY, Calendar, seconds
from aqua_kit.market.card import Card, duration
from aqua_kit.market.clock import Bars, Clock
from aqua_kit.market.columns import PRICES
from aqua_kit.market.facts import Facts
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.market.prices.actions import ACTIONS
from aqua_kit.market.prices.adjusting import DELISTING, Scales
from aqua_kit.market.prices.history import Array
from aqua_kit.market.prices.price_limits import limit_prices, rules_for
from aqua_kit.market.prices.pricing import TRADING, Pricing
from aqua_kit.market.prices.volumes import trading_bars
from aqua_kit.market.reading.extras import Side, check_symbols
from aqua_kit.market.resampling import narrow, resampled, resampled_trading
from aqua_kit.market.rows import Rows
from aqua_kit.market.size_limits import check_values

_DEAD_AFTER = 5
"""Bars at its last price with no volume, after which a symbol has ended. A day's bars, if those are more."""
_TRADED = (*PRICES, "adj_close", "volume", "returns")
"""What labels and books are made of. No lag or extra may stand in for these."""


@dataclass(frozen=True)
class Joining:
    fields: tuple[str, ...]
    dated: bool


@dataclass(frozen=True)
class Rules:
    clock: Clock
    calendar: Calendar
    pricing: Pricing
    extras: dict[str, Joining]

    @classmethod
    def fit(cls, rows: Rows, card: Card, sides: Sequence[Side]) -> "Rules":
        clock, columns = Clock.fit(rows, card), tuple(it for it in rows.filled_fields() if it not in ACTIONS)
        if not {"close", "adj_close"} & set(columns):
            raise DataError("The close column holds no prices.")
        _check_names(rows, card, sides)
        calendar = clock.calendar(rows)
        extras = {side.name: Joining(side.rows.filled_fields(), side.dated) for side in sides if len(side.rows)}
        return cls(clock, calendar, Pricing.fit(rows, columns, card, clock.bar), extras)


def outline(rows: Rows, rules: Rules, facts: Facts) -> Panel:
    """The panel's bars and symbols, with no field and no universe yet."""
    bars, pricing = rules.clock.bars(rows), rules.pricing
    present = np.zeros(len(rows.symbols.categories), bool)
    present[rows.symbols.codes[bars.keeps.repeat(np.diff(rows.starts))]] = True
    symbols = tuple(rows.symbols.categories[present])
    facts.check(symbols)
    times = rules.clock.coarse(bars.kept).unique().rename("timestamp")
    given = sorted((rows.groups | facts.groups).items())
    groups = {name: tuple(map(words.get, symbols)) for name, words in given if not words.keys().isdisjoint(symbols)}
    return Panel(
        times=times,
        symbols=symbols,
        grids={},
        universe=np.broadcast_to(False, (len(times), len(symbols))),
        calendar=rules.calendar,
        sectors=groups.pop("sector", (None,) * len(symbols)),
        groups=groups,
        derived=("returns",) * ("returns" not in pricing.columns) + ("vwap",) * (pricing.vwap not in ("given", None)),
    )


def build_panel(rows: Rows, rules: Rules, facts: Facts, sides: Sequence[Side]) -> Panel:
    panel, clock = outline(rows, rules, facts), rules.clock
    bars, symbols = clock.bars(rows), panel.symbols
    times, count = bars.kept, len(rules.pricing.columns) + 2 + sum(len(it.fields) for it in rules.extras.values())
    check_values(len(times) * len(symbols) * count, f"{len(times):,} bars × {len(symbols):,} symbols × {count} fields")
    pricing = rules.pricing.completed(rows)
    grids = _grids(rows, pricing, bars, symbols)
    trading, ended = _trading(grids, clock.day.dates(times), symbols, pricing, facts, clock.bar)
    for name, lag in clock.card.lags.items():
        if name in grids:
            grids[name] = _lagged(grids[name], times, lag, clock)
    groups = panel.times.get_indexer(clock.coarse(times))
    last = np.append(np.diff(groups) > 0, True)  # the fine bars whose closes are the panel's
    if clock.card.resample:
        trading, ended = resampled_trading(trading, grids["close"], groups), ended[last]
        grids = resampled(grids, groups)
        if "returns" in panel.derived:
            grids["returns"] = narrow(_returns(grids["close"].astype(np.float64), np.full(len(symbols), np.nan))[0])
    grids.update(_extras(sides, rules, panel, times, last))
    for name in clock.card.unpublished:
        grids.setdefault(name, np.full(panel.shape, np.nan, np.float32))
    has_listed = np.logical_or.accumulate(~np.isnan(grids["close"]))
    if (shut := clock.shut(rows, panel.times, symbols)) is not None:
        trading["shut"] = shut
    members = facts.membership(clock.day.dates(times[last]), symbols)
    return replace(
        panel, grids=grids, trading=trading, causal_levels=pricing.causal_levels, universe=has_listed & ~ended & members
    )


def _trading(
    grids: dict[str, Grid],
    times: pd.DatetimeIndex,
    symbols: tuple[str, ...],
    pricing: Pricing,
    facts: Facts,
    bar: float,
) -> tuple[dict[str, NDArray[Any]], Mask]:
    """The panel's grids of trading, some of which it takes out of `grids`, and where each symbol has ended."""
    close = grids["close"]
    implied, scale, ex_rights = (grids.pop(TRADING + it, None) for it in ("implied", "price_scale", "ex_rights"))
    if "volume" in grids:
        unreported = np.array([symbol in pricing.without_volume for symbol in symbols])
        traded, ended = trading_bars(close, grids["volume"], unreported, max(_DEAD_AFTER, round(DAY / bar)))
    else:
        traded, ended = ~np.isnan(close), np.broadcast_to(False, close.shape)
    trading: dict[str, NDArray[Any]] = {"traded": traded if implied is None else traded & np.isnan(implied)}
    if scale is not None and (np.abs(scale - 1) > 0).any():
        trading["price_scale"] = scale
    # A daily limit says nothing of a week's move.
    if facts.price_limits and bar <= DAY:
        rules = [rules_for(symbol, facts.price_limits) for symbol in symbols]
        trading |= limit_prices(close, times, rules, pricing.ticks_of(symbols), scale, ex_rights)
    if pricing.limit_columns:
        for side, name, slack in zip(("lower_limit", "upper_limit"), pricing.limit_columns, (1e-5, -1e-5), strict=True):
            trading[side] = np.where(grids[name] > 0, grids[name] * (1 + slack), trading.get(side, np.float32(np.nan)))
    return trading, ended


def _check_names(rows: Rows, card: Card, sides: Sequence[Side]) -> None:
    own = [name for name in rows.values if name not in _TRADED]
    for name in card.lags.keys() - set(own):
        raise DataError(
            f"The card's `lags` names {name}, but only fields other than prices, volume and returns can be lagged: "
            f"{some(own) or 'the bars have none'}.{suggest(name, own)}"
        )
    taken = {*rows.values, *_TRADED}
    for side in sides:
        if clash := sorted(taken & side.rows.values.keys()):
            raise DataError(
                f"The extra `{side.name}` has {some(clash)}, which the panel has already. Choose and name its fields "
                f"with the card key `extras.{side.name}.columns`, as in {{{side.name}: {clash[0]}}}."
            )
        taken |= side.rows.values.keys()


def _grids(rows: Rows, pricing: Pricing, bars: Bars, symbols: tuple[str, ...]) -> dict[str, Grid]:
    keeps = bars.keeps
    bar_of, column_of = np.cumsum(keeps) - 1, pd.Index(symbols).get_indexer(rows.symbols.categories)
    grids: dict[str, Grid] = {}
    last_close, scales = np.full(len(symbols), np.nan), pricing.scales(rows)
    for block, stamps in rows.blocks():
        if not (kept := keeps[stamps]).any():
            continue
        at = bar_of[stamps[kept]]
        cells = at * len(symbols) + column_of[rows.symbols.codes[block][kept]]
        values = {name: column[kept] for name, column in pricing.values(rows, block, scales).items()}
        if "returns" not in values:
            # Taken before the closes are narrowed to float32.
            close, own_cells = np.full((at[-1] + 1 - at[0], len(symbols)), np.nan), cells - at[0] * len(symbols)
            close.put(own_cells, values["close"])
            returns, last_close = _returns(close, last_close)
            values["returns"] = returns.take(own_cells)
        for name, column in values.items():
            if name not in grids:
                grids[name] = np.full((bar_of[-1] + 1, len(symbols)), np.nan, np.float32)
            grids[name].ravel()[cells] = narrow(column)
    if DELISTING in rows.values:
        _place_stray_delistings(grids, rows, pricing, scales, keeps, column_of)
    return grids


def _place_stray_delistings(
    grids: dict[str, Grid], rows: Rows, pricing: Pricing, scales: Scales, keeps: Mask, column_of: NDArray[np.intp]
) -> None:
    """A delisting may be dated on a day that is no bar. Its holders take it on the next."""
    close, marked = grids["close"], np.flatnonzero(rows.values[DELISTING] >= -1)
    stamps = rows.starts.searchsorted(marked, side="right") - 1
    for row, stamp in zip(marked[~keeps[stamps]], stamps[~keeps[stamps]], strict=True):
        t, j = keeps[:stamp].sum(), column_of[rows.symbols.codes[row]]
        if j < 0 or t == len(close) or not np.isnan(close[t, j]) or np.isnan(close[:t, j]).all():
            continue
        price = pricing.values(rows, slice(row, row + 1), scales)["close"][0]
        if "returns" not in pricing.columns:
            grids["returns"][t, j] = price / close[:t, j][~np.isnan(close[:t, j])][-1] - 1
        if TRADING + "implied" not in grids:
            grids[TRADING + "implied"] = np.full_like(close, np.nan)
        for name in grids.keys() & {*PRICES, TRADING + "implied"}:
            grids[name][t, j] = price


def _returns(close: Array, before: Array) -> tuple[Array, Array]:
    """From each symbol's last close, however long ago that was. And the last closes, for the next bars."""
    last = pd.DataFrame(np.vstack([before, close]), copy=False).ffill().to_numpy()
    return close / last[:-1] - 1, last[-1]


def _lagged(grid: Grid, times: pd.DatetimeIndex, lag: str, clock: Clock) -> Grid:
    """Each bar shows the value of the latest bar that is at least `lag` older."""
    now = seconds(times if clock.intraday else times.tz_localize(None).normalize())
    source = now.searchsorted(now - duration(lag), side="right") - 1
    return np.where(source[:, None] >= 0, grid[source], np.float32(np.nan))


def _extras(
    sides: Sequence[Side], rules: Rules, panel: Panel, fine: pd.DatetimeIndex, last: Mask
) -> Iterator[tuple[str, Grid]]:
    for side in sides:
        if (joining := rules.extras.get(side.name)) is None:
            continue
        check_symbols(side, panel.symbols)
        by_date = joining.dated and not rules.calendar.intraday
        closes = rules.clock.day_ends(fine) if by_date else rules.clock.closes(fine)
        if closes is None:
            raise DataError(
                f"The extra `{side.name}` has times of day, and the bars have only dates. Say when they close with "
                "the card key `sessions`, such as 09:30-16:00 or 00:00-24:00."
            )
        edges = panel.times[:1].append(closes[last])
        yield from side.grids(joining.fields, side.known(joining.dated, panel.times), edges, panel.symbols)
