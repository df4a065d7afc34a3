"""The two miners. Guidance sets what the alpha miner's proposer is asked for, and the evaluation miner's recipe."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from itertools import islice
from math import prod
from random import Random
from typing import Protocol

from cachetools import LRUCache

from aqua_kit.agents.factors import messages as mining
from aqua_kit.agents.factors.catalogue import Mechanism
from aqua_kit.agents.factors.claims import Claim
from aqua_kit.agents.factors.families import Family
from aqua_kit.agents.factors.policy.mutations import with_windows_scaled
from aqua_kit.agents.factors.policy.variations import Variations
from aqua_kit.agents.factors.roles import Brief, Proposer, Standings, read_draft
from aqua_kit.agents.factors.vocabulary import MAX_COMPLEXITY, Vocabulary
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.guidance import AlphaGuidance
from aqua_kit.agents.leap.metrics import REGISTRY
from aqua_kit.agents.leap.state import State
from aqua_kit.agents.leap.yields import expected_merit, shape
from aqua_kit.agents.llm.model import Role
from aqua_kit.agents.llm.settings import POLICY
from aqua_kit.formula.parser import Language
from aqua_kit.formula.tree import Node
from aqua_kit.ledger.transaction import Transaction

_SUPPORT_FACTOR = 1.4
"""Each cycle of support multiplies a tag's share by this."""
_WINDOWS = {-1: 0.75, 0: 1.0, 1: 1.5}
_EXPLORE, _MAX_CORRELATION = 0.5, 0.9
_POLICY_ROUNDS = 24

_Written = Iterator[tuple[Node | str, Family]]


class Formulas:
    """A cache of parsed formulas, by their text."""

    def __init__(self, language: Language):
        self._language, self._known = language, LRUCache(1_024)

    def parse(self, text: str) -> Node:
        if text not in self._known:
            self._known[text] = self._language.parse(text)
        return self._known[text]

    def keep(self, formula: Node) -> None:
        self._known.update({signed.text: signed for signed in (formula, -formula)})


@dataclass(frozen=True)
class AlphaMiner:
    proposer: Proposer
    vocabulary: Vocabulary
    mechanisms: Mapping[str, Mechanism]
    formulas: Formulas
    count: int

    def propose(
        self,
        transaction: Transaction,
        state: State,
        tried: Set[str],
        rng: Random,
        forecast: m.AlphaForecast | None = None,
    ) -> m.Candidates:
        """Given a forecast's yields, the policy drafts for each cycle of its horizon, and submits one cycle's worth."""
        if not (forecast and forecast.yields and self.proposer.origin == POLICY):
            return self._write(transaction, state, tried, rng, self.count)
        drafts = self._write(transaction, state, tried, rng, self.count * forecast.horizon)
        formulas = {it: self.formulas.parse(it.formula) for it in drafts.formulas}
        # One of each shape, or the trials would go to one idea in several windows.
        best: dict[str, m.Candidate] = {}
        for it in sorted(formulas, key=lambda it: -expected_merit(forecast.yields, formulas[it], it.revised)):
            best.setdefault(shape(formulas[it]), it)
        return drafts.model_copy(update={"formulas": list(best.values())[: self.count]})

    def _write(self, transaction: Transaction, state: State, tried: Set[str], rng: Random, count: int) -> m.Candidates:
        guidance, brief = state.alpha_guidance, self._brief(state, rng)
        is_sound = self.vocabulary.is_sound
        taken, rejected = set[str](), list[mining.Rejection]()

        def usable(drafts: _Written, revised: bool) -> Iterator[m.Candidate]:
            for written, family in drafts:
                formula = read_draft(written, brief.language, self.formulas.parse)
                if isinstance(formula, str):
                    fault = formula
                else:
                    scaled = with_windows_scaled(formula, _WINDOWS[guidance.windows or 0])
                    formula = scaled if not revised and is_sound(scaled) else formula
                    if any(text in tried or text in taken for text in (formula.text, (-formula).text)):
                        fault = "already tried"
                    elif not is_sound(formula) or formula.complexity > (guidance.complexity or MAX_COMPLEXITY):
                        fault = "has too many terms, looks back too far, or reads a price level"
                    else:
                        taken.add(formula.text)
                        self.formulas.keep(formula)
                        yield m.Candidate(formula=formula.text, family=family, revised=revised)
                        continue
                if isinstance(written, str):
                    rejected.append(mining.Rejection.of(written, fault))

        wanted = round(count * (1 - (guidance.explore or _EXPLORE)))
        revisions = list(islice(usable(self._revisions(transaction, brief, state, wanted), True), wanted))
        wanted = count - len(revisions)
        fresh = list(islice(usable(self._drafts(transaction, brief, wanted), False), wanted))
        return m.Candidates(formulas=fresh + revisions, rejected=rejected)

    @property
    def _rounds(self) -> int:
        """The policy costs nothing to ask again, so it is asked until the count is met."""
        return _POLICY_ROUNDS if self.proposer.origin == POLICY else 1

    def _drafts(self, transaction: Transaction, brief: Brief, wanted: int) -> _Written:
        brief = replace(brief, candidates=2 if self._rounds > 1 else wanted)
        for _ in range(self._rounds + wanted * (self._rounds > 1)):
            if proposal := self.proposer.propose(transaction, brief):
                yield from ((it.formula, proposal.family) for it in self.proposer.draft(transaction, brief, proposal))

    def _revisions(self, transaction: Transaction, brief: Brief, state: State, wanted: int) -> _Written:
        members = [state.library[name] for name in sorted(state.library)]
        shares = [_share(state.alpha_guidance, it.family) * (1 + (it.name in state.holdings)) for it in members]
        proposal = mining.Proposal(
            mechanism="revision",
            family="other",
            hypothesis="A variation on a factor of the library adds to it.",
            reason=brief.plan.instruction,
            direction=1,
            fields=list(self.vocabulary.fields),
            horizons=[self.vocabulary.horizon],
            event=None,
            refuted_if=["adds_nothing"],
        )
        variations = Variations(self.vocabulary, [(it, name) for name, it in brief.pool.items()], [], brief.rng)
        for _ in range(self._rounds):
            parents = {self.formulas.parse(it.trial.formula): it for it in brief.rng.choices(members, shares, k=wanted)}
            if self.proposer.origin == POLICY:
                # Its revisions only change windows, which would repeat the library.
                for formula, it in parents.items():
                    if draft := variations.of(formula, Claim(it.name), refine=False):
                        yield draft.formula, it.family
            else:
                standings = Standings({formula: it.trial for formula, it in parents.items()}, set(parents))
                revised = self.proposer.revise(transaction, brief, proposal, standings)
                yield from zip(revised, (it.family for it in parents.values()), strict=False)

    def _brief(self, state: State, rng: Random) -> Brief:
        guidance, base = state.alpha_guidance, self.vocabulary.language
        sizes = Counter(it.family for it in self.mechanisms.values())
        focus = {name: _share(guidance, it.family) / sizes[it.family] for name, it in self.mechanisms.items()}
        asked = [
            f"Search the family {family.replace('_', ' ')} {'more' if support > 0 else 'less'}."
            for family, support in guidance.focus.items()
        ]
        instruction = " ".join(filter(None, [guidance.note, *asked])) or "Add to the library whatever it lacks."
        library = {name: self.formulas.parse(state.library[name].trial.formula) for name in sorted(state.library)}
        return Brief(
            assignment=mining.Assignment(run=0, node=0, parent=0, pool=[], readings=[]),
            plan=mining.Plan(run=0, instruction=instruction[:600], focus=focus, events=[]),
            beliefs={},
            failures={},
            observations=[],
            ancestors=[],
            warnings={},
            pool=library,
            readings=[],
            language=base.naming(library),
            candidates=self.count,
            rng=rng,
        )


def _share(guidance: AlphaGuidance, family: Family) -> float:
    return _SUPPORT_FACTOR ** guidance.focus.get(family, 0)


class MetricMiner(Role, Protocol):
    def recipe(self, transaction: Transaction, state: State, rng: Random) -> m.Recipe: ...


class PolicyMetricMiner:
    origin = POLICY

    def recipe(self, transaction: Transaction, state: State, rng: Random) -> m.Recipe:
        def share(name: str) -> float:
            supports = [state.metric_guidance.measures.get(measure, 0) for measure in REGISTRY[name].measures]
            return prod(_SUPPORT_FACTOR**support for support in supports) ** (1 / len(supports))

        idle = [name for name in REGISTRY if name not in state.metrics]
        [proposed] = rng.choices(idle, [share(name) ** 2 for name in idle])
        weights = {name: round(share(name) ** 0.5, 3) for name in state.metrics}
        return plain_recipe(state).model_copy(update={"propose": proposed, "weights": weights})


def plain_recipe(state: State) -> m.Recipe:
    """The active metrics in equal weights, under the rules that guidance has set."""
    guidance = state.metric_guidance
    limit = guidance.max_correlation or _MAX_CORRELATION
    return m.Recipe(propose=None, weights={}, breadth=guidance.breadth or 3, max_correlation=limit)
