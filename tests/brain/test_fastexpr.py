import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.brain.fastexpr import FIELDS, NO_TWIN, export
from aqua_kit.formula.libraries import LIBRARIES, library
from aqua_kit.formula.parser import Language
from aqua_kit.formula.registry import OPERATORS
from tests.markets import ohlcv

LANGUAGE = Language([*FIELDS, "short_interest"], has_sectors=True)
# As public notes list them for a basic account.
ON_BRAIN = """abs add divide inverse log max min multiply power reverse sign signed_power sqrt subtract normalize rank
scale winsorize zscore group_neutralize group_rank group_zscore and equal greater greater_equal if_else is_nan less
less_equal not not_equal or ts_arg_max ts_arg_min ts_backfill ts_corr ts_covariance ts_decay_linear ts_delay ts_delta
ts_mean ts_product ts_rank ts_std_dev ts_sum ts_zscore bucket group_mean quantile trade_when ts_regression"""
RESPELT = {"ts_beta", "ts_count", "ts_variance"}


def test_every_operator_is_known_to_have_a_twin_or_not():
    assert set(OPERATORS) - set(ON_BRAIN.split()) == NO_TWIN | RESPELT


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("-STD(volume / adv20, 40)", "-ts_std_dev(volume / ts_mean(volume, 20), 40)"),
        ("-returns ^ 2 - -1e-7", "(-power(returns, 2)) - (-0.0000001)"),
        ("close / (open * high)", "close / (high * open)"),
        ("winsorize(returns, 2.5)", "winsorize(returns, std=2.5)"),
        ("indneutralize(returns, IndClass.sector)", "group_neutralize(returns, sector)"),
        ("returns > 0 && !volume ? 1 : 0", "if_else(and(0 < returns, not(volume != 0)), 1, 0)"),
        ("returns - 1 ? open : close", "if_else((returns - 1) != 0, open, close)"),
        ("rank(short_interest)", "rank(shrt_Int)"),
        ("ts_beta(returns, volume, 9)", "ts_regression(returns, volume, 9, rettype=2)"),
        (
            "ts_count(close, 9) / ts_var(close, 5)",
            "subtract(9, ts_count_nans(close, 9)) / power(ts_std_dev(close, 5), 2)",
        ),
        ("hump(rank(close), 0.002)", "hump(rank(close), hump=0.002)"),
        ("days_from_last_change(sign(returns))", "days_from_last_change(sign(returns))"),
        ("trade_when(volume > 5, returns, -1)", "trade_when(5 < volume, returns, -1)"),
        ("group_mean(returns, market)", "group_mean(returns, 1, market)"),
        ("group_rank(open, bucket(rank(cap), range='0,1,.1'))", 'group_rank(open, bucket(rank(cap), range="0,1,0.1"))'),
    ],
)
def test_known_exports(ours, theirs):
    assert export(LANGUAGE.parse(ours), {"Short_Interest": "shrt_Int"}) == theirs


def test_what_has_no_twin_is_named():
    with pytest.raises(aq.AquaError, match="no equivalent of ts_max, ts_r2 on.* no field known as short_interest"):
        export(LANGUAGE.parse("ts_r2(close, 5) * rank(ts_max(short_interest, 3))"), {})
    with pytest.raises(aq.AquaError, match="no equivalent of trade_when with a limit of bars, ts_hump on"):
        export(LANGUAGE.parse("trade_when(returns, ts_hump(close, 2, 252), -1, 20)"), {})


def test_an_export_read_back_gives_the_same_values():
    frame = ohlcv(280, 12)
    panel = aq.read_panel(frame.assign(sector=np.where(frame.symbol < "S0006", "A", "B")))
    formulas = [node for name in LIBRARIES for node in library(name).allowed(LANGUAGE).values()]
    portable = [node for node in formulas if not any(f"{name}(" in node.text for name in NO_TWIN)]
    assert len(portable) > 150
    for node in portable:
        np.testing.assert_array_equal(aq.compute(export(node, {}), panel), aq.compute(node.text, panel), node.text)
