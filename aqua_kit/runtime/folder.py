"""The paths of a study's files, and access to its parameters and sealed data."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from aqua_kit.agents.llm.client import Client
from aqua_kit.agents.llm.record import Recorder
from aqua_kit.errors import AquaError, IntegrityError, SettingsError, some
from aqua_kit.market import lookahead
from aqua_kit.market.anonymity import anonymous
from aqua_kit.market.plugin_frames import fields_of
from aqua_kit.plugin_checks import checked
from aqua_kit.plugins.files import Source, listing, read_sources
from aqua_kit.plugins.plugin import IN_FORMULAS, KINDS, Kind, Pins, Plugin, Plugins
from aqua_kit.runtime.params import Params
from aqua_kit.sandbox.store import SEAL, Seal, Store, open_store
from aqua_kit.storage import DRAFT, Record, digest, needing_room, read_record, read_yaml, validated, write_record

PACKAGE = Path(__file__).parents[1]

DATA, RESEARCH, TRIALS, SCRATCH = "data", "research", "trials.jsonl", ".aqua"
DEVELOPMENT, HOLDOUT = "results/development", "results/holdout"
LEDGER, FACTORS, MEMORY = "results/mine/ledger.jsonl", "results/mine/factors.json", "results/mine/memory.json"
MINE_METRICS, REPORT_METRICS = "results/mine/metrics.json", "results/report/metrics.json"
TRAIN_LEDGER, TRAIN_METRICS = "results/train/ledger.jsonl", "results/train/metrics.json"
MODEL, WEIGHTS = "results/train/model.json", "results/train/model.safetensors"
LEAP_LEDGER, LEAP_METRICS = "results/leap/ledger.jsonl", "results/leap/metrics.json"
PORTFOLIOS, LOOKS, SEARCHES = "results/leap/portfolios.json", "looks.jsonl", "searches.jsonl"
STRATEGY, TRADE_METRICS = "results/trade/strategy.json", "results/trade/metrics.json"
BOOK = "results/trade/book.safetensors"
CURVES = {stage: f"results/{stage}/curves.json" for stage in ("mine", "train", "leap", "trade", "report")}
REPLIES = {stage: f"replies/{stage}" for stage in ("mine", "train", "leap")}
"""A folder for each stage, so that one stage's new replies leave the others up to date."""
PROPOSALS = {stage: f"proposals/{stage}.jsonl" for stage in ("mine", "train")}
SPENDING, SITE = "replies/spending.json", "site"
RUN_LOCK, STAGE_LOCK = "run", "stage"
"""One lock for a command, and one for a stage's function, which a notebook that is run by hand calls too."""
KEEP_JOURNAL = "_AQUA_KIT_KEEP_JOURNAL"
"""Set for a kernel by its runner, which discards the journal once the charts are drawn and the notebook is stored."""
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class StudyFolder:
    def __init__(self, folder: str | Path, trusted: bool = False):
        """Unless it is `trusted`, none of the study's plug-ins is run."""
        self.folder, self.trusted = Path(folder), trusted
        self._checked: dict[Kind, list[Plugin]] = {}

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    @classmethod
    def around(cls, folder: Path, trusted: bool = False) -> "StudyFolder":
        """The study that holds a folder."""
        if not folder.is_dir():
            raise SettingsError(f"There is no folder {folder}.")
        for steps, above in enumerate([folder.absolute(), *folder.absolute().parents]):
            if (above / "params.yaml").is_file() and (above / "dvc.yaml").is_file():
                return cls(folder.joinpath(*[".."] * steps), trusted)
        raise SettingsError(
            "This folder is not in a study. Change to a folder that has params.yaml and dvc.yaml, or create one with "
            "`aqua-kit init DIR`."
        )

    @cached_property
    def params(self) -> Params:
        return validated(Params, read_yaml(self / "params.yaml"), "params.yaml")

    def seal(self) -> Seal:
        """The development store's seal, read without loading its bars."""
        return read_record(self / DEVELOPMENT / SEAL, Seal)

    def write(self, records: Mapping[str, Record]) -> None:
        for file, record in records.items():
            write_record(self / file, record)

    def development(self, plugins: Sequence[Kind] = IN_FORMULAS) -> Store:
        """The sealed development store, if it was sealed on the terms that params.yaml now states.

        Its panel carries the study's plug-ins. If the study is trusted, those of these kinds are ready to use.
        """
        store = open_store(self / DEVELOPMENT)
        self.check_sealed(store.seal)
        ready = (
            plugin for kind in plugins if self.trusted and kind in self._sources for plugin in self._ready(kind, store)
        )
        return replace(store, panel=replace(store.panel, plugins=self.plugins.joined(ready)))

    @cached_property
    def plugins(self) -> Plugins:
        """Their names and hashes, for which no code is run."""
        return listing(self._sources)

    def changed_plugins(self, pins: Pins, kinds: Sequence[Kind] = ()) -> list[str]:
        """The files whose code differs from that which a result was made with, and any new ones of these kinds."""
        now = self.plugins.pins(kinds) | {name: self.plugins.hashes.get(name, "") for name in pins}
        return [name for name in now if now[name] != pins.get(name)]

    def check_pins(self, file: str, pins: Pins, kinds: Sequence[Kind] = ()) -> None:
        if changed := self.changed_plugins(pins, kinds):
            raise IntegrityError(
                f"{file} was made with other code than is now in {some(changed)}. Put that back, or run `dvc repro`."
            )

    @cached_property
    def _sources(self) -> dict[Kind, Source]:
        return read_sources(self.folder)

    def _ready(self, kind: Kind, store: Store) -> list[Plugin]:
        """Run, and checked on train and valid."""
        if kind not in self._checked:
            seen, plugins = replace(store.through("valid")[0], plugins=self.plugins), self._sources[kind].run()
            for it in plugins if kind == "policy" else ():
                if leaks := sorted(lookahead.suspects(store.seal.quality).intersection(fields_of(it))):
                    raise it.fault(f"reads {some(leaks)}, which seems to hold the future. {lookahead.REMEDY}")
            # Language models are told what a docstring says.
            self._checked[kind] = [
                replace(checked(it, seen), meaning=anonymous(it.meaning, seen.symbols)) for it in plugins
            ]
        return self._checked[kind]

    def check_sealed(self, seal: Seal) -> None:
        sealed = {"splits": self.params.splits.sealed, "label": self.params.label}
        for key in sealed:
            if getattr(seal.terms, key) != sealed[key]:
                raise SettingsError(
                    f"`{key}` in params.yaml has changed since the data was sealed. Run `dvc repro seal`."
                )

    def trading(self, plugins: Sequence[Kind] = KINDS) -> Store:
        """The development store with the user's costs and a plain book, in which single candidates are traded."""
        store = replace(self.development(plugins), trading=(self.params.book, self.params.costs))
        store.backtester.check(store.panel)
        return replace(store, trading=(self.params.book.plain(), self.params.costs))

    def client(self, stage: str) -> Client:
        return self._clients[stage]

    @cached_property
    def _clients(self) -> dict[str, Client]:
        """One for each stage, so that its roles stop together."""
        llm = self.params.llm
        return {stage: Client(llm, Recorder(self / folder, llm, self / SPENDING)) for stage, folder in REPLIES.items()}

    @contextmanager
    def journal(self, stage: str, *inputs: object) -> Iterator[Path]:
        """A folder for a stage's work in progress. It outlives a kill, and only these inputs and this code find it."""
        folder = self / SCRATCH / f"{stage}-{digest([*inputs, code_hash()])[:16]}"
        with self.locked(STAGE_LOCK):
            with needing_room(folder):
                folder.mkdir(exist_ok=True)
            yield folder
            if KEEP_JOURNAL not in os.environ:
                self.discard_journals(stage)

    def discard_journals(self, stage: str) -> None:
        for folder in sorted((self / SCRATCH).glob(f"{stage}-{'[0-9a-f]' * 16}")):
            # Renamed first, since a journal that a kill left half deleted would be resumed.
            discarded = self / SCRATCH / f"journal{DRAFT}"
            if folder.is_dir() and not folder.is_symlink():
                shutil.rmtree(discarded, ignore_errors=True)
                shutil.rmtree(folder.rename(discarded))

    def call(self, *command: str) -> subprocess.CompletedProcess[str]:
        """Run git or DVC on this study, even from a git hook, whose variables name another repository."""
        variables = {key: value for key, value in os.environ.items() if key not in _OTHER_REPOSITORY}
        variables["DVC_NO_ANALYTICS"] = "1"
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, env=variables)

    def locked(self, name: str, patience: float = 0) -> AbstractContextManager[None]:
        return locked(self / SCRATCH / f"{name}.lock", patience)


@contextmanager
def locked(path: Path, patience: float) -> Iterator[None]:
    lock = FileLock(path, timeout=patience)
    try:
        with needing_room(path.parent):
            path.parent.mkdir(exist_ok=True)
            lock.acquire()
    except Timeout:
        raise AquaError("Another command is running in this study. Wait for it to finish.") from None
    try:
        yield
    finally:
        lock.release()


def shipped(folder: str) -> Path:
    """`notebooks` or `examples`. A wheel carries them inside the package, and a checkout has them beside it."""
    return (PACKAGE if (PACKAGE / folder).is_dir() else PACKAGE.parent) / folder


def code_hash() -> str:
    content = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*")):
        if path.suffix in (".py", ".yaml", ".md") and not path.is_relative_to(PACKAGE / "examples"):
            content.update(path.read_bytes())
    return content.hexdigest()
