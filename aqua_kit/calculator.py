"""`compute` and `score`: plain calculators. They use all of the panel that they are given, and round nothing."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cached_property, partial
from types import MappingProxyType

import numpy as np
import pandas as pd

from aqua_kit.errors import DataError, SettingsError, some, suggest
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node, unranked
from aqua_kit.market.grids import chunks
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.scoring.backtest import Backtest, Costs, backtest
from aqua_kit.scoring.books import Book
from aqua_kit.scoring.correlation import MIN_PAIRS, Series, added, mean_of
from aqua_kit.scoring.labels import Label
from aqua_kit.scoring.target import Target, method_for
from aqua_kit.storage import validated


class _Signal:
    def __init__(self, values: Grid, panel: Panel, target: Target, costs: Costs):
        self.values, self.panel, self.target, self.costs = values, panel, target, costs

    @cached_property
    def book(self) -> Backtest:
        method = method_for(len(self.panel.symbols))
        return backtest(self.values, self.panel, self.target.label, Book(), self.costs, method)


_BY_BAR = MappingProxyType({"rank_ic": Target.rank_ic, "ic": Target.ic})
_METRICS: MappingProxyType[str, Callable[[_Signal], float]] = MappingProxyType(
    {
        "rank_ic": lambda s: mean_of(s.target.rank_ic(s.values)),
        "ic": lambda s: mean_of(s.target.ic(s.values)),
        "ts_ic": lambda s: mean_of(s.target.ts_ic(s.values)),
        "ts_rank_ic": lambda s: mean_of(s.target.ts_ic(s.values, ranked=True)),
        "timing_ic": lambda s: mean_of(s.target.timing_ic(s.values)),
        "r2": lambda s: mean_of(s.target.ts_ic(s.values) ** 2),
        "turnover": lambda s: s.book.turnover,
        "sharpe_gross": lambda s: s.book.sharpe(s.book.gross),
        "sharpe_net": lambda s: s.book.sharpe(s.book.net),
        "fitness": lambda s: s.book.fitness,
    }
)


def compute(formula: str, panel: Panel) -> pd.DataFrame:
    """A formula's values, bars × symbols.

    >>> compute("rank(-ts_delta(close, 5))", read_panel("sample"))  # doctest: +SKIP
    """
    tree = _language(panel).parse(formula)
    return panel.frame(Engine(panel).compute(tree))


def score(
    formulas: str | Iterable[str],
    panel: Panel,
    horizon: int = 5,
    delay: int = 1,
    metrics: Iterable[str] | None = None,
    workers: int = 1,
    *,
    price: str = "close",
    overnight: bool = False,
    cost_bps: float = 5.0,
) -> pd.DataFrame:
    """A row per formula, in order, and a column per metric. A score that can't be computed is NaN.

    The label of bar t is `price[t + delay + horizon] / price[t + delay] - 1`, and on intraday bars it spans no night
    unless `overnight`. `metrics` are among rank_ic, ic, ts_ic, ts_rank_ic, timing_ic, r2, turnover, sharpe_gross,
    sharpe_net and fitness; the default is rank_ic, or timing_ic under 5 symbols. The book is long/short, weighted by
    rank and held for `horizon` bars, and pays `cost_bps` on the value traded. `workers` threads change no result.

    Nothing here is sealed or counted: a formula chosen by these scores has seen every bar of `panel`.
    """
    language = _language(panel)
    texts = [formulas] if isinstance(formulas, str) else list(formulas)
    trees = [language.parse(text) for text in texts]
    names = _metric_names(metrics, len(panel.symbols))
    settings = {"horizon": _plain(horizon), "delay": _plain(delay), "price": price, "overnight": overnight}
    label = validated(Label, settings, "score")
    costs = validated(Costs, {"buy_bps": cost_bps, "sell_bps": cost_bps}, "score")
    if not isinstance(_plain(workers), int) or workers < 1:
        raise SettingsError(f"workers is {workers!r}. It should be a whole number from 1.")
    engine = Engine(panel)
    with ThreadPoolExecutor(workers) as threads:
        if set(names) <= set(_BY_BAR):
            rows = _bar_by_bar(trees, engine, label, names, threads)
        else:
            rows = _whole(trees, engine, label, costs, names, threads)
    return pd.DataFrame(rows, index=pd.Index(texts, name="formula"), columns=names, dtype=float)


def _whole(
    trees: list[Node], engine: Engine, label: Label, costs: Costs, names: list[str], threads: Executor
) -> Series:
    target = Target(engine.panel, label)
    _need_labels(target.labelled.any(), engine.panel, label)
    engine.expect(trees)

    def row(tree: Node) -> list[float]:
        signal = _Signal(engine.compute(tree), engine.panel, target, costs)
        return [_METRICS[name](signal) for name in names]

    return np.reshape(list(threads.map(row, trees)), (len(trees), len(names)))


def _bar_by_bar(trees: list[Node], engine: Engine, label: Label, names: list[str], threads: Executor) -> Series:
    """Every formula on one chunk of time, then on the next. So neither signals nor labels are ever held whole."""
    panel, labelled = engine.panel, False
    trees = [unranked(tree) for tree in trees] if names == ["rank_ic"] else trees
    sums, counts = np.zeros((2, len(trees), len(names)))

    def add(target: Target, start: int, stop: int, k: int) -> None:
        signal = engine.between(trees[k], start, stop)
        for m, name in enumerate(names):
            by_bar = _BY_BAR[name](target, signal)
            sums[k, m], counts[k, m] = added(sums[k, m], by_bar), counts[k, m] + np.isfinite(by_bar).sum()

    for start, stop in chunks(0, *panel.shape, max((tree.lookback for tree in trees), default=0)):
        target = Target(panel.bars(start), label, stop=stop - start)
        if target.labelled.any():
            labelled = True
            engine.expect(trees, stop)
            list(threads.map(partial(add, target, start, stop), range(len(trees))))
    _need_labels(labelled, panel, label)
    return sums / np.where(counts, counts, np.nan)


def _need_labels(labelled: bool | np.bool_, panel: Panel, label: Label) -> None:
    if not labelled:
        raise DataError(
            f"None of the {len(panel.times):,} bars has a label at horizon {label.horizon} and delay {label.delay}. "
            + ("Shorten the horizon, or pass overnight=True." if panel.calendar.has_hours else "Give more history.")
        )


def _plain(number: object) -> object:
    return number.item() if isinstance(number, np.generic) else number


def _language(panel: Panel) -> Language:
    if not isinstance(panel, Panel):
        raise DataError(f"Formulas run on a Panel, not a {type(panel).__name__}. Make one with read_panel.")
    return Language.of(panel)


def _metric_names(metrics: Iterable[str] | None, symbols: int) -> list[str]:
    names = [method_for(symbols)] if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    for name in names:
        if name not in _METRICS:
            raise SettingsError(f"Unknown metric {name}.{suggest(str(name), _METRICS)} There are {some(_METRICS, 20)}.")
        if name in ("rank_ic", "ic") and symbols < MIN_PAIRS:
            raise DataError(
                f"{name} compares symbols across a bar, so it needs at least {MIN_PAIRS} symbols, and the panel has "
                f"{symbols}. Use timing_ic."
            )
    return [*names]
