"""Measurements that are repeated over seeds: keeping each one so that a command resumes, and summing them up."""

import json

import numpy as np
from scipy.special import betaincinv, stdtrit
from threadpoolctl import threadpool_limits

from aqua_kit.storage import write_text


def kept(path, measure, *arguments):
    """What `measure` returns, which is read back if an earlier run left it at `path`."""
    if not path.exists():
        with threadpool_limits(1):
            write_text(path, json.dumps(measure(*arguments)))
    return json.loads(path.read_bytes())


def interval(values):
    """The mean, and half the width of its 95% interval."""
    half = stdtrit(len(values) - 1, 0.975) * values.std() / np.sqrt(len(values))
    return values.mean(), half


def shown(values, digits, sign=""):
    mean, half = interval(values)
    return f"{mean:{sign},.{digits}f} ± {half:,.{digits}f}"


def share(flags):
    """With Clopper and Pearson's 95% interval."""
    hits, misses = int(flags.sum()), int((~flags).sum())
    low = betaincinv(hits, misses + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, misses, 0.975) if misses else 1
    return f"{hits / len(flags):.1%} ({100 * low:.1f} to {100 * high:.1f})"


def print_table(columns, rows):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for cells in rows:
        print(f"| {' | '.join(map(str, cells))} |")
