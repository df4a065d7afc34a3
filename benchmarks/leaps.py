"""Does the leap stage improve on its pool, and what do leaps save? Four arms of the dual loop, from the same pool.

    python -m benchmarks.leaps OUT PANEL.parquet ... [--planted]

Each seed draws its own symbols, and mines its own pool with the default settings. A panel's last fifth is its
holdout, which is dropped unread. What is left is split as a study would split it, and the last part of that is the
"later bars", which chose nothing. Each result is kept in OUT, so the command resumes.
"""

import argparse
import time
from contextlib import closing
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd

from aqua_kit.agents.leap import guidance, messages
from aqua_kit.agents.leap.controller import Controller, Prediction
from aqua_kit.agents.leap.history import Cost, LeapHistory
from aqua_kit.agents.leap.predictor import Predictor
from aqua_kit.forecast.walk_forward import forecast
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.reading.reader import read_market
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.trading import Chain
from aqua_kit.stages.leap import crew_for, top_portfolios
from aqua_kit.stages.trade import factor_inputs, leap_inputs, recipe_for
from benchmarks.repeats import kept, print_table, shown
from benchmarks.searches import opened, params_for, search

ARMS = ("off", "on", "repeat", "random")
SYMBOLS, BARS = 150, 1_500
PLANTED = {
    "symbols": 60,
    "bars": 2_000,
    "bar_minutes": 1_440,
    "effects": {"reversal": 0.02, "momentum": 0.015, "order_flow": 0.02, "basis": 0.015, "weak_rebound": 0.04},
}


class Placebo(Predictor):
    """It learns when and how far to leap as the predictor does. It sends other guidance, and picks drafts at random."""

    def __init__(self, settings, seed, parse, arm):
        super().__init__(settings, seed, parse)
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


def market_of(file, seed, keep):
    if file is None:
        return read_market("synthetic", synthetic=PLANTED | {"seed": seed})
    frame = pd.read_parquet(file)
    times = frame.timestamp.drop_duplicates().sort_values()
    frame = frame[frame.timestamp.isin(times[: int(keep * len(times))][-BARS:])]
    symbols = sorted(frame.symbol.unique())
    drawn = Random(seed).sample(symbols, min(SYMBOLS, len(symbols)))
    return read_market(frame[frame.symbol.isin(drawn)].astype({"symbol": str}))


def run_arm(store, pool, params, arm):
    settings = params.leap.model_copy(update={"max_horizon": 0} if arm == "off" else {})
    crew = crew_for(store, pool, settings, params.mine, params.seed)
    arguments = settings, params.seed, crew.parse
    predictor = Predictor(*arguments) if arm in ("off", "on") else Placebo(*arguments, arm)
    with closing(Ledger(messages.PROTOCOL)) as ledger:
        return Controller(crew, predictor, ledger, params.seed).run(), ledger.packets


def on_later_bars(frozen, whole):
    performance = judge(frozen.signal(whole.panel), whole, "holdout").performance
    return {"sharpe": performance.sharpe_net, "ic": performance.ic}


def strategy_sharpe(store, whole, params, inputs):
    """Of the default strategy with these mined inputs and no network, traded even if it would decline."""
    signal = forecast(recipe_for(store, inputs, params.seed), whole.panel, store.seal.terms.label)
    chain = Chain.of(signal, replace(whole, trading=(params.book, params.costs)))
    return chain.judge("holdout").performance.sharpe_net or 0.0


def cost_to_reach(history, quality):
    """Until the net Sharpe, on the lesser of train and valid, first reached this."""
    states = [history.opening, *(step.state for step in history.steps)]
    return Cost.total(history.steps[: next(n for n, it in enumerate(states) if it.quality.portfolio >= quality)])


def run_seed(file, seed, keep):
    market = market_of(file, seed, keep)
    params = params_for(market, seed=seed)
    with opened(market) as (store, whole):
        pool, _ = search(store, params.mine, seed)
        if not pool.factors:
            return []
        runs, seconds = {}, {}
        for arm in ARMS:
            began = time.process_time()
            runs[arm], seconds[arm] = run_arm(store, pool, params, arm), time.process_time() - began
        budget = min(history.cost.evaluations for history, _ in runs.values())
        start, rows, mined = on_later_bars(pool, whole), [], factor_inputs(pool, store)
        for arm, (history, packets) in runs.items():
            frozen = top_portfolios(history, "", store, pool)
            within = sum(total <= budget for total in accumulate(step.cost.evaluations for step in history.steps))
            cut = top_portfolios(LeapHistory(packets, stop=within), "", store, pool)
            row = {"arm": arm, "seconds": seconds[arm], "new": len(frozen.new_factors), **history.cost._asdict()}
            row |= {"leaps": len(history.leaps), "committed": sum(step.committed for step in history.leaps)}
            row["rise"] = history.state.quality.portfolio - history.opening.quality.portfolio
            for name, it in {"": frozen, "cut_": cut}.items():
                row |= {name + key: value - start[key] for key, value in on_later_bars(it, whole).items()}
            # Against each other arm, what each of the two spent to reach the quality that both reached.
            for other, (rival, _) in runs.items():
                shared = min(it.state.quality.portfolio for it in (history, rival))
                row |= {f"{key}_against_{other}": n for key, n in cost_to_reach(history, shared)._asdict().items()}
            if arm == "on":
                added, without = leap_inputs(frozen, store), strategy_sharpe(store, whole, params, mined)
                row["strategy"] = strategy_sharpe(store, whole, params, mined + added) - without if added else 0.0
                row |= {"pool_strategy": without, "claimed": history.saved.evaluations}
            rows.append(row | {f"pool_{key}": value for key, value in start.items()})
    return rows


def ratio(ours, theirs):
    """Of the sums, with a 95% interval from resampling the runs."""
    draws = np.random.default_rng(0).integers(len(ours), size=(2_000, len(ours)))
    ratios = ours.to_numpy()[draws].sum(axis=1) / np.maximum(theirs.to_numpy()[draws].sum(axis=1), 1)
    return "{:.0%} ({:.0%} to {:.0%})".format(ours.sum() / max(theirs.sum(), 1), *np.quantile(ratios, [0.025, 0.975]))


def publish(frame):
    arms = {arm: frame[frame.arm == arm].set_index(["market", "seed"]) for arm in ARMS}
    on = arms["on"]
    groups = {**dict(list(on.groupby("market"))), "All": on}
    columns = ["Runs", "Pool's net Sharpe", "Leap less pool", "Pool's IC", "Leap less pool", "Strategy", "Leap adds"]
    rows = []
    for name, it in groups.items():
        sharpe = f"{it.pool_sharpe.mean():.2f}", shown(it.sharpe, 2, "+")
        ic = f"{it.pool_ic.mean():.4f}", shown(it.ic, 4, "+")
        rows.append([name, len(it), *sharpe, *ic, f"{it.pool_strategy.mean():.2f}", shown(it.strategy, 2, "+")])
    print_table(["Later bars", *columns], rows)

    columns, rows = ["Leaps, committed", "Agent calls", "Evaluations", "CPU s", "New factors", "Development's rise"], []
    for arm, it in arms.items():
        counts = (f"{it[key].mean():,.0f}" for key in (*Cost._fields, "seconds", "new"))
        later = shown(it.sharpe, 2, "+"), shown(it.ic, 4, "+"), shown(it.cut_sharpe, 2, "+")
        leaps = f"{it.leaps.mean():.0f}, {it.committed.mean():.0f}"
        rows.append([arm, leaps, *counts, f"{it.rise.mean():.2f}", *later])
    print_table(["Arm", *columns, "Net Sharpe less pool's", "IC less pool's", "Net Sharpe at equal evaluations"], rows)

    rows = []
    for arm in ("off", "repeat", "random"):
        shares = (ratio(on[f"{key}_against_{arm}"], arms[arm][f"{key}_against_on"]) for key in Cost._fields)
        rows.append([arm, *shares, shown(on.cut_sharpe - arms[arm].cut_sharpe, 2, "+")])
    columns = ["Agent calls to the same quality", "Evaluations", "Later net Sharpe at equal evaluations"]
    print_table(["Leaps on, against", *columns], rows)
    measured = arms["off"].evaluations_against_on - on.evaluations_against_off
    print(
        f"\nEvaluations saved: {shown(measured, 0, '+')} measured, {shown(on.claimed, 0, '+')} by the stage's estimate."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("panels", type=Path, nargs="*", help="long Parquet bars")
    parser.add_argument("--planted", action="store_true", help="also a synthetic market, drawn afresh for each seed")
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(3)))
    parser.add_argument("--keep", type=float, default=0.8, help="share of the bars to keep; 1 for a cut panel")
    args = parser.parse_args()
    for files in filter(None, (args.panels, [None] * args.planted)):
        rows = []
        for seed in args.seeds:
            for file in files:
                name = file.stem if file else "planted"
                if not (found := kept(args.out / f"{name}-seed-{seed}.json", run_seed, file, seed, args.keep)):
                    print(f"{name}, seed {seed}: the mine stage froze no factor, so no arm could start.")
                rows += [row | {"market": name, "seed": seed} for row in found]
        if rows:
            publish(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
