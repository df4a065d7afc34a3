"""The fixed registry of what can be measured of one factor. Larger is always meant to be better."""

from typing import Literal

import numpy as np

from aqua_kit.formula.tree import Node
from aqua_kit.metrics.correlation import Series, mean_of
from aqua_kit.metrics.performance import drawdowns
from aqua_kit.portfolio.result import Result

Measure = Literal[
    "ic", "ir", "stability", "turnover", "hit_rate", "recent_ic", "worst_ic", "spread", "drawdown", "simplicity"
]

MEANINGS: dict[Measure, str] = {
    "ic": "mean IC",
    "ir": "information ratio: the IC's mean over its deviation",
    "stability": "share of twelve periods with a positive IC",
    "turnover": "turnover penalty: minus the value traded a bar",
    "hit_rate": "share of bars with a positive IC",
    "recent_ic": "mean IC of the last third",
    "worst_ic": "mean IC of the worst quarter",
    "spread": "yearly return before costs",
    "drawdown": "minus the deepest fall after costs",
    "simplicity": "minus the number of terms",
}


def measure(formula: Node, ic_by_bar: Series, book: Result) -> dict[Measure, float]:
    """NaN where there is nothing to measure."""
    ic = ic_by_bar[~np.isnan(ic_by_bar)]

    def periods(count: int) -> Series:
        return np.array([mean_of(part) for part in np.array_split(ic, count)])

    return {
        "ic": mean_of(ic),
        "ir": mean_of(ic) / ic.std() if len(ic) and ic.std() else np.nan,
        "stability": float(np.mean(periods(12) > 0)),
        "turnover": -book.turnover,
        "hit_rate": mean_of((ic > 0).astype(float)),
        "recent_ic": periods(3)[-1],
        "worst_ic": periods(4).min(),
        "spread": book.annual(book.gross),
        "drawdown": drawdowns(book.net).min(),
        "simplicity": -formula.complexity,
    }
