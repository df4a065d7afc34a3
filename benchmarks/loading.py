"""Time and memory to read a long CSV of daily bars into a panel: `python -m benchmarks.loading`.

The file is generated, and each read runs in a fresh process. Peak memory is that whole process's, so it includes the
interpreter and its libraries.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

SYMBOLS = 2_000
TARGET_SECONDS, TARGET_RATIO = 20, 4
CASES = ("by time", "by symbol", "shuffled", "closes only", "dollar signs")


def write(path: Path, rows: int, case: str) -> None:
    rng, bars = np.random.default_rng(0), rows // SYMBOLS
    close = 50 * np.exp(rng.normal(0, 0.02, (bars, SYMBOLS)).cumsum(axis=0)).ravel() + 1
    bar, symbol = np.divmod(np.arange(len(close)), SYMBOLS)
    columns = {
        "date": pa.array(pd.bdate_range("2000-01-03", periods=bars).date).take(bar),
        "symbol": pa.array([f"S{j:04}" for j in range(SYMBOLS)]).take(symbol),
    }
    for name, ratio in {"open": 1.001, "high": 1.01, "low": 0.99, "close": 1}.items():
        columns[name] = pa.array((close * ratio).round(2))
        if case == "dollar signs":
            columns[name] = pa.array("$" + pd.Series(columns[name].cast(pa.string()), dtype="str"))
    table = pa.table(columns | {"volume": rng.integers(1, 10**7, len(close))})
    if case == "closes only":
        table = table.select(["date", "symbol", "close"])
    if case in ("by symbol", "shuffled"):
        table = table.take(np.argsort(symbol, kind="stable") if case == "by symbol" else rng.permutation(len(close)))
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))


def read(path: Path) -> dict[str, float]:
    import aqua_kit as aq

    def peak() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    aq.read_panel(pd.DataFrame({"date": ["2024-01-02"], "close": [1.0]}))  # so that imports are not timed
    idle, wall, cpu = peak(), time.perf_counter(), time.process_time()
    panel = aq.read_panel(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    held = sum(grid.nbytes for grid in (*panel.grids.values(), panel.universe))
    return {"cells": panel.universe.size, "wall": wall, "cpu": cpu, "held": held, "peak": peak(), "idle": idle}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--files", type=Path, help="A folder in which to keep the files, or to find them from before")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--read", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.write:
        return write(given.write, given.rows, given.case[0])
    if given.read:
        return print(json.dumps(read(given.read)))

    # A child starts with its parent's peak, so this process holds no data.
    itself = [sys.executable, "-m", "benchmarks.loading"]
    print(f"Targets: under {TARGET_SECONDS} s, and under {TARGET_RATIO} times the panel's memory")
    for case in given.case or CASES:
        with tempfile.TemporaryDirectory() as folder:
            path = (given.files or Path(folder)) / f"{case.replace(' ', '-')}-{given.rows}.csv"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                subprocess.run([*itself, "--write", path, "--rows", str(given.rows), "--case", case], check=True)
            it = json.loads(subprocess.check_output([*itself, "--read", path]))
            print(
                f"{case:<14}{it['cells']:>12,} rows, {path.stat().st_size / 1e6:.0f} MB: {it['wall']:.1f} s, "
                f"{it['cpu']:.1f} s of CPU; peak {it['peak'] / 1e6:,.0f} MB, {it['peak'] / it['held']:.1f} times the "
                f"panel's {it['held'] / 1e6:.0f} MB, or {(it['peak'] - it['idle']) / it['held']:.1f} without the "
                f"interpreter's {it['idle'] / 1e6:.0f} MB",
                flush=True,
            )
    return None


if __name__ == "__main__":
    main()
