"""Cumulative curves, as `dvc plots` reads them."""

from collections.abc import Mapping

import pandas as pd

from aqua_kit.metrics.figures import score
from aqua_kit.sandbox.judge import Judgement
from aqua_kit.storage import Record

_POINTS = 200


class Curves(Record):
    format: int = 1
    points: list[dict[str, int | str | float]]
    """`bar` and `time`, then each signal's cumulative `NAME_ic` and net return, `NAME_net`."""


def curves(judgements: Mapping[str, Judgement]) -> Curves:
    columns: dict[str, pd.Series] = {}
    for name, it in judgements.items():
        columns |= {f"{name}_ic": it.ic_by_bar, f"{name}_net": pd.Series(it.book.net, it.book.times)}
    totals = pd.DataFrame(columns).fillna(0).cumsum()
    bars = range(len(totals) - 1, -1, -(len(totals) // _POINTS + 1))[::-1]
    return Curves(
        points=[
            {"bar": bar, "time": totals.index[bar].isoformat(" "), **totals.iloc[bar].map(score).to_dict()}
            for bar in bars
        ]
    )
