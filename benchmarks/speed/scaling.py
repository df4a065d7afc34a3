"""How our own time grows with workers, bars and symbols, and on a tall, narrow panel."""

import time
from argparse import Namespace
from functools import partial

import numpy as np

import aqua_kit as aq
from benchmarks.speed.measure import Disagreement, by_turns, state
from benchmarks.speed.workload import LANGUAGE, WARM_UP, compute_all, random_formulas, random_walk

NARROW = 4
TARGETS = {"bars": (13, 11), "symbols": (16, 13)}


def run(options: Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    bars, symbols = options.bars, options.symbols
    panel, formulas = random_walk(bars, symbols, rng), random_formulas(options.formulas, rng)
    some = formulas[: -(-len(formulas) // 4)]
    aq.score(WARM_UP, panel.bars(0, 100), metrics=["rank_ic", "timing_ic"])
    _workers(formulas, panel, options.rounds)
    for name, shape in {"bars": (10 * bars, symbols), "symbols": (bars, 10 * symbols)}.items():
        jobs = {"base": partial(aq.score, some, panel), "large": partial(aq.score, some, random_walk(*shape, rng))}
        times = by_turns(jobs, options.rounds)
        print(f"{len(some)} formulas: {times['base']:.2f} s, and {times['large']:.2f} s on {shape[0]:,} × {shape[1]:,}")
        state(f"Time at 10× the {name}", times["large"] / times["base"], *TARGETS[name], at_most=True)
        del jobs
    # 500,000 bars at the default size.
    _tall(some, panel, random_walk(bars * symbols * 25 // 126, NARROW, rng), options.rounds)


def _workers(formulas: list[str], panel: aq.Panel, turns: int) -> None:
    tables = {}

    def score(workers: int) -> None:
        tables[workers] = aq.score(formulas, panel, workers=workers)

    times = by_turns({workers: partial(score, workers) for workers in (1, 2)}, turns, clock=time.perf_counter)
    if not tables[1].equals(tables[2]):
        raise Disagreement("Two workers gave other scores than one.")
    print(
        f"{len(formulas)} formulas: {times[1]:.2f} s with one worker and {times[2]:.2f} s with two, by the wall clock"
    )
    state("Two workers against one", times[1] / times[2], 1.6, 1.9)


def _tall(formulas: list[str], wide: aq.Panel, tall: aq.Panel, turns: int) -> None:
    trees = [LANGUAGE.parse(text) for text in formulas]
    works = {
        "`score` of timing_ic": lambda panel: aq.score(formulas, panel, metrics=["timing_ic"]),
        "`score` of each one's default": lambda panel: aq.score(formulas, panel),
        "values alone": lambda panel: compute_all(trees, panel),
    }
    for name, work in works.items():
        times = by_turns({panel: partial(work, panel) for panel in (wide, tall)}, turns)
        each_wide, each_tall = (times[panel] / panel.universe.size / len(trees) * 1e9 for panel in (wide, tall))
        print(f"{name}: {each_wide:.2f} ns a cell, and {each_tall:.2f} ns on {len(tall.times):,} × {NARROW}")
        state(f"Tall against wide, per cell, {name}", each_tall / each_wide, 3, at_most=True)
