"""The dual loop's course and its leaps, and how its portfolios did."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import altair as alt
import pandas as pd

from aqua_kit.leap import messages as m
from aqua_kit.leap.course import Cost, Course, Step
from aqua_kit.leap.frozen import PortfolioFigures, Portfolios, Spread
from aqua_kit.leap.skills import Skills
from aqua_kit.llm.settings import POLICY
from aqua_kit.sandbox.store import Seal
from aqua_kit.views import words
from aqua_kit.views.display import ACCENT, GOOD, INK, MUTED, WIDTH, Output, chart, prose, table

_ORDINARY, _COMMITTED = "ordinary cycle", "committed leap"
_LANES = {_ORDINARY: MUTED, _COMMITTED: GOOD} | {f"rolled back at {gate}": ACCENT for gate in m.GATES}
_IDLE, _NO_LEAP, _NO_PORTFOLIO = "The loop did not run.", "No leap was tried.", "There is no portfolio to show."
_VALID = "#7b5ea7"
_BINS = 10


def _skipped(enabled: bool) -> str:
    if enabled:
        return "The mine stage froze no factor, so the dual loop had nothing to start from."
    return "The dual loop was skipped, since leap.enabled is false."


def _players(roles: Mapping[str, str]) -> str:
    models = [f"{role.replace('_', ' ')} by {player}" for role, player in roles.items() if player != POLICY]
    if not models:
        return "The built-in policy played every role; no language model ran."
    return f"Language models played these roles, and the built-in policy any others: {', '.join(models)}."


def summary(course: Course, seal: Seal) -> Output:
    settings = course.charter.settings
    if not course.steps:
        return prose(_skipped(settings.enabled))
    leaps = course.leaps
    committed = [step for step in leaps if step.committed]
    covered = sum(step.state.cycle - step.parent.cycle for step in committed)
    return prose(
        *[words.SYNTHETIC] * seal.synthetic,
        f"The loop covered {words.plural(course.state.cycle, 'cycle')} in {words.plural(len(course.steps), 'step')}, "
        f"which took {words.plural(course.trials, 'trial')} and gave "
        f"{words.plural(len(course.portfolios), 'distinct portfolio')}. Its last library has "
        f"{words.plural(len(course.state.library), 'factor')}, of which "
        f"{len(course.state.library.keys() - course.opening.library.keys())} are new.",
        f"It tried {words.plural(len(leaps), 'leap')}: {len(committed)} committed, covering "
        f"{words.plural(covered, 'cycle')}, and {len(leaps) - len(committed)} rolled back."
        if leaps
        else _NO_LEAP,
        _players(dict(settings.roles)),
    )


def lane(step: Step) -> str:
    """What became of a step, in words."""
    fault = step.outcome.fault
    return f"rolled back at {fault.gate}" if fault else _ORDINARY if step.ordinary else _COMMITTED


def timeline_chart(course: Course, stop: int | None = None) -> alt.VConcatChart:
    """Steps after the first `stop` are faint, so that the axes stay still while a replay moves."""
    stop = len(course.steps) if stop is None else stop
    steps = [
        {
            "step": number,
            "what": lane(step),
            "from": step.parent.cycle,
            "to": step.parent.cycle + (leap.horizon if (leap := step.outcome.leap) else 1),
            "confidence": leap.confidence if leap else None,
            "why": step.outcome.fault.reason if step.outcome.fault else "",
        }
        for number, step in enumerate(course.steps, 1)
    ]
    points = [
        {"step": number, "cycle": state.cycle, "split": split, "sharpe": round(composite.sharpe_net, 3)}
        for number, state in enumerate([course.opening, *(step.state for step in course.steps)])
        for split, composite in state.composites.items()
        if not number or course.steps[number - 1].committed
    ]
    cycles = alt.Scale(domain=[0, max(course.state.cycle, 1)], nice=False)
    width = WIDTH - 130
    title = alt.Title(
        "The portfolio's net Sharpe ratio, and each step",
        subtitle="Train and valid both chose factors, so both flatter.",
    )
    curves = alt.Chart(alt.Data(values=points)).encode(
        alt.X("cycle:Q", scale=cycles, title=None),
        alt.Y("sharpe:Q", title=None, scale=alt.Scale(zero=False)),
        alt.Color(
            "split:N",
            scale=alt.Scale(domain=["train", "valid"], range=[INK, _VALID]),
            legend=alt.Legend(title=None, symbolOpacity=1),
        ),
    )
    so_far = curves.mark_line(interpolate="step-after", strokeWidth=1.5).transform_filter(alt.datum.step <= stop)
    ahead = curves.mark_line(interpolate="step-after", strokeWidth=1.5, opacity=0.15)
    lanes = (
        alt.Chart(alt.Data(values=steps), width=width, height=alt.Step(20))
        .mark_bar(stroke="white", strokeWidth=0.7)
        .encode(
            alt.X("from:Q", scale=cycles, title="cycle"),
            alt.X2("to:Q"),
            alt.Y("what:N", title=None, scale=alt.Scale(domain=list(_LANES))),
            alt.Fill("what:N", legend=None, scale=alt.Scale(domain=list(_LANES), range=list(_LANES.values()))),
            opacity=alt.condition(alt.datum.step <= stop, alt.value(1), alt.value(0.15)),
            tooltip=["step:Q", "what:N", "from:Q", "to:Q", "confidence:Q", "why:N"],
        )
    )
    return alt.vconcat(alt.layer(ahead, so_far, width=width, height=180), lanes, title=title, spacing=4)


def timeline(course: Course) -> Output:
    return chart(timeline_chart(course)) if course.steps else prose(_IDLE)


def rollbacks(course: Course) -> Output:
    faults = Counter((fault.gate, fault.reason) for step in course.steps if (fault := step.outcome.fault))
    rows = [{"Gate": gate, "Reason": reason, "Leaps": count} for (gate, reason), count in sorted(faults.items())]
    return table(rows, if_empty="No leap was rolled back.")


def calibration(course: Course) -> Output:
    tried = [(leap.confidence, float(step.committed)) for step in course.steps if (leap := step.outcome.leap)]
    if not tried:
        return prose(_NO_LEAP)
    frame = pd.DataFrame(tried, columns=["confidence", "committed"])
    brier, rate = ((frame.confidence - frame.committed) ** 2).mean(), frame.committed.mean()
    groups = frame.groupby((frame.confidence * _BINS).astype(int).clip(upper=_BINS - 1))
    title = alt.Title(
        "Forecast confidence against the share that committed",
        subtitle=f"Brier score {brier:.3f}. Always saying {rate:.0%}, the share in hindsight, would give "
        f"{rate * (1 - rate):.3f}.",
    )
    unit = alt.Scale(domain=[0, 1])
    axes = alt.X("confidence:Q", scale=unit), alt.Y("committed:Q", scale=unit, title="share committed")
    ideal = alt.Chart(pd.DataFrame({"confidence": [0, 1], "committed": [0, 1]})).mark_line(
        color=MUTED, strokeDash=[3, 3]
    )
    points = alt.Chart(groups.mean().round(3).assign(leaps=groups.size()).reset_index(drop=True)).mark_circle(color=INK)
    size = alt.Size(
        "leaps:Q", scale=alt.Scale(range=[20, 400], zero=False), legend=alt.Legend(tickMinStep=1, format="d")
    )
    layers = ideal.encode(*axes), points.encode(*axes, size, tooltip=["confidence", "committed", "leaps"])
    return chart(alt.layer(*layers, title=title, width=360, height=260))


def savings(course: Course) -> Output:
    if not course.steps:
        return prose(_IDLE)
    spent, without = course.cost, course.cost_without_leaps
    parts = {
        "Ordinary cycles": Cost.total(step for step in course.steps if step.ordinary),
        "Committed leaps": Cost.total(step for step in course.leaps if step.committed),
        "Rolled-back leaps": Cost.total(step for step in course.leaps if not step.committed),
        "Spent in all": spent,
        f"{words.plural(course.state.cycle, 'ordinary cycle')}, estimated": without,
    }
    rows = [{"": name, "Agent calls": f"{it[0]:,}", "Evaluations": f"{it[1]:,}"} for name, it in parts.items()]
    saved = [f"{full - part:,} ({1 - part / full:.0%})" for part, full in zip(spent, without, strict=True)]
    return table([*rows, {"": "Saved after overhead", "Agent calls": saved[0], "Evaluations": saved[1]}])


def metrics(course: Course) -> Output:
    cells = [
        {"from": step.parent.cycle, "to": step.state.cycle, "metric": name, "correlation": round(value, 2)}
        for step in course.trajectory
        for name, value in step.state.metrics.items()
    ]
    if not cells:
        return prose(_IDLE)
    title = alt.Title("Active metrics", subtitle="Coloured by their correlation with training Sharpe over the library.")
    # As plain values, since a long run has more rows than Altair takes in a frame.
    bars = alt.Chart(alt.Data(values=cells), title=title, width=WIDTH - 220, height=alt.Step(14)).mark_bar()
    return chart(
        bars.encode(
            alt.X("from:Q", title="cycle", scale=alt.Scale(nice=False)),
            alt.X2("to:Q"),
            alt.Y("metric:N", title=None, sort=None),
            alt.Color("correlation:Q", scale=alt.Scale(scheme="redblue", domain=[-1, 1])),
            tooltip=["metric:N", "correlation:Q"],
        )
    )


def skills(course: Course) -> Output:
    records = Skills(course.steps).records
    rows = [{"Skill": name, "Recent leaps": it.uses, "Committed": it.successes} for name, it in sorted(records.items())]
    return table(rows, if_empty="No recent leap used a skill.")


def portfolios(frozen: Portfolios, figures: PortfolioFigures | None = None) -> Output:
    """With `figures`, each has its holdout beside it."""
    rows: list[dict[str, Any]] = [
        {
            "Cycle": it.cycle,
            "Factors": len(it.factors),
            "Valid Sharpe, net": words.figure(it.valid_sharpe_net, 2),
            "Test Sharpe, net": words.figure(it.test_sharpe_net, 2),
        }
        for it in frozen.portfolios
    ]
    for row, later in zip(rows, figures.each if figures else [], strict=False):
        row["Holdout Sharpe, gross"] = words.figure(later.sharpe_gross, 2)
        row["Holdout Sharpe, net"] = words.figure(later.sharpe_net, 2)
    return table(rows, if_empty=_NO_PORTFOLIO)


def holdout_summary(figures: PortfolioFigures) -> Output:
    gross, net, on_test = figures.holdout["sharpe_gross"], figures.holdout["sharpe_net"], figures.test_sharpe_net
    if not (gross and net and on_test and figures.valid_sharpe_net):
        return prose("The portfolios never traded on the holdout." if figures.each else _skipped(figures.enabled))
    excess, excess_net = figures.holdout["excess_gross"], figures.holdout["excess_net"]
    return prose(
        f"On the holdout, the top {words.plural(len(figures.each), 'portfolio')} have a median Sharpe ratio of "
        f"{gross.median:.2f} before costs and {net.median:.2f} after, and {net.positive:.0%} make money after costs. "
        f"On valid the net median was {figures.valid_sharpe_net.median:.2f}. They share many factors, so their "
        "agreement is not separate evidence.",
        f"Held long only, the median one returns {excess.median:+.1%} a year over the equal-weight market before "
        f"costs, and {excess_net.median:+.1%} after."
        if excess and excess_net
        else "The panel is too narrow to rank, so no long-only book can be set against the market.",
        f"They were chosen on test, where their net Sharpe ratios run from {on_test.least:.2f} to {on_test.most:.2f}. "
        f"With no skill, the best of the {figures.backtested:,} that were backtested would show "
        f"{words.figure(figures.chance_sharpe, 2)} there. That treats them as independent, which is harsh.",
    )


def holdout_table(figures: PortfolioFigures) -> Output:
    def row(name: str, spread: Spread, form: str) -> dict[str, str]:
        cells = {key.capitalize(): format(getattr(spread, key), form) for key in ("median", "mean", "least", "most")}
        return {"On the holdout": name, **cells, "Above zero": f"{spread.positive:.0%}"}

    kinds = {
        "sharpe": ("Sharpe", ".2f"),
        "return": ("Return a year", ".1%"),
        "excess": ("Long side over market", ".1%"),
    }
    rows = [
        row(f"{name}, {costs}", spread, form)
        for kind, (name, form) in kinds.items()
        for costs in ("gross", "net")
        if (spread := figures.holdout[f"{kind}_{costs}"])
    ]
    return table(rows, if_empty=_NO_PORTFOLIO)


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
        return prose(_NO_PORTFOLIO)
    title = alt.Title("Each top portfolio's Sharpe ratio", subtitle="Grey splits chose them, so they flatter them.")
    chose = alt.FieldOneOfPredicate(field="split", oneOf=["valid, net", "test, net"])
    ticks = alt.Chart(pd.DataFrame(points)).mark_tick(thickness=2, opacity=0.7)
    marks = ticks.encode(
        alt.X("sharpe:Q", title=None),
        alt.Y("split:N", title=None, sort=None),
        color=alt.condition(chose, alt.value(MUTED), alt.value(INK)),
        tooltip=["cycle", "sharpe"],
    )
    zero = alt.Chart(pd.DataFrame({"sharpe": [0]})).mark_rule(strokeDash=[3, 3]).encode(x="sharpe:Q")
    return chart(alt.layer(zero, marks, title=title, width=WIDTH - 80, height=130))
