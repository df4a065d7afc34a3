import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

import aqua_kit as aq
from aqua_kit.evidence import pins
from aqua_kit.evidence.publish import publish
from aqua_kit.runtime.folder import FACTORS, LEDGER, StudyFolder
from aqua_kit.views import sealed
from aqua_kit.views.display import VEGA_LITE
from aqua_kit.views.site import Site
from tests import studies
from tests.markets import long_frame, walk
from tests.studies import contents, run
from tests.views.texts import KEY, MARKUP, QUOTIENTS


@pytest.fixture(scope="module")
def pages(site):
    return {path.name: BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser") for path in site.glob("*.html")}


@pytest.fixture
def republished(study, site, monkeypatch):
    """A study with a site, in which publishing again writes one small file and then does what the test says."""

    def again(then=lambda: None):
        def files(self, redact):
            yield "index.html", b"new"
            then()

        monkeypatch.setattr(Site, "files", files)
        return publish(StudyFolder(study))

    shutil.copytree(site, study / "site")
    return again


def test_the_index_pins_the_study_and_every_link_leads_somewhere(pages, site, mined):
    pool, index = json.loads((mined / FACTORS).read_text()), pages["index.html"].get_text()
    assert all(pin in index for pin in (pool["seal"], pool["ledger"], "label.horizon", f"numpy{np.__version__}"))
    assert "There is no verdict yet" in index
    for factor in pool["factors"]:
        assert factor["formula"] in pages[f"{factor['name']}.html"].get_text()
    links = {it.get("href") or it["src"] for page in pages.values() for it in page.select("[href], [src]")}
    # A Markdown image becomes a link, which fetches nothing unless it is followed.
    own = {link.partition("#")[0] for link in links} - {"", "data:,", "http://images.invalid/a.png"}
    assert own == {it.name for it in site.iterdir()} - {"manifest.json"}


def test_text_stays_text(pages):
    for page in pages.values():
        assert [it.get("src") for it in page.select("script, img")] == ["vega.js", "site.js"]
        assert all(json.loads(chart["data-spec"]) for chart in page.select(".chart"))
    assert MARKUP in pages["index.html"].get_text()
    assert sum(f"given back. {MARKUP}" in page.get_text() for page in pages.values()) >= 1
    assert pages["seal.html"].td.get_text() == "kept"


def test_no_key_path_or_address_is_published(site, mined):
    everything = b"".join(path.read_bytes() for path in site.glob("*.html")).decode()
    assert "My key is [key]" in everything and "[path]" in everything
    for secret in (KEY, "recorder", "my study", "notes.md", str(mined.parent), "127.0.0.1"):
        assert secret not in everything
    assert everything.count(QUOTIENTS) >= 3, "in the goal, and in a model's reply on the page and in its packet"


def test_a_study_gives_the_same_site_on_another_machine(site, study, monkeypatch, tmp_path):
    monkeypatch.setenv("AQUA_KIT_API_KEY", KEY)
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "another home")
    assert contents(publish(StudyFolder(study))) == contents(site)


@pytest.mark.parametrize("listed", [1, 2, 8])
def test_the_seal_s_chart_gives_away_no_symbol_s_prices(tmp_path, listed):
    close = walk(400, listed)
    close[:60, 1:] = np.nan
    chart = sealed.market(studies.sealed(tmp_path, long_frame(close=close), {"min_coverage": 0}, label={"horizon": 1}))
    spec = chart.bundle[VEGA_LITE]
    curve = np.array([row["value"] for row in spec["datasets"][spec["vconcat"][0]["data"]["name"]]], float)
    # In the first 60 bars, the first symbol is the whole market.
    assert np.nanstd(np.log(curve[:60] / close[:60, 0])) > 0.01


def test_a_site_is_replaced_whole(republished, study):
    (study / "site/.DS_Store").touch()
    assert set(contents(republished())) == {"index.html", "manifest.json"}


def test_a_failure_leaves_the_old_site(republished, study, site):
    def fail():
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        republished(fail)
    assert contents(study / "site") == contents(site) and not list(study.glob(".aqua/site*"))


@pytest.mark.parametrize("name", ["CNAME", "index.html", "manifest.json", "drafts/mine.txt"])
@pytest.mark.parametrize("meanwhile", [False, True])
def test_a_file_that_publish_did_not_write_is_never_lost(republished, study, name, meanwhile):
    def write():
        (study / "site" / name).parent.mkdir(exist_ok=True)
        (study / "site" / name).write_text("mine")

    with pytest.raises(aq.AquaError, match="did not write"):
        republished(write) if meanwhile else (write(), republished())
    assert (study / "site" / name).read_text() == "mine"


def test_an_edited_ledger_is_not_published(study):
    (study / LEDGER).write_bytes((study / LEDGER).read_bytes().replace(b'"ic":0.', b'"ic":1.', 1))
    with pytest.raises(aq.AquaError, match="hash chain breaks"):
        publish(StudyFolder(study))
    assert not (study / "site").exists()


def test_results_that_dvc_finds_stale_are_not_published(republished, study):
    (study / ".dvc").mkdir()
    (study / ".dvc/config").write_text("[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n")
    (study / "data").write_bytes(b"bars")
    pinned = {"path": "data", "hash": "md5", "md5": hashlib.md5(b"bars").hexdigest(), "size": 4}
    (study / "dvc.yaml").write_text(json.dumps({"stages": {"seal": {"cmd": "seal", "deps": ["data"]}}}))
    (study / "dvc.lock").write_text(
        json.dumps({"schema": "2.0", "stages": {"seal": {"cmd": "seal", "deps": [pinned]}}})
    )
    republished()
    assert pins.data_hash(StudyFolder(study)) == pinned["md5"]
    (study / "data").write_bytes(b"other bars")
    with pytest.raises(aq.AquaError, match="seal no longer match"):
        republished()


def test_the_commit_says_when_it_is_not_the_whole_truth(tmp_path):
    study = StudyFolder(tmp_path)
    run("git", "init", cwd=tmp_path)
    assert pins.commit(study).startswith("none")
    run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "--allow-empty", "-m.", cwd=tmp_path)
    (tmp_path / "site").touch()
    assert pins.commit(study, "site") == run("git", "rev-parse", "HEAD", cwd=tmp_path).stdout.strip()
    assert pins.commit(study).endswith("not committed")
