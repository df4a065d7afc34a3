from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from aqua_kit.formula import engine
from aqua_kit.formula.buffers import Buffers, earlier
from aqua_kit.formula.parser import Language
from aqua_kit.formula.registry import OPERATORS
from tests.markets import panel_of, walk

PANEL = panel_of(close=walk(300, 20))


@pytest.mark.parametrize("announced", [False, True])
@pytest.mark.parametrize("grids_kept", [0, 1, 3, 200])
def test_kept_subtrees_and_recycled_buffers_change_no_value(monkeypatch, grids_kept, announced):
    rng, language = np.random.default_rng(0), Language.of(PANEL)
    trees = [language.parse(text) for text in ("rank(close)", "ts_mean(returns, 3)", "ts_delta(close, 1)")]
    for _ in range(150):
        names = dict(zip("abc", (trees[i] for i in rng.integers(min(len(trees), 9), size=3)), strict=True))
        trees.append(
            Language((), names=names).parse(rng.choice(["a - b * a", "(a + b) / (c - a)", "rank(a) * max(b, c)"]))
        )
    expected = [engine.Engine(PANEL).compute(tree) for tree in trees]
    monkeypatch.setattr(engine, "_KEPT_BYTES", grids_kept * expected[0].nbytes)
    shared = engine.Engine(PANEL)
    if announced:
        shared.expect(trees)

    def compute(tree):
        values = shared.compute(tree)
        result = values.copy()
        values[:] = -1
        return result

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(compute, trees)), expected)


def test_a_buffer_is_used_again_only_when_its_last_view_has_gone():
    buffers = Buffers()
    view = buffers.take(100).reshape(10, 10)[5:]
    address = view.ctypes.data - 200
    assert address % 64 == 0 and not np.shares_memory(view, other := buffers.take(100))
    del view
    assert buffers.take(100).ctypes.data == address != other.ctypes.data


def test_a_grid_moves_earlier_only_within_its_buffer():
    grid = Buffers().take(600 * 16).reshape(600, 16)
    assert earlier(grid, 100).shape == grid.shape and earlier(grid, 100)[100:].ctypes.data == grid.ctypes.data
    assert earlier(grid, 102) is None and earlier(earlier(grid, 60), 60) is None


def counted(monkeypatch, method):
    calls, original = [], getattr(engine.Engine, method)
    monkeypatch.setattr(engine.Engine, method, lambda self, *given: calls.append(given[0]) or original(self, *given))
    return calls


@pytest.mark.parametrize("name", sorted(engine.OVERWRITING))
def test_writing_over_an_operand_changes_no_value(monkeypatch, name):
    kinds, new_grids, overwriting = OPERATORS[name].arguments, counted(monkeypatch, "_grid"), engine.OVERWRITING
    for symbols in (3, 37):
        x = walk(480, symbols)
        x[200, 1] = np.nan
        panel = panel_of(x=x)
        for n in (2, 7, 33, 70) if {"n", "lag"} & set(kinds) else [None]:
            given = {"x": "x - 50", "y": "x / 40", "n": n, "lag": n, "q": 0.3}
            tree = Language.of(panel).parse(f"{name}({', '.join(str(given[kind]) for kind in kinds)})")
            results = []
            for names in ((), overwriting):
                monkeypatch.setattr(engine, "OVERWRITING", names)
                new_grids.clear()
                results.append((engine.Engine(panel).compute(tree), len(new_grids)))
            (expected, without), (got, with_it) = results
            np.testing.assert_array_equal(got, expected, err_msg=tree.text)
            assert with_it == without - 1


def test_a_subtree_that_formulas_need_from_different_bars_is_computed_once(monkeypatch):
    trees = [Language.of(PANEL).parse(f"ts_mean(rank(close), {n})") for n in (5, 20, 60)]
    expected = [engine.Engine(PANEL).compute(tree)[200:] for tree in trees]
    shared, computed = engine.Engine(PANEL), counted(monkeypatch, "_run")
    shared.expect(trees, 300, 200)
    np.testing.assert_array_equal([shared.between(tree, 200, 300) for tree in trees], expected)
    assert [node.text for node in computed].count("rank(close)") == 1
