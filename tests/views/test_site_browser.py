"""One published site, in Chromium: on a phone and a laptop, in light and dark, and by keyboard."""

import re

import pytest

from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.runtime.folder import LEDGER
from tests.browsers import browser, needs_browser
from tests.views.texts import QUOTIENTS

pytestmark = needs_browser
PHONE, LAPTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}

DRAWN = "() => [...document.querySelectorAll('.chart')].every((it) => it.ariaBusy === 'false')"
CUT_OFF = """() => {
    const edge = document.documentElement.clientWidth, parts = [...document.querySelectorAll("nav *, main *")];
    const shown = parts.filter((it) => it.checkVisibility() && !it.closest("svg *, [tabindex='0'] *"));
    const hides = (it) => it.scrollWidth > it.clientWidth + 1 && it.clientWidth && it.tabIndex !== 0;
    const cut = shown.filter((it) => it.getBoundingClientRect().right > edge + 1 || hides(it));
    for (const text of document.querySelectorAll(".chart text")) {
        const own = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
        if (own.left < frame.left - 1 || own.right > frame.right + 1) cut.push(text);
    }
    return [...cut, ...(document.documentElement.scrollWidth > edge ? [document.body] : [])].map(
        (it) => it.outerHTML.slice(0, 120));
}"""
SMALLEST_CHART_TEXT = """() => Math.min(...[...document.querySelectorAll(".chart text")].map(
    (it) => parseFloat(getComputedStyle(it).fontSize) * Math.hypot(it.getScreenCTM().a, it.getScreenCTM().b)))"""
COLOURS = """() => {
    const texts = [...document.querySelectorAll("main *")].filter((it) => it.checkVisibility() &&
        [...it.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim()));
    const colours = texts.map((it) => getComputedStyle(it)[it.closest("svg") ? "fill" : "color"]);
    const behind = [...document.querySelectorAll(".chart svg")].map((it) => getComputedStyle(it).backgroundColor);
    return [getComputedStyle(document.body).backgroundColor, [...new Set(colours)], [...new Set(behind)]];
}"""
FOCUSED = """() => {
    const it = document.activeElement, style = getComputedStyle(it), box = it.getBoundingClientRect();
    const inView = box.bottom > 0 && box.top < innerHeight && box.left >= 0 && style.clipPath === "none";
    return { tag: it.tagName, text: it.textContent.trim(), marked: style.outlineStyle !== "none" && inView };
}"""


@pytest.fixture(scope="module")
def chromium(judged):
    with browser() as (page, faults):
        home = (judged / "site").as_uri()
        page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        yield page, faults


@pytest.fixture
def visit(chromium, judged):
    page, faults = chromium

    def visit(name, screen=PHONE, theme="light"):
        page.goto("about:blank")
        page.set_viewport_size(screen)
        page.emulate_media(color_scheme=theme)
        page.goto((judged / f"site/{name}.html").as_uri())
        page.wait_for_function(DRAWN, polling=100)
        return page

    faults.clear()
    yield visit
    assert not faults


@pytest.fixture(scope="module")
def lineage(judged):
    """The longest that ends in a factor."""
    lineages = Lineages(judged / LEDGER)
    return max(([f"f{it.node}" for it in lineages.lineage(row.node)] for row in lineages.pool), key=len)


def luminance(colour):
    shares = [int(it) / 255 for it in re.findall(r"\d+", colour)[:3]]
    red, green, blue = (it / 12.92 if it < 0.04045 else ((it + 0.055) / 1.055) ** 2.4 for it in shares)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def contrast(*colours):
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


def tab_to(page, wanted):
    """Presses Tab until the focus is on this text or tag. It must show at each stop."""
    for _ in range(100):
        page.keyboard.press("Tab")
        focused = page.evaluate(FOCUSED)
        assert focused["tag"] != "BODY" and focused["marked"], (wanted, focused["tag"], focused["text"][:60])
        if wanted == focused["tag"] or focused["text"].endswith(wanted):
            return
    pytest.fail(f"Tab never reaches {wanted}")


@pytest.mark.parametrize(("screen", "theme"), [(PHONE, "dark"), (LAPTOP, "light")], ids=["phone", "laptop"])
@pytest.mark.parametrize("name", ["index", "seal", "report", "factor"])
def test_a_page_is_whole_and_legible_and_needs_no_network(visit, lineage, name, screen, theme):
    page = visit(lineage[-1] if name == "factor" else name, screen, theme)
    assert page.locator(".chart:has(.role-mark path)").count() == page.locator(".chart").count() > 0
    assert page.evaluate("window.ran") is None
    page.evaluate(
        """() => Promise.all([...document.querySelectorAll("details")].map(
            (it) => new Promise((done) => Object.assign(it, { ontoggle: done, open: true }))))"""
    )
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate(SMALLEST_CHART_TEXT) >= 9
    background, colours, behind_charts = page.evaluate(COLOURS)
    assert (luminance(background) < 0.1) == (theme == "dark") and behind_charts == ["rgba(0, 0, 0, 0)"]
    assert not [it for it in colours if contrast(it, background) < 3]


def test_the_index_opens_with_the_verdict_and_ends_with_the_hashes(visit):
    page = visit("index", LAPTOP)
    order = ["h1", ".looks", ".facts", ".chart", "#factors", "main > .pins"]
    tops = [page.locator(it).first.bounding_box()["y"] for it in order]
    assert tops == sorted(tops) and tops[3] < LAPTOP["height"]
    assert "strategy" in page.locator(".chart .role-title-text").first.text_content()
    *before, hashes = page.locator("main > *").all_inner_texts()
    assert re.search("[0-9a-f]{32}", hashes) and not re.search("[0-9a-f]{32}", " ".join(before))
    assert page.locator(".question").inner_text().endswith(f" in [path]: {QUOTIENTS}")


def test_a_page_follows_a_change_of_width_and_of_theme(visit):
    page = visit("index", LAPTOP)
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("() => document.querySelector('.chart .role-title-text text[fill=\"#fff\"]')", polling=100)
    page.wait_for_function(DRAWN, polling=100)
    assert page.evaluate(CUT_OFF) == [] and page.evaluate(SMALLEST_CHART_TEXT) >= 9
    # In a card, each value is under the heading of its column.
    row = page.locator("table.stacked tr", has_text="strategy").first
    headings = row.evaluate("(row) => [...row.cells].map((it) => getComputedStyle(it, '::before').content)")
    assert headings == [f'"{it}"' for it in page.locator("table.stacked").first.locator("th").all_text_contents()]


def test_a_click_on_the_tree_opens_a_factor(visit, lineage):
    page = visit("index", LAPTOP)
    page.locator(f".chart path[aria-label*='name: {lineage[-1]};']").first.click()
    page.wait_for_url(f"**/{lineage[-1]}.html")


def test_the_keyboard_reaches_a_factor_through_the_tree_and_then_its_ancestors(visit, lineage):
    page = visit("index")
    tab_to(page, "Skip to the content")
    page.keyboard.press("Enter")
    tab_to(page, "as a table")
    page.keyboard.press("Enter")
    tab_to(page, lineage[-1])
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/{lineage[-1]}.html")
    page.wait_for_function(DRAWN, polling=100)
    assert len(lineage) > 1
    tab_to(page, lineage[0])
    page.keyboard.press("Enter")
    page.wait_for_function(f"() => document.activeElement.id === '{lineage[0]}'", polling=100)
    assert page.locator(":focus h3").inner_text().startswith(lineage[0])


def test_a_table_that_can_only_scroll_does_so_by_keyboard(visit):
    page = visit("trade")
    tab_to(page, "TABLE")
    page.keyboard.press("ArrowRight")
    page.wait_for_function("() => document.activeElement.scrollLeft > 0", polling=100)
    assert page.locator("table[tabindex]").count() == 1
