"""What share of planted effects is found? Each market is synthetic, and has one effect.

    python -m benchmarks.power OUT

An effect's strength is the rank IC that planting gives its own formula. It is found if the frozen pool is called
predictive beside two other candidates, as in a default study. Forms and seeds take turns at horizons of 1 and 5.
Each market's result is kept in OUT, so the command resumes.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd

from aqua_kit.agents.factors.settings import Mining
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.market.reading.reader import read_market
from aqua_kit.market.sources.synthetic import Synthetic, generate
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.target import Target
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.verdict import passes
from aqua_kit.stages.candidates import CANDIDATES
from benchmarks.repeats import kept, print_table, share
from benchmarks.searches import opened, search

_FLOW = "(2 * taker_buy_volume / volume - 1)"
CATALOGUED = {
    "reversal": "-ts_sum(returns, 5)",
    "momentum": "ts_delay(close, 20) / ts_delay(close, 120)",
    "taker_flow": f"ts_mean({_FLOW}, 10)",
    "price_volume": "-ts_corr(close, volume, 20)",
}
# These were written before any search met them. To add one to the catalogue would spoil the measurement.
UNCATALOGUED = {
    "echo": "ts_delay(ts_sum(returns, 7), 33)",
    "middling_movers": "-abs(rank(ts_sum(returns, 10)) - 0.5)",
    "stale_volume_peak": "ts_arg_max(volume, 25)",
    "wicks_with_basis": "ts_corr(high / max(open, close), basis, 30)",
    "trend_by_basis": "ts_sum(returns, 10) * sign(basis)",
    "flow_by_interest": f"ts_mean({_FLOW}, 10) * ts_delta(log(open_interest), 20)",
}
FORMS = CATALOGUED | UNCATALOGUED
HORIZONS = (1, 5)
_PROBE = 2e-4
"""A drift small enough for the IC to be linear in it."""


def planted(bars, formula, strength, label):
    """`bars` of `generate`, with a drift that follows the formula's ranks and adds `strength` to its rank IC."""
    panel = read_market(bars).panel()
    signal = Engine(panel).compute(Language.of(panel).parse(formula))
    # A signal at t first moves the return that ends a bar after its entry.
    lag, drift = label.delay + 1, np.zeros(panel.shape)
    drift[lag:] = np.nan_to_num(exposure(signal, panel, "rank_ic"))[:-lag]
    growth = np.cumsum(drift, axis=0)

    def rank_ic(size):
        close = (panel.grid("close") * np.exp(size * growth)).astype(np.float32)
        return np.nanmean(Target(replace(panel, grids={**panel.grids, "close": close}), label).rank_ic(signal))

    size = _PROBE * strength / (rank_ic(_PROBE) - rank_ic(0))
    # The drift goes between open and close. In the gap, which has little noise, it could be read off directly.
    opening = bars.open * np.exp(size * (growth - drift)).ravel()
    close = bars.close * np.exp(size * growth).ravel()
    high = bars.high / np.maximum(bars.open, bars.close) * np.maximum(opening, close)
    low = bars.low / np.minimum(bars.open, bars.close) * np.minimum(opening, close)
    place = (bars.quote_volume / bars.volume - bars.low) / (bars.high - bars.low)
    traded = bars.volume * (low + place * (high - low))
    return bars.assign(open=opening, high=high, low=low, close=close, quote_volume=traded)


def measure(form, strength, seed, shape, settings):
    label = Label(horizon=HORIZONS[(list(FORMS).index(form) + seed) % len(HORIZONS)])
    bars = generate(Synthetic(seed=crc32(f"{form}/{seed}".encode()), bar_minutes=1_440, **shape))
    market = read_market(planted(bars, FORMS[form], strength, label))
    with opened(market, label={"horizon": label.horizon}) as (store, whole):
        pool, _ = search(store, settings, seed)
        truth = Engine(whole.panel).compute(Language.of(whole.panel).parse(FORMS[form]))
        ours, known = (judge(it, whole, "holdout").performance for it in (pool.signal(whole.panel), truth))
        return {
            "horizon": label.horizon,
            "planted_ic": np.nanmean(Target(whole.panel, label).rank_ic(truth)),
            "factors": len(pool.factors),
            "ic": ours.rank_ic or 0,
            "p_value": ours.gross_p_value,
            "known_ic": known.rank_ic,
            "known_p_value": known.gross_p_value,
        }


def publish(rows):
    frame = pd.DataFrame(rows).assign(
        found=[passes(row["p_value"], len(CANDIDATES)) for row in rows],
        known=[passes(row["known_p_value"], len(CANDIDATES)) for row in rows],
    )

    def count(flags):
        return f"{flags.sum()} of {len(flags)}"

    columns = ["Strength", "As measured", "Found", "In the catalogue", "Not in it", "Given the formula", "IC captured"]
    columns += ["Factors pooled"]
    table = []
    for strength, it in frame.groupby("strength"):
        listed = it.form.isin(CATALOGUED)
        counts = map(count, (it.found[listed], it.found[~listed], it.known))
        captured = f"{it.ic.sum() / it.known_ic.sum():.0%}"
        pooled = f"{it.factors.mean():.1f} ({it.factors.min()} to {it.factors.max()})"
        table.append([strength, f"{it.planted_ic.mean():.4f}", share(it.found), *counts, captured, pooled])
    print_table(columns, table)
    by_form = frame.groupby(["form", "strength"], sort=False).found.agg(count).unstack(sort=False)
    print_table(["Planted formula", *map(str, by_form)], [[f"`{FORMS[form]}`", *it] for form, it in by_form.iterrows()])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--strengths", type=float, nargs="+", default=[0.01, 0.02, 0.03])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--symbols", type=int, default=200)
    parser.add_argument("--bars", type=int, default=2_500)
    parser.add_argument("--runs", type=int, default=Mining().runs)
    parser.add_argument("--pipelines", type=int, default=Mining().pipelines)
    args = parser.parse_args(arguments)
    settings, shape = Mining(runs=args.runs, pipelines=args.pipelines), {"symbols": args.symbols, "bars": args.bars}
    rows, size = [], f"{args.symbols}x{args.bars}-{args.runs}x{args.pipelines}"
    for strength in args.strengths:
        for seed in args.seeds:
            for form in args.forms:
                path = args.out / f"{form}-{strength}-{size}-seed-{seed}.json"
                row = kept(path, measure, form, strength, seed, shape, settings)
                rows.append(row | {"form": form, "strength": strength})
    publish(rows)


if __name__ == "__main__":
    main()
