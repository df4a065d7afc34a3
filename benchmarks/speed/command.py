"""Time aqua-kit and its peers by turns, check that their results agree, and print the ratios beside the targets.

Panels are synthetic random walks. Work on one thread is timed in CPU seconds, a peer's compiler included, and the
rest by the wall clock. The exit status is 1 if results disagree. A missed target is only printed.
"""

import argparse
import platform
import time
import warnings
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.speed import alphas, first, memory, mining, operators, scaling, stage
from benchmarks.speed.peers import PEERS

SECTIONS = {
    "limits": operators.limits,
    "operators": operators.run,
    "alphas": alphas.run,
    "mining": mining.run,
    "scaling": scaling.run,
    "memory": memory.run,
    "first": first.run,
    "eval": stage.time_eval,
    "stage": stage.time_mine,
}


def main(arguments: list[str] | None = None) -> None:
    options = _parse(arguments)
    packages = ["numpy", "numba", *(package for peer in options.peers for package in peer.packages)]
    print(f"{platform.machine()}, " + ", ".join(f"{name} {version(name)}" for name in dict.fromkeys(packages)))
    print(f"Synthetic panel of {options.bars:,} bars × {options.symbols:,} symbols, seed {options.seed}")
    with warnings.catch_warnings(), threadpool_limits(1):
        # Peers warn of each division by zero.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module="(?!aqua_kit)")
        for name in options.sections:
            print(f"\n# {name}", flush=True)
            start = time.perf_counter()
            SECTIONS[name](options)
            print(f"({name} took {time.perf_counter() - start:.0f} s)", flush=True)


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; all by default")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="all by default; name none to time us alone")
    add("--operators", nargs="+", choices=operators.NAMES, default=operators.NAMES, metavar="NAME", help="only these")
    add("--bars", type=_positive, default=2520)
    add("--symbols", type=_positive, default=1000)
    add("--formulas", type=_positive, default=128, help="in a round of mining")
    add("--rounds", type=_positive, default=3)
    add("--seed", type=int, default=0)
    add("--large", nargs=2, type=_positive, default=[100_000, 3000], metavar=("BARS", "SYMBOLS"), help="for memory")
    add("--study", type=Path, metavar="DIR", help="a sealed study for stage, which works on a copy")
    add("--released", type=Path, metavar="DIR", help=f"the code of {stage.RELEASE} for first and stage; else from git")
    options = parser.parse_args(arguments)
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}. Choose from {', '.join(SECTIONS)}.")
    if options.study and not stage.is_sealed(options.study):
        parser.error(f"{options.study} is not a sealed study. Run `dvc repro seal` there.")
    if options.released and not stage.is_release(options.released):
        parser.error(f"{options.released} does not hold the code of {stage.RELEASE}. Name the top of a checkout of it.")
    options.sections = options.sections or list(SECTIONS)
    options.peers = [PEERS[name] for name in options.peers]
    compares = {"operators", "alphas", "mining"} & set(options.sections)
    options.peers *= bool(compares)
    if absent := [name for peer in options.peers for name in peer.absent()]:
        parser.error(f"{absent[0]} is not installed. Install the `bench` extra, or choose other --peers.")
    return options


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number from 1")
    return int(text)
