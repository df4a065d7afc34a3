"""One fault in one stage. Each function returns where the fault landed, and raises AssertionError if harm was done."""

import os
import resource
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

import psutil

from aqua_kit.runtime.folder import SCRATCH, STAGE_LOCK
from aqua_kit.runtime.graph import executed_notebook
from benchmarks.faults.processes import Event, Run
from tests.studies import contents

AIMS = ("any time", "work", "write", "result")
_REFUSALS = ("Another command is running", "is busy, it is being blocked", "Unable to acquire lock")
_FULL = ("Make room on its disk", "No space left on device", "File too large")


def visible(study: Path) -> dict[str, bytes]:
    return {name: data for name, data in contents(study).items() if not name.startswith((SCRATCH, ".dvc/", ".git/"))}


def _copy(study: Path, to: Path) -> Path:
    shutil.rmtree(to, ignore_errors=True)
    return shutil.copytree(study, to, symlinks=True)


@dataclass(frozen=True)
class Undisturbed:
    """A stage that was run to its end in one way."""

    way: str
    stage: str
    before: Path
    after: dict[str, bytes]
    events: list[Event]

    @classmethod
    def run(cls, way: str, stage: str, before: Path, folder: Path) -> "Undisturbed":
        run = Run(way, stage, _copy(before, folder))
        assert run.finish() == 0, run.output
        return cls(way, stage, before, visible(folder), run.events)

    def draw(self, aim: str, rng: Random) -> list:
        """A moment: just before a write, or in the CPU time that follows an event."""
        moments, weights = [], []
        for role in dict.fromkeys(event.role for event in self.events):
            events = [event for event in self.events if event.role == role]
            for index, (event, following) in enumerate(zip(events, [*events[1:], events[-1]], strict=True)):
                gap = following.cpu - event.cpu
                working = (
                    role == "kernel" and _locked(events[: index + 1]) and any(map(_of_results, events[index + 1 :]))
                )
                chances = [gap, gap * working, event.kind not in ("start", "exit"), _of_results(event)]
                weights.append(chances[AIMS.index(aim)])
                moments.append([role, index, rng.uniform(0, gap) if aim in AIMS[:2] else 0])
        return rng.choices(moments, weights)[0]

    def paused(self, study: Path, aim: str, rng: Random) -> Run:
        """A run in a fresh copy, paused at a random moment. One that ends before its moment is drawn again."""
        while not (run := Run(self.way, self.stage, _copy(self.before, study), self.draw(aim, rng))).until_paused():
            assert run.finish() == 0, run.output
        return run

    def landed(self, run: Run, study: Path) -> str:
        missing = {name for name in self.after if name.startswith("results/") and not (study / name).exists()}
        if not _locked(run.events):
            return "starting"
        if not any(_of_results(event) for event in run.events if event.role == "kernel"):
            return "working"
        if missing - {executed_notebook(self.stage)}:
            return "writing results"
        return "drawing charts" if missing else "closing"

    def check_whole(self, study: Path) -> None:
        """What was there still is, and any new file under a result's name is complete."""
        before, now = visible(self.before), visible(study)
        assert before.keys() <= now.keys(), f"Lost: {before.keys() - now.keys()}"
        # Names that begin with a dot are drafts, which nothing reads.
        broken = [
            it
            for it in now
            if not Path(it).name.startswith(".") and now[it] not in (before.get(it), self.after.get(it))
        ]
        assert not broken, f"Half written: {broken}"

    def check_same(self, study: Path) -> None:
        now = visible(study)
        different = [name for name in now.keys() | self.after.keys() if now.get(name) != self.after.get(name)]
        assert not different, f"Not as if undisturbed: {different}"

    def check_repeat(self, stopped: Run, study: Path) -> None:
        self.check_whole(study)
        # Once a stage has all its results, its journal goes, and running it again is a new run.
        done = self.landed(stopped, study) == "closing"
        again = Run(self.way, self.stage, study)
        assert again.finish() == 0, again.output
        self.check_same(study)
        needed = sum(event.kind == "commit" for event in self.events)
        redone = stopped.commits + again.commits - needed
        assert done or redone <= 1, f"{redone} committed transactions were lost"  # the last may have been cut short


def _locked(events: list[Event]) -> bool:
    return any(event.role == "kernel" and event.path.endswith(f"{STAGE_LOCK}.lock") for event in events)


def _of_results(event: Event) -> bool:
    return event.role != "dvc" and event.path.startswith(("results/", "looks", ".looks"))


def kill(plain: Undisturbed, study: Path, aim: str, victim: str, rng: Random) -> str:
    """`victim` is `all`, the `first` process alone, or the `paused` one alone."""
    run = plain.paused(study, aim, rng)
    landed = plain.landed(run, study)
    run.signal("kill", {"all": None, "first": [run.top], "paused": [run.paused]}[victim])
    run.finish()
    if victim == "paused":
        assert "Traceback" not in run.output, run.output
    plain.check_repeat(run, study)
    return landed


def fill_disk(plain: Undisturbed, study: Path, aim: str, rng: Random, real: bool = False) -> str:
    """With `real`, the study's own disk is filled. Otherwise its processes may grow no file past a few bytes."""
    run = plain.paused(study, aim, rng)
    landed = plain.landed(run, study)
    with _filled(study.parent / "ballast") if real else _limited(run, rng.choice([0, 100, 5_000])):
        failed = run.finish()
    if not failed:
        plain.check_same(study)
        return "had room"
    assert "Traceback" not in run.output and any(words in run.output for words in _FULL), run.output
    plain.check_repeat(run, study)
    return landed


@contextmanager
def _filled(ballast: Path) -> Iterator[None]:
    with ballast.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(os.urandom(1 << 16))
    try:
        yield
    finally:
        ballast.unlink()


@contextmanager
def _limited(run: Run, size: int) -> Iterator[None]:
    for process in run.processes():
        with suppress(psutil.NoSuchProcess):
            process.rlimit(resource.RLIMIT_FSIZE, (size, size))
    yield


def run_twice(plain: Undisturbed, study: Path, aim: str, other_way: str, rng: Random) -> str:
    """A second run of the stage starts while the first is paused, and the first goes on when it has ended."""
    first = plain.paused(study, aim, rng)
    second = Run(other_way, plain.stage, study)
    refused = [run for run in (second, first) if run.finish()]
    for run in refused:
        assert "Traceback" not in run.output and any(words in run.output for words in _REFUSALS), run.output
    assert len(refused) < 2, "Neither ran"
    if first in refused:
        assert (again := Run(plain.way, plain.stage, study)).finish() == 0, again.output
    plain.check_same(study)
    return "one refused" if refused else "both ran"
