"""The explorer in JupyterLab, in a window 1280 pixels wide. The tests share one server, kernel and page."""

import re
import shutil

import pytest

import aqua_kit as aq
from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.runtime.folder import LEDGER, TRIALS
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.stages.mine import mine
from tests.browsers import browser, jupyterlab, needs_browser, node_position, open_notebook, run_cells, set_theme
from tests.views.texts import MARKUP

pytestmark = needs_browser
_SLOW_START = "[anywidget] Failed to initialize model"
_IN_TREE = """() => {
    const marks = document.querySelector(".aqua-tree .aqua-drawn").view.scenegraph().root.items[0].items;
    const nodes = marks.find((it) => it.marktype === "symbol" && it.items[0]?.cursor === "pointer").items;
    return nodes.filter((it) => it.opacity === 1).map((it) => it.datum.node).sort((a, b) => a - b);
}"""
_IN_LIST = """() => [...document.querySelectorAll(".aqua-matches [data-key]")]
    .map((it) => Number(it.dataset.key)).sort((a, b) => a - b)"""
_CHOSEN = """(node) => document.querySelector(".aqua-tree .aqua-drawn")?.view.signal("trail").at(-1) === node
    && document.querySelector(".aqua-matches .chosen")?.dataset.key === String(node)
    && document.querySelector(".record h3").textContent.startsWith(`f${node} `)"""
# Each text and chart line in the open tab that is faint against its background, and each part that is cut off.
_UNREADABLE = r"""() => {
    const tab = document.querySelector(".aqua-explorer .widget-tab-contents"), edge = tab.getBoundingClientRect().right;
    const paint = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (...colours) => {
        for (const colour of colours) { paint.fillStyle = colour; paint.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((it) => ((it / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const page = getComputedStyle(tab).backgroundColor, faults = [];
    for (const it of tab.querySelectorAll("p, td, h3, h4, [role=cell], svg text, .mark-line path, svg, canvas")) {
        if (!it.checkVisibility()) continue;
        const style = getComputedStyle(it), colour = { text: style.fill, path: style.stroke }[it.tagName];
        const ground = it.ownerSVGElement?.style.backgroundColor || page;
        const ratio = luminance(ground, colour ?? style.color) / luminance(ground);
        if (Math.max(ratio, 1 / ratio) < (colour ? 3 : 4.5)) faults.push(`faint: ${it.outerHTML.slice(0, 200)}`);
        if (it.getBoundingClientRect().right > edge) faults.push(`cut off: ${it.outerHTML.slice(0, 200)}`);
    }
    return faults;
}"""


@pytest.fixture(scope="module")
def folder(finished, tmp_path_factory):
    """Its pool is newer than its leaps and its strategy."""
    study = shutil.copytree(finished, tmp_path_factory.mktemp("lab") / "study")
    aq.open_study(study).propose({"hypothesis": "Heavy trading (over 5%) pays.", "formula": "ts_mean(volume, 5)"})
    mine(study)
    return study


@pytest.fixture(scope="module")
def rows(folder):
    return Lineages(folder / LEDGER).rows


@pytest.fixture(scope="module")
def lab(folder, tmp_path_factory):
    with jupyterlab(folder, tmp_path_factory.mktemp("home")) as address, browser(1280, 800) as (page, faults):
        open_notebook(page, address.replace("/doc/", "/lab/"))  # with the file browser open, as it first is
        run_cells(page, 1, 2)
        yield page, faults


@pytest.fixture
def page(lab):
    """With a new explorer."""
    page, faults = lab
    reopen(page)
    yield page
    assert page.evaluate("window.ran") is None
    assert not [it for it in faults if _SLOW_START not in it]


def reopen(page):
    page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
    page.wait_for_selector(".aqua-explorer", state="detached")
    run_cells(page, 3)
    page.wait_for_selector(".aqua-tree .aqua-drawn")


def open_tab(page, title):
    page.get_by_role("tab", name=title, exact=True).click()


def test_the_pool_sorts_by_weight_and_leads_to_the_tree(page, folder):
    weights = aq.open_study(folder).factors["weight"].sort_values(ascending=False)
    page.get_by_placeholder("Name, formula or words").fill("nothing has this")
    open_tab(page, "Pool")
    names = page.locator(".aqua-pool [data-key] > :first-child")
    for expected in (weights.index, weights.index[::-1]):
        page.get_by_role("button", name="Weight").click()
        assert names.all_inner_texts() == list(expected)
    names.first.dblclick()
    page.wait_for_function(_CHOSEN, arg=int(weights.index[-1][1:]))
    page.get_by_text(f"Weight {weights.iloc[-1]:+.3f}").wait_for()


def test_the_tree_follows_clicks_though_it_was_slow_to_load(page, rows):
    # anywidget allows a widget two seconds to load. They run out at once here, as they do on a slow machine.
    page.evaluate(
        """() => {
            window.timeout = AbortSignal.timeout;
            AbortSignal.timeout = () => {
                const control = new AbortController();
                queueMicrotask(() => control.abort());
                return control.signal;
            };
        }"""
    )
    reopen(page)
    page.evaluate("() => { AbortSignal.timeout = window.timeout; }")
    throttle, places = page.context.new_cdp_session(page), {node: node_position(page, node) for node in rows}
    throttle.send("Emulation.setCPUThrottlingRate", {"rate": 4})
    last = next(node for node, row in rows.items() if row.parent and not row.pooled and MARKUP in row.hypothesis)
    for node in [*(it for it in rows if it != last), last]:
        page.mouse.click(*places[node])
    page.wait_for_function(_CHOSEN, arg=last)
    throttle.send("Emulation.setCPUThrottlingRate", {"rate": 1})
    record = page.locator(".record").inner_text()
    assert rows[last].formula in record and MARKUP in record


def test_a_double_click_does_its_work_once(page, folder, rows):
    def trials():
        return trials_in(read_ledger(folder / TRIALS))

    def after_the_kernel_has_answered(node):
        page.locator(f".aqua-matches [data-key='{node}']").click()
        page.wait_for_function(_CHOSEN, arg=node)

    one, other, third = [node for node, row in rows.items() if row.formula and not row.pooled][:3]
    box = page.locator(".aqua-formula textarea")
    box.fill("")
    box.press_sequentially("ts_mean(returns, 3)")
    page.get_by_role("button", name="Score", exact=True).dblclick()
    after_the_kernel_has_answered(one)
    train, valid = trials()
    scored = page.locator(".scored").inner_text()
    assert train.formula == "ts_mean(returns, 3)" and f"{train.ic:.4f}" in scored and f"{valid.ic:.4f}" in scored

    page.get_by_role("button", name="Tear sheet").dblclick()
    after_the_kernel_has_answered(other)
    assert len(trials()) == 2 + 4

    page.get_by_role("button", name="Compare with another").dblclick()
    after_the_kernel_has_answered(third)
    page.get_by_text(f"f{other} against f{third}").wait_for()


def test_the_list_and_the_tree_agree_on_every_search_and_filter(page, rows):
    def both_show(nodes):
        assert nodes
        for view in (_IN_TREE, _IN_LIST):
            page.wait_for_function(f"(nodes) => String(({view})()) === String(nodes)", arg=sorted(nodes))

    search = page.get_by_placeholder("Name, formula or words")
    for query in ("Mean($volume,5)", "trading (over 5%)", "HEAVY pays", f"f{max(rows)}"):
        search.fill(query)
        both_show([max(rows)])
        page.wait_for_function(_CHOSEN, arg=max(rows))
        search.fill("")
        both_show(rows)
    search.fill("given back")
    page.locator(".aqua-filters select").first.select_option(label="not in the pool")
    both_show(nodes := [node for node, row in rows.items() if "given back" in row.hypothesis and not row.pooled])

    page.locator(".aqua-matches").get_by_role("button", name="Name").click()
    page.locator(f".aqua-matches [data-key='{nodes[0]}']").click()
    page.wait_for_function(_CHOSEN, arg=nodes[0])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.wait_for_function(_CHOSEN, arg=nodes[1])


def test_stale_leaps_say_so_and_the_strategys_controls_answer(page):
    open_tab(page, "Leaps")
    page.get_by_text("These results are stale: they are older than the pool").wait_for()
    open_tab(page, "Strategy")
    figures = page.locator(".aqua-book table")
    before = figures.inner_text()
    page.locator(".aqua-strategy .noUi-handle").first.press("End")
    page.get_by_text("50 bps to buy and 150 to sell").wait_for()
    assert figures.inner_text() != before
    page.locator(".aqua-holdings [data-key]").first.wait_for()
    page.get_by_label("Holdings on").fill("2100-01-01")
    page.keyboard.press("Enter")
    page.get_by_text("The holdout is never shown").wait_for()


@pytest.mark.parametrize("theme", ["Dark", "Light"])
def test_every_tab_is_readable_and_in_view(page, theme):
    set_theme(page, theme)
    page.wait_for_function(
        """(dark) => document.querySelector(".aqua-tree .aqua-drawn").view.scenegraph().root.items[0].items
            .filter((it) => it.role === "legend").length === 3 && dark === /"fill":"#fff"/.test(
                document.querySelector(".aqua-tree .aqua-drawn").view.scenegraph().toJSON())""",
        arg=theme == "Dark",
    )
    tree, record = (page.locator(it).bounding_box() for it in (".aqua-tree", ".record"))
    assert record["x"] > tree["x"] + tree["width"] and record["y"] < tree["y"] + 100
    page.get_by_role("button", name="Tear sheet").click()
    last_parts = {"Lineages": "Net Sharpe", "Pool": "Correlations within", "Strategy": "Mean net weight"}
    for title, words in (last_parts | {"Beliefs": "combined factors"}).items():
        open_tab(page, title)
        page.locator(".aqua-explorer svg text", has_text=re.compile(words)).first.wait_for()
        assert page.evaluate(_UNREADABLE) == []
    open_tab(page, "Leaps")
    page.locator(".aqua-drawn:not(.aqua-tree *)").wait_for()
    assert page.evaluate(_UNREADABLE) == []
