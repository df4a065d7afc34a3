import pytest

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.objectives import Objective
from aqua_kit.agents.factors.reviewer import review
from aqua_kit.agents.factors.specialists import Specialists
from aqua_kit.ledger.chain import bodies
from aqua_kit.ledger.journal import Ledger
from aqua_kit.market.sources.synthetic import Synthetic, generate
from aqua_kit.sandbox.evaluator import Evaluator
from tests.studies import given, sealed, search

HONEST = "-ts_decay_linear(returns, 8)"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    frame = generate(Synthetic(symbols=30, bars=1200, effects={"reversal": 0.15}))
    frame["rating"] = frame.groupby("symbol")["close"].pct_change().groupby("symbol").shift(-2)
    return sealed(tmp_path_factory.mktemp("store"), frame, label={"horizon": 1})


@pytest.fixture(scope="module")
def searched(store):
    ideas = given(HONEST, "ts_mean(rating, 1)", "ts_delta(close, 3)", "ts_delay(ts_mean(basis, 7), 90)")
    return search(store, inheritance=ideas, pipelines=20)


def reviewed(store, searched, **changes):
    research, packets = searched
    transaction = Ledger(m.PROTOCOL).begin("run-1/node-1")
    transaction.packets += [packet for packet in packets if packet.transaction == transaction.address]
    return review(
        transaction,
        research.artifacts[1].model_copy(update=changes),
        Objective(Evaluator(store), research.charter.settings),
        None,
    )


def test_honest_artifacts_are_never_vetoed(searched):
    reviews = searched[0].reviews
    assert len(reviews) > 40
    assert [node for node, verdict in reviews.items() if verdict.fabrication] == [2]


def test_a_look_ahead_input_is_vetoed_earns_nothing_and_is_barred(searched):
    research, _ = searched
    assert research.artifacts[2].evidence.ic > 0.9
    assert research.reviews[2].fabrication.startswith("Look-ahead input: the seal suspects rating ")
    assert (research.outcomes[2].reward, research.outcomes[2].admitted) == (0, False)
    assert research.survey.leaking_fields == ["rating"]
    assert [node for node, artifact in research.artifacts.items() if "rating" in artifact.formula] == [2]


def test_planted_fabrications_are_vetoed(store, searched):
    honest, other = searched[0].artifacts[1], searched[0].artifacts[4]
    copied = other.evidence.model_copy(update={"formula": HONEST})
    inflated = honest.evidence.model_copy(update={"gain": 0.5})
    assert reviewed(store, searched).fabrication is None
    for changes, says in [
        ({"formula": "-ts_decay_linear(returns, 9)"}, "Swapped formula"),
        ({"evidence": copied}, "False figures: ic is"),
        ({"evidence": inflated}, "differs from the trial that it cites"),
        ({"record": "run-1/node-1#999"}, "Invented record"),
        ({"record": "run-1/node-1#0"}, "Invented record"),
        ({"formula": "ts_delay(returns, -2)"}, "would read a later bar"),
        ({"proposal": honest.proposal.model_copy(update={"family": "open_interest"})}, "none of the fields"),
        ({"proposal": honest.proposal.model_copy(update={"fields": ["basis"]})}, "none of the fields"),
    ]:
        assert says in reviewed(store, searched, **changes).fabrication


def test_a_fabrication_in_the_loop_is_vetoed_there(store, monkeypatch):
    calibrate = Specialists.calibrate

    def boastful(*arguments):
        honest = calibrate(*arguments)
        return honest.model_copy(update={"trial": honest.trial.model_copy(update={"ic": 0.2})})

    monkeypatch.setattr(Specialists, "calibrate", boastful)
    research, packets = search(store, runs=1)
    assert research.pool == []
    assert {(outcome.reward, outcome.reason) for outcome in bodies(packets, m.Outcome)} == {(0, "vetoed")}


def test_judgement_gives_warnings_and_no_veto(store, searched):
    research, _ = searched

    def audits(verdict):
        return {concern.audit for concern in verdict.warnings}

    assert audits(research.reviews[1]) == set()
    assert audits(research.reviews[3]) == {"evidence", "sign"}
    assert {"stability", "constants"} <= audits(research.reviews[4])
    weak = [
        node
        for node, artifact in research.artifacts.items()
        if abs(artifact.evidence.gain_t) < 2.5 and artifact.versions > 15
    ]
    assert weak
    assert all("selection" in audits(research.reviews[node]) for node in weak)
    evaluation = research.artifacts[1].evaluation
    uneven = evaluation.breakdown.model_copy(update={"by_period": [0.01, 0.06]})
    [warning] = reviewed(store, searched, evaluation=evaluation.model_copy(update={"breakdown": uneven})).warnings
    assert warning.note == "Its best period's IC is 6 times its worst's."
