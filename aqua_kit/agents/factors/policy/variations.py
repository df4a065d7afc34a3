"""New hypotheses that build on a factor. Each is a formula with the words for it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from aqua_kit.agents.factors import messages as m
from aqua_kit.agents.factors.catalogue import SHAPES
from aqua_kit.agents.factors.claims import NO_REASON, Claim
from aqua_kit.agents.factors.policy.mutations import replaced, retuned
from aqua_kit.agents.factors.roles import Draft
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.errors import FormulaError
from aqua_kit.formula.tree import Node, apply, sign_of, signed, unsigned

_MAX_CHARACTERS, _MAX_WORDS = 100, 25
"""Beyond these, no reader can tell what a factor measures."""

# A template over f, what it measures, and why it may do better than f with f's own sign.
_SMOOTHINGS = (
    ("ts_mean(f, {s})", "the recent average of {}", "Averaging removes noise, and the book trades less."),
    ("ts_mean(f, {m})", "the average of {}", "Averaging removes noise, and the book trades less."),
    ("ts_decay_linear(f, {l})", "the long-run average of {}", "What lasts is cheaper to hold."),
)
_RESHAPINGS = (
    ("ts_zscore(f, {l})", "the z-score through time of {}", "Only what is unusual for the symbol is news."),
    ("ts_delta(f, {s})", "the recent change in {}", "The level is priced already, and the change is not."),
    ("ts_delta(f, {m})", "the change in {}", "The level is priced already, and the change is not."),
    ("ts_delay(f, {m})", "the earlier value of {}", "The effect takes time to arrive."),
    ("f / ts_std_dev(move, {m})", "{} per unit of volatility", "Much of its size is just volatility."),
    ("group_neutralize(f, sector)", "{} less its sector's mean", "A symbol is best compared with its peers."),
    ("f - group_neutralize(f, sector)", "the sector's mean of {}", "The effect belongs to the whole sector."),
    ("ts_std_dev(f, {m})", "the variability of {}", None),
    ("ts_max(f, {m})", "the recent maximum of {}", "One extreme bar leaves a lasting mark."),
    ("ts_min(f, {m})", "the recent minimum of {}", "One extreme bar leaves a lasting mark."),
    ("abs(centred)", "the distance from the median of {}", None),
)


@dataclass(frozen=True)
class Variations:
    vocabulary: Vocabulary
    partners: Sequence[tuple[Node, str]]
    """Factors to interact with, each with what it measures."""
    events: Sequence[str]
    """Those that change what predicts."""
    rng: Random

    def of(self, formula: Node, claim: Claim, objections: Sequence[m.Audit] = (), refine: bool = True) -> Draft | None:
        """One variation, drawn with an eye to the reviewer's objections. None if it does not apply."""
        odds: dict[Callable[[Node, Claim], Draft | None], float] = {
            self._retune: refine * (3 + 3 * ("selection" in objections)),
            self._smooth: 1.5 + 4 * ("constants" in objections),
            self._reshape: 4 + 2 * ("evidence" in objections),
            self._interact: 4 * ("selection" not in objections or 0.3),
            self._swap_feature: refine * 3,
            self._summarise_otherwise: refine * 2,
            self._condition: 0.5 + 2 * ("stability" in objections),
        }
        with suppress(FormulaError):  # it needs what the panel lacks
            draft = self.rng.choices(list(odds), list(odds.values()))[0](formula, claim)
            if draft and isinstance(draft.formula, Node) and draft.claim:
                short = len(draft.formula.text) <= _MAX_CHARACTERS and len(draft.claim.measure.split()) <= _MAX_WORDS
                return draft if short else None
        return None

    def average(self) -> tuple[Node, str]:
        """Of some atomic feature, with what it measures."""
        name = self.rng.choice(list(self.vocabulary.features))
        feature, measure = self.vocabulary.features[name], self.vocabulary.measures[name]
        template, words, _ = self.rng.choice(_SMOOTHINGS[:2])
        average = self.vocabulary.around(template, self.rng, {"f": feature})
        return average, measure if average == feature else words.format(measure)

    def _retune(self, formula: Node, claim: Claim) -> Draft | None:
        other = retuned(formula, self.vocabulary, self.rng, (-3, -2, -1, 1, 2, 3))
        return Draft(other, False, claim, revises=formula) if other else None

    def _smooth(self, formula: Node, claim: Claim) -> Draft | None:
        return self._transform(formula, claim, *self.rng.choice(_SMOOTHINGS))

    def _reshape(self, formula: Node, claim: Claim) -> Draft | None:
        return self._transform(formula, claim, *self.rng.choice(_RESHAPINGS))

    def _transform(self, formula: Node, claim: Claim, template: str, words: str, reason: str | None) -> Draft | None:
        base, sign, plain = unsigned(formula), sign_of(formula), Claim(words.format(claim.measure))
        new = self.vocabulary.around(template, self.rng, {"f": base, "centred": self.vocabulary.centred(base)})
        foreseen = {sign: (plain.hypothesis(sign)[0], reason)} if reason else {}
        return None if new == base else Draft(signed(new, sign), False, Claim(plain.measure, foreseen))

    def _swap_feature(self, formula: Node, claim: Claim) -> Draft | None:
        """The same construction on another atomic feature."""
        words = self.vocabulary
        named = [name for name in self._features_of(formula) if words.measures[name] in claim.measure]
        if not named:
            return None
        old, new = self.rng.choice(named), self.rng.choice(list(words.features))
        # The words must change wherever the formula does, and nowhere else.
        uses = sum(node == words.features[old] for node in formula.walk())
        if words.measures[new] in claim.measure or not uses == claim.measure.count(words.measures[old]) == 1:
            return None
        swapped = replaced(unsigned(formula), words.features[old], words.features[new])
        return Draft(swapped, False, Claim(claim.measure.replace(words.measures[old], words.measures[new])))

    def _summarise_otherwise(self, formula: Node, claim: Claim) -> Draft | None:
        """A feature that predicts in one form may do better in another."""
        if not (features := self._features_of(formula)):
            return None
        name, (shape, words) = self.rng.choice(features), self.rng.choice(list(SHAPES.items()))
        summary = self.vocabulary.around(shape.replace("X", "f"), self.rng, {"f": self.vocabulary.features[name]})
        if summary == self.vocabulary.features[name]:
            return None
        return Draft(summary, False, Claim(words.replace("X", self.vocabulary.measures[name])))

    def _features_of(self, formula: Node) -> list[str]:
        parts = set(formula.walk())
        return [name for name, feature in self.vocabulary.features.items() if feature in parts]

    def _interact(self, formula: Node, claim: Claim) -> Draft | None:
        if self.partners and self.rng.random() < 0.4:
            other, measure = self.rng.choice(self.partners)
        else:
            other, measure = self.average()
        return interaction(self.vocabulary, (formula, claim.measure), (other, measure))

    def _condition(self, formula: Node, claim: Claim) -> Draft:
        words = self.vocabulary
        conditions = {f"just after the event {name}": words.events[name] for name in self.events}
        conditions |= {f"in a {name.replace('_', ' ')}": regime for name, regime in words.regimes.items()}
        if not conditions:
            raise FormulaError("There is no condition.")
        when = self.rng.choice(list(conditions))
        return conditioned(words, formula, claim.measure, conditions[when], when)


def interaction(vocabulary: Vocabulary, one: tuple[Node, str], other: tuple[Node, str]) -> Draft | None:
    """A signal that neither gives alone, nor any weighted sum of the two."""
    (f, first), (g, second) = one, other
    if first == second:
        return None
    product = apply("multiply", vocabulary.standardized(unsigned(f)), vocabulary.standardized(unsigned(g)))
    both = " and ".join(f"{words}," if "," in words else words for words in (first, second))
    reason = "The effect of each may depend on the other. The data set the sign."
    foreseen = {
        1: (f"Symbols outperform when {both} are both high or both low.", reason),
        -1: (f"Symbols underperform when {both} are both high or both low.", reason),
    }
    claim = Claim(f"the product of {first} and {second}", foreseen)
    return Draft(product, False, claim)


def conditioned(vocabulary: Vocabulary, formula: Node, measure: str, condition: Node, when: str) -> Draft:
    """Switched off unless the condition holds."""
    gated, plain = vocabulary.gated(unsigned(formula), condition), Claim(measure)
    foreseen = {sign: (f"{plain.hypothesis(sign)[0][:-1]}, but only {when}.", NO_REASON) for sign in (1, -1)}
    return Draft(signed(gated, sign_of(formula)), False, Claim(f"{measure} {when}", foreseen))
