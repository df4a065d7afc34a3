"""The mechanisms that a panel can test."""

from importlib.resources import files
from itertools import product
from random import Random
from typing import Literal

from aqua_kit.agents.factors.claims import NO_REASON, Claim
from aqua_kit.agents.factors.families import Family, bears_on, family_fields
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.formula.tree import Node, sign_of
from aqua_kit.market.columns import is_price
from aqua_kit.plugins.plugin import Plugin
from aqua_kit.storage import Record, parse_yaml

EXPLORATION, CORRELATION = "open_exploration", "open_correlation"
_SUMMARIES = {
    "ts_mean(X, {s})": "the recent average of X",
    "ts_mean(X, {m})": "the average of X",
    "ts_mean(X, {l})": "the long-run average of X",
    "ts_zscore(X, {l})": "the z-score through time of X",
    "ts_delta(X, {s})": "the recent change in X",
    "ts_std_dev(X, {m})": "the variability of X",
}
SHAPES = _SUMMARIES | {
    "ts_max(X, {m})": "the recent maximum of X",
    "ts_min(X, {m})": "the recent minimum of X",
    "ts_arg_max(X, {m})": "the age of the recent maximum of X",
    "ts_arg_min(X, {m})": "the age of the recent minimum of X",
    "ts_slope(X, {m})": "the trend in X",
    "ts_delay(ts_sum(X, {s}), {m})": "the sum over an earlier stretch of X",
}
_MAX_PAIRED = 24


class Mechanism(Record):
    family: Family
    hypothesis: str
    reason: str
    direction: Literal[1, -1]
    event: str | None = None
    forms: dict[str, str]
    """Each template, with what it measures."""

    @property
    def states_a_sign(self) -> bool:
        """An open search leaves that to the data."""
        return self.reason != NO_REASON

    def draw(self, form: str, vocabulary: Vocabulary, rng: Random) -> tuple[Node, Claim] | None:
        """A form with its windows drawn and switched off outside its event, and what that says."""
        if not (formula := self.instance(form, vocabulary, rng)):
            return None
        # An average over one bar is the feature itself.
        words = (
            self.forms[form] if "ts_mean" in formula.text else self.forms[form].removeprefix("the recent average of ")
        )
        stated = {sign_of(formula) * self.direction: (f"{self.hypothesis} Measured by {words}.", self.reason)}
        measure = f"{words} just after the event {self.event}" if self.event else words
        return formula, Claim(measure, stated if self.states_a_sign else {})

    def instance(self, form: str, vocabulary: Vocabulary, rng: Random) -> Node | None:
        formula = vocabulary.fill(form, rng)
        return vocabulary.gated(formula, vocabulary.events[self.event]) if formula and self.event else formula


def catalogue() -> dict[str, Mechanism]:
    families = parse_yaml((files(__package__) / "catalogue.yaml").read_bytes(), "catalogue.yaml")
    return {name: Mechanism(family=family, **entry) for family in families for name, entry in families[family].items()}


def offered(vocabulary: Vocabulary) -> dict[str, Mechanism]:
    """The catalogue and the user's own fields and events, each cut down to the forms that the panel can compute."""
    mechanisms = dict[str, Mechanism]()
    for name, mechanism in (catalogue() | _own(vocabulary)).items():
        if name in (EXPLORATION, CORRELATION):  # their many forms are made of the panel's own features
            mechanisms |= {name: mechanism} if mechanism.forms else {}
        elif mechanism.event is None or mechanism.event in vocabulary.events:
            fields = family_fields(mechanism.family, vocabulary.fields)
            instances = {form: mechanism.instance(form, vocabulary, Random(0)) for form in mechanism.forms}
            usable = {form: node for form, node in instances.items() if node and vocabulary.allows(node)}
            if forms := {it: mechanism.forms[it] for it in usable if bears_on(usable[it], mechanism.family, fields)}:
                mechanisms[name] = mechanism.model_copy(update={"forms": forms})
    return mechanisms


def _operator_forms(plugin: Plugin, features: dict[str, str]) -> dict[str, str]:
    """Over each feature, and over each pair if it takes more. A window of the right size is drawn later."""
    count, forms = len(plugin.parameters) - bool(plugin.window), dict[str, str]()
    for chosen in product(features, repeat=min(count, 2)):
        operands = ", ".join([*chosen, *chosen][:count])
        words = f"the {plugin.name} of {' and '.join(features[it] for it in chosen)}"
        if plugin.window:
            forms |= {f"{plugin.name}({operands}, {window})": words for window in ("{m}", "{l}")}
        else:
            call = f"{plugin.name}({operands})"
            forms |= {call: words, f"ts_mean({call}, {{m}})": f"the average of {words}"}
    return forms


def _own(vocabulary: Vocabulary) -> dict[str, Mechanism]:
    def other(hypothesis: str, forms: dict[str, str], event: str | None = None) -> Mechanism:
        return Mechanism(family="other", hypothesis=hypothesis, reason=NO_REASON, direction=1, forms=forms, event=event)

    def applied(shapes: dict[str, str], features: dict[str, str]) -> dict[str, str]:
        pairs = product(features.items(), shapes.items())
        return {shape.replace("X", name): words.replace("X", measure) for (name, measure), (shape, words) in pairs}

    # A field of the user's that is a price stands for its ratio to the close, so it is spelt out.
    spelt = {field: f"({vocabulary.features[field]})" for field in vocabulary.own_fields if is_price(field)}
    features = {spelt.get(name, name): measure for name, measure in vocabulary.measures.items()}
    pairable, paired = dict(list(features.items())[:_MAX_PAIRED]), dict[str, str]()
    for (a, first), (b, second) in product(pairable.items(), repeat=2):
        paired |= {f"ts_corr({a}, {b}, {{m}})": f"the correlation of {first} with {second}"} if a < b else {}
        paired[f"ts_corr({a}, ts_delay({b}, 1), {{m}})"] = f"the correlation of {first} with {second} a bar earlier"
    own = {
        EXPLORATION: other("Some plain summary of the atomic features predicts returns.", applied(SHAPES, features)),
        CORRELATION: other("The correlation of two atomic features predicts returns.", paired),
    }
    for field, name in vocabulary.own_fields.items():
        forms = applied(_SUMMARIES, {spelt.get(name, name): vocabulary.measures[name]})
        own[f"field_{field[:70]}"] = other(f"The field {field[:200]} predicts returns.", forms)
    for name in vocabulary.plugin_features:
        forms = applied({"X": "X"} | _SUMMARIES, {name: vocabulary.measures[name]})
        own[f"feature_{name}"] = other(f"The feature {name} predicts returns.", forms)
    for plugin in vocabulary.language.plugins.of("operator"):
        forms = _operator_forms(plugin, pairable)
        own[f"operator_{plugin.name}"] = other(f"The {plugin.name} of an atomic feature predicts returns.", forms)
    for event in vocabulary.own_events:
        forms = applied({"ts_mean(X, {s})": "the recent average of X"}, features)
        own[f"after_{event}"] = other(f"After the event {event}, an atomic feature predicts returns.", forms, event)
    return own
