"""A study's history: every look at the holdout, every search, and every trial by hand.

Each is a file of lines that git tracks, so that a reader can count them. `git checkout` and `dvc exp apply` put older
files in their place, so each has a safe copy in git's own folder, which all branches, worktrees and experiments share.
The history is the union of the copies.

The report must be stale whenever the history has grown, so it depends on the safe copy too, through a link that a
small stage makes.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, field_validator

from aqua_kit.errors import IntegrityError
from aqua_kit.ledger.chain import check_chain
from aqua_kit.ledger.packets import Packet
from aqua_kit.runtime import folder as at
from aqua_kit.storage import Record, canonical_json, check_format, digest, later_keys, needing_room, write_text

FILES = (at.LOOKS, at.SEARCHES, at.TRIALS)
LINK = f"{at.SCRATCH}/history"
_NOTE = "README.txt"
_NOTE_TEXT = "The safe copy of a study's looks, searches and trials. Neither git nor DVC takes a line from it.\n"
STAGE = {"cmd": "aqua-kit run history", "outs": [{f"{LINK}/{_NOTE}": {"cache": False, "persist": True}}]}
NO_LINES = "\n"
"""DVC warns of an empty file."""
INHERITED = "inherited"
"""The stage of an earlier study's search, and the start of the name of its look."""
_EXPERIMENTS = (".dvc", "tmp", "exps")


class _Dated(Record):
    @field_validator("first", "last", "until", check_fields=False)
    @classmethod
    def _is_a_time(cls, text: str) -> str:
        datetime.fromisoformat(text)
        return text


class Look(_Dated):
    """The holdout's dates, and the frozen things that were judged on them."""

    format: int = 2
    name: str
    first: str
    last: str
    candidates: list[str]
    """A hash for each: of what it computes, of its trading terms, and of the holdout's bars."""


class _LookV1(_Dated):
    format: int
    data: str
    parameters: str
    code: str
    first: str
    last: str
    candidates: int

    def migrated(self) -> Look:
        """As a current `Look`. Its candidates were not recorded, so they count as distinct from all others."""
        unknown = [digest([self.data, self.parameters, self.code, it]) for it in range(min(self.candidates, 3))]
        name = digest([self.data, self.parameters])
        return Look(format=1, name=name, first=self.first, last=self.last, candidates=unknown)


class Search(_Dated):
    """One run of a stage, or the user's own scoring, on the bars from `first` to just before `until`."""

    format: int = 1
    stage: str
    first: str
    until: str
    run: str
    """A hash of its inputs."""
    trials: NonNegativeInt = 0
    """Formulas, or for `train` model variants. Those by hand are counted in trials.jsonl."""
    tried: str | None = None
    """A hash of what it tried, which identical runs share. It is null until the run ends."""
    inherited: NonNegativeInt = 0
    """The trials behind the memory that `mine` started from."""
    memory_read: str | None = None
    memory_left: str | None = None
    readings: str | None = None
    """Hashes of that memory, of the one that it left, and of the user's readings."""


class History:
    def __init__(self, study: at.StudyFolder):
        self._study, self._home = study, _home(study)
        self._safe = _safe_folder(self._home)
        self._trials: tuple[bytes, list[Packet], dict[str, Packet]] = b"", [], {}
        """The trials that were last read: the file, its packets, and those by line."""

    def looks(self) -> list[Look]:
        return list(self._union(at.LOOKS).values())

    def own_looks(self) -> list[Look]:
        return [it for it in self.looks() if not it.name.startswith(INHERITED)]

    def searches(self) -> list[Search]:
        return list(self._union(at.SEARCHES).values())

    def own_trials(self) -> list[Packet]:
        if not (packets := list(self._union(at.TRIALS).values())):
            raise IntegrityError(f"{at.TRIALS} is missing or empty. Restore it from git.")
        return packets

    def uncommitted(self) -> dict[str, int]:
        """How many lines each of the study's own files lacks, if it lacks any."""
        counts = {name: len(self._union(name).keys() - self._read(self._study / name).keys()) for name in FILES}
        return {name: count for name, count in counts.items() if count}

    def add(self, name: str, entries: Iterable[Record], safe_copy_only: bool = False) -> None:
        with self._locked():
            lines = self._union(name, {canonical_json(it.model_dump(mode="json")): it for it in entries})
            text = "".join(f"{line}\n" for line in lines) or NO_LINES
            # The safe copy goes first, so that a kill loses nothing.
            for path in self._copies(name)[: 1 if safe_copy_only else None]:
                if not path.exists() or path.read_bytes() != text.encode():
                    write_text(path, text)

    def gather(self) -> None:
        """Merge the copies of the history so that each has every line, and link the safe copy into the study."""
        with self._locked():
            if not (self._safe / _NOTE).exists():
                write_text(self._safe / _NOTE, _NOTE_TEXT)
            self._link()
        for name in FILES:
            self.add(name, [])

    def _link(self) -> None:
        link = self._study / LINK
        link.parent.mkdir(exist_ok=True)
        if link.is_symlink() and os.path.realpath(link) != os.path.realpath(self._safe):
            link.unlink()
        if not os.path.lexists(link):
            # Relative, so that a copy of the study has a history of its own. With no link, the folder is one more copy.
            with suppress(OSError):
                link.symlink_to(os.path.relpath(self._safe, link.parent.resolve()), target_is_directory=True)
        if not (link / _NOTE).exists():
            write_text(link / _NOTE, _NOTE_TEXT)

    def _copies(self, name: str) -> list[Path]:
        studies = (self._home, self._study)
        unlinked = [it / LINK for it in studies if (it / LINK).is_dir() and not (it / LINK).is_symlink()]
        folders = [self._safe, *unlinked, *(it.folder for it in studies)]
        return list(dict.fromkeys(folder.resolve() / name for folder in folders))

    def _union(self, name: str, new: dict[str, Any] | None = None) -> dict[str, Any]:
        """Each entry by its line. Format 1 kept the safe copy of the looks in the scratch folder."""
        paths = [*self._copies(name), self._home / at.SCRATCH / name]
        distinct = {path.read_bytes(): path for path in paths if path.exists()}.values()
        lines = {line: entry for path in distinct for line, entry in self._read(path).items()} | (new or {})
        return _latest(lines) if name == at.SEARCHES else lines

    def _read(self, path: Path) -> dict[str, Any]:
        content = path.read_bytes() if path.exists() else b""
        if path.name != at.TRIALS:
            lines = enumerate(map(bytes.strip, content.splitlines()), 1)
            return dict(_entry(line, number, path) for number, line in lines if line)
        # A long session adds to the file at every call, so only the new lines are checked.
        known = self._trials[0].endswith(b"\n") and content.startswith(self._trials[0])
        start, packets, by_line = self._trials if known else (b"", [], {})
        added = filter(None, map(bytes.strip, content[len(start) :].splitlines()))
        new = check_chain(added, path, forks=True, after=packets)
        self._trials = content, packets + new, by_line | {packet.line(): packet for packet in new}
        return self._trials[2]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with needing_room(self._safe):
            self._safe.mkdir(parents=True, exist_ok=True)
        with at.locked(self._safe.with_suffix(".lock"), patience=60):
            yield


def _latest(searches: dict[str, Search]) -> dict[str, Search]:
    """Without the earlier counts of a run that has gone on since."""
    ended = {it.run for it in searches.values() if it.tried}
    most: dict[str, int] = {}
    for it in searches.values():
        most[it.run] = max(most.get(it.run, 0), it.trials)
    return {
        line: it for line, it in searches.items() if it.tried or (it.run not in ended and it.trials == most[it.run])
    }


def _home(study: at.StudyFolder) -> at.StudyFolder:
    """The study itself, where a queued or temporary experiment runs in a copy that will be deleted."""
    for above in study.folder.resolve().parents:
        if above.parts[-3:] == _EXPERIMENTS:
            return at.StudyFolder(above.parents[2])
    return study


def _safe_folder(home: at.StudyFolder) -> Path:
    if (home / ".dvc").is_dir() and shutil.which("git"):
        found = home.call("git", "rev-parse", "--git-common-dir", "--show-prefix")
        if not found.returncode:
            common, place = found.stdout.split("\n")[:2]
            return (home / common).resolve() / "aqua-kit" / place / "history"
    return home.folder.resolve() / LINK


def _entry(line: bytes, number: int, path: Path) -> tuple[str, Look | Search]:
    model = Look if path.name == at.LOOKS else Search
    try:
        content = json.loads(line)
        check_format(content.get("format"), model.model_fields["format"].default, path)
        old = model is Look and content["format"] == 1
        return canonical_json(content), _LookV1(**content).migrated() if old else model.model_validate(content)
    except (ValueError, AttributeError) as error:
        raise IntegrityError(
            later_keys(error, path)
            or f"{path}, line {number}, is not a {model.__name__.lower()}. If a git merge left a conflict, keep the "
            "lines of both sides, and delete the conflict markers."
        ) from None
