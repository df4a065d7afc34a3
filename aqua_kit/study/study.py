"""The study that users hold: make it, run it, read its results, and use what it froze on new bars."""

import sys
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
from aqua_kit.formula.files import with_files
from aqua_kit.ledger.packets import Packet
from aqua_kit.market.calendar import moment
from aqua_kit.market.panel import Panel
from aqua_kit.metrics.significance import estimate
from aqua_kit.metrics.target import Target
from aqua_kit.portfolio.orders import Holdings, Orders
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.graph import STAGES
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import SEAL
from aqua_kit.sandbox.trading import FrozenStrategy
from aqua_kit.stages.candidates import CANDIDATES, Candidate
from aqua_kit.stages.looked import reopen_holdout
from aqua_kit.stages.stage import Stage, check_stage, execute
from aqua_kit.stages.strategy import STRATEGY, Strategy
from aqua_kit.storage import read_record
from aqua_kit.study import live
from aqua_kit.study.door import scoring
from aqua_kit.study.door.door import USER, Door
from aqua_kit.study.door.ideas import ANSWER_COLUMNS, Ideas
from aqua_kit.study.init import init, nested
from aqua_kit.study.new_bars import book_on, check_market, signal_on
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
    """A study's folder, as `init_study` and `open_study` return it. It is always current with its files.

    `folder` is its path. Its tables are DataFrames, and each is empty until its stage has run. An IC is the rank IC, or
    under 5 symbols the timing IC. A `candidate` is a row of `verdict`: "factors", "model", "portfolios" or, if the
    study has one, "strategy". The default is the lead candidate: the strategy if there is one, else the factors.

    In the examples of its methods, `study` has been made from the DataFrame `bars` and run, and `panel` has those bars
    and later ones.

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
        """Run these stages, and any that they depend on, through DVC. It prints its progress and returns the study.

        Stages that are up to date are skipped. With no stage named it runs them all, and `report` looks at the holdout,
        so name the stages until you have finished choosing. After an interrupt or a failure, call it again to resume.

        >>> study.run("seal", "mine").factors.empty  # doctest: +ELLIPSIS
        Stage 'seal' didn't change...
        False
        """
        for stage in stages:
            check_stage(stage)
        repro(self._runnable(), stages)
        return self

    def execute(self, stage: str) -> Stage:
        """Do one stage's work in this process, whether or not it is up to date. This is what its notebook calls.

        DVC does not record it, so use `run` for anything else. Its trials and looks are counted all the same.

        >>> study.execute("seal")
        The seal stage's result. It can show summary, splits, market, quality.
        """
        return execute(stage, self._runnable())

    def verify(self) -> pd.DataFrame:
        """Recompute a finished study's claims from its data and ledgers, and raise `AquaError` at any that fails.

        It returns a row for each check, with a `status` of "ok", "corrected" or "unchecked". The last two are printed.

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
        """Write the study's evidence as static pages that need no network, and return their folder. It is not a look.

        >>> (study.publish() / "index.html").is_file()
        True
        """
        self._need("mine", at.FACTORS)
        return publish(self._study)

    def explore(self) -> "Explorer":
        """The explorer, which a notebook draws: the search tree, beliefs, pool, models and leaps. It reads no holdout.

        >>> study.explore().tabs.titles[0]
        'Lineages'
        """
        from aqua_kit.study.explore import explore  # the widgets are slow to import

        return explore(str(self.folder))

    def evaluate(self, formulas: str | Path | Iterable[str] | Mapping[str, str], valid: bool = True) -> pd.DataFrame:
        """Score formulas on train and valid, a row each. A dict names the rows, and "f12" stands for that factor.

        A file of formulas, as text, CSV or YAML, may stand for them.

        Each score is a trial, which the report counts. `gain` is the partial IC on train: the formula's correlation
        with the search's target once the pool is regressed out of both. `nearest` is the factor that it correlates
        with most, either way. `coverage` is the share of train's labels that it has a value for. A formula that can't
        be scored has its message in `error`, and is no trial.

        Figures on valid are rounded to whole standard errors, and each formula spends one of `door.valid_scores`.
        They are missing once that is spent, or with `valid=False`, which spends none.

        >>> scores = study.evaluate(["-returns", "ts_mean(returns)"])
        >>> (scores["train_ic"] > 0).tolist(), (scores["error"] == "").tolist()
        ([True, False], [True, False])
        """
        self._need("seal", _SEAL)
        return table(self._door.evaluate(with_files(formulas), valid), scoring.COLUMNS)

    def propose(self, ideas: Ideas, origin: str = USER) -> pd.DataFrame:
        """Put ideas to the search's own evaluator, reviewer and admission, in order, and return a row for each.

        An idea is a dict, or a DataFrame's row, with a `hypothesis` and a `formula` whose higher values should mean
        higher returns. It may have a `parent` such as "f12", a `reason` and a `mechanism`. Each spends one of
        `door.proposals`. With a `diff` in place of the formula, it is queued for `train`. `origin` names its author.

        A row has the new artifact's `name`, whether it was `admitted`, the `reason` and the reviewer's `warnings`, or
        else an `error`. Ideas are kept in proposals/, and the next `run` replays them into the results. If `mine` has
        not run, it runs first.

        >>> idea = {"hypothesis": "Yesterday's losers recover.", "formula": "-returns"}
        >>> study.propose([idea, {"formula": "-returns"}])["error"].tolist()
        ['', 'The idea: The key hypothesis is missing.']
        """
        self._need("seal", _SEAL)
        return table(self._door.propose(ideas, origin), ANSWER_COLUMNS)

    def ask(self, topic: str, name: str | None = None) -> Any:
        """What an outside agent may read, as dicts and lists. It includes proposals that the results do not have yet.

        The topics are "brief", "factors", "next_parent", "variants", and "lineage" with the `name` of an artifact.

        >>> study.ask("brief")["label"]
        'the close-to-close return over 2 bars, entered 1 bar after the signal'
        """
        self._need("seal", _SEAL)
        return self._door.ask(topic, name)

    def backtest(self, split: Split = "test", candidate: str | None = None) -> Backtest:
        """A candidate's book on "train", "valid", "test" or "holdout", with the `book` and `costs` of params.yaml.

        Where that book is `optimal` or `topk`, candidates other than the strategy are traded in a rank book.
        The holdout opens only once the report has judged this very candidate there, with these trading terms.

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
        """The frozen signal, bars × symbols. It is missing everywhere if the stage froze nothing.

        Give a panel with the study's fields and bar size. One that is too short for the candidate's windows is refused,
        with the number of bars needed. Unless it starts where the study does, the signal is missing until all are full.
        The strategy is refitted as it goes, so it needs every bar since the study's first.

        >>> study.signal(panel).shape == panel["close"].shape
        True
        """
        signal = signal_on(panel, self._candidate(candidate))
        return panel.frame(signal)

    def weights(self, panel: Panel, candidate: str | None = None) -> pd.DataFrame:
        """The whole book that `backtest` trades, bars × symbols, as shares of capital.

        Row t is decided at the close of bar t, and filled `label.delay` bars later. The panel is as for `signal`, with
        `book.holding` more bars for the tranches.

        >>> tested = study.backtest("test", "factors").weights
        >>> study.weights(panel, "factors").loc[tested.index].equals(tested)
        True
        """
        return panel.frame(book_on(panel, self._candidate(candidate))[1])

    def orders(
        self,
        panel: Panel,
        holdings: Holdings,
        capital: float = 1e7,
        *,
        lot: float | None = None,
        as_of: str | pd.Timestamp | None = None,
    ) -> pd.DataFrame:
        """The orders that lead from `holdings`, in shares by symbol, to the last row of `weights(panel)`.

        A row has the `shares` to buy (or sell, if negative) in multiples of `lot`, which defaults to `trade.lot`. The
        traded `price`, the order's `value` and its expected `cost` are in the currency of `capital`. Stale bars are
        refused: those that end before the study's own, or long before `as_of`.

        >>> orders = study.orders(panel, {"S0003": 100}, capital=1e6)
        >>> orders.columns.tolist(), float(orders.loc["S0003", "held"])
        (['shares', 'price', 'value', 'cost', 'held', 'target_weight', 'note'], 100.0)
        """
        chosen, params = self._candidate(None), self._study.params
        check_market(panel, self._study.seal())
        live.check_fresh(panel, self._last_bar(), as_of)
        trader = Orders(panel, holdings, capital, params.trade.lot if lot is None else lot)
        return trader.to_reach(book_on(panel, chosen)[1][-1], params.costs)

    def monitor(self, panel: Panel, *, as_of: str | pd.Timestamp | None = None) -> pd.DataFrame:
        """The lead candidate on the bars after the holdout, beside what the holdout led one to expect. It is no look.

        Each figure has its `holdout` and `live` value, and the range from `low` to `high` of 95% of stretches of the
        holdout as long as the live one. Returns, volatility and Sharpe ratios are annual.

        >>> study.monitor(panel).loc["sharpe_net", "live_bars"].item()
        200
        """
        self._need("report", at.REPORT_METRICS)
        chosen, seal, params = self._candidate(None), self._study.seal(), self._study.params
        check_market(panel, seal)
        end = self._standing_report().factors.holdout_end
        live.check_fresh(panel, end, as_of)
        book = params.book if isinstance(chosen, Strategy) else params.book.plain()
        terms = seal.terms.backtester(book, params.costs)
        first, stop = live.spans(panel, seal.terms.splits, end)
        return live.monitor(*book_on(panel, chosen), panel, terms, first, stop)

    def decay(self, panel: Panel, candidate: str | None = None) -> pd.DataFrame:
        """The IC on the holdout, on the panel's bars after it, and the change, each with its 95% interval.

        `significant` says whether an interval lies wholly on one side of 0.

        >>> study.decay(panel)["significant"].to_dict()
        {'holdout': True, 'since': True, 'change': False}
        """
        candidate = candidate or (self._lead() if self._candidate(None).size else "factors")
        signal, terms = signal_on(panel, self._candidate(candidate)), self._study.seal().terms
        self._need("report", at.REPORT_METRICS)
        verdict = self._standing_report().verdicts[candidate]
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
        ics = pd.DataFrame.from_dict(rows, orient="index", columns=["ic", "low", "high"])
        return ics.assign(significant=(ics["low"] > 0) | (ics["high"] < 0))

    @cached_property
    def _door(self) -> Door:
        return Door(self.folder)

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


def open_study(folder: str | Path = ".") -> Study:
    """The study in a folder, whether or not it has run. The default is the current folder.

    >>> import aqua_kit as aq
    >>> aq.open_study("my-study").factors.index.name
    'name'
    """
    if not (Path(folder).expanduser() / "params.yaml").is_file():
        raise SettingsError(f"{folder} is not a study: it has no params.yaml. Make one with init_study.")
    return Study(folder)


def init_study(
    folder: str | Path, data: str | Path | pd.DataFrame = "sample", settings: Mapping[str, Any] | None = None
) -> Study:
    """Make a study in a new or empty folder: a git repository with a copy of the data, ready to `run`.

    `data` is whatever `read_panel` takes. `settings` are keys of params.yaml, and of the data card under `data`, either
    dotted or nested. The others get defaults that suit the market. Set your own `costs`: the defaults are placeholders.
    A bad key or file raises `AquaError`, and leaves the folder as it was.

    >>> import aqua_kit as aq
    >>> aq.init_study("another", data=bars, settings={"label.horizon": 10, "costs": {"sell_bps": 15}})
    Study another. It has not run.
    """
    keys = nested({} if settings is None else settings)
    if not isinstance(card := keys.pop("data", {}), dict):
        raise SettingsError("In `settings`, data takes keys such as data.timezone. Pass the bars as `data=`.")
    folder = Path(folder).expanduser()
    init(folder, data, card, keys, "settings")
    return Study(folder)
