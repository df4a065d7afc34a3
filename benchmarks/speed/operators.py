"""Single operators on one thread, each peer at its best setting, and whether that setting can be trusted."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Panel
from benchmarks.speed.measure import Disagreement, by_turns, state
from benchmarks.speed.peers import Peer, Program
from benchmarks.speed.twins import FIRST_TICK
from benchmarks.speed.workload import panel_of, random_walk
from tests.formula.reference import REFERENCE

NAMES = [name for name, operator in OPERATORS.items() if operator.family == "time series"]
NAMES += ["rank", "quantile", "regression_neut", "vector_neut", "floor", "probit", "bucket", "group_rank", "group_mean"]
NAMES += ["group_sum", "group_min", "group_max", "group_median", "group_std_dev"]
WINDOWS = (20, 240)
LANGUAGE = Language(["close", "volume", "growth", "gappy", "share", "event", "exit", "step", "decile"])
TROUBLES = {"": slice(0, 4), "s": slice(4, 8), "g": slice(8, 12), "c": slice(12, 16)}
"""The columns of the hard panel that are plain, or have a spike, gaps or a constant stretch."""
TOLERANCE = 1e-3

# Which of a tie is the extreme, and what 0 / 0 is, are conventions and not errors.
_BY_CONVENTION = dict.fromkeys(["ts_arg_min", "ts_arg_max", "ts_idx_min", "ts_idx_max", "ts_corr", "ts_zscore"], "c")
_BY_CONVENTION |= dict.fromkeys(["ts_r2", "ts_skewness", "ts_kurtosis", "ts_beta", "ts_regression"], "c")
# So are how long an exponential mean remembers a spike, and what it gives in a gap.
_BY_CONVENTION["ts_ema"] = "sg"
# KunQuant's other settings change nothing else, and each costs a compilation.
_SUMS = {"ts_sum", "ts_mean", "ts_std_dev", "ts_zscore", "ts_corr", "ts_covariance"}
_SUMS |= {"ts_variance", "ts_skewness", "ts_kurtosis", "ts_beta", "ts_regression"}
_WORTH_TRYING = {"plain sums": _SUMS, "f64": _SUMS - {"ts_sum"} | {"ts_slope", "ts_residual", "ts_r2"}}


class Entry(NamedTuple):
    seconds: float
    faults: str
    peer: str
    variant: str


def limits(options: Namespace) -> None:
    close = random_walk(options.bars, options.symbols, np.random.default_rng(options.seed)).grid("close")
    out = np.zeros_like(close)
    times = by_turns({"copy": lambda: np.copyto(out, close), "sort": lambda: np.sort(close, axis=1)}, turns=20)
    print(f"Copying one float32 field: {times['copy'] * 1e3:.2f} ms. np.sort of its rows: {times['sort'] * 1e3:.2f} ms")


def run(options: Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    panel, hard = _panel(options.bars, options.symbols, rng), _hard_panel(rng)
    entrants = {
        (peer.name, variant): (peer(panel, **settings), peer(hard, **settings))
        for peer in options.peers
        for variant, settings in peer.variants.items()
    }
    print("Milliseconds, at each peer's quickest setting. A letter marks values off by over 0.1% from a float64")
    print("reference: after a spike of 1e9 (s), around gaps (g), on constants (c), or on plain data too (p).")
    heads = "".join(f"{peer.name:>13}" for peer in options.peers)
    print(f"{'':24}{'ours':>7}{heads}{'to fastest':>12}{'to accurate':>13}")
    ratios = {}
    for name in options.operators:
        for window in WINDOWS if OPERATORS[name].family == "time series" else [None]:
            label = f"{name} {window or ''}".strip()
            mine, entries = _race(_tree(name, window), panel, hard, entrants)
            cells = "".join(_cell([it for it in entries if it.peer == peer.name]) for peer in options.peers)
            line = f"{label:24}{mine * 1e3:7.2f}{cells}"
            if entries:
                line += f"{min(entries).seconds / mine:11.2f}×"
            if best := min((entry for entry in entries if not entry.faults), default=None):
                line += f"{best.seconds / mine:12.2f}× {best.peer} {best.variant}"
                ratios |= {label: best.seconds / mine} if window else {}
            print(line, flush=True)
    if ratios:
        worst = min(ratios, key=ratios.__getitem__)
        print(f"Of {len(ratios)}, {sum(r < 1 for r in ratios.values())} are behind the fastest accurate peer.")
        state(f"The worst window operator ({worst}) against the fastest accurate peer", ratios[worst], 0.8, 1)


def _race(
    tree: Node, panel: Panel, hard: Panel, entrants: dict[tuple[str, str], tuple[Peer, Peer]]
) -> tuple[float, list[Entry]]:
    name, engine = tree.operator.name, Engine(panel)
    literals = [np.float32(tree.literals)] if name == "bucket" else list(tree.literals)
    literals += [FIRST_TICK + np.arange(len(hard.times))] * tree.operator.restarts
    with np.errstate(all="ignore"):
        truth = REFERENCE[name](*(hard.grid(x.text).astype(np.float64) for x in tree.operands), *literals)
    if faults := _faults(name, Engine(hard).compute(tree), truth, "our"):
        raise Disagreement(f"Our {tree} differs from the reference ({faults}).")
    jobs: dict[object, Callable[[], object]] = {"ours": lambda: engine.compute(tree)}
    found = {}
    for key, (peer, on_hard) in entrants.items():
        if peer.can(tree) and name in _WORTH_TRYING.get(key[1], {name}):
            program = on_hard.compile([tree])
            found[key] = _faults(name, on_hard.grid(_first(program, on_hard)), truth, None if key[1] else peer.title)
            jobs[key] = partial(_first, program, peer)
    times = by_turns(jobs, turns=9, patience=0.2)
    return times["ours"], [Entry(times[key], faults, *key) for key, faults in found.items()]


def _first(program: Program, peer: Peer) -> object:
    return next(program(peer))


def _faults(name: str, values: np.ndarray, truth: np.ndarray, whose: str | None) -> str:
    """If `whose` is given, most plain values must be right: otherwise the twin is at fault, and not the peer."""
    values, truth = (np.where(np.isfinite(x), x, np.nan) for x in (values, truth))
    if name == "rank":
        # Peers scale a rank by the count in their own ways.
        values, truth = (x[~np.isnan(truth).any(axis=1)] for x in (values, truth))
    typical = np.nanmedian(np.abs(truth[:, TROUBLES[""]]))
    right = np.isclose(values, truth, TOLERANCE, TOLERANCE * typical, equal_nan=True)
    if whose and right[:, TROUBLES[""]].mean() < 0.5:
        raise Disagreement(f"{whose}: {name} differs from the reference on most plain values.")
    judged = [trouble for trouble in TROUBLES if trouble not in set(_BY_CONVENTION.get(name, ""))]
    faults = "".join(trouble or "p" for trouble in judged if not right[:, TROUBLES[trouble]].all())
    return "p" if "p" in faults else faults


def _cell(entries: list[Entry]) -> str:
    return f"{min(entries).seconds * 1e3:9.2f} {min(entries).faults:3}" if entries else f"{'-':>9}    "


def _tree(name: str, window: int | None) -> Node:
    # A product of prices would overflow, and a field without gaps needs no filling.
    x = {"ts_product": "growth", "ts_backfill": "gappy", "ts_count": "gappy"}.get(name, "close")
    words = {"x": "share" if name in ("probit", "bucket") else x, "y": "step" if name == "ts_hump" else "volume"}
    words |= {"n": window, "lag": window, "span": window, "q": 0.5, "factor": 0.98, "edges": 'range="0,1,0.1"'}
    words |= {"c": "event", "z": "exit", "w": "volume", "sector": "decile"}
    return LANGUAGE.parse(f"{name}({', '.join(str(words[word]) for word in OPERATORS[name].arguments)})")


def _panel(bars: int, symbols: int, rng: np.random.Generator) -> Panel:
    walk = random_walk(bars, symbols, rng).grids
    gappy = np.where(rng.random((bars, symbols)) < 0.1, np.nan, walk["close"])
    growth = 1 + np.nan_to_num(walk["returns"])
    share, other = rng.random((2, bars, symbols), np.float32)
    more = {"share": share, "event": share < 0.1, "exit": other < 0.02, "step": walk["close"] / 100}
    # Groups that change at every bar, as a bucket's may. There are ten, or fewer on a narrow panel.
    more["decile"] = rng.permuted(np.tile(np.arange(symbols) % min(10, -(-symbols // 8)), (bars, 1)), axis=1)
    grids = {"close": walk["close"], "volume": walk["volume"], "growth": growth, "gappy": gappy}
    return panel_of(grids | {name: grid.astype(np.float32) for name, grid in more.items()})


def _hard_panel(rng: np.random.Generator) -> Panel:
    grids = {name: grid.copy() for name, grid in _panel(900, 16, rng).grids.items()}
    for grid in (grids[name] for name in grids if name != "decile"):
        grid[300, TROUBLES["s"]] = 1e9
        grid[[0, 300, 310, 311], TROUBLES["g"]] = np.nan
        grid[300:600, TROUBLES["c"]] = grid[299, TROUBLES["c"]]
    return panel_of(grids)
