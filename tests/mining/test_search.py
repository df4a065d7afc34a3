from collections import Counter

import pytest

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.claims import NO_REASON
from aqua_kit.agents.factors.manager import Inheritance
from aqua_kit.agents.factors.memory import Memory, lineages_of
from aqua_kit.agents.factors.messages import Belief
from aqua_kit.agents.factors.policy.proposer import PolicyProposer
from aqua_kit.agents.factors.research import Research
from aqua_kit.ledger.chain import bodies
from aqua_kit.sandbox.scores import Breakdown, Trial, trials_in
from tests.studies import given, search, synthetic

GOAL = "After an open-interest crash, does a weak rebound predict reversal?"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return synthetic(tmp_path_factory.mktemp("store"), effects={"reversal": 0.12, "basis": -0.12})


@pytest.fixture(scope="module")
def searched(store):
    return search(store, runs=3, pipelines=24, in_flight=10, widening=1)


def work_of(packets, node):
    return [packet for packet in packets if packet.transaction.endswith(f"/node-{node}")]


def test_planted_effects_reach_the_pool(searched):
    research, _ = searched
    pool = " ".join(research.artifacts[node].formula for node in research.pool)
    assert "basis" in pool
    assert research.records[-1].valid_ic > 0.08


def test_every_hand_off_passes_the_manager_and_the_hypothesis_comes_first(searched):
    research, packets = searched
    hand_offs = {(packet.sender, packet.recipient) for packet in packets if packet.sender != "sandbox"}
    roles = [m.STEWARD, m.ANALYST, m.MINER, m.EVALUATOR, m.ENGINEER, m.REVIEWER, m.LIBRARIAN]
    assert hand_offs == {pair for role in roles for pair in [(m.MANAGER, role), (role, m.MANAGER)]}
    assert {work_of(packets, node)[0].kind for node in research.outcomes} == {"proposal"}
    assert {packet.kind for packet in packets if (packet.sender, packet.recipient) == (m.MANAGER, m.REVIEWER)} == {
        "artifact"
    }


def test_a_tournament_halves_and_drops_what_is_hopeless(searched):
    research, packets = searched
    most = {"1": 16, "2": 8, "3": 4, "4": 2, "5": 1}
    for artifact in research.artifacts.values():
        trials = trials_in(packet for packet in work_of(packets, artifact.node) if packet.recipient == m.MINER)
        assert len({trial.formula for trial in trials if not trial.derived}) == artifact.versions
        unranked = {it.formula for it in trials if not it.derived} - {it.formula for it in artifact.rejected}
        assert [formula.strip("-()") for formula in unranked] == [artifact.formula.strip("-()")]
        passes = Counter(rejection.reason[-1] for rejection in artifact.rejected if "outranked" in rejection.reason)
        assert all(count <= most[number] for number, count in passes.items())
        if max(abs(trial.gain_t) for trial in trials) < 2:
            assert artifact.versions <= 16
    versions = [artifact.versions for artifact in research.artifacts.values()]
    assert min(versions) <= 16 and max(versions) > 26


def test_one_effect_does_not_fill_the_pool_with_copies(store):
    forms = ["ts_sum(returns, {})", "ts_decay_linear(returns, {})", "ts_zscore(close, {})"]
    ideas = given(*(f"-{form.format(window)}" for form in forms for window in (12, 8, 5, 3)))
    research, _ = search(store, inheritance=ideas, runs=1, pipelines=0)
    assert sum(artifact.evidence.return_t > 4.5 for artifact in research.artifacts.values()) >= 8
    assert 1 <= len(research.pool) <= 2


def test_each_factor_says_what_its_hypothesis_says(searched):
    research, packets = searched
    for artifact in research.artifacts.values():
        hypothesis, negative = artifact.proposal.hypothesis, artifact.formula.startswith("-")
        assert artifact.proposal in bodies(work_of(packets, artifact.node), m.Proposal)
        if hypothesis.startswith("Symbols outperform when") and hypothesis.endswith((" is high.", " is low.")):
            assert hypothesis == f"Symbols outperform when {artifact.measure} is {'low' if negative else 'high'}."
    for node in research.pool:
        assert not {"evidence", "sign"} & {concern.audit for concern in research.reviews[node].warnings}


def test_a_hypothesis_is_restated_before_valid_is_looked_at(searched):
    research, packets = searched
    for node in research.artifacts:
        work = work_of(packets, node)
        stated = max(place for place, packet in enumerate(work) if packet.kind == m.Proposal.kind)
        assert all(packet.body.get("split") != "valid" for packet in work[:stated])


def test_a_revision_that_changes_the_meaning_is_refused_without_a_trial(store, monkeypatch):
    def wander(self, transaction, brief, proposal, standings):
        return ["ts_std_dev(returns, 90)"] * len(standings.survivors)

    monkeypatch.setattr(PolicyProposer, "revise", wander)
    research, packets = search(store, goal="recent losers", runs=1, pipelines=1)
    assert any(it.reason.startswith("strays from its hypothesis") for it in research.artifacts[1].rejected)
    assert "ts_std_dev(returns, 90)" not in {trial.formula for trial in trials_in(packets)}


def test_a_wide_panel_is_screened_on_a_sample_and_those_trials_count(tmp_path):
    wide = synthetic(tmp_path, symbols=256, bars=400, effects={"reversal": 0.1})
    research, packets = search(wide, goal="recent losers", runs=1, pipelines=3)
    trials = trials_in(packets)
    assert research.trials == len(trials) and sum(it.sampled for it in trials) > len(trials) / 2
    assert research.pool and not any(it.evidence.sampled for it in research.artifacts.values())


def test_the_grouping_market_is_not_taken_for_the_markets_return(store):
    formula = "ts_hump(basis, group_sum(abs(basis), market) * 0.01, 252)"
    research, _ = search(store, inheritance=given(formula), runs=1, pipelines=0)
    assert research.artifacts[1].formula.lstrip("-") == formula


def test_a_given_formula_over_a_missing_field_is_not_read_with_the_searchs_word_of_that_name(store):
    research, _ = search(store, inheritance=given("ts_mean(turnover, 5)"), runs=1, pipelines=0)
    assert not research.artifacts and research.outcomes[1].reason == "no usable formula"


def test_a_better_form_of_a_factor_takes_its_place_and_a_worse_one_is_refused(store):
    ideas = given(*(f"-ts_decay_linear(returns, {window})" for window in (12, 5, 10)))
    research, _ = search(store, inheritance=ideas, runs=1, pipelines=0, in_flight=1)
    assert [(it.admitted, it.evicted) for it in research.outcomes.values()] == [(True, []), (True, [1]), (False, [])]


def test_a_later_study_starts_with_the_whole_pool_and_its_lineages(store, searched):
    def lineages(research):
        lines = ([(it.formula, it.proposal.hypothesis) for it in research.ancestors(node)] for node in research.pool)
        return sorted(lines)

    earlier = searched[0]
    memory = Memory(last_bar="", trials=0, beliefs={}, formulas=[], lineages=lineages_of(earlier))
    research, _ = search(store, inheritance=Inheritance(memory.after(["volume / adv20"])), runs=1, pipelines=0)
    assert lineages(research) == lineages(earlier) and max(map(len, lineages(earlier))) > 1


def test_ten_pipelines_are_in_flight_and_lineages_grow(searched):
    research, packets = searched
    kinds = [packet.kind for packet in packets if packet.kind in ("assignment", "outcome")]
    assert kinds[:12] == ["assignment"] * 10 + ["outcome", "assignment"]
    assert max(len(research.ancestors(node)) for node in research.artifacts) >= 3


def test_the_evaluation_contract_is_whole(searched):
    for artifact in searched[0].artifacts.values():
        evaluation = artifact.evaluation
        assert sorted(evaluation.by_horizon) == [1, 5]
        assert {"turbulent_market", "rising_market"} | {artifact.proposal.event} - {None} == set(
            evaluation.breakdown.by_condition
        )
        assert (evaluation.valid.split, len(evaluation.breakdown.by_period)) == ("valid", 4)
        assert artifact.book.turnover > 0
    assert any(artifact.evaluation.best_part for artifact in searched[0].artifacts.values())


def test_a_wrong_direction_is_restated_without_a_simulation_and_later_proposals_know(store):
    goal = "Does a contract that trades rich to its index underperform?"
    research, packets = search(store, goal=goal, in_flight=1, widening=99)
    nodes = [node for node, artifact in research.artifacts.items() if artifact.proposal.mechanism == "rich_basis"]
    (asked, stated), first = bodies(work_of(packets, nodes[0]), m.Proposal), research.artifacts[nodes[0]]
    assert (asked.direction, stated.direction, first.reversed, first.evidence.derived) == (-1, 1, False, True)
    assert stated.hypothesis == f"Symbols outperform when {first.measure} is high." and first.evidence.ic > 0.05
    assert [trial.derived for trial in trials_in(work_of(packets, first.node)) if trial == first.evidence] == [True]
    assert bodies(work_of(packets, nodes[-1]), m.Proposal)[0].direction == 1
    assert research.beliefs["rich_basis"].direction == -1


def test_beliefs_steer_the_next_run(searched):
    research, _ = searched
    before, after, beliefs = research.plans[0].focus, research.plans[-1].focus, research.records[-2].beliefs
    assert before["short_term_reversal"] == before["lottery"]
    refuted = [
        name
        for name, it in beliefs.items()
        if it.refuted == it.tries and not it.admitted and not name.startswith("open_")
    ]
    confirmed = [name for name, it in beliefs.items() if it.confidence > 0.5 and it.admitted]
    assert max(after[name] for name in refuted) < max(after[name] for name in confirmed)
    assert all(after[name] < before[name] for name in refuted)


def test_a_held_reward_gives_nothing_for_a_gain_that_valid_reverses(store, searched):
    def scores_of_reversed(research):
        gains = {node: (it.evaluation.train.gain, it.evaluation.valid.gain) for node, it in research.artifacts.items()}
        return [research.outcomes[node].score for node, (train, valid) in gains.items() if train * valid < 0]

    research, _ = search(store, runs=1, pipelines=16, candidates=2, reward="held", objective="ic")
    assert set(scores_of_reversed(research)) == {0} and min(scores_of_reversed(searched[0])) > 0
    for node in research.pool:
        it = research.artifacts[node].evaluation
        assert research.outcomes[node].score == min(abs(it.train.gain), abs(it.valid.gain)) > 0


def test_a_failure_changes_the_same_runs_later_proposals(store):
    def repeats(in_flight):
        research, _ = search(
            store, goal="lottery jackpot", runs=1, pipelines=24, in_flight=in_flight, candidates=1, widening=99
        )
        return research.beliefs["lottery"].tries

    assert repeats(in_flight=1) < repeats(in_flight=24) / 1.5


def test_inherited_beliefs_steer_the_first_run(store):
    beliefs = {
        "lottery": Belief(supported=9, tries=9, admitted=9, recent_reward=9),
        "skewness": Belief(refuted=9, tries=9),
    }
    focus = search(store, runs=1, pipelines=1, inheritance=Inheritance(beliefs=beliefs))[0].plans[0].focus
    assert focus["lottery"] > focus["low_beta"] > 20 * focus["skewness"]


@pytest.mark.parametrize("symbols", [60, 4])
@pytest.mark.parametrize("strength", [0.3, 0])
def test_the_belief_in_a_weak_rebound_follows_what_was_planted(tmp_path, symbols, strength):
    store = synthetic(tmp_path, symbols=symbols, bars=120_000 // symbols, effects={"weak_rebound": strength})
    research, packets = search(store, goal=GOAL, runs=1, candidates=8)
    assert research.plans[0].events[0] == "open_interest_crash"
    assert research.studies["open_interest_crash"].context["interest_change"] < -1.5
    confidence = research.beliefs["weak_rebound"].confidence
    assert confidence > 0.6 if strength else confidence < 0.4
    node = next(node for node, it in research.outcomes.items() if it.mechanism == "weak_rebound")
    plain_form = bodies(work_of(packets, node), Breakdown)[0]
    assert (plain_form.by_condition["open_interest_crash"].t > 4) == bool(strength)


def test_an_event_of_the_users_is_profiled_and_searched(store):
    research, _ = search(store, events={"squeeze": "basis < -0.0008"}, goal="squeeze", runs=1)
    assert research.studies["squeeze"].context["carry"] < -1
    assert research.beliefs["after_squeeze"].tries


def test_a_full_pool_evicts_the_factor_worth_least(store):
    ideas = given("ts_delay(basis, 12)", "basis", "-ts_delay(returns, 4)")
    research, _ = search(
        store, inheritance=ideas, runs=1, pipelines=1, in_flight=1, pool_size=1, min_train_t=1, min_valid_t=0
    )
    assert [(it.admitted, it.evicted) for it in research.outcomes.values()][:3] == [
        (True, []),
        (True, [1]),
        (False, []),
    ]


def test_the_state_is_a_fold_over_the_ledger(searched):
    research, packets = searched
    again = Research(packets)
    assert (again.pool, again.beliefs, again.trials) == (research.pool, research.beliefs, len(bodies(packets, Trial)))
    assert again.scheduler.select() == research.scheduler.select()


def test_workers_change_nothing_and_the_seed_does(store):
    packets = search(store)[1]
    assert search(store, workers=3)[1] == packets
    assert bodies(search(store, seed=1)[1], m.Proposal) != bodies(packets, m.Proposal)


@pytest.mark.parametrize("step", [1, 6, 7])
def test_an_interrupted_search_resumes_to_the_same_ledger(store, tmp_path, step):
    def interrupt(research):
        if len(research.outcomes) == step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(store, journal=tmp_path / "journal", workers=2, on_outcome=interrupt, candidates=4)
    assert search(store, journal=tmp_path / "journal", candidates=4)[1] == search(store, candidates=4)[1]


def test_only_a_hypothesis_that_states_a_sign_is_said_to_have_an_opposite(store, searched):
    beliefs = dict.fromkeys(searched[0].plans[0].focus, Belief(reversed=3))
    _, packets = search(store, inheritance=Inheritance(beliefs=beliefs), runs=1, pipelines=24, widening=7)
    first = [work_of(packets, node)[0].read(m.Proposal) for node in range(1, 25)]
    openings = [it for it in first if not it.hypothesis.startswith("A variation")]
    kinds = {(it.reason == NO_REASON, it.hypothesis.startswith("The opposite")) for it in openings}
    assert kinds == {(True, False), (False, True)}
