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
from aqua_kit.formula.calls import GROUPINGS, Shorthand
from aqua_kit.formula.parser import MAX_DEPTH, MAX_LENGTH, MAX_WINDOW, Language
from aqua_kit.formula.qlib import QLIB
from aqua_kit.formula.registry import OPERATORS, SERIES, SPELLINGS
from aqua_kit.formula.shorthands import SHORTHANDS
from aqua_kit.formula.tree import Node

_FIELDS = ["close", "volume", "returns", "换手率", "_52w_high", "e5", "nan", "sum"]
_PLAIN = Language(_FIELDS)
_NAMES = {
    "deep": _PLAIN.parse("abs(" * (MAX_DEPTH - 1) + "-2" + ")" * (MAX_DEPTH - 1)),
    "long": _PLAIN.parse(" + ".join(["ts_decay_linear(returns, 1000)"] * 40)),
}
LANGUAGE = Language(_FIELDS, has_sectors=True, names=_NAMES, groups=["industry"])
_MAX_MESSAGE = 1_000

_EDGES = ["0", "-0", "1.", ".5", "1e-46", "1e-45", "1e-400", "16777217", "3.4e38", "3.4028234e38", "1e39", "1e400"]
_NUMBERS = st.sampled_from(_EDGES) | st.integers(-9, 99).map(str) | st.floats(-1e38, 1e38).map(repr)
_WINDOWS = st.integers(1, 30).map(str) | st.sampled_from(["1", "5.0", "1e1", str(MAX_WINDOW)])
_GROUPS = ["sector", "market", "IndClass.industry", "close > 0", "group_cartesian_product(sector, densify(volume))"]
_RANGES = ["0,1,0.1", "0.1, 1, .3", "1,2,3", "1e-45,1e-44,2e-45", "0,1e9,1e-9", "1,0,0", "0,inf,1", "nan", "-0,0"]
_LITERALS = {
    **dict.fromkeys(["n", "span", "n_or_alpha"], _WINDOWS),
    **dict.fromkeys(GROUPINGS, st.sampled_from(_GROUPS)),
    **dict.fromkeys(["range", "buckets"], st.sampled_from(_RANGES).map('"{}"'.format)),
    **dict.fromkeys(["q", "k", "factor"], st.floats(0, 1).map(repr)),
    "lag": _WINDOWS | st.just("0"),
    "driver": st.sampled_from(["gaussian", "'uniform'"]),
    "ignore": st.just('"NAN 0"'),
    "func": st.just('"skew"'),
}
_OPTIONS = st.sampled_from(["0", "1", "2", "true", "false", "0.5", "3.4e38"])
_FORMS = [Shorthand(name + it.usage.removeprefix(it.name), "") for name, it in SPELLINGS.items() if name != "bucket"]
_FORMS += SHORTHANDS.values()
_OPERATORS = st.sampled_from([form.name for form in (*_FORMS, *QLIB.values())])
_LEAVES = st.sampled_from([*_FIELDS, *_NAMES, "CLOSE", "adv1", "adv20"]) | _NUMBERS
_INFIX = sorted({it.symbol for it in OPERATORS.values() if it.symbol and len(it.arguments) == 2})
_WORDS = st.sampled_from([*"((()))),,,.?:!=&|$'\\ \n\0²٣İß\u202e\ud800", *_INFIX, "sector", "adv", "IndClass.x"])
_WORDS |= st.sampled_from([*';;#"“~', "//", "/*", "*/", "**", "$close", "$$e5", "a=", "a", "d=", "true", "'0,1'"])
_QLIB_LEAVES = st.sampled_from(_FIELDS).map("${}".format) | st.sampled_from(["$CLOSE", *_NAMES]) | _NUMBERS
_QLIB_INFIX = sorted({*_INFIX, "**", "&", "|"} - {"^", "&&", "||"})
_TOKENS = _WORDS | _LEAVES | _OPERATORS


@st.composite
def _formulas(draw: st.DrawFn, depth: int = 4, qlib: bool = False, variables: str = "") -> str:
    def inner() -> str:
        text = draw(_formulas(draw(st.integers(0, depth - 1)), qlib, variables))
        return f"({text})" if draw(st.booleans()) else text

    match draw(st.integers(0, 6)) if depth else 0:
        case 0:
            return draw(_QLIB_LEAVES if qlib else st.sampled_from(variables) | _LEAVES if variables else _LEAVES)
        case 1:
            return draw(st.sampled_from("-+~" if qlib else "-+!")) + inner()
        case 2 if not qlib:
            return f"{inner()} ? {inner()} : {inner()}"
        case 3 | 4:
            return inner() + draw(st.sampled_from(_QLIB_INFIX if qlib else _INFIX)) + inner()
    form, words = draw(st.sampled_from(list(QLIB.values()) if qlib else _FORMS)), []
    for kind, default in form.parameters.items():
        if kind in SERIES:
            words.append(inner())
        elif kind[0] != "*" and (not default or draw(st.booleans())):
            words.append(f"{kind}=" * bool(default) + draw(_LITERALS.get(kind, _OPTIONS)))
    return f"{form.name}({','.join(words)})"


_QLIB = _formulas(qlib=True).map("$close * ({})".format)
_STATEMENTS = st.builds(
    "a = {}; # one\nb = {}; /* two */ {};".format,
    _formulas(2),
    _formulas(2, variables="a"),
    _formulas(2, variables="ab"),
)


def _spliced(text: str, place: int, cut: int, insert: str) -> str:
    place %= len(text) + 1
    return text[:place] + insert + text[place + cut :]


_WRAPS = [("(", ")"), ("abs(", ")"), ("-", ""), ("+", ""), ("!", ""), ("", "+1"), ("2^", ""), ("0?1:", "")]
_WRAPS += [("-(", ")"), ("sum(", ",1)"), ("(", ""), ("", ")"), ("x", ""), ("", "9"), ("max(long,", ")"), ("", ",1")]
_WRAPS += [("Abs($close+", ")"), ("Rank(", "*$e5,2)"), ("tanh(", ")"), ("hump(", ")"), ("a=long;", ""), ("/*", "")]
_WRAPS += [("close=close*close;", ""), ("sector=group_cartesian_product(sector,sector);", ""), ("$e5**", "")]
_TIMES = st.sampled_from([MAX_DEPTH - 1, MAX_DEPTH, MAX_DEPTH + 1, MAX_LENGTH - 9, 10**6]) | st.integers(1, 2_000)

TEXTS = {
    "by the grammar": _formulas(),
    "with variables": _STATEMENTS,
    "in Qlib's grammar": _QLIB,
    "with a slip": st.builds(
        _spliced,
        _formulas() | _STATEMENTS | _QLIB,
        st.integers(0, 999),
        st.integers(0, 3),
        _TOKENS | st.text(max_size=2),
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
            f"{kind:<18}{it.trees:>8,} trees{it.errors:>8,} errors; the slowest took {it.slowest * 1e3:.0f} ms of CPU"
        )


if __name__ == "__main__":
    main()
