"""Send one request to a server, in the form that its provider takes."""

import os
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from pydantic import BaseModel, ValidationError

from aqua_kit.agents.llm.answer import MAX_CHARACTERS, Answer, Transient, excerpt
from aqua_kit.agents.llm.providers import PROVIDERS
from aqua_kit.agents.llm.settings import Endpoint
from aqua_kit.errors import ModelError


class _Fault(BaseModel):
    code: int | str | None = None


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    """Mistral's reasoning models give parts."""


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    error: _Fault | str | None = None


class _Usage(BaseModel):
    total_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: _Fault | str | None = None


class Server:
    def __init__(self, name: str, endpoint: Endpoint, timeout: float):
        self._name, self._endpoint, self._timeout = name, endpoint, timeout
        self.address, self._query = address_of(endpoint)
        self._key = os.environ.get(endpoint.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError(
                f"{endpoint.key_variable} has characters that an API key can't contain. Copy the key again."
            )
        if not self._key and endpoint.provider and endpoint.dialect.key_env:
            raise ModelError(
                f"A reply is not on record, and asking {endpoint.provider} needs a key. Put it in "
                f"{endpoint.key_variable}, then repeat the command."
            )

    def send(self, request: dict[str, Any]) -> Answer:
        import openai  # slow to import, and a replay never needs it

        try:
            with openai.OpenAI(
                base_url=self.address,
                api_key=self._key or "none",
                default_query=self._query,
                default_headers={"api-key": self._key} if self._endpoint.dialect is PROVIDERS["azure"] else None,
                timeout=self._timeout,
                max_retries=0,  # each try must be counted against the caps
            ) as api:
                text = api.chat.completions.with_raw_response.create(**body_of(self._endpoint, request)).text
        except openai.APITimeoutError:
            raise Transient(f"it took more than llm.timeout, {self._timeout:g} s", billed=True) from None
        except openai.APIConnectionError:
            raise Transient("the connection failed") from None
        except openai.APIStatusError as error:
            after = error.response.headers.get("retry-after", "")
            wait = float(after) if after.replace(".", "", 1).isdecimal() else None
            raise self._fault(error.status_code, f"HTTP {error.status_code}", error.response.text, wait) from None
        return self._read(text)

    def _read(self, text: str) -> Answer:
        try:
            completion = _Completion.model_validate_json(text.encode(errors="replace"))
        except ValidationError:
            completion = _Completion()
        choice = next(iter(completion.choices or []), None)
        fault = completion.error or (choice and choice.error)
        if fault or (choice and choice.finish_reason == "error"):
            code = str(fault.code) if isinstance(fault, _Fault) else ""
            raise self._fault(int(code) if code.isdecimal() else 500, "an error inside HTTP 200", text)
        if choice is None:
            raise Transient(f"its answer was not a chat completion: {excerpt(self._without_key(text))}", billed=True)
        content = choice.message.content or ""
        content = content if isinstance(content, str) else "".join(it.text for it in content if it.type == "text")
        tokens = max(completion.usage.total_tokens or 0, 0) if completion.usage else 0
        return Answer(self._without_key(content)[:MAX_CHARACTERS], choice.finish_reason == "length", tokens or None)

    def _fault(self, status: int, what: str, text: str, wait: float | None = None) -> Exception:
        reason = f"{what}, {excerpt(self._without_key(text))}"
        if status in (408, 409, 429) or not 300 <= status < 500:
            return Transient(reason, wait)
        key = f"Put a valid key in {self._endpoint.key_variable}"
        check = f"Check llm.models.{self._name}" + ", and name its provider" * (not self._endpoint.provider)
        remedy = {401: key, 402: "Add credit to the account", 403: key}.get(status, check)
        return ModelError(f"{self.address} refused the request: {reason}. {remedy}, then repeat the command.")

    def _without_key(self, text: str) -> str:
        # A local server's stand-in key, such as "x", is no secret and would match everywhere.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text


def address_of(endpoint: Endpoint) -> tuple[str, dict[str, str]]:
    """The base URL and the query. Consoles show a whole address or a bare host, so those serve too."""
    parts = urlsplit(endpoint.url or endpoint.dialect.url or "")
    path, query = parts.path.rstrip("/").removesuffix("/chat/completions"), dict(parse_qsl(parts.query))
    if not path and endpoint.dialect is PROVIDERS["azure"]:
        path = f"/openai/deployments/{quote(endpoint.model, safe='')}" if query else "/openai/v1"
    elif not path:
        path = urlsplit(endpoint.dialect.url or "").path
    return f"{parts.scheme}://{parts.netloc}{path}", query


def body_of(endpoint: Endpoint, request: dict[str, Any]) -> dict[str, Any]:
    dialect = endpoint.dialect
    body = request | {dialect.cap: endpoint.reply_tokens}
    if not dialect.seeded:
        del body["seed"]
    if (schema := body.pop("response_format", None)) and dialect.response_format:
        body["response_format"] = _portable(schema) if dialect.response_format == "json_schema" else _ANY_OBJECT
    return body


_ANY_OBJECT = {"type": "json_object"}


def _portable(schema: Any) -> Any:
    """Without `propertyNames`, which some versions of vLLM refuse."""
    if isinstance(schema, dict):
        return {key: _portable(value) for key, value in schema.items() if key != "propertyNames"}
    return [_portable(it) for it in schema] if isinstance(schema, list) else schema
