"""The mine stage: run the research team on train and valid, then freeze its pool and score that on test."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from aqua_kit.agents.factors.frozen import Factors, freeze
from aqua_kit.agents.factors.manager import Inheritance, Manager, Work
from aqua_kit.agents.factors.memory import Memory, lineages_of
from aqua_kit.agents.factors.messages import PROTOCOL, Charter
from aqua_kit.agents.factors.objectives import Objective, objective_of
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.team import Team
from aqua_kit.brain.client import Client as BrainClient
from aqua_kit.errors import IntegrityError
from aqua_kit.formula.parser import Language
from aqua_kit.ledger.chain import bodies, read_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.packets import Packet
from aqua_kit.market.anonymity import anonymous
from aqua_kit.market.panel import Panel
from aqua_kit.plugins.plugin import IN_FORMULAS
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.judge import Judgement
from aqua_kit.sandbox.pool import Pool
from aqua_kit.sandbox.scores import Alpha, Figures
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.stages.curves import curves
from aqua_kit.stages.inputs import BRAIN_REPLIES, left_out, own_readings, read_inheritance, seeded
from aqua_kit.stages.progress import progress
from aqua_kit.stages.proposals import Proposed, read_proposals
from aqua_kit.stages.searches import has_history_of, judge_development, run_search
from aqua_kit.storage import Record

_NEVER = "2200-01-01"
_NO_HISTORY = (
    "The memory came without its study's history, so that study's other searches and its looks are not counted. Run "
    "`aqua-kit inherit DIR` with its folder."
)


class MineMetrics(Record):
    format: int = 1
    trials: int
    factors: int
    train: Figures
    valid: Figures
    test: Figures


@dataclass(frozen=True)
class Mined:
    seal: Seal
    research: Research
    pool: Factors
    memory: Memory
    judgements: dict[Split, Judgement]

    @property
    def metrics(self) -> MineMetrics:
        figures = {split: Figures.of(it.performance) for split, it in self.judgements.items()}
        return MineMetrics.model_validate(
            {"trials": self.research.trials, "factors": len(self.pool.factors), **figures}
        )

    @property
    def files(self) -> dict[str, Record]:
        return {
            at.FACTORS: self.pool,
            at.MEMORY: self.memory,
            at.CURVES["mine"]: curves({"factors": self.judgements["test"]}),
            at.MINE_METRICS: self.metrics,
        }


def mine(folder: str) -> Mined:
    study = at.StudyFolder(folder, trusted=True)
    params, store = study.params, study.development()
    settings, inheritance = inputs_of(study, store)
    for message in left_out(study / at.RESEARCH, inheritance, store.through("valid")[0]):
        print(message, file=sys.stderr)
    if inheritance.trials and not has_history_of(study, inheritance.beliefs, inheritance.trials):
        print(_NO_HISTORY, file=sys.stderr)
    proposals = read_proposals(study / at.PROPOSALS["mine"], Proposed, store.seal.symbols)
    client = study.client("mine")
    brain = BrainClient(study / at.RESEARCH / BRAIN_REPLIES)
    inputs = store.seal.hash, params.model_dump(mode="json", include={"seed", "mine"}), repr(asdict(inheritance))
    pins = study.plugins.pins(IN_FORMULAS).values()
    pipelines = settings.runs * settings.pipelines + len(inheritance.ideas) + len(proposals)

    def search(ledger: Ledger, journal: Path) -> Callable[[], Mined]:
        with (
            _workers(params.workers, store, settings, params.seed) as (evaluator, on_cluster),
            progress(study, "mine", pipelines, "pipeline") as bar,
        ):

            def advance(research: Research) -> None:
                bar.set_postfix(trials=research.trials, pool=len(research.pool), refresh=False)
                bar.update()

            team = Team.assemble(evaluator, settings, params.seed, client, brain)
            manager = Manager(team, ledger, params.seed, inheritance)
            fitted = manager.run(params.threads, advance, on_cluster, [it.placed for it in proposals])
        return partial(_freeze, store, manager.research, ledger.packets, team.objective, fitted)

    # BLAS sums in another order on another number of threads.
    with threadpool_limits(1):
        return run_search(
            study, "mine", store, PROTOCOL, (*inputs, repr(proposals), *pins), search, own_readings(inheritance)
        )


def inputs_of(study: at.StudyFolder, store: Store) -> tuple[Mining, Inheritance]:
    """As the agents may see them."""
    seen, settings = store.through("valid")[0], study.params.mine
    inheritance = seeded(read_inheritance(study / at.RESEARCH, seen), settings.libraries, Language.of(seen))
    return settings.model_copy(update={"goal": anonymous(settings.goal, seen.symbols)}), inheritance


def _workers(
    workers: int | str, store: Store, settings: Mining, seed: int
) -> AbstractContextManager[tuple[Evaluator, Work | None]]:
    if isinstance(workers, int):
        return nullcontext((Evaluator(store, objective_of(settings).aim), None))
    from aqua_kit.runtime.dask_worker import mining_workers  # Dask is slow to import

    return mining_workers(workers, store, settings, seed)


def refreeze(study: at.StudyFolder) -> Mined:
    """What the stage should have written, from its ledger and the development data. No agent or server is asked."""
    store, packets = study.development(), read_ledger(study / at.LEDGER)
    if [charter.seal for charter in bodies(packets, Charter)] != [store.seal.hash]:
        raise IntegrityError(f"{at.LEDGER} comes from a search on other data than this study's. Run `dvc repro`.")
    research = Research(packets)
    settings, objective = research.charter.settings, objective_of(research.charter.settings)
    with threadpool_limits(1):
        return _freeze(store, research, packets, objective(Evaluator(store, objective.aim), settings))


def _freeze(
    store: Store, research: Research, packets: list[Packet], objective: Objective, fitted: Pool | None = None
) -> Mined:
    pool = freeze(research, objective, packets[-1].hash, fitted)
    memory = Memory(
        last_bar=_last_bar(store.through("valid")[0], packets),
        trials=research.trials + research.charter.inherited_trials,
        beliefs=research.beliefs,
        formulas=[factor.formula for factor in pool.factors],
        lineages=lineages_of(research),
    )
    return Mined(store.seal, research, pool, memory, judge_development(pool.signal(store.panel), store))


def _last_bar(seen: Panel, packets: list[Packet]) -> str:
    """The latest bar that any score saw. BRAIN's period may end after valid, and at any date if it gave none."""
    ends = [alpha.last_date or _NEVER for alpha in bodies(packets, Alpha) if alpha.id]
    return max([seen.times[-1].isoformat(" "), *ends])
