"""The trade stage: run a refitted forecast and its book through development, and freeze the recipe."""

from dataclasses import dataclass

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.leap.frozen import Portfolios
from aqua_kit.agents.models.frozen import FrozenModel
from aqua_kit.errors import DataError
from aqua_kit.forecast.recipe import Input, Recipe, make_recipe
from aqua_kit.formula.parser import Language
from aqua_kit.market.lookahead import suspects
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.judge import Judgement, Performance
from aqua_kit.sandbox.splits import DEVELOPMENT, Split
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.sandbox.trading import Chain, FrozenStrategy, reason_to_decline
from aqua_kit.stages.book import write_book
from aqua_kit.stages.candidates import CANDIDATES, Candidate, ledger_heads
from aqua_kit.stages.curves import curves
from aqua_kit.stages.searches import judge_development
from aqua_kit.stages.strategy import STRATEGY, Strategy, kinds_traded
from aqua_kit.storage import Record, read_record


class TradeMetrics(Record):
    """The figures are of the book that it would hold, even if it declined. Every forecast is out of sample."""

    format: int = 1
    enabled: bool
    trades: bool
    inputs: int
    train: Performance
    valid: Performance
    test: Performance
    plain_test: Performance
    """The performance on test of the same strategy with plain features only."""
    fingerprint: str | None


@dataclass(frozen=True)
class Traded:
    seal: Seal
    strategy: FrozenStrategy
    chain: Chain | None
    judgements: dict[Split, Judgement]
    plain: dict[Split, Judgement]

    @property
    def metrics(self) -> TradeMetrics:
        frozen, figures = self.strategy, {split: it.performance for split, it in self.judgements.items()}
        return TradeMetrics(
            enabled=frozen.enabled,
            trades=frozen.trades,
            inputs=len(frozen.recipe.inputs) if frozen.recipe else 0,
            plain_test=self.plain["test"].performance,
            fingerprint=self.chain.fingerprint if self.chain else None,
            **figures,
        )

    @property
    def files(self) -> dict[str, Record]:
        on_test = curves({STRATEGY: self.judgements["test"]})
        return {at.STRATEGY: self.strategy, at.CURVES["trade"]: on_test, at.TRADE_METRICS: self.metrics}


def trade(folder: str) -> Traded:
    study = at.StudyFolder(folder, trusted=True)
    with study.locked(at.STAGE_LOCK):
        traded = recompute(study)
        write_book(study, traded.chain)
        study.write(traded.files)
    return traded


def recompute(study: at.StudyFolder) -> Traded:
    """No agent takes part, so the stage and its check are the same work."""
    params, store = study.params, study.trading()
    candidates = {name: Candidate.read(study, name, store.seal.hash) for name in CANDIDATES}
    for it in candidates.values():
        study.check_pins(it.source.file, it.frozen.plugins)
    frozen = FrozenStrategy(
        seal=store.seal.hash,
        ledgers=ledger_heads(candidates.values()),
        enabled=params.trade.enabled,
        first_bar=store.panel.times[0].isoformat(" "),
        book=params.book,
        costs=params.costs,
        plugins=study.plugins.pins(kinds_traded(params.book)) if params.trade.enabled else {},
    )
    if frozen.enabled:
        inputs = factor_inputs(read_record(study / at.FACTORS, Factors), store)
        inputs += leap_inputs(read_record(study / at.PORTFOLIOS, Portfolios), store)
        winner = read_record(study / at.MODEL, FrozenModel).winner
        try:
            recipe = recipe_for(store, inputs, params.seed, network=bool(winner and winner.schedule))
            frozen = frozen.model_copy(update={"recipe": recipe})
        except DataError as error:
            frozen = frozen.model_copy(update={"declined": str(error)})
    strategy = Strategy(frozen, store.seal, candidates)
    if frozen.recipe is None:
        judgements = judge_development(strategy.signal(store.panel), store)
        return Traded(store.seal, frozen, None, judgements, judgements)
    chain, plain = strategy.chains(store, params.threads)
    frozen = frozen.model_copy(update={"declined": reason_to_decline(chain, params.trade.min_t)})
    full, alone = ({split: it.judge(split) for split in DEVELOPMENT} for it in (chain, plain))
    return Traded(store.seal, frozen, chain, full, alone)


def recipe_for(development: Store, inputs: list[Input], seed: int, network: bool = False) -> Recipe:
    panel, terms = development.panel, development.seal.terms
    language = Language.of(panel).without(suspects(development.seal.quality))
    recipe = make_recipe(panel, terms.label, terms.method, language, inputs, seed % 2**31)
    return recipe.model_copy(update={"network": network})


def factor_inputs(pool: Factors, development: Store) -> list[Input]:
    until = _last_bar(development, "valid")
    return [Input(name=it.name, group="factors", formula=it.formula, chosen_until=until) for it in pool.factors]


def leap_inputs(frozen: Portfolios, development: Store) -> list[Input]:
    """The new factors, and not the portfolios: test chose those, so they would have no record before the holdout."""
    until = _last_bar(development, "valid")
    return [Input(name=name, group="leaps", formula=it, chosen_until=until) for name, it in frozen.new_factors.items()]


def _last_bar(store: Store, split: Split) -> str:
    return store.through(split)[0].times[-1].isoformat(" ")
