"""Every operator in plain float64, window by window. It shares no code with the kernels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import rankdata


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


def within(function):
    def apply(x, sectors):
        out = np.full(x.shape, np.nan)
        for sector in set(sectors) - {None}:
            columns = np.array(sectors) == sector
            out[:, columns] = across(function)(x[:, columns])
        return out

    return apply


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
    "rank": across(rank),
    "normalize": across(centred),
    "zscore": across(row_zscore),
    "scale": across(lambda v: v / np.abs(v).sum()),
    "winsorize": across(winsorize),
    "group_neutralize": within(centred),
    "group_rank": within(rank),
    "group_zscore": within(row_zscore),
}
