"""The train stage's work: the loop of model variants, then the baselines. It loads torch."""

import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from aqua_kit.agents.llm.model import Model
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.baselines import Contender, contenders
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.agents.models.loop import Loop, Proposer
from aqua_kit.agents.models.model_proposer import ModelProposer
from aqua_kit.agents.models.policy import PolicyProposer
from aqua_kit.agents.models.settings import Training
from aqua_kit.agents.models.trainer import Fitter, Trainer, fit_here
from aqua_kit.forecast.network.training import Fit
from aqua_kit.ledger.journal import Ledger
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.judge import figures
from aqua_kit.sandbox.scores import SANDBOX
from aqua_kit.sandbox.store import Store
from aqua_kit.sandbox.workbench import Workbench


def develop(study: at.StudyFolder, store: Store, bench: Workbench, ledger: Ledger, folder: Path) -> Path | None:
    """Fill a ledger that has its charter. It gives the winner's weights, if any variant gave a signal."""
    params, knowledge = study.params, Knowledge(ledger.packets[:1])
    settings = params.train
    executor = ThreadPoolExecutor(_at_once(params.workers, settings))
    try:
        with (
            _elsewhere(params.workers, store, bench) as elsewhere,
            threadpool_limits(1, "blas"),
            tqdm(total=settings.variants, desc="train", unit="variant", file=sys.stderr) as bar,
        ):
            trainer = Trainer(bench, settings, params.seed, knowledge.charter.steps, folder, elsewhere)
            Loop(trainer, _proposer(study, store), ledger, knowledge).run(executor, bar.update)
            _baselines(trainer, settings, store, ledger, executor)
    finally:
        executor.shutdown(cancel_futures=True)
    return Fit.weights_of(trainer.path(knowledge.winner.number)) if knowledge.winner else None


def _at_once(workers: int | str, settings: Training) -> int:
    if isinstance(workers, str):
        return settings.in_flight
    return 1 if settings.device == "cuda" else max(workers // (settings.threads * settings.processes), 1)


@contextmanager
def _elsewhere(workers: int | str, store: Store, bench: Workbench) -> Iterator[Fitter | None]:
    if isinstance(workers, int):
        yield None
        return
    from aqua_kit.runtime.cluster import cluster_at  # Dask is slow to import

    # Features take more bytes than the bars do, so each worker computes its own.
    formulas = bench.features.formulas(store.panel)
    with cluster_at(workers, store, partial(Workbench, formulas=formulas)) as cluster:
        yield partial(cluster.call, fit_here)


def _proposer(study: at.StudyFolder, store: Store) -> Proposer:
    params, panel = study.params, store.panel
    if (player := params.train.roles.propose) == POLICY:
        wide = store.seal.terms.method == "rank_ic"
        return PolicyProposer(params.seed, wide, panel.calendar.intraday, panel.has_sectors)
    client = study.client("train")
    return ModelProposer(Model(client, params.llm.models[player], params.seed))


def _baselines(trainer: Trainer, settings: Training, store: Store, ledger: Ledger, executor: Executor) -> None:
    def scored(contender: Contender) -> m.Baseline:
        signal = contender.fit().predict(inputs, trainer.bench.first_bar)
        valid, test = (figures(signal, store, split) for split in ("valid", "test"))
        return m.Baseline(name=contender.name, family=contender.family, valid=valid, test=test)

    names = [name for name in dict.fromkeys(settings.baselines) if not ledger.stored(f"baseline/{name}")]
    inputs = trainer.bench.features.inputs(store.panel)
    jobs = {name: executor.map(scored, contenders(name, trainer, settings.first)) for name in names}
    for name, results in jobs.items():
        transaction = ledger.begin(f"baseline/{name}", [ledger.packets[-1].address])
        for baseline in results:
            transaction.send(SANDBOX, m.USER, baseline)
        ledger.commit(transaction)
