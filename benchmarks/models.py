"""The hybrid model against its baselines. Nothing here opens a holdout.

planted        five synthetic markets with a nonlinear effect through time, at equal training time
table STUDY    the train stage with every baseline, on a copy of a sealed study
speed STUDY    samples a second, and the share of the time that goes to loading data
"""

import argparse
import shutil
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from scipy import stats

from aqua_kit.agents.models import baselines
from aqua_kit.agents.models.settings import BaselineName, Training
from aqua_kit.forecast import tabular
from aqua_kit.forecast.features import standard_formulas
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.training import Budget, fit
from aqua_kit.forecast.network.windows import batches
from aqua_kit.formula.parser import Language
from aqua_kit.market.reading.reader import read_market
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.params import Params
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.splits import Splits
from aqua_kit.sandbox.training_data import TrainingData
from aqua_kit.stages.seal import cut_market
from aqua_kit.stages.train import train
from aqua_kit.study.study import open_study
from aqua_kit.views import variants

DEFAULTS = Training()
CELLS = ("gru", "lstm", "xlstm")
CONFIGS = {"hybrid": DEFAULTS.first} | {cell: baselines.recurrent(cell, DEFAULTS.first) for cell in CELLS}


def training_data(store):
    wide, bars = store.seal.terms.method == "rank_ic", len(store.through("train")[0].times)
    return TrainingData(store, standard_formulas(Language.of(store.panel), wide, bars))


def timed_fit(bench, config, steps, seed):
    network, start = Network.seeded(config, bench.features, seed), time.process_time()
    result = fit(network, config, bench.examples, Budget(steps, seed))
    seconds = time.process_time() - start
    network.load_state_dict(result.weights)
    return network, max(result.learning.curve), seconds


def planted(seeds=range(5), strength=0.1):
    rows = []
    for seed in seeds:
        market = read_market("synthetic", synthetic={"seed": seed, "effects": {"informed_trend": strength}})
        params = Params(splits=Splits.by_share(market.panel()), label={"horizon": 1})
        with tempfile.TemporaryDirectory() as folder:
            store = cut_market(market, params).seal(Path(folder, "development"), Path(folder, "holdout"))
        bench = training_data(store)
        inputs, steps = bench.features.inputs(store.panel), DEFAULTS.steps_for(bench.examples.count)
        if not rows:
            timed_fit(bench, CONFIGS["hybrid"], 1, seed)  # torch loads much at its first step
            runs = {name: timed_fit(bench, config, 100, seed) for name, config in CONFIGS.items()}
            pace = {name: seconds / taken for name, (_, taken, seconds) in runs.items()}
        for name, config in CONFIGS.items():
            allowed = round(steps * pace["hybrid"] / pace[name])
            network, _, seconds = timed_fit(bench, config, allowed, seed)
            ic = judge(predict(network, inputs), store, "test").performance.rank_ic
            rows.append({"seed": seed, "model": name, "steps": allowed, "seconds": seconds, "ic": ic})
        for name, scorer in {
            "ridge": tabular.fit_ridge(bench.examples),
            "lightgbm": tabular.fit_trees(bench.examples, seed),
        }.items():
            ic = judge(tabular.signal_of(scorer, inputs, 0), store, "test").performance.rank_ic
            rows.append({"seed": seed, "model": name, "ic": ic})
    frame = pd.DataFrame(rows)
    ics = frame.pivot(index="seed", columns="model", values="ic")
    print(
        "Test rank IC on synthetic markets", ics.round(4), frame.groupby("model").mean().drop(columns="seed"), sep="\n"
    )
    for name in ics.columns.drop("hybrid"):
        low, high = stats.ttest_rel(ics["hybrid"], ics[name]).confidence_interval()
        print(f"Over {name}: {ics['hybrid'].mean() / ics[name].mean():.2f}×; a lead of {low:+.4f} to {high:+.4f} (95%)")


def table(study):
    params = at.StudyFolder(study).params
    settings = params.train.model_copy(update={"baselines": list(get_args(BaselineName))})
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(study / at.DEVELOPMENT, Path(folder, at.DEVELOPMENT))
        Path(folder, "params.yaml").write_text(params.model_copy(update={"train": settings}).text(), encoding="utf-8")
        done = train(folder)
        print(open_study(folder).variants.to_string(), end="\n\n")
    for view in (
        variants.single_features(done.knowledge, done.seal),
        variants.comparison(done.knowledge, done.metrics.valid, done.metrics.test, done.seal),
    ):
        print(view.bundle["text/plain"], end="\n\n")
    print("The hybrid's IC on test, 95%:", done.judgements["test"].performance.ic_interval)


def speed(study, steps=300):
    bench = training_data(at.StudyFolder(study).development())
    timed_fit(bench, CONFIGS["hybrid"], 1, 0)
    for name, config in CONFIGS.items():
        _, taken, seconds = timed_fit(bench, config, steps, 0)
        start = time.process_time()
        samples = np.sum(
            [batch.known.sum().item() for batch in islice(batches(bench.examples, config.sampler, 0), taken)]
        )
        loading = (time.process_time() - start) / seconds
        print(f"{name}: {samples / seconds:,.0f} samples a second, checks included; loading data takes {loading:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for command in (planted, table, speed):
        sub = commands.add_parser(command.__name__)
        sub.set_defaults(command=command)
        if command is not planted:
            sub.add_argument("study", type=Path)
    arguments = vars(parser.parse_args())
    arguments.pop("command")(**arguments)


if __name__ == "__main__":
    main()
