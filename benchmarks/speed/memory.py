"""The memory that scoring needs for a panel in memory-mapped files. It is read from /proc, so this needs Linux."""

import multiprocessing
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import aqua_kit as aq
from aqua_kit.agents.factors.messages import ENGINEER, PROTOCOL
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.grids import by_rows, filled
from aqua_kit.metrics.labels import Label
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.scores import TrialRecorder
from aqua_kit.sandbox.splits import Splits
from aqua_kit.sandbox.store import Terms, open_store, write_store
from benchmarks.speed.measure import state, timed
from benchmarks.speed.workload import panel_of, volatility

FORMULAS = [
    "rank(-ts_delta(close, 5)) * rank(volume / ts_mean(volume, 20))",
    "ts_corr(rank(close), rank(volume), 60)",
    "ts_std_dev(close / ts_delay(close, 1), 240) / ts_rank(volume, 20)",
]
_FILES = {"close": np.float32, "volume": np.float32, "universe": np.bool_}
_CHUNK_CELLS = 2**22


def run(options: Namespace) -> None:
    if not Path("/proc/self/status").exists():
        print("Not measured: this needs Linux.")
        return
    bars, symbols = options.large
    with TemporaryDirectory() as folder:
        _write(Path(folder), bars, symbols, np.random.default_rng(options.seed))
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        print(f"{bars:,} bars × {symbols:,} symbols, in {size / 1e9:.2f} GB of files", flush=True)
        _seal(Path(folder), (bars, symbols))
        for name, work in {"`score`": _score, "a sealed study's evaluator": _evaluate}.items():
            peaks = _watch(work, Path(folder), (bars, symbols))
            print(f"Peak resident memory, with file pages that the system may drop: {peaks['VmHWM']:.2f} GB")
            state(f"Peak working memory of {name} (RssAnon)", peaks["RssAnon"], 2, unit=" GB", at_most=True)


def _watch(work: Callable[..., None], *arguments: object) -> dict[str, float]:
    # A spawned process has none of this one's memory.
    child = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    child.start()
    peaks = {"RssAnon": 0.0, "VmHWM": 0.0}
    while child.is_alive():
        for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
            if (key := line.partition(":")[0]) in peaks:
                peaks[key] = max(peaks[key], int(line.split()[1]) * 1024 / 1e9)
        time.sleep(0.005)
    if child.exitcode:
        raise SystemExit(f"Scoring the large panel failed with status {child.exitcode}.")
    return peaks


def _write(folder: Path, bars: int, symbols: int, rng: np.random.Generator) -> None:
    step, level = max(_CHUNK_CELLS // symbols, 1), np.zeros(symbols)
    for name, dtype in _FILES.items():
        with (folder / name).open("wb") as file:
            for start in range(0, bars, step):
                shape = min(step, bars - start), symbols
                if name == "close":
                    walk = level + np.cumsum(volatility(bars) * rng.standard_normal(shape, np.float32), axis=0)
                    chunk, level = 50 * np.exp(walk), walk[-1]
                else:
                    chunk = np.exp(12 + rng.standard_normal(shape, np.float32)) if name == "volume" else np.ones(shape)
                chunk.astype(dtype).tofile(file)


def _mapped(folder: Path, shape: tuple[int, int]) -> aq.Panel:
    grids = {name: np.asarray(np.memmap(folder / name, dtype, "r", shape=shape)) for name, dtype in _FILES.items()}
    universe = grids.pop("universe")
    return panel_of(grids, universe)


def _seal(folder: Path, shape: tuple[int, int]) -> None:
    """The whole panel is the development data, and train and valid are all but its last bars."""
    panel = _mapped(folder, shape)
    close, returns = panel.grid("close"), filled(shape, np.nan)
    returns[1:] = by_rows(lambda now, before: now / before - 1, close[1:], close[:-1])
    panel = replace(panel, grids={**panel.grids, "returns": returns})
    valid, test, holdout = (panel.times[bar].isoformat(" ") for bar in (shape[0] * 3 // 4, -2, -1))
    splits = Splits(valid=valid, test=test, holdout=holdout)
    terms = Terms(splits=splits, label=Label(), method="rank_ic")
    write_store(folder / "store", panel, terms, synthetic=True, quality=[])


def _score(folder: Path, shape: tuple[int, int]) -> None:
    scores, seconds = timed(aq.score, FORMULAS, _mapped(folder, shape), clock=time.perf_counter)
    if scores.isna().any(axis=None):
        raise SystemExit(f"A formula has no score:\n{scores}")
    print(f"{len(FORMULAS)} formulas scored in {seconds:.1f} s", flush=True)


def _evaluate(folder: Path, _: tuple[int, int]) -> None:
    """What `aqua-kit eval` does: a formula's trials on train and valid, and its book."""
    start, evaluator = time.perf_counter(), Evaluator(open_store(folder / "store"))
    formula = evaluator.language.parse(FORMULAS[0])
    with closing(Ledger(PROTOCOL)) as ledger:
        recorder = TrialRecorder(ledger.begin("benchmark"), ENGINEER)
        trials = [evaluator.trial(recorder, formula, split=split) for split in ("train", "valid")]
        book = evaluator.simulate(recorder, formula)
    if not all(trial.coverage for trial in trials) or not book.turnover:
        raise SystemExit(f"The formula has no score: {trials}, {book}")
    print(f"Seal checked, and one formula tried and traded, in {time.perf_counter() - start:.1f} s", flush=True)
