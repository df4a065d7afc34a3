"""Daily price limits: the prices at which a buy or a sell fails."""

from collections.abc import Sequence
from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from aqua_kit.market.grids import filled
from aqua_kit.market.panel import Grid
from aqua_kit.market.prices.ticks import CENT
from aqua_kit.storage import Record

_SLACK_OFF_TICK = 0.002
"""Where the tick is unknown, a 10% limit counts from a move of 9.8%, since it was rounded to one."""

Limit = Annotated[float, Field(gt=0, lt=1)]


class LimitRule(Record):
    """One limit, for some symbols from some date."""

    limit: Limit | None = Field(
        description="Largest move from the previous day's last price, as a fraction. Null: no limit"
    )
    symbols: str = Field("*", description="Symbols that it applies to, as a pattern such as `SZ30*`")
    since: date | None = Field(None, description="First date on which it applies")
    tick: float | None = Field(
        None, gt=0, description="Tick size that limit prices are rounded to. Null: inferred from the prices"
    )


PriceLimit = Annotated[
    Limit | dict[str, Limit] | list[LimitRule] | None,
    Field(
        description="Daily price limit, at which orders fail: a fraction such as `0.1`, a fraction by symbol pattern "
        "such as `{'SZ30*': 0.2}`, or a list of `{limit, symbols, since, tick}`. The first match applies"
    ),
]


def limit_rules(given: PriceLimit) -> tuple[LimitRule, ...]:
    if isinstance(given, float):
        return (LimitRule(limit=given),)
    if isinstance(given, dict):
        return tuple(LimitRule(limit=limit, symbols=pattern) for pattern, limit in given.items())
    return tuple(given or ())


def limit_prices(
    close: Grid,
    times: pd.DatetimeIndex,
    rules: Sequence[Sequence[LimitRule]],
    ticks: Sequence[float | None],
    scale: Grid | None = None,
    ex_rights: Grid | None = None,
) -> dict[str, Grid]:
    """The lower and upper limit of each bar, on the scale of `close`, each moved a little towards the other.

    `rules` and `ticks` are each symbol's. `scale` is `close` over the traded price. `ex_rights` corrects the previous
    close where the exchange takes a dividend off it.
    """
    days = times.tz_localize(None).normalize().to_numpy()
    day_start = days.searchsorted(days)
    lower, upper = filled(close.shape, np.nan), filled(close.shape, np.nan)
    for j, (own, inferred) in enumerate(zip(rules, ticks, strict=True)):
        # The previous day's last adjusted price, on today's scale, is the ex-rights reference price.
        reference = np.append(np.nan, pd.Series(close[:, j], dtype=np.float64).ffill())[day_start]
        unit = np.ones(len(days)) if scale is None else scale[:, j].astype(np.float64)
        reference = reference / unit * (1 if ex_rights is None else ex_rights[day_start, j])
        for rule in reversed(own):
            span = slice(days.searchsorted(np.datetime64(rule.since)) if rule.since else 0, None)
            low, high = _band(reference[span], rule.limit or np.nan, rule.tick or inferred)
            lower[span, j], upper[span, j] = low * unit[span], high * unit[span]
    return {"lower_limit": lower, "upper_limit": upper}


def rules_for(symbol: str, rules: Sequence[LimitRule]) -> list[LimitRule]:
    return [rule for rule in rules if fnmatchcase(symbol, rule.symbols)]


def _band(
    reference: NDArray[np.float64], limit: float, tick: float | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    if tick is None:
        reach = max(limit - _SLACK_OFF_TICK, limit / 2)
        return reference * (1 - reach), reference * (1 + reach)
    ticks = (reference / tick).round()
    # China rounds half up. Markets with larger ticks keep the limit price inside the band.
    down, up = (0.5 + 1e-6, 0.5 + 1e-6) if tick <= CENT else (1 - 1e-6, 1e-6)
    low = np.minimum(np.floor(ticks * (1 - limit) + down), ticks - 1)
    high = np.maximum(np.floor(ticks * (1 + limit) + up), ticks + 1)
    return (low + 0.5) * tick, (high - 0.5) * tick
