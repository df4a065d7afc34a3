"""Open lineages from the catalogue, and extend them with variations that each state their own hypothesis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import cycle

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.catalogue import CORRELATION, EXPLORATION, Mechanism
from aqua_kit.agents.factors.claims import Claim
from aqua_kit.agents.factors.families import bears_on, family_fields
from aqua_kit.agents.factors.messages import Belief
from aqua_kit.agents.factors.policy.mutations import retuned
from aqua_kit.agents.factors.policy.variations import Variations, conditioned, interaction
from aqua_kit.agents.factors.roles import Brief, Draft, Standings
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.formula.tree import Node, apply, sign_of, signed
from aqua_kit.ledger.transaction import Transaction

_ATTEMPTS = 12
_MIN_EVENT_T = 2.5
"""An event is worth switching on when it changes some feature's IC this clearly."""

Maker = Callable[[], Draft | None]


@dataclass(frozen=True)
class PolicyProposer:
    vocabulary: Vocabulary
    mechanisms: Mapping[str, Mechanism]
    origin: str = "policy"

    def propose(self, transaction: Transaction, brief: Brief) -> m.Proposal:
        if brief.ancestors:
            parent = brief.ancestors[0]
            hypothesis = f"A variation on f{parent.node} adds to the pool."
            return parent.proposal.model_copy(update={"hypothesis": hypothesis, "direction": 1})
        names = list(self.mechanisms)
        # The plan's shares, less whatever this run has refuted since it was made.
        # An open search has too many forms for one failure to say much.
        failures = {name: brief.failures.get(name, 0) * (name not in (EXPLORATION, CORRELATION)) for name in names}
        shares = [(brief.plan.focus[name] + 1e-6) / (1 + failures[name]) ** 3 for name in names]
        name = brief.rng.choices(names, shares)[0]
        mechanism, horizon = self.mechanisms[name], self.vocabulary.horizon
        learnt = brief.beliefs.get(name, Belief()).direction
        turned = "The opposite of this holds here: " * (learnt < 0 and mechanism.states_a_sign)
        criteria: list[m.Criterion] = ["adds_nothing", "fails_out_of_sample"]
        if mechanism.event:
            criteria += ["outside_event", "restates_baseline", "part_is_better"]
        return m.Proposal(
            mechanism=name,
            family=mechanism.family,
            hypothesis=turned + mechanism.hypothesis,
            reason=mechanism.reason,
            direction=1 if mechanism.direction == learnt else -1,
            fields=family_fields(mechanism.family, self.vocabulary.fields),
            horizons=sorted({1, horizon, min(2 * horizon if horizon > 2 else 5, 10_000)}),
            event=mechanism.event,
            refuted_if=criteria,
        )

    def draft(self, transaction: Transaction, brief: Brief, proposal: m.Proposal) -> list[Draft]:
        partners = [(brief.pool[name], measure) for name, measure in brief.measures.items()]
        variations = Variations(self.vocabulary, partners, [seen.event for seen in _telling(brief)], brief.rng)
        lineage = [brief.language.parse(it.formula) for it in brief.ancestors]
        makers = self._extending(brief, lineage, variations) if lineage else self._opening(brief, proposal, variations)
        drafts, tried = [], {*lineage, *brief.pool.values()}
        for slot in range(brief.candidates):
            for maker in (makers[slot % len(makers)], makers[-1]):
                if draft := self._fresh(maker, proposal, tried):
                    drafts.append(draft)
                    break
        return drafts

    def revise(self, transaction: Transaction, brief: Brief, proposal: m.Proposal, standings: Standings) -> list[Node]:
        taken, revisions = set(standings.tried), []
        for formula in standings.survivors:
            options = (retuned(formula, self.vocabulary, brief.rng) for _ in range(_ATTEMPTS))
            revisions.append(next((it for it in options if it and self._is_new(it, proposal, taken)), formula))
        return revisions

    def _opening(self, brief: Brief, proposal: m.Proposal, variations: Variations) -> list[Maker]:
        mechanism, words, rng = self.mechanisms[proposal.mechanism], self.vocabulary, brief.rng
        forms = cycle(rng.sample(list(mechanism.forms), len(mechanism.forms)))

        def direct() -> Draft | None:
            drawn = mechanism.draw(next(forms), words, rng)
            return drawn and Draft(drawn[0], True, drawn[1])

        def varied() -> Draft | None:
            if not (drawn := mechanism.draw(rng.choice(list(mechanism.forms)), words, rng)):
                return None
            # Drafts are written without the proposal's direction, which the tournament applies.
            formula, claim = drawn
            draft = variations.of(signed(formula, mechanism.direction), claim, refine=False)
            return draft and replace(draft, formula=signed(_tree(draft), mechanism.direction))

        def crossed() -> Draft | None:
            return interaction(words, variations.average(), variations.average())

        def observed() -> Draft | None:
            if not (telling := _telling(brief)):
                return None
            seen = rng.choice(telling)
            feature = apply("ts_mean", words.features[seen.feature], literals=(words.draw_windows(rng)["s"],))
            measure, when = (
                f"the recent average of {words.measures[seen.feature]}",
                f"just after the event {seen.event}",
            )
            return conditioned(words, feature, measure, words.events[seen.event], when)

        if proposal.mechanism == EXPLORATION:
            return [*[direct, direct, crossed] * 4, direct, varied, observed, varied]
        if proposal.mechanism == CORRELATION:
            return [direct]
        return [direct, direct, direct, varied]

    def _extending(self, brief: Brief, lineage: list[Node], variations: Variations) -> list[Maker]:
        def inherited() -> Draft | None:
            [step] = brief.rng.choices(range(len(lineage)), [0.25**step for step in range(len(lineage))])
            formula, ancestor = lineage[step], brief.ancestors[step]
            stated = ancestor.proposal
            same = {} if ancestor.reversed else {sign_of(formula): (stated.hypothesis, stated.reason)}
            claim = Claim(ancestor.measure or f"the formula of f{ancestor.node}", same)
            return variations.of(formula, claim, [it.audit for it in brief.warnings[ancestor.node]])

        return [inherited]

    def _fresh(self, make: Maker, proposal: m.Proposal, tried: set[Node]) -> Draft | None:
        drafts = (make() for _ in range(_ATTEMPTS))
        return next((it for it in drafts if it and self._is_new(_tree(it), proposal, tried)), None)

    def _is_new(self, formula: Node, proposal: m.Proposal, tried: set[Node]) -> bool:
        """If it is, and sound too, it joins `tried`."""
        if {formula, -formula} & tried or not self.vocabulary.is_sound(formula):
            return False
        tried.add(formula)
        return bears_on(formula, proposal.family, proposal.fields)


def _tree(draft: Draft) -> Node:
    assert isinstance(draft.formula, Node)
    return draft.formula


def _telling(brief: Brief) -> list[m.Observation]:
    return [seen for seen in brief.observations if abs(seen.t) >= _MIN_EVENT_T]
