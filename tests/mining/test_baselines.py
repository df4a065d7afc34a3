import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.agents.factors.settings import Mining
from aqua_kit.formula.libraries import library
from aqua_kit.formula.parser import Language
from aqua_kit.sandbox.holdout import open_holdout
from aqua_kit.sandbox.judge import judge
from aqua_kit.stages.libraries import compare
from aqua_kit.views import libraries as view
from tests.markets import long_frame, ohlcv, walk
from tests.studies import sealed


def whole(folder, frame):
    return open_holdout(folder / "holdout", sealed(folder, frame, label={"horizon": 1}))


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    store = whole(tmp_path_factory.mktemp("store"), ohlcv(700, 30, reversal=0.2))
    return store, compare(store)


def test_a_planted_effect_is_found_by_the_best_formula_and_by_the_combination(compared):
    store, (alpha158, alpha101) = compared
    assert (alpha158.formulas, alpha158.price_levels, alpha101.formulas) == (158, 0, 82)
    formulas = library("alpha158").allowed(Language.of(store.panel))
    on_train = aq.score([node.text for node in formulas.values()], store.through("train")[0], horizon=1)["rank_ic"]
    assert abs(on_train[formulas[alpha158.best].text]) == pytest.approx(on_train.abs().max(), rel=0.02)
    for it in (alpha158, alpha101):
        values = aq.compute(it.best_formula, store.panel).to_numpy()
        assert it.single["holdout"] == judge(values, store, "holdout").performance
        assert min(figures[split].rank_ic for figures in (it.single, it.combined) for split in figures) > 0.08


def test_bars_after_valid_choose_and_fit_nothing(tmp_path):
    close = walk(600, 20, reversal=0.2)
    turned = np.vstack([close[:480], close[479] * walk(120, 20, seed=1, reversal=-0.5) / 50])
    before, after = (compare(whole(tmp_path, long_frame(close=prices))) for prices in (close, turned))
    for one, other in zip(before, after, strict=True):
        assert (one.best_formula, one.combined["test"]) == (other.best_formula, other.combined["test"])
        assert one.combined["holdout"].rank_ic > 0 > other.combined["holdout"].rank_ic


def test_a_narrow_panel_and_a_residual_search_have_baselines_of_their_own_kind(tmp_path):
    narrow = compare(whole(tmp_path, long_frame(close=walk(1_500, 2, reversal=0.3))))
    assert narrow[0].combined["holdout"].timing_ic > 0.1
    store = whole(tmp_path, long_frame(close=walk(400, 15, reversal=0.3)))
    plain, residual = (compare(store, Mining(objective=it))[0].combined["test"].rank_ic for it in ("ic", "residual_ic"))
    assert plain != residual > 0.05


def test_the_view_says_plainly_who_did_better(compared):
    store, baselines = compared

    def mined(formula):
        return {
            split: judge(aq.compute(formula, store.panel).to_numpy(), store, split) for split in ("test", "holdout")
        }

    def said(formula):
        return view.summary(baselines, mined(formula), store.seal).bundle["text/plain"]

    assert "which is no higher." in said("returns")
    assert "which is higher" in said("-returns")
    assert "found no signal" in said("returns / 0")
    assert "Kakushadze" in said("returns")
    assert "Alpha158: 158 combined" in view.comparison(baselines, mined("-returns"), store.seal).bundle["image/svg+xml"]
