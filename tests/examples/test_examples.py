"""The example notebooks, as `aqua-kit examples` gives them, each run by nbval."""

import ast
import sys

import nbformat
import pytest

import aqua_kit as aq
from aqua_kit.study.examples import copy_examples, example_files
from tests.studies import ROOT, contents, run

NOTEBOOKS = [file for file in example_files() if file.suffix == ".ipynb"]
CLAIMS = {
    "tutorial": """
assert scores["train_t"].item() > 3 > abs(scores["gain_t"].item())
assert study.verdict.loc["strategy", "profitable"]
""",
    "qlib-library": """
assert list(scores.index[scores["train_t"].abs() > 3]) == ["KMID", "ROC5", "MA10", "RSV10"]
assert study.artifacts.query("origin == 'rule'")["in_pool"].any() and "$close" in exported
assert study.artifacts.loc[["f1", "f3"], "outcome"].tolist() == ["admitted", "adds_nothing"]
assert scores["train_ic"]["MA10"] > abs(scores["train_ic"]["KMID"])
""",
    "long-only-orders": """
assert abs(weights.sum(axis=1) - 1).max() < 1e-4 and weights.min().min() >= 0 and weights.max().max() < 0.08001
assert orders["shares"].any() and study.verdict.loc["strategy", "profitable"]
""",
    "outside-agent": """
assert study.artifacts["in_pool"].tolist() == [True, True, False, False]
""",
    "how-not-to-fool-yourself": """
assert len(formulas) == 600 and searched.min() > 2 and fresh.mean() < 1
assert look_ahead["rank_ic"].iloc[0] > 0.3 and abs(look_ahead["rank_ic"].iloc[1]) < 0.03
assert bounce["rank_ic"].iloc[0] > 0.05 and abs(bounce["rank_ic"].iloc[1]) < 0.02
assert not study.verdict["predictive"].any()
""",
    "your-own-csv": """
assert quoted["SYN0007"].pct_change().min() < -0.45 and panel["returns"]["SYN0007"].min() > -0.2
assert first_half.times[-1] < panel.times[len(panel.times) // 2] and sheet.summary["ic_t"] > 2
""",
    "your-own-python": """
assert "looks ahead" in refusal and (result.weights.iloc[-1] > 0).sum() == 5
assert scores.notna().all().all() and counted["error"].item() == ""
""",
}
"""What each notebook's prose says of its results, as a further cell."""


@pytest.mark.parametrize("file", NOTEBOOKS, ids=str)
def test_it_runs_and_finds_what_it_says(file, tmp_path):
    copy_examples(tmp_path)
    notebook = nbformat.read(tmp_path / file, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS.get(file.stem, "")))
    nbformat.write(notebook, tmp_path / file)
    command = ["pytest", "--nbval-lax", "--nbval-current-env", "-q", file]
    run(sys.executable, "-m", *command, cwd=tmp_path, TMPDIR=str(tmp_path))


@pytest.mark.parametrize("file", NOTEBOOKS, ids=str)
def test_it_holds_no_outputs_and_uses_public_names_alone(file):
    cells = [cell for cell in nbformat.read(ROOT / "examples" / file, 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    for node in (
        node for cell in cells if not cell.source.startswith("%") for node in ast.walk(ast.parse(cell.source))
    ):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert "aqua_kit." not in ast.unparse(node)
        elif isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_") and (ast.unparse(node.value) != "aq" or node.attr in aq.__all__)


def test_the_command_copies_them_and_keeps_the_users_changes(tmp_path):
    mine = tmp_path / "my examples"
    mine.mkdir()
    (mine / "tutorial.ipynb").write_text("my work")
    said = run(sys.executable, "-m", "aqua_kit", "examples", mine.name, cwd=tmp_path).stdout
    shipped = {str(file): (ROOT / "examples" / file).read_bytes() for file in example_files()}
    assert contents(mine) == shipped | {"tutorial.ipynb": b"my work"}
    assert "Kept  my examples/tutorial.ipynb" in said and "jupyter lab 'my examples/tutorial.ipynb'" in said
    with pytest.raises(aq.AquaError, match="is a file"):
        copy_examples(mine / "tutorial.ipynb")
