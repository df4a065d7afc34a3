"""`compute` and `score`: plain calculators. They use all of the panel that they are given, and round nothing."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from aqua_kit.errors import DataError, SettingsError, some, suggest
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.files import passing_over, with_files
from aqua_kit.formula.parser import Language
from aqua_kit.formula.signals import Signal, parse_signals
from aqua_kit.formula.tree import Node, unranked
from aqua_kit.market.grids import chunks
from aqua_kit.market.panel import Grid, Panel
from aqua_kit.metrics.correlation import MIN_PAIRS, Series, added, mean_of
from aqua_kit.metrics.labels import Label
from aqua_kit.metrics.target import Target, method_for
from aqua_kit.portfolio.backtest import Backtester, funding_field
from aqua_kit.portfolio.book import Book
from aqua_kit.portfolio.costs import Costs
from aqua_kit.portfolio.result import Result
from aqua_kit.storage import R, validated


class _Signal:
    def __init__(self, values: Grid, panel: Panel, target: Target, terms: Backtester):
        self.values, self.panel, self.target, self.terms = values, panel, target, terms

    @cached_property
    def book(self) -> Result:
        return self.terms.backtest(self.values, self.panel)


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
        "sharpe_gross": lambda s: s.book.sharpe_gross,
        "sharpe_net": lambda s: s.book.sharpe_net,
        "fitness": lambda s: s.book.fitness,
    }
)


def compute(formula: str, panel: Panel) -> pd.DataFrame:
    """Compute a formula's values on a panel.

    Args:
        formula: An expression such as `"rank(-ts_delta(close, 5))"`.
        panel: The bars, from `read_panel`.

    Returns:
        Bars × symbols. A value is NaN until the formula's rolling windows are full.

    Examples:
        >>> import aqua_kit as aq
        >>> aq.compute("rank(-ts_delta(close, 5))", aq.read_panel("sample")).shape
        (8313, 20)
    """
    [tree], panel = parse_signals([formula], panel)
    return panel.frame(Engine(panel).compute(tree))


def score(
    formulas: Signal | PathLike[str] | Iterable[Signal] | Mapping[str, Signal],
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
    """Score signals against forward returns, by IC, Sharpe ratio or turnover.

    The forward return of bar t is `price[t + delay + horizon] / price[t + delay] - 1`. Sharpe ratios and turnover are
    of a rank-weighted long/short portfolio, held for `horizon` bars.

    It uses every bar of `panel` and records no trial, so leave your holdout's dates out while you are still choosing.

    Args:
        formulas: One signal, a list, a dict of names to signals, or a text, CSV or YAML file of formulas. A signal is
            a formula, or a DataFrame of bars × symbols that is aligned by its index and columns. A bad formula in a
            file gives a warning with its line, and a row of NaN.
        panel: The bars, from `read_panel`.
        horizon: Length of the forward return, in bars.
        delay: Bars from the signal to the entry.
        metrics: Any of `rank_ic`, `ic`, `ts_ic`, `ts_rank_ic`, `timing_ic`, `r2`, `turnover`, `sharpe_gross`,
            `sharpe_net` and `fitness`. None means `rank_ic`, or `timing_ic` with fewer than 5 symbols.
        workers: Number of threads. It changes no result.
        price: Price of entry and exit: `"close"`, `"open"` or `"vwap"`.
        overnight: On intraday bars, whether to keep forward returns that span a night.
        cost_bps: Cost of each purchase and each sale, in basis points of the value traded.

    Returns:
        A row for each signal, in order, and a column for each metric. A score that can't be computed is NaN.

    Examples:
        >>> import aqua_kit as aq
        >>> panel = aq.read_panel("sample")
        >>> signals = {"formula": "-returns", "pandas": -panel["close"].pct_change()}
        >>> scores = aq.score(signals, panel, horizon=5, metrics=["rank_ic", "sharpe_net"])
        >>> scores.shape, scores["rank_ic"].round(3).nunique()
        ((2, 2), 1)
    """
    given = with_files(formulas)
    if given is not formulas and isinstance(panel, Panel):
        given, faults = passing_over(given, Language.of(panel))
        if faults:
            warnings.warn("These formulas were not scored:\n\n" + "\n\n".join(faults), stacklevel=2)
    single = isinstance(given, str | pd.DataFrame | np.ndarray) and getattr(given, "ndim", 2) > 1
    signals = [given] if single else list(given.values() if isinstance(given, Mapping) else given)
    trees, panel = parse_signals(signals, panel)
    texts = [it if isinstance(it, str) else tree.text for it, tree in zip(signals, trees, strict=True)]
    texts = list(given) if isinstance(given, Mapping) else texts
    names = _metric_names(metrics, len(panel.symbols))
    label = {"horizon": horizon, "delay": delay, "price": price, "overnight": overnight}
    terms = backtester_for(panel, "score", label, costs={"buy_bps": cost_bps, "sell_bps": cost_bps})
    if not isinstance(plain(workers), int) or workers < 1:
        raise SettingsError(f"workers is {workers!r}. It should be a whole number, 1 or more.")
    engine = Engine(panel)
    with ThreadPoolExecutor(workers) as threads:
        if set(names) <= set(_BY_BAR):
            rows = _bar_by_bar(trees, engine, terms.label, names, threads)
        else:
            rows = _whole(trees, engine, terms, names, threads)
    return pd.DataFrame(rows, index=pd.Index(texts, name="formula"), columns=names, dtype=float)


def _whole(trees: list[Node], engine: Engine, terms: Backtester, names: list[str], threads: Executor) -> Series:
    target = Target(engine.panel, terms.label)
    _need_labels(target.labelled.any(), engine.panel, terms.label)
    engine.expect(trees)

    def row(tree: Node) -> list[float]:
        signal = _Signal(engine.compute(tree), engine.panel, target, terms)
        return [_METRICS[name](signal) for name in names]

    return np.reshape(list(threads.map(row, trees)), (len(trees), len(names)))


def _bar_by_bar(trees: list[Node], engine: Engine, label: Label, names: list[str], threads: Executor) -> Series:
    """Every formula on one chunk of time, then on the next. So neither signals nor labels are ever held whole."""
    # A label may wait for any later trade, so each chunk would otherwise work out again where all the rest traded.
    panel, labelled = replace(engine.panel, trading={**engine.panel.trading, "traded": engine.panel.traded}), False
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
            engine.expect(trees, stop, start)
            list(threads.map(partial(add, target, start, stop), range(len(trees))))
    _need_labels(labelled, panel, label)
    return sums / np.where(counts, counts, np.nan)


def _need_labels(labelled: bool | np.bool_, panel: Panel, label: Label) -> None:
    if not labelled:
        raise DataError(
            f"None of the {len(panel.times):,} bars has a label at horizon {label.horizon} and delay {label.delay}. "
            + ("Shorten the horizon, or pass overnight=True." if panel.calendar.has_hours else "Give more history.")
        )


def plain(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number


def backtester_for(
    panel: Panel,
    origin: str,
    label: Mapping[str, Any],
    book: Mapping[str, Any] | None = None,
    costs: Mapping[str, Any] | None = None,
) -> Backtester:
    """From a public function's arguments. `origin` names it in a message."""

    def checked(model: type[R], keys: Mapping[str, Any] | None, name: str) -> R:
        if not isinstance(keys or {}, Mapping):
            raise SettingsError(f"{name} is {keys!r}. It should be a dict of its keys in params.yaml.")
        return validated(model, {key: plain(value) for key, value in (keys or {}).items()}, name)

    paid = checked(Costs, costs, f"{origin}'s costs")
    return Backtester(
        checked(Label, label, origin),
        method_for(len(panel.symbols)),
        checked(Book, book, f"{origin}'s book"),
        paid if "funding" in paid.model_fields_set else paid.model_copy(update={"funding": funding_field(panel)}),
    )


def _metric_names(metrics: Iterable[str] | None, symbols: int) -> list[str]:
    names = [method_for(symbols)] if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    for name in names:
        if name not in _METRICS:
            raise SettingsError(f"Unknown metric {name}.{suggest(str(name), _METRICS)} There are {some(_METRICS, 20)}.")
        if name in ("rank_ic", "ic") and symbols < MIN_PAIRS:
            raise DataError(
                f"{name} is a cross-sectional correlation, so it needs at least {MIN_PAIRS} symbols, and the panel "
                f"has {symbols}. Use timing_ic."
            )
    return [*names]
