"""Text for a language model, without the dates and symbols that it may remember.

Prose is blanked as it is read into a search, so that no ledger, prompt or answer to an agent holds them.
"""

import re
from functools import lru_cache
from typing import Any

from aqua_kit.storage import R, Record

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_DATES = [
    r"\d{4}[-/._年]\d\d?(?:[-/._月]\d\d?(?:T\d\d[\d:]*Z?)?)?",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?",
    rf"\d\d?(?:st|nd|rd|th)?[- ]{_MONTH}|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?",
    rf"(?i:(?:\d\d?)?{_MONTH}|FY|[QH]\d)?(?:19|20)\d\d(?:\d{{4}}|s|[QH]\d)?",
]
_PROSE = {"hypothesis": 600, "reason": 600, "measure": 600, "mechanism": 80}
"""The keys of a record that hold free text, with the most characters of each. A blank may lengthen a text."""


def anonymous(text: str, symbols: tuple[str, ...]) -> str:
    """Without dates or these symbols, from which a model could remember what happened next."""
    return _whole_words(_DATES).sub("[date]", _symbol_pattern(symbols).sub("[symbol]", text))


def anonymous_record(record: R, symbols: tuple[str, ...]) -> R:
    """With its free text blanked, at any depth. A formula is left alone, since 2000 is a window there."""
    changes: dict[str, Any] = {}
    for key, value in record:
        if isinstance(value, Record):
            changes[key] = anonymous_record(value, symbols)
        elif key in _PROSE and value:
            changes[key] = anonymous(value, symbols)[: _PROSE[key]]
    return record.model_copy(update=changes)


@lru_cache(maxsize=1)  # a wide market's takes a while to build, and a study may have a thousand texts
def _symbol_pattern(symbols: tuple[str, ...]) -> re.Pattern[str]:
    # A symbol is also known without its exchange. Short ones are words too, unless in capitals.
    bare = {re.sub(r"^(SH|SZ|BJ)(?=\d)|\.\w+$", "", symbol) for symbol in symbols}
    names = sorted({*symbols, *bare} - {"", "A", "I"}, key=lambda name: (-len(name), name))
    return _whole_words([f"(?i:{re.escape(name)})" if len(name) > 4 else re.escape(name) for name in names])


def _whole_words(patterns: list[str]) -> re.Pattern[str]:
    """An underscore parts words too, as it does in the name of a formula or a mechanism."""
    choices = "|".join(patterns) or "(?!)"
    return re.compile(rf"(?<![A-Za-z\d])(?:{choices})(?![A-Za-z\d])", re.ASCII)
