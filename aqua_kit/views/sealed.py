"""The development store."""

from collections.abc import Iterable

import altair as alt
import numpy as np
import pandas as pd

from aqua_kit.errors import some
from aqua_kit.market.quality import Finding
from aqua_kit.metrics.correlation import MIN_PAIRS
from aqua_kit.metrics.labels import forward_returns, tradable
from aqua_kit.sandbox.splits import DEVELOPMENT
from aqua_kit.sandbox.store import Store
from aqua_kit.views import formatting
from aqua_kit.views.display import ACCENT, GOOD, INK, WIDTH, Output, chart, over_time, prose, table, time_axis

_USES = ("searching and fitting", "selecting and weighting", "comparing experiments")


def summary(store: Store) -> Output:
    terms = store.seal.terms
    return prose(
        *[formatting.SYNTHETIC] * store.seal.synthetic,
        f"The development data, which is everything before the holdout, has {formatting.market(store.panel)}. Its "
        f"fields are {', '.join(store.panel.fields)}.",
        f"Signals are scored by {formatting.ic(terms)} against the label: {formatting.label(terms.label)}. The mine "
        f"and train stages ignore `book` and `costs`. Their Sharpe ratios are of {formatting.book(store.backtester)}.",
        f"Hash of the sealed data, splits and label: {store.seal.hash}",
    )


def splits(store: Store) -> Output:
    rows = []
    for split, audience in zip(DEVELOPMENT, _USES, strict=True):
        panel, start = store.through(split)
        labels = np.isfinite(forward_returns(panel, store.seal.terms.label)[start:]).sum()
        first, last = (panel.calendar.stamp(time) for time in panel.times[[start, -1]])
        rows.append([split, first, last, f"{len(panel.times) - start:,}", f"{labels:,}", audience])
    rows.append(["holdout", store.seal.terms.splits.holdout, "sealed", "sealed", "sealed", "the final verdict"])
    return table([dict(zip(["Split", "From", "To", "Bars", "Labels", "Used for"], row, strict=True)) for row in rows])


def market(store: Store) -> Output:
    panel = store.panel
    returns = panel["returns"].astype(float).where(panel.universe)
    # This notebook is published, and the growth of one symbol, or of a few, is as good as their prices.
    wide = returns.count(axis=1) >= MIN_PAIRS
    if wide.any():
        first = {
            "Equal-weight market: growth of 1, on a log scale": (1 + returns.mean(axis=1).where(wide, 0)).cumprod()
        }
    else:
        window = max(len(returns) // 50, 20)
        variance = (returns**2).mean(axis=1).rolling(window, window // 2).mean() * panel.calendar.bars_per_year
        first = {f"Annualised volatility, over a rolling {window:,} bars": variance.where(variance > 0) ** 0.5}
    curves = first | {
        "Number of tradable symbols": panel.frame(tradable(panel, "close") & panel.universe).sum(axis=1),
    }
    spans = {split: slice(*store.seal.terms.splits.span(split, panel.times)) for split in DEVELOPMENT}
    colour = alt.Color("split:N", title=None, scale=alt.Scale(domain=list(DEVELOPMENT), range=[INK, ACCENT, GOOD]))
    rows = [
        alt.Chart(
            pd.concat(over_time(curve[span], split=split) for split, span in spans.items()),
            title=title,
            width=WIDTH,
            height=height,
        )
        .mark_line(strokeWidth=1.5)
        .encode(time_axis(), alt.Y("value:Q", title=None, scale=scale), key)
        for (title, curve), height, scale, key in zip(
            curves.items(),
            [200, 100],
            [alt.Scale(type="log", nice=False), alt.Scale(zero=True)],
            [colour, colour.legend(None)],
            strict=True,
        )
    ]
    return chart(alt.vconcat(*rows).resolve_legend(color="independent"))


def findings(quality: Iterable[Finding], bars: str) -> Output:
    rows = [
        {"Finding": it.check, "Count": f"{it.count:,}", "What it means": it.meaning, "Examples": some(it.examples)}
        for it in quality
    ]
    return table(rows, if_empty=f"No faults were found in the {bars} bars.")


def quality(store: Store) -> Output:
    return findings(store.seal.quality, "development")
