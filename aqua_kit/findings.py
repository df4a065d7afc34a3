"""`results/report/metrics.json`: the verdict on each frozen candidate."""

from aqua_kit.leap.frozen import PortfolioFigures
from aqua_kit.sandbox.baselines import Baseline
from aqua_kit.sandbox.luck import Luck
from aqua_kit.sandbox.strategy import StrategyFigures
from aqua_kit.sandbox.verdict import Verdict
from aqua_kit.storage import Record


class FactorsVerdict(Luck, Verdict):
    sealed: bool
    """False if BRAIN chose the factors, on years of its own that may cover the holdout."""
    libraries: list[Baseline]


class ModelVerdict(Verdict):
    """Its `trials` are variants. Its Sharpe ratios are of the study's own book, as the others' are."""

    ts_ic: float | None
    r2: float | None
    strategy: StrategyFigures | None


class PortfoliosVerdict(Verdict):
    top: PortfolioFigures


class ReportMetrics(Record):
    format: int = 1
    factors: FactorsVerdict
    model: ModelVerdict
    portfolios: PortfoliosVerdict
    look: str
    """Names the data and parameters of its line in looks.jsonl."""
    ledgers: str
    """A hash over the heads of the three stages' ledgers."""
    own_trials: str
    """The head that trials.jsonl had."""

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {"factors": self.factors, "model": self.model, "portfolios": self.portfolios}

    @property
    def candidates(self) -> int:
        return sum(bool(verdict.frozen) for verdict in self.verdicts.values())
