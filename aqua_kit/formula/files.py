"""A file of formulas, as text, CSV or YAML. Each keeps its line, so that a bad one can be reported and passed over."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from aqua_kit.errors import FormulaError, SettingsError, some
from aqua_kit.formula.parser import Language, Listed
from aqua_kit.formula.syntax import COMMENT, short
from aqua_kit.formula.tree import Node
from aqua_kit.market.columns import identifier

SUFFIXES = (".txt", ".csv", ".tsv", ".yaml", ".yml", ".json")
SPREADSHEETS = (".xlsx", ".xls", ".ods")
"""Known only so that they can be refused by name."""
MAX_FORMULAS, MAX_BYTES = 1_000, 4_000_000

_FORMULA_KEYS = ("formula", "expression", "expr", "regular", "code", "alpha", "factor", "feature")
_NAME_KEYS = ("name", "factor_name", "alpha_name", "id", "alpha_id", "alpha", "factor", "feature")
_LIST_KEYS = ("formulas", "factors", "alphas", "features")
_LABEL = re.compile(r"\s*(\w[\w .-]*(?:#\d+)?):")
# The # of `Alpha#1:` starts no comment. Qlib has no // comment, so `$close // 2` must stay as it is, and be refused.
_NO_COMMENT = r"^((?:[ \t]*\w[\w .-]*#\d+:)?(?:(?:[^#/\n$]|/(?![/*]))*\$[^#\n]*)?)(?<=.)"
_VARIABLE = re.compile(r"\s*([^\W\d]\w*)\s*=(?!=)")

Found = tuple[int, str, str]
"""The line, the name if there is one, and the formula."""


def with_files(given: Any) -> Any:
    """A file, or a list with files in it, as `read_formulas` gives it. Anything else is as it was."""
    sources = given if isinstance(given, list | tuple) else [given]
    if any(map(_is_file, sources)) and all(isinstance(it, str | PathLike) for it in sources):
        if not (formulas := read_formulas(*sources)):
            raise SettingsError(f"{some(sources)} holds no formula.")
        return formulas
    return given


def read_formulas(*sources: str | PathLike[str]) -> dict[str, str]:
    """By name, in order. One without a name goes by its text, as does any source that is a formula and not a file."""
    formulas: dict[str, str] = {}
    for source in sources:
        for name, text in _read(Path(source).expanduser()) if _is_file(source) else [(str(source), str(source))]:
            formulas[f"{name} ({text.place})" if name in formulas and isinstance(text, Listed) else name] = text
    return formulas


def parse_all(formulas: dict[str, str], language: Language) -> tuple[dict[str, Node], list[str]]:
    """The formulas that parse, and a message for each of the others. It raises if none does."""
    trees, faults = {}, []
    for name, text in formulas.items():
        try:
            trees[name] = language.parse(text)
        except FormulaError as error:
            faults.append(str(error))
    if faults and not trees:
        raise FormulaError("\n\n".join(faults[:10]))
    return trees, faults


def passing_over(given: Any, language: Language) -> tuple[Any, list[str]]:
    """What `with_files` gave, with a formula that has no values for each bad one, and the messages."""
    if not isinstance(given, dict):
        return given, []
    trees, faults = parse_all(given, language)
    return {name: trees[name].text if name in trees else "0 / 0" for name in given}, faults


def _is_file(source: object) -> bool:
    """No formula ends as a file's name does."""
    named = isinstance(source, str) and _code(source).lower().endswith(SUFFIXES + SPREADSHEETS)
    return named or isinstance(source, PathLike)


def _read(path: Path) -> Iterator[tuple[str, str]]:
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        raise SettingsError(f"{path} is not a file of formulas, which ends in one of {some(SUFFIXES)}.")
    if path.stat().st_size > MAX_BYTES:
        raise SettingsError(f"{path} has more than {MAX_BYTES:,} bytes, which is the limit.")
    try:
        content = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    reader = {".txt": _lines, ".csv": _table, ".tsv": _table}.get(path.suffix.lower(), _document)
    for count, (line, name, text) in enumerate(reader(content, path), 1):
        if count > MAX_FORMULAS:
            raise SettingsError(f"{path} has more than {MAX_FORMULAS:,} formulas, which is the limit.")
        yield (
            " ".join((name.strip() or _code(text)).split()) or f"line {line}",
            Listed(text.strip(), f"{path}, line {line}"),
        )


def _code(text: str) -> str:
    """Without comments, but with as many lines."""
    return re.sub(COMMENT, lambda comment: "\n" * comment[0].count("\n"), text)


def _lines(content: str, path: Path) -> Iterator[Found]:
    """Statements gather until one gives a result. A variable that no later one reads is a formula of that name."""
    pending: list[tuple[int, str]] = []
    for line, text in _statements(content):
        pending.append((line, text))
        last = text.rstrip().removesuffix(";").rpartition(";")[2]
        if not (text.rstrip().endswith(";") and _VARIABLE.match(last.split(":", bool(_LABEL.match(last)))[-1])):
            yield from _formulas(pending)
            pending = []
    yield from _formulas(pending)


def _statements(content: str) -> Iterator[tuple[int, str]]:
    """Lines, joined where one plainly goes on in the next. A bracket left open must not swallow other formulas."""
    start, parts, margin, depth = 0, list[str](), 0, 0
    code = re.sub(f"(?m){_NO_COMMENT}|{COMMENT}", lambda it: it[1] or "\n" * it[0].count("\n"), content)
    for number, line in enumerate(code.split("\n"), 1):
        if not (words := line.strip()):
            continue
        indent = len(line) - len(line.lstrip())
        if not (parts and _continues(parts[-1], words, depth > 0, indent > margin)):
            yield from [(start, "\n".join(parts))] * bool(parts)
            start, parts, margin, depth = number, [], indent, 0
        parts.append(words)
        depth += words.count("(") - words.count(")")
    yield from [(start, "\n".join(parts))] * bool(parts)


def _continues(before: str, line: str, in_brackets: bool, indented: bool) -> bool:
    if line[0] in ")*/^?:&|;" or (in_brackets and before[-1] in "(,"):
        return True
    # A formula may start with a minus, but seldom with a space after it.
    return indented and (in_brackets or before[-1] in "+-*/^,?:=<>&|" or line.startswith(("+", "- ")))


def _formulas(statements: list[tuple[int, str]]) -> Iterator[Found]:
    last_read = {
        word: at
        for at, (_, text) in enumerate(statements)
        for word in re.findall(r"\w+\b(?!\s*[(=](?!=))", text.casefold())
    }
    for at, (line, text) in enumerate(statements):
        label, variables = _LABEL.match(text), [_VARIABLE.match(part) for part in text.split(";") if part.strip()]
        alone = not label and all(it and last_read.get(it[1].casefold(), at) <= at for it in variables)
        whole = text if alone else "\n".join(text for _, text in statements[at:])
        result = _VARIABLE.match(whole.rstrip(" ;\n").rpartition(";")[2])
        yield line, label[1] if label else result[1] if result else "", whole[label.end() if label else 0 :]
        if not alone:
            return


def _table(content: str, path: Path) -> Iterator[Found]:
    """The header is the first line that names a column of formulas. Titles may stand above it."""
    lines = content.split("\n")
    headers = (
        (at, mark, [identifier(cell) for cell in line.split(mark)])
        for at, line in enumerate(lines[:50])
        for mark in sorted(",;\t|", key=line.count)[-1]
    )
    found = [it for it in headers if _keys(it[2])]
    if not found:
        raise SettingsError(
            f"{path} needs a header with a column named formula or expression, and perhaps one named name."
        )
    at, mark, header = max(found, key=lambda it: len(list(filter(None, it[2]))) > 1)
    name, formula = (header.index(key) if key else None for key in _keys(header) or ())
    assert formula is not None
    rows, line = (
        csv.reader(io.StringIO("\n".join(lines[at + 1 :])), delimiter=mark, skipinitialspace=True, strict=True),
        at + 2,
    )
    try:
        for row in rows:
            cells = _rejoined(row, len(header), formula, mark)
            if "".join(row).strip() and [identifier(cell) for cell in row] != header:
                # A spreadsheet keeps -close from being calculated with a ' before it.
                yield line, "" if name is None else cells[name], re.sub(r"^'(?=[-+])", "", cells[formula])
            line = at + 2 + rows.line_num
    except csv.Error as error:
        raise SettingsError(f"{path}, line {line} is not a row of a table: {error}.") from None


def _rejoined(row: list[str], width: int, at: int, mark: str) -> list[str]:
    """A formula typed without quotation marks is cut at its commas, semicolons or bars."""
    cells, surplus = row + [""] * width, len(row) - width
    if at == width - 1:
        return [*cells[:at], mark.join(cells[at:]).rstrip(mark + " ")]
    stop, depth = at + 1, cells[at].count("(") - cells[at].count(")")
    while stop - at <= surplus and (depth > 0 or (mark != "," and cells[stop].strip())):
        depth, stop = depth + cells[stop].count("(") - cells[stop].count(")"), stop + 1
    return [*cells[:at], mark.join(cells[at:stop]), *cells[stop:]]


def _keys(given: Iterable[str]) -> tuple[str | None, str] | None:
    """Of the name, if any, and of the formula."""
    keys = set(given)
    formula = next((key for key in _FORMULA_KEYS if key in keys), None)
    return (next((key for key in _NAME_KEYS if key in keys - {formula}), None), formula) if formula else None


def _document(content: str, path: Path) -> Iterator[Found]:
    """It is composed and not loaded, so that every value is text and knows its line."""
    try:
        # A block that starts with > would be folded into one line, and its first comment would swallow the rest.
        root = YAML(typ="safe", pure=True).compose(re.sub(r"(?m)(?<=[:-] )( *)>(?=[-+\d]* *(#.*)?$)", r"\1|", content))
    except (YAMLError, RecursionError) as error:
        place = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        problem = short(str(getattr(error, "problem", "it nests too deep")))
        raise SettingsError(
            f"{path}{place} is not valid YAML: {problem}. Quote any formula that has a colon."
        ) from None
    lists = [it for key, it in _pairs(root).items() if key in _LIST_KEYS and not isinstance(it, ScalarNode)]
    for group in lists or [root] * bool(root):
        if isinstance(group, MappingNode):
            yield from ((key.start_mark.line + 1, *_entry(_scalar(key), value)[1:]) for key, value in group.value)
        elif isinstance(group, SequenceNode):
            yield from (_entry("", item) for item in group.value)
        else:
            raise SettingsError(f"{path} must hold `name: formula` lines, or a list of formulas.")


def _entry(name: str, node: Any) -> Found:
    pairs = _pairs(node)
    if keys := _keys(pairs):
        name, node = name or _scalar(pairs.get(keys[0] or "")), pairs[keys[1]]
    elif len(pairs) == 1 and not name:
        name, node = _scalar(node.value[0][0]), node.value[0][1]
        if "?" in name:  # to YAML, `c ? x : y` is the key `c ? x` with the value y
            return node.start_mark.line + 1, "", f"{name} : {_scalar(node)}"
    # To YAML, the ! of `!is_nan(x) * y` starts a tag, and the rest would pass for the formula.
    tag = f"{node.tag} " if str(node.tag).startswith("!") else ""
    return node.start_mark.line + 1, name, tag + _scalar(node)


def _pairs(node: Any) -> dict[str, Any]:
    return {identifier(_scalar(key)): value for key, value in node.value} if isinstance(node, MappingNode) else {}


def _scalar(node: Any) -> str:
    return node.value if isinstance(node, ScalarNode) else ""
