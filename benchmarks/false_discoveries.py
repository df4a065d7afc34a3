"""How often is a claim made on a market with nothing to find, and how often when an effect is planted in it?

    python -m benchmarks.false_discoveries OUT --data PANEL.parquet ...

Each kind of market takes turns over 50 symbols or 4, and a horizon of 1 or 20 bars. `train` and
`leap` are off, but for a few further markets.
Each market's result is kept in OUT, so the command resumes.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from aqua_kit.agents.factors.settings import Mining
from aqua_kit.evidence.trials import start_trials
from aqua_kit.forecast.walk_forward import forecast
from aqua_kit.formula.parser import Language
from aqua_kit.market.reading.reader import read_market
from aqua_kit.portfolio.book import Book
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.sandbox.trading import Chain, Trading, reason_to_decline
from aqua_kit.sandbox.verdict import passes
from aqua_kit.stages.leap import leap
from aqua_kit.stages.mine import mine
from aqua_kit.stages.report import report
from aqua_kit.stages.seal import seal
from aqua_kit.stages.trade import factor_inputs, recipe_for, trade
from aqua_kit.stages.train import train
from benchmarks.nulls import KINDS, mirrored, null_market
from benchmarks.repeats import kept, print_table, share
from benchmarks.searches import opened, params_for, search, verdict_on

BARS = {50: 1_500, 4: 4_000}
"""The most bars of a market, by its symbols."""
HORIZONS = (1, 20)
REAL = "real, mirrored"
EFFECT = 0.05
"""The planted effect's correlation with the next return, before a kind adds noise of its own."""
SMALL_STAGES = {
    "train": {
        "variants": 2,
        "steps": 40,
        "start": {"sampler": {"history": 8, "batch": 512, "symbols": 8}, "arch": {"width": 16}},
        "baselines": [],
    },
    "leap": {"cycles": 10, "warmup": 3, "candidates": 6, "holdings": 10},
}


@dataclass(frozen=True)
class Market:
    kind: str
    seed: int
    symbols: int
    horizon: int
    file: Path | None = None
    effect: float = 0.0

    def __str__(self):
        source = self.file.stem if self.file else self.kind.replace(" ", "-")
        return f"{source}-{self.symbols}-symbols-horizon-{self.horizon}-effect-{self.effect}-seed-{self.seed}"

    @property
    def label(self):
        return {"horizon": self.horizon, "overnight": True}

    def bars(self):
        length, rng = BARS[self.symbols], np.random.default_rng(self.seed)
        if not self.file:
            return null_market(self.kind, self.seed, self.symbols, length, self.effect)
        frame = pd.read_parquet(self.file)
        times = frame.timestamp.drop_duplicates().sort_values()
        first = rng.integers(max(len(times) - length, 0) + 1)
        frame = frame[frame.timestamp.isin(times.iloc[first : first + length])]
        # A market whose symbols all listed late would have no train split.
        listed = sorted(frame.symbol[frame.timestamp == times.iloc[first]])
        return mirrored(frame[frame.symbol.isin(rng.choice(listed, self.symbols, replace=False))], rng)


def nulls(turns, files):
    """Every kind at each turn. No two markets share a seed."""
    widths = {file: pd.read_parquet(file, columns=["symbol"]).symbol.nunique() for file in files}
    shapes = list(product(HORIZONS, BARS))
    for turn, (place, kind) in product(turns, enumerate([*KINDS, *[REAL] * bool(files)])):
        horizon, symbols = shapes[turn % len(shapes)]
        fitting = [file for file in files if kind == REAL and widths[file] >= symbols]
        file = fitting[turn // len(shapes) % len(fitting)] if fitting else None
        yield Market(kind, 10 * turn + place, symbols, horizon, file)


def planted(turns):
    return [
        Market(kind, 10 * turn + place, max(BARS), 1, effect=EFFECT)
        for turn in turns
        for place, kind in enumerate(KINDS)
    ]


def searched(market, mining):
    """`mine`, `trade` and the verdict, without what the report only shows. A strategy that declines leaves the pool."""
    with opened(read_market(market.bars()), label=market.label) as (development, whole):
        pool, packets = search(development, Mining(**mining), market.seed)
        terms, trials = whole.seal.terms, len(trials_in(packets))
        recipe = recipe_for(development, factor_inputs(pool, development), market.seed)
        store = replace(whole, trading=(Book(weighting="optimal"), development.backtester.costs))
        chain = Chain.of(forecast(recipe, whole.panel, terms.label), store)
        if reason_to_decline(chain, Trading().min_t):
            verdict = verdict_on(pool.signal, pool.forecaster().formulas(whole.panel), development, whole)
            return _row([verdict], trials, trades=False)
        formulas = [Language.of(whole.panel).parse(it.formula) for it in recipe.inputs]
        return _row([verdict_on(lambda _: chain.forecast.signal, formulas, development, store)], trials, trades=True)


def studied(market, mining):
    bars = market.bars()
    params = params_for(read_market(bars), seed=market.seed, workers=1, label=market.label, mine=mining, **SMALL_STAGES)
    with tempfile.TemporaryDirectory() as folder:
        study = at.StudyFolder(folder)
        for part in (at.DATA, at.RESEARCH):
            (study / part).mkdir()
        bars.to_parquet(study / at.DATA / "bars.parquet")
        (study / "params.yaml").write_text(params.text(), encoding="utf-8")
        start_trials(study / at.TRIALS)
        for stage in (seal, mine, train, leap, trade):
            stage(folder)
        metrics = report(folder).metrics
    return _row(metrics.verdicts.values(), metrics.factors.trials, bool(metrics.strategy.frozen))


def _row(verdicts, trials, trades):
    return {
        "trades": trades,
        "trials": trials,
        "claim": any(it.predictive or it.profitable for it in verdicts),
        "profitable": any(it.profitable for it in verdicts),
        "withheld": sorted({doubt for it in verdicts for doubt in it.withheld}),
        "without_retests": any(passes(it.gross_p_value, it.tests) for it in verdicts),
        "by_ic": any(passes(it.ic_p_value, it.tests) for it in verdicts),
    }


def publish(null_rows, planted_rows):
    frame, found = pd.DataFrame(null_rows), pd.DataFrame(planted_rows, columns=["kind", "claim"])
    print(f"\nStudies of {frame.trials.mean():,.0f} trials on average:")
    rows = []
    for kind, it in [*frame.groupby("kind", sort=False), ("all", frame)]:
        power = found.claim[(found.kind == kind) | (kind == "all")]
        counts = (it[key].sum() for key in ("profitable", "trades", "without_retests", "by_ic"))
        rows.append([kind, len(it), share(it.claim), *counts, f"{power.sum()} of {len(power)}" if len(power) else ""])
    columns = ["Market", "Nulls", "Any claim", "Profitable", "Traded", "With no retest", "By the IC", "Effects found"]
    print_table(columns, rows)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, nargs="+", default=[], help="long Parquet bars, from open to volume")
    parser.add_argument("--markets", type=int, default=60, help="of each kind, with train and leap off")
    parser.add_argument("--planted", type=int, default=12, help="of each kind, with an effect")
    parser.add_argument("--studies", type=int, default=8, help="of each kind, through every stage")
    parser.add_argument("--first", type=int, default=0, help="the first turn, which sets the seeds")
    parser.add_argument("--runs", type=int, default=2, help="of the search; the default is a small one")
    parser.add_argument("--pipelines", type=int, default=20)
    args = parser.parse_args(arguments)
    mining = {"runs": args.runs, "pipelines": args.pipelines}

    def measured(markets, measure):
        folder = args.out / f"{measure.__name__}-{args.runs}x{args.pipelines}"
        return [kept(folder / f"{it}.json", measure, it, mining) | {"kind": it.kind} for it in markets]

    turns = range(args.first, args.first + args.markets + args.planted + args.studies)
    if args.markets:
        null_rows = measured(nulls(turns[: args.markets], args.data), searched)
        publish(null_rows, measured(planted(turns[args.markets :][: args.planted]), searched))
    if args.studies:
        publish(measured(nulls(turns[-args.studies :], args.data), studied), [])


if __name__ == "__main__":
    main()
