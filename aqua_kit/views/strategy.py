"""A model's strategy: AQuA's Tables 3 and 4, and its equity curve."""

import altair as alt
import pandas as pd

from aqua_kit.sandbox.scores import Figures
from aqua_kit.sandbox.store import Seal
from aqua_kit.sandbox.strategy import Strategy
from aqua_kit.views import formatting
from aqua_kit.views.display import ACCENT, INK, MUTED, WIDTH, Output, chart, over_time, prose, return_axes, table

_NOTHING = "There is no strategy to show."


def results(strategy: Strategy | None, model: Figures, seal: Seal, split: str) -> Output:
    if strategy is None:
        return prose(_NOTHING)
    it, rule = strategy.figures, strategy.figures.rule
    kind = (
        "each symbol timed alone" if model.rank_ic is None else "sector-neutral" if it.sector_neutral else "no sectors"
    )
    book = (
        f"threshold book ({kind}; z-scores beyond ±{rule.threshold:g}, held {formatting.plural(rule.holding, 'bar')})"
    )
    figures = {
        formatting.capital(formatting.ic(seal.terms)): formatting.figure(model.ic, 4),
        "Time-series IC, averaged over symbols": formatting.figure(model.ts_ic, 4),
        "Time-series R², the mean of its square": formatting.share(model.r2, 2),
        f"Net Sharpe, {book}": formatting.figure(it.threshold_book, 2),
        f"… with volatility targeting over {rule.volatility_days} days": formatting.figure(it.volatility_targeted, 2),
        "… with every parameter chosen by walk-forward": formatting.figure(it.walk_forward, 2),
    }
    return table([{f"On {split}": name, "Value": value} for name, value in figures.items()])


def by_year(strategy: Strategy | None) -> Output:
    if strategy is None:
        return prose(_NOTHING)
    years = {str(year): formatting.figure(sharpe, 1) for year, sharpe in strategy.figures.by_year.items()}
    return table([{"Year": "Net Sharpe, volatility-targeted"} | years])


def equity(strategy: Strategy | None, split: str) -> Output:
    if strategy is None:
        return prose(_NOTHING)
    frame = pd.concat(over_time(curve, book=name) for name, curve in strategy.curves.items())
    title = alt.Title(
        f"The model's threshold strategy on {split}, compounded and after costs",
        subtitle="Buy and hold puts equal sums in every symbol. It is long-only, so its risk is not comparable."
        * (len(strategy.curves) > 2),
    )
    colour = alt.Color("book:N", title=None, scale=alt.Scale(domain=list(strategy.curves), range=[INK, ACCENT, MUTED]))
    lines = alt.Chart(frame, title=title, width=WIDTH, height=260).mark_line(strokeWidth=1.5)
    return chart(lines.encode(*return_axes(), colour))
