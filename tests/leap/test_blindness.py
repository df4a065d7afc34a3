"""Nothing predicted reaches an evaluator, whether the policy or a language model plays it."""

import json
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.advice import Advice
from aqua_kit.agents.leap.guidance import AlphaGuidance, Channels, MetricGuidance
from aqua_kit.agents.llm.record import Reply
from aqua_kit.agents.llm.settings import Endpoint, Llm
from aqua_kit.errors import ProtocolError
from aqua_kit.ledger.journal import Ledger
from aqua_kit.stages.leap import crew_for
from tests.leap.loops import LENIENT, Scripted, one_leap, settings_of
from tests.llm.server import PROPOSAL


class Parrot:
    """Stands in for the client. As a miner it repeats all that it was told, wherever its reply has room."""

    settings = Llm(models={"parrot": Endpoint(url="http://127.0.0.1/v1", model="parrot")})

    def __init__(self):
        self.requests, self.overrides, self.unanswered = [], {}, set()

    def reply(self, name, request):
        self.requests.append(request)
        task, facts = task_of(request), json.loads(request["messages"][1]["content"])
        told = json.dumps(facts.get("instruction") or facts.get("proposal", {}).get("reason") or facts.get("guidance"))
        opinion = {"severity": "none", "finding": "Sound.", "guidance": {}}
        answers = {
            "Proposal": PROPOSAL | {"reason": told[:600], "mechanism": told[:80]},
            "Formulas": {"formulas": [f"ts_mean(returns, {3 + request['seed'] % 40})", told[:600]]},
            "Recipe": {"propose": "ic * ir", "weights": {}, "breadth": 2, "max_correlation": 0.9},
            "Advice": {"alpha": {"explore": 0.5}, "metric": {"breadth": 2}},
            "AlphaOpinion": opinion | {"vetoes": []},
            "MetricOpinion": opinion,
        }
        return Reply(request=request, text=json.dumps((answers | self.overrides)[task]), truncated=False, tokens=1)


def task_of(request):
    return request["response_format"]["json_schema"]["name"]


@pytest.fixture(scope="module")
def played(crew, store, pool):
    client, roles = Parrot(), dict.fromkeys(dict(crew.settings.roles), "parrot")
    models = crew_for(store, pool, settings_of(**LENIENT, roles=roles), Mining(), 0, client)
    return SimpleNamespace(crew=models, client=client)


def marked(low):
    """Numbers with more digits than any score, so that none can turn up by chance."""
    return st.integers(10**9, 10**10 - 1).map(lambda n: float(f"{low}{n}7"))


@settings(derandomize=True, max_examples=8, deadline=None, database=None)
@given(
    note=st.uuids().map(lambda it: f"mark{it.hex}"),
    numbers=st.tuples(marked("0.4"), marked("30."), marked("0.8"), marked("0.9"), marked("0.0"), marked("1.")),
    by_models=st.booleans(),
)
def test_marked_forecast_values_reach_no_evaluator(start, crew, played, note, numbers, by_models):
    explore, complexity, limit, confidence, uncertainty, saving = numbers
    alpha = AlphaGuidance(explore=explore, complexity=complexity, note=note)
    metric = MetricGuidance(max_correlation=limit, note=note)
    channels = Channels(alpha_advice=alpha, alpha_brief=alpha, metric_advice=metric, metric_brief=metric)
    forecaster = Scripted(
        channels, yields={note: saving}, confidence=confidence, uncertainty=uncertainty, saving=saving, skills=[note]
    )
    judges = replace(crew, alpha_panel=played.crew.alpha_panel, metric_panel=played.crew.metric_panel)
    played.client.requests.clear()
    # The later steps act on a state that holds the forecast.
    history, ledger = one_leap(start, played.crew if by_models else judges, forecaster, then=2)
    assert [step.ordinary for step in history.steps[-3:]] == [False, False, True]

    prompts = [json.dumps(it) for it in played.client.requests if task_of(it).endswith("Opinion")]
    views = [packet.line() for role in m.EVALUATORS for packet in ledger.view(role)]
    everything = "".join(packet.line() for packet in ledger.packets)
    assert len(prompts) == 3 * len(m.EVALUATORS)
    for mark in [note, *map(str, numbers)]:
        assert mark in everything
        assert not [text for text in prompts + views if mark in text]
    assert by_models == any(note in json.dumps(it) for it in played.client.requests)


def test_an_evaluator_cannot_tell_a_leap_from_an_ordinary_cycle(start, crew):
    advice = Advice(alpha=AlphaGuidance(explore=0.75), metric=MetricGuidance(breadth=2))
    crew = replace(crew, reporter=SimpleNamespace(origin="policy", advise=lambda *_: advice))
    channels = Channels(alpha_advice=advice.alpha, metric_advice=advice.metric)
    leapt, plain = (one_leap(start, crew, Scripted(channels, confidence=it)) for it in (0.9, 0.0))
    assert (leapt[0].steps[-1].ordinary, plain[0].steps[-1].ordinary) == (False, True)
    for role in m.EVALUATORS:
        one, other = (
            [it.model_dump(exclude={"hash", "previous"}) for it in run[1].view(role)] for run in (leapt, plain)
        )
        assert one == other


@pytest.mark.parametrize("role", m.EVALUATORS)
def test_a_speculative_packet_for_an_evaluator_is_never_stored(start, role):
    forecast = m.AlphaForecast(parent="", horizon=2, advice=AlphaGuidance(), brief=AlphaGuidance())
    with closing(Ledger(m.PROTOCOL, earlier=start.packets)) as ledger:
        transaction, dossier = ledger.begin("t"), ledger.view(role)[0]
        with pytest.raises(ProtocolError, match="No route"):
            transaction.send(m.PREDICTOR, role, forecast, speculative=True)
        transaction.packets.append(dossier.model_copy(update={"address": "t#0", "speculative": True}))
        for store in (ledger.commit, ledger.roll_back):
            with pytest.raises(ProtocolError, match="may not see a speculative"):
                store(transaction)
        assert ledger.packets == start.packets


def test_no_model_is_shown_a_score_from_valid(start, played):
    played.client.requests.clear()
    history, _ = one_leap(start, played.crew, Scripted(confidence=0.0), then=1)
    origins = {it.sender: it.origin for it in history.steps[-1].packets}
    assert {origins[it] for it in (m.REPORTER, m.ALPHA_MINER, m.METRIC_MINER, *m.EVALUATORS)} == {"model:parrot"}
    on_valid = [it.body["ic"] for step in history.steps for it in step.packets if it.body.get("split") == "valid"]
    on_valid += [member.valid_ic for member in history.state.library.values()]
    shown = json.dumps(played.client.requests)
    assert not [ic for ic in on_valid if f"{ic}," in shown or f"{ic}}}" in shown]


@pytest.mark.parametrize(
    ("task", "answer", "fault"),
    [
        ("AlphaOpinion", {"severity": "none", "finding": "", "guidance": {}, "vetoes": ["nobody"]}, "L3"),
        ("MetricOpinion", "fine", "L3"),
        ("Formulas", {"formulas": ["ts_delay(close, -1)"]}, "L2"),
        ("Recipe", {"propose": "test_sharpe", "weights": {}, "breadth": 1, "max_correlation": 1}, None),
        ("Advice", {"alpha": {"windows": 9}}, None),
    ],
)
def test_a_model_that_answers_badly_is_put_on_record_and_the_loop_goes_on(
    start, played, monkeypatch, task, answer, fault
):
    monkeypatch.setattr(played.client, "overrides", {task: answer})
    history, ledger = one_leap(start, replace(played.crew, settings=settings_of(tolerance=1)), Scripted(), then=2)
    outcome = history.steps[3].outcome
    assert (outcome.fault and outcome.fault.gate) == fault
    assert any(it.body["rejected"] for it in ledger.packets if it.kind == "exchange")
    assert history.state.cycle > start.history.state.cycle
