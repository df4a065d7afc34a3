"""The dual loop's history and its leaps."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate

import altair as alt
import pandas as pd

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.history import Cost, LeapHistory, Step
from aqua_kit.agents.leap.skills import Skills
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.sandbox.store import Seal
from aqua_kit.views import formatting
from aqua_kit.views.display import ACCENT, GOOD, INK, MUTED, WIDTH, Output, chart, prose, table

_ORDINARY, _COMMITTED = "ordinary cycle", "committed leap"
_LANES = {_ORDINARY: MUTED, _COMMITTED: GOOD} | {f"rolled back at {gate}": ACCENT for gate in m.GATES}
_IDLE, _NO_LEAP = "The leap stage did not run.", "No leap was tried."
_VALID = "#9a78cf"
_BINS = 10


def skipped(enabled: bool) -> str:
    if enabled:
        return "The mine stage found no factor, so the leap stage had nothing to start from."
    return formatting.NO_LEAPING


def _players(roles: Mapping[str, str]) -> str:
    models = [f"{role.replace('_', ' ')} by {player}" for role, player in roles.items() if player != POLICY]
    if not models:
        return formatting.POLICY_ALONE
    return f"Language models played these roles, and the built-in policy any others: {', '.join(models)}."


def summary(history: LeapHistory, seal: Seal) -> Output:
    settings = history.charter.settings
    if not history.steps:
        return prose(skipped(settings.enabled))
    leaps = history.leaps
    committed = [step for step in leaps if step.committed]
    start, end = (it.composites for it in (history.opening, history.state))
    return prose(
        *[formatting.SYNTHETIC] * seal.synthetic,
        f"The leap stage took {formatting.plural(len(history.steps), 'step')} and "
        f"{formatting.plural(history.trials, 'trial')}. It started from the pool's "
        f"{formatting.plural(len(history.opening.holdings), 'factor')}, and its last portfolio holds "
        f"{len(history.state.holdings)}, with {formatting.plural(len(history.new_factors), 'new factor')}.",
        f"The net Sharpe ratio went from {start['train'].sharpe_net:.2f} to {end['train'].sharpe_net:.2f} on train, "
        f"and from {start['valid'].sharpe_net:.2f} to {end['valid'].sharpe_net:.2f} on valid. Those splits selected "
        "each change, so a rise there proves nothing.",
        f"It tried {formatting.plural(len(leaps), 'leap')}: {len(committed)} committed, and "
        f"{len(leaps) - len(committed)} rolled back."
        if leaps
        else _NO_LEAP,
        _players(dict(settings.roles)),
    )


def lane(step: Step) -> str:
    """What became of a step, in words."""
    fault = step.outcome.fault
    return f"rolled back at {fault.gate}" if fault else _ORDINARY if step.ordinary else _COMMITTED


def timeline_chart(history: LeapHistory, stop: int | None = None) -> alt.VConcatChart:
    """Steps after the first `stop` are faint, so that the axes stay still while a replay moves."""
    stop = len(history.steps) if stop is None else stop
    steps = [
        {
            "step": number,
            "what": lane(step),
            "from": step.parent.cycle,
            "to": step.parent.cycle + (leap.horizon if (leap := step.outcome.leap) else 1),
            "confidence": leap.confidence if leap else None,
            "why": step.outcome.fault.reason if step.outcome.fault else "",
        }
        for number, step in enumerate(history.steps, 1)
    ]
    points = [
        {"step": number, "cycle": state.cycle, "split": split, "sharpe": round(composite.sharpe_net, 3)}
        for number, state in enumerate([history.opening, *(step.state for step in history.steps)])
        for split, composite in state.composites.items()
        if not number or history.steps[number - 1].committed
    ]
    cycles = alt.Scale(domain=[0, max(history.state.cycle, 1)], nice=False)
    width = WIDTH - 130
    title = alt.Title(
        "The portfolio's net Sharpe ratio by cycle, and the outcome of each step",
        subtitle="Both lines are biased upward by selection. A leap's width is the number of cycles that it covers.",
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


def timeline(history: LeapHistory) -> Output:
    return chart(timeline_chart(history)) if history.steps else prose(_IDLE)


def rollbacks(history: LeapHistory) -> Output:
    faults = Counter((fault.gate, fault.reason) for step in history.steps if (fault := step.outcome.fault))
    rows = [{"Gate": gate, "Reason": reason, "Leaps": count} for (gate, reason), count in sorted(faults.items())]
    return table(rows, if_empty="No leap was rolled back.")


def calibration(history: LeapHistory) -> Output:
    tried = [(leap.confidence, float(step.committed)) for step in history.steps if (leap := step.outcome.leap)]
    if not tried:
        return prose(_NO_LEAP)
    frame = pd.DataFrame(tried, columns=["confidence", "committed"])
    brier, rate = ((frame.confidence - frame.committed) ** 2).mean(), frame.committed.mean()
    groups = frame.groupby((frame.confidence * _BINS).astype(int).clip(upper=_BINS - 1))
    title = alt.Title(
        "Calibration of the leap predictor",
        subtitle=f"Brier score {brier:.3f}; lower is better. Always predicting {rate:.0%} would give "
        f"{rate * (1 - rate):.3f}.",
    )
    unit = alt.Scale(domain=[0, 1])
    axes = (
        alt.X("confidence:Q", scale=unit, title="predicted probability of committing"),
        alt.Y("committed:Q", scale=unit, title="fraction that committed"),
    )
    ideal = alt.Chart(pd.DataFrame({"confidence": [0, 1], "committed": [0, 1]})).mark_line(
        color=MUTED, strokeDash=[3, 3]
    )
    points = alt.Chart(groups.mean().round(3).assign(leaps=groups.size()).reset_index(drop=True)).mark_circle(color=INK)
    size = alt.Size(
        "leaps:Q", scale=alt.Scale(range=[20, 400], zero=False), legend=alt.Legend(tickMinStep=1, format="d")
    )
    layers = ideal.encode(*axes), points.encode(*axes, size, tooltip=["confidence", "committed", "leaps"])
    return chart(alt.layer(*layers, title=title, width=360, height=260))


def progress(history: LeapHistory) -> Output:
    if not history.steps:
        return prose(_IDLE)
    spent = accumulate(step.cost.evaluations for step in history.steps)
    points = [
        {"evaluations": total, "sharpe": round(step.state.quality.portfolio, 3), "step": lane(step)}
        for step, total in zip(history.steps, spent, strict=True)
    ]
    opening = {"evaluations": 0, "sharpe": round(history.opening.quality.portfolio, 3)}
    title = alt.Title(
        "Net Sharpe ratio by number of evaluations", subtitle="The lower of its values on train and on valid."
    )
    axes = alt.X("evaluations:Q"), alt.Y("sharpe:Q", title=None, scale=alt.Scale(zero=False))
    lanes = {name: colour for name, colour in _LANES.items() if any(it["step"] == name for it in points)}
    line = alt.Chart(alt.Data(values=[opening, *points])).mark_line(interpolate="step-after", color=INK, strokeWidth=1)
    dots = alt.Chart(alt.Data(values=points)).mark_circle(size=45, opacity=1)
    colour = alt.Color("step:N", title=None, scale=alt.Scale(domain=list(lanes), range=list(lanes.values())))
    return chart(alt.layer(line.encode(*axes), dots.encode(*axes, colour), title=title, width=WIDTH - 60, height=200))


def savings(history: LeapHistory) -> Output:
    if not history.steps:
        return prose(_IDLE)

    def row(name: str, cost: Cost, steps: object = "", admitted: object = "") -> dict[str, object]:
        spent = {"Agent calls": f"{cost.agent_calls:,}", "Evaluations": f"{cost.evaluations:,}"}
        return {"": name, "Steps": steps, "Factors admitted": admitted, **spent}

    kinds = {
        "Ordinary cycles": [step for step in history.steps if step.ordinary],
        "Committed leaps": [step for step in history.leaps if step.committed],
        "Rolled-back leaps": [step for step in history.leaps if not step.committed],
        "In all": history.steps,
    }
    rows = [
        row(name, Cost.total(steps), len(steps), sum(step.admitted for step in steps)) for name, steps in kinds.items()
    ]
    saved = (
        f"Estimated saving, against the {history.cycles_earned:.0f} ordinary cycles that would admit as many factors"
    )
    return table([*rows, row(saved, history.saved)])


def new_factors(history: LeapHistory) -> Output:
    state = history.state
    rows = [
        {"Factor": name, "Weight": f"{state.weights[name]:.3f}", "Formula": formula}
        for name, formula in sorted(history.new_factors.items(), key=lambda it: -abs(state.weights[it[0]]))
    ]
    return table(rows, if_empty="No factor was added to the pool.")


def metrics(history: LeapHistory) -> Output:
    cells = [
        {"from": step.parent.cycle, "to": step.state.cycle, "metric": name, "correlation": round(value, 2)}
        for step in history.trajectory
        for name, value in step.state.metrics.items()
    ]
    if not cells:
        return prose(_IDLE)
    title = alt.Title(
        "Metrics used to rank the factors, by cycle",
        subtitle="The colour is a metric's correlation, across factors, with the net Sharpe ratio on train.",
    )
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


def skills(history: LeapHistory) -> Output:
    records = Skills(history.steps).records
    rows = [{"Skill": name, "Recent leaps": it.uses, "Committed": it.successes} for name, it in sorted(records.items())]
    return table(rows, if_empty="No recent leap used a skill.")
