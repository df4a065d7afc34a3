"""The mechanisms that a panel can test."""

from importlib.resources import files
from random import Random
from typing import Literal

from aqua_kit.agents.factors.families import Family, bears_on, family_fields
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.formula.tree import Node
from aqua_kit.storage import Record, parse_yaml

EXPLORATION = "open_exploration"


class Mechanism(Record):
    family: Family
    hypothesis: str
    reason: str
    direction: Literal[1, -1]
    event: str | None = None
    forms: list[str]

    def draw(self, vocabulary: Vocabulary, rng: Random) -> Node | None:
        """One of its forms, with windows drawn, and switched off outside its event."""
        return self.instance(rng.choice(self.forms), vocabulary, rng)

    def instance(self, form: str, vocabulary: Vocabulary, rng: Random) -> Node | None:
        formula = vocabulary.fill(form, rng)
        return vocabulary.gated(formula, vocabulary.events[self.event]) if formula and self.event else formula


def catalogue() -> dict[str, Mechanism]:
    families = parse_yaml((files(__package__) / "catalogue.yaml").read_bytes(), "catalogue.yaml")
    return {name: Mechanism(family=family, **entry) for family in families for name, entry in families[family].items()}


def offered(vocabulary: Vocabulary) -> dict[str, Mechanism]:
    """The catalogue and the user's own fields and events, each cut down to the forms that the panel can compute."""
    mechanisms = {}
    for name, mechanism in (catalogue() | _own(vocabulary)).items():
        if mechanism.event is None or mechanism.event in vocabulary.events:
            fields = family_fields(mechanism.family, vocabulary.fields)
            instances = {form: mechanism.instance(form, vocabulary, Random(0)) for form in mechanism.forms}
            usable = {form: node for form, node in instances.items() if node and vocabulary.allows(node)}
            if forms := [form for form, node in usable.items() if bears_on(node, mechanism.family, fields)]:
                mechanisms[name] = mechanism.model_copy(update={"forms": forms})
    return mechanisms


def _own(vocabulary: Vocabulary) -> dict[str, Mechanism]:
    def other(hypothesis: str, forms: list[str], event: str | None = None) -> Mechanism:
        reason = "None is claimed: the data must carry it, and sets the sign."
        return Mechanism(family="other", hypothesis=hypothesis, reason=reason, direction=1, forms=forms, event=event)

    # A field of the user's that is a price stands for its ratio to the close, so it is spelt out.
    spelt = {field: f"({vocabulary.features[field]})" for field in vocabulary.own_fields}
    names = [spelt.get(name, name) for name in vocabulary.features]
    summaries = ["ts_mean(X, {s})", "ts_mean(X, {m})", "ts_zscore(X, {l})", "ts_delta(X, {s})", "ts_std_dev(X, {m})"]
    shapes = [*summaries, "ts_max(X, {m})", "ts_min(X, {m})", "ts_slope(X, {m})", "ts_delay(ts_sum(X, {s}), {m})"]
    alone = [shape.replace("X", name) for name in names for shape in shapes]
    paired = [
        f"ts_corr({a}, {later}, {{m}})"
        for a in names[:24]
        for b in names[:24]
        for later in [b] * (a < b) + [f"ts_delay({b}, 1)"]
    ]
    own = {EXPLORATION: other("Some plain summary of the atomic features predicts returns.", alone + paired)}
    for field in vocabulary.own_fields:
        own[f"field_{field[:70]}"] = other(
            f"The field {field[:200]} predicts returns.", [s.replace("X", spelt[field]) for s in summaries]
        )
    for event in vocabulary.own_events:
        forms = [f"ts_mean({name}, {{s}})" for name in names]
        own[f"after_{event}"] = other(f"After the event {event}, an atomic feature predicts returns.", forms, event)
    return own
