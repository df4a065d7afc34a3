import gc
from types import FunctionType, ModuleType

import numpy as np
import pytest

import aqua_kit as aq
from aqua_kit.agents.factors.messages import MINER, PROTOCOL
from aqua_kit.forecast.blend import Blend, Scaling
from aqua_kit.formula.registry import Operator
from aqua_kit.ledger.journal import Ledger
from aqua_kit.sandbox.evaluator import Evaluator
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.scores import TrialRecorder, trials_in
from tests.markets import long_frame, ohlcv
from tests.studies import sealed, synthetic

REVERSAL, FLOW = "-ts_decay_linear(returns, 8)", "ts_decay_linear(taker_buy_volume / volume, 8)"


@pytest.fixture(scope="module", params=[40, 3], ids=["wide", "narrow"])
def store(request, tmp_path_factory):
    effects = {"reversal": 0.2, "order_flow": 0.2}
    return synthetic(
        tmp_path_factory.mktemp("store"), symbols=request.param, bars=80_000 // request.param, effects=effects
    )


@pytest.fixture
def recorder():
    return TrialRecorder(Ledger(PROTOCOL).begin("test"), MINER)


def test_a_trial_is_the_calculators_score_on_train_and_is_on_record(store, recorder):
    evaluator = Evaluator(store)
    formula = evaluator.language.parse(REVERSAL)
    trial = evaluator.trial(recorder, formula)
    assert trial.ic == round(aq.score(REVERSAL, store.through("train")[0], horizon=1).iloc[0, 0], 6) > 0.03
    derived, simulated = evaluator.flip(recorder, trial, formula), evaluator.trial(recorder, -formula, afresh=True)
    assert derived == simulated.model_copy(update={"derived": True})
    assert trials_in(recorder.transaction.packets) == [trial, derived, simulated]


def test_kept_exposures_give_the_trial_that_fresh_ones_do_for_either_sign(store, recorder):
    evaluator = Evaluator(store)
    pool = evaluator.pool([evaluator.language.parse(FLOW)], shrinkage=1.5)
    for text in (REVERSAL, "rank(ts_arg_max(close, 5))", "-rank(ts_arg_max(close, 5))", "-sign(returns)"):
        formula = evaluator.language.parse(text)
        assert evaluator.trial(recorder, formula, pool) == evaluator.trial(recorder, formula, pool, afresh=True)


@pytest.mark.parametrize("aim", ["returns", "ic"])
def test_gain_is_the_partial_correlation_and_a_duplicate_has_none(store, recorder, aim):
    evaluator = Evaluator(store, aim)
    texts = [REVERSAL, FLOW, f"{REVERSAL} * 3 + 1", "-ts_decay_linear(returns, 3)"]
    reversal, flow, echo, cousin = map(evaluator.language.parse, texts)
    pool, train = evaluator.pool([reversal], shrinkage=1.5), evaluator._train
    for split in ("train", "valid"):
        repeated = evaluator.trial(recorder, echo, pool, split)
        assert (repeated.gain, repeated.gain_t) == (0, 0) and repeated.correlation > 0.99

    def left(values):
        held = train.expose(reversal).exposures[train.scored].astype(float)
        return values - held * (held @ values) / (held @ held)

    for formula in (flow, cousin):
        x, y = left(train.expose(formula).exposures[train.scored].astype(float)), left(train.labels[train.scored])
        partial = x @ y / np.sqrt((x @ x) * (y @ y)) * np.sqrt(train.label_variance)
        assert evaluator.trial(recorder, formula, pool).gain == pytest.approx(partial, rel=0.02, abs=1e-4)
    # Flow moves with the same bar's return, so its effect shows more clearly once reversal is taken out.
    assert evaluator.trial(recorder, flow, pool).gain > evaluator.trial(recorder, flow).gain


def test_the_default_aim_pays_nothing_for_a_median_that_cannot_be_earned(tmp_path, recorder):
    volatility = np.linspace(0.01, 0.08, 60)
    moves = np.expm1(np.random.default_rng(0).normal(-(volatility**2) / 2, volatility, (3_000, 60)))
    evaluator = Evaluator(sealed(tmp_path, long_frame(close=np.cumprod(1 + moves, axis=0)), label={"horizon": 10}))
    calm = evaluator.trial(recorder, evaluator.language.parse("-ts_std_dev(returns, 60)"))
    assert calm.t > 4 and abs(calm.gain_t) < 2


def test_the_pools_figures_are_those_of_the_signal_that_gets_frozen(store):
    evaluator = Evaluator(store)
    formulas = [evaluator.language.parse(text) for text in (REVERSAL, FLOW, "ts_std_dev(returns, 30)")]
    pool = evaluator.pool(formulas, 0.1, earlier=evaluator.pool(formulas[::-2], 0.1))
    np.testing.assert_array_equal(
        pool.weights("train", "valid"), evaluator.pool(formulas, 0.1).weights("train", "valid")
    )
    assert pool.worth().argmin() == 2
    signal = Blend(list(zip(formulas, pool.weights("train"), strict=True)), Scaling(evaluator.terms.method)).signal(
        store.panel
    )
    assert evaluator.combined_ic(pool, "valid") == pytest.approx(judge(signal, store, "valid").performance.ic, rel=0.03)


def test_an_evaluator_holds_no_bar_past_valid(store, recorder):
    evaluator = Evaluator(store)
    with pytest.raises(ValueError, match="No agent is given scores on test"):
        evaluator.trial(recorder, evaluator.language.parse("close"), split="test")
    seen, stack, grids = set(), [evaluator], []
    while stack:
        # An operator leads on to compiled code and its tables, which hold no data.
        if id(item := stack.pop()) in seen or isinstance(item, type | ModuleType | Operator):
            continue
        seen.add(id(item))
        if isinstance(item, np.ndarray):
            grids += [item] * (item.shape[1:] == store.panel.shape[1:])
            stack.append(item.base)
        else:
            stack += item.__closure__ or () if isinstance(item, FunctionType) else gc.get_referents(item)
    assert max(len(grid) for grid in grids) == len(store.through("valid")[0].times)


def test_a_bounce_is_no_leak_but_forward_returns_under_that_name_are(tmp_path):
    frame = ohlcv(600, 30)
    frame["close"] *= np.random.default_rng(0).choice([0.95, 1.05], len(frame))
    label = {"horizon": 1, "delay": 0}
    assert not Evaluator(sealed(tmp_path, frame, label=label)).leaking_fields
    frame["returns"] = frame.groupby("symbol")["close"].shift(-1) / frame["close"] - 1
    assert Evaluator(sealed(tmp_path, frame, label=label)).leaking_fields == {"returns"}


def test_fields_that_hold_later_prices_are_flagged(tmp_path):
    frame = ohlcv(600, 30, reversal=0.1)
    close = frame.groupby("symbol")["close"]
    frame = frame.assign(target=close.shift(-5), sentiment=close.shift(-3) / close.shift(-2), honest=close.shift(1))
    assert Evaluator(sealed(tmp_path, frame)).leaking_fields == {"target", "sentiment"}
