import numpy as np
import pytest
from pydantic import ValidationError

from aqua_kit.errors import SettingsError
from aqua_kit.metrics.labels import Label
from aqua_kit.portfolio.costs import Costs
from aqua_kit.portfolio.topk import TopK, topk_weights
from tests.markets import panel_of, walk
from tests.portfolio.planted import planted_panel, rough_panel

DOWN, UP = [6, 5, 4, 3, 2, 1], [1, 2, 3, 4, 5, 6]


def held(rows, close=None, **settings):
    panel = panel_of(close=walk(len(rows), 6) if close is None else close)
    weights = topk_weights(np.array(rows, "f4"), panel, Label(), TopK(**settings), Costs())
    return [np.flatnonzero(row).tolist() for row in weights]


def test_it_replaces_the_worst_few_and_only_with_better_ones():
    assert held([DOWN, UP, UP, UP, UP], top_k=3, drop=1) == [[0, 1, 2], [1, 2, 5], [2, 4, 5], [3, 4, 5], [3, 4, 5]]
    assert held([DOWN, [6, 5, 3, 4, 2, 1]], top_k=3, drop=2) == [[0, 1, 2], [0, 1, 3]]


def test_a_bar_with_no_scores_changes_nothing():
    assert held([[np.nan] * 6, DOWN, [np.nan] * 6, [0] * 6], top_k=2) == [[], [0, 1], [0, 1], [0, 1]]


def test_a_halted_holding_keeps_its_place():
    close = walk(4, 6)
    close[2:, 0] = np.nan
    assert held([DOWN, DOWN, UP, UP], close, top_k=2, drop=2)[2:] == [[0, 5], [0, 5]]


@pytest.mark.parametrize(("symbols", "count", "drop"), [(30, 5, 1), (400, 50, 5)])
def test_defaults_follow_the_universe(symbols, count, drop):
    signal, panel = planted_panel(bars=10, symbols=symbols, half_life=0)
    weights = topk_weights(signal, panel, Label(), TopK(), Costs())
    assert weights[weights != 0] == pytest.approx(1 / count)
    assert ((weights[1:] > 0) & (weights[:-1] == 0)).sum(axis=1).max() == drop


def test_long_short_is_neutral_causal_and_shorts_only_what_it_can():
    (signal, panel), terms = rough_panel(), (Label(), TopK(), Costs(no_short=["S000*"]), "long_short")
    weights = topk_weights(signal, panel, *terms)
    assert weights.sum(axis=1) == pytest.approx(0, abs=1e-6) and np.abs(weights).sum(axis=1) == pytest.approx(1)
    assert (weights[:, :10] >= 0).all()
    assert np.array_equal(topk_weights(signal[:105], panel.bars(0, 105), *terms), weights[:105])


def test_settings_that_cannot_be_met_are_refused():
    with pytest.raises(SettingsError, match="book.top_k is 7"):
        held([DOWN, UP], top_k=7)
    with pytest.raises(ValidationError, match="drop is 4"):
        TopK(top_k=3, drop=4)
