"""What the `brain` commands do in a study."""

from functools import partial
from typing import Any

from aqua_kit.agents.factors.objectives import Simulator
from aqua_kit.brain.client import Client
from aqua_kit.brain.fastexpr import export
from aqua_kit.brain.remote import RemoteSimulator
from aqua_kit.brain.settings import Brain
from aqua_kit.errors import SettingsError
from aqua_kit.evidence.trials import own_desk
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.params import merged, parse_assignments
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.scores import Alpha
from aqua_kit.stages.inputs import BRAIN_REPLIES
from aqua_kit.storage import validated
from aqua_kit.study.exports import Export, frozen_pool


def client_of(study: at.StudyFolder) -> Client:
    return Client(study / at.RESEARCH / BRAIN_REPLIES)


def settings_of(study: at.StudyFolder | None, assignments: list[str]) -> Brain:
    """The study's `mine.brain`, with these keys changed for one command."""
    if others := [it for it in assignments if not it.startswith("mine.brain.")]:
        raise SettingsError(f"Here --set takes mine.brain.KEY=VALUE, not {others[0]}.")
    changes: dict[str, Any] = parse_assignments(it.removeprefix("mine.brain.") for it in assignments)
    return validated(Brain, merged(study.params.mine.brain.model_dump() if study else {}, changes), "--set mine.brain")


def exporter(study: at.StudyFolder | None, assignments: list[str]) -> Export:
    return partial(export, names=settings_of(study, assignments).fields)


def simulate(study: at.StudyFolder, text: str, settings: Brain, remote: bool) -> list[Alpha]:
    """On train and valid, or on BRAIN. Either way the formula's trial goes on record with the user's others."""
    evaluator = Evaluator(study.development())
    known = evaluator.language
    pool = {name: known.parse(formula) for name, formula in frozen_pool(study).items()}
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
