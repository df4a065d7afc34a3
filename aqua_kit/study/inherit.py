"""Continue an earlier study: take its memory, and the history of all that was tried and looked at to get it.

The memory alone knows of one search. Its pool may be the pick of many, or have been kept because of a verdict.
"""

from collections.abc import Iterator

import pandas as pd

from aqua_kit.agents.factors.memory import Memory
from aqua_kit.errors import SettingsError
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import INHERITED, History, Look, Search
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.sandbox.splits import Splits
from aqua_kit.stages.inputs import MEMORY
from aqua_kit.stages.looks import is_before
from aqua_kit.stages.searches import formula_trials, has_history_of, memory_hash
from aqua_kit.storage import digest, read_record, write_record
from aqua_kit.views.formatting import plural


def inherit(study: at.StudyFolder, earlier: at.StudyFolder) -> str:
    """Returns what to tell the user. Doing it again adds only what the earlier study has done since."""
    if not (earlier / "params.yaml").is_file():
        raise SettingsError(f"{earlier.folder} is not a study. Give the folder that has the earlier one's params.yaml.")
    if not (earlier / at.MEMORY).exists():
        raise SettingsError(f"{earlier / at.MEMORY} is missing. Run `dvc pull` or `dvc repro mine` in that study.")
    memory, target = read_record(earlier / at.MEMORY, Memory), study / at.RESEARCH / MEMORY
    own, theirs = History(study), History(earlier)
    searches = [*_searches(theirs, own, memory), *_unrecorded(earlier, memory)]
    _check_dates(study.params.splits, memory, searches)
    known = {it.name for it in own.looks()}
    looks = [
        Look(name=INHERITED + it.name.removeprefix(INHERITED), first=it.first, last=it.last, candidates=it.candidates)
        for it in theirs.looks()
        if it.name.removeprefix(INHERITED) not in known
    ]
    replaced = " It replaces the memory that was there." * (target.exists() and read_record(target, Memory) != memory)
    # The history goes first, so that a kill leaves no memory without it.
    own.add(at.SEARCHES, searches)
    own.add(at.LOOKS, looks)
    write_record(target, memory)
    return (
        f"The search will start from {plural(len(memory.formulas), 'factor')}, in {at.RESEARCH}/{MEMORY}.{replaced}\n"
        f"The history now has the earlier study's {plural(formula_trials(searches), 'trial')} and "
        f"{plural(len(looks), 'look')}. A look counts here if its dates overlap this study's holdout."
    )


def _searches(theirs: History, own: History, memory: Memory) -> Iterator[Search]:
    """No network is inherited, so its variants are left behind."""
    runs = [it for it in theirs.searches() if it.stage != "train"]
    yield from (it.model_copy(update={"stage": INHERITED}) for it in runs)
    first = min((it.first for it in runs), default=memory.last_bar)
    # Format 1 kept no searches, but each of its looks followed one on the bars before it.
    for look in (it for it in theirs.looks() if it.format == 1):
        yield Search(stage=INHERITED, run=look.name, tried=look.name, first=first, until=look.first)
    shared = {it.hash for it in own.own_trials()}  # if one study began as a copy of the other
    if by_hand := [it for it in theirs.own_trials() if it.hash not in shared and trials_in([it])]:
        name = digest(by_hand[0].hash)
        yield Search(stage=INHERITED, run=name, tried=name, trials=len(by_hand), first=first, until=first)


def _unrecorded(earlier: at.StudyFolder, memory: Memory) -> Iterator[Search]:
    """Format 1 kept no searches, so those that left its results are counted from the results."""
    if not memory.trials or has_history_of(earlier, memory.beliefs, memory.trials):
        return
    name, leaps = memory_hash(memory.beliefs, memory.trials), earlier / at.LEAP_LEDGER
    yield Search(
        stage=INHERITED,
        run=name,
        tried=name,
        trials=memory.trials + (len(trials_in(read_ledger(leaps))) if leaps.exists() else 0),
        first=memory.last_bar,
        until=pd.Timestamp(earlier.seal().terms.splits.holdout).isoformat(" "),
        memory_left=name,
    )


def _check_dates(splits: Splits, memory: Memory, searches: list[Search]) -> None:
    """Before anything is written, since no line can be taken out of a history."""
    test, holdout = (pd.Timestamp(it).isoformat(" ") for it in (splits.test, splits.holdout))
    if not is_before(memory.last_bar, test):
        raise SettingsError(
            f"The earlier search scored bars up to {memory.last_bar}, and this study's test starts on {splits.test}. "
            "It would leak test or holdout data into the search. Set splits.test later than that."
        )
    if seen := [it.until for it in searches if is_before(holdout, it.until)]:
        raise SettingsError(
            f"The earlier study was developed on bars that are in this one's holdout, from {splits.holdout}, so it "
            f'could make no claim. Set splits.holdout to "{max(seen).partition(" 00:00:00")[0]}" or later.'
        )
