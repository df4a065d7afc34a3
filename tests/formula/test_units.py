import numpy as np
import pytest
from hypothesis import given

import aqua_kit as aq
from aqua_kit.formula.units import reads_price_level
from tests.formula.test_causality import CARD, LANGUAGE, ONE, PANEL, SYMBOLS, formulas, quick
from tests.markets import panel_of

# Powers of 4 scale values, and their square roots, without rounding.
SPLITS = 4.0 ** (np.arange(SYMBOLS) % 3)
ADJUSTED = panel_of(card=CARD, close=ONE["close"] / SPLITS, volume=ONE["volume"] * SPLITS)


@pytest.mark.parametrize("formula", ["close", "rank(ts_delta(close, 5))", "log(volume)", "close > 5", "close + volume"])
def test_levels(formula):
    assert reads_price_level(LANGUAGE.parse(formula))


@pytest.mark.parametrize(
    "formula",
    ["close * volume", "ts_delta(log(close), 1)", "ts_corr(close, volume, 5)", "max(ts_delta(close, 1), 0) / close"],
)
def test_ratios(formula):
    assert not reads_price_level(LANGUAGE.parse(formula))


@quick
@given(formulas.filter(lambda text: "log" not in text and not reads_price_level(LANGUAGE.parse(text))))
def test_a_formula_that_reads_no_level_ignores_later_splits(formula):
    np.testing.assert_allclose(aq.compute(formula, ADJUSTED), aq.compute(formula, PANEL), rtol=1e-5)
