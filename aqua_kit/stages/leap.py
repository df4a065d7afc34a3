"""The leap stage: run the dual loop on train and valid, then choose its top portfolios on test."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from threadpoolctl import threadpool_limits

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.controller import Controller, open_search
from aqua_kit.agents.leap.cycle import Crew
from aqua_kit.agents.leap.frozen import TOP, Portfolio, Portfolios, formulas_held
from aqua_kit.agents.leap.history import LeapHistory
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.agents.leap.state import State
from aqua_kit.agents.llm.client import Client
from aqua_kit.errors import IntegrityError
from aqua_kit.forecast.blend import Blends, Scaling
from aqua_kit.formula.parser import Language
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.metrics.correlation import mean_of
from aqua_kit.metrics.figures import figure, score
from aqua_kit.metrics.target import Target
from aqua_kit.plugins.plugin import IN_FORMULAS
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.judge import Judgement
from aqua_kit.sandbox.portfolios import PortfolioEvaluator
from aqua_kit.sandbox.scores import Figures
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.stages.candidates import read_frozen
from aqua_kit.stages.curves import curves
from aqua_kit.stages.progress import progress
from aqua_kit.stages.searches import judge_development, run_search
from aqua_kit.storage import Record, read_record


class LeapMetrics(Record):
    format: int = 1
    enabled: bool
    cycles: int
    """The cycles used, counting each leap as its horizon."""
    leaps_tried: int
    leaps_committed: int
    leaps_rolled_back: int
    rolled_back_at: dict[m.Gate, int]
    brier: float | None
    """The Brier score of the predictor's confidence in the leaps that were tried."""
    agent_calls: int
    agent_calls_saved: int
    """An estimate, against the ordinary cycles that would admit as many factors as the leaps did. It may be negative.
    """
    evaluations: int
    evaluations_saved: int
    trials: int
    portfolios: int
    """The number of distinct committed portfolios. The splits' figures are those of the blend of the top ones."""
    new_factors: int = 0
    train: Figures
    valid: Figures
    test: Figures


@dataclass(frozen=True)
class Leapt:
    seal: Seal
    course: LeapHistory
    portfolios: Portfolios
    metrics: LeapMetrics
    judgements: dict[Split, Judgement]

    @property
    def files(self) -> dict[str, Record]:
        on_test = curves({"portfolios": self.judgements["test"]})
        return {at.PORTFOLIOS: self.portfolios, at.CURVES["leap"]: on_test, at.LEAP_METRICS: self.metrics}


def leap(folder: str) -> Leapt:
    study = at.StudyFolder(folder, trusted=True)
    params, store = study.params, study.trading(IN_FORMULAS)
    pool = read_frozen(study, at.FACTORS, Factors, store.seal.hash)
    study.check_pins(at.FACTORS, pool.plugins)
    inputs = (
        pool.model_dump(mode="json"),
        params.model_dump(mode="json", include={"seed", "book", "costs", "mine", "leap"}),
    )

    def search(ledger: Ledger, journal: Path) -> Callable[[], Leapt]:
        if params.leap.enabled and pool.factors:
            history = _search(study, store, pool, ledger)
        else:
            charter = m.Charter(seal=pool.seal, pool=pool.ledger, seed=params.seed, settings=params.leap)
            open_search(ledger, history := LeapHistory(), charter)
        return partial(_freeze, history, ledger.head, store, pool)

    # BLAS sums in another order on another number of threads.
    with threadpool_limits(1):
        return run_search(study, "leap", store, m.PROTOCOL, inputs, search)


def refreeze(study: at.StudyFolder) -> Leapt:
    """The stage's results from its ledger and the development data, with no agent and no training."""
    store, packets = study.trading(IN_FORMULAS), read_ledger(study / at.LEAP_LEDGER)
    history, pool = LeapHistory(packets), read_record(study / at.FACTORS, Factors)
    if not history.opened or (history.charter.seal, history.charter.pool) != (store.seal.hash, pool.ledger):
        raise IntegrityError(f"{at.LEAP_LEDGER} started from other data or another pool. Run `dvc repro`.")
    with threadpool_limits(1):
        return _freeze(history, packets[-1].hash, store, pool)


def crew_for(
    store: Store, pool: Factors, settings: Leaping, mining: Mining, seed: int, client: Client | None = None
) -> Crew:
    evaluators = Evaluator(store, objective_of(mining).aim), PortfolioEvaluator(store, pool.forecaster().scaling)
    return Crew.assemble(*evaluators, pool, settings, mining, seed, client)


def _search(study: at.StudyFolder, store: Store, pool: Factors, ledger: Ledger) -> LeapHistory:
    from aqua_kit.agents.leap.predictor import Predictor  # torch is slow to import

    params = study.params
    client = study.client("leap")
    crew = crew_for(store, pool, params.leap, params.mine, params.seed, client)
    controller = Controller(crew, Predictor(params.leap, params.seed, crew.parse), ledger, params.seed)
    with progress(study, "leap", params.leap.cycles, "cycle") as bar:

        def advance(history: LeapHistory) -> None:
            bar.set_postfix(trials=history.trials, leaps=len(history.leaps), refresh=False)
            bar.update(history.state.cycle - bar.n)

        return controller.run(advance)


def _freeze(history: LeapHistory, head: str, store: Store, pool: Factors) -> Leapt:
    frozen = top_portfolios(history, head, store, pool)
    judgements = judge_development(frozen.signal(store.panel), store)
    return Leapt(store.seal, history, frozen, _metrics(history, judgements), judgements)


def top_portfolios(history: LeapHistory, head: str, store: Store, pool: Factors) -> Portfolios:
    """The best on test, of those whose net Sharpe and IC there are no lower than those of the first, the pool."""
    states, weighted, (panel, start) = history.portfolios, history.opening.weighted, store.through("test")
    scaling = pool.forecaster().scaling if weighted else Scaling(pool.method)
    language, blends = Language.of(panel), Blends(panel, scaling)
    formulas = {name: language.parse(text) for name, text in formulas_held(states).items()}
    target = Target(panel, store.seal.terms.label, start)

    def on_test(state: State) -> tuple[State, float, float]:
        signal = blends.signal((formulas[name], weight) for name, weight in state.weights.items())
        sharpe, ic = store.backtester.backtest(signal, panel, start).sharpe_net, target.by_bar(pool.method, signal)
        return state, score(sharpe), score(mean_of(ic))

    tested = [on_test(state) for state in states]
    eligible = [
        (it, sharpe) for it, sharpe, ic in tested if not weighted or (sharpe >= tested[0][1] and ic >= tested[0][2])
    ]
    top = sorted(eligible, key=lambda it: -it[1])[:TOP]
    return Portfolios(
        seal=store.seal.hash,
        ledger=head,
        plugins=pool.plugins,
        enabled=history.charter.settings.enabled,
        method=scaling.method,
        residual=scaling.residual,
        treatment=scaling.treatment,
        portfolios=[
            Portfolio(
                cycle=state.cycle,
                factors=list(state.holdings),
                weights=state.composites["train"].weights,
                valid_sharpe_gross=state.composites["valid"].sharpe_gross,
                valid_sharpe_net=state.composites["valid"].sharpe_net,
                test_sharpe_net=sharpe,
            )
            for state, sharpe in top
        ],
        formulas=formulas_held([state for state, _ in top]),
        pool_test_sharpe_net=tested[0][1] if weighted else None,
        new_factors=history.new_factors if weighted else {},
    )


def _metrics(history: LeapHistory, judgements: dict[Split, Judgement]) -> LeapMetrics:
    leaps, cost, saved = history.leaps, history.cost, history.saved
    gates = Counter(step.outcome.fault.gate for step in leaps if step.outcome.fault)
    errors = [(step.outcome.leap.confidence - step.committed) ** 2 for step in leaps if step.outcome.leap]
    return LeapMetrics(
        enabled=history.charter.settings.enabled,
        cycles=history.state.cycle,
        leaps_tried=len(leaps),
        leaps_committed=len(leaps) - gates.total(),
        leaps_rolled_back=gates.total(),
        rolled_back_at={gate: gates[gate] for gate in m.GATES},
        brier=figure(fmean(errors)) if errors else None,
        agent_calls=cost.agent_calls,
        agent_calls_saved=saved.agent_calls,
        evaluations=cost.evaluations,
        evaluations_saved=saved.evaluations,
        trials=history.trials,
        portfolios=len(history.portfolios),
        new_factors=len(history.new_factors),
        **{split: Figures.of(it.performance) for split, it in judgements.items()},
    )
