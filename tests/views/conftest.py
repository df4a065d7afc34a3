"""One small study, in which the data, the user and a model all write text that must stay text."""

import shutil

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from aqua_kit.evidence.publish import publish
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from aqua_kit.stages.stage import execute
from aqua_kit.views import display, sealed
from tests.llm.server import PROPOSAL, Server
from tests.markets import ohlcv
from tests.studies import ROOT, bare_study, set_params
from tests.views.texts import KEY, MARKUP, PATHS, QUOTIENTS

SECTORS = {True: MARKUP, False: "Other"}
GIVEN = "# two sound formulas, and one that reads a later price\nreturns\nts_std_dev(returns, 5)\nhint"


@pytest.fixture(scope="session")
def mined(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("mined") / "my study", ohlcv(400, 12, reversal=0.3)
    closes = frame.groupby("symbol")["close"]
    frame = frame.assign(hint=closes.shift(-2) / closes.shift(-1), sector=frame["symbol"].lt("S0006").map(SECTORS))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AQUA_KIT_API_KEY", KEY)
        patch.setitem(PROPOSAL, "hypothesis", f"Moves are given back. {MARKUP}")
        patch.setitem(PROPOSAL, "mechanism", "<img src=x onerror=window.ran=1>")
        patch.setitem(PROPOSAL, "reason", f"My key is {KEY}, and I read\n{PATHS[0]} and {PATHS[1]}. {QUOTIENTS}")
        server = Server()
        search = {"runs": 2, "pipelines": 4, "in_flight": 1, "candidates": 4, "widening": 1, "min_train_t": 0}
        search |= {"min_valid_t": -100, "roles": {"propose": "local"}}
        search |= {"goal": f"{MARKUP} in {folder}/notes.md: {QUOTIENTS}"}
        models = {"local": {"url": server.url, "model": PATHS[2]}}
        bare_study(folder, frame, label={"horizon": 1}, mine=search, llm={"models": models})
        (folder / "research/formulas.txt").write_text(GIVEN)
        store = seal(folder)
        mine(folder)
        server.stop()

    def showing(source, bundle):
        return new_code_cell(source, outputs=[new_output("display_data", bundle)])

    cells = [
        new_markdown_cell(f"# Seal\n\n{MARKUP} ![](http://images.invalid/a.png)"),
        showing("sealed.market(development)", sealed.market(store).bundle),
        showing(f"open('{PATHS[0]}')", {"text/html": f"<table><tr><td>kept</td></tr></table>{MARKUP}"}),
        new_code_cell("print(folder)", outputs=[new_output("stream", text=f"{folder}\n{MARKUP}")]),
    ]
    (folder / "results/notebooks").mkdir()
    nbformat.write(new_notebook(cells=cells), folder / "results/notebooks/seal.ipynb")
    shutil.copytree(ROOT / "notebooks", folder / "notebooks")
    return folder


@pytest.fixture
def study(mined, tmp_path):
    """A copy to change. It has no holdout, which neither the explorer nor the site's pages may need."""
    return shutil.copytree(mined, tmp_path / "study", ignore=shutil.ignore_patterns("holdout", "data", "site"))


@pytest.fixture(scope="session")
def finished(mined, tmp_path_factory):
    """The same study with leaps, a strategy and a report."""
    folder = tmp_path_factory.mktemp("finished") / "study"
    study = StudyFolder(shutil.copytree(mined, folder, ignore=shutil.ignore_patterns("site")))
    trading = {"book": {"weighting": "optimal"}, "costs": {"buy_bps": 2, "sell_bps": 6}}
    set_params(study, leap={"enabled": True, "cycles": 3}, trade={"enabled": True}, **trading)
    for stage in ("train", "leap", "trade", "report"):
        execute(stage, study)
    return folder


@pytest.fixture
def traded(finished, tmp_path):
    """A copy of that to change, again without the holdout."""
    return shutil.copytree(finished, tmp_path / "study", ignore=shutil.ignore_patterns("holdout", "report", "data"))


@pytest.fixture(scope="session")
def site(mined):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AQUA_KIT_API_KEY", KEY)
        return publish(StudyFolder(mined))


@pytest.fixture(scope="session")
def judged(mined, tmp_path_factory):
    """Published with a strategy that trades. Its last two notebooks show every view, and a table too wide to stack."""
    folder = tmp_path_factory.mktemp("judged") / "my study"
    study = StudyFolder(shutil.copytree(mined, folder, ignore=shutil.ignore_patterns("site")))
    set_params(study, trade={"enabled": True, "min_t": None}, book={"weighting": "optimal"}, costs={"sell_bps": 7})
    wide = pd.DataFrame(1.2345, range(2), pd.MultiIndex.from_product([["gross", "net"], range(2001, 2013)]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AQUA_KIT_API_KEY", KEY)
        patch.setattr(display, "pictures", lambda spec: {})  # slow, and the site has no use for them
        execute("train", study), execute("leap", study)
        for name in ("trade", "report"):
            stage = execute(name, study)
            outputs = [*map(stage.show, stage.views), display.frame(wide)]
            cells = [new_code_cell("show()", outputs=[new_output("display_data", it.bundle)]) for it in outputs]
            nbformat.write(new_notebook(cells=cells), study / f"results/notebooks/{name}.ipynb")
        publish(StudyFolder(folder))
    return folder
