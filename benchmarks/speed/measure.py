"""Clocks, and how a figure is set beside its target."""

import os
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any

Clock = Callable[[], float]


class Disagreement(SystemExit):
    """Too many results differ for their times to be compared."""


def cpu() -> float:
    """CPU seconds, with those of finished children such as a compiler. Other programs disturb them little."""
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def timed(work: Callable[..., Any], *arguments: Any, clock: Clock = cpu) -> tuple[Any, float]:
    start = clock()
    return work(*arguments), clock() - start


def by_turns(
    jobs: Mapping[Hashable, Callable[[], Any]], turns: int, patience: float = float("inf"), clock: Clock = cpu
) -> dict[Any, float]:
    """Each job's best time. They alternate, since a machine's speed drifts. One that has used `patience` stops."""
    times: dict[Hashable, list[float]] = {name: [] for name in jobs}
    for _ in range(turns):
        for name, job in jobs.items():
            if sum(times[name]) < patience:
                times[name].append(timed(job, clock=clock)[1])
    return {name: min(seconds) for name, seconds in times.items()}


def state(
    measure: str, value: float, must: float, goal: float | None = None, unit: str = "×", at_most: bool = False
) -> None:
    def meets(target: float) -> bool:
        return value <= target if at_most else value >= target

    targets = f"must {'≤' if at_most else '≥'} {must:g}{unit}" + (f", goal {goal:g}{unit}" if goal else "")
    verdict = "MISSED" if not meets(must) else "met" if not goal else "goal met" if meets(goal) else "must met"
    print(f"=> {measure}: {value:.3g}{unit} ({targets}: {verdict})", flush=True)


def insist(differing: list[str], compared: int, peer: str) -> None:
    """A few results differ for good reason: ties fall by rounding, and running sums drift. A quarter is a fault."""
    if len(differing) > max(compared / 4, compared > 1):
        raise Disagreement(f"{len(differing)} of {compared} results differ from {peer}'s:\n" + "\n".join(differing))
