"""Where each provider serves OpenAI's chat protocol, and which optional parts of a request it takes."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

COMMAND = "command"
"""In place of a provider: a program on this machine."""


@dataclass(frozen=True)
class Provider:
    url: str | None
    key_env: str | None
    """None for a server of the user's own, which may need no key."""
    cap: Literal["max_tokens", "max_completion_tokens"]
    """Its name for the longest reply."""
    response_format: Literal["json_schema", "json_object"] | None
    """The most that all its models take. The schema is in the prompt too, and every reply is validated."""
    reply_tokens: int = 16_000
    """The default cap, with room to reason."""
    seeded: bool = False


def _local(port: int) -> Provider:
    return Provider(f"http://127.0.0.1:{port}/v1", None, "max_tokens", "json_schema", 8_000, seeded=True)


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "max_completion_tokens", "json_schema"),
    "azure": Provider(None, "AZURE_OPENAI_API_KEY", "max_completion_tokens", "json_object"),
    # It takes strict schemas alone, which can't hold a mapping with free keys.
    "anthropic": Provider("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "max_tokens", None),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "max_tokens", "json_object"
    ),
    "mistral": Provider("https://api.mistral.ai/v1", "MISTRAL_API_KEY", "max_tokens", "json_object"),
    "deepseek": Provider("https://api.deepseek.com", "DEEPSEEK_API_KEY", "max_tokens", "json_object"),
    # It hands the request on to any of the others.
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "max_tokens", None),
    "ollama": _local(11434),
    "vllm": _local(8000),
    "llama.cpp": _local(8080),
}
_OTHER = Provider(None, None, "max_completion_tokens", "json_schema", 4_000, seeded=True)


def provider_at(url: str) -> Provider:
    """For an endpoint that names none. A port says nothing of which local server listens on it."""
    host = urlsplit(url).hostname or ""
    if host.endswith(".azure.com"):
        return PROVIDERS["azure"]
    return next((it for it in PROVIDERS.values() if it.key_env and urlsplit(it.url or "").hostname == host), _OTHER)
