import os

import pytest

from aqua_kit.agents.llm import client
from aqua_kit.agents.llm.providers import PROVIDERS
from tests.llm.server import KEY, Server


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Whatever keys and commands the developer has set, no test uses them."""
    keys = [it.key_env for it in PROVIDERS.values() if it.key_env]
    for name in keys + [name for name in os.environ if name.startswith("AQUA_KIT_")]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(client, "PAUSE", 0.001)


@pytest.fixture
def server(offline, monkeypatch):
    monkeypatch.setenv("AQUA_KIT_API_KEY", KEY)
    yield (server := Server())
    server.stop()
