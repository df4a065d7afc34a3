"""The dual loop's top portfolios, and how they did on the holdout."""

import altair as alt
import pandas as pd

from aqua_kit.agents.leap.frozen import PortfolioFigures, Portfolios, Spread
from aqua_kit.views import formatting
from aqua_kit.views.display import INK, MUTED, WIDTH, Output, chart, prose, table, zero_line
from aqua_kit.views.leaps import skipped

_NOTHING = "There is no portfolio to show."
_STATISTICS = {"median": "Median", "mean": "Mean", "least": "Lowest", "most": "Highest"}


def top(frozen: Portfolios) -> Output:
    pool = frozen.pool_test_sharpe_net
    rows = [
        {
            "Cycle": it.cycle or "the pool",
            "Factors": len(it.factors),
            "Valid Sharpe, net": formatting.figure(it.valid_sharpe_net, 2),
            "Test Sharpe, net": formatting.figure(it.test_sharpe_net, 2),
            "Test Sharpe minus the pool's": formatting.figure(None if pool is None else it.test_sharpe_net - pool, 2),
        }
        for it in frozen.portfolios
    ]
    return table(rows, if_empty=_NOTHING)


def holdout_summary(figures: PortfolioFigures) -> Output:
    gross, net, on_test = figures.holdout["sharpe_gross"], figures.holdout["sharpe_net"], figures.test_sharpe_net
    if not (gross and net and on_test and figures.valid_sharpe_net):
        return prose("The portfolios never traded on the holdout." if figures.each else skipped(figures.enabled))
    excess, excess_net = figures.holdout["excess_gross"], figures.holdout["excess_net"]
    return prose(
        f"On the holdout, the median Sharpe ratio of the top {formatting.plural(len(figures.each), 'portfolio')} is "
        f"{gross.median:.2f} before costs and {net.median:.2f} after, and {net.positive:.0%} make money after costs. "
        f"On valid the net median was {figures.valid_sharpe_net.median:.2f}. They share many factors, so their "
        "agreement is not separate evidence.",
        f"Held long only, the median one returns {excess.median:+.1%} a year over the equal-weight market before "
        f"costs, and {excess_net.median:+.1%} after."
        if excess and excess_net
        else "There are too few symbols to rank, so no long-only book can be compared with the market.",
        f"They were chosen on test, where their net Sharpe ratios run from {on_test.least:.2f} to {on_test.most:.2f}. "
        f"By luck alone, the best of the {figures.backtested:,} that were backtested would show "
        f"{formatting.figure(figures.chance_sharpe, 2)} there. That is a high bar, since it treats them as "
        "independent.",
    )


def holdout_table(figures: PortfolioFigures) -> Output:
    def row(name: str, spread: Spread, form: str) -> dict[str, str]:
        cells = {heading: format(getattr(spread, key), form) for key, heading in _STATISTICS.items()}
        return {"On the holdout": name, **cells, "Above zero": f"{spread.positive:.0%}"}

    kinds = {
        "sharpe": ("Sharpe", ".2f"),
        "return": ("Annual return", ".1%"),
        "excess": ("Long side's excess return", ".1%"),
    }
    rows = [
        row(f"{name}, {costs}", spread, form)
        for kind, (name, form) in kinds.items()
        for costs in ("gross", "net")
        if (spread := figures.holdout[f"{kind}_{costs}"])
    ]
    return table(rows, if_empty=_NOTHING)


def holdout_decline(frozen: Portfolios, figures: PortfolioFigures) -> Output:
    points = [
        {"cycle": it.cycle, "split": split, "sharpe": sharpe}
        for it, later in zip(frozen.portfolios, figures.each, strict=True)
        for split, sharpe in {
            "valid, net": it.valid_sharpe_net,
            "test, net": it.test_sharpe_net,
            "holdout, net": later.sharpe_net,
            "holdout, gross": later.sharpe_gross,
        }.items()
    ]
    if not points:
        return prose(_NOTHING)
    title = alt.Title(
        "Each top portfolio's Sharpe ratio",
        subtitle="The grey splits selected these portfolios, so their figures are biased upward.",
    )
    chose = alt.FieldOneOfPredicate(field="split", oneOf=["valid, net", "test, net"])
    ticks = alt.Chart(pd.DataFrame(points)).mark_tick(thickness=2, opacity=0.7)
    marks = ticks.encode(
        alt.X("sharpe:Q", title="Sharpe ratio"),
        alt.Y("split:N", title=None, sort=None),
        color=alt.condition(chose, alt.value(MUTED), alt.value(INK)),
        tooltip=["cycle", "sharpe"],
    )
    return chart(alt.layer(zero_line("sharpe"), marks, title=title, width=WIDTH - 80, height=130))
