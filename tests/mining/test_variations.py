from random import Random

import pytest

from aqua_kit.agents.factors.claims import Claim
from aqua_kit.agents.factors.policy.variations import Variations
from aqua_kit.agents.factors.vocabulary import Vocabulary
from aqua_kit.sandbox.evaluator import Evaluator
from tests.markets import ohlcv
from tests.studies import sealed


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    return Vocabulary(Evaluator(sealed(tmp_path_factory.mktemp("store"), ohlcv(400, 6))), {})


def drafts(vocabulary, formula, measure):
    variations = Variations(vocabulary, [], [], Random(0))
    made = (variations.of(vocabulary.language.parse(formula), Claim(measure)) for _ in range(1_500))
    return {(it.formula.text, it.claim.measure) for it in made if it}


def test_a_lineage_tries_other_features_and_other_summaries_and_says_so(vocabulary):
    made = drafts(vocabulary, "-ts_max(span, 10)", "the recent maximum of the high-low range")
    assert ("ts_max(close / open - 1, 10)", "the recent maximum of the open-to-close return") in made
    assert {words for text, words in made if text.startswith("ts_slope(")} == {"the trend in the high-low range"}


def test_a_feature_is_not_swapped_where_the_words_would_miss_one_of_its_uses(vocabulary):
    made = drafts(vocabulary, "ts_sum(move, 5) / ts_std_dev(move, 60)", "the return per unit of volatility")
    assert len(made) > 100
    assert all("returns" in text for text, words in made if "per unit of volatility" in words)
