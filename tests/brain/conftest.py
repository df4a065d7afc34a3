import pytest

from aqua_kit.brain import cookies, session
from tests.brain.server import EMAIL, PASSWORD, Server


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path_factory):
    """Whatever account the developer has set, no test can reach it."""
    for name in (session.URL, session.EMAIL, session.PASSWORD):
        monkeypatch.delenv(name, raising=False)
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setattr(cookies, "user_state_path", lambda name: state / name)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(session, "PAUSE", 0.001)


@pytest.fixture
def server(offline, monkeypatch):
    server = Server()
    for name, value in {session.URL: server.url, session.EMAIL: EMAIL, session.PASSWORD: PASSWORD}.items():
        monkeypatch.setenv(name, value)
    yield server
    server.stop()
