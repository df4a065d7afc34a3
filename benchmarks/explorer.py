"""How soon the explorer opens and answers a click with 5,000 artifacts, in JupyterLab under headless Chromium.

A search of that size is slow, so the ledger is made of copies: the pipelines of one real run on the
synthetic market, whole, placed by the real scheduler and chained again.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from random import Random

import psutil

from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.agents.factors.scheduler import Scheduler
from aqua_kit.ledger.packets import GENESIS
from aqua_kit.market.sources.synthetic import Synthetic, generate
from aqua_kit.runtime.folder import LEDGER
from aqua_kit.stages.mine import mine
from aqua_kit.stages.seal import seal
from aqua_kit.storage import canonical_json, digest
from aqua_kit.views.lineage import tree
from tests.browsers import browser, jupyterlab, node_position, open_notebook, run_cells
from tests.studies import ROOT, bare_study

PIPELINES, POOL, CLICKS = 40, 100, 20


def copies(lineages, artifacts):
    """The packets of a long search, before they are chained."""
    works = [lineages.work(node) for node, row in lineages.rows.items() if row.formula]
    scheduler, rng, admitted = Scheduler(lineages.charter.settings.widening), Random(0), 0
    for _ in range(artifacts):
        parent, work = scheduler.select(), rng.choice(works)
        node = scheduler.dispatch(parent)
        scheduler.finish(node, work.row.reward)
        run, admitted = 1 + (node - 1) // PIPELINES, admitted + work.row.pooled
        changes = {"node": node, "parent": parent, "run": run} | ({"admitted": False} if admitted > POOL else {})
        for packet in work.packets:
            line = packet.line().replace(f"run-1/node-{work.row.node}", f"run-{run}/node-{node}")
            content = json.loads(line)
            yield content | {"body": {key: changes.get(key, value) for key, value in content["body"].items()}}


def make_study(folder, artifacts):
    market = generate(Synthetic(symbols=30, bars=1_200, effects={"reversal": 0.1})).reset_index()
    bare_study(folder, market, mine={"runs": 1, "pipelines": PIPELINES})
    seal(folder)
    mine(folder)
    shutil.copytree(ROOT / "notebooks", folder / "notebooks")
    lineages, lines = Lineages(folder / LEDGER), (folder / LEDGER).read_text().splitlines()
    previous = GENESIS
    with (folder / LEDGER).open("w") as ledger:
        for part in (map(json.loads, lines[:2]), copies(lineages, artifacts), map(json.loads, lines[-1:])):
            for packet in part:
                del packet["hash"]
                packet["previous"] = previous
                previous = packet["hash"] = digest(packet)
                ledger.write(canonical_json(packet) + "\n")


@contextmanager
def timed(times):
    """Adds the seconds on the clock, and the CPU seconds of the server, the kernel and the browser together."""

    def cpu():
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))

    used, start = cpu(), time.perf_counter()
    yield
    times.append((time.perf_counter() - start, cpu() - used))


def measure(study, home):
    spec = tree.whole(Lineages(study / LEDGER))
    times = {"imports": [], "first open ever": [], "open": [], "click": []}
    painted = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
    # Nodes overlap at this size, so a click may choose a neighbour.
    answered = "before => document.querySelector('.record h3').textContent !== before"
    with jupyterlab(study, home, XDG_CACHE_HOME=str(home)) as address, browser() as (page, faults):
        for name in ("first open ever", "open", "open"):
            open_notebook(page, address)
            page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
            time.sleep(3)
            with timed(times["imports"]):
                run_cells(page, 1, 2)
            with timed(times[name]):
                run_cells(page, 3)
                page.wait_for_function("['.aqua-drawn', '.record', '.chosen'].every(it => document.querySelector(it))")
                page.evaluate(painted)
        for point in Random(0).sample(spec["datasets"]["nodes"], CLICKS):
            page.mouse.move(*node_position(page, point["node"]))
            before = page.locator(".record h3").text_content()
            time.sleep(0.5)
            with timed(times["click"]):
                page.mouse.down()
                page.mouse.up()
                page.wait_for_function(answered, arg=before)
                page.evaluate(painted)
    assert not faults, faults
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--artifacts", type=int, default=5_000)
    parser.add_argument("--study", type=Path, help="A folder in which to keep the study, or to find it from before")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        study = arguments.study or Path(home) / "study"
        if not study.exists():
            make_study(study, arguments.artifacts)
        lineages = Lineages(study / LEDGER)
        size = (study / LEDGER).stat().st_size / 1e6
        print(f"{len(lineages.rows):,} artifacts, {lineages.trials:,} trials, a ledger of {size:.0f} MB")
        print(f"{'seconds':<16}{'median':>8}{'worst':>8}{'median CPU':>12}")
        for name, times in measure(study, Path(home)).items():
            clock, cpu = zip(*times, strict=True)
            print(f"{name:<16}{statistics.median(clock):>8.2f}{max(clock):>8.2f}{statistics.median(cpu):>12.2f}")


if __name__ == "__main__":
    main()
