"""The explorer's search box."""

import random

import pytest

from aqua_kit.agents.factors.lineages import Row
from aqua_kit.views.explorer.matching import EXACTLY, Matcher

NODES = {
    1: ("ts_mean(close, 20) / close", "Prices below their mean recover.", "mean_reversion"),
    2: ("-(ts_mean(close, 20) / close)", "Trends are followed (for a while).", "momentum"),
    3: ("ts_mean(close, 5) / ts_delay(close, 20)", "A variation on f12 adds to the pool.", "momentum"),
    4: ("rank(ts_mean(close, 20) / close) * volume", "Low-volume symbols lag, by 5%.", "liquidity"),
    5: ("ts_mean(close, 20) / close_raw + 20", "成交量放大后反转", "liquidity"),
    12: ("ts_std_dev(returns, 60)", "Calm symbols don't fall.", "low_volatility"),
    13: ("", "", ""),
}
MATCHER = Matcher({key: Row(key, 0, 1, formula=a, hypothesis=b, mechanism=c) for key, (a, b, c) in NODES.items()})


@pytest.mark.parametrize(
    ("query", "exactly", "partly"),
    [
        ("  ", [], NODES),
        ("f1", [1], []),
        (" F12 ", [12], [3]),
        ("f1, f13", [1, 13], []),
        ("f1 f2 momentum", [2], []),
        ("f99", [], []),
        ("Mean($close, 20)/$close", [1, 2], [4]),
        ("n = 20; average = ts_mean(close, n);\naverage / close", [1, 2], [4]),
        ("TS_MEAN( close,20 )/close", [1, 2], [4, 5]),
        ("volume*rank(ts_mean(close,20)/close)", [4], []),
        ("rank(f1) * volume", [4], []),
        ("stddev(returns, 60)", [12], []),
        ("ts_mean(close, 5)", [], [3]),
        ("ts_delay(close,", [], [3]),
        ("low", [], [4, 12]),
        ("low volatility", [], [12]),
        ("Recover PRICES", [], [1]),
        ("low-volume", [], [4]),
        ("Calm symbols don\u2019t fall.", [], [12]),
        ("followed (for a  while)", [], [2]),
        ("反转", [], [5]),
        ("5%", [], [3, 4]),
        ("*", [], [4]),
        *((it, [], []) for it in (".*", "[a-z]+", "\\", "(?P<", "^ts", "close$", "((((")),
    ],
)
def test_a_query_finds_these_nodes_and_no_other(query, exactly, partly):
    found = MATCHER.find(query)
    assert sorted(node for node, it in found.items() if it == EXACTLY) == exactly
    assert sorted(found) == sorted([*exactly, *partly])


def test_any_piece_of_a_formula_with_a_bracket_finds_it_and_no_text_fails():
    rng = random.Random(0)
    for _ in range(300):
        node = rng.choice([1, 2, 3, 4, 5, 12])
        formula = NODES[node][0]
        start, stop = sorted(rng.sample(range(len(formula) + 1), 2))
        assert node in MATCHER.find(formula[start:stop]) or "(" not in formula[start:stop]
        assert MATCHER.find("".join(rng.choices(formula + "$\\[;=\0f1'", k=6))).keys() <= NODES.keys()
    assert not MATCHER.find("(" * 100_000)


def test_a_given_formula_that_was_never_tested_is_found_too():
    matcher = Matcher({1: Row(1, 0, 1, given="ts_mean(close, 20) / close"), 2: Row(2, 0, 1)})
    assert matcher.find("Mean($close, 20)/$close") == {1: EXACTLY}
