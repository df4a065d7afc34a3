"""`tear_sheet`: one formula from every side, as figures and as charts."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from IPython.display import display
from pydantic import Field, StrictInt

from aqua_kit.calculator import backtester_for, plain
from aqua_kit.errors import DataError
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.signals import Signal, parse_signals
from aqua_kit.formula.tree import Node
from aqua_kit.formula.units import reads_price_level
from aqua_kit.market.lookahead import LEAK_IC
from aqua_kit.market.panel import Panel
from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.diagnosis import Diagnosis, Examiner
from aqua_kit.storage import Record, validated
from aqua_kit.views import formatting
from aqua_kit.views.display import Output, chart, prose, table
from aqua_kit.views.live import live
from aqua_kit.views.tearsheet.charts import Charts


class _Options(Record):
    horizons: list[Label] = Field(max_length=20)
    quantiles: StrictInt = Field(ge=2, le=20)


@dataclass(frozen=True, eq=False, repr=False)
class TearSheet(Diagnosis):
    """The result of `tear_sheet`. In a notebook it shows its charts. Other members than those named here are internal.

    Attributes:
        summary: A Series of headline figures, such as `ic`, `ic_t`, `coverage`, `sharpe_net` and `break_even_bps`.
        tables: The charts' data, as DataFrames by name: `ic`, `months`, `horizons`, `quantiles`, `turnover`, `returns`
            and `costs`, and where the data allows them `quantile_returns`, `sectors`, `styles` and `symbols`.
        notes: Why a table is absent, by its name.
    """

    formula: Node
    examiner: Examiner
    valid_from: pd.Timestamp | None = None
    """Set in a study, whose other horizons are scored on train alone."""

    @classmethod
    def of(
        cls, formula: Node, examiner: Examiner, horizons: Iterable[int] = (), valid_from: pd.Timestamp | None = None
    ) -> "TearSheet":
        train = None if valid_from is None else examiner.panel.times.get_loc(valid_from)
        found = examiner.examine(Engine(examiner.panel).compute(formula), horizons, train)
        return cls(found.summary, found.tables, found.notes, formula, examiner, valid_from)

    def __repr__(self) -> str:
        return "\n\n".join(output.bundle["text/plain"] for output in self._texts())

    def _ipython_display_(self) -> None:
        display(*self.outputs(with_pictures=True))

    def outputs(self, with_pictures: bool = False) -> list[Output]:
        """Pictures stand in for the live charts where those can't run, and take seconds to draw."""
        if not self.tables:
            return self._texts()
        drawing = Charts(self, self.examiner, self.valid_from).grid()
        return [*self._texts(), chart(drawing) if with_pictures else live(drawing)]

    def _texts(self) -> list[Output]:
        terms = self.examiner.terms
        level = "Warning: it reads the level of a price or volume, which on adjusted data can leak later splits."
        leak = "Warning: an IC this high is more often a leak or a fault in the data than a discovery."
        about = prose(
            f"Scored on {formatting.market(self.examiner.panel)}, against {formatting.label(terms.label)}. "
            f"Traded as {formatting.book(terms)}. Intervals are 95%, and allow for overlapping labels but not for the "
            "number of formulas tried.",
            *[level] * reads_price_level(self.formula),
            *[leak] * bool(abs(self.summary["ic"]) > LEAK_IC),
            *[" ".join(self.notes.values())] * bool(self.notes),
        )
        name = f'<pre style="white-space:pre-wrap;margin:0"><b>{escape(self.formula.text)}</b></pre>'
        texts = [Output({"text/html": name, "text/plain": self.formula.text}), about]
        return [*texts, table([self._headline(formatting.ic(terms))])] if self.tables else texts

    def _headline(self, ic: str) -> dict[str, str]:
        def shown(key: str, style: str) -> str:
            return "–" if np.isnan(self.summary[key]) else format(self.summary[key], style)

        left = {"Style-neutral IC": shown("remainder_ic", ".4f")} if "styles" in self.tables else {}
        return {
            formatting.capital(ic): shown("ic", ".4f"),
            "t-statistic": shown("ic_t", ".1f"),
            **left,
            "Coverage": shown("coverage", ".0%"),
            "Sharpe, gross": shown("sharpe_gross", ".2f"),
            "Sharpe, net": shown("sharpe_net", ".2f"),
            "Annual net return": shown("annual_return_net", ".1%"),
            "Max drawdown": shown("max_drawdown", ".1%"),
            "Turnover per bar": shown("turnover", ".0%"),
        }


def tear_sheet(
    formula: Signal,
    panel: Panel,
    horizon: int = 5,
    delay: int = 1,
    *,
    price: str = "close",
    overnight: bool = False,
    cost_bps: float = 5.0,
    horizons: Iterable[int] | None = None,
    quantiles: int = 5,
) -> TearSheet:
    """Analyse one signal: its IC, quantile returns, turnover, sector and style exposure, and returns after costs.

    The forward return and the portfolio are as in `score`. With fewer than 5 symbols, the IC is the timing IC.

    It uses every bar of `panel` and records no trial, so leave your holdout's dates out while you are still choosing.

    Args:
        formula: A formula, or a DataFrame of bars × symbols that is aligned by its index and columns.
        panel: The bars, from `read_panel`.
        horizon: Length of the forward return, and the holding period, in bars.
        delay: Bars from the signal to the entry.
        price: Price of entry and exit: `"close"`, `"open"` or `"vwap"`.
        overnight: On intraday bars, whether to keep forward returns that span a night.
        cost_bps: Cost of each purchase and each sale, in basis points of the value traded.
        horizons: Other horizons at which to give the IC, in bars, up to 20 of them. None means 1 bar, and a half,
            twice and four times `horizon`.
        quantiles: Number of groups that the symbols are sorted into, from 2 to 20.

    Returns:
        The tear sheet, which a notebook shows as charts. Its figures are in `summary` and `tables`.

    Examples:
        >>> import aqua_kit as aq
        >>> sheet = aq.tear_sheet("rank(-ts_delta(close, 5))", aq.read_panel("sample"), horizons=[1, 5])
        >>> sheet.tables["horizons"].index.tolist()
        [1, 5]
    """
    [tree], panel = parse_signals([formula], panel)
    label = {"horizon": horizon, "delay": delay, "price": price, "overnight": overnight}
    terms = backtester_for(panel, "tear_sheet", label, costs={"buy_bps": cost_bps, "sell_bps": cost_bps})
    horizon, quantiles = terms.label.horizon, plain(quantiles)
    others = [{"horizon": plain(it)} for it in horizons] if isinstance(horizons, Iterable) else horizons or []
    options = validated(_Options, {"horizons": others, "quantiles": quantiles}, "tear_sheet")
    examiner = Examiner(panel, terms, quantiles)
    if examiner.method == "rank_ic" and quantiles > len(panel.symbols):
        raise DataError(f"{quantiles} quantiles need as many symbols, and the panel has {len(panel.symbols)}.")
    if not examiner.target.labelled.any():
        raise DataError(
            f"No bar has a label at horizon {horizon} and delay {delay}. Shorten the horizon"
            + (", or pass overnight=True." if panel.calendar.has_hours else ", or give more history.")
        )
    asked = examiner.nearby_horizons if horizons is None else [horizon, *(it.horizon for it in options.horizons)]
    return TearSheet.of(tree, examiner, asked)
