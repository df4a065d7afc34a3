"""Small invented inputs of the kinds that real data has, each with the value that is right for it."""

import re
from pathlib import Path

import numpy as np
import pytest

import aqua_kit as aq
from tests.market.reading import column

INPUTS = Path(__file__).parent / "inputs"
THREE_DAYS = ["2024-03-04", "2024-03-05", "2024-03-06"]


def read(name, **card):
    [path] = (it for it in INPUTS.iterdir() if it.stem == name)
    return aq.read_panel(path, **card)


def dates(panel):
    return panel.times.strftime("%Y-%m-%d").tolist()


def earned(panel):
    """The gross return by bar of the book that ranks on the field `sig`."""
    return aq.tear_sheet("sig", panel, horizon=1, cost_bps=0).tables["returns"]["gross"]


def near(value):
    return pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "card", "closes"),
    [
        ("bloomberg_dates", {}, [10.1, 10.2, 10.3]),
        ("crsp_letter_codes", {}, [10.1, 10.2, 10.3]),
        ("crsp_letter_codes", {"columns": {"close": "PRC"}}, [10.1, 10.2, 10.3]),
        ("crsp_negative_prc", {}, [10, 10.25, 10.5]),
        ("crsp_negative_prc", {"columns": {"close": "PRC"}}, [10, 10.25, 10.5]),
        ("feather", {}, [10, 11, 12]),
        ("hive_by_date", {}, [10, 11, 12]),
        ("mt4_headerless", {}, [10.1, 10.2, 10.3]),
        ("nse_series", {}, [10.1, 10.2, 10.3]),
        ("repeated_indicator", {"ignore": ["EMA"]}, [10.1, 10.2, 10.3]),
        ("tdx_header", {"encoding": "gbk"}, [10.1, 10.2, 10.3]),
        ("upper_month", {}, [10.1, 10.2, 10.3]),
        ("yfinance_blank_corner", {}, [10.1, 10.2, 10.3]),
    ],
)
def test_an_ordinary_file_gives_its_dates_and_closes(name, card, closes):
    panel = read(name, **card)
    assert (dates(panel), column(panel, "close")) == (THREE_DAYS, near(closes))


@pytest.mark.parametrize("card", [{}, {"columns": {"close": "PRC"}}])
def test_a_ticker_that_passes_to_another_company_joins_no_histories(card):
    panel = read("permno_ticker", **card)
    assert panel.symbols == ("501", "502", "503")
    assert np.nanmax(panel["returns"].abs()) == near(0.02)


@pytest.mark.parametrize("card", [{}, {"columns": {"timestamp": "Data"}}])
def test_one_instruments_fields_in_portuguese_are_no_symbols(card):
    panel = read("fields_as_symbols", **card)
    assert (len(panel.symbols), column(panel, "close")) == (1, [33.5, 34.5, 35.5])


def test_day_numbers_from_sas_count_from_1960():
    assert dates(read("sas_day_numbers"))[:3] == THREE_DAYS


def test_a_split_that_the_files_returns_allow_for_earns_nothing():
    assert earned(read("returns_ignored"))["2024-03-07"] == near(0)


def test_every_label_that_spans_a_delisting_holds_the_fall():
    # The best of six by signal is the worst by return, and the rest are in order: 1 - 6 * 30 / 210.
    ics = aq.tear_sheet("sig", read("delisting_label"), horizon=3).tables["ic"]["ic"]
    assert ics.iloc[:3].tolist() == near([1 / 7] * 3)


def test_a_holding_that_is_halted_for_long_takes_its_reopening_move():
    # It falls by 80%, and the highest of six ranks has a weight of 5/18.
    assert earned(read("long_halt")).sum() == near(-0.8 * 5 / 18)


def test_a_price_limit_rounded_to_the_cent_stops_a_buy():
    # 1.69 is only 9.7% above 1.54, but it is the limit.
    assert earned(read("limit_cheap_stock", price_limit=0.1))["2024-03-06"] == near(0)


def test_prices_adjusted_by_subtraction_give_no_wrong_return():
    try:
        panel = read("subtracted_prices")
    except aq.AquaError as error:
        refusal = str(error).replace("subtracted_prices", "")
    else:
        refusal = None
        assert np.nanmax(panel["returns"].abs()) == near(20.4 / 20.1 - 1)
    assert refusal is None or re.search("subtract|additive|difference", refusal)


def test_a_market_with_no_volume_at_all_can_be_scored():
    assert np.isfinite(aq.score("-returns", read("zero_volume"), horizon=1).iloc[0, 0])


def test_a_signal_on_three_symbols_is_scored_or_called_too_sparse():
    sheet = aq.tear_sheet("event", read("sparse_event"), horizon=1)
    assert np.isfinite(sheet.summary["ic"]) or re.search(r"\b5\b|five|few", sheet.notes["ic"])


def test_weekends_of_coins_leave_the_windows_of_stocks_whole():
    # Fifteen closes give fourteen returns, and ten means of five.
    means = aq.compute("ts_mean(returns, 5)", read("mixed_calendars"))["QA"]
    assert means[means.index.day_of_week < 5].count() == 10


def test_each_symbols_own_month_end_falls_on_one_bar():
    panel = read("month_ends_differ")
    assert (len(panel.times), panel["returns"].count().sum()) == (6, 30)


def test_an_overnight_session_is_one_daily_bar():
    panel = read("overnight_session_1d", sessions=["18:00-17:00"], resample="1d")
    assert column(panel, "close") == [105, 111, 117, 123, 129]


def test_a_gap_of_years_leaves_the_bars_a_year_alone():
    sheet = aq.tear_sheet("-returns", read("gap_annualised"), horizon=1)
    gross = sheet.tables["returns"]["gross"]
    assert 240 <= (sheet.summary["sharpe_gross"] * gross.std() / gross.mean()) ** 2 <= 290
