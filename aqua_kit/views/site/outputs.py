"""Notebook cells as HTML that runs no script of theirs and fetches nothing."""

import base64
import hashlib
import json
import re
from html import escape
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup

from aqua_kit.views.markup import render
from aqua_kit.views.site.redaction import Redactor

_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def chart(spec: dict[str, Any]) -> Markup:
    text = json.dumps({key: spec[key] for key in spec if key != "$schema"}, separators=(",", ":"), ensure_ascii=False)
    # In single quotes, so that JSON's many double quotes need no escaping.
    return Markup("""<div class="chart" data-spec='{}'></div>""".format(escape(text, False).replace("'", "&#39;")))


class Outputs:
    def __init__(self, redact: Redactor):
        self._redact = redact
        self.pictures: dict[str, bytes] = {}
        """The files that the HTML so far refers to."""
        self._markdown = MarkdownIt("js-default").disable("image")

    def cell(self, cell: Any) -> Markup:
        if cell.cell_type == "markdown":
            return self.html({"text/markdown": cell.source})
        if cell.cell_type != "code" or {"parameters", "injected-parameters"} & set(cell.metadata.get("tags", [])):
            return Markup()
        outputs = [self.html(output.get("data") or {"text/plain": output.get("text", "")}) for output in cell.outputs]
        return render("cell", source=cell.source, outputs=outputs)

    def html(self, bundle: dict[str, Any]) -> Markup:
        """The richest form of an output that is safe."""
        for kind, content in bundle.items():
            if kind.startswith("application/vnd.vegalite."):
                return chart(content)
        if "image/png" in bundle:
            picture = base64.b64decode(bundle["image/png"])
            name = f"{hashlib.sha256(picture).hexdigest()[:16]}.png"
            self.pictures[name] = picture
            return Markup('<img src="{}" alt="A picture from the notebook">').format(name)
        if "text/html" in bundle:
            return Markup(nh3.clean(bundle["text/html"], tags=nh3.ALLOWED_TAGS - {"img"}))
        if "text/markdown" in bundle:
            # Before it is rendered, since Markdown would cut a path or a key at its underscores and backslashes.
            return Markup(self._markdown.render(self._redact.text(bundle["text/markdown"])))
        return Markup("<pre>{}</pre>").format(_TERMINAL_COLOUR.sub("", bundle.get("text/plain", "")))
