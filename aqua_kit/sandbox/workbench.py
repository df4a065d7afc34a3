"""The sandbox for models: what they learn from, and their score on valid. It holds no bar of test or holdout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from aqua_kit.errors import DataError
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.packets import Body
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.correlation import MIN_PAIRS, mean_of
from aqua_kit.metrics.significance import estimate
from aqua_kit.metrics.target import Method, Target
from aqua_kit.sandbox.evaluator import Desk
from aqua_kit.sandbox.features import FeatureSet, Inputs
from aqua_kit.sandbox.figures import figure, score
from aqua_kit.sandbox.store import Store
from aqua_kit.storage import Record, digest

STOPPING_SHARE = 0.15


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


@dataclass(frozen=True)
class Examples:
    """Train, cut in two. No label of the fitted bars reaches into the stopping slice that follows them."""

    inputs: Inputs
    method: Method
    ranks: Grid
    """The fitted bars' labels as centred ranks, or on a narrow panel as they are scaled for timing IC."""
    scores: Grid
    """The same as z-scores across symbols."""
    stopping: Target

    @property
    def count(self) -> int:
        return int(np.isfinite(self.ranks).sum())

    def stopping_ic(self, signal: Grid) -> float:
        return score(mean_of(self.stopping.by_bar(self.method, signal)))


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

        fitted = train.bars(0, int(len(train.times) * (1 - STOPPING_SHARE)))
        labels = Target(fitted, terms.label)
        if terms.method == "rank_ic":
            enough = labels.labelled.sum(axis=1, keepdims=True) >= MIN_PAIRS
            returns = np.where(enough, labels.returns, np.float32(np.nan))
            ranks, scores = exposure(returns, fitted, terms.method), _z_scores(returns)
        else:
            ranks = scores = np.clip(labels.standardized, -4, 4)
        if not self.features.features or np.isnan(ranks).all():
            raise DataError(
                "Train is too short or too flat to fit a model. Give more history, or set train.enabled to false."
            )
        stopping = Target(train, terms.label, len(fitted.times))
        self.examples = Examples(self.inputs.until(len(train.times)), terms.method, ranks, scores, stopping)

    def score(self, desk: Desk, variant: int, signal: Grid) -> ModelScore:
        ic = estimate(self.valid.by_bar(self.method, signal), self.valid.label.horizon)
        return desk.deliver(
            ModelScore(variant=variant, ic=figure(ic.mean), t=score(ic.t), **per_stock(self.valid, signal))
        )


def per_stock(target: Target, signal: Grid) -> dict[str, float | None]:
    """AQuA's two figures. They flatter a persistent signal, so nothing is chosen by them."""
    by_symbol = target.ts_ic(signal)
    return {"ts_ic": figure(mean_of(by_symbol)), "r2": figure(mean_of(by_symbol**2))}


def sealed_id(part: Record) -> str:
    return f"frozen/{digest(part.model_dump(mode='json', exclude_defaults=True))[:12]}"


def _z_scores(returns: Grid) -> Grid:
    count = np.maximum((~np.isnan(returns)).sum(axis=1, keepdims=True), 1).astype(np.float32)
    centred = returns - np.nansum(returns, axis=1, keepdims=True) / count
    return centred / np.maximum(np.sqrt(np.nansum(centred**2, axis=1, keepdims=True) / count), np.float32(1e-12))
