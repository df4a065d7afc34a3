from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.controller import farthest
from aqua_kit.agents.leap.gate import FORECASTS
from aqua_kit.agents.leap.guidance import AlphaGuidance, Channels, MetricGuidance
from aqua_kit.agents.leap.predictor import Predictor
from aqua_kit.agents.leap.skills import Skills
from aqua_kit.formula.parser import Language
from tests.leap.loops import settings_of

SHORT = m.Fault(gate="L4", reason="the portfolio falls short")


@pytest.fixture
def step(start):
    """Makes steps that differ from a real one in what a test is about."""
    real = replace(start.history.steps[-1], parent=start.history.opening, state=start.history.opening)

    def make(channels=None, horizon=None, fault=None, skills=()):
        leap = horizon and m.Option(horizon=horizon, confidence=0.5, uncertainty=0, saving=1, skills=list(skills))
        outcome = real.outcome.model_copy(update={"leap": leap, "fault": fault, "passes": [2, 4, 6]})
        first = real.packets[0].model_copy(update={"status": "rolled_back" if fault else "committed"})
        return replace(real, packets=[first, *real.packets[1:]], outcome=outcome, channels=channels or Channels())

    return make


def predict(steps, warmup=None):
    history = SimpleNamespace(steps=steps, trajectory=[it for it in steps if it.committed], state=steps[-1].state)
    return Predictor(
        settings_of(warmup=warmup or len(steps), max_horizon=6),
        0,
        Language(["open", "high", "low", "close", "volume", "returns"]).parse,
    ).predict(history, [2, 4, 6])


def test_it_learns_guidance_that_depends_on_the_window_and_the_horizon(step):
    def told(cycle):
        """Breadth changes every two cycles, so repeating the last value is wrong two cycles on."""
        alpha = AlphaGuidance(focus={"basis": 1, "momentum": -1}, explore=0.7, note=f"cycle {cycle}")
        return Channels(alpha_brief=alpha, metric_advice=MetricGuidance(breadth=(1, 1, 3, 3)[cycle % 4]))

    for length, breadths in {40: [1, 3, 1], 42: [3, 1, 3]}.items():
        predictions = predict([step(told(cycle)) for cycle in range(length)])
        alpha, metric = ([shape(**it.bundle[miner]) for it in predictions] for miner, shape in FORECASTS.items())
        assert [it.advice.breadth for it in metric[:2]] == breadths[:2]
        near, far = (it.brief.focus for it in alpha[:2])
        assert near == {"basis": 2, "momentum": -2} and far["basis"] > 2 > -2 > far["momentum"]
        assert alpha[0].brief.explore == pytest.approx(0.7, abs=0.06)
        assert (alpha[0].brief.note, alpha[0].advice) == (f"cycle {length - 1}", AlphaGuidance())


def test_it_learns_its_horizon_from_commits_and_rollbacks(step):
    assert farthest(predict([step()] * 8), settings_of()).option.horizon == 6
    history = [step()] * 8 + [step(horizon=6, fault=SHORT), step(), step(horizon=4)] * 10
    # Beyond the skills' memory, so that the network alone must have learnt it.
    for steps in (history, history + [step(horizon=2)] * 32):
        near, middle, far = (it.option for it in predict(steps))
        assert far.confidence < 0.4 < 0.7 < middle.confidence
        assert far.saving < middle.saving and near.saving < middle.saving


def test_it_repeats_itself_and_leaves_torch_as_it_was(step):
    steps, before = [step()] * 6, (torch.get_rng_state(), torch.get_num_threads())
    assert predict(steps) == predict(steps)
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == torch.get_num_threads()


def test_skills_follow_the_outcomes_of_the_leaps_that_used_them(step):
    forecast = Channels(metric_advice=MetricGuidance(breadth=1))
    assert Skills([step()] * 4).applied(forecast) == (forecast, [])

    once = [step(), step(horizon=2, fault=SHORT), step()]
    held, [diagnosis] = Skills(once).applied(forecast)
    assert (held, diagnosis) == (Channels(), "diagnosis: the portfolio falls short")

    # A skill that fails is dropped, and a pattern of rollbacks spawns another.
    twice = [*once, step(horizon=2, fault=SHORT, skills=[diagnosis]), step()]
    [spawned] = Skills(twice).applied(forecast)[1]
    assert spawned.startswith("trajectory: ")
    records = Skills([*twice, step(horizon=2, skills=[spawned])]).records
    assert [(it.uses, it.successes) for it in (records[diagnosis], records[spawned])] == [(1, 0), (1, 1)]
    assert Skills(twice).calibrated(0.9, 2) == pytest.approx(0.6)
    assert Skills(twice).calibrated(0.9, 4) == 0.9


def test_skills_clear_a_forecast_of_stray_and_disputed_edits(step):
    forecast = Channels(
        alpha_advice=AlphaGuidance(focus={"basis": 4, "other": 1, "momentum": 2}),
        alpha_brief=AlphaGuidance(focus={"momentum": -2}),
    )
    cleared, used = Skills([step()]).applied(forecast)
    assert (cleared, len(used)) == (Channels(alpha_advice=AlphaGuidance(focus={"basis": 4})), 2)
