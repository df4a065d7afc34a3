"""The 101 Alphas in the steady state: values alone, on one thread, with everything already compiled."""

from argparse import Namespace
from collections import deque
from collections.abc import Iterable

import numpy as np
from scipy.stats import spearmanr

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.libraries import library
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Panel
from benchmarks.speed.measure import by_turns, insist, state, timed
from benchmarks.speed.peers import Peer
from benchmarks.speed.workload import LANGUAGE, compute_all, random_walk

LIKENESS = 0.99
"""Cell by cell is too strict: many alphas rank correlations over a few bars, whose ties fall by rounding."""


def run(options: Namespace) -> None:
    panel = random_walk(options.bars, options.symbols, np.random.default_rng(options.seed))
    peers = [peer(panel) for peer in options.peers]
    written = library("alpha101").allowed(LANGUAGE)
    alphas = {name: tree for name, tree in written.items() if all(peer.can(tree) for peer in peers)}
    print(f"{len(alphas)} of the 101 Alphas: those that need no sector or market value, and that every peer can write.")
    print("Every engine computes a subtree that they share only once, or as far as its own cache allows.")
    engine = Engine(panel)
    mine = {name: _sample(engine.compute(tree)) for name, tree in alphas.items()}
    del engine
    print(f"Ours: {timed(compute_all, alphas.values(), panel)[1]:.2f} s")
    ratios = {}
    while peers:
        peer = peers.pop(0)
        names = list(alphas)[:: 4 if peer.slow else 1]
        trees = [alphas[name] for name in names]
        ratios[peer.title] = _race(peer, trees, panel, {name: mine[name] for name in names})
    if ratios:
        fastest = min(ratios, key=ratios.__getitem__)
        state(f"101 Alphas against the fastest peer ({fastest})", ratios[fastest], 10, 18)


def _race(peer: Peer, trees: list[Node], panel: Panel, mine: dict[str, np.ndarray]) -> float:
    program, compiling = timed(peer.compile, trees)
    # This first pass also warms the peer up.
    theirs = [_sample(peer.grid(values)) for values in program(peer)]
    differing = [name for name, other in zip(mine, theirs, strict=True) if not _alike(mine[name], other)]
    times = by_turns({"ours": lambda: compute_all(trees, panel), "theirs": lambda: _exhaust(program(peer))}, 3, 8)
    ratio = times["theirs"] / times["ours"]
    print(
        f"  {peer.title:21}{times['theirs']:6.2f} s, ours {times['ours']:5.2f} s: {ratio:5.1f}×"
        + f", after {compiling:.0f} s to compile" * (peer.batch > 1)
        + f"; {len(trees) - len(differing)} of {len(trees)} agree (rank correlation over {LIKENESS})",
        *differing,
        flush=True,
    )
    insist(differing, len(trees), peer.title)
    return ratio


def _exhaust(values: Iterable[object]) -> None:
    deque(values, maxlen=0)


def _sample(grid: np.ndarray) -> np.ndarray:
    """The last bars, where running sums have drifted furthest."""
    return grid[-40:].astype(np.float64).ravel()


def _alike(mine: np.ndarray, theirs: np.ndarray) -> bool:
    """On the cells that both have. A peer gives a number for the correlation of a constant, where we give none."""
    both = np.isfinite(mine) & np.isfinite(theirs)
    if both.sum() < np.isfinite(mine).sum() / 2:
        return False
    mine, theirs = mine[both], theirs[both]
    return np.allclose(mine, theirs, atol=1e-4) or spearmanr(mine, theirs).statistic > LIKENESS
