"""The sandbox for models: what they learn from, and their score on valid. It holds no bar of test or holdout."""

from collections.abc import Sequence
from typing import ClassVar

from aqua_kit.forecast.examples import Examples
from aqua_kit.forecast.features import FeatureSet
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.packets import Body
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.correlation import mean_of
from aqua_kit.metrics.figures import figure, score
from aqua_kit.metrics.significance import estimate
from aqua_kit.metrics.target import Target
from aqua_kit.sandbox.scores import TrialRecorder
from aqua_kit.sandbox.store import Store
from aqua_kit.storage import Record, digest


class Sealed(Record):
    """The ids by which a config refers to what it can't change."""

    splits: str
    features: str
    label: str
    evaluator: str


class Figures(Record):
    """A frozen signal on one split, in brief."""

    rank_ic: float | None = None
    timing_ic: float | None = None
    ts_ic: float | None = None
    r2: float | None = None
    sharpe_gross: float | None = None
    sharpe_net: float | None = None

    @property
    def ic(self) -> float | None:
        return self.timing_ic if self.rank_ic is None else self.rank_ic


class ModelScore(Body):
    """On valid."""

    kind: ClassVar[str] = "model_score"
    variant: int
    ic: float | None
    t: float
    ts_ic: float | None
    r2: float | None


class Workbench:
    def __init__(self, development: Store, formulas: Sequence[Node]):
        terms, train = development.seal.terms, development.through("train")[0]
        seen, start = development.through("valid")
        self.seal, self.method, self.calendar = development.seal.hash, terms.method, seen.calendar
        self.features = FeatureSet.fit(formulas, train)
        self.inputs, self.valid = self.features.inputs(seen), Target(seen, terms.label, start)
        self.first_bar = start if terms.method == "rank_ic" else 0
        """From which a signal is needed to score valid. Timing IC scales a signal by its whole past."""
        self.sealed = Sealed(
            splits=sealed_id(terms.splits),
            features=sealed_id(self.features),
            label=sealed_id(terms.label),
            evaluator=sealed_id(terms),
        )
        self.examples = Examples.of(train, self.inputs, terms.label, terms.method)

    def score(self, recorder: TrialRecorder, variant: int, signal: Grid) -> ModelScore:
        ic = estimate(self.valid.by_bar(self.method, signal), self.valid.label.horizon)
        return recorder.record(
            ModelScore(variant=variant, ic=figure(ic.mean), t=score(ic.t), **per_stock(self.valid, signal))
        )


def per_stock(target: Target, signal: Grid) -> dict[str, float | None]:
    """AQuA's two figures. They flatter a persistent signal, so nothing is chosen by them."""
    by_symbol = target.ts_ic(signal)
    return {"ts_ic": figure(mean_of(by_symbol)), "r2": figure(mean_of(by_symbol**2))}


def sealed_id(part: Record) -> str:
    return f"frozen/{digest(part.model_dump(mode='json', exclude_defaults=True))[:12]}"
