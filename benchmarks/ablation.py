"""Does self-improvement improve? The loop, the loop less one part, and two plain searches, at equal evaluations.

    python -m benchmarks.ablation OUT --data PANEL.parquet ...

Each seed draws its own symbols, which all the arms search. An arm is judged over every bar after valid, so give files
that end before any holdout that you keep: by its frozen pool's IC with the forecast's return target on all the file's
symbols, and by the net Sharpe ratio of the strategy with that pool on the symbols searched. Each arm's result is kept
in OUT, so the command resumes.
"""

import argparse
from collections.abc import Callable
from contextlib import closing, suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from random import Random

import pandas as pd

from aqua_kit.agents.factors.manager import Inheritance, Manager
from aqua_kit.agents.factors.memory import lineages_of
from aqua_kit.agents.factors.messages import PROTOCOL
from aqua_kit.agents.factors.objectives import objective_of
from aqua_kit.agents.factors.policy.planner import PolicyPlanner
from aqua_kit.agents.factors.policy.proposer import PolicyProposer
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.team import Team
from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.forecast.recipe import Input
from aqua_kit.forecast.target import horizons_around, targets_in_stretches
from aqua_kit.forecast.walk_forward import forecast
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.reading.reader import read_market
from aqua_kit.metrics.correlation import mean_of, pearson_by_row
from aqua_kit.metrics.figures import score
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.store import Store
from aqua_kit.stages.trade import recipe_for
from benchmarks.plain_searches import GeneticProgramming, RandomSearch
from benchmarks.repeats import kept, print_table, shown
from benchmarks.searches import development, opened

MAX_SYMBOLS, MAX_CELLS = 250, 400_000
EARLIER = 0.65
"""The share of the bars that an earlier study had. Its valid split ends before this study's train does."""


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


def loop(stores, settings, seed, progress, inheritance=None, **parts):
    evaluator = Evaluator(stores.development, objective_of(settings).aim)

    def on_outcome(research):
        formulas = (evaluator.language.parse(research.artifacts[node].formula) for node in research.pool)
        progress(research.trials, evaluator, formulas)

    with closing(Ledger(PROTOCOL)) as ledger:
        manager = Manager(team_of(evaluator, settings, seed, **parts), ledger, seed, inheritance or Inheritance())
        with suppress(Spent):
            manager.run(1, on_outcome)
    return manager.research


def on_ranks(stores, settings, seed, progress):
    loop(stores, settings.model_copy(update={"objective": "ic"}), seed, progress)


def inheriting(stores, settings, seed, progress):
    """From a study of as many evaluations, on earlier bars of another draw of symbols."""

    def until_spent(trials, *_):
        if trials >= stores.budget:
            raise Spent

    earlier = loop(replace(stores, development=stores.earlier()), settings, seed + 1, until_spent)
    progress = partial(progress, inherited=earlier.trials)
    loop(stores, settings, seed, progress, Inheritance(lineages_of(earlier), earlier.beliefs))


def plain(searcher, stores, settings, seed, progress):
    search = searcher(Evaluator(stores.development, objective_of(settings).aim), settings, seed)
    with suppress(Spent):
        while True:
            search.step()
            progress(search.trials, search.evaluator, search.pool.formulas)


def nothing(stores, settings, seed, progress):
    with suppress(Spent):
        while True:
            progress(stores.budget, Evaluator(stores.development), ())


FULL = "full loop"
ARMS = {
    FULL: loop,
    "random search": partial(plain, RandomSearch),
    "genetic programming": partial(plain, GeneticProgramming),
    "no search": nothing,
    "inherited memory": inheriting,
    "rank IC objective": on_ranks,
    "no beliefs": partial(loop, memory=False),
    "no scheduler": partial(loop, scheduler=False),
}


class Spent(Exception):
    """Ends an arm."""


@dataclass(frozen=True)
class Stores:
    development: Store
    whole: Store
    """Both have one seed's symbols."""
    everyone: Store
    earlier: Callable[[], Store]
    budget: int


def measure(arm, load, settings, seed, budgets):
    """The arm's pool as it stands when each budget is reached, weighed as `freeze` weighs it."""
    stores, rows = load(seed), []

    def progress(trials, evaluator, formulas, inherited=0):
        if trials >= budgets[len(rows)]:
            pool = evaluator.pool(formulas, settings.shrinkage)
            weights, _ = objective_of(settings)(evaluator, settings).combination(pool, trials + inherited)
            row = {"budget": budgets[len(rows)], "trials": trials, "factors": len(weights)}
            row["ic"] = later_ic(Blend(list(zip(pool.formulas, weights, strict=True)), Scaling("rank_ic")), stores)
            rows.append(row | {"sharpe": later_sharpe(pool.formulas, stores) if trials >= budgets[-1] else None})
        if len(rows) == len(budgets):
            raise Spent

    ARMS[arm](stores, settings, seed, progress)
    return rows


def later_ic(blend, stores):
    panel, label, start = stores.everyone.panel, stores.whole.seal.terms.label, stores.everyone.through("test")[1]
    target = targets_in_stretches(
        panel, start, label, horizons_around(label, len(stores.development.panel.times)), True
    )
    return score(mean_of(pearson_by_row(blend.signal(panel)[start:], target)))


def later_sharpe(formulas, stores):
    whole, until = stores.whole, stores.development.through("valid")[0].times[-1].isoformat(" ")
    inputs = [
        Input(name=f"f{k}", group="factors", formula=it.text, chosen_until=until) for k, it in enumerate(formulas)
    ]
    signal = forecast(recipe_for(stores.development, inputs, 0), whole.panel, whole.seal.terms.label).signal
    backtester = whole.backtester.with_book(weighting="optimal")
    return score(backtester.backtest(signal, whole.panel, whole.through("test")[1]).sharpe_net)


def loader(file, budget):
    """For a seed, its stores."""
    frame = pd.read_parquet(file)
    symbols, times = sorted(frame.symbol.unique()), frame.timestamp.drop_duplicates().sort_values()
    count = min(MAX_SYMBOLS, len(symbols), max(MAX_CELLS // len(times), 20))

    def drawn(seed):
        return frame[frame.symbol.isin(Random(seed).sample(symbols, count))]

    def earlier(seed):
        bars = drawn(f"earlier/{seed}")
        return development(read_market(bars[bars.timestamp < times.iloc[int(EARLIER * len(times))]]))

    @cache
    def everyone():
        with opened(read_market(frame)) as (_, whole):
            return whole

    @lru_cache(maxsize=1)
    def load(seed):
        with opened(read_market(drawn(seed)), splits=everyone().seal.terms.splits) as both:
            return Stores(*both, everyone(), partial(earlier, seed), budget)

    return load


def publish(name, rows):
    frame = pd.DataFrame(rows).set_index(["budget", "arm", "seed"]).sort_index()
    print(f"\n**{name}**, {len(frame.index.unique('seed'))} seeds")
    table = []
    for budget in frame.index.unique("budget"):
        for arm in dict.fromkeys(row["arm"] for row in rows):
            it, full = frame.loc[budget, arm], frame.loc[budget, FULL]
            cells = [f"{budget:,}", arm, f"{it.factors.mean():.0f}"]
            for key, digits in {"ic": 4, "sharpe": 2}.items():
                known = full[key].notna().all()
                lead = shown(full[key] - it[key], digits, "+") if known and arm != FULL else ""
                cells += [f"{it[key].mean():.{digits}f}" if known else "", lead]
            table.append(cells)
    print_table(["Evaluations", "Arm", "Factors", "Later IC", "Full's lead", "Net Sharpe", "Full's lead"], table)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="long Parquet bars")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(10)))
    parser.add_argument("--evaluations", type=int, nargs="+", default=[9_000])
    parser.add_argument("--pipelines", type=int, default=Mining().pipelines, help="in each run of the loop")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    args = parser.parse_args(arguments)
    # The number of evaluations ends each arm, so the runs must not.
    settings, budgets = Mining(runs=1_000, pipelines=args.pipelines), sorted(args.evaluations)
    for file in args.data:
        load, rows = loader(file, budgets[-1]), []
        for seed in args.seeds:
            for arm in dict.fromkeys([FULL, *args.arms]):
                name = "-".join(map(str, [file.stem, *arm.split(), args.pipelines, *budgets, "seed", seed]))
                found = kept(args.out / f"{name}.json", measure, arm, load, settings, seed, budgets)
                rows += [row | {"arm": arm, "seed": seed} for row in found]
        publish(file.stem, rows)


if __name__ == "__main__":
    main()
