"""What does a default study earn on its holdout?

    python -m benchmarks.trading OUT PANEL.parquet ... [--until STAGE]

Each panel goes through the stages with default settings, in a folder under OUT, so the command resumes. Sectors are
read from a `sectors.csv` that shares the start of a panel's name. The figures are a look at each holdout: while
developing, stop with `--until trade`.
"""

import argparse
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from aqua_kit.evidence.trials import start_trials
from aqua_kit.market.reading.copying import copy_market
from aqua_kit.market.reading.reader import find_card, read_market
from aqua_kit.portfolio.costs import Costs
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.graph import STAGES
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import judge
from aqua_kit.stages.stage import execute
from aqua_kit.stages.strategy import Strategy
from benchmarks.repeats import kept, print_table
from benchmarks.searches import params_for

_COLUMNS = {
    "strategy": "Strategy",
    "plain": "Plain features",
    "factors": "Factors, rank book",
    "impact_1e7": "Impact, 10 million",
    "impact_1e8": "Impact, 100 million",
    "long_only": "Long-only IR",
    "top_k": "Top-k IR",
}


def start(study, file):
    tables = [it for it in file.parent.glob("*_sectors.csv") if file.name.startswith(it.stem.removesuffix("sectors"))]
    card = {"sectors": tables[0].absolute()} if tables else {}
    copy_market(*find_card(file, **card), study / at.DATA)
    (study / at.RESEARCH).mkdir()
    start_trials(study / at.TRIALS)
    params = params_for(read_market(study / at.DATA), workers=min(os.cpu_count(), 2))
    (study / "params.yaml").write_text(params.text(), encoding="utf-8")


def timed(stage, folder):
    began = time.perf_counter()
    execute(stage, at.StudyFolder(folder))
    used = resource.getrusage(resource.RUSAGE_SELF)
    return {"seconds": time.perf_counter() - began, "cpu": used.ru_utime + used.ru_stime, "gb": used.ru_maxrss / 1e6}


def in_own_process(stage, folder):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(timed, stage, folder).result()


def on_holdout(study):
    """The frozen recipe's forecast, traded in each book. A strategy that declined is traded all the same."""
    development = study.trading()
    whole, strategy = open_holdout(study / at.HOLDOUT, development), Strategy.read(study, development.seal)
    full, plain = strategy.chains(whole, study.params.threads)
    terms, (panel, first) = full.store.backtester, whole.through("holdout")

    def sharpe(backtester):
        return backtester.backtest(full.forecast.signal, panel, first).sharpe_net

    figures = full.judge("holdout").performance
    long_only = replace(terms.with_book(side="long_only"), costs=Costs(buy_bps=5, sell_bps=15))
    row = {
        "strategy": figures.sharpe_net,
        "plain": plain.judge("holdout").performance.sharpe_net,
        "factors": judge(strategy.candidates["factors"].signal(panel), whole, "holdout").performance.sharpe_net,
    }
    if strategy.frozen.trades:
        row |= {f"impact_1e{k}": sharpe(replace(terms, costs=Costs(capital=10.0**k))) for k in (7, 8)}
        row |= {"long_only": sharpe(long_only), "top_k": sharpe(long_only.with_book(weighting="topk"))}
    return row | {"interval": figures.sharpe_net_interval, "declined": strategy.frozen.declined}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("panels", type=Path, nargs="+")
    parser.add_argument("--until", choices=STAGES[:-1], help="stop after this stage, and leave the holdout shut")
    args, rows = parser.parse_args(arguments), []
    for file in args.panels:
        study = at.StudyFolder(args.out / file.stem)
        if not (study / "params.yaml").exists():
            start(study, file)
        for stage in STAGES[: STAGES.index(args.until or "trade") + 1]:
            used = kept(study / f"{stage}.json", in_own_process, stage, study.folder)
            print(f"{file.stem}, {stage}: {used['seconds']:.0f} s, {used['cpu']:.0f} s of CPU, {used['gb']:.1f} GB")
        if not args.until:
            row = kept(study / "holdout.json", on_holdout, study)
            shown = [f"{it:.2f}" if (it := row.get(key)) is not None and np.isfinite(it) else "–" for key in _COLUMNS]
            rows.append([file.stem, "no" if row["declined"] else "yes", *shown])
    if rows:
        print_table(["Net Sharpe on the holdout", "Trades", *_COLUMNS.values()], rows)


if __name__ == "__main__":
    main()
