"""The Lineages tab: the tree, its filters, and the chosen node's record."""

from collections.abc import Callable, Mapping

import ipywidgets as w
import numpy as np

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.lineages import Lineages, Row
from aqua_kit.agents.factors.manager import factor_name
from aqua_kit.errors import FormulaError, UntrustedError
from aqua_kit.ledger.packets import OUTSIDE
from aqua_kit.views import formatting
from aqua_kit.views.explorer.formula_box import FormulaBox
from aqua_kit.views.explorer.matching import Matcher
from aqua_kit.views.explorer.source import Source
from aqua_kit.views.explorer.widgets import Canvas, Column, Listing, State, notice, number, reporting
from aqua_kit.views.lineage import tree
from aqua_kit.views.lineage.record import Scores, comparison, record

_OUTCOMES: Mapping[str, Callable[[Row], bool]] = {
    "any outcome": lambda row: True,
    "in the pool": lambda row: row.pooled,
    "not in the pool": lambda row: not row.pooled,
    "from outside": lambda row: row.origin.startswith(OUTSIDE),
    "vetoed": lambda row: row.vetoed,
    "warned": lambda row: row.warnings > 0,
    "no warning": lambda row: bool(row.formula) and not (row.warnings or row.vetoed),
}
_COLUMNS = [
    Column("Name", "3.9em", "text"),
    Column("Reward", "4.8em", about="From 0 to 10. It steers what the search builds on"),
    Column("Valid IC", "5.2em"),
    Column("Formula", "minmax(0, 1fr)", "formula"),
]


class Browser(w.VBox):
    def __init__(self, source: Source, lineages: Lineages, ic: str):
        self._source, self._lineages, self._ic = source, lineages, ic
        self._weights = {node: it.weight for node, it in source.frozen_pool.items()}
        self._ranked = sorted(
            lineages.rows.values(),
            key=lambda row: (not row.pooled, -abs(self._weights.get(row.node, 0)), -row.reward, row.node),
        )
        self._matcher, self._chosen = Matcher(lineages.rows), self._ranked[0].node
        self._pinned: int | None = None

        mechanisms = [(it.replace("_", " "), it) for it in sorted({row.mechanism for row in self._ranked} - {""})]
        runs = [(f"run {run}", run) for run in sorted({row.run for row in self._ranked})]
        self.search = w.Text(placeholder="Name, formula or words", layout={"flex": "1 1 180px", "width": "auto"})
        self.outcome = w.Dropdown(options=list(_OUTCOMES), layout={"width": "125px"})
        self.mechanism = w.Dropdown(options=[("any mechanism", ""), *mechanisms], layout={"width": "145px"})
        self.run = w.Dropdown(options=[("any run", 0), *runs], layout={"width": "90px"})
        self.reward = w.FloatSlider(max=10, step=0.5, description="Reward ≥", readout_format=".1f")
        self._unfiltered = {it: it.value for it in (self.search, self.outcome, self.mechanism, self.run, self.reward)}

        # The tree and the list follow one state, so they can't disagree.
        self.state = State()
        self.canvas = Canvas(tree.whole(lineages), self.state, "node", self.choose, square=True)
        self.matches = Listing("aqua-matches", _COLUMNS, self.state, self.choose)
        self.matches.show(
            {
                row.node: [
                    factor_name(row.node),
                    number(row.reward, ".1f"),
                    number(row.valid_ic, ".4f"),
                    row.shown[:200] or row.reason,
                ]
                for row in self._ranked
            }
        )
        # Two buttons, since a double click would turn a toggle on and off again.
        self.pin = w.Button(description="Compare with another", layout={"width": "170px"})
        self.unpin = w.Button(description="Stop comparing")
        self.count, self.compared, self.record, self.box = w.HTML(), w.HTML(), w.HTML(), FormulaBox(source, ic)

        for control in self._unfiltered:
            control.observe(lambda _: self._filter(), "value")
        self.pin.on_click(lambda _: self._pin(self._chosen))
        self.unpin.on_click(lambda _: self._pin(None))
        left = w.VBox([self.canvas, self.count, self.matches]).add_class("aqua-tree")
        scrolling = w.VBox([self.compared, self.record]).add_class("aqua-scroll")
        right = w.VBox([w.HBox([self.pin, self.unpin]), scrolling]).add_class("aqua-side")
        filters = w.HBox(list(self._unfiltered)).add_class("aqua-row").add_class("aqua-filters")
        super().__init__([filters, w.HBox([left, right]).add_class("aqua-row"), self.box])
        self._filter()
        self.choose(self._chosen)

    def choose(self, node: int) -> None:
        self._chosen = node
        self.state.set(trail=[row.node for row in self._lineages.lineage(node)])
        with reporting(self.record):
            self.record.value = record(self._lineages, node, self._ic, weight=self._weights.get(node))
            artifact = self._lineages.work(node).find(m.Artifact)
            self.box.offer(Scores.of(artifact) if artifact else None)
        self._compare()

    def reveal(self, node: int) -> None:
        """Choose a node, and clear the filters if they hide it."""
        self.choose(node)
        if (shown := self.state.values["shown"]) and not shown[node]:
            for control, value in self._unfiltered.items():
                control.value = value
            self.choose(node)

    def _filter(self) -> None:
        found, passes = self._matcher.find(self.search.value), _OUTCOMES[self.outcome.value]
        nodes = [
            row.node
            for row in self._ranked
            if row.node in found
            and passes(row)
            and round(row.reward, 1) >= self.reward.value
            and self.run.value in (0, row.run)
            and self.mechanism.value in ("", row.mechanism)
        ]
        shown = np.zeros(max(self._lineages.rows) + 1, int)
        shown[nodes] = [found[node] for node in nodes]
        self.state.set(shown=shown.tolist())
        total = formatting.plural(len(self._ranked), "proposal")
        self.count.value = notice(
            total if len(nodes) == len(self._ranked) else f"{len(nodes):,} of {total} match. The others are faded."
        )
        if nodes and shown[self._chosen] < shown.max():
            self.choose(max(nodes, key=found.__getitem__))

    def _pin(self, node: int | None) -> None:
        self._pinned = node
        self._compare()

    def _compare(self) -> None:
        pinned, chosen = self._pinned, self._chosen
        self.unpin.layout.visibility = "visible" if pinned else "hidden"
        if pinned is None or pinned == chosen:
            self.compared.value = notice(f"Now choose a node to compare with {factor_name(pinned)}.") if pinned else ""
            return
        with reporting(self.compared):
            self.compared.value = comparison(self._lineages, [pinned, chosen], None)
            try:
                alike = self._source.correlations([pinned, chosen]).iloc[0, 1]
            except (FormulaError, UntrustedError):  # one of the two has no formula that can be run
                return
            self.compared.value = comparison(self._lineages, [pinned, chosen], None if np.isnan(alike) else alike)
