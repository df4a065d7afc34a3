"""Text for a language model, without the dates and symbols that it may remember."""

import re

from aqua_kit.market.panel import Panel

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_DATES = [
    r"\d{4}[-/.年]\d\d?(?:[-/.月]\d\d?)?",
    r"\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?",
    rf"\d\d?(?:st|nd|rd|th)?[- ]{_MONTH}|{_MONTH}\.? \d\d?(?:st|nd|rd|th)?",
    r"(?:19|20)\d\d(?:\d{4}|s|Q\d)?",
]


def anonymous(text: str, panel: Panel) -> str:
    """Without dates or the panel's symbols, from which a model could remember what happened next."""
    # A symbol is also known without its exchange. Short ones are words too, unless in capitals.
    bare = {re.sub(r"^(SH|SZ|BJ)(?=\d)|\.\w+$", "", symbol) for symbol in panel.symbols}
    names = sorted({*panel.symbols, *bare} - {"", "A", "I"}, key=lambda name: (-len(name), name))
    symbols = [f"(?i:{re.escape(name)})" if len(name) > 4 else re.escape(name) for name in names]
    return undated(_blanked(text, symbols, "[symbol]"))


def undated(text: str) -> str:
    return _blanked(text, _DATES, "[date]")


def _blanked(text: str, patterns: list[str], blank: str) -> str:
    choices = "|".join(patterns) or "(?!)"
    return re.sub(rf"(?<!\w)(?:{choices})(?!\w)", blank, text, flags=re.ASCII)
