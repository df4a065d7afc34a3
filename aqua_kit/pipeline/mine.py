"""The mine stage: run the research team on train and valid, then freeze its pool and score that on test."""

import sys
from contextlib import closing
from dataclasses import asdict, dataclass

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from aqua_kit.ledger.chain import write_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.llm.client import Client
from aqua_kit.llm.record import Recorder
from aqua_kit.mining.frozen import Factors, Memory, freeze
from aqua_kit.mining.manager import Manager
from aqua_kit.mining.messages import PROTOCOL
from aqua_kit.mining.research import Research
from aqua_kit.mining.team import Team
from aqua_kit.pipeline import study as at
from aqua_kit.pipeline.inputs import REPLIES, anonymous, read_inheritance
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.judge import Judgement, judge
from aqua_kit.sandbox.splits import DEVELOPMENT, Split
from aqua_kit.sandbox.store import Seal
from aqua_kit.storage import Record, digest, write_record


class SplitMetrics(Record):
    rank_ic: float | None
    timing_ic: float | None
    sharpe_gross: float | None
    sharpe_net: float | None


class MineMetrics(Record):
    format: int = 1
    trials: int
    factors: int
    train: SplitMetrics
    valid: SplitMetrics
    test: SplitMetrics


@dataclass(frozen=True)
class Mined:
    seal: Seal
    research: Research
    pool: Factors
    judgements: dict[Split, Judgement]


def mine(folder: str) -> Mined:
    study = at.Study(folder)
    params, store = study.params, study.development()
    seen = store.through("valid")[0]
    inheritance = read_inheritance(study / at.RESEARCH, seen)
    settings = params.mine.model_copy(update={"goal": anonymous(params.mine.goal, seen)})
    client = Client(params.llm, Recorder(study / at.RESEARCH / REPLIES, params.llm))
    inputs = [
        store.seal.hash,
        params.model_dump(mode="json", exclude={"workers"}),
        repr(asdict(inheritance)),
        at.code_hash(),
    ]
    journal = study / at.SCRATCH / f"mine-{digest(inputs)[:16]}.sqlite"

    total = settings.runs * settings.pipelines + len(inheritance.formulas)
    # BLAS sums in another order on another number of threads.
    with study.locked("mine"), threadpool_limits(1):
        team = Team.assemble(Evaluator(store), settings, params.seed, client)
        with (
            closing(Ledger(PROTOCOL, journal)) as ledger,
            tqdm(total=total, desc="mine", unit="pipeline", file=sys.stderr, mininterval=1) as bar,
        ):

            def advance(research: Research) -> None:
                bar.set_postfix(trials=research.trials, pool=len(research.pool), refresh=False)
                bar.update()

            manager = Manager(team, ledger, params.seed, inheritance)
            fitted = manager.run(params.workers, advance)
        research = manager.research
        pool = freeze(research, fitted, store.seal.terms.method, ledger.head)
        signal = pool.signal(store.panel)
        judgements = {split: judge(signal, store, split) for split in DEVELOPMENT}
        figures = {
            split: it.performance.model_dump(include=set(SplitMetrics.model_fields)) for split, it in judgements.items()
        }
        memory = Memory(
            last_bar=seen.times[-1].isoformat(" "),
            trials=research.trials + inheritance.trials,
            beliefs=research.beliefs,
            formulas=[factor.formula for factor in pool.factors],
        )
        write_ledger(study / at.LEDGER, ledger.packets)
        write_record(study / at.MEMORY, memory)
        write_record(study / at.FACTORS, pool)
        write_record(
            study / at.MINE_METRICS,
            MineMetrics.model_validate({"trials": research.trials, "factors": len(pool.factors), **figures}),
        )
        for path in (study / at.SCRATCH).glob(f"{journal.name}*"):
            path.unlink()
    return Mined(store.seal, research, pool, judgements)
