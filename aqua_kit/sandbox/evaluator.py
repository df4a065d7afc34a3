"""The evaluator: all that an agent is handed. It holds train and valid alone, and puts every trial on record."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from aqua_kit.errors import SettingsError
from aqua_kit.forecast.blend import Scaling
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.market.lookahead import suspects
from aqua_kit.market.panel import Grid
from aqua_kit.metrics.correlation import mean_of
from aqua_kit.metrics.figures import figure, score
from aqua_kit.metrics.performance import sharpe
from aqua_kit.metrics.significance import estimate
from aqua_kit.metrics.styles import Styles
from aqua_kit.portfolio.book import Treatment
from aqua_kit.sandbox.conditions import Condition, event_path, mean_exposure, onsets_of, through_time
from aqua_kit.sandbox.exposures import Aim, Exposed, Frame, Recent, evenly_spread, persistence, products
from aqua_kit.sandbox.pool import Part, Pool
from aqua_kit.sandbox.scores import (
    Breakdown,
    EventStudy,
    ModelScore,
    OpenSplit,
    Simulation,
    Trial,
    TrialRecorder,
    per_stock,
)
from aqua_kit.sandbox.simulator import LocalSimulator
from aqua_kit.sandbox.store import Store

_SAMPLE_STEP, _LEAST_SAMPLE = 4, 64
"""Formulas are screened on every fourth symbol, where that leaves this many."""


class Evaluator:
    """Scores formulas and models. Its answers depend only on the store and the question.

    Threads may share it.
    """

    def __init__(self, development: Store, aim: Aim = "returns"):
        self.aim, residual = aim, aim == "residual_ic"
        self.scaling = Scaling(development.seal.terms.method, residual)
        self.seal, self.terms = development.seal.hash, development.seal.terms
        self.calendar, self.language = development.panel.calendar, Language.of(development.panel)
        # A copy, since a view of the open bars would keep the test split within reach.
        store, horizon = replace(development, panel=development.through("valid")[0].copy()), self.terms.label.horizon
        if residual and self.terms.method != "rank_ic":
            raise SettingsError("mine.objective is residual_ic, and most bars have too few symbols to remove styles.")
        styles = Styles(store.panel) if residual else None
        self._train, valid = (Frame(store, split, horizon, None, styles, aim) for split in ("train", "valid"))
        self._frames: dict[Part, Frame] = {"train": self._train, "valid": valid}
        sample = np.flatnonzero(self._train.scored.any(axis=0))[::_SAMPLE_STEP]
        self.screens = len(sample) >= _LEAST_SAMPLE
        """Whether the panel is wide enough for trials on a sample of its symbols."""
        if self.screens:
            few = replace(store, panel=self._train.panel.columns(sample))
            self._frames["sample"] = Frame(few, "train", horizon, None, Styles(few.panel) if residual else None, aim)
        self._at_horizon = lru_cache(maxsize=4)(lambda other: Frame(store, "train", other, self._train.engine, styles))
        self._expose = Recent().expose
        self._condition = lru_cache(maxsize=32)(lambda formula: Condition(self._train, self._train.holds(formula)))
        reference = replace(store, trading=None).backtester
        self._quantile_book = reference.with_book(weighting="quantile", side="long_short")
        self.train_bars = len(self._train.panel.times)
        self.quality = {finding.check: finding.count for finding in development.seal.quality}
        self.no_pool = Pool((), self._frames, self._expose, 0, None)
        self._reference_costs = reference.costs
        self.leaking_fields = frozenset(suspects(development.seal.quality))
        """Fields that the seal suspects of holding the future. No search or model may read them."""

    def pool(self, formulas: Iterable[Node], shrinkage: float, earlier: Pool | None = None) -> Pool:
        """`earlier` only saves work on the factors that it shares."""
        formulas = tuple(formulas)
        if earlier and (earlier.formulas, earlier.shrinkage) == (formulas, shrinkage):
            return earlier
        return Pool(formulas, self._frames, self._expose, shrinkage, earlier)

    @cached_property
    def friction(self) -> float:
        """The reference cost of a trade, over the usual size of a bar's return on train."""
        returns = self._train.panel.grid("returns")
        moves = np.abs(returns[evenly_spread(250, len(returns))])
        usual = np.mean(moves[np.isfinite(moves)], dtype=float) if np.isfinite(moves).any() else 0
        costs = self._reference_costs
        return score((costs.buy_bps + costs.sell_bps) / 2e4 / usual) if usual else 0.0

    def simulator(self, treatment: Treatment) -> LocalSimulator:
        return LocalSimulator({"train": self._train, "valid": self._frames["valid"]}, treatment)

    def trial(
        self,
        recorder: TrialRecorder,
        formula: Node,
        pool: Pool | None = None,
        split: Part = "train",
        afresh: bool = False,
    ) -> Trial:
        """`afresh` computes the formula again even if its values are at hand."""
        frame = self._frame(split)
        exposed = frame.expose(formula) if afresh else self._expose(frame, formula)
        on_train = self._expose(self._train, formula) if split == "valid" else exposed
        by_bar, nearest = (pool or self.no_pool).gain(exposed.exposures, split, on_train.exposures)
        gain = estimate(by_bar, frame.horizon)
        figures = {"sampled": split == "sample", "persistence": score(persistence(exposed.exposures))}
        if self.aim == "returns":
            alone = estimate(frame.by_bar(exposed.exposures, frame.labels), frame.horizon)
            figures |= {"return_ic": score(alone.mean), "return_t": score(alone.t)}
        trial = self._trial(formula, frame, exposed, gain.mean, gain.t, nearest)
        return recorder.record(trial.model_copy(update=figures))

    def at_horizon(self, recorder: TrialRecorder, formula: Node, horizon: int) -> Trial:
        frame = self._at_horizon(horizon)
        return recorder.record(self._trial(formula, frame, frame.expose(formula), 0, 0, 0))

    def flip(self, recorder: TrialRecorder, trial: Trial, formula: Node) -> Trial:
        """The trial of the opposite of `formula`, derived from its own. It counts as one more."""
        return recorder.record(trial.flipped(-formula))

    def breakdown(self, recorder: TrialRecorder, formula: Node, conditions: Mapping[str, Node]) -> Breakdown:
        train, exposed = self._train, self._expose(self._train, formula)
        everywhere = train.by_bar(exposed.exposures, train.labels)
        months, periods = through_time(everywhere if self.aim == "returns" else exposed.ic, train.panel.times)
        contrasts = {name: self._condition(c).contrast(exposed.exposures, everywhere) for name, c in conditions.items()}
        return recorder.record(
            Breakdown(formula=formula.text, positive_months=months, by_period=periods, by_condition=contrasts)
        )

    def simulate(self, recorder: TrialRecorder, formula: Node) -> Simulation:
        result = self._quantile_book.backtest(self._train.signal(formula), self._train.panel)
        return recorder.record(
            Simulation(
                formula=formula.text,
                sharpe_gross=score(result.sharpe_gross),
                sharpe_net=score(result.sharpe_net),
                sharpe_net_reversed=score(result.sharpe(result.net_reversed)),
                turnover=score(result.turnover),
                fitness=score(result.fitness),
            )
        )

    def study_event(
        self, recorder: TrialRecorder, name: str, trigger: Node, window: Node, features: Mapping[str, Node]
    ) -> EventStudy:
        """`trigger` marks the event's bars, and `window` those just after it."""
        train = self._train
        onsets = onsets_of(train.holds(trigger))
        exposures = {key: self._expose(train, feature).exposures for key, feature in features.items()}
        condition = self._condition(window)
        return recorder.record(
            EventStudy(
                name=name,
                trigger=trigger.text,
                count=int(np.count_nonzero(onsets)),
                path=event_path(train, onsets, reach=min(max(2 * train.horizon, 10), self.train_bars // 4)),
                context={key: mean_exposure(values, onsets) for key, values in exposures.items()},
                contrasts={key: condition.contrast(e, train.by_bar(e, train.labels)) for key, e in exposures.items()},
            )
        )

    def score_model(
        self, recorder: TrialRecorder, variant: int, signal: Grid, target_ics: tuple[float, ...]
    ) -> ModelScore:
        """`signal` covers train and valid, and is scored on valid."""
        target = self._frames["valid"].target
        ic = estimate(target.by_bar(self.terms.method, signal), target.label.horizon)
        return recorder.record(
            ModelScore(
                variant=variant, ic=figure(ic.mean), t=score(ic.t), target_ics=target_ics, **per_stock(target, signal)
            )
        )

    def likeness(self, one: Node, other: Node, part: Part = "train") -> float:
        """The correlation of two formulas. It involves no label, so it is no trial."""
        frame = self._frame(part)
        a, b = (frame.sketch(self._expose(frame, f).exposures) for f in (one, other))
        (aa, ab), [bb] = products(np.stack([a, b]), a), products(b[None], b)
        return score(ab / (np.sqrt(aa * bb) or np.nan))

    def correlations(self, formula: Node, pool: Pool) -> list[float]:
        """With each of the pool's factors, on train. It involves no label either."""
        return [score(it) for it in pool.correlations(self._expose(self._train, formula).exposures)]

    def combined_ic(self, pool: Pool, split: OpenSplit) -> float:
        return score(mean_of(pool.ic(split))) if pool.formulas else 0.0

    def _frame(self, split: Part) -> Frame:
        if split not in self._frames:
            raise ValueError(f"No agent is given scores on {split}")
        return self._frames[split]

    def _trial(
        self, formula: Node, frame: Frame, exposed: Exposed, gain: float, gain_t: float, nearest: float
    ) -> Trial:
        ic = estimate(exposed.ic, frame.horizon)
        earned = frame.by_bar(exposed.exposures, frame.returns)[~np.isnan(exposed.ic)]
        labels_a_year = self.calendar.bars_per_year / frame.horizon
        return Trial(
            formula=formula.text,
            split=frame.split,
            horizon=frame.horizon,
            ic=score(ic.mean),
            t=score(ic.t),
            gain=score(gain),
            gain_t=score(gain_t),
            sharpe=score(sharpe(earned, labels_a_year)),
            coverage=score(exposed.coverage),
            correlation=score(nearest),
        )
