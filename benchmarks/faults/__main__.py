"""Kill stages, fill their disk, and run them twice at once: `python -m benchmarks.faults FOLDER`. It needs Linux.

After each fault, every result that exists must be whole, no committed transaction may be done again, and repeating
the command must give the bytes of an undisturbed run. Each trial's outcome is kept in FOLDER, so the command resumes.
"""

import argparse
import json
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from random import Random

from aqua_kit.runtime.graph import STAGES
from aqua_kit.storage import write_text
from benchmarks.faults import trials
from benchmarks.faults.processes import WAYS
from tests.markets import ohlcv
from tests.studies import SMALL, SMALL_LEAPING, SMALL_TRAINING, run

_FUNCTION, _COMMAND, _DVC = WAYS
_WAYS = [_FUNCTION, _COMMAND, _FUNCTION, _DVC, _FUNCTION, _FUNCTION, _COMMAND, _FUNCTION, _FUNCTION, _FUNCTION]
"""In turn, each for a trial in every stage."""
_AIMS = {"any time": 2, "work": 4, "write": 2, "result": 3}
_LARGEST_DISK = 1 << 30


def new_study(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    ohlcv(600, 12, reversal=0.25).to_csv(folder / "bars.csv", index=False)
    settings = {"label.horizon": 1, "workers": 2, "mine": SMALL, "train": SMALL_TRAINING, "leap": SMALL_LEAPING}
    options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    run("aqua-kit", "init", "study", "--data", "bars.csv", *options, cwd=folder)
    run("dvc", "repro", "package", cwd=folder / "study")
    return folder / "study"


def plan(counts: dict[str, int]) -> Iterator[tuple[str, str, str, str]]:
    for number in range(max(counts.values())):
        turn, stage = divmod(number, len(STAGES))
        for fault in (it for it, count in counts.items() if number < count):
            yield f"{fault}-{number}", fault, _WAYS[turn % len(_WAYS)], STAGES[stage]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--full", type=int, default=20, help="trials with a full disk")
    parser.add_argument("--twice", type=int, default=20, help="trials with two runs")
    parser.add_argument("--disk", type=Path, help="a small file system to fill, in place of a limit on files' size")
    given = parser.parse_args()
    if given.disk and not (given.disk.is_mount() and shutil.disk_usage(given.disk).total <= _LARGEST_DISK):
        parser.error("--disk will be filled, so it must be the mount point of a file system of at most 1 GB.")
    folder = given.folder.absolute()
    work = folder / "work"
    os.environ["DVC_SITE_CACHE_DIR"] = str(work / "dvc")

    @cache
    def plain(way: str, stage: str) -> trials.Undisturbed:
        """Every way starts from what DVC made of the stages before."""
        if earlier := STAGES[: STAGES.index(stage)]:
            plain(_DVC, earlier[-1])
        before = work / _DVC / earlier[-1] if earlier else start()
        return trials.Undisturbed.run(way, stage, before, work / way / stage)

    @cache
    def start() -> Path:
        return new_study(work / "start")

    def trial(fault: str, way: str, stage: str, rng: Random) -> str:
        [aim], study = rng.choices(list(_AIMS), list(_AIMS.values())), work / "trial"
        if fault == "kill":
            return trials.kill(plain(way, stage), study, aim, rng.choice(["all", "all", "first", "paused"]), rng)
        if fault == "full":
            study = given.disk.absolute() / "aqua-kit-trial" if given.disk else study
            return trials.fill_disk(plain(way, stage), study, aim, rng, real=bool(given.disk))
        ways = list(WAYS)
        return trials.run_twice(plain(way, stage), study, aim, rng.choice(ways[: ways.index(way) + 1]), rng)

    outcomes, harmed = {}, 0
    for name, fault, way, stage in plan({"kill": given.kills, "full": given.full, "twice": given.twice}):
        if not (path := folder / f"seed-{given.seed}" / f"{name}.txt").exists():
            try:
                write_text(path, trial(fault, way, stage, Random(f"{given.seed}/{name}")))
            except AssertionError as error:
                harmed += 1
                print(f"FAILED {name}, {way} {stage}: {error}", flush=True)
                continue
            print(f"{name}, {way} {stage}: {path.read_text()}", file=sys.stderr)
        outcomes.setdefault((fault, way), Counter())[path.read_text()] += 1
    for (fault, way), counts in sorted(outcomes.items()):
        landed = ", ".join(f"{count} {where}" for where, count in counts.most_common())
        print(f"{fault:<6}{way:<14}{counts.total():>3} unharmed: {landed}")
    print(f"{harmed} trials did harm.")
    sys.exit(bool(harmed))


if __name__ == "__main__":
    main()
