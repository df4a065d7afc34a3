from collections import Counter
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.guidance import MAX_SUPPORT, AlphaGuidance, MetricGuidance, aggregate, slots
from aqua_kit.agents.leap.metrics import REGISTRY, rescore
from aqua_kit.agents.leap.panels import merged
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.portfolio.measures import MEANINGS


@pytest.mark.parametrize(
    ("decisions", "support"),
    [([1, 1, 1], 3), ([1, -1], -1), ([1, 1, -1], 1), ([-1, 0, 0], -1), ([1, 1, 0, 0, 0, -1], -1), ([3, 3], 4)],
)
def test_set_edits_collapse_by_recency_and_support(decisions, support):
    assert aggregate(AlphaGuidance, [{"focus": {"basis": n}} for n in decisions]).focus == {"basis": support}


def test_each_other_type_keeps_its_latest_value_within_its_range():
    cycles = [{"windows": -1, "explore": 0.3, "note": "old"}, {"windows": 5, "complexity": 2, "note": "new"}, {}]
    assert aggregate(AlphaGuidance, cycles) == AlphaGuidance(windows=1, explore=0.3, complexity=8, note="new")
    assert [slot.kind for slot in slots(MetricGuidance)] == ["set", "categorical", "numeric", "text"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.dictionaries(st.sampled_from(list(MEANINGS)), st.integers(-9, 9), max_size=3), max_size=8))
def test_an_aggregate_has_every_tag_named_and_is_its_own_aggregate(edits):
    total = aggregate(MetricGuidance, [{"measures": it} for it in edits])
    assert total.measures.keys() == {tag for it in edits for tag, n in it.items() if n}
    assert aggregate(MetricGuidance, [total]) == total


def test_a_brief_keeps_the_worst_severity_and_the_disagreement():
    def report(severity, **guidance):
        return m.AlphaReport(severity=severity, finding="", lessons={}, vetoes=[], guidance=AlphaGuidance(**guidance))

    reports = {
        "a": report("none", focus={"basis": 1, "other": 1}, windows=1),
        "b": report("critical", focus={"basis": -1}, windows=1),
        "c": report("none", windows=-1),
    }
    brief = m.AlphaBrief(**merged(AlphaGuidance, reports))
    assert brief.severity == "critical"
    assert brief.guidance == AlphaGuidance(focus={"other": 1}, windows=1)
    assert brief.disagreements == ["focus basis: a 1, b -1", "windows: a 1, b 1, c -1"]


def proposed(crew, start, **guidance):
    state = replace(start.history.state, alpha_guidance=AlphaGuidance(**guidance))
    miner = replace(crew.alpha_miner, count=30)
    return miner.propose(Transaction("t", m.PROTOCOL), state, set(), Random(0)).formulas


def test_guidance_steers_the_alpha_miner(crew, start):
    for family in ("momentum", "volatility"):
        focus = dict.fromkeys(slots(AlphaGuidance)[0].tags, -MAX_SUPPORT) | {family: MAX_SUPPORT}
        assert Counter(it.family for it in proposed(crew, start, focus=focus, explore=0.9))[family] >= 15
    assert [sum(it.revised for it in proposed(crew, start, explore=share)) for share in (0.1, 0.9)] == [27, 3]

    def figures(key, **guidance):
        return [getattr(crew.parse(it.formula), key) for it in proposed(crew, start, explore=0.9, **guidance)]

    assert sum(figures("lookback", windows=1)) > 1.4 * sum(figures("lookback", windows=-1))
    assert max(figures("complexity", complexity=8)) <= 8 < max(figures("complexity"))


def test_guidance_steers_the_evaluation_miner(crew, start):
    measures = dict.fromkeys(MEANINGS, -MAX_SUPPORT) | {"turnover": MAX_SUPPORT}
    guidance = MetricGuidance(measures=measures, breadth=1, max_correlation=0.55)
    state = replace(start.history.state, metric_guidance=guidance, metrics={"ic": 0.7, "turnover": 0.5})
    recipes = [crew.metric_miner.recipe(None, state, Random(seed)) for seed in range(40)]
    # A fifth of the registry uses it.
    assert sum("turnover" in REGISTRY[it.propose].measures for it in recipes) > 25
    assert recipes[0].weights["turnover"] > 3 * recipes[0].weights["ic"]
    assert (recipes[0].breadth, recipes[0].max_correlation) == (1, 0.55)


@pytest.fixture
def library(start):
    """Ten factors whose Sharpe ratios rise with their number, and measures of known correlation with that."""
    member = next(iter(start.history.state.library.values()))
    orders = {
        "ic": range(10),
        "turnover": range(10, 0, -1),
        "ir": [5, 0, 1, 7, 2, 8, 3, 4, 9, 6],  # 0.4909
        "stability": [4, 9, 0, 7, 2, 5, 8, 1, 6, 3],  # -0.1152
    }

    def factor(index):
        measures = dict.fromkeys(MEANINGS, 0.0) | {name: order[index] for name, order in orders.items()}
        update = {"measures": measures, "sharpe_net": index, "likeness": {"f9": 0.8} if index == 8 else {}}
        return member.model_copy(update={"name": f"f{index}", "profile": member.profile.model_copy(update=update)})

    return {f"f{index}": factor(index) for index in range(10)}


def recipe(propose=None, breadth=3, max_correlation=1):
    return m.Recipe(propose=propose, weights={}, breadth=breadth, max_correlation=max_correlation)


def test_metrics_are_promoted_and_demoted_by_their_correlation_with_sharpe(library):
    selection = rescore(library, {"ir": 0, "stability": 0}, recipe("turnover"), 3)
    assert selection.metrics == pytest.approx({"turnover": -1, "ir": 0.4909}, abs=1e-4)
    assert (selection.promoted, selection.demoted) == (["turnover"], ["stability"])
    # Between the two thresholds a metric stays where it is, in or out. The last one is never demoted.
    assert list(rescore(library, {"stability": 0}, recipe("ir"), 3).metrics) == ["stability"]


def test_the_portfolio_holds_the_best_that_are_not_alike(library):
    assert rescore(library, {"turnover": 0}, recipe(), 3).holdings == ["f7", "f8", "f9"]
    assert rescore(library, {"ic": 0}, recipe(breadth=1), 3).holdings == ["f9"]
    selection = rescore(library, {"ic": 0}, recipe(max_correlation=0.7), 3)
    assert (selection.holdings, selection.evicted) == (["f6", "f7", "f9"], ["f4", "f3", "f2", "f1", "f0"])
