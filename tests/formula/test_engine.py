from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from aqua_kit.formula import engine
from aqua_kit.formula.buffers import Buffers
from aqua_kit.formula.parser import Language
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
    buffers = Buffers(100)
    view = buffers.take(100).reshape(10, 10)[5:]
    address = view.ctypes.data - 200
    assert address % 64 == 0 and not np.shares_memory(view, other := buffers.take(100))
    del view
    assert buffers.take(80).ctypes.data == address != other.ctypes.data
