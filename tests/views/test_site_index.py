"""The index must be plain and true whatever the study's ending."""

import json
import shutil
from itertools import islice

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import aqua_kit as aq
from aqua_kit.evidence.publish import publish
from aqua_kit.market import lookahead
from aqua_kit.runtime import folder as at
from aqua_kit.runtime.history import History
from aqua_kit.stages.report import read_report, report
from aqua_kit.stages.trade import trade
from aqua_kit.views import formatting, verdict
from aqua_kit.views.site import Site
from tests.markets import ohlcv
from tests.studies import ROOT, bare_study, finish, set_params


class Index:
    def __init__(self, site):
        self.page = BeautifulSoup((site / "index.html").read_text("utf-8"), "html.parser")
        self.text, self.headline = self.page.main.get_text(), self.page.h1.get_text()
        self.verdict, self.findings = (self.page.select_one(it).get_text() for it in (".verdict", ".findings"))
        self.facts = {it.get_text(): it.find_next("dd").get_text() for it in self.page.select(".facts dt")}
        chart = self.page.select_one(".facts + .chart")
        self.chart = chart and json.loads(chart["data-spec"])

    @property
    def curves(self):
        [points] = self.chart["datasets"].values()
        return pd.DataFrame(points).pivot(index="time", columns="candidate", values="value")


@pytest.fixture
def index_of(monkeypatch):
    """Publishes the index alone."""

    def index(folder, with_report=True):
        if with_report:
            (folder / "results/notebooks").mkdir(exist_ok=True)
            nbformat.write(nbformat.v4.new_notebook(), folder / "results/notebooks/report.ipynb")
        return Index(publish(at.StudyFolder(folder)))

    monkeypatch.setattr(Site, "files", lambda self, redact, every=Site.files: islice(every(self, redact), 1))
    return index


@pytest.fixture
def folder(judged, tmp_path):
    return shutil.copytree(judged, tmp_path / "study", ignore=shutil.ignore_patterns("site"))


def test_it_leads_with_the_verdict_its_market_dates_and_costs_and_the_strategy_s_return(judged):
    index, study = Index(judged / "site"), aq.open_study(judged)
    metrics, days = read_report(at.StudyFolder(judged)), pd.bdate_range("2015-01-01", periods=400).strftime("%Y-%m-%d")
    assert index.headline == verdict.headline(metrics) and "had 1 look" in index.verdict
    assert index.facts["Market"].startswith("12 symbols") and "S0000" in index.facts["Market"]
    assert index.facts["Development"] == f"{days[0]} to {days[319]}"
    assert index.facts["Holdout"] == f"{days[320]} to {days[399]}"
    assert (
        "optimised" in index.facts["Book and costs"] and "5 bps to buy and 7 to sell" in index.facts["Book and costs"]
    )
    assert f"{metrics.strategy.sharpe_net:.2f}" in index.findings
    earned = study.backtest(split="holdout").returns["net"].cumsum()
    assert list(index.curves) == ["strategy"] and earned.abs().max() > 0.001
    assert index.curves["strategy"].tolist() == pytest.approx(earned.tolist(), abs=2e-5)
    assert ("claims no profit" in index.chart["title"]["subtitle"]) != metrics.strategy.profitable
    assert "leak" in index.chart["title"]["subtitle"] and "synthetic" not in index.text
    assert index.page.main.find_all(recursive=False)[-1].get_text().count(metrics.own_trials) == 1


def test_the_verdict_s_warnings_stand_beside_it(judged):
    study = at.StudyFolder(judged)
    warnings = [*verdict.warnings(read_report(study)), *lookahead.warnings(study.seal().quality)]
    shown = Index(judged / "site").verdict
    assert len(warnings) == 2 and all(it in shown for it in warnings)


def test_every_look_is_counted_and_a_withheld_claim_says_why(folder, index_of):
    history = History(at.StudyFolder(folder))
    [look], [search, *_] = history.looks(), history.searches()
    history.add(at.LOOKS, [look.model_copy(update={"name": "other", "candidates": ["other"]})])
    history.add(at.SEARCHES, [search.model_copy(update={"run": "other", "tried": "other", "until": look.last})])
    metrics, index = report(folder).metrics, index_of(folder)
    assert metrics.strategy.withheld and not metrics.claims
    assert index.headline == verdict.headline(metrics) and "2 looks" in index.verdict
    assert "withheld" in index.findings and "claims no profit" in index.chart["title"]["subtitle"]
    assert "is significant" not in index.text and len(history.looks()) == 2


@pytest.mark.parametrize(("settings", "side"), [({"min_t": 1000}, "long_short"), ({"enabled": False}, "long_only")])
def test_with_no_strategy_it_says_why_and_shows_the_candidates_that_were_judged(folder, index_of, settings, side):
    set_params(at.StudyFolder(folder), trade=settings, book={"side": side})
    trade(folder)
    result, index = report(folder), index_of(folder)
    assert index.headline == verdict.headline(result.metrics)
    assert (result.lead.declined if "min_t" in settings else formatting.NO_TRADING) in index.findings
    assert list(index.curves) == ["factors"] and "strategy" not in json.dumps(index.chart)
    assert index.curves["factors"].iloc[-1] == pytest.approx(
        result.judgements["factors"]["holdout"].book.net.sum(), abs=2e-5
    )
    assert ("over the benchmark" in index.chart["title"]["text"]) == (side == "long_only")
    assert "rank-weighted" in index.facts["Book and costs"] and "7 to sell" in index.facts["Book and costs"]


def test_nothing_found_on_a_synthetic_market_has_no_chart_and_no_figure(tmp_path, index_of):
    folder = bare_study(tmp_path / "study", ohlcv(400, 12), mine={"runs": 1, "pipelines": 0})
    (folder / "data/bars.parquet").unlink()
    (folder / "data/market.yaml").write_text("source: synthetic\nsynthetic: {symbols: 8, bars: 400}\n")
    times = aq.read_panel(folder / "data").times.strftime("%Y-%m-%d")
    set_params(at.StudyFolder(folder), splits={"valid": times[200], "test": times[260], "holdout": times[320]})
    assert not finish(folder).metrics.candidates
    index = index_of(folder)
    assert index.headline == "Nothing was found." and "had 1 look" in index.verdict
    assert index.text.strip().startswith(formatting.SYNTHETIC) and index.facts["Market"].startswith("8 synthetic")
    assert index.facts["Factors"].startswith("No factor") and not index.page.select(".chart, table")


def test_before_the_report_it_makes_no_claim(site):
    index = Index(site)
    assert index.headline == "There is no verdict yet." and "no look" in index.verdict
    assert index.chart is None and "has not run" in index.findings
    assert "the search's fixed reference" in index.facts["Book and costs"]


def test_the_question_keeps_the_symbols_and_dates_that_no_model_may_read(tmp_path, index_of):
    search = {"runs": 1, "pipelines": 0, "goal": "Did S0003 lead after 2015-06-01?"}
    folder = bare_study(tmp_path / "study", ohlcv(400, 12), mine=search)
    finish(folder)
    assert index_of(folder).page.select_one(".question").get_text() == f"The question: {search['goal']}"
    set_params(at.StudyFolder(folder), mine={"goal": "Another question"}, trade={"enabled": False})
    (folder / "results/report/metrics.json").unlink()
    (folder / "results/notebooks/report.ipynb").unlink()
    assert "Did [symbol] lead after [date]?" in index_of(folder, False).page.select_one(".question").get_text()


def test_a_report_that_is_not_shown_is_not_denied(folder, index_of):
    (folder / "results/notebooks/report.ipynb").unlink()
    index = index_of(folder, with_report=False)
    assert index.chart is None and "1 look" in index.verdict and "is left out" in index.findings


def test_a_verdict_of_format_1_is_never_shown_and_its_looks_are_counted(tmp_path, index_of):
    folder = shutil.copytree(ROOT / "tests/archive/format-1", tmp_path / "study")
    index = index_of(folder, with_report=False)
    assert index.headline == "This site gives no verdict."
    assert index.chart is None and "an earlier aqua-kit" in index.findings
    assert f"{len((folder / at.LOOKS).read_text().splitlines())} look" in index.verdict
    with pytest.raises(aq.AquaError, match="aqua-kit upgrade"):
        index_of(folder)
