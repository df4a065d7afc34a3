"""The Pool tab: its factors with their weights, and how alike they are."""

from collections.abc import Callable, Iterator

import altair as alt
import ipywidgets as w
import numpy as np
import pandas as pd

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.lineages import Lineages, Row
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.views import formatting
from aqua_kit.views.display import WIDTH, Output, prose, table
from aqua_kit.views.explorer.source import Source
from aqua_kit.views.explorer.widgets import Cell, Column, Listing, Pane, notice, number
from aqua_kit.views.lineage.record import origin
from aqua_kit.views.live import live

_CORRELATED_SHOWN = 100
_COLUMNS = [
    Column("Factor", "3.8em", "text"),
    Column("Weight", "4.6em", about="In the pool's signal. The absolute weights add up to 1"),
    Column("Train IC", "5em"),
    Column("Valid IC", "5em"),
    Column("Turnover", "5.6em", about="Per bar, of its own quantile book on train"),
    Column("Hypothesis", "minmax(0, 1fr)", "text"),
    Column("Origin", "9.5em", "text"),
    Column("Formula", "", "formula"),
]


def parts(source: Source, lineages: Lineages, ic: str, on_click: Callable[[int], None]) -> Iterator[w.Widget]:
    weights = {node: it.weight for node, it in source.frozen_pool.items()}
    # Until `mine` runs again, a proposal from outside can put a factor in the pool, or out of it, but moves no weight.
    pool = [row for row in lineages.rows.values() if row.pooled or row.node in weights]
    pool.sort(key=lambda row: -abs(weights.get(row.node, 0)))
    if not pool:
        yield w.HTML(notice("The pool is empty: no proposal passed admission. The Lineages tab says why each failed."))
        return

    def cells(row: Row) -> list[Cell]:
        work = lineages.work(row.node)
        artifact = work.find(m.Artifact)
        return [
            factor_name(row.node),
            number(weights.get(row.node), "+.3f"),
            number(row.train_ic, ".4f"),
            number(row.valid_ic, ".4f"),
            number(artifact.book.turnover if artifact else None, ".0%"),
            row.hypothesis,
            origin(work),
            row.formula,
        ]

    about = f"{formatting.plural(len(pool), 'factor')}. Click a heading to sort, or a row to see it in the tree."
    yield w.HTML(notice(f"{about} ICs are {ic}s. Both are biased upward, since train and valid chose the factors."))
    yield Listing("aqua-pool", _COLUMNS, on_click=on_click).show({row.node: cells(row) for row in pool})
    if len(pool) > 1:
        yield Pane().show(correlations(pool, source.correlations([row.node for row in pool])))


def correlations(pool: list[Row], matrix: pd.DataFrame) -> list[Output]:
    """`matrix` is by node. Factors that are alike are put side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage  # slow to import

    rows = {row.node: row for row in pool}
    nodes = [row.node for row in sorted(pool, key=lambda row: -row.reward)[:_CORRELATED_SHOWN]]
    distances = 1 - matrix.loc[nodes, nodes].fillna(0).abs().to_numpy()[np.triu_indices(len(nodes), 1)]
    nodes = [nodes[i] for i in leaves_list(linkage(distances, "average", optimal_ordering=True))]
    names = [factor_name(node) for node in nodes]
    labels = [f"{rows[node].mechanism} {name}" for node, name in zip(nodes, names, strict=True)]
    cells = matrix.loc[nodes, nodes].set_axis(labels).set_axis(names, axis=1).round(2).stack().dropna()
    pairs = matrix.where(np.triu(np.ones(matrix.shape, bool), 1)).stack().dropna()
    about = f"On train and valid. The mean absolute correlation is {pairs.abs().mean():.2f}."
    about += f" These are the {len(nodes)} best rewarded of {len(pool)}." * (len(nodes) < len(pool))
    step = min(max(WIDTH // len(nodes), 8), 28)
    grid = alt.Chart(
        alt.NamedData("cells"),
        title=alt.Title("Correlations within the pool", subtitle=about),
        width=alt.Step(step),
        height=alt.Step(step),
    ).encode(
        alt.X("with:N", scale=alt.Scale(domain=names), title=None, axis=alt.Axis(labelFontSize=min(step, 10))),
        alt.Y("factor:N", scale=alt.Scale(domain=labels), title=None, axis=alt.Axis(labelFontSize=min(step, 10))),
        alt.Color("correlation:Q", scale=alt.Scale(scheme="redblue", domain=[-1, 1])),
        tooltip=["factor:N", "with:N", "correlation:Q"],
    )
    closest = [
        {"Correlation": f"{pairs[pair]:+.2f}"}
        | {key: f"{factor_name(it)}: {rows[it].formula}" for key, it in zip(("Factor", "With"), pair, strict=True)}
        for pair in pairs.abs().nlargest(5).index
    ]
    data = [{"factor": label, "with": name, "correlation": value} for (label, name), value in cells.items()]
    return [live(grid.mark_rect(), cells=data), prose(heading="The closest pairs"), table(closest)]
