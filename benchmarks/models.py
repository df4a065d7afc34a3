"""The networks against their baselines, and in the strategy. Nothing here opens a holdout.

stack OUT PANEL...    what the refitted network adds to the strategy's forecast and net Sharpe; it resumes
planted               five synthetic markets with a nonlinear effect through time, at equal training time
table STUDY           the train stage with every baseline, on a copy of a sealed study
speed STUDY           samples a second, and the share of the time that goes to loading data
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from scipy import stats

from aqua_kit.agents.models import baselines
from aqua_kit.agents.models.frozen import FrozenModel
from aqua_kit.agents.models.settings import BaselineName, Training
from aqua_kit.forecast import tabular
from aqua_kit.forecast.examples import HeldOut, ReturnTarget
from aqua_kit.forecast.features import standard_formulas
from aqua_kit.forecast.network.network import Network
from aqua_kit.forecast.network.prediction import predict
from aqua_kit.forecast.network.training import Budget, fit
from aqua_kit.forecast.network.windows import batches
from aqua_kit.forecast.recipe import NETWORK
from aqua_kit.forecast.target import horizons_around
from aqua_kit.forecast.walk_forward import forecast
from aqua_kit.formula.parser import Language
from aqua_kit.market.reading.reader import read_market
from aqua_kit.metrics.correlation import mean_of
from aqua_kit.metrics.significance import estimate
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.params import Params
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.splits import Splits
from aqua_kit.sandbox.trading import Chain
from aqua_kit.sandbox.training_data import TrainingData
from aqua_kit.stages.seal import cut_market
from aqua_kit.stages.trade import recipe_for
from aqua_kit.stages.train import train
from aqua_kit.storage import read_record
from aqua_kit.study.study import open_study
from aqua_kit.views import variants
from benchmarks import trading
from benchmarks.repeats import kept, print_table

DEFAULTS = Training()
CELLS = ("gru", "lstm", "xlstm")
CONFIGS = {"hybrid": DEFAULTS.first, "mlp": Training(base="mlp").first} | {
    cell: baselines.recurrent(cell, DEFAULTS.first) for cell in CELLS
}


def training_data(store):
    wide, bars = store.seal.terms.method == "rank_ic", len(store.through("train")[0].times)
    horizons = horizons_around(store.seal.terms.label, len(store.panel.times))
    return TrainingData(store, standard_formulas(Language.of(store.panel), wide, bars), horizons)


def added(study):
    """The chain of plain features without and with the network, paired by bar: on all its forecasts, and on test."""
    store = replace(study.development(), trading=(study.params.book, study.params.costs))
    panel, label, wide = store.panel, store.seal.terms.label, store.seal.terms.method == "rank_ic"
    network = read_record(study / at.MODEL, FrozenModel).winner.refitted(study / at.WEIGHTS, panel, label, wide)
    recipe = recipe_for(store, [], study.params.seed, network=True)
    chains = [Chain.of(forecast(it, panel, label, network), store) for it in (recipe.plain(), recipe)]
    found = {"weight": chains[1].forecast.learners[NETWORK].iloc[-1]}
    for bars, first in {"all": chains[0].forecast.first_bar, "test": store.through("test")[1]}.items():
        held_out = HeldOut.of(panel, first, ReturnTarget(label, recipe.horizons, wide))
        nets = [store.backtester.result(it.weights, panel, first).net for it in chains]
        # Scaled so that a book's mean is its Sharpe ratio.
        sharpes = [it * panel.calendar.bars_per_year**0.5 / (it.std(ddof=1) or 1) for it in nets]
        ics = [held_out.by_bar(it.forecast.signal) for it in chains]
        found[bars] = [paired(*ics, max(recipe.horizons)), paired(*sharpes, 1)]
    return found


def paired(without, with_it, overlap):
    gain = estimate(with_it - without, overlap)
    return [mean_of(without), gain.mean, *gain.interval]


def stack(out, panels):
    rows = []
    for file in panels:
        study = at.StudyFolder(out / file.stem)
        if not (study / "params.yaml").exists():
            trading.start(study, file)
        for stage in ("seal", "train"):
            used = kept(study / f"{stage}.json", trading.in_own_process, stage, study.folder)
        found = kept(study / "network.json", added, study)
        print(f"{file.stem}: train took {used['cpu']:.0f} s of CPU and {used['gb']:.1f} GB.", end=" ")
        print(f"The network's last weight in the stack is {found['weight']:.2f}.")
        for bars in ("all", "test"):
            rows.append([file.stem, bars])
            for (without, gain, low, high), digits in zip(found[bars], (4, 2), strict=True):
                rows[-1] += [f"{without:.{digits}f}", f"{gain:+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})"]
    print_table(["Panel", "Bars", "IC without", "Gain, 95% interval", "Net Sharpe without", "Gain, 95% interval"], rows)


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
    print("The winner's IC on test, 95%:", done.judgements["test"].performance.ic_interval)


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
    for command in (stack, planted, table, speed):
        sub = commands.add_parser(command.__name__)
        sub.set_defaults(command=command)
        if command is stack:
            sub.add_argument("out", type=Path)
            sub.add_argument("panels", type=Path, nargs="+")
        elif command is not planted:
            sub.add_argument("study", type=Path)
    arguments = vars(parser.parse_args())
    arguments.pop("command")(**arguments)


if __name__ == "__main__":
    main()
