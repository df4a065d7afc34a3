"""Phrases that the terminal and the notebooks share."""

import math
from collections.abc import Iterable

from aqua_kit.errors import some
from aqua_kit.market.panel import Panel
from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.portfolio.book import Book
from aqua_kit.sandbox.store import Terms

SYNTHETIC = "This market is synthetic. Its figures say nothing about any real one."
POLICY_ALONE = "No language model was used: the built-in policy made every decision."
NO_SIGNAL = "There is no signal to show."
NO_TRAINING = "No model was trained, since train.enabled is false."
NO_TRADING = "No strategy was built, since trade.enabled is false."
NO_LEAPING = "The leap stage was skipped, since leap.enabled is false."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def market(panel: Panel) -> str:
    first, last = (panel.calendar.stamp(time) for time in panel.times[[0, -1]])
    bars = plural(len(panel.times), f"{panel.calendar.bar_size} bar")
    return (
        f"{plural(len(panel.symbols), 'symbol')} and {bars}, {first} to "
        f"{last}{f' {panel.times.tz}' if panel.times.tz else ''}"
    )


def label(terms: Label) -> str:
    return (
        f"the {terms.price}-to-{terms.price} return over {plural(terms.horizon, 'bar')}, entered "
        f"{plural(terms.delay, 'bar')} after the signal"
    )


def author(origin: str) -> str:
    kind, _, name = origin.partition(":")
    others = {"model": name, "outside": f"{name}, from outside", "memory": "an earlier study"}
    return others.get(kind, "the built-in policy" if kind == "policy" else "the study's own files")


def ic(terms: Terms | Backtester) -> str:
    return "rank IC" if terms.method == "rank_ic" else "timing IC"


def book(terms: Backtester) -> str:
    it, costs = terms.book, terms.costs
    sizing = {"optimal": "an optimised", "rank": "a rank-weighted", "quantile": f"a {it.quantile:.0%}-quantile"}
    sizing |= {"threshold": "a threshold", "topk": "a top-k", "brain": "a BRAIN-style"}
    if it.is_plugin:
        said = f"a {'long-only ' * it.long_only}book from the policy {it.weighting}"
    elif terms.method == "timing_ic":
        kind = "book that takes each symbol long or short by its own signal"
        said = f"an optimised {kind}" if it.weighting == "optimal" else f"a {kind}"
    else:
        index = f"the index in {it.benchmark}" if it.benchmark else "the equal-weight market"
        said = f"{sizing[it.weighting]} {f'long-only book against {index}' if it.long_only else 'long/short book'}"
    if not it.follows_holdings:
        said += f", held for {plural(it.holding or (1 if it.weighting == 'brain' else terms.label.horizon), 'bar')}"
    extras = {
        "half the spread": costs.spread,
        f"market impact at a capital of {costs.capital or 0:,.0f}": costs.capital,
        f"{costs.borrow_bps:g} bps a year to borrow": costs.borrow_bps,
        "funding": costs.funding,
    }
    said += f", paying {costs.buy_bps:g} bps to buy and {costs.sell_bps:g} to sell"
    return said + "".join(f", plus {name}" for name, given in extras.items() if given)


def idle(it: Book) -> str:
    return "holds its benchmark" if it.long_only else "holds nothing"


def leak(fields: Iterable[str], reader: str) -> str:
    return (
        f"Warning: {some(fields)} seems to contain future data (look-ahead): see the seal stage's quality report. No "
        f"{reader} reads it."
    )


def figure(value: float | None, digits: int, interval: tuple[float, float] | None = None) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:.{digits}f}" + (f" ({interval[0]:.{digits}f} to {interval[1]:.{digits}f})" if interval else "")


def share(value: float | None, digits: int = 0) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:.{digits}%}"
