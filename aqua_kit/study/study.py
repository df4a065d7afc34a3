"""A finished study, opened to use what it froze on new bars."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from aqua_kit.errors import DataError, FormulaError, SettingsError
from aqua_kit.evidence.tables import Tables
from aqua_kit.findings import ReportMetrics
from aqua_kit.market.calendar import moment
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.significance import estimate
from aqua_kit.metrics.target import Target, method_for
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.store import Seal
from aqua_kit.stages.candidates import Candidate
from aqua_kit.stages.stage import Stage, execute
from aqua_kit.storage import read_record

if TYPE_CHECKING:
    from aqua_kit.views.explorer import Explorer


class Study(Tables):
    """As made by `open_study`. `candidate` is `factors`, `model` or `portfolios`.

    Give a panel the study's fields and bar size, and some history: a factor is missing until its windows are full.
    """

    def __init__(self, folder: str | Path):
        super().__init__(folder)
        if not (self.folder / "params.yaml").is_file():
            raise SettingsError(f"{folder} is not a study: it has no params.yaml.")

    @property
    def _seal(self) -> Seal:
        return self._study.seal()

    def execute(self, stage: str) -> Stage:
        """Do one stage's work in this process, as its notebook does."""
        return execute(stage, self.folder)

    def explore(self) -> "Explorer":
        """The explorer, for a notebook."""
        from aqua_kit.study.explore import explore  # the widgets are slow to import

        return explore(str(self.folder))

    def __repr__(self) -> str:
        return f"open_study({self._study.folder.name!r})"

    def signal(self, panel: Panel, candidate: str = "factors") -> pd.DataFrame:
        """The frozen signal, bars × symbols. It is missing everywhere if the stage froze nothing."""
        signal = self._signal(panel, candidate)
        return panel.frame(signal)

    def weights(self, panel: Panel, candidate: str = "factors") -> pd.DataFrame:
        """The whole book, as shares of capital. Row t is decided at the close of bar t."""
        signal, params = self._signal(panel, candidate), self._study.params
        backtester = Backtester(self._seal.terms.label, self._seal.terms.method, params.book, params.costs)
        return panel.frame(backtester.weights(signal, panel))

    def decay(self, panel: Panel, candidate: str = "factors") -> pd.DataFrame:
        """The IC on the holdout, on the panel's bars after it, and the change, each with its 95% interval.

        `significant` says whether an interval lies wholly on one side of 0.
        """
        signal, terms = self._signal(panel, candidate), self._seal.terms
        verdict = read_record(self._study / at.REPORT_METRICS, ReportMetrics).verdicts[candidate]
        if verdict.ic is None or verdict.ic_interval is None:
            raise SettingsError(f"The report has no IC for {candidate}, so there is nothing to decay.")
        start = int(panel.times.searchsorted(moment(verdict.holdout_end, panel.times), side="right"))
        by_bar = Target(panel, terms.label, start).by_bar(terms.method, signal) if start < len(signal) else np.empty(0)
        since = estimate(by_bar, terms.label.horizon)
        if not since.error > 0:
            raise DataError(
                f"The panel has {since.bars} bars with a signal and a label after the holdout's end, "
                f"{verdict.holdout_end}. That is too few to measure an IC. Give later bars, with their history."
            )
        change = since.mean - verdict.ic
        half = np.hypot(since.interval[1] - since.mean, verdict.ic_interval[1] - verdict.ic)
        rows = {
            "holdout": (verdict.ic, *verdict.ic_interval),
            "since": (since.mean, *since.interval),
            "change": (change, change - half, change + half),
        }
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["ic", "low", "high"])
        return table.assign(significant=(table["low"] > 0) | (table["high"] < 0))

    def _signal(self, panel: Panel, candidate: str) -> Grid:
        frozen, ours = Candidate.read(self._study, candidate, self._seal.hash), self._seal.calendar
        if not isinstance(panel, Panel):
            raise DataError(
                f"A study's signal runs on a Panel, not a {type(panel).__name__}. Make one with read_panel."
            )
        if panel.calendar.bar_seconds != ours.bar_seconds:
            raise DataError(f"The study has {ours.bar_size} bars, and this panel has {panel.calendar.bar_size} bars.")
        if self._seal.terms.method == "rank_ic" != method_for(len(panel.symbols)):
            raise DataError(
                f"The study ranks symbols against each other, and {len(panel.symbols)} are too few to rank."
            )
        try:
            return frozen.signal(panel)
        except FormulaError as error:
            raise DataError(f"The panel lacks something that the study's {candidate} read:\n{error}") from None


def open_study(folder: str | Path) -> Study:
    """A study's frozen results, to apply to new bars.

    >>> open_study("my-study").weights(read_panel("latest.csv")).iloc[-1]  # doctest: +SKIP
    """
    return Study(folder)
