"""BRAIN's simulation and checks, on a study's own train and valid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Mask
from aqua_kit.metrics import styles
from aqua_kit.metrics.correlation import MIN_PAIRS
from aqua_kit.metrics.figures import score
from aqua_kit.portfolio.alphas import Check, Run, brain_backtester, correlation_check, sub_universe_check
from aqua_kit.portfolio.book import Treatment
from aqua_kit.portfolio.brain import positions
from aqua_kit.sandbox.exposures import Frame
from aqua_kit.sandbox.scores import ALPHA_FIGURES, Alpha, OpenSplit, TrialRecorder

_SUB_UNIVERSE = 1 / 3
"""As BRAIN's TOP1000 is to its TOP3000."""


class LocalSimulator:
    """Threads may share it. Like the evaluator that makes it, it puts every answer on record."""

    def __init__(self, frames: Mapping[OpenSplit, Frame], treatment: Treatment):
        self._frames, self._train, self._treatment = frames, frames["train"], treatment
        backtester = brain_backtester(treatment, self._train.target.label)
        replace(backtester, method="rank_ic" if self._train.wide else "timing_ic").check(self._train.panel)
        self._remembered = lru_cache(maxsize=1_024)(self._run)

    def simulate(self, recorder: TrialRecorder, formula: Node) -> Alpha:
        return recorder.record(_alpha(formula, "train", self._remembered(formula, "train")))

    def examine(self, recorder: TrialRecorder, formula: Node, pool: Sequence[Node]) -> Alpha:
        """With every submission check and the fitness by year. The pool stands for the alphas already submitted."""
        run, rivals = self._remembered(formula, "train"), (self._remembered(other, "train") for other in pool)
        alike = correlation_check("SELF_CORRELATION", run.pnl, run.sharpe, ((it.pnl, it.sharpe) for it in rivals))
        alpha = _alpha(formula, "train", run, self._sub_universe(formula, run), alike)
        return recorder.record(alpha.model_copy(update={"by_year": [*map(score, run.fitness_by_year)]}))

    def on_valid(self, recorder: TrialRecorder, formula: Node) -> Alpha:
        return recorder.record(_alpha(formula, "valid", self._run(formula, "valid")))

    def rerun(self, recorder: TrialRecorder, formula: Node, alpha: Alpha) -> Alpha:
        return recorder.record(_alpha(formula, "train", self._run(formula, "train")))

    def stop(self) -> None:
        """Nothing here waits."""

    def _run(self, formula: Node, split: OpenSplit) -> Run:
        frame = self._frames[split]
        return Run.of(frame.engine.compute(formula), frame.panel, self._treatment, frame.target.label, frame.start)

    @cached_property
    def _liquid(self) -> Mask | None:
        """The largest or most traded third of the universe at each bar, if the panel can tell and that is a book."""
        panel, known = self._train.panel, styles.formulas(self._train.panel)
        if not (measure := known.get("size") or known.get("liquidity")):
            return None
        liquid = self._train.engine.compute(Language.of(panel).parse(f"rank({measure})")) > 1 - _SUB_UNIVERSE
        return liquid if np.median(liquid.sum(axis=1)) >= MIN_PAIRS else None

    def _sub_universe(self, formula: Node, run: Run) -> Check:
        train = self._train
        if self._liquid is None:
            return Check(name="LOW_SUB_UNIVERSE_SHARPE", result="SKIPPED")
        held = positions(train.engine.compute(formula), train.panel, self._treatment)
        within = Run.of(held, replace(train.panel, universe=self._liquid), Treatment(truncation=0), train.target.label)
        return sub_universe_check(within.sharpe, run.sharpe, _SUB_UNIVERSE)


def _alpha(formula: Node, split: OpenSplit, run: Run, *checks: Check) -> Alpha:
    figures = {name: score(getattr(run, name)) for name in ALPHA_FIGURES}
    t = score(run.sharpe * np.sqrt(len(run.pnl) / run.result.calendar.bars_per_year))
    return Alpha.model_validate(
        {"formula": formula.text, "split": split, "t": t, "checks": [*run.checks, *checks]} | figures
    )
