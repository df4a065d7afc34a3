"""The names of months, as vendors and spreadsheets write them in the languages of western Europe."""

import re
from types import MappingProxyType

import pandas as pd

_SPELLINGS = {
    "Jan": "january januar jän jänner janv janvier ene enero janeiro gen gennaio januari",
    "Feb": "february februar févr fév février febrero fev fevereiro febbraio februari",
    "Mar": "march mär mrz märz mars marzo março mrt maart",
    "Apr": "april avr avril abr abril aprile",
    "May": "mai mayo maio mag maggio mei",
    "Jun": "june juni juin junio junho giu giugno",
    "Jul": "july juli juil juill juillet julio julho lug luglio",
    "Aug": "august août ago agosto augustus",
    "Sep": "sept september septembre septiembre set setembro settembre",
    "Oct": "october okt oktober octobre octubre out outubro ott ottobre",
    "Nov": "november novembre noviembre novembro",
    "Dec": "december dez dezember déc décembre dic diciembre dezembro dicembre",
}
_MONTHS = MappingProxyType({it: month for month, names in _SPELLINGS.items() for it in (month.lower(), *names.split())})
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WORD = re.compile(r"([^\W\d]{3,})\.?")


def is_calendar_word(word: str) -> bool:
    return word.casefold() in _MONTHS or (len(word) > 2 and any(it.startswith(word.casefold()) for it in _WEEKDAYS))


def with_plain_months(texts: pd.Series) -> pd.Series:
    """04MAR2024, 4. März 2024 and March 4th, 2024 in spellings that pandas knows."""
    if not any(word.casefold() in _MONTHS for word in _WORD.findall(texts.iloc[0])):
        return texts
    texts = texts.str.replace(_WORD, lambda word: _MONTHS.get(word[1].casefold(), word[0]), regex=True)
    texts = texts.str.replace(r"^(\d\d?)\.? ?([A-Z][a-z]{2}) ?(\d{4}|\d\d)(?:$|[: ])", r"\1 \2 \3 ", regex=True)
    return texts.str.replace(r"(\d)(?:st|nd|rd|th)\b", r"\1", regex=True).str.rstrip()
