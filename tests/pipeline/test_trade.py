"""The trade stage, its verdict, and the day after."""

import json
import shutil
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.evidence.audit import Audit
from aqua_kit.evidence.differences import in_records
from aqua_kit.evidence.verify import CHECKS, verify
from aqua_kit.market.facts import read_holdings
from aqua_kit.runtime.folder import StudyFolder
from aqua_kit.stages.report import read_report, report
from aqua_kit.stages.seal import seal
from aqua_kit.stages.stage import Stage
from aqua_kit.stages.strategy import Strategy
from aqua_kit.stages.trade import trade
from aqua_kit.study.breaks import check_breaks
from aqua_kit.study.revisions import revisions
from aqua_kit.views import verdict
from tests.markets import ohlcv
from tests.portfolio.loop import traded_by_hand
from tests.studies import bare_study, contents, edit, finish

SYMBOLS, BARS = 24, 900
LONGER = ohlcv(BARS + 60, SYMBOLS, reversal=0.2).eval("volume = volume * 1000")
FRAME = LONGER[: BARS * SYMBOLS]
SETTINGS = {"label": {"horizon": 1}, "trade": {}, "book": {"weighting": "optimal"}}
SETTINGS |= {"mine": {"runs": 1, "pipelines": 6, "in_flight": 3}}


def metrics(folder):
    return json.loads((folder / "results/report/metrics.json").read_bytes())


def reconfigured(folder, **changes):
    params = StudyFolder(folder).params
    blocks = {key: getattr(params, key).model_copy(update=values) for key, values in changes.items()}
    (folder / "params.yaml").write_text(params.model_copy(update=blocks).text(), encoding="utf-8")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = bare_study(tmp_path_factory.mktemp("study"), FRAME, **SETTINGS)
    return folder, finish(folder)


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "study", symlinks=True)


@pytest.fixture(scope="module")
def live(finished):
    panel = aq.read_panel(LONGER)
    return panel, aq.open_study(finished[0]).weights(panel)


def test_the_verdict_is_on_the_strategy_which_takes_the_whole_level(finished):
    stored = metrics(finished[0])
    strategy = stored["strategy"]
    assert (strategy["predictive"], strategy["profitable"], strategy["tests"]) == (True, True, 1)
    assert stored["factors"].keys() & stored["model"].keys() <= strategy.keys()
    assert strategy["plain"]["sharpe_net"] > 0
    assert "costs.capital is not set" in strategy["costs_are_linear"]


def test_the_other_candidates_claim_no_more_than_the_strategy(finished):
    judged = finished[1].metrics
    assert judged.factors.profitable
    for key, claims in {"net_p_value": ["strategy predictive", "factors predictive"], "gross_p_value": []}.items():
        unlucky = judged.model_copy(update={"strategy": judged.strategy.model_copy(update={key: 0.2})})
        assert unlucky.allowing_for(judged.history).claims == claims


def test_a_plain_loop_over_the_weights_gives_the_reported_sharpe(finished, live):
    panel, weights = live
    start = StudyFolder(finished[0]).params.splits.holdout
    net = traded_by_hand(weights, panel)["net"][:BARS][start:]
    sharpe = net.mean() / net.std() * finished[1].seal.calendar.bars_per_year ** 0.5
    assert sharpe == pytest.approx(metrics(finished[0])["strategy"]["sharpe_net"], abs=1e-4)
    result = aq.open_study(finished[0]).backtest("holdout")
    np.testing.assert_allclose(result.returns["net"], net, atol=1e-7)


def test_cutting_off_later_bars_changes_no_earlier_weight(finished, live):
    early = aq.open_study(finished[0]).weights(aq.read_panel(LONGER[: 803 * SYMBOLS]))
    assert early.iloc[-1].abs().sum() > 0.5
    pd.testing.assert_frame_equal(early, live[1][:803], check_exact=True)


def test_noise_in_the_holdout_leaves_the_recipe_unchanged_to_the_byte(finished, tmp_path):
    edge = BARS * 4 // 5 * SYMBOLS
    noisy = pd.concat([FRAME[:edge], ohlcv(BARS, SYMBOLS, seed=7)[edge:]]).sample(frac=1, random_state=0)
    finish(other := bare_study(tmp_path, noisy, workers=1, **SETTINGS))
    assert contents(other / "results/trade") == contents(finished[0] / "results/trade")
    assert not metrics(other)["strategy"]["predictive"]


def test_the_committees_tables_add_up(finished):
    result = finished[1]
    tables, book = result.analysis.tables, result.judgements["strategy"]["holdout"].book
    annual = book.annual(book.gross)
    assert tables["years"]["net"].sum() == pytest.approx(book.net.sum())
    np.testing.assert_allclose(tables["legs"].sum(axis=1), book.gross, atol=1e-6)
    assert [tables[name]["return"].sum() for name in ("styles", "inputs")] == pytest.approx([annual] * 2, rel=1e-4)
    unchanged = [tables["costs"]["sharpe_net"][5], tables["delays"]["sharpe_net"][1]]
    assert unchanged == pytest.approx([book.sharpe_net] * 2, rel=1e-12)
    # The planted move is undone two bars later, so a longer delay earns none of it.
    assert tables["delays"]["sharpe_net"][2] < 2 < book.sharpe_net
    assert book.sharpe_net > tables["capitals"]["sharpe_net"].iloc[0]
    assert tables["capitals"]["annual_return_net"].is_monotonic_decreasing
    shown = Stage("report", result).show("summary").bundle["text/plain"]
    assert shown.startswith("The strategy predicted returns on the holdout, and made money after costs.")


@pytest.mark.parametrize("side", ["long_short", "long_only"])
def test_with_no_edge_after_costs_it_declines_and_the_others_share_the_level(folder, side):
    reconfigured(folder, costs={"buy_bps": 200.0, "sell_bps": 200.0}, book={"side": side})
    result = finish(folder)
    strategy, weights = result.metrics.strategy, aq.open_study(folder).weights(aq.read_panel(FRAME))
    assert (strategy.frozen, strategy.predictive, strategy.sharpe_net) == (0, False, None)
    assert strategy.declined.startswith("Before the holdout")
    with pytest.warns(UserWarning, match="declined to trade, so its target is"):
        orders = aq.open_study(folder).orders(aq.read_panel(FRAME), {}, capital=1e6)
    assert len(orders) == (side == "long_only") * SYMBOLS
    assert weights.iloc[-1].tolist() == pytest.approx([(side == "long_only") / SYMBOLS] * SYMBOLS)
    assert (result.metrics.factors.predictive, result.metrics.factors.profitable) == (True, False)
    shown = Stage("report", result)
    assert strategy.declined in shown.show("summary").bundle["text/plain"]
    assert all("does not trade" in shown.show(it).bundle["text/plain"] for it in ("years", "book", "attribution"))


def test_limits_that_cannot_be_met_are_refused_before_any_work(tmp_path):
    with pytest.raises(aq.AquaError, match="book.max_position 0.01 on 24 symbols"):
        aq.init_study(tmp_path / "study", data=FRAME, settings={"book.max_position": 0.01})
    assert not (tmp_path / "study").exists()


def test_a_book_that_stood_aside_on_the_whole_holdout_says_why(folder):
    study = StudyFolder(folder)
    metrics, seal = read_report(study), study.seal()
    idle = metrics.strategy.model_copy(update={"sharpe_gross": None, "sharpe_net": None})
    for strategy, said in ((metrics.strategy, False), (idle, True)):
        shown = verdict.summary(
            metrics.model_copy(update={"strategy": strategy}), seal, Strategy.read(study, seal).frozen
        )
        assert ("takes no position" in shown.bundle["text/plain"]) is said


def test_the_strategy_s_verdict_is_held_to_the_same_digits_as_the_others():
    assert any(in_records({"strategy": {"net_p_value": 0.04}}, {"strategy": {"net_p_value": 0.055}}))


@pytest.mark.parametrize(
    ("keys", "to"),
    [
        (("strategy", "sharpe_net"), lambda it: it + 0.6),
        (("strategy", "profitable"), lambda it: not it),
        (("strategy", "trials"), lambda it: it - 1),
        (("factors", "sharpe_net"), lambda it: it + 0.01),
    ],
)
def test_a_claim_of_another_cpu_excuses_only_small_differences_and_is_never_ok(folder, keys, to):
    path, audit = folder / "results/report/metrics.json", Audit(StudyFolder(folder))
    edit(path, "strategy", "sharpe_gross", to=lambda it: it + 0.01)
    with pytest.raises(aq.AquaError, match="strategy.sharpe_gross is"):
        CHECKS["report"](audit)
    edit(path, "strategy", "fingerprint", to=lambda it: it[::-1])
    text, status = CHECKS["report"](audit)
    assert status == "unchecked" and "strategy.sharpe_gross is" in text
    edit(path, *keys, to=to)
    with pytest.raises(aq.AquaError, match=f"{'.'.join(keys)} is"):
        CHECKS["report"](audit)


def test_verify_covers_the_recipe_and_its_figures(folder):
    assert any(line.startswith("ok strategy") for line in verify(StudyFolder(folder)))
    path = folder / "results/trade/metrics.json"
    stored = json.loads(path.read_bytes())
    stored["test"]["sharpe_net"] += 1
    path.write_text(json.dumps(stored))
    with pytest.raises(aq.AquaError, match="FAILED strategy: results/trade/metrics.json: test.sharpe_net"):
        list(verify(StudyFolder(folder)))


def test_bars_appended_after_the_verdict_are_live_and_no_look(folder, finished):
    LONGER.to_parquet(folder / "data/bars.parquet")
    seal(folder)
    trade(folder)
    report(folder)
    assert contents(folder / "results") == contents(finished[0] / "results")
    assert (folder / "looks.jsonl").read_bytes() == (finished[0] / "looks.jsonl").read_bytes()

    reconfigured(folder, splits={"live": "2100-01-01"})
    seal(folder)
    assert report(folder).metrics.history.looks == 2


def test_orders_from_the_held_book_lead_to_the_next_row_of_weights(finished, live):
    (panel, weights), capital = live, 1e7
    prices = panel["close"].astype(float)
    held = (weights.iloc[-2] * capital / prices.iloc[-2]).round(-1) + 3
    orders = aq.open_study(finished[0]).orders(panel, held, capital=capital, lot=10)
    after = (held + orders["shares"].reindex(held.index, fill_value=0)) * prices.iloc[-1] / capital
    assert ((after - weights.iloc[-1]).abs() <= 10 * prices.iloc[-1] / capital).all()
    assert ((orders["shares"] % 10 == 0) | (orders["shares"] == -orders["held"])).all()
    assert (orders["cost"] >= orders["value"].abs() * 4.99e-4).all()
    assert orders["cost"].sum() > orders["value"].abs().sum() * 5.1e-4, "impact is expected too"


@pytest.mark.parametrize(
    ("bars", "holdings", "options", "message"),
    [
        (slice(0, 850), {}, {}, "stale: they end on 2018-04-04"),
        (slice(None), {}, {"as_of": "2019-01-01"}, "stale: .* it is 2019-01-01"),
        (slice(None), {}, {"as_of": "2018-01-01"}, "after as_of, 2018-01-01"),
        *((slice(None), {}, {"as_of": it}, "should be a date") for it in ("", "soon", "06/09/2018", "2018-19-01")),
        (slice(800, None), {}, {}, "Too little history: .* since 2015-01-01"),
        (slice(None), {"S001": 5}, {}, "S001, which the bars lack. Did you mean"),
        (slice(None), {"S0001": "many"}, {}, "should be a number of shares"),
        (slice(None), {}, {"capital": 0}, "capital is 0"),
    ],
)
def test_orders_refuse_what_would_be_another_book(finished, live, bars, holdings, options, message):
    with pytest.raises(aq.AquaError, match=message):
        aq.open_study(finished[0]).orders(live[0].bars(bars.start or 0, bars.stop), holdings, **options)


def test_a_download_whose_prices_are_rescaled_gives_the_same_orders_in_new_shares(finished, live):
    study, ratio = aq.open_study(finished[0]), np.where(LONGER["symbol"] == "S0001", 4, 1)
    prices = {name: LONGER[name] / ratio for name in ("open", "high", "low", "close")}
    listing = LONGER[LONGER["symbol"] == "S0002"][BARS:].assign(symbol="NEW")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        before = study.orders(live[0], {}, as_of=live[0].times[-1])
        after = study.orders(aq.read_panel(LONGER.assign(**prices, volume=LONGER["volume"] * ratio)), {})
    assert after.loc["S0001", "shares"] == pytest.approx(4 * before.loc["S0001", "shares"], abs=4)
    assert after["target_weight"].tolist() == pytest.approx(before["target_weight"].tolist(), abs=1e-5)
    assert before["price"].tolist() == [float(f"{it:.7g}") for it in before["price"]]
    assert not list(revisions(aq.read_panel(pd.concat([LONGER, listing])), aq.read_panel(FRAME)))


_DAY, _S3 = LONGER["timestamp"], LONGER["symbol"] == "S0003"


@pytest.mark.parametrize(
    ("bars", "found"),
    [
        (pd.concat([LONGER[:SYMBOLS].assign(timestamp=pd.Timestamp("2014-12-31")), LONGER]), "starts on 2014-12-31"),
        (LONGER[~_S3], "it lacks S0003"),
        (LONGER.replace({"symbol": {"S0003": "NEW"}}), "it lacks S0003; it adds the history of NEW"),
        (LONGER[_DAY != "2016-03-01"], "it lacks 1 bar, from 2016-03-01"),
        (LONGER.assign(close=LONGER["close"].mask(_S3 & (_DAY == "2016-03-01"), 9)), "returns of S0003 on 2016-03-01"),
        (LONGER.assign(timestamp=_DAY.dt.tz_localize("Asia/Tokyo")), "time zone is Asia/Tokyo"),
    ],
)
def test_each_way_in_which_a_download_has_another_past_is_named(bars, found):
    assert found in "; ".join(revisions(aq.read_panel(bars), aq.read_panel(FRAME)))


def test_a_panel_read_without_the_study_s_card_is_named(live):
    panel, own = live[0], aq.read_panel(FRAME, price_limit=0.1)
    members = own.universe.copy()
    members[:, 2] = False
    own = replace(own, universe=members, sectors=("Banks", *own.sectors[1:]))
    assert list(revisions(panel, own)) == [
        "it changes the sector of S0000",
        "it changes the membership of the universe of S0002 on 2015-01-02",
        "it has no price limits",
    ]


def test_orders_warn_of_another_past_and_of_lots_too_large(finished):
    with pytest.warns(UserWarning) as caught:
        aq.open_study(finished[0]).orders(aq.read_panel(LONGER[~_S3]), {}, capital=2e4, lot=100)
    said = " ".join(str(it.message) for it in caught)
    assert "it lacks S0003" in said and "In lots of 100" in said


def _split(ratio, surge=1):
    """S0003 as it traded, with a split on 2018-08-01, when `surge` times the usual value changed hands."""
    ex_date, scale = _S3 & (_DAY == "2018-08-01"), np.where(_S3 & (_DAY >= "2018-08-01"), ratio, 1)
    prices = {name: LONGER[name] / scale for name in ("open", "high", "low", "close")}
    return LONGER.assign(**prices, volume=LONGER["volume"] * scale * np.where(ex_date, surge, 1))


@pytest.mark.parametrize(
    "ask",
    [lambda study, panel, **options: study.orders(panel, {}, **options), aq.Study.monitor],
    ids=["orders", "live"],
)
@pytest.mark.parametrize(
    ("bars", "says"),
    [
        *((_split(ratio), r"as at a split: S0003 by [-+]\d+% on 2018-08-01\.") for ratio in (1.5, 2, 10, 50, 0.1)),
        (LONGER[~_DAY.between("2018-07-25", "2018-07-31")], "no bars between 2018-07-24 and 2018-08-01"),
    ],
)
def test_a_split_or_a_gap_in_the_new_bars_is_refused(finished, ask, bars, says):
    for checked in (None, "2018-07-31"):
        with pytest.raises(aq.AquaError, match=says):
            ask(aq.open_study(finished[0]), aq.read_panel(bars), checked_until=checked)


@pytest.mark.parametrize("ask", [aq.Study.signal, aq.Study.weights, aq.Study.decay])
def test_research_on_new_bars_names_a_likely_split(finished, ask):
    with pytest.warns(UserWarning, match=r"as at a split: S0003 by -\d+% on 2018-08-01\.") as caught:
        ask(aq.open_study(finished[0]), aq.read_panel(_split(2)))
    assert caught[-1].filename == __file__


def test_a_split_that_is_declared_gives_the_same_book_and_a_move_that_is_vouched_for_is_traded(finished, live):
    study, bars = aq.open_study(finished[0]), _split(2)
    declared = aq.read_panel(bars.assign(split_ratio=np.where(_S3 & (_DAY == "2018-08-01"), 2, 1)))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        same = study.orders(declared, {})["target_weight"]
        study.signal(declared)
        real = study.orders(aq.read_panel(bars), {}, checked_until="2018-08-01")["target_weight"]
    assert same.tolist() == pytest.approx(live[1].iloc[-1][same.index].tolist(), abs=1e-5)
    assert real["S0003"] != pytest.approx(same["S0003"], abs=1e-4)


def test_a_gap_that_is_vouched_for_excuses_no_later_one():
    panel = aq.read_panel(LONGER[~_DAY.between("2018-07-01", "2018-07-20") & ~_DAY.between("2018-08-06", "2018-08-10")])
    with pytest.raises(aq.AquaError, match="between 2018-08-03 and 2018-08-13, which"):
        check_breaks(panel, BARS, panel.times.get_loc("2018-07-23") + 1)


@pytest.mark.parametrize("bars", [_split(2, surge=50), _split(2)[~(_S3 & _DAY.between("2018-07-15", "2018-07-31"))]])
def test_a_jump_on_heavy_trading_or_after_a_halt_may_be_real(bars):
    with pytest.warns(UserWarning, match="read as returns: S0003 by -.* on 2018-08-01"):
        check_breaks(aq.read_panel(bars), BARS)


@pytest.mark.parametrize("ask", [lambda study, panel: study.orders(panel, {}), aq.Study.monitor])
def test_another_market_gets_no_orders_and_no_monitoring(finished, ask):
    with pytest.raises(aq.AquaError, match="none of the study's symbols"):
        ask(aq.open_study(finished[0]), aq.read_panel(LONGER.assign(symbol="X" + LONGER["symbol"])))


def test_a_lone_symbol_is_known_by_its_past_whatever_its_file_is_called(tmp_path):
    finish(folder := bare_study(tmp_path / "study", FRAME[FRAME["symbol"] == "S0003"], **SETTINGS))
    study, same, other = aq.open_study(folder), LONGER[_S3], LONGER[LONGER["symbol"] == "S0004"]
    renamed = study.orders(aq.read_panel(same.assign(symbol="latest")), {"S0003": 5})
    assert renamed.equals(study.orders(aq.read_panel(same), {"S0003": 5}))
    with pytest.raises(aq.AquaError, match="none of the study's symbols"):
        study.orders(aq.read_panel(other.assign(symbol="latest")), {})


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Ticker,Quantity,Side\nA,100,Long\nB,-50,Short\n", {"A": 100, "B": -50}),
        ("symbol,shares,name\nS,100,S\nB,50,Barnes\n", {"S": 100, "B": 50}),
        ("Ticker,Quantity,Side\nA,100,Long\nB,50,Short\n", "row 3, column side: 'Short' marks a short"),
        ("symbol,shares,long/short\nA,100,\nB,50,S\n", "marks a short"),
        ("symbol;shares\nA;1.200\n", "is ambiguous"),
        ("symbol,shares,price,value,cost,held,target_weight,note\nA,5,2,10,0,95,0.1,\n", "is a list of orders"),
    ],
)
def test_holdings_are_read_as_they_were_meant_or_refused(tmp_path, text, read):
    (path := tmp_path / "held.csv").write_text(text)
    if isinstance(read, dict):
        assert read_holdings(path).to_dict() == read
    else:
        with pytest.raises(aq.AquaError, match=read):
            read_holdings(path)


def test_orders_refuse_a_universe_that_has_run_out(finished, live):
    members = live[0].universe.copy()
    members[-1] = False
    with pytest.raises(aq.AquaError, match="universe has no member"):
        aq.open_study(finished[0]).orders(replace(live[0], universe=members), {}, capital=1e6)


def test_monitor_tells_live_bars_like_the_holdout_from_an_edge_that_has_turned(finished, live):
    study = aq.open_study(finished[0])
    usual = study.monitor(live[0])
    assert usual["live_bars"].iloc[0] == 60
    assert not usual.loc[["ic", "annual_return_net"], "unusual"].any()
    later = ohlcv(BARS + 60, SYMBOLS, seed=3, reversal=-0.2)[(BARS - 1) * SYMBOLS :]
    scale = np.tile(FRAME["close"].to_numpy()[-SYMBOLS:] / later["close"].to_numpy()[:SYMBOLS], 61)
    later = later.assign(**{name: later[name] * scale for name in ("open", "high", "low", "close")})[SYMBOLS:]
    turned = study.monitor(aq.read_panel(pd.concat([FRAME, later])))
    assert turned.loc[["ic", "annual_return_net"], "unusual"].all()
    with pytest.raises(aq.AquaError, match="no bar after the holdout"):
        study.monitor(aq.read_panel(FRAME))


def test_the_commands_read_files_and_write_text_that_a_spreadsheet_can_open(folder, tmp_path, monkeypatch, capsys):
    LONGER.rename(columns={"close": "mark"}).to_parquet(tmp_path / "latest.parquet")
    (folder / "data/market.yaml").write_text("columns: {close: mark}")  # --data is read with the study's card
    (tmp_path / "held.csv").write_bytes(b'\xef\xbb\xbfSymbol;Shares\r\nS0001;"250"\r\nS0002;-40\r\n')
    monkeypatch.chdir(folder)
    data = ["--data", str(tmp_path / "latest.parquet")]
    app(["orders", *data, "--holdings", str(tmp_path / "held.csv"), "--capital", "1e6"], standalone_mode=False)
    header, *rows = capsys.readouterr().out.splitlines()
    assert header == "symbol,shares,price,value,cost,held,target_weight,note"
    assert [row.split(",")[5] for row in rows if row.startswith(("S0001", "S0002"))] == ["250", "-40"]
    app(["monitor", *data], standalone_mode=False)
    assert "60 live bars" in capsys.readouterr().out
