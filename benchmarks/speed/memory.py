"""The memory that `score` needs for a panel in memory-mapped files. It is read from /proc, so this needs Linux."""

import multiprocessing
import time
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import aqua_kit as aq
from benchmarks.speed.measure import state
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
        # A spawned process has none of this one's memory.
        child = multiprocessing.get_context("spawn").Process(target=_score, args=(Path(folder), (bars, symbols)))
        child.start()
        peaks = {"RssAnon": 0.0, "VmHWM": 0.0}
        while child.is_alive():
            for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
                if (key := line.partition(":")[0]) in peaks:
                    peaks[key] = max(peaks[key], int(line.split()[1]) * 1024 / 1e9)
            time.sleep(0.005)
    if child.exitcode:
        raise SystemExit(f"Scoring the large panel failed with status {child.exitcode}.")
    print(f"Peak resident memory, with file pages that the system may drop: {peaks['VmHWM']:.2f} GB")
    state("Peak working memory (RssAnon, read every 5 ms)", peaks["RssAnon"], 2, unit=" GB", at_most=True)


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


def _score(folder: Path, shape: tuple[int, int]) -> None:
    grids = {name: np.asarray(np.memmap(folder / name, dtype, "r", shape=shape)) for name, dtype in _FILES.items()}
    universe, start = grids.pop("universe"), time.perf_counter()
    scores = aq.score(FORMULAS, panel_of(grids, universe))["rank_ic"]
    if scores.isna().any():
        raise SystemExit(f"A formula has no score:\n{scores}")
    print(f"{len(FORMULAS)} formulas scored in {time.perf_counter() - start:.1f} s", flush=True)
