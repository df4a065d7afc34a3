"""A study's frozen signal against ridge and LightGBM on Alpha158-style features, fitted on the same bars.

Give it studies in which `dvc repro mine` has run. It scores test unless told to spend a look at the holdout.
"""

import argparse
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.linear_model import Ridge

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.mining.frozen import Factors
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.store import open_store
from aqua_kit.scoring.combination import exposure
from aqua_kit.scoring.labels import forward_returns
from aqua_kit.scoring.significance import estimate
from aqua_kit.storage import read_record

CANDLES = [
    "close / open",
    "(high - low) / open",
    "(close - open) / (high - low)",
    "(high - max(open, close)) / open",
    "(high - max(open, close)) / (high - low)",
    "(min(open, close) - low) / open",
    "(min(open, close) - low) / (high - low)",
    "(2 * close - high - low) / open",
    "(2 * close - high - low) / (high - low)",
    *(f"{price} / close" for price in ("open", "high", "low", "vwap")),
]
ROLLING = [
    "ts_delay(close, N) / close",
    *(f"{name}(close, N) / close" for name in ("ts_mean", "ts_std_dev", "ts_slope", "ts_residual")),
    "ts_r2(close, N)",
    "ts_max(high, N) / close",
    "ts_min(low, N) / close",
    *(f"ts_percentile(close, N, {q}) / close" for q in (0.2, 0.8)),
    "ts_rank(close, N)",
    "(close - ts_min(low, N)) / (ts_max(high, N) - ts_min(low, N))",
    "ts_arg_max(high, N)",
    "ts_arg_min(low, N)",
    "ts_arg_max(high, N) - ts_arg_min(low, N)",
    "ts_corr(close, log(volume + 1), N)",
    "ts_corr(returns, log(volume / ts_delay(volume, 1) + 1), N)",
    *(f"ts_mean({sign}, N)" for sign in ("returns > 0", "returns < 0", "sign(returns)")),
    *(f"ts_delta({x}, N) / ts_sum(abs(ts_delta({x}, 1)), N)" for x in ("close", "volume")),
    *(f"{name}(volume, N) / volume" for name in ("ts_mean", "ts_std_dev")),
    "ts_std_dev(abs(returns) * volume, N) / ts_mean(abs(returns) * volume, N)",
]
FEATURES = CANDLES + [formula.replace("N", str(n)) for formula in ROLLING for n in (5, 10, 20, 30, 60)]


def baselines(store):
    """Each model is tuned by fitting on train and scoring valid, then fitted on both, as the pool's weights are."""
    panel, language, engine = store.panel, Language.of(store.panel), Engine(store.panel)
    features = np.empty((*panel.shape, len(FEATURES)), np.float32)
    for k, formula in enumerate(FEATURES):
        features[..., k] = np.nan_to_num(exposure(engine.compute(language.parse(formula)), panel, "rank_ic"))

    def rows(split):
        bars, start = store.through(split)
        labels = exposure(forward_returns(bars, store.seal.terms.label), bars, "rank_ic")[start:]
        known = ~np.isnan(labels)
        return features[start : len(bars.times)][known], labels[known]

    train, valid = rows("train"), rows("valid")
    both = [np.concatenate(pair) for pair in zip(train, valid, strict=True)]

    def ridge(shrinkage, x, y):
        return Ridge(shrinkage * len(y), fit_intercept=False, solver="cholesky").fit(x, y)

    best = max([0.01, 0.1, 1, 10], key=lambda s: np.corrcoef(ridge(s, *train).predict(valid[0]), valid[1])[0, 1])
    settings = {
        "learning_rate": 0.05,
        "num_leaves": 63,
        "min_data_in_leaf": 500,
        "feature_fraction": 0.5,
        "lambda_l2": 100,
    }
    settings |= {"max_bin": 63, "seed": 0, "deterministic": True, "force_row_wise": True, "verbose": -1}
    stop = lightgbm.early_stopping(30, verbose=False)
    tuned = lightgbm.train(settings, lightgbm.Dataset(*train), 1_000, [lightgbm.Dataset(*valid)], callbacks=[stop])
    models = {
        "ridge": ridge(best, *both),
        "LightGBM": lightgbm.train(settings, lightgbm.Dataset(*both), tuned.best_iteration),
    }
    flat = features.reshape(-1, len(FEATURES))
    return {name: model.predict(flat).reshape(panel.shape).astype(np.float32) for name, model in models.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path)
    parser.add_argument("--split", choices=["test", "holdout"], default="test")
    args = parser.parse_args()
    for study in args.studies:
        store = open_store(study / "results/development")
        if args.split == "holdout":
            store = open_holdout(study / "results/holdout", store)
        pool = read_record(study / "results/mine/factors.json", Factors)
        ours = judge(pool.signal(store.panel), store, args.split).ic_by_bar
        print(f"{study.name}, {args.split}: {len(pool.factors)} factors have a rank IC of {ours.mean():.4f}")
        for name, signal in baselines(store).items():
            theirs = judge(signal, store, args.split).ic_by_bar
            low, high = estimate((ours - theirs).to_numpy(), store.seal.terms.label.horizon).interval
            print(
                f"  {name} on {len(FEATURES)} features: {theirs.mean():.4f}; ours is "
                f"{ours.mean() / theirs.mean():.2f}×, "
                f"and leads by {low:+.4f} to {high:+.4f} (95%)"
            )


if __name__ == "__main__":
    main()
