"""Headless Chromium, and a JupyterLab on loopback for it to drive."""

import json
import secrets
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from tests.studies import ROOT, environment, run

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="no Chromium is on PATH; .ci/install-browser installs it")
PATIENCE = 120
_FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_LAB_SETTINGS = {"apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False}}


@contextmanager
def browser(width=1300, height=1250):
    """A page, and the list of its faults so far: script errors, and requests to other machines, which are stopped."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        page, faults = chromium.new_page(viewport={"width": width, "height": height}), []
        page.set_default_timeout(PATIENCE * 1_000)

        def stop(route):
            faults.append(f"request: {route.request.url}")
            route.abort()

        page.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), stop)
        page.on("pageerror", lambda error: faults.append(f"error: {error}"))
        yield page, faults
        chromium.close()


@contextmanager
def jupyterlab(study, home, **variables):
    """The address of the study's explorer, served as `make lab` does. The server keeps its own files in `home`."""
    token = secrets.token_hex()
    places = {
        name: str(home / name)
        for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    }
    for name, settings in _LAB_SETTINGS.items():
        path = home / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))
    recipe = run("make", "--silent", "--dry-run", "--old-file=.venv/.installed", "lab", cwd=ROOT).stdout
    _, _, *options = shlex.split(recipe.replace("\\\n", ""))
    command = [sys.executable, "-m", "jupyterlab", *options, "--no-browser", "--ip=127.0.0.1", "--port=0"]
    command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    with (home / "lab.log").open("w") as log:
        env = environment(JUPYTER_TOKEN=token, **places, **variables)
        server = subprocess.Popen(command, cwd=study, env=env, stdout=log, stderr=log)
    try:
        deadline, runtime = time.monotonic() + PATIENCE, home / "JUPYTER_RUNTIME_DIR"
        while not (runtime / f"jpserver-{server.pid}-open.html").exists():
            assert server.poll() is None and time.monotonic() < deadline, (home / "lab.log").read_text()
            time.sleep(0.1)
        port = json.loads((runtime / f"jpserver-{server.pid}.json").read_text())["port"]
        yield f"http://127.0.0.1:{port}/doc/tree/notebooks/explore.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(PATIENCE)


def open_notebook(page, address):
    page.goto(address)
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")


def run_cells(page, *numbers):
    """Each to its end."""
    for number in numbers:
        page.evaluate(
            """async (number) => {
                jupyterapp.shell.currentWidget.content.activeCellIndex = number;
                await jupyterapp.commands.execute("notebook:run-cell");
            }""",
            number,
        )


def node_position(page, node):
    """Where the tree has drawn a node, in the page's pixels."""
    tree = page.locator(".aqua-tree .aqua-drawn")
    tree.locator("canvas").scroll_into_view_if_needed()
    return tree.evaluate(
        """(el, node) => {
            const { x, y } = el.view.data("nodes").find((it) => it.node === node);
            const [box, [left, top]] = [el.querySelector("canvas").getBoundingClientRect(), el.view.origin()];
            return [box.x + 5 + left + el.view.scale("x")(x), box.y + 5 + top + el.view.scale("y")(y)];
        }""",
        node,
    )


def set_theme(page, name):
    page.evaluate("theme => jupyterapp.commands.execute('apputils:change-theme', { theme })", f"JupyterLab {name}")
    page.wait_for_selector(f"body[data-jp-theme-name='JupyterLab {name}']", state="attached")
    page.wait_for_selector("#jupyterlab-splash", state="detached")
