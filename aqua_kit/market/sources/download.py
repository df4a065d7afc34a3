"""Download files that have a SHA-256 beside them, through dropped connections and rate limits."""

import re
import threading
from pathlib import Path

import requests

from aqua_kit.errors import DataError
from aqua_kit.storage import file_digest

ATTEMPTS = 6
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 120.0
"""Seconds. Each pause is twice the last, unless the server names one."""
MAX_BYTES = 2**30
_TIMEOUT = 30
_CHUNK = 2**14


class _Passing(Exception):
    """A fault that another attempt may not meet."""

    def __init__(self, reason: str, pause: float | None = None):
        super().__init__(reason)
        self.pause = pause


class Downloader:
    """For several threads at once."""

    def __init__(self, url: str):
        self._url = url.rstrip("/")
        self._local = threading.local()
        self._stopped = threading.Event()

    def stop(self) -> None:
        """End every thread's pauses and transfers. What has arrived is kept for next time."""
        self._stopped.set()

    def fetch(self, name: str, path: Path) -> bool:
        """Make `path` the server's file, unless it is that already. False if the server has none."""
        for count in range(1, ATTEMPTS + 1):
            try:
                return self._attempt(name, path)
            except _Passing as fault:
                reason, pause = str(fault), fault.pause
            except requests.RequestException as fault:
                reason, pause = f"the connection failed ({type(fault).__name__})", None
            pause = FIRST_PAUSE * 2 ** (count - 1) if pause is None else pause
            if pause > LONGEST_PAUSE:
                reason += f", and asks for a wait of {pause:,.0f} s"
            if pause > LONGEST_PAUSE or count == ATTEMPTS or self._stopped.wait(pause):
                break
        raise DataError(f"{name} could not be fetched from {self._url}: {reason}. Repeat the command to resume.")

    def _attempt(self, name: str, path: Path) -> bool:
        # Asked for anew at each attempt, since files get replaced.
        if (checksum := self._checksum(name)) is None:
            return False
        if path.is_file() and file_digest(path) == checksum:
            return True
        draft = path.with_name(f".{path.name}.{checksum[:16]}.part")
        if not (draft.is_file() and file_digest(draft) == checksum) and not self._extend(name, draft):
            return False
        if file_digest(draft) != checksum:
            size = draft.stat().st_size
            draft.unlink()
            raise _Passing("it does not match its checksum" if size else "the reply was empty")
        draft.replace(path)
        return True

    def _checksum(self, name: str) -> str | None:
        with self._get(f"{name}.CHECKSUM", {}) as reply:
            if reply.status_code == 404:
                return None
            stated = re.match(rb"\s*([0-9a-fA-F]{64})\b", next(reply.iter_content(_CHUNK), b""))
        if not stated:
            raise _Passing("its checksum file holds no checksum")
        return stated[1].decode().lower()

    def _extend(self, name: str, draft: Path) -> bool:
        have = draft.stat().st_size if draft.is_file() else 0
        with self._get(name, {"Range": f"bytes={have}-"} if have else {}) as reply:
            if reply.status_code == 404:
                return False
            if reply.status_code == 416:
                return True  # nothing follows, so the checksum decides
            draft.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("ab" if reply.status_code == 206 else "wb") as file:
                for chunk in reply.iter_content(_CHUNK):
                    if file.tell() + (reply.raw.length_remaining or 0) > MAX_BYTES:
                        file.truncate(0)
                        raise DataError(f"{name} is over the limit of {MAX_BYTES >> 20:,} MiB for one download.")
                    if self._stopped.is_set():
                        raise _Passing("it was interrupted")
                    file.write(chunk)
        return True

    def _get(self, name: str, headers: dict[str, str]) -> requests.Response:
        if not hasattr(self._local, "session"):
            self._local.session = requests.Session()
        headers = headers | {"Accept-Encoding": "identity"}  # or a range would count other bytes
        reply: requests.Response = self._local.session.get(
            f"{self._url}/{name}", headers=headers, stream=True, timeout=_TIMEOUT
        )
        status, wait = reply.status_code, reply.headers.get("Retry-After", "")
        if status in (200, 206, 404, 416):
            return reply
        reply.close()
        if status in (408, 429) or status >= 500:
            raise _Passing(f"the server answered {status}", float(wait) if re.fullmatch(r"\d+\.?\d*", wait) else None)
        raise DataError(
            f"{self._url} refused {name} with status {status}. Check --url, and that it serves your region."
        )
