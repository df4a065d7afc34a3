"""The leaps tab: the dual loop's timeline, with a slider that replays it from the ledger."""

import json
from collections.abc import Iterator
from typing import Any

import altair as alt
import ipywidgets as w

from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.history import LeapHistory
from aqua_kit.views import leaps
from aqua_kit.views.explorer.source import Source
from aqua_kit.views.explorer.widgets import Canvas, State, notice, reporting
from aqua_kit.views.live import specification
from aqua_kit.views.markup import render


def replay(source: Source) -> Iterator[w.Widget]:
    history = LeapHistory(source.ledger("leap"))
    if history.steps:
        yield Replay(history)
    else:
        yield w.HTML(notice("There is no leap to show. With leap.enabled true and a pool, run `dvc repro leap`."))


class Replay(w.VBox):
    def __init__(self, history: LeapHistory):
        self._history, last = history, len(history.steps)
        stop: Any = alt.param("stop", value=last)
        self.slider = w.IntSlider(value=last, max=last, description="Step", layout={"width": "560px"})
        play = w.Play(value=last, max=last, interval=700, show_repeat=False)
        self._link = w.jslink((play, "value"), (self.slider, "value"))
        timeline = specification(leaps.timeline_chart(history, stop).add_params(stop))
        self.canvas = Canvas(timeline, State(), "step", lambda step: setattr(self.slider, "value", step))
        self.account = w.HTML()
        self.slider.observe(lambda change: self._show(change.new), "value")
        super().__init__([self.canvas, w.HBox([play, self.slider]), self.account])
        self._show(last)

    def _show(self, number: int) -> None:
        step = self._history.steps[number - 1] if number else None
        state = step.state if step else self._history.opening
        before = step.parent if step else state
        self.canvas.state.set(stop=number)
        with reporting(self.account):
            self.account.value = render(
                "step",
                number=number,
                step=step,
                lane=leaps.lane(step) if step else "the opening",
                state=state,
                before=before,
                new=[member for name, member in state.library.items() if name not in before.library],
                evicted=[name for name in before.library if name not in state.library],
                told={name: json.dumps(_said(it)) for name, it in step.channels if _said(it)} if step else {},
                reports=[
                    (packet.sender, packet.body)
                    for packet in (step.packets if step else [])
                    if packet.kind in (m.AlphaReport.kind, m.MetricReport.kind)
                ],
            )


def _said(guidance: Any) -> dict[str, Any]:
    return dict(guidance.model_dump(exclude_defaults=True))
