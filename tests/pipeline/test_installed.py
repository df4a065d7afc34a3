"""The wheel, and how a study follows the package that is installed."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

from aqua_kit.runtime import folder as at
from aqua_kit.runtime import package
from aqua_kit.runtime.graph import STAGES, dvc_yaml
from aqua_kit.storage import parse_yaml
from tests.studies import ROOT, contents, environment, run


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_notebooks_and_every_data_file(wheel):
    source = {name: data for name, data in contents(ROOT / "aqua_kit").items() if "__pycache__" not in name}
    notebooks = {str(path.relative_to(ROOT)): path.read_bytes() for path in ROOT.glob("notebooks/*.ipynb")}
    assert {Path(name).stem for name in notebooks} >= set(STAGES)
    examples = {f"examples/{name}": data for name, data in contents(ROOT / "examples").items()}
    assert contents(wheel / "aqua_kit") == source | notebooks | examples


def test_an_installed_wheel_gives_the_examples(wheel, tmp_path):
    run(sys.executable, "-m", "aqua_kit", "examples", cwd=tmp_path, PYTHONPATH=str(wheel), PYTHONDONTWRITEBYTECODE="1")
    assert (tmp_path / "examples/tutorial.ipynb").read_bytes() == (ROOT / "examples/tutorial.ipynb").read_bytes()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:dvc")
def test_an_upgrade_makes_stages_stale_and_a_clone_or_a_move_does_not(wheel, tmp_path, monkeypatch):
    stages = parse_yaml(dvc_yaml(), "dvc.yaml")["stages"]
    assert all(package.LINK in stages[name]["deps"] for name in STAGES)
    site, study = shutil.copytree(wheel, tmp_path / "site"), tmp_path / "study"
    study.mkdir()
    shutil.copy(ROOT / "params.yaml", study)
    (study / ".dvcignore").write_text(package.DVCIGNORE)
    work = {"cmd": "echo done > out", "deps": [package.LINK], "outs": ["out"]}
    YAML().dump({"stages": {"package": stages["package"], "work": work}}, study / "dvc.yaml")
    monkeypatch.chdir(study)
    for name, value in environment(PYTHONPATH=str(site)).items():
        monkeypatch.setenv(name, value)

    with Repo.init(no_scm=True) as repo:

        def reproduced():
            return [stage.name for stage in repo.reproduce()]

        assert reproduced() == ["package", "work"]  # as in a clone, which has no link
        (site / "aqua_kit/__pycache__").mkdir(exist_ok=True)
        (site / "aqua_kit/__pycache__/kernel.nbc").write_text("compiled")
        assert (repo.status(), reproduced()) == ({}, [])
        with (site / "aqua_kit/errors.py").open("a") as file:
            file.write("# upgraded\n")
        assert (list(repo.status()), reproduced()) == (["work"], ["work"])
        monkeypatch.setenv("PYTHONPATH", str(site.rename(tmp_path / "moved")))
        assert (reproduced(), repo.status()) == (["package"], {})
    assert tmp_path.name not in (study / "dvc.lock").read_text()


def test_a_run_points_the_link_at_its_own_package(tmp_path):
    package.follow_package(tmp_path)
    assert not any(tmp_path.iterdir())
    link = tmp_path / package.LINK
    (link / "copied").mkdir(parents=True)
    package.follow_package(tmp_path)
    assert link.resolve() == at.PACKAGE.resolve()
    link.unlink()
    (tmp_path / "other/kept").mkdir(parents=True)
    link.symlink_to(tmp_path / "other")
    package.follow_package(tmp_path)
    assert (link.resolve(), (tmp_path / "other/kept").exists()) == (at.PACKAGE.resolve(), True)


def test_without_links_the_package_is_copied_with_a_warning(tmp_path, monkeypatch, capsys):
    def refuse(*_, **__):
        raise PermissionError(1, "not permitted")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    package.link_package(tmp_path)
    assert (tmp_path / package.LINK / "linked.txt").is_file()
    assert "DVC won't notice an upgrade" in capsys.readouterr().err
