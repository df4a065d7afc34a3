"""The report stage: the frozen candidates meet the holdout."""

from dataclasses import dataclass
from typing import Any

from aqua_kit.errors import IntegrityError
from aqua_kit.findings import FactorsVerdict, ModelVerdict, PortfoliosVerdict, ReportMetrics
from aqua_kit.leap.frozen import Portfolios
from aqua_kit.ledger.chain import bodies, read_ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.market.quality import Finding
from aqua_kit.mining.frozen import Factors
from aqua_kit.mining.messages import Charter
from aqua_kit.mining.settings import Mining
from aqua_kit.models.knowledge import Knowledge
from aqua_kit.pipeline import libraries, looks
from aqua_kit.pipeline import study as at
from aqua_kit.pipeline.candidates import CANDIDATES, Candidate
from aqua_kit.pipeline.curves import curves
from aqua_kit.pipeline.portfolios import portfolio_figures
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import Judgement, figures, judge
from aqua_kit.sandbox.luck import luck
from aqua_kit.sandbox.retests import Retester
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.sandbox.splits import DEVELOPMENT, Split
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.sandbox.strategy import Strategy, judge_strategy
from aqua_kit.sandbox.verdict import Verdict, implausible
from aqua_kit.sandbox.workbench import Figures
from aqua_kit.storage import Record, digest, read_record

_SPLITS: tuple[Split, ...] = (*DEVELOPMENT, "holdout")


@dataclass(frozen=True)
class Report:
    seal: Seal
    metrics: ReportMetrics
    judgements: dict[str, dict[Split, Judgement]]
    """By candidate."""
    players: dict[str, set[str]]
    """The language models that took part in finding each candidate."""
    mining: Mining
    pool: Factors
    model: Figures
    strategy: Strategy | None
    portfolios: Portfolios
    quality: list[Finding]
    """What the screens found in the holdout."""

    @property
    def files(self) -> dict[str, Record]:
        on_holdout = curves({name: splits["holdout"] for name, splits in self.judgements.items()})
        return {at.CURVES["report"]: on_holdout, at.REPORT_METRICS: self.metrics}


def report(folder: str) -> Report:
    study = at.Study(folder)
    with study.locked(at.STAGE_LOCK):
        frozen, own_trials = _Frozen.read(study), read_ledger(study / at.TRIALS)
        if not own_trials:
            raise IntegrityError(f"{at.TRIALS} is empty. Restore it from git.")
        whole = open_holdout(study / at.HOLDOUT, frozen.development)
        # It goes on record before any figure exists, so that stopping the stage can't unsee one.
        look = looks.record(study, whole, frozen.count)
        result = _judge(frozen, whole, own_trials, look)
        study.write(result.files)
    return result


def read_report(study: at.Study) -> ReportMetrics:
    return read_record(study / at.REPORT_METRICS, ReportMetrics)


def recompute(study: at.Study) -> Report:
    """The stored report, from the data. Any other candidates would be a new look, so the holdout stays shut to them."""
    stored, frozen, own_trials = read_report(study), _Frozen.read(study), read_ledger(study / at.TRIALS)
    if stored.ledgers != frozen.heads:
        raise IntegrityError(f"{at.REPORT_METRICS} is of other results than the stages now have. Run `dvc repro`.")
    heads = [packet.hash for packet in own_trials]
    if stored.own_trials not in heads:
        raise IntegrityError(f"{at.TRIALS} has lost trials that the report counted. Restore it from git.")
    whole = open_holdout(study / at.HOLDOUT, frozen.development)
    return _judge(frozen, whole, own_trials[: heads.index(stored.own_trials) + 1], stored.look)


@dataclass(frozen=True)
class _Frozen:
    development: Store
    candidates: dict[str, Candidate]
    ledgers: dict[str, list[Packet]]

    @classmethod
    def read(cls, study: at.Study) -> "_Frozen":
        development = study.development()
        candidates = {name: Candidate.read(study, name, development.seal.hash) for name in CANDIDATES}
        return cls(development, candidates, {name: it.ledger() for name, it in candidates.items()})

    @property
    def count(self) -> int:
        return sum(bool(it.size) for it in self.candidates.values())

    @property
    def heads(self) -> str:
        return digest([packets[-1].hash for packets in self.ledgers.values()])


def _judge(frozen: _Frozen, whole: Store, own_trials: list[Packet], look: str) -> Report:
    development, candidates, ledgers = frozen.development, frozen.candidates, frozen.ledgers
    pool, top = candidates["factors"].frozen, candidates["portfolios"].frozen
    assert isinstance(pool, Factors) and isinstance(top, Portfolios)
    signals = {name: it.signal(whole.panel) for name, it in candidates.items()}
    judgements = {name: {split: judge(it, whole, split) for split in _SPLITS} for name, it in signals.items()}
    tests, horizon = frozen.count, whole.seal.terms.label.horizon
    retester = Retester(whole, [*development.seal.quality, *whole.seal.quality])

    def verdict(name: str, trials: int, enabled: bool) -> dict[str, Any]:
        test, holdout = (judgements[name][split].performance for split in _SPLITS[-2:])
        retested = retester.retest(signals[name], candidates[name].formulas(whole.panel), candidates[name].signal)
        tainted = any(it.doubt == "suspect field" for it in retested.retests)
        verdict = Verdict(
            **holdout.model_dump(),
            **vars(retested),
            leak_warning=tainted or implausible(holdout, horizon) or implausible(test, horizon),
            enabled=enabled,
            frozen=candidates[name].size,
            trials=trials,
            synthetic=development.seal.synthetic,
            holdout_end=whole.panel.times[-1].isoformat(" "),
        )
        return verdict.allowing_for(tests).model_dump()

    [charter] = bodies(ledgers["factors"], Charter)
    mined, knowledge = trials_in(ledgers["factors"]), Knowledge(ledgers["model"])
    count = len(mined) + len(trials_in(ledgers["portfolios"])) + len(trials_in(own_trials)) + charter.inherited_trials
    model = figures(signals["model"], whole, "holdout", judgements["model"]["holdout"])
    strategy = judge_strategy(signals["model"], whole, "holdout") if candidates["model"].size else None
    metrics = ReportMetrics(
        factors=FactorsVerdict(
            **verdict("factors", count, enabled=True),
            **luck(development, mined, count, [factor.formula for factor in pool.factors], pool.residual).model_dump(),
            sealed=charter.settings.objective != "brain_remote",
            libraries=libraries.compare(whole, charter.settings),
        ),
        model=ModelVerdict(
            **verdict("model", len(knowledge.variants), knowledge.charter.settings.enabled),
            ts_ic=model.ts_ic,
            r2=model.r2,
            strategy=strategy.figures if strategy else None,
        ),
        portfolios=PortfoliosVerdict(
            **verdict("portfolios", count, top.enabled), top=portfolio_figures(top, ledgers["portfolios"], whole)
        ),
        look=look,
        ledgers=frozen.heads,
        own_trials=own_trials[-1].hash,
    )
    players = {
        name: {packet.origin.removeprefix("model:") for packet in packets if packet.origin.startswith("model:")}
        for name, packets in ledgers.items()
    }
    return Report(
        development.seal, metrics, judgements, players, charter.settings, pool, model, strategy, top, whole.seal.quality
    )
