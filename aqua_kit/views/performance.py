"""How a frozen signal did, and the verdict on it in plain words."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from aqua_kit.mining.frozen import Factors
from aqua_kit.mining.messages import Charter
from aqua_kit.sandbox.judge import Judgement
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Seal
from aqua_kit.sandbox.verdict import Verdict
from aqua_kit.views import words
from aqua_kit.views.display import INK, MUTED, WIDTH, Output, chart, over_time, prose, table, time_axis
from aqua_kit.views.search import players

_SUSPICIOUS_IC = 0.10
_HEADINGS = {
    (True, True): "The signal predicts returns on the holdout, and is profitable after costs.",
    (True, False): "The signal predicts returns on the holdout, but is not shown to be profitable after costs.",
    (False, True): "The book made money on the holdout after costs, but the signal's IC is not significant.",
    (
        False,
        False,
    ): "The factors are not significant on the holdout: the signal is shown neither to predict nor to profit.",
}
_NOTHING = "There is no signal to show."


def verdict(result: Verdict, pool: Factors, seal: Seal, charter: Charter) -> Output:
    effort, synthetic = words.plural(result.trials, "trial"), [words.SYNTHETIC] * seal.synthetic
    if not pool.factors:
        reason = (
            f"In {effort}, no formula added enough on train and then held on valid, so the holdout had nothing to "
            "judge."
        )
        return prose(*synthetic, reason, players(charter), heading="Nothing was found.")
    paragraphs = [
        f"The search made {effort} and froze {words.plural(len(pool.factors), 'factor')} without seeing the holdout, "
        f"which starts at {seal.terms.splits.holdout}. {players(charter)}",
        f"There, the {words.ic(seal.terms)} of their combination is {words.figure(result.ic, 4, result.ic_interval)}. "
        f"{_chance(result.ic_p_value)}",
        f"Traded as {words.book(seal.terms)}, its Sharpe ratio is "
        f"{words.figure(result.sharpe_gross, 2, result.sharpe_gross_interval)} "
        f"before costs and {words.figure(result.sharpe_net, 2, result.sharpe_net_interval)} after. "
        f"{_chance(result.net_p_value)}",
    ]
    if (result.ic or 0) > _SUSPICIOUS_IC * max(seal.terms.label.horizon / 2, 1) ** 0.5:
        paragraphs.append(
            "Warning: an IC this high is more often a leak or a fault in the data than a discovery. Check "
            "the data first."
        )
    paragraphs.append(
        "Intervals are 95%, and a claim needs a one-sided p under 0.05. The holdout can't show whether the "
        "symbols were "
        "picked with hindsight, nor what trading at size would cost. It is a fair test only the first time "
        "it is looked at."
    )
    return prose(*synthetic, *paragraphs, heading=_HEADINGS[result.predictive, result.profitable])


def _chance(p_value: float | None) -> str:
    if p_value is None:
        return "There are too few bars to test that."
    return f"With no skill, one would do as well {'under 0.1%' if p_value < 0.001 else f'{p_value:.1%}'} of the time."


def deflation(result: Verdict) -> Output:
    if result.deflated_sharpe is None:
        return prose(_NOTHING)
    return prose(
        f"With no skill, the best of {words.plural(result.trials, 'trial')} that vary as these did would have a Sharpe "
        f"ratio of {words.figure(result.chance_sharpe, 2)} on train. The pool's best single factor has "
        f"{words.figure(result.best_factor_sharpe, 2)} before costs. Its deflated Sharpe ratio, the probability that "
        f"it beats luck there, is {result.deflated_sharpe:.2f}.",
        "This treats the trials as independent, which is harsh. It can't be applied to the combination: enough lucky "
        "factors together clear any such hurdle, so only test and the holdout speak for that.",
    )


def by_split(judgements: Mapping[Split, Judgement], seal: Seal) -> Output:
    rows = [
        {
            "Split": split,
            words.ic(seal.terms): words.figure(it.ic, 4, it.ic_interval),
            "Sharpe, gross": words.figure(it.sharpe_gross, 2, it.sharpe_gross_interval),
            "Sharpe, net": words.figure(it.sharpe_net, 2, it.sharpe_net_interval),
            "Net return a year": "–" if it.annual_return_net is None else f"{it.annual_return_net:.1%}",
            "Turnover a bar": "–" if it.turnover is None else f"{it.turnover:.0%}",
        }
        for split, judgement in judgements.items()
        if (it := judgement.performance).ic is not None
    ]
    return table(rows, if_empty=_NOTHING)


def decline(judgements: Mapping[Split, Judgement], seal: Seal) -> Output:
    rows = [
        {"split": split, "ic": it.ic, "low": it.ic_interval[0], "high": it.ic_interval[1]}
        for split, judgement in judgements.items()
        if (it := judgement.performance).ic_interval
    ]
    if not rows:
        return prose(_NOTHING)
    title = alt.Title(
        f"The {words.ic(seal.terms)} by split, with 95% intervals",
        subtitle="Grey splits chose the factors, so they flatter them.",
    )
    colour = alt.condition(
        alt.FieldOneOfPredicate(field="split", oneOf=["train", "valid"]), alt.value(MUTED), alt.value(INK)
    )
    base = alt.Chart(pd.DataFrame(rows)).encode(alt.Y("split:N", sort=list(judgements), title=None), color=colour)
    spans = base.mark_rule(strokeWidth=2).encode(alt.X("low:Q", title=None), x2="high:Q")
    points = base.mark_point(filled=True, size=80, opacity=1).encode(x="ic:Q", tooltip=["split", "ic", "low", "high"])
    zero = alt.Chart(pd.DataFrame({"ic": [0]})).mark_rule(strokeDash=[3, 3]).encode(x="ic:Q")
    return chart(alt.layer(zero, spans, points, title=title, width=WIDTH, height=130))


def equity(judgements: Mapping[Split, Judgement], split: Split) -> Output:
    book = judgements[split].book
    if not book.exposure.any():
        return prose(_NOTHING)
    curves = {"before costs": book.gross, "after costs": book.net}
    frame = pd.concat(
        over_time(pd.Series(np.cumsum(returns), book.times), returns=name) for name, returns in curves.items()
    )
    title = alt.Title(f"Cumulative return on {split}", subtitle="As a share of constant capital, not compounded.")
    colour = alt.Color("returns:N", title=None, scale=alt.Scale(domain=list(curves), range=[MUTED, INK]))
    lines = alt.Chart(frame, title=title, width=WIDTH, height=260).mark_line(strokeWidth=1.5)
    return chart(lines.encode(time_axis(), alt.Y("value:Q", title=None, axis=alt.Axis(format="%")), colour))
