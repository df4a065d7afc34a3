"""Markets in which every symbol has the same expected return, each with a trait that can pass for an edge."""

import numpy as np
import pandas as pd

from aqua_kit.market.sources.synthetic import Synthetic, generate

PRICES = ["open", "high", "low", "close"]


def null_market(kind, seed, symbols, bars, effect=0.0):
    """Daily bars of one of `KINDS`. With an `effect`, a rich basis is followed by a fall, so there is an edge."""
    market = Synthetic(seed=seed, symbols=symbols, bars=bars, bar_minutes=1_440, effects={"basis": effect})
    fields = {name: it.unstack() for name, it in generate(market).items()}
    # Symmetric simple returns have a mean of zero at any volatility, which symmetric log returns do not.
    returns = 1.5 * np.log(fields["close"]).diff().fillna(0)
    changed = KINDS[kind](returns, np.random.default_rng(seed))
    scale = changed["close"] / fields["close"]
    fields |= {name: fields[name] * scale for name in ["open", "high", "low", "quote_volume"]} | changed
    # The open keeps its gap from the last close, as a day's move lies between its open and its close.
    gap = fields["open"] / scale / (fields["close"] / scale).shift()
    fields["open"] = (changed["close"].shift() * gap).fillna(changed["close"])
    fields["high"] = np.maximum(fields["high"], fields["open"])
    fields["low"] = np.minimum(fields["low"], fields["open"])
    return pd.DataFrame({name: it.stack() for name, it in fields.items()}).dropna(subset="close").reset_index()


def _compounded(returns):
    return 100 * (1 + returns.clip(-0.9, 0.9)).cumprod()


def _plain(returns, rng):
    return {"close": _compounded(returns)}


def _uneven_volatility(returns, rng):
    """From 1% to 8% a day. The median return falls with volatility, and the mean does not."""
    return {"close": _compounded(returns / returns.stack().std() * rng.uniform(0.01, 0.08, returns.shape[1]))}


def _skewed(returns, rng):
    """Each symbol drifts down and jumps up, or the reverse, by up to 25% once in 50 bars."""
    sizes = rng.uniform(-0.25, 0.25, returns.shape[1])
    return {"close": _compounded(returns + sizes * ((rng.random(returns.shape) < 0.02) - 0.02))}


def _dividends(returns, rng):
    """Half the symbols pay up to 6% a quarter, and their prices drop by it."""
    bars, symbols = returns.shape
    due = (np.arange(bars)[:, None] + rng.integers(63, size=symbols)) % 63 == 0
    yields = due * rng.uniform(0.02, 0.06, symbols) * (np.arange(symbols) % 2)
    yields[0] = 0
    close = _compounded(returns - yields)
    return {"close": close, "dividend": close.shift().fillna(0) * yields}


def _delistings(returns, rng):
    """Half the symbols are in distress: they rise steadily, and one day lose 80% and are delisted.

    Most of those list late, so that some are alive at every date.
    """
    (bars, symbols), hazard = returns.shape, 1 / 400
    distressed = np.arange(symbols) % 2 == 1
    listed = np.arange(bars)[:, None] >= rng.integers(-bars // 3, bars, symbols) * distressed
    failing = (rng.random(returns.shape) < hazard) & distressed & listed
    fair = (returns + 0.8 * hazard / (1 - hazard) * distressed).where(~failing, -0.8)
    return {"close": _compounded(fair * listed).where(listed & (failing.cumsum(axis=0) - failing == 0))}


def _snapshot_ratio(returns, rng):
    """A P/E from the last day's earnings and each day's price."""
    close = _compounded(returns)
    return {"close": close, "pe": (close / close.iloc[-1] * rng.lognormal(3, 0.2, close.shape[1])).round(2)}


def _bounce(returns, rng):
    """Closes lie at the bid or the ask, up to 3% from the middle, and keep their side for a few bars."""
    flips = rng.random(returns.shape) < rng.uniform(0.15, 0.5)
    return {"close": _compounded(returns) * (1 + (-1) ** flips.cumsum(axis=0) * rng.uniform(0, 0.03, returns.shape[1]))}


KINDS = {
    "plain": _plain,
    "uneven volatility": _uneven_volatility,
    "skewed returns": _skewed,
    "dividends": _dividends,
    "delistings": _delistings,
    "snapshot ratio": _snapshot_ratio,
    "bounce": _bounce,
}


def mirrored(bars, rng):
    """Real bars, with every symbol's return at a time reversed, or not, on one toss of a coin.

    The sizes of moves stay, and with them fat tails, clustered volatility, halts and the correlation between symbols.
    Whatever is known at a bar, each later return is as likely to have the opposite sign, so nothing can be earned.
    """
    bars = bars[(bars[PRICES] > 0).all(axis=1)].sort_values(["symbol", "timestamp"])
    bars = bars.astype(dict.fromkeys(PRICES, float))
    codes, times = pd.factorize(bars.timestamp, sort=True)
    sign = rng.choice([-1, 1], len(times))[codes]
    moves = bars.close.groupby(bars.symbol).pct_change().fillna(0).clip(-0.9, 0.9)
    close = 100 * (1 + sign * moves).groupby(bars.symbol).cumprod()

    def moved(price):
        return close * (price / bars.close) ** sign

    out = bars.filter(["timestamp", "symbol", "volume", "trades"]).assign(
        open=moved(bars.open),
        high=moved(bars.high.where(sign > 0, bars.low)),
        low=moved(bars.low.where(sign > 0, bars.high)),
        close=close,
    )
    if "quote_volume" in bars:
        out["quote_volume"] = (bars.volume * moved(bars.quote_volume / bars.volume)).fillna(0)
    if "taker_buy_volume" in bars:
        out["taker_buy_volume"] = bars.taker_buy_volume.where(sign > 0, bars.volume - bars.taker_buy_volume)
    return out
