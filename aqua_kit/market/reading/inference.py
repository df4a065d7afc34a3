"""Choices of how to read a whole table that were made from some of its rows.

A study must not read its development rows by what only its holdout shows. So each choice is kept with the time of
the first row that it changes, and of the first row that calls for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from aqua_kit.errors import DataError


@dataclass(frozen=True)
class Inference:
    choice: str
    """As in "the decimal mark is ','". Tables that make the same choice bear each other out."""
    remedy: str
    changes: NDArray[np.bool_]
    """The rows that would be read otherwise without it."""
    shows: NDArray[np.bool_]

    def dated(self, origin: str, times: pd.DatetimeIndex) -> "Reliance":
        """`times` may hold each row's several times over, as those of a wide table do."""
        times = times[:: len(times) // len(self.shows)]
        since, shown = (times[rows].min() if rows.any() else None for rows in (self.changes, self.shows))
        return Reliance(origin, self.choice, self.remedy, since, shown)


@dataclass(frozen=True)
class Reliance:
    origin: str
    choice: str
    remedy: str
    since: pd.Timestamp | None
    shown: pd.Timestamp | None


def check_shown_before(boundary: pd.Timestamp, reliances: Sequence[Reliance]) -> None:
    early = {it.choice for it in reliances if it.shown is not None and it.shown < boundary}
    for it in reliances:
        if it.since is not None and it.since < boundary and it.choice not in early:
            raise DataError(
                f"In {it.origin}, only rows of the holdout show that {it.choice}. Using them to read the earlier rows "
                f"would leak the holdout. {it.remedy}"
            )
