"""The verdict on a frozen candidate."""

from typing import Literal, Self

from pydantic import Field

from aqua_kit.metrics.significance import LEVEL
from aqua_kit.sandbox.judge import Performance
from aqua_kit.storage import Record

_PLAUSIBLE_IC = 0.10
"""About the most that honest signals from bars reach over the next bar or two."""

Doubt = Literal["suspect field", "price level", "bounce", "drift", "few bars", "few symbols"]


class Retest(Record):
    """A robustness test: the gross and net p-values with one possible artefact removed. A null p-value fails."""

    doubt: Doubt
    names: list[str] = Field([])
    """The fields, bars or symbols in doubt, or the first few of them."""
    count: int = 0
    gross_p_value: float | None = None
    net_p_value: float | None = None
    annual_return_net: float | None = None


class Contribution(Record):
    """What a symbol earned before costs, on one bar or on all, as a share of capital."""

    symbol: str
    time: str | None = None
    earned: float


class Verdict(Performance):
    """A candidate's holdout performance and claims, with the number of trials behind it."""

    predictive: bool = False
    """Whether the book earned before trading costs."""
    profitable: bool = False
    """Whether it also earned after them."""
    withheld: list[Doubt | Literal["searched"]] = Field([])
    """Why a claim that the figures alone would support is not made."""
    tests: int = 1
    """The candidates judged on these dates, in every look, among which the 5% is divided."""
    retests: list[Retest] = Field([])
    largest_moves: list[Contribution] = Field([])
    largest_symbols: list[Contribution] = Field([])
    leak_warning: bool
    enabled: bool
    frozen: int
    """How many factors, models or portfolios make up the signal."""
    trials: int
    synthetic: bool
    holdout_end: str

    def allowing_for(self, tests: int, searched: bool = False) -> Self:
        """With both claims decided. `searched` says that a search has seen the holdout's dates.

        Only a predictive candidate can be profitable, so the two claims together are wrong at most as often as one.
        """

        def claims(it: "Verdict | Retest") -> int:
            return int(passes(it.gross_p_value, tests)) * (1 + passes(it.net_p_value, tests))

        supported = claims(self)
        standing = {it.doubt: claims(it) for it in self.retests} | ({"searched": 0} if searched else {})
        made = min([supported, *standing.values()])
        withheld = [doubt for doubt in standing if standing[doubt] < supported]
        update = {"predictive": made >= 1, "profitable": made == 2, "withheld": withheld, "tests": max(tests, 1)}
        return self.model_copy(update=update)


def passes(p_value: float | None, tests: int) -> bool:
    """Whether a p-value is significant, with a Bonferroni correction for the candidates scored on the holdout.

    Trials need no correction, since none of them saw it.
    """
    return p_value is not None and p_value < LEVEL / max(tests, 1)


def implausible(performance: Performance, horizon: int) -> bool:
    return (performance.ic or 0) > _PLAUSIBLE_IC * max(horizon / 2, 1) ** 0.5
