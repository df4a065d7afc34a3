"""The report stage: the frozen candidates meet the holdout."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.messages import Charter
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.leap.frozen import Portfolios
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.errors import IntegrityError
from aqua_kit.findings import FactorsVerdict, ModelVerdict, PortfoliosVerdict, ReportMetrics, StrategyVerdict, Tally
from aqua_kit.ledger.chain import bodies
from aqua_kit.ledger.packets import OUTSIDE, Packet
from aqua_kit.market.grids import filled
from aqua_kit.market.panel import Grid
from aqua_kit.market.quality import Finding
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History, Search
from aqua_kit.sandbox import strategy as thresholds
from aqua_kit.sandbox.committee import Analysis
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import Judgement, figures, judge
from aqua_kit.sandbox.overfitting import measure_overfitting
from aqua_kit.sandbox.retests import Retester
from aqua_kit.sandbox.scores import Figures, trials_in
from aqua_kit.sandbox.splits import DEVELOPMENT, Split
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.sandbox.trading import FrozenStrategy
from aqua_kit.sandbox.verdict import implausible
from aqua_kit.stages import libraries, looks
from aqua_kit.stages.candidates import CANDIDATES
from aqua_kit.stages.curves import curves
from aqua_kit.stages.plugin_uses import uses
from aqua_kit.stages.portfolios import portfolio_figures
from aqua_kit.stages.proposals import split_ledger
from aqua_kit.stages.searches import REPLAYED, count_proposals, finished, formula_trials, model_variants
from aqua_kit.stages.strategy import STRATEGY, Strategy
from aqua_kit.storage import Record, read_record
from aqua_kit.views.plugins import Use

_SPLITS: tuple[Split, ...] = (*DEVELOPMENT, "holdout")


@dataclass(frozen=True)
class Report:
    seal: Seal
    backtester: Backtester
    metrics: ReportMetrics
    judgements: dict[str, dict[Split, Judgement]]
    """By candidate."""
    players: dict[str, set[str]]
    """The language models that took part in finding each candidate."""
    mining: Mining
    pool: Factors
    model: Figures
    strategy: thresholds.Strategy | None
    portfolios: Portfolios
    quality: list[Finding]
    """What the screens found in the holdout."""
    lead: FrozenStrategy
    plain: dict[Split, Judgement]
    """The holdout performance of the same strategy with plain features only."""
    analysis: Analysis | None
    plugins: list[Use]

    @property
    def files(self) -> dict[str, Record]:
        on_holdout = curves({name: splits["holdout"] for name, splits in self.judgements.items()})
        return {at.CURVES["report"]: on_holdout, at.REPORT_METRICS: self.metrics}


def report(folder: str) -> Report:
    study = at.StudyFolder(folder, trusted=True)
    with study.locked(at.STAGE_LOCK):
        frozen, history = _Frozen.read(study), History(study)
        history.gather()
        # Results that were pulled, or made by an earlier version, may have come without their lines.
        known = {it.tried for it in history.searches()}
        history.add(at.SEARCHES, [it for it in frozen.searches() if it.tried not in known])
        count_proposals(history, frozen.development, split_ledger(frozen.ledgers["factors"])[1], REPLAYED)
        own_trials, whole = history.own_trials()[-1].hash, open_holdout(study / at.HOLDOUT, frozen.development)
        look = looks.look_at(whole, frozen.strategy)
        # It goes on record before any figure exists, so that stopping the stage can't unsee one.
        history.add(at.LOOKS, [look])
        result = _judge(frozen, whole, own_trials, look.name, looks.tally(history, look.name))
        study.write(result.files)
    return result


def read_report(study: at.StudyFolder) -> ReportMetrics:
    return read_record(study / at.REPORT_METRICS, ReportMetrics)


def recompute(study: at.StudyFolder) -> Report:
    """The stored report, from the data. Any other candidates would be a new look, so the holdout stays shut to them."""
    stored, frozen, history = read_report(study), _Frozen.read(study), History(study)
    if stored.ledgers != frozen.strategy.frozen.ledgers:
        raise IntegrityError(
            f"{at.REPORT_METRICS} is out of date: it describes other results than the stages now have. Run `dvc repro`."
        )
    own_trials = history.own_trials()
    heads = [packet.hash for packet in own_trials]
    if stored.own_trials not in heads:
        raise IntegrityError(f"{at.TRIALS} has lost trials that the report counted. Restore it from git.")
    whole, runs = open_holdout(study / at.HOLDOUT, frozen.development), frozen.searches()
    least = Tally(looks=1, candidates=max(frozen.count, 1), trials=formula_trials(runs), variants=model_variants(runs))
    if (counted := stored.history) is None:
        by_hand = trials_in(own_trials[: heads.index(stored.own_trials) + 1])
        counted = least.model_copy(update={"trials": least.trials + len(by_hand)})
    elif stored.look != looks.look_at(whole, frozen.strategy).name:
        raise IntegrityError(
            f"{at.REPORT_METRICS} is out of date: it records another look at the holdout than these results make. Run "
            "`dvc repro`."
        )
    elif counted.candidates < least.candidates or counted.trials < sum(it.trials for it in runs if it.stage != "train"):
        raise IntegrityError(f"{at.REPORT_METRICS}: history counts fewer candidates or trials than the ledgers have.")
    elif not {it.tried for it in runs} <= {it.tried for it in history.searches()}:
        raise IntegrityError(f"{at.SEARCHES} lacks a search that the report counted. Restore it from git.")
    return _judge(frozen, whole, stored.own_trials, stored.look, counted)


@dataclass(frozen=True)
class _Frozen:
    development: Store
    strategy: Strategy
    threads: int
    ledgers: dict[str, list[Packet]]

    @classmethod
    def read(cls, study: at.StudyFolder) -> "_Frozen":
        development = study.trading()
        strategy = Strategy.read(study, development.seal)
        ledgers = {name: it.ledger() for name, it in strategy.candidates.items()}
        return cls(development, strategy, study.params.threads, ledgers)

    @property
    def count(self) -> int:
        """The number of candidates among which the significance level is divided."""
        return self.strategy.size or sum(bool(it.size) for it in self.strategy.candidates.values())

    def searches(self) -> list[Search]:
        stages = {CANDIDATES[name].stage: packets for name, packets in self.ledgers.items()}
        runs = (finished(stage, self.development, packets, packets[-1].hash) for stage, packets in stages.items())
        return [it for it in runs if it.trials]


def _judge(frozen: _Frozen, whole: Store, own_trials: str, look: str, counted: Tally) -> Report:
    development, candidates, ledgers = frozen.development, frozen.strategy.candidates, frozen.ledgers
    pool, top = candidates["factors"].frozen, candidates["portfolios"].frozen
    assert isinstance(pool, Factors) and isinstance(top, Portfolios)
    signals = {name: it.signal(whole.panel) for name, it in candidates.items()}
    judgements = {name: {split: judge(it, whole, split) for split in _SPLITS} for name, it in signals.items()}
    lead, weights, stores = frozen.strategy, dict[str, Grid](), dict.fromkeys(candidates, whole)
    plain, analysis, fingerprint = dict[Split, Judgement](), None, None
    forecast = None
    if lead.size:
        chain, alone = lead.chains(whole, frozen.threads)
        signals[STRATEGY], weights[STRATEGY], stores[STRATEGY] = chain.forecast.signal, chain.weights, chain.store
        forecast = chain.forecast
        plain, fingerprint = {"holdout": alone.judge("holdout")}, chain.fingerprint
        analysis = Analysis.of(chain) if chain.weights[whole.through("holdout")[1] :].any() else None
    else:
        signals[STRATEGY], stores[STRATEGY] = filled(whole.panel.shape, np.nan), whole
    on_splits = {split: judge(signals[STRATEGY], stores[STRATEGY], split, weights.get(STRATEGY)) for split in _SPLITS}
    judgements, horizon = {STRATEGY: on_splits, **judgements}, whole.seal.terms.label.horizon

    def verdict(name: str, trials: int, enabled: bool) -> dict[str, Any]:
        test, holdout = (judgements[name][split].performance for split in _SPLITS[-2:])
        it = lead if name == STRATEGY else candidates[name]
        retester = Retester(stores[name], [*development.seal.quality, *whole.seal.quality])
        retested = retester.retest(signals[name], it.formulas(whole.panel), it.signal, weights.get(name))
        tainted = any(retest.doubt == "suspect field" for retest in retested.retests)
        return {
            **holdout.model_dump(),
            **vars(retested),
            "leak_warning": tainted or implausible(holdout, horizon) or implausible(test, horizon),
            "enabled": enabled,
            "frozen": it.size,
            "trials": trials,
            "synthetic": development.seal.synthetic,
            "holdout_end": whole.panel.times[-1].isoformat(" "),
        }

    [charter] = bodies(ledgers["factors"], Charter)
    mined, knowledge = trials_in(ledgers["factors"]), Knowledge(ledgers["model"])
    count = counted.trials
    model = figures(signals["model"], whole, "holdout", judgements["model"]["holdout"])
    strategy = thresholds.judge_strategy(signals["model"], whole, "holdout") if candidates["model"].size else None
    metrics = ReportMetrics(
        strategy=StrategyVerdict(
            **verdict(STRATEGY, count, lead.frozen.enabled),
            declined=lead.frozen.declined,
            plain=plain["holdout"].performance if plain else None,
            costs_are_linear=analysis.linear_because if analysis else None,
            fingerprint=fingerprint,
        ),
        factors=FactorsVerdict(
            **verdict("factors", count, enabled=True),
            **measure_overfitting(
                development, mined, count, [factor.formula for factor in pool.factors], pool.residual
            ).model_dump(),
            sealed=not objective_of(charter.settings).remote,
            libraries=libraries.compare(whole, charter.settings),
        ),
        model=ModelVerdict(
            **verdict("model", counted.variants, knowledge.charter.settings.enabled),
            ts_ic=model.ts_ic,
            r2=model.r2,
            strategy=strategy.figures if strategy else None,
        ),
        portfolios=PortfoliosVerdict(
            **verdict("portfolios", count, top.enabled), top=portfolio_figures(top, ledgers["portfolios"], whole)
        ),
        look=look,
        ledgers=lead.frozen.ledgers,
        own_trials=own_trials,
        history=counted,
    ).allowing_for(counted)
    players = {
        name: {packet.origin for packet in packets if packet.origin.startswith(("model:", OUTSIDE))}
        for name, packets in ledgers.items()
    }
    return Report(
        development.seal,
        whole.backtester,
        metrics,
        judgements,
        players,
        charter.settings,
        pool,
        model,
        strategy,
        top,
        whole.seal.quality,
        lead.frozen,
        plain,
        analysis,
        uses(whole.panel, lead, mined, knowledge, forecast),
    )
