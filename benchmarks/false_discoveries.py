"""How often is a market with nothing to find called predictive or profitable?

    python -m benchmarks.false_discoveries OUT --data PANEL.parquet ...

The markets take turns: synthetic or real, 50 symbols or 4, and a horizon of 1 or 20 bars. With no --data, all are
synthetic. Each market's result is kept in OUT, so the command resumes.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.market.reader import read_market
from aqua_kit.market.synthetic import Synthetic, generate
from aqua_kit.mining.settings import Mining
from aqua_kit.pipeline import study as at
from aqua_kit.pipeline.leap import leap
from aqua_kit.pipeline.mine import mine
from aqua_kit.pipeline.report import report
from aqua_kit.pipeline.seal import seal
from aqua_kit.pipeline.train import train
from aqua_kit.pipeline.trials import start_trials
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.luck import luck
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.sandbox.verdict import passes
from aqua_kit.scoring.backtest import Costs
from aqua_kit.scoring.significance import LEVEL
from benchmarks.repeats import kept, print_table, share
from benchmarks.searches import opened, params_for, search

BARS = {50: 1_500, 4: 4_000}
"""The most bars of a market, by its symbols."""
HORIZONS = (1, 20)
SMALL_STAGES = {
    "mine": {"runs": 1, "pipelines": 30},
    "train": {
        "variants": 2,
        "steps": 40,
        "start": {"sampler": {"history": 8, "batch": 512, "symbols": 8}, "arch": {"width": 16}},
        "baselines": [],
    },
    "leap": {"cycles": 10, "warmup": 3, "candidates": 6, "holdings": 10},
}


def mirrored(bars, rng):
    """Real bars, with every symbol's bar at a time turned upside down, or not, on one toss of a coin.

    The sizes of moves stay, and with them fat tails, clustered volatility, halts and the correlation between symbols.
    Whatever is known at a bar, all later log returns are as likely to have the opposite signs, so every signal's rank
    IC is 0 in expectation, at any horizon. Mirroring simple returns would not do: compounding would then rank calm
    symbols higher. The price is that a simple return keeps a mean of half its variance, so a book that happens to
    hold volatile symbols earns a little, and "profitable" is tested more harshly than by a fair game.
    """
    prices = ["open", "high", "low", "close"]
    bars = bars[(bars[prices] > 0).all(axis=1)].sort_values(["symbol", "timestamp"])
    bars = bars.astype(dict.fromkeys(prices, float))
    codes, times = pd.factorize(bars.timestamp, sort=True)
    sign = rng.choice([-1, 1], len(times))[codes]
    moves = np.log(bars.close).groupby(bars.symbol).diff().fillna(0)
    close = 100 * np.exp((sign * moves).groupby(bars.symbol).cumsum())

    def moved(price):
        return close * (price / bars.close) ** sign

    out = bars.filter(["timestamp", "symbol", "volume", "trades"]).assign(
        open=moved(bars.open),
        high=moved(bars.high.where(sign > 0, bars.low)),
        low=moved(bars.low.where(sign > 0, bars.high)),
        close=close,
    )
    if "quote_volume" in bars:
        out["quote_volume"] = (bars.volume * moved(bars.quote_volume / bars.volume)).fillna(0)
    if "taker_buy_volume" in bars:
        out["taker_buy_volume"] = bars.taker_buy_volume.where(sign > 0, bars.volume - bars.taker_buy_volume)
    return out


@dataclass(frozen=True)
class Null:
    seed: int
    symbols: int
    horizon: int
    file: Path | None

    def __str__(self):
        source = self.file.stem if self.file else "synthetic"
        return f"{source}-{self.symbols}-symbols-horizon-{self.horizon}-seed-{self.seed}"

    @property
    def kind(self):
        return {
            "market": "real, mirrored" if self.file else "synthetic",
            "symbols": self.symbols,
            "horizon": self.horizon,
        }

    @property
    def label(self):
        return {"horizon": self.horizon, "overnight": True}

    def bars(self):
        length, rng = BARS[self.symbols], np.random.default_rng(self.seed)
        if not self.file:
            return generate(Synthetic(seed=self.seed, symbols=self.symbols, bars=length, bar_minutes=1_440))
        frame = pd.read_parquet(self.file)
        times = frame.timestamp.drop_duplicates().sort_values()
        first = rng.integers(max(len(times) - length, 0) + 1)
        frame = frame[frame.timestamp.isin(times.iloc[first : first + length])]
        # A market whose symbols all listed late would have no train split.
        listed = sorted(frame.symbol[frame.timestamp == times.iloc[first]])
        return mirrored(frame[frame.symbol.isin(rng.choice(listed, self.symbols, replace=False))], rng)


def nulls(seeds, files):
    widths = {file: pd.read_parquet(file, columns=["symbol"]).symbol.nunique() for file in files}
    kinds = list(product(HORIZONS, BARS, [False, True] if files else [False]))
    for seed in seeds:
        turn, kind = divmod(seed, len(kinds))
        horizon, symbols, real = kinds[kind]
        fitting = [file for file in files if real and widths[file] >= symbols]
        yield Null(seed, symbols, horizon, fitting[turn % len(fitting)] if fitting else None)


def without_costs(store):
    terms = store.seal.terms.model_copy(update={"costs": Costs(buy_bps=0, sell_bps=0)})
    return replace(store, seal=store.seal.model_copy(update={"terms": terms}))


def searched(null, settings):
    """The pool is the only candidate, so each claim is tested at the whole 5%."""
    with opened(read_market(null.bars()), label=null.label) as (store, whole):
        pool, packets = search(store, settings, null.seed)
        trials, signal = trials_in(packets), pool.signal(whole.panel)
        holdout, free = (judge(signal, it, "holdout").performance for it in (whole, without_costs(whole)))
        best = max((it for it in trials if (it.split, it.horizon) == ("train", null.horizon)), key=lambda it: it.t)
        alone = Engine(store.panel).compute(Language.of(store.panel).parse(best.formula))
        chance = luck(store, trials, len(trials), [factor.formula for factor in pool.factors], residual=False)
        return {
            "trials": len(trials),
            "factors": len(pool.factors),
            "ic_p_value": holdout.ic_p_value,
            "net_p_value": holdout.net_p_value,
            "free_p_value": free.net_p_value,
            "best_p_value": judge(alone, store, "train").performance.ic_p_value,
            "valid_p_value": judge(signal, store, "valid").performance.ic_p_value,
            "deflated_sharpe": chance.deflated_sharpe,
        }


def studied(null):
    """All five stages, and the report's own verdicts."""
    bars = null.bars()
    params = params_for(read_market(bars), seed=null.seed, workers=1, label=null.label, **SMALL_STAGES)
    with tempfile.TemporaryDirectory() as folder:
        study = at.Study(folder)
        for part in (at.DATA, at.RESEARCH):
            (study / part).mkdir()
        bars.to_parquet(study / at.DATA / "bars.parquet")
        (study / "params.yaml").write_text(params.text(), encoding="utf-8")
        start_trials(study / at.TRIALS)
        for stage in (seal, mine, train, leap):
            stage(folder)
        metrics = report(folder).metrics
    return {
        "candidates": metrics.candidates,
        "predictive": any(it.predictive for it in metrics.verdicts.values()),
        "profitable": any(it.profitable for it in metrics.verdicts.values()),
    }


def claims(row):
    predictive, profitable, free, best, valid = (
        passes(row[f"{key}_p_value"], 1) for key in ("ic", "net", "free", "best", "valid")
    )
    return {
        "Froze a pool": row["factors"] > 0,
        "Predictive": predictive,
        "Profitable": profitable,
        "Either": predictive or profitable,
        "Either, at no cost": predictive or free,
        "Best formula, on train": best,
        "Pool, on valid": valid,
        "Deflated Sharpe": (row["deflated_sharpe"] or 0) > 1 - LEVEL,
    }


def publish_searches(found):
    flags = pd.DataFrame([claims(row) for row in found.values()])
    kinds = pd.DataFrame([null.kind for null in found])
    print(f"\nSearches of {np.mean([row['trials'] for row in found.values()]):,.0f} trials, and how many pass:")
    rows = [[*kind, len(it), *it.sum()] for kind, it in flags.groupby([kinds[key] for key in kinds])]
    total = ["All, with 95% intervals", "", "", len(flags), *(share(flags[key]) for key in flags)]
    print_table(["Market", "Symbols", "Horizon", "Markets", *flags], [*rows, total])


def publish_studies(rows):
    frame = pd.DataFrame(rows)
    print(
        f"\nOf {len(frame)} studies through all five stages, with {frame.candidates.mean():.1f} candidates each, some "
        f"candidate is predictive in {share(frame.predictive)}, profitable in {share(frame.profitable)}, and either "
        f"in {share(frame.predictive | frame.profitable)}."
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, nargs="+", default=[], help="long Parquet bars, from open to volume")
    parser.add_argument("--markets", type=int, default=200, help="to search")
    parser.add_argument("--studies", type=int, default=64, help="further markets, to put through all five stages")
    parser.add_argument("--seed", type=int, default=0, help="of the first market")
    parser.add_argument("--runs", type=int, default=3, help="half the default search, to finish within an hour")
    parser.add_argument("--pipelines", type=int, default=Mining().pipelines)
    args = parser.parse_args(arguments)
    settings, budget = Mining(runs=args.runs, pipelines=args.pipelines), f"{args.runs}x{args.pipelines}"
    markets = list(nulls(range(args.seed, args.seed + args.markets + args.studies), args.data))
    if some := markets[: args.markets]:
        publish_searches({it: kept(args.out / f"search-{budget}-{it}.json", searched, it, settings) for it in some})
    if some := markets[args.markets :]:
        publish_studies([kept(args.out / f"study-{it}.json", studied, it) for it in some])


if __name__ == "__main__":
    main()
