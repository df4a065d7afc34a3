"""The dual loop's roles, played by a language model. It is shown no symbol, no date, and no score beyond train."""

from random import Random

from pydantic import Field

from aqua_kit.agents.factors.facts import figures, operators_in
from aqua_kit.agents.factors.model_roles import glossary
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.advice import Advice, Review
from aqua_kit.agents.leap.guidance import AlphaGuidance, MetricGuidance, Note
from aqua_kit.agents.leap.metrics import inadmissible
from aqua_kit.agents.leap.miners import plain_recipe
from aqua_kit.agents.leap.panels import AnyReport, Dossier, PolicyPanellist
from aqua_kit.agents.leap.settings import Severity
from aqua_kit.agents.leap.state import State
from aqua_kit.agents.llm.model import Played
from aqua_kit.errors import SettingsError, some
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.portfolio.measures import MEANINGS
from aqua_kit.storage import Record

_CONCERNS = dict(
    zip(
        m.EVALUATORS,
        (
            "whether the evidence for the candidates is strong and steady, or too good to be honest",
            "whether the candidates add anything to the library, and whether their terms earn their place",
            "whether the finalists would survive trading costs",
            "whether the active metrics track training Sharpe",
            "whether the holdings are many and different enough",
            "whether the composite's book holds up after costs, beside the previous one",
        ),
        strict=True,
    )
)


class AlphaOpinion(Record):
    severity: Severity
    finding: Note
    vetoes: list[str] = Field(max_length=10, description="Names of finalists to keep out of the library")
    guidance: AlphaGuidance


class MetricOpinion(Record):
    severity: Severity
    finding: Note
    guidance: MetricGuidance


class ModelPlayer(Played):
    def advise(self, transaction: Transaction, past: Review) -> Advice:
        facts = past.model_dump(mode="json") | {"measures": MEANINGS}
        advice = self.model.ask(transaction, m.REPORTER, self.prompt("team", "advise"), facts, Advice)
        return advice or Advice(alpha=AlphaGuidance(), metric=MetricGuidance())

    def recipe(self, transaction: Transaction, state: State, rng: Random) -> m.Recipe:
        facts = {
            "guidance": state.metric_guidance.model_dump(mode="json"),
            "measures": MEANINGS,
            "active_metrics": dict(state.metrics),
            "library_size": len(state.library),
            "portfolio_on_train": state.composites["train"].model_dump(exclude={"factors", "split"}),
        }

        def check(recipe: m.Recipe) -> None:
            if faults := inadmissible(recipe, state.metrics):
                raise SettingsError(
                    f"{some(name[:60] for name in faults)} can't be used. Weigh active metrics only, and propose a, "
                    "a + b, a * b or min(a, b), with the measures in the order listed."
                )

        recipe = self.model.ask(transaction, m.METRIC_MINER, self.prompt("team", "recipe"), facts, m.Recipe, check)
        return recipe or plain_recipe(state)

    def report(self, transaction: Transaction, role: str, dossier: Dossier, rng: Random) -> AnyReport:
        # Lessons are figures read off the dossier, so a model can't write its own standards.
        rule = PolicyPanellist().report(transaction, role, dossier, rng)
        prompt = self.prompt("team", "evaluate").format(concern=_CONCERNS[role])
        facts = dossier.model_dump(mode="json") | {"measures": MEANINGS}
        opinion: Record | None
        if isinstance(dossier, m.AlphaDossier):
            facts["candidates"] = [it.model_dump(exclude={"trial"}) | figures(it.trial) for it in dossier.candidates]
            prompt = glossary(operators_in(facts)) + prompt

            def check(opinion: AlphaOpinion) -> None:
                if unknown := [name[:60] for name in opinion.vetoes if name not in dossier.finalists]:
                    raise SettingsError(f"{some(unknown)} is no finalist, so it can't be vetoed.")

            opinion = self.model.ask(transaction, role, prompt, facts, AlphaOpinion, check)
        else:
            opinion = self.model.ask(transaction, role, prompt, facts, MetricOpinion)
        # No leap may pass on an evaluator's silence.
        silence = {
            "severity": "critical",
            "finding": "The model gave no usable reply.",
            "guidance": type(rule.guidance)(),
        }
        return rule.model_copy(update=dict(opinion) if opinion else silence)
