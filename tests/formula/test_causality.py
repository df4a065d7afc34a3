"""Properties of any formula."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aqua_kit as aq
from aqua_kit.formula.parser import Language
from aqua_kit.formula.registry import OPERATORS, SERIES
from tests.markets import panel_of, walk

BARS, SYMBOLS = 60, 9
CARD = {"sectors": {f"S{j:04}": "ab"[j % 2] for j in range(SYMBOLS)}}
LITERALS = {
    "n": st.integers(1, 12),
    "lag": st.integers(0, 5),
    "q": st.sampled_from([0, 0.25, 1]),
    "k": st.just(1),
    "span": st.sampled_from([1.5, 2]),
    "factor": st.just(0.5),
    "edges": st.just('buckets="-0.01,0,0.5"'),
    "sector": st.sampled_from(["sector", "market", "returns > 0", "group_cartesian_product(sector, sign(returns))"]),
}
quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)


def calls(operands):
    def call(operator):
        arguments = [operands if kind in SERIES else LITERALS[kind] for kind in operator.arguments]
        return st.tuples(*arguments).map(lambda words: f"{operator.name}({', '.join(map(str, words))})")

    return st.sampled_from(list(OPERATORS.values())).flatmap(call)


formulas = calls(
    st.recursive(st.sampled_from(["close", "volume", "returns", "adv3", "2", "-0.5"]), calls, max_leaves=6)
)


def market(seed):
    rng, close = np.random.default_rng(seed), walk(BARS, SYMBOLS, seed)
    close[rng.random(close.shape) < 0.02] = np.nan
    close[: 20 + 15 * seed, -1] = np.nan
    return {"close": close, "volume": rng.integers(0, 5, close.shape) * 10.0 ** (6 * seed)}


ONE, OTHER = market(0), market(1)
PANEL = panel_of(card=CARD, **ONE)
LANGUAGE = Language.of(PANEL)
CUTS = [1, 16, 25, 37, BARS - 1]
SPLICED = {cut: panel_of(card=CARD, **{f: np.vstack([ONE[f][:cut], OTHER[f][cut:]]) for f in ONE}) for cut in CUTS}

# A lookback counts a symbol's own bars, and a return runs from its last close. So no close is missing after this cut.
LOOKBACK_CUT = 40
UNBROKEN = ONE | {"close": np.vstack([ONE["close"][:LOOKBACK_CUT], walk(BARS, SYMBOLS)[LOOKBACK_CUT:]])}
SCALES = np.append(np.linspace(3, 7, LOOKBACK_CUT), np.ones(BARS - LOOKBACK_CUT))[:, None]
UNSCALED, RESCALED = (panel_of(card=CARD, **{f: UNBROKEN[f] * scale for f in ONE}) for scale in (1, SCALES))


@quick
@given(formulas)
def test_later_bars_never_change_an_earlier_value(formula):
    whole = aq.compute(formula, PANEL).to_numpy()
    assert not np.isinf(whole).any()
    for cut in CUTS:
        np.testing.assert_array_equal(aq.compute(formula, SPLICED[cut])[:cut], whole[:cut])
        np.testing.assert_array_equal(aq.compute(formula, PANEL.bars(0, cut)), whole[:cut])


@quick
@given(formulas)
def test_bars_before_the_lookback_do_not_matter(formula):
    first = LOOKBACK_CUT + LANGUAGE.parse(formula).lookback
    np.testing.assert_array_equal(aq.compute(formula, RESCALED)[first:], aq.compute(formula, UNSCALED)[first:])


@quick
@given(formulas)
def test_the_canonical_form_reads_back_as_the_same_tree(formula):
    tree = LANGUAGE.parse(formula)
    again = LANGUAGE.parse(tree.text)
    assert [(node.text, node.operator) for node in again.walk()] == [(node.text, node.operator) for node in tree.walk()]


@pytest.mark.parametrize("name", OPERATORS)
def test_no_operator_reads_a_later_bar_or_one_before_its_lookback(name):
    words = {
        "x": "close",
        "y": "returns",
        "z": "returns > 0.03",
        "w": "volume",
        "c": "returns > 0.01",
        "n": 7,
        "lag": 2,
    }
    words |= {"q": 0.3, "k": 1, "span": 2, "factor": 0.5, "edges": 'range="40,60,5"', "sector": "returns > 0"}
    formula = f"{name}({', '.join(str(words[kind]) for kind in OPERATORS[name].arguments)})"
    test_later_bars_never_change_an_earlier_value.hypothesis.inner_test(formula)
    lookback, whole = LANGUAGE.parse(formula).lookback, aq.compute(formula, UNSCALED)
    # As on a later panel that has less history.
    later = aq.compute(formula, UNSCALED.bars(LOOKBACK_CUT + 1))
    np.testing.assert_allclose(later[lookback:], whole[LOOKBACK_CUT + 1 + lookback :], rtol=1e-6)
