"""Does self-improvement improve? The loop, the loop less one part, and two plain searches, at equal evaluations.

    python -m benchmarks.ablation OUT --data PANEL.parquet ...

Each seed draws its own symbols, which all the arms search. An arm's quality is the rank IC of its frozen pool on all
the file's symbols, over every bar after valid. So give files that end before any holdout that you keep. Each arm's
result is kept in OUT, so the command resumes.
"""

import argparse
from contextlib import closing, suppress
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from random import Random

import pandas as pd

from aqua_kit.agents.factors.manager import Inheritance, Manager
from aqua_kit.agents.factors.messages import PROTOCOL
from aqua_kit.agents.factors.policy.planner import PolicyPlanner
from aqua_kit.agents.factors.policy.proposer import PolicyProposer
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.team import Team
from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.reading.reader import read_market
from aqua_kit.metrics.correlation import mean_of
from aqua_kit.metrics.figures import score
from aqua_kit.metrics.target import Target
from aqua_kit.sandbox.evaluator import Evaluator
from benchmarks.plain_searches import GeneticProgramming, RandomSearch
from benchmarks.repeats import kept, print_table, shown
from benchmarks.searches import development, opened

MAX_SYMBOLS, MAX_CELLS = 200, 240_000


class ForgetfulPlanner(PolicyPlanner):
    def plan(self, transaction, run, research):
        blank = copy(research)
        blank.beliefs = {}
        return super().plan(transaction, run, blank)


class ForgetfulProposer(PolicyProposer):
    def propose(self, transaction, brief):
        return super().propose(transaction, replace(brief, beliefs={}, failures={}))


def team_of(evaluator, settings, seed, memory=True, scheduler=True):
    """With no memory, no belief or failure steers the budget. With no scheduler, no lineage is ever extended."""
    settings = settings if scheduler else settings.model_copy(update={"widening": 1e9})
    team = Team.assemble(evaluator, settings, seed)
    if not memory:
        parts = team.vocabulary, team.specialists.mechanisms
        team = replace(team, planner=ForgetfulPlanner(*parts), proposer=ForgetfulProposer(*parts))
    return team


def loop(evaluator, settings, seed, progress, **parts):
    def on_outcome(research):
        formulas = (evaluator.language.parse(research.artifacts[node].formula) for node in research.pool)
        progress(research.trials, formulas)

    with closing(Ledger(PROTOCOL)) as ledger:
        Manager(team_of(evaluator, settings, seed, **parts), ledger, seed, Inheritance()).run(1, on_outcome)


def held(evaluator, settings, seed, progress):
    loop(evaluator, settings.model_copy(update={"reward": "held"}), seed, progress)


def plain(searcher, evaluator, settings, seed, progress):
    search = searcher(evaluator, settings, seed)
    while True:
        search.step()
        progress(search.trials, search.pool.formulas)


FULL = "full loop"
ARMS = {
    FULL: loop,
    "held reward": held,
    "no memory": partial(loop, memory=False),
    "no scheduler": partial(loop, scheduler=False),
    "random search": partial(plain, RandomSearch),
    "genetic programming": partial(plain, GeneticProgramming),
}


class Spent(Exception):
    """Ends an arm."""


def measure(arm, load, settings, seed, budgets):
    """The arm's pool as it stands when each budget is reached, weighed as `freeze` weighs it."""
    (store, whole), rows = load(seed), []
    evaluator = Evaluator(store)

    def progress(trials, formulas):
        if trials >= budgets[len(rows)]:
            pool = evaluator.pool(formulas, settings.shrinkage)
            weights = pool.weights("train", "valid", half_life=settings.half_life)
            signal = Blend(list(zip(pool.formulas, weights, strict=True)), Scaling("rank_ic")).signal(whole.panel)
            later = Target(whole.panel, whole.seal.terms.label, whole.through("test")[1]).rank_ic(signal)
            rows.append(
                {
                    "budget": budgets[len(rows)],
                    "trials": trials,
                    "factors": len(weights),
                    "train_ic": evaluator.combined_ic(pool, "train"),
                    "ic": score(mean_of(later)),
                }
            )
        if len(rows) == len(budgets):
            raise Spent

    with suppress(Spent):
        ARMS[arm](evaluator, settings, seed, progress)
    return rows


def stores(file):
    """For a seed, the store that the arms search, and the one of all the symbols that judges them."""
    frame = pd.read_parquet(file)
    symbols = sorted(frame.symbol.unique())
    count = min(MAX_SYMBOLS, len(symbols), max(MAX_CELLS // frame.timestamp.nunique(), 20))

    with opened(read_market(frame)) as (_, whole):

        @lru_cache(maxsize=1)
        def load(seed):
            market = read_market(frame[frame.symbol.isin(Random(seed).sample(symbols, count))])
            return development(market, splits=whole.seal.terms.splits), whole

        return load


def publish(name, rows):
    frame = pd.DataFrame(rows).set_index(["budget", "arm", "seed"]).sort_index()
    print(f"\n**{name}**, {len(frame.index.unique('seed'))} seeds")
    table = []
    for budget in frame.index.unique("budget"):
        for arm in dict.fromkeys(row["arm"] for row in rows):
            it, full = frame.loc[budget, arm], frame.loc[budget, FULL]
            leads = ["" if arm == FULL else shown(full[key] - it[key], 4, "+") for key in ("train_ic", "ic")]
            sizes = [f"{it.trials.mean():,.0f}", arm, f"{it.factors.mean():.0f}"]
            table.append([*sizes, f"{it.train_ic.mean():.4f}", leads[0], shown(it.ic, 4), leads[1]])
    columns = ["Evaluations", "Arm", "Factors", "Train rank IC", "Full's lead", "Later rank IC", "Full's lead"]
    print_table(columns, table)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="long Parquet bars")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(10)))
    parser.add_argument("--evaluations", type=int, nargs="+", default=[9_000])
    parser.add_argument("--pipelines", type=int, default=Mining().pipelines, help="in each run of the loop")
    args = parser.parse_args(arguments)
    # The number of evaluations ends each arm, so the runs must not.
    settings, budgets = Mining(runs=1_000, pipelines=args.pipelines), sorted(args.evaluations)
    for file in args.data:
        load, rows = stores(file), []
        for seed in args.seeds:
            for arm in ARMS:
                name = "-".join(map(str, [file.stem, *arm.split(), args.pipelines, *budgets, "seed", seed]))
                found = kept(args.out / f"{name}.json", measure, arm, load, settings, seed, budgets)
                rows += [row | {"arm": arm, "seed": seed} for row in found]
        publish(file.stem, rows)


if __name__ == "__main__":
    main()
