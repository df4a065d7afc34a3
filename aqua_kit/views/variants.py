"""The course of model development, and its baselines."""

import json

import altair as alt
import pandas as pd

from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.agents.models.frozen import FrozenModel
from aqua_kit.agents.models.knowledge import Knowledge
from aqua_kit.forecast.network.config import Diff, changes
from aqua_kit.forecast.plain import shortened
from aqua_kit.sandbox.scores import Figures
from aqua_kit.sandbox.store import Seal
from aqua_kit.views import formatting
from aqua_kit.views.display import INK, MUTED, WIDTH, Output, chart, prose, table

_NOTHING = "There is no model to show."
_CURVES_SHOWN, _FEATURES_SHOWN = 10, 12
_SINGLE = "single feature"


def change(diff: Diff) -> str:
    return "; ".join(f"{key} = {json.dumps(value)}" for key, value in changes(diff)) or "none"


def summary(knowledge: Knowledge, model: FrozenModel, seal: Seal) -> Output:
    charter, best = knowledge.charter, knowledge.winner
    if not model.enabled:
        return prose(formatting.NO_TRAINING)
    player, failures = charter.settings.roles.propose, len(knowledge.variants) - len(knowledge.ranking)
    paragraphs = [
        f"{formatting.plural(len(knowledge.variants), 'variant')} of the network trained for up to {charter.steps:,} "
        f"steps each, and {failures or 'none'} failed. "
        + ("The built-in policy" if player == POLICY else f"The language model {player}")
        + " proposed the changes."
        + f" {formatting.plural(knowledge.refusals, 'turn')} gave no usable change." * bool(knowledge.refusals)
    ]
    if best and best.result and model.winner:
        paragraphs.append(
            f"Variant {best.number} won. It is the mean of {formatting.plural(len(best.seed_ics), 'network')} of "
            f"{best.result.parameters:,} weights over {len(model.winner.inputs.features)} features, with a "
            f"{formatting.ic(seal.terms)} of {best.ic:.4f} on valid. "
            + "The mined factors are among its features, and were selected on valid. " * charter.settings.mined_factors
            + _closest_rival(knowledge)
        )
        if (schedule := model.winner.schedule) and schedule.period_seconds:
            paragraphs.append(
                "For the strategy, the networks were refitted walk-forward "
                f"{formatting.plural(len(schedule.refits), 'time')}, each time on earlier bars only. The first fit "
                f"used the bars up to {schedule.refits[0].until[:10]}."
            )
    if charter.leaking_fields:
        paragraphs.append(formatting.leak(charter.leaking_fields, "feature"))
    return prose(*[formatting.SYNTHETIC] * seal.synthetic, *paragraphs)


def _closest_rival(knowledge: Knowledge) -> str:
    best, *others = knowledge.ranking
    if not others or others[0].target_ic <= best.target_ic:
        return ""
    lead = others[0].target_ic - best.target_ic
    return f"Variant {others[0].number} is ahead by {lead:.4f} of IC, which is within the noise between seeds."


def curves(knowledge: Knowledge) -> Output:
    points = [
        {"variant": variant.number, "step": step, "ic": ic, "frozen": variant is knowledge.winner}
        for variant in knowledge.ranking[:_CURVES_SHOWN]
        if variant.result
        for step, ic in variant.result.course.curve.items()
    ]
    if not points:
        return prose(_NOTHING)
    title = alt.Title(
        "Learning curves: IC on the early-stopping set",
        subtitle="For each variant's first seed. The best step's weights are kept. The thick line is the winner.",
    )
    lines = alt.Chart(pd.DataFrame(points), title=title, width=WIDTH, height=240).mark_line()
    thickness = alt.condition(alt.datum.frozen, alt.value(3.5), alt.value(1.2))
    axes = alt.X("step:Q", title="training step", axis=alt.Axis(tickCount=8)), alt.Y("ic:Q", title="IC")
    return chart(lines.encode(*axes, alt.Color("variant:N"), strokeWidth=thickness, tooltip=["variant", "step", "ic"]))


def _scored(name: dict[str, str], valid: Figures, test: Figures, seal: Seal) -> dict[str, str]:
    return name | {
        f"Valid {formatting.ic(seal.terms)}": formatting.figure(valid.ic, 4),
        f"Test {formatting.ic(seal.terms)}": formatting.figure(test.ic, 4),
        "Test time-series IC": formatting.figure(test.ts_ic, 4),
        "Test R²": formatting.share(test.r2, 2),
    }


def single_features(knowledge: Knowledge, seal: Seal) -> Output:
    singles = sorted((it for it in knowledge.baselines if it.family == _SINGLE), key=lambda it: -abs(it.valid.ic or 0))
    rows = [_scored({"Feature": shortened(it.name)}, it.valid, it.test, seal) for it in singles[:_FEATURES_SHOWN]]
    return table(rows, if_empty="No single feature was scored.")


def _models(knowledge: Knowledge, valid: Figures, test: Figures) -> list[tuple[str, str, Figures, Figures]]:
    others = [(it.name, it.family, it.valid, it.test) for it in knowledge.baselines if it.family != _SINGLE]
    return others + [(f"variant {best.number}", "network", valid, test) for best in knowledge.ranking[:1]]


def comparison(knowledge: Knowledge, valid: Figures, test: Figures, seal: Seal) -> Output:
    """`valid` and `test` are the frozen model's."""
    rows = [
        _scored({"Model": name, "Family": family}, on_valid, on_test, seal)
        | {"Test Sharpe, net": formatting.figure(on_test.sharpe_net, 2)}
        for name, family, on_valid, on_test in _models(knowledge, valid, test)
    ]
    return table(rows, if_empty=_NOTHING)


def comparison_chart(knowledge: Knowledge, valid: Figures, test: Figures, seal: Seal) -> Output:
    bars = [
        {"model": name, "split": split, "ic": figures.ic}
        for name, _, *scores in _models(knowledge, valid, test)
        for split, figures in zip(["valid", "test"], scores, strict=True)
    ]
    if not bars:
        return prose(_NOTHING)
    title = alt.Title(
        f"{formatting.capital(formatting.ic(seal.terms))} by model",
        subtitle="The network's figure on valid is biased upward, since valid selected it.",
    )
    colour = alt.Color("split:N", title=None, scale=alt.Scale(domain=["valid", "test"], range=[MUTED, INK]))
    base = alt.Chart(pd.DataFrame(bars), title=title, width=WIDTH - 80, height=alt.Step(14)).mark_bar()
    axes = alt.X("ic:Q", title=None), alt.Y("model:N", sort=None, title=None), alt.YOffset("split:N", sort=None)
    return chart(base.encode(*axes, colour, tooltip=["model", "split", "ic"]))
