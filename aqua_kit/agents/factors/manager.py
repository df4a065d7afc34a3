"""The Manager: plans each run, keeps pipelines in flight, and commits their results in the order of dispatch.

A step that the ledger already holds is read back instead of redone, so a resumed study is the same loop.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from random import Random

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors import objectives
from aqua_kit.agents.factors.beliefs import Belief
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.roles import Brief
from aqua_kit.agents.factors.scheduler import ROOT, percentile_reward
from aqua_kit.agents.factors.specialists import falls_short
from aqua_kit.agents.factors.team import Team, asks_a_server
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import bodies
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.metrics.figures import score
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import TrialRecorder

_READINGS_EACH = 2
Work = Callable[[Transaction, Brief], Transaction]


@dataclass(frozen=True)
class Inheritance:
    """What a study starts from."""

    formulas: Sequence[str] = ()
    beliefs: Mapping[str, Belief] = field(default_factory=dict)
    trials: int = 0
    readings: Mapping[str, str] = field(default_factory=dict)
    sources: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each formula that is a library's, the library and its name there."""


def factor_name(node: int) -> str:
    return f"f{node}"


class Manager:
    def __init__(self, team: Team, ledger: Ledger, seed: int, inheritance: Inheritance):
        self.research = Research()
        self._team, self._ledger, self._seed, self._inheritance = team, ledger, seed, inheritance
        self._settings, self._evaluator = team.settings, team.evaluator
        self._pool = self._evaluator.pool((), self._settings.shrinkage)
        self._formulas: dict[int, Node] = {}
        self._latest: list[str] = []

    def run(
        self,
        workers: int = 1,
        on_outcome: Callable[[Research], object] = lambda research: None,
        elsewhere: Work | None = None,
    ) -> Pool:
        """`elsewhere` does a pipeline in the team's place, against the pool that the brief names."""
        settings = self._settings
        self._step("charter", self._open)
        # A server's latency, unlike a kernel's work, overlaps on any number of cores.
        executor = ThreadPoolExecutor(settings.in_flight if elsewhere or asks_a_server(settings) else workers)
        try:
            for run in range(1, settings.runs + 1):
                self._step(f"run-{run}/plan", partial(self._plan, run))
                pending: deque[tuple[m.Assignment, Future[Transaction] | None]] = deque()
                for given in [*(self._inheritance.formulas if run == 1 else ()), *[None] * settings.pipelines]:
                    if len(pending) == settings.in_flight:
                        self._collect(*pending.popleft())
                        on_outcome(self.research)
                    pending.append(self._dispatch(run, given, executor, elsewhere))
                while pending:
                    self._collect(*pending.popleft())
                    on_outcome(self.research)
                self._step(f"run-{run}/record", partial(self._record, run))
        finally:
            if self._team.simulator:
                self._team.simulator.stop()
            executor.shutdown(cancel_futures=True)
        return self._pool_of(self.research.pool)

    def _step(self, address: str, fill: Callable[[Transaction], object], causes: Sequence[str] = ()) -> None:
        if (packets := self._ledger.stored(address)) is None:
            transaction = self._ledger.begin(address, [*dict.fromkeys([*causes, *self._latest])])
            fill(transaction)
            packets = self._ledger.commit(transaction)
        self.research.apply(packets)
        self._latest = [packets[-1].address]

    def _open(self, transaction: Transaction) -> None:
        inherited = self._inheritance
        charter = m.Charter(
            seal=self._evaluator.seal,
            seed=self._seed,
            settings=self._settings,
            beliefs=dict(inherited.beliefs),
            inherited_trials=inherited.trials,
        )
        transaction.send(m.MANAGER, m.STEWARD, charter)
        transaction.send(m.STEWARD, m.MANAGER, self._team.specialists.survey())

    def _plan(self, run: int, transaction: Transaction) -> None:
        planner = self._team.planner
        plan = transaction.send(m.MANAGER, m.ANALYST, planner.plan(transaction, run, self.research), planner.origin)
        transaction.send(m.ANALYST, m.MANAGER, self._team.specialists.observe(transaction, plan))

    def _dispatch(
        self, run: int, given: str | None, executor: ThreadPoolExecutor, elsewhere: Work | None
    ) -> tuple[m.Assignment, Future[Transaction] | None]:
        research, library = self.research, self._inheritance.readings
        node, parent = research.scheduler.next_node, ROOT if given else research.scheduler.select()
        address = f"run-{run}/node-{node}"
        rng = Random(f"{self._seed}/{address}")
        readings = Random(f"{self._seed}/{address}/readings").sample(sorted(library), min(_READINGS_EACH, len(library)))
        assignment = m.Assignment(
            run=run,
            node=node,
            parent=parent,
            pool=research.pool,
            readings=readings,
            given=given,
            source=self._inheritance.sources.get(given or ""),
        )
        parents = [self._outcome_address(parent)] if parent != ROOT else []
        self._step(f"{address}/dispatch", lambda transaction: transaction.send(m.MANAGER, m.MINER, assignment), parents)
        if self._ledger.stored(address):
            return assignment, None

        base = self._evaluator.language
        named = {factor_name(index): self._formula(index) for index in assignment.pool}
        ancestors = research.ancestors(parent)
        brief = Brief(
            assignment=assignment,
            plan=research.plans[-1],
            beliefs=dict(research.beliefs),
            failures=dict(research.failures),
            observations=list(research.observations.values()),
            ancestors=ancestors,
            warnings={ancestor.node: research.reviews[ancestor.node].warnings for ancestor in ancestors},
            pool=named,
            readings=[library[name] for name in readings],
            language=Language(base.fields, base.has_sectors, self._team.vocabulary.language.names | named),
            candidates=self._settings.candidates,
            rng=rng,
        )
        work = elsewhere or partial(self._team.work, pool=self._pool_of(assignment.pool))
        return assignment, executor.submit(work, self._ledger.begin(address, self._latest), brief)

    def _collect(self, assignment: m.Assignment, work: Future[Transaction] | None) -> None:
        if work is not None:
            transaction = work.result()
            transaction.send(m.MANAGER, m.LIBRARIAN, self._conclude(transaction, assignment.node))
            self._ledger.commit(transaction)
        self._step(f"run-{assignment.run}/node-{assignment.node}", lambda _: None)

    def _conclude(self, transaction: Transaction, node: int) -> m.Outcome:
        proposals, verdicts, artifacts, reviews = (
            bodies(transaction.packets, m.Proposal),
            bodies(transaction.packets, m.Verdict),
            bodies(transaction.packets, m.Artifact),
            bodies(transaction.packets, m.Review),
        )
        vetoed = bool(reviews and reviews[0].fabrication)
        merit, evicted, refusal = 0.0, None, None
        if not artifacts:
            refusal = "no usable formula" if proposals else "no usable proposal"
        elif vetoed:
            refusal = "vetoed"
        else:
            merit, refusal = abs(artifacts[0].evidence.gain), ", ".join(artifacts[0].evaluation.refuted_by) or None
            if self._settings.reward == "held":
                merit = artifacts[0].evaluation.held_gain
            if alpha := artifacts[0].evaluation.alpha:
                merit = score(objectives.merit(alpha)) if alpha.fitness > 0 else 0.0
                refusal = f"fails {', '.join(alpha.failed)}" if alpha.failed else refusal
            if refusal is None:
                refusal, evicted = self._admit(transaction, artifacts[0])
        finished = [outcome.score for outcome in self.research.outcomes.values()] + [merit]
        return m.Outcome(
            node=node,
            mechanism=proposals[0].mechanism if proposals else None,
            finding=verdicts[0].finding if verdicts and not vetoed else None,
            score=merit,
            reward=0 if vetoed else score(percentile_reward(merit, finished)),
            admitted=refusal is None,
            reason=refusal or "admitted",
            evicted=evicted,
        )

    def _admit(self, transaction: Transaction, artifact: m.Artifact) -> tuple[str | None, int | None]:
        """Why the pool refuses a factor, or whom it evicts for it."""
        recorder, members = TrialRecorder(transaction, m.MANAGER), self.research.pool
        formula = self._formulas[artifact.node] = self._evaluator.language.parse(artifact.formula)
        # Other pipelines may have added the same thing while this one was in flight.
        if members != self.research.assignments[artifact.node].pool and self._overtaken(recorder, formula):
            return "overtaken by a factor admitted meanwhile", None
        if len(members) < self._settings.pool_size:
            return None, None
        contenders = [*members, artifact.node]
        alphas = [it.evaluation.alpha for it in [*map(self.research.artifacts.__getitem__, members), artifact]]
        worth = [alpha.fitness for alpha in alphas if alpha] or list(self._pool_of(contenders).worth().round(6))
        weakest = contenders[worth.index(min(worth))]
        return ("worth less than every factor of a full pool", None) if weakest == artifact.node else (None, weakest)

    def _overtaken(self, recorder: TrialRecorder, formula: Node) -> bool:
        pool, simulator = self._pool_of(self.research.pool), self._team.simulator
        if simulator:
            alike = self._evaluator.trial(recorder, formula, pool).correlation > self._settings.max_correlation
            return alike or bool(simulator.examine(recorder, formula, pool.formulas).failed)
        train, valid = (self._evaluator.trial(recorder, formula, pool, split) for split in ("train", "valid"))
        return bool(falls_short(train, valid, self._settings))

    def _record(self, run: int, transaction: Transaction) -> None:
        """The Research Librarian's record of a run."""
        research, pool = self.research, self._pool_of(self.research.pool)
        outcomes = [outcome for node, outcome in research.outcomes.items() if research.assignments[node].run == run]
        record = m.RunRecord(
            run=run,
            goal=research.plans[-1].instruction,
            events=research.plans[-1].events,
            mechanisms=sorted({outcome.mechanism for outcome in outcomes if outcome.mechanism}),
            admitted=[outcome.node for outcome in outcomes if outcome.admitted],
            pool=research.pool,
            trials=research.trials,
            train_ic=self._evaluator.combined_ic(pool, "train"),
            valid_ic=self._evaluator.combined_ic(pool, "valid"),
            beliefs=research.beliefs,
        )
        transaction.send(m.LIBRARIAN, m.MANAGER, record)

    def _formula(self, node: int) -> Node:
        if node not in self._formulas:
            self._formulas[node] = self._evaluator.language.parse(self.research.artifacts[node].formula)
        return self._formulas[node]

    def _pool_of(self, nodes: Sequence[int]) -> Pool:
        formulas = tuple(map(self._formula, nodes))
        if formulas != self._pool.formulas:
            self._pool = self._evaluator.pool(formulas, self._settings.shrinkage, self._pool)
        return self._pool

    def _outcome_address(self, node: int) -> str:
        return (self._ledger.stored(f"run-{self.research.assignments[node].run}/node-{node}") or [])[-1].address
