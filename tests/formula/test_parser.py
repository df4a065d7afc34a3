import pytest

import aqua_kit as aq
from aqua_kit.formula.parser import MAX_DEPTH, MAX_LENGTH, Language
from benchmarks import fuzz
from tests.markets import panel_of

LANGUAGE = Language(["close", "open", "volume", "returns"], has_sectors=True)


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("1 + 2 * 3", 7),
        ("8 - 2 - 1", 5),
        ("8 / 2 / 2", 2),
        ("-2 ^ 2", -4),
        ("2 ^ 3 ^ 2", 512),
        ("2 ^ -1", 0.5),
        ("1 + 1 < 3", 1),
        ("1 < 2 == 2 < 3", 1),
        ("1 || 0 && 0", 1),
        ("!0 + 1", 2),
        ("0 ? 1 : 0 ? 2 : 3", 3),
        ("1e2 + .5 + +1.", 101.5),
    ],
)
def test_precedence(formula, value):
    assert aq.compute(formula, panel_of(close=[1])).iloc[0, 0] == value


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("RANK( Delta(Close,5.0) )", "rank(ts_delta(close, 5))"),
        ("correlation(volume, close, 10)", "ts_corr(close, volume, 10)"),
        ("2 * (open + close)", "(close + open) * 2"),
        ("close > open", "open < close"),
        ("--close", "close"),
        ("close - (open - 1)", "close - (open - 1)"),
        ("(-2) ^ close", "(-2) ^ close"),
        ("adv20", "ts_mean(volume, 20)"),
        ("IndNeutralize(close, IndClass.sector)", "group_neutralize(close, sector)"),
        ("close < 1 ? 0.10 : 1e-7", "if_else(close < 1, 0.1, 1e-07)"),
    ],
)
def test_canonical_form(written, canonical):
    assert LANGUAGE.parse(written).text == canonical


def test_lookback_and_complexity():
    tree = LANGUAGE.parse("ts_mean(ts_delay(close, 3), 5) / ts_std_dev(returns, 4)")
    assert (tree.lookback, tree.complexity, tree.depth, tree.fields) == (7, 6, 3, {"close", "returns"})


def test_a_named_factor_works_inside_a_formula_and_lookbacks_add_up():
    language = Language(["close"], names={"f1": LANGUAGE.parse("ts_delta(close, 10)")})
    tree = language.parse("ts_mean(F1, 5)")
    assert (tree.text, tree.lookback) == ("ts_mean(ts_delta(close, 10), 5)", 14)


@pytest.mark.parametrize(
    ("formula", "marked", "says"),
    [
        ("ts_delay(close, -1)", "-1", "would read a later bar"),
        ("rank(clsoe)", "clsoe", "Did you mean close?"),
        ("ts_maen(close, 5)", "ts_maen", "Did you mean ts_mean?"),
        ("1 + ts_mean(close)", "ts_mean(close)", "ts_mean(x, n) takes 2 arguments, not 1"),
        ("ts_mean(close, 0)", "0", "from 1 to 10,000"),
        ("ts_mean(close, 2.5)", "2.5", "whole number"),
        ("ts_mean(close, 1e9)", "1e9", "from 1 to 10,000"),
        ("adv99999", "adv99999", "from 1 to 10,000"),
        ("ts_mean(close, 2 + open)", "2 + open", "plain number"),
        ("ts_percentile(close, 5, 50)", "50", "from 0 to 1"),
        ("winsorize(close, -1)", "-1", "above 0"),
        ("group_rank(close, country)", "country", "no grouping country, only market, sector"),
        ("close ** 2", "*", "x ^ y"),
        ("0 < close < 1", "<", "don't chain"),
        ("rank(close", "", "not closed"),
        ("close open", "open", "out of place"),
        ("rank + 1", "rank", "Write rank(x)"),
        ("close * 1e99", "1e99", "too large"),
        ("__import__('os')", "__import__", "Unknown operator"),
        ("close @ open", "@", "not part of the language"),
    ],
)
def test_errors_point_at_the_place(formula, marked, says):
    with pytest.raises(aq.AquaError) as error:
        LANGUAGE.parse(formula)
    line, carets, message = str(error.value).split("\n")
    assert line[carets.index("^") : len(carets)] == marked
    assert says in message


def test_limits():
    assert LANGUAGE.parse("abs(" * MAX_DEPTH + "close" + ")" * MAX_DEPTH).depth == MAX_DEPTH
    assert LANGUAGE.parse("abs(" * MAX_DEPTH + "-2" + ")" * MAX_DEPTH).depth == MAX_DEPTH
    assert LANGUAGE.parse("(" * 1900 + "close" + ")" * 1900).text == "close"
    doubling = Language(["close"], names={"f": LANGUAGE.parse(" + ".join(["close"] * 60))})
    for language, formula, says in [
        (LANGUAGE, "-" * 3000 + "close", "deep"),
        (LANGUAGE, "close" + "+1" * 1900, "deep"),
        (LANGUAGE, "close" + " " * MAX_LENGTH, "limit is 4,000"),
        (doubling, "((f*f)*(f*f))*((f*f)*(f*f))*(f*f)", "terms"),
        (LANGUAGE, "+".join([f"({'+'.join(['adv5'] * 16)})"] * 16), "Written out in full"),
        (LANGUAGE, "Abs(" * 99 + "$close" + ")" * 99, "deep"),
        (LANGUAGE, "$close" + " " * MAX_LENGTH, "limit is 4,000"),
        (LANGUAGE, "Mean($close, 10001)", "10,000"),
        (LANGUAGE, "3.4028234e38", "too large"),
        (LANGUAGE, " ", "empty"),
        (Language(["close"]), "group_rank(close, sector)", "no sectors"),
    ]:
        with pytest.raises(aq.AquaError, match=says):
            language.parse(formula)


@pytest.mark.parametrize("kind", fuzz.TEXTS)
def test_any_text_gives_a_tree_that_reads_back_or_a_clear_error(kind):
    # Hypothesis also draws constants from whatever modules are loaded, so a share needs many examples to be steady.
    examples = 500 if "variables" in kind else 150
    tally = fuzz.fuzz(kind, examples, draw=0)
    assert tally.trees > 0.6 * examples if "grammar" in kind or "variables" in kind else tally.errors
