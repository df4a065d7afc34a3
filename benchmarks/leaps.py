"""Do leaps help? Four arms of the dual loop, on 200 symbols of a real panel and on a planted market.

    python -m benchmarks.leaps OUT --data CSI1000.parquet

Each seed's result is kept in OUT, so the command resumes. No holdout is opened. An arm's quality is that of the blend
of its top 20 portfolios on test. Here they are chosen on valid, since choosing on test would favour the arm with most.
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from itertools import accumulate, takewhile
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import torch
from scipy.special import stdtrit
from threadpoolctl import threadpool_limits

from aqua_kit.agents.factors.frozen import freeze
from aqua_kit.agents.factors.manager import Inheritance, Manager
from aqua_kit.agents.factors.messages import PROTOCOL
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.factors.team import Team
from aqua_kit.agents.leap import guidance, messages
from aqua_kit.agents.leap.controller import Controller, Prediction
from aqua_kit.agents.leap.cycle import Crew
from aqua_kit.agents.leap.frozen import TOP, formulas_held, in_equal_parts
from aqua_kit.agents.leap.history import Cost
from aqua_kit.agents.leap.predictor import Predictor
from aqua_kit.agents.leap.settings import Leaping
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.reading.reader import read_market
from aqua_kit.runtime.params import Params, defaults_for
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.splits import Splits
from aqua_kit.stages.seal import cut_market
from aqua_kit.storage import write_text

# The goal, fixed before any run. At equal cycles, the whole 95% interval of the paired difference from leaps off must
# lie above minus this share of the leaps-off mean, at no more than this share of its agent calls and evaluations.
TOLERANCE = {"sharpe_net": 0.10, "rank_ic": 0.05}
COST_GOAL = 0.5

ARMS = ("off", "on", "repeat", "random")
# A short mine stage, so that the loop has something left to find.
MINING = Mining(runs=1, pipelines=10, candidates=8)
PLANTED = {
    "symbols": 60,
    "bars": 2_000,
    "bar_minutes": 1_440,
    "effects": {"reversal": 0.02, "momentum": 0.015, "order_flow": 0.02, "basis": 0.015, "weak_rebound": 0.04},
}


class Placebo(Predictor):
    """It learns when and how far to leap as the predictor does, and sends other guidance."""

    def __init__(self, settings, seed, arm):
        super().__init__(settings, seed)
        self.seed, self.arm = seed, arm

    def predict(self, history, horizons):
        if self.arm == "repeat":
            channels = next(step.channels for step in reversed(history.steps) if step.ordinary)
        else:
            rng = Random(f"{self.seed}/{len(history.steps)}")
            channels = guidance.Channels(**{name: at_random(type(blank), rng) for name, blank in guidance.Channels()})
        options = [it.option.model_copy(update={"skills": []}) for it in super().predict(history, horizons)]
        repeats = {it.horizon: it.horizon if self.arm == "repeat" else 1 for it in options}
        return [
            Prediction.of(it, guidance.accumulate([channels] * repeats[it.horizon]), history.state.hash)
            for it in options
        ]


def at_random(shape, rng):
    draws = {
        "set": lambda slot: {tag: rng.randint(-guidance.MAX_SUPPORT, guidance.MAX_SUPPORT) for tag in slot.tags},
        "categorical": lambda slot: rng.randint(slot.low, slot.high),
        "numeric": lambda slot: round(rng.uniform(slot.low, slot.high), 2),
        "text": lambda slot: "",
    }
    return guidance.aggregate(shape, [{slot.name: draws[slot.kind](slot) for slot in guidance.slots(shape)}])


def development(market):
    panel = market.panel()
    params = Params.model_validate({"splits": Splits.by_share(panel), **defaults_for(panel)})
    with tempfile.TemporaryDirectory() as folder:
        return cut_market(market, params).seal(Path(folder, "development"), Path(folder, "holdout"))


def real_market(path):
    frame = pd.read_parquet(path)
    symbols = Random(0).sample(sorted(frame.symbol.unique()), 200)
    return development(read_market(frame[frame.symbol.isin(symbols)].astype({"symbol": str})))


def starting_pool(store, seed):
    with closing(Ledger(PROTOCOL)) as ledger:
        manager = Manager(Team.assemble(Evaluator(store), MINING, seed), ledger, seed, Inheritance())
        fitted = manager.run()
        return freeze(manager.research, manager.objective, ledger.head, fitted)


def run_arm(store, pool, seed, arm, cycles):
    """The history, and the CPU time spent by the end of each step."""
    settings = Leaping(cycles=cycles, **({"max_horizon": 0} if arm == "off" else {}))
    crew = Crew.assemble(Evaluator(store), settings, MINING, seed)
    forecaster = Predictor(settings, seed) if arm in ("off", "on") else Placebo(settings, seed, arm)
    with closing(Ledger(messages.PROTOCOL)) as ledger:
        controller, seconds, start = Controller(crew, forecaster, ledger, seed, pool), [], time.process_time()
        return controller.run(lambda history: seconds.append(time.process_time() - start)), seconds


def figures(store, history, seconds, steps):
    """Of an arm's first so many steps."""
    taken = history.steps[:steps]
    cycle = taken[-1].state.cycle if taken else 0
    states = [state for state in history.portfolios if state.cycle <= cycle]
    top = sorted(states, key=lambda state: -state.composites["valid"].sharpe_net)[:TOP]
    signal = in_equal_parts([it.holdings for it in top], formulas_held(top), store.seal.terms.method).signal(
        store.panel
    )
    on_test = judge(signal, store, "test").performance
    return {
        "cycles": cycle,
        "committed": sum(step.committed and not step.ordinary for step in taken),
        "rolled_back": sum(not step.committed for step in taken),
        **Cost.total(taken)._asdict(),
        "seconds": seconds[steps - 1] if steps else 0,
        "sharpe_net": on_test.sharpe_net,
        "rank_ic": on_test.rank_ic,
    }


def run_seed(store, seed, cycles):
    pool = starting_pool(store, seed)
    if not pool.factors:
        return []
    runs = {arm: run_arm(store, pool, seed, arm, cycles) for arm in ARMS}
    budget = min(history.cost.evaluations for history, _ in runs.values())
    rows = [{"basis": "start", "arm": "off", **figures(store, *runs["off"], 0)}]
    for arm, (history, seconds) in runs.items():
        spent = accumulate(step.cost.evaluations for step in history.steps)
        within = len(list(takewhile(lambda total: total <= budget, spent)))
        rows.append({"basis": "equal cycles", "arm": arm, **figures(store, history, seconds, len(history.steps))})
        rows.append({"basis": "equal cost", "arm": arm, **figures(store, history, seconds, within)})
    return rows


def interval(values):
    half = stdtrit(len(values) - 1, 0.975) * values.std() / np.sqrt(len(values))
    return values.mean(), half


def shown(values, digits, sign=""):
    mean, half = interval(values)
    return f"{mean:{sign},.{digits}f} ± {half:,.{digits}f}"


def publish(market, rows):
    frame = pd.DataFrame(rows).set_index(["basis", "arm", "seed"]).sort_index()
    start = frame.loc["start", "off"]
    print(
        f"\n**{market}**, {len(start)} seeds. The starting pool's portfolio has a net Sharpe of "
        f"{shown(start.sharpe_net, 2)} and a rank IC of {shown(start.rank_ic, 4)}.\n"
    )
    columns = ["Equal", "Arm", "Cycles", "Commits, rollbacks", "Agent calls", "Evaluations", "CPU s"]
    columns += ["Net Sharpe", "Less off's", "Rank IC", "Less off's"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for basis in ("cycles", "cost"):
        off = frame.loc[f"equal {basis}", "off"]
        for arm in ARMS:
            it = frame.loc[f"equal {basis}", arm]
            cells = [basis, arm, f"{it.cycles.mean():.0f}", f"{it.committed.mean():.1f}, {it.rolled_back.mean():.1f}"]
            cells += [shown(it.agent_calls, 0), shown(it.evaluations, 0), shown(it.seconds, 1)]
            for key, digits in {"sharpe_net": 2, "rank_ic": 4}.items():
                cells += [shown(it[key], digits), "" if arm == "off" else shown(it[key] - off[key], digits, "+")]
            print(f"| {' | '.join(cells)} |")
    off = frame.loc["equal cycles", "off"]
    print()
    for arm in ARMS[1:]:
        it = frame.loc["equal cycles", arm]
        shares = {key: it[key].mean() / off[key].mean() for key in (*Cost._fields, "seconds")}
        floors = {key: np.subtract(*interval(it[key] - off[key])) / abs(off[key].mean()) for key in TOLERANCE}
        cheap = all(shares[key] <= COST_GOAL for key in Cost._fields)
        as_good = all(floors[key] >= -TOLERANCE[key] for key in TOLERANCE)
        print(
            f"- {arm}: cost {'met' if cheap else 'missed'} ({', '.join(f'{k} {v:.0%}' for k, v in shares.items())}); "
            f"quality {'met' if as_good else 'missed'} "
            f"(at worst {', '.join(f'{k} {v:+.1%}' for k, v in floors.items())})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, help="long Parquet bars of at least 200 symbols")
    parser.add_argument("--markets", nargs="+", choices=["real", "planted"], default=["real", "planted"])
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(10)))
    parser.add_argument("--cycles", type=int, default=120)
    args = parser.parse_args()
    if "real" in args.markets and not args.data:
        parser.error("the real market needs --data")
    torch.optim.AdamW([torch.zeros(1)]).step()  # its first use loads modules, which no arm should pay for
    for market in args.markets:
        rows, store, name = [], None, args.data.stem if market == "real" else market
        for seed in args.seeds:
            path = args.out / f"{name}-{args.cycles}-cycles-seed-{seed}.json"
            if not path.exists():
                if market == "planted":
                    store = development(read_market("synthetic", synthetic=PLANTED | {"seed": seed}))
                store = store or real_market(args.data)
                with threadpool_limits(1):
                    write_text(path, json.dumps(run_seed(store, seed, args.cycles)))
            if not (found := json.loads(path.read_bytes())):
                print(f"{name}, seed {seed}: the mine stage froze no factor, so no arm could start.")
            rows += [row | {"seed": seed} for row in found]
        if rows:
            publish(name, rows)


if __name__ == "__main__":
    main()
