"""The Manager: plans each run, dispatches its pipelines, and admits their factors to the pool."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from random import Random

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.messages import Belief
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.roles import Brief
from aqua_kit.agents.factors.scheduler import percentile_reward
from aqua_kit.agents.factors.team import Team, asks_a_server
from aqua_kit.agents.loop import Job, Loop, thread_pool
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.chain import bodies
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.metrics.figures import score
from aqua_kit.plugins.plugin import IN_FORMULAS
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import TrialRecorder

_READINGS_EACH = 2
Work = Callable[[Transaction, Brief], Transaction]


@dataclass(frozen=True)
class Inheritance:
    """What a study starts from."""

    ideas: Sequence[m.Idea] = ()
    """They become the first nodes, in order."""
    beliefs: Mapping[str, Belief] = field(default_factory=dict)
    trials: int = 0
    readings: Mapping[str, str] = field(default_factory=dict)


def factor_name(node: int) -> str:
    return f"f{node}"


class Manager:
    def __init__(self, team: Team, ledger: Ledger, seed: int, inheritance: Inheritance):
        self.research, self.objective = Research(), team.objective
        self._team, self._loop, self._seed, self._inheritance = team, Loop(ledger, self.research), seed, inheritance
        self._settings, self._evaluator = team.settings, team.objective.evaluator
        self._pool = self._evaluator.pool((), self._settings.shrinkage)
        self._formulas: dict[int, Node] = {}

    def run(
        self,
        workers: int = 1,
        on_outcome: Callable[[Research], object] = id,
        on_cluster: Work | None = None,
        later: Sequence[Callable[[Research], m.Idea]] = (),
    ) -> Pool:
        """`on_cluster` does a pipeline in the team's place, against the pool that the brief names.

        Each of `later` gives an idea to consider after the last run.
        """
        settings, loop = self._settings, self._loop
        loop.step("charter", self._open)
        # A server's latency, unlike a kernel's work, overlaps on any number of cores.
        threads = settings.in_flight if on_cluster or asks_a_server(settings) else workers
        with thread_pool(threads) as executor, closing(self.objective):
            for run in range(1, settings.runs + 1):
                loop.step(f"run-{run}/plan", partial(self._plan, run))
                ideas = [*(self._inheritance.ideas if run == 1 else ()), *[None] * settings.pipelines]
                jobs = (self._dispatch(run, idea, executor, on_cluster) for idea in ideas)
                loop.run(jobs, settings.in_flight, partial(on_outcome, self.research))
                loop.step(f"run-{run}/record", partial(self._record, run))
            for idea in later:
                self.consider(idea(self.research))
                on_outcome(self.research)
        return self.pool

    def catch_up(self) -> None:
        """Read back the finished steps that the ledger holds, in place of `run` or `consider`."""
        self._loop.catch_up()

    def consider(self, idea: m.Idea) -> int:
        """After `run`, put one more idea through a pipeline, unless the ledger holds it already. Gives its node."""
        node = self.research.scheduler.next_node
        with thread_pool(1) as executor:
            self._loop.run([self._dispatch(self._settings.runs, idea, executor, None)], 1, lambda: None)
        return node

    @property
    def pool(self) -> Pool:
        """As it stands, fitted."""
        return self._pool_of(self.research.pool)

    def _open(self, transaction: Transaction) -> None:
        inherited = self._inheritance
        charter = m.Charter(
            seal=self._evaluator.seal,
            seed=self._seed,
            settings=self._settings,
            beliefs=dict(inherited.beliefs),
            inherited_trials=inherited.trials,
            plugins=self._evaluator.language.plugins.pins(IN_FORMULAS),
        )
        transaction.send(m.MANAGER, m.STEWARD, charter)
        transaction.send(m.STEWARD, m.MANAGER, self._team.specialists.survey())

    def _plan(self, run: int, transaction: Transaction) -> None:
        planner = self._team.planner
        plan = transaction.send(m.MANAGER, m.ANALYST, planner.plan(transaction, run, self.research), planner.origin)
        transaction.send(m.ANALYST, m.MANAGER, self._team.specialists.observe(transaction, plan))

    def _dispatch(self, run: int, idea: m.Idea | None, executor: Executor, on_cluster: Work | None) -> Job:
        research, library = self.research, self._inheritance.readings
        node, parent = research.scheduler.next_node, idea.parent if idea else research.scheduler.select()
        address = f"run-{run}/node-{node}"
        rng = Random(f"{self._seed}/{address}")
        readings = Random(f"{self._seed}/{address}/readings").sample(sorted(library), min(_READINGS_EACH, len(library)))
        assignment = m.Assignment(run=run, node=node, parent=parent, pool=research.pool, readings=readings, idea=idea)
        parents = [self._outcome_address(parent)] if parent in research.outcomes else []
        self._loop.step(
            f"{address}/dispatch", lambda transaction: transaction.send(m.MANAGER, m.MINER, assignment), parents
        )
        if self._loop.ledger.stored(address):
            return Job(address, None)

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
            # A given formula was written in no vocabulary of ours: its `turnover` is a field, or else unknown.
            language=base if idea else base.naming(self._team.vocabulary.language.names | named),
            candidates=self._settings.candidates,
            rng=rng,
            measures={factor_name(it): words for it in assignment.pool if (words := research.artifacts[it].measure)},
        )
        work = on_cluster or partial(self._team.work, pool=self._pool_of(assignment.pool))
        return Job(address, executor.submit(work, self._loop.begin(address), brief), partial(self._conclude, node))

    def _conclude(self, node: int, transaction: Transaction) -> None:
        proposals, verdicts, artifacts, reviews = (
            bodies(transaction.packets, m.Proposal),
            bodies(transaction.packets, m.Verdict),
            bodies(transaction.packets, m.Artifact),
            bodies(transaction.packets, m.Review),
        )
        vetoed = bool(reviews and reviews[0].fabrication)
        merit, evicted, refusal, promising = 0.0, list[int](), None, False
        if not artifacts:
            refusal = "no usable formula" if proposals else "no usable proposal"
        elif vetoed:
            refusal = "vetoed"
        else:
            merit, refusal = self.objective.outcome(artifacts[0])
            idea = self.research.assignments[node].idea
            pooled = idea.pooled if idea else None
            inherited = bool(pooled and not artifacts[0].reversed)
            if pooled is False:
                refusal = "an ancestor of the inherited pool"
            elif inherited or refusal is None:
                refusal, evicted = self._admit(transaction, artifacts[0], inherited)
            promising = refusal is None or self.objective.promising(artifacts[0])
        finished = [outcome.score for outcome in self.research.outcomes.values()] + [merit]
        outcome = m.Outcome(
            node=node,
            mechanism=proposals[0].mechanism if proposals else None,
            finding=verdicts[0].finding if verdicts and not vetoed else None,
            score=merit,
            reward=0 if vetoed else score(percentile_reward(merit, finished)),
            admitted=refusal is None,
            reason=refusal or "admitted",
            evicted=evicted,
            promising=promising,
        )
        transaction.send(m.MANAGER, m.LIBRARIAN, outcome)

    def _admit(self, transaction: Transaction, artifact: m.Artifact, inherited: bool) -> tuple[str | None, list[int]]:
        """The reason why the pool refuses a factor, if it does, and the nodes that leave it if it does not.

        An `inherited` factor has passed its tests in an earlier study, so it only needs room.
        """
        recorder, members = TrialRecorder(transaction, m.MANAGER), self.research.pool
        formula = self._formulas[artifact.node] = self._evaluator.language.parse(artifact.formula)
        contenders, evicted = [*members, artifact.node], []
        if not inherited:
            # Other pipelines may have added the same thing while this one was in flight.
            changed = members != self.research.assignments[artifact.node].pool
            if changed and self.objective.overtaken(recorder, formula, self._pool_of(members)):
                return "overtaken by a factor admitted meanwhile", []
            evicted = [contenders[place] for place in self.objective.displaced(partial(self._pool_of, contenders))]
        if artifact.node in evicted:
            return "adds too little on train and valid together", []
        if evicted or len(members) < self._settings.pool_size:
            return None, evicted
        artifacts = [*(self.research.artifacts[node] for node in members), artifact]
        worth = self.objective.worth(artifacts, partial(self._pool_of, contenders))
        weakest = contenders[worth.index(min(worth))]
        return ("worth less than every factor of a full pool", []) if weakest == artifact.node else (None, [weakest])

    def _record(self, run: int, transaction: Transaction) -> None:
        """The Research Librarian's record of a run."""
        research, pool = self.research, self.pool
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
        """The members' pool keeps its regressions while newcomers are tried beside it and refused."""
        pool = self._evaluator.pool(map(self._formula, nodes), self._settings.shrinkage, self._pool)
        if list(nodes) == self.research.pool:
            self._pool = pool
        return pool

    def _outcome_address(self, node: int) -> str:
        return (self._loop.ledger.stored(f"run-{self.research.assignments[node].run}/node-{node}") or [])[-1].address
