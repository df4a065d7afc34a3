"""BRAIN's replies by the hash of their question. They outlive a run, and hold no address, cookie or account."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aqua_kit.errors import IntegrityError
from aqua_kit.storage import Record, digest, read_record, write_text

Body = dict[str, Any]


class Reply(Record):
    format: int = 1
    request: Body
    body: Body


class Recorder:
    def __init__(self, folder: Path):
        self._folder = folder
        self._locks: dict[Path, threading.Lock] = {}

    def recall(self, request: Body, ask: Callable[[], Body]) -> Body:
        """The reply on record, or else `ask`'s. Threads with the same question wait for one answer."""
        with self._locks.setdefault(self._path(request), threading.Lock()):
            found = self.find(request)
            return self.keep(request, ask()) if found is None else found

    def find(self, request: Body) -> Body | None:
        if not (path := self._path(request)).exists():
            return None
        if (reply := read_record(path, Reply)).request != request:
            raise IntegrityError(f"{path} answers another question than its name says. Restore it, or delete it.")
        return reply.body

    def keep(self, request: Body, body: Body) -> Body:
        reply = Reply(request=request, body={key: value for key, value in body.items() if key not in _PERSONAL})
        write_text(self._path(request), reply.model_dump_json() + "\n")
        return reply.body

    def forget(self, request: Body) -> None:
        self._path(request).unlink(missing_ok=True)

    def _path(self, request: Body) -> Path:
        return self._folder / f"{request['ask']}-{digest(request)[:32]}.json"


_PERSONAL = ("author", "team")
