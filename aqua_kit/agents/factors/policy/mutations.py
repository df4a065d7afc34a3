"""Small changes to a formula, and crosses between two."""

from collections.abc import Callable, Sequence
from random import Random

from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.errors import FormulaError
from aqua_kit.formula.parser import MAX_WINDOW, Language
from aqua_kit.formula.tree import Node, apply
from aqua_kit.formula.units import reads_price_level

MAX_COMPLEXITY = 40
"""Beyond this, no reader can tell what a factor measures."""

_KIN = (
    ("ts_mean", "ts_decay_linear", "ts_max", "ts_min", "ts_std_dev"),
    ("ts_sum", "ts_decay_linear", "ts_max", "ts_min"),
    ("ts_zscore", "ts_rank", "ts_arg_max", "ts_arg_min"),
    ("ts_slope", "ts_residual", "ts_delta"),
    ("ts_corr", "ts_covariance"),
)
_SMOOTHINGS = ("ts_mean(f, {s})", "ts_decay_linear(f, {m})", "ts_mean(f, {m})", "ts_mean(f, {l})")
_RESHAPINGS = (
    "ts_zscore(f, {l})",
    "ts_delta(f, {s})",
    "ts_delta(f, {m})",
    "f - ts_mean(f, {l})",
    "ts_std_dev(f, {m})",
    "ts_max(f, {m})",
    "ts_min(f, {m})",
    "f / ts_std_dev(move, {m})",
    "f * ts_std_dev(move, {m})",
    "ts_mean(centred, {m})",
    "abs(centred)",
    "max(centred, 0.25)",
    "min(centred, -0.25)",
    "group_neutralize(centred, sector)",
    "centred - group_neutralize(centred, sector)",
)


def replaced(formula: Node, old: Node, new: Node) -> Node:
    if formula == old or formula.operator is None:
        return new if formula == old else formula
    operands = (replaced(operand, old, new) for operand in formula.operands)
    return apply(formula.operator.name, *operands, literals=formula.literals)


def _with_windows(formula: Node, change: Callable[[int], int]) -> Node:
    if formula.operator is None:
        return formula
    literals = formula.literals
    if formula.operator.family == "time series":
        literals = (change(int(literals[0])), *literals[1:])
    return apply(formula.operator.name, *(_with_windows(o, change) for o in formula.operands), literals=literals)


def with_windows_scaled(formula: Node, factor: float) -> Node:
    """A lag of 1 stays: it lines two series up, and is no fitted constant."""
    return _with_windows(formula, lambda n: n if n <= 1 else min(round(n * factor), MAX_WINDOW))


class Mutator:
    def __init__(self, vocabulary: Vocabulary, donors: Sequence[Node], conditions: Sequence[Node], rng: Random):
        """`donors` are formulas to cross with, and `conditions` the events and regimes to switch on."""
        self._words, self._donors, self._conditions, self._rng = vocabulary, donors, conditions, rng
        self._features = list(vocabulary.features.values())

    def is_sound(self, formula: Node) -> bool:
        fits = formula.complexity <= MAX_COMPLEXITY and formula.lookback <= self._words.max_lookback
        return fits and bool(formula.fields) and not reads_price_level(formula) and self._words.allows(formula)

    def mutate(self, formula: Node) -> Node | None:
        """None when the drawn change does not apply, or makes an unsound formula."""
        changes: dict[Callable[[Node], Node | None], float] = {
            self._window: 4,
            self._smooth: 1.5,
            self._reshape: 3,
            self._operator: 1.5,
            self._feature: 2.5,
            self._prune: 1,
            self._graft: 1,
            self._interact: 2,
            self._condition: 0.7,
        }
        try:
            mutant = self._rng.choices(list(changes), list(changes.values()))[0](formula)
        except FormulaError:
            return None
        return mutant if mutant and self.is_sound(mutant) else None

    def cross(self, one: Node, other: Node) -> Node | None:
        """A signal that neither parent gives alone, nor any weighted sum of them."""
        names = {"a": self._words.centred(one), "b": self._words.centred(other), "f": one, "g": other}
        forms = [
            "a * b",
            "a * b",
            "a * b",
            "max(a, b)",
            "min(a, b)",
            "a * (b > 0.25)",
            "a * (b < -0.25)",
            "ts_corr(f, g, {m})",
        ]
        child = self._write(self._rng.choice(forms), names)
        return child if self.is_sound(child) else None

    def _write(self, template: str, names: dict[str, Node]) -> Node:
        language, windows = self._words.language, self._words.draw_windows(self._rng)
        return Language((), language.has_sectors, language.names | names).parse(template.format(**windows))

    def _pick(self, formula: Node, fits: Callable[[Node], object]) -> Node | None:
        nodes = [node for node in formula.walk() if fits(node)]
        return self._rng.choice(nodes) if nodes else None

    def _window(self, formula: Node) -> Node | None:
        node = self._pick(formula, lambda n: n.operator and n.operator.family == "time series" and n.literals[0] > 1)
        if node is None:
            return None
        ladder, old = self._words.windows, node.literals[0]
        rung = min(range(len(ladder)), key=lambda i: abs(ladder[i] - old)) + self._rng.choice([-3, -2, -1, 1, 2, 3])
        # Equal windows in one formula are usually one quantity, so they move together.
        return _with_windows(formula, lambda n: ladder[min(max(rung, 1), len(ladder) - 1)] if n == old else n)

    def _smooth(self, formula: Node) -> Node:
        return self._write(self._rng.choice(_SMOOTHINGS), {"f": formula})

    def _reshape(self, formula: Node) -> Node:
        return self._write(self._rng.choice(_RESHAPINGS), {"f": formula, "centred": self._words.centred(formula)})

    def _operator(self, formula: Node) -> Node | None:
        node = self._pick(formula, lambda n: n.operator and any(n.operator.name in kin for kin in _KIN))
        if node is None or node.operator is None:
            return None
        names = [name for kin in _KIN if node.operator.name in kin for name in kin if name != node.operator.name]
        return replaced(formula, node, apply(self._rng.choice(names), *node.operands, literals=node.literals))

    def _feature(self, formula: Node) -> Node | None:
        node = self._pick(formula, lambda n: n in self._features)
        new = self._rng.choice(self._features)
        if self._words.wide and self._rng.random() < 0.25:
            new = apply("rank", self._rng.choice([new, node or new]))
        return node and replaced(formula, node, new)

    def _prune(self, formula: Node) -> Node | None:
        node = self._pick(formula, lambda n: n.operands and n not in self._features)
        return node and replaced(formula, node, self._rng.choice(node.operands))

    def _graft(self, formula: Node) -> Node | None:
        if not self._donors:
            return None
        node = self._pick(formula, lambda n: n != formula and self.is_sound(n))
        scion = self._pick(self._rng.choice(self._donors), lambda n: n.operands and self.is_sound(n))
        return node and scion and replaced(formula, node, scion)

    def _interact(self, formula: Node) -> Node | None:
        if self._donors and self._rng.random() < 0.5:
            return self.cross(formula, self._rng.choice(self._donors))
        summary = self._rng.choice(["ts_mean(f, {s})", "ts_mean(f, {m})"])
        return self.cross(formula, self._write(summary, {"f": self._rng.choice(self._features)}))

    def _condition(self, formula: Node) -> Node | None:
        if not self._conditions:
            return None
        condition = self._rng.choice(self._conditions)
        return self._words.gated(formula, condition if self._rng.random() < 0.7 else apply("not", condition))
