import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.formula.files import parse_all, read_formulas
from aqua_kit.formula.parser import Language
from tests.markets import panel_of, walk

LANGUAGE = Language(["close", "open"])
TREND, GAP = "ts_mean(close, 5) / close", "rank(open - close)"

FILES = {
    "labels.txt": "# mine\ntrend: Mean($close, 5)/$close # Qlib's\nbad: rank(clse\ngap = rank(open - close) // ours\n",
    "statements.txt": "trend = ts_mean(close, 5) / close;\n\nbad: clse\ngap: a = open -\n  close;\n"
    "/* two\nlines */\nrank(\n  a\n)\n",
    "quoted.csv": '\ufeffName,Note,Expression\r\ntrend,,"ts_mean(close, 5) / close"\r\n'
    'bad,x,clse\r\n,,\r\ngap,"a, b",rank(open - close)\r\n',
    "typed.csv": "formula,name\nts_mean(close, 5) / close,trend\nclse,bad\nrank(open - close),gap\n",
    "semicolons.csv": "id;formula\ntrend;n = 5; ts_mean(close, n) / close\nbad;clse\ngap;'--rank(open - close)\n",
    "mapping.yaml": "# mine\ntrend: Mean($close, 5)/$close\nbad: clse\ngap: |\n  a = open - close;\n  rank(a)\n",
    "list.yml": "factors:\n- {name: trend, expression: 'mean(close, 5) / close'}\n- bad: [1]\n- name: gap\n"
    "  formula: rank(open - close)\n",
    "nested.json": '{\n"trend": {"formula": "mean(close, 5) / close"},\n"bad": "clse",\n"gap": "rank(open-close)"}',
}


@pytest.mark.parametrize("name", FILES)
def test_a_bad_line_is_reported_and_the_others_go_on(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name].encode())
    trees, [fault] = parse_all(read_formulas(tmp_path / name), LANGUAGE)
    assert {name: tree.text for name, tree in trees.items()} == {"trend": TREND, "gap": GAP}
    assert f"{name}, line 3: " in fault


def read(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return read_formulas(str(tmp_path / name))


def test_no_formula_is_lost_or_merged_with_its_neighbour(tmp_path):
    formulas = read(tmp_path, "a.txt", "close +\nopen\n  -close\nx = open;\ny = close;\nrank(y)\nx: close\n$close // 2")
    assert list(formulas.values()) == [
        "close +",
        "open",
        "-close",
        "x = open;",
        "y = close;\nrank(y)",
        "close",
        "$close // 2",
    ]
    assert list(formulas)[3:6] == ["x", "y = close; rank(y)", f"x ({tmp_path / 'a.txt'}, line 7)"]
    assert list(read(tmp_path, "a.yaml", "a: !is_nan(close) + 1\na: 1e3").values()) == ["!is_nan(close) + 1", "1e3"]


@pytest.mark.parametrize(
    ("name", "content", "formula"),
    [
        ("a.txt", "rank(close)\n  - rank(open)\n  + 1", "rank(close) - rank(open) + 1"),
        ("a.txt", "ts_mean(\nclose,\n5\n)", "ts_mean(close, 5)"),
        ("a.txt", "Alpha#1: close # note: x", "close"),
        ("a.txt", "5 day trend: close", "close"),
        ("a.csv", "formula\nclose > 1 || open > 1\n", "1 < close || 1 < open"),
        ("a.csv", "name|formula\na|close > 1 || open > 1|\n", "1 < close || 1 < open"),
        ("a.yaml", "- close > 1 ? close : open", "if_else(1 < close, close, open)"),
        ("a.yaml", "a: >-\n  close // today's\n  - open\n", "close - open"),
    ],
)
def test_no_formula_is_cut_short(name, content, formula, tmp_path):
    assert [LANGUAGE.parse(it).text for it in read(tmp_path, name, content).values()] == [formula]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.csv", "name,formula\na,close * 0,5\n", ", is out of place"),
        ("a.csv", "name,formula\na,#NAME?\n", "A spreadsheet tried to calculate"),
        ("a.txt", "1 / $close // 2", "a comment starts with #"),
        ("a.txt", "close \u2212 open", "typeset dash"),
        ("a.txt", "Mean(, 5)/", "If a shell removed"),
        ("a.txt", "close > 1 and open > 1", "Logic is written &&"),
    ],
)
def test_a_formula_that_was_mangled_is_refused(name, content, says, tmp_path):
    with pytest.raises(aq.AquaError, match=says):
        parse_all(read(tmp_path, name, content), LANGUAGE)


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.xlsx", "", "is not a file of formulas"),
        ("a.csv", "trend,close\n", "needs a header with a column named formula"),
        ("a.csv", 'formula\n"close\nopen\n', "line 2 is not a row"),
        ("a.yaml", "a: close\nb: c > 0 ? 1 : 0\n", "line 2 is not valid YAML.*Quote"),
        ("a.yaml", "[" * 5_000, "not valid YAML"),
        ("a.txt", "close\n" * 1_001, "more than 1,000 formulas"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_says_why(name, content, says, tmp_path):
    with pytest.raises(aq.AquaError, match=says):
        read(tmp_path, name, content)


def test_a_file_is_scored_with_a_row_for_each_line(tmp_path):
    panel = panel_of(close=walk(40, 8), open=walk(40, 8, seed=1))
    (path := tmp_path / "mine.yaml").write_text(FILES["mapping.yaml"])
    with pytest.warns(UserWarning, match="line 3: Unknown field clse"):
        scores = aq.score(path, panel)["rank_ic"]
    trend, gap = aq.score([TREND, GAP], panel)["rank_ic"]
    assert list(scores.index) == ["trend", "bad", "gap"]
    np.testing.assert_array_equal(scores, [trend, np.nan, gap])
    path.write_text("bad: clse")
    with pytest.raises(aq.AquaError, match="line 1"):
        aq.score(str(path), panel)
