"""What a study adds to bare scoring: the start of `aqua-kit eval`, and the whole of the mine stage.

The mine stage is also timed against that of the first release.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import aqua_kit as aq
from aqua_kit.formula.parser import Language
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.scores import Trial, trials_in
from aqua_kit.sandbox.store import SEAL
from aqua_kit.storage import parse_yaml
from benchmarks.speed.measure import state, timed
from benchmarks.speed.workload import WARM_UP

RELEASE = "6339868"
_ROOT = Path(__file__).parents[2]
_STAGES, _RELEASED_STAGES = "aqua_kit.stages", "aqua_kit.pipeline"
_SHARED = {
    "seed": True,
    "workers": True,
    "splits": {"valid", "test", "holdout", "embargo"},
    "label": {"horizon", "delay", "price", "overnight"},
    "mine": {"runs", "pipelines"},
}
"""The settings that the release takes from the study. The rest are its own defaults."""
_READ_BY_MINE = ("params.yaml", at.RESEARCH, at.DEVELOPMENT, "replies")


@dataclass(frozen=True)
class Run:
    trials: list[Trial]
    seconds: float
    cpu: float

    @property
    def formulas(self) -> int:
        """Those neither flipped nor repeated. One that was screened on a sample and then scored whole counts once."""
        return len({(trial.formula, trial.split, trial.horizon) for trial in self.trials if not trial.derived})

    def __str__(self) -> str:
        return (
            f"{len(self.trials):,} trials of {self.formulas:,} formulas in {self.seconds:.1f} s "
            f"({self.formulas / self.seconds:.1f}/s), with {self.cpu:.1f} s of CPU"
        )


def is_release(folder: Path) -> bool:
    return (folder / _RELEASED_STAGES.replace(".", "/") / "mine.py").is_file()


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
    if not options.study:
        print("Not measured: name a sealed study with --study. The targets are for CSI 1000.")
        return
    study = at.StudyFolder(options.study)
    with TemporaryDirectory() as folder:
        release = _mine_with_release(options.released or unpack_release(Path(folder)), options.study, Path(folder))
        ours = _mine(_ROOT, _STAGES, options.study, Path(folder, "ours"))
    panel = study.development().panel
    if {"close", "volume"} <= set(panel.fields):
        aq.score(WARM_UP, panel.bars(0, 200), 1, overnight=True)
    bare = _bare(ours.trials, study)
    print(f"{panel!r}, {study.params.workers} workers\nThe stage: {ours}\nThat of {RELEASE}: {release}")
    print(f"`score` takes {bare:.1f} s for the same formulas on every symbol ({ours.formulas / bare:.1f}/s)")
    state("The mine stage's formulas a second, as a share of `score`'s", 100 * bare / ours.seconds, 40, 70, "%")
    more = ours.formulas / release.formulas
    state(f"Formulas a second through `mine`, against {RELEASE}", more * release.seconds / ours.seconds, 2, 3)
    print(f"By CPU time, which a busy machine disturbs less: {more * release.cpu / ours.cpu:.3g}×")


def unpack_release(folder: Path) -> Path:
    subprocess.run(["git", "archive", "--output", folder / "release.tar", RELEASE], cwd=_ROOT, check=True)
    shutil.unpack_archive(folder / "release.tar", folder / "release", filter="data")
    return folder / "release"


def _mine_with_release(code: Path, study: Path, folder: Path) -> Run:
    """It can't read today's study, so it seals its own from the same data."""
    settings = at.StudyFolder(study).params.model_dump(mode="json", include=_SHARED)
    _script(code, _RELEASED_STAGES, folder / "sealed", (study / at.DATA).resolve(), json.dumps(settings))
    return _mine(code, _RELEASED_STAGES, folder / "sealed", folder / "theirs")


def _mine(code: Path, stages: str, study: Path, folder: Path) -> Run:
    """On a copy and in a fresh process, after a short search that compiles the kernels."""
    for copy in (folder / "short", folder / "whole"):
        copy.mkdir(parents=True)
        for name in _READ_BY_MINE:
            if (source := study / name).exists():
                (shutil.copytree if source.is_dir() else shutil.copy)(source, copy / name)
    params = parse_yaml((study / "params.yaml").read_bytes(), study)
    params["mine"] |= {"runs": 1, "pipelines": min(params["mine"]["pipelines"], 20)}
    (folder / "short/params.yaml").write_text(json.dumps(params, default=str), encoding="utf-8")
    _script(code, stages, folder / "short")
    seconds, cpu = map(float, _script(code, stages, folder / "whole").split()[-2:])
    return Run(trials_in(read_ledger(folder / "whole" / at.LEDGER)), seconds, cpu)


def _script(code: Path, *arguments: Path | str) -> str:
    command = [sys.executable, "-P", Path(__file__).with_name("mine_once.py"), *arguments]
    environment = os.environ | {"PYTHONPATH": str(code.resolve())}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def _bare(trials: list[Trial], study: at.StudyFolder) -> float:
    """The time that `score` takes for each distinct trial that was computed, on its own split's bars."""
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
        aq.score(list(formulas), bars, metrics=[terms.method], workers=study.params.workers, **label)
        seconds += time.perf_counter() - begun
    return seconds
