import mmap

import pytest

from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.market import grids
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.store import open_store
from tests.studies import search, synthetic


def is_mapped(grid):
    while not isinstance(grid, mmap.mmap | None):
        grid = grid.obj if isinstance(grid, memoryview) else grid.base
    return grid is not None


@pytest.mark.parametrize("symbols", [4, 20])
def test_a_study_in_mapped_files_and_chunks_has_the_same_ledger_and_verdict(tmp_path, monkeypatch, symbols):
    synthetic(tmp_path, symbols=symbols, bars=900)

    def study():
        store = open_store(tmp_path / "development")
        research, packets = search(store, runs=1, pipelines=4, min_train_t=0, min_valid_t=-9)
        whole, parse = open_holdout(tmp_path / "holdout", store), Evaluator(store).language.parse
        factors = [(parse(research.artifacts[node].formula), 1.0) for node in research.pool]
        verdict = judge(
            Blend(factors, Scaling(store.seal.terms.method)).signal(whole.panel), whole, "holdout"
        ).performance
        assert factors and verdict.ic
        return (packets, verdict), [is_mapped(it.panel.grid("close")) for it in (store, whole)]

    expected, mapped = study()
    assert mapped == [False, False]
    monkeypatch.setattr(grids, "CHUNK_CELLS", 50 * symbols)
    monkeypatch.setattr(grids, "IN_MEMORY_CELLS", 100 * symbols)
    assert study() == (expected, [True, True])
