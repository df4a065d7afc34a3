"""The manual as `make docs` builds it."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from bs4 import BeautifulSoup

import aqua_kit as aq
from tests.browsers import browser, needs_browser
from tests.docs.pages import MANUAL
from tests.studies import ROOT, run

BUILD = ("zensical", "build", "--clean", "--strict")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "docs", folder / "docs")
    shutil.copy(ROOT / "mkdocs.yml", folder)
    (folder / "aqua_kit").symlink_to(ROOT / "aqua_kit")
    return folder


@pytest.fixture(scope="module")
def site(source):
    run(*BUILD, cwd=source)
    return source / "build/manual"


def test_every_page_is_in_the_navigation():
    config = (ROOT / "mkdocs.yml").read_text(encoding="utf-8").split()
    assert [page.name for page in MANUAL if page.relative_to(ROOT / "docs").as_posix() not in config] == []


def test_the_python_reference_has_every_public_name(site):
    page = BeautifulSoup((site / "reference/python/index.html").read_bytes(), "html.parser")
    names = [*aq.__all__, *(f"Study.{name}" for name in dir(aq.Study) if not name.startswith("_"))]
    assert [name for name in names if not page.find(id=f"aqua_kit.{name}")] == []


@needs_browser
def test_search_leads_to_a_page_with_no_network(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with browser() as (page, faults):
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            page.get_by_role("button", name="Search").first.click()
            page.get_by_role("combobox").press_sequentially("survivorship")
            page.get_by_role("option").filter(has_text="Concepts").first.click()
            page.wait_for_url("**/concepts/limits/**")
        server.shutdown()
    assert faults == []
