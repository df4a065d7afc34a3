"""Notebook outputs that need no network and are the same bytes on every run."""

import base64
import json
from dataclasses import dataclass
from html import escape
from typing import Any

import altair as alt
import pandas as pd
import vl_convert

from aqua_kit.views.terminal import printable

WIDTH = 720
# A stored chart is drawn on white, or by Vega's dark theme on #333. These colours show on both, and the theme gives
# the background and the colour of titles and labels.
INK, ACCENT, MUTED, GOOD, BAD = "#3f84c6", "#d47a1f", "#8b959f", "#35a065", "#dc5a54"
FAINT = "rgba(136,136,136,0.22)"
VEGA_LITE = "application/vnd.vegalite.v5+json"
STYLE = {
    "view": {"stroke": None},
    "axis": {"gridColor": FAINT, "labelLimit": 260},
    "title": {"anchor": "start", "fontSize": 14},
    "rule": {"color": MUTED},
    "text": {"color": MUTED},
    # At the side, a legend would be cut off in a window 1280 pixels wide.
    "legend": {"orient": "top", "offset": 8, "labelLimit": 260, "gradientThickness": 10},
}
_MAX_POINTS, _MAX_ROWS = 500, 100
# MathJax would otherwise typeset whatever lies between two dollar signs in a name or a hypothesis.
_FRAME = '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">{}</div>'


@dataclass(frozen=True)
class Output:
    bundle: dict[str, Any]

    def __repr__(self) -> str:
        return str(self.bundle["text/plain"])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return self.bundle


class Table(pd.DataFrame):
    """A DataFrame that a notebook shows with its formulas and sentences whole, and as text."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def __repr__(self) -> str:
        return printable(super().__repr__())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        rows = pd.get_option("display.max_rows")
        return frame(self, rows and max(rows, _MAX_ROWS)).bundle


def frame(rows: pd.DataFrame, limit: int | None = _MAX_ROWS) -> Output:
    options = {"max_rows": limit, "float_format": "{:.4f}".format, "na_rep": "", "show_dimensions": "truncate"}
    if rows.index.nlevels == rows.columns.nlevels == 1 and rows.columns.name is None:
        rows = rows.rename_axis(index=None, columns=rows.index.name)  # one row of headings, not two
    html = rows.to_html(border=0, justify="left", **options)
    html = html.replace("<td>", '<td style="text-align:left">')
    return Output({"text/html": _FRAME.format(html), "text/plain": rows.to_string(**options)})


def chart(drawing: Any) -> Output:
    """Live in JupyterLab, and a picture everywhere else."""
    spec = drawing.configure(**STYLE).to_dict()
    spec["$schema"] = "https://vega.github.io/schema/vega-lite/v5.json"
    return Output({VEGA_LITE: spec, **pictures(spec), "text/plain": "<chart>"})


def pictures(spec: dict[str, Any]) -> dict[str, str]:
    # With its keys in the order in which a notebook stores them, so that a stored chart gives the same pictures.
    picture = vl_convert.vegalite_to_svg(json.dumps(spec | {"$schema": alt.SCHEMA_URL}, sort_keys=True))
    # In a notebook that the reader has not trusted, JupyterLab shows neither Vega nor SVG.
    pixels = base64.b64encode(vl_convert.svg_to_png(picture)).decode()
    return {"image/svg+xml": picture, "image/png": pixels}


def prose(*paragraphs: str, heading: str = "") -> Output:
    html = f"<h3>{escape(heading)}</h3>" * bool(heading) + "".join(f"<p>{escape(text)}</p>" for text in paragraphs)
    return Output({"text/html": _FRAME.format(html), "text/plain": "\n\n".join(filter(None, [heading, *paragraphs]))})


def table(rows: list[dict[str, Any]], if_empty: str = "") -> Output:
    if not rows:
        return prose(if_empty)
    cell = '<{0} style="text-align:left;vertical-align:top">{1}</{0}>'
    lines = [("th", list(rows[0])), *(("td", list(row.values())) for row in rows)]
    head, *body = (
        "<tr>" + "".join(cell.format(tag, escape(str(value))) for value in values) + "</tr>" for tag, values in lines
    )
    html = f'<table style="table-layout:auto;margin-left:0"><thead>{head}</thead><tbody>{"".join(body)}</tbody></table>'
    return Output({"text/html": _FRAME.format(html), "text/plain": pd.DataFrame(rows).to_string(index=False)})


def bars_a_point(series: pd.Series) -> int:
    return -(-len(series) // _MAX_POINTS) or 1


def over_time(series: pd.Series, **columns: str) -> pd.DataFrame:
    """A curve as `time` and `value`, thinned to what a chart can show, with its last point kept."""
    step = bars_a_point(series)
    thin = series.iloc[(len(series) - 1) % step :: step]
    stamps = thin.index.strftime("%Y-%m-%dT%H:%M:%SZ")
    return pd.DataFrame({"time": stamps, "value": thin.to_numpy(float).round(5), **columns})


def time_axis() -> alt.X:
    # As UTC, so that a chart shows the market's own clock whatever the reader's time zone.
    return alt.X("time:T", title=None, scale=alt.Scale(type="utc"), axis=alt.Axis(tickCount=7, format="%Y-%m-%d"))


def return_axes() -> tuple[alt.X, alt.Y]:
    return time_axis(), alt.Y("value:Q", title=None, axis=alt.Axis(format="%"))


def zero_line(field: str) -> Any:
    return alt.Chart(pd.DataFrame({field: [0]})).mark_rule(strokeDash=[3, 3]).encode(x=f"{field}:Q")
