"""The course and the result of a search."""

from collections import Counter

import altair as alt
import pandas as pd

from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.ledger.packets import OUTSIDE
from aqua_kit.sandbox.store import Seal
from aqua_kit.views import formatting
from aqua_kit.views.display import ACCENT, GOOD, INK, MUTED, WIDTH, Output, chart, prose, table

_BELIEFS_SHOWN, _RUNS_SHOWN, _EVENTS_SHOWN = 24, 60, 12


def _runs() -> alt.X:
    return alt.X("run:O", axis=alt.Axis(labelAngle=0, labelOverlap=True, labelSeparation=6))


def scored_by(settings: Mining, seal: Seal) -> str:
    """What the search's own ICs are."""
    return "residual " * (settings.objective == "residual_ic") + formatting.ic(seal.terms)


def players(research: Research) -> str:
    roles, ideas = dict(research.charter.settings.roles), (it.idea for it in research.assignments.values())
    guests = Counter(it.origin.removeprefix(OUTSIDE) for it in ideas if it and it.origin.startswith(OUTSIDE))
    if set(roles.values()) == {POLICY} and not guests:
        return formatting.POLICY_ALONE
    cast = (
        f"{role} by {'the built-in policy' if player == POLICY else f'the language model {player}'}"
        for role, player in roles.items()
    )
    sent = (f" From outside, {name} made {formatting.plural(count, 'proposal')}." for name, count in guests.items())
    return f"The search's roles were filled as follows: {', '.join(cast)}.{''.join(sent)}"


def summary(research: Research, seal: Seal) -> Output:
    mechanisms = {outcome.mechanism for outcome in research.outcomes.values() if outcome.mechanism}
    vetoes = sum(bool(review.fabrication) for review in research.reviews.values())
    leaks, goal = research.survey.leaking_fields, research.charter.settings.goal
    return prose(
        *[formatting.SYNTHETIC] * seal.synthetic,
        *[f"Goal: {goal}"] * bool(goal),
        f"In {formatting.plural(len(research.records), 'run')}, the search tested "
        f"{formatting.plural(len(research.outcomes), 'proposal')} "
        f"from {formatting.plural(len(mechanisms), 'mechanism')}, which took "
        f"{formatting.plural(research.trials, 'trial')}. The reviewer vetoed {vetoes or 'none'}. The final pool has "
        f"{formatting.plural(len(research.pool), 'factor')}.",
        players(research),
        *[formatting.leak(leaks, "factor")] * bool(leaks),
    )


def progress(research: Research, seal: Seal) -> Output:
    points = [
        {"run": record.run, "split": split, "ic": ic, "factors": len(record.pool)}
        for record in research.records
        for split, ic in {"train": record.train_ic, "valid": record.valid_ic}.items()
    ]
    later = _from_outside(research)
    title = alt.Title(
        f"{formatting.capital(scored_by(research.charter.settings, seal))} of the combined factors, after each run",
        subtitle=[
            "Both lines are biased upward: train fits the weights, and valid selects the factors.",
            *[f"It leaves out {formatting.plural(later, 'proposal')} from outside, made after the last run."]
            * bool(later),
        ],
    )
    lines = alt.Chart(pd.DataFrame(points), title=title, width=WIDTH, height=220).mark_line(point=True)
    colour = alt.Color("split:N", title=None, scale=alt.Scale(range=[INK, ACCENT]))
    return chart(
        lines.encode(
            _runs(),
            alt.Y("ic:Q", title=None),
            colour,
            tooltip=["run", "split", "ic", "factors"],
        )
    )


def fates(research: Research) -> Output:
    counts = Counter(outcome.reason.split(",")[0].replace("_", " ") for outcome in research.outcomes.values())
    if not counts:
        return prose("No hypothesis was tested.")
    frame = pd.DataFrame(counts.most_common(), columns=["fate", "proposals"])
    bars = alt.Chart(frame, title="Proposals by outcome", width=WIDTH - 200).mark_bar()
    colour = alt.condition(alt.datum.fate == "admitted", alt.value(GOOD), alt.value(MUTED))
    return chart(
        bars.encode(
            alt.X("proposals:Q", axis=alt.Axis(tickMinStep=1)),
            alt.Y("fate:N", sort="-x", title=None),
            color=colour,
            tooltip=["proposals"],
        )
    )


def events(research: Research) -> Output:
    studies = [study for study in research.studies.values() if study.path][:_EVENTS_SHOWN]
    if not studies:
        return prose("No event occurred on train.")
    frame = pd.DataFrame(
        {"event": f"{study.name} ({study.count:,})", "bars": offset, "bps": round(move * 1e4, 1)}
        for study in studies
        for offset, move in sorted(study.path.items())
        # The move that makes the event would dwarf what follows it.
        if offset >= 0
    )
    base = alt.Chart(width=WIDTH // 3 - 40, height=110)
    line = base.mark_line(color=INK).encode(alt.X("bars:Q", title="bars after the event"), alt.Y("bps:Q", title="bps"))
    rule = base.mark_rule(color=MUTED).encode(y=alt.datum(0))
    title = alt.Title(
        "Mean cumulative return after each event, on train",
        subtitle="In excess of the market, if there are enough symbols. The number of events is in brackets.",
    )
    return chart(
        alt.layer(rule, line, data=frame)
        .facet(alt.Facet("event:N", title=None), columns=3, title=title)
        .resolve_scale(x="independent", y="independent")  # a shared axis is drawn under empty places too
    )


def _from_outside(research: Research) -> int:
    """Proposals through the door come after the last run, so no run's record has them."""
    return sum(bool(it.idea and it.idea.origin.startswith(OUTSIDE)) for it in research.assignments.values())


def beliefs(research: Research) -> Output:
    final, records = research.beliefs, research.records[:: -max(len(research.records) // _RUNS_SHOWN, 1)]
    columns = {str(record.run): record.beliefs for record in reversed(records)}
    if _from_outside(research):
        columns["outside"] = final
    shown = sorted(final, key=lambda name: (-final[name].tries, name))[:_BELIEFS_SHOWN]
    names = {
        name: name + " (reversed)" * (final[name].direction < 0)
        for name in sorted(shown, key=lambda name: -final[name].confidence)
    }
    cells = [
        {"run": run, "mechanism": label, "confidence": round(belief.confidence, 2), "tries": belief.tries}
        for run, held in columns.items()
        for name, label in names.items()
        if (belief := held.get(name))
    ]
    if not cells:
        return prose("No mechanism was tested.")
    title = alt.Title(
        "Confidence in the most tested mechanisms, after each run",
        subtitle="It starts at 0.5, and rises with supporting evidence. A blank means not yet tested.",
    )
    colour = alt.Color("confidence:Q", scale=alt.Scale(scheme="redblue", domain=[0, 1]))
    grid = alt.Chart(pd.DataFrame(cells), title=title, width=WIDTH - 220, height=alt.Step(16)).mark_rect(stroke="white")
    axes = _runs().sort(list(columns)), alt.Y("mechanism:N", sort=list(names.values()), title=None)
    return chart(grid.encode(*axes, colour, tooltip=["mechanism", "confidence", "tries"]))


def mechanisms(research: Research) -> Output:
    final = research.beliefs
    rows = [
        {
            "Mechanism": name + " (reversed)" * (belief.direction < 0),
            "Confidence": f"{belief.confidence:.2f}",
            **{key.title(): getattr(belief, key) for key in ("tries", "supported", "reversed", "refuted", "admitted")},
        }
        for name, belief in sorted(final.items(), key=lambda item: (-item[1].confidence, item[0]))
    ]
    return table(rows)
