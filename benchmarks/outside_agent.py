"""Is an outside agent's pool better than the built-in policy's, at the same number of trials?

    python -m benchmarks.outside_agent OUT PANEL.parquet --sectors SECTORS.csv

`outside_agent.jsonl` has the proposals that a language model made through `aqua-kit mcp` on the CSI 1000, so they are
model-made. They are replayed with no agent. Each pool is judged over every bar after valid, so give a file that ends
before any holdout that you keep. Each result is kept in OUT, so the command resumes.
"""

import argparse
from contextlib import closing
from pathlib import Path

import pandas as pd

from aqua_kit.agents.factors.manager import Inheritance, Manager
from aqua_kit.agents.factors.messages import PROTOCOL
from aqua_kit.agents.factors.objectives import Returns, objective_of
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.team import Team
from aqua_kit.forecast.blend import Blend
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.reading.reader import read_market
from aqua_kit.metrics.correlation import mean_of
from aqua_kit.metrics.target import Target
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.stages.proposals import Proposed, read_proposals
from benchmarks.ablation import Spent, Stores, later_ic, loop
from benchmarks.repeats import kept, print_table, shown
from benchmarks.searches import opened

PROPOSALS = Path(__file__).with_suffix(".jsonl")
EVALUATED = 168
"""The trials that the agent's calls of `evaluate` took, beside those of its proposals."""


def judged(pool, evaluator, stores, trials):
    weights, _ = Returns(evaluator, Mining()).combination(pool, trials)
    blend, whole = Blend(list(zip(pool.formulas, weights, strict=True)), evaluator.scaling), stores.whole
    signal, start, terms = blend.signal(whole.panel), whole.through("test")[1], whole.seal.terms
    book = whole.backtester.backtest(signal, whole.panel, start)
    return {
        "trials": trials,
        "factors": len(weights),
        "return_ic": later_ic(blend, stores),
        "rank_ic": float(mean_of(Target(whole.panel, terms.label, start).by_bar(terms.method, signal))),
        "sharpe_net": float(book.sharpe_net),
    }


def agent(stores):
    settings = Mining(runs=1, pipelines=0)
    evaluator = Evaluator(stores.development, objective_of(settings).aim)
    with closing(Ledger(PROTOCOL)) as ledger:
        manager = Manager(Team.assemble(evaluator, settings, 0), ledger, 0, Inheritance())
        pool = manager.run(
            later=[it.placed for it in read_proposals(PROPOSALS, Proposed, stores.development.seal.symbols)]
        )
    return judged(pool, evaluator, stores, manager.research.trials + EVALUATED)


def policy(stores, seed, budget):
    settings, rows = Mining(), []

    def progress(trials, evaluator, formulas):
        if trials >= budget:
            rows.append(judged(evaluator.pool(formulas, settings.shrinkage), evaluator, stores, trials))
            raise Spent

    loop(stores, settings, seed, progress)
    return rows[0]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("panel", type=Path)
    parser.add_argument("--sectors", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5, help="of the built-in policy")
    parser.add_argument("--times", type=int, nargs="+", default=[1], help="the agent's trials that the policy gets")
    args = parser.parse_args(arguments)
    with opened(read_market(args.panel, sectors=args.sectors)) as (development, whole):
        stores = Stores(development, whole, whole, lambda: development, 0)
        own = kept(args.out / "agent.json", agent, stores)
        digits = {"trials": 0, "factors": 0, "return_ic": 4, "rank_ic": 4, "sharpe_net": 2}
        rows = [["The agent", *(f"{own[key]:,.{places}f}" for key, places in digits.items())]]
        for budget in (times * own["trials"] for times in args.times):
            files = (args.out / f"policy-{budget}-{seed}.json" for seed in range(args.seeds))
            frame = pd.DataFrame(kept(file, policy, stores, seed, budget) for seed, file in enumerate(files))
            rows.append(["The built-in policy", *(shown(frame[key], places) for key, places in digits.items())])
    print_table(["Researcher", "Trials", "Factors", "IC with returns", "Rank IC", "Net Sharpe"], rows)


if __name__ == "__main__":
    main()
