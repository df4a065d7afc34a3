"""Stepwise selection: which factors a newcomer makes redundant, and how likely each that stays is to be real."""

import math

import numpy as np
from scipy.special import expit

from aqua_kit.agents.factors.settings import Mining
from aqua_kit.formula.tree import Node
from aqua_kit.metrics.correlation import Series
from aqua_kit.sandbox.pool import Pool

_SLACK = 1.0
"""How far below `min_train_t` a factor's t may fall before it leaves."""
_DOUBT, _PROVEN = 1.3, 50
"""A pool's first factor needs this much more t than `min_train_t`, and its 50th none.

It falls with the logarithm of the pool's size, as a bar on the false discovery rate does: among thousands of trials a
t of 3 is usually luck, unless the market has shown many effects.
"""
_SHORT, _DOUBT_A_CHARACTER, _MOST_DOUBT = 60, 0.04, 1.5
"""However large the pool, a long formula needs more t: it was picked from among many more that are like it."""


def redundant(contenders: Pool, settings: Mining) -> list[int]:
    """The places of the factors that must leave for the last one, or its own place if it can't stay.

    Each t-statistic is of a factor's gain over the others, on train and valid together.
    """
    everyone = list(range(len(contenders.formulas)))
    *members, new = everyone
    before, together = contenders.partial_t(members), contenders.partial_t(everyone)
    correlations = abs(contenders.correlations_within(new))
    twins = [place for place in members if correlations[place] > settings.max_correlation]
    if any(together[place] >= together[new] for place in twins):
        return [new]

    kept, least = [place for place in everyone if place not in twins], settings.min_train_t - _SLACK
    while True:
        t = dict(zip(kept, contenders.partial_t(kept), strict=True))
        # One that was weak before, such as an inherited factor, is not the newcomer's to displace.
        weak = [place for place in kept[:-1] if t[place] < min(least, t[new]) and before[place] >= least]
        if not weak:
            break
        kept.remove(min(weak, key=t.__getitem__))
    if t[new] < settings.min_train_t + margin(len(kept), contenders.formulas[new]):
        return [new]
    return [place for place in members if place not in kept]


def margin(size: int, formula: Node) -> float:
    """How far above `min_train_t` a formula's t must be, for it to make a pool of this size."""
    for_size = _DOUBT * (1 - math.log(size, _PROVEN))
    for_length = min(_DOUBT_A_CHARACTER * (formula.length - _SHORT), _MOST_DOUBT)
    return max(for_size, for_length, 0)


def credibility(pool: Pool, trials: int) -> Series:
    """The chance that each factor is no luck, if the odds were one in `trials` before its t-statistic was seen.

    The t is the larger of its own and that of its gain over the other factors.
    """
    places = range(len(pool.formulas))
    t = np.maximum(pool.partial_t(places), [pool.partial_t([place])[0] for place in places])
    return np.asarray(expit(t.clip(0) ** 2 / 2 - math.log(max(trials, 1))))
