from collections import Counter

import pytest

from aqua_kit.agents.models import messages as m
from aqua_kit.agents.models.knowledge import Knowledge, Variant
from aqua_kit.agents.models.policy import PolicyProposer
from aqua_kit.agents.models.settings import Training
from aqua_kit.forecast.network.config import LearningCurve
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.scores import ModelScore


def store(base="hybrid"):
    knowledge = Knowledge()
    knowledge.charter = m.Charter(
        seal="", seed=0, settings=Training(base=base), sandbox=None, steps=100, leaking_fields=[]
    )
    return knowledge


def add(knowledge, parent, diff, ic, best_step=50, seeds=()):
    number = len(knowledge.variants) + 1
    course = LearningCurve(curve={best_step: ic}, best_step=best_step, failure=None)
    knowledge.variants[number] = Variant(
        number,
        m.Hypothesis(parent=parent, diff=diff, reason="."),
        knowledge.config(parent).changed(diff),
        "policy",
        m.Result(variant=number, course=course, parameters=1, weights=""),
        ModelScore(variant=number, ic=ic, t=0, ts_ic=None, r2=None, target_ics=seeds),
    )
    return knowledge


def propose(knowledge, seed):
    return PolicyProposer(seed, True, True, True).propose(Transaction("a", m.PROTOCOL), knowledge)


def widths(knowledge):
    return Counter(propose(knowledge, seed).diff.get("arch.width") for seed in range(80))


def test_an_early_peak_calls_for_less_and_a_late_one_for_more():
    early, late = (widths(add(store(), 0, {}, 0.05, best_step)) for best_step in (10, 100))
    assert early[16] > early[48] and late[48] > late[16]


def test_a_change_that_paid_is_pressed_further():
    def lower_rates(ic):
        knowledge = add(add(store(), 0, {}, 0.05), 1, {"optim.lr": 0.004}, ic)
        proposals = [propose(knowledge, seed) for seed in range(80)]
        assert {it.parent for it in proposals} == {knowledge.winner.number}
        return sum(it.diff.get("optim.lr", 1) < 0.004 for it in proposals)

    assert lower_rates(0.06) > 3 * lower_rates(0.04)


def test_a_variant_must_win_by_more_than_the_noise_between_seeds():
    """Seeds differ by 0.01, so a difference of two means has a standard error of 0.0082."""
    knowledge = add(store(), 0, {}, 0.1, seeds=(0.04, 0.05, 0.06))
    add(knowledge, 1, {"optim.lr": 0.1}, 0.9, seeds=(0.056, 0.066, 0.076))
    assert [it.number for it in knowledge.ranking] == [1, 2]
    add(knowledge, 1, {"optim.lr": 0.2}, 0, seeds=(0.057, 0.067, 0.077))
    assert [it.number for it in knowledge.ranking] == [3, 2, 1]


@pytest.mark.parametrize("base", ["mlp", "hybrid"])
def test_every_proposal_is_sound_new_and_within_the_work_limit(base):
    knowledge = add(store(base), 0, {}, 0)
    for step in range(1, 30):
        hypothesis = propose(knowledge, step)
        assert not knowledge.has_tried(knowledge.config(hypothesis.parent).changed(hypothesis.diff))
        add(knowledge, hypothesis.parent, hypothesis.diff, step / 100, best_step=step * 37 % 100)
    assert max(it.config.work for it in knowledge.variants.values()) <= 1.6 * knowledge.config(0).work
