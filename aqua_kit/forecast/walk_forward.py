"""Run a recipe through a panel. Each refit sees the panel only as far as its own bar."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from aqua_kit.forecast.learners import UNIT, Ridge, Rows, Trees, Values, as_bytes, weighted_sums
from aqua_kit.forecast.plugins import MIN_ROWS, PluginLearner
from aqua_kit.forecast.recipe import Recipe, bars_through, require_bars
from aqua_kit.forecast.stack import Stack
from aqua_kit.forecast.target import targets, z_scores
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.market.calendar import moment, seconds
from aqua_kit.market.grids import allocate, by_rows, chunks, filled
from aqua_kit.market.panel import Grid, Mask, Panel
from aqua_kit.metrics.combination import exposure
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.timing import standardized_signal
from aqua_kit.plugins.plugin import Plugin

_MIN_TREE_ROWS = 5_000
"""With fewer, trees fit only noise."""


@dataclass(frozen=True)
class Forecast:
    signal: Grid
    """Bars × symbols of expected return, in deviations of the target. Every value is out of sample."""
    first_bar: int
    """The signal is missing before this bar, and where a symbol has no close or is outside the universe."""
    parts: dict[str, Grid]
    """They add up to the signal: ridge's part from each group of inputs, and the part of each other learner."""
    inputs: pd.DataFrame
    """By name, the heaviest first, at the last refit: group, formula, ridge's weight and share of the trees' gain."""
    learners: pd.DataFrame
    """Refits × learners: the stack's weights."""


def forecast(recipe: Recipe, panel: Panel, label: Label, network: Grid | None = None) -> Forecast:
    """`network` is the refitted network's signal, if the recipe has one. Later bars change no earlier value."""
    require_bars(panel.times, recipe.min_bars)
    first_bar, bars = recipe.min_bars - 1, len(panel.times)
    starts = np.array([bars_through(it.chosen_until, panel.times) if it.chosen_until else 0 for it in recipe.inputs])
    ridge_refits, tree_refits = _schedule(recipe, panel.times)
    refits = sorted(bar for bar in {*ridge_refits, *tree_refits, *starts.tolist()} if bar < bars)
    plugins = [panel.plugins.named("forecaster", name) for name in recipe.forecasters]
    for plugin in plugins:
        plugin.runnable()
    table = _Table(recipe, panel, network)
    parts = {name: filled(panel.shape, np.nan) for name in (*recipe.groups, *recipe.mixers)}
    signal, weights = filled(panel.shape, np.nan), {}
    # LAPACK sums in another order on another number of threads.
    with threadpool_limits(1):
        model = _Model(recipe, table, plugins)
        for now, following in pairwise([*refits, bars]):
            model.learn(panel.bars(0, now + 1), label, starts <= now)
            if now >= first_bar:
                if now in tree_refits:
                    # Trees would overfit what a search chose on the same bars, so ridge alone reads that.
                    model.grow_trees(starts == 0, now)
                    model.fit_plugins(starts <= now, now, panel.calendar.stamp(panel.times[now]))
                columns, present = model.predict(table.between(now, following)), table.present[now:following]
                for grid, values in zip((signal, *parts.values()), (sum(columns), *columns), strict=True):
                    grid[now:following][present] = values
                weights[now] = model.stack.weights
    names = [*(f"ridge {penalty:g}" for penalty in recipe.penalties), *recipe.mixers]
    learners = pd.DataFrame(list(weights.values()), panel.times[list(weights)], names)
    return Forecast(signal, first_bar, parts, model.importance(), learners)


def _schedule(recipe: Recipe, times: pd.DatetimeIndex) -> tuple[set[int], set[int]]:
    """The bars at which ridge is refitted, and the trees."""
    periods = np.ceil((seconds(times) - moment(recipe.anchor, times).timestamp()) / recipe.refit_seconds)
    tree_periods = np.ceil(np.maximum(periods, 0) / recipe.tree_periods)
    ridge, trees = ((np.flatnonzero(np.diff(it)) + 1).tolist() for it in (periods, tree_periods))
    return set(ridge), {recipe.min_bars - 1, *trees, *(bars_through(time, times) for time in recipe.tree_refits)}


class _Table:
    """The inputs as bytes, with a row for each symbol that is present at a bar, in order of time."""

    def __init__(self, recipe: Recipe, panel: Panel, network: Grid | None):
        self.present = panel.universe & np.isfinite(panel.grid("close"))
        self._offsets = np.append(0, np.cumsum(self.present.sum(axis=1)))
        self.rows: Rows = allocate((len(recipe.inputs), self._offsets[-1]), np.int8).T
        engine, language = Engine(panel), Language.of(panel)
        formulas = [language.parse(it.formula) for it in recipe.inputs]
        engine.expect(formulas)
        for it, formula, column in zip(recipe.inputs, formulas, self.rows.T, strict=True):
            values = engine.compute(formula)
            self._fill(column, values if it.scaled else exposure(values, panel, recipe.method))
        self.network: Rows = allocate((self._offsets[-1] * recipe.network,), np.int8)
        """Its scores as z-scores, since a loss need not give them a scale."""
        if recipe.network:
            assert network is not None and network.shape == panel.shape
            if recipe.method == "rank_ic":
                self._fill(self.network, by_rows(lambda scores: z_scores(scores.astype(float)), network))
            else:
                self._fill(self.network, standardized_signal(network))

    def _fill(self, column: Rows, deviations: Grid) -> None:
        for first, stop in chunks(0, *deviations.shape):
            column[self.between(first, stop)] = as_bytes(deviations[first:stop][self.present[first:stop]])

    def between(self, start: int, stop: int) -> slice:
        """The rows of those bars."""
        return slice(self._offsets[start], self._offsets[stop])


class _Model:
    """The learners, and what they have learned so far."""

    def __init__(self, recipe: Recipe, table: _Table, plugins: list[Plugin]):
        self._recipe, self._table, self._learned_bars = recipe, table, 0
        self._ridges = ridges = len(recipe.penalties)
        self._ridge = Ridge(len(recipe.inputs), recipe.penalties)
        self._trees: Trees | None = None
        self._tree_inputs = np.zeros(len(recipe.inputs), bool)
        self._plugins, self._fitted, self._plugin_inputs = plugins, list[PluginLearner](), self._tree_inputs
        mixers = len(recipe.mixers)
        prior = [0.5 / mixers] * mixers if mixers > 1 else [0.3]
        self.stack = Stack(np.append(np.full(ridges, (1 - sum(prior)) / ridges), prior))
        self._target = filled((len(table.rows),), np.nan)
        self._record = filled((len(table.rows), ridges + len(prior)), np.nan)
        """What each learner forecast for each row, before the row's label was known."""
        self._in_group = np.array([[it.group == group for group in recipe.groups] for it in recipe.inputs])

    def learn(self, known: Panel, label: Label, usable: Mask) -> None:
        """From the bars whose labels have ended since the last refit."""
        recipe, start = self._recipe, self._learned_bars
        stop = max(len(known.times) - label.delay - max(recipe.horizons), start)
        rows, self._learned_bars = self._table.between(start, stop), stop
        if stop > start:
            grid = targets(known, start, stop, label, recipe.horizons, recipe.method == "rank_ic")
            self._target[rows] = grid[self._table.present[start:stop]]
        target, record = self._target[rows], self._record[rows]
        labelled = np.isfinite(target)
        self._ridge.fit(self._table.rows[rows][labelled], target[labelled], usable)
        scored = labelled & np.isfinite(record[:, 0])
        self.stack.fit(record[scored], target[scored])

    def grow_trees(self, usable: Mask, now: int) -> None:
        rows = self._labelled_rows()
        if len(rows) >= _MIN_TREE_ROWS and usable.any():
            rng = np.random.default_rng([self._recipe.seed, now])
            rows = np.sort(rng.choice(rows, min(len(rows), self._recipe.tree_rows), replace=False))
            self._trees = Trees(self._recipe.tree_rounds, int(rng.integers(2**31)))
            self._trees.fit(self._table.rows[rows][:, usable], self._target[rows])
            self._tree_inputs = usable

    def fit_plugins(self, usable: Mask, now: int, bar: str) -> None:
        labelled, self._fitted, self._plugin_inputs = self._labelled_rows(), [], usable
        for plugin in self._plugins if len(labelled) >= MIN_ROWS else ():
            # Drawn by its name, so that another plug-in changes nothing of it.
            rng = np.random.default_rng([self._recipe.seed, now, *plugin.name.encode()])
            rows = np.sort(rng.choice(labelled, min(len(labelled), plugin.rows), replace=False))
            learner = PluginLearner(plugin, int(rng.integers(2**31)))
            self._fitted.append(learner.fit(self._table.rows[rows][:, usable], self._target[rows], bar))

    def _labelled_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.isfinite(self._target[self._table.between(0, self._learned_bars)]))

    def predict(self, rows: slice) -> list[Values]:
        """Each group's part, and then each mixer's."""
        inputs, record, ridges = self._table.rows[rows], self._record[rows], self._ridges
        record[:, :ridges] = self._ridge.predict(inputs)
        record[:, ridges] = self._trees.predict(inputs[:, self._tree_inputs]) if self._trees else 0
        # The others go on ridge's scale, so that one prior suits a market with much to find and one with little.
        scale, record[:, ridges + 1 :] = np.median(self._ridge.deviations), 0
        for place, learner in enumerate(self._fitted, ridges + 1):
            record[:, place] = learner.predict(inputs[:, self._plugin_inputs]) * scale
        if self._recipe.network:
            record[:, -1] = self._table.network[rows] * (scale / UNIT)
        by_group = weighted_sums(inputs, self._linear_weights()[:, None] * self._in_group)
        return [*by_group.T, *(record[:, ridges:] * self.stack.weights[ridges:].astype(np.float32)).T]

    def _linear_weights(self) -> Values:
        return self._ridge.weights @ self.stack.weights[: self._ridges]

    def importance(self) -> pd.DataFrame:
        inputs = [it.model_dump(include={"name", "group", "formula"}) for it in self._recipe.inputs]
        table = pd.DataFrame(inputs).set_index("name")
        gains, weights = np.zeros(len(table)), self._linear_weights()
        if self._trees:
            gains[self._tree_inputs] = self._trees.gains
        ridge_share, tree_share = (abs(it) / (abs(it).sum() or 1) for it in (weights, gains))
        share = ridge_share * self.stack.weights[: self._ridges].sum() + tree_share * self.stack.weights[self._ridges]
        table = table.assign(weight=weights, tree_gain=tree_share, importance=share / (share.sum() or 1))
        return table.sort_values("importance", ascending=False, kind="stable")
