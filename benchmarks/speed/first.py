"""A first tear sheet, drawn, in a fresh process with an empty cache of kernels: today's code against the release's."""

import compileall
import os
import subprocess
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.measure import by_turns, state
from benchmarks.speed.stage import RELEASE, unpack_release

_SCRIPT = """
import aqua_kit as aq
aq.tear_sheet("rank(-ts_delta(close, 5))", aq.read_panel("sample"))._ipython_display_()
"""


def run(options: Namespace) -> None:
    with TemporaryDirectory() as folder:
        codes = {"today": Path(__file__).parents[2], RELEASE: options.released or unpack_release(Path(folder))}
        for code in codes.values():
            compileall.compile_dir(code / "aqua_kit", quiet=1)  # as pip does
        seconds = by_turns({name: partial(_tear_sheet, code) for name, code in codes.items()}, options.rounds)
    print(", ".join(f"{name}: {spent:.1f} s" for name, spent in seconds.items()))
    state(f"A first tear sheet's time, against {RELEASE}", seconds["today"] / seconds[RELEASE], 0.5, at_most=True)


def _tear_sheet(code: Path) -> None:
    with TemporaryDirectory() as cache:
        variables = os.environ | {"PYTHONPATH": str(code.resolve()), "NUMBA_CACHE_DIR": cache}
        subprocess.run([sys.executable, "-P", "-c", _SCRIPT], env=variables, check=True, capture_output=True)
