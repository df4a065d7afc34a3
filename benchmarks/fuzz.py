"""Fuzz the formula parser: `python -m benchmarks.fuzz`.

Any text must give a tree or an AquaError with a short, printable message. A tree's canonical text must parse to the
same tree. Each kind of text is drawn in seeded batches, and `--first-batch` resumes a run that was stopped.
"""

import argparse
import time
from dataclasses import dataclass

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from aqua_kit.errors import AquaError
from aqua_kit.formula.parser import MAX_DEPTH, MAX_LENGTH, MAX_WINDOW, Language
from aqua_kit.formula.registry import OPERATORS, SERIES, SPELLINGS
from aqua_kit.formula.tree import Node

_FIELDS = ["close", "volume", "returns", "换手率", "_52w_high", "e5", "nan", "sum"]
_PLAIN = Language(_FIELDS)
_NAMES = {
    "deep": _PLAIN.parse("abs(" * (MAX_DEPTH - 1) + "-2" + ")" * (MAX_DEPTH - 1)),
    "long": _PLAIN.parse(" + ".join(["ts_decay_linear(returns, 1000)"] * 40)),
}
LANGUAGE = Language(_FIELDS, has_sectors=True, names=_NAMES)
_MAX_MESSAGE = 1_000

_EDGES = ["0", "-0", "1.", ".5", "1e-46", "1e-45", "1e-400", "16777217", "3.4e38", "3.4028234e38", "1e39", "1e400"]
_NUMBERS = st.sampled_from(_EDGES) | st.integers(-9, 99).map(str) | st.floats(-1e38, 1e38).map(repr)
_WINDOWS = st.integers(1, 30).map(str) | st.sampled_from(["1", "5.0", "1e1", str(MAX_WINDOW)])
_LITERALS = {"n": _WINDOWS, "lag": _WINDOWS | st.just("0"), "sector": st.just("sector")}
_LITERALS |= dict.fromkeys("qk", st.floats(0, 1).map(repr))
_OPERATORS = st.sampled_from(sorted(SPELLINGS))
_LEAVES = st.sampled_from([*_FIELDS, *_NAMES, "CLOSE", "adv1", "adv20"]) | _NUMBERS
_INFIX = sorted({it.symbol for it in OPERATORS.values() if it.symbol and len(it.arguments) == 2})
_WORDS = st.sampled_from([*"((()))),,,.?:!=&|$'\\ \n\0²٣İß\u202e\ud800", *_INFIX, "sector", "adv", "IndClass.x"])
_TOKENS = _WORDS | _LEAVES | _OPERATORS


@st.composite
def _formulas(draw: st.DrawFn, depth: int = 4) -> str:
    def inner() -> str:
        text = draw(_formulas(draw(st.integers(0, depth - 1))))
        return f"({text})" if draw(st.booleans()) else text

    match draw(st.integers(0, 6)) if depth else 0:
        case 0:
            return draw(_LEAVES)
        case 1:
            return draw(st.sampled_from("-+!")) + inner()
        case 2:
            return f"{inner()} ? {inner()} : {inner()}"
        case 3 | 4:
            return inner() + draw(st.sampled_from(_INFIX)) + inner()
    name = draw(_OPERATORS)
    return f"{name}({','.join(inner() if it in SERIES else draw(_LITERALS[it]) for it in SPELLINGS[name].arguments)})"


def _spliced(text: str, place: int, cut: int, insert: str) -> str:
    place %= len(text) + 1
    return text[:place] + insert + text[place + cut :]


_WRAPS = [("(", ")"), ("abs(", ")"), ("-", ""), ("+", ""), ("!", ""), ("", "+1"), ("2^", ""), ("0?1:", "")]
_WRAPS += [("-(", ")"), ("sum(", ",1)"), ("(", ""), ("", ")"), ("x", ""), ("", "9"), ("max(long,", ")"), ("", ",1")]
_TIMES = st.sampled_from([MAX_DEPTH - 1, MAX_DEPTH, MAX_DEPTH + 1, MAX_LENGTH - 9, 10**6]) | st.integers(1, 2_000)

TEXTS = {
    "by the grammar": _formulas(),
    "with a slip": st.builds(
        _spliced, _formulas(), st.integers(0, 999), st.integers(0, 3), _TOKENS | st.text(max_size=2)
    ),
    "loose tokens": st.lists(_TOKENS, max_size=16).map("".join),
    "raw Unicode": st.text(st.characters(exclude_categories=()), max_size=200),
    "huge and deep": st.builds(
        lambda wrap, core, times: wrap[0] * times + core + wrap[1] * times, st.sampled_from(_WRAPS), _LEAVES, _TIMES
    ),
}


@dataclass
class Tally:
    trees: int = 0
    errors: int = 0
    slowest: float = 0.0
    """Seconds of CPU."""


def check(text: str, tally: Tally) -> None:
    start, tree, message = time.thread_time(), None, ""
    try:
        tree = LANGUAGE.parse(text)
    except AquaError as error:
        message = str(error)
    tally.slowest = max(tally.slowest, time.thread_time() - start)
    if tree is None:
        assert message.endswith((".", "?")) and len(message) < _MAX_MESSAGE, message
        assert message.replace("\n", "").isprintable(), message
        tally.errors += 1
    else:
        assert _shape(LANGUAGE.parse(tree.text)) == _shape(tree)
        tally.trees += 1


def _shape(tree: Node) -> list[object]:
    """Trees compare by their texts, so two that differ and print alike would pass for equal."""
    return [(it.text, it.operator and it.operator.name, it.literals, it.value, it.lookback) for it in tree.walk()]


def fuzz(kind: str, examples: int, draw: int) -> Tally:
    """Raises with the smallest text that fails, if one does."""
    tally = Tally()

    @seed(draw)
    @settings(max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(TEXTS[kind])
    def each(text: str) -> None:
        check(text, tally)

    each()
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=10, help="each is seeded by its number")
    parser.add_argument("--first-batch", type=int, default=0)
    parser.add_argument("--examples", type=int, default=2_000, help="of each kind in a batch")
    given = parser.parse_args()
    totals = {kind: Tally() for kind in TEXTS}
    for batch in range(given.first_batch, given.batches):
        for kind, total in totals.items():
            it = fuzz(kind, given.examples, batch)
            totals[kind] = Tally(total.trees + it.trees, total.errors + it.errors, max(total.slowest, it.slowest))
        print(f"Batch {batch} passed.", flush=True)
    for kind, it in totals.items():
        print(
            f"{kind:<16}{it.trees:>8,} trees{it.errors:>8,} errors; the slowest took {it.slowest * 1e3:.0f} ms of CPU"
        )


if __name__ == "__main__":
    main()
