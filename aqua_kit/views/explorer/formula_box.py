"""The formula box: score an edit, or draw its tear sheet."""

import ipywidgets as w

from aqua_kit.views.explorer.source import Source
from aqua_kit.views.explorer.widgets import Pane, notice, reporting
from aqua_kit.views.lineage.record import Scores
from aqua_kit.views.markup import render


class FormulaBox(w.VBox):
    def __init__(self, source: Source, ic: str):
        self._source, self._ic = source, ic
        self._original: Scores | None = None
        self._saved = ""
        """The text that can be replaced without losing an edit."""
        # Keystrokes that are sent one by one can arrive after the click, which would score half a formula.
        self.text = w.Textarea(
            placeholder="rank(-ts_delta(close, 5))", rows=2, continuous_update=False, layout={"width": "auto"}
        )
        self.text.add_class("aqua-formula")
        self.score = w.Button(description="Score", button_style="primary", tooltip="Counts as 2 trials")
        self.sheet = w.Button(description="Tear sheet", tooltip="Counts as 2 trials, and 1 for each other horizon")
        self.reset = w.Button(description="Reset", tooltip="Put back the chosen node's formula")
        self.result, self.own, self.pane = w.HTML(), w.HTML(), Pane()
        self.score.on_click(lambda _: self._run(in_depth=False))
        self.sheet.on_click(lambda _: self._run(in_depth=True))
        self.reset.on_click(lambda _: self._fill())
        hint = notice("Each score, on train or valid, counts as a trial. A pool factor's name stands for its formula.")
        buttons = w.HBox([self.score, self.sheet, self.reset, w.HTML(hint)]).add_class("aqua-row")
        super().__init__([self.text, buttons, self.result, self.own, self.pane])
        with reporting(self.result):
            self._count()

    def offer(self, original: Scores | None) -> None:
        """Start from a node's formula, unless that would lose an edit that has not been scored."""
        self._original = original
        if self.text.value in (self._saved, ""):
            self._fill()

    def _fill(self) -> None:
        self.text.value = self._saved = self._original.train.formula if self._original else ""

    def _count(self) -> None:
        trials = self._source.own_trials()
        self.own.value = render("own_trials", trials=trials) if trials else ""

    def _run(self, in_depth: bool) -> None:
        text = self.text.value
        self.result.value = notice("Scoring… The first one takes longest.")
        self.pane.show([])
        with reporting(self.result):
            if in_depth:
                self.pane.show(self._source.tear_sheet(text).outputs())
                self.result.value = ""
            else:
                scores = [self._source.score(text), *filter(None, [self._original])]
                self.result.value = render("scored", scores=scores, ic=self._ic)
            self._saved = text
            self._count()
