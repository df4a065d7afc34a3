import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.formula.libraries import LIBRARIES, library
from aqua_kit.formula.parser import Language
from aqua_kit.formula.units import reads_price_level
from tests.markets import ohlcv

BARS = Language(["open", "high", "low", "close", "vwap", "volume", "returns"], has_sectors=True)


@pytest.fixture(scope="module")
def panel():
    frame = ohlcv(320, 40)
    return aq.read_panel(frame.assign(sector=frame.symbol.str[-1].astype(int).mod(3).map("G{}".format)))


def test_bars_and_sectors_allow_every_formula():
    assert len(set(library("alpha158").allowed(BARS).values())) == 158
    assert list(library("alpha101").allowed(BARS)) == [f"alpha{n:03}" for n in range(1, 102) if n != 56]


def test_a_panel_is_offered_only_what_its_fields_allow():
    closes = Language(["close", "returns"])
    assert {"roc5", "cntd60"} <= library("alpha158").allowed(closes).keys()
    assert all(node.fields <= {"close", "returns"} for n in LIBRARIES for node in library(n).allowed(closes).values())
    # The paper neutralizes 18 of its formulas by industry.
    assert len(library("alpha101").allowed(Language(BARS.fields))) == 100 - 18


def test_no_alpha158_feature_reads_a_price_level():
    assert [name for name, node in library("alpha158").allowed(BARS).items() if reads_price_level(node)] == []


@pytest.mark.parametrize("name", LIBRARIES)
def test_every_formula_varies_on_a_plain_market(name, panel):
    # 96 and 97 correlate slow ranks over 3 or 4 bars. One is often constant, which blanks the long windows after it.
    flat = {key for key, text in library(name).formulas.items() if aq.compute(text, panel).stack().nunique() < 2}
    assert flat <= {"alpha096", "alpha097"}


def test_features_match_pandas(panel):
    close, high, low = (panel[field].astype(float) for field in ("close", "high", "low"))
    move, formulas = close.diff(), library("alpha158").formulas
    expected = {
        "imax10": (high.rolling(10).apply(np.argmax, raw=True) + 1) / 10,
        "imxd5": (high.rolling(5).apply(np.argmax, raw=True) - low.rolling(5).apply(np.argmin, raw=True)) / 5,
        "sumn20": (-move).clip(lower=0).rolling(20).sum() / move.abs().rolling(20).sum(),
        "sumd20": move.rolling(20).sum() / move.abs().rolling(20).sum(),
        "qtlu30": close.rolling(30).quantile(0.8) / close,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(aq.compute(formulas[name], panel), values, atol=1e-4, err_msg=name)


def test_simplified_alphas_match_their_long_forms(panel):
    opening, high, low, close = (panel[field].astype(float) for field in ("open", "high", "low", "close"))
    bend, move = (close.shift(20) - close.shift(10)) / 10 - (close.shift(10) - close) / 10, close.diff()
    steady = (move.rolling(5).min() > 0) | (move.rolling(5).max() < 0)
    expected = {
        "alpha009": move.where(steady, -move),
        "alpha046": (-move).mask(bend < 0, 1).mask(bend > 0.25, -1),
        "alpha054": -(low - close) * opening**5 / ((low - high) * close**5),
    }
    for name, values in expected.items():
        ours = aq.compute(library("alpha101").formulas[name], panel)
        np.testing.assert_allclose(ours[20:], values[20:], atol=1e-4, err_msg=name)
