"""Each stage's function, and the views of its result that its notebook shows by name."""

from collections.abc import Callable, Mapping
from typing import Any

from aqua_kit.errors import SettingsError, some, suggest
from aqua_kit.runtime import folder as at
from aqua_kit.stages.leap import Leapt, leap
from aqua_kit.stages.mine import Mined, mine
from aqua_kit.stages.report import Report, report
from aqua_kit.stages.seal import seal
from aqua_kit.stages.trade import Traded, trade
from aqua_kit.stages.train import Trained, train
from aqua_kit.views import (
    alphas,
    doubts,
    leaps,
    libraries,
    performance,
    plugins,
    portfolios,
    sealed,
    search,
    strategy,
    trading,
    variants,
    verdict,
)
from aqua_kit.views.display import Output

_SEAL = {"summary": sealed.summary, "splits": sealed.splits, "market": sealed.market, "quality": sealed.quality}
_MINE: dict[str, Callable[[Mined], Output]] = {
    "summary": lambda it: search.summary(it.research, it.seal),
    "progress": lambda it: search.progress(it.research, it.seal),
    "fates": lambda it: search.fates(it.research),
    "events": lambda it: search.events(it.research),
    "beliefs": lambda it: search.beliefs(it.research),
    "objective": lambda it: alphas.objective(it.research.charter.settings, it.pool),
    "performance": lambda it: performance.by_split(it.judgements, it.seal),
    "equity": lambda it: performance.equity(it.judgements, "test"),
}
_TRAIN: dict[str, Callable[[Trained], Output]] = {
    "summary": lambda it: variants.summary(it.knowledge, it.model, it.seal),
    "curves": lambda it: variants.curves(it.knowledge),
    "baselines_chart": lambda it: variants.comparison_chart(it.knowledge, it.metrics.valid, it.metrics.test, it.seal),
    "baselines": lambda it: variants.comparison(it.knowledge, it.metrics.valid, it.metrics.test, it.seal),
    "features": lambda it: variants.single_features(it.knowledge, it.seal),
    "performance": lambda it: performance.by_split(it.judgements, it.seal),
    "strategy": lambda it: strategy.results(it.strategy, it.metrics.test, it.seal, "test"),
    "strategy_equity": lambda it: strategy.equity(it.strategy, "test"),
}
_LEAP: dict[str, Callable[[Leapt], Output]] = {
    "summary": lambda it: leaps.summary(it.course, it.seal),
    "timeline": lambda it: leaps.timeline(it.course),
    "rollbacks": lambda it: leaps.rollbacks(it.course),
    "calibration": lambda it: leaps.calibration(it.course),
    "skills": lambda it: leaps.skills(it.course),
    "progress": lambda it: leaps.progress(it.course),
    "new_factors": lambda it: leaps.new_factors(it.course),
    "savings": lambda it: leaps.savings(it.course),
    "metrics": lambda it: leaps.metrics(it.course),
    "portfolios": lambda it: portfolios.top(it.portfolios),
    "performance": lambda it: performance.by_split(it.judgements, it.seal),
}
_TRADE: dict[str, Callable[[Traded], Output]] = {
    "summary": lambda it: trading.summary(it.strategy, it.seal),
    "figures": lambda it: trading.against_plain(it.judgements, it.plain),
    "equity": lambda it: trading.curves(it.judgements, it.plain),
    "inputs": lambda it: trading.inputs(it.chain),
}
_REPORT: dict[str, Callable[[Report], Output]] = {
    "summary": lambda it: verdict.summary(it.metrics, it.seal, it.lead),
    "strategy": lambda it: performance.equity(it.judgements["strategy"], "holdout"),
    "years": lambda it: trading.years(it.analysis),
    "book": lambda it: trading.book(it.analysis),
    "attribution": lambda it: trading.attribution(it.analysis),
    "sensitivity": lambda it: trading.sensitivity(it.analysis),
    "plain": lambda it: trading.against_plain(it.judgements["strategy"], it.plain),
    "plain_equity": lambda it: trading.curves(it.judgements["strategy"], it.plain),
    "figures": lambda it: verdict.figures(it.metrics, it.seal),
    "equity": lambda it: verdict.equity(it.judgements),
    "method": lambda it: verdict.method(it.metrics, it.seal, it.backtester, it.mining, it.players),
    "plugins": lambda it: plugins.used(it.plugins),
    "retests": lambda it: doubts.retests(it.metrics.verdicts),
    "carriers": lambda it: doubts.carriers(it.metrics.verdicts),
    "quality": lambda it: sealed.findings(it.quality, "holdout"),
    "luck": lambda it: verdict.luck(it.metrics.factors),
    "decline": lambda it: verdict.decline(it.judgements, it.seal),
    "factors_performance": lambda it: performance.by_split(it.judgements["factors"], it.seal),
    "libraries": lambda it: libraries.summary(it.metrics.factors.libraries, it.judgements["factors"], it.seal),
    "libraries_chart": lambda it: libraries.comparison(it.metrics.factors.libraries, it.judgements["factors"], it.seal),
    "model_performance": lambda it: performance.by_split(it.judgements["model"], it.seal),
    "model_strategy": lambda it: strategy.results(it.strategy, it.model, it.seal, "the holdout"),
    "model_by_year": lambda it: strategy.by_year(it.strategy),
    "model_equity": lambda it: strategy.equity(it.strategy, "the holdout"),
    "portfolios": lambda it: portfolios.holdout_summary(it.metrics.portfolios.top),
    "portfolios_table": lambda it: portfolios.holdout_table(it.metrics.portfolios.top),
    "portfolios_decline": lambda it: portfolios.holdout_decline(it.portfolios, it.metrics.portfolios.top),
}
_STAGES: dict[str, tuple[Callable[[str], Any], Mapping[str, Callable[[Any], Output]]]] = {
    "seal": (seal, _SEAL),
    "mine": (mine, _MINE),
    "train": (train, _TRAIN),
    "leap": (leap, _LEAP),
    "trade": (trade, _TRADE),
    "report": (report, _REPORT),
}


def check_stage(name: str) -> None:
    if not isinstance(name, str) or name not in _STAGES:
        raise SettingsError(f"There is no stage {name}.{suggest(str(name), _STAGES)} The stages are {some(_STAGES)}.")


class Stage:
    """The result of one stage, as `Study.execute` returns it.

    Attributes:
        views: The names of its charts, tables and summaries, which `show` takes.

    Examples:
        >>> study.execute("seal").views
        ['summary', 'splits', 'market', 'quality']
    """

    def __init__(self, name: str, result: object):
        self._name, self._result, self._views = name, result, _STAGES[name][1]
        self.views = list(self._views)

    def __repr__(self) -> str:
        return f"The {self._name} stage's result. It can show {', '.join(self.views)}."

    def show(self, view: str) -> Output:
        """Get one of the stage's charts, tables or summaries.

        Args:
            view: One of the names in `views`.

        Returns:
            An object that a notebook shows when it is the last line of a cell.

        Examples:
            >>> study.execute("seal").show("summary")  # doctest: +ELLIPSIS
            The development data, which is everything before the holdout, has 12 symbols and ...
        """
        if view not in self.views:
            raise SettingsError(f"There is no view {view}.{suggest(str(view), self.views)} {self!r}")
        return self._views[view](self._result)


def execute(name: str, study: at.StudyFolder) -> Stage:
    check_stage(name)
    return Stage(name, _STAGES[name][0](str(study.folder)))
