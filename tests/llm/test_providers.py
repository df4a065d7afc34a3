"""Each provider against a loopback server that acts as it is reported to. None of this reaches a real one."""

import json
import re
from pathlib import Path

import pytest

from aqua_kit.agents.llm.providers import PROVIDERS
from aqua_kit.agents.llm.record import Reply
from aqua_kit.agents.llm.server import address_of, body_of
from aqua_kit.agents.llm.settings import Endpoint, Llm
from aqua_kit.errors import ModelError, SettingsError
from aqua_kit.storage import parse_yaml, read_record, validated
from tests.llm.asking import ask, client_of, replies
from tests.llm.server import KEY, completion, sensible


def refused(status, why):
    return status, json.dumps({"error": {"message": why}}), {}


def format_of(request):
    return request.get("response_format", {}).get("type")


def reasoning(path, headers, request):
    if "max_tokens" in request or request.get("temperature", 1) != 1:
        return refused(400, "Unsupported parameter")
    return completion("", "length") if request["max_completion_tokens"] < 6_000 else None


def azure(path, headers, request):
    if path != "/openai/v1/chat/completions" and not re.fullmatch(
        r"/openai/deployments/m/chat/completions\?api-version=[\w-]+", path
    ):
        return refused(404, "Resource not found")
    return reasoning(path, headers, request) if headers["api-key"] == KEY else refused(401, "Access denied")


def anthropic(path, headers, request):
    strict = request.get("response_format", {}).get("json_schema", {}).get("strict")
    return (
        refused(400, "invalid_request_error")
        if "temperature" in request or (format_of(request) and not strict)
        else None
    )


def gemini(path, headers, request):
    return (
        refused(400, "Unknown name")
        if "seed" in request or "additionalProperties" in str(request.get("response_format"))
        else None
    )


def mistral(path, headers, request):
    if {"max_completion_tokens", "seed"} & set(request):
        return refused(422, "Extra inputs are not permitted")
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "{"}]}
    return completion([thought, {"type": "text", "text": json.dumps(sensible(request))}])


def deepseek(path, headers, request):
    if format_of(request) == "json_schema" or "json" not in json.dumps(request["messages"]).lower():
        return refused(400, "This response_format type is unavailable now")
    return ollama(path, headers, request)


def openrouter(path, headers, request):
    _, fault, _ = anthropic(path, headers, request) or (None, None, None)
    return fault and (200, fault, {})


def ollama(path, headers, request):
    return None if "max_tokens" in request else completion("and so on " * 1_000)


def vllm(path, headers, request):
    return refused(400, "Unimplemented keys") if "propertyNames" in str(request.get("response_format")) else None


ACTS = {it.__name__: it for it in (azure, anthropic, gemini, mistral, deepseek, openrouter, ollama, vllm)}
ACTS |= {"openai": reasoning, "llama.cpp": lambda *_: None}


@pytest.fixture
def at(server, monkeypatch):
    def at(provider, path=""):
        server.act = ACTS[provider]
        if variable := PROVIDERS[provider].key_env:
            monkeypatch.delenv("AQUA_KIT_API_KEY")
            monkeypatch.setenv(variable, KEY)
        return {"provider": provider, "model": "m", "url": server.url.removesuffix("/v1") + path}

    return at


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_name_a_model_and_a_key_are_enough(server, at, tmp_path, provider):
    assert ask(tmp_path, at(provider)).metric.breadth == 2
    assert (len(server.requests), server.keys) == (1, {f"Bearer {KEY}"})


@pytest.mark.parametrize("provider", sorted(ACTS.keys() - {"llama.cpp"}))
def test_each_of_those_servers_would_refuse_a_request_that_ignores_its_ways(server, tmp_path, provider):
    """The test above can fail."""
    careless = {"temperature": 0.7, "max_completion_tokens": 2_000, "seed": 1, "messages": []}
    schema = {"type": "json_schema", "json_schema": {"schema": {"propertyNames": {}}}}
    _, body, _ = ACTS[provider]("/v1/chat/completions", {}, careless | {"response_format": schema})
    assert "error" in body or "and so on" in body


@pytest.mark.parametrize(
    "path",
    [
        "/openai/v1/",
        "/?api-version=2024-10-21",
        "/openai/deployments/m/chat/completions?api-version=2025-01-01-preview",
    ],
)
def test_azure_takes_any_address_that_its_portal_shows(at, tmp_path, path):
    assert ask(tmp_path, at("azure", path))


def test_default_addresses():
    """Without connecting to any."""
    found = {name: address_of(Endpoint(provider=name, model="m"))[0] for name in PROVIDERS if name != "azure"}
    assert found == {
        "openai": "https://api.openai.com/v1",
        "anthropic": "https://api.anthropic.com/v1",
        "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
        "mistral": "https://api.mistral.ai/v1",
        "deepseek": "https://api.deepseek.com",
        "openrouter": "https://openrouter.ai/api/v1",
        "ollama": "http://127.0.0.1:11434/v1",
        "vllm": "http://127.0.0.1:8000/v1",
        "llama.cpp": "http://127.0.0.1:8080/v1",
    }


def test_a_url_alone_is_known_by_its_host_and_keeps_its_key():
    endpoint = Endpoint(url="https://api.mistral.ai/v1", model="m")
    assert body_of(endpoint, {"seed": 1}) == {"max_tokens": 16_000}
    assert endpoint.key_variable == "AQUA_KIT_API_KEY"


def test_settings_and_replies_of_the_first_release_still_serve(server, tmp_path):
    keys = {"key_env": "AQUA_KIT_API_KEY", "temperature": 0.7, "max_reply_tokens": 2000, "json_schema": False}
    assert ask(tmp_path, {"url": server.url, "model": "m"} | keys)
    [request] = server.requests
    assert sorted(request) == ["max_completion_tokens", "messages", "model", "seed", "temperature"]
    assert (request["max_completion_tokens"], request["temperature"]) == (2000, 0.7)
    stored = {"format": 1, "request": request, "text": "{}", "truncated": False, "tokens": 9}
    (tmp_path / "old.json").write_text(json.dumps(stored))
    assert read_record(tmp_path / "old.json", Reply).request == request


def test_the_manual_has_a_sound_example_of_each_provider():
    manual = (Path(__file__).parents[2] / "docs/tasks/language-models.md").read_text(encoding="utf-8")
    blocks = [parse_yaml(it, "") for it in re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)]
    models = [it for block in blocks for it in Llm.model_validate(block["llm"]).models.values()]
    assert {it.provider for it in models} == {*PROVIDERS, "command", None}


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"provider": "Gemeni"}, "Did you mean gemini"),
        ({"provider": "azure"}, "needs your resource's url"),
        ({}, "needs a provider or a url"),
        ({"url": "http://127.0.0.1/v1?api-version=1&key=secret"}, "keep secrets out"),
        ({"command": "anything"}, "may not hold a command.*AQUA_KIT_COMMAND_NAME"),
    ],
)
def test_an_endpoint_that_cannot_work_is_refused(keys, says):
    with pytest.raises(SettingsError, match=says):
        validated(Llm, {"models": {"a": {"model": "m"} | keys}}, "params.yaml")


@pytest.mark.parametrize(("key", "says"), [("", "needs a key. Put it in MISTRAL_API_KEY"), ("“sk”", "Copy the key")])
def test_nothing_is_sent_without_a_sound_key(server, at, tmp_path, monkeypatch, key, says):
    endpoint = at("mistral")
    monkeypatch.setenv("MISTRAL_API_KEY", key)
    with pytest.raises(ModelError, match=says):
        ask(tmp_path, endpoint)
    assert (server.requests, list(tmp_path.iterdir())) == ([], [])


def test_a_cap_spent_on_reasoning_stops_with_the_cause_and_a_higher_one_mends_it(server, at, tmp_path):
    endpoint = at("openai")
    with pytest.raises(ModelError, match="spent its cap of 2,000 tokens.*Raise llm.models.my-model.max_reply_tokens"):
        ask(tmp_path, endpoint | {"max_reply_tokens": 2_000})
    assert (len(server.requests), replies(tmp_path)) == (3, [])
    assert client_of(tmp_path, endpoint).recorder.spent().tokens == 300
    assert ask(tmp_path, endpoint) == ask(tmp_path, endpoint | {"max_reply_tokens": 30_000})
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("response", "tries", "says"),
    [
        ((200, '{"error": {"code": 502, "message": "Provider is down"}}', {}), 5, "inside HTTP 200.*Provider is down"),
        ((200, '{"error": {"code": 402, "message": "No credit"}}', {}), 1, "No credit.*Add credit"),
        ((200, f'{{"error": "{KEY} is busy"}}', {}), 5, r"\[key\] is busy"),
        (completion('{"alpha": {}, "metric": {}}', "error"), 5, "an error inside HTTP 200"),
        (completion(" \n"), 3, "its reply was empty"),
    ],
)
def test_an_error_inside_a_200_is_no_answer(server, at, tmp_path, response, tries, says):
    server.script = [response] * 5
    with pytest.raises(ModelError, match=says):
        ask(tmp_path, at("openrouter"))
    assert (len(server.requests), replies(tmp_path)) == (tries, [])
