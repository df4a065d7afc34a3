"""A file of ideas, as a person or an agent saves it."""

import codecs
import csv
import io
import json
import re
from contextlib import suppress
from typing import Any

from aqua_kit.errors import SettingsError
from aqua_kit.storage import parse_yaml

_SHAPE = "a list of ideas, each with a hypothesis and a formula"
_HEADER = re.compile(r"(?im)^(?=.*\b(?:formula|diff)\b)(?:.*[,;\t])? *\"?hypothesis\"? *(?:[,;\t]|\r?$)")


def read_ideas(content: bytes, name: str) -> Any:
    """JSON, JSON Lines or YAML whatever its name, or else a table if the name ends in .csv or .tsv."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeError:
        raise SettingsError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    ideas = _table(text, name) if name.lower().endswith((".csv", ".tsv")) else _document(text, name)
    if isinstance(ideas, dict) and list(ideas) == ["ideas"]:  # as the MCP tool takes them
        ideas = ideas["ideas"]
    if not ideas or not isinstance(ideas, list | dict):
        raise SettingsError(f"{name} must hold {_SHAPE}, in JSON, JSON Lines, YAML or CSV.")
    return ideas


def _document(text: str, name: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, RecursionError):
        return [json.loads(line) for line in text.splitlines() if line.strip()]
    return parse_yaml(text, name)


def _table(text: str, name: str) -> list[dict[str, str]]:
    if heading := _HEADER.search(text):  # a spreadsheet may have titles above it
        text = text[heading.start() :]
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    try:
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        header, *rows = [[cell.strip() for cell in row] for row in lines if "".join(row).strip()] or [[]]
    except csv.Error as error:
        raise SettingsError(f"{name} is not a table: {error}.") from None
    for number, row in enumerate(rows, 1):
        if any(row[len(header) :]):
            raise SettingsError(f"{name}: idea {number} has more cells than the header. Quote any text with a comma.")
    return [dict(zip(map(str.lower, header), row, strict=False)) for row in rows]
