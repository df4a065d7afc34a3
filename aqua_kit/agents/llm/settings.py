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
_NAMES = (*PROVIDERS, COMMAND)


class Endpoint(Record):
    provider: str | None = Field(None, description=f"{', '.join(_NAMES)}; null for any other server")
    model: str = Field(min_length=1, description="The provider's name for the model; for a command, any label")
    url: str | None = Field(None, description="Base URL, such as `http://127.0.0.1:8080/v1`; null for the provider's")
    key_env: str | None = Field(
        None,
        pattern=r"^[A-Z_][A-Z0-9_]*$",
        description="Variable that holds the key; null for the provider's own, or else AQUA_KIT_API_KEY",
    )
    temperature: float | None = Field(None, ge=0, le=2, description="Null leaves it to the server")
    max_reply_tokens: StrictInt | None = Field(
        None, ge=16, description="Longest reply, reasoning included; null for the provider's default"
    )
    json_schema: StrictBool = Field(True, description="Ask the server to enforce JSON; turn off if it refuses")

    @model_validator(mode="before")
    @classmethod
    def _holds_no_command(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and COMMAND in keys:
            raise ValueError(
                "A study names no command, or replaying a stranger's would run it. Write `provider: command`, and put "
                f"the command in the variable {command_variable('NAME')}"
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
    models: dict[str, Endpoint] = Field({}, description="Endpoints, by a name that a role can be set to")
    max_calls: StrictInt = Field(10_000, ge=0, description="Requests that the study may send in all; 0 only replays")
    max_tokens: StrictInt = Field(50_000_000, ge=0, description="Tokens that the study may use in all")
    timeout: float = Field(600.0, gt=0, description="Seconds to wait for a reply")
    retries: StrictInt = Field(4, ge=0, le=20, description="Further tries after a timeout, rate limit or server error")
    repairs: StrictInt = Field(2, ge=0, le=10, description="Times a bad reply is sent back before it is rejected")

    @property
    def asking(self) -> dict[str, Any]:
        """The keys that change what is asked. A search resumes where it stopped after a change of any other."""
        shaping = {"model", "temperature", "json_schema"}
        return self.model_dump(mode="json", include={"repairs": True, "models": {"__all__": shaping}})
