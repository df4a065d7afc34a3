"""The pool tab: how alike its factors are."""

import altair as alt
import numpy as np
import pandas as pd

from aqua_kit.agents.factors.lineages import Row
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.views.display import WIDTH, Output, prose, table
from aqua_kit.views.live import live

_CORRELATED_SHOWN = 100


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
    about = f"Of exposures on train and valid. The mean size is {pairs.abs().mean():.2f}."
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
