"""The published site: an index, the executed notebooks, and a page for each pooled factor."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from aqua_kit.agents.factors.frozen import Factor, Factors
from aqua_kit.agents.factors.lineages import Lineages, Row
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.sandbox.store import Seal
from aqua_kit.views import formatting
from aqua_kit.views.display import Output
from aqua_kit.views.lineage import tree
from aqua_kit.views.lineage.record import fate, record
from aqua_kit.views.live import vega_script
from aqua_kit.views.markup import asset, render
from aqua_kit.views.search import scored_by
from aqua_kit.views.site.outputs import Outputs, chart
from aqua_kit.views.site.overview import Overview
from aqua_kit.views.site.redaction import Redactor


@dataclass(frozen=True)
class Site:
    seal: Seal
    goal: str
    overview: Overview
    pins: dict[str, str]
    versions: dict[str, str]
    parameters: dict[str, str]
    notebooks: dict[str, Any]
    pool: Factors
    lineages: Lineages
    tear_sheet: Callable[[Factor], list[Output]]

    def files(self, redact: Redactor) -> Iterator[tuple[str, bytes]]:
        """Each file's name and content. Every page passes `redact`."""
        outputs = Outputs(redact)
        for name, template, values in self._pages(outputs):
            page = render(
                template, site=self, page=name, synthetic=formatting.SYNTHETIC * self.seal.synthetic, **values
            )
            yield f"{name}.html", redact(str(page)).encode()
        yield from outputs.pictures.items()
        yield "vega.js", vega_script().encode()
        yield "site.js", (asset("site_tables.js") + asset("site_charts.js")).encode()
        yield "site.css", (asset("record.css") + asset("site.css")).encode()

    def _pages(self, outputs: Outputs) -> Iterator[tuple[str, str, dict[str, Any]]]:
        lineages, ic = self.lineages, scored_by(self.lineages.charter.settings, self.seal)
        overview = self.overview
        yield (
            "index",
            "index",
            {
                "returns": overview.chart and chart(overview.chart),
                "figures": overview.figures and outputs.html(overview.figures.bundle),
                "tree": chart(tree.whole(lineages, _link)),
                "proposals": _listed(lineages.rows.values()),
                "ic": ic,
            },
        )
        for stage, notebook in self.notebooks.items():
            yield stage, "notebook", {"cells": [outputs.cell(cell) for cell in notebook.cells]}
        nodes = {factor_name(row.node): row.node for row in lineages.pool}
        tops = {node: lineages.lineage(node)[0].node for node in lineages.rows}
        for factor in self.pool.factors:
            node = nodes[factor.name]
            trail = lineages.lineage(node)
            yield (
                factor.name,
                "factor",
                {
                    "factor": factor,
                    "record": record(lineages, node, ic),
                    "branch": chart(tree.branch(lineages, node, _link)),
                    "proposals": _listed(it for it in lineages.rows.values() if tops[it.node] == trail[0].node),
                    "ancestors": {it.node: record(lineages, it.node, ic, with_packets=False) for it in trail[-2::-1]},
                    "ic": ic,
                    "sheet": [outputs.html(output.bundle) for output in self.tear_sheet(factor)],
                },
            )


def _listed(rows: Iterable[Row]) -> list[tuple[Row, str, str | None]]:
    """What a tree shows to a mouse, for a table that a keyboard or a finger can read."""
    return [(row, fate(row), _link(row)) for row in sorted(rows, key=lambda row: row.node)]


def _link(row: Row) -> str | None:
    return f"{factor_name(row.node)}.html" if row.pooled else None
