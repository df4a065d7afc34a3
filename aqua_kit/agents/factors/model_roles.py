"""The judging roles, played by a language model. It is shown no symbol, no date, and no score from beyond valid."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.families import family_fields
from aqua_kit.agents.factors.messages import Belief
from aqua_kit.agents.factors.policy.planner import PolicyPlanner
from aqua_kit.agents.factors.research import Research
from aqua_kit.agents.factors.roles import Brief, Draft, Standings
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.agents.llm.model import Played
from aqua_kit.errors import FormulaError, SettingsError, some
from aqua_kit.formula.registry import OPERATORS
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.scores import Alpha
from aqua_kit.storage import Record

_ANCESTORS_SHOWN, _POOL_SHOWN, _MECHANISMS_SHOWN = 3, 12, 8


class Steer(Record):
    instruction: m.Text
    mechanisms: list[str] = Field(max_length=10)
    events: list[str] = Field(max_length=3)


class Formulas(Record):
    formulas: list[Annotated[str, Field(max_length=600)]] = Field(min_length=1, max_length=64)


class Concerns(Record):
    concerns: list[m.Concern] = Field(max_length=5)


def _require(kind: str, named: list[str], known: Collection[str]) -> None:
    if unknown := [name[:60] for name in named if name not in known]:
        raise SettingsError(f"There is no {kind} {some(unknown)}. There are {some(known, 80)}.")


def _some_of(words: Collection[str], most: int) -> dict[str, Any]:
    return {"type": "array", "items": {"enum": [*words]}, "maxItems": most}


def _belief(belief: Belief) -> dict[str, Any]:
    return {"confidence": round(belief.confidence, 2), "tries": belief.tries, "admitted": belief.admitted} | (
        {"sign": "opposite to the one stated"} if belief.direction < 0 else {}
    )


def _alpha(alpha: Alpha) -> dict[str, Any]:
    """Its figures, without BRAIN's dates or any score from valid."""
    return alpha.model_dump(include={"formula", "sharpe", "fitness", "returns", "turnover"}) | {"failed": alpha.failed}


@dataclass(frozen=True)
class ModelPlanner(Played):
    budget: PolicyPlanner
    """Turns the model's choice into shares."""

    def plan(self, transaction: Transaction, run: int, research: Research) -> m.Plan:
        mechanisms, events = self.budget.mechanisms, self.budget.vocabulary.events
        facts = {
            "goal": research.charter.settings.goal,
            "run": run,
            "mechanisms": list(mechanisms),
            "beliefs": {name: _belief(belief) for name, belief in sorted(research.beliefs.items())},
            "events": list(events),
            "earlier_runs": [{"admitted": len(r.admitted), "combined_ic": r.train_ic} for r in research.records[-5:]],
        }

        def check(steer: Steer) -> None:
            _require("mechanism", steer.mechanisms, mechanisms)
            _require("event", steer.events, events)

        steer = self.model.ask(
            transaction,
            m.MANAGER,
            self.prompt("plan"),
            facts,
            Steer,
            check,
            {"mechanisms": _some_of(mechanisms, 10), "events": _some_of(events, 3)},
        )
        steer = steer or Steer(
            instruction="The model's plan was rejected, so beliefs alone set this run.", mechanisms=[], events=[]
        )
        return self.budget.steered(run, research, steer.instruction, dict.fromkeys(steer.mechanisms, 1), steer.events)


@dataclass(frozen=True)
class ModelProposer(Played):
    vocabulary: Vocabulary

    def propose(self, transaction: Transaction, brief: Brief) -> m.Proposal | None:
        favoured = sorted(brief.plan.focus, key=lambda name: (-brief.plan.focus[name], name))[:_MECHANISMS_SHOWN]
        believed = sorted(brief.beliefs, key=lambda name: (-brief.beliefs[name].tries, name))[:_MECHANISMS_SHOWN]
        facts = {
            "instruction": brief.plan.instruction,
            "favoured_mechanisms": favoured,
            "beliefs": {name: _belief(brief.beliefs[name]) for name in favoured + believed if name in brief.beliefs},
            "horizon": self.vocabulary.horizon,
            "fields": self.vocabulary.fields,
            "events": list(self.vocabulary.events),
            "observations": [seen.model_dump() for seen in brief.observations],
            "ancestors": [self._report(ancestor, brief) for ancestor in brief.ancestors[:_ANCESTORS_SHOWN]],
            "pool": self._pool(brief),
            "readings": brief.readings,
        }

        def check(proposal: m.Proposal) -> None:
            _require("field", proposal.fields, self.vocabulary.fields)
            _require("event", [proposal.event] if proposal.event is not None else [], self.vocabulary.events)
            if not family_fields(proposal.family, proposal.fields):
                raise SettingsError(
                    f"None of those fields belongs to the family {proposal.family}. Use the family other."
                )

        choices = {"fields": _some_of(self.vocabulary.fields, 6), "event": {"enum": [None, *self.vocabulary.events]}}
        return self.model.ask(transaction, m.MINER, self.prompt("propose"), facts, m.Proposal, check, choices)

    def draft(self, transaction: Transaction, brief: Brief, proposal: m.Proposal) -> list[Draft]:
        ancestors = [ancestor.formula for ancestor in brief.ancestors[:_ANCESTORS_SHOWN]]
        facts = {
            "count": brief.candidates,
            "ancestors": ancestors,
            "example": {"formulas": ["rank(ts_mean(returns, 5))"]},
        }
        return [Draft(text) for text in self._formulas(transaction, "draft", brief, proposal, facts)]

    def revise(self, transaction: Transaction, brief: Brief, proposal: m.Proposal, standings: Standings) -> list[str]:
        scores = [
            trial.model_dump(include={"formula", "ic", "gain", "gain_t", "correlation"})
            for trial in standings.survivors.values()
        ]
        task = "revise_alpha" if standings.alphas else "revise"
        scores = [_alpha(standings.alphas[formula]) for formula in standings.survivors] if standings.alphas else scores
        return self._formulas(transaction, task, brief, proposal, {"count": len(scores), "survivors": scores})

    def _formulas(
        self, transaction: Transaction, task: str, brief: Brief, proposal: m.Proposal, facts: dict[str, Any]
    ) -> list[str]:
        usable = [op for op in OPERATORS.values() if op.family != "group" or brief.language.has_sectors]
        vocabulary = self.vocabulary
        language = {
            "operators": " ".join(
                dict.fromkeys(op.symbol or op.usage for op in usable if op.name not in vocabulary.lacking)
            ),
            "fields": [field for field in vocabulary.fields if field not in vocabulary.lacking],
            "names": {name: it.text for name, it in vocabulary.language.names.items() if vocabulary.allows(it)}
            | self._pool(brief),
            "events": {name: node.text for name, node in self.vocabulary.events.items() if name == proposal.event},
            "proposal": proposal.model_dump(),
        }

        def check(reply: Formulas) -> None:
            """One sound formula is enough. The tournament puts the rest on record, each with its fault."""
            faults = []
            for text in reply.formulas:
                try:
                    brief.language.parse(text)
                except FormulaError as error:
                    faults.append(error)
            if len(faults) == len(reply.formulas):
                raise faults[0]

        count = {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": facts["count"]}
        reply = self.model.ask(
            transaction, m.MINER, self.prompt(task), language | facts, Formulas, check, {"formulas": count}
        )
        return reply.formulas if reply else []

    @staticmethod
    def _pool(brief: Brief) -> dict[str, str]:
        return {name: node.text for name, node in list(brief.pool.items())[-_POOL_SHOWN:]}

    @staticmethod
    def _report(ancestor: m.Artifact, brief: Brief) -> dict[str, Any]:
        return {
            "hypothesis": ancestor.proposal.hypothesis,
            "sign_was_reversed": ancestor.reversed,
            "train": ancestor.evidence.model_dump(include={"formula", "ic", "t", "gain", "gain_t"}),
            "refuted_by": ancestor.evaluation.refuted_by,
            "warnings": [concern.note for concern in brief.warnings[ancestor.node]],
            "rejected": [rejection.model_dump() for rejection in ancestor.rejected[:3]],
        } | ({"alpha": _alpha(ancestor.evaluation.alpha)} if ancestor.evaluation.alpha else {})


class ModelCritic(Played):
    def concerns(self, transaction: Transaction, artifact: m.Artifact) -> list[m.Concern]:
        # Its notes reach later proposers, which must not learn valid's scores.
        hidden: dict[str, Any] = {"rejected": True, "record": True, "evaluation": {"valid", "alpha"}}
        facts = artifact.model_dump(mode="json", exclude=hidden)
        if alpha := artifact.evaluation.alpha:
            facts["alpha"] = _alpha(alpha) | {"fitness_by_year": alpha.by_year}
        reply = self.model.ask(transaction, m.REVIEWER, self.prompt("review"), facts, Concerns)
        return (
            reply.concerns if reply else [m.Concern(audit="evidence", note="The reviewing model gave no usable reply.")]
        )
