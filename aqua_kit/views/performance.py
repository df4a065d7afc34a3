"""How a frozen signal did."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from aqua_kit.sandbox.judge import Judgement
from aqua_kit.sandbox.splits import Split
from aqua_kit.sandbox.store import Seal
from aqua_kit.views import words
from aqua_kit.views.display import INK, MUTED, WIDTH, Output, chart, over_time, prose, return_axes, table


def by_split(judgements: Mapping[Split, Judgement], seal: Seal) -> Output:
    rows = [
        {
            "Split": split,
            words.capital(words.ic(seal.terms)): words.figure(it.ic, 4, it.ic_interval),
            "Sharpe, gross": words.figure(it.sharpe_gross, 2, it.sharpe_gross_interval),
            "Sharpe, net": words.figure(it.sharpe_net, 2, it.sharpe_net_interval),
            "Net return a year": words.share(it.annual_return_net, 1),
            "Turnover a bar": words.share(it.turnover),
        }
        for split, judgement in judgements.items()
        if (it := judgement.performance).ic is not None
    ]
    return table(rows, if_empty=words.NO_SIGNAL)


def equity(judgements: Mapping[Split, Judgement], split: Split) -> Output:
    book = judgements[split].book
    if not book.exposure.any():
        return prose(words.NO_SIGNAL)
    curves = {"before costs": book.gross, "after costs": book.net}
    frame = pd.concat(
        over_time(pd.Series(np.cumsum(returns), book.times), returns=name) for name, returns in curves.items()
    )
    title = alt.Title(f"Cumulative return on {split}", subtitle="As a share of constant capital, not compounded.")
    colour = alt.Color("returns:N", title=None, scale=alt.Scale(domain=list(curves), range=[MUTED, INK]))
    lines = alt.Chart(frame, title=title, width=WIDTH, height=260).mark_line(strokeWidth=1.5)
    return chart(lines.encode(*return_axes(), colour))
