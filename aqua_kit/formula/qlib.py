"""Qlib's operators, as formulas in ours."""

from types import MappingProxyType
from typing import Any

from aqua_kit.formula.calls import Misfit, Shorthand
from aqua_kit.formula.tree import Node, apply

FALSE_FRIENDS = MappingProxyType(
    {
        "rank": "Qlib's Rank(x, n) ranks through time. To rank across symbols, write group_rank(x, market).",
        "max": "Qlib's Max(x, n) is over a window, and Greater(x, y) is the greater of two.",
        "min": "Qlib's Min(x, n) is over a window, and Less(x, y) is the lesser of two.",
        "greater": "Qlib's Greater(x, y) is the greater of two, and Gt(x, y) is a comparison.",
        "less": "Qlib's Less(x, y) is the lesser of two, and Lt(x, y) is a comparison.",
        "quantile": "Qlib's Quantile(x, n, q) is over a window.",
    }
)
"""They mean something else in FASTEXPR, so beside a `$field` they must be spelt as Qlib spells them."""

_OTHER_SYMBOL = "reads another symbol. Give its series to every symbol as a field, with the card key `extras`."
POINT_IN_TIME = "Point-in-time data is joined with the card key `extras`, and then is a plain $field."
REFUSED = MappingProxyType(
    {
        "changeinstrument": f"ChangeInstrument {_OTHER_SYMBOL}",
        "mask": f"Mask {_OTHER_SYMBOL}",
        "tresample": "TResample puts a period's value on its first bar, a look-ahead. Set the card key `resample`.",
        "p": POINT_IN_TIME,
        "pref": POINT_IN_TIME,
    }
)
FROM_THE_START = (
    "To Qlib, 0 bars means back to the first bar that was loaded, so the values change with the dates asked for. "
    "Give a number of bars."
)


def with_missing_test(node: Node) -> Node:
    """Qlib has no `is_nan`, so its users compare a series with itself."""
    name = node.operator and node.operator.name
    if name not in ("equal", "not_equal") or node.operands[0] != node.operands[1]:
        return node
    missing = apply("is_nan", node.operands[0])
    return apply("not", missing) if name == "equal" else missing


def _or_exponential(name: str, formula: str) -> Shorthand:
    def meaning(n_or_alpha: float, **_: Any) -> str:
        return "ts_ema(x, 2 / n_or_alpha - 1)" if 0 < n_or_alpha < 1 else formula.replace(", n)", ", n_or_alpha)")

    return Shorthand(f"{name}(x, n_or_alpha)", meaning, f"`{formula}`, or `ts_ema` with that alpha if under 1")


def _by_name(func: str, **_: Any) -> str:
    known = ("sum", "mean", "median", "min", "max", "std", "var", "skew", "kurt", "count")
    if func not in known:
        raise Misfit(f"func is one of {', '.join(known)}.")
    return f"ts_{func}(x, n)"


_RENAMED = {
    "(x)": "Abs:abs Sign:sign Log:log Not:not",
    "(x, y)": "Add:add Sub:subtract Mul:multiply Div:divide Power:power Greater:max Less:min And:and Or:or Gt:greater "
    "Ge:greater_equal Lt:less Le:less_equal Eq:equal Ne:not_equal",
    "(c, x, y)": "If:if_else",
    "(x, lag)": "Ref:ts_delay Delta:ts_delta",
    "(x, n)": "Sum:ts_sum Std:ts_std_dev Var:ts_variance Skew:ts_skewness Kurt:ts_kurtosis Max:ts_max Min:ts_min "
    "IdxMax:ts_idx_max IdxMin:ts_idx_min Med:ts_median Mad:ts_mad Count:ts_count Slope:ts_slope Rsquare:ts_r2 "
    "Resi:ts_residual",
    "(x, n, q)": "Quantile:ts_percentile",
    "(x, y, n)": "Corr:ts_corr Cov:ts_covariance",
}
_TABLE = (
    *(
        Shorthand(theirs + arguments, ours + arguments)
        for arguments, pairs in _RENAMED.items()
        for theirs, ours in (pair.split(":") for pair in pairs.split())
    ),
    _or_exponential("Mean", "ts_mean(x, n)"),
    _or_exponential("EMA", "ts_ema(x, n)"),
    Shorthand("Rank(x, n)", "(ts_rank(x, n) * (n - 1) + 1) / n"),
    # Qlib takes the mean of the weighted values, where it means their sum.
    Shorthand("WMA(x, n)", "ts_decay_linear(x, n) / n"),
    Shorthand("Rolling(x, n, func)", _by_name, 'the statistic that pandas calls `func`, such as `"mean"`'),
)
QLIB = MappingProxyType({shorthand.name.casefold(): shorthand for shorthand in _TABLE})
