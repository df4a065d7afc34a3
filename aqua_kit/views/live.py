"""Charts for a reader who is sure to have Vega: the explorer's and the site's. They skip the slow pictures."""

from importlib.metadata import version
from typing import Any

import altair as alt
import vl_convert
from filelock import FileLock
from platformdirs import user_cache_path

from aqua_kit.storage import write_text
from aqua_kit.views.display import STYLE, VEGA_LITE, Output


def tooltips(*fields: str) -> list[alt.Tooltip]:
    """Altair searches its whole schema for each channel given as plain text, which takes 10 ms apiece."""
    return [alt.Tooltip(field) for field in fields]


def specification(drawing: Any, **datasets: list[dict[str, Any]]) -> dict[str, Any]:
    """`datasets` fill the drawing's named data. Altair would take seconds to check thousands of rows."""
    spec = drawing.to_dict(validate=False)
    spec |= {"config": STYLE, "datasets": spec.get("datasets", {}) | datasets}
    return {key: value for key, value in spec.items() if key != "$schema"}


def live(drawing: Any, **datasets: list[dict[str, Any]]) -> Output:
    return Output({VEGA_LITE: specification(drawing, **datasets), "text/plain": "<chart>"})


def vega_script() -> str:
    """Vega as one script that defines `vegaEmbed`. Bundling takes seconds, so it is kept in the user's cache."""
    kept = user_cache_path("aqua-kit", ensure_exists=True) / f"vega-{version('vl-convert-python')}.js"
    with FileLock(f"{kept}.lock"):
        if not kept.exists():
            write_text(kept, vl_convert.javascript_bundle())  # type: ignore[call-arg]
    return kept.read_text(encoding="utf-8")
