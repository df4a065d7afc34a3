"""Every operator of the language. The parser, the engine and the operator page all follow from this table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from aqua_kit.formula.kernels import cross_section as cs
from aqua_kit.formula.kernels import elementwise as ew
from aqua_kit.formula.kernels import (
    events,
    exponential,
    groups,
    moments,
    normal,
    order,
    powers,
    ranking,
    regression,
    running,
    shapes,
)
from aqua_kit.plugins.plugin import Plugin

Family = Literal["element-wise", "time series", "cross-section", "group", "feature"]
SERIES = ("x", "y", "z", "w", "c")
"""Arguments that take any formula. `sector` takes a grouping, and the others take numbers."""


@dataclass(frozen=True)
class Operator:
    name: str
    family: Family
    arguments: tuple[str, ...]
    kernel: Callable[..., None]
    meaning: str
    aliases: tuple[str, ...] = ()
    symbol: str | None = None
    commutes: bool = False
    spans: int = 1
    """How many times its first literal the window is."""
    restarts: bool = False
    """Whether its memory has no end, so that it starts afresh every `n` bars of the clock."""
    across: str | None = None
    """For a group operator, the one that does the same across all symbols."""
    plugin: Plugin | None = None
    """Set on a study's own, which is in no table."""

    @cached_property
    def operands(self) -> int:
        return sum(kind in SERIES for kind in self.arguments)

    @property
    def usage(self) -> str:
        return f"{self.name}({', '.join(self.arguments)})".replace("edges", 'range="0,1,0.1"')


def _op(
    family: Family,
    usage: str,
    kernel: Callable[..., None],
    meaning: str,
    aliases: str = "",
    **traits: Any,
) -> Operator:
    name, arguments = usage.rstrip(")").split("(")
    return Operator(name, family, tuple(arguments.split(", ")), kernel, meaning, tuple(aliases.split()), **traits)


def _compare(holds_if: str) -> Callable[..., None]:
    return lambda out, x, y: ew.compare(out, x, y, "<" in holds_if, "=" in holds_if, ">" in holds_if)


def _moment(kind: int) -> Callable[..., None]:
    return partial(moments.moment, kind=kind)


def _standardize(kind: int) -> Callable[..., None]:
    return lambda out, x, member, k=0.0: cs.standardize(out, x, member, k, kind)


def _summary(kind: int) -> Callable[..., None]:
    return partial(groups.summary, kind=kind)


_cell, _window = partial(_op, "element-wise"), partial(_op, "time series")
_across, _within = partial(_op, "cross-section"), partial(_op, "group")

_TABLE = (
    _cell("add(x, y)", ew.add, "sum", symbol="+", commutes=True),
    _cell("subtract(x, y)", ew.subtract, "difference", symbol="-"),
    _cell("multiply(x, y)", ew.multiply, "product", symbol="*", commutes=True),
    _cell("divide(x, y)", ew.divide, "quotient; missing where y is 0", symbol="/"),
    _cell("power(x, y)", powers.power, "x to the power y", "pow", symbol="^"),
    _cell("reverse(x)", ew.negate, "negation", symbol="-"),
    _cell("less(x, y)", _compare("<"), "1 if true, else 0", symbol="<"),
    _cell("less_equal(x, y)", _compare("<="), "1 if true, else 0", symbol="<="),
    _cell("greater(x, y)", _compare(">"), "1 if true, else 0", symbol=">"),
    _cell("greater_equal(x, y)", _compare(">="), "1 if true, else 0", symbol=">="),
    _cell("equal(x, y)", _compare("="), "1 if true, else 0", symbol="==", commutes=True),
    _cell("not_equal(x, y)", _compare("<>"), "1 if true, else 0", symbol="!=", commutes=True),
    _cell("and(x, y)", ew.both, "1 if both are non-zero, else 0", symbol="&&", commutes=True),
    _cell("or(x, y)", ew.either, "1 if either is non-zero, else 0", symbol="||", commutes=True),
    _cell("not(x)", ew.is_false, "1 if x is 0, else 0", symbol="!"),
    _cell(
        "if_else(c, x, y)", ew.if_else, "x where c is non-zero, else y; the unused one may be missing. Also `c ? x : y`"
    ),
    _cell("abs(x)", ew.absolute, "absolute value"),
    _cell("sign(x)", ew.sign, "-1, 0 or 1"),
    _cell("log(x)", powers.logarithm, "natural logarithm"),
    _cell("sqrt(x)", partial(ew.through, np.sqrt), "square root"),
    _cell("inverse(x)", ew.inverse, "1 / x"),
    _cell("is_nan(x)", partial(ew.through, np.isnan), "1 where x is missing, else 0", "isnan"),
    _cell("signed_power(x, y)", partial(powers.power, signed=True), "abs(x) ^ y, with the sign of x", "signedpower"),
    _cell("min(x, y)", partial(ew.through, np.minimum), "the lesser of the two", commutes=True),
    _cell("max(x, y)", partial(ew.through, np.maximum), "the greater of the two", commutes=True),
    _cell("floor(x)", partial(ew.through, np.floor), "x rounded down to a whole number"),
    _cell("probit(x)", normal.probit, "inverse of the standard normal CDF"),
    _cell(
        "bucket(x, edges)",
        groups.bucket,
        'bucket number: how many edges are below x. Edges may also be listed, as buckets="2,5"',
    ),
    _window("ts_delay(x, lag)", running.ts_delay, "x as it was `lag` bars ago", "delay"),
    _window(
        "ts_delta(x, lag)",
        running.ts_delta,
        "x minus its value `lag` bars ago; the bars between may be missing",
        "delta",
    ),
    _window("ts_sum(x, n)", lambda out, x, n: running.total(out, x, n, False, 1), "rolling sum", "sum"),
    _window("ts_mean(x, n)", lambda out, x, n: running.total(out, x, n, False, n), "rolling mean", "mean"),
    _window("ts_product(x, n)", lambda out, x, n: running.total(out, x, n, True, 1), "rolling product", "product"),
    _window("ts_min(x, n)", partial(running.extreme, side=-1, as_age=False), "rolling minimum"),
    _window("ts_max(x, n)", partial(running.extreme, side=1, as_age=False), "rolling maximum"),
    _window("ts_std_dev(x, n)", _moment(moments.DEVIATION), "sample standard deviation", "stddev std ts_std ts_stddev"),
    _window("ts_zscore(x, n)", _moment(moments.ZSCORE), "rolling z-score: (x - mean) / standard deviation"),
    _window("ts_rank(x, n)", order.ts_rank, "percentile rank of the current value, from 0 to 1; ties averaged"),
    _window(
        "ts_arg_min(x, n)", partial(running.extreme, side=-1, as_age=True), "bars since the latest minimum", "ts_argmin"
    ),
    _window(
        "ts_arg_max(x, n)", partial(running.extreme, side=1, as_age=True), "bars since the latest maximum", "ts_argmax"
    ),
    _window(
        "ts_decay_linear(x, n)",
        _moment(moments.DECAY),
        "linearly weighted mean: n for the current bar, down to 1",
        "decay_linear",
    ),
    _window(
        "ts_corr(x, y, n)",
        partial(moments.comoment, correlation=True),
        "Pearson correlation; missing if x or y is constant",
        "correlation corr",
        commutes=True,
    ),
    _window(
        "ts_covariance(x, y, n)",
        partial(moments.comoment, correlation=False),
        "sample covariance",
        "covariance cov",
        commutes=True,
    ),
    _window("ts_slope(x, n)", _moment(moments.SLOPE), "slope of the linear trend, per bar"),
    _window("ts_residual(x, n)", _moment(moments.RESIDUAL), "residual of the current bar from the linear trend"),
    _window("ts_r2(x, n)", _moment(moments.R2), "R² of the linear trend"),
    _window("ts_percentile(x, n, q)", order.ts_percentile, "quantile q, from 0 to 1, interpolated linearly"),
    _window(
        "ts_backfill(x, n)", running.ts_backfill, "forward fill: the latest value in the window that is not missing"
    ),
    _window("ts_variance(x, n)", partial(shapes.shape, order=shapes.VARIANCE), "sample variance", "ts_var"),
    _window("ts_skewness(x, n)", partial(shapes.shape, order=shapes.SKEWNESS), "sample skewness", "ts_skew"),
    _window("ts_kurtosis(x, n)", partial(shapes.shape, order=shapes.KURTOSIS), "sample excess kurtosis", "ts_kurt"),
    _window("ts_mad(x, n)", shapes.ts_mad, "mean absolute deviation from the mean"),
    _window("ts_count(x, n)", events.ts_count, "number of values that are not missing"),
    _window(
        "ts_idx_min(x, n)",
        partial(shapes.first_extreme, side=-1),
        "position of the earliest minimum, from 1 (oldest) to n",
    ),
    _window(
        "ts_idx_max(x, n)",
        partial(shapes.first_extreme, side=1),
        "position of the earliest maximum, from 1 (oldest) to n",
    ),
    _window(
        "ts_beta(y, x, n)", partial(regression.over_window, residual=False), "slope of the rolling regression of y on x"
    ),
    _window(
        "ts_regression(y, x, n)",
        partial(regression.over_window, residual=True),
        "residual of the current bar in the rolling regression of y on x",
    ),
    _window(
        "ts_decay_exp_window(x, n, factor)",
        exponential.ts_decay_exp_window,
        "exponentially weighted mean: 1 for the current bar, then factor, factor ^ 2 and so on",
    ),
    _window(
        "ts_ema(x, span)",
        exponential.ts_ema,
        "exponential moving average with alpha = 2 / (span + 1), over the last 7 × span bars",
        spans=exponential.SPANS,
    ),
    _window("ts_bars_since(c, n)", events.ts_bars_since, "bars since c was last true, or n if longer"),
    _window(
        "trade_when(c, x, z, n)",
        events.trade_when,
        "x as it was when the entry condition c was last above 0; missing after the exit z is above 0, or after n bars",
    ),
    _window(
        "ts_hump(x, y, n)",
        events.ts_hump,
        "x with small changes ignored: it holds while x is within y, else moves by y toward x; it restarts every n "
        "bars of the clock",
        restarts=True,
    ),
    _across("rank(x)", ranking.rank, "percentile rank, from 0 to 1; ties averaged; 0.5 for a lone value"),
    _across("normalize(x)", _standardize(cs.NORMALIZE), "x minus the mean"),
    _across("zscore(x)", _standardize(cs.ZSCORE), "z-score: (x - mean) / standard deviation"),
    _across("scale(x)", _standardize(cs.SCALE), "x divided by the sum of absolute values"),
    _across("winsorize(x, k)", _standardize(cs.WINSORIZE), "x clipped to within k standard deviations of the mean"),
    _across("quantile(x)", normal.quantile, "`rank`, reshaped to a standard normal"),
    _across(
        "regression_neut(y, x)", partial(regression.across, intercept=True), "residual of the regression of y on x"
    ),
    _across("vector_neut(x, y)", partial(regression.across, intercept=False), "x minus its projection on y"),
    _within(
        "group_neutralize(x, sector)",
        _summary(groups.NEUTRAL),
        "`normalize` within the group",
        "indneutralize",
        across="normalize",
    ),
    _within("group_rank(x, sector)", partial(groups.ordered, median=False), "`rank` within the group", across="rank"),
    _within("group_zscore(x, sector)", _summary(groups.ZSCORE), "`zscore` within the group", across="zscore"),
    _within("group_mean(x, w, sector)", groups.mean, "the group's mean, with weights w"),
    _within("group_sum(x, sector)", _summary(groups.SUM), "the group's sum"),
    _within("group_min(x, sector)", _summary(groups.LEAST), "the group's minimum"),
    _within("group_max(x, sector)", _summary(groups.GREATEST), "the group's maximum"),
    _within("group_median(x, sector)", partial(groups.ordered, median=True), "the group's median"),
    _within("group_std_dev(x, sector)", _summary(groups.DEVIATION), "the group's sample standard deviation"),
)

OPERATORS = MappingProxyType({operator.name: operator for operator in _TABLE})
SPELLINGS = MappingProxyType({name: operator for operator in _TABLE for name in (operator.name, *operator.aliases)})
