"""Figures as they are stored and acted on."""

import math

DIGITS = 6


def figure(value: float) -> float | None:
    """Rounded, so that the last bits of a sum never steer a search. None if there is no such figure."""
    return round(float(value), DIGITS) + 0.0 if math.isfinite(value) else None


def score(value: float) -> float:
    """The same, with 0 in place of None."""
    return figure(value) or 0.0
