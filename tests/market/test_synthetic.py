import pandas as pd
import pytest

import aqua_kit as aq

PROBES = {
    "reversal": "-ts_decay_linear(returns, 8)",
    "momentum": "ts_mean(returns, 60)",
    "order_flow": "ts_decay_linear(taker_buy_volume / volume, 8)",
    "basis": "-basis",
}


def market(**keys):
    return aq.read_panel("synthetic", synthetic={"symbols": 60, "bars": 2000} | keys)


def test_the_seed_fixes_the_market():
    pd.testing.assert_frame_equal(market(bars=50)["close"], market(bars=50)["close"])
    assert not market(bars=50)["close"].equals(market(bars=50, seed=1)["close"])


def test_with_no_effect_there_is_nothing_to_find_though_tails_are_fat_and_volatility_clusters():
    panel = market()
    probes = [*PROBES.values(), "ts_std_dev(returns, 20)", "ts_delta(open_interest, 5)", "volume / adv20"]
    assert aq.score(probes, panel, horizon=1)["rank_ic"].abs().max() < 0.009
    returns = panel["returns"].astype(float)
    assert returns.kurt().mean() > 2
    assert returns.abs().corrwith(returns.abs().shift()).mean() > 0.05


@pytest.mark.parametrize("effect", PROBES)
def test_a_planted_effect_is_there(effect):
    assert aq.score(PROBES[effect], market(effects={effect: 0.05}), horizon=1).iloc[0, 0] > 0.025
