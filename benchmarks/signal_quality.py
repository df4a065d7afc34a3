"""A study's frozen signal against the formula libraries, and against ridge and LightGBM on Alpha158's features.

Give it studies in which `dvc repro mine` has run. It scores test unless told to spend a look at the holdout.
"""

import argparse
import time
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.linear_model import Ridge

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.libraries import library
from aqua_kit.formula.parser import Language
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.labels import forward_returns
from aqua_kit.metrics.significance import estimate
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.store import open_store
from aqua_kit.stages.libraries import compare
from aqua_kit.storage import read_record

# Once ranked, these only repeat `sumd` and `vsumd`.
REPEATS = ("sump", "sumn", "vsump", "vsumn")


def features_of(panel):
    allowed = library("alpha158").allowed(Language.of(panel))
    return [formula for name, formula in allowed.items() if not name.startswith(REPEATS)]


def baselines(store):
    """Each model is tuned by fitting on train and scoring valid, then fitted on both, as the pool's weights are."""
    panel, formulas, engine = store.panel, features_of(store.panel), Engine(store.panel)
    features = np.empty((*panel.shape, len(formulas)), np.float32)
    for k, formula in enumerate(formulas):
        features[..., k] = np.nan_to_num(exposure(engine.compute(formula), panel, "rank_ic"))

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
    flat = features.reshape(-1, len(formulas))
    return {name: model.predict(flat).reshape(panel.shape).astype(np.float32) for name, model in models.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path)
    parser.add_argument("--split", choices=["test", "holdout"], default="test")
    parser.add_argument("--libraries-only", action="store_true", help="Fit no ridge or LightGBM.")
    args = parser.parse_args()
    for study in args.studies:
        store = open_store(study / "results/development")
        if args.split == "holdout":
            store = open_holdout(study / "results/holdout", store)
        pool = read_record(study / "results/mine/factors.json", Factors)
        ours = judge(pool.signal(store.panel), store, args.split).ic_by_bar
        print(f"{study.name}, {args.split}: {len(pool.factors)} factors have a rank IC of {ours.mean():.4f}")
        start, libraries = time.process_time(), compare(store, splits=[args.split])
        for it in libraries:
            single, combined = it.single[args.split].ic, it.combined[args.split].ic
            print(f"  {it.library}: {combined} from {it.formulas} formulas, and {single} from {it.best} alone")
        print(f"  The libraries took {time.process_time() - start:.1f} s of CPU time")
        for name, signal in {} if args.libraries_only else baselines(store).items():
            theirs = judge(signal, store, args.split).ic_by_bar
            low, high = estimate((ours - theirs).to_numpy(), store.seal.terms.label.horizon).interval
            print(
                f"  {name} on {len(features_of(store.panel))} features: {theirs.mean():.4f}; ours is "
                f"{ours.mean() / theirs.mean():.2f}×, "
                f"and leads by {low:+.4f} to {high:+.4f} (95%)"
            )


if __name__ == "__main__":
    main()
