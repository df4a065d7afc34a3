"""The parts that the explorer's tabs share."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import anywidget
import ipywidgets as w
import traitlets

from aqua_kit.errors import AquaError
from aqua_kit.views.display import Output
from aqua_kit.views.live import vega_script
from aqua_kit.views.markup import asset, render


class Canvas(anywidget.AnyWidget):
    """A chart that reports the `key` of a clicked mark. Setting `params` restyles it, and sends no data again."""

    spec = traitlets.Unicode().tag(sync=True)
    key = traitlets.Unicode().tag(sync=True)
    params = traitlets.Dict().tag(sync=True)

    def __init__(self, spec: dict[str, Any], key: str, on_click: Callable[[int], None]):
        self._esm = f"{vega_script()}\n;{asset('canvas.js')}"
        super().__init__(spec=json.dumps(spec, separators=(",", ":")), key=key)
        self.on_msg(lambda _widget, content, _buffers: on_click(content["clicked"]))


class Pane(w.Output):
    def show(self, outputs: Iterable[Output]) -> "Pane":
        self.outputs = tuple({"output_type": "display_data", "data": it.bundle, "metadata": {}} for it in outputs)
        return self


def notice(text: str, alarm: bool = False) -> str:
    return render("notice", text=text, alarm=alarm)


@contextmanager
def reporting(place: w.HTML) -> Iterator[None]:
    """Show a failure where the user is looking. JupyterLab would put a callback's error in its log, out of sight."""
    try:
        yield
    except (AquaError, OSError) as error:
        place.value = notice(str(error), alarm=True)
    except Exception as error:
        place.value = notice(f"{error!r}\nThe traceback is under View > Show Log Console.", alarm=True)
        raise
