"""What a study adds to bare scoring: the start of `aqua-kit eval`, and the whole of the mine stage."""

import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import aqua_kit as aq
from aqua_kit.formula.parser import Language
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.scores import Trial, trials_in
from aqua_kit.sandbox.store import SEAL
from benchmarks.speed.measure import state, timed
from benchmarks.speed.workload import WARM_UP

_READ_BY_MINE = ("params.yaml", at.RESEARCH, at.DEVELOPMENT, "replies")


def is_sealed(study: Path) -> bool:
    return (study / at.DEVELOPMENT / SEAL).is_file()


def time_eval(options: Namespace) -> None:
    from aqua_kit.stages.seal import seal
    from aqua_kit.study.init import init

    def evaluate(window: int) -> None:
        formula = f"rank(ts_corr(close, ts_delay(close, 1), {window})) - rank(ts_sum(returns, {window}))"
        command = [Path(sys.executable).with_name("aqua-kit"), "eval", formula]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with TemporaryDirectory() as folder:
        init(Path(folder), "sample", {}, {})
        seal(folder)
        first, *later = (timed(evaluate, 10 + k, clock=time.perf_counter)[1] for k in range(options.rounds + 1))
    print(f"In the sealed sample study: {first:.2f} s at first, then {', '.join(f'{it:.2f}' for it in later)} s")
    state("`aqua-kit eval` after the first use, median", np.median(later), 2.5, 1.5, " s", at_most=True)


def time_mine(options: Namespace) -> None:
    from aqua_kit.stages.mine import mine

    if not options.study:
        print("Not measured: name a sealed study with --study. The target is for CSI 1000.")
        return
    with TemporaryDirectory() as folder:
        study = at.StudyFolder(folder)
        for name in _READ_BY_MINE:
            if (source := options.study / name).exists():
                (shutil.copytree if source.is_dir() else shutil.copy)(source, study / name)
        store = study.development()
        if {"close", "volume"} <= set(store.panel.fields):
            aq.score(WARM_UP, store.panel.bars(0, 200), 1, overnight=True)
        whole = timed(mine, folder, clock=time.perf_counter)[1]
        trials = trials_in(read_ledger(study / at.LEDGER))
        count, bare = _bare(trials, study)
        workers = study.params.workers
    print(f"{store.panel!r}, {workers} workers: {len(trials):,} trials, {count:,} of them neither flipped nor repeated")
    print(f"The stage took {whole:.1f} s ({count / whole:.1f}/s), and `score` {bare:.1f} s ({count / bare:.1f}/s)")
    state("The mine stage's formulas a second, as a share of `score`'s", 100 * bare / whole, 40, 70, "%")


def _bare(trials: list[Trial], study: at.StudyFolder) -> tuple[int, float]:
    """How many distinct trials were computed, and the time that `score` takes for each on its own split's bars."""
    store, groups = study.development(), defaultdict(dict)
    for trial in trials:
        if not trial.derived:
            groups[trial.split, trial.horizon][trial.formula] = None
    terms, language, seconds = store.seal.terms, Language.of(store.panel), 0.0
    for (split, horizon), formulas in groups.items():
        panel, start = store.through(split)
        history = max(language.parse(text).lookback for text in formulas)
        label = terms.label.model_dump() | {"horizon": horizon}
        bars, begun = panel.bars(max(start - history, 0)), time.perf_counter()
        aq.score(formulas, bars, metrics=[terms.method], workers=study.params.workers, **label)
        seconds += time.perf_counter() - begun
    return sum(map(len, groups.values())), seconds
