"""Propose from the catalogue, and extend lineages by mutation and crossover."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.catalogue import Mechanism
from aqua_kit.agents.factors.families import bears_on, family_fields
from aqua_kit.agents.factors.messages import Belief
from aqua_kit.agents.factors.policy.mutations import Mutator
from aqua_kit.agents.factors.roles import Brief, Draft, Standings
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.formula.tree import Node, apply
from aqua_kit.ledger.transaction import Transaction

_ATTEMPTS = 12
_MIN_EVENT_T = 2.5
"""An event is worth switching on when it changes some feature's IC this clearly."""


@dataclass(frozen=True)
class PolicyProposer:
    vocabulary: Vocabulary
    mechanisms: Mapping[str, Mechanism]
    origin: str = "policy"

    def propose(self, transaction: Transaction, brief: Brief) -> m.Proposal:
        names = list(self.mechanisms)
        # The plan's shares, less whatever this run has refuted since it was made.
        shares = [(brief.plan.focus[name] + 1e-6) / (1 + brief.failures.get(name, 0)) for name in names]
        name = brief.rng.choices(names, shares)[0]
        parent = brief.ancestors[0].proposal.mechanism if brief.ancestors else None
        if (
            parent
            and parent in self.mechanisms
            and not brief.ancestors[0].evaluation.refuted_by
            and brief.rng.random() < 0.5
        ):
            name = parent
        mechanism, horizon = self.mechanisms[name], self.vocabulary.horizon
        learnt = brief.beliefs.get(name, Belief()).direction
        hypothesis = mechanism.hypothesis if learnt > 0 else f"The opposite of this holds here: {mechanism.hypothesis}"
        if parent not in (None, name):
            hypothesis += f" It may work through {parent}."
        criteria: list[m.Criterion] = ["adds_nothing", "fails_out_of_sample"]
        if mechanism.event:
            criteria += ["outside_event", "restates_baseline", "part_is_better"]
        return m.Proposal(
            mechanism=name,
            family=mechanism.family,
            hypothesis=hypothesis,
            reason=mechanism.reason,
            direction=1 if mechanism.direction == learnt else -1,
            fields=family_fields(mechanism.family, self.vocabulary.fields),
            horizons=sorted({1, horizon, min(2 * horizon if horizon > 2 else 5, 10_000)}),
            event=mechanism.event,
            refuted_if=criteria,
        )

    def draft(self, transaction: Transaction, brief: Brief, proposal: m.Proposal) -> list[Draft]:
        mechanism, rng, mutator = self.mechanisms[proposal.mechanism], brief.rng, self._mutator(brief)

        def direct() -> Node | None:
            formula = mechanism.draw(self.vocabulary, rng)
            return formula if formula and mutator.is_sound(formula) else None

        def varied() -> Node | None:
            formula = direct()
            return formula and mutator.mutate(formula)

        def inherited() -> Node | None:
            ancestor = rng.choices(brief.ancestors, [0.5**step for step in range(len(brief.ancestors))])[0]
            part = ancestor.evaluation.best_part
            better_part = part and abs(part.gain) > abs(ancestor.evidence.gain)
            base = brief.language.parse(part.formula if part and better_part else ancestor.formula)
            if ancestor.proposal.mechanism == proposal.mechanism:
                # The ancestor is calibrated already, and the tournament will apply the proposal's direction.
                return mutator.mutate(base if proposal.direction > 0 else -base)
            form = direct()
            return form and mutator.cross(form, base)

        def observed() -> Node | None:
            if not (telling := _telling(brief)):
                return None
            seen = rng.choice(telling)
            feature = apply(
                "ts_mean", self.vocabulary.features[seen.feature], literals=(self.vocabulary.draw_windows(rng)["s"],)
            )
            formula = self.vocabulary.gated(feature, self.vocabulary.events[seen.event])
            return formula if mutator.is_sound(formula) else None

        makers = (
            [direct, inherited, varied, inherited, direct, inherited, varied, direct]
            if brief.ancestors
            else [direct, direct, direct, varied]
        )
        drafts, tried = [], set[Node]()
        for slot in range(brief.candidates):
            maker = observed if slot == brief.candidates - 1 and slot else makers[slot % len(makers)]
            for attempt in (maker, varied):
                if formula := _fresh(attempt, proposal, tried):
                    drafts.append(Draft(formula, direct=attempt is direct))
                    break
        return drafts

    def revise(self, transaction: Transaction, brief: Brief, proposal: m.Proposal, standings: Standings) -> list[Node]:
        mutator, taken = self._mutator(brief), set(standings.tried)
        return [_fresh(partial(mutator.mutate, formula), proposal, taken) or formula for formula in standings.survivors]

    def _mutator(self, brief: Brief) -> Mutator:
        events = [self.vocabulary.events[seen.event] for seen in _telling(brief)]
        donors = [*brief.pool.values(), *(brief.language.parse(ancestor.formula) for ancestor in brief.ancestors[:3])]
        return Mutator(self.vocabulary, donors, events + list(self.vocabulary.regimes.values()), brief.rng)


def _telling(brief: Brief) -> list[m.Observation]:
    return [seen for seen in brief.observations if abs(seen.t) >= _MIN_EVENT_T]


def _fresh(make: Callable[[], Node | None], proposal: m.Proposal, tried: set[Node]) -> Node | None:
    for _ in range(_ATTEMPTS):
        formula = make()
        if formula and not {formula, -formula} & tried and bears_on(formula, proposal.family, proposal.fields):
            tried.add(formula)
            return formula
    return None
