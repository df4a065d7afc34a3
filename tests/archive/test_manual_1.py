"""The first release's manual: its commands, calls and keys must still work. `test_upgrade.py` has its result keys."""

import shlex
from pathlib import Path

import pytest
from typer.main import get_command

import aqua_kit as aq
from aqua_kit.cli import app
from aqua_kit.market.card import Card
from aqua_kit.runtime.params import Params
from aqua_kit.storage import parse_yaml, read_yaml, validated
from aqua_kit.study.upgrade import release_file
from tests.markets import ohlcv

ARCHIVE = Path(__file__).parent / "format-1"
COMMANDS = """
init ../my-study --data bars.parquet --set label.horizon=10 --set data.universe=csi300
inspect bars.csv --set data.sectors=sectors.csv
eval "-ts_sum(returns, 5)"
eval close --data bars.csv --set label.horizon=1
verify
verify my-study
publish my-study
run seal
fetch package
fetch binance perps BTCUSDT ETHUSDT --start 2024-01-01 --end 2024-12-31 --interval 1d --market spot --no-extras --url x
brain simulate "-ts_sum(returns, 5)" --set mine.brain.decay=4
brain simulate f12 --remote
brain export "rank(-returns) * (volume > adv20)"
brain export
brain check ALPHA
brain submit ALPHA
"""
CARD = """
format: 1
source: bars_1min.parquet
checksum: null
columns: {close: PX_LAST}
ignore: [Remarks]
encoding: gbk
decimal: ","
date_format: "%d/%m/%Y"
timezone: Asia/Shanghai
stamps: close
sessions: [09:30-11:30, 13:00-15:00]
resample: 30min
min_coverage: 0.33
sectors: sectors.csv
universe: members.csv
price_limit: {"SH688*": 0.2, "*": 0.1}
lags: {short_interest: 2d}
extras:
  filings: {source: filings.csv, columns: {timestamp: filed}, lag: 1d, expires: 200d, timezone: UTC}
  vix: {source: vix.csv, layout: market, columns: {vix: Close}, lag: 0}
  paid: {source: paid.csv, layout: wide, lag: 0, sum: true}
"""
SETTINGS = """
workers: tcp://127.0.0.1:8786
book: {weighting: quantile, quantile: 0.1, side: long_only, holding: 3, max_stale: 5}
costs: {borrow_bps: 50, funding: funding_paid}
mine:
  events: {squeeze: "basis < -0.001"}
  objective: brain_local
  reward: held
  libraries: [alpha158, alpha101]
  roles: {plan: policy, propose: hosted, review: policy}
  brain: {decay: 4, fields: {call_iv: implied_volatility_call_180}}
train:
  start: {sampler.history: 64}
  diffs:
    - {arch.multi_resolution.fine.block: [sequence_mixer/state_space]}
    - {loss: [spearman_ic, huber_csz], optim.lr: 0.002}
  baselines: [features, ridge, lightgbm, lstm, xlstm, gru]
llm: {models: {hosted: {url: "https://api.example.com/v1", model: NAME, key_env: MY_API_KEY}}, max_calls: 0}
"""
METRICS = "rank_ic ic timing_ic ts_ic ts_rank_ic r2 sharpe_gross sharpe_net turnover fitness"
TABLES = {
    "ic": "ic",
    "horizons": "ic t low high",
    "months": "ic bars",
    "quantiles": "return t low high",
    "quantile_returns": "",
    "turnover": "book top bottom",
    "returns": "gross net drawdown",
    "costs": "sharpe_net",
    "sectors": "ic t low high symbols weight",
    "styles": "correlation",
}
SUMMARY = (
    "ic ic_t ic_low ic_high remainder_ic remainder_ic_t remainder_ic_low remainder_ic_high ic_positive coverage "
    "sharpe_gross sharpe_net annual_return_net max_drawdown turnover break_even_bps style_share style_share_by_chance"
)


@pytest.mark.parametrize("line", COMMANDS.strip().splitlines())
def test_its_commands_parse(line):
    command, words = get_command(app), shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert not command.make_context("aqua-kit", words).args


def test_its_keys_are_read():
    defaults = parse_yaml(read_yaml(release_file(1))["files"]["params.yaml"], "params.yaml")
    kept = {"objective": "ic", "pipelines": 40, "widening": 3}  # a new study has others, as the changelog says
    assert validated(Params, defaults, "params.yaml").mine == Params.model_fields["mine"].default.model_copy(
        update=kept
    )
    assert validated(Params, defaults | parse_yaml(SETTINGS, "params.yaml"), "params.yaml").book.holding == 3
    assert validated(Card, parse_yaml(CARD, "market.yaml"), "market.yaml").extras.keys() == {"filings", "vix", "paid"}


def test_its_calls_on_a_panel():
    frame = ohlcv(330, 12, reversal=0.2)
    panel = aq.read_panel(frame.assign(sector=frame["symbol"].lt("S0006").map({True: "A", False: "B"})))
    assert isinstance(panel, aq.Panel) and "close" in panel.fields
    assert aq.compute("rank(-ts_sum(returns, 5))", panel).shape == panel["close"].shape == (330, 12)
    assert (len(panel.times), len(panel.symbols)) == (330, 12)
    terms = {"horizon": 5, "delay": 1, "price": "close", "overnight": False, "cost_bps": 3}
    scores = aq.score(["-returns", "ts_corr(close, volume, 20)"], panel, metrics=METRICS.split(), **terms)
    assert list(scores.columns) == METRICS.split() and scores.loc["-returns"].notna().all()
    sheet = aq.tear_sheet("rank(-ts_delta(close, 5))", panel, quantiles=3, horizons=[2], **terms)
    assert all({*columns.split()} <= {*sheet.tables[name]} for name, columns in TABLES.items())
    assert {*SUMMARY.split()} <= {*sheet.summary.keys()} and not sheet.notes


@pytest.mark.parametrize("candidate", ["factors", "model", "portfolios"])
def test_its_calls_on_a_study(candidate):
    study, panel = aq.open_study(ARCHIVE), aq.read_panel(ohlcv(400, 9))
    assert study.signal(panel, candidate).shape == study.weights(panel, candidate).shape == (400, 9)
    assert list(study.decay(panel, candidate).index) == ["holdout", "since", "change"]


def test_a_study_with_no_strategy_gives_its_factors():
    study, panel = aq.open_study(ARCHIVE), aq.read_panel(ARCHIVE / "data")
    assert study.signal(panel).equals(study.signal(panel, "factors"))
    assert study.weights(panel).equals(study.weights(panel, "factors"))
