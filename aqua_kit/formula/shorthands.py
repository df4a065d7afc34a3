"""FASTEXPR's further names and options, as formulas in our operators. They follow BRAIN's public descriptions."""

from collections.abc import Callable
from decimal import Decimal, DecimalException
from functools import partial, reduce
from itertools import pairwise
from types import MappingProxyType
from typing import Any

from aqua_kit.formula.calls import MEMORY, Clock, Grouping, Misfit, Shorthand
from aqua_kit.formula.tree import Node, apply, number

MAX_EDGES = 200
DRIVERS = ("gaussian", "uniform", "cauchy")
ON_TIME = ("ts_regression", "ts_corr")
"""Those that take `ts_step(1)` for a formula."""


def _chain(name: str, x: Node, y: Node, more: tuple[Node, ...] = (), filter: float = 0) -> Node:
    blank = number(name == "multiply")
    operands = [apply("if_else", apply("is_nan", it), blank, it) if filter else it for it in (x, y, *more)]
    return reduce(partial(apply, name), operands)


def _regression(y: Node | Clock, x: Node | Clock, rettype: float, **_: Any) -> str:
    if isinstance(x, Clock):
        error, slope, r2 = "ts_residual(y, n)", "ts_slope(y, n)", "ts_r2(y, n)"
    else:
        error, slope, r2 = (f"{name}(y, ts_delay(x, lag), n)" for name in ("ts_regression", "ts_beta", "ts_corr"))
        r2 += " ^ 2"
    intercept = f"ts_mean(y, n) - {slope} * ts_mean(ts_delay(x, lag), n)"
    total = "ts_variance(y, n) * (n - 1)"
    # A constant y has no R², and is fitted without error.
    left = f"({total} == 0 ? 0 * {slope} : {total} * (1 - {r2}))"
    results = [error, intercept, slope, f"y - {error}", left, total, r2, f"{left} / (n - 2)"]
    if rettype not in range(len(results)):
        raise Misfit(f"rettype is from 0 to {len(results) - 1} here, not {rettype:g}.")
    return results[int(rettype)]


def _correlation(x: Node | Clock, y: Node | Clock, **_: Any) -> str:
    if not isinstance(x, Clock) and not isinstance(y, Clock):
        return "ts_corr(x, y, n)"
    return "ts_slope({0}, n) * (n * (n + 1) / 12) ^ 0.5 / ts_std_dev({0}, n)".format("xy"[isinstance(x, Clock)])


def _step(step: float) -> Clock:
    if step != 1:
        raise Misfit("Write ts_step(1).")
    return Clock()


def _edges(range_: str, buckets: str) -> tuple[float, ...]:
    wrong = Misfit(
        f'Write range="START,END,STEP" or buckets="A,B,C", with up to {MAX_EDGES} rising edges, as in range="0,1,0.1".'
    )
    try:
        numbers = [Decimal(word) for word in (range_ or buckets).split(",")]
        if range_:
            start, end, step = numbers
            count = int(max(min((end - start) / step, Decimal(MAX_EDGES)), Decimal(-1))) + 1
            numbers = [start + k * step for k in range(count)]
        edges = tuple(number(float(it)).value or 0.0 for it in numbers if abs(it) < 1e38)
    except (DecimalException, ValueError):
        raise wrong from None
    if (range_ and buckets) or not 0 < len(edges) == len(numbers) <= MAX_EDGES:
        raise wrong
    if any(low >= high for low, high in pairwise(edges)):
        raise wrong
    return edges


def _bucket(x: Node, range: str, buckets: str, **flags: float) -> Node:
    edges = _edges(range, buckets)
    result, missing = apply("bucket", x, literals=edges), apply("divide", number(0), number(0))
    if flags["skipbegin"] or flags["skipboth"]:
        result = apply("if_else", apply("less_equal", x, number(edges[0])), missing, result)
    if flags["skipend"] or flags["skipboth"]:
        result = apply("if_else", apply("less", number(edges[-1]), x), missing, result)
    return apply("if_else", apply("is_nan", x), number(len(edges) + 1), result) if flags["nangroup"] else result


def _driven(gaussian: str, uniform: str) -> Callable[..., str]:
    def meaning(driver: str, **_: Any) -> str:
        if driver not in DRIVERS[:2]:
            raise Misfit("The driver is gaussian or uniform here.")
        return gaussian if driver == "gaussian" else uniform

    return meaning


def _times(formula: str, option: str) -> Callable[..., str]:
    return lambda **given: formula if given[option] == 1 else f"({formula}) * {option}"


def _plus(formula: str, sign: str = "+") -> Callable[..., str]:
    return lambda constant, **_: f"{formula} {sign} constant" if constant else formula


def _quantile(sigma: float, **given: Any) -> str:
    return _times(_driven("quantile(x)", "normalize(rank(x))")(**given), "sigma")(sigma=sigma)


def _normalize(usestd: float, limit: float, **_: Any) -> str:
    formula = "zscore(x)" if usestd else "normalize(x)"
    return f"max(min({formula}, limit), -limit)" if limit else formula


def _scale(scale: float, longscale: float, shortscale: float, **_: Any) -> str:
    if longscale == shortscale == 1:
        return _times("scale(x)", "scale")(scale=scale)
    return "x > 0 ? scale(max(x, 0)) * longscale : scale(min(x, 0)) * shortscale"


def _latest(k: float, ignore: str, **_: Any) -> str:
    skipped = set(ignore.replace(",", " ").split())
    if k != 1 or not {"nan"} <= skipped <= {"nan", "0"}:
        raise Misfit('Only k=1 is known here, with ignore="NAN" or "NAN 0".')
    return "ts_backfill(x == 0 ? nan : x, n)" if "0" in skipped else "ts_backfill(x, n)"


_SHIFTED = "(ts_rank(x, n) * (n - 2) + 1) / n"
_SCALED = "(x - group_min(x, {0})) / (group_max(x, {0}) - group_min(x, {0}))"
_PROJECTED = "y * group_sum(x * y, sector) / group_sum(y * y + 0 * x, sector)"

_TABLE = (
    Shorthand("add(x, y, *more, filter=false)", partial(_chain, "add"), "`filter` takes missing values for 0"),
    Shorthand("subtract(x, y, *, filter=false)", partial(_chain, "subtract"), "`filter` takes missing values for 0"),
    Shorthand("multiply(x, y, *more, filter=false)", partial(_chain, "multiply"), "`filter` takes them for 1"),
    Shorthand("min(x, y, *more)", partial(_chain, "min"), "the least of them all"),
    Shorthand("max(x, y, *more)", partial(_chain, "max"), "the greatest of them all"),
    Shorthand("exp(x)", "2.7182817 ^ x"),
    Shorthand("sigmoid(x)", "1 / (1 + exp(-max(x, -80)))"),
    Shorthand("tanh(x)", "2 * sigmoid(2 * x) - 1"),
    Shorthand("s_log_1p(x)", "sign(x) * log(1 + abs(x))"),
    Shorthand("log_diff(x)", "ts_delta(log(x), 1)"),
    Shorthand("ceiling(x)", "-floor(-x)"),
    Shorthand("round(x)", "floor(x + 0.5)"),
    Shorthand("fraction(x)", "x - sign(x) * floor(abs(x))"),
    Shorthand("purify(x)", "x"),
    Shorthand("pasteurize(x)", "x + 0 * normalize(x)"),
    Shorthand("is_not_nan(x)", "!is_nan(x)"),
    Shorthand("is_finite(x)", "!is_nan(x)"),
    Shorthand("nan_mask(x, y)", "y < 0 ? nan : x"),
    Shorthand(
        "to_nan(x, value=0, reverse=false)",
        lambda reverse, **_: "is_nan(x) ? value : x" if reverse else "x == value ? nan : x",
        "missing where x is `value`, or the reverse",
    ),
    Shorthand("left_tail(x, maximum=0)", "x > maximum ? nan : x"),
    Shorthand("right_tail(x, minimum=0)", "x < minimum ? nan : x"),
    Shorthand("tail(x, lower=0, upper=0, newval=0)", "lower < x && x < upper ? newval : x"),
    Shorthand("clamp(x, lower=0, upper=0)", "max(min(x, upper), lower)"),
    Shorthand(
        'bucket(x, *, range="", buckets="", skipBegin=false, skipEnd=false, skipBoth=false, NaNGroup=false)',
        _bucket,
        "see [Groups](#groups)",
    ),
    Shorthand("ts_median(x, n)", "ts_percentile(x, n, 0.5)"),
    Shorthand("ts_percentage(x, n, q=0.5)", "ts_percentile(x, n, q)"),
    Shorthand("ts_count_nans(x, n)", "n - ts_count(x, n)"),
    Shorthand("ts_av_diff(x, n)", "x - ts_mean(x, n)"),
    Shorthand("ts_min_diff(x, n)", "x - ts_min(x, n)"),
    Shorthand("ts_max_diff(x, n)", "x - ts_max(x, n)"),
    Shorthand("ts_min_max_diff(x, n, f=0.5)", "x - f * (ts_min(x, n) + ts_max(x, n))"),
    Shorthand("ts_min_max_cps(x, n, f=2)", "ts_min(x, n) + ts_max(x, n) - f * x"),
    Shorthand("ts_ir(x, n)", "ts_mean(x, n) / ts_std_dev(x, n)"),
    Shorthand("ts_returns(x, lag)", "x / ts_delay(x, lag) - 1"),
    Shorthand("ts_rank(x, n, constant=0)", _plus("ts_rank(x, n)"), "plus `constant`"),
    Shorthand(
        "ts_scale(x, n, constant=0)",
        _plus("(x - ts_min(x, n)) / (ts_max(x, n) - ts_min(x, n))"),
        "from 0 at the window's minimum to 1 at its maximum, plus `constant`",
    ),
    Shorthand(
        "ts_quantile(x, n, driver=gaussian)",
        _driven(f"probit({_SHIFTED})", "ts_rank(x, n) - 0.5"),
        "`ts_rank`, reshaped to a normal, or centred if the driver is `uniform`",
    ),
    Shorthand("ts_decay_linear(x, n, dense=false)", "ts_decay_linear(x, n)"),
    Shorthand("ts_decay_exp_window(x, n, factor=1)", "ts_decay_exp_window(x, n, factor)"),
    Shorthand('ts_backfill(x, n, k=1, ignore="NAN")', _latest, '`ignore="NAN 0"` skips zeros too. k must be 1'),
    Shorthand('kth_element(x, n, k, ignore="NAN")', _latest, "`ts_backfill`"),
    Shorthand("last_diff_value(x, n)", "ts_backfill(x == ts_delay(x, 1) ? nan : ts_delay(x, 1), n)"),
    Shorthand(f"days_from_last_change(x, n={MEMORY})", "ts_bars_since(x != ts_delay(x, 1), n)"),
    Shorthand(f"trade_when(c, x, z, n={MEMORY})", "trade_when(c, x, z, n)"),
    Shorthand(f"hump(x, hump=0.01, n={MEMORY})", "ts_hump(x, hump * group_sum(abs(x), market), n)"),
    Shorthand(
        "ts_regression(y, x, n, lag=0, rettype=0)",
        _regression,
        "by `rettype`: 0 residual, 1 intercept, 2 slope, 3 estimate, 4 SSE, 5 SST, 6 R², 7 MSE. x is `lag` bars older",
    ),
    Shorthand("ts_corr(x, y, n)", _correlation, "either may be `ts_step(1)`"),
    Shorthand("ts_step(step)", _step, "time, for `ts_regression` and `ts_corr` alone"),
    Shorthand("ts_vector_neut(x, y, n)", "x - y * ts_sum(x * y, n) / ts_sum(y * y, n)"),
    Shorthand("rank(x, *, rate=2)", "rank(x)"),
    Shorthand("normalize(x, useStd=false, limit=0)", _normalize, "`zscore` if `useStd`, and held within any `limit`"),
    Shorthand(
        "scale(x, scale=1, longscale=1, shortscale=1)", _scale, "to that book size, or each side to its own size"
    ),
    Shorthand("winsorize(x, k=4)", "winsorize(x, k)"),
    Shorthand("quantile(x, driver=gaussian, sigma=1)", _quantile, "times `sigma`. `uniform` gives centred ranks"),
    Shorthand("scale_down(x, constant=0)", _plus(_SCALED.format("market"), "-"), "`group_scale` over the market"),
    Shorthand("regression_proj(y, x)", "y - regression_neut(y, x)"),
    Shorthand("vector_proj(x, y)", "x - vector_neut(x, y)"),
    Shorthand("group_mean(x, sector)", "group_mean(x, 1, sector)"),
    Shorthand("group_count(x, sector)", "group_sum(!is_nan(x), sector)"),
    Shorthand("group_scale(x, sector)", _SCALED.format("sector")),
    Shorthand("group_normalize(x, sector)", "x / group_sum(abs(x), sector)"),
    Shorthand("group_extra(x, w, sector)", "is_nan(x) ? group_mean(x, w, sector) : x"),
    Shorthand("group_vector_proj(x, y, sector)", _PROJECTED),
    Shorthand("group_vector_neut(x, y, sector)", "x - group_vector_proj(x, y, sector)"),
    Shorthand("densify(g)", lambda g: g, "the same grouping"),
    Shorthand(
        "group_cartesian_product(g, h)",
        lambda g, h: Grouping(g.names + h.names, g.splits + h.splits),
        "the groups of symbols that share both",
    ),
)
SHORTHANDS = MappingProxyType({shorthand.name: shorthand for shorthand in _TABLE})
