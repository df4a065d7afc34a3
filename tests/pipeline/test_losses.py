"""No command removes or overwrites what it did not create."""

import os
import shutil
from pathlib import Path

import pytest

import aqua_kit as aq
from aqua_kit.evidence.publish import Manifest, _replace
from aqua_kit.market.reading.copying import copy_market
from aqua_kit.market.reading.reader import find_card
from aqua_kit.runtime.folder import PACKAGE, StudyFolder
from aqua_kit.runtime.package import LINK, link_package
from aqua_kit.storage import DRAFT, write_text
from aqua_kit.study import init as making
from tests.markets import ohlcv
from tests.studies import contents, run

STEPS = ("copy_market", "_write", "_track", "link_package")


def tree(folder):
    return sorted(folder.rglob("*")), contents(folder)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder, with bars, a project of the user's, and links of each kind."""
    monkeypatch.chdir(tmp_path)
    ohlcv(300, 6).to_csv("bars.csv", index=False)
    for folder in ("project/inner", "empty"):
        Path(folder).mkdir(parents=True)
    Path("project/thesis.txt").write_text("mine")
    for link, target in {"to_project": "project", "to_inner": "project/inner", "dangling": "gone"}.items():
        Path(link).symlink_to(target)
    return tmp_path


@pytest.fixture
def init(here, monkeypatch):
    """Without git and DVC, which take seconds."""
    monkeypatch.setattr(making, "_track", lambda folder: None)
    return lambda folder: making.init(Path(folder), "bars.csv", {}, {})


def after(monkeypatch, step, then):
    plain = getattr(making, step)
    monkeypatch.setattr(making, step, lambda *arguments: (plain(*arguments), then()))


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "path",
    [
        "absent/../project",
        "a/b/../../project",
        "absent/..",
        "to_project",
        "to_inner/..",
        "absent/../to_project",
        "absent/../bars.csv",
        "dangling",
    ],
)
def test_init_refuses_a_folder_in_use_however_it_is_spelled(here, init, path):
    before = tree(here)
    with pytest.raises(aq.AquaError, match="not an empty folder|broken link"):
        init(path)
    assert tree(here) == before


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("path", ["new/deeper/study", "absent/../empty", "to_inner"])
def test_a_failed_init_leaves_everything_as_it_was(here, init, monkeypatch, step, path):
    before = tree(here)
    after(monkeypatch, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        init(path)
    assert tree(here) == before


def test_an_init_that_fails_while_moving_in_takes_back_its_own_files(here, init, monkeypatch):
    before, rename = tree(here), Path.rename
    monkeypatch.setattr(Path, "rename", lambda it, to: interrupt() if it.name == "notebooks" else rename(it, to))
    with pytest.raises(KeyboardInterrupt):
        init("new/study")
    assert tree(here) == before


@pytest.mark.parametrize("name", ["new/study/params.yaml", "new/study/notes.txt"])
def test_a_file_that_appears_during_init_is_kept(here, init, monkeypatch, name):
    after(monkeypatch, "copy_market", lambda: Path(name).write_text("mine"))
    with pytest.raises(aq.AquaError, match="not an empty folder"):
        init("new/study")
    assert contents(here / "new") == {str(Path(name).relative_to("new")): b"mine"}


def test_init_makes_no_folder_that_its_path_only_passes_through(here, init):
    init("absent/../study")
    assert (here / "study/params.yaml").exists() and not (here / "absent").exists()
    assert not list(here.rglob(f"*{DRAFT}"))


def test_init_from_a_git_hook_leaves_the_hook_s_repository_alone(here, monkeypatch):
    run("git", "init", cwd=here / "project")
    before = contents(here / "project")
    monkeypatch.setenv("GIT_DIR", str(here / "project/.git"))
    making.init(Path("study"), "bars.csv", {}, {})
    assert contents(here / "project") == before and (here / "study/.git/index").exists()


def test_a_market_is_never_copied_over_a_folder(here):
    before = tree(here)
    with pytest.raises(FileExistsError):
        copy_market(*find_card("bars.csv"), here / "project")
    assert tree(here) == before


def test_a_path_that_climbs_out_of_a_link_copies_the_file_that_was_read(here):
    (here / "project/sectors.csv").write_text("symbol,sector\nS0001,banks\n")
    (here / "sectors.csv").write_text("symbol,sector\nS0001,other\n")
    copy_market(*find_card("bars.csv", sectors="to_inner/../sectors.csv"), here / "copy")
    assert aq.read_panel(here / "copy").sectors[1] == "banks"


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("name", ["out.json", f".out.json{DRAFT}"])
def test_a_write_goes_through_no_link_and_spares_another_program_s_draft(here, link, name):
    link(here / "project/thesis.txt", here / name)
    (here / ".out.json.part").write_text("mine")
    write_text(here / "out.json", "new")
    files = ("project/thesis.txt", ".out.json.part", "out.json")
    assert [(here / it).read_text() for it in files] == ["mine", "mine", "new"]


def test_only_journals_are_discarded(here):
    for name in ("mine-notes", "discarded", f"mine-{'0' * 16}"):
        write_text(here / ".aqua" / name / "file", "text")
    (here / f".aqua/mine-{'1' * 16}").symlink_to(here / "project")
    StudyFolder(here).discard_journals("mine")
    assert {it.name for it in (here / ".aqua").iterdir()} == {"mine-notes", "discarded", f"mine-{'1' * 16}"}
    assert (here / "project/thesis.txt").exists()


@pytest.mark.parametrize("kind", ["link", "folder", "file", "edited copy", "copy"])
def test_linking_the_package_loses_nothing_that_was_in_its_place(here, kind):
    (link := here / LINK).parent.mkdir()
    if kind == "link":
        link.symlink_to(here / "project")
    elif kind == "file":
        link.write_text("mine")
    else:
        link.mkdir()
        shutil.copy(PACKAGE / "linked.txt", link)
        if kind != "copy":
            (link / ("notes.txt" if kind == "folder" else "errors.py")).write_text("mine")
    link_package(here)
    assert link.resolve() == PACKAGE.resolve() and (here / "project/thesis.txt").exists()
    kept = [path.read_text() for path in here.glob(".aqua/kept-*/**/*") if path.is_file()]
    assert "mine" in kept if kind not in ("link", "copy") else not kept


@pytest.mark.parametrize("target", ["project", "gone"])
def test_a_site_never_replaces_a_link(here, target):
    (here / "site").symlink_to(target)
    with pytest.raises(aq.AquaError, match="a file or a link"):
        _replace(here / "site", [("index.html", b"new")], here / "scratch", Manifest())
    assert (here / "site").is_symlink() and (here / "project/thesis.txt").exists()


def test_a_file_that_reaches_the_old_site_as_it_is_replaced_is_kept(here, monkeypatch):
    _replace(here / "site", [("index.html", b"old")], here / "scratch", Manifest())
    rename = Path.rename

    def late(path, to):
        if path.name == "site":
            (path / "CNAME").write_text("mine")
        return rename(path, to)

    monkeypatch.setattr(Path, "rename", late)
    with pytest.raises(aq.AquaError, match="scratch.old holds CNAME"):
        _replace(here / "site", [("index.html", b"new")], here / "scratch", Manifest())
    assert (here / "scratch/old/CNAME").read_text() == "mine"


def test_a_site_that_a_kill_left_aside_comes_back(here):
    _replace(here / "site", [("index.html", b"old")], here / "scratch", Manifest())
    (here / "scratch").mkdir()
    (here / "site").rename(here / "scratch/old")
    with pytest.raises(KeyboardInterrupt):
        _replace(here / "site", iter(interrupt, None), here / "scratch", Manifest())
    assert (here / "site/index.html").read_bytes() == b"old"
