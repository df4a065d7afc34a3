"""Keep keys and local paths out of a page, wherever they got in: a goal, a model's reply, a cell's output."""

import html
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from aqua_kit.views.site.paths import LocalPaths, any_of, spellings

_SHORTEST_KEY = 8
"""Local servers take a word such as `none` for a key, and blanking that everywhere would garble the page."""
_TAG = re.compile(r"""(</?[a-zA-Z](?:[^<>"']++|"[^"]*+"|'[^']*+')*+>)""")
_ATTRIBUTE = re.compile(r"""(?P<name>[\w-]+=)?(?P<quote>["'])(?P<value>.*?)(?P=quote)""", re.DOTALL)
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


class Redactor:
    def __init__(self, keys: Iterable[str], folders: Iterable[Path], fields: Iterable[str] = ()):
        """`folders` and `fields` are as in `LocalPaths`."""
        self._keys = re.compile(any_of(form for key in keys if len(key) >= _SHORTEST_KEY for form in spellings(key)))
        self._paths = LocalPaths(folders, fields)

    def __call__(self, page: str) -> str:
        """Each text is judged as a reader sees it, without its escapes, and the markup around it stays as it is."""
        pieces = _TAG.split(page)
        pieces[::2] = [_unescaped(text, self.text) for text in pieces[::2]]
        pieces[1::2] = [_ATTRIBUTE.sub(self._attribute, tag) for tag in pieces[1::2]]
        return "".join(pieces)

    def text(self, text: str) -> str:
        text = self._keys.sub("[key]", text)
        return self._paths.blank(text) if re.search(r"[/\\]|%2F|%5C", text) else text

    def _attribute(self, found: re.Match[str]) -> str:
        name, quote = found["name"] or "", found["quote"]
        value = _unescaped(found["value"], self._chart if name == "data-spec=" else self.text)
        return name + quote + value.replace(quote, html.escape(quote)) + quote

    def _chart(self, spec: str) -> str:
        strings = {it: json.loads(it) for it in set(_JSON_STRING.findall(spec))}
        changed = {it: new for it, old in strings.items() if (new := self.text(old)) != old}
        return _JSON_STRING.sub(
            lambda it: json.dumps(changed[it[0]], ensure_ascii=False) if it[0] in changed else it[0], spec
        )


def _unescaped(escaped: str, redact: Callable[[str], str]) -> str:
    text = html.unescape(escaped)
    redacted = redact(text)
    return escaped if redacted == text else html.escape(redacted, quote=False)
