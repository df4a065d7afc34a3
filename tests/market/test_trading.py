"""Which bars can be traded, and at which prices an order fails."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from aqua_kit.market.quality import quality_report
from aqua_kit.market.reading.reader import read_market
from aqua_kit.sandbox.store import BARS, SEAL, Seal, open_store
from aqua_kit.storage import file_digest, read_record
from tests.market.reading import column
from tests.markets import long_frame, panel_of, walk

NAN = np.nan


def findings(frame, start=0):
    market = read_market(frame)
    return {it.check: it.examples for it in quality_report(market.rows, market.rules(), market.panel(), start)}


def at_limits(panel):
    """1 where a buy fails, and -1 where a sell does."""
    (lower, upper), close = panel.limits, panel.grid("close")
    return ((close >= upper).astype(int) - (close <= lower)).T.tolist()


@pytest.mark.parametrize("none", [0, NAN])
def test_a_symbol_that_never_has_volume_trades(none):
    close, volume = walk(12, 3), np.ones((12, 3))
    close[:, 2], volume[:, 1:] = 7, none
    assert panel_of(close=close, volume=volume).traded.all(axis=0).tolist() == [True, True, False]
    assert panel_of(close=close, volume=np.full_like(close, none)).traded.all()


def test_a_history_from_before_volume_was_reported_trades():
    assert panel_of(close=walk(9, 1), volume=[0] * 7 + [1, 0]).traded[:, 0].tolist() == [0] * 5 + [1, 1, 1, 0]


def test_a_symbol_at_its_last_price_with_no_volume_leaves_the_universe_until_it_trades():
    close, volume = walk(30, 6), np.ones((30, 6))
    close[10:, 0], volume[10:, 0] = close[9, 0], 0
    close[10:20, 1], volume[10:20, 1] = close[9, 1], 0
    panel = panel_of(close=close, volume=volume)
    assert panel.universe[:, :2].T.tolist() == [[1] * 14 + [0] * 16, [1] * 14 + [0] * 6 + [1] * 10]
    assert (panel_of(close=close[:16], volume=volume[:16]).universe == panel.universe[:16]).all()
    report = findings(long_frame(close=close, volume=volume))
    assert (report["early ends"], report["halts"][0]) == (["S0000 2015-01-14"], "S0001 2015-01-15")


def test_a_return_after_a_halt_starts_from_the_last_close():
    assert column(panel_of(close=[10, NAN, NAN, 8], volume=[1, 0, 0, 1]), "returns") == [None, None, None, -0.2]


def test_limits_are_rounded_half_up_to_the_cent_at_every_price():
    cents = np.arange(50, 60_000, 7)
    up, down = (cents * 110 + 50) // 100, (cents * 90 + 50) // 100
    for factor in (1, 3.14159):
        for second, expected in [(up, 1), (up - 1, 0), (down, -1), (down + 1, 0)]:
            close = (np.array([cents, second])[:, ::9] / 100 * factor).astype(np.float32)
            panel = panel_of(card={"price_limit": 0.1}, close=close, factor=np.full_like(close, factor))
            assert {it[1] for it in at_limits(panel)} == {expected}


@pytest.mark.parametrize("action", [{"dividend": [0, 2, 0]}, {"pre_close": [20, 18, 19.8]}])
def test_the_limit_on_an_ex_date_is_about_the_reference_price(action):
    card = {"price_limit": 0.1, "adjustments": {"dividends": "apply"}}
    assert at_limits(panel_of(card=card, close=[20, 19.8, 21.78], **action)) == [[0, 1, 1]]


def test_a_limit_changes_by_date_and_symbol():
    rules = [{"symbols": "S0001", "since": "2015-01-05", "limit": 0.2}, {"limit": 0.1}]
    close = np.array([[10, 11, 12.1, 14.52]] * 2).T
    assert at_limits(panel_of(card={"price_limit": rules}, close=close)) == [[0, 1, 1, 1], [0, 1, 0, 1]]


def test_a_larger_tick_keeps_the_limit_inside_the_band():
    prices = [*np.arange(10_000, 13_000, 50), 12_950, 13_850]  # 7% up is 13,856.5
    assert at_limits(panel_of(card={"price_limit": 0.07}, close=prices))[0][-2:] == [0, 1]
    assert at_limits(panel_of(card={"price_limit": [{"limit": 0.07, "tick": 50}]}, close=prices[-2:])) == [[0, 1]]


def test_intraday_limits_are_about_the_previous_day():
    times = pd.DatetimeIndex([f"2024-03-0{day} {hour}:00" for day in (4, 5) for hour in (10, 11, 12, 13)])
    close = [9, 9.9, 10, 10, 10.5, 11, 10.99, 11]
    assert at_limits(panel_of(times, {"price_limit": 0.1}, close=close)) == [[0, 0, 0, 0, 0, 1, 0, 1]]
    assert at_limits(panel_of(times, {"price_limit": 0.1, "resample": "2h"}, close=close)) == [[0, 0, 1, 1]]


def test_a_files_own_limits_are_used():
    limits = {"high_limit": [11, 10.5, 5.51], "low_limit": [9, 9.5, 4.99]}
    assert at_limits(panel_of(close=[10, 10.5, 4.99], adj_factor=[1, 1, 2], **limits)) == [[0, 1, -1]]
    assert panel_of(close=[10, 11], limit_up=[0, 1], limit_down=[0, 0]).limits is None


def test_bad_ticks_are_named_worst_first_and_from_a_bar_on():
    close = walk(60, 6)
    close[10, 0] *= 1.6
    close[40, 1] /= 100
    close[45:, 2] *= 0.4
    frame = long_frame(close=close)
    crash = {"extreme moves": ["S0002 2015-03-05"]}
    assert findings(frame) == {"bad ticks": ["S0001 2015-02-26", "S0000 2015-01-15"]} | crash
    assert findings(frame, start=40) == {"bad ticks": ["S0001 2015-02-26"]} | crash


def test_a_store_of_format_1_gets_its_trades_and_limits(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "archive/format-1/results/development", tmp_path / "store")
    close, volume = np.array([[[10], [10.99], [11]], [[1], [1], [0]]], np.float32)
    times = np.arange(3) * 86_400 * 10**6
    save_file({"field/close": close, "field/volume": volume, "times": times, "universe": close > 0}, folder / BARS)
    keys = {"bars": file_digest(folder / BARS), "symbols": ("A",), "sectors": (None,), "price_limits": (0.1,)}
    seal = read_record(folder / SEAL, Seal).model_copy(update=keys)
    seal = seal.model_copy(update={"hash": seal.content_hash()})
    (folder / SEAL).write_text(seal.model_dump_json(exclude_unset=True))
    store = open_store(folder)
    assert (store.seal.format, store.seal.hash) == (1, seal.hash)
    assert (store.panel.traded[:, 0].tolist(), at_limits(store.panel)) == ([True, True, False], [[0, 1, 0]])
