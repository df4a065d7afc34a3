"""The explorer's table with thousands of rows, in a bare page."""

from dataclasses import asdict

from aqua_kit.views.explorer.widgets import Column, number
from aqua_kit.views.markup import asset
from tests.browsers import browser, needs_browser

_RENDER = """async ([script, columns, rows]) => {
    const { render } = (await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })))).default;
    window.state = { values: {}, get: () => state.values, on: (_, listener) => { state.changed = listener; } };
    const models = { state, content: { get: () => ({ rows }), on() {} } };
    const traits = { columns, clickable: true, state_id: "state", content_id: "content" };
    const model = { get: (key) => traits[key], widget_manager: { get_model: (id) => models[id] } };
    await render({ model, el: document.body });
}"""
_KEY_AT = """([y, key]) => {
    const box = document.querySelector(".aqua-listing").getBoundingClientRect();
    return document.elementFromPoint(box.x + 20, (y < 0 ? box.bottom : box.top) + y).parentNode.dataset.key === key;
}"""


@needs_browser
def test_every_row_can_be_reached_though_few_are_in_the_document():
    columns = [asdict(Column("Name", "5em", "text")), asdict(Column("IC", "5em"))]
    rows = [(key, [f"f{key}", number(key if key % 7 else None, ".0f")]) for key in range(5_000)]
    with browser() as (page, faults):
        page.set_content(f"<!doctype html><style>{asset('explorer.css')}</style>")
        page.evaluate(_RENDER, [asset("listing.js"), columns, rows])
        page.evaluate("() => { state.values = { trail: [1, 4321] }; state.changed(); }")
        page.wait_for_function(_KEY_AT, arg=[-10, "4321"])
        assert page.locator(".chosen").inner_text().split() == ["f4321", "4321"]
        page.locator(".aqua-listing").evaluate("(it) => { it.scrollTop = it.scrollHeight; }")
        page.wait_for_function(_KEY_AT, arg=[-10, "4999"])
        for first in ("4999", "1"):  # missing values go last either way
            page.get_by_role("button", name="IC").click()
            page.wait_for_function(_KEY_AT, arg=[35, first])
        assert page.locator("[data-key]").count() == 300
    assert not faults
