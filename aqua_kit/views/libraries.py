"""The mined signal beside the formula libraries."""

from collections.abc import Mapping, Sequence

import altair as alt
import pandas as pd

from aqua_kit.formula.libraries import library
from aqua_kit.sandbox.baselines import Baseline
from aqua_kit.sandbox.judge import Judgement, Performance
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Seal
from aqua_kit.views import formatting
from aqua_kit.views.display import INK, MUTED, WIDTH, Output, chart, prose

_MINED = "Mined factors"
_SPLITS: tuple[Split, ...] = ("test", "holdout")

Mined = Mapping[Split, Judgement]


def _signals(baselines: Sequence[Baseline], mined: Mined) -> dict[str, dict[Split, Performance]]:
    signals = {_MINED: {split: it.performance for split, it in mined.items()}}
    for it in baselines:
        signals[f"{library(it.library).title}: {it.formulas} combined"] = it.combined
        signals[f"{library(it.library).title}: best, {it.best}"] = it.single
    return {
        name: {split: by_split.get(split, Performance()) for split in _SPLITS} for name, by_split in signals.items()
    }


def summary(baselines: Sequence[Baseline], mined: Mined, seal: Seal) -> Output:
    scored = {name: it["holdout"] for name, it in _signals(baselines, mined).items() if it["holdout"].ic is not None}
    ours, paragraphs = scored.pop(_MINED, None), []
    if scored:
        name = max(scored, key=lambda name: scored[name].ic or 0)
        theirs = scored[name]
        paragraphs.append(
            f"On the holdout the strongest baseline is “{name}”, with a {formatting.ic(seal.terms)} of "
            f"{formatting.figure(theirs.ic, 4, theirs.ic_interval)}. {_against(ours, theirs)}"
        )
    for it in baselines:
        source = library(it.library)
        levels = (
            f" {it.price_levels} of them read the level of a price or volume, which on adjusted data can leak later "
            "splits."
        )
        paragraphs.append(
            f"{source.title} ({source.credit[0].lower()}{source.credit[1:]}): this data allows {it.formulas} of its "
            f"{len(source.formulas)} formulas.{levels * bool(it.price_levels)} The best on train is {it.best_formula}."
        )
    return prose(*paragraphs or ["No formula of any library can be computed from this data."])


def _against(ours: Performance | None, theirs: Performance) -> str:
    if ours is None or ours.ic is None or theirs.ic is None:
        return "The search found no signal to compare with it."
    said = f"The mined factors have {formatting.figure(ours.ic, 4, ours.ic_interval)}, which is "
    said += "higher" if ours.ic > theirs.ic else "no higher"
    spans = [it for it in (ours.ic_interval, theirs.ic_interval) if it]
    overlap = len(spans) < 2 or max(low for low, _ in spans) <= min(high for _, high in spans)
    return f"{said}{', though the intervals overlap' * overlap}."


def comparison(baselines: Sequence[Baseline], mined: Mined, seal: Seal) -> Output:
    signals = _signals(baselines, mined)
    rows = [
        {"signal": name, "split": split, "ic": it.ic, "low": it.ic_interval[0], "high": it.ic_interval[1]}
        for name, by_split in signals.items()
        for split, it in by_split.items()
        if it.ic_interval
    ]
    if not rows:
        return prose("There is no signal to compare.")
    colour = alt.condition(alt.datum.signal == _MINED, alt.value(INK), alt.value(MUTED))
    base = alt.Chart(width=WIDTH // 2 - 110, height=alt.Step(24))
    marks = base.encode(alt.Y("signal:N", sort=list(signals), title=None), color=colour)
    layers = (
        base.mark_rule(strokeDash=[3, 3]).encode(x=alt.datum(0)),
        marks.mark_rule(strokeWidth=2).encode(alt.X("low:Q", title=None), x2="high:Q"),
        marks.mark_point(filled=True, size=70, opacity=1).encode(x="ic:Q", tooltip=["signal:N", "ic:Q"]),
    )
    title = alt.Title(
        f"{formatting.capital(formatting.ic(seal.terms))} of the mined factors and of the factor libraries, with 95% "
        "confidence intervals",
        subtitle="A library's best formula is chosen on train, and its combination is fitted on train and valid.",
    )
    columns = alt.Column("split:N", sort=list(_SPLITS), title=None)
    return chart(alt.layer(*layers, data=pd.DataFrame(rows)).facet(column=columns, title=title))
