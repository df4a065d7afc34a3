"""The cache of compiled kernels, and what the user is told."""

import re
import sys
from types import ModuleType

import numpy as np
import pytest
from numba.core import config

from aqua_kit.formula.kernels.compiling import kernel
from aqua_kit.formula.kernels.order import median
from tests.studies import ROOT, run

SOURCE = """
from aqua_kit.formula.kernels.compiling import helper, kernel, routine
import settings

FACTOR = 2

@helper
def inner(x):
    return x * FACTOR + 1

@routine
def shared(x):
    return inner(x) + settings.OFFSET

@kernel
def outer(x):
    return shared(x) * 10
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    config.reload_config()
    yield tmp_path / "cache"
    monkeypatch.undo()
    config.reload_config()


@pytest.fixture
def result(monkeypatch):
    """Import the kernel afresh, and give what it makes of 1 and whether it had to be compiled."""

    def result(source=SOURCE, offset=0):
        for name, text in {"settings": f"OFFSET = {offset}", "toy": source}.items():
            monkeypatch.setitem(sys.modules, name, ModuleType(name))
            exec(text, vars(sys.modules[name]))  # noqa: S102
        outer = sys.modules["toy"].outer
        return outer(1), bool(outer.stats.cache_misses)

    return result


def test_a_change_to_any_helper_or_constant_is_compiled_and_one_elsewhere_is_not(cache, result):
    assert [result(), result()] == [(30, True), (30, False)]
    assert result(SOURCE.replace("FACTOR + 1", "FACTOR - 1")) == (10, True)
    assert result(SOURCE.replace("FACTOR = 2", "FACTOR = 3")) == (40, True)
    assert result(offset=5) == (80, True)
    assert result("UNUSED = 1\n" + SOURCE) == (30, False)


def test_a_damaged_entry_is_compiled_again(cache, result):
    result()
    for path in cache.glob("kernels/*"):
        path.write_bytes(path.read_bytes()[:-100])
    assert [result(), result()] == [(30, True), (30, False)]


def test_a_cache_that_cannot_be_written_only_costs_time(cache, result):
    cache.write_text("A file is in the folder's way.")
    assert [result(), result()] == [(30, True), (30, True)]


def test_only_the_process_that_compiles_says_so_and_nothing_is_written_beside_the_code(tmp_path):
    code = tmp_path / "code"
    code.mkdir()
    (code / "toy.py").write_text(SOURCE)
    (code / "settings.py").write_text("OFFSET = 0")
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    first, second = (
        run(sys.executable, "-c", "import toy; print(toy.outer(1))", cwd=code, **variables) for _ in range(2)
    )
    assert first.stderr.startswith("Compiling numeric kernels")
    assert (first.stdout, second.stdout, second.stderr) == ("30\n", "30\n", "")
    assert sorted(path.name for path in code.iterdir()) == ["settings.py", "toy.py"]


def test_all_that_the_keys_cannot_follow_is_in_the_kernels_folder():
    users = [it for it in ROOT.glob("aqua_kit/**/*.py") if re.search(r"(?m)^(from|import) numba", it.read_text())]
    assert {path.parent for path in users} == {ROOT / "aqua_kit/formula/kernels"}


def test_the_median_is_numpys():
    compiled, rng = kernel(lambda values, count: median(values, count)), np.random.default_rng(0)
    for count in [*range(1, 40), 1000, 1001]:
        for values in (rng.normal(size=count + 2), rng.integers(3, size=count + 2) * 1.0, np.arange(count + 2.0)):
            assert compiled(values.copy(), count) == np.median(values[:count])
