from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from aqua_kit.formula import engine
from aqua_kit.formula.parser import Language
from tests.markets import panel_of, walk

PANEL = panel_of(close=walk(300, 20))


@pytest.mark.parametrize("grids_kept", [0, 1, 3, 200])
def test_kept_subtrees_and_recycled_buffers_change_no_value(monkeypatch, grids_kept):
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

    def compute(tree):
        values = shared.compute(tree)
        result = values.copy()
        shared.recycle(values)
        return result

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(compute, trees)), expected)
