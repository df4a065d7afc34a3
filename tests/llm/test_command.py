import json
import shlex
import sys

import psutil
import pytest

from aqua_kit.agents.llm import command
from aqua_kit.errors import ModelError
from tests.llm.asking import ask, replies

ENDPOINT, VARIABLE = {"provider": "command", "model": "agent"}, "AQUA_KIT_COMMAND_MY_MODEL"
ANSWER = """print('{"alpha": {}, "metric": {"breadth": 3}}')"""


@pytest.fixture
def agent(tmp_path, monkeypatch):
    def agent(code):
        (script := tmp_path / "my agent.py").write_text(f"import json, os, subprocess, sys, time\n{code}")
        monkeypatch.setenv(VARIABLE, shlex.join([sys.executable, "-S", str(script)]))

    return agent


def test_a_command_answers_and_a_replay_runs_nothing(agent, tmp_path, monkeypatch):
    agent(ANSWER)
    first = ask(tmp_path, ENDPOINT)
    agent("sys.exit(1)")
    assert (first.metric.breadth, ask(tmp_path, ENDPOINT)) == (3, first)
    monkeypatch.delenv(VARIABLE)
    assert ask(tmp_path, ENDPOINT) == first
    assert "agent.py" not in replies(tmp_path)[0].read_text()


def test_a_study_cannot_choose_what_is_run(agent, tmp_path, monkeypatch):
    agent(ANSWER)
    monkeypatch.setenv("OTHER", f"touch {tmp_path / 'ran'}")
    monkeypatch.delenv(VARIABLE)
    with pytest.raises(ModelError, match=f"played by a command. Put yours in {VARIABLE}"):
        ask(tmp_path, ENDPOINT | {"model": f"touch {tmp_path / 'ran'}", "key_env": "OTHER"})
    assert not (tmp_path / "ran").exists()


def test_text_reaches_it_on_its_input_alone_and_it_is_told_nothing_of_the_study(agent, tmp_path, monkeypatch):
    hostile, seen = f"$(touch {tmp_path}/ran); `touch {tmp_path}/ran` é", tmp_path / "seen.txt"
    agent(
        "text = sys.stdin.buffer.read().decode()\n"
        f"json.dump([text, sys.argv[1:], os.listdir(), dict(os.environ)], open({str(seen)!r}, 'w'))\n"
        f"{ANSWER} if 'be used' in text else print({hostile!r})"
    )
    for name in ("AQUA_KIT_BRAIN_PASSWORD", "DVC_ROOT", "PWD"):
        monkeypatch.setenv(name, "not for the agent")
    assert ask(tmp_path, ENDPOINT, {"goal": hostile})
    text, arguments, files, variables = json.loads(seen.read_text())
    assert (text.count(hostile), arguments, files) == (2, [], [])
    assert "not for the agent" not in variables.values()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("code", "says"),
    [
        (f"{ANSWER}; sys.exit('Please log in')", "ended with status 1: Please log in"),
        ("pass", "in 3 tries: its reply was empty"),
        ("while True: print('y' * 9999)", "printed more than 1 MB"),
    ],
)
def test_a_failing_command_stops_with_the_cause(agent, tmp_path, monkeypatch, code, says):
    monkeypatch.setattr(command, "_MAX_OUTPUT", 2**20)
    agent(code)
    with pytest.raises(ModelError, match=says):
        ask(tmp_path, ENDPOINT)
    assert replies(tmp_path) == []


@pytest.mark.parametrize(("text", "says"), [("absent-agent -p", "no such program"), ("a 'b", "No closing quotation")])
def test_a_mistyped_command_is_named(tmp_path, monkeypatch, text, says):
    monkeypatch.setenv(VARIABLE, text)
    with pytest.raises(ModelError, match=says):
        ask(tmp_path, ENDPOINT)


def test_a_command_that_hangs_is_ended_with_what_it_started(agent, tmp_path):
    agent(
        "child = subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(60)'])\n"
        f"print(child.pid, file=open({str(tmp_path / 'pid')!r}, 'w'), flush=True); time.sleep(60)"
    )
    with pytest.raises(ModelError, match="more than llm.timeout"):
        ask(tmp_path, ENDPOINT, timeout=3, retries=0)
    children = [it for it in psutil.process_iter() if it.pid == int((tmp_path / "pid").read_text())]
    assert all(it.status() == psutil.STATUS_ZOMBIE for it in psutil.wait_procs(children, timeout=1)[1])
