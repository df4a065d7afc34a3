"""`dvc repro` from Python, with its progress shown as it comes."""

import codecs
import os
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress

import psutil

from aqua_kit.errors import AquaError
from aqua_kit.runtime import folder as at

_CHATTER = re.compile(
    r"|> aqua-kit .*|(Updating|Generating) lock file.*|(Stage |Running stage |)'(package|history|data\.dvc)'.*"
    r"|To track the changes with git.*|To enable auto staging.*|\t(git add|dvc config) .*|Use `dvc push`.*"
)
_STAGE_FAILED = re.compile(r"ERROR: failed to reproduce '(\w+)': failed to run: .*")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LINES_SHOWN = 30


def repro(study: at.StudyFolder, stages: Sequence[str]) -> None:
    """Whatever ends the call, such as an interrupt, also ends DVC, the stage and its kernel."""
    # dvc.yaml calls `aqua-kit`, and a notebook's kernel often runs without its environment on PATH.
    scripts = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user"))]
    variables = os.environ | {
        "PATH": os.pathsep.join([*scripts, os.environ.get("PATH", os.defpath)]),
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
    }
    command, said = [sys.executable, "-m", "dvc", "repro", *stages], []
    with subprocess.Popen(
        command,
        cwd=study.folder,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as dvc:
        assert dvc.stdout
        try:
            for text in _pieces(dvc.stdout.fileno()):
                said.append(text)
                print(text, end="", flush=True)
            dvc.wait()
        finally:
            if dvc.poll() is None:
                _kill(psutil.Process(dvc.pid))
    if dvc.returncode:
        raise AquaError(_failure("".join(said)))


def _pieces(pipe: int) -> Iterator[str]:
    """Whole lines without DVC's chatter, and a progress bar's updates, which can't wait for the end of their line."""
    decoder, held, in_bar = codecs.getincrementaldecoder("utf-8")(errors="replace"), "", False
    while chunk := os.read(pipe, 65_536):
        *lines, held = (held + decoder.decode(chunk)).replace("\r\n", "\n").split("\n")
        for line in lines:
            if in_bar or not _CHATTER.fullmatch(line):
                yield line + "\n"
            in_bar = False
        if "\r" in held:
            yield held
            held, in_bar = "", True
    yield held


def _kill(top: psutil.Process) -> None:
    """A stage loses no finished work to a kill. Each process is paused first, so that none starts another unseen."""
    family = [top]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
            family += process.children()
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(family, timeout=5)


def _failure(said: str) -> str:
    """The stage's own message, or else DVC's."""
    said, opening = _COLOURS.sub("", said), "DVC could not run the study"
    if failed := _STAGE_FAILED.search(said):
        said = said[: failed.start()].rpartition(f"Running stage '{failed[1]}':\n")[2]
        opening = f"The {failed[1]} stage failed"
    elif "ERROR: " in said:
        said = said[said.index("ERROR: ") :].removeprefix("ERROR: ")
    lines = [line for line in said.split("\n") if line.strip() and "\r" not in line]
    return "\n".join([f"{opening}:", *lines[-_LINES_SHOWN:]])
