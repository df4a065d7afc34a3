"""Keep keys and local paths out of a page, wherever they got in: a goal, a model's reply, a cell's output."""

import html
import json
import re
from collections.abc import Iterable
from pathlib import Path

from markupsafe import escape

_SHORTEST_KEY = 8
"""Local servers take a word such as `none` for a key, and blanking that everywhere would garble the page."""
# Not in a tag, a URL or a quotient. In JSON, a line starts after the letter of an escape.
_START = r"(?:(?<![A-Za-z0-9_./<)\]])|(?<=\\[nt]))"
_REST = r"(?:(?:/|\\++(?!\"|&#34;))[\w.@+~=-]*)*"
_ANY_PATH = r"file://|~(?=/\w)|/[A-Za-z][\w.-]*(?=/[\w.])|[A-Za-z]:(?=\\+\w|/\w)"


class Redactor:
    def __init__(self, keys: Iterable[str], folders: Iterable[Path]):
        """Any absolute path is blanked. `folders` are blanked whole even if their names have spaces."""
        self._keys = re.compile(_spellings(key for key in keys if len(key) >= _SHORTEST_KEY))
        known = _spellings(str(folder) for folder in folders if folder.name)
        self._paths = re.compile(rf"{_START}(?:(?:{known})(?!\w)|{_ANY_PATH}){_REST}")

    def __call__(self, page: str) -> str:
        return self._paths.sub("[path]", self._keys.sub("[key]", page))


def _spellings(texts: Iterable[str]) -> str:
    """A pattern for these texts as a page would hold them, the longest first."""
    quoted = {form for text in texts for form in (text, json.dumps(text, ensure_ascii=False)[1:-1])}
    forms = {form for text in quoted for form in (str(escape(text)), html.escape(text, quote=False))}
    return "|".join(map(re.escape, sorted(forms, key=lambda form: (-len(form), form)))) or "(?!)"
