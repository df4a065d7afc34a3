"""Make a tiny finished study of a synthetic market: `python -m tests.archive.make FOLDER`.

Each folder here stands for the studies that users have on their disks. Once a version is released, its folder is never
made again: a change of format adds one.
"""

import shutil
import sys
from pathlib import Path

from aqua_kit.evidence.trials import start_trials
from aqua_kit.market.reading.reader import read_market
from aqua_kit.runtime import folder as at
from aqua_kit.stages.seal import seal
from aqua_kit.storage import write_text
from tests.markets import long_frame, walk
from tests.studies import SMALL_LEAPING, SMALL_TRAINING, finish, params_for, try_formula

_SETTINGS = {
    "label": {"horizon": 1},
    "mine": {"goal": "reversal", "runs": 1, "pipelines": 3, "in_flight": 2, "candidates": 4, "min_train_t": 1},
    "train": SMALL_TRAINING,
    "leap": SMALL_LEAPING | {"cycles": 6, "warmup": 3, "candidates": 2, "holdings": 3, "max_horizon": 2},
    "trade": {},
    "book": {"weighting": "optimal"},
}


def make(folder: Path) -> None:
    """It has no dvc.yaml, which DVC would take for a part of this repository's pipeline."""
    study = at.StudyFolder(folder)
    folder.mkdir(parents=True)
    # Nine symbols have ranks in eighths, which no kernel can round another way.
    bars = long_frame(close=walk(300, 9, reversal=0.35))
    write_text(study / "data/bars.csv", bars.to_csv(index=False, float_format="%.7g", lineterminator="\n"))
    write_text(study / "data/market.yaml", "format: 1\nsource: bars.csv\n")
    write_text(study / "params.yaml", params_for(read_market(study / at.DATA), **_SETTINGS).text())
    write_text(study / "research/formulas.txt", "-ts_sum(returns, 2)\n")
    start_trials(study / at.TRIALS)
    seal(str(folder))
    try_formula(study, "ts_sum(returns, 20)")
    finish(folder)
    shutil.rmtree(study / at.SCRATCH)


if __name__ == "__main__":
    make(Path(sys.argv[1]))
