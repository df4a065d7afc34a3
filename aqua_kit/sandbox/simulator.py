"""BRAIN's simulation and checks, on a study's own train and valid."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np

from aqua_kit.errors import SettingsError
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.market.panel import Grid, Mask
from aqua_kit.sandbox.exposures import Frame
from aqua_kit.sandbox.figures import score
from aqua_kit.sandbox.scores import ALPHA_FIGURES, Alpha, Desk, OpenSplit
from aqua_kit.scoring import styles
from aqua_kit.scoring.alphas import Check, Run, Treatment, correlation_check, positions, sub_universe_check
from aqua_kit.scoring.correlation import MIN_PAIRS

_SUB_UNIVERSE = 1 / 3
"""As BRAIN's TOP1000 is to its TOP3000."""


class LocalSimulator:
    """Threads may share it. Like the evaluator that makes it, it puts every answer on record."""

    lacking = frozenset[str]()

    def __init__(self, frames: Mapping[OpenSplit, Frame], treatment: Treatment):
        self._frames, self._train, self._treatment = frames, frames["train"], treatment
        if not self._train.wide:
            raise SettingsError(f"A BRAIN-style book weighs symbols against each other, so it needs {MIN_PAIRS}.")
        # Unfit settings are refused before any work.
        positions(self._train.panel.grid("close")[:1], self._train.panel.bars(0, 1), treatment)
        self._remembered = lru_cache(maxsize=1_024)(self._run)

    def simulate(self, desk: Desk, formula: Node) -> Alpha:
        return desk.deliver(_alpha(formula, "train", self._remembered(formula, "train")))

    def examine(self, desk: Desk, formula: Node, pool: Sequence[Node]) -> Alpha:
        """The pool stands for the alphas already submitted."""
        run, rivals = self._remembered(formula, "train"), (self._remembered(other, "train") for other in pool)
        alike = correlation_check("SELF_CORRELATION", run.pnl, run.sharpe, ((it.pnl, it.sharpe) for it in rivals))
        alpha = _alpha(formula, "train", run, self._sub_universe(formula, run), alike)
        return desk.deliver(alpha.model_copy(update={"by_year": [*map(score, run.fitness_by_year)]}))

    def on_valid(self, desk: Desk, formula: Node) -> Alpha:
        return desk.deliver(_alpha(formula, "valid", self._run(formula, "valid")))

    def rerun(self, desk: Desk, formula: Node, alpha: Alpha) -> Alpha:
        return desk.deliver(_alpha(formula, "train", self._run(formula, "train")))

    def stop(self) -> None:
        """Nothing here waits."""

    def _positions(self, formula: Node, frame: Frame) -> Grid:
        return positions(frame.engine.compute(formula), frame.panel, self._treatment)

    def _run(self, formula: Node, split: OpenSplit) -> Run:
        frame = self._frames[split]
        return Run.of(self._positions(formula, frame), frame.panel, frame.target.label, frame.start)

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
        weights = positions(self._positions(formula, train), train.panel, Treatment(truncation=0), self._liquid)
        return sub_universe_check(Run.of(weights, train.panel, train.target.label).sharpe, run.sharpe, _SUB_UNIVERSE)


def _alpha(formula: Node, split: OpenSplit, run: Run, *checks: Check) -> Alpha:
    figures = {name: score(getattr(run, name)) for name in ALPHA_FIGURES}
    t = score(run.sharpe * np.sqrt(len(run.pnl) / run.bars_per_year))
    return Alpha.model_validate(
        {"formula": formula.text, "split": split, "t": t, "checks": [*run.checks, *checks]} | figures
    )
