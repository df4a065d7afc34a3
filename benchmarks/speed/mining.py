"""Formulas a second from text to mean rank IC, compilation included, on one thread. Each round draws fresh ones."""

from argparse import Namespace
from collections import defaultdict

import numpy as np

import aqua_kit as aq
from aqua_kit.formula.syntax import read_syntax
from benchmarks.speed.measure import insist, state, timed
from benchmarks.speed.peers import Peer
from benchmarks.speed.workload import DELAY, HORIZON, LANGUAGE, WARM_UP, random_formulas, random_walk

TARGETS = {"bottleneck": (12, 20), "kunquant": (40, 70)}
TURNS = 3


class Scorer:
    """A peer's mean rank ICs. Its labels are ranked before the clock starts, and ours after."""

    def __init__(self, peer: Peer, panel: aq.Panel):
        close = panel.grid("close").astype(np.float64)
        self.peer, self.labels = peer, close[HORIZON + DELAY :] / close[DELAY:-HORIZON] - 1
        self.label_places = peer.places(self.labels) - (close.shape[1] + 1) / 2

    def score(self, formulas: list[str]) -> list[float]:
        peer, trees = self.peer, [LANGUAGE.parse(text) for text in formulas]
        batches = (trees[start : start + peer.batch] for start in range(0, len(trees), peer.batch))
        return [self.rank_ic(peer.grid(values)) for batch in batches for values in peer.compile(batch)(peer)]

    def rank_ic(self, signal: np.ndarray) -> float:
        signal = signal[: len(self.labels)]
        absent = np.isnan(signal)
        counts = signal.shape[1] - absent.sum(axis=1, keepdims=True)
        middle = (counts + 1) / 2
        x, y = self.peer.places(signal) - middle, self.label_places
        # As we do, rank the labels again only on the bars where some symbols have no signal.
        if (partial := absent.any(axis=1) & ~absent.all(axis=1)).any():
            again = self.peer.places(np.where(absent[partial], np.nan, self.labels[partial])) - middle[partial]
            y = y.copy()
            y[partial], x[absent] = np.nan_to_num(again, copy=False), 0
        by_bar = np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
        return float(np.nanmean(np.where(counts[:, 0] >= 5, by_bar, np.nan)))


def run(options: Namespace) -> None:
    rng = np.random.default_rng(options.seed)
    panel = random_walk(options.bars, options.symbols, rng)
    # A sixth of a mean IC's standard error, which is 0.0001 at the default size.
    tolerance = 1 / 6.3 / np.sqrt(panel.universe.size)

    def ours(formulas: list[str]) -> np.ndarray:
        read_syntax.cache_clear()
        return aq.score(formulas, panel, HORIZON, DELAY, ["rank_ic"])["rank_ic"].to_numpy()

    print(f"Loading or compiling our kernels: {timed(ours, WARM_UP)[1]:.1f} s")
    scorers = [Scorer(peer(panel), panel) for peer in options.peers]
    for scorer in scorers:
        # Only numbagg's correlation compiles once and for all.
        scorer.score(WARM_UP[-1:])
    ratios = defaultdict(list)
    for turn in range(options.rounds):
        formulas = random_formulas(options.formulas, rng)
        used = [node.operator.name for text in formulas for node in LANGUAGE.parse(text).walk() if node.operator]
        print(
            f"Round {turn + 1}: {len(used) / len(formulas):.1f} operators and {used.count('rank') / len(formulas):.1f} "
            f"ranks a formula; ours {len(formulas) / timed(ours, formulas)[1]:.1f}/s"
        )
        for scorer in scorers:
            peer = scorer.peer
            if turn and peer.slow:
                continue
            share = formulas[: 16 if peer.slow else 3 * peer.batch if peer.batch > 1 else None]
            # A machine's speed drifts, so our short turn is repeated between the parts of the peer's long one.
            step = peer.batch * -(-len(share) // (TURNS * peer.batch))
            theirs, my_times, their_time = [], [], 0.0
            for start in range(0, len(share), step):
                (mine, my_time), (part, seconds) = timed(ours, share), timed(scorer.score, share[start : start + step])
                theirs, my_times, their_time = theirs + part, [*my_times, my_time], their_time + seconds
            agree = np.isclose(mine, theirs, rtol=0, atol=tolerance, equal_nan=True)
            ratios[peer].append(their_time / np.mean(my_times))
            print(
                f"  {peer.title:21}{len(share) / their_time:6.2f}/s, ours {len(share) / np.mean(my_times):6.1f}/s: "
                f"{ratios[peer][-1]:5.1f}×; {agree.sum()} of {len(share)} rank ICs agree within {tolerance:.1g}",
                flush=True,
            )
            differing = [f"{share[k]}: {mine[k]:.5f} against {theirs[k]:.5f}" for k in np.flatnonzero(~agree)]
            print(*(f"    {line}\n" for line in differing[:4]), sep="", end="")
            insist(differing, len(share), peer.title)
    for peer, figures in ratios.items():
        if peer.name in TARGETS:
            batches = f" in batches of {peer.batch}" * (peer.batch > 1)
            state(f"Mining against {peer.title}{batches}, median", np.median(figures), *TARGETS[peer.name])
