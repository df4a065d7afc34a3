import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import aqua_kit as aq
from aqua_kit.runtime import folder as at
from aqua_kit.stages import strategy
from aqua_kit.stages.trade import trade
from aqua_kit.study.explore import explore
from aqua_kit.views.display import VEGA_LITE
from tests.studies import ROOT, contents, set_params
from tests.views.texts import listed, said, tab, text, visit


def sharpes(page):
    """The net Sharpe ratio by split, as shown."""
    head, *rows = BeautifulSoup(page.returns.outputs[0]["data"]["text/html"], "html.parser").select("tr")
    column = [it.get_text() for it in head].index("Sharpe, net")
    return {row.td.get_text(): row.select("td")[column].get_text() for row in rows}


def everything(page):
    return json.dumps([page.returns.outputs, page.exposures.outputs, listed(page.holdings.listing), page.about.value])


def test_it_shows_the_stages_own_figures_and_holdings_and_refits_nothing(finished, monkeypatch):
    tested, before = aq.open_study(finished).backtest("test"), contents(finished)
    monkeypatch.delattr(strategy, "forecast")
    page, stored = tab(explore(finished), "Strategy"), json.loads((finished / at.TRADE_METRICS).read_bytes())
    assert "test" in sharpes(page)
    assert all(shown == f"{stored[split]['sharpe_net']:.2f}" for split, shown in sharpes(page).items())

    page.period.value = "test"
    points = [it for data in page.returns.outputs[1]["data"][VEGA_LITE]["datasets"].values() for it in data]
    curve = [it["value"] for it in points if it.get("curve") == "after costs"]
    np.testing.assert_allclose(curve, tested.returns["net"].cumsum(), atol=1e-5)

    friday = tested.weights.index[tested.weights.index.day_of_week == 4][-2]
    page.holdings.date.value = f"{friday + pd.Timedelta(days=1):%Y-%m-%d}"
    held = {symbol: weight for symbol, _, weight, *_ in listed(page.holdings.listing).values() if weight != "+0.00%"}
    assert held == {symbol: f"{it:+.2%}" for symbol, it in tested.weights.loc[friday].items() if it} != {}
    assert page.holdings.date.value == f"{friday:%Y-%m-%d}" and contents(finished) == before


def test_nothing_of_the_holdout_reaches_it_after_the_report(finished, traded):
    page, holdout = tab(explore(finished), "Strategy"), at.StudyFolder(finished).params.splits.holdout
    assert (finished / at.REPORT_METRICS).exists() and everything(page) == everything(tab(explore(traded), "Strategy"))
    assert max(re.findall(r"\d{4}-\d\d-\d\d", everything(page))) < holdout
    for date, words in {holdout: "holdout is never shown", "soon": "not a date", "": "not a date"}.items():
        page.holdings.date.value = date
        assert words in text(page.holdings.about)

    # Once params.yaml moves the holdout earlier, the stored book covers some of it.
    set_params(traded, splits={"holdout": f"{pd.Timestamp(holdout) - pd.Timedelta(days=20):%Y-%m-%d}"})
    assert not visit(explorer := explore(traded), "Strategy").parts and "dvc repro seal" in said(explorer, "Strategy")


def test_the_sliders_give_what_the_public_backtest_gives_at_those_costs(finished):
    study, page = aq.open_study(finished), tab(explore(finished), "Strategy")
    own, panel = everything(page), at.StudyFolder(finished).development().panel
    returns = study.backtest("test").returns

    def sharpe(net):
        return f"{net.mean() / net.std() * panel.calendar.bars_per_year**0.5:.2f}"

    page.fee.value = 2
    assert "1 bps to buy and 3 to sell" in text(page.about)
    assert sharpes(page)["test"] == sharpe(returns["gross"] - 0.5 * returns["cost"])
    linear, page.capital.value = sharpes(page)["test"], 1e5
    same_weights, page.rebuild.value = sharpes(page)["test"], True
    costs = {"buy_bps": 1, "sell_bps": 3, "capital": 1e5}
    rebuilt = aq.backtest(study.signal(panel), panel, 1, book={"weighting": "optimal"}, costs=costs).returns["net"]
    assert sharpes(page)["test"] == sharpe(rebuilt.reindex(returns.index, fill_value=0)) not in (linear, same_weights)
    assert linear != same_weights
    page.reset.click()
    assert everything(page) == own


def test_a_strategy_that_declined_says_so_above_the_book_that_it_would_have_held(traded):
    before = sharpes(tab(explore(traded), "Strategy"))
    set_params(traded, trade={"min_t": 100})
    trade(traded)
    explorer = explore(traded)
    assert re.match("The strategy declined to trade, and holds nothing.*would have held", said(explorer, "Strategy"))
    assert sharpes(tab(explorer, "Strategy")) == before


def test_a_book_that_never_paid_for_its_costs_trades_once_they_are_lower(traded):
    set_params(traded, costs={"buy_bps": 1000, "sell_bps": 1000})
    trade(traded)
    page = tab(explorer := explore(traded), "Strategy")
    assert "declined" in said(explorer, "Strategy") and "would have held" not in said(explorer, "Strategy")
    assert "held nothing" in everything(page) and "empty" in text(page.holdings.about)
    page.fee.value, page.rebuild.value = 4, True
    assert float(sharpes(page)["test"]) > 0


@pytest.mark.parametrize("case", ["trade.enabled is false", "has no strategy", "format 1"])
def test_without_a_strategy_the_pool_stands_in(traded, tmp_path, case):
    if case == "format 1":
        (traded := shutil.copytree(ROOT / "tests/archive/format-1", tmp_path / "old")).joinpath("dvc.yaml").touch()
    elif case == "has no strategy":
        shutil.rmtree(traded / "results/trade")
    else:
        set_params(traded, trade={"enabled": False})
        trade(traded)
    explorer, pool = explore(traded), aq.open_study(traded).backtest("test", "factors")
    assert case in said(explorer, "Strategy") and "the pool of factors instead" in said(explorer, "Strategy")
    assert sharpes(tab(explorer, "Strategy"))["test"] == f"{pool.summary['sharpe_net']:.2f}"
    assert all(tab(explorer, title) and "stale" not in said(explorer, title) for title in explorer.tabs.titles)


@pytest.mark.parametrize("harm", [lambda it: it[:100], lambda it: it[:-1] + bytes([it[-1] ^ 1])])
def test_a_damaged_book_is_said_to_be(traded, harm):
    (traded / at.BOOK).write_bytes(harm((traded / at.BOOK).read_bytes()))
    assert "book.safetensors is missing or damaged" in said(explore(traded), "Strategy")


def test_a_typed_date_lists_the_holdings_once(finished, monkeypatch):
    holdings, shown = tab(explore(finished), "Strategy").holdings, []
    monkeypatch.setattr(holdings.listing, "show", shown.append)
    times = aq.open_study(finished).backtest("test").weights.index
    friday = times[times.day_of_week == 4][-2]
    for count, days in enumerate([1, 2], 1):  # the second leaves the slider where it is
        holdings.date.value = f"{friday + pd.Timedelta(days=days):%Y-%m-%d}"
        assert (len(shown), holdings.date.value) == (count, f"{friday:%Y-%m-%d}")
