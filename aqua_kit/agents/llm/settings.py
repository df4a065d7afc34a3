"""The `llm` block of `params.yaml`."""

from urllib.parse import urlsplit

from pydantic import Field, StrictBool, StrictInt, field_validator

from aqua_kit.storage import Record

POLICY = "policy"
"""What a role is set to when no language model plays it."""


class Endpoint(Record):
    url: str = Field(description="Base URL, such as `http://127.0.0.1:8080/v1`")
    model: str = Field(min_length=1, description="The server's name for the model")
    key_env: str = Field("AQUA_KIT_API_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$", description="Variable that holds the key")
    temperature: float | None = Field(0.7, ge=0, le=2, description="Null leaves it to the server")
    max_reply_tokens: StrictInt = Field(2_000, ge=16, description="Longest reply")
    json_schema: StrictBool = Field(True, description="Send the reply's schema; turn off if the server refuses it")

    @field_validator("url")
    @classmethod
    def _is_plain_http(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("It should start with http:// or https://")
        if parts.password or parts.query:
            raise ValueError("params.yaml is published, so keep secrets out of the URL and use key_env")
        return url


class Llm(Record):
    models: dict[str, Endpoint] = Field({}, description="Endpoints, by a name that a role can be set to")
    max_calls: StrictInt = Field(2_000, ge=0, description="Requests that the study may send in all; 0 only replays")
    max_tokens: StrictInt = Field(10_000_000, ge=0, description="Tokens that the study may use in all")
    timeout: float = Field(120.0, gt=0, description="Seconds to wait for a reply")
    retries: StrictInt = Field(4, ge=0, le=20, description="Further tries after a timeout, rate limit or server error")
    repairs: StrictInt = Field(2, ge=0, le=10, description="Times a bad reply is sent back before it is rejected")
