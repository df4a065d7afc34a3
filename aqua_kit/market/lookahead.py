"""Fields that seem to hold later bars. No formula can read ahead, but a column that came with the data can.

An honest signal's correlation with later returns is small, and fades smoothly with the lag. A copy of a later return,
however noisy, has one that stops dead. These are tests of likeness, so they miss a faint leak.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.market.columns import is_flow, names_a_label
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.market.quality import Finding
from aqua_kit.market.snapshots import snapshots

_CHECK = "look-ahead fields"
LEAK_IC = 0.3
"""No honest signal comes near this IC with a label that starts after it."""
REMEDY = (
    "Remove it with the card key `ignore`, say how late it is known with `lags`, or give its history as it was "
    "published under `extras`."
)
_Array = NDArray[np.float64]

_MAX_BARS, _MAX_CELLS, _MIN_BARS, _MIN_RANKED = 20_000, 300_000, 60, 5
_ERRORS, _DROP_ERRORS = 6, 4
"""Standard errors, of a correlation and of its drop. Thousands of lags are tried for each field."""
_NEXT_BAR = 0.4
"""`LEAK_IC` for the very next bar, which a bounce between bid and ask does predict."""
_SPANS, _MEMORY = (1, 2, 4, 8), 24
_DAY_KNOWN = 0.7
"""The partial correlation of a field at the open with the rest of its day."""


def look_ahead(panel: Panel, reach: int, *starts: int) -> list[Finding]:
    """One finding, whose examples are all the suspect fields, or none. `reach` is the label's, in bars.

    The bars from each of `starts` on are screened in turn, or all the bars if there are none.
    """
    fields = sorted(set(panel.fields) - {"close", *panel.derived})
    reasons = snapshots(panel, fields) | {it: "is named like a later return" for it in fields if names_a_label(it)}
    for start in starts or [0]:
        bars = panel.bars(start)
        reasons |= foreseeing(bars, reach, {it: bars.grid(it) for it in fields if it not in reasons})
    if "vwap" in panel.derived and (sources := sorted(reasons.keys() & {"high", "low"})):
        reasons["vwap"] = f"is made from {' and '.join(sources)}"
    meaning = "; ".join(f"{field} {reasons[field]}" for field in sorted(reasons))
    return [Finding(check=_CHECK, count=len(reasons), meaning=meaning, examples=sorted(reasons))] * bool(reasons)


def foreseeing(panel: Panel, reach: int, fields: Mapping[str, Grid]) -> dict[str, str]:
    """The reason to suspect each field that knows later returns, or the rest of its day."""
    if not fields:
        return {}
    bars = slice(-_MAX_BARS, None)
    symbols = slice(None, None, -(-panel.universe[bars].size // _MAX_CELLS))

    def values(grid: Grid) -> pd.DataFrame:
        return pd.DataFrame(grid[bars, symbols], dtype=float).where(panel.universe[bars, symbols])

    close, calendar, reasons = values(panel.grid("close")), panel.calendar, {}
    lags = _Lags(close.pct_change(), max(reach, 20, min(round(calendar.bars_per_day), 100)))
    days = None
    if calendar.intraday:
        times, flows = panel.times[bars], {it: values(panel.grid(it)) for it in panel.fields if is_flow(it)}
        days = _Days(calendar.sessions(times) if calendar.has_hours else times.normalize().asi8, close, flows)
    for field, grid in fields.items():
        own = values(grid)
        if reason := (days and days.foreseen(field, own)) or lags.foreseen([own, own.diff(), own / close]):
            reasons[field] = reason
    return reasons


def suspects(quality: Iterable[Finding]) -> set[str]:
    return {field for finding in quality if finding.check == _CHECK for field in finding.examples}


def warnings(quality: Iterable[Finding]) -> list[str]:
    return [
        f"Warning: possible look-ahead in the data: {finding.meaning}. No claim may depend on such a field. {REMEDY}"
        for finding in quality
        if finding.check == _CHECK
    ]


def _views(values: pd.DataFrame, are_returns: bool = False) -> Iterator[_Array]:
    """Standard scores, 0 where missing: across symbols and of their mean, or of each of a few through time."""
    if values.shape[1] >= _MIN_RANKED:
        places = values.rank(axis=1)
        yield _scaled(places.sub(places.mean(axis=1), axis=0).div(places.count(axis=1), axis=0))
        values = values.mean(axis=1).to_frame()
    # A field's whole mean would itself bring in later bars, and a trailing mean would make returns predictable.
    past = values.ewm(halflife=60, min_periods=20)
    yield _scaled(((values - (values if are_returns else past).mean()) / past.std()).clip(-3, 3))


def _news(returns: _Array) -> _Array:
    """What the last few returns don't predict. An honest field may know the rest, since it knows them."""
    padded = np.pad(returns, [(_MEMORY, 0), (0, 0)])
    past = np.column_stack([padded[lag : lag + len(returns)].ravel() for lag in range(_MEMORY)])
    return returns - (past @ np.linalg.lstsq(past, returns.ravel(), rcond=None)[0]).reshape(returns.shape)


def _scaled(values: pd.DataFrame) -> _Array:
    scores = np.nan_to_num(values.to_numpy())
    return scores / (np.linalg.norm(scores) or 1)


class _Lags:
    """Correlations with the return of each later bar, up to a third of the bars ahead."""

    def __init__(self, returns: pd.DataFrame, horizon: int):
        self._bars, self._horizon = len(returns), horizon
        self._length = 1 << (self._bars * 4 // 3).bit_length()
        news = map(_news, _views(returns, are_returns=True))
        self._returns = [(self._spectrum(it), self._spectrum(it**2)) for it in news]

    def foreseen(self, forms: list[pd.DataFrame]) -> str | None:
        if self._bars < _MIN_BARS:
            return None
        for form in forms:
            for view, (returns, squares) in zip(_views(form.where(np.isfinite(form))), self._returns, strict=True):
                by_lag, variances = self._by_lag(view, returns), self._by_lag(view**2, squares)
                error = max(_spread(by_lag), view.size**-0.5)
                # A field that jumps at each open meets the nights' large returns at whole days' lags.
                noisier = np.sqrt(np.maximum(variances / max(np.median(variances), 1e-3 / view.size), 1))
                if reason := _stops_dead(by_lag / noisier, error) or self._too_close(by_lag, error):
                    return reason
        return None

    def _spectrum(self, values: _Array) -> NDArray[np.complex128]:
        return np.fft.rfft(values, self._length, axis=0)

    def _by_lag(self, values: _Array, later: NDArray[np.complex128]) -> _Array:
        return np.fft.irfft((self._spectrum(values).conj() * later).sum(axis=1), self._length)[1 : self._bars // 3]

    def _too_close(self, by_lag: _Array, error: float) -> str | None:
        if abs(by_lag[0]) > max(_NEXT_BAR, _ERRORS * error):
            return "follows the next bar's return too closely"
        totals = abs(np.cumsum(by_lag[1 : self._horizon]))
        bars = np.arange(1, len(totals) + 1)
        if ((totals > LEAK_IC * np.sqrt(bars)) & (totals > _ERRORS * error * bars)).any():
            return "follows later returns too closely"
        return None


def _stops_dead(by_lag: _Array, error: float) -> str | None:
    """A fading signal drops more over one span of lags than over the next. This holds level, then drops to nothing."""
    for span in (it for it in _SPANS if 4 * it < len(by_lag)):
        means = np.convolve(by_lag, np.full(span, 1 / span), "valid")
        earlier, before, after = means[: -2 * span], means[span:-span], means[2 * span :]
        drop = before - after
        clear = abs(before) > _ERRORS * max(_spread(means), error / np.sqrt(span))
        steep = abs(drop) > _DROP_ERRORS * max(_spread(drop), error * np.sqrt(2 / span))
        dead = clear & steep & (abs(after) < abs(before) / 4) & (abs(earlier) < 1.5 * abs(before))
        if dead.any():
            return f"follows the returns up to {abs(drop * dead).argmax() + 2 * span} bars ahead, and none after"
    return None


def _spread(values: _Array) -> float:
    """A deviation that the few lags of a leak don't move."""
    return float(1.4826 * np.median(abs(values - np.median(values))))


class _Days:
    """A whole-day normaliser gives away, at a day's first bar, how much will trade or move in the rest of it."""

    def __init__(self, days: NDArray[np.int64], close: pd.DataFrame, flows: dict[str, pd.DataFrame]):
        self._first = np.diff(days, prepend=days[0] - 1) != 0
        moves, prices = close.pct_change().abs(), close.groupby(days)
        self._known = [self._opening(moves), self._opening(close)]
        self._rest = (prices.transform("last") / close)[self._first]
        self._flows = {field: self._opening(values) for field, values in flows.items()}
        totals = {"range": prices.max() / prices.min() - 1, "volatility": (moves**2).groupby(days).sum()}
        if "volume" in flows:
            totals = {"volume": flows["volume"].groupby(days).sum()} | totals
        self._totals = {name: _logarithm(total) for name, total in totals.items()}
        for total in totals.values():
            self._known += [_logarithm(total.shift().rolling(n, 1).mean()) for n in (1, 5)]

    def foreseen(self, field: str, values: pd.DataFrame) -> str | None:
        own, others = self._opening(values), {name: it for name, it in self._flows.items() if name != field}
        # With every flow known, a share of any of them shows. With volume alone, two leaks can't hide each other.
        for flows in [[others[name] for name in others if name == "volume"], list(others.values())]:
            for name, total in self._totals.items():
                if abs(_partial_correlation(own, total, [*self._known, *flows])) > _DAY_KNOWN:
                    return f"knows its whole day's {name} at the day's first bar"
        opening = values[self._first].where(self._rest.notna())
        places = [it.rank(pct=True).stack() for it in (opening, self._rest.where(opening.notna()))]
        # Symbols move together, so only days count towards the error.
        days = int(opening.notna().any(axis=1).sum())
        if days and places[0].std() > 0 and abs(places[0].corr(places[1])) > max(_NEXT_BAR, _ERRORS / np.sqrt(days)):
            return "knows the rest of its day's return at the day's first bar"
        return None

    def _opening(self, values: pd.DataFrame) -> _Array:
        return _logarithm(values[self._first])


def _logarithm(values: pd.DataFrame) -> _Array:
    sizes = values.abs()
    return np.log(sizes.where(sizes > 0)).to_numpy().ravel()


def _partial_correlation(x: _Array, y: _Array, known: list[_Array]) -> float:
    table = np.column_stack([x, y, np.ones_like(x), *known])
    table = table[np.isfinite(table).all(axis=1)]
    if len(table) < 5 * table.shape[1]:
        return 0.0
    left = table[:, :2] - table[:, 2:] @ np.linalg.lstsq(table[:, 2:], table[:, :2], rcond=None)[0]
    sizes = left.std(axis=0)
    return float((left[:, 0] * left[:, 1]).mean() / sizes.prod()) if sizes.min() > 1e-4 else 0.0
