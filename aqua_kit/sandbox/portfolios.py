"""The dual loop's backtests: one factor, or a weighted blend of several, traded as the study's book."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from aqua_kit.forecast.blend import Blends, Scaling
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.correlation import Series, mean_of
from aqua_kit.metrics.figures import score
from aqua_kit.metrics.target import Target
from aqua_kit.portfolio.measures import measure
from aqua_kit.portfolio.result import Result
from aqua_kit.sandbox.exposures import evenly_spread
from aqua_kit.sandbox.scores import ALIKE, Composite, OpenSplit, Profile, TrialRecorder
from aqua_kit.sandbox.store import Store

_SKETCH_CELLS = 16_384


class PortfolioEvaluator:
    """Like the evaluator, it holds train and valid alone, and puts every answer on record. It is for one thread."""

    def __init__(self, development: Store, scaling: Scaling):
        # A copy, since a view of the open bars would keep the test split within reach.
        store = replace(development, panel=development.through("valid")[0].copy())
        self._backtester, self._blends = store.backtester, Blends(store.panel, scaling)
        self._splits = {"train": store.through("train"), "valid": store.through("valid")}
        label = self._backtester.label
        self._targets = {split: Target(panel, label, start) for split, (panel, start) in self._splits.items()}
        self._blend = lru_cache(maxsize=1)(self._blends.signal)
        self._figures = lru_cache(maxsize=64)(self._blend_figures)
        self._sketch = lru_cache(maxsize=256)(self._unit_sketch)

    def profile(self, recorder: TrialRecorder, formula: Node, others: Mapping[str, Node]) -> Profile:
        """Trade one factor on train, and compare it with other factors."""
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

    def composite(
        self, recorder: TrialRecorder, formulas: Mapping[str, Node], weights: Mapping[str, float], split: OpenSplit
    ) -> Composite:
        """Trade the blend of the factors that have a weight."""
        names = sorted(weights)
        figures = self._figures(tuple((formulas[name], weights[name]) for name in names), split)
        return recorder.record(Composite(factors=names, weights=[weights[it] for it in names], split=split, **figures))

    def _trade(self, signal: Grid, split: OpenSplit) -> tuple[Series, Result]:
        """The IC by bar, and the backtest."""
        (panel, start), backtester = self._splits[split], self._backtester
        signal = signal[: len(panel.times)]
        return self._targets[split].by_bar(backtester.method, signal), backtester.backtest(signal, panel, start)

    def _blend_figures(self, factors: tuple[tuple[Node, float], ...], split: OpenSplit) -> dict[str, float]:
        ic, book = self._trade(self._blend(factors), split)
        traded = {key: score(getattr(book, key)) for key in ("sharpe_gross", "sharpe_net", "turnover")}
        return {"ic": score(mean_of(ic))} | traded

    def _unit_sketch(self, formula: Node) -> Series:
        """A sample of its exposures on train, scaled so that the product of two samples is their correlation."""
        bars, symbols = self._splits["train"][0].shape
        sampled = evenly_spread(max(_SKETCH_CELLS // symbols, 64), bars)
        sample = np.nan_to_num(self._blends.exposure(formula)[sampled].ravel().astype(float))
        return sample / (np.sqrt(sample @ sample) or 1)
