"""Ask a model for a typed answer. A bad reply is sent back a few times, then put on record as rejected."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, ClassVar, Protocol

from pydantic import ValidationError

from aqua_kit.agents.llm.client import Client
from aqua_kit.agents.llm.record import Reply
from aqua_kit.agents.llm.settings import Endpoint
from aqua_kit.errors import AquaError
from aqua_kit.ledger.packets import Body
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.storage import R, digest

MODEL = "model"
_MAX_ECHO = 1_500
"""Characters of a bad reply that go back with the complaint, so that repairs don't fill the context."""


class Exchange(Body):
    kind: ClassVar[str] = "exchange"

    request: str
    """Its hash, which names the recorded reply."""
    reply: str
    """The hash of the reply's text."""
    rejected: str | None
    """Why the reply was of no use."""


@dataclass(frozen=True)
class Model:
    client: Client
    endpoint: Endpoint
    seed: int

    @classmethod
    def named(cls, client: Client | None, seed: int, name: str) -> "Model":
        """The model that has this name under `llm.models`."""
        assert client is not None
        return cls(client, client.settings.models[name], seed)

    @property
    def origin(self) -> str:
        return f"model:{self.endpoint.model}"

    def ask(
        self,
        transaction: Transaction,
        role: str,
        prompt: str,
        facts: dict[str, Any],
        shape: type[R],
        check: Callable[[R], object] = lambda answer: None,
        narrower: Mapping[str, dict[str, Any]] | None = None,
    ) -> R | None:
        """`check` raises an AquaError to send an answer back. None means that every reply was rejected.

        `narrower` has schemas for some keys, tighter than the shape's own. A server that enforces schemas then holds
        a small model to them.
        """
        schema = shape.model_json_schema()
        schema["properties"] |= narrower or {}
        opening = [
            {
                "role": "system",
                "content": f"{prompt}\nReply with one JSON object of this schema:\n{json.dumps(schema)}",
            },
            {"role": "user", "content": json.dumps(facts, ensure_ascii=False)},
        ]
        messages = opening
        for _ in range(self.client.settings.repairs + 1):
            request = self._request(
                messages, shape.__name__, schema, f"{transaction.address}#{len(transaction.packets)}"
            )
            reply = self.client.reply(self.endpoint, request)
            answer, fault = _read(reply, shape, check)
            exchange = Exchange(request=digest(request), reply=digest(reply.text), rejected=fault)
            transaction.send(MODEL, role, exchange, self.origin)
            if answer is not None:
                return answer
            messages = [
                *opening,
                {"role": "assistant", "content": reply.text[:_MAX_ECHO] or "(nothing)"},
                {
                    "role": "user",
                    "content": f"That reply can't be used: {fault} Reply again with the JSON object alone.",
                },
            ]
        return None

    def _request(
        self, messages: list[dict[str, str]], name: str, schema: dict[str, Any], address: str
    ) -> dict[str, Any]:
        """It holds no URL and no key, so a replay needs neither."""
        endpoint = self.endpoint
        request: dict[str, Any] = {"model": endpoint.model, "messages": messages}
        request |= {
            "max_completion_tokens": endpoint.max_reply_tokens,
            "seed": int(digest([self.seed, address])[:7], 16),
        }
        if endpoint.temperature is not None:
            request["temperature"] = endpoint.temperature
        if endpoint.json_schema:
            request["response_format"] = {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}
        return request


class Role(Protocol):
    """A role that is played by the built-in policy or by a model."""

    @property
    def origin(self) -> str:
        """Who plays it, as the ledger records that."""


@dataclass(frozen=True)
class Played:
    """A role that a model plays."""

    model: Model

    @property
    def origin(self) -> str:
        return self.model.origin

    def prompt(self, name: str) -> str:
        """From the folder `prompts` beside the role's module."""
        return (files(self.__module__.rpartition(".")[0]) / "prompts" / f"{name}.md").read_text(encoding="utf-8")


def _read(reply: Reply, shape: type[R], check: Callable[[R], object]) -> tuple[R | None, str | None]:
    # Fences, reasoning and remarks around the object are harmless.
    text = reply.text.rpartition("</think>")[2]
    try:
        answer = shape.model_validate_json(text[max(text.find("{"), 0) : text.rfind("}") + 1])
        check(answer)
    except ValidationError as error:
        if reply.truncated or not text.strip():
            return None, "It was cut off, so be briefer." if reply.truncated else "It was empty."
        faults = (
            f"{'.'.join(map(str, fault['loc']))[:80] or 'reply'}: {fault['msg']}." for fault in error.errors()[:5]
        )
        return None, " ".join(faults)
    except AquaError as error:
        return None, str(error)
    return answer, None
