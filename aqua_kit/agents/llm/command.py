"""Put one request to a program, such as a coding agent: the prompt on its input, and the reply on its output."""

import os
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from aqua_kit.agents.llm.answer import MAX_CHARACTERS, Answer, Transient, excerpt
from aqua_kit.agents.llm.settings import command_variable
from aqua_kit.errors import ModelError

_MAX_OUTPUT = 2**26
"""Bytes, after which a program that prints without end is stopped."""
_WITHHELD = ("AQUA_KIT_", "DVC_", "GIT_", "PWD", "OLDPWD")
"""Variables that hold our secrets, or say where the study is."""
_HEADINGS = {"system": "Your task", "user": "Message", "assistant": "Your earlier reply"}


class Command:
    """It comes from the environment of whoever runs the stage, and never from the study."""

    def __init__(self, name: str, timeout: float, stopped: threading.Event):
        self._variable, self._timeout, self._stopped = command_variable(name), timeout, stopped
        self.address = f"The command in {self._variable}"
        try:
            words = shlex.split(os.environ.get(self._variable, ""))
        except ValueError as error:
            raise ModelError(f"{self.address} can't be read: {error}.") from None
        if not words:
            raise ModelError(
                f"A reply is not on record, and {name} is played by a command. Put yours in {self._variable}, then "
                "run the stage again."
            )
        if not (program := shutil.which(Path(words[0]).expanduser())):
            raise ModelError(f"{self.address} starts with {words[0]!r}, and there is no such program.")
        self._words = [str(Path(program).absolute()), *words[1:]]

    def send(self, request: dict[str, Any]) -> Answer:
        text = "\n".join(f"# {_HEADINGS[it['role']]}\n\n{it['content']}\n" for it in request["messages"])
        variables = {key: value for key, value in os.environ.items() if not key.startswith(_WITHHELD)}
        # Files, since a pipe stays open for as long as any process that the program left behind.
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            tempfile.TemporaryFile() as prompt,
            tempfile.TemporaryFile() as output,
            tempfile.TemporaryFile() as errors,
        ):
            prompt.write(text.encode(errors="replace"))
            prompt.seek(0)
            try:
                process = subprocess.Popen(
                    self._words, stdin=prompt, stdout=output, stderr=errors, cwd=folder, env=variables
                )
            except OSError as error:
                raise ModelError(f"{self.address} can't be started: {error.strerror}.") from None
            try:
                self._wait(process, output, errors)
            finally:
                _end(process)
            if process.returncode:
                said = excerpt(_tail(errors, 300).strip() or _tail(output, 300))
                raise ModelError(
                    f"{self.address} ended with status {process.returncode}: {said or 'it printed nothing'}. It runs "
                    "with no shell and in an empty folder, so give files by their full paths. Then run the stage again."
                )
            return Answer(_tail(output, MAX_CHARACTERS))

    def _wait(self, process: subprocess.Popen[bytes], *outputs: IO[bytes]) -> None:
        deadline = time.monotonic() + self._timeout
        while process.poll() is None:
            if self._stopped.wait(0.02):
                raise Transient("the stage was stopped", billed=True)
            if time.monotonic() > deadline:
                raise Transient(f"it took more than llm.timeout, {self._timeout:g} s", billed=True)
            if sum(map(_size, outputs)) > _MAX_OUTPUT:
                raise ModelError(f"{self.address} printed more than {_MAX_OUTPUT >> 20} MB, and was stopped.")


def _end(process: subprocess.Popen[bytes]) -> None:
    """With whatever it started, if it is still running."""
    if process.poll() is None:
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.wait()


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _tail(file: IO[bytes], size: int) -> str:
    file.seek(max(_size(file) - size, 0))
    return file.read(size).decode(errors="replace")
