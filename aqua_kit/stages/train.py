"""The train stage: develop a model on train and valid, then freeze the winner and score it on test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from safetensors.numpy import save

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.loop import Loop
from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.frozen import FrozenModel, Winner
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.errors import FormulaError, IntegrityError, SettingsError, some
from aqua_kit.forecast.features import FeatureSet, comparable, standard_formulas
from aqua_kit.forecast.target import horizons_around
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.market import lookahead
from aqua_kit.market.panel import Panel
from aqua_kit.plugins.plugin import IN_MODELS
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.judge import Judgement, figures
from aqua_kit.sandbox.scores import SANDBOX, Figures
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.sandbox.strategy import Strategy, judge_strategy
from aqua_kit.sandbox.training_data import TrainingData, sealed_id
from aqua_kit.stages.candidates import read_frozen
from aqua_kit.stages.curves import curves
from aqua_kit.stages.proposals import read_proposals
from aqua_kit.stages.searches import judge_development, run_search
from aqua_kit.storage import Record, read_record, replacing

_SCALE_TOLERANCE = 1e-3
"""As a fraction of a feature's scale: far less than its rounding to a byte, and far more than a last digit."""


class TrainMetrics(Record):
    format: int = 1
    variants: int
    failures: int
    winner: int | None
    train: Figures
    valid: Figures
    test: Figures


@dataclass(frozen=True)
class Trained:
    seal: Seal
    knowledge: Knowledge
    model: FrozenModel
    metrics: TrainMetrics
    judgements: dict[Split, Judgement]
    strategy: Strategy | None
    """On test."""

    @property
    def files(self) -> dict[str, Record]:
        on_test = curves({"model": self.judgements["test"]})
        return {at.MODEL: self.model, at.CURVES["train"]: on_test, at.TRAIN_METRICS: self.metrics}


def train(folder: str) -> Trained:
    study = at.StudyFolder(folder, trusted=True)
    params, store = study.params, study.development(IN_MODELS)
    evaluator = Evaluator(store) if params.train.enabled else None
    horizons = horizons_around(store.seal.terms.label, len(store.panel.times))
    data = TrainingData(store, _features(study, evaluator), horizons) if evaluator else None
    charter = m.Charter(
        seal=store.seal.hash,
        seed=params.seed,
        settings=params.train,
        sandbox=data.sealed if data else None,
        steps=params.train.steps_for(data.examples.count) if data else 0,
        leaking_fields=sorted(evaluator.leaking_fields) if evaluator else [],
        submitted=read_proposals(study / at.PROPOSALS["train"], m.Submission, store.seal.symbols),
        plugins=study.plugins.pins(IN_MODELS),
        blocks={it.setting: it.meaning for it in store.panel.plugins.of("block")},
    )
    inputs = (charter.model_dump(mode="json"),)

    def search(ledger: Ledger, journal: Path) -> Callable[[], Trained]:
        loop = Loop(ledger, knowledge := Knowledge())
        loop.step("charter", lambda transaction: transaction.send(SANDBOX, m.KNOWLEDGE, charter))
        weights = None
        if evaluator and data:
            from aqua_kit.stages.develop import develop  # torch is slow to import

            weights = develop(study, store, evaluator, data, loop, knowledge, journal)
        with replacing(study / at.WEIGHTS) as draft:
            draft.write_bytes(weights or save({}))
        return partial(_freeze, study, store, ledger.packets, data.features if data else None)

    return run_search(study, "train", store, m.PROTOCOL, inputs, search)


def refreeze(study: at.StudyFolder) -> Trained:
    """The stage's results, from its ledger, its weights and the development data. Nothing is trained."""
    store, packets = study.development(IN_MODELS), read_ledger(study / at.TRAIN_LEDGER)
    knowledge, winner = Knowledge(packets), read_record(study / at.MODEL, FrozenModel).winner
    if knowledge.winner:
        if not (
            winner and knowledge.charter.sandbox and knowledge.charter.sandbox.features == sealed_id(winner.inputs)
        ):
            raise IntegrityError(f"{at.MODEL} does not have the features that {at.TRAIN_LEDGER} sealed.")
        if not _fitted_on(store.through("train")[0], winner.inputs):
            raise IntegrityError(f"{at.MODEL}: the features' centres and scales are not those of train.")
    return _freeze(study, store, packets, winner.inputs if winner else None)


def _fitted_on(train: Panel, stored: FeatureSet) -> bool:
    # The formulas are the study's own, since the standard ones may change between versions.
    fresh = FeatureSet.fit(stored.formulas(train), train)
    return (
        len(fresh.features) == len(stored.features)
        and fresh.model_copy(update={"features": stored.features}) == stored
        and all(
            max(abs(one.centre - other.centre), abs(one.scale - other.scale)) <= _SCALE_TOLERANCE * other.scale
            for one, other in zip(stored.features, fresh.features, strict=True)
        )
    )


def _features(study: at.StudyFolder, evaluator: Evaluator) -> list[Node]:
    """The standard formulas, the user's and the mined ones. None reads a field that seems to hold the future."""
    settings, wide = study.params.train, evaluator.terms.method == "rank_ic"
    language, leaks = evaluator.language, evaluator.leaking_fields
    honest = language.without(leaks)
    formulas: list[Node] = standard_formulas(honest, wide, evaluator.train_bars)
    for text in settings.features:
        try:
            formulas.append(language.parse(text))
        except FormulaError as error:
            raise SettingsError(f"train.features:\n{error}") from None
        if read := sorted(formulas[-1].fields & leaks):
            raise SettingsError(
                f"train.features: {text} reads {some(read)}, which seems to contain future data. {lookahead.REMEDY}"
            )
    if settings.mined_factors:
        pool = read_frozen(study, at.FACTORS, Factors, evaluator.seal)
        study.check_pins(at.FACTORS, pool.plugins)
        formulas += [comparable(language.parse(factor.formula), wide) for factor in pool.factors]
    return formulas


def _freeze(study: at.StudyFolder, store: Store, packets: list[Packet], features: FeatureSet | None) -> Trained:
    knowledge, winner = Knowledge(packets), None
    if (best := knowledge.winner) and best.result and best.result.weights and features:
        freeze = knowledge.freeze
        weights, schedule = (freeze.weights, freeze.schedule) if freeze else (best.result.weights, None)
        winner = Winner(variant=best.number, config=best.config, inputs=features, weights=weights, schedule=schedule)
    charter = knowledge.charter
    model = FrozenModel(
        seal=charter.seal,
        ledger=packets[-1].hash,
        plugins=charter.plugins,
        enabled=charter.settings.enabled,
        winner=winner,
    )
    signal = model.signal(store.panel, study / at.MODEL)
    judgements = judge_development(signal, store)
    metrics = TrainMetrics(
        variants=len(knowledge.variants),
        failures=len(knowledge.variants) - len(knowledge.ranking),
        winner=winner.variant if winner else None,
        **{split: figures(signal, store, split, judgement) for split, judgement in judgements.items()},
    )
    strategy = judge_strategy(signal, store, "test") if winner else None
    return Trained(store.seal, knowledge, model, metrics, judgements, strategy)
