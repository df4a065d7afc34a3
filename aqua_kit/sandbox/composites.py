"""Sealed scores for the dual loop: a factor's measures, and a composite's book. It holds train and valid alone."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar, get_args

import numpy as np

from aqua_kit.forecast.blend import EqualBlends
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.packets import Body
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.correlation import Series, mean_of
from aqua_kit.metrics.figures import score
from aqua_kit.metrics.target import Target
from aqua_kit.portfolio.measures import Measure, measure
from aqua_kit.portfolio.result import Result
from aqua_kit.sandbox.scores import OpenSplit, TrialRecorder
from aqua_kit.sandbox.store import Store

ALIKE = 0.4
"""Correlations between factors are reported from here up."""
_SKETCH_CELLS = 16_384


class Profile(Body):
    """One factor on train, traded as the study's book."""

    kind: ClassVar[str] = "profile"

    formula: str
    measures: dict[Measure, float]
    sharpe_gross: float
    sharpe_net: float
    likeness: dict[str, float]
    """Its correlation with other factors, by name, where that is at least `ALIKE`."""


class Composite(Body):
    """Some factors in equal weights, traded as the study's book."""

    kind: ClassVar[str] = "composite"

    factors: list[str]
    split: OpenSplit
    ic: float
    sharpe_gross: float
    sharpe_net: float
    turnover: float


class CompositeEvaluator:
    def __init__(self, development: Store):
        # A copy, since a view of the open bars would keep the test split within reach.
        store = replace(development, panel=development.through("valid")[0].copy())
        self._terms = terms = store.seal.terms
        self._backtester = store.backtester
        self._blends = EqualBlends(store.panel, terms.method)
        self._splits = {split: store.through(split) for split in get_args(OpenSplit)}
        self._targets = {split: Target(panel, terms.label, start) for split, (panel, start) in self._splits.items()}
        bars, symbols = self._splits["train"][0].shape
        # Steps of the golden ratio spread evenly over time without keeping to one hour of the day.
        self._sketch_bars = np.unique(np.arange(max(_SKETCH_CELLS // symbols, 64)) * 0.6180339887 % 1 * bars // 1)
        self._sketch = lru_cache(maxsize=256)(self._unit_sketch)
        self._signal = lru_cache(maxsize=1)(self._blends.signal)
        self._figures = lru_cache(maxsize=64)(self._composite_figures)

    def profile(self, recorder: TrialRecorder, formula: Node, others: Mapping[str, Node]) -> Profile:
        ic, book = self._trade(self._blends.exposure(formula), "train")
        likeness = {name: round(float(self._sketch(formula) @ self._sketch(it)), 3) for name, it in others.items()}
        return recorder.record(
            Profile(
                formula=formula.text,
                measures={name: score(value) for name, value in measure(formula, ic, book).items()},
                sharpe_gross=score(book.sharpe_gross),
                sharpe_net=score(book.sharpe_net),
                likeness={name: value for name, value in likeness.items() if value >= ALIKE},
            )
        )

    def composite(self, recorder: TrialRecorder, factors: Mapping[str, Node], split: OpenSplit) -> Composite:
        if split not in self._splits:
            raise ValueError(f"No agent is given scores on {split}")
        names = sorted(factors)
        figures = self._figures(tuple(factors[name] for name in names), split)
        return recorder.record(Composite(factors=names, split=split, **figures))

    def _composite_figures(self, formulas: tuple[Node, ...], split: OpenSplit) -> dict[str, float]:
        ic, book = self._trade(self._signal(formulas), split)
        return {
            "ic": score(mean_of(ic)),
            "sharpe_gross": score(book.sharpe_gross),
            "sharpe_net": score(book.sharpe_net),
            "turnover": score(book.turnover),
        }

    def _trade(self, signal: Grid, split: OpenSplit) -> tuple[Series, Result]:
        (panel, start), terms = self._splits[split], self._terms
        signal = signal[: len(panel.times)]
        book = self._backtester.backtest(signal, panel, start)
        return self._targets[split].by_bar(terms.method, signal), book

    def _unit_sketch(self, formula: Node) -> Series:
        sample = np.nan_to_num(self._blends.exposure(formula)[self._sketch_bars.astype(int)].ravel().astype(float))
        return sample / (np.sqrt(sample @ sample) or 1)
