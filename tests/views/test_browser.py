from aqua_kit.agents.factors.lineages import Lineages
from aqua_kit.ledger.chain import read_ledger
from aqua_kit.runtime.folder import LEDGER, TRIALS
from aqua_kit.sandbox.scores import trials_in
from aqua_kit.views.lineage import tree
from tests.browsers import browser, jupyterlab, needs_browser, node_position, open_notebook, run_cells
from tests.views.texts import MARKUP

pytestmark = needs_browser


def test_in_jupyterlab_a_click_shows_a_record_and_an_edit_is_scored(study, tmp_path):
    lineages = Lineages(study / LEDGER)
    # The explorer opens at the best rewarded, so that is not the one to click.
    row = min((it for it in lineages.rows.values() if it.parent and it.formula), key=lambda it: it.reward)
    with jupyterlab(study, tmp_path) as address, browser() as (page, faults):
        open_notebook(page, address)
        run_cells(page, 1, 2, 3)
        page.mouse.click(*node_position(page, tree.whole(lineages), row.node))
        record = page.locator(".record", has=page.locator("h3", has_text=f"f{row.node} ")).inner_text()
        assert row.formula in record and MARKUP in record

        page.locator(".aqua-formula textarea").fill(f"ts_mean({row.formula}, 3)")
        page.get_by_role("button", name="Score", exact=True).click()
        scored = page.locator(".scored").inner_text()
        train, valid = trials_in(read_ledger(study / TRIALS))
        assert train.formula == f"ts_mean({row.formula}, 3)"
        assert f"{train.ic:.4f}" in scored and f"{valid.ic:.4f}" in scored

        page.get_by_role("tab", name="Pool").click()
        page.wait_for_selector(".aqua-explorer .jp-RenderedVegaCommon5 canvas")
        assert page.evaluate("window.ran") is None
    assert not faults
