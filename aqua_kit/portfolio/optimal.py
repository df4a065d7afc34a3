"""The optimiser as a policy: at each bar, expected return against risk and cost, from what is held."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from aqua_kit.errors import SettingsError
from aqua_kit.market.grids import by_rows, filled
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.constraints import Constraints
from aqua_kit.portfolio.costs import CostModel, Costs
from aqua_kit.portfolio.holdings import Holdings
from aqua_kit.portfolio.limits import Limits, Side, is_timing
from aqua_kit.portfolio.risk import fit_correlations
from aqua_kit.portfolio.sizing import Sizing, Solution
from aqua_kit.portfolio.skill import Skill, scores
from aqua_kit.portfolio.solver import Matrix, Problem, Vector, solve
from aqua_kit.portfolio.trailing import bar_returns, lately, liquid, volatility

_OUTLIER = 6.0
"""When the signal's skill is measured, returns are clipped at this many standard deviations."""
_VOLATILITY_FLOOR = 0.5
"""The lowest volatility assumed, as a fraction of the median symbol's, or a pegged price would draw the whole book."""
_DUST = 1e-7
"""A smaller weight is the solver's tolerance, and no position."""


def optimal_weights(
    signal: Grid, panel: Panel, label: Label, limits: Limits, costs: Costs, side: Side = "long_short"
) -> Grid:
    """The whole book to hold, as shares of capital. Row t is decided at the close of bar t, from the bars up to it.

    Until the signal's skill would pay for its costs, a long-short book is empty and a long-only one is the benchmark.
    """
    return Optimiser(signal, panel, label, limits, costs, side).run()


class Optimiser:
    """One run of `optimal_weights`. After it, `skill.verdict` says why the book was or was not trading at the end."""

    def __init__(self, signal: Grid, panel: Panel, label: Label, limits: Limits, costs: Costs, side: Side):
        limits.check_limits(panel, side)
        self.costs, self.delay = CostModel.of(costs, panel), label.delay
        self.long_only, self.timing = side == "long_only", is_timing(panel)
        if not (self.long_only or self.timing or self.costs.shortable.any()):
            raise SettingsError(
                "costs.no_short and costs.shortable leave no symbol to short, so a book.side of long_short can't be "
                "neutral. Set book.side to long_only."
            )
        self.returns = bar_returns(panel)
        self.fill_returns = self.returns if label.price == "close" else bar_returns(panel, label.price)
        self.deviations = volatility(self.returns)
        self.live = lately(panel.traded, limits.max_stale)
        eligible = by_rows(lambda *it: it[0] & it[1] & (it[2] > 0), panel.universe, panel.traded, self.deviations)
        if limits.screen:
            eligible = by_rows(np.logical_and, eligible, liquid(panel, self.returns, self.deviations))
        self.skill = Skill(scores(signal, eligible), max(round(panel.calendar.bars_per_day), 1))
        # A gap in the signal that is shorter than the label's horizon is no reason to sell.
        self.viewed = by_rows(np.logical_and, eligible, lately(by_rows(np.isfinite, signal), label.horizon))
        self.weights = filled(panel.shape, 0)
        self.holdings = Holdings(self.weights, panel, label, self.costs)
        self.constraints = Constraints(panel, limits, side, self.costs, self.holdings)
        self.sizing = Sizing(limits, side, panel)
        self.correlations = fit_correlations(self.returns, self.deviations, self.constraints.sectors, 0)
        self.prices = np.zeros(self.constraints.row_count + 2)

    def run(self) -> Grid:
        bars = len(self.weights)
        first = int(np.argmax(np.append(by_rows(lambda it: it.any(axis=1), self.skill.scores), True)))
        refits = {bar: last for last, bar in pairwise([first, *_refit_bars(first, bars)])}
        # The last bits of a matrix product depend on the number of threads.
        with threadpool_limits(1):
            for bar in range(bars):
                if bar in refits:
                    self._refit(refits[bar], bar)
                self.holdings.pass_bar(bar)
                self.sizing.observe(self.holdings.moves)
                # A position that is written off takes up none of the book, and is sold if it trades again.
                self.weights[bar] = self._decide(bar, self.holdings.before_fill(bar) * self.live[bar])
        return self.weights

    def _refit(self, last: int, bar: int) -> None:
        first, stop = max(last - self.delay, 0), max(bar - self.delay, 0)
        if stop > first:
            self.skill.observe(first, self._outcomes(first, stop), self.correlations)
        self.correlations = fit_correlations(self.returns, self.deviations, self.constraints.sectors, bar)
        if (viewed := self.viewed[bar]).any():
            deviations, costs = self._deviations(bar)[viewed], self.costs
            linear = (costs.buy[bar] + costs.sell[bar])[viewed] / 2
            impact = 1.5 * costs.impact[bar][viewed] * np.sqrt(self.sizing.usual_gross / viewed.sum())
            self.skill.refit(float(np.median(linear / deviations)), float(np.median(impact / deviations)))

    def _outcomes(self, first: int, stop: int) -> Matrix:
        """For the orders of these bars that could be filled: the next bar's return, over volatility."""
        fills, holdings = slice(first + self.delay, stop + self.delay), self.holdings
        done = np.where(self.skill.scores[first:stop] > 0, holdings.can_buy[fills], holdings.can_sell[fills])
        moves = np.nan_to_num(self.fill_returns[fills.start + 1 : fills.stop + 1]).astype(np.float64)
        outcomes = np.clip(moves / self.deviations[first:stop], -_OUTLIER, _OUTLIER)
        return np.where(done & self.viewed[first:stop], outcomes, np.nan)

    def _deviations(self, bar: int) -> Vector:
        deviations = self.deviations[bar].astype(np.float64)
        if self.timing:
            return deviations
        return np.maximum(deviations, _VOLATILITY_FLOOR * np.median(deviations[self.viewed[bar]]))

    def _decide(self, bar: int, held: Vector) -> Vector:
        forecast, costs, model = self.skill.forecast, self.costs, self.correlations
        viewed = self.viewed[bar] & (forecast is not None)
        lower, upper, turnover = self.constraints.bounds(bar, held, viewed, self.sizing.usual_gross)
        if forecast is None or not viewed.any():
            self.sizing.rest()
            return np.clip(held, lower, upper)
        deviations, benchmark = self._deviations(bar), self.constraints.benchmark[bar]
        columns = np.flatnonzero((lower != 0) | (upper != 0) | (held != 0) | (benchmark != 0))
        buy, sell, impact = (it[bar][columns].astype(np.float64) for it in (costs.buy, costs.sell, costs.impact))
        # Keeping a weight is not free: the order undoes the drift between the signal and the fill.
        upkeep = (buy + sell) * deviations[columns] / np.sqrt(2 * np.pi) * (self.delay > 0 and not self.long_only)
        gain = (forecast.expected(self.skill.scores, bar) * deviations - costs.funding[bar])[columns] - upkeep
        specific = (model.specific * deviations**2)[columns]
        exposures, weights = self.constraints.exposures(bar, columns, deviations, model), np.zeros(len(held))

        def solved(aversion: float) -> Solution:
            problem = Problem(
                gain=gain + aversion * specific * benchmark[columns],
                curvature=aversion * specific,
                held=held[columns],
                lower=lower[columns],
                upper=upper[columns],
                buy=forecast.speed * buy,
                sell=forecast.speed * sell,
                impact=forecast.speed * impact,
                borrow=costs.borrow + 2 * upkeep,
                gross=self.sizing.gross,
                turnover=turnover,
                **exposures._replace(softness=exposures.softness / aversion)._asdict(),
            )
            weights[columns] = solve(problem, self.prices)
            active = weights - benchmark
            return Solution(active, model.variance(active * deviations), self.prices[-2])

        self.sizing.choose(solved, forecast.strength, deviations[viewed], model.specific[viewed])
        return np.where(np.abs(weights) < _DUST, 0, weights)


def _refit_bars(first: int, stop: int) -> Iterator[int]:
    """The bars at which to refit: often at first, then every 20 bars, and less often once the history is long."""
    bar = first
    while bar < stop:
        yield bar
        bar += max(5, min((bar - first) // 5, 20), (bar - first) // 200)
