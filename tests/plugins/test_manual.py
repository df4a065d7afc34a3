"""The manual's study with an operator and a scikit-learn model, through DVC, on a smaller market."""

import runpy

import nbformat
import pytest

import aqua_kit as aq
from aqua_kit.evidence.pins import stale_stages
from aqua_kit.runtime.folder import StudyFolder
from tests.docs.pages import blocks, tokens
from tests.plugins.study import BARS
from tests.studies import ROOT, contents, run

PAGE = ROOT / "docs/tasks/plugins.md"


def test_both_reach_the_report_and_an_error_costs_no_result(tmp_path, monkeypatch):
    init_study, run_elsewhere = aq.init_study, blocks(PAGE, "python")
    first, *later = (it.content for it in tokens(PAGE) if it.info == "python" and it.content not in run_elsewhere)
    assert len(first.splitlines()) < 20
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        aq, "init_study", lambda name, settings: init_study(name, BARS, settings | {"trade.min_t": None})
    )
    (tmp_path / "first.py").write_text(first)
    names = runpy.run_path("first.py")
    folder = names["study"].folder
    cells = nbformat.read(folder / "results/notebooks/report.ipynb", 4).cells
    [shown] = (cell.outputs[0].data["text/plain"] for cell in cells if cell.source == 'stage.show("plugins")')
    assert "ts_range operator The search scored" in " ".join(shown.split()) and "forest forecaster It " in " ".join(
        shown.split()
    )

    results, file = contents(folder / "results"), folder / "plugins/forecasters.py"
    file.write_text((code := file.read_text()).replace("0.2", "-1"))
    assert stale_stages(StudyFolder(folder)) == {"trade", "report"}
    said = "plugins/forecasters.py, line 4: the forecaster forest raised InvalidParameterError"
    assert said in run("dvc", "repro", cwd=folder, check=False).stderr
    with pytest.raises(aq.AquaError, match=f"^{said}"):
        names["study"].run()
    assert contents(folder / "results") == results
    file.write_text(code)
    (tmp_path / "later.py").write_text("\n".join(later))
    assert runpy.run_path("later.py", names)["study"].trials["formula"].iloc[-1] == "-ts_range(returns, 20)"
