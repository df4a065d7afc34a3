"""Live monitoring: compare performance on the bars after the holdout with performance on the holdout."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from aqua_kit.errors import DataError, SettingsError, some
from aqua_kit.forecast.recipe import bars_through
from aqua_kit.market.calendar import DAY, moment
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.performance import drawdowns
from aqua_kit.metrics.target import Target
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.result import Result
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.splits import Splits
from aqua_kit.sandbox.store import open_store
from aqua_kit.study.breaks import LATE_BARS, check_breaks
from aqua_kit.study.new_bars import check_market
from aqua_kit.study.revisions import has_same_past

When: TypeAlias = str | pd.Timestamp
_DRAWS, _LEAST_COVERAGE = 1_000, 0.5


def own_market(panel: Panel, study: at.StudyFolder) -> Panel:
    """The panel, if it is of the study's market. A lone symbol may be named by its file, so its past must tell."""
    check_market(panel, seal := study.seal())
    if not set(panel.symbols).isdisjoint(seal.symbols):
        return panel
    if len(panel.symbols) == len(seal.symbols) == 1 and has_same_past(panel, open_store(study / at.DEVELOPMENT).panel):
        return replace(panel, symbols=seal.symbols)
    raise DataError(
        f"The bars have none of the study's symbols: they have {some(panel.symbols, 3)}, and it has "
        f"{some(seal.symbols, 3)}. Give the study's market, with its history and under the same names."
    )


def check_live(panel: Panel, study_end: str, as_of: When | None, checked_until: When | None) -> None:
    """Whether the panel brings the study's bars up to date."""
    _check_fresh(panel, study_end, as_of)
    checked = 0 if checked_until is None else _bars_until(_moment("checked_until", checked_until, panel), panel)
    check_breaks(panel, bars_through(study_end, panel.times), checked)


def _moment(name: str, given: When, panel: Panel) -> pd.Timestamp:
    """Only the year may come first, since 06/07/2021 is either of two days."""
    with suppress(ValueError):
        if re.match(r"\d{4}|(today|now)$", str(given)):
            return moment(str(given), panel.times)
    raise SettingsError(f"{name} is {given!r}. It should be a date or time, such as 2024-06-28 or 2024-06-28 15:30.")


def _bars_until(time: pd.Timestamp, panel: Panel) -> int:
    """A date stands for its whole day."""
    return int(((panel.times.normalize() if time == time.normalize() else panel.times) <= time).sum())


def _check_fresh(panel: Panel, study_end: str, as_of: When | None) -> None:
    """Refuse bars that are too old to trade on, or whose last one has only begun to arrive."""
    last, stamp = panel.times[-1], panel.calendar.stamp
    if last < (end := moment(study_end, panel.times)):
        raise DataError(
            f"The bars are stale: they end on {stamp(last)}, and the study itself has bars up to {stamp(end)}. Give "
            "the latest bars."
        )
    if as_of is not None:
        now = _moment("as_of", as_of, panel)
        # A day's slack, since a bar may be stamped at its end, or in a zone that is ahead of the user's.
        if last.normalize() - now > pd.Timedelta(seconds=max(panel.calendar.bar_seconds, DAY)):
            raise DataError(
                f"The bars end on {stamp(last)}, which is after as_of, {stamp(now)}. as_of only guards against stale "
                "bars. To go back to that day, leave out the later bars."
            )
        longest = max(np.diff(panel.times[-250:]).max(), pd.Timedelta(seconds=LATE_BARS * panel.calendar.bar_seconds))
        if now - last > longest:
            raise DataError(f"The bars are stale: they end on {stamp(last)}, and it is {stamp(now)}. Give the latest.")
    if not panel.universe[-1].any():
        raise DataError(
            f"The universe has no member on {stamp(last)}, so everything would be sold. Bring the card's `universe` "
            "table up to date. A blank end means that a symbol is still a member."
        )
    counts = panel.traded[-30:].sum(axis=1)
    if counts[-1] < _LEAST_COVERAGE * np.quantile(counts[:-1], 0.1):
        raise DataError(
            f"The last bar, {stamp(last)}, is stale or incomplete: {counts[-1]:,} symbols traded, against "
            f"{counts[-2]:,} at the bar before. Wait for the rest, or leave that bar out."
        )


def spans(panel: Panel, splits: Splits, holdout_end: str) -> tuple[int, int]:
    """The holdout's first bar, and the first live one."""
    first, stop = splits.span("holdout", panel.times)[0], bars_through(holdout_end, panel.times)
    if stop == len(panel.times):
        end = panel.calendar.stamp(moment(holdout_end, panel.times))
        raise DataError(f"The panel has no bar after the holdout's end, {end}. Append the new bars.")
    if panel.times[0] >= moment(splits.holdout, panel.times):
        raise DataError(f"Too little history: the panel must start before the holdout does, on {splits.holdout}.")
    return first, stop


def monitor(signal: Grid, weights: Grid, panel: Panel, terms: Backtester, first: int, stop: int) -> pd.DataFrame:
    judged = panel.bars(0, stop)
    holdout_ic, live_ic = (
        pd.Series(Target(bars, terms.label, start).by_bar(terms.method, signal[: len(bars.times)]), bars.times[start:])
        for bars, start in ((judged, first), (panel, stop))
    )
    holdout, live = terms.result(weights, judged, first), terms.result(weights, panel, stop)
    return _compare(holdout, live, holdout_ic, live_ic, terms.label.horizon)


def _compare(holdout: Result, live: Result, holdout_ic: pd.Series, live_ic: pd.Series, horizon: int) -> pd.DataFrame:
    """Each figure's range is that of 95% of stretches as long as the live one, drawn in blocks from the holdout."""
    bars, known = len(live.times), len(holdout.times)
    block, rng = min(max(4 * horizon, round(known ** (1 / 3))), bars), np.random.default_rng(0)
    ics, labelled = holdout_ic.reindex(holdout.times).to_numpy(), int(live_ic.count())

    def figures(result: Result, ic: np.ndarray, rows: np.ndarray | slice) -> list[float]:
        net, exposure = pd.Series(result.net[rows]), result.exposure[rows]
        return [
            result.annual(net.to_numpy()),
            result.sharpe(net.to_numpy()),
            net.std() * result.calendar.bars_per_year**0.5,
            drawdowns(net.to_numpy()).min(),
            result.traded[rows].sum() / exposure.sum() if exposure.any() else np.nan,
            exposure.mean(),
            pd.Series(ic).mean(),
        ]

    def drawn() -> list[float]:
        rows = (rng.integers(known, size=(-(-bars // block), 1)) + np.arange(block)).ravel()[:bars] % known
        return figures(holdout, ics[rows][:labelled], rows)

    names = ["annual_return_net", "sharpe_net", "annual_volatility", "max_drawdown", "turnover", "gross_exposure", "ic"]
    draws = pd.DataFrame([drawn() for _ in range(_DRAWS)], columns=names)
    # The holdout's own figures are estimates too, which matters once the live stretch is about as long.
    centre, widening = draws.median(), np.sqrt(1 + bars / known)
    low, high = (centre + (draws.quantile(it) - centre) * widening for it in (0.025, 0.975))
    table = pd.DataFrame(
        {"holdout": figures(holdout, ics, slice(None)), "live": figures(live, live_ic.to_numpy(), slice(None))},
        pd.Index(names, name="figure"),
    ).assign(low=low, high=high)
    slack = 0.01 * centre.abs()
    return table.assign(unusual=(table["live"] < low - slack) | (table["live"] > high + slack), live_bars=bars)
