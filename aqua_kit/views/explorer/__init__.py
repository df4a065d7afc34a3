"""The explorer: a study's development results, in tabs that are each built when first opened."""

from collections.abc import Callable, Iterator

import ipywidgets as w

from aqua_kit.views import formatting, search
from aqua_kit.views.explorer import pool
from aqua_kit.views.explorer.browser import Browser
from aqua_kit.views.explorer.formula_box import FormulaBox
from aqua_kit.views.explorer.models import models
from aqua_kit.views.explorer.replay import replay
from aqua_kit.views.explorer.source import Source
from aqua_kit.views.explorer.strategy import strategy
from aqua_kit.views.explorer.widgets import Pane, notice, reporting
from aqua_kit.views.markup import asset

_MINE = "The search has not run. Run `dvc repro mine` in a terminal, then run this cell again."
_EMPTY = "The search has no proposal. `dvc repro mine` takes in any that came from outside."


class _Page(w.VBox):
    """A tab. `build` yields its parts, and each is shown while the next is worked out."""

    def __init__(self, stage: str, build: Callable[[], Iterator[w.Widget]]):
        self.parts: list[w.Widget] = []
        self._stage, self._build, self._built = stage, build, False
        self.warning, self.status = w.HTML(), w.HTML(notice("Working…"))
        super().__init__([self.warning, self.status])

    def visit(self, source: Source) -> None:
        with reporting(self.warning):
            stale = source.staleness(self._stage)
            self.warning.value = notice(stale, "warning") if stale else ""
        if not self._built:
            self._built = True
            with reporting(self.status):
                for part in self._build():
                    self.parts.append(part)
                    self.children = [self.warning, *self.parts, self.status]
                self.status.value = ""


class Explorer(w.VBox):
    def __init__(self, source: Source):
        self._source = source
        pages = {
            "Lineages": _Page("mine", self._lineages),
            "Pool": _Page("mine", self._pool),
            "Strategy": _Page("trade", lambda: strategy(source)),
            "Beliefs": _Page("mine", self._beliefs),
            "Models": _Page("train", lambda: models(source)),
            "Leaps": _Page("leap", lambda: replay(source)),
        }
        self.tabs = w.Tab(list(pages.values()), titles=list(pages))
        self.tabs.observe(lambda change: self.tabs.children[change.new].visit(source), "selected_index")
        synthetic = notice(formatting.SYNTHETIC) if source.seal and source.seal.synthetic else ""
        super().__init__([w.HTML(f"<style>{asset('record.css')}{asset('explorer.css')}</style>{synthetic}"), self.tabs])
        self.add_class("aqua-explorer")
        pages["Lineages"].visit(source)

    def __repr__(self) -> str:
        return "The explorer needs a running notebook. Open this one in JupyterLab, and run its cells."

    def _lineages(self) -> Iterator[w.Widget]:
        source = self._source
        if source.seal is None:
            yield w.HTML(notice(_MINE))
            return
        ic = search.scored_by(source.settings, source.seal)
        if source.lineages is None or not source.lineages.rows:
            yield w.HTML(notice(_EMPTY if source.lineages else _MINE))
            yield FormulaBox(source, ic)
        else:
            yield Browser(source, source.lineages, ic)

    def _pool(self) -> Iterator[w.Widget]:
        source = self._source
        if source.seal is None or source.lineages is None:
            yield w.HTML(notice(_MINE))
        else:
            yield from pool.parts(source, source.lineages, search.scored_by(source.settings, source.seal), self._reveal)

    def _reveal(self, node: int) -> None:
        self.tabs.children[0].parts[0].reveal(node)
        self.tabs.selected_index = 0

    def _beliefs(self) -> Iterator[w.Widget]:
        source = self._source
        if source.seal is None or source.lineages is None:
            yield w.HTML(notice(_MINE))
        else:
            runs = source.lineages.runs
            yield Pane().show([search.beliefs(runs), search.progress(runs, source.seal), search.mechanisms(runs)])
