"""The parts that the explorer's tabs share."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Literal

import anywidget
import ipywidgets as w
import traitlets

from aqua_kit.errors import AquaError
from aqua_kit.views.display import VEGA_LITE, Output
from aqua_kit.views.live import vega_script
from aqua_kit.views.markup import asset, render

# Unlike a canvas, an SVG can shrink to a narrow window and keep its tooltips in place.
_EMBEDDING = {VEGA_LITE: {"embed_options": {"renderer": "svg", "actions": False}}}


class State(w.Widget):
    """Values that charts and tables follow.

    They are no traits of those widgets, since an anywidget that takes over two seconds to load, as on a slow machine,
    ignores every later message from the kernel.
    """

    values = traitlets.Dict().tag(sync=True)

    def set(self, **values: Any) -> None:
        self.values = self.values | values


class _Clickable(anywidget.AnyWidget):
    """No trait may change once it is made, not even by `add_class`: see `State`."""

    state_id = traitlets.Unicode().tag(sync=True)

    def __init__(self, script: str, state: State, on_click: Callable[[Any], None] | None, **traits: Any):
        self._esm, self.state = asset(script), state
        super().__init__(state_id=state.model_id, **traits)
        if on_click:
            self.on_msg(lambda _widget, content, _buffers: on_click(content["clicked"]))


class Canvas(_Clickable):
    """A chart that reports the `key` of a clicked mark. Its parameters follow `state`, so no data is sent again."""

    spec = traitlets.Unicode().tag(sync=True)
    key = traitlets.Unicode().tag(sync=True)
    vega = traitlets.Unicode().tag(sync=True)
    square = traitlets.Bool(help="Whether it is a square as wide as its place").tag(sync=True)

    def __init__(
        self, spec: dict[str, Any], state: State, key: str, on_click: Callable[[int], None], square: bool = False
    ):
        text = json.dumps(spec, separators=(",", ":"))
        super().__init__("canvas.js", state, on_click, spec=text, key=key, vega=vega_script(), square=square)


@dataclass(frozen=True)
class Column:
    title: str
    width: str
    """As in CSS's `grid-template-columns`. A column with none is a second line under each row."""
    style: Literal["number", "text", "formula"] = "number"
    about: str = ""


Cell = str | tuple[float | None, str]
"""Text, or the number that it sorts by and its text."""


def number(value: float | None, style: str) -> Cell:
    return (None, "–") if value is None or value != value else (float(value), format(value, style))


class Listing(_Clickable):
    """A table that sorts by any heading, and reports the key of a clicked row.

    Like the tree, it follows two values of `state`: it lists the keys at which `shown` is above 0, highest first, and
    marks the last of `trail`.
    """

    content_id = traitlets.Unicode().tag(sync=True)
    columns = traitlets.List(traitlets.Dict()).tag(sync=True)
    clickable = traitlets.Bool().tag(sync=True)

    def __init__(
        self,
        css_class: str,
        columns: Sequence[Column],
        state: State | None = None,
        on_click: Callable[[int], None] | None = None,
    ):
        self.content = State(values={"rows": []})
        described = {
            "columns": [asdict(it) for it in columns],
            "clickable": bool(on_click),
            "_dom_classes": [css_class],
        }
        super().__init__("listing.js", state or State(), on_click, content_id=self.content.model_id, **described)

    def show(self, rows: Mapping[int, Sequence[Cell]]) -> "Listing":
        self.content.set(rows=list(rows.items()))
        return self


class Pane(w.Output):
    def show(self, outputs: Iterable[Output]) -> "Pane":
        self.outputs = tuple(
            {"output_type": "display_data", "data": it.bundle, "metadata": _EMBEDDING} for it in outputs
        )
        return self


def notice(text: str, style: Literal["quiet", "warning", "alarm"] = "quiet") -> str:
    return render("notice", text=text, style=style)


@contextmanager
def reporting(place: w.HTML) -> Iterator[None]:
    """Show a failure where the user is looking. JupyterLab would put a callback's error in its log, out of sight."""
    try:
        yield
    except (AquaError, OSError) as error:
        place.value = notice(str(error), "alarm")
    except Exception as error:
        place.value = notice(f"{error!r}\nThe traceback is under View > Show Log Console.", "alarm")
        raise
