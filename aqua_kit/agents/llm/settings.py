"""The `llm` block of `params.yaml`."""

import re
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, StrictBool, StrictInt, field_validator, model_validator

from aqua_kit.agents.llm.providers import COMMAND, PROVIDERS, Provider, provider_at
from aqua_kit.errors import suggest
from aqua_kit.storage import Record

POLICY = "policy"
"""What a role is set to when no language model plays it."""
WHO_PLAYS = "Who does each job: `policy` (built-in rules), or the name of a model under llm.models"
_NAMES = (*PROVIDERS, COMMAND)


class Endpoint(Record):
    provider: str | None = Field(
        None, description=f"One of {', '.join(_NAMES)}. Null for any other server, with its url"
    )
    model: str = Field(
        min_length=1, description="The provider's name for the model. With `provider: command`, any label"
    )
    url: str | None = Field(None, description="Base URL, such as `http://127.0.0.1:8080/v1`. Null: the provider's own")
    key_env: str | None = Field(
        None,
        pattern=r"^[A-Z_][A-Z0-9_]*$",
        description="Environment variable with the API key. Null: the provider's usual one, or AQUA_KIT_API_KEY",
    )
    temperature: float | None = Field(None, ge=0, le=2, description="Sampling temperature. Null: the server's default")
    max_reply_tokens: StrictInt | None = Field(
        None, ge=16, description="Longest reply in tokens, including reasoning. Null: the provider's default"
    )
    json_schema: StrictBool = Field(
        True, description="Ask the server to enforce the reply's JSON schema. Set false if it refuses"
    )

    @model_validator(mode="before")
    @classmethod
    def _holds_no_command(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and COMMAND in keys:
            raise ValueError(
                "params.yaml may not hold a command, or replaying someone else's study would run it. Write "
                f"`provider: command`, and put the command in the environment variable {command_variable('NAME')}"
            )
        return keys

    @field_validator("provider")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name is not None and name not in _NAMES:
            raise ValueError(
                f"It should be one of {', '.join(_NAMES)}.{suggest(name.lower(), _NAMES)} "
                "For any other server, give its url and no provider"
            )
        return name

    @field_validator("url")
    @classmethod
    def _is_plain_http(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("It should start with http:// or https://")
        if parts.password or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
            raise ValueError("params.yaml is published, so keep secrets out of the URL and use key_env")
        return url

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.provider == COMMAND and self.url:
            raise ValueError("A command has no url")
        if self.provider != COMMAND and not (self.url or self.dialect.url):
            azure = "Azure needs your resource's url, as in https://NAME.openai.azure.com"
            raise ValueError(azure if self.provider else "It needs a provider or a url")
        return self

    @property
    def dialect(self) -> Provider:
        return PROVIDERS.get(self.provider or "") or provider_at(self.url or "")

    @property
    def key_variable(self) -> str:
        return self.key_env or (self.provider and self.dialect.key_env) or "AQUA_KIT_API_KEY"

    @property
    def reply_tokens(self) -> int:
        return self.max_reply_tokens or self.dialect.reply_tokens


def command_variable(name: str) -> str:
    """It follows from the model's name under `llm.models`, so that a study can't choose a variable such as SHELL."""
    return "AQUA_KIT_COMMAND_" + re.sub(r"[^A-Z0-9]", "_", name.upper())


class Llm(Record):
    models: dict[str, Endpoint] = Field(
        {}, description="Models by a name of your choice, as {NAME: {provider: ..., model: ...}}"
    )
    max_calls: StrictInt = Field(
        10_000, ge=0, description="Most requests that the study may send, in total. 0 only replays recorded replies"
    )
    max_tokens: StrictInt = Field(50_000_000, ge=0, description="Most tokens that the study may use, in total")
    timeout: float = Field(600.0, gt=0, description="Seconds to wait for a reply")
    retries: StrictInt = Field(
        4, ge=0, le=20, description="Retries of a request after a timeout, rate limit or server error"
    )
    repairs: StrictInt = Field(
        2, ge=0, le=10, description="Times that an invalid reply is sent back for correction before it is dropped"
    )

    @property
    def asking(self) -> dict[str, Any]:
        """The keys that change what is asked. A search resumes where it stopped after a change of any other."""
        shaping = {"model", "temperature", "json_schema"}
        return self.model_dump(mode="json", include={"repairs": True, "models": {"__all__": shaping}})
