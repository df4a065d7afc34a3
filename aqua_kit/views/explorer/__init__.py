"""The explorer: a study's development results, in tabs that are each built when first opened."""

from collections.abc import Callable, Mapping

import ipywidgets as w

from aqua_kit.views import formatting, search
from aqua_kit.views.explorer.browser import Browser
from aqua_kit.views.explorer.formula_box import FormulaBox
from aqua_kit.views.explorer.models import models
from aqua_kit.views.explorer.pool import correlations
from aqua_kit.views.explorer.replay import replay
from aqua_kit.views.explorer.source import Source
from aqua_kit.views.explorer.widgets import Pane, notice, reporting
from aqua_kit.views.markup import asset

_MINE = "The search has not run. Run `dvc repro mine` in a terminal, then run this cell again."
_EMPTY = "The search has no proposal. `dvc repro mine` takes in any that came from outside."


def _lineages(source: Source) -> w.Widget:
    if source.seal is None:
        return w.HTML(notice(_MINE))
    ic = search.scored_by(source.settings, source.seal)
    if source.lineages is None or not source.lineages.rows:
        return w.VBox([w.HTML(notice(_EMPTY if source.lineages else _MINE)), FormulaBox(source, ic)])
    return Browser(source, source.lineages, ic)


def _beliefs(source: Source) -> w.Widget:
    if source.seal is None or source.lineages is None:
        return w.HTML(notice(_MINE))
    runs = source.lineages.runs
    return Pane().show([search.beliefs(runs), search.progress(runs, source.seal), search.mechanisms(runs)])


def _pool(source: Source) -> w.Widget:
    if source.lineages is None:
        return w.HTML(notice(_MINE))
    pool = source.lineages.pool
    if len(pool) < 2:
        return w.HTML(
            notice(f"The pool has {formatting.plural(len(pool), 'factor')}, so there is nothing to correlate.")
        )
    return Pane().show(correlations(pool, source.correlations([row.node for row in pool])))


_TABS: Mapping[str, Callable[[Source], w.Widget]] = {
    "Lineages": _lineages,
    "Beliefs": _beliefs,
    "Pool": _pool,
    "Models": models,
    "Leaps": replay,
}


class Explorer(w.VBox):
    def __init__(self, source: Source):
        self._source = source
        self.tabs = w.Tab([w.VBox() for _ in _TABS], titles=list(_TABS))
        self.tabs.observe(lambda change: self._open(change.new), "selected_index")
        synthetic = notice(formatting.SYNTHETIC) if source.seal and source.seal.synthetic else ""
        super().__init__([w.HTML(f"<style>{asset('record.css')}{asset('explorer.css')}</style>{synthetic}"), self.tabs])
        self.add_class("aqua-explorer")
        self._open(0)

    def __repr__(self) -> str:
        return "The explorer needs a running notebook. Open this one in JupyterLab, and run its cells."

    def _open(self, index: int) -> None:
        page, build = self.tabs.children[index], list(_TABS.values())[index]
        if not page.children:
            page.children = [waiting := w.HTML(notice("Working…"))]
            with reporting(waiting):
                page.children = [build(self._source)]
