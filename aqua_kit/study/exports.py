"""A formula, or a study's frozen factors, in another language."""

import re
from collections.abc import Callable

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.errors import FormulaError
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.runtime import folder as at
from aqua_kit.storage import read_record

Export = Callable[[Node], str]


def exported(study: at.StudyFolder | None, text: str, export: Export) -> str:
    """It needs no data, so any word may be a field."""
    words = set(re.findall(r"\w+", text.casefold()))
    factors = {name: _anywhere(formula) for name, formula in frozen_pool(study).items() if name in words}
    return export(Language.anywhere(text, factors).parse(text))


def exported_pool(study: at.StudyFolder, export: Export) -> dict[str, str]:
    """Each frozen factor, or a comment on why it can't be exported."""
    results = {}
    for factor in read_record(study / at.FACTORS, Factors).factors:
        try:
            results[factor.name] = export(_anywhere(factor.formula))
        except FormulaError as error:
            results[factor.name] = f"# {error}"
    return results


def frozen_pool(study: at.StudyFolder | None) -> dict[str, str]:
    if study is None or not (study / at.FACTORS).exists():
        return {}
    return {factor.name: factor.formula for factor in read_record(study / at.FACTORS, Factors).factors}


def _anywhere(canonical: str) -> Node:
    return Language.anywhere(canonical).parse(canonical)
