"""Cutting time into chunks, or folding it into lanes, must change no bit of any value."""

import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.market import grids
from tests.markets import panel_of, walk


def market(bars, symbols):
    # Sizes so far apart that sums in another order round differently.
    rng = np.random.default_rng(0)
    x = rng.normal(size=(bars, symbols)) * 10.0 ** rng.integers(-9, 10, (bars, symbols))
    x[5:][rng.random((bars - 5, symbols)) < 0.004] = np.nan
    x[1::2] = np.where(rng.random(x[1::2].shape) < 0.7, -x[:-1:2], x[1::2])
    sectors = {f"S{j:04}": "ab"[j % 2] for j in range(symbols)}
    return panel_of(close=walk(bars, symbols), x=x, card={"sectors": sectors})


def call(name, x, n):
    words = {"x": x, "y": "close", "c": "x > 0", "n": n, "lag": n, "q": 0.3, "k": 1, "sector": "sector"}
    words |= {"z": "x > 1e8", "w": "close", "span": n / 2, "factor": 0.9, "edges": 'range="-1,1,0.5"'}
    return f"{name}({', '.join(str(words[word]) for word in OPERATORS[name].arguments)})"


def bits(values):
    return np.where(np.isnan(values), np.float32(np.nan), values).view(np.int32)


WIDE = market(400, 21)
WINDOWS = [name for name, operator in OPERATORS.items() if operator.family == "time series"]


@pytest.mark.parametrize("name", OPERATORS)
def test_any_span_of_bars_has_the_values_of_the_whole(name):
    rng, language, engine = np.random.default_rng(1), Language.of(WIDE), Engine(WIDE)
    inner = call(name, "x", 7)
    for text in (inner, f"{call(rng.choice(WINDOWS), inner, 12)} + {inner}", call(name, "ts_sum(x, 4)", 30)):
        whole = Engine(WIDE).compute(tree := language.parse(text))
        for start, stop in np.sort(rng.integers(401, size=(12, 2))):
            np.testing.assert_array_equal(bits(engine.between(tree, start, stop)), bits(whole[start:stop]), text)


@pytest.mark.parametrize("symbols", [1, 3, 4, 7, 8])
def test_a_narrow_panel_has_the_values_of_a_wide_ones_columns(symbols):
    narrow = panel_of(**{field: WIDE.grid(field)[:, :symbols] for field in ("close", "x")})
    for text in (call(name, "x", n) for name in WINDOWS for n in (2, 6, 11, 25)):
        wide = aq.compute(text, WIDE).to_numpy()[:, :symbols]
        np.testing.assert_array_equal(bits(aq.compute(text, narrow).to_numpy()), bits(wide), text)


@pytest.mark.parametrize(
    "metrics", [["rank_ic"], ["ic", "rank_ic"], ["rank_ic", "timing_ic", "ts_ic", "ts_rank_ic", "sharpe_net"]]
)
def test_scores_are_the_same_when_grids_are_in_files_and_time_in_chunks(monkeypatch, metrics):
    formulas = ["close", "rank(ts_mean(x, 9))", "ts_corr(rank(x), close, 15) * rank(x)", "ts_delay(close, 500)"]
    expected, values = aq.score(formulas, WIDE, metrics=metrics), aq.compute(formulas[2], WIDE)
    assert expected.iloc[:3].notna().all(axis=None)
    monkeypatch.setattr(grids, "CHUNK_CELLS", 700)
    monkeypatch.setattr(grids, "IN_MEMORY_CELLS", 2_000)
    assert aq.score(formulas[:3], WIDE, metrics=metrics, workers=2).equals(expected.iloc[:3])
    assert aq.score(formulas, WIDE, metrics=metrics).equals(expected)
    assert aq.compute(formulas[2], WIDE).equals(values)
