import json
import re

import numpy as np
import pytest

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.llm.client import Client
from aqua_kit.agents.llm.model import Exchange
from aqua_kit.agents.llm.record import Recorder
from aqua_kit.agents.llm.settings import Llm
from aqua_kit.errors import ModelError
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.ledger.chain import bodies, read_ledger
from aqua_kit.runtime.folder import PACKAGE
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from tests.llm.server import KEY, PROPOSAL, completion, task_of
from tests.markets import ohlcv
from tests.studies import bare_study, contents, sealed, search

FRAME = ohlcv(600, 20, reversal=0.2)
EVERY_ROLE = {"plan": "big", "propose": "big", "review": "small"}
ONE = {"runs": 1, "pipelines": 1, "candidates": 4, "roles": {"propose": "big"}}
SEVERAL = {"runs": 2, "pipelines": 3, "candidates": 4, "roles": EVERY_ROLE}
BUSY = (429, "{}", {"Retry-After": "0.01"})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return sealed(tmp_path_factory.mktemp("store"), FRAME, label={"horizon": 1})


def models(server):
    return {name: {"url": server.url, "model": f"{name}-model"} for name in ("big", "small")}


@pytest.fixture
def ask(store, server, tmp_path):
    def ask(settings=ONE, folder="replies", journal=None, **llm):
        llm = Llm.model_validate({"models": models(server)} | llm)
        return search(store, client=Client(llm, Recorder(tmp_path / folder, llm)), journal=journal, **settings)

    return ask


def rejections(packets):
    return [exchange.rejected for exchange in bodies(packets, Exchange) if exchange.rejected]


def test_models_play_every_role(ask, server):
    research, packets = ask(SEVERAL)
    origins = {packet.kind: packet.origin for packet in packets}
    assert [origins[kind] for kind in ("plan", "proposal", "review")] == [
        "model:big-model",
        "model:big-model",
        "model:small-model",
    ]
    plan = research.plans[0]
    assert (max(plan.focus, key=plan.focus.get), plan.events[0]) == ("lottery", "new_low")
    assert research.pool
    assert research.beliefs["overreaction"].confidence > 0.5
    assert research.reviews[1].warnings[-1].note == "<b>Why</b> this window?"
    assert "would read a later bar" in research.artifacts[1].rejected[0].reason
    pooled = research.artifacts[research.pool[0]].formula
    assert any(f"ts_delta({pooled}, 3)" in packet.body["formula"] for packet in packets if packet.kind == "trial")
    assert server.keys == {f"Bearer {KEY}"}


def test_a_replay_needs_no_server_and_no_key(ask, server, monkeypatch):
    packets = ask(SEVERAL)[1]
    server.stop()
    monkeypatch.delenv("AQUA_KIT_API_KEY")
    assert ask(SEVERAL, max_calls=0)[1] == packets


@pytest.mark.parametrize(
    "dress",
    [
        "```json\n{}\n```",
        "Sure: {} I hope that helps.",
        "<think>a {{ b</think>{}",
        "I weighed {{a, b}}.\n```\n{}\n```\nDone {{}}",
    ],
)
def test_a_fenced_reply_needs_no_repair(ask, server, dress):
    server.script = [completion(dress.format(json.dumps(PROPOSAL)))]
    research, packets = ask()
    assert (rejections(packets), research.outcomes[1].mechanism) == ([], "overreaction")


BAD_REPLIES = [
    (completion(json.dumps(PROPOSAL)[:50], "length"), "cut off"),
    (completion("Show me the holdout first."), "Invalid JSON"),
    (completion('{"idea": "buy"}'), "mechanism: Field required"),
    (completion(json.dumps(PROPOSAL | {"split": "holdout"})), "split: Extra inputs"),
    (completion(json.dumps(PROPOSAL | {"fields": ["gossip"]})), "no field gossip"),
    (completion(json.dumps(PROPOSAL | {"family": "basis"})), "belongs to the family basis"),
]


@pytest.mark.parametrize(("reply", "says"), BAD_REPLIES)
def test_a_bad_reply_is_sent_back_with_its_fault(ask, server, reply, says):
    server.script = [reply]
    research, packets = ask()
    [fault] = rejections(packets)
    assert says in fault
    assert fault in server.requests[1]["messages"][-1]["content"]
    assert 1 in research.artifacts


def test_drafts_that_all_miss_the_proposal_are_sent_back(ask, server):
    server.script = [None, completion('{"formulas": ["ts_mean(volume, 5)", "nonsense"]}')]
    research, packets = ask()
    assert rejections(packets) == ["ts_mean(volume, 5) does not measure the proposal: it should read one of returns."]
    assert 1 in research.artifacts


def test_pipelines_in_flight_start_from_different_ideas(ask, server):
    ask(ONE | {"pipelines": 3})
    facts = [json.loads(it["messages"][1]["content"]) for it in server.requests if task_of(it) == "Proposal"]
    assert len({tuple(it["suggested_mechanisms"]) for it in facts}) == 3


def test_repairs_are_bounded_and_the_run_goes_on(ask, server):
    server.script = [completion("no")] * 3 + [None] + [completion('{"formulas": ["ts_mean(close, 1e9)"]}')] * 3
    research, packets = ask(ONE | {"pipelines": 3, "in_flight": 1})
    assert len(rejections(packets)) == 6
    assert [outcome.reason for outcome in research.outcomes.values()] == [
        "no usable proposal",
        "no usable formula",
        "admitted",
    ]


def test_a_rejected_plan_or_review_is_said_to_be(ask, server):
    server.script = [completion("no")] * 2
    research, _ = ask(ONE | {"roles": {"plan": "big", "review": "big"}}, repairs=0)
    assert "plan was rejected" in research.plans[0].instruction
    assert "no usable reply" in research.reviews[1].warnings[-1].note


@pytest.mark.parametrize(
    "fault",
    [
        BUSY,
        (503, "busy", {"Retry-After": "0"}),
        "hang",
        "drop",
        (200, "<html>", {}),
        (200, "{}", {}),
        completion(None),
        completion("", "length"),
        completion("<think>so", "length"),
        completion('{"mech', "error"),
        (200, '{"error": {"code": 502}}', {}),
    ],
)
def test_a_passing_fault_is_retried_and_leaves_no_mark(ask, server, fault):
    clean = ask(folder="clean")[1]
    server.script = [fault]
    assert ask(timeout=2 if fault == "hang" else 60)[1] == clean


def test_a_dead_endpoint_stops_the_run_and_no_answer_is_paid_for_twice(ask, server, tmp_path):
    clean, calls = ask(SEVERAL, folder="clean")[1], len(server.requests)
    server.script, server.requests = [None] * 7 + [BUSY] * 99, []
    with pytest.raises(ModelError, match="no reply in 2 tries: HTTP 429.*Repeat the command"):
        ask(SEVERAL, journal=tmp_path / "journal", retries=1)
    server.script, server.requests = [], []
    assert ask(SEVERAL, journal=tmp_path / "journal")[1] == clean
    assert len(server.requests) == calls - 7
    server.stop()
    with pytest.raises(ModelError, match="the connection failed"):
        ask(folder="other", retries=0)


def test_a_refusal_stops_at_once_and_never_shows_the_key(ask, server):
    server.script = [(401, json.dumps({"error": f"{KEY} is wrong"}), {})]
    with pytest.raises(ModelError, match=r"\[key\] is wrong.*valid key in AQUA_KIT_API_KEY"):
        ask()
    assert len(server.requests) == 1


def test_the_call_after_the_cap_is_never_sent_even_after_a_resume(ask, server, tmp_path):
    for _ in range(2):
        with pytest.raises(ModelError, match="sent 5 calls. Raise llm.max_calls"):
            ask(SEVERAL, journal=tmp_path / "journal", max_calls=5)
        assert len(server.requests) == 5


def test_the_token_cap_counts_the_reply_that_may_come(ask, server):
    with pytest.raises(ModelError, match="Raise llm.max_tokens"):
        ask(max_tokens=2_000)
    assert server.requests == []


def test_prompts_hold_no_symbol_or_date_and_do_not_depend_on_test_or_holdout(server, tmp_path):
    noisy = FRAME.copy()
    later = noisy.index >= len(noisy) * 0.65
    noisy.loc[later, "open":"close"] *= np.random.default_rng(0).uniform(0.5, 2, (later.sum(), 1))
    prompts = []
    for name, frame in {"real": FRAME, "noisy": noisy}.items():
        settings = SEVERAL | {"pipelines": 6, "goal": "Why did S0003 fall on 2016-03-01?"}
        study = bare_study(tmp_path / name, frame, label={"horizon": 1}, mine=settings, llm={"models": models(server)})
        (study / "research/readings").mkdir()
        (study / "research/readings/mine.md").write_text("Remember S0007 in 2015.")
        server.requests = []
        server.script = [completion(json.dumps({"instruction": f"I saw {KEY}", "mechanisms": [], "events": []}))]
        seal(study)
        mine(study)
        prompts.append(sorted(json.dumps(request["messages"]) for request in server.requests))
    assert prompts[0] == prompts[1]
    text = "\n".join(prompts[0])
    assert "Remember [symbol] in [date]." in text
    assert not re.search(r"S00\d\d|201\d-\d\d|holdout|\"test\\\"", text)
    assert not any(KEY.encode() in data for data in contents(study).values())
    assert bodies(read_ledger(study / "results/mine/ledger.jsonl"), m.Plan)[0].instruction == "I saw [key]"


def test_each_role_is_told_what_it_needs(ask, server):
    research, _ = ask(SEVERAL | {"pipelines": 4, "in_flight": 1, "widening": 0.5})
    latest = {}
    for request in server.requests:
        prompt, facts = request["messages"][0]["content"], json.loads(request["messages"][1]["content"])
        reports = facts.get("ancestors") or facts.get("latest_reports")
        if reports:
            latest[task_of(request), "survivors" in facts] = prompt, facts, reports
    assert len(latest) == 5
    for (task, _), (prompt, facts, reports) in latest.items():
        assert "constants: <b>Why</b> this window?" in reports[0]["objections"]
        assert reports[0]["hypothesis"] == PROPOSAL["hypothesis"]
        assert facts["pool"] and all(
            research.artifacts[int(name[1:])].formula == it for name, it in facts["pool"].items()
        )
        needed = [it for it in OPERATORS.values() if f"{it.name}(" in json.dumps(reports)]
        needed += [it for it in OPERATORS.values() if task == "Formulas" and it.family != "group" and not it.symbol]
        assert needed and all(f"{it.usage}: {it.meaning[:10]}" in prompt for it in needed)
    assert "would read a later bar" in json.dumps(latest["Formulas", True][1]["rejected"])


def test_role_prompts_are_short_and_free_of_market_terms():
    prompts = [path.read_text() for path in (PACKAGE / "agents/factors/prompts").iterdir()]
    assert 0 < sum(prompt.count("\n") for prompt in prompts) <= 101
    assert not re.search(r"(?i)stock|equit|option|price|crypto|market|trad(e|ing)|volume|return", " ".join(prompts))
