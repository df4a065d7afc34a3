"""Each operator as each peer would write it, with our conventions. A peer's module is imported on first use."""

import operator
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import correlate1d
from scipy.special import ndtri

Function = Callable[..., Any]


class _Lazy:
    def __init__(self, module: str):
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)


bn, numbagg, pl, wq = map(_Lazy, ["bottleneck", "numbagg", "polars", "polars_ta.wq"])
kun, kun_op = _Lazy("KunQuant.ops"), _Lazy("KunQuant.Op")


class Twin(NamedTuple):
    pandas: Function | None = None
    """On frames of bars × symbols."""
    bottleneck: Function | None = None
    """On arrays of bars × symbols: the quickest of bottleneck, numbagg and numpy."""
    polars_ta: Function | None = None
    """On expressions over one symbol or one bar. Polars itself serves where polars_ta has another convention."""
    kunquant: Function | None = None
    """On nodes of its graph. `rank` is also given the number of symbols."""
    numbagg: Function | None = None
    """Where both it and bottleneck have the operator."""


def _shared(function: Function) -> Twin:
    return Twin(function, function, function, function)


def _test(holds: Function) -> Twin:
    """1 or 0, and missing if either side is."""
    return Twin(
        lambda x, y: holds(x, y) + (x + y) * 0,
        lambda x, y: holds(x, y) + (x + y) * 0,
        lambda x, y: holds(x, y).cast(pl.Float64),
        lambda x, y: kun.Select(holds(x, y), kun_op.ConstantOp(1), kun_op.ConstantOp(0)) + (x + y) * 0,
    )


def _choose(c: Any, x: Any, y: Any) -> np.ndarray:
    return np.where(c != 0, x, y) + c * 0


def _framed(function: Function) -> Function:
    """pandas has only `rolling.apply` for these, which is a hundred times slower than going through numpy."""
    return lambda x, *rest: pd.DataFrame(function(x.to_numpy(), *rest), copy=False)


def _delayed(x: np.ndarray, n: int) -> np.ndarray:
    out = np.empty_like(x)
    out[:n], out[n:] = np.nan, x[: max(len(x) - n, 0)]
    return out


def _windows(reduce: Function) -> Function:
    def apply(x: np.ndarray, n: int) -> np.ndarray:
        out = np.full_like(x, np.nan)
        for j in range(x.shape[1] * (n <= len(x))):
            out[n - 1 :, j] = reduce(sliding_window_view(x[:, j], n))
        return out

    return apply


def _age(find: Function) -> Function:
    """numpy takes a NaN for the extreme, which shows that the window has one."""

    def age(windows: np.ndarray) -> np.ndarray:
        ages = find(windows[:, ::-1], axis=1)
        return ages + windows[np.arange(len(ages)), -1 - ages] * 0

    return _framed(_windows(age))


def _decayed(x: np.ndarray, n: int, factor: float | None = None) -> np.ndarray:
    weights = np.arange(1.0, n + 1) if factor is None else factor ** np.arange(n)[::-1]
    weights /= weights.sum()
    return correlate1d(x, weights, axis=0, output=np.empty_like(x), mode="constant", cval=np.nan, origin=(n - 1) // 2)


def _median(x: np.ndarray, n: int, q: float) -> np.ndarray:
    if q != 0.5:
        raise NotImplementedError("bottleneck has no other quantile than the median")
    return bn.move_median(x, n, axis=0)


def _clock(x: Any) -> np.ndarray:
    return np.broadcast_to(np.arange(len(x), dtype=x.dtype)[:, None], x.shape)


def _ticks(x: Any) -> Any:
    return x.is_null().cum_count().cast(pl.Float64)


def _slope(covariance: Function) -> Function:
    return lambda x, n: covariance(x, n) / (n * (n + 1) / 12)


def _residual(peer: str) -> Function:
    def residual(x: Any, n: int) -> Any:
        mean, slope = (getattr(TWINS[name], peer)(x, n) for name in ("ts_mean", "ts_slope"))
        return x - mean - slope * ((n - 1) / 2)

    return residual


def _regression(peer: str) -> Function:
    def residual(y: Any, x: Any, n: int) -> Any:
        mean, beta = (getattr(TWINS[name], peer) for name in ("ts_mean", "ts_beta"))
        return y - mean(y, n) - beta(y, x, n) * (x - mean(x, n))

    return residual


def _place(find: Function) -> Function:
    return _framed(_windows(lambda windows: find(windows, axis=1) + 1 + windows.sum(axis=1) * 0))


def _ema(x: np.ndarray, span: float) -> np.ndarray:
    out = numbagg.move_exp_nanmean(x, alpha=2 / (span + 1), axis=0)
    out[: int(span) - 1] = np.nan
    return out


def _bars_since(c: np.ndarray, n: int) -> np.ndarray:
    clock = _clock(c) + 1
    last = np.maximum.accumulate(np.where(c == 0, 0, clock), axis=0)
    doubt = bn.push(np.where(c == 0, np.nan, np.isnan(c)), axis=0)
    return np.where(clock - last >= n, n, np.where(doubt == 0, clock - last, np.nan))


def _traded(c: np.ndarray, x: np.ndarray, z: np.ndarray, n: int) -> np.ndarray:
    held = bn.push(np.where(z > 0, np.inf, np.where(c > 0, np.nan_to_num(x, nan=np.inf), np.nan)), n - 1, axis=0)
    return held + held * 0


def _humped(x: np.ndarray, y: np.ndarray, n: int) -> np.ndarray:
    """No peer has it, so this is numpy, bar by bar. A last digit can decide a step, so it is in float32."""
    out, steps, age = np.array(x + y * 0, np.float32, order="C"), np.array(y, np.float32, order="C"), 0
    for t in range(1, len(out)):
        age = np.where(np.isnan(out[t - 1]) | ((FIRST_TICK + t) % n == 0), 0, age + 1)
        gap = out[t] - out[t - 1]
        np.copyto(out[t], out[t - 1] + np.sign(gap) * steps[t] * (abs(gap) > steps[t]), where=(age > 0) & (age < n - 1))
    return out


def _across(intercept: bool) -> Function:
    def residuals(y: np.ndarray, x: np.ndarray) -> np.ndarray:
        y, x = y + x * 0, x + y * 0
        if intercept:
            y, x = (it - bn.nanmean(it, axis=1)[:, None] for it in (y, x))
        return y - x * (bn.nansum(x * y, axis=1) / bn.nansum(x * x, axis=1))[:, None]

    return residuals


def _quantile(x: np.ndarray) -> np.ndarray:
    count = np.isfinite(x).sum(axis=1, keepdims=True)
    return ndtri((TWINS["rank"].bottleneck(x) * (count - 2) + 1) / count)


def _labels(g: np.ndarray) -> np.ndarray:
    """A whole number for each bar and group, or -1. These twins take groups that are small whole numbers."""
    return np.nan_to_num(g + np.arange(len(g))[:, None] * (np.nanmax(g) + 1), nan=-1).astype(np.intp)


def _grouped(how: str, in_polars: Function, in_numbagg: str | None = None) -> Twin:
    def by_pandas(x: pd.DataFrame, g: pd.DataFrame) -> np.ndarray:
        labels = _labels(g.to_numpy()).ravel("F")
        groups = pd.Series(x.to_numpy().ravel("F")).groupby(labels)
        values = (groups.rank() - 1) / (groups.transform("count") - 1) if how == "rank" else groups.transform(how)
        return values.where(labels >= 0).to_numpy().reshape(x.shape, order="F")

    def by_numbagg(x: np.ndarray, g: np.ndarray) -> np.ndarray:
        results = getattr(numbagg, f"group_nan{in_numbagg}")(x.ravel("F"), (labels := _labels(g)).ravel("F"))
        return np.append(results, np.nan)[labels]

    return Twin(by_pandas, by_numbagg if in_numbagg else None, lambda x, g: in_polars(x))


def _weighted(peer: str) -> Function:
    def mean(x: Any, w: Any, g: Any) -> Any:
        total = getattr(TWINS["group_sum"], peer)
        return total(x * w, g) / total(w + x * 0, g)

    return mean


FIRST_TICK = pd.Timestamp("2010-01-01").value // 60_000_000_000
"""Of the workload's minutes, counted from 1970."""
_products = _windows(lambda windows: windows.prod(axis=1))
_deviations = _windows(lambda windows: np.abs(windows - windows.mean(axis=1, keepdims=True)).mean(axis=1))

TWINS = {
    "add": _shared(operator.add),
    "subtract": _shared(operator.sub),
    "multiply": _shared(operator.mul),
    "divide": _shared(operator.truediv),
    "reverse": _shared(lambda x: 0 - x),
    "less": _test(operator.lt),
    "less_equal": _test(operator.le),
    "or": _test(lambda x, y: (x * x > 0) | (y * y > 0)),
    "if_else": Twin(
        _framed(_choose),
        _choose,
        lambda c, x, y: pl.when(c != 0).then(x).when(c == 0).then(y),
        lambda c, x, y: kun.Select(c * c > 0, x, y) + c * 0,
    ),
    "abs": Twin(np.abs, np.abs, lambda x: wq.abs_(x), lambda x: kun.Abs(x)),
    "sign": Twin(np.sign, np.sign, lambda x: wq.sign(x), lambda x: kun.Sign(x)),
    "log": Twin(np.log, np.log, lambda x: wq.log(x), lambda x: kun.Log(x)),
    "sqrt": Twin(np.sqrt, np.sqrt, lambda x: wq.sqrt(x), lambda x: kun.Sqrt(x)),
    "power": Twin(operator.pow, operator.pow, lambda x, y: wq.power(x, y), lambda x, y: kun.Pow(x, y)),
    "signed_power": Twin(
        lambda x, y: np.sign(x) * np.abs(x) ** y,
        lambda x, y: np.sign(x) * np.abs(x) ** y,
        lambda x, y: wq.signed_power(x, y),
        lambda x, y: kun.Sign(x) * kun.Pow(kun.Abs(x), y),
    ),
    "min": Twin(
        np.minimum, np.minimum, lambda x, y: wq.min_(x, y) + (x + y) * 0, lambda x, y: kun.Min(x, y) + (x + y) * 0
    ),
    "max": Twin(
        np.maximum, np.maximum, lambda x, y: wq.max_(x, y) + (x + y) * 0, lambda x, y: kun.Max(x, y) + (x + y) * 0
    ),
    "rank": Twin(
        lambda x: (x.rank(axis=1) - 1).div(x.count(axis=1) - 1, axis=0),
        lambda x: (bn.nanrankdata(x, axis=1) - 1) / (np.isfinite(x).sum(axis=1, keepdims=True) - 1),
        lambda x: (x.rank() - 1) / (x.count() - 1),
        # KunQuant divides by the count, which it does not tell. This is exact on a bar with nothing missing.
        lambda x, symbols: (kun_op.Rank(x) * symbols - 1) / (symbols - 1),
    ),
    "scale": Twin(
        lambda x: x.div(x.abs().sum(axis=1), axis=0),
        lambda x: x / bn.nansum(np.abs(x), axis=1)[:, None],
        lambda x: wq.cs_scale(x),
        lambda x: kun_op.Scale(x),
    ),
    "ts_delay": Twin(lambda x, n: x.shift(n), _delayed, lambda x, n: wq.ts_delay(x, n), lambda x, n: kun.BackRef(x, n)),
    "ts_delta": Twin(
        lambda x, n: x.diff(n),
        lambda x, n: x - _delayed(x, n),
        lambda x, n: wq.ts_delta(x, n),
        lambda x, n: x - kun.BackRef(x, n),
    ),
    "ts_sum": Twin(
        lambda x, n: x.rolling(n).sum(),
        lambda x, n: bn.move_sum(x, n, axis=0),
        lambda x, n: wq.ts_sum(x, n),
        lambda x, n: kun.WindowedSum(x, n),
        lambda x, n: numbagg.move_sum(x, window=n, axis=0),
    ),
    "ts_mean": Twin(
        lambda x, n: x.rolling(n).mean(),
        lambda x, n: bn.move_mean(x, n, axis=0),
        lambda x, n: wq.ts_mean(x, n),
        lambda x, n: kun.WindowedAvg(x, n),
        lambda x, n: numbagg.move_mean(x, window=n, axis=0),
    ),
    "ts_product": Twin(
        _framed(_products), _products, lambda x, n: wq.ts_product(x, n), lambda x, n: kun.WindowedProduct(x, n)
    ),
    "ts_min": Twin(
        lambda x, n: x.rolling(n).min(),
        lambda x, n: bn.move_min(x, n, axis=0),
        lambda x, n: wq.ts_min(x, n),
        lambda x, n: kun.WindowedMin(x, n),
    ),
    "ts_max": Twin(
        lambda x, n: x.rolling(n).max(),
        lambda x, n: bn.move_max(x, n, axis=0),
        lambda x, n: wq.ts_max(x, n),
        lambda x, n: kun.WindowedMax(x, n),
    ),
    "ts_std_dev": Twin(
        lambda x, n: x.rolling(n).std(),
        lambda x, n: bn.move_std(x, n, axis=0, ddof=1),
        lambda x, n: wq.ts_std_dev(x, n, ddof=1),
        lambda x, n: kun.WindowedStddev(x, n),
        lambda x, n: numbagg.move_std(x, window=n, axis=0),
    ),
    "ts_zscore": Twin(
        lambda x, n: (x - x.rolling(n).mean()) / x.rolling(n).std(),
        lambda x, n: (x - bn.move_mean(x, n, axis=0)) / bn.move_std(x, n, axis=0, ddof=1),
        lambda x, n: wq.ts_zscore(x, n) * ((n - 1) / n) ** 0.5,
        lambda x, n: (x - kun.WindowedAvg(x, n)) / kun.WindowedStddev(x, n),
        lambda x, n: (x - numbagg.move_mean(x, window=n, axis=0)) / numbagg.move_std(x, window=n, axis=0),
    ),
    "ts_rank": Twin(
        lambda x, n: (x.rolling(n).rank() - 1) / (n - 1),
        lambda x, n: (bn.move_rank(x, n, axis=0) + 1) / 2,
        lambda x, n: (x.rolling_rank(n) - 1) / (n - 1),
        lambda x, n: (kun.TsRank(x, n) - 1) / (n - 1),
    ),
    "ts_arg_min": Twin(
        _age(np.argmin),
        lambda x, n: bn.move_argmin(x, n, axis=0),
        lambda x, n: wq.ts_arg_min(x, n).cast(pl.Float64),
        lambda x, n: n - kun.TsArgMin(x, n),
    ),
    "ts_arg_max": Twin(
        _age(np.argmax),
        lambda x, n: bn.move_argmax(x, n, axis=0),
        lambda x, n: wq.ts_arg_max(x, n).cast(pl.Float64),
        lambda x, n: n - kun.TsArgMax(x, n),
    ),
    "ts_decay_linear": Twin(
        _framed(_decayed), _decayed, lambda x, n: wq.ts_decay_linear(x, n), lambda x, n: kun.DecayLinear(x, n)
    ),
    "ts_corr": Twin(
        lambda x, y, n: x.rolling(n).corr(y),
        lambda x, y, n: numbagg.move_corr(x, y, window=n, axis=0),
        lambda x, y, n: wq.ts_corr(x, y, n),
        lambda x, y, n: kun.WindowedCorrelation(x, n, y),
    ),
    "ts_covariance": Twin(
        lambda x, y, n: x.rolling(n).cov(y),
        lambda x, y, n: numbagg.move_cov(x, y, window=n, axis=0),
        lambda x, y, n: wq.ts_covariance(x, y, n),
        lambda x, y, n: kun.WindowedCovariance(x, n, y),
    ),
    "ts_slope": Twin(
        _slope(lambda x, n: x.rolling(n).cov(x.index.to_series())),
        _slope(lambda x, n: numbagg.move_cov(x, _clock(x), window=n, axis=0)),
        _slope(lambda x, n: wq.ts_covariance(x, _ticks(x), n)),
        lambda x, n: kun.WindowedLinearRegressionSlope(x, n),
    ),
    "ts_residual": Twin(
        *map(_residual, ["pandas", "bottleneck", "polars_ta"]), lambda x, n: kun.WindowedLinearRegressionResi(x, n)
    ),
    "ts_r2": Twin(
        lambda x, n: x.rolling(n).corr(x.index.to_series()) ** 2,
        lambda x, n: numbagg.move_corr(x, _clock(x), window=n, axis=0) ** 2,
        lambda x, n: wq.ts_corr(x, _ticks(x), n) ** 2,
        lambda x, n: kun.WindowedLinearRegressionRSqaure(x, n),
    ),
    "ts_percentile": Twin(
        lambda x, n, q: x.rolling(n).quantile(q),
        _median,
        lambda x, n, q: x.rolling_quantile(q, "linear", n),
        lambda x, n, q: kun.WindowedQuantile(x, n, q),
    ),
    "ts_backfill": Twin(
        lambda x, n: x.ffill(limit=n - 1),
        lambda x, n: bn.push(x, n - 1, axis=0),
        lambda x, n: wq.ts_fill_null(x, n - 1),
        numbagg=lambda x, n: numbagg.ffill(x, limit=n - 1, axis=0),
    ),
    "ts_variance": Twin(
        lambda x, n: x.rolling(n).var(),
        lambda x, n: bn.move_var(x, n, axis=0, ddof=1),
        lambda x, n: x.rolling_var(n),
        lambda x, n: kun.WindowedVar(x, n),
        lambda x, n: numbagg.move_var(x, window=n, axis=0),
    ),
    "ts_skewness": Twin(
        lambda x, n: x.rolling(n).skew(), None, lambda x, n: wq.ts_skewness(x, n), lambda x, n: kun.WindowedSkew(x, n)
    ),
    "ts_kurtosis": Twin(
        lambda x, n: x.rolling(n).kurt(), None, lambda x, n: wq.ts_kurtosis(x, n), lambda x, n: kun.WindowedKurt(x, n)
    ),
    "ts_mad": Twin(_framed(_deviations), _deviations),
    "ts_count": Twin(
        lambda x, n: x.rolling(n).count(),
        lambda x, n: bn.move_sum(np.isfinite(x).astype(x.dtype), n, axis=0),
        lambda x, n: x.is_not_null().cast(pl.Float64).rolling_sum(n),
        lambda x, n: kun.WindowedSum(kun.SetInfOrNanToValue(x * 0 + 1), n),
    ),
    "ts_idx_min": Twin(
        _place(np.argmin), lambda x, n: n - bn.move_argmin(x, n, axis=0), None, lambda x, n: kun.TsArgMin(x, n)
    ),
    "ts_idx_max": Twin(
        _place(np.argmax), lambda x, n: n - bn.move_argmax(x, n, axis=0), None, lambda x, n: kun.TsArgMax(x, n)
    ),
    "ts_beta": Twin(
        lambda y, x, n: y.rolling(n).cov(x) / x.rolling(n).var(),
        lambda y, x, n: numbagg.move_cov(y, x, window=n, axis=0) / numbagg.move_var(x, window=n, axis=0),
        lambda y, x, n: wq.ts_covariance(y, x, n) / x.rolling_var(n),
        lambda y, x, n: kun.WindowedCovariance(y, n, x) / kun.WindowedVar(x, n),
    ),
    "ts_regression": Twin(*map(_regression, ["pandas", "bottleneck", "polars_ta", "kunquant"])),
    "ts_decay_exp_window": Twin(_framed(_decayed), _decayed, lambda x, n, f: wq.ts_decay_exp_window(x, n, f)),
    # KunQuant's starts from the first value at full weight, which is another mean for several spans.
    "ts_ema": Twin(
        lambda x, span: x.ewm(span=span, min_periods=int(span)).mean(),
        _ema,
        lambda x, span: x.ewm_mean(span=span, min_samples=int(span)),
    ),
    "ts_bars_since": Twin(None, _bars_since),
    "trade_when": Twin(None, _traded),
    "ts_hump": Twin(None, _humped),
    "floor": Twin(np.floor, np.floor, lambda x: x.floor()),
    "probit": Twin(ndtri, ndtri),
    "bucket": Twin(None, lambda x, *edges: np.searchsorted(edges, x) + x * 0),
    "quantile": Twin(None, _quantile),
    "regression_neut": Twin(None, _across(True), lambda y, x: wq.cs_regression_neut(y, x)),
    "vector_neut": Twin(None, _across(False), lambda x, y: x - y * (x * y).sum() / (y * y + x * 0).sum()),
    "group_rank": _grouped("rank", lambda x: (x.rank() - 1) / (x.count() - 1)),
    "group_sum": _grouped("sum", lambda x: x.sum(), "sum"),
    "group_min": _grouped("min", lambda x: x.min(), "min"),
    "group_max": _grouped("max", lambda x: x.max(), "max"),
    "group_median": _grouped("median", lambda x: x.median()),
    "group_std_dev": _grouped("std", lambda x: x.std(), "std"),
    "group_mean": Twin(*map(_weighted, ["pandas", "bottleneck", "polars_ta"])),
}
