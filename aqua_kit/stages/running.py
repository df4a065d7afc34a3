"""What the stages `mine`, `train` and `leap` share: search in a resumable ledger, freeze the result, write it."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol, TypeVar

from tqdm import tqdm

from aqua_kit.ledger import routes
from aqua_kit.ledger.chain import write_ledger
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.panel import Grid
from aqua_kit.runtime import folder as at
from aqua_kit.sandbox.judge import Judgement, judge
from aqua_kit.sandbox.splits import DEVELOPMENT, Split
from aqua_kit.sandbox.store import Store
from aqua_kit.stages.searches import counted_ledger
from aqua_kit.storage import Record

_LEDGERS = {"mine": at.LEDGER, "train": at.TRAIN_LEDGER, "leap": at.LEAP_LEDGER}


class Result(Protocol):
    @property
    def files(self) -> Mapping[str, Record]: ...


R = TypeVar("R", bound=Result)


def run_search(
    study: at.StudyFolder,
    stage: str,
    store: Store,
    protocol: routes.Protocol,
    inputs: tuple[object, ...],
    search: Callable[[Ledger, Path], Callable[[], R]],
    readings: str | None = None,
) -> R:
    """`search` fills the ledger, and may keep files in the journal's folder. It returns the function that freezes.

    A run that is interrupted is resumed by the next one with the same `inputs`. `readings` is a hash of the user's.
    """
    with study.journal(stage, *inputs) as journal:
        with counted_ledger(study, stage, store, protocol, journal, inputs, readings) as ledger:
            freeze = search(ledger, journal)
        result = freeze()
        write_ledger(study / _LEDGERS[stage], ledger.packets)
        study.write(result.files)
    return result


def progress(stage: str, total: int, unit: str) -> tqdm:
    return tqdm(total=total, desc=stage, unit=unit, file=sys.stderr, mininterval=1)


def judge_development(signal: Grid, store: Store) -> dict[Split, Judgement]:
    return {split: judge(signal, store, split) for split in DEVELOPMENT}
