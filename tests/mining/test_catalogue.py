from random import Random

import numpy as np
import pytest

from aqua_kit.agents.factors.catalogue import catalogue, offered
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.formula.engine import Engine
from aqua_kit.formula.units import reads_price_level
from aqua_kit.market.sources.synthetic import Synthetic, generate
from aqua_kit.sandbox.evaluator import Evaluator
from tests.markets import ohlcv
from tests.studies import sealed


def test_every_form_of_every_mechanism_computes_and_reads_no_price_level(tmp_path):
    frame = generate(Synthetic(symbols=8, bars=1200)).assign(trades=lambda f: np.sqrt(f["volume"]))
    store = sealed(tmp_path, frame, {"sectors": {f"SYN{j:04}": "ab"[j % 2] for j in range(8)}})
    vocabulary, mechanisms, rng = Vocabulary(Evaluator(store), {}), catalogue(), Random(0)
    assert len(mechanisms) >= 40
    assert len({mechanism.family for mechanism in mechanisms.values()}) == 8
    for name, mechanism in mechanisms.items():
        assert offered(vocabulary)[name] == mechanism
        for form in mechanism.forms:
            formula = mechanism.instance(form, vocabulary, rng)
            assert not reads_price_level(formula), form
            assert np.nanstd(Engine(store.panel).compute(formula)) > 0, form


@pytest.mark.parametrize("columns", [["close"], ["close", "volume"], ["close", "high", "low", "earnings_yield"]])
def test_only_the_panels_own_fields_are_used(tmp_path, columns):
    frame = ohlcv(400, 6).assign(earnings_yield=lambda f: f["volume"] / 1e6)[["timestamp", "symbol", *columns]]
    store = sealed(tmp_path, frame)
    vocabulary = Vocabulary(Evaluator(store), {})
    mechanisms = offered(vocabulary)
    drawn = (it.draw(form, vocabulary, Random(0)) for it in mechanisms.values() for form in it.forms)
    read = {field for formula, _ in drawn for field in formula.fields}
    assert set(columns) <= read <= set(store.panel.fields)
    assert "rich_basis" not in mechanisms
    assert ("field_earnings_yield" in mechanisms) == ("earnings_yield" in columns)


@pytest.mark.parametrize("field", ["turnover", "gap", "move", "market", "f"])
def test_a_field_named_like_a_word_of_the_catalogue_is_not_taken_for_it(tmp_path, field):
    frame = ohlcv(400, 6)
    plain, named = (
        Vocabulary(Evaluator(sealed(tmp_path / name, bars)), {})
        for name, bars in {"plain": frame, "named": frame.assign(**{field: frame["volume"] % 7})}.items()
    )
    assert plain.features.items() < named.features.items() and plain.events == named.events
    mechanisms = offered(named)
    for name, mechanism in catalogue().items():
        for form in mechanism.forms if name in mechanisms else ():
            assert mechanism.instance(form, named, Random(0)) == mechanism.instance(form, plain, Random(0))
    own = mechanisms[f"field_{field}"]
    assert all(own.instance(form, named, Random(0)).fields == {field} for form in own.forms)
    close = named.language.parse("close")
    assert named.around("f / move", Random(0), {"f": close}).text == "close / returns"
