"""What the user gives a search in `research/`: formulas, readings, and an earlier study's memory."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from aqua_kit.agents.factors.manager import Inheritance
from aqua_kit.agents.factors.memory import Memory
from aqua_kit.agents.factors.messages import Idea
from aqua_kit.errors import FormulaError, SettingsError
from aqua_kit.formula.files import MAX_FORMULAS, SPREADSHEETS, SUFFIXES, parse_all, read_formulas
from aqua_kit.formula.libraries import LibraryName, library
from aqua_kit.formula.parser import Language, Listed
from aqua_kit.formula.units import reads_price_level
from aqua_kit.market.anonymity import anonymous
from aqua_kit.market.calendar import moment
from aqua_kit.market.panel import Panel
from aqua_kit.runtime.folder import PACKAGE
from aqua_kit.storage import digest, read_record

FORMULAS, READINGS, MEMORY = "formulas.txt", "readings", "memory.json"
BRAIN_REPLIES = "brain"
MAX_READING = 8_000


def read_inheritance(folder: Path, seen: Panel) -> Inheritance:
    """`seen` holds the bars that this study's agents may see."""
    own = own_ideas(folder, seen)[0]
    readings = {}
    for origin, shelf in {"built-in": PACKAGE / "agents" / "factors" / READINGS, "own": folder / READINGS}.items():
        for path in sorted(shelf.glob("[!.]*")):
            if path.suffix.lower() not in (".md", ".txt") or len(text := _text(path)) > MAX_READING:
                raise SettingsError(f"{path}: a reading is a .md or .txt file of at most {MAX_READING:,} characters.")
            readings[f"{origin}/{path.name}"] = anonymous(text, seen.symbols)
    if not (folder / MEMORY).exists():
        return Inheritance(list(own.values()), readings=readings)

    memory = read_record(folder / MEMORY, Memory, "Copy it again, with `aqua-kit inherit`.")
    last, end = moment(memory.last_bar, seen.times), seen.times[-1]
    # A daily bar is stamped at midnight, and has seen all of that day's shorter bars.
    if last > end or (seen.calendar.intraday and last == end.normalize() < end):
        raise SettingsError(
            f"{folder / MEMORY} has seen bars up to {memory.last_bar}, and this study's valid split ends at "
            f"{seen.calendar.stamp(seen.times[-1])}. It would leak test or holdout data into the search. Remove it, "
            "or move the splits later."
        )
    ideas = memory.after(list(own), lambda text: anonymous(text, seen.symbols))
    ideas = [idea if idea.hypothesis else own.get(idea.formula, idea) for idea in ideas]
    return Inheritance(ideas, memory.beliefs, memory.trials, readings)


def own_ideas(folder: Path, seen: Panel) -> tuple[dict[str, Idea], list[str]]:
    """The formulas of formulas.txt, formulas.csv and the like, by canonical text, and a message for each bad one."""
    given = read_formulas(*_formula_files(folder))
    if len(given) > MAX_FORMULAS:
        raise SettingsError(f"{folder} has more than {MAX_FORMULAS:,} formulas, which is the limit.")
    trees, faults = parse_all(given, Language.of(seen))
    ideas: dict[str, Idea] = {}
    for name, tree in trees.items():
        claim = f"Higher values of {anonymous(name, seen.symbols)} are followed by higher returns."
        named = re.fullmatch(r"\w[\w .#-]{0,60}", name) and name not in given[name].splitlines()
        ideas.setdefault(tree.text, Idea(formula=tree.text, hypothesis=claim if named else None))
    return ideas, faults


def left_out(folder: Path, inheritance: Inheritance, seen: Panel) -> list[str]:
    """A message for each formula and inherited factor that this study can't compute, and each misnamed file."""
    faults, language = own_ideas(folder, seen)[1], Language.of(seen)
    for idea in (it for it in inheritance.ideas if it.pooled is not False):
        try:
            language.parse(Listed(idea.formula, str(folder / MEMORY)))
        except FormulaError as error:
            faults.append(str(error))
    read = [folder / MEMORY, *_formula_files(folder)]
    given = (it for it in sorted(folder.glob("[!.]*")) if it.suffix.lower() in (*SUFFIXES, *SPREADSHEETS))
    return [f"The search goes on without this formula:\n{it}" for it in faults] + [
        f"{it} is not read. The search reads {MEMORY}, and {FORMULAS} or its .csv or .yaml."
        for it in given
        if not any(map(it.samefile, filter(Path.exists, read)))
    ]


def _formula_files(folder: Path) -> list[Path]:
    return [path for it in SUFFIXES if (path := (folder / FORMULAS).with_suffix(it)).exists()]


def own_readings(inheritance: Inheritance) -> str:
    """A hash of the user's readings, of which a ledger holds only the names."""
    return digest({name: text for name, text in inheritance.readings.items() if name.startswith("own/")})


def seeded(inheritance: Inheritance, libraries: Iterable[LibraryName], language: Language) -> Inheritance:
    """With the libraries' formulas after the user's own. One that reads a price level could leak, so it is left out."""
    sources = {
        formula.text: (name, key)
        for name in libraries
        for key, formula in library(name).allowed(language).items()
        if not reads_price_level(formula)
    }
    known = {idea.formula for idea in inheritance.ideas}
    seeds = [Idea(formula=formula, source=source) for formula, source in sources.items() if formula not in known]
    return replace(inheritance, ideas=[*inheritance.ideas, *seeds])


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
