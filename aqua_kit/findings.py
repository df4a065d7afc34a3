"""`results/report/metrics.json`: the verdict on each frozen candidate."""

from typing import Self

from pydantic import model_validator

from aqua_kit.agents.leap.frozen import PortfolioFigures
from aqua_kit.sandbox.baselines import Baseline
from aqua_kit.sandbox.judge import Performance
from aqua_kit.sandbox.overfitting import Overfitting
from aqua_kit.sandbox.strategy import StrategyFigures
from aqua_kit.sandbox.verdict import Verdict
from aqua_kit.storage import Record


class FactorsVerdict(Overfitting, Verdict):
    sealed: bool
    """False if BRAIN chose the factors, on years of its own that may cover the holdout."""
    libraries: list[Baseline]


class ModelVerdict(Verdict):
    """The verdict on the network. Its `trials` count variants, and it is traded in the same book as the factors."""

    ts_ic: float | None
    r2: float | None
    strategy: StrategyFigures | None


class PortfoliosVerdict(Verdict):
    top: PortfolioFigures


class StrategyVerdict(Verdict):
    """Its `frozen` is 1 if it trades."""

    declined: str | None
    plain: Performance | None
    """The performance of the same strategy with plain features only."""
    costs_are_linear: str | None
    """If costs include no market impact, a sentence that says why."""
    fingerprint: str | None


class Tally(Record):
    """What the study's history held when the report was made, over all its branches and experiments."""

    looks: int
    candidates: int
    """Looks at dates that overlap the holdout's, and the distinct candidates that they judged."""
    trials: int
    variants: int
    """`trials` counts scores of formulas, and `variants` counts network configs."""
    searched_until: str | None = None
    """If a search saw any of the holdout's dates, the earliest start of a holdout that none saw."""


class ReportMetrics(Record):
    format: int = 2
    strategy: StrategyVerdict | None = None
    """Null in format 1, which had none."""
    factors: FactorsVerdict
    model: ModelVerdict
    portfolios: PortfoliosVerdict
    look: str
    """The name of its line in looks.jsonl."""
    ledgers: str
    """A hash over the heads of the three stages' ledgers."""
    own_trials: str
    """The hash of the last packet in trials.jsonl when the report was made."""
    history: Tally | None = None
    """Null in format 1, which allowed for its own look and its own run's trials alone."""

    @model_validator(mode="after")
    def _has_a_history(self) -> Self:
        if (self.history is None) != (self.format == 1):
            raise ValueError("a report has `history` from format 2 on")
        return self

    def allowing_for(self, history: Tally) -> Self:
        """The report with each claim decided, after correcting for these holdout looks and searches.

        A strategy that trades gets the whole significance level, and the other candidates claim no more than it does.
        Whether it trades is decided before the holdout, so if it does not, they can divide the level among them.
        """
        tests, searched = history.candidates, history.searched_until is not None
        decided = {name: it.allowing_for(tests, searched) for name, it in self.verdicts.items()}
        if self.strategy and self.strategy.frozen:
            lead, others = decided["strategy"], self.candidates - 1
            for name in decided.keys() - {"strategy"}:
                it = decided[name].allowing_for(tests * max(others, 1), searched)
                claims = {kind: getattr(it, kind) and getattr(lead, kind) for kind in ("predictive", "profitable")}
                decided[name] = it.model_copy(update=claims)
        return self.model_copy(update=decided)

    @property
    def claims(self) -> list[str]:
        kinds = ("predictive", "profitable")
        return [f"{name} {kind}" for name, it in self.verdicts.items() for kind in kinds if getattr(it, kind)]

    @property
    def verdicts(self) -> dict[str, Verdict]:
        others: dict[str, Verdict] = {"factors": self.factors, "model": self.model, "portfolios": self.portfolios}
        return {"strategy": self.strategy, **others} if self.strategy else others

    @property
    def candidates(self) -> int:
        return sum(bool(verdict.frozen) for verdict in self.verdicts.values())
