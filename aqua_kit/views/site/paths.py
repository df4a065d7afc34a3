"""Tell local paths from other text with slashes in it, such as `close /volume/adv20` and `5%/day/stock`.

A study may be run, published and verified on three machines, so a path is known by its shape. No rule asks the file
system, and the folders of the publishing machine only catch what the shape alone would miss.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from aqua_kit.formula.registry import SPELLINGS
from aqua_kit.formula.shorthands import SHORTHANDS
from aqua_kit.market.columns import PRICES


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ALONE = _words("home root tmp usr Users")
"""Top folders that are a path with nothing after them."""
_ROOTS = _ALONE | _words(
    "var opt srv mnt media etc run proc dev snap nix data datasets scratch storage share shared nfs nas gpfs lustre "
    "afs export work workspace workspaces projects app code builds content kaggle dbfs cygdrive Volumes private "
    "Library Applications System"
)
_TERMS = frozenset([*PRICES, *SPELLINGS, *SHORTHANDS]) | _words(
    "volume amount returns return price cap turnover risk cost long short flat buy sell hold gross net bps bar second "
    "minute hour day week month quarter year yr stock symbol name share trade side leg contract coin unit lot"
)
"""What quotients are made of."""
_CUES = _words(
    "in at to from under into inside of on is see read open load loaded save saved write wrote found use using "
    "file folder directory path cd ls"
)
"""Words that a place follows, and that are hardly ever divided by something."""
_PROSE = (_CUES - {"of"}) | _words(
    "a an the and or but if so as by for with then than not no was are were has have had will can it that which"
)
"""Words that show that a path has ended and the sentence goes on."""

# Text may be JSON or a Python literal, whose escapes stand for letters, spaces and slashes.
_NAME = (
    r"(?:[\w.@+~=$*\u0300-\u036f-]|\([\w ]*\)|\[[\w ]*\]|\{\w*\}"
    r"|%(?!2F)[0-9A-F]{2}|\\+u(?!20[0-6]|30[0-3]|ff[01])[0-9a-f]{4}|\\+ |&amp;|&(?!#?\w+;)"  # but no punctuation
    r"|(?<=\w)(?:['\u2019](?=\w)|[,:#](?=[\w.-]+/)))++"
)
_SLASH = r"(?:\\*+/+|%2F)"
_EXTENSION = r"\.(?:[A-Za-z][A-Za-z0-9]{1,11}|[chmrRq])"
_FREE = (
    r"(?:(?<![A-Za-z0-9_./\\<)\]}%$€£¥°*])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{4})"
    rf"|(?:(?<=[*_])|(?<=-[A-Z]))(?=[A-Z]:|/(?:{'|'.join(sorted(_ROOTS))})/))"
)
"""Where a path can start: not in a word, a tag or a quotient, but after an escape, Markdown's emphasis or `-I`."""
_BEFORE = re.compile(r"(?:\\[nrt]|\\u201[8c]|(?P<operand>\w+|[%)\]])(?P<gap>[ \t]*|[|\"'\u2019\u201d-]))\Z")
_OPENS_A_LINE = re.compile(r"(?:\A|\n|\\n|: |=|[\"'`])\Z")
_ENDS_A_LINE = r"(?=\Z|\r?\n|\\+n|\\*[\"'`])"
_CONTEXT = 40


class LocalPaths:
    def __init__(self, folders: Iterable[Path] = (), fields: Iterable[str] = ()):
        """`folders` are paths whatever their names. `fields` are the study's, which its formulas divide by."""
        names = {it for folder in folders if folder.name for it in (str(folder), folder.as_posix())}
        forms = {it for name in names for it in (*spellings(name), quote(name), quote(name, safe=""))}
        known = rf"(?:{any_of(forms)})(?![\w-])"
        # A study that was moved or cloned has often kept its name.
        self._spaced = any_of({it for name in names for it in re.split(r"[\\/]", name) if " " in it})
        self._terms = _TERMS | {field.lower() for field in fields}
        self._starts = re.compile(
            rf"(?P<url>(?<![\w+])(?!file:|vscode:)[a-z][a-z0-9+]*+:\\*/\\*/\w(?:(?!={known})[^\s<>\"'\\]|\\/)*+)"
            rf"|(?:{_FREE}|(?=/[^/\s]+/)(?={known}))"
            r"(?:(?:file|vscode):(?:\\*/){2}[\w.-]*+(?:/(?=[A-Za-z]:))?|(?:\.\./)*\.\.(?=/(?:home|Users)/))?"
            rf"(?:(?P<known>{known})(?:{_NAME})?"
            r"|(?:\\++\?\\++)?(?P<drive>[A-Za-z]:(?=(?P<back>\\++)[\w$.]|/\w))"
            r"|(?P<host>(?P<half>\\+)(?P=half)[\w.$-]++(?=(?P=half)[\w$]))"
            r"|(?:~(?:[a-z]\w*)?(?=(?:/|(?P<home>\\++))\.?[^\W\d]))"
            rf"|(?={_SLASH}[\w.]))"
        )

    def blank(self, text: str) -> str:
        pieces, done, place = list[str](), 0, 0
        while place < len(text) and (start := self._starts.search(text, place)):
            if not start["url"] and (end := self._end(text, start)):
                pieces += [text[done : start.start()], "[path]"]
                done = place = end
            else:
                place = max(start.end(), start.start() + 1)
        return "".join([*pieces, text[done:]])

    def _end(self, text: str, start: re.Match[str]) -> int | None:
        """Of the path that starts here, if one does."""
        before = text[max(start.start() - _CONTEXT, 0) : start.start()]
        # As many backslashes as the path began with. Fewer are JSON's `\n` and `\"`.
        opening = start["back"] or start["half"] or start["home"] or start["known"] or ""
        backslashes = re.search(r"\\++(?!u[0-9a-f]{4})", opening)
        separator = rf"(?:{_SLASH}|{re.escape(backslashes[0])}(?!\"))" if backslashes else _SLASH
        step = rf"(?:{separator}(?:(?:{self._spaced})(?!\w))?(?:{_NAME})?)"
        steps = re.compile(f"{step}++").match(text, start.end())
        end = (steps or start).end()
        unbroken = text[start.start() : end].rstrip(".")
        if self._is_quotient(unbroken, before) and not (start["drive"] or start["host"]):
            return None
        if start["drive"] and start["drive"].islower() and not re.search(r"\w[\\/.]+\w", unbroken):
            return None  # LaTeX's `f:\mathbb`
        end = self._past_spaces(text, end, step, before)
        path = text[start.start() : end].rstrip(".*_")
        return start.start() + len(path) if start[0] or self._has_the_shape(path, before) else None

    def _has_the_shape(self, path: str, before: str) -> bool:
        """Of text that starts with a slash."""
        names = [name for name in re.split(_SLASH, path) if name]
        if not names or re.fullmatch(r"api|v\d+", names[0]):  # the end of a URL
            return False
        if names[0] in _ALONE or re.search(rf"\w{_EXTENSION}\Z", names[-1]):
            return True
        if len(names) < 2:
            return False
        last = _BEFORE.search(before)
        if names[0].rstrip("0123456789") in _ROOTS or not last or not (word := last["operand"]):
            return True
        too_deep_for_a_quotient = len(names) > 2 and not self._is_term(word)
        return last["gap"].isspace() and (word.lower() in _CUES or too_deep_for_a_quotient)

    def _is_quotient(self, text: str, before: str) -> bool:
        if re.search(r"\\|%2F|^file:", text):
            return False
        terms = [self._is_term(word) for word in re.findall(r"[^\W\d]\w*", text)]
        last = _BEFORE.search(before)
        operand = (last and last["operand"]) or ""
        divided = operand.lower() not in _CUES and self._is_term(operand) and not re.search(rf"{_EXTENSION}\Z", text)
        return all(terms) or (divided and terms[-1] and 2 * sum(terms) >= len(terms))

    def _is_term(self, word: str) -> bool:
        word = word.lower()
        return word in self._terms or word.removesuffix("s") in self._terms or bool(re.fullmatch(r"adv\d+", word))

    def _past_spaces(self, text: str, end: int, step: str, before: str) -> int:
        """A name with spaces in it goes on to the next separator, to a file's extension, or to the end of a quote."""
        quoted = before.endswith(('"', "'", "`"))
        folder = re.compile(rf"(?P<words>(?:,? {_NAME}){{1,5}}?)(?P<rest>{step}++)")
        while not re.search(rf"{_EXTENSION}[.*_]*\Z", text[max(end - _CONTEXT, 0) : end]):
            more = folder.match(text, end)
            if not more or self._is_quotient(more["words"].rpartition(" ")[2] + more["rest"], ""):
                return self._past_last_name(text, end, before)
            words = more["words"].split()
            is_a_name = _PROSE.isdisjoint(words) and not re.search(r"[.,] ", text[end - 1] + more["words"])
            if not (quoted or is_a_name or more["rest"].startswith("\\") or words[-1].istitle()):
                break
            end = more.end()
        return end

    def _past_last_name(self, text: str, end: int, before: str) -> int:
        name = re.split(r"[\\/]", text[max(end - _CONTEXT, 0) : end])[-1]
        endings = [rf"(?: [\w()\[\]-]+){{1,4}}?{_EXTENSION}(?:{_EXTENSION})?\b"]
        if _OPENS_A_LINE.search(before):
            endings.append(rf"(?: (?!-\w)[\w()&-]+){{1,3}}{_ENDS_A_LINE}")
        if name[:1].isupper():
            endings.append(r"(?: [A-Z][\w-]+)+")
        for ending in endings * (name[-1:] not in ("", ".")):
            if (more := re.compile(ending).match(text, end)) and _PROSE.isdisjoint(more[0].lower().split()):
                return more.end()
        return end


def spellings(text: str) -> set[str]:
    """As it is, and within JSON."""
    return {text, *(json.dumps(text, ensure_ascii=escaped)[1:-1] for escaped in (True, False))}


def any_of(texts: Iterable[str]) -> str:
    """A pattern that tries the longest first."""
    return "|".join(map(re.escape, sorted(texts, key=lambda text: (-len(text), text)))) or "(?!)"
