"""Every operator of the language. The parser, the engine and the operator page all follow from this table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Literal

import numpy as np

from aqua_kit.formula.kernels import cross_section as cs
from aqua_kit.formula.kernels import elementwise as ew
from aqua_kit.formula.kernels import moments, order, powers, ranking, running

Family = Literal["element-wise", "time series", "cross-section", "group"]
SERIES = ("x", "y", "c")
"""Arguments that take any formula. The others are literals: a window `n`, a `lag`, `q`, `k` and `sector`."""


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

    @property
    def usage(self) -> str:
        return f"{self.name}({', '.join(self.arguments)})"


def _op(
    family: Family,
    usage: str,
    kernel: Callable[..., None],
    meaning: str,
    aliases: str = "",
    symbol: str | None = None,
    commutes: bool = False,
) -> Operator:
    name, arguments = usage.rstrip(")").split("(")
    return Operator(
        name, family, tuple(arguments.split(", ")), kernel, meaning, tuple(aliases.split()), symbol, commutes
    )


def _compare(holds_if: str) -> Callable[..., None]:
    return lambda out, x, y: ew.compare(out, x, y, "<" in holds_if, "=" in holds_if, ">" in holds_if)


def _moment(kind: int) -> Callable[..., None]:
    return partial(moments.moment, kind=kind)


def _standardize(kind: int) -> Callable[..., None]:
    return lambda out, x, member, k=0.0: cs.standardize(out, x, member, k, kind)


_cell, _window = partial(_op, "element-wise"), partial(_op, "time series")
_across, _within = partial(_op, "cross-section"), partial(_op, "group")

_TABLE = (
    _cell("add(x, y)", ew.add, "sum", symbol="+", commutes=True),
    _cell("subtract(x, y)", ew.subtract, "difference", symbol="-"),
    _cell("multiply(x, y)", ew.multiply, "product", symbol="*", commutes=True),
    _cell("divide(x, y)", ew.divide, "quotient; missing where y is 0", symbol="/"),
    _cell("power(x, y)", powers.power, "x to the power y", "pow", symbol="^"),
    _cell("reverse(x)", ew.negate, "negation", symbol="-"),
    _cell("less(x, y)", _compare("<"), "1 if so, else 0", symbol="<"),
    _cell("less_equal(x, y)", _compare("<="), "1 if so, else 0", symbol="<="),
    _cell("greater(x, y)", _compare(">"), "1 if so, else 0", symbol=">"),
    _cell("greater_equal(x, y)", _compare(">="), "1 if so, else 0", symbol=">="),
    _cell("equal(x, y)", _compare("="), "1 if so, else 0", symbol="==", commutes=True),
    _cell("not_equal(x, y)", _compare("<>"), "1 if so, else 0", symbol="!=", commutes=True),
    _cell("and(x, y)", ew.both, "1 if neither is 0", symbol="&&", commutes=True),
    _cell("or(x, y)", ew.either, "1 unless both are 0", symbol="||", commutes=True),
    _cell("not(x)", ew.is_false, "1 if x is 0", symbol="!"),
    _cell("if_else(c, x, y)", ew.if_else, "x where c is not 0, else y; the other may be missing. Also `c ? x : y`"),
    _cell("abs(x)", partial(ew.through, np.abs), "absolute value"),
    _cell("sign(x)", ew.sign, "-1, 0 or 1"),
    _cell("log(x)", powers.logarithm, "natural logarithm"),
    _cell("sqrt(x)", partial(ew.through, np.sqrt), "square root"),
    _cell("inverse(x)", ew.inverse, "1 / x"),
    _cell("is_nan(x)", partial(ew.through, np.isnan), "1 where x is missing, else 0", "isnan"),
    _cell("signed_power(x, y)", partial(powers.power, signed=True), "abs(x) ^ y, with the sign of x", "signedpower"),
    _cell("min(x, y)", partial(ew.through, np.minimum), "the lesser of the two", commutes=True),
    _cell("max(x, y)", partial(ew.through, np.maximum), "the greater of the two", commutes=True),
    _window("ts_delay(x, lag)", running.ts_delay, "x that many bars ago", "delay"),
    _window("ts_delta(x, lag)", running.ts_delta, "change in x; only the two bars are read", "delta"),
    _window("ts_sum(x, n)", lambda out, x, n: running.total(out, x, n, False, 1), "sum", "sum"),
    _window("ts_mean(x, n)", lambda out, x, n: running.total(out, x, n, False, n), "mean", "mean"),
    _window("ts_product(x, n)", lambda out, x, n: running.total(out, x, n, True, 1), "product", "product"),
    _window("ts_min(x, n)", partial(running.extreme, side=-1, as_age=False), "minimum"),
    _window("ts_max(x, n)", partial(running.extreme, side=1, as_age=False), "maximum"),
    _window("ts_std_dev(x, n)", _moment(moments.DEVIATION), "sample deviation", "stddev std ts_std ts_stddev"),
    _window("ts_zscore(x, n)", _moment(moments.ZSCORE), "deviations by which x is above its mean"),
    _window("ts_rank(x, n)", order.ts_rank, "place of the current bar, from 0 to 1; ties averaged"),
    _window(
        "ts_arg_min(x, n)", partial(running.extreme, side=-1, as_age=True), "bars since the latest minimum", "ts_argmin"
    ),
    _window(
        "ts_arg_max(x, n)", partial(running.extreme, side=1, as_age=True), "bars since the latest maximum", "ts_argmax"
    ),
    _window("ts_decay_linear(x, n)", _moment(moments.DECAY), "mean with weights n for now down to 1", "decay_linear"),
    _window(
        "ts_corr(x, y, n)",
        partial(moments.comoment, correlation=True),
        "correlation; missing if a side is constant",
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
    _window("ts_slope(x, n)", _moment(moments.SLOPE), "slope per bar of the least-squares line on time"),
    _window("ts_residual(x, n)", _moment(moments.RESIDUAL), "height of the current bar above that line"),
    _window("ts_r2(x, n)", _moment(moments.R2), "share of the variance that the line explains"),
    _window("ts_percentile(x, n, q)", order.ts_percentile, "quantile q, from 0 to 1, interpolated linearly"),
    _window("ts_backfill(x, n)", running.ts_backfill, "the latest value that is not missing"),
    _across("rank(x)", ranking.rank, "place from 0 to 1; ties averaged; 0.5 for a lone value"),
    _across("normalize(x)", _standardize(cs.NORMALIZE), "x minus the mean"),
    _across("zscore(x)", _standardize(cs.ZSCORE), "deviations by which x is above the mean"),
    _across("scale(x)", _standardize(cs.SCALE), "x over the sum of absolute values"),
    _across("winsorize(x, k)", _standardize(cs.WINSORIZE), "x held within k deviations of the mean"),
    _within("group_neutralize(x, sector)", _standardize(cs.NORMALIZE), "`normalize` by sector", "indneutralize"),
    _within("group_rank(x, sector)", ranking.rank, "`rank` by sector"),
    _within("group_zscore(x, sector)", _standardize(cs.ZSCORE), "`zscore` by sector"),
)

OPERATORS = MappingProxyType({operator.name: operator for operator in _TABLE})
SPELLINGS = MappingProxyType({name: operator for operator in _TABLE for name in (operator.name, *operator.aliases)})
