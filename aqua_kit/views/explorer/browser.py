"""The lineages tab: the tree, its filters, and the chosen node's record."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as w
import numpy as np

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.lineages import Lineages, Row
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.errors import FormulaError
from aqua_kit.ledger.packets import OUTSIDE
from aqua_kit.views import formatting
from aqua_kit.views.explorer.formula_box import FormulaBox
from aqua_kit.views.explorer.source import Source
from aqua_kit.views.explorer.widgets import Canvas, notice, reporting
from aqua_kit.views.lineage import tree
from aqua_kit.views.lineage.record import Scores, comparison, record

_LISTED = 300
_KINDS: Mapping[str, Callable[[Row], bool]] = {
    "every fate": lambda row: True,
    "in the pool": lambda row: row.pooled,
    "not in the pool": lambda row: not row.pooled,
    "from outside": lambda row: row.origin.startswith(OUTSIDE),
    "vetoed": lambda row: row.vetoed,
    "warned": lambda row: row.warnings > 0,
    "no warning": lambda row: bool(row.formula) and not (row.warnings or row.vetoed),
}


class Browser(w.VBox):
    def __init__(self, source: Source, lineages: Lineages, ic: str):
        self._source, self._lineages, self._ic = source, lineages, ic
        self._ranked = sorted(lineages.rows.values(), key=lambda row: (not row.pooled, -row.reward, row.node))
        self._chosen = self._ranked[0].node
        self._pinned: int | None = None

        def narrow(width: int) -> dict[str, Any]:
            return {"layout": {"width": f"{width}px"}}

        mechanisms = sorted({row.mechanism for row in self._ranked} - {""})
        runs = sorted({row.run for row in self._ranked})
        self.search = w.Text(placeholder="Search names, formulas and hypotheses", **narrow(280))
        self.kind = w.Dropdown(options=list(_KINDS), **narrow(130))
        self.mechanism = w.Dropdown(options=[("every mechanism", ""), *((it, it) for it in mechanisms)], **narrow(190))
        self.run = w.Dropdown(options=[("every run", 0), *((f"run {run}", run) for run in runs)], **narrow(100))
        self.reward = w.FloatSlider(max=10, step=0.5, description="Reward ≥", readout_format=".1f", **narrow(270))
        self.matches = w.Select(rows=5, **narrow(tree.SIZE))
        self.pin = w.ToggleButton(tooltip="Compare this node with each one that you choose next", **narrow(190))
        self.count, self.compared, self.record = w.HTML(), w.HTML(), w.HTML()
        self.canvas, self.box = Canvas(tree.whole(lineages), "node", self.choose), FormulaBox(source, ic)

        filters = [self.search, self.kind, self.mechanism, self.run, self.reward]
        for control in filters:
            control.observe(lambda _: self._filter(), "value")
        self.matches.observe(lambda change: self.choose(change.new) if change.new else None, "value")
        self.pin.observe(lambda change: self._pin(change.new), "value")
        left = w.VBox([self.canvas, self.count, self.matches], layout={"flex": "0 0 auto"})
        right = w.VBox([self.pin, w.VBox([self.compared, self.record]).add_class("aqua-scroll")])
        wrap = {"layout": {"flex_flow": "row wrap"}}
        super().__init__([w.HBox(filters, **wrap), w.HBox([left, right.add_class("aqua-side")], **wrap), self.box])
        self._filter()
        self.choose(self._chosen)

    def choose(self, node: int) -> None:
        self._chosen = node
        with reporting(self.record):
            self.record.value = record(self._lineages, node, self._ic)
            self.canvas.params = self.canvas.params | {"trail": [row.node for row in self._lineages.lineage(node)]}
            artifact = self._lineages.work(node).find(m.Artifact)
            self.box.offer(Scores.of(artifact) if artifact else None)
        if self.matches.value != node:
            self.matches.index = None
        self._compare()

    def _filter(self) -> None:
        terms, passes = self.search.value.casefold().split(), _KINDS[self.kind.value]

        def found(row: Row) -> bool:
            text = f"{row.formula} {row.hypothesis} {row.mechanism} {row.origin}".casefold()
            return all(term == factor_name(row.node) or term in text for term in terms)

        rows = [
            row
            for row in self._ranked
            if passes(row)
            and row.reward >= self.reward.value
            and self.run.value in (0, row.run)
            and self.mechanism.value in ("", row.mechanism)
            and found(row)
        ]
        shown = np.zeros(max(self._lineages.rows) + 1, int)
        shown[[row.node for row in rows]] = 1
        self.canvas.params = self.canvas.params | {"shown": shown.tolist() if len(rows) < len(self._ranked) else None}
        # With nothing selected, new options select nothing, so the record stays as it is.
        self.matches.index = None
        self.matches.options = [
            (f"{factor_name(row.node)} · {row.reward:.1f} · {row.formula[:200] or row.reason}", row.node)
            for row in rows[:_LISTED]
        ]
        self.count.value = notice(
            f"{len(rows):,} of {formatting.plural(len(self._ranked), 'node')}; the pool first, then by reward"
            + f"; the first {_LISTED} are listed" * (len(rows) > _LISTED)
        )

    def _pin(self, on: bool) -> None:
        self._pinned = self._chosen if on else None
        self._compare()

    def _compare(self) -> None:
        pinned, chosen = self._pinned, self._chosen
        self.pin.description = f"Comparing with {factor_name(pinned)}" if pinned else "Compare with another"
        if pinned is None or pinned == chosen:
            self.compared.value = notice("Now choose another node.") if pinned else ""
            return
        with reporting(self.compared):
            self.compared.value = comparison(self._lineages, [pinned, chosen], None)
            try:
                alike = self._source.correlations([pinned, chosen]).iloc[0, 1]
            except FormulaError:  # one of the two has no formula that runs
                return
            self.compared.value = comparison(self._lineages, [pinned, chosen], None if np.isnan(alike) else alike)
