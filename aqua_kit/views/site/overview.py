"""The top of the index: what was found, on which market and dates, and at what costs.

Every sentence that judges a result is the verdict's own, so the index can't claim more than the report.
"""

from dataclasses import dataclass, replace
from typing import Any

import altair as alt
import pandas as pd

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.errors import some
from aqua_kit.findings import ReportMetrics
from aqua_kit.market import lookahead
from aqua_kit.market.panel import Panel
from aqua_kit.portfolio.backtest import Backtester
from aqua_kit.sandbox.store import Seal, Store
from aqua_kit.sandbox.trading import FrozenStrategy
from aqua_kit.sandbox.verdict import Verdict
from aqua_kit.views import formatting, verdict
from aqua_kit.views.display import ACCENT, GOOD, INK, WIDTH, Output, over_time, return_axes
from aqua_kit.views.live import specification

_SYMBOLS_NAMED = 6


@dataclass(frozen=True)
class Judged:
    """What the report stored."""

    metrics: ReportMetrics
    strategy: FrozenStrategy
    curves: pd.DataFrame
    """The points of its curves.json."""

    @property
    def leads(self) -> dict[str, Verdict]:
        """The candidates that the verdict is on: a strategy that trades, or else the others."""
        frozen = {name: it for name, it in self.metrics.verdicts.items() if it.frozen}
        return {"strategy": frozen["strategy"]} if "strategy" in frozen else frozen


@dataclass(frozen=True)
class Overview:
    headline: str
    looks: list[str]
    warnings: list[str]
    findings: list[str]
    facts: dict[str, str]
    chart: dict[str, Any] | None = None
    figures: Output | None = None
    others: tuple[str, ...] = ()
    """Findings on the candidates that only explain the verdict, and then its limits."""

    @classmethod
    def of(cls, development: Store, pool: Factors, judged: Judged, looks: list[str]) -> "Overview":
        """`development` has the terms on which single candidates are traded."""
        seal, metrics, leads = development.seal, judged.metrics, judged.leads
        findings, others, terms = verdict.on_the_strategy(metrics, judged.strategy), [], development.backtester
        if "strategy" in leads:
            others = [*verdict.on_the_others(metrics), f"These others are each traded as {formatting.book(terms)}."]
            terms = judged.strategy.backtester(seal.terms)
        else:
            findings += verdict.on_the_others(metrics)
        end = seal.calendar.stamp(pd.Timestamp(metrics.factors.holdout_end))
        variants = f" and {formatting.plural(metrics.model.trials, 'model variant')}" * metrics.model.enabled
        trials = f"The study made {formatting.plural(metrics.factors.trials, 'trial')} of formulas{variants}."
        return cls(
            headline=verdict.headline(metrics),
            looks=looks,
            warnings=[*lookahead.warnings(seal.quality), *verdict.warnings(metrics)],
            findings=findings,
            facts=_facts(development, f"{seal.terms.splits.holdout} to {end}", terms, f"{_kept(pool)} {trials}"),
            chart=_returns(judged, seal, terms),
            figures=verdict.figures(metrics, seal) if leads else None,
            others=(*others, verdict.LIMITS) if leads else (),
        )

    @classmethod
    def unjudged(cls, development: Store, pool: Factors, left_out: str | None, looks: list[str]) -> "Overview":
        """`left_out` says why the study's report is not shown, if it has one."""
        why = f"The study's report is left out: {left_out}." if left_out else "The report stage has not run yet."
        seal, searched_on = development.seal, replace(development, trading=None).backtester
        facts = _facts(development, f"from {seal.terms.splits.holdout}", searched_on, _kept(pool))
        facts["Book and costs"] += " These are the search's fixed reference. The study's own are under Parameters."
        return cls(
            headline="This site gives no verdict." if left_out else "There is no verdict yet.",
            looks=looks,
            warnings=lookahead.warnings(seal.quality),
            findings=[why, "Every figure on this site is of development, so none of them is a claim."],
            facts=facts,
        )


def _facts(development: Store, holdout: str, terms: Backtester, search: str) -> dict[str, str]:
    panel = development.panel
    first, last = (panel.calendar.stamp(time) for time in panel.times[[0, -1]])
    zone = f" ({panel.times.tz})" if panel.times.tz else ""
    return {
        "Market": _market(panel, development.seal.synthetic),
        "Development": f"{first} to {last}{zone}",
        "Holdout": f"{holdout}{zone}",
        "Book and costs": f"{formatting.capital(formatting.book(terms))}.",
        "Label": f"{formatting.capital(formatting.label(terms.label))}.",
        "Factors": search,
    }


def _market(panel: Panel, synthetic: bool) -> str:
    """Symbols that were first listed in the holdout are sealed with it."""
    symbols = formatting.plural(len(panel.symbols), f"{'synthetic ' * synthetic}symbol")
    return f"{symbols} in development ({some(panel.symbols, _SYMBOLS_NAMED)}), with {panel.calendar.bar_size} bars."


def _kept(pool: Factors) -> str:
    if not pool.factors:
        return "No factor was admitted."
    mechanisms = some(dict.fromkeys(it.mechanism.replace("_", " ") for it in pool.factors if it.mechanism), 4)
    return f"The search kept {formatting.plural(len(pool.factors), 'factor')}{f' ({mechanisms})' * bool(mechanisms)}."


def _returns(judged: Judged, seal: Seal, terms: Backtester) -> dict[str, Any] | None:
    """Its subtitle carries the verdict, for a reader who sees the chart alone."""
    traded = {name: it for name, it in judged.leads.items() if it.sharpe_net is not None}
    if not traded:
        return None
    # Without their offsets, which change with summer time, the stamps are on the market's own clock.
    times = pd.DatetimeIndex([pd.Timestamp(time).tz_localize(None) for time in judged.curves["time"]])
    frame = pd.concat(over_time(judged.curves[f"{name}_net"].set_axis(times), candidate=name) for name in traded)
    over = " over the benchmark" * terms.book.long_only
    whose = "The strategy's" if "strategy" in traded else "Each candidate's"
    unproven = [name for name, it in traded.items() if not it.profitable]
    caveats = [f"The verdict claims no profit{f' for {some(unproven)}' * (len(traded) > 1)}."] * bool(unproven)
    caveats += ["A leak is suspected."] * any(it.leak_warning for it in traded.values())
    caveats += ["The market is synthetic."] * seal.synthetic
    title = alt.Title(
        f"{whose} cumulative return{over} on the holdout, after costs",
        subtitle=" ".join([*caveats, "As a share of constant capital, not compounded."]),
    )
    scale = alt.Scale(domain=list(traded), range=[INK, ACCENT, GOOD])
    colour = alt.Color("candidate:N", title=None, scale=scale, legend=None if "strategy" in traded else alt.Legend())
    lines = alt.Chart(frame, title=title, width=WIDTH, height=220).mark_line(strokeWidth=1.8)
    return specification(lines.encode(*return_axes(), colour))
