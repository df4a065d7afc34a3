from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.controller import Controller, Prediction, farthest
from aqua_kit.agents.leap.gate import Gates
from aqua_kit.agents.leap.guidance import Channels
from aqua_kit.agents.leap.history import LeapHistory
from aqua_kit.agents.leap.panels import PolicyPanellist
from aqua_kit.agents.leap.state import Quality
from aqua_kit.errors import IntegrityError
from aqua_kit.ledger.journal import Ledger
from aqua_kit.sandbox.scores import trials_in
from tests.leap.loops import Scripted, one_leap, settings_of


@pytest.fixture(scope="module")
def leap(start, crew):
    return one_leap(start, crew, Scripted())[0].steps[-1]


@pytest.fixture
def gates(leap, crew):
    return Gates(settings_of(), leap.parent, Quality(0, 0), crew.parse)


def test_a_leap_that_passes_covers_its_horizon_with_one_cycle_of_work(leap, gates):
    assert (leap.committed, leap.outcome.fault, leap.state.cycle - leap.parent.cycle) == (True, None, 4)
    assert leap.cost.agent_calls == 9
    assert gates.consistency(leap.packets) is None


def rolled_back(start, crew, forecaster):
    """The step, once it is shown to have left no trace on the state."""
    history, ledger = one_leap(start, crew, forecaster, then=1)
    step, following = history.steps[-2:]
    assert {packet.status for packet in step.packets} == {"rolled_back"}
    assert following.ordinary and following.state.cycle == start.history.state.cycle + 1
    assert following.parent.hash == LeapHistory(ledger.packets, stop=len(history.steps) - 1).state.hash
    assert following.parent.hash == start.history.state.hash
    assert following.parent.skills == start.history.state.skills != following.state.skills
    with closing(Ledger(m.PROTOCOL, earlier=[*start.packets, *step.packets])) as upto:
        assert upto.state == start.state
    assert history.trials == len(trials_in(ledger.packets))
    return step


def edit(miner, **fields):
    return lambda bundle: bundle | {miner: bundle[miner] | fields}


@pytest.mark.parametrize(
    ("forecaster", "reason"),
    [
        (Scripted(tamper=edit(m.ALPHA_MINER, advice={"explore": 7})), "breaks the schema"),
        (Scripted(tamper=edit(m.METRIC_MINER, brief={"measures": {"luck": 1}})), "breaks the schema"),
        (Scripted(tamper=edit(m.METRIC_MINER, parent="0" * 64)), "made from another state"),
        (Scripted(horizon=1), "covers under two cycles"),
        (Scripted(tamper=edit(m.ALPHA_MINER, horizon=30)), "made for another horizon"),
        (
            Scripted(tamper=lambda it: it | {m.EVALUATORS[0]: it[m.ALPHA_MINER]}),
            "addressed to others than the two miners",
        ),
        (Scripted(tamper=lambda it: {m.ALPHA_MINER: it[m.ALPHA_MINER]}), "addressed to others than the two miners"),
    ],
)
def test_l1_stops_a_bad_bundle_before_it_is_stored_or_any_work_is_done(start, crew, forecaster, reason):
    step = rolled_back(start, crew, forecaster)
    assert step.outcome.fault == m.Fault(gate="L1", reason=reason)
    assert [packet.kind for packet in step.packets] == [m.Outlook.kind, m.Outcome.kind]


def altered(packets, kind, change):
    return [it.model_copy(update={"body": it.body | change(it.body)}) if it.kind == kind else it for it in packets]


def admitting(step, formula):
    member = next(iter(step.parent.library.values())).model_dump(mode="json")
    members = [member | {"trial": member["trial"] | {"formula": formula}}]
    return [*step.packets, step.packets[0].model_copy(update={"kind": m.Admission.kind, "body": {"members": members}})]


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        ("candidates", lambda it: {"formulas": it["formulas"][1:]}, "a factor is not in the alpha output"),
        ("trial", lambda it: {"coverage": 0.0}, "no factor executes"),
        ("recipe", lambda it: {"propose": "holdout_sharpe"}, "a metric was not admissible"),
        ("recipe", lambda it: {"weights": {"min(spread, simplicity)": 1.0}}, "a metric was not admissible"),
        ("selection", lambda it: {"metrics": {"min(spread, simplicity)": 0.9}}, "a metric was not admissible"),
        ("selection", lambda it: {"holdings": []}, "the portfolio is empty"),
        ("selection", lambda it: {"holdings": [*it["holdings"], "f99"]}, "the portfolio holds a foreign factor"),
    ],
)
def test_l2_refuses_outputs_that_disagree(leap, gates, kind, change, reason):
    assert gates.consistency(altered(leap.packets, kind, change)) == m.Fault(gate="L2", reason=reason)


def test_l2_refuses_an_admitted_factor_that_was_not_proposed_or_does_not_execute(leap, gates):
    assert gates.consistency(admitting(leap, "close")).reason == "a factor is not in the alpha output"
    first = leap.read(m.Candidates)[0].formulas[0].formula
    blank = altered(admitting(leap, first), "trial", lambda it: {"coverage": float(it["formula"] != first)})
    assert gates.consistency(blank).reason == "an admitted factor does not execute"


def test_after_l2_fails_no_evaluator_is_called(start, crew):
    step = rolled_back(start, replace(crew, alpha_miner=replace(crew.alpha_miner, count=0)), Scripted())
    assert step.outcome.fault == m.Fault(gate="L2", reason="no factor executes")
    assert not {packet.recipient for packet in step.packets} & set(m.EVALUATORS)


class Objector(PolicyPanellist):
    def __init__(self, role):
        self.role = role

    def report(self, transaction, role, dossier, rng):
        severity = "critical" if role == self.role else "none"
        return super().report(transaction, role, dossier, rng).model_copy(update={"severity": severity})


@pytest.mark.parametrize("role", m.EVALUATORS)
def test_l3_fails_on_one_critical_report_among_clean_ones(start, crew, role):
    strict = replace(crew, settings=settings_of(), alpha_panel=Objector(role), metric_panel=Objector(role))
    step = rolled_back(start, strict, Scripted())
    panel = "alpha" if role in m.ALPHA_EVALUATORS else "metric"
    assert step.outcome.fault == m.Fault(gate="L3", reason=f"the {panel} panel objects")


def test_l3_fails_without_all_six_reports(leap, gates):
    packets = [packet for packet in leap.packets if packet.sender != m.EVALUATORS[4]]
    assert gates.risk(packets) == m.Fault(gate="L3", reason="an evaluator did not report")


def test_l4_asks_for_what_ordinary_cycles_would_reach(gates):
    gates = replace(gates, parent=SimpleNamespace(quality=Quality(0.05, 2.0)))
    assert gates.quality(Quality(0.046, 1.81), 8) is None
    assert gates.quality(Quality(0.044, 3), 2) == m.Fault(gate="L4", reason="the factors fall short")
    assert gates.quality(Quality(0.06, 1.79), 2) == m.Fault(gate="L4", reason="the portfolio falls short")
    rising = replace(gates, pace=Quality(0, 0.04))
    assert [rising.quality(Quality(0.05, 2), horizon) is None for horizon in (2, 4, 6, 8)] == [True, True, False, False]


@pytest.mark.parametrize("split", ["train", "valid"])
def test_l4_goes_by_the_lesser_split(leap, gates, split):
    held = {name: it.model_dump(mode="json") for name, it in leap.parent.composites.items()}

    def fault(**changes):
        body = {name: it | changes if name == split else it for name, it in held.items()}
        return gates.check("L4", [leap.packets[0].model_copy(update={"kind": m.Adoption.kind, "body": body})], 2)

    assert fault() is None
    assert fault(sharpe_net=-9.0).reason == "the portfolio falls short"
    assert fault(ic=-1.0).reason == "the factors fall short"


def test_a_leap_that_falls_short_is_rolled_back_and_its_trials_still_count(start, crew, monkeypatch):
    monkeypatch.setattr("aqua_kit.agents.leap.controller.pace", lambda steps: Quality(0, 9))
    step = rolled_back(start, crew, Scripted())
    assert step.outcome.fault == m.Fault(gate="L4", reason="the portfolio falls short")
    history = LeapHistory([*start.packets, *step.packets])
    assert history.trials - start.history.trials == len(trials_in(step.packets)) >= crew.settings.candidates
    assert history.tried == start.history.tried


def test_the_farthest_admissible_horizon_is_taken_or_none():
    def options(*rows):
        keys = ("horizon", "confidence", "uncertainty", "saving")
        return [Prediction.of(m.Option(**dict(zip(keys, row, strict=True))), Channels(), "") for row in rows]

    barred = options((6, 0.1, 0, 1), (8, 0.9, 0.5, 1), (10, 0.9, 0, -0.1))
    assert farthest(barred, settings_of()) is None
    assert farthest([*options((4, 0.5, 0, 1), (2, 0.9, 0, 1)), *barred], settings_of()).option.horizon == 4


def test_replay_rebuilds_every_state_and_refuses_a_record_that_does_not_add_up(start, crew):
    with closing(Ledger(m.PROTOCOL, earlier=start.packets)) as ledger:
        states = []
        history = Controller(crew, Scripted(), ledger, 0).run(lambda it: states.append(it.state))
    assert history.state.cycle == crew.settings.cycles
    assert [LeapHistory(ledger.packets, stop=n).state for n in range(4, len(history.steps) + 1)] == states
    assert LeapHistory(ledger.packets, stop=0).state == history.opening
    with pytest.raises(IntegrityError, match="does not give the state on record"):
        LeapHistory(altered(ledger.packets, m.MetricAdvice.kind, lambda it: {"guidance": {}}))
