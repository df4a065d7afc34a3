"""What the `brain` commands do in a study."""

import re
from typing import Any

from aqua_kit.agents.factors.frozen import Factors
from aqua_kit.agents.factors.objectives import Simulator
from aqua_kit.brain.client import Client
from aqua_kit.brain.fastexpr import export
from aqua_kit.brain.remote import RemoteSimulator
from aqua_kit.brain.settings import Brain
from aqua_kit.errors import FormulaError, SettingsError
from aqua_kit.evidence.trials import own_desk
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.params import merged, parse_assignments
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.scores import Alpha
from aqua_kit.stages.inputs import BRAIN_REPLIES
from aqua_kit.storage import read_record, validated


def client_of(study: at.StudyFolder) -> Client:
    return Client(study / at.RESEARCH / BRAIN_REPLIES)


def settings_of(study: at.StudyFolder | None, assignments: list[str]) -> Brain:
    """The study's `mine.brain`, with these keys changed for one command."""
    if others := [it for it in assignments if not it.startswith("mine.brain.")]:
        raise SettingsError(f"Here --set takes mine.brain.KEY=VALUE, not {others[0]}.")
    changes: dict[str, Any] = parse_assignments(it.removeprefix("mine.brain.") for it in assignments)
    return validated(Brain, merged(study.params.mine.brain.model_dump() if study else {}, changes), "--set mine.brain")


def exported(study: at.StudyFolder | None, text: str, settings: Brain) -> str:
    """It needs no data, so any word may be a field."""
    words = set(re.findall(r"\w+", text.casefold()))
    factors = {name: _anywhere(formula) for name, formula in _pool(study).items() if name in words}
    return export(Language.anywhere(text, factors).parse(text), settings.fields)


def exported_pool(study: at.StudyFolder, settings: Brain) -> dict[str, str | FormulaError]:
    """Each frozen factor as FASTEXPR, or why it can't be."""
    results: dict[str, str | FormulaError] = {}
    for factor in read_record(study / at.FACTORS, Factors).factors:
        try:
            results[factor.name] = export(_anywhere(factor.formula), settings.fields)
        except FormulaError as error:
            results[factor.name] = error
    return results


def simulate(study: at.StudyFolder, text: str, settings: Brain, remote: bool) -> list[Alpha]:
    """On train and valid, or on BRAIN. Either way the formula's trial goes on record with the user's others."""
    evaluator = Evaluator(study.development())
    known = evaluator.language
    pool = {name: known.parse(formula) for name, formula in _pool(study).items()}
    formula = known.naming(pool).parse(text)
    simulator: Simulator
    if remote:
        export(formula, settings.fields)
        simulator = RemoteSimulator(client_of(study), settings, evaluator.terms.label.delay, known.fields)
    else:
        simulator = evaluator.simulator(settings)
    # On BRAIN each factor of the pool would cost a simulation, so there its own self-correlation check serves.
    rivals = [] if remote else [factor for factor in pool.values() if factor != formula]
    with own_desk(study, "brain") as (recorder, _):
        evaluator.trial(recorder, formula)
        if not remote:
            evaluator.trial(recorder, formula, split="valid")
        alphas = [simulator.examine(recorder, formula, rivals), simulator.on_valid(recorder, formula)]
    return [alpha for alpha in alphas if alpha]


def _pool(study: at.StudyFolder | None) -> dict[str, str]:
    if study is None or not (study / at.FACTORS).exists():
        return {}
    return {factor.name: factor.formula for factor in read_record(study / at.FACTORS, Factors).factors}


def _anywhere(canonical: str) -> Node:
    return Language.anywhere(canonical).parse(canonical)
