"""Replies by the hash of their request, and the calls and tokens spent on them. Both outlive a run."""

import json
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from aqua_kit.agents.llm.settings import Llm
from aqua_kit.errors import IntegrityError, ModelError
from aqua_kit.storage import Record, digest, read_record, write_record


class Reply(Record):
    format: int = 1
    request: dict[str, Any]
    text: str
    truncated: bool
    tokens: int


class Spending(Record):
    format: int = 1
    calls: int = 0
    tokens: int = 0


class Recorder:
    def __init__(self, folder: Path, limits: Llm, spending: Path | None = None):
        """Recorders that are given one `spending` file share the caps."""
        self._folder, self._limits, self._lock = folder, limits, threading.Lock()
        self._spending = spending or folder / "spending.json"

    def find(self, request: dict[str, Any]) -> Reply | None:
        path = self._path(request)
        if not path.exists():
            return None
        reply = read_record(path, Reply)
        if reply.request != request:
            raise IntegrityError(f"{path} answers another request than its name says. Restore it, or delete it.")
        return reply

    def reserve(self, tokens: int) -> None:
        """Count a call before it is sent, so that neither a kill nor another thread can take the study past a cap."""
        with self._lock:
            spent = self.spent()
            if spent.calls >= self._limits.max_calls:
                raise _capped("max_calls", f"sent {spent.calls:,} calls")
            if spent.tokens + tokens > self._limits.max_tokens:
                raise _capped("max_tokens", f"used {spent.tokens:,} tokens, and the next call may take {tokens:,}")
            write_record(self._spending, Spending(calls=spent.calls + 1, tokens=spent.tokens + tokens))

    def release(self, tokens: int) -> None:
        """Give back tokens that were reserved and not used."""
        with self._lock:
            spent = self.spent()
            write_record(self._spending, Spending(calls=spent.calls, tokens=spent.tokens - tokens))

    def keep(self, reply: Reply) -> None:
        write_record(self._path(reply.request), reply)

    def forget(self, requests: Iterable[str]) -> None:
        """By their hashes."""
        for request in requests:
            (self._folder / f"{request}.json").unlink(missing_ok=True)

    def count(self) -> int:
        """Of the replies on record."""
        return sum(path != self._spending for path in self._folder.glob("*.json"))

    def spent(self) -> Spending:
        return read_record(self._spending, Spending) if self._spending.exists() else Spending()

    def _path(self, request: dict[str, Any]) -> Path:
        return self._folder / f"{digest(request)}.json"


def tokens_in(value: object) -> int:
    """A rough count, on the high side for prose."""
    return len(json.dumps(value)) // 3


def _capped(key: str, spent: str) -> ModelError:
    return ModelError(f"The study has {spent}. Raise llm.{key} and repeat the command: no reply is paid for twice.")
