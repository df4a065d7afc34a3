"""A formula, or a study's frozen factors, in another language."""

import re
from collections.abc import Callable

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.errors import FormulaError, some
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.plugins.plugin import IN_FORMULAS
from aqua_kit.runtime import folder as at
from aqua_kit.storage import read_record

Export = Callable[[Node], str]


def exported(study: at.StudyFolder | None, text: str, export: Export) -> str:
    """It needs no data, so any word may be a field."""
    words = set(re.findall(r"\w+", text.casefold()))
    _refuse_plugins(study, text)
    factors = {name: _anywhere(study, formula) for name, formula in frozen_pool(study).items() if name in words}
    return export(Language.anywhere(text, factors).parse(text))


def exported_pool(study: at.StudyFolder, export: Export) -> dict[str, str]:
    """Each frozen factor, or a comment on why it can't be exported."""
    results = {}
    for factor in read_record(study / at.FACTORS, Factors).factors:
        try:
            results[factor.name] = export(_anywhere(study, factor.formula))
        except FormulaError as error:
            results[factor.name] = f"# {error}"
    return results


def frozen_pool(study: at.StudyFolder | None) -> dict[str, str]:
    if study is None or not (study / at.FACTORS).exists():
        return {}
    return {factor.name: factor.formula for factor in read_record(study / at.FACTORS, Factors).factors}


def _refuse_plugins(study: at.StudyFolder | None, text: str) -> None:
    """With no data, a feature would pass for a field."""
    own = {it.name for it in study.plugins.of(*IN_FORMULAS)} if study else set()
    if used := sorted(own.intersection(re.findall(r"\w+", text.casefold()))):
        raise FormulaError(f"It uses the study's own {some(used)}, which no other language has.")


def _anywhere(study: at.StudyFolder | None, canonical: str) -> Node:
    _refuse_plugins(study, canonical)
    return Language.anywhere(canonical).parse(canonical)
