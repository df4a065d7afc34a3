import numpy as np
import pytest

from aqua_kit.errors import DataError, SettingsError
from aqua_kit.portfolio.costs import CostModel, Costs
from tests.markets import panel_of
from tests.portfolio.planted import rough_panel


def steady(**grids):
    """Two symbols that move by 2% a bar and trade 1 million and 4 million."""
    close = 50 * np.cumprod(np.tile([[1.02, 0.98], [0.98, 1.02]], (30, 1)), axis=0)
    return panel_of(close=close, volume=[1e6, 4e6] / close, **grids)


def test_impact_follows_the_square_root_law():
    model = CostModel.of(Costs(buy_bps=5, sell_bps=15, capital=1e6), steady())
    # 1% of a bar's value costs a tenth of a bar's deviation, and a quarter of that share costs half as much.
    assert model.of_trades(np.array([0.01, -0.01])) == pytest.approx([0.01 * 25e-4, 0.01 * 25e-4], rel=1e-3)
    assert model.cap[-1] == pytest.approx([0.05, 0.2], rel=1e-3)
    assert model.linear_because is None


@pytest.mark.parametrize(
    ("capital", "grids", "cause"), [(None, {"volume": np.ones((9, 2))}, "costs.capital"), (1e6, {}, "no volume")]
)
def test_costs_stay_linear_and_say_why(capital, grids, cause):
    model = CostModel.of(Costs(capital=capital), panel_of(close=np.arange(1, 19).reshape(9, 2), **grids))
    assert model.of_trades(np.array([1.0, -2.0])) == pytest.approx([5e-4, 10e-4])
    assert np.isinf(model.cap).all()
    assert cause in model.linear_because


def test_a_trade_pays_half_the_spread_and_an_unquoted_symbol_the_widest():
    panel = steady(quoted=np.tile([0.002, np.nan], (60, 1)))
    assert CostModel.of(Costs(spread="quoted"), panel).of_trades(np.array([1, -1])) == pytest.approx([15e-4] * 2)


def test_a_spread_in_basis_points_is_refused():
    with pytest.raises(DataError, match="share of the price"):
        CostModel.of(Costs(spread="quoted"), steady(quoted=np.full((60, 2), 12)))


def test_symbols_that_cannot_be_shorted():
    panel = steady(lendable=np.tile([[1, 1], [0, 1]], (30, 1)))
    model = CostModel.of(Costs(no_short=["*1"], shortable="lendable"), panel)
    assert model.shortable[:2].tolist() == [[True, False], [False, False]]
    with pytest.raises(SettingsError, match="S001, which matches no symbol. Did you mean S0001"):
        CostModel.of(Costs(no_short=["S001"]), panel)


def test_costs_are_linear_until_the_data_has_volume():
    volume = np.where(np.arange(20) < 10, np.nan, 100)
    model = CostModel.of(Costs(capital=1e6), panel_of(close=np.arange(20) % 2 + 50, volume=volume))
    assert np.isinf(model.cap[:10]).all() and not model.impact[:10].any() and model.impact[10:].all()


def test_later_bars_change_no_cost():
    panel, costs = rough_panel()[1], Costs(capital=1e7)
    whole, cut = CostModel.of(costs, panel), CostModel.of(costs, panel.bars(0, 105))
    assert np.array_equal(whole.impact[:105], cut.impact) and np.array_equal(whole.cap[:105], cut.cap)
    assert np.isfinite(whole.impact).all()
