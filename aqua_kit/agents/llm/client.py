"""Get one reply: from the record if it is there, else from the endpoint."""

import os
import threading
from typing import Any

from aqua_kit.agents.llm.record import Recorder, Reply
from aqua_kit.agents.llm.settings import Endpoint, Llm
from aqua_kit.errors import ModelError

_LONGEST_WAIT = 120.0
_MAX_REPLY_CHARACTERS = 200_000


class _Transient(Exception):
    def __init__(self, reason: str, wait: float | None = None):
        super().__init__(reason)
        self.wait = wait


class Client:
    """Threads may share it. Once one call has failed for good, the others stop trying."""

    def __init__(self, settings: Llm, recorder: Recorder):
        self.settings, self._recorder = settings, recorder
        self._failure: ModelError | None = None
        self._stopped = threading.Event()

    def reply(self, endpoint: Endpoint, request: dict[str, Any]) -> Reply:
        if recorded := self._recorder.find(request):
            return recorded
        try:
            return self._send_patiently(endpoint, request)
        except ModelError as error:
            self._failure = self._failure or error
            self._stopped.set()
            raise

    def _send_patiently(self, endpoint: Endpoint, request: dict[str, Any]) -> Reply:
        wait, reason = 0.0, ""
        for attempt in range(self.settings.retries + 1):
            if self._stopped.wait(min(wait, _LONGEST_WAIT)):
                raise ModelError(str(self._failure))
            try:
                return self._send(endpoint, request)
            except _Transient as fault:
                wait, reason = 2.0**attempt if fault.wait is None else fault.wait, str(fault)
        raise ModelError(
            f"{endpoint.url} gave no reply in {self.settings.retries + 1} tries: {reason}. "
            "Nothing is lost. Repeat the command when the server is back."
        )

    def _send(self, endpoint: Endpoint, request: dict[str, Any]) -> Reply:
        import openai  # slow to import, and a replay never needs it

        key = os.environ.get(endpoint.key_env, "").strip()

        def without_key(text: str) -> str:
            # A local server's stand-in key, such as "x", is no secret and would match everywhere.
            return text.replace(key, "[key]") if len(key) >= 8 else text

        reserved = self._recorder.reserve(request, endpoint.max_reply_tokens)
        try:
            with openai.OpenAI(
                base_url=endpoint.url, api_key=key or "none", timeout=self.settings.timeout, max_retries=0
            ) as api:
                completion = api.chat.completions.create(**request)
            choice = completion.choices[0]
            text = without_key((choice.message.content or "")[:_MAX_REPLY_CHARACTERS]).encode(errors="replace").decode()
            tokens = int(getattr(completion.usage, "total_tokens", None) or reserved)
        except openai.APITimeoutError:
            raise _Transient(f"it took more than llm.timeout, {self.settings.timeout:g} s") from None
        except openai.APIConnectionError:
            self._recorder.release(reserved)
            raise _Transient("the connection failed") from None
        except openai.APIStatusError as error:
            self._recorder.release(reserved)
            status, after = error.status_code, error.response.headers.get("retry-after", "")
            reason = f"HTTP {status}, {' '.join(without_key(error.response.text).split())[:300]}"
            if status in (408, 409, 429) or status >= 500:
                raise _Transient(reason, float(after) if after.replace(".", "", 1).isdecimal() else None) from None
            remedy = f"Put a valid key in {endpoint.key_env}" if status in (401, 403) else "Check llm.models"
            raise ModelError(
                f"{endpoint.url} refused the request: {reason}. {remedy}, then repeat the command."
            ) from None
        except (openai.APIError, ValueError, AttributeError, TypeError, IndexError):
            raise _Transient("its answer was not a chat completion") from None
        reply = Reply(request=request, text=text, truncated=choice.finish_reason == "length", tokens=tokens)
        self._recorder.keep(reply)
        self._recorder.release(reserved - tokens)
        return reply
