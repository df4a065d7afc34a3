"""The study that users hold: make it, run it, read its results, and use what it froze on new bars."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
import pandas as pd

from aqua_kit.errors import AquaError, DataError, SettingsError, some, suggest
from aqua_kit.evidence.publish import publish
from aqua_kit.evidence.tables import Tables, columns, table
from aqua_kit.evidence.verify import verify
from aqua_kit.findings import ReportMetrics
from aqua_kit.forecast.recipe import bars_through
from aqua_kit.formula.files import with_files
from aqua_kit.ledger.packets import Packet
from aqua_kit.market.panel import Panel
from aqua_kit.metrics.significance import estimate
from aqua_kit.metrics.target import Target
from aqua_kit.plugins.plugin import KINDS
from aqua_kit.portfolio.orders import Holdings, Orders
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.graph import PLUGINS, STAGES
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import SEAL
from aqua_kit.sandbox.trading import FrozenStrategy
from aqua_kit.stages.candidates import CANDIDATES, Candidate
from aqua_kit.stages.looked import reopen_holdout
from aqua_kit.stages.stage import Stage, check_stage, execute
from aqua_kit.stages.strategy import STRATEGY, Strategy
from aqua_kit.storage import read_record
from aqua_kit.study import live
from aqua_kit.study.breaks import warn_of_breaks
from aqua_kit.study.door import scoring
from aqua_kit.study.door.door import USER, Door
from aqua_kit.study.door.ideas import ANSWER_COLUMNS, Ideas
from aqua_kit.study.init import init, nested
from aqua_kit.study.new_bars import book_on, signal_on
from aqua_kit.study.repro import repro
from aqua_kit.study.runner import check_runnable
from aqua_kit.views import formatting
from aqua_kit.views.backtest import Backtest
from aqua_kit.views.terminal import printable
from aqua_kit.views.verdict import headline

if TYPE_CHECKING:
    from aqua_kit.views.explorer import Explorer

_SEAL = f"{at.DEVELOPMENT}/{SEAL}"
_RESULTS = {"seal": _SEAL, "trade": at.STRATEGY, "report": at.REPORT_METRICS} | {
    it.stage: it.file for it in CANDIDATES.values()
}


class Study(Tables):
    """A study: one folder with its data, parameters and results. Get one from `init_study` or `open_study`.

    It reads its files on each call, so it is never out of date. Its tables are DataFrames, and each is empty until its
    stage has run. "IC" means the rank IC, or the timing IC on a panel of fewer than 5 symbols.

    A *candidate* is a signal that the study has frozen and the report judges: `"strategy"`, `"factors"`, `"model"` or
    `"portfolios"`. Methods that take one default to the strategy, or to the factors if the study has no strategy.

    In the examples, `study` was made from the DataFrame `bars` and has run. `panel` has those bars and later ones.

    Attributes:
        folder: The study's folder, as an absolute path.

    Examples:
        >>> study.folder.name
        'my-study'
    """

    def __repr__(self) -> str:
        done = [stage for stage in STAGES if self._has(_RESULTS[stage])]
        lines = [
            f"Study {self.folder.name}. " + (f"It has results of {', '.join(done)}." if done else "It has not run.")
        ]
        try:
            if "seal" in done:
                seal = self._study.seal()
                lines.append(
                    f"{formatting.plural(len(seal.symbols), 'symbol')} in {seal.calendar.bar_size} bars, with a "
                    f"holdout from {seal.terms.splits.holdout}. The label is {formatting.label(seal.terms.label)}."
                )
            if "mine" in done:
                lines.append(f"The pool has {formatting.plural(len(self.factors), 'factor')}.")
            if "report" in done:
                lines.append(headline(self._standing_report()))
        except AquaError as error:
            lines.append(str(error))
        return printable("\n".join(lines))

    def run(self, *stages: str) -> Self:
        """Run stages through DVC and print their progress. Stages that are up to date are skipped.

        After an interrupt or a failure, call it again to resume.

        Args:
            *stages: Any of `"seal"`, `"mine"`, `"train"`, `"leap"`, `"trade"` and `"report"`. The stages that they
                depend on run too. With none, all run, and `report` looks at the holdout. Each look makes a claim
                harder to pass, so name the stages until you have finished experimenting.

        Returns:
            The study itself.

        Examples:
            >>> study.run("seal", "mine").factors.empty  # doctest: +ELLIPSIS
            Stage 'seal' didn't change...
            False
        """
        for stage in stages:
            check_stage(stage)
        study = self._runnable()
        if kinds := [
            it for it in KINDS if study.plugins.of(it) and any(it in PLUGINS[stage] for stage in stages or STAGES)
        ]:
            # A fault in a forecaster should not wait for the search to end.
            repro(study, ["seal"])
            at.StudyFolder(self.folder, trusted=True).development(kinds)
        repro(study, stages)
        return self

    def execute(self, stage: str) -> Stage:
        """Run one stage in this process, even if it is up to date. This is what the stage's notebook calls.

        DVC does not record the run, so use `run` everywhere else. Its trials and holdout looks are still counted.

        Args:
            stage: The stage's name, as in `run`.

        Returns:
            The stage's result, whose `show` method gives its charts and tables.

        Examples:
            >>> study.execute("seal")
            The seal stage's result. It can show summary, splits, market, quality.
        """
        return execute(stage, self._runnable())

    def verify(self) -> pd.DataFrame:
        """Recompute a finished study's results from its data and ledgers, and check that they agree.

        Returns:
            A row for each check, with its `detail` and a `status` of `"ok"`, `"corrected"` (this version gives other
                figures for an older study) or `"unchecked"` (a part can't be recomputed). The last two are printed too.

        Raises:
            AquaError: At the first check that fails. The message names the file and what differs.

        Examples:
            >>> study.verify().loc["report", "status"]
            'ok'
        """
        self._need("report", at.REPORT_METRICS)
        rows = []
        for line in verify(self._study):
            (status, check), detail = line.partition(":")[0].split(), line.partition(": ")[2]
            rows.append({"check": check, "status": status, "detail": detail})
            if status != "ok":
                print(printable(line), file=sys.stderr)
        return table(rows, columns(check=str, status=str, detail=str))

    def publish(self) -> Path:
        """Write the study's results as a static website that needs no network. It reads no holdout bar.

        Returns:
            The site's folder, `site/` in the study. Open its `index.html`.

        Examples:
            >>> (study.publish() / "index.html").is_file()
            True
        """
        self._need("mine", at.FACTORS)
        return publish(self._study)

    def explore(self) -> "Explorer":
        """Browse the search tree, pool, strategy, models and leaps in a Jupyter notebook. It reads no holdout bar.

        Returns:
            A widget. Make it the last line of a cell to show it.

        Examples:
            >>> study.explore().tabs.titles[0]
            'Lineages'
        """
        from aqua_kit.study.explore import explore  # the widgets are slow to import

        return explore(str(self.folder), self._trusted)

    def evaluate(self, formulas: str | Path | Iterable[str] | Mapping[str, str], valid: bool = True) -> pd.DataFrame:
        """Score your own formulas on train and valid, and measure what each would add to the pool of factors.

        Each score is recorded as a trial, and the report counts it. To limit overfitting, figures on valid are rounded
        to whole standard errors, and each formula uses one of the `door.valid_scores` in `params.yaml`.

        Args:
            formulas: One formula, a list, a dict of names to formulas, or a text, CSV or YAML file of them. In a
                formula, a name such as `f12` stands for that factor.
            valid: Whether to score on valid too. False uses none of the budget. Once the budget is spent, the
                figures on valid are NaN.

        Returns:
            A row for each formula. Among its columns:

                - `train_ic`, `train_t`, `valid_ic`, `valid_t`: the IC and its t-statistic.
                - `gain`, `gain_t`, `valid_gain`, `valid_gain_t`: the partial IC, on train and on valid. It is the
                  correlation with the search's target, once the pool is regressed out of both.
                - `nearest`, `correlation`: the factor with the highest absolute correlation to it.
                - `coverage`: the fraction of train's labels for which it has a value.
                - `error`: why it could not be scored. It is then no trial, and the others are still scored.

        Examples:
            >>> scores = study.evaluate(["-returns", "ts_mean(returns)"])
            >>> (scores["train_ic"] > 0).tolist(), (scores["error"] == "").tolist()
            ([True, False], [True, False])
        """
        self._need("seal", _SEAL)
        return table(self._door.evaluate(with_files(formulas), valid), scoring.COLUMNS)

    def propose(self, ideas: Ideas, origin: str = USER) -> pd.DataFrame:
        """Submit your own ideas for the pool. They face the same tests and review as the search's own.

        Ideas are saved in `proposals/`, and the next `run` adds them to the results. If `mine` has not run, it runs
        first. Each formula uses one of the `door.proposals` in `params.yaml`.

        Args:
            ideas: A dict, a list of dicts or a DataFrame. Each has a `hypothesis` in words, and a `formula` whose
                higher values should mean higher returns. Optional keys are `parent` (such as `"f12"`), `reason` and
                `mechanism`. With a `diff` of the network's config in place of the formula, it is queued for `train`.
            origin: The author's name, for the ledger.

        Returns:
            A row for each idea, in order: its new `name`, whether it was `admitted`, the `reason` and the reviewer's
                `warnings`. An invalid idea has an `error` instead.

        Examples:
            >>> idea = {"hypothesis": "Yesterday's losers recover.", "formula": "-returns"}
            >>> study.propose([idea, {"formula": "-returns"}])["error"].tolist()
            ['', 'The idea: The key hypothesis is missing.']
        """
        self._need("seal", _SEAL)
        return table(self._door.propose(ideas, origin), ANSWER_COLUMNS)

    def ask(self, topic: str, name: str | None = None) -> Any:
        """Read what an outside agent is allowed to know of the study, including proposals made since the last run.

        Args:
            topic: `"brief"` (the goal, label, fields, operators and budget), `"factors"` (the pool), `"next_parent"`
                (what to build on next), `"lineage"` (a proposal's ancestors) or `"variants"` (the networks tried).
            name: For `"lineage"`, a proposal's name, such as `"f12"`.

        Returns:
            Plain dicts and lists, ready for JSON.

        Examples:
            >>> study.ask("brief")["label"]
            'the close-to-close return over 2 bars, entered 1 bar after the signal'
        """
        self._need("seal", _SEAL)
        return self._door.ask(topic, name)

    def backtest(self, split: Split = "test", candidate: str | None = None) -> Backtest:
        """Backtest a candidate on one split, with the `book` and `costs` of `params.yaml`.

        Only the strategy uses a `book.weighting` of `optimal`, `topk` or a plug-in. Other candidates then use `rank`.

        Args:
            split: `"train"`, `"valid"`, `"test"` or `"holdout"`. The holdout is available only after the report has
                judged this candidate on it, with the same `book` and `costs`.
            candidate: `"strategy"`, `"factors"`, `"model"` or `"portfolios"`. None means the strategy, or the factors
                if there is none.

        Returns:
            The returns, weights and summary on that split.

        Examples:
            >>> result = study.backtest("holdout", "factors")
            >>> bool(abs(result.summary["sharpe_net"] - study.verdict.loc["factors", "sharpe_net"]) < 1e-4)
            True
        """
        if str(split) not in (splits := get_args(Split)):
            raise SettingsError(f"There is no split {split}.{suggest(str(split), splits)} There are {some(splits)}.")
        chosen, store = self._candidate(candidate), self._study.trading()
        if split == "holdout":
            store = reopen_holdout(self._study, store)
        (panel, start), signal = store.through(split), chosen.signal(store.panel)
        if isinstance(chosen, Strategy):
            terms, weights = chosen.frozen.backtester(store.seal.terms), chosen.weights(signal, store.panel)
        else:
            terms, weights = store.backtester, store.backtester.tested_weights(signal, store.panel)
        return Backtest.of(weights, panel, terms, start)

    def signal(self, panel: Panel, candidate: str | None = None) -> pd.DataFrame:
        """Compute a candidate's signal on any panel, such as one with newer bars.

        Args:
            panel: Bars with the study's fields and bar size. The strategy is refitted walk-forward, so it needs every
                bar since the study's first. For other candidates the panel may start on another bar, and the signal is
                then NaN until every rolling window is full.
            candidate: As in `backtest`.

        Returns:
            Bars × symbols. Higher means a higher expected return. It is all NaN if the stage found nothing.

        Raises:
            AquaError: If the panel is too short. The message gives the number of bars needed.

        Examples:
            >>> study.signal(panel).shape == panel["close"].shape
            True
        """
        signal = signal_on(panel, self._candidate(candidate))
        self._warn_of_breaks(panel)
        return panel.frame(signal)

    def weights(self, panel: Panel, candidate: str | None = None) -> pd.DataFrame:
        """Compute a candidate's portfolio weights on any panel. They are the weights that `backtest` trades.

        Args:
            panel: As in `signal`. A rank, quantile or threshold book needs its holding period in further bars.
            candidate: As in `backtest`.

        Returns:
            Bars × symbols, as fractions of capital. Row t is the whole portfolio, decided at the close of bar t and
                filled `label.delay` bars later.

        Examples:
            >>> tested = study.backtest("test", "factors").weights
            >>> study.weights(panel, "factors").loc[tested.index].equals(tested)
            True
        """
        weights = book_on(panel, self._candidate(candidate))[1]
        self._warn_of_breaks(panel)
        return panel.frame(weights)

    def orders(
        self,
        panel: Panel,
        holdings: Holdings,
        capital: float = 1e7,
        *,
        lot: float | None = None,
        as_of: str | pd.Timestamp | None = None,
        checked_until: str | pd.Timestamp | None = None,
    ) -> pd.DataFrame:
        """List the orders that take your holdings to the latest portfolio, the last row of `weights(panel)`.

        Args:
            panel: The study's bars, with the new ones appended.
            holdings: Shares held, by symbol, as a dict or Series. Short positions are negative.
            capital: Size of the portfolio, in the currency of the prices.
            lot: Orders are multiples of this many shares, except that a position is closed in full. None means
                `trade.lot` in `params.yaml`.
            as_of: Today's date or time, to guard against old data. None skips that check.
            checked_until: The date or time up to which you have checked that the new bars' jumps and gaps are real.

        Returns:
            A row for each symbol that is held or ordered: the `shares` to buy (or sell, if negative), the unadjusted
                `price`, the order's `value` and expected `cost` in currency, the shares `held`, the `target_weight`,
                and a `note` if the order was capped or the symbol did not trade.

        Raises:
            AquaError: If the bars are of another market, end before the study's own or far from `as_of`, if most
                symbols lack the last bar, if the new bars have a gap or a likely split, or if a holding is not in the
                panel.

        Examples:
            >>> orders = study.orders(panel, {"S0003": 100}, capital=1e6)
            >>> orders.columns.tolist(), float(orders.loc["S0003", "held"])
            (['shares', 'price', 'value', 'cost', 'held', 'target_weight', 'note'], 100.0)
        """
        chosen, params = self._candidate(None), self._study.params
        panel = live.own_market(panel, self._study)
        live.check_live(panel, self._last_bar(), as_of, checked_until)
        trader = Orders(panel, holdings, capital, params.trade.lot if lot is None else lot)
        if isinstance(chosen, Strategy) and (reason := chosen.frozen.declined):
            target = "its benchmark" if params.book.side == "long_only" else "to hold nothing"
            warnings.warn(f"The strategy declined to trade, so its target is {target}. {reason}", stacklevel=2)
        return trader.to_reach(book_on(panel, chosen)[1][-1], params.costs)

    def monitor(
        self, panel: Panel, *, as_of: str | pd.Timestamp | None = None, checked_until: str | pd.Timestamp | None = None
    ) -> pd.DataFrame:
        """Compare live performance, on the bars after the holdout, with performance on the holdout.

        It follows the strategy, or the factors if there is none. It does not count as a look at the holdout.

        Args:
            panel: The study's bars, with the new ones appended.
            as_of: As in `orders`.
            checked_until: As in `orders`.

        Returns:
            A row each for the annual net return, net Sharpe ratio, volatility, maximum drawdown, turnover, gross
                exposure and IC, with its `holdout` and `live` values. `low` and `high` bound 95% of block-bootstrap
                samples of the holdout that are as long as the `live_bars`. `unusual` marks a live value outside them.

        Examples:
            >>> study.monitor(panel).loc["sharpe_net", "live_bars"].item()
            200
        """
        self._need("report", at.REPORT_METRICS)
        chosen, seal, params = self._candidate(None), self._study.seal(), self._study.params
        end = self._standing_report().factors.holdout_end
        panel = live.own_market(panel, self._study)
        live.check_live(panel, end, as_of, checked_until)
        book = params.book if isinstance(chosen, Strategy) else params.book.plain()
        terms = seal.terms.backtester(book, params.costs)
        first, stop = live.spans(panel, seal.terms.splits, end)
        return live.monitor(*book_on(panel, chosen), panel, terms, first, stop)

    def decay(self, panel: Panel, candidate: str | None = None) -> pd.DataFrame:
        """Test whether a candidate's IC has changed since the holdout ended.

        Args:
            panel: As in `signal`, with bars after the holdout.
            candidate: As in `backtest`.

        Returns:
            The rows `holdout`, `since` and `change`. Each has an `ic`, the `low` and `high` ends of its 95% confidence
                interval, and `significant`, which is true if that interval excludes 0.

        Examples:
            >>> study.decay(panel)["significant"].to_dict()
            {'holdout': True, 'since': True, 'change': False}
        """
        candidate = candidate or (self._lead() if self._candidate(None).size else "factors")
        signal, terms = signal_on(panel, self._candidate(candidate)), self._study.seal().terms
        self._need("report", at.REPORT_METRICS)
        self._warn_of_breaks(panel)
        verdict = self._standing_report().verdicts[candidate]
        if verdict.ic is None or verdict.ic_interval is None:
            raise SettingsError(f"The report has no IC for {candidate}, so its decay can't be measured.")
        start = bars_through(verdict.holdout_end, panel.times)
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
        ics = pd.DataFrame.from_dict(rows, orient="index", columns=["ic", "low", "high"])
        return ics.assign(significant=(ics["low"] > 0) | (ics["high"] < 0))

    @cached_property
    def _door(self) -> Door:
        return Door(self.folder, self._trusted)

    def _unreplayed(self) -> list[Packet]:
        return self._door.unreplayed()

    def _runnable(self) -> at.StudyFolder:
        """Checked before DVC has removed any result."""
        check_runnable(self._study)
        return self._study

    def _last_bar(self) -> str:
        if self._has(at.REPORT_METRICS):
            return read_record(self._study / at.REPORT_METRICS, ReportMetrics).factors.holdout_end
        return self._study.seal().terms.splits.holdout

    def _warn_of_breaks(self, panel: Panel) -> None:
        warn_of_breaks(panel, bars_through(self._last_bar(), panel.times))

    def _lead(self) -> str:
        enabled = self._has(at.STRATEGY) and read_record(self._study / at.STRATEGY, FrozenStrategy).enabled
        return STRATEGY if enabled else "factors"

    def _candidate(self, name: str | None) -> Candidate | Strategy:
        name, study = str(name or self._lead()), self._study
        if name not in (names := [STRATEGY, *CANDIDATES]):
            raise SettingsError(f"There is no candidate {name}.{suggest(name, names)} There are {some(names)}.")
        if name == STRATEGY:
            self._need("trade", at.STRATEGY)
            return Strategy.read(study, study.seal())
        self._need(CANDIDATES[name].stage, CANDIDATES[name].file)
        self._need("seal", _SEAL)
        return Candidate.read(study, name, study.seal().hash)


def open_study(folder: str | Path = ".", *, trust: bool = False) -> Study:
    """Open an existing study, whether or not it has run.

    Args:
        folder: The study's folder, which holds its `params.yaml`. The default is the current folder.
        trust: Whether the Python in the study's `plugins/` folder may be run. Without it, whatever needs a plug-in
            raises `AquaError`, and `verify` says what it skipped. `run` and `execute` always run the study's code.

    Returns:
        The study.

    Examples:
        >>> import aqua_kit as aq
        >>> aq.open_study("my-study").factors.index.name
        'name'
    """
    if not (Path(folder).expanduser() / "params.yaml").is_file():
        raise SettingsError(f"{folder} is not a study: it has no params.yaml. Make one with init_study.")
    if not isinstance(trust, bool):
        raise SettingsError(f"trust is {trust!r}. It should be True or False.")
    return Study(folder, trust)


def init_study(
    folder: str | Path, data: str | Path | pd.DataFrame = "sample", settings: Mapping[str, Any] | None = None
) -> Study:
    """Create a study: a git repository with a copy of the data, `params.yaml` and the stages' notebooks.

    Args:
        folder: A new or empty folder.
        data: The bars, in any form that `read_panel` takes. The default is the built-in sample of real daily prices.
        settings: Keys of `params.yaml`, dotted or nested, with the data card's keys under `data`. The rest get defaults
            that suit the data. Set your own `costs`, since the defaults are only placeholders.

    Returns:
        The study, ready to `run`. It trusts any plug-ins that you add to it.

    Raises:
        AquaError: If a setting or a file is invalid. The folder is left as it was.

    Examples:
        >>> import aqua_kit as aq
        >>> aq.init_study("another", data=bars, settings={"label.horizon": 10, "costs": {"sell_bps": 15}})
        Study another. It has not run.
    """
    keys = nested({} if settings is None else settings)
    if not isinstance(card := keys.pop("data", {}), dict):
        raise SettingsError("In `settings`, data takes keys such as data.timezone. Pass the bars as `data=`.")
    folder = Path(folder).expanduser()
    init(folder, data, card, keys, "settings")
    return Study(folder, trusted=True)
