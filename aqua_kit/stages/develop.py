"""The train stage's work: the loop of model variants, then the baselines and the strategy's refits. It loads torch."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path

from threadpoolctl import threadpool_limits

from aqua_kit.agents.llm.model import Model
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.agents.loop import Loop, thread_pool
from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.baselines import Contender, contenders
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.agents.models.policy import PolicyProposer
from aqua_kit.agents.models.search import ModelProposer, ModelSearch, Proposer
from aqua_kit.agents.models.settings import Training
from aqua_kit.agents.models.trainer import Fitter, Trainer, fit_here
from aqua_kit.forecast.features import Inputs
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.judge import figures
from aqua_kit.sandbox.scores import SANDBOX
from aqua_kit.sandbox.store import Store
from aqua_kit.sandbox.training_data import TrainingData
from aqua_kit.stages.progress import progress
from aqua_kit.stages.refits import refit


def develop(
    study: at.StudyFolder,
    store: Store,
    evaluator: Evaluator,
    data: TrainingData,
    loop: Loop,
    knowledge: Knowledge,
    folder: Path,
) -> bytes | None:
    """Continue a loop that has its charter. Returns the weights to freeze, if any variant gave a signal."""
    params, settings = study.params, study.params.train
    with (
        thread_pool(_at_once(params.workers, settings)) as executor,
        _on_cluster(params.workers, store, data) as on_cluster,
        threadpool_limits(1, "blas"),
    ):
        trainer = Trainer(data, settings, params.seed, knowledge.charter.steps, folder, on_cluster)
        with progress(study, "train", settings.variants + len(knowledge.charter.submitted), "variant") as bar:
            ModelSearch(trainer, evaluator, _proposer(study, store), loop, knowledge).run(executor, bar.update)
        inputs = data.features.inputs(store.panel)
        _baselines(trainer, settings, store, inputs, loop, executor)
        if not knowledge.winner:
            return None
        schedule, weights = refit(trainer, knowledge, store, inputs, executor)
    freeze = m.Freeze(weights=sha256(weights).hexdigest(), schedule=schedule)
    loop.step("freeze", lambda transaction: transaction.send(SANDBOX, m.USER, freeze))
    return weights


def _at_once(workers: int | str, settings: Training) -> int:
    if isinstance(workers, str):
        return settings.in_flight
    return 1 if settings.device == "cuda" else max(workers // (settings.threads * settings.processes), 1)


@contextmanager
def _on_cluster(workers: int | str, store: Store, data: TrainingData) -> Iterator[Fitter | None]:
    if isinstance(workers, int):
        yield None
        return
    from aqua_kit.runtime.cluster import cluster_at  # Dask is slow to import

    # Features take more bytes than the bars do, so each worker computes its own.
    formulas = data.features.formulas(store.panel)
    with cluster_at(workers, store, partial(TrainingData, formulas=formulas, horizons=data.target.horizons)) as cluster:
        yield partial(cluster.call, fit_here)


def _proposer(study: at.StudyFolder, store: Store) -> Proposer:
    params, panel = study.params, store.panel
    if (player := params.train.roles.propose) == POLICY:
        wide = store.seal.terms.method == "rank_ic"
        return PolicyProposer(params.seed, wide, panel.calendar.intraday, panel.has_sectors)
    return ModelProposer(Model.named(study.client("train"), params.seed, player))


def _baselines(
    trainer: Trainer, settings: Training, store: Store, inputs: Inputs, loop: Loop, executor: Executor
) -> None:
    def scored(contender: Contender) -> m.Baseline:
        signal = contender.fit().predict(inputs, trainer.data.first_bar)
        valid, test = (figures(signal, store, split) for split in ("valid", "test"))
        return m.Baseline(name=contender.name, family=contender.family, valid=valid, test=test)

    def record(results: Iterable[m.Baseline], transaction: Transaction) -> None:
        for baseline in results:
            transaction.send(SANDBOX, m.USER, baseline)

    started = {}
    for name in dict.fromkeys(settings.baselines):
        address = f"baseline/{name}"
        wanted = () if loop.ledger.stored(address) else contenders(name, trainer, settings.first)
        started[address] = executor.map(scored, wanted)
    for address, results in started.items():
        loop.step(address, partial(record, results))
