"""The manual's code. The tutorial runs as it is written, and the other pages on copies of the study that it leaves."""

import runpy
import shutil
import sys

import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.market.card import Card
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.runtime.params import Params, merged
from aqua_kit.storage import parse_yaml
from tests.docs.pages import PAGES, blocks, each
from tests.studies import ROOT, run, set_params

TUTORIAL = ROOT / "docs/tutorial.md"
IDENTITY = {f"GIT_{who}_{key}": "reader" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
# A stage takes minutes at a page's own settings, so outside the tutorial DVC only checks the targets and keys.
DRY_DVC = """dvc() {
    case "$1 $2" in
        repro*) command dvc "$@" --dry;;
        "exp run") command dvc "$@" --queue;;
        *) command dvc "$@";;
    esac
}
"""


def pages_with(language):
    return each([page for page in PAGES if page != TUTORIAL and blocks(page, language)])


def shell(script, cwd):
    return run("bash", "-e", "-o", "pipefail", "-c", script, cwd=cwd, **IDENTITY).stdout


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder that the tutorial leaves, and what it printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    run(sys.executable, "-c", "\n".join(blocks(TUTORIAL, "python")), cwd=folder)
    return folder, shell("\n".join(blocks(TUTORIAL, "sh")), folder)


def copy_of(tutorial, folder):
    return shutil.copytree(tutorial[0], folder, symlinks=True)


def test_the_tutorial_prints_what_it_shows_and_ends_with_orders(tutorial):
    folder, printed = tutorial
    shown = [line for block in blocks(TUTORIAL, "text") for line in block.splitlines()]
    assert [line for line in shown if line not in printed] == []
    orders = pd.read_csv(folder / "orders.csv", index_col="symbol")
    assert orders.loc["SYN0003", "held"] == 500 and orders["shares"].min() < 0 < orders["shares"].max()


@pages_with("sh")
def test_shell_blocks_run(page, tutorial, tmp_path):
    for number, block in enumerate(blocks(page, "sh")):
        folder = copy_of(tutorial, tmp_path / str(number))
        if "aqua-kit init" in block:
            shutil.rmtree(folder / "my-study")
        else:
            folder /= "my-study"
        shell(DRY_DVC + block, folder)


@pages_with("python")
def test_python_blocks_run(page, tutorial, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_of(tutorial, tmp_path / "research"))
    init_study, study = aq.init_study, aq.open_study("my-study", trust=True)

    def init_and_swap(*arguments, **keywords):
        """The page's study is made, but would take minutes to run, so the page goes on with the finished one."""
        init_study(*arguments, **keywords)
        return study

    monkeypatch.setattr(aq, "init_study", init_and_swap)
    (script := tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    runpy.run_path(str(script), {"aq": aq, "study": study, "panel": aq.read_panel("latest.csv")})


@pages_with("yaml")
def test_yaml_blocks_are_valid_parameters_cards_or_proposals(page, tutorial, tmp_path):
    for number, block in enumerate(blocks(page, "yaml")):
        content = parse_yaml(block, page.name)
        if isinstance(content, list):
            folder = copy_of(tutorial, tmp_path / str(number)) / "my-study"
            set_params(folder, train={"enabled": True})
            assert set(aq.open_study(folder).propose(content)["error"]) == {""}
        elif content.keys() <= Params.model_fields.keys():
            params = StudyFolder(tutorial[0] / "my-study").params
            Params.model_validate(merged(params.model_dump(mode="json"), content))
        else:
            Card.model_validate(content)
