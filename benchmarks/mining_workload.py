"""Formulas a second from text to mean rank IC, against bottleneck + numbagg, on one thread.

The panel is a synthetic random walk. Each round draws fresh formulas, and the two engines take turns.
"""

import os

os.environ["NUMBA_NUM_THREADS"] = "1"

import argparse
import time
import warnings

import bottleneck as bn
import numbagg
import numpy as np
import pandas as pd

import aqua_kit as aq
from aqua_kit.formula.parser import Language

FIELDS = ["open", "high", "low", "close", "volume", "vwap", "returns"]
WINDOWS = [5, 10, 20, 30, 60]
HORIZON, DELAY, TURNS = 5, 1, 3


def delayed(x, n):
    return np.concatenate([np.full((n, x.shape[1]), np.nan), x[:-n]])


def ranked(x):
    return (bn.nanrankdata(x, axis=1) - 1) / (np.isfinite(x).sum(axis=1, keepdims=True) - 1)


# Each operator's share of the draws, how it is written, and the peer's fastest way to compute it.
OPERATORS = {
    "add": (2, "({} + {})", np.add),
    "subtract": (2, "({} - {})", np.subtract),
    "multiply": (2, "({} * {})", np.multiply),
    "divide": (2, "({} / {})", np.divide),
    "abs": (1, "abs({})", np.abs),
    "log": (1, "log(abs({}))", np.log),
    "rank": (3.5, "rank({})", ranked),
    "ts_delay": (1, "ts_delay({}, {n})", delayed),
    "ts_delta": (2, "ts_delta({}, {n})", lambda x, n: x - delayed(x, n)),
    "ts_mean": (2, "ts_mean({}, {n})", lambda x, n: bn.move_mean(x, n, axis=0)),
    "ts_sum": (1, "ts_sum({}, {n})", lambda x, n: bn.move_sum(x, n, axis=0)),
    "ts_std_dev": (2, "ts_std_dev({}, {n})", lambda x, n: bn.move_std(x, n, axis=0, ddof=1)),
    "ts_min": (1, "ts_min({}, {n})", lambda x, n: bn.move_min(x, n, axis=0)),
    "ts_max": (1, "ts_max({}, {n})", lambda x, n: bn.move_max(x, n, axis=0)),
    "ts_rank": (1, "ts_rank({}, {n})", lambda x, n: (bn.move_rank(x, n, axis=0) + 1) / 2),
    "ts_corr": (1.5, "ts_corr({}, {}, {n})", lambda x, y, n: numbagg.move_corr(x, y, window=n, axis=0)),
}


def random_walk(bars, symbols, rng):
    close = 50 * np.exp(np.cumsum(rng.normal(0, 0.02, (bars, symbols)), axis=0))
    opening = close * np.exp(rng.normal(0, 0.01, close.shape))
    wicks = np.exp(np.abs(rng.normal(0, 0.005, (2, *close.shape))))
    fields = {
        "open": opening,
        "high": np.maximum(opening, close) * wicks[0],
        "low": np.minimum(opening, close) / wicks[1],
        "close": close,
        "volume": rng.lognormal(12, 1, close.shape),
    }
    keys = [pd.bdate_range("2010-01-01", periods=bars), [f"S{j:04}" for j in range(symbols)]]
    index = pd.MultiIndex.from_product(keys, names=["timestamp", "symbol"])
    return aq.read_panel(pd.DataFrame({name: values.ravel() for name, values in fields.items()}, index=index))


def random_formula(depth, rng):
    if depth == 0:
        return rng.choice(FIELDS)
    shares = np.array([share for share, _, _ in OPERATORS.values()])
    template = OPERATORS[rng.choice(list(OPERATORS), p=shares / shares.sum())][1]
    operands = [random_formula(depth - 1, rng)]
    while len(operands) < template.count("{}"):
        other = random_formula(int(rng.integers(depth)), rng)
        operands += [other] * (other != operands[0])
    return template.format(*operands, n=rng.choice(WINDOWS))


class Peer:
    def __init__(self, panel):
        # Column-major, which is quickest for the peer's window functions.
        self.fields = {name: np.asfortranarray(panel.grid(name), np.float64) for name in FIELDS}
        self.language = Language.of(panel)
        close, reach = self.fields["close"], HORIZON + DELAY
        self.labels = close[reach:] / close[DELAY:-HORIZON] - 1
        self.label_ranks = bn.nanrankdata(self.labels, axis=1)

    def compute(self, node):
        if node.operator is None:
            return self.fields[node.text]
        values = OPERATORS[node.operator.name][2](*map(self.compute, node.operands), *node.literals)
        if node.operator.name in ("divide", "log", "ts_corr"):
            values[np.isinf(values)] = np.nan
        return values

    def score(self, formulas):
        labels, label_ranks, scores = self.labels, self.label_ranks, []
        for formula in formulas:
            signal = self.compute(self.language.parse(formula))[: len(labels)]
            absent, y = np.isnan(signal), label_ranks.copy()
            # As we do, rank the labels again only on the bars where some symbols have no signal.
            partial = absent.any(axis=1) & ~absent.all(axis=1)
            y[partial] = bn.nanrankdata(np.where(absent[partial], np.nan, labels[partial]), axis=1)
            middle = ((~absent).sum(axis=1, keepdims=True) + 1) / 2
            x, y = bn.nanrankdata(signal, axis=1) - middle, y - middle
            scores.append(
                bn.nanmean(bn.nansum(x * y, axis=1) / np.sqrt(bn.nansum(x * x, axis=1) * bn.nansum(y * y, axis=1)))
            )
        return np.array(scores)


def timed(function, formulas):
    start = time.perf_counter()
    return function(formulas), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"bars": 2520, "symbols": 1000, "formulas": 128, "rounds": 3, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    rng = np.random.default_rng(args.seed)
    panel = random_walk(args.bars, args.symbols, rng)
    peer = Peer(panel)

    def ours(formulas):
        return aq.score(formulas, panel, HORIZON, DELAY, ["rank_ic"])["rank_ic"].to_numpy()

    every_operator = [template.format("close", "volume", n=5) for _, template, _ in OPERATORS.values()]
    print(f"Loading or compiling kernels: ours {timed(ours, every_operator)[1]:.1f} s")
    peer.score(every_operator)
    ratios = []
    for _ in range(args.rounds):
        formulas = {}
        while len(formulas) < args.formulas:
            tree = peer.language.parse(random_formula(int(rng.integers(3, 5)), rng))
            formulas[tree.text] = [node.operator.name for node in tree.walk() if node.operator]
        # A shared machine's speed drifts, so our short turn is repeated between the parts of the peer's long one.
        theirs, my_time, their_time = [], 0, 0
        for part in np.array_split(list(formulas), TURNS):
            (mine, my_turn), (scores, their_turn) = timed(ours, list(formulas)), timed(peer.score, part.tolist())
            theirs, my_time, their_time = [*theirs, *scores], my_time + my_turn / TURNS, their_time + their_turn
        used = [name for names in formulas.values() for name in names]
        agree = np.isclose(mine, theirs, rtol=0, atol=1e-4, equal_nan=True).sum()
        ratios.append(their_time / my_time)
        print(
            f"{len(used) / len(formulas):.1f} operators, {used.count('rank') / len(formulas):.1f} ranks a formula: "
            f"ours {len(formulas) / my_time:.1f}/s, peer {len(formulas) / their_time:.2f}/s, {ratios[-1]:.1f}×; "
            f"{agree} of {len(formulas)} rank ICs agree within 0.0001"
        )
    print(f"Median: {np.median(ratios):.1f}× bottleneck + numbagg")


if __name__ == "__main__":
    main()
