"""The connection to BRAIN: signing in, waiting when told to, and its limits."""

import json
import os
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from aqua_kit.brain import cookies
from aqua_kit.errors import AquaError

URL, EMAIL, PASSWORD = "AQUA_KIT_BRAIN_URL", "AQUA_KIT_BRAIN_EMAIL", "AQUA_KIT_BRAIN_PASSWORD"
"""The address is no parameter, or running a stranger's study could send them the password."""
PAUSE = 1.0
"""Seconds before a further try, where the server names none. It doubles each time."""
PATIENCE = 1_800.0
"""Seconds for which one question may be put off."""
_TRIES, _TIMEOUT, _LONGEST_WAIT = 5, 60.0, 120.0
_INQUIRY_LIFE = 3_600.0
"""Seconds after which an identity check that is still refused is taken to have lapsed."""
_SIGNED_IN = (200, 201)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Unanswered(Exception):
    """A request that may or may not have arrived."""


class Unsent(Unanswered):
    """A request for which no connection was made."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: dict[str, Any] | None
    """None unless it is a JSON object."""

    @property
    def wait(self) -> float:
        """Seconds after which to ask again; 0 if this is the answer."""
        after = self.headers.get("Retry-After", "").strip()
        return float(after) if after.replace(".", "", 1).isdecimal() else 0.0

    @property
    def location(self) -> str:
        """The path alone, so that no reply can send the session's cookie elsewhere."""
        return "/" + urlsplit(self.headers.get("Location", "")).path.lstrip("/")

    @property
    def inquiry(self) -> str | None:
        """Where BRAIN wants to see a person. A POST to the same place then ends the sign-in."""
        if self.headers.get("WWW-Authenticate", "").lower() != "persona" or "Location" not in self.headers:
            return None
        query = urlsplit(self.headers["Location"]).query
        return f"{self.location}?{query}" if query else self.location

    def __str__(self) -> str:
        return f"HTTP {self.status}" + (f", {json.dumps(self.body)[:300]}" if self.body else "")


class Session:
    """Threads may share it. It connects at its first request, and once stopped it sends no more."""

    def __init__(self) -> None:
        self._http: Any = None
        self._url, self._sign_ins, self._lock = "", 0, threading.Lock()
        self._stopped, self._reason = threading.Event(), ""

    def stop(self, reason: str) -> AquaError:
        """End every thread's wait. The first reason given is the one that they all raise."""
        self._reason = self._reason or reason
        self._stopped.set()
        return AquaError(self._reason)

    def ask(self, method: str, path: str, content: object = None, also: tuple[int, ...] = ()) -> Response:
        """The final answer. A POST is repeated only if BRAIN surely did not act on it. `also` are no refusals."""
        deadline, failures, renewed = time.monotonic() + PATIENCE, 0, False
        while time.monotonic() < deadline:
            sign_in = self._sign_in(expired=0)
            try:
                response = self.send(method, path, content)
                if response.status >= 500 or (method, response.status, response.body, response.wait) == _BLANK:
                    raise Unanswered(f"{response}{' with nothing in it' * (response.status == 200)}")
            except Unanswered as fault:
                if method == "POST" and not isinstance(fault, Unsent):
                    raise self.stop(
                        f"POST {path} got no answer: {fault}. BRAIN may have acted on it, so it was not sent again. "
                        "Every reply so far is on record. Repeat the command to send it again and go on."
                    ) from None
                failures = self._rest(failures, fault)
                continue
            if response.status == 401 and not renewed:
                renewed = bool(self._sign_in(expired=sign_in))
                continue
            if response.status == 429 and "DAILY_SIMULATION_LIMIT_EXCEEDED" in str(response.body):
                raise self.stop(
                    "BRAIN's daily limit of simulations is reached. Every reply so far is on record, so repeat the "
                    "command tomorrow."
                )
            if response.status == 429 or (response.status == 200 and response.wait):
                failures, renewed = 0, False
                self._wait(response.wait or 5 * PAUSE)
            elif response.status < 300 or response.status in also:
                return response
            else:
                raise self.stop(f"BRAIN refused {method} {path}: {response}.")
        raise self.stop(f"BRAIN has put off {method} {path} for {PATIENCE / 60:.0f} minutes. Repeat the command later.")

    def send(self, method: str, path: str, content: object = None, auth: tuple[bytes, bytes] | None = None) -> Response:
        """One request, never repeated."""
        import requests  # a replay never needs it
        from urllib3.exceptions import ConnectTimeoutError  # a refused connection is one too

        self._wait(0)
        try:
            reply = self._http.request(
                method, self._url + path, json=content, auth=auth, timeout=_TIMEOUT, allow_redirects=False
            )
        except requests.RequestException as error:
            cause = getattr(next(iter(error.args), None), "reason", None)
            kind = Unsent if isinstance(cause, ConnectTimeoutError) else Unanswered
            raise kind("it timed out" if isinstance(error, requests.Timeout) else "the connection failed") from None
        try:
            body = json.loads(reply.content, parse_constant=lambda _: None)
        except ValueError:
            body = None
        return Response(reply.status_code, reply.headers, body if isinstance(body, dict) else None)

    def _wait(self, seconds: float) -> None:
        if self._stopped.wait(min(seconds, _LONGEST_WAIT)):
            raise AquaError(self._reason)

    def _rest(self, failures: int, fault: Unanswered) -> int:
        if failures + 1 == _TRIES:
            raise self.stop(
                f"{self._url} gave no answer in {_TRIES} tries: {fault}. Nothing is lost. Repeat the command when it "
                "is back."
            )
        self._wait(PAUSE * 2**failures)
        return failures + 1

    def _sign_in(self, expired: int) -> int:
        """Which sign-in is current. Threads that saw the same one expire renew it once between them."""
        with self._lock:
            failures = 0
            while self._sign_ins == expired:
                try:
                    self._authenticate()
                    self._sign_ins += 1
                except Unanswered as fault:
                    failures = self._rest(failures, fault)
            return self._sign_ins

    def _authenticate(self) -> None:
        import requests

        if unset := [name for name in (URL, EMAIL, PASSWORD) if not os.environ.get(name)]:
            raise self.stop(
                "research/brain has no recorded reply to this request. To send it to BRAIN, set these environment "
                f"variables: {', '.join(unset)}."
            )
        self._url, email = self._address(), os.environ[EMAIL].strip()
        kept = cookies.recall(file := cookies.file_of(self._url, email))
        if self._http is None:
            self._http = requests.Session()
            for cookie in kept.cookies:
                self._http.cookies.set(**cookie.model_dump())
            if kept.cookies and not kept.inquiry:
                return

        credentials = os.fsencode(email), os.fsencode(os.environ[PASSWORD])
        response = self._post_credentials(kept.inquiry or "/authentication", credentials)
        if kept.inquiry and response.status not in _SIGNED_IN and response.inquiry in (None, kept.inquiry):
            if response.status in (401, 403) and time.time() < kept.time + _INQUIRY_LIFE:
                raise self._wants_a_person(kept.inquiry)
            response = self._post_credentials("/authentication", credentials)
        if not (response.status in _SIGNED_IN or response.inquiry):
            file.unlink(missing_ok=True)
            # Its body is not shown, as it may repeat the credentials.
            raise self.stop(f"BRAIN refused the sign-in with HTTP {response.status}. Check {EMAIL} and {PASSWORD}.")
        jar = [
            cookies.Cookie(name=it.name, value=it.value or "", domain=it.domain, path=it.path)
            for it in self._http.cookies
        ]
        cookies.keep(file, cookies.SignIn(cookies=tuple(jar), inquiry=response.inquiry, time=time.time()))
        if response.inquiry:
            raise self._wants_a_person(response.inquiry)

    def _post_credentials(self, path: str, credentials: tuple[bytes, bytes]) -> Response:
        response = self.send("POST", path, auth=credentials)
        if response.status == 429 or response.status >= 500:
            self._wait(response.wait)
            raise Unanswered(f"HTTP {response.status} on signing in")
        return response

    def _wants_a_person(self, inquiry: str) -> AquaError:
        return self.stop(
            f"BRAIN asks for an identity check. Open {self._url}{inquiry} in a browser and finish it, then repeat the "
            "command."
        )

    def _address(self) -> str:
        try:
            parts = urlsplit(os.environ[URL].strip())
            plain = parts.hostname and parts.port != 0 and "@" not in parts.netloc and not parts.path.strip("/")
        except ValueError:
            plain = False
        if not plain or parts.scheme not in ("https", *["http"] * (parts.hostname in _LOOPBACK)):
            raise self.stop(f"{URL} should be https:// and a host, with nothing else: the password is sent there.")
        return f"{parts.scheme}://{parts.netloc}"


_BLANK = ("GET", 200, None, 0.0)
"""An empty answer that names no wait. It is tried again a few times, like a server's error."""
