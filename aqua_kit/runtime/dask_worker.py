"""Which of the search's work goes to a cluster, and a worker's part in it. It loads Dask."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial

from cachetools import LRUCache

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.manager import Work
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.roles import Brief
from aqua_kit.agents.factors.settings import Mining, Roles
from aqua_kit.agents.factors.team import Team, asks_a_server
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.runtime.cluster import Cluster, cluster_at
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.exposures import Aim
from aqua_kit.sandbox.pool import Part, Pool
from aqua_kit.sandbox.scores import Trial, TrialRecorder
from aqua_kit.sandbox.store import Store

_POOLS_KEPT = 4
"""The baselines, and the pool as the pipelines in flight know it."""


@contextmanager
def mining_workers(address: str, store: Store, settings: Mining, seed: int) -> Iterator[tuple[Evaluator, Work | None]]:
    """The team's evaluator, and who does its pipelines. Those that need a key stay, and only their trials go."""
    with cluster_at(address, store, partial(MiningWorker, settings=settings, seed=seed)) as cluster:
        if asks_a_server(settings):
            yield _Delegating(store, objective_of(settings).aim, cluster), None
        else:
            yield Evaluator(store, objective_of(settings).aim), partial(cluster.call, MiningWorker.pipeline)


class MiningWorker:
    """A worker's state, which its threads share. It is told pools by their formulas, and fits each from the nearest."""

    def __init__(self, store: Store, settings: Mining, seed: int):
        self._evaluator, self._settings, self._seed = Evaluator(store, objective_of(settings).aim), settings, seed
        self._pools, self._lock = LRUCache(_POOLS_KEPT), threading.Lock()

    @cached_property
    def _team(self) -> Team:
        # The plans are the driver's, whoever makes them.
        return Team.assemble(self._evaluator, self._settings.model_copy(update={"roles": Roles()}), self._seed)

    def pipeline(self, transaction: Transaction, brief: Brief) -> Transaction:
        return self._team.work(transaction, brief, self._pool(tuple(brief.pool.values())))

    def trial(self, formula: Node, pool: tuple[Node, ...] | None, split: Part, afresh: bool) -> Trial:
        """The driver puts it on record."""
        recorder = TrialRecorder(Transaction("trial", m.PROTOCOL), m.MINER)
        return self._evaluator.trial(recorder, formula, None if pool is None else self._pool(pool), split, afresh)

    def _pool(self, formulas: tuple[Node, ...]) -> Pool:
        with self._lock:
            if formulas not in self._pools:
                nearest = max(self._pools, key=lambda known: len(set(known) & set(formulas)), default=None)
                earlier = self._pools.get(nearest)
                self._pools[formulas] = self._evaluator.pool(formulas, self._settings.shrinkage, earlier)
            return self._pools[formulas]


class _Delegating(Evaluator):
    def __init__(self, development: Store, aim: Aim, cluster: Cluster):
        super().__init__(development, aim)
        self._cluster = cluster

    def trial(
        self,
        recorder: TrialRecorder,
        formula: Node,
        pool: Pool | None = None,
        split: Part = "train",
        afresh: bool = False,
    ) -> Trial:
        members = None if pool is None or pool is self.no_pool else pool.formulas
        return recorder.record(self._cluster.call(MiningWorker.trial, formula, members, split, afresh))
