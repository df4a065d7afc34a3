"""The published site: an index, the executed notebooks, and a page for each pooled factor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from aqua_kit.agents.factors.frozen import Factor, Factors
from aqua_kit.agents.factors.lineages import Lineages, Row
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.sandbox.store import Seal
from aqua_kit.views import formatting
from aqua_kit.views.display import Output
from aqua_kit.views.lineage import tree
from aqua_kit.views.lineage.record import record
from aqua_kit.views.live import vega_script
from aqua_kit.views.markup import asset, render
from aqua_kit.views.search import scored_by
from aqua_kit.views.site.outputs import Outputs, chart
from aqua_kit.views.site.redaction import Redactor
from aqua_kit.views.tearsheet import TearSheet


@dataclass(frozen=True)
class Site:
    seal: Seal
    verdict: list[Output]
    looks: list[str]
    pins: dict[str, str]
    versions: dict[str, str]
    parameters: dict[str, str]
    notebooks: dict[str, Any]
    pool: Factors
    lineages: Lineages
    tear_sheet: Callable[[Factor], TearSheet]

    def files(self, redact: Redactor) -> Iterator[tuple[str, bytes]]:
        """Each file's name and content. Every page passes `redact`."""
        outputs = Outputs()
        for name, template, values in self._pages(outputs):
            page = render(
                template, site=self, page=name, synthetic=formatting.SYNTHETIC * self.seal.synthetic, **values
            )
            yield f"{name}.html", redact(str(page)).encode()
        yield from outputs.pictures.items()
        yield "vega.js", vega_script().encode()
        yield "site.js", asset("site.js").encode()
        yield "site.css", (asset("record.css") + asset("site.css")).encode()

    def _pages(self, outputs: Outputs) -> Iterator[tuple[str, str, dict[str, Any]]]:
        lineages, ic = self.lineages, scored_by(self.lineages.charter.settings, self.seal)
        whole = chart(tree.whole(lineages, _link))
        verdict = [outputs.html(output.bundle) for output in self.verdict]
        yield "index", "index", {"verdict": verdict, "tree": whole, "ic": ic}
        for stage, notebook in self.notebooks.items():
            yield stage, "notebook", {"cells": [outputs.cell(cell) for cell in notebook.cells]}
        nodes = {factor_name(row.node): row.node for row in lineages.pool}
        for factor in self.pool.factors:
            node = nodes[factor.name]
            above = lineages.lineage(node)[-2::-1]
            yield (
                factor.name,
                "factor",
                {
                    "factor": factor,
                    "record": record(lineages, node, ic),
                    "branch": chart(tree.branch(lineages, node, _link)),
                    "ancestors": [record(lineages, row.node, ic, with_packets=False) for row in above],
                    "sheet": [outputs.html(output.bundle) for output in self.tear_sheet(factor).outputs()],
                },
            )


def _link(row: Row) -> str | None:
    return f"{factor_name(row.node)}.html" if row.pooled else None
