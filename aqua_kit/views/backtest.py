"""`backtest`: a signal traded as a book, as tables and as charts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from aqua_kit.calculator import backtester_for
from aqua_kit.errors import DataError
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.signals import Signal, parse_signals
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.performance import drawdowns
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.result import Result
from aqua_kit.views import formatting
from aqua_kit.views.display import (
    ACCENT,
    INK,
    MUTED,
    WIDTH,
    Output,
    bars_a_point,
    chart,
    over_time,
    prose,
    return_axes,
    table,
)

_HEADLINE = {
    "sharpe_gross": ("Sharpe, gross", ".2f"),
    "sharpe_net": ("Sharpe, net", ".2f"),
    "annual_return_net": ("Annual net return", ".1%"),
    "annual_volatility": ("Volatility", ".1%"),
    "max_drawdown": ("Max drawdown", ".1%"),
    "turnover": ("Turnover per bar", ".1%"),
    "gross_exposure": ("Gross exposure", ".2f"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """The result of a backtest. It prints its summary, and in a notebook shows its equity curve and drawdown.

    Returns and weights are fractions of a constant capital, so returns add up and do not compound.

    Attributes:
        weights: Bars × symbols. Row t is the whole portfolio, decided at the close of bar t and filled `delay` bars
            later, except in a symbol that is halted or locked at its price limit.

    Examples:
        >>> import aqua_kit as aq
        >>> aq.backtest("-ts_sum(returns, 5)", aq.read_panel("sample")).returns.columns.tolist()
        ['gross', 'cost', 'net', 'benchmark', 'turnover']
    """

    weights: pd.DataFrame
    _result: Result
    _terms: Backtester

    @classmethod
    def of(cls, weights: Grid, panel: Panel, terms: Backtester, start: int = 0) -> "Backtest":
        """It keeps the weights that are carried into bar `start`."""
        table = panel.frame(weights[: len(panel.times)]).iloc[max(start - terms.label.delay - 1, 0) :]
        return cls(table, terms.result(weights, panel, start), terms)

    @property
    def returns(self) -> pd.DataFrame:
        """A row for each bar, in fractions of capital.

        - `gross`, `cost`, `net`: the return before costs; the cost of trading, borrowing and funding; the difference.
        - `benchmark`: for a long-only portfolio, the return of its index or of the equal-weighted universe, after
          funding. Otherwise 0.
        - `turnover`: the value bought plus the value sold.
        """
        return self._result.table

    @property
    def summary(self) -> pd.Series:
        """Performance over the whole backtest. For a long-only portfolio, returns are in excess of the benchmark.

        - `sharpe_gross`, `sharpe_net`, `annual_return_gross`, `annual_return_net`, `annual_volatility`: annualised.
        - `max_drawdown`: after costs, as a negative fraction of capital.
        - `turnover`: the value bought plus sold per bar, divided by the gross exposure.
        - `gross_exposure`: the mean sum of absolute weights.
        """
        return pd.Series(self._result.figures)

    def __repr__(self) -> str:
        return f"{self._about()}\n\n{self.summary.to_string(float_format='{:.4f}'.format)}"

    def _ipython_display_(self) -> None:
        from IPython.display import display  # slow to import

        display(*self.outputs())

    def outputs(self) -> list[Output]:
        if not self._result.exposure.any():
            return [prose(self._about(), "The book never traded.")]
        return [prose(self._about()), table([headline(self._result)]), performance(self._result)]

    def _about(self) -> str:
        first, last = (self._result.calendar.stamp(time) for time in self._result.times[[0, -1]])
        return f"Backtest from {first} to {last} of {formatting.book(self._terms)}."


def headline(result: Result) -> dict[str, str]:
    figures = result.figures
    return {name: format(figures[key], style) for key, (name, style) in _HEADLINE.items()}


def performance(result: Result, where: str = "") -> Output:
    return chart(performance_chart(result, where))


def performance_chart(result: Result, where: str = "") -> Any:
    """The cumulative return, and the drawdown under it."""
    over = " over the benchmark" * bool(result.benchmark.any())
    curves = {"before costs": result.gross, "after costs": result.net}
    frame = pd.concat(over_time(pd.Series(np.cumsum(it), result.times), curve=name) for name, it in curves.items())
    title = alt.Title(f"Cumulative return{over}{where}", subtitle="In per cent of a constant capital, not compounded.")
    colour = alt.Color("curve:N", title=None, scale=alt.Scale(domain=list(curves), range=[MUTED, INK]))
    equity = alt.Chart(frame, title=title, width=WIDTH, height=240).mark_line(strokeWidth=1.5)
    depth = pd.Series(drawdowns(result.net), result.times)
    falls = over_time(depth.rolling(bars_a_point(depth), min_periods=1).min())  # so that thinning skips no trough
    under = alt.Chart(falls, title="Drawdown after costs", width=WIDTH, height=90).mark_area(color=ACCENT, opacity=0.7)
    both = alt.vconcat(equity.encode(*return_axes(), colour), under.encode(*return_axes()))
    return both.resolve_legend(color="independent")


def backtest(
    signal: Signal,
    panel: Panel,
    horizon: int = 5,
    delay: int = 1,
    book: Mapping[str, Any] | None = None,
    costs: Mapping[str, Any] | None = None,
    *,
    price: str = "close",
) -> Backtest:
    """Backtest a signal as a portfolio, after trading costs.

    It uses every bar of `panel` and records no trial, so leave your holdout's dates out while you are still choosing.

    Args:
        signal: A formula, or a DataFrame of bars × symbols that is aligned by its index and columns. Higher should
            mean a higher return. A DataFrame's row t must be known at the close of bar t, which can't be checked.
        panel: The bars, from `read_panel`.
        horizon: Holding period, in bars.
        delay: Bars from the signal to the trade.
        book: Keys of the `book` block of `params.yaml`, such as `{"weighting": "optimal"}`. None means a rank-weighted
            long/short portfolio with a gross exposure of 1.
        costs: Keys of the `costs` block of `params.yaml`, such as `{"sell_bps": 15}`. None means 5 basis points a
            side, plus the panel's `funding_paid` if it has that field.
        price: The price that trades fill at: `"close"`, `"open"` or `"vwap"`.

    Returns:
        The returns, weights and summary.

    Examples:
        >>> import aqua_kit as aq
        >>> panel = aq.read_panel("sample")
        >>> reversal = -panel["close"].pct_change(5)
        >>> result = aq.backtest(reversal, panel, book={"side": "long_only"}, costs={"sell_bps": 15})
        >>> round(float(result.weights.iloc[-1].sum()), 4)
        1.0
    """
    [tree], panel = parse_signals([signal], panel)
    label = {"horizon": horizon, "delay": delay, "price": price}
    terms = backtester_for(panel, "backtest", label, book, costs)
    if len(panel.times) <= terms.label.delay + 1:
        raise DataError(f"The panel has {len(panel.times)} bars, too few to trade at a delay of {delay}.")
    return Backtest.of(terms.tested_weights(Engine(panel).compute(tree), panel), panel, terms)
