"""The search tree as a chart: colour for reward, shape for the review, and a ring for the pool."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import altair as alt

from aqua_kit.agents.factors.lineages import Lineages, Row
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.agents.factors.scheduler import ROOT
from aqua_kit.views.display import ACCENT, BAD, GOOD, MUTED
from aqua_kit.views.lineage.record import fate
from aqua_kit.views.live import specification, tooltips

SIZE = 480
_SHAPES = {
    "no warning": "circle",
    "warned": "triangle-up",
    "vetoed": "M-1,-.6L-.6,-1L0,-.4L.6,-1L1,-.6L.4,0L1,.6L.6,1L0,.4L-.6,1L-1,.6L-.4,0Z",
    "no formula": "square",
}
# From faint to solid, so that a high reward stands out on a light page and on a dark one.
_REWARDS = ["rgba(63,132,198,0.1)", "rgb(24,128,240)"]

Places = Mapping[int, tuple[float, float]]


def whole(lineages: Lineages, link: Callable[[Row], str | None] | None = None) -> dict[str, Any]:
    """Generations in rings about the root.

    Its parameter `trail` lists the nodes of a lineage to mark, and `shown` is above 0 at each node to show in full.
    """
    depths = _depths(lineages, ROOT)
    size = min(max(20_000 / len(depths), 14), 130)
    radii = _radii(depths, 1.4 * math.sqrt(size) / (SIZE / 2))
    # An inner ring is shorter, so a node there needs a wider angle.
    turns = _spread(lineages, ROOT, lambda node: 1 / (radii[node] or 1))
    places = {
        node: (radii[node] * math.sin(2 * math.pi * turn), radii[node] * math.cos(2 * math.pi * turn))
        for node, turn in turns.items()
    }
    zoom = [] if link else [alt.selection_interval(name="zoom", bind="scales")]
    spans = [(min(it), max(it)) for it in zip(*places.values(), strict=True)]
    reach = max(high - low for low, high in spans) / 2 + 0.08
    across, up = ([round((low + high) / 2 + side * reach, 5) for side in (-1, 1)] for low, high in spans)
    layers = _layers(_base(across, up), size, *zoom)
    return _spec(alt.layer(*layers, width=SIZE, height=SIZE), lineages, places, [], link)


def branch(lineages: Lineages, node: int, link: Callable[[Row], str | None]) -> dict[str, Any]:
    """The lineage that a node belongs to, from left to right, with the way to it marked."""
    trail = [row.node for row in lineages.lineage(node)]
    depths, downs = _depths(lineages, trail[0]), _spread(lineages, trail[0], lambda _: 1)
    places = {it: (depths[it], -down) for it, down in downs.items()}
    leaves, deepest = sum(not lineages.children[it] for it in places), max(depths.values())
    base = _base([-0.15, deepest + 0.4], [-1, 0])
    names = base.mark_text(align="left", dx=12, dy=-8, fontSize=11).encode(alt.Text("name:N"))
    drawing = alt.layer(*_layers(base, 90), names, width=min(180 * deepest + 180, 720), height=max(26 * leaves, 50))
    return _spec(drawing, lineages, places, trail, link)


def _depths(lineages: Lineages, top: int) -> dict[int, int]:
    """Parents come before their children."""
    depths, queue = {top: 0}, [top]
    for node in queue:
        queue += lineages.children[node]
        depths |= dict.fromkeys(lineages.children[node], depths[node] + 1)
    return depths


def _radii(depths: dict[int, int], pitch: float) -> dict[int, float]:
    """Each generation has a band, in which neighbours are staggered if they would be nearer than `pitch`."""
    generations: dict[int, list[int]] = {}
    for node, depth in depths.items():
        generations.setdefault(depth, []).append(node)
    rings = [math.ceil(len(nodes) * pitch / min(1 + 1.5 * depth, 4)) for depth, nodes in generations.items() if depth]
    gap = max(2, sum(rings) // 10)
    step, radii, edge = 0.64 / (sum(rings) + gap * (len(rings) - 1)), {ROOT: 0.0}, 0.36
    for depth, count in enumerate(rings, 1):
        radii |= {node: edge + step * (1 + place % count) for place, node in enumerate(generations[depth])}
        edge += step * (count + gap)
    return radii


def _spread(lineages: Lineages, top: int, least: Callable[[int], float]) -> dict[int, float]:
    """Each node's place from 0 to 1 across the tree: the middle of a span that holds all its children's."""
    order, children = list(_depths(lineages, top)), lineages.children
    spans: dict[int, float] = {}
    for node in reversed(order):
        spans[node] = max(sum(spans[child] for child in children[node]), least(node))
    middles = {top: spans[top] / 2}
    for node in order:
        edge = middles[node] - sum(spans[child] for child in children[node]) / 2
        for child in children[node]:
            middles[child], edge = edge + spans[child] / 2, edge + spans[child]
    return {node: middle / spans[top] for node, middle in middles.items()}


def _base(across: list[float], up: list[float]) -> Any:
    x = alt.X("x:Q", axis=None, scale=alt.Scale(domain=across, nice=False))
    y = alt.Y("y:Q", axis=None, scale=alt.Scale(domain=up, nice=False))
    return alt.Chart(alt.NamedData("nodes")).encode(x, y)


def _layers(base: Any, size: float, *params: Any) -> list[Any]:
    edges = base.encode(alt.X2("x2:Q"), alt.Y2("y2:Q"))
    passes = {"test": "!shown || shown[datum.node]", "value": 1}
    faded, faded_edge = (alt.OpacityValue(it, condition=passes) for it in (0.08, 0.35))
    about = [*tooltips("name:N", "mechanism:N", "outcome:N", "reward:Q"), alt.Tooltip("ic:Q", title="train IC")]
    key: dict[str, Any] = {"orient": "bottom", "titleFontWeight": "normal", "offset": 4}
    rewards = alt.Scale(domain=[0, 10], range=_REWARDS, interpolate="rgb")
    nodes = base.mark_point(filled=True, size=size, stroke=MUTED, strokeWidth=0.6, clip=True, cursor="pointer")
    nodes = nodes.encode(
        fill=alt.Fill("reward:Q", scale=rewards, legend=alt.Legend(**key, gradientLength=70, gradientThickness=8)),
        shape=alt.Shape(
            "review:N",
            scale=alt.Scale(domain=list(_SHAPES), range=list(_SHAPES.values())),
            legend=alt.Legend(**key, symbolFillColor=MUTED, symbolSize=70, columnPadding=6, columns=2),
        ),
        opacity=faded,
        tooltip=about,
        href=alt.Href("link:N"),
    )
    ring: dict[str, Any] = {"filled": False, "clip": True, "strokeWidth": 1.2 if size < 40 else 1.8, "tooltip": None}
    pooled = base.mark_point(size=3 * size, **ring).encode(
        alt.Stroke("pool:N", scale=alt.Scale(range=[ACCENT]), legend=alt.Legend(**key, symbolSize=100)), opacity=faded
    )
    return [
        edges.mark_rule(color="rgba(136,136,136,0.3)", strokeWidth=min(size / 50, 1), clip=True, aria=False).encode(
            opacity=faded_edge
        ),
        edges.mark_rule(color=GOOD, strokeWidth=1.6, clip=True).transform_filter("indexof(trail, datum.node) >= 0"),
        pooled.transform_calculate(pool="'member'").transform_filter("datum.pooled"),
        base.mark_point(size=5 * size + 60, stroke=GOOD, opacity=1, **ring | {"strokeWidth": 2}).transform_filter(
            "datum.node == peek(trail)"
        ),
        nodes.add_params(*params),
        base.mark_point(shape=_SHAPES["vetoed"], size=1.6 * size + 20, filled=True, fill=BAD, clip=True)
        .encode(opacity=faded, tooltip=about)
        .transform_filter("datum.review == 'vetoed'"),
    ]


def _spec(
    drawing: Any, lineages: Lineages, places: Places, trail: list[int], link: Callable[[Row], str | None] | None
) -> dict[str, Any]:
    def point(row: Row) -> dict[str, Any]:
        ends = (*places[row.node], *places.get(row.parent, places[row.node]))
        review = "vetoed" if row.vetoed else "warned" if row.warnings else "no warning" if row.formula else "no formula"
        return dict(zip(("x", "y", "x2", "y2"), (round(end, 5) for end in ends), strict=True)) | {
            "node": row.node,
            "name": factor_name(row.node),
            "mechanism": row.mechanism,
            "outcome": fate(row),
            "reward": round(row.reward, 1),
            "ic": row.train_ic and round(row.train_ic, 4),
            "review": review,
            "pooled": row.pooled,
            "link": (link and link(row)) or "",
        }

    drawing = drawing.add_params(alt.param("trail", value=trail), alt.param("shown", value=None))
    return specification(drawing, nodes=[point(lineages.rows[node]) for node in places if node != ROOT])
