"""The portfolio starts as the pool, changes only for a better net result, and leaps are credited as they earn."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import pairwise
from random import Random
from types import SimpleNamespace

import pytest

from aqua_kit.agents.factors.settings import Mining
from aqua_kit.agents.leap import messages as m
from aqua_kit.agents.leap.controller import Controller
from aqua_kit.agents.leap.guidance import AlphaGuidance
from aqua_kit.agents.leap.history import Cost, LeapHistory
from aqua_kit.agents.leap.yields import expected_merit, fit_yields, parts, shape
from aqua_kit.ledger.journal import Ledger
from aqua_kit.ledger.transaction import Transaction
from aqua_kit.sandbox.judge import judge
from aqua_kit.sandbox.scores import Composite
from aqua_kit.stages.leap import crew_for
from tests.leap.loops import Scripted, settings_of


def run(crew):
    with closing(Ledger(m.PROTOCOL)) as ledger:
        return Controller(crew, Scripted(), ledger, 0).run()


@pytest.mark.parametrize("residual", [False, True])
def test_the_first_portfolio_is_the_pool_in_its_own_weights(store, pool, residual):
    factors = [
        it.model_copy(update={"weight": w}) for it, w in zip(pool.factors, (0.6131, -0.2917, 0.0952), strict=False)
    ]
    pool = pool.model_copy(update={"factors": factors, "residual": residual})
    crew = crew_for(store, pool, settings_of(), Mining(), 0)
    with closing(Ledger(m.PROTOCOL)) as ledger:
        opening = Controller(crew, Scripted(), ledger, 0).history.opening
    for split, composite in opening.composites.items():
        expected = judge(pool.signal(store.panel), store, split).performance
        assert (composite.ic, composite.sharpe_net) == pytest.approx((expected.ic, expected.sharpe_net), rel=1e-4)


def test_each_change_raises_the_net_sharpe_on_both_splits_and_the_others_are_refused(crew):
    history = run(replace(crew, settings=settings_of(max_horizon=0)))
    held = [history.opening.composites, *(dict(it) for step in history.steps for it in step.read(m.Adoption))]
    assert all(new[it].sharpe_net > old[it].sharpe_net for old, new in pairwise(held) for it in ("train", "valid"))
    tried = [it for step in history.steps for it in step.read(Composite) if it.split == "train"]
    assert 0 < len(held) - 1 < len(tried) and history.state.composites == held[-1]
    assert len(history.state.holdings) <= len(history.opening.holdings)
    assert all(set(step.state.holdings) <= step.state.library.keys() for step in history.steps)


def test_a_leap_scores_the_drafts_that_the_yields_favour_and_no_more_of_them(crew, start):
    def submitted(yields):
        forecast = m.AlphaForecast(parent="", horizon=8, advice=AlphaGuidance(), brief=AlphaGuidance(), yields=yields)
        transaction = Transaction("t", m.PROTOCOL)
        batch = crew.alpha_miner.propose(transaction, start.history.state, set(), Random(0), forecast)
        return [crew.parse(it.formula) for it in batch.formulas]

    with_volume, without = submitted({"volume": 1.0}), submitted({"volume": -1.0})
    assert len({*map(shape, with_volume)}) == len(without) == crew.settings.candidates
    assert all("volume" in it.fields for it in with_volume) and not any("volume" in it.fields for it in without)


def test_yields_carry_over_to_other_windows_and_signs(crew):
    tried = [f"ts_mean({field}, {n})" for n in range(2, 22) for field in ("returns", "volume")]
    yields = fit_yields([parts(crew.parse(it), False) for it in tried], [1.0, 0.0] * 20)
    good, poor = (expected_merit(yields, crew.parse(f"-ts_mean({it}, 30)"), False) for it in ("returns", "volume"))
    assert good - poor > 0.5
    assert fit_yields([], []) == {}


@pytest.mark.parametrize(("by_cycles", "by_the_leap", "earned"), [(3, 2, 3), (5, 1, 1), (2, 0, 0), (0, 0, 0)])
def test_a_leap_is_credited_with_the_cycles_that_its_factors_would_have_taken(start, by_cycles, by_the_leap, earned):
    packets = start.history.steps[-1].packets
    step, history = partial(SimpleNamespace, packets=packets, cost=Cost.of(packets)), LeapHistory()
    history.steps = [step(ordinary=True, admitted=int(cycle < by_cycles)) for cycle in range(6)]
    history.steps.append(step(ordinary=False, admitted=by_the_leap))
    assert history.saved == tuple((earned - 1) * it for it in Cost.of(packets))
