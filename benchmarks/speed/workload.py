"""The synthetic panel and the random formulas."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.market.calendar import Calendar
from aqua_kit.market.panel import Grid, Mask, Panel

FIELDS = ["open", "high", "low", "close", "volume", "vwap", "returns"]
LANGUAGE = Language(FIELDS)
WINDOWS = [5, 10, 20, 30, 60]
HORIZON, DELAY = 5, 1

# Each operator's share of the draws.
SHARES = {
    "({} + {})": 2,
    "({} - {})": 2,
    "({} * {})": 2,
    "({} / {})": 2,
    "abs({})": 1,
    "log(abs({}))": 1,
    "rank({})": 3.5,
    "ts_delay({}, {n})": 1,
    "ts_delta({}, {n})": 2,
    "ts_mean({}, {n})": 2,
    "ts_sum({}, {n})": 1,
    "ts_std_dev({}, {n})": 2,
    "ts_min({}, {n})": 1,
    "ts_max({}, {n})": 1,
    "ts_rank({}, {n})": 1,
    "ts_corr({}, {}, {n})": 1.5,
}
WARM_UP = [template.format("close", "volume", n=5) for template in SHARES]


def panel_of(grids: Mapping[str, Grid], universe: Mask | None = None) -> Panel:
    """Bars of a market that never closes, with no reader in the way."""
    bars, symbols = grids["close"].shape
    times = pd.date_range("2010-01-01", periods=bars, freq="min", name="timestamp")
    return Panel(
        times=times,
        symbols=tuple(f"S{j:05}" for j in range(symbols)),
        grids=grids,
        universe=np.ones((bars, symbols), bool) if universe is None else universe,
        calendar=Calendar.of(times),
        sectors=(None,) * symbols,
    )


def volatility(bars: int) -> float:
    """2% a bar, and less on a walk so long that its prices would overflow."""
    return 0.02 * min(1, np.sqrt(2520 / bars))


def random_walk(bars: int, symbols: int, rng: np.random.Generator) -> Panel:
    close = 50 * np.exp(np.cumsum(rng.normal(0, volatility(bars), (bars, symbols)), axis=0))
    opening = close * np.exp(rng.normal(0, 0.01, close.shape))
    fields = {
        "open": opening,
        "high": np.maximum(opening, close) * np.exp(np.abs(rng.normal(0, 0.005, close.shape))),
        "low": np.minimum(opening, close) / np.exp(np.abs(rng.normal(0, 0.005, close.shape))),
        "close": close,
        "volume": rng.lognormal(12, 1, close.shape),
        "returns": np.vstack([np.full(symbols, np.nan), close[1:] / close[:-1] - 1]),
    }
    fields["vwap"] = (fields["high"] + fields["low"] + close) / 3
    return panel_of({name: values.astype(np.float32) for name, values in fields.items()})


def random_formulas(count: int, rng: np.random.Generator) -> list[str]:
    """Distinct formulas of depth 3 or 4."""
    formulas: dict[str, None] = {}
    while len(formulas) < count:
        formulas[LANGUAGE.parse(_random_formula(int(rng.integers(3, 5)), rng)).text] = None
    return list(formulas)


def compute_all(trees: Iterable[Node], panel: Panel) -> None:
    """With a new engine, which remembers nothing of an earlier turn."""
    engine = Engine(panel)
    engine.expect(trees := list(trees))
    for tree in trees:
        engine.compute(tree)


def _random_formula(depth: int, rng: np.random.Generator) -> str:
    if depth == 0:
        return str(rng.choice(FIELDS))
    shares = np.array(list(SHARES.values()))
    template = str(rng.choice(list(SHARES), p=shares / shares.sum()))
    operands = [_random_formula(depth - 1, rng)]
    while len(operands) < template.count("{}"):
        other = _random_formula(int(rng.integers(depth)), rng)
        operands += [other] * (other != operands[0])
    return template.format(*operands, n=rng.choice(WINDOWS))
