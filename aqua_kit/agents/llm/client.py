"""Get one reply: from the record if it is there, else from the server or the command that plays the model."""

import threading
from collections.abc import Callable
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from aqua_kit.agents.llm.answer import Transient, without_reasoning
from aqua_kit.agents.llm.command import Command
from aqua_kit.agents.llm.providers import COMMAND
from aqua_kit.agents.llm.record import Recorder, Reply, tokens_in
from aqua_kit.agents.llm.server import Server
from aqua_kit.agents.llm.settings import Llm
from aqua_kit.errors import ModelError

PAUSE = 1.0
"""Seconds before a further try, where the server names none. It doubles each time."""
_LONGEST_WAIT = 120.0
_EMPTY_TRIES = 3
"""Fewer than for other faults, since each may cost the whole cap."""


class _Empty(Transient):
    """A reply with nothing in it. It is no answer, so it is never recorded."""


class Client:
    """Threads may share it. Once one call has failed for good, the others stop trying."""

    def __init__(self, settings: Llm, recorder: Recorder):
        self.settings, self.recorder = settings, recorder
        self.unanswered: set[str] = set()
        """The requests, by hash, of questions whose every reply so far was rejected."""
        self.on_reply: Callable[[], object] = lambda: None
        """Called after each reply that was paid for."""
        self._reason, self._stopped = "", threading.Event()

    def reply(self, name: str, request: dict[str, Any]) -> Reply:
        """`name` is the model's under `llm.models`."""
        if recorded := self.recorder.find(request):
            return recorded
        try:
            return self._send_patiently(name, request)
        except ModelError as error:
            raise self.stop(str(error)) from None

    def stop(self, reason: str) -> ModelError:
        """End every thread's wait. The first reason given is the one that they all raise."""
        self._reason = self._reason or reason
        self._stopped.set()
        return ModelError(self._reason)

    def _send_patiently(self, name: str, request: dict[str, Any]) -> Reply:
        endpoint, timeout = self.settings.models[name], self.settings.timeout
        is_command = endpoint.provider == COMMAND
        player = Command(name, timeout, self._stopped) if is_command else Server(name, endpoint, timeout)
        retrying = Retrying(
            retry=retry_if_exception_type(Transient),
            stop=lambda state: stop_after_attempt(self._tries(_fault_of(state)))(state),
            wait=_pause,
            sleep=self._rest,
            reraise=True,
        )
        try:
            return retrying(self._send, player, request, endpoint.reply_tokens)
        except Transient as fault:
            tries, remedy = self._tries(fault), "Repeat the command when it is back"
            if isinstance(fault, _Empty):
                room = f"Raise llm.models.{name}.max_reply_tokens" if fault.billed else f"Check llm.models.{name}"
                remedy = f"{room}, or choose another model, then repeat the command"
            raise ModelError(
                f"{player.address} gave no reply in {tries} {'try' if tries == 1 else 'tries'}: {fault}. "
                f"Nothing is lost. {remedy}."
            ) from None

    def _rest(self, seconds: float) -> None:
        self._stopped.wait(seconds)

    def _tries(self, fault: Transient) -> int:
        tries = self.settings.retries + 1
        return min(tries, _EMPTY_TRIES) if isinstance(fault, _Empty) else tries

    def _send(self, player: Server | Command, request: dict[str, Any], cap: int) -> Reply:
        if self._stopped.is_set():
            raise ModelError(self._reason)
        prompt = tokens_in(request["messages"])
        self.recorder.reserve(prompt + cap)
        try:
            answer = player.send(request)
        except (Transient, ModelError) as fault:
            if not (isinstance(fault, Transient) and fault.billed):
                self.recorder.release(prompt + cap)
            raise
        tokens = answer.tokens or prompt + (cap if answer.truncated else tokens_in(answer.text))
        reply = Reply(request=request, text=answer.text, truncated=answer.truncated, tokens=tokens)
        if has_text := bool(without_reasoning(answer.text)):
            self.recorder.keep(reply)
        self.recorder.release(prompt + cap - tokens)
        self.on_reply()
        if not has_text:
            spent = f"the model spent its cap of {cap:,} tokens on reasoning, and its reply was empty"
            raise _Empty(spent if answer.truncated else "its reply was empty", billed=answer.truncated)
        return reply


def _fault_of(state: RetryCallState) -> Transient:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, Transient)
    return fault


def _pause(state: RetryCallState) -> float:
    asked = _fault_of(state).wait
    return min(PAUSE * 2 ** (state.attempt_number - 1) if asked is None else asked, _LONGEST_WAIT)
