"""Every operator in plain float64, window by window. It shares no code with the kernels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import norm, rankdata


def strict(function):
    return lambda *xs: np.where(np.isnan(sum(x * 0 for x in xs)), np.nan, function(*xs))


def rolling(function, strictly=True):
    def apply(*arguments):
        grids = [a for a in arguments if np.ndim(a)]
        n, *rest = arguments[len(grids) :]
        windows = [sliding_window_view(np.vstack([np.full((n - 1, g.shape[1]), np.nan), g]), n, axis=0) for g in grids]
        values = function(*windows, *rest)
        return np.where(np.isnan(sum(windows)).any(axis=-1), np.nan, values) if strictly else values

    return apply


def across(function):
    def apply(x, *rest):
        out = np.full(x.shape, np.nan)
        for t, row in enumerate(x):
            if (present := ~np.isnan(row)).any():
                out[t, present] = function(row[present], *rest)
        return out

    return apply


def by_group(function):
    """`groups` is a label for each symbol, or a grid of them. `function` is given one group's values at one bar."""

    def apply(*arguments):
        *grids, groups = arguments
        out = np.full(grids[0].shape, np.nan)
        for t, labels in enumerate(np.broadcast_to(np.array(groups, object), out.shape)):
            for label in {label for label in labels if label is not None and label == label}:
                out[t, labels == label] = function(*(grid[t, labels == label] for grid in grids))
        return out

    return apply


def within(function):
    return by_group(lambda v: across(function)(v[None])[0])


def summary(function):
    return by_group(lambda v: function(v[~np.isnan(v)]) if (~np.isnan(v)).any() else np.nan)


def weighted_mean(v, w):
    known = ~np.isnan(v * w)
    return (v * w)[known].sum() / w[known].sum()


def residuals(prepare):
    def apply(y, x):
        out = np.full(x.shape, np.nan)
        for t, known in enumerate(~np.isnan(x + y)):
            if known.any():
                b, a = prepare(y[t, known]), prepare(x[t, known])
                out[t, known] = b - a * (a @ b) / (a @ a)
        return out

    return apply


def skewness(w):
    n, z = np.float64(w.shape[-1]), centred(w) / np.sqrt(covariance(w, w))[..., None]
    return n / ((n - 1) * (n - 2)) * (z**3).sum(axis=-1) if n > 2 else z[..., 0] * np.nan


def kurtosis(w):
    n, z = np.float64(w.shape[-1]), centred(w) / np.sqrt(covariance(w, w))[..., None]
    return (n * (n + 1) / (n - 1) * (z**4).sum(axis=-1) - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3) if n > 3 else np.nan)


def beta(y, x):
    return covariance(y, x) / covariance(x, x)


def fading_mean(w, factor):
    weights = factor ** clock(w)[::-1] * ~np.isnan(w)
    return np.nansum(w * weights, axis=-1) / weights.sum(axis=-1)


def ema(x, span):
    def mean(w):
        enough = ((~np.isnan(w)).sum(axis=-1) >= span) & ~np.isnan(w[..., -1])
        return np.where(enough, fading_mean(w, 1 - 2 / (span + 1)), np.nan)

    return rolling(mean, strictly=False)(x, int(np.ceil(7 * span)))


def count(x, n):
    return rolling(lambda w: w.sum(axis=-1))(~np.isnan(x) * 1.0, n)


def bars_since(w):
    marks = np.where(w == 0, np.nan, np.where(np.isnan(w), -1, clock(w)[::-1]))
    return np.where((w == 0).all(axis=-1), w.shape[-1], np.where(latest(marks) < 0, np.nan, latest(marks)))


def traded(c, x, z):
    events = np.where(z > 0, np.inf, np.where(c > 0, np.nan_to_num(x, nan=np.inf), np.nan))
    return np.where(np.isinf(latest(events)), np.nan, latest(events))


def hump(x, y, n, ticks):
    """`ticks` count bars of the clock. It is in float32, as a last digit can decide a step."""
    x, y, out = x.astype("f4"), np.abs(y).astype("f4"), np.full(x.shape, np.nan, "f4")
    for j in range(x.shape[1]):
        start = 0
        for t in np.flatnonzero(~np.isnan(x[:, j] + y[:, j])):
            if t == 0 or np.isnan(out[t - 1, j]) or ticks[t] // n != ticks[t - 1] // n:
                start = t
            gap = x[t, j] - out[t - 1, j]
            step = np.sign(gap) * y[t, j] * (abs(gap) > y[t, j])
            out[t, j] = out[t - 1, j] + step if 0 < t - start < n - 1 else x[t, j]
    return out


def delay(x, n):
    return np.vstack([np.full((n, x.shape[1]), np.nan), x])[: len(x)]


def centred(w):
    return w - w.mean(axis=-1, keepdims=True)


def covariance(v, w):
    return (centred(v) * centred(w)).sum(axis=-1) / np.float64(w.shape[-1] - 1)


def correlation(v, w):
    return covariance(v, w) / np.sqrt(covariance(v, v) * covariance(w, w))


def zscore(w):
    return centred(w)[..., -1] / np.sqrt(covariance(w, w))


def clock(w):
    return np.arange(w.shape[-1], dtype=float)


def slope(w):
    return covariance(w, clock(w)) / covariance(clock(w), clock(w))


def latest(w):
    age = np.argmax(~np.isnan(w[..., ::-1]), axis=-1)
    return np.take_along_axis(w[..., ::-1], age[..., None], axis=-1)[..., 0]


def rank(v):
    return (rankdata(v) - 1) / (len(v) - 1) if len(v) > 1 else 0.5


def row_zscore(v):
    return centred(v) / np.sqrt(covariance(v, v))


def winsorize(v, k):
    reach = k * np.sqrt(covariance(v, v))
    return np.clip(v, v.mean() - reach, v.mean() + reach)


REFERENCE = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": strict(np.power),
    "reverse": np.negative,
    "less": strict(np.less),
    "less_equal": strict(np.less_equal),
    "greater": strict(np.greater),
    "greater_equal": strict(np.greater_equal),
    "equal": strict(np.equal),
    "not_equal": strict(np.not_equal),
    "and": strict(np.logical_and),
    "or": strict(np.logical_or),
    "not": strict(np.logical_not),
    "if_else": lambda c, x, y: np.where(np.isnan(c), np.nan, np.where(c != 0, x, y)),
    "abs": np.abs,
    "sign": np.sign,
    "log": np.log,
    "sqrt": np.sqrt,
    "inverse": lambda x: 1 / x,
    "is_nan": lambda x: np.isnan(x) * 1.0,
    "signed_power": strict(lambda x, y: np.sign(x) * np.abs(x) ** y),
    "min": np.minimum,
    "max": np.maximum,
    "floor": np.floor,
    "probit": norm.ppf,
    "bucket": lambda x, edges: np.searchsorted(edges, x) + 0 * x,
    "ts_delay": delay,
    "ts_delta": lambda x, n: x - delay(x, n),
    "ts_sum": rolling(lambda w: w.sum(axis=-1)),
    "ts_mean": rolling(lambda w: w.mean(axis=-1)),
    "ts_product": rolling(lambda w: w.prod(axis=-1)),
    "ts_min": rolling(lambda w: w.min(axis=-1)),
    "ts_max": rolling(lambda w: w.max(axis=-1)),
    "ts_std_dev": rolling(lambda w: np.sqrt(covariance(w, w))),
    "ts_zscore": rolling(zscore),
    "ts_rank": rolling(lambda w: (rankdata(w, axis=-1)[..., -1] - 1) / np.float64(w.shape[-1] - 1)),
    "ts_arg_min": rolling(lambda w: w[..., ::-1].argmin(axis=-1)),
    "ts_arg_max": rolling(lambda w: w[..., ::-1].argmax(axis=-1)),
    "ts_decay_linear": rolling(lambda w: np.average(w, axis=-1, weights=clock(w) + 1)),
    "ts_corr": rolling(correlation),
    "ts_covariance": rolling(covariance),
    "ts_slope": rolling(slope),
    "ts_residual": rolling(lambda w: centred(w)[..., -1] - slope(w) * centred(clock(w))[-1]),
    "ts_r2": rolling(lambda w: correlation(w, clock(w)) ** 2),
    "ts_percentile": rolling(lambda w, q: np.quantile(w, q, axis=-1)),
    "ts_backfill": rolling(latest, strictly=False),
    "ts_variance": rolling(lambda w: covariance(w, w)),
    "ts_skewness": rolling(skewness),
    "ts_kurtosis": rolling(kurtosis),
    "ts_mad": rolling(lambda w: np.abs(centred(w)).mean(axis=-1)),
    "ts_count": count,
    "ts_idx_min": rolling(lambda w: w.argmin(axis=-1) + 1),
    "ts_idx_max": rolling(lambda w: w.argmax(axis=-1) + 1),
    "ts_beta": rolling(beta),
    "ts_regression": rolling(lambda y, x: centred(y)[..., -1] - beta(y, x) * centred(x)[..., -1]),
    "ts_decay_exp_window": rolling(fading_mean),
    "ts_ema": ema,
    "ts_bars_since": rolling(bars_since, strictly=False),
    "trade_when": rolling(traded, strictly=False),
    "ts_hump": hump,
    "rank": across(rank),
    "normalize": across(centred),
    "zscore": across(row_zscore),
    "scale": across(lambda v: v / np.abs(v).sum()),
    "winsorize": across(winsorize),
    "quantile": across(lambda v: norm.ppf(1 / len(v) + rank(v) * (1 - 2 / len(v)))),
    "regression_neut": residuals(centred),
    "vector_neut": residuals(lambda v: v),
    "group_neutralize": within(centred),
    "group_rank": within(rank),
    "group_zscore": within(row_zscore),
    "group_mean": by_group(weighted_mean),
    "group_sum": summary(np.sum),
    "group_min": summary(np.min),
    "group_max": summary(np.max),
    "group_median": summary(np.median),
    "group_std_dev": summary(lambda v: np.sqrt(covariance(v, v))),
}
