"""The judging roles, played by a language model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, get_args

from pydantic import Field

from aqua_kit.agents.factors import facts as told
from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.catalogue import Mechanism, offered
from aqua_kit.agents.factors.families import Family, bears_on, family_fields
from aqua_kit.agents.factors.policy.planner import PolicyPlanner
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.roles import Brief, Draft, Standings
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.agents.llm.model import Played, prompt_of
from aqua_kit.errors import FormulaError, SettingsError, some
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.storage import Record

_SUGGESTIONS, _MECHANISMS_SHOWN, _REPORTS_SHOWN, _TRIED_SHOWN = 2, 8, 5, 12


class Steer(Record):
    instruction: m.Text
    mechanisms: list[str] = Field(max_length=10)
    events: list[str] = Field(max_length=3)


class Formulas(Record):
    formulas: list[Annotated[str, Field(max_length=600)]] = Field(min_length=1, max_length=64)


class Concerns(Record):
    concerns: list[m.Concern] = Field(max_length=5)


def glossary(operators: Collection[str], vocabulary: Vocabulary | None = None) -> str:
    """It opens a prompt, where a server that caches can reuse it."""
    words = told.operators(operators) + (told.plugins(vocabulary) if vocabulary else "")
    return f"{prompt_of(__package__, 'language')}{words}\n{prompt_of(__package__, 'figures')}\n"


def _require(kind: str, named: list[str], known: Collection[str]) -> None:
    if unknown := [name[:60] for name in named if name not in known]:
        raise SettingsError(f"There is no {kind} {some(unknown)}. There are {some(known, 80)}.")


def _some_of(words: Collection[str], most: int, least: int = 0) -> dict[str, Any]:
    return {"type": "array", "items": {"enum": [*words]}, "minItems": least, "maxItems": most}


@dataclass(frozen=True)
class ModelPlanner(Played):
    budget: PolicyPlanner
    """Turns the model's choice into shares."""

    def plan(self, transaction: Transaction, run: int, research: Research) -> m.Plan:
        mechanisms, vocabulary = self.budget.mechanisms, self.budget.vocabulary
        sound = [node for node, review in research.reviews.items() if not review.fabrication]
        facts = {
            "goal": research.charter.settings.goal or "None is set: search broadly.",
            "panel": told.panel(vocabulary),
            "run": f"{run} of {research.charter.settings.runs}",
            "mechanisms": {name: it.hypothesis for name, it in mechanisms.items()},
            "beliefs": {name: told.belief(belief) for name, belief in sorted(research.beliefs.items())},
            "events": {name: trigger.text for name, trigger in vocabulary.triggers.items()},
            "earlier_runs": [{"admitted": len(r.admitted), "combined_ic": r.train_ic} for r in research.records[-5:]],
            "pool": told.pool({f"f{node}": research.artifacts[node].formula for node in research.pool}),
            "latest_reports": [
                told.outcome(research.artifacts[node], research.reviews[node].warnings)
                for node in sound[-_REPORTS_SHOWN:]
            ],
        }

        def check(steer: Steer) -> None:
            _require("mechanism", steer.mechanisms, mechanisms)
            _require("event", steer.events, vocabulary.events)

        prompt = glossary(told.operators_in(facts), vocabulary) + self.prompt("criteria", "plan")
        choices = {"mechanisms": _some_of(mechanisms, 10), "events": _some_of(vocabulary.events, 3)}
        steer = self.model.ask(transaction, m.MANAGER, prompt, facts, Steer, check, choices) or Steer(
            instruction="The model's plan was rejected, so beliefs alone set this run.", mechanisms=[], events=[]
        )
        return self.budget.steered(run, research, steer.instruction, dict.fromkeys(steer.mechanisms, 1), steer.events)


@dataclass(frozen=True)
class ModelProposer(Played):
    vocabulary: Vocabulary

    def propose(self, transaction: Transaction, brief: Brief) -> m.Proposal | None:
        # Drawn, or the pipelines in flight would get one prompt, and all test the same idea.
        names = sorted(brief.plan.focus)
        suggested = brief.rng.choices(names, [brief.plan.focus[name] for name in names], k=_SUGGESTIONS)
        believed = sorted(brief.beliefs, key=lambda name: (-brief.beliefs[name].tries, name))[:_MECHANISMS_SHOWN]
        vocabulary, fields = self.vocabulary, self._fields
        families = {family: found for family in get_args(Family) if (found := family_fields(family, fields))}
        facts = {
            "panel": told.panel(vocabulary),
            "fields_by_family": families,
            "events": {name: trigger.text for name, trigger in vocabulary.triggers.items()},
            "observations": [seen.model_dump() for seen in brief.observations],
            "instruction": brief.plan.instruction,
            "suggested_mechanisms": {
                name: self._mechanisms[name].model_dump(include={"family", "hypothesis", "direction"})
                for name in suggested
            },
            "beliefs": {it: told.belief(brief.beliefs[it]) for it in suggested + believed if it in brief.beliefs},
            **told.lineage(brief),
            "readings": brief.readings,
        }

        def check(proposal: m.Proposal) -> None:
            _require("field", proposal.fields, fields)
            _require("event", [proposal.event] if proposal.event is not None else [], vocabulary.events)
            if not family_fields(proposal.family, proposal.fields):
                fitting = some(family for family in families if family_fields(family, proposal.fields))
                raise SettingsError(
                    f"None of those fields belongs to the family {proposal.family}. Use one of {fitting}."
                )

        prompt = glossary(told.operators_in(facts), self.vocabulary) + self.prompt("criteria", "propose")
        choices = {
            "family": {"enum": [*families]},
            "fields": _some_of(fields, 6, least=1),
            "event": {"enum": [None, *vocabulary.events]},
        }
        return self.model.ask(transaction, m.MINER, prompt, facts, m.Proposal, check, choices)

    def draft(self, transaction: Transaction, brief: Brief, proposal: m.Proposal) -> list[Draft]:
        facts = {"count": brief.candidates}
        return [Draft(text) for text in self._formulas(transaction, self.prompt("draft"), brief, proposal, facts)]

    def revise(self, transaction: Transaction, brief: Brief, proposal: m.Proposal, standings: Standings) -> list[str]:
        scores = [
            told.figures(trial) | (told.alpha(standings.alphas[formula]) if standings.alphas else {})
            for formula, trial in standings.survivors.items()
        ]
        facts = {
            "tried": sorted(it.text for it in standings.tried if it not in standings.survivors)[:_TRIED_SHOWN],
            "rejected": told.rejections(reversed(standings.rejected), _TRIED_SHOWN),
            "count": len(scores),
            "survivors": scores,
        }
        prompt = self.prompt("revise", "revise_alpha") if standings.alphas else self.prompt("revise")
        return self._formulas(transaction, prompt, brief, proposal, facts)

    @cached_property
    def _mechanisms(self) -> dict[str, Mechanism]:
        return offered(self.vocabulary)

    @property
    def _fields(self) -> list[str]:
        return [field for field in self.vocabulary.fields if field not in self.vocabulary.lacking]

    def _formulas(
        self, transaction: Transaction, task: str, brief: Brief, proposal: m.Proposal, facts: dict[str, Any]
    ) -> list[str]:
        vocabulary = self.vocabulary
        context = {
            "panel": told.panel(vocabulary),
            "fields": self._fields,
            "names": {name: it.text for name, it in vocabulary.language.names.items() if vocabulary.allows(it)},
            **told.lineage(brief),
            "proposal": proposal.model_dump(exclude={"event", "horizons", "refuted_if"}),
        } | ({"event": vocabulary.events[proposal.event].text} if proposal.event else {})

        def check(reply: Formulas) -> None:
            """One sound formula is enough. The tournament puts the rest on record, each with its fault."""
            faults = []
            for text in reply.formulas:
                try:
                    if not bears_on(brief.language.parse(text), proposal.family, proposal.fields):
                        needed = some(family_fields(proposal.family, proposal.fields))
                        raise FormulaError(f"{text} does not measure the proposal: it should read one of {needed}.")
                except FormulaError as error:
                    faults.append(error)
            if len(faults) == len(reply.formulas):
                raise faults[0]

        prompt = glossary(told.usable_operators(vocabulary), vocabulary) + task
        count = {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": facts["count"]}
        reply = self.model.ask(transaction, m.MINER, prompt, context | facts, Formulas, check, {"formulas": count})
        return reply.formulas if reply else []


@dataclass(frozen=True)
class ModelCritic(Played):
    vocabulary: Vocabulary

    def concerns(
        self, brief: Brief, transaction: Transaction, artifact: m.Artifact, warnings: Sequence[m.Concern]
    ) -> list[m.Concern]:
        # Its notes reach later proposers, which must not learn valid's scores.
        evaluation, sign = artifact.evaluation, -1 if artifact.reversed else 1
        shown = told.report(artifact, warnings) | {
            "reason": artifact.proposal.reason,
            "versions": artifact.versions,
            "ic_by_period": [round(sign * ic, 4) for ic in evaluation.breakdown.by_period],
            "ic_by_horizon": {bars: round(sign * ic, 4) for bars, ic in sorted(evaluation.by_horizon.items())},
            "t_of_ic_in_a_condition_against_outside_it": {
                name: round(sign * it.t, 2) for name, it in evaluation.breakdown.by_condition.items()
            },
        }
        shown |= {"fitness_by_year": evaluation.alpha.by_year} if evaluation.alpha else {}
        facts = {"panel": told.panel(self.vocabulary), **told.lineage(brief), "artifact": shown}
        prompt = glossary(told.operators_in(facts), self.vocabulary) + self.prompt("review")
        reply = self.model.ask(transaction, m.REVIEWER, prompt, facts, Concerns)
        return (
            reply.concerns if reply else [m.Concern(audit="evidence", note="The reviewing model gave no usable reply.")]
        )
