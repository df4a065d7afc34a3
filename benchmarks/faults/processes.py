"""Start a stage in one of three ways, and follow what it does."""

import json
import multiprocessing.connection
import os
import subprocess
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import psutil

from aqua_kit.errors import AquaError
from aqua_kit.runtime.graph import STAGES
from benchmarks.faults.probe import sitecustomize as probe
from tests.studies import environment

WAYS = {"function": None, "aqua-kit run": ["aqua-kit", "run"], "dvc repro": ["dvc", "repro"]}
"""The function is what a notebook calls. It is forked with its imports done, so nearly all its time is work."""
_PATIENCE = 900
_SLOW_TO_IMPORT = ["aqua_kit.stages.develop", "aqua_kit.agents.leap.predictor", "torch._dynamo"]


class Event(NamedTuple):
    role: str
    pid: int
    cpu: float
    kind: str
    path: str


class Run:
    def __init__(self, way: str, stage: str, study: Path, moment: list | None = None):
        self.events, self.output, self._processes = list[Event](), "", dict[int, psutil.Process]()
        if WAYS[way]:
            path = os.pathsep.join(filter(None, [str(Path(probe.__file__).parent), os.environ.get("PYTHONPATH")]))
            variables = environment(PYTHONPATH=path, **{probe.VARIABLE: json.dumps([str(study), moment or []])})
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            self._top = subprocess.Popen([*WAYS[way], stage], cwd=study, env=variables, **pipes)
            self._pipe = self._top.stdout
        else:
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload([*(f"aqua_kit.stages.{it}" for it in STAGES), *_SLOW_TO_IMPORT, __name__])
            reader, writer = context.Pipe(duplex=False)
            with reader, writer:
                self._top = context.Process(target=_call, args=(stage, study, moment or [], writer))
                self._top.start()
                self._pipe = os.fdopen(os.dup(reader.fileno()), "rb")
        self.top = self._processes[self._top.pid] = psutil.Process(self._top.pid)
        self._hung = threading.Timer(_PATIENCE, lambda: self.signal("kill"))
        self._hung.daemon = True
        self._hung.start()

    def until_paused(self) -> bool:
        """False if it came to its end first."""
        for line in self._pipe:
            if not (text := line.decode(errors="replace")).startswith(probe.MARK):
                self.output += text * bool(text.strip())
                continue
            self.events.append(event := Event(*json.loads(text[1:])))
            if event.kind == "paused":
                self.paused = psutil.Process(event.pid)
                while self.paused.status() != psutil.STATUS_STOPPED:
                    time.sleep(0.002)
                return True
        return False

    def processes(self) -> list[psutil.Process]:
        """It and its descendants, with those that were orphaned since the last call."""
        with suppress(psutil.NoSuchProcess):
            self._processes |= {it.pid: it for it in self.top.children(recursive=True)}
        return list(self._processes.values())

    def signal(self, action: str, processes: list[psutil.Process] | None = None) -> None:
        everyone = self.processes()
        for process in everyone if processes is None else processes:
            with suppress(psutil.NoSuchProcess):
                getattr(process, action)()

    def finish(self) -> int:
        """The exit status, once every process of it has gone. Each holds the pipe open."""
        self.signal("resume")
        while self.until_paused():
            self.signal("resume")
        assert self._hung.is_alive(), f"It hung:\n{self.output}"
        self._hung.cancel()
        self._pipe.close()
        if isinstance(self._top, subprocess.Popen):
            return self._top.wait()
        self._top.join()
        return self._top.exitcode

    @property
    def commits(self) -> int:
        return sum(event.kind == "commit" for event in self.events)


def _call(stage: str, study: Path, moment: list, pipe: multiprocessing.connection.Connection) -> None:
    for stream in (1, 2):
        os.dup2(pipe.fileno(), stream)
    os.chdir(study)
    probe.install("kernel", str(study), moment)
    try:
        getattr(import_module(f"aqua_kit.stages.{stage}"), stage)(".")
    except AquaError as error:
        raise SystemExit(str(error)) from None
